//! Approvals from another process: `--wait-for-approval`, and `runs approve`, `deny` and `cancel`.

use std::{fs, os::unix::fs::MetadataExt};

use llm_do_tests::{
    journal::agent_events,
    process::{Finished, Running, eventually},
    protocol::JsonRun,
    sandbox::{Sandbox, binary},
    served::Served,
    terminal::Terminal,
};
use serde_json::{Value, json};

use crate::{assert_error, calling};

fn writing() -> Sandbox {
    let write = ("write_file", json!({ "path": "out", "content": "Hello\n" }));
    Sandbox::scripted("tools: [write_file]", calling(&[write]))
}

/// Calls `child` twice at once, and each of those wants to write the file that it is named.
fn two_writers() -> Sandbox {
    let write = json!({ "tool": "write_file", "args": { "path": "$input", "content": "x" } });
    let children =
        ["left", "right"].map(|side| json!({ "tool": "child", "args": { "input": side } }));
    let replies = json!([{ "agent": "main", "turn": 1, "calls": children }, { "turn": 1, "calls": [write] }, { "text": "Done" }]);
    Sandbox::scripted("toolsets: [child]", replies).agent("child", "tools: [write_file]")
}

/// The only run that waits, once this many of its calls do.
fn waiting_run(sandbox: &Sandbox, calls: usize) -> Value {
    let is_ready = |run: &Value| run["waiting_for"].as_array().unwrap().len() == calls;
    eventually(|| sandbox.runs_with(&["--waiting"]).pop().filter(is_ready)).unwrap()
}

fn start_waiting(sandbox: &Sandbox, more: &[&str]) -> Running {
    Running::start(
        &mut sandbox.run_command(&[&["--wait-for-approval", "--display", "json"], more].concat()),
    )
}

fn call_for<'a>(run: &'a Value, path: &str) -> &'a str {
    let mut calls = run["waiting_for"].as_array().unwrap().iter();
    calls.find(|call| call["args"]["path"] == path).unwrap()["id"].as_str().unwrap()
}

#[test]
fn a_live_run_prints_the_command_that_answers_it_and_goes_on_in_its_own_process() {
    let sandbox = writing();
    let running = start_waiting(&sandbox, &[]);
    let output = running.wait_for("llm-do runs deny").output();
    let run = waiting_run(&sandbox, 1);
    let call = json!({ "id": "s1", "tool": "write_file", "args": { "path": "out", "content": "Hello\n" }, "agent": "main" });
    assert_eq!((&run["status"], &run["waiting_for"]), (&json!("running"), &json!([call])));
    assert!(sandbox.llm_do(&["runs", "list", "--waiting"]).stdout.contains("write_file"));

    let printed =
        output.lines().find_map(|line| line.trim().strip_prefix("llm-do runs approve")).unwrap();
    let answered =
        Running::start(&mut sandbox.in_shell(&format!("runs approve {printed}"))).finish().exits(0);
    assert!(
        ["+Hello", "main asks to use write_file", "approved s1"]
            .iter()
            .all(|part| answered.stdout.contains(part)),
        "{}",
        answered.stdout
    );
    assert_eq!(
        JsonRun::checked(running.finish()).exits(0).each("approval_result", "approved"),
        json!([true])
    );
    assert_eq!(
        (sandbox.read("out").unwrap().as_str(), sandbox.stored_runs().len()),
        ("Hello\n", 1)
    );
    assert_eq!(sandbox.runs_with(&["--waiting"]).len(), 0);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(2).says("waits for no approval");
}

#[test]
fn of_several_calls_one_is_picked_by_its_id_or_all_are_answered() {
    let sandbox = two_writers();
    let running = start_waiting(&sandbox, &[]);
    let run = waiting_run(&sandbox, 2);
    sandbox
        .llm_do(&["runs", "approve", "last"])
        .exits(2)
        .says("--all")
        .says("child: write_file left");
    sandbox.llm_do(&["runs", "approve", "last", "s99"]).exits(2).says("`s99` does not wait");
    sandbox
        .llm_do(&["runs", "deny", "last", call_for(&run, "left"), "--reason", "Not that one"])
        .exits(0);
    waiting_run(&sandbox, 1);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert!(
        JsonRun::checked(running.finish())
            .exits(0)
            .process
            .stdout
            .contains("the user denied this call: Not that one")
    );
    assert_eq!([sandbox.read("left"), sandbox.read("right")], [None, Some("x".into())]);

    let running = start_waiting(&sandbox, &[]);
    waiting_run(&sandbox, 2);
    sandbox.llm_do(&["runs", "approve", "last", "--all"]).exits(0);
    running.finish().exits(0);
    assert!(sandbox.read("left").is_some());
}

