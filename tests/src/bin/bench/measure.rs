//! The time and memory of a whole process.

use std::{
    fmt,
    fs::File,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use llm_do_tests::sandbox::Sandbox;
use wait4::Wait4;

#[derive(Clone, Copy)]
pub struct Cost {
    pub time: Duration,
    pub peak_mib: f64,
}

impl Cost {
    pub fn ms(self) -> f64 {
        self.time.as_secs_f64() * 1000.0
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} ms, {:.1} MiB", self.ms(), self.peak_mib)
    }
}

/// Runs `command` with its output in a file, which must then hold `expected`.
pub fn measure(sandbox: &Sandbox, command: &mut Command, expected: &str) -> Cost {
    let output = File::create(sandbox.path("../output")).unwrap();
    command.stdin(Stdio::null()).stderr(output.try_clone().unwrap()).stdout(output);
    let started = Instant::now();
    let used = command.spawn().unwrap().wait4().unwrap();
    let time = started.elapsed();
    // In another process: a child's peak counts what its parent held when it began.
    let found = Command::new("grep")
        .args(["-qF", expected])
        .arg(sandbox.path("../output"))
        .status()
        .unwrap();
    assert!(used.status.success() && found.success(), "{command:?} did not do the work");
    Cost { time, peak_mib: used.rusage.maxrss as f64 / f64::from(1 << 20) }
}

pub fn median(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by_key(|cost| cost.time);
    let peak_mib = costs.iter().map(|cost| cost.peak_mib).fold(0.0, f64::max);
    Cost { peak_mib, ..costs[costs.len() / 2] }
}

/// The median of each, taken turn about so that all see the same machine.
pub fn side_by_side<const N: usize>(rounds: usize, each: [&dyn Fn() -> Cost; N]) -> [Cost; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| each.map(|once| once())).collect();
    std::array::from_fn(|at| median(rounds.iter().map(|round| round[at]).collect()))
}
