//! The person at the terminal, as an [`Approver`].

use std::{
    collections::HashSet,
    sync::{Arc, MutexGuard, OnceLock, PoisonError},
};

use llm_do_project::{
    CancelHandle, KeptRules, RuntimeEvent,
    events::{AgentEvent, ApprovalId, ApprovalRequest, EventKind, Form, Rule},
    runtime::{Approver, Decision, async_trait},
};
use llm_do_ui_adapter::adapt_approval;
use llm_do_ui_display::{Answer, Prompt, Question, Reply};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

use crate::{
    display::{SharedDisplay, terminal_look},
    output::tell,
};

#[derive(Clone)]
pub(crate) struct TerminalApprover {
    /// The prompt, which is opened at the first question. Its lock lets one question be asked at a
    /// time.
    state: Arc<OnceLock<Option<Arc<Mutex<PromptState>>>>>,
    /// The display to suspend during a question, if it is on the terminal.
    display: Option<SharedDisplay>,
    run: Arc<std::sync::Mutex<RunState>>,
}

#[derive(Default)]
struct RunState {
    cancel: CancelHandle,
    kept: Option<KeptRules>,
    /// The prompt's lock, held until the run has acted on this question's answer. By then the run
    /// has withdrawn every waiting question that a new rule covers, so none of those is shown.
    turn: Option<(ApprovalId, OwnedMutexGuard<PromptState>)>,
}

struct PromptState {
    prompt: Prompt,
    /// The rules that the user has approved. The runtime forgets them when the run ends, but a chat
    /// keeps them.
    granted: HashSet<String>,
}

impl TerminalApprover {
    pub(crate) fn new(display: Option<SharedDisplay>) -> Self {
        Self { state: Arc::default(), display, run: Arc::default() }
    }

    fn run(&self) -> MutexGuard<'_, RunState> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn stop_with(&self, cancel: CancelHandle) {
        self.run().cancel = cancel;
    }

    pub(crate) fn keep_rules_in(&self, kept: Option<KeptRules>) {
        self.run().kept = kept;
    }

    pub(crate) fn observe(&self, event: &RuntimeEvent) {
        if let Some(AgentEvent::ApprovalResolved { approval_id, .. }) = event.agent_event() {
            self.run().turn.take_if(|(asked, _)| asked == approval_id);
        } else if matches!(event.kind, EventKind::RunStarted { .. } | EventKind::RunFinished { .. })
        {
            self.run().turn = None;
        }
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
    /// `None` if the person has pressed Esc.
    fn ask(
        &mut self,
        question: &Question,
        form: Option<&Form>,
        keeping: Option<(KeptRules, Rule)>,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> Option<Decision> {
        let reply = match form {
            Some(form) => self.prompt.fill(question, &form.schema, is_withdrawn),
            None => self.prompt.ask_offering(question, keeping.is_some(), is_withdrawn),
        };
        if let (Ok(Some(Reply::YesForProject)), Some((kept, rule))) = (&reply, keeping)
            && let Err(error) = kept.add(&rule)
        {
            tell(&format!("warning: {error}; the rule holds for this run only"));
        }
        Some(match reply {
            Ok(Some(Reply::Answer(Answer::Yes))) => Decision::Approve,
            Ok(Some(Reply::Answer(Answer::YesForRun) | Reply::YesForProject)) => {
                self.granted.extend(question.rule().map(String::from));
                Decision::ApproveForRun
            }
            Ok(Some(Reply::Answer(Answer::No(reason)))) => Decision::Deny(reason),
            Ok(Some(Reply::Filled(values))) => Decision::Fill(values),
            Ok(Some(_)) => return None,
            Ok(None) | Err(_) => Decision::Unavailable,
        })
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
        let keeping = self.run().kept.clone().zip(request.rule.clone());
        let form = request.form.clone();
        // The thread keeps both locks until it has left the terminal, even if this future is dropped.
        tokio::task::spawn_blocking(move || {
            let mut decision = Some(Decision::Unavailable);
            let mut ask = || {
                decision =
                    state.ask(&question, form.as_ref(), keeping.clone(), &|| answer.is_closed());
            };
            match display.as_mut().and_then(|display| display.as_mut()) {
                Some(display) => display.step_aside(&mut ask),
                None => ask(),
            }
            drop(display);
            let _ = answer.send((decision, state));
        });
        let Ok((decision, turn)) = answered.await else { return Decision::Unavailable };
        let Some(decision) = decision else {
            // The step is left unfinished, as Ctrl-C leaves it, so that a resume asks again.
            self.run().cancel.cancel();
            return std::future::pending().await;
        };
        if decision == Decision::ApproveForRun {
            self.run().turn = Some((request.approval_id, turn));
        }
        decision
    }
}
