//! A real Temporal or a real SeaweedFS that is down for long, or has much asked of it.

use std::{thread::sleep, time::Duration};

use llm_do_tests::{
    fleet::{Services, ask_worker, worker},
    process::{Running, eventually},
    sandbox::Sandbox,
};
use serde_json::json;

const BATCH: [&str; 6] = ["batch", ".", "rows.csv", "-o", "out.jsonl", "--fleet"];

/// For the input "gate", it makes a call that lasts until the file `open` exists.
fn gated_project() -> Sandbox {
    let replies = json!([
        { "input": "gate", "turn": 1, "calls": [{ "tool": "gate" }] },
        { "input": "slow", "delay_ms": 600_000, "text": "Late" },
        { "text": "Done" },
    ]);
    let line = "echo began >>effects; for i in $(seq 1200); do [ -e open ] && break; sleep 0.2; done; \
        echo ended >>effects";
    let gate = json!({ "description": "Waits.", "run": ["sh", "-c", line], "pre_approved": true });
    Sandbox::scripted("tools: [gate]", replies).project(json!({ "commands": { "gate": gate } }))
}

fn active_runs(workers: &[Running]) -> usize {
    let active = |worker| {
        let metrics = ask_worker(worker, "/metrics");
        let count =
            metrics.lines().find_map(|line| line.strip_prefix("llm_do_worker_runs_active "));
        count.unwrap().parse::<usize>().unwrap()
    };
    sleep(Duration::from_millis(200));
    workers.iter().map(active).sum()
}

#[test]
fn a_call_outlasts_an_outage_of_temporal() {
    let mut services = Services::start();
    let sandbox = services.join(gated_project(), "outage").env("LLM_DO_FLEET_TIMEOUT_S", "8");
    // With one slot each, the next attempt goes to the other worker.
    let workers = [(); 2].map(|()| worker(&sandbox, &["--max-runs", "1"]));
    let sender = Running::start(&mut sandbox.command(&["run", ".", "gate", "--fleet"]));
    eventually(|| sandbox.read("effects")).unwrap();
    services.temporal = None;
    // The SDK cancels an activity five seconds after its heartbeat has timed out.
    sleep(Duration::from_secs(16));
    services.time_out_the_first_attempt();
    services.start_temporal();
    eventually(|| (active_runs(&workers) == 2 || sandbox.stored_runs().len() > 1).then_some(()))
        .unwrap();
    // The next attempt gets the time to take the run over, which it must not do.
    sleep(Duration::from_secs(3));
    sandbox.write("open", "");
    assert_eq!(sender.finish().exits(0).stdout, "Done\n");
    assert_eq!(sandbox.effects(), ["began", "ended"]);
    assert_eq!(sandbox.stored_runs().len(), 1);
}

#[test]
fn a_workflow_that_is_ended_in_temporal_stops_its_call() {
    let services = Services::start();
    let sandbox = services.join(gated_project(), "ended");
    let workers = [worker(&sandbox, &[])];
    let task = sandbox.llm_do(&["run", ".", "gate", "--fleet", "--detach"]).exits(0).stdout;
    eventually(|| sandbox.read("effects")).unwrap();
    services.ask_temporal(&["workflow", "terminate", "-w", &format!("llm-do-{}", task.trim())]);
    eventually(|| (active_runs(&workers) == 0).then_some(())).unwrap();
    assert_eq!(sandbox.effects(), ["began"]);
}

#[test]
fn a_sender_keeps_to_its_long_polls_and_still_collects_quick_rows() {
    let services = Services::start();
    let rows = format!("input\n{}{}gate\n", "slow\n".repeat(120), "quick\n".repeat(4));
    let sandbox = services.join(gated_project(), "polls").file("rows.csv", rows);
    let _worker = worker(&sandbox, &["--max-runs", "130"]);
    let _batch = Running::start(sandbox.command(&BATCH).args(["-j", "121"]));
    // The last row is sent only once the quick ones have been collected.
    eventually(|| sandbox.read("effects")).unwrap();
    let polls = services.long_polls();
    // Temporal may still count a poll that the sender has just dropped. There are 121 tasks.
    assert!((1..=105).contains(&polls), "{polls}");
}

#[test]
fn a_batch_gives_up_on_a_store_that_stays_down_and_attaches_again() {
    let mut services = Services::start();
    let sandbox =
        services.join(gated_project(), "lost").file("rows.csv", "input\none\ntwo\nthree\n");
    let batch = Running::start(sandbox.command(&BATCH).args(["-j", "2"]));
    let is_sent = || {
        sleep(Duration::from_millis(200));
        (services.ask_temporal(&["workflow", "count"])?["count"] == "2").then_some(())
    };
    eventually(is_sent).unwrap();
    services.store = None;
    let ended = batch.finish().says("the store has not answered for two minutes");
    assert_ne!(ended.code, Some(0));

    services.start_store();
    let _worker = worker(&sandbox, &[]);
    sandbox.llm_do(&BATCH).exits(0).says("3 of 3 rows completed");
    assert_eq!(sandbox.stored_runs().len(), 3);
}
