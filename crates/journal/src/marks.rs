//! What the host and the front ends record of a run in its first record.

use std::ops::Not;

use llm_do_runtime_events::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a run was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Marks {
    /// The run's overrides. They are parsed only for a resume, so that a run whose rules this
    /// release cannot read is still listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flags: Option<Value>,
    /// The batch or the eval whose budget it draws on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Set if its task reruns the task of this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun_of: Option<RunId>,
    /// Set if a fleet's worker has run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetMark>,
    /// Set if it is a response of the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<ResponseMark>,
    /// Set if a program has started it through `llm-do rpc`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<ProgramMark>,
    /// It is a run of an eval's judge.
    #[serde(rename = "judge", skip_serializing_if = "Not::not")]
    pub is_judge: bool,
    /// It is a turn of an editor's session.
    #[serde(rename = "acp", skip_serializing_if = "Not::not")]
    pub is_in_editor: bool,
    /// It is a turn of a chat on the web display.
    #[serde(rename = "web_chat", skip_serializing_if = "Not::not")]
    pub is_web_chat: bool,
}

/// The attempt of a fleet's worker that a run belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FleetMark {
    /// What was sent to the fleet. Its id is that of its first run.
    #[serde(rename = "task")]
    pub submission: RunId,
    /// When Temporal handed out the attempt, by its own clock.
    pub attempt_ms: u64,
}

/// What a program has given its run, beyond the project's files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgramMark {
    /// The names of its functions.
    pub functions: Vec<String>,
    /// It has defined the agents, which have no files.
    pub has_agents: bool,
    /// It has given the project rules, limits or variables.
    pub has_settings: bool,
    /// Whose run it is, among the program's clients that have the same project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
}

impl Marks {
    /// The mark of its program, if the run's task cannot go on without that.
    pub fn needed_program(&self) -> Option<&ProgramMark> {
        self.program.as_ref().filter(|program| program.is_needed())
    }
}

impl ProgramMark {
    /// The name, among an origin's files, of the version that the program gives all its functions.
    pub const VERSION: &str = "the version";

    /// Whether a change of the origin's file `name` is one of `function`. Such a name mentions it.
    pub fn is_change_of(name: &str, function: &str) -> bool {
        name == Self::VERSION || name.contains(&format!("function `{function}`"))
    }

    /// Whether the run's task cannot go on without the program.
    pub fn is_needed(&self) -> bool {
        self.has_agents || self.has_settings || self.scope.is_some() || !self.functions.is_empty()
    }
}

/// The server that a response belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResponseMark {
    /// The real path of its project.
    pub root: String,
}
