//! MCP beyond a plain call: the current revision, questions, resources, prompts, tasks and sharing.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually, signal, wait_until_gone},
    protocol::JsonRun,
    sandbox::{Sandbox, binary, python, repository},
    served::{Served, output_text},
    server::{Response, Server},
    terminal::Terminal,
};
use serde_json::{Value, json};

use crate::{
    assert_error, assert_warned, call, call_all, calling,
    mcp::{awkward, heard, reference_server, with_keys, with_servers},
    offered, respond, system_of,
};

fn sdk_server() -> Value {
    json!({ "command": python(), "args": [repository().join("tests/data/sdk_mcp_server.py")] })
}

/// Calls `tool`, and gives each question the next of `answers` on stdin.
fn answering(sandbox: &Sandbox, tool: &str, answers: &[Value]) -> JsonRun {
    sandbox
        .write("../script.json", json!({ "replies": calling(&[(tool, json!({}))]) }).to_string());
    let mut command = sandbox.run_command(&[
        "--allow",
        tool,
        "-m",
        "script:../script.json",
        "--display",
        "json",
        "--control",
        "stdin",
    ]);
    let mut running = Running::start(command.stdin(Stdio::piped()));
    let mut stdin = running.take_stdin();
    for (number, answer) in (1..).zip(answers) {
        respond(
            &mut stdin,
            with_keys(
                json!({ "approval_id": format!("a{number}"), "approved": true }),
                answer.clone(),
            ),
        );
    }
    drop(stdin);
    JsonRun::checked(running.finish()).exits(0)
}

