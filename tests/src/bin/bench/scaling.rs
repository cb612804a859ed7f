//! Costs that must not grow: with a command's output, the price table, or a run's length.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use llm_do_tests::{
    chat,
    dialects::{Dialect, Say},
    sandbox::Sandbox,
};
use serde_json::json;

use crate::{
    measure::{measure, median},
    work::END,
};

pub fn loud_command() {
    let printing = |bytes: u64| {
        let call = json!({ "tool": "shell", "args": { "command": format!("yes | head -c {bytes}"), "timeout": 600 } });
        let replies = json!([{ "turn": 1, "calls": [call] }, { "match": r#""exit_code":0,"truncated":true"#, "text": "DRAINED" }]);
        let sandbox = Sandbox::scripted("toolsets: [shell]", replies);
        median(
            (0..3)
                .map(|_| {
                    measure(
                        &sandbox,
                        &mut sandbox.run_command(&["--approve-all", "--display", "json"]),
                        "DRAINED",
                    )
                })
                .collect(),
        )
    };
    let (little, much) = (printing(1 << 20), printing(1 << 30));
    println!("| A command prints | Time | Peak memory | Ratio |\n|---|---|---|---|");
    for (size, cost) in [("1 MiB", little), ("1 GiB", much)] {
        println!(
            "| {size} | {:.0} ms | {:.1} MiB | {:.2} |",
            cost.ms(),
            cost.peak_mib,
            cost.peak_mib / little.peak_mib
        );
    }
    println!();
}

pub fn price_table() {
    let server = chat::replying([chat::text(END)]);
    let sandbox = Sandbox::served("", &server)
        .project(json!({ "providers": { "own": { "base_url": server.url() } } }));
    let sandbox = sandbox.env("XAI_BASE_URL", &server.url()).env("XAI_API_KEY", "x");
    let once = |model| measure(&sandbox, &mut sandbox.run_command(&["-m", model]), END);
    // A project's own provider is never looked up, and xAI's rows are the last.
    let (with, without): (Vec<_>, Vec<_>) =
        (0..101).map(|_| (once("xai:grok-4"), once("own:model"))).unzip();
    let (with, without) = (median(with), median(without));
    println!("| One answer | With the price table | Without | Ratio |\n|---|---|---|---|");
    println!(
        "| Time | {:.1} ms | {:.1} ms | {:.2} |\n",
        with.ms(),
        without.ms(),
        with.ms() / without.ms()
    );
}

pub fn long_run() {
    const TURNS: usize = 520;
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    let server = Dialect::Chat.serve(8000, move |request| {
        if request.body["tools"].is_null() {
            return Say::text("The story so far.");
        }
        let mut arrivals = noted.lock().unwrap();
        arrivals.push(Instant::now());
        let read =
            ("read_file", json!({ "path": "long", "offset": arrivals.len(), "max_chars": 1000 }));
        if arrivals.len() <= TURNS { Say::calls(&[read]) } else { Say::text(END) }
    });
    let sandbox = Dialect::Chat
        .sandbox("toolsets: [filesystem_project_ro]\ncontext_window: 8000", &server)
        .file("long", "word ".repeat(400));
    measure(&sandbox, &mut sandbox.run_command(&["--max-turns", "1000"]), END);
    let arrivals = arrivals.lock().unwrap();
    // Forty turns take in several compactions.
    let [early, late] = [50, 500]
        .map(|turn| (arrivals[turn + 20] - arrivals[turn - 20]).as_secs_f64() * 1000.0 / 40.0);
    println!(
        "| A run that compacts | Around turn 50 | Around turn 500 | Ratio |\n|---|---|---|---|"
    );
    println!("| Time a turn | {early:.2} ms | {late:.2} ms | {:.2} |\n", late / early);
}
