//! The messages between a session and its engine, one JSON value on each line.
//!
//! The session sends a [`Start`], and then one [`Reply`] at a time. To each, the engine answers with
//! any number of messages and then [`Message::Idle`]. Nothing that the engine sends is trusted.

use llm_do_runtime::events::StepHeading;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::workflow::{WorkflowName, agent::AgentRequest};

/// The name of the script in a stack trace.
pub(crate) const SCRIPT_FILE: &str = "script";
/// The engine's exit code when it has been busy for too long in code that cannot be interrupted.
pub(crate) const EXIT_BUSY: i32 = 3;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Start {
    /// The body of an async function.
    pub(crate) source: String,
    pub(crate) only_compiles: bool,
    pub(crate) busy_ms: u64,
    /// The JSON of its [`Globals`].
    pub(crate) globals: String,
}

/// What decides which globals a script has.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Globals<'a> {
    Script {
        tools: Vec<String>,
    },
    Workflow {
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<&'a Value>,
        max_tokens: Option<u64>,
    },
}

/// Settles the promise of one request.
#[derive(Serialize)]
pub(crate) struct Reply<'a> {
    pub(crate) id: u64,
    #[serde(flatten)]
    pub(crate) settled: Settled<'a>,
    /// The tokens that the task has used.
    pub(crate) tokens: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Settled<'a> {
    Value(&'a Value),
    Error { name: &'static str, message: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    #[serde(skip_serializing)]
    Request {
        id: u64,
        heading: StepHeading,
        request: Request,
    },
    ClearTimer(u64),
    Log(String),
    Warn(String),
    /// The script's result. The list is empty if that is `undefined`.
    Returned(Vec<Value>),
    Threw(Thrown),
    /// The script has been busy for too long, at this place.
    Interrupted(Thrown),
    /// The engine could not be set up.
    Broken(String),
    Idle,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Tool { name: String, args: Value },
    Agent(Box<AgentRequest>),
    Workflow { name: WorkflowName, args: Vec<Value> },
    Approve(String),
    Result(String),
    Timer(u64),
}

/// An exception.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Thrown {
    pub(crate) message: String,
    pub(crate) stack: String,
}
