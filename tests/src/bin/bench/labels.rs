//! A batch that labels messages, with the local model and through `llama-server` on the same
//! weights. `BENCH_BANKING77` names the test file of Banking77, a CSV of `text` and `category`.

use std::{collections::BTreeSet, env, net::TcpListener};

use llm_do_tests::{process::Running, sandbox::Sandbox};
use serde_json::json;

use crate::measure::measure;

const ROWS: usize = 300;
const SEED: u64 = 1;
const WEIGHTS: &str = "granite-4.0-350m-BF16.gguf";
/// How many rows go on at once. The server gets as many slots.
const JOBS: [usize; 2] = [8, 32];
/// The quickest that were found for this work on a CPU.
const SERVER_FLAGS: &str = "-fa off --cache-ram 0";
const TOKENS_IN_A_SLOT: usize = 768;

struct Message {
    text: String,
    label: String,
}

/// The milliseconds for a row, and the share of right labels.
struct Figures {
    ms: f64,
    accuracy: f64,
}

fn project(messages: &[Message], sample: &[&Message]) -> Sandbox {
    let labels: BTreeSet<_> = messages.iter().map(|message| &message.label).collect();
    let schema = json!({
        "type": "object",
        "properties": { "label": { "type": "string", "enum": labels } },
        "required": ["label"],
        "additionalProperties": false,
    });
    let agent = format!(
        "---\ntemperature: 0\noutput_schema: {schema}\n---\n\
         Choose the label that fits the message of this bank's customer."
    );
    let rows: String =
        sample.iter().map(|row| format!("{}\n", json!({ "input": row.text }))).collect();
    Sandbox::default().file("main.agent", agent).file("rows.jsonl", rows)
}

fn label(sandbox: &Sandbox, sample: &[&Message], model: &str, jobs: usize) -> Figures {
    let (jobs, count) = (&*jobs.to_string(), sample.len() as f64);
    let words = ["batch", "main.agent", "rows.jsonl", "-o", "out.jsonl", "-m", model, "-j", jobs];
    let cost = measure(sandbox, &mut sandbox.command(&words), &format!("{count} of {count} rows"));
    let rows = sandbox.json_lines("out.jsonl");
    assert!(rows.iter().all(|row| row["usage"]["requests"] == 1), "{model} needed a correction");
    let right =
        rows.iter().zip(sample).filter(|(row, message)| row["output"]["label"] == message.label);
    Figures { ms: cost.ms() / count, accuracy: right.count() as f64 / count }
}

/// Starts the server, and gives a configuration that has it as the provider `peer`.
fn serve(home: &Sandbox, weights: &str, slots: usize) -> (Running, String) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let threads = std::thread::available_parallelism().unwrap();
    let window = slots * TOKENS_IN_A_SLOT;
    let flags = format!(
        "{SERVER_FLAGS} -np {slots} -c {window} -t {threads} --jinja --offline --host 127.0.0.1 --port {port}"
    );
    let words: Vec<_> = ["-m", weights].into_iter().chain(flags.split(' ')).collect();
    let server = Running::start(&mut home.program("llama-server", &words));
    server.wait_for("server is listening");
    let peer = json!({ "api": "chat", "base_url": format!("http://127.0.0.1:{port}/v1") });
    home.write("config.json", json!({ "providers": { "peer": peer } }).to_string());
    (server, home.path("config.json").display().to_string())
}

pub fn all() {
    let Some(path) = env::var_os("BENCH_BANKING77") else {
        return println!(
            "Set BENCH_BANKING77 to the path of Banking77's test.csv to time labels.\n"
        );
    };
    let folder = env::var("BENCH_MODELS").expect("scripts/bench sets BENCH_MODELS");
    let weights = format!("{folder}/{WEIGHTS}");
    let mut file = csv::Reader::from_path(path).unwrap();
    let message = |row: csv::StringRecord| Message { text: row[0].into(), label: row[1].into() };
    let messages: Vec<_> = file.records().map(|row| message(row.unwrap())).collect();
    // The file is sorted by label.
    let mut sample: Vec<_> = messages.iter().collect();
    fastrand::Rng::with_seed(SEED).shuffle(&mut sample);
    let (sample, others) = sample.split_at(ROWS);

    println!(
        "| Rows at once | A row in llm-do | Through llama-server | Ratio | Right in llm-do | Through llama-server |"
    );
    println!("|---|---|---|---|---|---|");
    for jobs in JOBS {
        let ours = label(&project(&messages, sample), sample, &format!("local:{weights}"), jobs);
        let home = Sandbox::default();
        let (_server, config) = serve(&home, &weights, jobs);
        let through_server = |rows| {
            label(
                &project(&messages, rows).env("LLM_DO_CONFIG", &config),
                rows,
                "peer:granite",
                jobs,
            )
        };
        // Each slot reads the instructions once, which is left out of the server's time.
        through_server(&others[..2 * jobs]);
        let theirs = through_server(sample);
        println!(
            "| {jobs} | {:.0} ms | {:.0} ms | {:.2} | {:.1}% | {:.1}% |",
            ours.ms,
            theirs.ms,
            ours.ms / theirs.ms,
            100.0 * ours.accuracy,
            100.0 * theirs.accuracy
        );
    }
    println!();
}