#[test]
fn the_python_sdks_server_asks_its_user_over_http_behind_a_redirect() {
    let mut command = Command::new(python());
    command.arg(repository().join("tests/data/sdk_mcp_server.py")).arg("http");
    let server = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let output = server.wait_for("port=").output();
    let port = output.split(['=', ';']).nth(1).unwrap();
    // It answers this address with a 307 to the one without the last slash.
    let sandbox =
        with_servers(json!({ "shop": { "url": format!("http://127.0.0.1:{port}/mcp/") } }));

    let run = answering(
        &sandbox,
        "shop__order",
        &[json!({ "content": { "size": "huge" } }), json!({ "content": { "size": "large" } })],
    );
    assert_eq!(run.results()[0]["result"], "1 large");
    assert_eq!(run.each("question", "message"), json!(["Which kettle?", "Which kettle?"]));
    assert!(
        run.events("approval_request")[1]["description"].as_str().unwrap().contains("did not fit")
    );
    assert_eq!(
        answering(&sandbox, "shop__order", &[json!({ "approved": false })]).results()[0]["result"],
        "decline"
    );
    let unattended =
        call_all(&sandbox, &[("shop__order", json!({})), ("shop__colours", json!({}))]);
    assert_eq!(
        (&unattended.results()[0]["result"], &unattended.results()[1]["result"]),
        (&json!("cancel"), &json!("red\nblue"))
    );
    assert_warned(&unattended, "nobody is there to answer");

    let sandbox = sandbox.script(calling(&[("shop__order", json!({}))]));
    let mut terminal = Terminal::start(
        &sandbox.run_command(&["--allow", "shop__order", "--display", "json"]),
        200,
        400,
    );
    for (shown, keys) in [
        ("n  decline", "y\r"),
        ("2  large", "3\r"),
        ("Type a number from 1 to 2", "2\r"),
        ("Enter for 1", "4\r"),
    ] {
        terminal.wait_for(shown);
        terminal.press(keys);
    }
    terminal.wait_for("4 large");
    assert_eq!(terminal.finish(), 0);

    let waiting = Running::start(&mut sandbox.run_command(&[
        "--allow",
        "shop__order",
        "--wait-for-approval",
        "--display",
        "json",
    ]));
    waiting.wait_for("--answer JSON");
    let run = eventually(|| sandbox.runs_with(&["--waiting"]).pop()).unwrap();
    let id = run["run_id"].as_str().or(run["id"].as_str()).unwrap();
    sandbox.llm_do(&["runs", "approve", id]).exits(2).says("Which kettle?").says("size");
    sandbox
        .llm_do(&["runs", "approve", id, "--answer", r#"{"size": "small", "count": 2}"#])
        .exits(0);
    assert_eq!(JsonRun::checked(waiting.finish()).exits(0).results()[0]["result"], "2 small");
}

#[test]
fn the_reference_servers_question_of_an_older_revision_is_answered() {
    let sandbox = with_servers(
        json!({ "ref": { "command": "node", "args": [reference_server(), "stdio"] } }),
    );
    let run = answering(
        &sandbox,
        "ref__trigger-elicitation-request",
        &[json!({ "content": { "name": "a kettle" } })],
    );
    assert!(run.results()[0]["result"].to_string().contains("a kettle"), "{}", run.results()[0]);
}

#[test]
fn the_python_sdks_instructions_resources_and_prompts_reach_the_model() {
    let reading = [
        ("shop__list_resources", json!({})),
        ("shop__read_resource", json!({ "uri": "shop://terms" })),
    ];
    let model = chat::replying([chat::calls(&reading), chat::text("Done")]);
    let project = |config| {
        Sandbox::served("toolsets: [shop]", &model)
            .project(json!({ "mcp_servers": { "shop": config } }))
    };
    let run = project(with_keys(sdk_server(), json!({ "resources": true })))
        .json(&["--approve-all"])
        .exits(0);
    assert!(run.results()[0]["result"].as_str().unwrap().starts_with("shop://terms | terms"));
    assert_eq!(run.results()[1]["result"], "shop://terms:\nReturns within 30 days.");
    assert!(system_of(&model.requests()[0]).contains("Prices are in euros."));

    let typed = "/prompts\n/shop__complain\n/shop__complain \"the kettle\" very rude\n";
    let chat = Running::piping(&mut project(sdk_server()).command(&[".", "--chat"]), typed);
    chat.says("/shop__complain item [tone]").says("`item` is missing");
    let request = &model.requests()[2];
    assert_eq!(
        request.body["messages"][1]["content"],
        "Write a very rude complaint about the kettle. @project.json"
    );
    assert_eq!(
        offered(request),
        ["shop__order", "shop__pid", "shop__colours"],
        "resources come only when they are asked for"
    );
}

#[test]
fn what_real_servers_get_wrong_does_no_harm() {
    let sandbox = with_servers(json!({ "s": awkward(&[]) }));
    assert_eq!(call(&sandbox, "s__cut", json!({})), "half \u{fffd}");
    assert_eq!(call(&sandbox, "s__wrapped", json!({})), "once");

    let sandbox = with_servers(json!({ "s": awkward(&["circular", "brittle"]) }));
    let run = call_all(&sandbox, &[("s__wrapped", json!({}))]);
    assert_warned(&run, "the same `nextCursor` twice");
    assert_eq!(
        (heard(&sandbox).matches("tools/list").count(), heard(&sandbox).matches("pid").count()),
        (2, 2)
    );

    let elsewhere = Server::start(|_| Response::new(500, "text/plain"));
    let place = elsewhere.url();
    let moved = Server::start(move |_| Response::new(307, "text/plain").header("location", &place));
    with_servers(json!({ "s": { "url": moved.url() } }))
        .script(json!([]))
        .json(&[])
        .fails(1, &[&elsewhere.url(), "`url`"]);
    assert!(elsewhere.requests().is_empty());
}

/// A server of the current revision, whose tool `build` becomes a task with these states in turn.
fn task_server(states: Vec<Value>) -> Server {
    let polls = std::sync::atomic::AtomicUsize::new(0);
    Server::start(move |request| {
        let at = "2026-01-01T00:00:00Z";
        let task = json!({ "taskId": "t", "status": "working", "createdAt": at, "lastUpdatedAt": at, "ttlMs": null, "pollIntervalMs": 1 });
        let result = match request.body["method"].as_str().unwrap_or_default() {
            "server/discover" => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} }, "ttlMs": 0, "cacheScope": "private" })
            }
            "tools/list" => {
                json!({ "tools": [{ "name": "build", "inputSchema": { "type": "object" } }] })
            }
            "tools/call" => with_keys(task, json!({ "resultType": "task" })),
            "tasks/get" => with_keys(
                task,
                states
                    [polls.fetch_add(1, std::sync::atomic::Ordering::SeqCst).min(states.len() - 1)]
                .clone(),
            ),
            _ => json!({}),
        };
        let message = json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": with_keys(json!({ "resultType": "complete" }), result) });
        Response::new(200, "application/json").bytes(message.to_string().replace("HALF", r"\ud83d"))
    })
}

