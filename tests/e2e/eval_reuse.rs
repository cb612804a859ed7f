//! `llm-do eval --reuse`: which replies are taken. `eval_reuse_reports` has what is said of them.

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually},
    sandbox::Sandbox,
    server::{Request, Response, Server},
};
use serde_json::{Value, json};

use crate::{
    eval::{report, with_cases},
    system_of,
};

pub const REUSE: [&str; 2] = ["--reuse", "last"];

/// Its answers all differ, so each shows which request it is from.
pub fn numbering() -> Server {
    chat::server(|request| chat::text(&format!("Reply {}", request.number)))
}

pub fn has_results(request: &Request) -> bool {
    request.body["messages"].as_array().unwrap().iter().any(|message| message["role"] == "tool")
}

/// Each case's answers.
fn answers(report: &Value) -> Vec<Vec<&str>> {
    let cases = report["cases"].as_array().unwrap().iter();
    let trials = cases.map(|case| case["trials"].as_array().unwrap().iter());
    trials.map(|trials| trials.map(|trial| trial["output"].as_str().unwrap()).collect()).collect()
}

/// How many trials were reused wholly, in part, and not at all.
pub fn reused(report: &Value) -> [u64; 3] {
    ["whole", "partly", "anew"].map(|field| report["reuse"][field].as_u64().unwrap())
}

pub fn inputs(inputs: &[&str]) -> Value {
    json!({ "cases": inputs.iter().map(|input| json!({ "input": input })).collect::<Vec<_>>() })
}

#[test]
fn cases_that_are_renamed_reordered_or_checked_otherwise_cost_nothing() {
    let server = numbering();
    let failing = json!([{ "contains": "Answer" }]);
    let cases = json!([{ "name": "one", "input": "a", "expect": failing }, { "name": "two", "input": "b" }]);
    let sandbox = with_cases(Sandbox::served("", &server), json!({ "cases": cases }));
    let first = report(&sandbox, &["-j", "1"], 5);

    let cases = json!([
        { "name": "added", "input": "c" },
        { "name": "second", "input": "b" },
        { "name": "first", "input": "a", "expect": [{ "contains": "Reply" }] },
    ]);
    let sandbox = with_cases(sandbox, json!({ "cases": cases }));
    let second = report(&sandbox, &REUSE, 0);
    assert_eq!(answers(&second), [["Reply 2"], ["Reply 1"], ["Reply 0"]]);
    assert_eq!((server.requests().len(), reused(&second)), (3, [2, 0, 1]));
    assert_eq!(second["reuse"]["source"], first["id"]);

    assert!(report(&sandbox, &[], 0).get("reuse").is_none());
    assert_eq!(server.requests().len(), 6, "an eval without the flag stays fresh");
}

#[test]
fn a_recorded_trial_serves_one_new_trial() {
    let server = numbering();
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["a"]));
    report(&sandbox, &["--repeat", "2", "-j", "1"], 0);
    let sandbox = with_cases(sandbox, inputs(&["a", "a"]));
    let more = report(&sandbox, &["--repeat", "3", "-j", "1", "--reuse", "last"], 0);
    let all = [["Reply 0", "Reply 1", "Reply 2"], ["Reply 3", "Reply 4", "Reply 5"]];
    assert_eq!(answers(&more), all);

    sandbox.write("more.json", more.to_string());
    let again = report(&sandbox, &["--repeat", "3", "--reuse", "more.json"], 0);
    assert_eq!(answers(&again), all);
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn variables_and_models_tell_trials_apart() {
    let server = numbering();
    let case = |tone| json!({ "name": tone, "input": "a", "variables": { "tone": tone } });
    let sandbox = Sandbox::served("", &server)
        .file("main.agent", "---\nvariables: {tone: plain}\n---\nBe {{tone}}.\n");
    let sandbox = with_cases(sandbox, json!({ "cases": [case("kind"), case("curt")] }));
    let (one, two) = ("openai-chat:one", "openai-chat:two");
    report(&sandbox, &["-m", one, "-m", two, "-j", "1"], 0);
    let mut cases = [case("curt"), case("kind")];
    (cases[0]["name"], cases[1]["name"]) = (json!("kind"), json!("curt"));
    let sandbox = with_cases(sandbox, json!({ "cases": cases }));
    let swapped = report(&sandbox, &["-m", two, "-m", one, "--reuse", "last"], 0);
    assert_eq!(answers(&swapped), [["Reply 3"], ["Reply 2"], ["Reply 1"], ["Reply 0"]]);
}

