//! Real small models, fetched from the hub into the machine's own cache if they are not there yet.

use llm_do_tests::{
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::{Sandbox, repository},
};

/// The first run has to download the model.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(1800);

fn start(sandbox: &Sandbox, size: &str, path: &str, prompt: &str) -> Running {
    let model = format!("local:HuggingFaceTB/SmolLM2-{size}-Instruct");
    let mut command = sandbox.command(&["run", path, prompt, "-m", &model, "--display", "json"]);
    // The hub needs the machine's cache, proxy and certificates.
    let machine = std::env::vars_os().filter(|(name, _)| name != "LLM_DO_HOME");
    Running::start(command.env_remove("HF_HUB_OFFLINE").envs(machine))
}

#[test]
fn the_smallest_model_answers_and_stops_when_told() {
    let sandbox = Sandbox::default().file("main.agent", "---\n---\n");
    let running = start(&sandbox, "135M", "main.agent", "What is the capital of France?");
    let run = JsonRun::checked(running.finish_within(PATIENCE)).exits(0);
    assert!(
        run.answer().contains("Paris") && run.events("text_delta").len() > 1,
        "{}",
        run.answer()
    );
    assert!(run.outline().contains(&"run.context") && run.last()["usage"]["cost_usd"] == 0.0);

    let running =
        start(&sandbox, "135M", "main.agent", "Write a very long story about a lighthouse.");
    running.wait_for("text_delta").signal(Signal::INT);
    JsonRun::checked(running.finish()).exits(130);
}

/// The smallest model is too weak for this: it goes on writing the handbook.
#[test]
fn the_fallback_model_answers_from_the_handbook() {
    let (sandbox, handbook) = (Sandbox::default(), repository().join("examples/handbook"));
    let running =
        start(&sandbox, "360M", handbook.to_str().unwrap(), "How many days of leave do I get?");
    let run = JsonRun::checked(running.finish_within(PATIENCE)).exits(0);
    assert_eq!(run.results()[0]["result"][0]["path"], "policies/time-off.md");
    assert!(run.answer().contains("27 days"), "{}", run.answer());
}
