//! What the test prints: its progress, the failures, and how often each thing took effect.

use std::{collections::BTreeMap, process::ExitCode, time::Instant};

use crate::fault::{Fault, Promise};

/// Of each promise's failures, here and on the fleet, so many are printed whole.
const SHOWN_WHOLE: usize = 2;
const PROGRESS_EVERY: u64 = 200;

pub struct Outcome {
    pub seed: u64,
    pub is_on_fleet: bool,
    pub fault: Option<Fault>,
    pub transcript: String,
    pub counts: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Count {
    here: u64,
    on_fleet: u64,
}

pub struct Report {
    started: Instant,
    planned: u64,
    done: u64,
    counts: BTreeMap<String, Count>,
    /// By the promise, and whether they were on the fleet.
    failures: BTreeMap<(Promise, bool), usize>,
}

impl Report {
    pub fn new(planned: u64) -> Self {
        Self {
            started: Instant::now(),
            planned,
            done: 0,
            counts: BTreeMap::new(),
            failures: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, outcome: Outcome) {
        let Outcome { seed, is_on_fleet, fault, transcript, counts } = outcome;
        for (name, times) in counts {
            let count = self.counts.entry(name).or_default();
            if is_on_fleet {
                count.on_fleet += times;
            } else {
                count.here += times;
            }
        }
        if let Some(Fault { promise, detail }) = fault {
            let failures = self.failures.entry((promise, is_on_fleet)).or_default();
            *failures += 1;
            if *failures <= SHOWN_WHOLE {
                println!("\n==== seed {seed}\n{transcript}");
            }
            let replay = format!("scripts/order-test 1 {} {seed}", u8::from(is_on_fleet));
            println!("FAILED {promise:?}: {detail}; to replay it: {replay}");
        }
        self.done += 1;
        if self.done.is_multiple_of(PROGRESS_EVERY) {
            println!("{} of {} in {} s", self.done, self.planned, self.started.elapsed().as_secs());
        }
    }

    pub fn finish(self) -> ExitCode {
        println!("\n{:<52} {:>6} {:>6}", "What took effect", "here", "fleet");
        for (name, Count { here, on_fleet }) in &self.counts {
            println!("{name:<52} {here:>6} {on_fleet:>6}");
        }
        println!();
        for (&(promise, is_on_fleet), count) in &self.failures {
            println!(
                "{count} broke {promise:?} {}",
                if is_on_fleet { "on the fleet" } else { "here" }
            );
        }
        let failed: usize = self.failures.values().sum();
        println!(
            "{} sequences in {} s, {failed} failed",
            self.done,
            self.started.elapsed().as_secs()
        );
        if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
