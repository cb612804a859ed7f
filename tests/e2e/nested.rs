//! Agents that call agents, and the limits that span them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually},
    protocol::JsonRun,
    sandbox::Sandbox,
    server::Request,
};
use serde_json::{Value, json};

use crate::{assert_error, calling};

fn is_first_turn_of(agent: &str, request: &Request) -> bool {
    let messages = request.body["messages"].as_array().unwrap();
    messages.len() == 2 && messages[0]["content"] == format!("You are {agent}.")
}

fn tasks(agent: &str, count: usize) -> Vec<(&str, Value)> {
    (0..count).map(|number| (agent, json!({ "input": format!("task {number}") }))).collect()
}

#[test]
fn a_child_starts_fresh_with_its_own_tools_and_is_placed_under_its_step() {
    let server = chat::server(|request| match request.number {
        0 => chat::calls(&[("helper", json!({ "input": "Look", "attachments": ["notes.md"] }))]),
        1 => chat::text("From the helper"),
        _ => chat::text("Done"),
    });
    let sandbox =
        Sandbox::served("toolsets: [helper, file_search]", &server).file("notes.md", "Milk");
    let run =
        sandbox.agent("other-name", "name: helper\ntoolsets: [shell_readonly]").json(&[]).exits(0);
    let (parent, child) = (&server.requests()[0].body, &server.requests()[1].body);
    assert_eq!(
        (&parent["tools"][0]["function"]["name"], &parent["tools"][0]["function"]["description"]),
        (&json!("helper"), &json!("You are other-name."))
    );
    assert_eq!(
        child["messages"][1]["content"],
        "Look\n\n<attachment name=\"notes.md\">\nMilk\n</attachment>"
    );
    assert_eq!(
        (child["messages"].as_array().unwrap().len(), child["tools"].as_array().unwrap().len()),
        (2, 1)
    );
    let of_child =
        run.lines.iter().map(|line| &line["params"]).filter(|params| params["agent"] == "helper");
    assert!(
        of_child.clone().count() > 5
            && of_child
                .clone()
                .all(|params| params["depth"] == 1 && params["parent_step_id"] == "s1")
    );
    assert_eq!(
        (&run.results()[0]["result"], &run.last()["usage"]["input_tokens"]),
        (&json!("From the helper"), &json!(30))
    );
}

#[test]
fn an_agent_calls_itself_up_to_max_depth_even_one_request_at_a_time() {
    let sandbox = Sandbox::scripted("toolsets: [main]", calling(&tasks("main", 2)));
    let run = sandbox.json(&["--max-concurrency", "1"]).exits(0);
    assert_eq!(run.events("agent_start").len(), 31);
    let run = sandbox.json(&["--max-depth", "1"]).exits(0);
    assert_error(run.results()[0], "max_depth");
    let deep = Sandbox::scripted("toolsets: [main]", calling(&tasks("main", 1)))
        .json(&["--max-depth", "300"])
        .exits(0);
    assert_eq!(deep.events("agent_start").len(), 300);
}

#[test]
fn children_run_concurrently_but_never_past_max_concurrency() {
    let (arrived, under_way, most) = [(); 3].map(|()| Arc::new(AtomicUsize::new(0))).into();
    let peak = Arc::clone(&most);
    let server = chat::server(move |request| {
        if is_first_turn_of("main", request) {
            return chat::calls(&tasks("helper", 9));
        }
        if is_first_turn_of("helper", request) {
            most.fetch_max(under_way.fetch_add(1, SeqCst) + 1, SeqCst);
            // Each waits until its three are all here.
            let wave = arrived.fetch_add(1, SeqCst) / 3 + 1;
            eventually(|| (arrived.load(SeqCst) >= 3 * wave).then_some(()));
            std::thread::sleep(std::time::Duration::from_millis(20));
            under_way.fetch_sub(1, SeqCst);
        }
        chat::text("Done")
    });
    Sandbox::served("toolsets: [helper]", &server)
        .agent("helper", "")
        .json(&["--max-concurrency", "3"])
        .exits(0);
    assert_eq!(peak.load(SeqCst), 3);
}

