//! Kills the real binary 50 times at seeded random moments, resumes after each, and checks that
//! every run comes to its answer with no side effect and no finished request repeated. Then it does
//! the same to batches.
//! `scripts/kill-test [SEED]` builds and runs it.

use std::{
    thread,
    time::{Duration, Instant},
};

use llm_do_tests::{
    journal::{ANSWER, EFFECTS, agent_events, three_deep},
    process::{Running, Signal},
    sandbox::Sandbox,
};
use serde_json::json;

const KILLS: u32 = 50;
const MAX_ATTEMPTS: u32 = 1000;
const DELAY_MS: u64 = 15;

fn replies(sandbox: &Sandbox) -> usize {
    let of_run = |run: &serde_json::Value| {
        agent_events(&sandbox.journal(run["run_id"].as_str().unwrap()), "model_replied").len()
    };
    sandbox.stored_runs().iter().map(of_run).sum()
}

fn main() {
    let seed =
        std::env::args().nth(1).map_or(1, |seed| seed.parse().expect("the seed is a number"));
    kill_runs(seed);
    kill_batches(seed);
}

/// Each row notes its own name with a command, and then answers with it.
fn batch_of(rows: usize) -> Sandbox {
    let note = json!({ "tool": "shell", "args": { "command": "$input" } });
    let replies = json!([{ "turn": 1, "calls": [note], "delay_ms": DELAY_MS }, { "text": "$input", "delay_ms": DELAY_MS }]);
    let data: String = (0..rows).map(|row| format!("echo {row:02} >> effects\n")).collect();
    Sandbox::scripted("toolsets: [shell]", replies).file("rows.csv", format!("input\n{data}"))
}

fn kill_batches(seed: u64) {
    const ROWS: usize = 16;
    let words = ["batch", "main.agent", "rows.csv", "-o", "out.jsonl", "-j", "4", "--approve-all"];
    let (mut random, started) = (fastrand::Rng::with_seed(seed), Instant::now());
    batch_of(ROWS).llm_do(&words).exits(0);
    let (span, mut kills, mut batches, mut sandbox) = (started.elapsed(), 0, 0, batch_of(ROWS));
    for _ in 0..MAX_ATTEMPTS {
        let running = Running::start(&mut sandbox.command(&words));
        if kills < KILLS {
            thread::sleep(span.mul_f64(0.6 * random.f64()));
            running.signal(Signal::KILL);
        }
        let finished = running.finish();
        if finished.code.is_none() {
            kills += 1;
            continue;
        }
        finished.exits(0);
        let (rows, effects) = (sandbox.json_lines("out.jsonl"), sandbox.effects());
        let expected = (0..ROWS).map(|row| json!(format!("echo {row:02} >> effects")));
        assert!(rows.iter().map(|row| row["output"].clone()).eq(expected), "{rows:?}");
        assert!(effects.is_sorted_by(|a, b| a < b), "an effect was repeated: {effects:?}");
        assert_eq!(replies(&sandbox), 2 * ROWS, "a finished request was repeated");
        (batches, sandbox) = (batches + 1, batch_of(ROWS));
        if kills == KILLS {
            return println!(
                "{kills} kills in {batches} batches, seed {seed}: every row once and in order, nothing repeated"
            );
        }
    }
    panic!("only {kills} kills landed");
}

fn kill_runs(seed: u64) {
    let (mut random, whole) = (fastrand::Rng::with_seed(seed), three_deep(DELAY_MS));
    let span_ms = whole.json(&["--approve-all"]).exits(0).last()["duration_ms"].as_u64().unwrap();

    let (mut kills, mut runs, mut unknown, mut sandbox) = (0, 0, 0, three_deep(DELAY_MS));
    for _ in 0..MAX_ATTEMPTS {
        let mut command = match sandbox.stored_runs().first() {
            Some(newest) => sandbox.command(&["resume", newest["run_id"].as_str().unwrap()]),
            None => sandbox.run_command(&["--approve-all"]),
        };
        let running = Running::start(&mut command);
        if kills < KILLS {
            thread::sleep(Duration::from_micros(random.u64(..span_ms * 600)));
            running.signal(Signal::KILL);
        }
        let finished = running.finish();
        unknown += finished.stderr.matches("outcome is unknown").count();
        if finished.code.is_none() {
            kills += 1;
            continue;
        }
        assert_eq!(finished.exits(0).stdout.trim(), ANSWER);
        let effects = sandbox.effects();
        assert!(effects.is_sorted_by(|a, b| a < b), "an effect was repeated: {effects:?}");
        assert!(effects.iter().all(|effect| EFFECTS.contains(&effect.as_str())));
        assert_eq!(replies(&sandbox), replies(&whole), "a finished request was repeated");
        (runs, sandbox) = (runs + 1, three_deep(DELAY_MS));
        if kills == KILLS {
            return println!(
                "{kills} kills in {runs} runs, seed {seed}: all answered, nothing repeated, {unknown} outcomes unknown"
            );
        }
    }
    panic!("only {kills} kills landed");
}