#[test]
fn a_changed_child_costs_only_its_own_part() {
    let server = chat::server(|request| match system_of(request).contains("main") {
        true if has_results(request) => chat::text("Done"),
        true => {
            chat::calls(&[("left", json!({ "input": "x" })), ("right", json!({ "input": "x" }))])
        }
        false => chat::text("Fine"),
    });
    let sandbox = Sandbox::served("toolsets: [left, right]", &server)
        .agent("left", "")
        .agent("right", "description: Helps");
    let sandbox = with_cases(sandbox, inputs(&["a", "b"]));
    report(&sandbox, &[], 0);
    sandbox.write("right.agent", "---\ndescription: Helps\n---\nBe brief.\n");
    let second = report(&sandbox, &REUSE, 0);
    assert_eq!((server.requests().len(), reused(&second)), (8 + 2, [0, 2, 0]));
    assert_eq!(
        second["reuse"]["reasons"],
        json!([{ "reason": "the instructions of `right` changed", "trials": 2 }])
    );
}

#[test]
fn a_verdict_is_reused_by_its_question() {
    let server = chat::server(|request| match request.text.contains("rubric") {
        true => {
            chat::text(&json!({ "reason": request.number.to_string(), "pass": true }).to_string())
        }
        false => chat::text("Fine"),
    });
    let judged = |rubrics: &[&str]| {
        let checks: Vec<_> = rubrics.iter().map(|rubric| json!({ "judge": rubric })).collect();
        json!({ "cases": [{ "input": "a", "expect": checks }] })
    };
    let reasons = |report: &Value| {
        let checks = report["cases"][0]["trials"][0]["checks"].as_array().unwrap().iter();
        checks.map(|check| check["detail"].as_str().unwrap()).collect::<String>()
    };
    let sandbox = with_cases(Sandbox::served("", &server), judged(&["Is kind", "Is short"]));
    assert_eq!(reasons(&report(&sandbox, &[], 0)), "12");
    let sandbox = with_cases(sandbox, judged(&["Is new", "Is short", "Is kind", "Is kind"]));
    let second = report(&sandbox, &REUSE, 0);
    assert_eq!(reasons(&second), "3214");
    assert_eq!(second["reuse"]["judge_saved"]["requests"], 2);
    assert_eq!(second["judge_usage"]["requests"], 2);
    assert_eq!(reasons(&report(&sandbox, &REUSE, 0)), "3214");
    let other = report(&sandbox, &["--reuse", "last", "--judge-model", "openai-chat:other"], 0);
    assert_eq!(reasons(&other), "5678");
}

#[test]
fn a_providers_error_is_not_reused() {
    let server = chat::replying([Response::error(400, "It broke"), chat::text("Fine")]);
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["a", "b"]));
    assert_eq!(report(&sandbox, &["-j", "1"], 1)["errors"], 1);
    let second = report(&sandbox, &REUSE, 0);
    assert_eq!((server.requests().len(), reused(&second)), (3, [1, 0, 1]));
}

#[test]
fn a_changed_canned_result_costs_the_requests_after_it() {
    let server = chat::server(|request| match request.body["messages"].get(3) {
        Some(result) => chat::text(result["content"].as_str().unwrap()),
        None => chat::calls(&[("mail", json!({}))]),
    });
    let canned = |results: [&str; 2]| {
        let case = |text| json!({ "input": "a", "canned": [{ "tool": "mail", "result": text }] });
        json!({ "cases": results.map(case) })
    };
    let sandbox = Sandbox::served("tools: [mail]", &server)
        .project(json!({ "commands": { "mail": { "run": ["false"] } } }));
    let sandbox = with_cases(sandbox, canned(["Sent", "Lost"]));
    report(&sandbox, &[], 0);
    let sandbox = with_cases(sandbox, canned(["Late", "Sent"]));
    let second = report(&sandbox, &REUSE, 0);
    assert_eq!(answers(&second), [["Late"], ["Sent"]]);
    assert_eq!((server.requests().len(), reused(&second)), (5, [1, 1, 0]));
}

