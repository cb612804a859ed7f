//! A run as a tree of spans of time, which a display draws as a waterfall.

mod code;
mod requests;
mod rerun;
mod span;

use std::collections::HashMap;

use llm_do_ui_adapter::{
    AgentUpdate, FileInfo, RunId, RunStatus, StepId, StepOrRequest, UiAgentEvent, UiEvent,
    UiPayload, describe_answer, describe_failure,
};

use self::code::CodeSpans;
pub use self::span::{Ending, Kind, Span};
use crate::{
    Tally,
    code::{heading, script_in},
    preview::one_line,
    reuse::Reuse,
};

const LABEL_COLUMNS: usize = 200;
const SLOWEST: usize = 5;

/// Where a run's time and money went. Give it the events of any earlier runs that the run resumes
/// or continues, and then the run's own. The time between runs is left out.
#[derive(Default)]
pub struct Timeline {
    spans: Vec<Span>,
    runs: Vec<usize>,
    /// The id of each of `runs`.
    run_ids: Vec<String>,
    /// The runs of the task that is shown. Any others are earlier turns of its conversation.
    task: Option<Vec<RunId>>,
    tally: Tally,
    reuse: Reuse,
    /// The time on the timeline's own clock, which leaves out the time between runs.
    now_ms: u64,
    ahead_ms: u64,
    steps: HashMap<StepId, usize>,
    /// By the step that an agent runs under: its wait for a model, and its compaction.
    waits: HashMap<Option<StepId>, usize>,
    compactions: HashMap<Option<StepId>, usize>,
    /// By the same: its newest request, and why its next one is not reused.
    requests: HashMap<Option<StepId>, usize>,
    reasons: HashMap<Option<StepId>, String>,
    /// The newest run says which of its requests have failed, so that need not be inferred.
    tells_failures: bool,
    /// By the same: its newest request, until something shows that the model has replied to it.
    unanswered: HashMap<Option<StepId>, usize>,
    /// The unanswered requests of agents that have ended with an error, in the order of their ends.
    cut_off: Vec<usize>,
    /// How many files the events of the newest run have had.
    files: usize,
    /// The user's messages that the model has not been sent. A resume still sends them.
    unread: Vec<usize>,
    code: CodeSpans,
}

