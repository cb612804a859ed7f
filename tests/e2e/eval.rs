//! `llm-do eval`: its files and its checks. `eval_reports` has what it says of them.

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually},
    protocol::schema,
    sandbox::Sandbox,
    server::Response,
};
use serde_json::{Value, json};

/// The report of an eval that exits with `code`.
#[track_caller]
pub fn report(sandbox: &Sandbox, more: &[&str], code: i32) -> Value {
    serde_json::from_str(
        &sandbox.llm_do(&[&["eval", "main.agent", "--json"], more].concat()).exits(code).stdout,
    )
    .unwrap()
}

pub fn with_cases(sandbox: Sandbox, file: Value) -> Sandbox {
    assert!(schema("eval").is_valid(&file), "{file}");
    sandbox.file("evals/all.yaml", format!("{file:#}").replace('\u{ffff}', "\\uffff"))
}

/// Makes a case of each check, and holds it to the status beside it.
#[track_caller]
fn assert_statuses(sandbox: Sandbox, input: &str, checks: &[(Value, &str)], code: i32) -> Value {
    let cases: Vec<_> =
        checks.iter().map(|(check, _)| json!({ "input": input, "expect": [check] })).collect();
    let report = report(&with_cases(sandbox, json!({ "cases": cases })), &[], code);
    for (at, (check, status)) in checks.iter().enumerate() {
        assert_eq!(
            report["cases"][at]["status"], *status,
            "{check}: {}",
            report["cases"][at]["trials"]
        );
    }
    report
}

pub fn echoing() -> Sandbox {
    Sandbox::scripted("", json!([{ "text": "$input" }]))
}

#[test]
fn each_check_on_the_answer_holds_and_fails() {
    let answer = r#"{"days": 30, "item": {"name": "Kettle", "tags": ["used"]}}"#;
    let whole: Value = serde_json::from_str(answer).unwrap();
    let checks = [
        (json!({ "equals": format!("{answer}\n") }), "passed"),
        (json!({ "equals": "Kettle" }), "failed"),
        (json!({ "equals": whole }), "passed"),
        (json!({ "equals": { "days": 30 } }), "failed"),
        (json!({ "contains": [30, "Kettle"] }), "passed"),
        (json!({ "contains": "kettle" }), "failed"),
        (json!({ "contains": "kettle", "ignore_case": true }), "passed"),
        (json!({ "matches": r"\d{2}," }), "passed"),
        (json!({ "matches": "^days" }), "failed"),
        (json!({ "json": true }), "passed"),
        (json!({ "json": { "days": 30.0, "item": { "tags": ["used"] } } }), "passed"),
        (json!({ "json": { "item": { "name": "Pot" } } }), "failed"),
        (json!({ "schema": { "required": ["days"] } }), "passed"),
        (json!({ "schema": { "required": ["weeks"] } }), "failed"),
        (
            json!({ "command": "grep -q Kettle && test -f main.agent -a -n \"$LLM_DO_RUN_ID\"" }),
            "passed",
        ),
        (json!({ "command": ["sh", "fussy.sh"] }), "failed"),
        (json!({ "command": ["no-such-program"] }), "error"),
        (json!({ "not": { "command": "no-such-program" } }), "error"),
        (json!({ "not": { "contains": ["Pot", "Pan"] } }), "passed"),
        (json!({ "not": { "contains": ["Pot", "Kettle"] } }), "failed"),
    ];
    let report = assert_statuses(
        echoing().file("evals/fussy.sh", "echo Too short; exit 3"),
        answer,
        &checks,
        1,
    );
    assert_eq!(
        (&report["passed"], &report["failed"], &report["errors"]),
        (&json!(10), &json!(8), &json!(2))
    );
    assert_eq!(
        report["cases"][15]["trials"][0]["checks"][0]["detail"],
        "it exited with 3\nToo short"
    );
}

