//! `llm-do rerun`. Requests are counted at the model's server.

use llm_do_tests::{
    chat,
    dialects::{Dialect, Say},
    journal::{ANSWER, EFFECTS, three_deep},
    office::{self, MAIL},
    process::{Running, eventually},
    protocol::JsonRun,
    sandbox::{Sandbox, python},
    server::{Response, Server},
    terminal::Terminal,
};
use serde_json::{Value, json};

const WRITE: &str = r#"call writer {"input": "$input"}"#;

/// A project that has run once, on the input `Ann`.
fn has_run(lines: &[&str], flags: &[&str]) -> (Server, Sandbox, JsonRun) {
    let server = office::model();
    let sandbox = office::project(&server, lines);
    let first = sandbox.shown(&[&["run", ".", "Ann"], flags].concat());
    (server, sandbox, first)
}

#[test]
fn with_nothing_changed_nothing_is_asked_or_sent() {
    let (server, sandbox, first) = has_run(&[MAIL, WRITE], &[]);
    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests), ("Dear Ann", 0));
    assert_eq!(sandbox.mails(), ["Ann"]);
    assert_eq!(rerun.lines[0]["params"]["rerun_of"], first.id());
    assert_eq!(rerun.each("call_reused", "source"), json!(["recorded"]));
    assert_eq!(rerun.events("reply_reused").len(), 4);
    assert_eq!(rerun.last()["usage"]["input_tokens"], 0);
}

#[test]
fn a_deep_tree_with_a_compaction_is_reused_whole() {
    let sandbox = three_deep(0);
    sandbox.run(&["--approve-all"]).exits(0);
    let rerun = sandbox.rerun("last", &[]);
    assert_eq!((rerun.answer(), rerun.events("not_reused").len()), (ANSWER, 0));
    assert_eq!(sandbox.effects(), EFFECTS);
}

#[test]
fn only_a_changed_agent_and_what_follows_from_it_are_asked() {
    let (server, sandbox, _) = has_run(&[MAIL, WRITE], &[]);
    sandbox.instruct("writer", &["say Hello $input"]);
    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests, sandbox.mails().len()), ("Hello Ann", 2, 1));
    let reasons = [
        "the instructions of `writer` changed",
        "the result that `main` got from `writer` changed",
    ];
    assert_eq!(rerun.each("not_reused", "reason"), json!(reasons));
}

#[test]
fn a_reply_that_comes_out_the_same_ends_the_asking() {
    let (server, sandbox, _) = has_run(&[WRITE], &[]);
    sandbox.instruct("writer", &["# A comment", "say Dear $input"]);
    assert_eq!(server.counting(|| sandbox.rerun("last", &[]).exits(0)).1, 1);
}

#[test]
fn a_read_only_call_sees_what_has_changed() {
    let (server, sandbox, _) = has_run(&["call stock {}"], &[]);
    sandbox.write("../stock", "none left");
    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests), ("none left", 1));
}

#[test]
fn another_model_server_or_setting_reuses_no_reply() {
    let (server, sandbox, first) = has_run(&["say Hello"], &[]);
    let other = sandbox.rerun(first.id(), &["-m", "openai-chat:other"]);
    assert_eq!(other.each("not_reused", "reason"), json!(["the model of `main` changed"]));
    let elsewhere = office::model();
    let sandbox = sandbox.env("OPENAI_BASE_URL", &format!("{}/v1", elsewhere.url()));
    sandbox.rerun(first.id(), &[]).exits(0);
    assert_eq!((server.requests().len(), elsewhere.requests().len()), (2, 1));
    let text = sandbox.read("main.agent").unwrap().replacen("---\n", "---\ntemperature: 0\n", 1);
    sandbox.write("main.agent", text);
    let colder = sandbox.rerun("last", &[]);
    assert_eq!(colder.each("not_reused", "reason"), json!(["the settings of `main` changed"]));
}

