//! How scripts and workflows are shown, and workflows as the commands of a chat.

use llm_do_tests::{
    flows::workflow,
    process::{Finished, Running},
    sandbox::Sandbox,
    terminal::Terminal,
};
use serde_json::json;

use crate::chat::{exchange, parrot};

const FOR_EVER_MS: u64 = 600_000;
const RUN: [&str; 2] = ["run", "flow.js"];
const TWO_PHASES: &str = "log('looking')
    await pipeline(['a', 'down'],
        (item) => agent(item, { phase: 'Scan', label: `scan ${item}` }),
        (_, item) => agent(item, { phase: 'Fix', label: `fix ${item}` }))
    log('found 1')
    return 'over'";

/// Its agents echo their prompt, but fail at `down` and never answer `hang`.
fn flow(body: &str) -> Sandbox {
    let replies = json!([
        { "input": "down", "error": "Overloaded" },
        { "input": "hang", "delay_ms": FOR_EVER_MS },
        { "text": ["re: ", "$input"] },
    ]);
    Sandbox::default().script(replies).with_flow(body)
}

fn script(code: &str) -> Sandbox {
    let call = json!({ "tool": "run_script", "args": { "code": code } });
    let replies = json!([{ "turn": 1, "literal": true, "calls": [call] }, { "text": "Done" }]);
    Sandbox::scripted("toolsets: [javascript]\ntools: [read_file]", replies).file("a.txt", "A")
}

/// Some lines of `text` begin with each of `starts`, in this order.
#[track_caller]
fn assert_lines(text: &str, starts: &[&str]) {
    let mut lines = text.lines();
    for start in starts {
        assert!(lines.any(|line| line.starts_with(start)), "{start:?} in\n{text}");
    }
}

fn shown(sandbox: &Sandbox) -> String {
    sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout
}

fn page(sandbox: &Sandbox) -> String {
    sandbox.llm_do(&["runs", "show", "last", "--html", "page.html"]).exits(0);
    sandbox.read("page.html").unwrap()
}

#[test]
fn a_steps_start_has_its_phase_and_label() {
    let run =
        flow("phase('Scan'); await agent('a', { label: 'first' }); await agent('b')").flow(&[]);
    let run = run.exits(0);
    assert_eq!(run.each("step_start", "phase"), json!([null, "Scan", "Scan"]));
    assert_eq!(run.each("step_start", "label"), json!([null, "first", null]));
    assert_eq!(run.each("step_start", "is_entry"), json!([true, null, null]));
}

#[test]
fn the_plain_log_has_each_steps_phase_the_log_and_the_counts() {
    let log = flow(TWO_PHASES).llm_do(&RUN).exits(0).stderr;
    let lines = [
        "[flow] │ looking",
        "[flow] → Scan › scan a",
        "[flow] ✓ Fix › fix a → re: a",
        "[flow] │ found 1",
        "[flow] phase Scan: 1 done · 1 failed",
        "[flow] phase Fix: 1 done",
    ];
    assert_lines(&log, &lines);
    assert_lines(&log, &["[flow] ✗ Scan › scan down: "]);
}

#[test]
fn a_quiet_run_has_no_log_lines() {
    let run = flow("log('looking')").llm_do(&["run", "flow.js", "-q"]).exits(0);
    assert_eq!(run.stderr, "");
}

#[test]
fn what_an_agent_does_is_logged_under_its_label() {
    let call = json!({ "tool": "read_file", "args": { "path": "flow.js" } });
    let replies = json!([{ "turn": 1, "calls": [call] }, { "text": "Read" }]);
    let sandbox = flow("await agent('a', { label: 'reader' })").script(replies);
    assert_lines(&sandbox.llm_do(&RUN).exits(0).stderr, &["[reader] ✓ read_file flow.js"]);
}