#[test]
fn of_answers_that_race_one_wins_and_the_others_are_told() {
    for is_live in [true, false] {
        let sandbox = writing();
        let running = is_live.then(|| start_waiting(&sandbox, &[]));
        if !is_live {
            sandbox.run(&[]).exits(4);
        }
        let run = waiting_run(&sandbox, 1);
        let start = |verb| {
            (
                verb,
                Running::start(&mut sandbox.command(&[
                    "runs",
                    verb,
                    run["run_id"].as_str().unwrap(),
                ])),
            )
        };
        let racing = ["approve", "deny", "deny", "approve", "approve", "deny"].map(start);
        let (won, lost): (Vec<(_, Finished)>, Vec<_>) = racing
            .into_iter()
            .map(|(verb, running)| (verb, running.finish()))
            .partition(|(_, ended)| ended.code == Some(0));
        if let Some(running) = running {
            running.finish().exits(0);
        }
        assert_eq!((won.len(), sandbox.read("out").is_some()), (1, won[0].0 == "approve"));
        // The slowest of them may come only after the run has ended.
        start("approve").1.finish().exits(2).says("already");
        for (_, ended) in lost {
            let told = ended.exits(2).stderr;
            assert!(
                ["already", "another process is resuming"].iter().any(|words| told.contains(words)),
                "{told}"
            );
        }
    }
}

#[test]
fn the_time_limit_holds_and_a_cancel_reaches_any_process() {
    let sandbox = writing();
    JsonRun::checked(start_waiting(&sandbox, &["--timeout", "0.3"]).finish())
        .fails(3, &["--timeout"]);
    assert_eq!(sandbox.runs_with(&["--waiting"]).len(), 0);
    sandbox.llm_do(&["runs", "cancel", "last"]).exits(0);
    sandbox.llm_do(&["runs", "cancel", "last"]).exits(2).says("not running");
    sandbox.run(&["--wait-for-approval", "--no-journal"]).exits(2);

    let running = start_waiting(&sandbox, &[]);
    waiting_run(&sandbox, 1);
    assert!(sandbox.llm_do(&["runs", "cancel", "last"]).exits(0).stdout.starts_with("cancelled"));
    JsonRun::checked(running.finish()).exits(130);

    let sandbox = Sandbox::scripted("", json!([{ "delay_ms": 600_000 }]));
    let served = Served::start(&sandbox, &["main.agent"]);
    served.respond(json!({ "input": "Go", "background": true }));
    sandbox.llm_do(&["runs", "cancel", "last"]).exits(0);
    assert_eq!(sandbox.stored_runs()[0]["status"], "cancelled");
}

#[test]
fn a_question_on_a_terminal_goes_away_when_it_is_answered_elsewhere() {
    let sandbox = writing();
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 80);
    terminal.wait_for("asks to use write_file");
    sandbox.llm_do(&["runs", "approve", "last", "a1"]).exits(0);
    assert_eq!((terminal.finish(), sandbox.read("out").is_some()), (0, true));
}