#[test]
fn a_different_mail_asks_whatever_is_allowed() {
    let (_server, sandbox, _) = has_run(&[WRITE, r#"call mail {"to": "$result"}"#], &[]);
    sandbox.instruct("writer", &["say Hello $input"]);
    let rerun = sandbox.rerun("last", &["--approve-all", "--allow", "mail"]);
    let rerun = rerun.fails(4, &["had effects in the earlier task", "runs approve"]);
    sandbox.resume(rerun.id(), &["--approve-all"]).exits(4);
    assert_eq!(sandbox.mails(), ["Dear Ann"]);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert_eq!(sandbox.mails(), ["Dear Ann", "Hello Ann"]);
}

#[test]
fn a_second_rerun_of_a_task_knows_what_the_first_has_sent() {
    let (_server, sandbox, first) = has_run(&[WRITE, r#"call mail {"to": "$result"}"#], &[]);
    sandbox.instruct("writer", &["say Hello $input"]);
    sandbox.rerun(first.id(), &["--repeat-effects"]).exits(0);
    sandbox.rerun(first.id(), &["--repeat-effects"]).exits(0);
    assert_eq!(sandbox.mails(), ["Dear Ann", "Hello Ann"]);
}

#[test]
fn a_rerun_knows_what_another_branch_has_sent_since() {
    let (_server, sandbox, first) = has_run(&["say Hi"], &[]);
    let quiet = sandbox.rerun(first.id(), &[]).exits(0);
    sandbox.instruct("main", &[MAIL]);
    sandbox.rerun(first.id(), &[]).exits(0);
    sandbox.rerun(quiet.id(), &[]).exits(0);
    assert_eq!(sandbox.mails(), ["Ann"]);

    sandbox.instruct("main", &[MAIL, MAIL]);
    assert_eq!(sandbox.rerun("last", &[]).exits(4).events("call_reused").len(), 1);
}

#[test]
fn after_a_rerun_that_is_not_on_record_a_mail_asks() {
    for is_removed in [false, true] {
        let (_server, sandbox, first) = has_run(&["say Hi"], &[]);
        sandbox.instruct("main", &[MAIL]);
        let flags: &[_] = if is_removed { &[] } else { &["--no-journal"] };
        let second = sandbox.rerun(first.id(), flags).exits(0);
        if is_removed {
            sandbox.llm_do(&["runs", "rm", second.id()]).exits(0);
        }
        sandbox.llm_do(&["rerun", first.id()]).exits(4).says("is not on record");
        assert_eq!(sandbox.mails(), ["Ann"]);
    }
}

#[test]
fn reruns_that_begin_at_once_send_at_most_one_mail() {
    let (_server, sandbox, first) = has_run(&["say Hi"], &[]);
    sandbox.instruct("main", &[MAIL]);
    let rerun = ["rerun", first.id(), "--repeat-effects"];
    let all = [(); 6].map(|()| Running::start(&mut sandbox.command(&rerun)));
    for running in all {
        running.finish();
    }
    assert!(sandbox.mails().len() <= 1, "{:?}", sandbox.mails());
}

#[test]
fn equal_calls_are_counted() {
    let (_server, sandbox, _) = has_run(&[MAIL, MAIL], &[]);
    sandbox.instruct("main", &[MAIL, MAIL, MAIL]);
    let rerun = sandbox.rerun("last", &[]).exits(4);
    assert_eq!((rerun.events("call_reused").len(), sandbox.mails().len()), (2, 2));
}

#[test]
fn a_rerun_that_fails_early_loses_no_reply_and_forgets_no_mail() {
    let (server, sandbox, first) = has_run(&[WRITE, MAIL], &[]);
    sandbox.instruct("main", &["fail"]);
    sandbox.rerun("last", &[]).exits(1);
    sandbox.instruct("main", &[WRITE, MAIL]);
    assert_eq!(server.counting(|| sandbox.rerun("last", &[]).exits(0)).1, 0);

    sandbox.instruct("main", &["fail"]);
    let failed = sandbox.rerun("last", &[]).exits(1);
    sandbox.llm_do(&["runs", "prune", "--keep", "1"]).exits(0);
    sandbox.rerun(first.id(), &[]).exits(2);
    sandbox.instruct("main", &[WRITE, MAIL]);
    sandbox.rerun(failed.id(), &[]).exits(0);
    assert_eq!(sandbox.mails(), ["Ann"]);
}

#[test]
fn a_rerun_that_is_cut_anywhere_resumes_without_a_second_mail() {
    let (_server, sandbox, _) = has_run(&[MAIL, WRITE, MAIL], &[]);
    sandbox.instruct("writer", &["say Hello $input"]);
    let rerun = sandbox.rerun("last", &[]);
    let journal = sandbox.journal(rerun.id());
    let lines: Vec<_> = journal.split_inclusive('\n').collect();
    for kept in 2..lines.len() - 2 {
        // This removes the earlier task too.
        sandbox.restore_journal(rerun.id(), lines[..kept].concat());
        assert_eq!(sandbox.resume(rerun.id(), &[]).answer(), "sent", "{kept}");
    }
    assert_eq!(sandbox.mails(), ["Ann", "Ann"]);
}

#[test]
fn a_resumed_rerun_goes_on_reusing() {
    let write = r#"call write_file {"path": "a", "content": "b"}"#;
    let (server, sandbox, _) = has_run(&[write, MAIL, WRITE], &["--allow", "write_file"]);
    let (resumed, requests) = server.counting(|| {
        sandbox.rerun("last", &["--restore-files"]).exits(4);
        sandbox.resume("last", &["--allow", "write_file"])
    });
    assert_eq!((resumed.answer(), requests, sandbox.mails().len()), ("Dear Ann", 0, 1));
}

#[test]
fn a_mail_that_was_cut_off_is_not_sent_again() {
    let server = office::model();
    let sandbox = office::project(&server, &[MAIL]);
    let slow = sandbox.read("project.json").unwrap().replace("printf sent", "sleep 3");
    sandbox.write("project.json", slow);
    let running = Running::start(&mut sandbox.command(&["run", ".", "Ann"]));
    eventually(|| sandbox.read("../sent").filter(|sent| sent.ends_with('\n'))).unwrap();
    sandbox.rerun("last", &[]).fails(2, &["still running"]);
    let first = sandbox.stored_runs()[0]["run_id"].as_str().unwrap().to_owned();
    running.signal(llm_do_tests::process::Signal::KILL);
    eventually(|| (sandbox.stored_runs()[0]["status"] == "interrupted").then_some(())).unwrap();

    assert!(sandbox.rerun("last", &[]).answer().contains("outcome is unknown"));
    sandbox.resume(&first, &[]).fails(2, &["a rerun or a batch has started"]);
    assert_eq!(sandbox.mails(), ["Ann"]);
}

#[test]
fn a_no_is_not_undone_by_a_rerun() {
    let write = r#"call write_file {"path": "a", "content": "b"}"#;
    let (_server, sandbox, _) = has_run(&[write], &[]);
    sandbox.llm_do(&["runs", "deny", "last"]).exits(0);
    sandbox.rerun("last", &["--approve-all", "--repeat-effects"]).fails(4, &["was denied"]);
    assert_eq!(sandbox.read("a"), None);
}

#[test]
fn a_deny_rule_holds_for_a_recorded_result() {
    let (_server, sandbox, _) = has_run(&[MAIL], &[]);
    assert!(sandbox.rerun("last", &["--deny", "mail"]).answer().contains("denied by the rule"));
}

#[test]
fn a_given_result_costs_only_what_follows_it() {
    let (server, sandbox, first) = has_run(&["call stock {}", "call stock {}"], &[]);
    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &["--result", "s2=a=b"]));
    assert_eq!((rerun.answer(), requests), ("a=b", 1));
    assert_eq!(rerun.each("tool_result", "result"), json!(["3 left", "a=b"]));

    sandbox.write("given.txt", b"\xff\xfe9\x00");
    assert_eq!(sandbox.rerun(first.id(), &["--result", "S2=@given.txt"]).answer(), "9");
    assert_eq!(sandbox.rerun(first.id(), &["--result", "s2=@@home"]).answer(), "@home");
}

#[test]
fn after_a_given_result_a_first_mail_asks_too() {
    let (_server, sandbox, _) = has_run(&["call stock {}"], &[]);
    sandbox.instruct("main", &["call stock {}", MAIL]);
    sandbox
        .rerun("last", &["--result", "s1=0", "--approve-all"])
        .fails(4, &["a result that was given"]);
    assert!(sandbox.mails().is_empty());
}

#[test]
fn a_given_result_that_no_call_takes_is_reported() {
    let (_server, sandbox, _) = has_run(&["call stock {}"], &[]);
    sandbox.instruct("main", &["say Hello"]);
    let warnings = sandbox.rerun("last", &["--result", "s1=0"]).each("warning", "message");
    assert!(warnings[0].as_str().unwrap().contains("s1 was not used"), "{warnings}");
}

#[test]
fn a_step_that_cannot_be_used_is_refused_before_anything_is_stored() {
    let (_server, sandbox, _) = has_run(&["call stock {}"], &[]);
    for (flags, words) in [
        (["--from", "s9"], "has no step `s9`"),
        (["--result", "m1=x"], "only a call"),
        (["--result", "s1=@gone"], "cannot read gone"),
        (["--result", "s1"], "STEP=TEXT"),
        (["--from", "3"], "not a step's id"),
    ] {
        sandbox.llm_do(&[&["rerun", "last"][..], &flags].concat()).exits(2).says(words);
    }
    assert_eq!(sandbox.stored_runs().len(), 1);
}

#[test]
fn from_a_step_on_the_models_are_asked_anew_and_no_mail_is_sent() {
    let both = r#"call writer {"input": "left"} & writer {"input": "right"}"#;
    let (server, sandbox, first) = has_run(&[both, MAIL], &[]);
    for (flags, expected) in [
        (&["--from", "s2"][..], 3),
        (&["--from", "s3"], 1),
        (&["--from", "m1"], 5),
        (&["--fresh"], 5),
    ] {
        let (_, requests) = server.counting(|| sandbox.rerun(first.id(), flags).exits(0));
        assert_eq!(requests, expected, "{flags:?}");
    }
    assert_eq!(sandbox.mails(), ["Ann"]);
}

fn dry_run(sandbox: &Sandbox) -> Value {
    let printed = sandbox.llm_do(&["rerun", "last", "--dry-run", "--display", "json"]).exits(0);
    serde_json::from_str(&printed.stdout).unwrap()
}

#[test]
fn a_dry_run_says_what_has_changed_and_does_nothing() {
    let write = r#"call write_file {"path": "a", "content": "b"}"#;
    let both = r#"call writer {"input": "left"} & writer {"input": "right"}"#;
    let (server, sandbox, _) = has_run(&[MAIL, write, both], &["--allow", "write_file"]);
    std::fs::remove_file(sandbox.path("a")).unwrap();
    let (unchanged, requests) = server.counting(|| dry_run(&sandbox));
    assert_eq!((&unchanged["answer"], requests), (&json!("Dear left + Dear right"), 0));

    sandbox.instruct("writer", &["say Hello $input"]);
    let (printed, requests) =
        server.counting(|| sandbox.llm_do(&["rerun", "last", "--dry-run"]).exits(0));
    for part in [
        "project: writer.agent",
        "2 requests: the instructions of `writer` changed",
        "1 call of mail",
    ] {
        assert!(printed.stdout.contains(part), "{part:?} is not in:\n{}", printed.stdout);
    }
    assert_eq!((requests, sandbox.read("a"), sandbox.mails().len()), (0, None, 1));
    assert_eq!(sandbox.stored_runs().len(), 1);
}

#[test]
fn a_hook_guards_a_rerun_and_is_not_run_by_a_dry_one() {
    let server = office::model();
    let sandbox = office::project(&server, &[MAIL]);
    let line = r#"echo >> ../hooked; echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": "Mind"}}'"#;
    let mut manifest: Value = serde_json::from_str(&sandbox.read("project.json").unwrap()).unwrap();
    manifest["hooks"] =
        json!({ "PreToolUse": [{ "hooks": [{ "type": "command", "command": line }] }] });
    sandbox.write("project.json", manifest.to_string());
    let answer = sandbox.shown(&["run", ".", "Ann"]).answer().to_owned();
    assert!(answer.contains("Mind"));

    assert_eq!(dry_run(&sandbox)["answer"], answer);
    assert_eq!(sandbox.read("../hooked").unwrap(), "\n");
    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests), (answer.as_str(), 0));
    assert_eq!(sandbox.read("../hooked").unwrap(), "\n\n");
}

