//! The permanent log lines, which the plain and rich displays share.

use llm_do_ui_adapter::{
    AgentScope, AgentUpdate, AnswerChannel, HookDecision, RepairKind, StepId, UiAgentEvent,
    describe_answer, describe_failure,
};
use llm_do_ui_state::code::script_in;
use serde_json::Value;

use crate::{
    RunUiState, Verbosity, code_log,
    preview::{code_lines, detail, duration, error_gist, gist, one_line, usage_words},
};

const GIST_COLUMNS: usize = 100;
/// An error may be longer than other lines, since the user needs all of it.
const ERROR_COLUMNS: usize = 500;
const NAME_COLUMNS: usize = 64;
const NOTABLE_WAIT_MS: u64 = 500;

/// What a line is, from which rich takes its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Note,
    /// What is meant to be read.
    Text,
    /// What to do next.
    Advice,
    Warning,
    Error,
}

/// One clean line.
pub(crate) struct Line {
    pub(crate) tone: Tone,
    pub(crate) text: String,
}

impl Line {
    pub(crate) fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }
}

/// What goes in front of a line to say whose it is.
pub(crate) fn label(scope: &AgentScope, state: &RunUiState) -> String {
    format!("[{}] ", state.agent_name(scope))
}

pub(crate) struct StepResult {
    /// The [`label`] of the agent that made the call.
    pub(crate) label: String,
    pub(crate) is_of_entry_agent: bool,
    /// How many steps it ran under.
    pub(crate) level: u32,
    pub(crate) title: String,
    pub(crate) gist: String,
    pub(crate) is_error: bool,
    pub(crate) details: Vec<Line>,
}

fn title(state: &RunUiState, step_id: StepId, tool: &str) -> String {
    state.step(step_id).map_or_else(|| one_line(tool, NAME_COLUMNS), |step| step.title_with_phase())
}

fn details(value: &Value, verbosity: Verbosity) -> Vec<Line> {
    if verbosity >= Verbosity::Detailed { indented(detail(value)) } else { Vec::new() }
}

fn indented(lines: Vec<String>) -> Vec<Line> {
    lines.into_iter().map(|text| Line::new(Tone::Note, format!("    {text}"))).collect()
}

/// The line that says that a step began.
pub(crate) fn step_began(
    update: &AgentUpdate,
    state: &RunUiState,
    verbosity: Verbosity,
) -> Option<Line> {
    let UiAgentEvent::ToolCall { step_id, tool, .. } = &update.event else { return None };
    (!code_log::is_folded(state, *step_id, verbosity))
        .then(|| Line::new(Tone::Note, format!("→ {}", title(state, *step_id, tool))))
}

pub(crate) fn result(
    update: &AgentUpdate,
    state: &RunUiState,
    verbosity: Verbosity,
) -> Option<StepResult> {
    let &UiAgentEvent::ToolResult {
        step_id,
        ref tool,
        ref result,
        is_error,
        ref failed_command,
        ..
    } = &update.event
    else {
        return None;
    };
    let mark = state.step(step_id).and_then(|step| step.reuse_mark());
    let mark = mark.map(|mark| format!("[{mark}] ")).unwrap_or_default();
    let is_shown = verbosity > Verbosity::Quiet && !code_log::is_folded(state, step_id, verbosity);
    is_shown.then(|| StepResult {
        label: label(&update.scope, state),
        is_of_entry_agent: update.scope.depth == 0,
        level: state.step(step_id).map_or(update.scope.depth, |step| step.level),
        title: title(state, step_id, tool),
        gist: mark
            + &match failed_command {
                Some(failed) => one_line(&describe_failure(failed), ERROR_COLUMNS),
                None if is_error => error_gist(result, ERROR_COLUMNS),
                None => gist(result, GIST_COLUMNS),
            },
        is_error: is_error || failed_command.is_some(),
        details: details(result, verbosity),
    })
}

