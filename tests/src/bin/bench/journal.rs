//! What keeping, listing and replaying runs costs.

use std::fs;

use llm_do_tests::sandbox::Sandbox;
use serde_json::json;

use crate::{
    measure::{measure, median, side_by_side},
    work::{self, END},
};

const LISTED_RUNS: usize = 10_000;

pub fn all() {
    println!(
        "| Work | With the journal | Without | Ratio | Journal's size | At ten times the work |\n|---|---|---|---|---|---|"
    );
    overhead("20,000 deltas", work::deltas, 20_000);
    overhead("40 read-only turns", work::tool_turns, 40);
    println!();
    listing();
}

fn journal_bytes(sandbox: &Sandbox) -> f64 {
    sandbox
        .journal_path(sandbox.stored_runs()[0]["run_id"].as_str().unwrap())
        .metadata()
        .unwrap()
        .len() as f64
}

fn overhead(name: &str, work: fn(usize) -> work::Work, size: usize) {
    let (small, large) = (work(size), work(10 * size));
    let once = |work: &work::Work, more: &[&str]| {
        let flags = [&["--display", "plain", "-vv", "--max-turns", "1000"], more].concat();
        measure(&work.sandbox, &mut work.sandbox.run_command(&flags), END)
    };
    let [with, without] =
        side_by_side(61, [&|| once(&small, &[]), &|| once(&small, &["--no-journal"])]);
    once(&large, &[]);
    let (bytes, more_bytes) = (journal_bytes(&small.sandbox), journal_bytes(&large.sandbox));
    println!(
        "| {name} | {:.1} ms | {:.1} ms | {:.2} | {:.0} KiB | × {:.1} |",
        with.ms(),
        without.ms(),
        with.ms() / without.ms(),
        bytes / 1024.0,
        more_bytes / bytes
    );
}

fn listing() {
    let of_size = |words: usize| {
        let sandbox = Sandbox::scripted("", json!([{ "text": "word ".repeat(words) }]));
        measure(&sandbox, &mut sandbox.run_command(&[]), "word");
        let (bytes, id) = (journal_bytes(&sandbox), sandbox.stored_runs()[0]["run_id"].clone());
        // Links, so that the large case does not take gigabytes.
        for number in 1..LISTED_RUNS {
            fs::hard_link(
                sandbox.journal_path(id.as_str().unwrap()),
                sandbox.journal_path(&number.to_string()),
            )
            .unwrap();
        }
        let once = |_| measure(&sandbox, &mut sandbox.command(&["runs", "list"]), "completed");
        (bytes / 1024.0, median((0..5).map(once).collect()))
    };
    let (small, large) = (of_size(2000), of_size(200_000));
    println!("| `runs list` of 10,000 journals | Time | Ratio |\n|---|---|---|");
    for (kib, cost) in [small, large] {
        println!("| {kib:.0} KiB each | {:.0} ms | {:.2} |", cost.ms(), cost.ms() / small.1.ms());
    }
    println!();
}

pub fn replaying() {
    let of_turns = |turns: usize| {
        let call = json!({ "tool": "list_files" });
        let replies = json!([{ "turn": turns, "text": END }, { "text": "word ".repeat(1000), "calls": [call] }]);
        let sandbox = Sandbox::scripted("tools: [list_files]", replies);
        measure(
            &sandbox,
            &mut sandbox.run_command(&["--max-turns", "2000", "--max-repeats", "0"]),
            END,
        );
        measure(
            &sandbox,
            &mut sandbox.command(&["runs", "replay", "last", "--display", "json"]),
            END,
        )
    };
    let (few, many) = (of_turns(11), of_turns(1001));
    println!("| `runs replay` | Time | Peak memory | Ratio |\n|---|---|---|---|");
    for (events, cost) in [("10,000", few), ("1,000,000", many)] {
        println!(
            "| {events} events | {:.0} ms | {:.1} MiB | {:.2} |",
            cost.ms(),
            cost.peak_mib,
            cost.peak_mib / few.peak_mib
        );
    }
    println!();
}
