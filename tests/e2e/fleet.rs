//! Workers, against a real Temporal and a real SeaweedFS. Those take seconds to start, so each test goes through several scenarios.

use llm_do_tests::{
    chat,
    fleet::{
        STORE_SECRET, Services, ask_worker, check_rows, counting_project, kill_workers, worker,
    },
    process::{Running, Signal, eventually},
    sandbox::Sandbox,
    server::{Response, Server},
    terminal::Terminal,
};
use serde_json::{Value, json};

const BATCH: [&str; 6] = ["batch", ".", "rows.csv", "-o", "out.jsonl", "--fleet"];

fn start(sandbox: &Sandbox, words: &[&str]) -> Running {
    Running::start(&mut sandbox.command(words))
}

fn newest(sandbox: &Sandbox, filter: &[&str]) -> String {
    eventually(|| Some(sandbox.runs_with(filter).first()?["run_id"].as_str()?.to_owned())).unwrap()
}

/// Its tool `gate` waits for the file `open`, and its tool `send` needs an approval. Both note each call in `effects`.
pub(crate) fn project() -> Sandbox {
    let usage = json!({ "input_tokens": 100, "output_tokens": 0, "cost_usd": 0.01 });
    let call = |input: &str, turn: u32, tool: &str| json!({ "input": input, "turn": turn, "usage": usage, "calls": [{ "tool": tool }] });
    let replies = json!([
        { "input": "rubric", "text": "{\"reason\": \"Fine\", \"pass\": true}" },
        { "input": "fail", "error": "out of order" },
        call("send", 1, "send"), call("twice", 2, "send"), call("gate", 1, "gate"), call("gate", 2, "note"), call("spy", 1, "spy"),
        { "input": "spy", "text": "$result" },
        { "usage": usage, "text": ["Heard ", "$input"] },
    ]);
    let command = |line: &str, is_free| json!({ "description": "Acts.", "run": ["sh", "-c", line], "pre_approved": is_free });
    let commands = json!({
        "send": command("echo sent >>effects", false),
        "note": command("echo noted >>effects", true),
        "gate": command("echo gate >>effects; for i in $(seq 4000); do [ -e open ] && exit; sleep 0.05; done", true),
        "spy": command("env", true),
    });
    Sandbox::scripted("tools: [send, note, gate, spy, write_file]", replies)
        .project(json!({ "commands": commands }))
}

#[test]
fn everyday_work() {
    let services = Services::start();
    a_run_looks_as_on_one_machine(&services);
    keys_stay_on_the_workers_and_files_travel(&services);
    an_approval_holds_no_worker(&services);
    a_workflow_goes_on_after_an_approval_on_another_worker(&services);
    work_goes_on_with_no_client(&services);
    a_run_is_cancelled_and_a_worker_drains(&services);
    what_is_queued_or_waits_can_be_cancelled(&services);
    a_budget_and_a_rate_limit_hold_for_all_workers(&services);
}

