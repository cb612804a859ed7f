//! Random trees of calls, with failures, denials, limits and a cancel at any point. Every run is
//! held to the protocol's promises, and every request to a valid history.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use llm_do_tests::{
    chat,
    process::Running,
    protocol::JsonRun,
    sandbox::Sandbox,
    server::{Request, Response},
};
use serde_json::{Value, json};

use crate::respond;

const SEEDS: u64 = 60;

/// It depends on the seed and the conversation alone, not on how requests interleave.
fn random_reply(seed: u64, request: &Request) -> Response {
    let messages = request.body["messages"].as_array().unwrap();
    let mut random =
        fastrand::Rng::with_seed(BuildHasherDefault::<DefaultHasher>::default().hash_one((
            seed,
            &messages[1],
            messages.len(),
        )));
    let (is_entry, turns) = (
        messages[1]["content"] == "Go",
        messages.iter().filter(|message| message["role"] == "assistant").count(),
    );
    let response = match random.u8(0..10) {
        0 if !is_entry => Response::json(400, json!({ "error": "It broke" })),
        roll if turns >= 2 || (roll < 4 && !is_entry) => chat::text("All done here"),
        _ => {
            let call = |_| match random.u8(0..9) {
                0..3 => ("main", json!({ "input": random.u32(..).to_string() })),
                3 => ("read_file", json!({ "path": "main.agent" })),
                4 => ("read_file", json!({ "path": "denied" })),
                5 => ("write_file", json!({ "path": "out", "content": "x" })),
                6 => ("shell", json!({ "command": "echo a; sleep 0.01; echo b" })),
                7 => ("read_file", json!({ "path": 5 })),
                _ => ("unknown", json!({})),
            };
            chat::calls(&(0..3).map(call).collect::<Vec<_>>())
        }
    };
    response.after_ms(random.u64(0..4))
}

fn random_run(seed: u64) -> JsonRun {
    let mut random = fastrand::Rng::with_seed(seed);
    let server = chat::server(move |request| random_reply(seed, request));
    let sandbox = Sandbox::served("toolsets: [main, filesystem_project, shell]", &server);
    let (concurrency, tokens) =
        (random.u8(1..5).to_string(), if random.u8(0..6) == 0 { "60" } else { "100000" });
    let flags = [
        "--display",
        "json",
        "--control",
        "stdin",
        "--max-depth",
        "3",
        "--deny",
        "read_file(denied)",
        "--max-concurrency",
        &concurrency,
        "--max-tokens",
        tokens,
    ];
    let (events, writer) = std::io::pipe().unwrap();
    let mut running =
        Running::start(sandbox.run_command(&flags).stdin(Stdio::piped()).stdout(writer));
    let mut stdin = Some(running.take_stdin());

    let (stop_at, leaves) = (random.usize(0..150), random.u8(0..3) == 0);
    let reader = std::thread::spawn(move || {
        let mut stdout = String::new();
        for (seq, line) in BufReader::new(events).lines().map(Result::unwrap).enumerate() {
            let event = serde_json::from_str::<Value>(&line).unwrap()["params"]["event"].take();
            if let Some(stdin) = stdin.as_mut().filter(|_| event["type"] == "approval_request") {
                respond(
                    stdin,
                    json!({ "approval_id": event["approval_id"], "approved": random.bool(), "remember": random.u8(0..4) == 0 }),
                );
            }
            if let Some(mut stdin) = stdin.take_if(|_| seq == stop_at).filter(|_| !leaves) {
                // The run may have ended by itself.
                let _ = writeln!(stdin, r#"{{"jsonrpc":"2.0","method":"run.cancel"}}"#);
            }
            stdout.extend([&line, "\n"]);
        }
        stdout
    });
    let mut finished = running.finish();
    finished.stdout = reader.join().unwrap();
    // A request that the cancel cut off on its way has no body.
    for request in server.requests().iter().filter(|request| !request.body.is_null()) {
        assert_eq!(chat::check(&request.body), Ok(()));
    }
    JsonRun::checked(finished)
}

#[test]
fn the_protocol_holds_on_any_tree_however_it_ends() {
    let (mut codes, mut reasons) = (HashSet::new(), HashSet::new());
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let run = random_run(seed);
        assert_eq!(run.process.stderr, "");
        assert_eq!(run.events("approval_request").len(), run.events("approval_result").len());
        codes.insert(run.process.code.unwrap());
        reasons.extend(
            run.events("step_complete")
                .iter()
                .filter_map(|step| step["reason"].as_str().map(String::from)),
        );
    }
    assert_eq!(codes, HashSet::from([0, 3, 4, 130]), "the seeds reach every ending");
    assert_eq!(reasons.len(), 5, "and every reason but `paused`: {reasons:?}");
}
