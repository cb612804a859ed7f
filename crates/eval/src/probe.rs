//! Five small runs that show what a model and its provider can do.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use llm_do_host::project::{
    Checkpoint, Outcome, RunRequest, Runtime, RuntimeEvent, ToolContext, ToolError,
    events::{AgentEvent, EventKind, ModelSettings, RunError, RunSettings},
    runtime::{Agent, Model, Tool, ToolOutput, ToolSpec, async_trait},
};
use serde_json::{Value, json};

/// Enough for a model that reasons first, while still stopping one that never ends.
const MAX_OUTPUT_TOKENS: u64 = 4096;
const QUOTED_CHARS: usize = 80;
/// A value that the model can learn only by calling the tool.
const DOOR_CODE: &str = "7391";

/// One thing that a model is asked to do.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Check {
    Text,
    Streaming,
    ToolCall,
    SecondTurn,
    Schema,
}

impl Check {
    /// Every check, the simplest first.
    pub const ALL: [Self; 5] =
        [Self::Text, Self::Streaming, Self::ToolCall, Self::SecondTurn, Self::Schema];

    /// Its name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Streaming => "streaming",
            Self::ToolCall => "tool call",
            Self::SecondTurn => "second turn",
            Self::Schema => "schema",
        }
    }
}

/// How a model has done in one check.
pub struct Checked {
    /// Whether it did what was asked.
    pub passed: bool,
    /// How long the check took.
    pub duration: Duration,
    /// What showed that it passed, or why it did not, and any help that it needed.
    pub detail: String,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Run(#[from] RunError),
    #[error("the reply came all at once")]
    NotStreamed,
    #[error("it did not call the tool, and said {}", quoted(answer))]
    NoCall { answer: String },
    #[error("the answer lacks \"{word}\": {}", quoted(answer))]
    WrongAnswer { word: &'static str, answer: String },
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
    fn apply(&mut self, event: &RuntimeEvent, on_download: fn(&str, u64)) {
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
                on_download(model, *total_bytes);
            }
            _ => {}
        }
    }
}

/// A model that is to be checked.
pub struct Probe {
    /// The model.
    pub model: Arc<dyn Model>,
    /// The keys to mask in errors.
    pub secrets: Vec<String>,
    /// Is told the name and the size in bytes of a model that has to be downloaded first.
    pub on_download: fn(&str, u64),
}

impl Probe {
    /// Runs one check.
    pub async fn run(&self, check: Check) -> Checked {
        let started = Instant::now();
        let mut seen = Seen::default();
        let result = self.check(check, &mut seen).await;
        let passed = result.is_ok();
        let mut details = vec![result.unwrap_or_else(|failure| failure.to_string())];
        details.extend(seen.notes);
        Checked { passed, duration: started.elapsed(), detail: details.join("; ") }
    }

    /// What showed that the check passed, or why it did not.
    async fn check(&self, check: Check, seen: &mut Seen) -> Result<String, Failure> {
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
                    0 | 1 => Err(Failure::NotStreamed),
                    count => Ok(format!("the reply came in {count} pieces")),
                }
            }
            Check::ToolCall => {
                let agent = agent.with_tool(Arc::new(DoorCode::new()));
                let answer =
                    self.ask(agent, "Get the door code of the room named Atlas.", seen).await?;
                if !seen.has_called_the_tool {
                    return Err(Failure::NoCall { answer });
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
    async fn ask(&self, agent: Agent, prompt: &str, seen: &mut Seen) -> Result<String, Failure> {
        let mut settings = RunSettings::default();
        settings.limits.max_turns = 4;
        settings.limits.max_retries = 1;
        let runtime =
            self.secrets.iter().fold(Runtime::builder(agent), |runtime, key| runtime.secret(key));
        let request = RunRequest::from(prompt).after(seen.conversation.clone());
        let outcome: Outcome = runtime
            .settings(settings)
            .build()
            .run(request, |event: &RuntimeEvent| seen.apply(event, self.on_download))
            .await;
        Ok(outcome.into_result()?)
    }
}

fn expect(word: &'static str, answer: &str) -> Result<String, Failure> {
    if answer.to_lowercase().contains(&word.to_lowercase()) {
        Ok(quoted(answer))
    } else {
        Err(Failure::WrongAnswer { word, answer: answer.into() })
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
