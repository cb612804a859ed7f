//! Who this process asks for approvals.

mod stdin;
mod terminal;
pub(crate) mod waiting;

use std::sync::{Arc, Mutex, PoisonError};

use llm_do_host::local_answerer;
use llm_do_project::{
    CancelHandle, KeptRules, Project, RuntimeEvent,
    events::{AnswerChannel, Answerer, ApprovalRequest, RunId},
    runtime::{Approver, Decision, SteerHandle, async_trait},
};

use self::{stdin::StdinApprover, terminal::TerminalApprover};
use crate::{
    args::{Control, RunFlags},
    display::SharedDisplay,
};

/// Asks the person at the terminal, or the program on stdin. If neither can answer and the run is
/// to wait, it prints how to answer from another process.
#[derive(Clone)]
pub(crate) struct CommandApprover {
    terminal: Option<TerminalApprover>,
    stdin: Option<Arc<StdinApprover>>,
    waits: bool,
    run: Arc<Mutex<Option<RunId>>>,
    display: Option<SharedDisplay>,
    /// The handle through which the program on stdin steers a run, outside a chat.
    pub(crate) steering: SteerHandle,
}

impl CommandApprover {
    /// `display` is suspended while a question is shown. The program on stdin can use `cancel` to
    /// stop the run.
    pub(crate) fn new(
        flags: &RunFlags,
        display: Option<SharedDisplay>,
        cancel: &CancelHandle,
    ) -> Result<Self, String> {
        let steering = SteerHandle::new();
        let stdin = flags
            .input
            .control
            .map(|Control::Stdin| StdinApprover::listen(cancel.clone(), steering.clone()));
        let stdin = stdin.transpose().map_err(|error| format!("cannot read stdin: {error}"))?;
        let asks_terminal = stdin.is_none() && !flags.output.nobody_is_asked();
        Ok(Self {
            terminal: asks_terminal.then(|| TerminalApprover::new(display.clone())),
            stdin: stdin.map(Arc::new),
            waits: flags.waits_for_approval(),
            run: Arc::default(),
            display,
            steering,
        })
    }

    /// Lets an answer of "always" save its rule for `project`.
    pub(crate) fn keep_rules_for(&self, project: &Project) {
        if let Some(terminal) = &self.terminal {
            terminal.keep_rules_in(KeptRules::of(project.origin()));
        }
    }

    /// Must be given each event of the run.
    pub(crate) fn observe(&self, event: &RuntimeEvent) {
        self.terminal.iter().for_each(|terminal| terminal.observe(event));
    }

    /// Sets the run that is about to begin, and the handle that Esc at a question cancels.
    pub(crate) fn set_run(&self, run: &RunId, cancel: &CancelHandle) {
        self.terminal.iter().for_each(|terminal| terminal.stop_with(cancel.clone()));
        *self.run.lock().unwrap_or_else(PoisonError::into_inner) = Some(run.clone());
    }

    pub(crate) async fn forget_answers(&self) {
        if let Some(terminal) = &self.terminal {
            terminal.forget_answers().await;
        }
    }

    fn somebody(&self) -> Option<&dyn Approver> {
        match (&self.stdin, &self.terminal) {
            (Some(stdin), _) => Some(&**stdin),
            (None, Some(terminal)) if terminal.is_available() => Some(terminal),
            _ => None,
        }
    }
}

#[async_trait]
impl Approver for CommandApprover {
    fn is_available(&self) -> bool {
        self.waits || self.somebody().is_some()
    }

    fn takes_forms(&self) -> bool {
        true
    }

    fn answerer(&self, _: &ApprovalRequest) -> Answerer {
        let is_on_stdin = self.stdin.is_some();
        local_answerer(if is_on_stdin { AnswerChannel::Stdin } else { AnswerChannel::Terminal })
    }

    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let decision = match self.somebody() {
            Some(somebody) => somebody.decide(request).await,
            None => Decision::Unavailable,
        };
        let run = self.run.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(run) = run.filter(|_| self.waits && decision == Decision::Unavailable) {
            waiting::announce(&run, request, self.display.clone()).await;
        }
        decision
    }
}
