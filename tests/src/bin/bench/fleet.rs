//! What more workers gain, and what one run costs on a fleet.

use std::time::Instant;

use llm_do_tests::{
    fleet::{Services, ask_worker, worker},
    process::Running,
    sandbox::Sandbox,
};
use serde_json::json;

use crate::{
    measure::{Cost, measure, side_by_side},
    work::END,
};

const ROWS: usize = 96;

fn project(replies: serde_json::Value) -> Sandbox {
    let note = json!({ "description": "Acts.", "run": ["true"], "pre_approved": true });
    Sandbox::scripted("tools: [note]", replies)
        .project(json!({ "commands": { "note": note } }))
        .file("rows.csv", format!("input\n{}", "row\n".repeat(ROWS)))
}

fn seconds_of_batch(sandbox: &Sandbox) -> f64 {
    let started = Instant::now();
    sandbox.llm_do(&["batch", ".", "rows.csv", "-o", "out.jsonl", "-j", "32", "--fleet"]).exits(0);
    assert!(
        sandbox.json_lines("out.jsonl").iter().filter(|row| row["output"] == END).count() == ROWS
    );
    started.elapsed().as_secs_f64()
}

fn store_requests(worker: &Running) -> f64 {
    let metrics = ask_worker(worker, "/metrics");
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("llm_do_worker_store_requests_total ")?.parse().ok())
        .unwrap()
}

pub fn all() {
    let services = Services::start();
    let [one, four] = [1, 4].map(|count| {
        let sandbox = services
            .join(project(json!([{ "delay_ms": 2000, "text": END }])), &format!("scale-{count}"));
        let _workers: Vec<_> = (0..count).map(|_| worker(&sandbox, &["--max-runs", "4"])).collect();
        seconds_of_batch(&sandbox)
    });
    println!(
        "| {ROWS} rows, 2 s a reply, 4 runs a worker | One worker | Four | Ratio |\n|---|---|---|---|"
    );
    println!("| Time | {one:.1} s | {four:.1} s | {:.2} |\n", one / four);

    println!(
        "| A run | On one machine | On the fleet | The worker's store requests | Events in Temporal's history |\n|---|---|---|---|---|"
    );
    let with_a_call = json!([{ "turn": 1, "calls": [{ "tool": "note" }] }, { "text": END }]);
    for (name, replies) in [
        ("One reply", json!([{ "text": END }])),
        ("Two replies and a call with side effects", with_a_call),
    ] {
        let (local, remote) = (
            project(replies.clone()),
            services.join(project(replies), &format!("cost-{}", name.len())),
        );
        let worker = worker(&remote, &[]);
        let run = |sandbox: &Sandbox, more: &[&str]| {
            measure(sandbox, sandbox.command(&["run", ".", "Go"]).args(more), END)
        };
        let [here, there] =
            side_by_side(15, [&|| run(&local, &[]), &|| run(&remote, &["--fleet"])]).map(Cost::ms);
        let before = store_requests(&worker);
        seconds_of_batch(&remote);
        let requests = (store_requests(&worker) - before) / ROWS as f64;
        let id = remote.json_lines("out.jsonl")[0]["run_id"].as_str().unwrap().to_owned();
        let history =
            services.ask_temporal(&["workflow", "show", "-w", &format!("llm-do-{id}")]).unwrap();
        println!(
            "| {name} | {here:.0} ms | {there:.0} ms | {requests:.1} | {} |",
            history["events"].as_array().unwrap().len()
        );
    }
    println!();
}