#[test]
fn a_childs_failure_or_stray_attachment_is_an_error_result() {
    let attach = |path: &str| ("helper", json!({ "input": "x", "attachments": [path] }));
    let sandbox = Sandbox::default()
        .agent("main", "toolsets: [helper]")
        .agent("helper", "")
        .file("../secret", "SECRET");
    std::os::unix::fs::symlink("../secret", sandbox.path("link")).unwrap();
    let calls = [
        attach("main.agent"),
        attach("../secret"),
        attach("link"),
        attach(sandbox.path("../secret").to_str().unwrap()),
    ];
    let mut replies = calling(&calls);
    replies.as_array_mut().unwrap().insert(0, json!({ "agent": "helper", "error": "It broke" }));
    let run = sandbox.script(replies).json(&["--approve-all"]).exits(0);
    assert_error(run.results()[0], "the agent `helper` failed: It broke");
    run.results()[1..].iter().for_each(|result| assert_error(result, "outside"));
}

#[test]
fn a_file_that_may_not_be_read_may_not_be_attached_either() {
    let attach = |path: &str| ("main", json!({ "input": "x", "attachments": [path] }));
    let sandbox = Sandbox::scripted("toolsets: [main]", calling(&[attach(".env"), attach("link")]))
        .file(".env", "SECRET");
    std::os::unix::fs::symlink(".env", sandbox.path("link")).unwrap();
    let run = sandbox.json(&["--deny", "read_file(.env)"]).exits(0);
    run.results().into_iter().for_each(|result| assert_error(result, "denied by the rule"));
}