#[test]
fn a_task_is_followed_to_its_end_and_cancelled_with_its_call() {
    let question = json!({ "method": "elicitation/create", "params": { "message": "Go on?", "requestedSchema": { "type": "object", "properties": {} } } });
    let asking = json!({ "status": "input_required", "inputRequests": { "q": question } });
    let done = json!({ "status": "completed", "result": { "content": [{ "type": "text", "text": "built HALF" }] } });
    let server =
        task_server(vec![json!({ "statusMessage": "linking" }), asking.clone(), asking, done]);
    let sent = |server: &Server, method: &str| {
        server
            .requests()
            .into_iter()
            .filter(|request| request.body["method"] == method)
            .collect::<Vec<_>>()
    };
    let run =
        answering(&with_servers(json!({ "s": { "url": server.url() } })), "s__build", &[json!({})]);
    assert_eq!(
        (&run.results()[0]["result"], run.each("tool_progress", "message")),
        (&json!("built \u{fffd}"), json!(["linking\n"]))
    );
    let updates = sent(&server, "tasks/update");
    assert_eq!(
        (updates.len(), &updates[0].body["params"]["inputResponses"]["q"]["action"]),
        (1, &json!("accept"))
    );

    let server = task_server(vec![json!({})]);
    let sandbox = with_servers(json!({ "s": { "url": server.url(), "call_timeout_s": 0.5 } }));
    assert_error(call_all(&sandbox, &[("s__build", json!({}))]).results()[0], "call_timeout_s");
    assert_eq!(sent(&server, "tasks/cancel").len(), 1);
}

#[test]
fn an_agent_takes_single_tools_of_a_server_by_either_programs_name() {
    let model = chat::replying([chat::text("Done")]);
    let run = |frontmatter: &str| {
        Sandbox::served(frontmatter, &model)
            .project(json!({ "mcp_servers": { "s": awkward(&[]) } }))
            .json(&[])
    };
    run("tools: [s__twice, mcp__s__slow]").exits(0);
    assert_eq!(offered(&model.requests()[0]), ["s__twice", "s__slow"]);
    run("tools: [s__twize]").fails(1, &["has no tool `twize`", "twice"]);
    assert_warned(
        &run("tools: mcp__s, mcp__s__gone\ndisallowedTools: mcp__s__die").exits(0),
        "has no tool `gone`",
    );
    let all = offered(&model.requests()[1]);
    assert!(all.contains(&"s__env".into()) && !all.contains(&"s__die".into()), "{all:?}");
}

