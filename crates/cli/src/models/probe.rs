//! `llm-do models test`: five small runs that show what a model and its provider can do.

use std::{sync::Arc, time::Instant};

use llm_do_project::{
    Checkpoint, Outcome, RunRequest, Runtime, RuntimeEvent, ToolContext, ToolError,
    events::{AgentEvent, EventKind, ModelSettings, RunSettings},
    runtime::{Agent, Model, Tool, ToolOutput, ToolSpec, async_trait},
};
use llm_do_ui_adapter::inert_json;
use llm_do_ui_display::clean;
use serde_json::{Value, json};

use crate::{
    exit::Exit,
    output::{print, tell},
};

/// Enough for a model that reasons first, while still stopping one that never ends.
const MAX_OUTPUT_TOKENS: u64 = 4096;
const QUOTED_CHARS: usize = 80;
/// A value that the model can learn only by calling the tool.
const DOOR_CODE: &str = "7391";

#[derive(Clone, Copy)]
enum Check {
    Text,
    Streaming,
    ToolCall,
    SecondTurn,
    Schema,
}

const CHECKS: [(&str, Check); 5] = [
    ("text", Check::Text),
    ("streaming", Check::Streaming),
    ("tool call", Check::ToolCall),
    ("second turn", Check::SecondTurn),
    ("schema", Check::Schema),
];

pub(super) async fn test(model: Arc<dyn Model>, secrets: Vec<String>, as_json: bool) -> Exit {
    let (probe, mut rows, mut has_failed) = (Probe { model, secrets }, Vec::new(), false);
    for (name, check) in CHECKS {
        let (started, mut seen) = (Instant::now(), Seen::default());
        let result = probe.check(check, &mut seen).await;
        let (time, passed) = (started.elapsed(), result.is_ok());
        has_failed |= !passed;
        let detail = [result.unwrap_or_else(|why| why)]
            .into_iter()
            .chain(seen.notes)
            .collect::<Vec<_>>()
            .join("; ");
        if as_json {
            rows.push(json!({ "check": name, "passed": passed, "duration_ms": time.as_millis() as u64, "detail": detail }));
            continue;
        }
        let (verdict, seconds) = (if passed { "ok" } else { "FAILED" }, time.as_secs_f64());
        match print(&format!(
            "{name:<11}  {verdict:<6}  {seconds:>5.1} s  {}",
            clean(&detail).replace('\n', " ")
        )) {
            Exit::Success => {}
            unwritten => return unwritten,
        }
    }
    match if as_json { print(&inert_json(&rows.into())) } else { Exit::Success } {
        Exit::Success if has_failed => Exit::Failed,
        exit => exit,
    }
}

/// What the events of one check have shown.
#[derive(Default)]
struct Seen {
    conversation: Checkpoint,
    text_deltas: usize,
    has_called_the_tool: bool,
    is_downloading: bool,
    /// The repairs and other help that the model needed.
    notes: Vec<String>,
}

impl Seen {
    fn apply(&mut self, event: &RuntimeEvent) {
        self.conversation.apply(event);
        let EventKind::Agent { event, .. } = &event.kind else { return };
        match event {
            AgentEvent::ModelRequested { .. } => self.text_deltas = 0,
            AgentEvent::TextDelta { .. } => self.text_deltas += 1,
            AgentEvent::ToolExecuting { .. } => self.has_called_the_tool = true,
            AgentEvent::Repaired { detail, .. } => self.notes.push(format!("repaired: {detail}")),
            AgentEvent::Warning(message) => self.notes.push(format!("warning: {message}")),
            AgentEvent::ModelLoading { model, total_bytes, .. } if !self.is_downloading => {
                self.is_downloading = true;
                tell(&format!("downloading {model} ({} MB)", total_bytes / 1_000_000));
            }
            _ => {}
        }
    }
}

struct Probe {
    model: Arc<dyn Model>,
    secrets: Vec<String>,
}

