//! A run is one ordered stream of [`RuntimeEvent`]s. This crate is that stream's vocabulary.
//!
//! It does no I/O, and knows neither the runtime that emits the events nor who reads them. Events
//! hold facts, never wording or colour meant for a screen, and they hold enough to rebuild a run.
//!
//! Later releases add variants and fields, so match with a wildcard arm and with `..`.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.

mod answerer;
mod command;
mod event;
mod facts;
mod hook;
mod ids;
mod limits;
mod message;
mod note;
mod options;
mod outcome;
mod request;
mod rerun;
mod rule;
mod settings;
mod step;
mod usage;

pub use answerer::{AnswerChannel, Answerer};
#[doc(hidden)]
pub use command::COMMAND_NOTE;
pub use command::FailedCommand;
pub use event::{
    AgentEvent, AgentScope, AgentStatus, EventKind, RepairKind, RunState, RuntimeEvent,
};
pub use facts::{Durability, DurabilityTracker};
pub use hook::{HookDecision, HookOutcome, HookPoint, HookRun};
pub use ids::{ApprovalId, MessageId, RunId, StepId};
pub use limits::{LimitChanges, Limits};
pub use message::{
    ArgumentDefect, AssistantTurn, Attachment, AttachmentData, Block, BlockContent, KeptResult,
    Message, Part, StopReason, ToolCall, ToolResult, UserMessage,
};
pub use note::RunNote;
pub use options::{CallerTool, CannedResult, RunOptions, ToolChoice};
pub use outcome::{CancelReason, Limit, Outcome, RunError};
pub use request::{Definitions, ReplyDetails, Saving, Sent};
pub use rerun::{
    CallMade, Effect, EffectOutcome, GivenResult, MalformedStepName, Reason, RerunRecord,
    ResultSource, StepName, StepOrRequest,
};
pub use rule::{MalformedRule, Pattern, Rule};
pub use settings::{
    ApprovalMode, ModelSettings, ReasoningEffort, RunSettings, Sampling, ServerTool, ServerToolType,
};
#[doc(hidden)]
pub use step::{APPROVE_TOOL, STEP_TOOL, UnaskedCall};
pub use step::{
    ApprovalRequest, BackgroundCommand, Form, StepFailure, StepHeading, StepOrigin, TextEdit,
    ToolKind,
};
pub use usage::Usage;