const EDIT: [&str; 2] = [
    r#"call read_file {"path": "a"}"#,
    r#"call edit_file {"path": "a", "old_text": "old", "new_text": "new"}"#,
];

fn has_edited() -> (Server, Sandbox) {
    let server = office::model();
    let sandbox = office::project(&server, &EDIT).file("a", "old");
    sandbox.shown(&["run", ".", "Ann", "--approve-all"]).exits(0);
    assert_eq!(sandbox.read("a").unwrap(), "new");
    (server, sandbox)
}

#[test]
fn at_a_terminal_the_files_are_put_back_first() {
    let (server, sandbox) = has_edited();
    let (code, requests) = server.counting(|| {
        let mut terminal =
            Terminal::start(&sandbox.command(&["rerun", "last", "--approve-all"]), 30, 120);
        terminal.wait_for("Put the files back");
        terminal.press("\r");
        terminal.finish()
    });
    assert_eq!((code, requests, sandbox.read("a").unwrap()), (0, 0, "new".into()));
}

#[test]
fn with_nobody_to_ask_the_files_stay_and_the_user_is_told() {
    let (_server, sandbox) = has_edited();
    let rerun = sandbox.rerun("last", &["--approve-all"]);
    assert!(rerun.events("warning")[0]["message"].as_str().unwrap().contains("--restore-files"));
    assert!(rerun.results()[0]["result"].to_string().contains("new"));
}

