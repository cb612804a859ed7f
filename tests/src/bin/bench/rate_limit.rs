//! Many calls against a provider that allows few.

use std::time::Instant;

use llm_do_tests::throttled;
use serde_json::json;

const CALLS: usize = 300;
const A_SECOND: u64 = 10;

pub fn all() {
    // The first ten need not wait, so the last ten can go after 29 seconds.
    let least_seconds = (CALLS as u64 / A_SECOND - 1) as f64;
    println!(
        "| {CALLS} calls, {A_SECOND} allowed a second | Succeeded | Requests | Ratio to the calls | Time | Ratio to the least possible |"
    );
    println!("|---|---|---|---|---|---|");
    for (name, limits) in [
        ("The limit is not stated", json!({})),
        ("`requests_per_minute: 600`", json!({ "requests_per_minute": A_SECOND * 60 })),
    ] {
        let server = throttled::server(A_SECOND);
        let sandbox =
            throttled::fanning_out(CALLS, &server, json!({ "providers": { "openai": limits } }));
        let started = Instant::now();
        let answers = sandbox.run(&["-q"]).exits(0).stdout;
        let (seconds, requests) = (started.elapsed().as_secs_f64(), server.requests().len());
        let succeeded = answers.lines().filter(|line| *line == throttled::ANSWER).count();
        println!(
            "| {name} | {succeeded} | {requests} | {:.2} | {seconds:.1} s | {:.2} |",
            requests as f64 / CALLS as f64,
            seconds / least_seconds
        );
    }
    println!();
}
