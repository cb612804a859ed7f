//! `llm-do batch`: going on, failing, waiting and keeping to a budget. `batch_data` has the formats.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use llm_do_tests::{
    chat,
    process::{Finished, Running, Signal, eventually},
    protocol::EVENT_SCHEMA,
    sandbox::Sandbox,
    server::{Request, Response, Server},
    terminal::Terminal,
};
use serde_json::{Value, json};

const COMMAND: [&str; 5] = ["batch", "main.agent", "data.csv", "-o", "out.jsonl"];

fn batch(sandbox: &Sandbox, more: &[&str]) -> Finished {
    sandbox.llm_do(&[&COMMAND, more].concat())
}

fn numbers(rows: usize) -> String {
    (1..=rows).fold("input\n".into(), |text, row| format!("{text}{row}\n"))
}

/// One field of each row of the output, as a JSON list.
fn column(sandbox: &Sandbox, field: &str) -> Value {
    sandbox.json_lines("out.jsonl").iter().map(|row| row[field].clone()).collect()
}

fn prompt(request: &Request) -> &str {
    request.body["messages"][1]["content"].as_str().unwrap()
}

/// Echoes each prompt, unless `trouble` has something else for it and the switch is still on.
fn model(
    trouble: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
) -> (Server, Arc<AtomicBool>) {
    let is_on = Arc::new(AtomicBool::new(true));
    let switch = is_on.clone();
    let server = chat::server(move |request| {
        trouble(request)
            .filter(|_| is_on.load(SeqCst))
            .unwrap_or_else(|| chat::text(&format!("got {}", prompt(request))))
    });
    (server, switch)
}

