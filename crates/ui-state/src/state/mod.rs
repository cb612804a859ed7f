mod agent;
mod calls;
mod steps;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use llm_do_ui_adapter::{
    AgentScope, AgentUpdate, BackgroundCommand, ResultSource, RunId, RunStatus, StepId, StepStatus,
    TokenUsage, UiAgentEvent, UiEvent, UiPayload,
};

pub use self::{
    agent::{RunningAgent, Wait},
    calls::{Calls, Phase},
};
use crate::{
    Tally, clean,
    preview::{duration, one_line},
    reuse::{self, Reuse},
    width::clip,
};

const NAME_COLUMNS: usize = 64;
const PREVIEW_COLUMNS: usize = 80;
const OUTPUT_LINES: usize = 4;
const OUTPUT_COLUMNS: usize = 200;
/// How much of the end of a step's output is kept, which is more than the shown lines take.
const OUTPUT_BYTES: usize = 4096;

/// What a live display knows of a run: its [`UiEvent`]s, folded. All text in it is clean.
#[derive(Clone, Debug, Default)]
pub struct RunUiState {
    run_id: Option<RunId>,
    status: Option<RunStatus>,
    /// The run has stopped because a call waits for an answer.
    is_waiting: bool,
    context_left_percent: Option<u8>,
    running: BTreeMap<StepId, RunningStep>,
    last_step: Option<LastStep>,
    /// Each running step, after the step that it runs under.
    tree: BTreeSet<(Option<StepId>, StepId)>,
    /// By the step that each runs under.
    agents: BTreeMap<Option<StepId>, RunningAgent>,
    #[doc(hidden)]
    pub tally: Tally,
    #[doc(hidden)]
    pub reuse: Reuse,
    /// What the runs that this one resumes have used.
    #[doc(hidden)]
    pub earlier_usage: Option<TokenUsage>,
    /// The commands that are running in the background, by their numbers. Their text is not clean.
    #[doc(hidden)]
    pub background: BTreeMap<u64, BackgroundCommand>,
    /// Messages from the user that the model has not been sent yet.
    #[doc(hidden)]
    pub waiting_messages: usize,
    /// The lines that the newest event has added to a workflow's log.
    #[doc(hidden)]
    pub logged: Vec<String>,
    /// The step that was [folded](RunningStep::is_folded) until the newest event.
    #[doc(hidden)]
    pub unfolded: Option<StepId>,
}

/// A step that has started and not ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunningStep {
    /// The step.
    pub step_id: StepId,
    /// Its tool, once the call has been seen.
    pub tool: Option<String>,
    /// Its place in the run, from 1.
    pub step_number: u64,
    /// When it started, in Unix milliseconds.
    pub started_at_ms: u64,
    /// What its arguments are about.
    pub args_preview: String,
    /// The agent that made the call.
    pub agent: String,
    /// The step that it runs under.
    pub parent: Option<StepId>,
    /// It waits for an approval.
    pub awaiting_approval: bool,
    /// The last few lines of its output or news.
    pub output: VecDeque<String>,
    /// How much is done, and how much there is to do.
    pub progress: Option<(f64, f64)>,
    /// The phase that a workflow has put it in.
    pub phase: Option<String>,
    /// The name that a workflow has given it.
    pub label: Option<String>,
    /// Its agent is code, and this step is that agent's whole call.
    pub is_entry: bool,
    /// How many steps it runs under, without those that are an entry.
    pub level: u32,
    /// What its own code has called.
    pub calls: Calls,
    /// It is one of many such calls by the same code, so a log only counts it.
    pub is_folded: bool,
    /// The step whose code has made the call.
    code_step: Option<StepId>,
    /// What it writes is a workflow's log, and not a tool's output.
    has_log: bool,
    /// Where its result is from, if a rerun does not execute it.
    source: Option<ResultSource>,
    /// How many replies the agent that it calls has had, and how many of them were reused.
    replies: u64,
    reused_replies: u64,
}

/// The step that ended last.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LastStep {
    /// Its tool.
    pub tool: String,
    /// How it ended. A command that has failed counts as an error.
    pub status: StepStatus,
    /// It has not failed, but waits for an answer.
    pub is_waiting: bool,
    /// How long the tool ran.
    pub duration_ms: u64,
    /// It was [folded](RunningStep::is_folded).
    pub is_folded: bool,
}

