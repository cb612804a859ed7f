//! The person at the terminal, as an [`Approver`].

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use llm_do_project::{
    events::ApprovalRequest,
    runtime::{Approver, Decision, async_trait},
};
use llm_do_ui_adapter::adapt_approval;
use llm_do_ui_display::{Answer, Prompt, Question};
use tokio::sync::{Mutex, oneshot};

use crate::display::{SharedDisplay, terminal_look};

#[derive(Clone)]
pub(crate) struct TerminalApprover {
    /// Opened at the first question. Holding it is having the turn to ask.
    state: Arc<OnceLock<Option<Arc<Mutex<PromptState>>>>>,
    /// The display that has to step aside, if it is on the terminal.
    display: Option<SharedDisplay>,
}

struct PromptState {
    prompt: Prompt,
    /// Rules that were said yes to. The runtime learns of one just too late for the question next in line.
    granted: HashSet<String>,
}

impl TerminalApprover {
    pub(crate) fn new(display: Option<SharedDisplay>) -> Self {
        Self { state: Arc::default(), display }
    }

    pub(crate) async fn forget_answers(&self) {
        if let Some(Some(state)) = self.state.get() {
            state.lock().await.granted.clear();
        }
    }

    fn state(&self) -> Option<&Arc<Mutex<PromptState>>> {
        let open = || {
            Some(Arc::new(Mutex::new(PromptState {
                prompt: Prompt::open(terminal_look())?,
                granted: HashSet::new(),
            })))
        };
        self.state.get_or_init(open).as_ref()
    }
}

impl PromptState {
    fn ask(&mut self, question: &Question, is_withdrawn: &dyn Fn() -> bool) -> Decision {
        match self.prompt.ask(question, is_withdrawn) {
            Ok(Some(Answer::Yes)) => Decision::Approve,
            Ok(Some(Answer::YesForRun)) => {
                self.granted.extend(question.rule().map(String::from));
                Decision::ApproveForRun
            }
            Ok(Some(Answer::No(reason))) => Decision::Deny(reason),
            Ok(None) | Err(_) => Decision::Unavailable,
        }
    }
}

#[async_trait]
impl Approver for TerminalApprover {
    fn is_available(&self) -> bool {
        self.state().is_some()
    }

    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let Some((state, question)) = self.state().zip(Question::new(adapt_approval(request)))
        else {
            return Decision::Unavailable;
        };
        let mut state = state.clone().lock_owned().await;
        if question.rule().is_some_and(|rule| state.granted.contains(rule)) {
            return Decision::Approve;
        }
        let mut display = match &self.display {
            Some(display) => Some(display.clone().lock_owned().await),
            None => None,
        };
        let (answer, answered) = oneshot::channel();
        // The thread keeps both locks until it has left the terminal, even if this future is dropped.
        tokio::task::spawn_blocking(move || {
            let mut decision = Decision::Unavailable;
            let mut ask = || decision = state.ask(&question, &|| answer.is_closed());
            match display.as_mut().and_then(|display| display.as_mut()) {
                Some(display) => display.step_aside(&mut ask),
                None => ask(),
            }
            drop(display);
            let _ = answer.send(decision);
        });
        answered.await.unwrap_or(Decision::Unavailable)
    }
}
