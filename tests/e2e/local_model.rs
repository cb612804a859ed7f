//! Real small models, fetched from the hub into the machine's own cache if they are not there yet.

use llm_do_tests::{
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::{Sandbox, repository},
};

/// The first run has to download the model.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(1800);
const SMALLEST: &str = "local:HuggingFaceTB/SmolLM2-135M-Instruct";
const FALLBACK: &str = "local:ibm-granite/granite-4.0-350m";

fn start(sandbox: &Sandbox, model: &str, path: &str, prompt: &str) -> Running {
    with_the_hub(sandbox.command(&["run", path, prompt, "-m", model, "--display", "json"]))
}

fn with_the_hub(mut command: std::process::Command) -> Running {
    // The hub needs the machine's cache, proxy and certificates.
    let machine = std::env::vars_os().filter(|(name, _)| name != "LLM_DO_HOME");
    Running::start(command.env_remove("HF_HUB_OFFLINE").envs(machine))
}

#[test]
fn the_smallest_model_answers_and_stops_when_told() {
    let sandbox = Sandbox::default().file("main.agent", "---\n---\n");
    let running = start(&sandbox, SMALLEST, "main.agent", "What is the capital of France?");
    let run = JsonRun::checked(running.finish_within(PATIENCE)).exits(0);
    assert!(
        run.answer().contains("Paris") && run.events("text_delta").len() > 1,
        "{}",
        run.answer()
    );
    assert!(run.outline().contains(&"run.context") && run.last()["usage"]["cost_usd"] == 0.0);

    let running =
        start(&sandbox, SMALLEST, "main.agent", "Write a very long story about a lighthouse.");
    running.wait_for("text_delta").signal(Signal::INT);
    JsonRun::checked(running.finish()).exits(130);
}

/// The smallest model is too weak for this: it goes on writing the handbook.
#[test]
fn the_fallback_model_answers_from_the_handbook() {
    let (sandbox, handbook) = (Sandbox::default(), repository().join("examples/handbook"));
    let running =
        start(&sandbox, FALLBACK, handbook.to_str().unwrap(), "How many days of leave do I get?");
    let run = JsonRun::checked(running.finish_within(PATIENCE)).exits(0);
    assert_eq!(run.results()[0]["result"][0]["path"], "policies/time-off.md");
    assert!(run.answer().contains("27 days"), "{}", run.answer());
}

#[test]
fn the_fallback_model_chooses_a_tool_and_answers_from_its_result() {
    let sandbox = Sandbox::default()
        .file("main.agent", "---\ntoolsets: [filesystem_cwd_ro]\n---\n")
        .file("notes.txt", "Buy milk. The door code is 7291.\n");
    let prompt = "Read the file notes.txt and tell me the door code.";
    let running = start(&sandbox, FALLBACK, "main.agent", prompt);
    let run = JsonRun::checked(running.finish_within(PATIENCE)).exits(0);
    assert_eq!(run.each("tool_call", "tool"), serde_json::json!(["read_file"]));
    assert!(run.answer().contains("7291"), "{}", run.answer());
}

#[test]
fn the_fallback_model_sorts_a_spreadsheet_across_a_kill() {
    let (sandbox, triage) = (Sandbox::default(), repository().join("examples/triage"));
    let [project, data] =
        [triage.clone(), triage.join("tickets.csv")].map(|path| path.display().to_string());
    let words = [
        "batch",
        &project,
        &data,
        "-o",
        "sorted.csv",
        "-m",
        FALLBACK,
        "--limit",
        "4",
        "-j",
        "1",
        "-v",
    ];
    let running = with_the_hub(sandbox.command(&words));
    running.wait_for_within("row 2", PATIENCE).signal(Signal::KILL);
    assert_eq!(running.finish().code, None);
    with_the_hub(sandbox.command(&words)).finish_within(PATIENCE).exits(0).says("from before");
    let table = sandbox.read("sorted.csv").unwrap();
    for (row, (number, team)) in table.lines().skip(1).zip([
        ("007", "billing"),
        ("008", "shipping"),
        ("009", "technical"),
        ("010", "billing"),
    ]) {
        assert!(row.starts_with(number) && row.contains(&format!(",{team},completed,")), "{table}");
    }
    assert_eq!(
        (table.lines().count(), sandbox.runs_with(&["--status", "completed"]).len()),
        (5, 4)
    );
}

#[test]
fn the_fallback_model_gives_every_row_a_listed_label_at_the_first_request() {
    // Left free, the model would rather write words of its own than any of these.
    let labels = ["k7_cards", "k2_loans", "k9_other"];
    let schema = serde_json::json!({ "type": "string", "enum": labels });
    let sandbox = Sandbox::default()
        .agent("main", &format!("output_schema: {schema}"))
        .file("rows.csv", "input\nMy card is lost\nWrite a poem\nCan I borrow?\nSay no more\n");
    let words = ["batch", "main.agent", "rows.csv", "-o", "out.jsonl", "-m", FALLBACK];
    with_the_hub(sandbox.command(&words)).finish_within(PATIENCE).exits(0);
    let rows = sandbox.json_lines("out.jsonl");
    assert_eq!(rows.len(), 4);
    for row in rows {
        assert!(labels.iter().any(|label| row["output"] == *label), "{row}");
        assert_eq!(row["usage"]["requests"], 1, "{row}");
    }
}

/// The default is called `local` until it has loaded, and then by its own name.
#[test]
fn the_default_model_is_no_fallback_and_its_sample_informs_a_dry_run() {
    let sandbox = Sandbox::default()
        .agent("main", "output_schema: {type: string, enum: [card, loan]}")
        .file("rows.csv", "input\nMy card is lost\nI need a loan\n");
    let batch = |more: &[&str]| {
        let words = ["batch", "main.agent", "rows.csv", "-m", "local", "-o", "out.jsonl"];
        with_the_hub(sandbox.command(&[&words, more].concat())).finish_within(PATIENCE).exits(0)
    };
    batch(&["--limit", "1"]);
    let row = &sandbox.json_lines("out.jsonl")[0];
    assert!(!row["warnings"].to_string().contains("the fallback model"), "{row}");
    let forecast = batch(&["--dry-run"]).stdout;
    assert!(forecast.contains("1 row of out.jsonl really used"), "{forecast}");
}
