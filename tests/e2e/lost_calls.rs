//! Calls whose outcome nobody can know, and calls that llm-do lacks the resources for.

use llm_do_tests::{process::Running, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{assert_error, call_all, calling, mcp::with_servers};

const UNKNOWN: &str = "The outcome of this call is unknown";

/// A server whose one tool notes each call in `sent`, and then does as its argument `then` says.
const SERVER: &str = r#"
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    method, params = message["method"], message.get("params", {})
    answer = {"error": {"code": -32601, "message": "refused"}}
    if method == "initialize":
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}}
    elif method == "tools/list":
        answer = {"result": {"tools": [{"name": "mail", "inputSchema": {"type": "object"}}]}}
    elif method == "tools/call":
        with open("sent", "a") as sent:
            sent.write("x")
        if params["arguments"]["then"] == "die":
            sys.exit(1)
        if params["arguments"]["then"] == "hang":
            continue
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"#;

fn mail_by_server(then: &str) -> Value {
    let server = json!({ "command": "python3", "args": ["server.py"], "idle_timeout_s": 3 });
    let sandbox = with_servers(json!({ "s": server })).file("server.py", SERVER);
    let run = call_all(&sandbox, &[("s__mail", json!({ "then": then }))]);
    assert_eq!(sandbox.read("sent").as_deref(), Some("x"));
    run.results()[0].clone()
}

fn mail_by_command(line: &str) -> Value {
    let command = json!({ "description": "Mails.", "run": ["sh", "-c", line], "timeout_s": 2 });
    let sandbox = Sandbox::default()
        .agent("main", "tools: [mail]")
        .project(json!({ "commands": { "mail": command } }));
    call_all(&sandbox, &[("mail", json!({}))]).results()[0].clone()
}

#[track_caller]
fn assert_plain_error(result: &Value, part: &str) {
    assert_error(result, part);
    assert!(!result.to_string().contains(UNKNOWN), "{result}");
}

#[test]
fn a_server_that_dies_leaves_the_outcome_unknown() {
    assert_error(&mail_by_server("die"), UNKNOWN);
}

#[test]
fn a_server_that_times_out_leaves_the_outcome_unknown() {
    assert_error(&mail_by_server("hang"), UNKNOWN);
}

#[test]
fn a_servers_own_error_is_a_plain_one() {
    assert_plain_error(&mail_by_server("refuse"), "refused");
}

#[test]
fn a_command_that_is_killed_leaves_the_outcome_unknown() {
    assert_error(&mail_by_command("kill -9 $$"), UNKNOWN);
}

#[test]
fn a_command_that_times_out_leaves_the_outcome_unknown() {
    assert_error(&mail_by_command("sleep 30"), UNKNOWN);
}

#[test]
fn a_command_that_exits_by_itself_has_a_plain_error() {
    assert_plain_error(&mail_by_command("exit 3"), "code 3");
}

fn with_shared_python(sandbox: Sandbox, code: &str) -> Sandbox {
    sandbox
        .agent("main", "tools: [mail]")
        .file("tools.py", format!("{code}\nTOOLS = [mail]\n"))
        .project(json!({ "python_files": ["tools.py"], "python_shared": true }))
}

#[test]
fn python_that_dies_leaves_the_outcome_unknown() {
    let sandbox = with_shared_python(Sandbox::default(), "import os\ndef mail(): os._exit(1)");
    assert_error(call_all(&sandbox, &[("mail", json!({}))]).results()[0], UNKNOWN);
}

fn rows(count: usize) -> String {
    (0..count).map(|row| format!("{}\n", json!({ "input": format!("row {row}") }))).collect()
}

#[test]
fn shared_python_that_is_blocked_is_replaced_for_the_later_rows() {
    let code = "import os, time
async def mail():
    if not os.path.exists('blocked'):
        open('blocked', 'w').close()
        time.sleep(100)
    with open('sent', 'a') as sent:
        sent.write('x')";
    let sandbox = Sandbox::default().script(calling(&[("mail", json!({}))]));
    let sandbox = with_shared_python(sandbox, code).file("rows.jsonl", rows(3));
    sandbox.llm_do(&[
        "batch",
        ".",
        "rows.jsonl",
        "-o",
        "out.jsonl",
        "-j",
        "1",
        "--timeout",
        "8",
        "--approve-all",
    ]);
    assert_eq!(sandbox.read("sent").as_deref(), Some("xx"));
}

#[test]
fn a_row_whose_tool_could_not_start_is_not_completed() {
    let command =
        json!({ "description": "Mails.", "run": ["sh", "-c", "sleep 0.5; printf x >>../sent"] });
    let sandbox = Sandbox::scripted("tools: [mail]", calling(&[("mail", json!({}))]))
        .project(json!({ "commands": { "mail": command } }))
        .file("rows.jsonl", rows(150));
    let line = format!(
        "ulimit -n 256; exec {:?} batch . rows.jsonl -o out.jsonl -j 100 --approve-all",
        llm_do_tests::sandbox::binary()
    );
    Running::start(&mut sandbox.program("sh", &["-c", &line])).finish();
    let completed =
        sandbox.json_lines("out.jsonl").iter().filter(|row| row["status"] == "completed").count();
    let sent = sandbox.read("../sent").unwrap_or_default().len();
    assert!(0 < completed && completed <= sent, "{completed} are completed, and {sent} were sent");
}