#[test]
fn the_log_of_a_called_workflow_is_shown_and_a_tools_output_is_not() {
    let inner = workflow("inner", "log('before'); await tools.say(); log('after')");
    let sandbox = flow("await workflow('inner')").file("inner.js", inner).project(json!({
        "entry": { "workflow": "flow.js" },
        "agent_files": [],
        "workflow_files": ["inner.js"],
        "commands": { "say": { "run": ["echo", "noise"], "pre_approved": true } },
    }));
    let log = sandbox.llm_do(&RUN).exits(0).stderr;
    assert_lines(&log, &["[flow] │ before", "[flow] → say", "[flow] │ after"]);
    assert!(!log.contains("│ noise"), "{log}");
    assert_lines(&shown(&sandbox), &["    inner", "      │ before", "      say", "      │ after"]);
}

#[test]
fn every_open_phase_stays_on_a_small_screen() {
    let body = "phase('Plan'); await agent('plan')
        await pipeline([...Array(16).keys()],
            (n) => agent(n < 13 ? 'hang' : n < 15 ? 'a' : 'down', { phase: 'Scan', label: `scan ${n}` }),
            (_, n) => agent('hang', { phase: 'Fix', label: `fix ${n}` }))";
    let sandbox = flow(body);
    let command = sandbox.command(&["run", "flow.js", "--max-concurrency", "16"]);
    let mut terminal = Terminal::start(&command, 14, 80);
    let rows = terminal.wait_until(|rows| {
        ["✓ Plan · 1 done", "Scan · 2 done · 13 running · 1 failed", "Fix · 2 running", "+10 more"]
            .iter()
            .all(|text| rows.iter().any(|row| row.contains(text)))
    });
    let scan = rows.iter().position(|row| row.contains("Scan · 2 done")).unwrap();
    assert!(
        rows[scan + 1].starts_with("│ ├ ") && rows[scan + 1].contains(" scan 0 · "),
        "{rows:#?}"
    );
    terminal.press("\x03");
    assert_eq!(terminal.finish(), 130);
    let lines = ["✓ Plan › general-purpose plan", "phase Scan: 2 done · 1 failed · 13 unfinished"];
    assert_lines(&terminal.rows_with_scrollback().join("\n"), &lines);
}

#[test]
fn a_waterfall_groups_the_steps_of_a_pipeline() {
    let sandbox = flow(TWO_PHASES);
    sandbox.llm_do(&RUN).exits(0);
    let lines = [
        "    │ looking",
        "    ✗ Scan · 1 done · 1 failed",
        "      scan a",
        "      ✗ scan down",
        "    Fix · 1 done",
        "      fix a",
        "    │ found 1",
    ];
    assert_lines(&shown(&sandbox), &lines);
    assert!(page(&sandbox).contains(">Scan · 1 done · 1 failed</span>"));
}

#[test]
fn a_waterfall_gives_up_a_phases_many_steps_before_the_next_phase() {
    let body = "phase('Many'); await parallel([...Array(150).keys()].map((n) => () => agent(n < 149 ? `${n}` : 'down')))
        phase('Last'); await agent('z')";
    let sandbox = flow(body);
    sandbox.llm_do(&RUN).exits(0);
    let lines =
        ["    ✗ Many · 149 done", "      … 99 more", "      ✗ general-purpose down", "    Last"];
    assert_lines(&shown(&sandbox), &lines);
}

#[test]
fn a_resumed_phase_counts_what_the_earlier_run_has_done() {
    let body =
        "phase('Pay'); await agent('a'); await agent('b'); await approve('Pay?'); await agent('c')";
    let sandbox = flow(body);
    sandbox.llm_do(&RUN).exits(4);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    let lines = ["    ⋯ Pay · 2 done · 1 unfinished", "    Pay · 2 done · 2 done earlier"];
    assert_lines(&shown(&sandbox), &lines);
}

#[test]
fn phases_labels_and_log_lines_stay_text() {
    let body = r"const text = '<b>x\u001b]0;title\u0007\u001b[2J\u202e\ny'
        phase(text); log(text); await agent('a', { label: text })";
    let sandbox = flow(body);
    let log = sandbox.llm_do(&RUN).exits(0).stderr;
    assert_lines(&log, &["[flow] │ <b>x", "[flow] │ y", "[flow] → <b>x y › <b>x y"]);
    let page = page(&sandbox);
    for text in [&log, &shown(&sandbox), &page] {
        assert!(!text.contains(['\x1b', '\x07', '\u{202e}']), "{text}");
    }
    assert!(page.contains("&#60;b&#62;x y · 1 done") && !page.contains("<b>"));
}