#[test]
fn a_later_turn_is_rerun_in_its_conversation() {
    let (server, sandbox, _) = has_run(&[MAIL, "say Done $input"], &[]);
    sandbox.resume("last", &["Bob"]).exits(0);
    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests), ("Done Bob", 0));
    sandbox.resume("last", &["Cy"]).exits(0);
    assert!(server.requests().last().unwrap().text.contains("Done Ann"));
    assert_eq!(sandbox.mails(), ["Ann", "Bob", "Cy"]);
}

#[test]
fn a_message_that_steered_the_task_steers_its_rerun() {
    let server = chat::server(|request| {
        office::reply(request).after_ms(if request.number == 0 { 1500 } else { 0 })
    });
    let sandbox = office::project(&server, &["say Got $input"]);
    let mut command =
        sandbox.command(&["run", ".", "Ann", "--control", "stdin", "--display", "json"]);
    let mut running = Running::start(command.stdin(std::process::Stdio::piped()));
    let mut stdin = running.take_stdin();
    running.wait_for("model_request");
    let steer =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "run.steer", "params": { "content": "Bob" } });
    std::io::Write::write_all(&mut stdin, format!("{steer}\n").as_bytes()).unwrap();
    assert!(running.finish().exits(0).stdout.contains("Got Bob"));

    let (rerun, requests) = server.counting(|| sandbox.rerun("last", &[]));
    assert_eq!((rerun.answer(), requests), ("Got Bob", 0));
}

