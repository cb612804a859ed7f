//! The real small model, fetched from the hub into the machine's own cache if it is not there yet.

use llm_do_tests::{
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::{Sandbox, repository},
};

const MODEL: &str = "local:HuggingFaceTB/SmolLM2-135M-Instruct";

fn start(sandbox: &Sandbox, path: &str, prompt: &str) -> Running {
    let mut command = sandbox.command(&["run", path, prompt, "-m", MODEL, "--display", "json"]);
    // The hub needs the machine's cache, proxy and certificates.
    Running::start(
        command
            .env_remove("HF_HUB_OFFLINE")
            .envs(std::env::vars_os().filter(|(name, _)| name != "LLM_DO_HOME")),
    )
}

#[test]
fn it_answers_from_the_handbook_and_stops_when_told() {
    let sandbox = Sandbox::default().agent("main", "");
    let handbook = repository().join("examples/handbook");
    let running = start(&sandbox, handbook.to_str().unwrap(), "How many days of leave do I get?");
    let run =
        JsonRun::checked(running.finish_within(std::time::Duration::from_secs(1800))).exits(0);
    assert_eq!(run.results()[0]["result"][0]["path"], "policies/time-off.md");
    assert!(run.answer().contains("27") && run.events("text_delta").len() > 1, "{}", run.answer());
    assert!(run.outline().contains(&"run.context") && run.last()["usage"]["cost_usd"] == 0.0);

    let running = start(&sandbox, "main.agent", "Write a very long story about a lighthouse.");
    running.wait_for("text_delta").signal(Signal::INT);
    JsonRun::checked(running.finish()).exits(130);
}
