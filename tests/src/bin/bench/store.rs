//! Costs that must not grow with the number of stored runs, or with a served conversation's length.

use std::{
    fs,
    time::{Duration, Instant},
};

use llm_do_tests::{
    dialects::{Dialect, Say},
    sandbox::Sandbox,
    served::{Served, output_text},
};
use serde_json::{Value, json};

use crate::{
    measure::{Cost, measure, side_by_side},
    work::END,
};

const WAITING_RUNS: usize = 10;
const ROUNDS: usize = 31;

/// A store of real runs. The oldest wait for an approval, so finding them by age would be slow.
pub fn store_of(runs: usize) -> Sandbox {
    let write = json!({ "tool": "write_file", "args": { "path": "note", "content": "text" } });
    let replies = json!([{ "input": "Write", "calls": [write] }, { "text": END }]);
    let sandbox = Sandbox::scripted("tools: [write_file]", replies);
    for _ in 0..WAITING_RUNS {
        sandbox.llm_do(&["run", "main.agent", "Write"]).exits(4);
    }
    let served = Served::start(&sandbox, &["main.agent"]);
    for number in WAITING_RUNS..runs {
        served.respond(json!({ "model": "main", "input": format!("Row {number}") }));
    }
    drop(served);
    // The first query builds the index.
    list_newest(&sandbox);
    sandbox
}

fn command(sandbox: &Sandbox, args: &[&str], expected: &str) -> Cost {
    measure(sandbox, &mut sandbox.command(args), expected)
}

fn start(sandbox: &Sandbox) -> Cost {
    command(sandbox, &["run", "main.agent", "Go"], END)
}

fn list_newest(sandbox: &Sandbox) -> Cost {
    command(sandbox, &["runs", "list", "-n", "20"], "completed")
}

fn list_waiting(sandbox: &Sandbox) -> Cost {
    command(sandbox, &["runs", "list", "--waiting"], "write_file")
}

fn resume_last(sandbox: &Sandbox) -> Cost {
    start(sandbox);
    command(sandbox, &["resume", "last", "More"], END)
}

fn delete(sandbox: &Sandbox) -> Cost {
    start(sandbox);
    let newest = sandbox.runs_with(&["-n", "1"]).remove(0);
    let id = newest["run_id"].as_str().unwrap();
    let cost = command(sandbox, &["runs", "rm", id], "removed 1 run");
    assert!(!sandbox.journal_path(id).exists());
    cost
}

fn search(sandbox: &Sandbox) -> Cost {
    command(sandbox, &["runs", "list", "--search", "write"], "Write")
}

fn rebuild_index(sandbox: &Sandbox) -> Cost {
    fs::remove_dir_all(sandbox.path("../home/runs/index")).unwrap();
    list_newest(sandbox)
}

pub fn many_runs() {
    let (few, many) = (store_of(1000), store_of(100_000));
    println!("| Stored runs | 1,000 | 100,000 | Ratio |\n|---|---|---|---|");
    let row = |name: &str, rounds: usize, work: fn(&Sandbox) -> Cost| {
        let [few, many] = side_by_side(rounds, [&|| work(&few), &|| work(&many)]).map(Cost::ms);
        println!("| {name} | {few:.1} ms | {many:.1} ms | {:.2} |", many / few);
    };
    row("Building the index", 3, rebuild_index);
    row("`runs list -n 20`", ROUNDS, list_newest);
    row("`runs list --waiting`", ROUNDS, list_waiting);
    row("`resume last`", ROUNDS, resume_last);
    row("`runs rm`", ROUNDS, delete);
    row("Starting a run", ROUNDS, start);
    row("`runs list --search`", ROUNDS, search);
    println!();
}

pub fn long_conversation() {
    const TURNS: usize = 1020;
    let reply = format!("{}{END}", "word ".repeat(100));
    let model = Dialect::Chat.serve(8000, move |_| Say::text(&reply));
    let sandbox = Dialect::Chat.sandbox("context_window: 8000", &model);
    let served = Served::start(&sandbox, &["main.agent"]);
    let (mut previous, mut times) = (Value::Null, Vec::new());
    for turn in 0..TURNS {
        let input = format!("Turn {turn}: {}", "word ".repeat(100));
        let started = Instant::now();
        let response = served
            .respond(json!({ "model": "main", "input": input, "previous_response_id": previous }));
        times.push(started.elapsed());
        assert!(output_text(&response).ends_with(END), "{response}");
        previous = response["id"].clone();
    }
    // Forty turns take in at least one compaction.
    let [early, late] = [50, 1000].map(|turn| {
        times[turn - 20..turn + 20].iter().sum::<Duration>().as_secs_f64() * 1000.0 / 40.0
    });
    println!(
        "| A served conversation | Around turn 50 | Around turn 1,000 | Ratio |\n|---|---|---|---|"
    );
    println!("| Time a turn | {early:.2} ms | {late:.2} ms | {:.2} |\n", late / early);
}