impl Timeline {
    /// Takes the next event.
    pub fn push(&mut self, event: &UiEvent) {
        if self.runs.is_empty() || self.run_id() != event.run_id.as_str() {
            self.begin_run(event);
        }
        self.now_ms = self.now_ms.max(event.timestamp.saturating_sub(self.ahead_ms));
        self.tally.apply(event);
        if self.is_of_task(event.run_id.as_str()) {
            self.reuse.apply(event);
        }
        let run = self.runs[self.runs.len() - 1];
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => {
                let ending = match update.status {
                    RunStatus::Completed => Ending::Fine,
                    _ if update.is_waiting => Ending::Waiting,
                    RunStatus::Error => Ending::Failed,
                    _ => Ending::Unfinished,
                };
                if !update.is_waiting {
                    self.stop_waiting();
                }
                let span = self.end(run, ending);
                span.usage = update.usage;
                if let Some(error) = &update.error {
                    span.add_text(
                        if update.is_waiting { "Waiting" } else { "Error" },
                        &error.message,
                    );
                    self.blame_request_for_run(error);
                }
            }
            UiPayload::Agent(update) => self.push_agent(update, run),
            _ => {}
        }
    }

    /// Says that no call of the newest run waits any longer. Its events cannot tell that, since an
    /// answer or a cancel comes after them.
    pub fn stop_waiting(&mut self) {
        let newest = self.newest_run();
        for span in &mut self.spans[newest..] {
            if span.ending == Ending::Waiting {
                span.ending = Ending::Unfinished;
            }
        }
    }

    fn begin_run(&mut self, event: &UiEvent) {
        self.stop_waiting();
        self.carry_phases_over();
        let first_open = self.newest_run();
        for span in &mut self.spans[first_open..] {
            span.end_ms.get_or_insert(self.now_ms);
        }
        (self.steps, self.waits, self.compactions, self.files) = Default::default();
        (self.unanswered, self.cut_off, self.tells_failures) = Default::default();
        (self.requests, self.reasons) = Default::default();
        self.run_ids.push(event.run_id.to_string());
        self.ahead_ms = event.timestamp.saturating_sub(self.now_ms);
        let run = self.add(None, Kind::Run, &format!("run {}", crate::short_id(&event.run_id)));
        self.runs.push(run);
    }

    fn push_agent(&mut self, AgentUpdate { scope, event }: &AgentUpdate, run: usize) {
        let under = scope.parent_step_id;
        let agent = under.and_then(|step| self.steps.get(&step).copied()).unwrap_or(run);
        match event {
            UiAgentEvent::AgentStart { .. } => {
                let span = &mut self.spans[agent];
                match span.kind {
                    Kind::Run => {
                        span.label = format!("{} · {}", one_line(&scope.agent, 64), span.label);
                    }
                    _ => span.kind = Kind::Agent,
                }
            }
            UiAgentEvent::AgentComplete { status, .. } => self.end_requests(under, *status),
            UiAgentEvent::UserMessage { content, attachments } => {
                if under.is_none() {
                    self.spans[run].add_text("Input", content);
                    self.unread.clear();
                    self.code.forget_earlier_runs();
                }
                self.add_files(Some(agent), attachments);
            }
            UiAgentEvent::Steer { content, attachments } => {
                let message = self.add(
                    Some(agent),
                    Kind::Message,
                    &format!("message: {}", one_line(content, LABEL_COLUMNS)),
                );
                self.end(message, Ending::Unfinished).add_text("Text", content);
                self.add_files(Some(message), attachments);
                self.unread.push(message);
            }
            UiAgentEvent::SteerDelivered => {
                for message in self.unread.drain(..) {
                    self.spans[message].ending = Ending::Fine;
                }
            }
            UiAgentEvent::TextDelta { delta, .. } if let Some(&wait) = self.waits.get(&under) => {
                span::keep_start(&mut self.spans[wait].draft, delta);
            }
            UiAgentEvent::ReasoningDelta { delta, .. }
                if let Some(&wait) = self.waits.get(&under) =>
            {
                span::keep_start(&mut self.spans[wait].reasoning, delta);
            }
            UiAgentEvent::ToolResult { step_id, attachments, .. } => {
                self.add_files(self.steps.get(step_id).copied(), attachments);
                self.push_step(event);
            }
            UiAgentEvent::Final { content } => self.spans[run].add_text("Answer", content),
            UiAgentEvent::Warning { message } => self.spans[agent].add_text("Warning", message),
            UiAgentEvent::ModelRequest { model, message_id } => {
                let request = self.begin_request(under, agent, model);
                self.spans[request].id = Some(StepOrRequest::Request(*message_id));
                self.explain_request(under, request);
            }
            UiAgentEvent::RequestFailed { error, .. } => {
                self.end_without_reply(under, error.as_deref());
            }
            UiAgentEvent::ReplyReused { .. }
            | UiAgentEvent::CallReused { .. }
            | UiAgentEvent::NotReused { .. } => drop(self.push_reuse(under, event)),
            UiAgentEvent::Text { content, .. } | UiAgentEvent::Refusal { content } => {
                self.unanswered.remove(&under);
                if let Some(&wait) = self.waits.get(&under) {
                    self.spans[wait].draft = String::new();
                    self.spans[wait].add_text("Text", content);
                }
            }
            UiAgentEvent::Usage { usage, .. } => self.charge(under, agent, usage),
            UiAgentEvent::Retry { attempt, reason, .. } => {
                self.fail_request(under, reason);
                let wait = self.add(Some(agent), Kind::Retry, &format!("wait for retry {attempt}"));
                self.spans[wait].add_text("Reason", reason);
                self.waits.insert(under, wait);
            }
            UiAgentEvent::RateLimit { delay_ms, .. } => self.add_rate_limit(under, *delay_ms),
            UiAgentEvent::ModelFallback { from, to, reason } => {
                self.fail_request(under, reason);
                self.spans[agent].add_text("Fallback", &format!("from {from} to {to}"));
            }
            UiAgentEvent::Repair { detail, .. } => self.spans[agent].add_text("Repair", detail),
            UiAgentEvent::Instructions { files } => {
                self.spans[agent].add_text("Instructions", &files.join(", "));
            }
            UiAgentEvent::HookComplete { run, outcome, .. } if outcome.reason.is_some() => {
                let reason = outcome.reason.as_deref().unwrap_or_default();
                self.spans[agent]
                    .add_text("Hook", &format!("{} `{}`: {reason}", run.point, run.hook));
            }
            UiAgentEvent::Background(job) if let Some(failed) = job.failure() => {
                let label = format!("job {}: {}", job.job, job.command);
                let end = self.add(Some(agent), Kind::Tool, &label);
                self.end(end, Ending::Failed).set_outcome("Failure", &describe_failure(&failed));
            }
            UiAgentEvent::CompactionStart { .. } => {
                // A compaction begins during a request only when the provider has refused its size.
                if self.has_open_request(under) {
                    self.fail_request(under, "the conversation does not fit the model's window");
                }
                let compaction = self.add(Some(agent), Kind::Compaction, "compaction");
                self.compactions.insert(under, compaction);
            }
            UiAgentEvent::CompactionComplete { compacted, .. } => {
                if *compacted {
                    self.unanswered.remove(&under);
                }
                if let Some(compaction) = self.compactions.remove(&under) {
                    self.end(compaction, if *compacted { Ending::Fine } else { Ending::Failed });
                }
            }
            UiAgentEvent::StepStart {
                step_id,
                title,
                within_step_id,
                phase,
                label,
                is_entry,
                ..
            } => {
                self.unanswered.remove(&under);
                let code = within_step_id.and_then(|step| self.steps.get(&step).copied());
                let parent =
                    code.map_or(agent, |code| self.place_call(code, heading(phase.as_deref())));
                let label = heading(label.as_deref());
                let step = self.add(Some(parent), Kind::Tool, label.as_ref().unwrap_or(title));
                if label.is_some() {
                    self.spans[step].add_text("Call", title);
                }
                if *is_entry {
                    self.code.with_log.insert(step);
                }
                self.spans[step].id = Some(StepOrRequest::Step(*step_id));
                self.steps.insert(*step_id, step);
            }
            _ => drop(self.push_step(event)),
        }
    }

    fn add_files(&mut self, span: Option<usize>, files: &[FileInfo]) {
        if let Some(span) = span {
            self.spans[span].files.extend((self.files..).zip(files.iter().cloned()));
        }
        self.files += files.len();
    }

    fn push_step(&mut self, event: &UiAgentEvent) -> Option<()> {
        match event {
            UiAgentEvent::ToolCall { step_id, tool, args, .. } => {
                let span = &mut self.spans[*self.steps.get(step_id)?];
                match script_in(tool, args) {
                    Some(code) => span.add_text("Code", code),
                    None => span.add_json("Arguments", args),
                }
            }
            UiAgentEvent::ToolProgress { step_id, message, progress, total, .. } => {
                let step = *self.steps.get(step_id)?;
                if progress.is_none() && self.code.with_log.contains(&step) {
                    self.add_log(step, message);
                }
                let span = &mut self.spans[step];
                span.progress = progress.zip(total.filter(|&total| total > 0.0)).or(span.progress);
                span.add_output(message);
            }
            UiAgentEvent::ApprovalRequest { step_id, description, .. } => {
                let step = *self.steps.get(step_id)?;
                let approval = self.add(Some(step), Kind::Approval, "wait for approval");
                self.spans[approval].add_text("Question", description);
            }
            UiAgentEvent::ApprovalResult { step_id, approved, answered_by, .. } => {
                let step = *self.steps.get(step_id)?;
                let approval = *self.spans[step].children.last()?;
                let span =
                    self.end(approval, if *approved { Ending::Fine } else { Ending::Failed });
                if let Some(answerer) = answered_by {
                    span.set_outcome("Answered", &describe_answer(*approved, answerer));
                }
                // Start the step's span after the approval. The wait has its own bar, and must not
                // make the tool look slow.
                self.spans[step].start_ms = self.now_ms;
            }
            UiAgentEvent::ApprovalDeferred { step_id, .. } => {
                let approval = *self.spans[*self.steps.get(step_id)?].children.last()?;
                self.end(approval, Ending::Unfinished);
            }
            UiAgentEvent::ToolResult { step_id, result, is_error, failed_command, .. } => {
                let heading = if *is_error { "Error" } else { "Result" };
                let span = &mut self.spans[*self.steps.get(step_id)?];
                if let Some(failed) = failed_command {
                    span.set_outcome("Failure", &describe_failure(failed));
                }
                span.add_json(heading, result);
            }
            UiAgentEvent::StepComplete { step_id, reason, failed_command, .. } => {
                let ending = Ending::of_step(*reason, failed_command.is_some());
                let step = self.steps.remove(step_id)?;
                self.leave_phase(step, ending);
                let span = self.end(step, ending);
                if ending == Ending::Waiting
                    && let Some((heading, _)) = span.details.last_mut()
                    && *heading == "Error"
                {
                    *heading = "Waiting";
                }
                if ending == Ending::Failed {
                    self.blame_request_for_agent(step);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add(&mut self, parent: Option<usize>, kind: Kind, label: &str) -> usize {
        let index = self.spans.len();
        self.spans.push(Span::new(kind, one_line(label, LABEL_COLUMNS), parent, self.now_ms));
        for parent in parent.into_iter() {
            self.spans[parent].children.push(index);
        }
        index
    }

    fn end(&mut self, index: usize, ending: Ending) -> &mut Span {
        let span = &mut self.spans[index];
        (span.end_ms, span.ending) = (Some(self.now_ms), ending);
        span
    }

    /// All spans, in the order in which they began. Other methods name a span by its index here.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The user's messages that the model has not been sent.
    pub fn unread_messages(&self) -> &[usize] {
        &self.unread
    }

    /// What each agent has used.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// The time of the newest event, on the timeline's own clock.
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    /// The newest run.
    pub fn run_id(&self) -> &str {
        self.run_ids.last().map_or("", String::as_str)
    }

    /// The span of the newest run. All that run's other spans come after it.
    pub fn newest_run(&self) -> usize {
        self.runs.last().copied().unwrap_or_default()
    }

    /// The run that a span belongs to.
    pub fn run_of(&self, index: usize) -> &str {
        let earlier = self.runs.partition_point(|&run| run <= index).saturating_sub(1);
        self.run_ids.get(earlier).map_or("", String::as_str)
    }

    /// Each span's index and depth, every parent ahead of its children. It leaves out what is under a span that `is_open` refuses.
    pub fn rows(&self, is_open: impl Fn(usize) -> bool) -> impl Iterator<Item = (usize, usize)> {
        let mut pending: Vec<_> = self.runs.iter().rev().map(|&run| (run, 0)).collect();
        std::iter::from_fn(move || {
            let (index, depth) = pending.pop()?;
            if is_open(index) {
                pending.extend(
                    self.spans[index].children.iter().rev().map(|&child| (child, depth + 1)),
                );
            }
            Some((index, depth))
        })
    }

    /// The tool calls that took longest. Agents and scripts are left out: their time is that of what they did.
    pub fn slowest_steps(&self) -> Vec<usize> {
        let is_tool = |span: &Span| span.kind == Kind::Tool && !span.has_calls;
        let mut steps: Vec<_> =
            (0..self.spans.len()).filter(|&at| is_tool(&self.spans[at])).collect();
        steps.sort_by_key(|&at| std::cmp::Reverse(self.spans[at].duration_ms(self.now_ms)));
        steps.truncate(SLOWEST);
        steps
    }

    /// Where the span begins and ends, from 0 to 1.
    pub fn extent(&self, span: &Span) -> (f64, f64) {
        let share = |ms: u64| ms as f64 / self.now_ms.max(1) as f64;
        (share(span.start_ms), share(span.end_ms.unwrap_or(self.now_ms).min(self.now_ms)))
    }
}
