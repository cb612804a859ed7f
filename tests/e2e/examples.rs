//! The examples, run as docs/examples.md says.

use std::process::{Command, Stdio};

use llm_do_tests::{
    process::Running,
    protocol::JsonRun,
    sandbox::{Sandbox, binary, repository},
    terminal::Terminal,
};
use serde_json::json;

use crate::{git, respond};

const OFFLINE: [&str; 2] = ["-m", "script:offline.yaml"];

fn example(name: &str) -> String {
    repository().join("examples").join(name).to_string_lossy().into_owned()
}

#[test]
fn every_example_checks() {
    for name in ["handbook", "reviewer", "researcher", "organiser", "triage", "invoices"] {
        let sandbox = Sandbox::default().env("SEARXNG_URL", "http://127.0.0.1");
        assert_eq!(sandbox.llm_do(&["check", &example(name)]).exits(0).stderr, "");
    }
}

#[test]
fn the_reviewer_fans_out_over_a_diff() {
    let sandbox =
        Sandbox::default().file("a.py", "x = 1\n").file("é b.py", "y = 1\n").file("same.py", "");
    git(&sandbox, "init -q && git add . && git commit -qm First");
    let review =
        || sandbox.llm_do(&[&["run", &example("reviewer")][..], &OFFLINE].concat()).exits(0).stdout;
    assert_eq!(review(), "There is nothing to review.\n");
    sandbox.write("a.py", "x = 1\nprint(x)\n");
    sandbox.write("é b.py", "y = 2\n");
    assert_eq!(review(), "a.py: a debugging print is left in.\né b.py: no faults.\n");
}

#[test]
fn the_researcher_searches_fetches_and_takes_a_note() {
    let mut python = Command::new("python3");
    python
        .arg(example("researcher/offline.py"))
        .arg(binary())
        .args(["--display", "json", "--no-stdin"])
        .stdout(Stdio::piped());
    let run = JsonRun::checked(Running::start(&mut python).finish()).exits(0);
    assert_eq!(run.each("tool_call", "kind"), json!(["web_search", "function", "mcp"]));
    assert!(run.answer().contains("41 metres") && run.answer().contains("/lighthouse.html"));
}

fn organiser(flags: &[&str]) -> (Sandbox, Command) {
    let sandbox = Sandbox::default();
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(example("organiser/."))
            .arg(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    let command = sandbox.command(&[&["run", "."][..], &OFFLINE, flags].concat());
    (sandbox, command)
}

#[test]
fn the_organiser_asks_a_person_or_a_program_before_each_move() {
    let (sandbox, command) = organiser(&[]);
    let mut terminal = Terminal::start(&command, 50, 100);
    terminal.wait_for("allow shell(mv -n *) for this run");
    terminal.press("a\n");
    assert_eq!(
        (terminal.finish(), terminal.output().matches("main › sorter › mover asks").count()),
        (0, 1)
    );
    assert!(
        sandbox.read("finance/invoice.txt").is_some() && sandbox.read("recipes/soup.txt").is_some()
    );

    let (sandbox, mut command) = organiser(&["--control", "stdin", "--display", "json"]);
    let mut running = Running::start(command.stdin(Stdio::piped()));
    let mut stdin = running.take_stdin();
    respond(&mut stdin, json!({ "approval_id": "a1", "approved": true }));
    respond(&mut stdin, json!({ "approval_id": "a2", "approved": false, "reason": "Keep it" }));
    let run = JsonRun::checked(running.finish()).exits(0);
    assert!(run.answer().contains("Moved") && run.answer().contains("Keep it"), "{}", run.answer());
    assert_eq!(std::fs::read_dir(sandbox.path("inbox")).unwrap().count(), 1);
}
