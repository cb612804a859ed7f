//! Kills the real binary 50 times at seeded random moments, resumes after each, and checks that
//! every run comes to its answer with no side effect and no finished request repeated.
//! `scripts/kill-test [SEED]` builds and runs it.

use std::{thread, time::Duration};

use llm_do_tests::{
    journal::{ANSWER, EFFECTS, agent_events, three_deep},
    process::{Running, Signal},
    sandbox::Sandbox,
};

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
