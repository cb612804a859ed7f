//! Stored, resumable, watchable runs. A run pauses for an approval, and a second run answers it
//! while another task watches. `llm-do runs list` shows both, and could have given the answer too.

use llm_do_host::{Answer, Approvals, Host, RunSpec};
use llm_do_project::{
    FnTool, Project, RuntimeEvent, default_store, events::AgentEvent, runtime::ToolSpec,
};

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
    let project = Project::builder("counter.agent")
        .working_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/project"))
        .tool(count_words.with_spec(ToolSpec::needs_approval))
        .load()?;
    let host = Host::new(project).with_log(default_store().ok_or("set LLM_DO_HOME")?);
    let (runs, ignore) = (host.runs().ok_or("the host has a log")?, |_: &RuntimeEvent| {});

    let spec = RunSpec::from("How long is a piece of string?").with_approvals(Approvals::Defer);
    let (first, run) = host.start(spec, ignore).await?;
    println!("first run: {:?}", run.await);

    // This could as well be another process, days later.
    let mut spec = RunSpec::resuming(first.id());
    for waiting in runs.log().info(first.id()).await?.waiting {
        println!("approving {} {}", waiting.call.name, waiting.call.args);
        spec = spec.answering(waiting.step_id, Answer::Approve);
    }
    let (second, run) = host.start(spec, ignore).await?;
    let running = tokio::spawn(run);

    let mut events = host.watch(second.id(), 0).await?;
    while let Some(event) = events.next().await? {
        if let Some(AgentEvent::StepFinished { result, .. }) = event.agent_event() {
            println!("{} returned {}", result.tool, result.content);
        }
    }
    println!("answer: {}", running.await?.into_result()?);
    Ok(())
}