#[test]
fn rows_run_side_by_side_and_come_out_in_order_each_with_its_run() {
    let is_last_in = Arc::new(AtomicBool::new(false));
    let (server, _) = model(move |request| {
        is_last_in.fetch_or(prompt(request) == "4", SeqCst);
        eventually(|| (prompt(request) != "1" || is_last_in.load(SeqCst)).then_some(())).unwrap();
        None
    });
    let sandbox =
        Sandbox::served("", &server).file("data.csv", "id,input\n007,1\n008,2\n009,3\n010,4\n");
    let run = batch(&sandbox, &["-j", "2", "--display", "json"])
        .exits(0)
        .says("4 of 4 rows completed · 60 tokens");
    let rows = sandbox.json_lines("out.jsonl");
    let usage = json!({ "requests": 1, "input_tokens": 10, "cached_tokens": 0, "output_tokens": 5, "cost_usd": null });
    let run_id = rows[0]["run_id"].as_str().unwrap();
    assert_eq!(
        rows[0],
        json!({ "row": 1, "input": "1", "status": "completed", "output": "got 1", "error": null, "run_id": run_id, "usage": usage, "model": "openai-chat:mock", "data": { "id": "007" } })
    );
    assert_eq!(column(&sandbox, "output"), json!(["got 1", "got 2", "got 3", "got 4"]));
    assert_eq!(sandbox.llm_do(&["runs", "replay", run_id]).exits(0).stdout, "got 1\n");
    assert!(
        run.stdout.lines().all(|line| EVENT_SCHEMA.is_valid(&serde_json::from_str(line).unwrap()))
    );
    assert_eq!(run.stdout.matches(r#""type":"final""#).count(), 4);
}

#[test]
fn after_a_stop_no_finished_row_runs_again_and_a_row_goes_on_inside_its_run() {
    for (signal, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let (server, switch) = model(|request| {
            match (prompt(request), request.body["messages"].as_array().unwrap().len()) {
                ("2", 2) => {
                    Some(chat::calls(&[("shell", json!({ "command": "echo once >> effects" }))]))
                }
                ("2" | "4", _) => Some(Response::stream().hang()),
                _ => None,
            }
        });
        let sandbox = Sandbox::served("toolsets: [shell]", &server).file("data.csv", numbers(5));
        let running = Running::start(
            &mut sandbox.command(&[&COMMAND[..], &["-j", "2", "--approve-all"]].concat()),
        );
        eventually(|| (server.requests().len() == 5).then_some(())).unwrap();
        batch(&sandbox, &[]).exits(2).says("another batch is writing");
        running.signal(signal);
        assert_eq!(running.finish().code, code);
        assert_eq!(
            column(&sandbox, "row"),
            if code.is_some() { json!([1, 3]) } else { json!([1]) }
        );

        switch.store(false, SeqCst);
        batch(&sandbox, &["--approve-all"]).exits(0).says("2 from before");
        assert_eq!(
            column(&sandbox, "output"),
            json!(["got 1", "got 2", "got 3", "got 4", "got 5"])
        );
        assert_eq!(
            (server.requests().len(), sandbox.read("effects").unwrap().as_str()),
            (8, "once\n")
        );
        assert_eq!(column(&sandbox, "usage")[1]["requests"], 2);
        let whole = sandbox.read("out.jsonl").unwrap();
        sandbox.write("out.jsonl", &whole[..whole.len() - 20]);
        batch(&sandbox, &[]).exits(0);
        assert_eq!((server.requests().len(), sandbox.read("out.jsonl").unwrap()), (8, whole));
    }
}

#[test]
fn a_failed_row_stops_no_other_and_runs_again_only_when_asked() {
    let (server, switch) =
        model(|request| (prompt(request) < "6").then(|| Response::error(400, "Too rude")));
    let sandbox = Sandbox::served("", &server).file("data.csv", numbers(8));
    batch(&sandbox, &["--retry-failed"]).exits(2).says("no row to retry");
    batch(&sandbox, &["--limit", "7", "-j", "1"]).exits(1).says("Too rude").says("--retry-failed");
    assert_eq!(
        column(&sandbox, "status"),
        json!([["error"; 5].as_slice(), &["completed"; 2]].concat())
    );
    batch(&sandbox, &["--limit", "7"]).exits(1);
    switch.store(false, SeqCst);
    batch(&sandbox, &["--retry-failed"]).exits(0);
    assert_eq!(
        (server.requests().len(), column(&sandbox, "error")),
        (12, json!(vec![Value::Null; 7]))
    );
    batch(&sandbox, &[]).exits(0);
    assert_eq!((server.requests().len(), &column(&sandbox, "output")[7]), (13, &json!("got 8")));
}

#[test]
fn a_fault_that_every_row_will_have_stops_the_batch_until_it_is_mended() {
    for (status, most_requests, more) in
        [(401, 5, &[][..]), (404, 5, &[]), (500, 27, &["--retry-failed"])]
    {
        let (server, switch) = model(move |_| Some(Response::error(status, "No")));
        let sandbox = Sandbox::served("", &server).file("data.csv", numbers(60));
        batch(&sandbox, &["-j", "2", "--max-retries", "0"])
            .exits(1)
            .says("stopped early")
            .says(&status.to_string());
        assert!(server.requests().len() <= most_requests, "{}", server.requests().len());
        switch.store(false, SeqCst);
        batch(&sandbox, more).exits(0);
        batch(&sandbox, &[]).exits(0).says("60 of 60 rows completed");
    }
}

#[test]
fn an_output_that_is_not_the_batchs_own_is_never_overwritten() {
    let (server, _) = model(|_| None);
    let sandbox = Sandbox::served("", &server)
        .agent("other", "")
        .file("data.csv", numbers(2))
        .file("out.jsonl", "mine");
    batch(&sandbox, &[]).exits(2).says("this batch did not write it");
    sandbox.llm_do(&["batch", "main.agent", "data.csv", "-o", "data.csv"]).exits(2);
    assert_eq!(
        (sandbox.read("out.jsonl").unwrap(), sandbox.read("data.csv").unwrap()),
        ("mine".into(), numbers(2))
    );
    sandbox.write("out.jsonl", "");
    batch(&sandbox, &[]).exits(0);
    let own = sandbox.read("out.jsonl").unwrap();
    sandbox
        .llm_do(&["batch", "other.agent", "data.csv", "-o", "./out.jsonl"])
        .exits(2)
        .says("is from the agent `main`");
    sandbox.write("data.csv", "\u{feff}input\r\n1\r\n\r\n2");
    batch(&sandbox, &[]).exits(0).says("2 rows up to date");
    let edited = own.replace("got 1", "got 9");
    sandbox.write("out.jsonl", &edited);
    batch(&sandbox, &[]).exits(2).says("has been changed");
    assert_eq!((sandbox.read("out.jsonl").unwrap(), server.requests().len()), (edited, 2));

    std::fs::remove_file(sandbox.path("out.jsonl")).unwrap();
    batch(&sandbox, &[]).exits(0);
    assert_eq!(server.requests().len(), 4);
    let states = || {
        let folders = std::fs::read_dir(sandbox.path("../home/runs/batches")).unwrap().flatten();
        folders.filter(|folder| folder.path().join("ledger.jsonl").exists()).count()
    };
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    assert_eq!(states(), 1);
}

#[test]
fn a_budget_spans_the_rows_and_the_commands() {
    let usage = json!({ "input_tokens": 100, "cost_usd": 0.25 });
    let read = json!({ "tool": "read_file", "args": { "path": "data.csv" } });
    let replies = json!([{ "turn": 1, "calls": [read], "usage": usage }, { "text": "$input", "usage": usage }]);
    for (flag, little, enough) in [("--max-tokens", "500", "1001"), ("--max-cost", "1.25", "3")] {
        let sandbox =
            Sandbox::scripted("tools: [read_file]", replies.clone()).file("data.csv", numbers(5));
        for _ in 0..2 {
            batch(&sandbox, &["-j", "1", flag, little])
                .exits(3)
                .says("2 of 5 rows completed")
                .says("500 tokens · $1.25");
            assert_eq!(column(&sandbox, "row"), json!([1, 2]));
        }
        batch(&sandbox, &[flag, enough]).exits(0).says("1000 tokens · $2.50");
    }
    let (server, _) = model(|_| None);
    batch(&Sandbox::served("", &server).file("data.csv", numbers(1)), &["--max-cost", "1"])
        .exits(2)
        .says("price");
}

#[test]
fn rows_that_wait_are_listed_answered_and_collected() {
    let write = json!({ "tool": "write_file", "args": { "path": "$input", "content": "x" } });
    let replies = json!([{ "input": "1", "text": "Free" }, { "turn": 1, "calls": [write] }, { "text": "$result" }]);
    let sandbox = Sandbox::scripted("tools: [write_file]", replies).file("data.csv", numbers(4));
    for _ in 0..2 {
        batch(&sandbox, &[]).exits(4).says("3 waiting").says("runs list --waiting");
        assert_eq!((sandbox.runs_with(&["--waiting"]).len(), sandbox.stored_runs().len()), (3, 4));
    }
    let runs = column(&sandbox, "run_id");
    sandbox.llm_do(&["runs", "approve", runs[1].as_str().unwrap()]).exits(0);
    sandbox.llm_do(&["runs", "deny", runs[2].as_str().unwrap()]).exits(0);
    batch(&sandbox, &[]).exits(4);
    assert_eq!(column(&sandbox, "status"), json!(["completed", "completed", "completed", "error"]));
    batch(&sandbox, &["--allow", "write_file(4)"]).exits(0);
    assert!(column(&sandbox, "output")[2].as_str().unwrap().contains("denied"));
    assert_eq!(["2", "3", "4"].map(|name| sandbox.read(name).is_some()), [true, false, true]);
    sandbox.llm_do(&["batch", "main.agent", "data.csv", "--reject-all"]).exits(1);
}

#[test]
fn a_row_whose_answer_was_cut_off_says_so() {
    let (server, _) = model(|request| {
        (prompt(request) == "2")
            .then(|| chat::events([chat::content("Half"), chat::finish("length")]))
    });
    let sandbox = Sandbox::served("unknown_key: 1", &server).file("data.csv", numbers(2));
    batch(&sandbox, &[]).exits(0).says("see `warnings` in the output, for 1 row");
    let warnings = column(&sandbox, "warnings");
    assert!(warnings[0].is_null() && warnings[1].as_array().unwrap().len() == 1, "{warnings}");
}

#[test]
fn a_call_that_waited_for_its_python_to_start_is_made_after_a_stop() {
    let tools = "import os, time\nif os.path.exists('slow'):\n    open('importing', 'w')\n    time.sleep(600)\n\
        def mark(name: str) -> str:\n    open('slow', 'w')\n    return name\nTOOLS = [mark]\n";
    let replies = json!([{ "turn": 1, "calls": [{ "tool": "mark", "args": { "name": "$input" } }] }, { "text": "$result" }]);
    let sandbox = Sandbox::scripted("tools: [mark]", replies)
        .file("tools.py", tools)
        .file("data.csv", numbers(2));
    let sandbox = sandbox.project(json!({ "python_files": ["tools.py"] }));
    let running = Running::start(&mut sandbox.command(&[&COMMAND[..], &["-j", "1"]].concat()));
    eventually(|| sandbox.read("importing")).unwrap();
    running.signal(Signal::INT);
    running.finish().exits(130);
    std::fs::remove_file(sandbox.path("slow")).unwrap();
    batch(&sandbox, &[]).exits(0);
    assert_eq!(column(&sandbox, "output"), json!(["1", "2"]));
}

#[test]
fn the_bar_has_the_rows_the_rate_the_time_left_and_the_cost() {
    let replies = json!([{ "input": "4", "delay_ms": 600_000 }, { "input": "2", "error": "\u{1b}[2JDown" }, { "text": "x", "usage": { "cost_usd": 0.75 } }]);
    let sandbox = Sandbox::scripted("", replies).file("data.csv", numbers(4));
    let mut terminal = Terminal::start(&sandbox.command(&COMMAND), 24, 100);
    let rows = terminal.wait_for("3/4 rows · 1 failed");
    assert!(rows[1].starts_with("✗ row 2 (run ") && rows[1].ends_with("Down"), "{rows:#?}");
    assert!(
        rows.len() == 3
            && rows[2].starts_with('█')
            && rows[2].ends_with("s left · $1.50 of ~$2.00"),
        "{rows:#?}"
    );
    terminal.press("\x03");
    assert_eq!(terminal.finish(), 130);
    assert!(!terminal.rows().concat().contains('█'));
}
