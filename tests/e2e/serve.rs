//! `llm-do serve`. Most of its tests are in `tests/sdk`, where the official SDKs are the clients.

use std::{fs, process::Command};

use llm_do_tests::{
    process::Running,
    sandbox::{Sandbox, binary, python, repository},
    served::{Served, reply},
};
use serde_json::{Value, json};

#[test]
fn the_official_sdks_work_against_it() {
    let mut suite = Command::new(python());
    suite.args(["-B", "-m", "unittest", "test_serve"]).current_dir(repository().join("tests/sdk"));
    let output = suite.env("LLM_DO", binary()).env("NO_PROXY", "*").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_openapi_file_is_current() {
    let sandbox = Sandbox::scripted("", json!([]));
    let served = Served::start(&sandbox, &["main.agent"]);
    let document: Value = serde_json::from_str(&reply(served.send("/openapi.json", ""))).unwrap();
    let (yaml, path) =
        (serde_saphyr::to_string(&document).unwrap(), repository().join("api/openapi.yaml"));
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&path, &yaml).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == yaml, "run this test with UPDATE_OPENAPI=1");
}

#[test]
fn the_readmes_examples_work() {
    let (sandbox, example) =
        (Sandbox::default().env("NO_PROXY", "*"), repository().join("examples/release"));
    let served = Served::start(&sandbox, &[example.to_str().unwrap(), "-m", "script:offline.yaml"]);
    let readme = fs::read_to_string(repository().join("README.md"))
        .unwrap()
        .replace(":8080", &format!(":{}", served.port));
    let block =
        |start: &str| readme[readme.find(start).unwrap()..].split("```").next().unwrap().to_owned();
    let examples = [
        sandbox.program("sh", &["-c", &block("curl -N")]),
        sandbox.program(python(), &["-c", &block("from openai")]),
    ];
    for running in examples.map(|mut command| Running::start(&mut command)) {
        assert!(running.finish().exits(0).stdout.contains("## Not yet"));
    }
}
