//! The libraries for Python and TypeScript. Their scenarios are in sdks/scenarios.

use std::process::Command;

use llm_do_tests::sandbox::{binary, python, repository};

fn passes(args: &[&str]) {
    let mut command = Command::new(python());
    command.arg("-B").args(args).current_dir(repository().join("sdks"));
    command.env("LLM_DO_BINARY", binary()).env("LLM_DO_TOOLS", binary().with_file_name("../tools"));
    let output = command.output().unwrap();
    let [said, complained] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{said}{complained}");
}

fn scenarios(file: &str) {
    passes(&["-m", "pytest", "-q", "-p", "no:cacheprovider", &format!("scenarios/{file}")]);
}

#[test]
fn their_types_are_those_of_the_schemas() {
    passes(&["generate.py", binary().to_str().unwrap(), "--check"]);
}

#[test]
fn both_pass_the_same_scenarios() {
    scenarios("test_both.py");
}

#[test]
fn what_only_python_has_works() {
    scenarios("test_python.py");
    scenarios("test_versions.py");
}

#[test]
fn what_only_typescript_has_works() {
    scenarios("test_typescript.py");
}

#[test]
fn a_client_can_be_written_from_the_protocol() {
    scenarios("test_protocol.py");
}

#[test]
fn their_examples_work() {
    scenarios("test_examples.py");
}