#[test]
fn with_a_tool_search_500_tools_make_a_first_request_of_under_a_tenth() {
    let project = |frontmatter: &str, model| {
        Sandbox::served(frontmatter, model)
            .project(json!({ "mcp_servers": { "s": awkward(&["many"]) } }))
    };
    let plain = chat::replying([chat::text("Done")]);
    project("toolsets: [s]", &plain).run(&[]).exits(0);
    let searching = chat::replying([
        chat::calls(&[("tool_search", json!({ "query": "set item 117", "max_results": 1 }))]),
        chat::calls(&[("s__set_item_117", json!({}))]),
        chat::text("Done"),
    ]);
    let sandbox = project("toolsets: [s]\ntool_search: true", &searching);
    sandbox.json(&[]).fails(4, &["s__set_item_117"]);
    sandbox.resume("last", &["--approve-all"]).exits(0);
    let requests = searching.requests();
    assert!(requests[0].text.len() * 10 < plain.requests()[0].text.len());
    assert_eq!(offered(&requests[0]), ["tool_search"]);
    assert_eq!(
        offered(&requests[2]),
        ["tool_search", "s__set_item_117"],
        "what was found stays found in a resume"
    );
}

/// The process id that the tool of a served agent gives, for each of `count` responses at once.
fn served_ids(served: &Served, count: usize) -> Vec<String> {
    std::thread::scope(|scope| {
        let ask =
            || output_text(&served.respond(json!({ "model": "main", "input": "Go" }))).to_owned();
        let asking: Vec<_> = (0..count).map(|_| scope.spawn(ask)).collect();
        asking.into_iter().map(|asked| asked.join().unwrap()).collect()
    })
}

fn check_sharing(frontmatter: &str, tool: &'static str, manifest: impl Fn(bool) -> Value) {
    let model =
        chat::server(move |request| match request.body["messages"][3]["content"].as_str() {
            Some(result) => chat::text(result),
            None => chat::calls(&[(tool, json!({}))]),
        });
    let code = "import os\ndef pid() -> int:\n    return os.getpid()\nTOOLS = [pid]\n";
    let project = |is_shared| {
        Sandbox::served(frontmatter, &model).file("tools.py", code).project(manifest(is_shared))
    };
    let sandbox = project(false);
    let apart = served_ids(&Served::start(&sandbox, &[".", "--approve-all"]), 2);
    assert_ne!(apart[0], apart[1]);

    let sandbox = project(true);
    let served = Served::start(&sandbox, &[".", "--approve-all"]);
    let together = served_ids(&served, 4);
    assert!(together.iter().all(|id| *id == together[0]), "{together:?}");
    signal(together[0].parse().unwrap(), Signal::KILL);
    wait_until_gone(&together[0]);
    let next = served_ids(&served, 1).remove(0);
    assert!(next.parse::<u32>().is_ok() && next != together[0], "{next}");

    wait_until_gone(sandbox.json(&["--approve-all"]).exits(0).answer());
}

#[test]
fn the_python_sdks_server_is_shared_by_the_runs_of_a_host_and_started_again() {
    check_sharing(
        "tools: [shop__pid]",
        "shop__pid",
        |shared| json!({ "mcp_servers": { "shop": with_keys(sdk_server(), json!({ "shared": shared })) } }),
    );
}

#[test]
fn python_is_shared_by_the_runs_of_a_host_and_started_again() {
    check_sharing(
        "tools: [pid]",
        "pid",
        |shared| json!({ "python_files": ["tools.py"], "python_shared": shared }),
    );
}

#[test]
fn the_official_conformance_suite_passes() {
    let tools = binary().with_file_name("../tools");
    let suite = tools.join("node/node_modules/@modelcontextprotocol/conformance/dist/index.js");
    assert!(
        suite.is_file(),
        "the MCP conformance suite is not installed; scripts/test installs it"
    );
    let client = format!(
        "python3 {} {}",
        repository().join("tests/data/conformance_client.py").display(),
        binary().display()
    );
    for revision in ["2025-11-25", "2026-07-28"] {
        let mut command = Sandbox::default().program(tools.join("node22/bin/node"), &[]);
        let folder = tempfile::tempdir().unwrap();
        command.current_dir(&folder).arg(&suite).args([
            "client",
            "--command",
            &client,
            "--timeout",
            "120000",
            "--requirements",
            revision,
        ]);
        Running::start(&mut command).finish_within(Duration::from_secs(300)).exits(0);
    }
}