#[test]
fn a_fallbacks_reply_is_reused_only_for_the_same_first_model() {
    let first = chat::replying([Response::error(404, "The model has been retired")]);
    let second = Dialect::Anthropic.saying([Say::text("Done")]);
    let sandbox = Dialect::Anthropic
        .sandbox("model: [lab:first, claude-sonnet-4-5]", &second)
        .project(json!({ "providers": { "lab": { "base_url": first.url() } } }));
    sandbox.run(&[]).exits(0);
    sandbox.rerun("last", &[]).exits(0);
    assert_eq!((first.requests().len(), second.requests().len()), (1, 1));
    sandbox.rerun("last", &["-m", "lab:other", "--fallback-model", "claude-sonnet-4-5"]).exits(0);
    assert_eq!((first.requests().len(), second.requests().len()), (2, 2));
}

const ENTRY: &str = r#"
import asyncio

async def main(input_data, runtime):
    with open("../entered", "a") as file:
        file.write("x")
    calls = [runtime.call_agent(name, {"input": "Ann"}) for name in ["main", "writer"]]
    return " + ".join(await asyncio.gather(*calls))
"#;

#[test]
fn python_entry_code_asks_before_it_runs_again() {
    let server = office::model();
    let sandbox = office::project(&server, &[MAIL]).file("entry.py", ENTRY);
    let sandbox = sandbox.env("LLM_DO_PYTHON", python().to_str().unwrap());
    let mut manifest: Value = serde_json::from_str(&sandbox.read("project.json").unwrap()).unwrap();
    manifest["python_files"] = json!(["entry.py"]);
    manifest["entry"] = json!({ "function": "entry.py:main" });
    sandbox.write("project.json", manifest.to_string());
    assert_eq!(sandbox.shown(&["run", ".", "Go"]).answer(), "sent + Dear Ann");
    sandbox.instruct("writer", &["say Hello $input"]);

    let reasons = dry_run(&sandbox)["requests"].take();
    assert_eq!(reasons[0]["reason"], "the instructions of `writer` changed");
    sandbox.rerun("last", &["--approve-all"]).fails(4, &["may repeat effects of its own"]);
    assert_eq!(sandbox.read("../entered").unwrap(), "x");
    let (approved, requests) =
        server.counting(|| sandbox.llm_do(&["runs", "approve", "last"]).exits(0));
    assert_eq!((approved.stdout.trim(), requests), ("sent + Hello Ann", 1));
    assert_eq!(sandbox.mails(), ["Ann"]);
}
