//! The server under load. Its memory is read from /proc.

use std::time::Instant;

use llm_do_tests::{
    chat,
    sandbox::Sandbox,
    served::{Served, reply},
    server::Response,
};

use crate::work::END;

const STREAMS: usize = 1000;
const WORDS: usize = 50;
const REQUEST: &str = r#"{"model": "main", "input": "Go", "stream": true}"#;

fn is_whole(stream: &str, deltas: usize) -> bool {
    stream.matches("event: response.output_text.delta").count() == deltas
        && stream.contains("event: response.completed")
}

pub fn all() {
    let slow = (0..WORDS)
        .fold(Response::stream(), |reply, _| reply.event(chat::content("word ")).pause_ms(100));
    let model = chat::replying([slow.event(chat::finish("stop")).done()]);
    let sandbox = Sandbox::served("", &model);
    let (served, started) = (Served::start(&sandbox, &["main.agent"]), Instant::now());
    let streams: Vec<_> = (0..STREAMS).map(|_| served.send("/v1/responses", REQUEST)).collect();
    let all_at_once = format!("llm_do_runs_active {STREAMS}\n");
    llm_do_tests::process::eventually(|| {
        reply(served.send("/metrics", "")).contains(&all_at_once).then_some(())
    })
    .unwrap();
    let whole = streams
        .into_iter()
        .filter_map(|stream| is_whole(&reply(stream), WORDS).then_some(()))
        .count();
    println!("| Streams at once, 5 s each | Whole | Time | Peak memory |\n|---|---|---|---|");
    println!(
        "| 1,000 | {whole} | {:.1} s | {:.0} MiB |\n",
        started.elapsed().as_secs_f64(),
        served.mib("VmHWM")
    );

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