#[test]
fn checks_on_the_run_see_every_depth() {
    let usage = json!({ "input_tokens": 100, "cost_usd": 0.1 });
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [{ "tool": "helper", "args": { "input": "look" } }], "usage": usage },
        { "agent": "helper", "turn": 1, "calls": [{ "tool": "read_file", "each": ["a.md", "b.md"], "args": { "path": "$item" } }], "usage": usage },
        { "agent": "helper", "text": "Seen", "usage": usage, "delay_ms": 20 },
        { "text": "Done" },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [helper]", replies)
        .agent("helper", "tools: [read_file, write_file]");
    let reading = |path| json!({ "tool": "read_file", "args": { "path": path } });
    let checks = [
        (json!({ "calls": { "tool": "read_file", "by": "helper", "times": 2 } }), "passed"),
        (json!({ "calls": { "tool": "read_file", "by": "main" } }), "failed"),
        (json!({ "calls": { "tool": "read_file", "at_most": 1 } }), "failed"),
        (json!({ "calls": { "tool": "read_file", "matching": "b\\.md", "times": 1 } }), "passed"),
        (json!({ "calls": [{ "agent": "helper" }, reading("a.md"), reading("b.md")] }), "passed"),
        (json!({ "calls": [reading("b.md"), reading("a.md")] }), "failed"),
        (json!({ "calls": "write_file" }), "failed"),
        (json!({ "not": { "calls": "write_file" } }), "passed"),
        (
            json!({ "max_turns": 4, "max_tokens": 300, "max_cost": 0.3, "max_seconds": 600 }),
            "passed",
        ),
        (json!({ "max_turns": 3 }), "failed"),
        (json!({ "max_tokens": 299 }), "failed"),
        (json!({ "max_cost": 0.29 }), "failed"),
        (json!({ "max_seconds": 0.01 }), "failed"),
    ];
    assert_statuses(sandbox, "Go", &checks, 5);
}

