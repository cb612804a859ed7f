//! Nothing is guessed: slow pipes, JSON amid prose, long integers, formats and dotenv references.

use std::{io::Write, process::Stdio};

use llm_do_host::project::{Project, RuntimeEvent};
use llm_do_tests::{
    chat,
    dialects::{self, Dialect, Say},
    process::{Finished, Running},
    sandbox::{Sandbox, binary, python},
    served::{Served, json_reply, output_text},
};
use serde_json::{Value, json};

use crate::{assert_error, call, call_all, mcp::with_servers};

const ID: &str = "89014103211118510720";

fn echoing(frontmatter: &str) -> Sandbox {
    Sandbox::scripted(frontmatter, json!([{ "text": "$input" }]))
}

/// A shell with no job control, in which `$0` is llm-do.
fn shell(sandbox: &Sandbox, line: &str) -> Running {
    Running::start(&mut sandbox.program("sh", &["-c", line, binary().to_str().unwrap()]))
}

/// Runs `line`, in which `slow` ends only once llm-do has said that it waits.
fn after_waiting(line: &str) -> Finished {
    let sandbox = echoing("");
    let slow = "slow() { for _ in $(seq 2400); do [ -e ../go ] && break; sleep 0.1; done; }";
    let running = shell(&sandbox, &format!("{slow}; {line}"));
    running.wait_for("waiting for");
    sandbox.write("../go", "");
    running.finish().exits(0)
}

#[test]
fn a_slow_member_of_the_pipeline_is_waited_for() {
    let lines = [
        "(slow; echo FAILED) | $0 -p Why",
        "(slow > /dev/null; echo FAILED) | $0 run main.agent Why",
        "(slow; echo FAILED) | timeout 200 env A=1 $0 run main.agent Why",
        "(slow; echo FAILED) | sh -c \"$0 run main.agent Why; true\"",
        "(printf FAI; slow; echo LED) | $0 run main.agent Why",
        "(slow; echo FAILED) | $0 run main.agent",
        "(slow; echo FAILED) | $0 run main.agent Why -a -",
        "$0 run main.agent Hi; (slow; echo FAILED) | $0 resume last Why",
        "(echo input; slow; echo FAILED) | $0 batch main.agent -",
    ];
    std::thread::scope(|scope| {
        for line in lines {
            scope.spawn(move || {
                let run = after_waiting(line);
                assert!(run.stdout.contains("FAILED"), "{line}: {run:?}");
                assert!(!run.stderr.contains("nothing came"), "{line}: {run:?}");
            });
        }
    });
}

#[test]
fn a_pipe_left_open_far_above_is_given_up_with_a_warning_even_when_quiet() {
    let sandbox = echoing("");
    let line = "timeout 200 \"$0\" run main.agent Why -q; true";
    let mut command = sandbox.program("sh", &["-c", line, binary().to_str().unwrap()]);
    let mut running = Running::start(command.stdin(Stdio::piped()));
    let _left_open = running.take_stdin();
    assert_eq!(running.finish().exits(0).says("nothing came on stdin").stdout, "Why\n");
}

const VERDICT: &str = "output_schema: {type: object, required: [verdict]}";

fn answering(frontmatter: &str, replies: &[&str]) -> (Finished, usize) {
    let server = chat::replying(replies.iter().map(|text| chat::text(text)).collect::<Vec<_>>());
    let run = Sandbox::served(frontmatter, &server).run(&["-q"]);
    (run, server.requests().len())
}

