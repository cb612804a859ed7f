//! The local model against llama.cpp, on the same GGUF files and threads. `BENCH_MODELS` names
//! their folder, and `llama-bench` must be on the PATH.

use std::{fs, process::Command};

use llm_do_tests::sandbox::Sandbox;
use serde_json::Value;

const REPLY_TOKENS: u64 = 64;
const ROUNDS: usize = 3;

/// The prompt's tokens, and the milliseconds for each of those and for each that is generated.
fn ours(sandbox: &Sandbox) -> (u64, [f64; 2]) {
    let run = sandbox.json(&[]).exits(0);
    let at = |kind: &str| {
        run.lines.iter().find(|line| line["params"]["event"]["type"] == kind).unwrap()["params"]["timestamp"].as_f64().unwrap()
    };
    let [read, written] = ["input_tokens", "output_tokens"]
        .map(|field| run.events("usage")[0][field].as_u64().unwrap());
    assert_eq!(written, REPLY_TOKENS);
    (
        read,
        [
            (at("text_delta") - at("model_request")) / read as f64,
            (at("usage") - at("text_delta")) / (written - 1) as f64,
        ],
    )
}

/// It too generates behind a prompt of this length.
fn theirs(model: &str, prompt: u64) -> [f64; 2] {
    let threads = std::thread::available_parallelism().unwrap();
    [format!("-p {prompt} -n 0"), format!("-p 0 -n {REPLY_TOKENS} -d {prompt}")].map(|work| {
        let flags = format!("{work} -t {threads} -r 1 -o json");
        let output = Command::new("llama-bench")
            .args(["-m", model])
            .args(flags.split(' '))
            .output()
            .unwrap();
        1000.0
            / serde_json::from_slice::<Value>(&output.stdout).unwrap()[0]["avg_ts"]
                .as_f64()
                .unwrap()
    })
}

pub fn all() {
    let folder = std::env::var("BENCH_MODELS").expect("scripts/bench sets BENCH_MODELS");
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    println!("| Local model | Each token of | llm-do | llama.cpp | Ratio |\n|---|---|---|---|---|");
    for file in files {
        let (model, name) = (file.to_str().unwrap(), file.file_stem().unwrap().display());
        let instructions = "The river runs past the mill and on to the sea. ".repeat(40)
            + "When told to go, write a long story about the miller.";
        let agent = format!(
            "---\nmodel: local:{model}\ntemperature: 0\nmax_output_tokens: {REPLY_TOKENS}\n---\n{instructions}"
        );
        let sandbox = Sandbox::default().file("main.agent", agent);
        let round = |_| {
            let (prompt, our) = ours(&sandbox);
            [our, theirs(model, prompt)]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        for (phase, what) in ["the prompt", "the reply"].into_iter().enumerate() {
            let [our, their] = [0, 1].map(|who| {
                let mut times: Vec<_> = rounds.iter().map(|round| round[who][phase]).collect();
                times.sort_by(f64::total_cmp);
                times[ROUNDS / 2]
            });
            println!("| {name} | {what} | {our:.2} ms | {their:.2} ms | {:.2} |", our / their);
        }
    }
    println!();
}