/// The lines for any event, apart from a step's own result.
pub(crate) fn lines(update: &AgentUpdate, state: &RunUiState, verbosity: Verbosity) -> Vec<Line> {
    let (tone, text) = match &update.event {
        UiAgentEvent::Warning { message } => {
            (Tone::Warning, format!("warning: {}", one_line(message, ERROR_COLUMNS)))
        }
        UiAgentEvent::ModelFallback { from, to, reason } => {
            let [from, to] = [from, to].map(|model| one_line(model, NAME_COLUMNS));
            let reason = one_line(reason, ERROR_COLUMNS);
            (Tone::Warning, format!("warning: {from} is unavailable; going on with {to}: {reason}"))
        }
        _ if verbosity == Verbosity::Quiet => return Vec::new(),
        UiAgentEvent::ToolCall { tool, args, .. }
            if verbosity >= Verbosity::Detailed
                && let Some(code) = script_in(tool, args) =>
        {
            return indented(code_lines(code));
        }
        UiAgentEvent::ToolCall { args, .. } => return details(args, verbosity),
        UiAgentEvent::ToolResult { step_id, .. } => {
            return code_log::summary(state, *step_id, verbosity);
        }
        // If the hook objects, the call fails, and is logged or counted as that.
        UiAgentEvent::HookComplete { run, .. }
            if run.step_id.is_some_and(|step| code_log::is_folded(state, step, verbosity)) =>
        {
            return Vec::new();
        }
        UiAgentEvent::Retry { attempt, delay_ms, reason, .. } => {
            let (delay, reason) = (duration(*delay_ms), one_line(reason, ERROR_COLUMNS));
            (Tone::Warning, format!("retry {attempt} in {delay}: {reason}"))
        }
        UiAgentEvent::RateLimit { model, delay_ms, .. }
            if *delay_ms >= NOTABLE_WAIT_MS || verbosity >= Verbosity::Detailed =>
        {
            let (delay, model) = (duration(*delay_ms), one_line(model, NAME_COLUMNS));
            (Tone::Note, format!("waiting {delay} for the rate limit of {model}"))
        }
        // Do not report repaired reasoning, which such a model needs on every turn.
        UiAgentEvent::Repair { kind, detail }
            if *kind != RepairKind::Thinking || verbosity >= Verbosity::Detailed =>
        {
            (Tone::Note, format!("repaired: {}", one_line(detail, ERROR_COLUMNS)))
        }
        UiAgentEvent::NotReused { reason, .. } if state.reuse.is_news(reason) => {
            (Tone::Note, format!("not reused: {}", one_line(reason, ERROR_COLUMNS)))
        }
        // The replies of a called agent are counted on the line of its step.
        UiAgentEvent::ReplyReused { saved, .. }
            if update.scope.depth == 0 || verbosity >= Verbosity::Detailed =>
        {
            let saving = usage_words(saved).map(|words| format!(", which saved {words}"));
            (Tone::Note, format!("reused a reply{}", saving.unwrap_or_default()))
        }
        UiAgentEvent::Instructions { files } => {
            (Tone::Note, format!("following {}", one_line(&files.join(", "), ERROR_COLUMNS)))
        }
        UiAgentEvent::HookComplete { run, outcome, duration_ms } => {
            let reason = || one_line(outcome.reason.as_deref().unwrap_or_default(), GIST_COLUMNS);
            let what = match outcome.decision {
                Some(HookDecision::Block) => format!("objects: {}", reason()),
                _ if outcome.args.is_some() => "changed the arguments".into(),
                Some(HookDecision::Allow) => "allows the call".into(),
                _ if outcome.context.is_some() => "added context".into(),
                _ if verbosity >= Verbosity::Detailed => format!("took {}", duration(*duration_ms)),
                _ => return Vec::new(),
            };
            (
                Tone::Note,
                format!("{} hook `{}` {what}", run.point, one_line(&run.hook, NAME_COLUMNS)),
            )
        }
        UiAgentEvent::Steer { content, .. } => {
            (Tone::Advice, format!("> {}", one_line(content, ERROR_COLUMNS)))
        }
        // Whoever has answered at the terminal has the answer on their screen.
        UiAgentEvent::ApprovalResult { tool, approved, answered_by: Some(answerer), .. }
            if answerer.via != AnswerChannel::Terminal || verbosity >= Verbosity::Detailed =>
        {
            let answer = describe_answer(*approved, answerer);
            (Tone::Note, one_line(&format!("{tool} {answer}"), ERROR_COLUMNS))
        }
        UiAgentEvent::Background(command) if let Some(failed) = command.failure() => {
            let line = one_line(&command.command, GIST_COLUMNS);
            let failure = one_line(&describe_failure(&failed), ERROR_COLUMNS);
            (Tone::Error, format!("✗ job {}, {line}: {failure}", command.job))
        }
        UiAgentEvent::Background(command) if let Some(code) = command.exit_code => {
            let (job, line) = (command.job, one_line(&command.command, GIST_COLUMNS));
            (Tone::Note, format!("job {job} has ended with exit code {code}: {line}"))
        }
        UiAgentEvent::CompactionComplete { compacted: true, .. } => {
            (Tone::Note, "compacted the context".into())
        }
        UiAgentEvent::CompactionComplete { .. } => {
            (Tone::Warning, "could not compact the context".into())
        }
        UiAgentEvent::Usage { model, usage, duration_ms } if verbosity >= Verbosity::Detailed => {
            let (model, time) = (one_line(model, NAME_COLUMNS), duration(*duration_ms));
            (
                Tone::Note,
                format!(
                    "{model} · {} in · {} out · {time}",
                    usage.input_tokens, usage.output_tokens
                ),
            )
        }
        _ => return Vec::new(),
    };
    vec![Line::new(tone, text)]
}