#[test]
fn json_amid_prose_is_never_the_answer() {
    for prose in [
        r#"I cannot tell. An example would be {"verdict": "pass"}"#,
        r#"{"verdict": "pass"} is what I would say if the tests had run."#,
        "For example:\n```json\n{\"verdict\": \"pass\"}\n```",
        "```json\n{\"verdict\": \"pass\"}\n```\nor\n```json\n{\"verdict\": \"pass\"}\n```",
    ] {
        let (run, requests) = answering(VERDICT, &[prose, r#"{"verdict": "unsure"}"#]);
        assert_eq!((&*run.exits(0).stdout, requests), ("{\"verdict\":\"unsure\"}\n", 2));
        answering(VERDICT, &[prose]).0.exits(1).says("not JSON alone");
    }
}

#[test]
fn a_bare_code_fence_is_accepted() {
    for label in ["", "json", "JSON"] {
        let (run, requests) =
            answering(VERDICT, &[&format!("```{label}\n{{\"verdict\": 1}}\n```\n")]);
        assert_eq!((&*run.exits(0).stdout, requests), ("{\"verdict\":1}\n", 1));
    }
}

/// Frontmatter in which the schema under `key` has one field, `id`.
fn schema_of_id(key: &str, field: Value) -> String {
    format!("{key}: {}", json!({ "type": "object", "properties": { "id": field } }))
}

fn taking_id(field: Value) -> Sandbox {
    let schema = json!({ "type": "object", "properties": { "id": field }, "required": ["id"] });
    echoing("input_schema: id.json").file("id.json", schema.to_string())
}

fn giving_id() -> Sandbox {
    Sandbox::scripted(
        &schema_of_id("output_schema", json!({ "type": "integer" })),
        json!([{ "text": format!("{{ \"id\": {ID} }}") }]),
    )
}

#[test]
fn a_long_integer_in_an_answer_keeps_its_digits() {
    let sandbox = giving_id().file("rows.csv", "input\nGo\n");
    assert_eq!(sandbox.run(&[]).exits(0).stdout, format!("{{\"id\":{ID}}}\n"));
    for out in ["out.csv", "out.jsonl"] {
        sandbox.llm_do(&["batch", "main.agent", "rows.csv", "-o", out]).exits(0);
        assert!(sandbox.read(out).unwrap().contains(ID), "{out}");
    }
}

#[test]
fn a_long_integer_in_a_row_keeps_its_digits_or_names_its_column() {
    for (name, data) in [
        ("rows.csv", format!("id\n{ID}\n")),
        ("rows.jsonl", format!("{{\"id\": {ID}}}\n")),
        ("rows.json", format!("[{{\"id\": {ID}}}]")),
    ] {
        let batch = |sandbox: Sandbox, more: &[&str]| {
            sandbox.file(name, &data).llm_do(&[&["batch", "main.agent", name], more].concat())
        };
        for run in [
            batch(echoing(""), &["--template", "{{id}}"]),
            batch(taking_id(json!({ "type": "string" })), &[]),
        ] {
            let row: Value = serde_json::from_str(&run.exits(0).stdout).unwrap();
            assert!(row["output"].as_str().unwrap().contains(ID), "{name}: {row}");
        }
        for kind in ["integer", "number"] {
            let run = batch(taking_id(json!({ "type": kind })), &[]);
            run.exits(2).says("`id` is an integer of over 64 bits");
        }
    }
}

#[test]
fn a_long_integer_in_an_input_keeps_its_digits_or_names_its_field() {
    let input = format!("{{\"id\": {ID}}}");
    let run = |field| taking_id(field).llm_do(&["run", "main.agent", "--input-json", &input]);
    assert!(run(json!({ "type": "string" })).exits(0).stdout.contains(ID));
    let optional = json!({ "anyOf": [{ "type": "integer" }, { "type": "null" }] });
    for field in [json!({ "type": "integer" }), optional] {
        run(field).exits(2).says("`id`: value is an integer of over 64 bits");
    }
}

#[test]
fn a_long_integer_in_yaml_keeps_its_digits() {
    let cases = format!(
        "cases:\n  - name: é\n    input: {{id: {ID}}}\n    expect:\n      - contains: '{ID}'\n"
    );
    let sandbox = taking_id(json!({ "type": "string" })).file("evals/ids.yaml", cases);
    sandbox.llm_do(&["eval", "main.agent"]).exits(0);
}

#[test]
fn a_long_integer_is_still_a_schemas_bound() {
    let schema = "output_schema: {type: integer, maximum: 100000000000000000000}";
    assert_eq!(answering(schema, &[ID]).0.exits(0).stdout.trim(), ID);
    answering(schema, &["200000000000000000000"]).0.exits(1).says("maximum");
}

/// A project whose tool `look_up` writes its arguments to the file `got`.
fn with_look_up(sandbox: Sandbox, field: Value) -> Sandbox {
    let parameters = json!({ "type": "object", "properties": { "id": field } });
    sandbox.project(
        json!({ "commands": { "look_up": { "run": ["tee", "got"], "parameters": parameters } } }),
    )
}

#[test]
fn a_long_integer_from_any_dialect_reaches_a_tool_whole_or_not_at_all() {
    for dialect in dialects::ALL {
        let server = dialect.serve_raw(u64::MAX, move |request| {
            if request.text.contains(ID) {
                return dialect.render(&Say::text("Done"), request);
            }
            // A `Value` cannot hold the integer, so it is put into the events' text.
            let say = Say::calls(&[("look_up", json!({ "id": u64::MAX }))]);
            let events = match dialect {
                Dialect::Chat => {
                    let function =
                        json!({ "name": "look_up", "arguments": say.calls[0].1.to_string() });
                    let call = json!({ "index": 0, "id": "c", "function": function });
                    vec![chat::delta(json!({ "tool_calls": [call] })), chat::finish("tool_calls")]
                }
                Dialect::Responses => dialects::responses::events(&say, request),
                Dialect::Anthropic => dialects::anthropic::events(&say, request),
                Dialect::Gemini => dialects::gemini::events(&say, request),
            };
            let frame = |event: &Value| format!("data: {event}\n\n");
            let body: String = events.iter().map(frame).collect();
            dialects::stream([]).bytes(body.replace(&u64::MAX.to_string(), ID))
        });
        let project = |kind: &str| {
            with_look_up(dialect.sandbox("tools: [look_up]", &server), json!({ "type": kind }))
        };

        let sandbox = project("string");
        sandbox.json(&["--approve-all"]).exits(0);
        assert_eq!(sandbox.json_lines("got"), [json!({ "id": ID })], "{dialect:?}");

        let sandbox = project("integer");
        let run = sandbox.json(&["--approve-all"]).exits(0);
        assert_error(run.results()[0], "`id`: value is an integer of over 64 bits");
        assert_eq!(sandbox.read("got"), None);
    }
}

#[test]
fn a_long_integer_in_a_python_result_keeps_its_digits() {
    let sandbox = Sandbox::default()
        .agent("main", "tools: [card]")
        .file(
            "tools.py",
            format!("def card() -> dict:\n    return {{'id': {ID}}}\n\nTOOLS = [card]\n"),
        )
        .project(json!({ "python_files": ["tools.py"] }))
        .env("LLM_DO_PYTHON", python().to_str().unwrap());
    assert_eq!(call(&sandbox, "card", json!({})), json!({ "id": ID }));
}

const MCP_SERVER: &str = r#"
import json, sys
bounded = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 2**64}}}
card = {"id": 89014103211118510720}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "card", "inputSchema": bounded}]},
    "tools/call": {"content": [{"type": "text", "text": json.dumps(card)}], "structuredContent": card},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        known = message["method"] in results
        reply = {"result": results[message["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"#;

#[test]
fn a_long_integer_in_an_mcp_result_keeps_its_digits() {
    let sandbox = with_servers(json!({ "s": { "command": "python3", "args": ["server.py"] } }))
        .file("server.py", MCP_SERVER);
    let run = call_all(&sandbox, &[("s__card", json!({})), ("s__card", json!({ "n": 1e30 }))]);
    assert_eq!(run.results()[0]["result"], json!({ "id": ID }));
    assert_error(run.results()[1], "maximum");
}

/// The result of calling `main` through `mcp serve`, with `arguments` as they are written.
fn as_mcp_tool(sandbox: &Sandbox, arguments: &str) -> Value {
    let mut running =
        Running::start(sandbox.command(&["mcp", "serve", "main.agent"]).stdin(Stdio::piped()));
    let mut stdin = running.take_stdin();
    let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "c", "version": "1" } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client }).to_string(),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string(),
        format!(
            r#"{{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{{"name":"main","arguments":{arguments}}}}}"#
        ),
    ] {
        writeln!(stdin, "{message}").unwrap();
    }
    running.wait_for("isError");
    drop(stdin);
    let reply: Value =
        serde_json::from_str(running.finish().stdout.lines().last().unwrap()).unwrap();
    reply["result"].clone()
}