impl Probe {
    /// What showed that the check passed, or why it did not.
    async fn check(&self, check: Check, seen: &mut Seen) -> Result<String, String> {
        let mut settings = ModelSettings::default();
        settings.temperature = Some(0.0);
        settings.max_output_tokens = Some(MAX_OUTPUT_TOKENS);
        let agent = Agent::new("test", self.model.clone()).with_settings(settings);
        match check {
            Check::Text => {
                expect("Paris", &self.ask(agent, "What is the capital of France?", seen).await?)
            }
            Check::Streaming => {
                self.ask(agent, "Count from 1 to 40, with commas between the numbers.", seen)
                    .await?;
                match seen.text_deltas {
                    0 | 1 => Err("the reply came all at once".into()),
                    count => Ok(format!("the reply came in {count} pieces")),
                }
            }
            Check::ToolCall => {
                let agent = agent.with_tool(Arc::new(DoorCode::new()));
                let answer =
                    self.ask(agent, "Get the door code of the room named Atlas.", seen).await?;
                if !seen.has_called_the_tool {
                    return Err(format!("it did not call the tool, and said {}", quoted(&answer)));
                }
                expect(DOOR_CODE, &answer)
            }
            Check::SecondTurn => {
                self.ask(agent.clone(), "Name one river in Portugal.", seen).await?;
                let question = "What is the capital of the country that I asked about?";
                expect("Lisbon", &self.ask(agent, question, seen).await?)
            }
            Check::Schema => {
                let properties =
                    json!({ "city": { "type": "string" }, "year": { "type": "integer" } });
                let schema = json!({ "type": "object", "properties": properties, "required": ["city", "year"], "additionalProperties": false });
                let prompt = "The fair opened in Lisbon in 1998. Give its city and its year.";
                // The run fails unless the answer suits the schema.
                let answer = self.ask(agent.with_output_schema(schema), prompt, seen).await?;
                expect("Lisbon", &answer.split_whitespace().collect::<String>())
            }
        }
    }

    /// Adds `prompt` to the conversation in `seen`, and returns the answer.
    async fn ask(&self, agent: Agent, prompt: &str, seen: &mut Seen) -> Result<String, String> {
        let mut settings = RunSettings::default();
        settings.limits.max_turns = 4;
        settings.limits.max_retries = 1;
        let runtime =
            self.secrets.iter().fold(Runtime::builder(agent), |runtime, key| runtime.secret(key));
        let request = RunRequest::from(prompt).after(seen.conversation.clone());
        let outcome: Outcome = runtime
            .settings(settings)
            .build()
            .run(request, |event: &RuntimeEvent| seen.apply(event))
            .await;
        outcome.into_result().map_err(|error| error.to_string())
    }
}

fn expect(word: &str, answer: &str) -> Result<String, String> {
    if answer.to_lowercase().contains(&word.to_lowercase()) {
        Ok(quoted(answer))
    } else {
        Err(format!("the answer lacks \"{word}\": {}", quoted(answer)))
    }
}

fn quoted(answer: &str) -> String {
    let mut letters = answer.trim().chars();
    let start: String = letters.by_ref().take(QUOTED_CHARS).collect();
    format!("“{start}{}”", if letters.next().is_some() { "…" } else { "" })
}

struct DoorCode(Arc<ToolSpec>);

impl DoorCode {
    fn new() -> Self {
        let room = json!({ "type": "string", "description": "The room's name." });
        let parameters =
            json!({ "type": "object", "properties": { "room": room }, "required": ["room"] });
        Self(Arc::new(
            ToolSpec::new("get_door_code", "Gets the door code of a room.", parameters).read_only(),
        ))
    }
}

#[async_trait]
impl Tool for DoorCode {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.0
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        if args["room"].as_str().is_some_and(|room| room.to_lowercase().contains("atlas")) {
            Ok(ToolOutput::new(format!("The door code is {DOOR_CODE}.")))
        } else {
            Err(ToolError::new("there is no such room"))
        }
    }
}