#[test]
fn thousands_of_a_scripts_calls_are_counted_and_not_logged() {
    let code =
        "for (let n = 0; n < 2000; n++) console.log(await tools.read_file({ path: 'a.txt' }))
        await tools.read_file({ path: 'lost' }).catch(() => {})";
    let sandbox = script(code);
    let log = sandbox.run(&[]).exits(0).stderr;
    assert_lines(&log, &["[main] ✗ read_file lost", "[main] … and 19", "[main] ✓ run_script"]);
    assert!(log.lines().count() < 100, "{log}");

    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 60, 100);
    assert_eq!(terminal.finish(), 0);
    let rows = terminal.rows_with_scrollback();
    assert_lines(&rows.join("\n"), &["  ✓ read_file a.txt", "… and 19", "✓ run_script"]);
    assert!(rows.len() < 40, "{rows:#?}");
}

#[test]
fn each_of_many_agents_is_logged() {
    let log = flow("for (let n = 0; n < 12; n++) await agent(`${n}`)").llm_do(&RUN).exits(0).stderr;
    assert_lines(&log, &["[flow] → general-purpose 11", "[flow] ✓ general-purpose 11"]);
}

#[test]
fn a_scripts_code_is_shown_as_code() {
    let sandbox = script("const one = \"1\"\nreturn one");
    let log = sandbox.run(&["-v"]).exits(0).stderr;
    assert_lines(&log, &["[main]     const one = \"1\"", "[main]     return one"]);
    assert!(
        page(&sandbox).contains("<h3>Code</h3><pre>\nconst one = &#34;1&#34;\nreturn one</pre>")
    );
}

#[test]
fn approve_asks_a_plain_question() {
    let sandbox = flow(r"await approve('Pay 900?\nIt is overdue.'); return 'paid'");
    let mut terminal = Terminal::start(&sandbox.command(&RUN), 30, 100);
    let rows = terminal.wait_for("any words after it are your reason");
    let lines = ["? flow asks for your approval:", "    Pay 900?", "    It is overdue."];
    assert_lines(&rows.join("\n"), &lines);
    terminal.press("y\r");
    assert_eq!(terminal.finish(), 0);
}

#[test]
fn approve_is_a_plain_question_in_a_run_that_had_nobody_to_ask() {
    let sandbox = flow("await approve('Pay?')");
    sandbox.llm_do(&RUN).exits(4);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0).says("your approval:\n    Pay?\n");
}

#[test]
fn a_script_that_needs_an_approval_is_shown_as_code() {
    let ask = json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": "ask", "permissionDecisionReason": "look" } });
    let hook = json!({ "type": "command", "command": format!("echo '{ask}'") });
    let manifest =
        json!({ "entry": { "agent": "main" }, "hooks": { "PreToolUse": [{ "hooks": [hook] }] } });
    let sandbox = script("const one = 1\nreturn one").project(manifest);
    sandbox.run(&[]).exits(4);
    let asked = sandbox.llm_do(&["runs", "approve", "last"]).exits(0).stderr;
    assert_lines(&asked, &["  | return one", "    the script above (a hook asks: look)"]);
    assert!(asked.contains("| const one = 1\n"), "{asked}");
}

/// A project of `main.agent` and of these workflows.
fn listing(mut sandbox: Sandbox, workflows: &[(&str, &str)]) -> Sandbox {
    for (name, body) in workflows {
        sandbox = sandbox.file(&format!("flows/{name}.js"), workflow(name, body));
    }
    sandbox.project(json!({ "entry": { "agent": "main" }, "workflow_files": ["flows"] }))
}

fn chat(sandbox: &Sandbox, flags: &[&str], lines: &str) -> Finished {
    Running::piping(&mut sandbox.command(&[&["run", ".", "--chat"], flags].concat()), lines)
}

