//! Evals and batches: their overhead, and their memory.

use llm_do_tests::{
    chat,
    sandbox::{Sandbox, python, repository},
    server::{Response, Server},
};
use serde_json::json;

use crate::{
    measure::{measure, side_by_side},
    work::END,
};

const CASES: usize = 1000;
const AT_ONCE: usize = 50;
const WAIT_MS: u64 = 100;

pub fn served(wait_ms: u64) -> (Sandbox, Server) {
    // With the fields that OpenAI's own client insists on.
    let chunks = [chat::content(END), chat::finish("stop"), chat::usage(10, 5)].map(|mut chunk| {
        let fields =
            json!({ "id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock" });
        chunk.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        chunk
    });
    let reply =
        chunks.into_iter().fold(Response::stream(), Response::event).done().after_ms(wait_ms);
    let server = Server::lean(move |_| reply.clone());
    (Sandbox::served("", &server), server)
}

pub fn rows(count: usize) -> String {
    (0..count).fold("input\n".into(), |text, row| text + &format!("case {row}\n"))
}

pub fn eval_file(cases: usize) -> String {
    let case = |case| format!("  - input: case {case}\n    expect:\n      - contains: {END}\n");
    format!("cases:\n{}", (0..cases).map(case).collect::<String>())
}

pub fn eval() {
    let (sandbox, _server) = served(WAIT_MS);
    let sandbox = sandbox.file("evals/all.yaml", eval_file(CASES)).file("rows.csv", rows(CASES));
    let (count, jobs, script) =
        (CASES.to_string(), AT_ONCE.to_string(), repository().join("tests/data/pydantic_eval.py"));
    let passed = format!("{CASES} passed");
    let costs = side_by_side(
        3,
        [
            &|| {
                measure(
                    &sandbox,
                    &mut sandbox.command(&["eval", "main.agent", "-j", &jobs]),
                    &passed,
                )
            },
            &|| {
                let _ = std::fs::remove_file(sandbox.path("out.csv"));
                let mut batch = sandbox.command(&[
                    "batch",
                    "main.agent",
                    "rows.csv",
                    "-o",
                    "out.csv",
                    "-j",
                    &jobs,
                ]);
                measure(&sandbox, &mut batch, &format!("{CASES} of {CASES} rows"))
            },
            &|| {
                measure(
                    &sandbox,
                    &mut sandbox.program(python(), &[script.to_str().unwrap(), &count, &jobs, END]),
                    &passed,
                )
            },
        ],
    );
    let floor_ms = (CASES / AT_ONCE) as f64 * WAIT_MS as f64;
    println!(
        "| 1,000 cases of 100 ms, 50 at once | Time | Peak memory | Time / the floor | Time / pydantic-evals' |\n|---|---|---|---|---|"
    );
    for (name, cost) in ["`llm-do eval`", "`llm-do batch`", "pydantic-evals"].into_iter().zip(costs)
    {
        let (ms, mib) = (cost.ms(), cost.peak_mib);
        println!(
            "| {name} | {:.2} s | {mib:.0} MiB | {:.2} | {:.3} |",
            ms / 1000.0,
            ms / floor_ms,
            ms / costs[2].ms()
        );
    }
    println!();
}

pub fn batch() {
    println!("| A batch, with no wait | Time | Peak memory | Ratio |\n|---|---|---|---|");
    let mut first = None;
    for (name, count) in [("10,000", 10_000), ("100,000", 100_000)] {
        let (sandbox, _server) = served(0);
        sandbox.write("rows.csv", rows(count));
        let mut batch =
            sandbox.command(&["batch", "main.agent", "rows.csv", "-o", "out.csv", "-j", "50"]);
        let cost = measure(&sandbox, &mut batch, &format!("{count} of {count} rows"));
        let ratio = cost.peak_mib / *first.get_or_insert(cost.peak_mib);
        println!(
            "| {name} rows | {:.1} s | {:.1} MiB | {ratio:.2} |",
            cost.ms() / 1000.0,
            cost.peak_mib
        );
    }
    println!();
}