impl RunningStep {
    fn add_output(&mut self, message: &str) {
        let end = clean(
            &message[message.ceil_char_boundary(message.len().saturating_sub(OUTPUT_BYTES))..],
        );
        let lines = end.lines().rev().filter(|line| !line.trim().is_empty()).take(OUTPUT_LINES);
        let lines: Vec<_> = lines.map(|line| clip(line, OUTPUT_COLUMNS)).collect();
        self.output.extend(lines.into_iter().rev());
        // With a progress bar, each message replaces the one before.
        let kept = if self.progress.is_some() { 1 } else { OUTPUT_LINES };
        self.output.drain(..self.output.len().saturating_sub(kept));
    }

    /// What a rerun has reused of it, such as `recorded` or `1 of 2 replies reused`.
    #[doc(hidden)]
    pub fn reuse_mark(&self) -> Option<String> {
        let all = reuse::replies(self.replies);
        match (self.source, self.reused_replies) {
            (Some(source), _) => Some(reuse::source_word(source).into()),
            (None, 0) => None,
            (None, reused) if reused >= self.replies => Some(format!("{all} reused")),
            (None, reused) => Some(format!("{reused} of {all} reused")),
        }
    }

    #[doc(hidden)]
    pub fn title(&self) -> String {
        if let Some(label) = &self.label {
            return label.clone();
        }
        let tool = self.tool.clone().unwrap_or_else(|| format!("step {}", self.step_number));
        format!("{tool} {}", self.args_preview).trim_end().to_owned()
    }

    /// Such as `Scan › src/main.rs`, for a line that stands by itself.
    #[doc(hidden)]
    pub fn title_with_phase(&self) -> String {
        match &self.phase {
            Some(phase) => format!("{phase} › {}", self.title()),
            None => self.title(),
        }
    }
}

impl RunUiState {
    /// Folds in the next event.
    pub fn apply(&mut self, event: &UiEvent) {
        self.run_id.get_or_insert_with(|| event.run_id.clone());
        self.logged.clear();
        self.unfolded = None;
        self.tally.apply(event);
        self.reuse.apply(event);
        match &event.payload {
            UiPayload::Status(update) => {
                self.status = Some(update.status);
                self.is_waiting = update.is_waiting;
                if update.status.is_terminal() {
                    self.running.clear();
                    self.tree.clear();
                    self.agents.clear();
                }
            }
            UiPayload::Context(update) => {
                self.context_left_percent = Some(update.context_left_percent);
            }
            UiPayload::Agent(update) => self.apply_agent(update, event.timestamp),
            _ => {}
        }
    }

    fn apply_agent(&mut self, update: &AgentUpdate, timestamp: u64) {
        let parent = update.scope.parent_step_id;
        match &update.event {
            UiAgentEvent::TextDelta { .. } | UiAgentEvent::ReasoningDelta { .. } => {}
            UiAgentEvent::AgentComplete { .. } => drop(self.agents.remove(&parent)),
            UiAgentEvent::StepStart { .. }
            | UiAgentEvent::ToolCall { .. }
            | UiAgentEvent::ToolProgress { .. }
            | UiAgentEvent::ToolResult { .. }
            | UiAgentEvent::StepComplete { .. } => drop(self.apply_step(update, timestamp)),
            UiAgentEvent::ApprovalRequest { step_id, .. } => {
                self.unfold(*step_id);
                self.change(*step_id, |step| step.awaiting_approval = true);
            }
            UiAgentEvent::ApprovalResult { step_id, .. }
            | UiAgentEvent::ApprovalDeferred { step_id, .. } => {
                self.change(*step_id, |step| step.awaiting_approval = false);
            }
            UiAgentEvent::TaskResumed { earlier_usage } => {
                self.earlier_usage = Some(*earlier_usage);
            }
            UiAgentEvent::Background(command) if command.exit_code.is_some() => {
                drop(self.background.remove(&command.job));
            }
            UiAgentEvent::Background(command) => {
                drop(self.background.insert(command.job, command.clone()));
            }
            UiAgentEvent::HookStart(run) if let Some(step_id) = run.step_id => {
                self.change(step_id, |step| {
                    step.add_output(&format!("{} hook: {}\n", run.point, run.hook));
                });
            }
            UiAgentEvent::CallReused { step_id, source, .. } => {
                self.change(*step_id, |step| step.source = Some(*source));
            }
            UiAgentEvent::ReplyReused { .. } if let Some(step_id) = parent => {
                self.change(step_id, |step| step.reused_replies += 1);
            }
            UiAgentEvent::Steer { .. } => self.waiting_messages += 1,
            UiAgentEvent::SteerDelivered => self.waiting_messages = 0,
            UiAgentEvent::Final { .. } => {}
            event => {
                if let (UiAgentEvent::Usage { .. }, Some(step_id)) = (event, parent) {
                    self.change(step_id, |step| step.replies += 1);
                }
                if let (UiAgentEvent::AgentStart { .. }, Some(step_id)) = (event, parent) {
                    self.unfold(step_id);
                }
                let name = self.agent_name(&update.scope);
                let agent =
                    self.agents.entry(parent).or_insert_with(|| RunningAgent::new(name, timestamp));
                agent.apply(event, timestamp);
            }
        }
    }

