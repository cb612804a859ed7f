//! Measures how fast a local model reads and writes, as a reader of the run's events sees it.
//!
//! `cargo run --release -p llm-do-local-model --example speed -- HuggingFaceTB/SmolLM2-135M-Instruct`

use std::{
    error::Error,
    io::{Write, stdout},
    path::Path,
    sync::Arc,
    time::Instant,
};

use llm_do_local_model::LocalModel;
use llm_do_runtime::{
    Agent, Runtime, RuntimeEvent,
    events::{AgentEvent, ModelSettings},
};

const ROUNDS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1);
    let mut settings = ModelSettings::default();
    (settings.temperature, settings.max_output_tokens) = (Some(0.0), Some(64));
    let prompt = "The river runs past the mill and on to the sea. ".repeat(39)
        + "Write a long story about the miller and his daughter.";

    for _ in 0..ROUNDS {
        // A new model each time, so that no round finds its prompt in the cache.
        let model = Arc::new(LocalModel::new(name.as_deref(), Path::new(".")));
        let agent = Agent::new("speed", model).with_settings(settings.clone());
        let (start, mut asked, mut first_token, mut replied) = (Instant::now(), None, None, None);
        let watch = |event: &RuntimeEvent| match event.agent_event() {
            Some(AgentEvent::ModelRequested { .. }) => asked = Some(Instant::now()),
            Some(AgentEvent::TextDelta { .. } | AgentEvent::ReasoningDelta { .. }) => {
                first_token.get_or_insert_with(Instant::now);
            }
            Some(AgentEvent::ModelReplied { usage, .. }) => {
                replied = Some((Instant::now(), *usage))
            }
            _ => {}
        };
        let outcome = Runtime::builder(agent).build().run(prompt.as_str(), watch).await;
        let (Some(asked), Some(first_token), Some((end, usage))) = (asked, first_token, replied)
        else {
            return Err(format!("no reply: {outcome:?}").into());
        };
        writeln!(
            stdout(),
            "loaded in {:.2} s; read {} tokens at {:.1}/s; wrote {} at {:.1}/s",
            (asked - start).as_secs_f64(),
            usage.input_tokens,
            usage.input_tokens as f64 / (first_token - asked).as_secs_f64(),
            usage.output_tokens,
            (usage.output_tokens - 1) as f64 / (end - first_token).as_secs_f64(),
        )?;
    }
    Ok(())
}
