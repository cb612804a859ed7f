//! A command that runs at a point of a run, and may decide what happens there.

use std::fmt::Display;

use llm_do_runtime::{
    Hook, HookEvent, ToolError, async_trait,
    events::{HookDecision, HookOutcome, HookPoint},
};

use super::{
    input,
    matcher::HookMatcher,
    output::{self, Failure},
    program::{Exit, HookOwner, HookProgram},
    trigger::{HookDialect, HookTrigger},
};

/// A command as a [`Hook`]. It gets the event as JSON on stdin.
pub struct CommandHook {
    name: String,
    trigger: HookTrigger,
    dialect: HookDialect,
    is_async: bool,
    matcher: HookMatcher,
    program: HookProgram,
}

impl CommandHook {
    /// A hook that runs `program` at `trigger`, for what `matcher` matches.
    pub fn new(
        trigger: impl Into<HookTrigger>,
        matcher: HookMatcher,
        program: HookProgram,
    ) -> Self {
        let command = &program.command;
        let name = [&command.command]
            .into_iter()
            .chain(command.args.iter().flatten())
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let trigger = trigger.into();
        // These share their point with other hooks, and a resumed run tells hooks apart by name.
        let name = match trigger {
            HookTrigger::At(_) => name,
            other => format!("{other}: {name}"),
        };
        Self { name, trigger, dialect: HookDialect::ClaudeCode, is_async: false, matcher, program }
    }

    /// Says which program the hook was written for.
    #[must_use]
    pub fn in_dialect(self, dialect: HookDialect) -> Self {
        Self { dialect, ..self }
    }

    /// Says whether the hook is `async`. Its own program does not wait for such a hook, so it
    /// decides nothing and changes nothing.
    #[must_use]
    pub fn with_async(self, is_async: bool) -> Self {
        Self { is_async, ..self }
    }

    /// Whether the hook gets this result as one of the shell's. What a background command prints
    /// comes through other tools, and must not get past a hook that redacts the shell's output.
    fn takes_as_shell(&self, event: &HookEvent<'_>) -> bool {
        let Some((tool, _)) = event.call.filter(|_| event.result.is_some()) else { return false };
        ["shell_output", "shell_stop"].contains(&tool.name())
            && !self.matcher.fits_tool(tool.name(), tool.alias())
            && self.matcher.fits_tool("shell", None)
    }

    fn warning(&self, failure: &dyn Display) -> HookOutcome {
        let mut outcome = HookOutcome::default();
        outcome.notice = Some(format!(
            "the {} hook `{}` failed: {failure}",
            self.trigger, self.program.command.command
        ));
        outcome
    }
}

#[async_trait]
impl Hook for CommandHook {
    fn name(&self) -> &str {
        &self.name
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        let is_an_end = |point| matches!(point, HookPoint::Stop | HookPoint::SubagentStop);
        let is_due = match &self.program.owner {
            // A subagent's own `Stop` hook runs when that agent ends, whether it was called or is
            // the entry agent.
            HookOwner::Agent(name) => {
                *name == event.scope.agent
                    && (self.trigger.fits(event)
                        || is_an_end(event.point) && is_an_end(self.trigger.point()))
            }
            _ => self.trigger.fits(event),
        };
        is_due
            && match (self.trigger.point(), event.call) {
                (_, Some((tool, _))) => {
                    self.matcher.fits_tool(tool.name(), tool.alias()) || self.takes_as_shell(event)
                }
                (HookPoint::PreCompact, _) => self.matcher.fits(event.text),
                (HookPoint::SessionStart, _) => self.matcher.fits(input::SESSION_SOURCE),
                (HookPoint::SubagentStop, _) => self.matcher.fits(&event.scope.agent),
                _ => true,
            }
    }

    fn follows_review(&self) -> bool {
        self.trigger == HookTrigger::PermissionRequest
    }

    fn may_redact(&self) -> bool {
        self.trigger.point() == HookPoint::PostToolUse && !self.is_async
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        let reader = input::Reader {
            trigger: self.trigger,
            dialect: self.dialect,
            matcher: &self.matcher,
            takes_as_shell: self.takes_as_shell(event),
        };
        let input = input::of(event, &reader, &self.program.environment.folder());
        let occasion = output::Occasion {
            trigger: self.trigger,
            dialect: self.dialect,
            input: &input,
            call: event.call,
        };
        // A person is asked after a `PermissionRequest` hook, so its failure lets nothing through.
        let may_fail = self.is_async || self.trigger == HookTrigger::PermissionRequest;
        let Exit { code, stdout, stderr } = match self.program.execute(&input).await {
            Ok(ended) => ended,
            Err(error) if may_fail && !error.is_out_of_resources() => {
                return Ok(self.warning(&error));
            }
            Err(error) => return Err(error),
        };
        match occasion.read(code, stdout.trim(), stderr.trim()) {
            Ok(said) if self.is_async => {
                let mut outcome = HookOutcome::default();
                outcome.context = said.context;
                let is_block = said.decision == Some(HookDecision::Block);
                outcome.notice = said.notice.or(said.reason.filter(|_| is_block));
                Ok(outcome)
            }
            Ok(outcome) => Ok(outcome),
            Err(failure @ Failure::Exited { .. }) if may_fail => Ok(self.warning(&failure)),
            Err(failure) if self.is_async => Ok(self.warning(&failure)),
            Err(failure) => Err(failure.into()),
        }
    }
}
