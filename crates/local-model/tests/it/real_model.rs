//! Opt-in: fetches 3.4 GB, and takes minutes on a small machine.

use std::{path::Path, sync::Arc};

use llm_do_runtime::{Agent, FnTool, Runtime, ToolError, events::RunSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::run::{greedy, model, run_on};

#[derive(Deserialize, JsonSchema)]
struct File {
    /// The path of the file.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct City {
    /// The name of the city.
    city: String,
}

#[derive(Deserialize, JsonSchema)]
struct Factors {
    /// The first number.
    a: i64,
    /// The second number.
    b: i64,
}

#[tokio::test]
#[ignore = "fetches and runs HuggingFaceTB/SmolLM2-1.7B-Instruct"]
async fn smollm2_chooses_a_tool_and_answers_from_its_result() {
    let read_file = FnTool::new("read_file", "Reads a text file.", async |file: File| {
        match file.path.as_str() {
            "notes.txt" => Ok("Buy milk. The door code is 7291. Call Ana on Friday."),
            _ => Err(ToolError::new("there is no such file")),
        }
    });
    let weather = FnTool::new("get_weather", "Gets the weather in a city.", async |at: City| {
        Ok(format!("{}: 17 degrees, fog", at.city))
    });
    let multiply = FnTool::new("multiply", "Multiplies two numbers.", async |factors: Factors| {
        Ok(factors.a.saturating_mul(factors.b))
    });
    let agent = Agent::new("main", model(Path::new("."), "HuggingFaceTB/SmolLM2-1.7B-Instruct"))
        .with_instructions("You are a helpful assistant.")
        .with_settings(greedy(80))
        .with_tool(Arc::new(weather))
        .with_tool(Arc::new(read_file))
        .with_tool(Arc::new(multiply));

    let tasks = [
        ("What is the door code? It is in notes.txt.", "read_file", "7291"),
        ("What is the weather like in Lisbon?", "get_weather", "17"),
        ("What is 37 times 23?", "multiply", "851"),
    ];
    let mut settings = RunSettings::default();
    settings.limits.max_turns = 2;
    let runtime = Runtime::builder(agent).settings(settings).build();
    for (question, tool, fact) in tasks {
        let run = run_on(&runtime, question).await;
        let replies = run.replies();
        let called = replies.iter().flat_map(|(turn, _)| turn.tool_calls()).map(|call| &call.name);
        assert!(called.eq([tool]) && run.text().contains(fact), "{question} {replies:#?}");
    }
}
