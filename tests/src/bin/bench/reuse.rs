//! What a change costs: requests as the model's server counts them, time, and space in the journals.

use std::{fs, path::Path};

use llm_do_tests::{office, sandbox::Sandbox, server::Server};
use serde_json::{Value, json};

use crate::{
    many::{rows, served},
    measure::measure,
};

const ROWS: usize = 3080;
const BATCH: [&str; 7] = ["batch", ".", "rows.csv", "-o", "out.csv", "-j", "50"];

pub fn all() {
    // First, since a child's peak counts the requests that this process keeps for the others.
    unchanged_rows();
    println!("| The change | Requests of a fresh run | Requests made | The least possible |");
    println!("|---|---|---|---|");
    children();
    tool_result();
    rows_and_checks();
    println!();
    journals();
}

/// Prints a row for the command `words`, which must make no more requests than `least`.
fn count(
    name: &str,
    (server, sandbox): (&Server, &Sandbox),
    words: &[&str],
    [fresh, least]: [usize; 2],
) {
    let (_, made) = server.counting(|| measure(sandbox, &mut sandbox.command(words), ""));
    println!("| {name} | {fresh} | {made} | {least} |");
    assert_eq!(made, least, "{name}");
}

fn children() {
    let server = office::model();
    let names: Vec<_> = (1..=102).map(|number| format!("child{number}")).collect();
    let files: Vec<_> = names.iter().map(|name| format!("{name}.agent")).collect();
    let calls: Vec<_> = names.iter().map(|name| format!(r#"{name} {{"input": "Go"}}"#)).collect();
    let main = format!("---\ntoolsets: [{}]\n---\ncall {}\n", names.join(", "), calls.join(" & "));
    let all = [&["main.agent".to_owned()], &files[..]].concat();
    let sandbox = Sandbox::served("", &server).project(json!({ "agent_files": all }));
    sandbox.write("main.agent", main);
    let instruct = |file: &str, answer: &str| {
        sandbox.write(file, format!("---\ndescription: A child.\n---\nsay {answer} {file}\n"));
    };
    for file in &files {
        instruct(file, "First");
    }
    let (_, fresh) = server.counting(|| sandbox.llm_do(&["run", ".", "Go"]).exits(0));
    count("Nothing", (&server, &sandbox), &["rerun", "last"], [fresh, 0]);
    for file in &files[40..42] {
        instruct(file, "Second");
    }
    // The two, and their caller's reply to what they now say.
    count("2 of 102 child agents", (&server, &sandbox), &["rerun", "last"], [fresh, 3]);
}

fn tool_result() {
    let server = office::model();
    let write = r#"call writer {"input": "$input"}"#;
    let sandbox = office::project(&server, &[write, office::MAIL, "call stock {}"]);
    let (_, fresh) = server.counting(|| sandbox.llm_do(&["run", ".", "Ann"]).exits(0));
    let words = ["rerun", "last", "--result", "s3=none left"];
    count("The last tool's result", (&server, &sandbox), &words, [fresh, 1]);
    assert_eq!(sandbox.mails(), ["Ann"]);
}

fn rows_and_checks() {
    let server = office::model();
    let sandbox = office::project(&server, &["say Hi $input"]).file("rows.csv", rows(ROWS));
    let check = |text: &str| {
        let cases = format!("cases: [{{data: ../rows.csv, expect: [{{contains: {text}}}]}}]");
        sandbox.write("evals/all.yaml", cases);
    };
    check("Hi");
    measure(&sandbox, &mut sandbox.command(&["eval", ".", "-j", "50"]), "3080 passed");
    check("case");
    let words = ["eval", ".", "-j", "50", "--reuse", "last"];
    count("One check of an eval of 3,080 cases", (&server, &sandbox), &words, [ROWS, 0]);

    measure(&sandbox, &mut sandbox.command(&BATCH), "3080 of 3080");
    sandbox.write("rows.csv", rows(ROWS + 200).replacen("\ncase 1", "\ncorrected 1", 5));
    count(
        "200 rows added to 3,080, and 5 corrected",
        (&server, &sandbox),
        &BATCH,
        [ROWS + 200, 205],
    );
}

fn unchanged_rows() {
    let (sandbox, _server) = served(0);
    let sandbox = sandbox.project(json!({})).file("rows.csv", rows(100_000));
    let first = measure(&sandbox, &mut sandbox.command(&BATCH), "100000 new");
    let again = measure(&sandbox, &mut sandbox.command(&BATCH), "100000 rows up to date");
    println!("| 100,000 rows, with no wait | Time | Peak memory | Ratio |\n|---|---|---|---|");
    for (name, cost) in [("Their first run", first), ("Bringing them up to date, unchanged", again)]
    {
        let ratio = cost.ms() / first.ms();
        println!(
            "| {name} | {:.2} s | {:.0} MiB | {ratio:.2} |",
            cost.ms() / 1000.0,
            cost.peak_mib
        );
    }
    println!();
}

/// The bytes of all journals, and of those the bytes that are there only to show and reuse requests.
fn journal_bytes(runs: &Path) -> (usize, usize) {
    let (mut all, mut of_requests) = (0, 0);
    for file in fs::read_dir(runs).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_none_or(|ending| ending != "jsonl") {
            continue;
        }
        for line in fs::read_to_string(file).unwrap().lines() {
            all += line.len() + 1;
            let record: Value = serde_json::from_str(line).unwrap();
            for (event, key) in [("model_requested", "sent"), ("model_replied", "details")] {
                let field = record["event"]["agent"]["event"][event].get(key);
                of_requests += field.map_or(0, |value| format!(r#","{key}":{value}"#).len());
            }
        }
    }
    let blobs = fs::read_dir(runs.join("attachments")).into_iter().flatten();
    let size = |blob: fs::DirEntry| blob.path().join("content").metadata().unwrap().len() as usize;
    let tools: usize = blobs.flatten().map(size).sum();
    (all + tools, of_requests + tools)
}

fn journals() {
    println!(
        "| The journals of 1,000 rows | Size | Without the record of requests | Ratio |\n|---|---|---|---|"
    );
    for (name, lines) in [
        ("One request a row, with tools on offer", &["say Hi $input"][..]),
        ("Three requests a row, by two agents", &[r#"call writer {"input": "$input"}"#]),
    ] {
        let server = office::model();
        let sandbox = office::project(&server, lines).file("rows.csv", rows(1000));
        measure(&sandbox, &mut sandbox.command(&BATCH), "1000 of 1000");
        let (all, of_requests) = journal_bytes(&sandbox.path("../home/runs"));
        let without = all - of_requests;
        println!(
            "| {name} | {} KiB | {} KiB | {:.3} |",
            all >> 10,
            without >> 10,
            all as f64 / without as f64
        );
    }
    println!();
}