#[test]
fn a_mail_is_not_sent_again_and_another_one_needs_the_flag() {
    let server = chat::server(|request| match has_results(request) {
        true => chat::text("Done"),
        false => chat::calls(&[("mail", json!({ "text": system_of(request) }))]),
    });
    let mail = json!({ "run": ["sh", "-c", "echo sent >> effects"], "pre_approved": true,
        "parameters": { "properties": { "text": { "type": "string" } } } });
    let sandbox =
        Sandbox::served("tools: [mail]", &server).project(json!({ "commands": { "mail": mail } }));
    let cases = json!({ "cases": [{ "input": "a", "expect": [{ "calls": "mail" }] }] });
    let sandbox = with_cases(sandbox, cases);
    report(&sandbox, &[], 0);
    report(&sandbox, &REUSE, 0);
    assert_eq!((server.requests().len(), sandbox.effects().len()), (2, 1));

    sandbox.write("main.agent", "---\ntools: [mail]\n---\nBe brief.\n");
    assert_eq!(report(&sandbox, &REUSE, 1)["cases"][0]["trials"][0]["waiting"], true);
    assert_eq!(sandbox.effects().len(), 1);
    report(&sandbox, &["--reuse", "last", "--repeat-effects"], 0);
    assert_eq!((server.requests().len(), sandbox.effects().len()), (4, 2));
}

fn writing_with(tool: &'static str, args: Value) -> (Server, Value) {
    let server = chat::server(move |request| match has_results(request) {
        true => chat::text("Done"),
        false => chat::calls(&[("read_file", json!({ "path": "in" })), (tool, args.clone())]),
    });
    let check = json!({ "command": "test -f out", "unsandboxed": true });
    (server, json!({ "cases": [{ "input": "a", "files": { "in": "1" }, "expect": [check] }] }))
}

#[test]
fn a_case_with_files_writes_them_again_in_its_fresh_folder() {
    let (server, mut cases) = writing_with("write_file", json!({ "path": "out", "content": "x" }));
    let sandbox = with_cases(Sandbox::served("toolsets: [code]", &server), cases.clone());
    report(&sandbox, &["--approve-all"], 0);
    report(&sandbox, &["--approve-all", "--reuse", "last"], 0);
    assert_eq!(server.requests().len(), 2);
    cases["cases"][0]["files"]["in"] = json!("2");
    report(&with_cases(sandbox, cases), &["--approve-all", "--reuse", "last"], 0);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_fresh_folder_that_lacks_what_a_recorded_call_wrote_is_no_failure() {
    let (server, cases) = writing_with("shell", json!({ "command": "touch out" }));
    let sandbox = Sandbox::served("toolsets: [filesystem_cwd, shell]", &server);
    let temporary = sandbox.path("..").to_string_lossy().into_owned();
    let sandbox = with_cases(sandbox.env("TMPDIR", &temporary), cases);
    report(&sandbox, &["--approve-all"], 0);
    let second = report(&sandbox, &["--approve-all", "--reuse", "last"], 1);
    let error = second["cases"][0]["trials"][0]["error"].as_str().unwrap();
    assert!(error.contains("`shell`") && error.contains("--repeat-effects"), "{error}");
    report(&sandbox, &["--approve-all", "--reuse", "last", "--repeat-effects"], 0);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_resumed_eval_keeps_its_source() {
    let server = chat::server(|request| match request.number {
        1 => Response::stream().hang(),
        number => chat::text(&format!("Reply {number}")),
    });
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["b"]));
    let first = report(&sandbox, &[], 0);
    let sandbox = with_cases(sandbox, inputs(&["a", "b"]));
    let command = ["eval", "main.agent", "-j", "1", "--reuse", "last"];
    let running = Running::start(&mut sandbox.command(&command));
    eventually(|| (server.requests().len() == 2).then_some(())).unwrap();
    running.signal(Signal::KILL);
    running.finish();
    let between = report(&sandbox, &[], 0);

    let fix = format!("resume it with --reuse {}", first["id"].as_str().unwrap());
    for other in [&[][..], &["--reuse", between["id"].as_str().unwrap()]] {
        sandbox.llm_do(&[&["eval", "main.agent", "--resume"], other].concat()).exits(2).says(&fix);
    }
    let resumed = report(&sandbox, &["--resume", "--reuse", "last"], 0);
    assert_eq!(resumed["reuse"]["source"], first["id"]);
    assert_eq!(answers(&resumed), [["Reply 4"], ["Reply 0"]]);
}