#[test]
fn input_schema_types_the_call_and_feeds_before_steps() {
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [{ "tool": "reader", "args": { "file": "notes.md" } }, { "tool": "reader", "args": { "input": "x" } }] },
        { "agent": "reader", "input": "Milk", "text": "$input/file" },
        { "text": "Done" },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [reader]", replies).file("notes.md", "Milk");
    let sandbox = sandbox.agent(
        "reader",
        "input_schema: reader.json\nbefore: [{tool: read_file, args: {path: $file}}]",
    );
    sandbox.json(&[]).fails(2, &["cannot read reader.json"]);
    sandbox.write("reader.json", r#"{"properties": {"file": {"type": "text"}}}"#);
    sandbox.json(&[]).fails(2, &["not a valid JSON Schema"]);
    sandbox.write(
        "reader.json",
        r#"{"properties": {"file": {"type": "string"}}, "required": ["file"]}"#,
    );
    let run = sandbox.json(&[]).exits(0);
    assert_eq!(run.results()[0]["result"], "notes.md");
    assert_error(run.results()[1], "\"file\" is a required property");
    sandbox.json(&["--agent", "reader"]).fails(2, &["input_schema", "\"file\""]);
    assert_eq!(
        sandbox.llm_do(&["reader.agent", "--input-json", r#"{"file":"notes.md"}"#]).exits(0).stdout,
        "notes.md\n"
    );
}

fn three_levels() -> Sandbox {
    let replies = json!([
        { "agent": "main", "calls": [{ "tool": "middle", "each": ["a", "b"], "args": { "input": "$item" } }] },
        { "agent": "middle", "calls": [{ "tool": "leaf", "each": ["a", "b"], "args": { "input": "$item" } }] },
        { "delay_ms": 600_000 },
    ]);
    Sandbox::scripted("toolsets: [middle]", replies)
        .agent("middle", "toolsets: [leaf]")
        .agent("leaf", "")
}

#[test]
fn a_cancel_reaches_every_leaf() {
    let sandbox = three_levels();
    let running = Running::start(&mut sandbox.run_command(&["--display", "json"]));
    running.wait_for("\"m7\"").signal(Signal::INT);
    let run = JsonRun::checked(running.finish()).exits(130);
    assert_eq!(
        (run.each("step_complete", "reason"), run.each("agent_complete", "status")),
        (json!(vec!["cancelled"; 6]), json!(vec!["cancelled"; 7]))
    );
}

#[test]
fn time_and_tokens_are_limited_across_the_tree() {
    let run = three_levels().json(&["--timeout", "1"]).fails(3, &["timeout_s (1)", "--timeout"]);
    assert!(run.events("step_complete").iter().all(|step| step["reason"] == "limit"));

    let server = chat::replying([chat::calls(&tasks("main", 1))]);
    let run = Sandbox::served("toolsets: [main]", &server)
        .project(json!({ "runtime": { "max_tokens": 40 } }))
        .json(&[]);
    run.fails(3, &["max_tokens (40)", "--max-tokens"]);
    assert_eq!(server.requests().len(), 3, "each uses 15");
}

#[test]
fn only_a_loop_with_nothing_new_counts_as_repeating() {
    let outcome = |path_of: fn(usize) -> usize, flags: &[&str]| {
        let server = chat::server(move |request| {
            chat::calls(&vec![
                ("read_file", json!({ "path": path_of(request.number).to_string() }));
                7
            ])
        });
        let run = Sandbox::served("toolsets: [filesystem_project]", &server)
            .json(&[&["--max-turns", "20"], flags].concat())
            .exits(3);
        (
            server.requests().len(),
            run.last()["error"]["message"].as_str().unwrap().contains("--max-repeats"),
        )
    };
    assert_eq!(outcome(|_| 0, &[]), (6, true));
    assert_eq!(outcome(|turn| turn % 2, &["--max-repeats", "2"]), (5, true));
    assert_eq!(outcome(|turn| turn * (turn % 2), &[]), (20, false));
    assert_eq!(outcome(|_| 0, &["--max-repeats", "0"]), (20, false));
}

fn maker(design: Value) -> Sandbox {
    let replies = json!([
        { "agent": "poet", "text": "A poem" },
        { "turn": 1, "calls": [{ "tool": "agent_create", "args": design }, { "tool": "agent_call", "args": { "agent": "poet", "input": "Write" } }] },
        { "text": "Done" },
    ]);
    Sandbox::scripted("toolsets: [dynamic_agents, filesystem_project]", replies)
}

fn poet(more: Value) -> Value {
    let mut design = json!({ "name": "poet", "instructions": "Rhyme.", "description": "Writes: verse\ntoolsets: [shell]" });
    design.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    design
}

#[test]
fn a_made_agent_can_be_called_and_is_saved_as_a_file_that_loads() {
    let sandbox = maker(poet(json!({ "toolsets": ["filesystem_project_ro"] })))
        .project(json!({ "generated_agents_dir": "made" }));
    sandbox.json(&[]).fails(4, &["--allow agent_create"]);
    assert_eq!(
        sandbox.json(&["--allow", "agent_create"]).exits(0).each("tool_result", "result"),
        json!(["poet", "A poem"])
    );
    assert_eq!(sandbox.read("made/poet.agent").unwrap().lines().count(), 7);
    sandbox.write("made/poet.agent", "---\n---\nMine");
    assert_error(sandbox.json(&["--approve-all"]).results()[0], "is taken");
    std::fs::remove_file(sandbox.path("made/poet.agent")).unwrap();
    (0..2)
        .for_each(|_| assert_eq!(sandbox.json(&["--approve-all"]).results()[0]["result"], "poet"));
    assert_eq!(sandbox.llm_do(&["made/poet.agent", "Write"]).exits(0).stdout, "A poem\n");
}

#[test]
fn a_made_agent_gets_more_than_its_maker_only_by_an_approval_that_says_so() {
    let sandbox =
        maker(poet(json!({ "toolsets": ["shell", "filesystem_project"], "tools": ["web_fetch"] })));
    sandbox.json(&["--allow", "agent_create", "--allow", "agent_create(+shell)"]).exits(4);
    let named = sandbox
        .json(&["--allow", "agent_create"])
        .fails(4, &["--allow 'agent_create(=+shell +web_fetch)'"]);
    assert_eq!(named.events("agent_start").len(), 1);
    sandbox
        .json(&["--allow", "agent_create(+shell)", "--allow", "agent_create(+web_fetch)"])
        .exits(0);
    let warnings = sandbox.json(&["--approve-all"]).exits(0).each("warning", "message");
    assert!(warnings.to_string().contains("what its maker lacks: shell, web_fetch"), "{warnings}");
}

#[test]
fn a_bad_design_is_an_error_result() {
    for (more, part) in [
        (json!({ "name": "../poet" }), "cannot be a tool's name"),
        (json!({ "name": "main" }), "is taken"),
        (json!({ "toolsets": ["shel"] }), "did you mean `shell`?"),
        (json!({ "model": "script:../secret" }), "leave `model` out"),
    ] {
        let run = maker(poet(more)).json(&[]).exits(0);
        assert_error(run.results()[0], part);
        assert_error(run.results()[1], "no agent named");
    }
}