fn a_run_looks_as_on_one_machine(services: &Services) {
    let (local, sandbox) = (
        project(),
        services.join(project(), "alike").env("TEMPORAL_GRPC_META_PROOF", "a-secret-for-temporal"),
    );
    let worker = worker(&sandbox, &[]);
    worker.wait_for("what write_file writes stays on this worker");
    let cases = [
        (&["a secret word"][..], 0),
        (&["send", "--approve-all"], 0),
        (&["fail"], 1),
        (&["send"], 4),
        (&["send", "--approve-all", "--max-turns", "1"], 3),
    ];
    for (words, code) in cases {
        let story = |sandbox: &Sandbox, more: &[&str]| {
            let printed = sandbox
                .llm_do(&[&["run", ".", "--display", "json"], words, more].concat())
                .exits(code)
                .stdout;
            let lines = printed
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()["params"].take());
            lines
                .map(|line| {
                    json!([
                        line["status"],
                        line["error"],
                        line["event"]["type"],
                        line["event"]["content"]
                    ])
                })
                .filter(|line| line[2] != "text_delta")
                .collect::<Vec<_>>()
        };
        assert_eq!(story(&sandbox, &["--fleet"]), story(&local, &[]));
    }
    assert_eq!(
        sandbox.llm_do(&["resume", "last", "--max-turns", "5"]).exits(0).stdout,
        "Heard send\n"
    );
    assert_eq!(sandbox.llm_do(&["resume", "last", "more"]).exits(0).stdout, "Heard more\n");
    sandbox.llm_do(&["runs", "show", "last"]).exits(0);

    let seen = sandbox.llm_do(&["run", ".", "spy", "--fleet"]).exits(0).stdout;
    assert!(
        seen.contains("PATH=")
            && !seen.contains("AWS_SECRET")
            && !seen.contains(STORE_SECRET)
            && !seen.contains("META_PROOF"),
        "{seen}"
    );
    let first = newest(&sandbox, &["--search", "secret word"]);
    let history =
        services.ask_temporal(&["workflow", "show", "-w", &format!("llm-do-{first}")]).unwrap();
    let payloads: Vec<_> = history
        .to_string()
        .split("\"data\":\"")
        .skip(1)
        .map(|rest| rest.find('"').unwrap())
        .collect();
    assert_eq!(
        payloads.iter().filter(|&&length| length > 8).count(),
        2,
        "only the ticket is in {history}"
    );
    assert!(payloads.iter().all(|&length| length <= 80), "{history}");
    assert_eq!(ask_worker(&worker, "/readyz"), "ok\n");
    assert!(
        ask_worker(&worker, "/metrics").contains("llm_do_worker_runs_total{status=\"error\"} 3\n")
    );

    sandbox.write("main.agent", "---\n---\nYou have changed.");
    sandbox
        .llm_do(&["run", ".", "Hi", "--fleet"])
        .exits(2)
        .says("differs from the sender's, in main.agent");
}

fn keys_stay_on_the_workers_and_files_travel(services: &Services) {
    let model =
        chat::server(|request| chat::text(&request.body["messages"][1]["content"].to_string()));
    let sender = Sandbox::default()
        .agent("main", "model: openai-chat:mock")
        .project(json!({}))
        .file("notes.txt", "door code 4711");
    let serving = Sandbox::served("model: openai-chat:mock", &model).project(json!({}));
    let [sender, serving] = [sender, serving].map(|sandbox| services.join(sandbox, "keys"));
    let _worker = worker(&serving, &[]);
    assert!(
        sender
            .llm_do(&["run", ".", "Read", "-a", "notes.txt", "--fleet"])
            .exits(0)
            .stdout
            .contains("door code 4711")
    );
    sender
        .llm_do(&["run", ".", "Read", "-a", "missing.txt", "--fleet"])
        .exits(2)
        .says("missing.txt");
}

fn an_approval_holds_no_worker(services: &Services) {
    let sandbox = services.join(project(), "approvals");
    let first = worker(&sandbox, &["--max-runs", "1"]);
    let waiting = start(&sandbox, &["run", ".", "send", "--fleet", "--wait-for-approval"]);
    waiting.wait_for("llm-do runs approve");
    sandbox.llm_do(&["run", ".", "Hi", "--fleet"]).exits(0);
    first.signal(Signal::TERM);
    first.finish().exits(0);

    let (run, elsewhere) =
        (newest(&sandbox, &["--waiting"]), services.join(Sandbox::default(), "approvals"));
    let _second = worker(&sandbox, &[]);
    elsewhere.llm_do(&["runs", "approve", &run[..8]]).exits(0);
    elsewhere.llm_do(&["runs", "deny", &run]).exits(2).says("answered");
    let finished = waiting.finish().exits(0).says("send approved by ").says(" with llm-do runs");
    assert_eq!(finished.stdout, "Heard send\n");
    assert_eq!(sandbox.effects(), ["sent"]);

    // At a terminal, a yes for the run also covers the call of the next turn.
    let mut terminal =
        Terminal::start(&sandbox.command(&["run", ".", "send twice", "--fleet"]), 40, 120);
    terminal.wait_for("for this run");
    terminal.press("a\r");
    assert_eq!((terminal.finish(), sandbox.effects().len()), (0, 3));

    // The limit is for the whole task: the turn before the pause has used it up.
    sandbox.llm_do(&["run", ".", "send twice", "--fleet", "--max-tokens", "150"]).exits(4);
    let run = newest(&sandbox, &["--waiting"]);
    elsewhere.llm_do(&["runs", "deny", &run, "--allow", "send"]).exits(0);
    elsewhere.llm_do(&["resume", &run]).exits(3);
}