#[test]
fn a_long_integer_is_not_rounded_for_an_mcp_client() {
    let result = as_mcp_tool(&taking_id(json!({ "type": "string" })), &format!("{{\"id\":{ID}}}"));
    assert!(result["isError"] == false && result["content"].to_string().contains(ID), "{result}");

    let result = as_mcp_tool(&giving_id(), r#"{"input":"Go"}"#);
    let text = result["content"][0]["text"].as_str().unwrap();
    assert!(result["isError"] == true && text.contains("`id`") && text.contains(ID), "{result}");
}

#[test]
fn a_long_integer_in_a_servers_answer_keeps_its_digits() {
    let sandbox = giving_id();
    let served = Served::start(&sandbox, &["main.agent"]);
    let (_, response) =
        json_reply(served.send("/v1/responses", r#"{"model":"main","input":"Go"}"#));
    assert_eq!(output_text(&response), format!("{{\"id\":{ID}}}"));
}

#[test]
fn a_format_is_checked_in_answers_inputs_and_arguments() {
    let date = json!({ "type": "string", "format": "date" });
    for wrong in ["2022-02-31", "banana"] {
        let wrong = json!({ "id": wrong });
        let replies = [&*wrong.to_string(), r#"{"id":"2022-02-28"}"#];
        let (run, _) = answering(&schema_of_id("output_schema", date.clone()), &replies);
        assert_eq!(run.exits(0).stdout.trim(), replies[1]);

        let run =
            taking_id(date.clone()).llm_do(&["run", "main.agent", "--input-json", replies[0]]);
        run.exits(2).says("`id`").says("like 2030-01-31");

        let sandbox =
            with_look_up(Sandbox::default().agent("main", "tools: [look_up]"), date.clone());
        assert_error(call_all(&sandbox, &[("look_up", wrong.clone())]).results()[0], "`id`");
        assert_eq!(sandbox.read("got"), None);
    }
}

#[test]
fn a_dotenv_value_is_never_cut_at_a_dollar_sign() {
    let sandbox = echoing("").file(".env", "A=1\nDB_PASSWORD=open$esame\n");
    let run = sandbox.run(&["--env-file", ".env"]).exits(2).says("line 2").says("DB_PASSWORD");
    assert!(!run.says("single quotes").stderr.contains("esame"));
}

#[test]
fn a_dotenv_reference_may_name_a_variable_of_an_earlier_file() {
    let sandbox = Sandbox::default()
        .agent("main", "tools: [show]")
        .file("first.env", "DB_HOST=db\n")
        .file("second.env", "PLACE=\"$DB_HOST:${DB_PORT:-5432}\"\n")
        .project(json!({
            "env_file": ["first.env", "second.env"],
            "commands": { "show": { "run": ["printenv", "PLACE"] } },
        }));
    assert_eq!(call(&sandbox, "show", json!({})), "db:5432");
}

#[tokio::test]
async fn a_program_cannot_run_a_cloud_agent_whose_credentials_its_tools_would_see() {
    let server = Dialect::Chat.saying([Say::text("Hi")]);
    let sandbox = Sandbox::default()
        .agent("main", "model: script:../script.json")
        .script(json!([]))
        .agent("other", "model: bedrock:x")
        .project(
            json!({ "entry": { "agent": "main" }, "agent_files": ["main.agent", "other.agent"] }),
        );
    let builder = || {
        Project::builder(sandbox.path("")).variables([
            ("AWS_REGION", "us-east-1"),
            ("AWS_BEARER_TOKEN_BEDROCK", "token-0123456789"),
            ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &server.url()),
        ])
    };
    let run_other = async |project: Project| {
        let project = project.with_entry("other").unwrap();
        project.runtime().run("Go", |_: &RuntimeEvent| {}).await.into_result()
    };

    let error = run_other(builder().load().unwrap()).await.unwrap_err();
    assert!(error.to_string().contains("any_entry") && server.requests().is_empty(), "{error}");
    assert_eq!(run_other(builder().any_entry().load().unwrap()).await.unwrap(), "Hi");
}

#[test]
fn a_long_integer_is_not_checked_as_a_float() {
    for limit in [format!("enum: [{ID}]"), format!("type: integer, maximum: {ID}")] {
        answering(&format!("output_schema: {{{limit}}}"), &[ID]).0.exits(2).says("over 64 bits");
    }
    let schema = "output_schema: {type: integer, maximum: 100000000000000000000}";
    answering(schema, &["100000000000000000001"]).0.exits(1).says("too many digits");
}