#[test]
fn a_stopped_run_is_resumed_by_the_command_that_answers_it() {
    let sandbox = writing();
    sandbox.run(&["--reject-all"]).exits(4);
    assert_eq!(sandbox.runs_with(&["--waiting"]).len(), 0);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(2).says("waits for no approval");

    sandbox.run(&[]).exits(4);
    assert_eq!(waiting_run(&sandbox, 1)["status"], "error");
    let denied = sandbox.llm_do(&[
        "runs",
        "deny",
        "last",
        "--reason",
        "No",
        "--allow",
        "write_file",
        "--display",
        "json",
    ]);
    assert_error(JsonRun::checked(denied).exits(0).results()[0], "the user denied this call: No");
    assert_eq!((sandbox.read("out"), sandbox.runs_with(&["--waiting"]).len()), (None, 0));

    let stopped = sandbox.json(&[]).exits(4);
    let approved = sandbox
        .llm_do(&["runs", "approve", "last"])
        .exits(0)
        .says(r#"{"path":"out","content":"Hello\n"}"#);
    assert_eq!((approved.stdout.as_str(), sandbox.read("out").is_some()), ("Done\n", true));
    sandbox.llm_do(&["runs", "approve", stopped.id()]).exits(2).says("answered or resumed already");
}

#[test]
fn a_paused_response_is_deferred_and_then_approved_and_one_answer_does_not_cut_off_another() {
    let sandbox = two_writers();
    Served::start(&sandbox, &["main.agent"]).respond(json!({ "input": "Go" }));
    let paused = waiting_run(&sandbox, 2);
    let journal = sandbox.journal(paused["run_id"].as_str().unwrap());
    let counts =
        ["approval_deferred", "approval_resolved"].map(|name| agent_events(&journal, name).len());
    assert_eq!((&paused["status"], counts), (&json!("paused"), [2, 0]));

    let first = sandbox.llm_do(&[
        "runs",
        "approve",
        "last",
        call_for(&paused, "right"),
        "--display",
        "json",
    ]);
    assert_eq!(JsonRun::checked(first).exits(4).each("approval_result", "approved"), json!([true]));
    assert_eq!([sandbox.read("left"), sandbox.read("right")], [None, Some("x".into())]);
    call_for(&waiting_run(&sandbox, 1), "left");
    assert_eq!(sandbox.llm_do(&["runs", "approve", "last"]).exits(0).stdout, "Done\n");
    assert!(sandbox.read("left").is_some());
}

#[test]
fn a_no_holds_even_if_the_run_that_was_given_it_never_comes_to_the_call() {
    let sandbox = writing();
    sandbox.run(&[]).exits(4);
    let broken = json!({ "mcp_servers": { "gone": { "command": "/nonexistent" } } });
    let sandbox = sandbox.agent("main", "tools: [write_file]\ntoolsets: [gone]").project(broken);
    sandbox.llm_do(&["runs", "deny", "last"]).exits(1).says("did not start");
    let sandbox = sandbox.agent("main", "tools: [write_file]");
    assert_error(sandbox.resume("last", &["--approve-all"]).exits(0).results()[0], "denied");
    assert_eq!(sandbox.read("out"), None);
}

#[test]
fn a_run_cannot_answer_approvals() {
    let sandbox = writing();
    let running = start_waiting(&sandbox, &[]);
    let run = waiting_run(&sandbox, 1);
    let id = run["run_id"].as_str().unwrap();
    let approve = |lead: &str| {
        ("shell", json!({ "command": format!("{lead} {:?} runs approve {id}", binary()) }))
    };
    let sandbox = sandbox.agent("main", "toolsets: [shell]");
    let tried = crate::call_all(&sandbox, &[approve(""), approve("exec env -u LLM_DO_IN_RUN")]);
    for result in tried.results() {
        assert!(
            result["result"]["stderr"].as_str().unwrap().contains("started by a run"),
            "{result}"
        );
    }
    // All that a file tool could do.
    sandbox.write(
        &format!("../home/runs/inbox/{id}.1"),
        "{\"method\":\"decide\",\"step\":\"s1\",\"approved\":true}\n",
    );
    sandbox.llm_do(&["runs", "deny", id]).exits(0);
    running.finish().exits(0);
    assert_eq!(sandbox.read("out"), None);
}

#[test]
fn only_the_owner_of_the_state_folder_can_answer() {
    let (sandbox, runs) = (Sandbox::default(), "../home/runs");
    fs::create_dir_all(sandbox.path(runs)).unwrap();
    if sandbox.path(runs).metadata().unwrap().uid() == 0 {
        std::os::unix::fs::chown(sandbox.path(runs), Some(65534), None).unwrap();
    } else {
        fs::remove_dir(sandbox.path(runs)).unwrap();
        std::os::unix::fs::symlink("/usr", sandbox.path(runs)).unwrap();
    }
    for verb in ["approve", "deny"] {
        sandbox.llm_do(&["runs", verb, "last"]).exits(2).says("belongs to another user");
    }
}
