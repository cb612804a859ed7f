//! Who this process asks for approvals.

mod stdin;
mod terminal;
mod waiting;

use std::sync::{Arc, Mutex, PoisonError};

use llm_do_project::{
    CancelHandle,
    events::{ApprovalRequest, RunId},
    runtime::{Approver, Decision, async_trait},
};

use self::{stdin::StdinApprover, terminal::TerminalApprover};
use crate::{
    args::{Control, RunFlags},
    display::SharedDisplay,
};

/// The person at the terminal, or the program on stdin. If neither answers and the run is to wait,
/// it says how to answer from elsewhere.
#[derive(Clone)]
pub(crate) struct CommandApprover {
    terminal: Option<TerminalApprover>,
    stdin: Option<Arc<StdinApprover>>,
    waits: bool,
    run: Arc<Mutex<Option<RunId>>>,
    display: Option<SharedDisplay>,
}

impl CommandApprover {
    /// `display` has to step aside for a question, and `cancel` is for the program on stdin.
    pub(crate) fn new(
        flags: &RunFlags,
        display: Option<SharedDisplay>,
        cancel: &CancelHandle,
    ) -> Result<Self, String> {
        let stdin = flags.input.control.map(|Control::Stdin| StdinApprover::listen(cancel.clone()));
        let stdin = stdin.transpose().map_err(|error| format!("cannot read stdin: {error}"))?;
        let asks_terminal = stdin.is_none() && !flags.output.nobody_is_asked();
        Ok(Self {
            terminal: asks_terminal.then(|| TerminalApprover::new(display.clone())),
            stdin: stdin.map(Arc::new),
            waits: flags.wait_for_approval,
            run: Arc::default(),
            display,
        })
    }

    /// Names the run that is about to begin.
    pub(crate) fn set_run(&self, run: &RunId) {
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
