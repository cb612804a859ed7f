//! The server under load. Its memory is read from /proc.

use std::time::Instant;

use llm_do_tests::{
    chat,
    process::eventually,
    sandbox::Sandbox,
    served::{Served, reply},
    server::{Response, Server},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::work::END;

const MAX_FILES: u64 = 65_536;
const SPARE_FILES: usize = 50;
/// After a reply's first word, so that the last stream has begun before the first ends.
const PAUSE_MS: u64 = 20_000;
const WORDS: usize = 50;
const REQUEST: &str = r#"{"model": "main", "input": "Go", "stream": true}"#;

fn is_whole(stream: &str, deltas: usize) -> bool {
    stream.matches("event: response.output_text.delta").count() == deltas
        && stream.contains("event: response.completed")
}

/// Prints a row for `wanted` streams that are all open at one moment, or for as many as may have files.
fn at_once(wanted: usize, is_stored: bool, file_limit: usize) {
    // The server has a socket to the client, one to the model, and a journal.
    let count = wanted.min((file_limit - SPARE_FILES) / if is_stored { 3 } else { 2 });
    let word = |reply: Response| reply.event(chat::content("word "));
    let slow = (1..WORDS)
        .fold(word(Response::stream()).pause_ms(PAUSE_MS), |reply, _| word(reply).pause_ms(100));
    let slow = slow.event(chat::finish("stop")).done();
    let model = Server::lean(move |_| slow.clone());
    let sandbox = Sandbox::served("", &model);
    let served = Served::start(&sandbox, &["main.agent", "--max-runs", &wanted.to_string()]);
    let request =
        json!({ "model": "main", "input": "Go", "stream": true, "store": is_stored }).to_string();
    let streams: Vec<_> = (0..count).map(|_| served.send("/v1/responses", &request)).collect();
    let all_at_once = format!("llm_do_runs_active {count}\n");
    eventually(|| reply(served.send("/metrics", "")).contains(&all_at_once).then_some(())).unwrap();
    let whole = streams.into_iter().map(reply).filter(|stream| is_whole(stream, WORDS)).count();
    println!("| {count} | {is_stored} | {whole} | {:.0} MiB |", served.mib("VmHWM"));
}

pub fn all() {
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(MAX_FILES).min(MAX_FILES);
    setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum: Some(limit) }).unwrap();
    println!("| Streams at once | `store` | Whole | Peak memory |\n|---|---|---|---|");
    for (count, is_stored) in [(1000, true), (5000, true), (10_000, false)] {
        at_once(count, is_stored, limit as usize);
    }
    println!();

    let model = chat::replying([chat::text(END)]);
    let sandbox = Sandbox::served("", &model);
    let served = Served::start(&sandbox, &["main.agent"]);
    let after = |requests: usize| {
        (0..requests)
            .for_each(|_| assert!(is_whole(&reply(served.send("/v1/responses", REQUEST)), 1)));
        served.mib("VmRSS")
    };
    let (early, started) = (after(1000), Instant::now());
    let (late, each_ms) = (after(9000), started.elapsed().as_secs_f64() / 9.0);
    println!(
        "| Requests in a row | Time each | Memory after 1,000 | After 10,000 | Ratio |\n|---|---|---|---|---|"
    );
    println!(
        "| 10,000 | {each_ms:.2} ms | {early:.1} MiB | {late:.1} MiB | {:.2} |\n",
        late / early
    );
}