fn a_workflow_goes_on_after_an_approval_on_another_worker(services: &Services) {
    let body = "await tools.mark({ n: 1 }); await approve('Go on?'); await tools.mark({ n: 2 }); return agent(args)";
    let project = Sandbox::default().script(llm_do_tests::flows::echoes()).with_flow(body);
    let sandbox = services.join(project, "workflows");
    let first = worker(&sandbox, &[]);
    let waiting = start(&sandbox, &["run", ".", "Hi", "--fleet", "--wait-for-approval"]);
    waiting.wait_for("llm-do runs approve");
    first.signal(Signal::TERM);
    first.finish().exits(0);

    let _second = worker(&sandbox, &[]);
    sandbox.llm_do(&["runs", "approve", &newest(&sandbox, &["--waiting"])]).exits(0);
    assert_eq!(waiting.finish().exits(0).stdout, "re: Hi\n");
    assert_eq!(sandbox.effects(), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

fn work_goes_on_with_no_client(services: &Services) {
    let cases = json!({ "cases": [{ "name": "greets", "input": "Hi", "expect": [{ "contains": "Heard" }, { "judge": "Is polite." }] }] });
    let sandbox = services
        .join(project(), "detached")
        .file("rows.csv", "input\none\nsend\nfail\n")
        .file("evals/cases.yaml", cases.to_string());
    let send = |words: &[&str]| {
        sandbox
            .llm_do(&[words, &["--detach"]].concat())
            .exits(0)
            .says("no worker is on the task queue `detached`")
            .stdout
            .trim()
            .to_owned()
    };
    let [run, batch, eval] =
        [&["run", ".", "alone", "--fleet"][..], &BATCH, &["eval", ".", "--fleet"]].map(send);
    let early = start(&sandbox, &["resume", &run[..8]]);
    early.wait_for("no worker");
    let _worker = worker(&sandbox, &[]);
    assert_eq!(early.finish().exits(0).stdout, "Heard alone\n");
    eventually(|| (sandbox.stored_runs().len() == 5).then_some(())).unwrap();
    assert_eq!(sandbox.llm_do(&["resume", &run]).exits(0).stdout, "Heard alone\n");

    sandbox.llm_do(&["resume", &batch]).exits(4);
    sandbox.llm_do(&["runs", "approve", &newest(&sandbox, &["--waiting"])]).exits(0);
    sandbox
        .llm_do(&BATCH)
        .exits(1)
        .says("2 of 3 rows completed · 1 failed · 2 from before · 300 tokens");
    let statuses: Vec<_> =
        sandbox.json_lines("out.jsonl").iter().map(|row| row["status"].clone()).collect();
    assert_eq!(
        (json!(statuses), sandbox.effects()),
        (json!(["completed", "completed", "error"]), vec!["sent".into()])
    );
    sandbox.llm_do(&BATCH[..5]).exits(2).says("was started with --fleet");
    assert!(sandbox.llm_do(&["resume", &eval]).exits(0).stdout.contains("1 passed"));
    assert_eq!(sandbox.runs_with(&["--search", "hi", "--agent", "main"]).len(), 1);

    let reusing = sandbox.llm_do(&["eval", ".", "--fleet", "--detach", "--reuse", "last"]).exits(0);
    let report = sandbox.llm_do(&["resume", reusing.stdout.trim()]).exits(0).stdout;
    assert!(
        report.contains("1 trial wholly") && report.contains("paid for no request"),
        "{report}"
    );

    let turns = ["one", "two"].map(|it| json!({ "input": it, "expect": [{ "contains": it }] }));
    sandbox.write("evals/cases.yaml", json!({ "cases": [{ "turns": turns }] }).to_string());
    sandbox.llm_do(&["eval", ".", "--fleet"]).exits(0);
    let report = sandbox.llm_do(&["eval", ".", "--fleet", "--reuse", "last"]).exits(0).stdout;
    assert!(report.contains("That saved 2 requests"), "{report}");
}

fn a_run_is_cancelled_and_a_worker_drains(services: &Services) {
    let sandbox = services.join(project(), "stops");
    let first = worker(&sandbox, &["--drain-timeout", "1"]);
    let at_the_gate = |count| {
        let client = start(&sandbox, &["run", ".", "gate", "--fleet"]);
        eventually(|| (sandbox.effects().len() == count).then_some(())).unwrap();
        client
    };
    let client = at_the_gate(1);
    let (run, elsewhere) =
        (newest(&sandbox, &["--status", "running"]), services.join(Sandbox::default(), "stops"));
    let follower = start(&elsewhere, &["runs", "replay", &run, "--follow"]);
    elsewhere.llm_do(&["runs", "cancel", &run]).exits(0);
    client.finish().exits(130);
    follower.finish().exits(0).says("CANCELLED");

    let client = at_the_gate(2);
    client.signal(Signal::INT);
    client.finish().exits(130);
    eventually(|| (sandbox.runs_with(&["--status", "cancelled"]).len() == 2).then_some(()))
        .unwrap();

    let client = at_the_gate(3);
    first.signal(Signal::TERM);
    first.finish().exits(0);
    let _second = worker(&sandbox, &[]);
    assert_eq!(client.finish().exits(0).says("another is resuming it").stdout, "Heard gate\n");
    assert_eq!(sandbox.effects(), ["gate", "gate", "gate", "noted"]);
}

fn what_is_queued_or_waits_can_be_cancelled(services: &Services) {
    let sandbox = services.join(project(), "cancels").file("rows.csv", "input\ngate\ngate\ngate\n");
    let cancelled = |count| {
        eventually(|| (sandbox.runs_with(&["--status", "cancelled"]).len() == count).then_some(()))
            .unwrap()
    };
    for words in [&["run", ".", "gate", "--fleet"][..], &BATCH] {
        let id = sandbox.llm_do(&[words, &["--detach"]].concat()).exits(0).stdout;
        sandbox.llm_do(&["runs", "cancel", id.trim()]).exits(0);
    }
    let _worker = worker(&sandbox, &["--max-runs", "1"]);
    cancelled(4);
    assert_eq!(sandbox.read("effects"), None);

    sandbox.llm_do(&BATCH).exits(1);
    assert_eq!(sandbox.read("effects"), None);
    std::fs::remove_file(sandbox.path("out.jsonl")).unwrap();

    // One row is at the gate, and two wait for its slot.
    let batch = start(&sandbox, &BATCH);
    eventually(|| sandbox.read("effects")).unwrap();
    batch.signal(Signal::INT);
    batch.finish().exits(130);
    cancelled(7);
    assert_eq!(sandbox.effects(), ["gate"]);

    let id = sandbox.llm_do(&["run", ".", "send", "--fleet", "--detach"]).exits(0).stdout;
    sandbox.llm_do(&["resume", id.trim()]).exits(4).says("needs an approval");
    let waiting = start(&sandbox, &["resume", id.trim(), "--wait-for-approval"]);
    waiting.wait_for("llm-do runs approve").signal(Signal::INT);
    waiting.finish().exits(130);
    cancelled(8);
    sandbox.llm_do(&["runs", "approve", id.trim()]).exits(2);
}

fn a_budget_and_a_rate_limit_hold_for_all_workers(services: &Services) {
    let limit = json!({ "providers": { "openai-chat": { "requests_per_minute": 1, "tokens_per_minute": 100_000 } } });
    let model = chat::server(|_| {
        chat::events([chat::content("Hi"), chat::finish("stop"), chat::usage(100, 0)])
    });
    let rows = format!("input\n{}", "row\n".repeat(40));
    let sandbox = services
        .join(Sandbox::served("", &model).project(json!({})).file("rows.csv", &rows), "budget");
    let workers = [(); 2].map(|()| worker(&sandbox, &["--max-runs", "2"]));
    sandbox
        .llm_do(&[&BATCH[..], &["-j", "2", "--max-tokens", "500"]].concat())
        .exits(3)
        .says("the budget is used up");
    assert!((5..=6).contains(&model.requests().len()), "{}", model.requests().len());
    sandbox.llm_do(&BATCH).exits(0).says("4000 tokens");
    drop(workers);

    // With two workers, each one's second request waits two minutes, and not one.
    let sandbox = services.join(Sandbox::served("", &model).project(limit), "rate");
    let (_first, _second) = (worker(&sandbox, &[]), worker(&sandbox, &[]));
    let clients =
        [(); 4].map(|()| start(&sandbox, &["run", ".", "Hi", "--fleet", "--display", "json"]));
    let waits = |client: &Running| {
        let lines: Vec<Value> =
            client.output().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        lines.iter().find_map(|line| line["params"]["event"]["delay_ms"].as_u64())
    };
    eventually(|| clients.iter().filter_map(waits).find(|&ms| ms > 61_000)).unwrap();
}

#[test]
fn bad_days() {
    let mut services = Services::start();
    a_frozen_worker_starts_no_call_once_it_has_lost_its_task(&services);
    println!("{}", kill_workers(&services, 30, 4, 1));
    both_services_restart_in_the_middle_of_a_batch(&mut services);
}

fn a_frozen_worker_starts_no_call_once_it_has_lost_its_task(services: &Services) {
    let sandbox = services.join(project(), "frozen").env("LLM_DO_FLEET_TIMEOUT_S", "4");
    let frozen = worker(&sandbox, &[]);
    let client = start(&sandbox, &["run", ".", "gate", "--fleet"]);
    eventually(|| sandbox.read("effects")).unwrap();
    frozen.signal(Signal::STOP);
    // Its call ends, so once it wakes it will want to store that and make the next one.
    sandbox.write("open", "");
    let _other = worker(&sandbox, &[]);
    assert_eq!(client.finish().exits(0).stdout, "Heard gate\n");
    let records = || {
        sandbox
            .stored_runs()
            .iter()
            .map(|run| {
                sandbox
                    .llm_do(&[
                        "runs",
                        "replay",
                        run["run_id"].as_str().unwrap(),
                        "--display",
                        "json",
                    ])
                    .exits(0)
                    .stdout
            })
            .collect::<Vec<_>>()
    };
    let before = records();
    frozen.signal(Signal::CONT);
    eventually(|| ask_worker(&frozen, "/metrics").contains("runs_active 0\n").then_some(()))
        .unwrap();
    assert_eq!(sandbox.effects(), ["gate", "noted"]);
    assert_eq!((before.len(), records()), (2, before));
}

fn both_services_restart_in_the_middle_of_a_batch(services: &mut Services) {
    let sandbox =
        services.join(counting_project(30, 100), "restart").env("LLM_DO_FLEET_TIMEOUT_S", "4");
    let _workers = [(); 2].map(|()| worker(&sandbox, &["--max-runs", "3"]));
    let (batch, reaches) = (start(&sandbox, &BATCH), |count| {
        eventually(|| (sandbox.effects().len() >= count).then_some(())).unwrap()
    });
    reaches(10);
    services.temporal = None;
    sandbox
        .llm_do(&["run", ".", "Hi", "--fleet"])
        .exits(2)
        .says("cannot use Temporal at 127.0.0.1");
    batch.wait_for("warning: Temporal at");
    services.start_temporal();
    reaches(40);
    services.store = None;
    sandbox.llm_do(&["runs", "list"]).exits(2).says("cannot use the store s3://runs/restart");
    batch.wait_for("warning: the store");
    services.start_store();
    // The client dies too, and the same command finds the rows that are out there.
    reaches(60);
    drop(batch);
    sandbox.llm_do(&BATCH).exits(0);
    check_rows(&sandbox, 30);
}

#[test]
fn a_store_without_conditional_writes_is_refused() {
    let store = Server::start(|_| Response::new(200, "text/plain").header("etag", "\"1\""));
    let variables = [
        ("LLM_DO_STORE", "s3://runs"),
        ("AWS_ENDPOINT_URL", &store.url()),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
    ];
    let sandbox =
        variables.into_iter().fold(project(), |sandbox, (name, value)| sandbox.env(name, value));
    sandbox.llm_do(&["runs", "list"]).exits(2).says("it has no conditional writes");
    project().llm_do(&["run", ".", "Hi", "--fleet"]).exits(2).says("set LLM_DO_STORE");
    sandbox
        .env("LLM_DO_STORE", "runs")
        .llm_do(&["runs", "list"])
        .exits(2)
        .says("must look like s3://");
}