#[test]
fn a_judge_gives_its_reason_and_one_without_a_verdict_is_an_error() {
    let server = chat::server(|request| match request.text.contains("rubric") {
        true if request.text.contains("Is kind") => {
            chat::text(r#"{"reason": "It says please.", "pass": true}"#)
        }
        true if request.text.contains("Is short") => {
            chat::text(r#"{"reason": "It rambles.", "pass": false}"#)
        }
        true => chat::text("Who can say?"),
        false => chat::text("Please wait."),
    });
    let checks = [
        (json!({ "judge": "Is kind" }), "passed"),
        (json!({ "judge": "Is short" }), "failed"),
        (json!({ "not": { "judge": "Is true" } }), "error"),
    ];
    let report =
        assert_statuses(Sandbox::served("tools: [read_file]", &server), "Hello", &checks, 1);
    let detail =
        |case: usize| report["cases"][case]["trials"][0]["checks"][0]["detail"].as_str().unwrap();
    assert!(
        detail(0) == "It says please."
            && detail(1) == "It rambles."
            && detail(2).contains("no verdict")
    );
    let asked =
        server.requests().into_iter().find(|request| request.text.contains("Is kind")).unwrap();
    assert!(
        asked.text.contains("Please wait.")
            && asked.text.contains("Hello")
            && asked.body["tools"].is_null()
    );
    assert_eq!(report["models"][0]["usage"]["requests"], 3);

    let sandbox = with_cases(
        Sandbox::served("", &server),
        json!({ "cases": [{ "input": "x", "expect": [{ "judge": "Is kind" }] }] }),
    );
    assert_eq!(
        self::report(&sandbox, &["-m", "openai-chat:a", "-m", "openai-chat:b"], 0)["judge_models"],
        json!(["openai-chat:a"])
    );
    self::report(&sandbox, &["--judge-model", "openai-chat:wise"], 0);
    assert_eq!(server.requests().last().unwrap().body["model"], "wise");
}

#[test]
fn an_agents_own_fault_is_a_failure_and_a_providers_is_an_error() {
    let server = chat::server(|request| match request.body["model"].as_str().unwrap() {
        "down" => Response::error(401, "Wrong key"),
        "loops" => chat::calls(&[("read_file", json!({ "path": "main.agent" }))]),
        _ => chat::text("Fine"),
    });
    let cases: Vec<_> = (0..10).map(|number| json!({ "input": number })).collect();
    let sandbox =
        with_cases(Sandbox::served("tools: [read_file]", &server), json!({ "cases": cases }));
    let models = [
        "-m",
        "openai-chat:fine",
        "-m",
        "openai-chat:loops",
        "-m",
        "openai-chat:down",
        "-j",
        "1",
        "--max-turns",
        "2",
    ];
    let all = report(&sandbox, &models, 1);
    assert_eq!(
        (&all["passed"], &all["failed"], &all["errors"]),
        (&json!(10), &json!(10), &json!(10))
    );
    assert_eq!(
        (&all["models"][1]["against_first"]["p_value"], &all["models"][2]["pass_rate"]),
        (&json!(2.0 / 1024.0), &Value::Null)
    );
    assert_eq!(
        server.requests().iter().filter(|request| request.body["model"] == "down").count(),
        3
    );
    report(&sandbox, &["-m", "openai-chat:down", "--threshold", "0"], 1);
}

#[test]
fn cases_come_from_data_and_a_cell_stays_text() {
    let case = json!({
        "data": "cases.csv",
        "name": "no. {{id}}",
        "input": "Say {{word}}",
        "expect": [{ "matches": "^Say {{expected}}$" }, { "command": ["test", "{{word}}", "!=", ""] }],
    });
    let sandbox = echoing().file(
        "evals/cases.csv",
        "Cases\r\nID;Word;Expected\r\n1;a+b;a+b\r\n2;abc;a.c\r\n3;$(touch x);$(touch x)\r\n",
    );
    let sandbox =
        with_cases(sandbox, json!({ "expect": [{ "contains": "{{word}}" }], "cases": [case] }));
    let all = report(&sandbox, &[], 5);
    let outline: Vec<_> = all["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| format!("{} {}", case["name"], case["status"]))
        .collect();
    assert_eq!(outline, [r#""no. 1" "passed""#, r#""no. 2" "failed""#, r#""no. 3" "passed""#]);
    assert_eq!(sandbox.read("x"), None);
    report(&sandbox, &["--threshold", "66%"], 0);
    report(&sandbox, &["--threshold", "0.7"], 5);
    assert_eq!(report(&sandbox, &["--filter", "NO. 3"], 0)["passed"], 1);
}

#[test]
fn a_case_has_a_fresh_folder_and_a_canned_tool_is_never_executed() {
    let shell = |command: &str| json!({ "tool": "shell", "args": { "command": command } });
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [{ "tool": "worker", "args": { "input": "$input" } }] },
        { "input": "edit", "turn": 1, "calls": [shell("echo more >> src/a.txt")] },
        { "input": "deploy", "turn": 1, "calls": [shell("touch deployed"), shell("touch other"), shell("rm x")] },
        { "text": "$result" },
    ]);
    let once = json!([{ "command": "test \"$(cat src/a.txt)\" = \"$(printf 'old\\nmore')\"" }]);
    let canned = json!([{ "tool": "shell", "args": { "command": "touch deployed" }, "result": "It is live" }]);
    let cases = json!([
        { "name": "texts", "input": "edit", "files": { "src/a.txt": "old\n" }, "expect": once },
        { "name": "folder", "input": "edit", "files": "start", "expect": once },
        { "name": "wrong", "input": "edit", "files": { "src/a.txt": "odd\n" }, "expect": once },
        { "name": "canned", "input": "deploy", "canned": canned, "expect": [{ "contains": ["It is live", "no canned result", "denied"] }] },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [worker]", replies)
        .agent("worker", "toolsets: [shell]")
        .file("evals/start/src/a.txt", "old\n");
    let sandbox = with_cases(sandbox.file("../tmp/x", ""), json!({ "cases": cases }));
    let temporary = sandbox.path("../tmp").display().to_string();
    let sandbox = sandbox.env("TMPDIR", &temporary);
    let all = report(
        &sandbox,
        &[
            "--allow",
            "shell(=echo more >> src/a.txt)",
            "--deny",
            "shell(rm *)",
            "--repeat",
            "2",
            "-m",
            "script:../script.json",
        ],
        5,
    );
    assert_eq!(
        (&all["passed"], &all["cases"][2]["status"]),
        (&json!(3), &json!("failed")),
        "{all:#}"
    );
    let kept = all["cases"][2]["trials"][0]["folder"].as_str().unwrap();
    assert_eq!(sandbox.read(&format!("{kept}/src/a.txt")).unwrap(), "odd\nmore\n");
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 3);
    assert_eq!(
        (
            sandbox.read("deployed"),
            sandbox.read("other"),
            sandbox.read("evals/start/src/a.txt").unwrap()
        ),
        (None, None, "old\n".into())
    );
}

#[test]
fn every_fault_in_a_file_has_its_line_and_nothing_runs() {
    let sandbox = Sandbox::scripted("tools: [read_file]", json!([{ "text": "x" }]))
        .file("evals/a.csv", "input\nx\n");
    sandbox.llm_do(&["eval", "main.agent"]).exits(2).says("there is no eval file");
    for (case, says) in [
        ("expect: [{contians: x}]", "did you mean `contains`?"),
        ("expect: [{calls: {tool: read_file, arg: {}}}]", "did you mean `args`?"),
        ("expect: [{not: {calls: raed_file}}]", "no agent has a tool named `raed_file`"),
        ("expect: [{calls: {agent: nobody}}]", "no agent named `nobody`"),
        ("expect: [{matches: '(a'}]", "not a regular expression: unclosed group"),
        ("expect: [{contains: 1.50}]", "put the value in quotes"),
        ("expect: [{}]", "this checks nothing"),
        ("canned: [{tool: send, result: x}]", "no agent has a tool named `send`"),
        ("files: {../x: y}", "not inside the case's folder"),
        ("data: gone.csv", "gone.csv"),
        ("data: a.csv\n    expect: [{equals: '{{label}}'}]", "no column `label`"),
        ("data: a.csv\n    expect: [{command: 'echo {{input}}'}]", "as a list of words"),
    ] {
        sandbox
            .write("evals/a.yaml", format!("cases:\n  - input: fine\n  - input: x\n    {case}\n"));
        for command in ["eval", "check"] {
            sandbox.llm_do(&[command, "main.agent"]).exits(2).says(says).says("a.yaml:4:");
        }
    }
    assert!(sandbox.stored_runs().is_empty());
    sandbox.write("evals/a.yaml", "prompts: [of another program]");
    sandbox.llm_do(&["check", "main.agent"]).exits(0).says("has no `cases`");
}

#[test]
fn an_eval_that_was_cut_off_goes_on_only_when_asked() {
    let server = chat::server(|request| match request.number {
        1 => Response::stream().hang(),
        _ => chat::text("Fine"),
    });
    let sandbox = with_cases(
        Sandbox::served("", &server),
        json!({ "cases": [{ "input": "a" }, { "input": "b" }, { "input": "c" }] }),
    );
    sandbox.llm_do(&["eval", "main.agent", "--resume"]).exits(2).says("was interrupted");
    let running = Running::start(&mut sandbox.command(&["eval", "main.agent", "-j", "1"]));
    eventually(|| (server.requests().len() == 2).then_some(())).unwrap();
    running.signal(Signal::KILL);
    running.finish();
    sandbox
        .llm_do(&["eval", "main.agent", "--resume", "--repeat", "2"])
        .exits(2)
        .says("have changed");
    assert_eq!(
        (&report(&sandbox, &["--resume"], 0)["passed"], server.requests().len()),
        (&json!(3), 4)
    );
    assert_eq!((&report(&sandbox, &[], 0)["passed"], server.requests().len()), (&json!(3), 7));
    sandbox
        .llm_do(&["eval", "main.agent", "-j", "1", "--max-tokens", "20"])
        .exits(3)
        .says("2 of 3 have ended");
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_in_a_case_with_files_runs_in_the_sandbox_unless_it_says_otherwise() {
    for unsandboxed in [false, true] {
        let check = json!({ "command": ["sh", "check.sh"], "unsandboxed": unsandboxed });
        let case = json!({ "input": "x", "files": { "code.sh": "touch made; touch \"$LLM_DO_PROJECT_DIR/escaped\"" }, "expect": [check] });
        let sandbox =
            echoing().file("evals/check.sh", "sh code.sh; test -e made && test \"$(cat)\" = x");
        let sandbox = with_cases(sandbox, json!({ "cases": [case] }));
        assert_eq!(report(&sandbox, &[], 0)["cases"][0]["status"], "passed");
        assert_eq!(sandbox.path("escaped").exists(), unsandboxed);
    }
}
