//! Turns a [`RuntimeEvent`](llm_do_runtime_events::RuntimeEvent) into the [`UiEvent`]s that
//! displays read, and gives those their JSON form.
//!
//! [`adapt`] is a pure function: it keeps no state, reads no clock, and has no wildcard arm, so a
//! new runtime event does not compile until someone has decided how it is shown.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.

#![deny(clippy::wildcard_enum_match_arm)]

mod adapt;
mod event;
mod wire;
mod wording;

pub use adapt::{adapt, adapt_approval};
pub use event::{
    AgentUpdate, ContextUpdate, ErrorCode, ErrorInfo, FileInfo, RunStatus, StatusUpdate,
    StepStatus, TokenUsage, UiAgentEvent, UiEvent, UiPayload,
};
pub use llm_do_runtime_events::{
    APPROVE_TOOL, AgentScope, AgentStatus, AnswerChannel, Answerer, ApprovalId, BackgroundCommand,
    FailedCommand, Form, HookDecision, HookOutcome, HookPoint, HookRun, MessageId, RepairKind,
    ResultSource, RunId, StepFailure, StepId, StepOrRequest, ToolKind,
};
pub use wire::{PROTOCOL_VERSION, inert_json, json_schema};
#[doc(hidden)]
pub use wording::{describe_answer, describe_failure, subject_of};