#[test]
fn a_chat_runs_a_workflow_on_the_rest_of_the_line() {
    let server = parrot();
    let sandbox = listing(Sandbox::served("", &server), &[("show-2", "return [args]")]);
    let lines = "/show-2\n/show-2 two words\n/show-2 {\"a\": 1}\n/show-2 [1]\n/help\n";
    let chat = chat(&sandbox, &[], lines).exits(0).says("/show-2 [ARGS] About show-2.");
    assert_eq!(chat.stdout, "[null]\n[\"two words\"]\n[{\"a\":1}]\n[[1]]\n");
    assert!(server.requests().is_empty());
}

#[test]
fn a_chats_agent_is_told_a_workflows_result_once() {
    let server = parrot();
    let sandbox = listing(Sandbox::served("", &server), &[("count", "return 'seven ' + args")]);
    chat(&sandbox, &[], "/count geese\nHow many?\n").exits(0);
    sandbox.llm_do(&["resume", "last", "Sure?"]).exits(0);
    let requests = server.requests();
    assert_eq!(requests.len(), 2);
    for request in &requests {
        let messages = request.body["messages"].as_array().unwrap().iter();
        let said = messages.filter(|message| message["role"] == "user");
        let sent: String = said.map(|message| message["content"].to_string()).collect();
        assert_eq!(sent.matches("seven geese").count(), 1, "{sent}");
        assert!(sent.find("seven geese") < sent.find("How many?"));
    }
}

#[test]
fn a_workflow_in_a_chat_is_a_task_of_its_own_with_the_chats_flags() {
    let server = parrot();
    let sandbox =
        listing(Sandbox::served("", &server), &[("ask", "await approve('Go?'); return 'went'")]);
    assert!(chat(&sandbox, &["--approve-all"], "/ask\n").exits(0).stdout.contains("went"));
    chat(&sandbox, &[], "Hello\n/ask\n").exits(4).says("so does `llm-do resume ");
    assert_eq!(sandbox.llm_do(&["runs", "approve", "last"]).exits(0).stdout, "went\n");
    assert!(!shown(&sandbox).contains("main"));
}

#[test]
fn a_built_in_command_keeps_its_name() {
    let sandbox = listing(Sandbox::scripted("", json!([])), &[("cost", "return 'mine'")]);
    let chat = chat(&sandbox, &[], "/cost\n/workflow cost\n/workflow cots\n").exits(2);
    assert_eq!(chat.stdout, "mine\n");
    chat.says("run that workflow as /workflow cost").says("there is no workflow `cots`");
}

#[test]
fn ctrl_c_stops_only_the_workflow_and_continue_resumes_it() {
    let replies =
        json!([{ "match": "It was stopped", "text": "I saw it stop." }, { "text": "First" }]);
    let body = "const first = await agent('a'); log('resting')
        while (!(await tools.read_file({ path: 'go' }).catch(() => null))) await new Promise((go) => setTimeout(go, 200))
        return first + ' at last'";
    let sandbox = listing(Sandbox::scripted("tools: [read_file]", replies), &[("slow-one", body)]);
    let mut terminal = Terminal::start(&sandbox.command(&["run", ".", "--chat"]), 70, 100);
    exchange(&mut terminal, "/slo\t\r", "│ resting");
    terminal.press("\x03");
    terminal.wait_for("/continue resumes the workflow");
    exchange(&mut terminal, "And?\r", "I saw it stop.");
    sandbox.write("go", "now");
    exchange(&mut terminal, "/continue\r", "First at last");
    exchange(&mut terminal, "\x04", "to go on");
    assert_eq!(terminal.finish(), 0);
    let rows = terminal.rows_with_scrollback();
    assert_eq!(rows.iter().filter(|row| row.starts_with("✓ general-purpose a")).count(), 1);
}

#[test]
fn each_message_to_a_workflow_runs_it_anew() {
    let sandbox = flow("await tools.mark({}); return [args]");
    let chat = chat(&sandbox, &[], "one @flow.js\n[1]\n/compact\n[1]\n").exits(0);
    assert_eq!(chat.stdout, "[\"one @flow.js\"]\n[[1]]\n[[1]]\n");
    assert_eq!(sandbox.effects().len(), 3);
}