    fn change(&mut self, step_id: StepId, change: impl FnOnce(&mut RunningStep)) {
        if let Some(step) = self.running.get_mut(&step_id) {
            change(step);
        }
    }

    /// What an agent call is known by: the label of its step, or else the agent's name.
    #[doc(hidden)]
    pub fn agent_name(&self, scope: &AgentScope) -> String {
        let step = scope.parent_step_id.and_then(|step_id| self.running.get(&step_id));
        let label = step.and_then(|step| step.label.as_ref());
        one_line(label.unwrap_or(&scope.agent), NAME_COLUMNS)
    }

    /// The run, once an event has come.
    pub fn run_id(&self) -> Option<&RunId> {
        self.run_id.as_ref()
    }

    /// `None` while idle, before the first status.
    pub fn status(&self) -> Option<RunStatus> {
        self.status
    }

    /// How much of the entry agent's window is free, where that is known.
    pub fn context_left_percent(&self) -> Option<u8> {
        self.context_left_percent
    }

    /// The newest step that is still running.
    pub fn active_step(&self) -> Option<&RunningStep> {
        self.running.values().next_back()
    }

    /// All running steps, oldest first.
    pub fn running_steps(
        &self,
    ) -> impl DoubleEndedIterator<Item = &RunningStep> + ExactSizeIterator {
        self.running.values()
    }

    /// The step that ended last.
    pub fn last_step(&self) -> Option<&LastStep> {
        self.last_step.as_ref()
    }

    /// Whether some agent's history is being summarised.
    pub fn is_compacting(&self) -> bool {
        self.agents().any(|agent| agent.compacting_since_ms.is_some())
    }

    #[doc(hidden)]
    pub fn agents(&self) -> impl Iterator<Item = &RunningAgent> {
        self.agents.values()
    }

    /// The agent that runs under this step; for `None`, the entry agent.
    #[doc(hidden)]
    pub fn agent(&self, under: Option<StepId>) -> Option<&RunningAgent> {
        self.agents.get(&under)
    }

    #[doc(hidden)]
    pub fn steps_under(&self, parent: Option<StepId>) -> impl Iterator<Item = &RunningStep> {
        let children = self.tree.range((parent, StepId::new(0))..=(parent, StepId::new(u64::MAX)));
        children.filter_map(|(_, step_id)| self.running.get(step_id))
    }

    #[doc(hidden)]
    pub fn step(&self, step_id: StepId) -> Option<&RunningStep> {
        self.running.get(&step_id)
    }

    /// Such as `RUNNING · tool=read_file · step=3 · ctx=87%`, without the parts that are unknown.
    pub fn status_line(&self) -> String {
        let status = match self.status {
            _ if self.is_waiting => "WAITING",
            None => "IDLE",
            Some(RunStatus::AwaitingUi) => "AWAITING_UI",
            Some(RunStatus::Completed) => "COMPLETED",
            Some(RunStatus::Error) => "ERROR",
            Some(RunStatus::Cancelled) => "CANCELLED",
            Some(_) => "RUNNING",
        };
        let step = self.active_step();
        let parts = [
            Some(status.to_owned()),
            step.and_then(|step| step.tool.as_ref()).map(|tool| format!("tool={tool}")),
            step.map(|step| format!("step={}", step.step_number)),
            self.context_left_percent.map(|percent| format!("ctx={percent}%")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    /// Such as `last: read_file · ok · 12ms`.
    pub fn last_line(&self) -> Option<String> {
        let LastStep { tool, status, is_waiting, duration_ms, .. } = self.last_step.as_ref()?;
        let status = match status {
            _ if *is_waiting => "waiting",
            StepStatus::Completed => "ok",
            StepStatus::Error => "err",
        };
        Some(format!("last: {tool} · {status} · {}", duration(*duration_ms)))
    }
}
