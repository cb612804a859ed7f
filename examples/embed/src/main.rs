//! Loads a project, gives its agent a Rust closure as a tool, and watches the run.

use llm_do_project::{FnTool, Project, RuntimeEvent, events::AgentEvent};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct CountWords {
    /// The text whose words to count.
    text: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count_words = FnTool::new("count_words", "Counts words.", async |args: CountWords| {
        Ok(args.text.split_whitespace().count())
    });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/project/counter.agent");
    let project = Project::builder(path).tool(count_words).load()?;

    let on_event = |event: &RuntimeEvent| {
        if let Some(AgentEvent::StepFinished { result, .. }) = event.agent_event() {
            println!("{} returned {}", result.tool, result.content);
        }
    };
    let outcome = project.runtime().run("How long is a piece of string?", on_event).await;
    println!("answer: {}", outcome.into_result()?);
    Ok(())
}