#[test]
fn a_source_that_is_missing_is_refused_before_any_request() {
    let server = numbering();
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["a"])).file("junk.json", "{}");
    for (flags, says) in [
        (&REUSE[..], "run one without --reuse first"),
        (&["--reuse", "f00"], "no finished eval or file `f00`"),
        (&["--reuse", "junk.json"], "junk.json"),
        (&["--reuse", "last", "--no-journal"], "--no-journal"),
    ] {
        sandbox.llm_do(&[&["eval", "main.agent"], flags].concat()).exits(2).says(says);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn trials_whose_runs_are_gone_say_so_and_run_anew() {
    let server = numbering();
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["a", "b"]));
    sandbox.write("unstored.json", report(&sandbox, &["--no-journal"], 0).to_string());
    report(&sandbox, &[], 0);
    sandbox.llm_do(&["runs", "prune", "--older-than", "0s"]).exits(0);
    for source in ["last", "unstored.json"] {
        let before = server.requests().len();
        let finished = sandbox.llm_do(&["eval", "main.agent", "--reuse", source]).exits(0);
        let finished = finished.says("a trial runs anew, since the source's run has been removed");
        assert!(
            finished.stdout.contains("Asked anew in 2 trials: the source's run has been removed")
        );
        assert_eq!(server.requests().len(), before + 2);
    }
}

#[test]
fn an_eval_reuses_the_rows_of_a_batch() {
    let server = numbering();
    let (one, two) = ("openai-chat:one", "openai-chat:two");
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["b", "c"]));
    sandbox.write("rows.csv", "input\na\nb\n");
    let batch = ["batch", "main.agent", "rows.csv", "-o", "out.csv", "-j", "1", "-m", two];
    sandbox.llm_do(&batch).exits(0);
    let flags = ["--reuse", "out.csv", "-j", "1", "-m", one, "-m", two];
    let first = report(&sandbox, &flags, 0);
    assert_eq!(answers(&first), [["Reply 2"], ["Reply 1"], ["Reply 3"], ["Reply 4"]]);

    // The row is now another task with the same reply.
    sandbox.write("main.agent", "---\nmax_turns: 7\n---\nYou are main.\n");
    sandbox.llm_do(&batch).exits(0);
    let second = report(&sandbox, &[&flags[..], &["--baseline", "last"]].concat(), 0);
    assert_eq!(second["baseline"]["comparisons"][1]["identical"], 1);
    sandbox
        .llm_do(&["eval", "main.agent", "--reuse", "rows.csv"])
        .exits(2)
        .says("no batch has written rows.csv");
}

#[test]
fn a_batch_reuses_the_trials_of_an_eval() {
    let server = numbering();
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["a", "b"]));
    sandbox.write("rows.csv", "input\nb\nc\nb\n");
    let batch = |out, source| {
        sandbox.llm_do(&[
            "batch",
            "main.agent",
            "rows.csv",
            "-o",
            out,
            "-j",
            "1",
            "--reuse",
            source,
        ])
    };
    batch("out.jsonl", "last").exits(2).says("run one without --reuse first");
    report(&sandbox, &["-j", "1"], 0);
    batch("out.jsonl", "last").exits(0);
    let rows = sandbox.json_lines("out.jsonl");
    let outputs: Vec<_> = rows.iter().map(|row| &row["output"]).collect();
    assert_eq!(outputs, ["Reply 1", "Reply 2", "Reply 3"]);

    sandbox.write("unstored.json", report(&sandbox, &["--no-journal"], 0).to_string());
    batch("other.jsonl", "unstored.json").exits(2).says("was never stored");
}
