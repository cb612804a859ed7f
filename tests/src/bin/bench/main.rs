//! Times whole processes against one loopback server, checks that each did the work, and prints
//! medians and ratios. `scripts/bench` builds and runs it.

mod journal;
mod live_view;
mod measure;
mod python;
mod serving;
mod work;

use std::{
    process::Command,
    sync::{Arc, Mutex},
    time::Instant,
};

use llm_do_tests::{
    chat,
    dialects::{Dialect, Say},
    sandbox::Sandbox,
};
use serde_json::json;

use self::measure::{Cost, measure, median};

const ANSWER: &str = "The capital of France is Paris.";

fn one_answer() {
    let server = chat::replying([chat::text(ANSWER)]);
    let sandbox = Sandbox::served("", &server);
    sandbox.run(&[]).exits(0);
    let body = server.requests()[0].body.to_string();
    let mut curl = Command::new("curl");
    curl.args([
        "-sSN",
        "--noproxy",
        "*",
        "-H",
        "content-type: application/json",
        "-H",
        "authorization: Bearer x",
        "-d",
        &body,
    ]);
    curl.arg(format!("{}/v1/chat/completions", server.url()));
    // Turn about, so that both see the same machine.
    let pairs = (0..101).map(|_| {
        (
            measure(&sandbox, &mut sandbox.run_command(&[]), ANSWER),
            measure(&sandbox, &mut curl, "Paris."),
        )
    });
    let (ours, theirs): (Vec<_>, Vec<_>) = pairs.unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    println!("| One answer | Time | Peak memory | Time / curl's |\n|---|---|---|---|");
    println!(
        "| llm-do | {:.1} ms | {:.1} MiB | {:.2} |",
        ours.ms(),
        ours.peak_mib,
        ours.ms() / theirs.ms()
    );
    println!("| curl | {:.1} ms | {:.1} MiB | 1.00 |\n", theirs.ms(), theirs.peak_mib);
}

fn deltas(count: usize, flags: &[&str]) -> Cost {
    let work::Work { sandbox, _server } = work::deltas(count);
    let once = |_| measure(&sandbox, &mut sandbox.run_command(flags), "THE-END");
    median((0..9).map(once).collect())
}

fn streams() {
    println!(
        "| Display | 20,000 deltas | 200,000 deltas | Ratio (10 is linear) |\n|---|---|---|---|"
    );
    for flags in [&["plain"][..], &["plain", "-vv"], &["json"]] {
        let [few, many] =
            [20_000, 200_000].map(|count| deltas(count, &[&["--display"], flags].concat()));
        println!(
            "| `{}` | {:.0} ms | {:.0} ms | {:.1} |",
            flags.join(" "),
            few.ms(),
            many.ms(),
            many.ms() / few.ms()
        );
    }
    println!();
}

fn children() {
    const CHILDREN: usize = 200;
    const WAIT_MS: u64 = 200;
    let tasks: Vec<_> =
        (0..CHILDREN).map(|number| ("child", json!({ "input": number.to_string() }))).collect();
    let fan_out = chat::calls(&tasks);
    let server = chat::server(move |request| {
        match request.body["messages"].as_array().unwrap().as_slice() {
            [system, _] if system["content"] == "You are main." => fan_out.clone(),
            [_, _] => chat::text("Child").after_ms(WAIT_MS),
            messages => chat::text(&format!(
                "{}-ANSWERS",
                messages.iter().filter(|message| message["content"] == "Child").count()
            )),
        }
    });
    let sandbox = Sandbox::served("toolsets: [child]", &server).agent("child", "");
    let once = |_| {
        measure(
            &sandbox,
            &mut sandbox.run_command(&["--max-concurrency", "256"]),
            &format!("{CHILDREN}-ANSWERS"),
        )
    };
    let cost = median((0..9).map(once).collect());
    println!("| Fan-out | Time | Time / one wait |\n|---|---|---|");
    println!(
        "| {CHILDREN} children, {WAIT_MS} ms each | {:.0} ms | {:.2} |\n",
        cost.ms(),
        cost.ms() / WAIT_MS as f64
    );
}

fn loud_command() {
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

fn price_table() {
    let server = chat::replying([chat::text(ANSWER)]);
    let sandbox = Sandbox::served("", &server)
        .project(json!({ "providers": { "own": { "base_url": server.url() } } }));
    let sandbox = sandbox.env("XAI_BASE_URL", &server.url()).env("XAI_API_KEY", "x");
    let once = |model| measure(&sandbox, &mut sandbox.run_command(&["-m", model]), ANSWER);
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

fn long_run() {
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
        if arrivals.len() <= TURNS { Say::calls(&[read]) } else { Say::text("THE-END") }
    });
    let sandbox = Dialect::Chat
        .sandbox("toolsets: [filesystem_project_ro]\ncontext_window: 8000", &server)
        .file("long", "word ".repeat(400));
    measure(&sandbox, &mut sandbox.run_command(&["--max-turns", "1000"]), "THE-END");
    let arrivals = arrivals.lock().unwrap();
    // Forty turns take in several compactions.
    let [early, late] = [50, 500]
        .map(|turn| (arrivals[turn + 20] - arrivals[turn - 20]).as_secs_f64() * 1000.0 / 40.0);
    println!(
        "| A run that compacts | Around turn 50 | Around turn 500 | Ratio |\n|---|---|---|---|"
    );
    println!("| Time a turn | {early:.2} ms | {late:.2} ms | {:.2} |\n", late / early);
}

/// With names as arguments, it measures only those parts.
fn main() {
    // Memory is measured first, while this process is still small.
    let parts: [(&str, fn()); _] = [
        ("answer", one_answer),
        ("command", loud_command),
        ("journal", journal::all),
        ("prices", price_table),
        ("children", children),
        ("compaction", long_run),
        ("streams", streams),
        ("view", live_view::all),
        ("serve", serving::all),
        ("python", python::all),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names = parts.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}
