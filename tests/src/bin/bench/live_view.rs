//! What the rich display costs.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use llm_do_tests::{sandbox::Sandbox, terminal::Terminal};
use serde_json::json;

use crate::{
    measure::{Cost, median, side_by_side},
    work::{self, END},
};

const IDLE: Duration = Duration::from_secs(10);

fn timed(work: impl FnOnce()) -> Cost {
    let started = Instant::now();
    work();
    Cost { time: started.elapsed(), peak_mib: 0.0 }
}

fn waiting(children: usize) -> (Sandbox, Terminal) {
    let calls =
        json!([{ "tool": "idle", "args": { "input": "$item" }, "each": vec!["task"; children] }]);
    let replies = json!([{ "agent": "main", "calls": calls }, { "delay_ms": 600_000 }]);
    let sandbox = Sandbox::scripted("toolsets: [idle]", replies).agent("idle", "");
    let terminal = Terminal::start(&sandbox.run_command(&["--max-concurrency", "1000"]), 40, 120);
    terminal.wait_for(&format!("step={children}"));
    (sandbox, terminal)
}

/// The time that all of a process's threads have spent on a core. Linux only.
fn cpu_time(process_id: u32) -> Duration {
    let of_thread = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Duration::from_nanos(
        fs::read_dir(format!("/proc/{process_id}/task"))
            .unwrap()
            .flatten()
            .filter_map(of_thread)
            .sum(),
    )
}

pub fn all() {
    println!("| On a terminal | Plain | Rich | Ratio |\n|---|---|---|---|");
    for (name, count) in [("20,000", 20_000), ("200,000", 200_000)] {
        let work = work::deltas(count);
        let once = |display| {
            timed(|| {
                let mut terminal =
                    Terminal::start(&work.sandbox.run_command(&["--display", display]), 24, 80);
                assert!(terminal.finish() == 0 && terminal.output().contains(END));
            })
        };
        let [plain, rich] = side_by_side(15, [&|| once("plain"), &|| once("rich")]);
        println!(
            "| {name} deltas | {:.0} ms | {:.0} ms | {:.2} |",
            plain.ms(),
            rich.ms(),
            rich.ms() / plain.ms()
        );
    }

    println!(
        "\n| Rich, while agents wait | Share of a core | From Ctrl-C to the exit |\n|---|---|---|"
    );
    for (name, children) in [("1 step", 1), ("1,000 steps", 1000)] {
        let (_sandbox, terminal) = waiting(children);
        let before = cpu_time(terminal.process_id());
        sleep(IDLE);
        let share = (cpu_time(terminal.process_id()) - before).as_secs_f64() / IDLE.as_secs_f64();
        let interrupt = |_| {
            let (_sandbox, mut terminal) = waiting(children);
            timed(|| {
                terminal.press("\x03");
                assert_eq!(terminal.finish(), 130);
            })
        };
        println!(
            "| {name} | {:.2}% | {:.0} ms |",
            share * 100.0,
            median((0..5).map(interrupt).collect()).ms()
        );
    }
    println!();
}
