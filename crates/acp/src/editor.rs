//! What a run asks of the editor: approvals, answers to questions, and its buffers.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_client_protocol_schema::v1::{
    AgentRequest, ClientCapabilities, CreateElicitationRequest, CreateElicitationResponse,
    ElicitationAction, ElicitationCapabilities, ElicitationFormMode, ElicitationSchema,
    ElicitationSessionScope, InitializeRequest, PermissionOption, PermissionOptionKind,
    ReadTextFileRequest, ReadTextFileResponse, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SessionId, SessionNotification, ToolCall, WriteTextFileRequest,
};
use llm_do_host::{
    local_answerer,
    project::{
        CancelHandle, KeptRules, ToolError,
        events::{AnswerChannel, Answerer, ApprovalRequest, Form, Rule},
        runtime::{Approver, Decision, async_trait},
        tools::Buffers,
    },
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    rpc::{Peer, lock},
    updates::Translator,
};

/// The time limit for the editor to read or write a file. A thread blocks on the answer.
const FILE_TIME: Duration = Duration::from_secs(30);

// The ids of a permission request's options.
const ALLOW_ONCE: &str = "allow_once";
const ALLOW_ALWAYS: &str = "allow_always";
const REJECT_ONCE: &str = "reject_once";

/// The editor, as one session sees it.
#[derive(Clone)]
pub(crate) struct Editor {
    peer: Peer,
    pub(crate) session: SessionId,
    pub(crate) capabilities: Arc<ClientCapabilities>,
    name: Option<String>,
    pub(crate) turn: Arc<Mutex<Turn>>,
}

pub(crate) struct Turn {
    /// `Some` while a prompt is being answered.
    pub(crate) cancel: Option<CancelHandle>,
    pub(crate) translator: Translator,
    pub(crate) kept: Option<KeptRules>,
}

fn options(request: &ApprovalRequest) -> Vec<PermissionOption> {
    let mut options =
        vec![PermissionOption::new(ALLOW_ONCE, "Allow", PermissionOptionKind::AllowOnce)];
    if let Some(rule) = &request.rule {
        let name = format!("Always allow {rule} in this project");
        options.push(PermissionOption::new(ALLOW_ALWAYS, name, PermissionOptionKind::AllowAlways));
    }
    options.push(PermissionOption::new(REJECT_ONCE, "Reject", PermissionOptionKind::RejectOnce));
    options
}

impl Editor {
    pub(crate) fn new(peer: Peer, session: SessionId, client: &InitializeRequest) -> Self {
        let capabilities = Arc::new(client.client_capabilities.clone());
        let translator = Translator::new(session.clone(), &capabilities, Default::default());
        Self {
            peer,
            session,
            capabilities,
            name: client.client_info.as_ref().map(|info| info.name.clone()),
            turn: Arc::new(Mutex::new(Turn { cancel: None, translator, kept: None })),
        }
    }

    pub(crate) async fn update(&self, updates: Vec<SessionNotification>) {
        for update in updates {
            self.peer.notify(update).await;
        }
    }

    pub(crate) fn cancel_turn(&self) {
        if let Some(cancel) = &lock(&self.turn).cancel {
            cancel.cancel();
        }
    }

    /// `None` if the editor cannot show the form, or its user gives no answer.
    async fn fill(
        &self,
        message: &str,
        form: &Form,
        session: SessionId,
        call: ToolCall,
    ) -> Option<Decision> {
        let scope = ElicitationSessionScope::new(session).tool_call_id(call.tool_call_id);
        let schema = ElicitationSchema::deserialize(&form.schema).ok()?;
        let question =
            CreateElicitationRequest::new(ElicitationFormMode::new(scope, schema), message);
        let answer: CreateElicitationResponse =
            self.peer.request(AgentRequest::CreateElicitationRequest(question)).await.ok()?;
        match answer.action {
            ElicitationAction::Accept(accepted) => {
                match serde_json::to_value(accepted.content.unwrap_or_default()) {
                    Ok(Value::Object(fields)) => Some(Decision::Fill(fields)),
                    _ => None,
                }
            }
            ElicitationAction::Decline => Some(Decision::Deny(None)),
            _ => None,
        }
    }

    /// `None` if the editor gives no answer that was on offer.
    async fn ask_permission(
        &self,
        request: &ApprovalRequest,
        session: SessionId,
        call: ToolCall,
    ) -> Option<Decision> {
        let question = RequestPermissionRequest::new(session, call.into(), options(request));
        let answer: RequestPermissionResponse =
            self.peer.request(AgentRequest::RequestPermissionRequest(question)).await.ok()?;
        match answer.outcome {
            RequestPermissionOutcome::Selected(selected) => match &*selected.option_id.0 {
                ALLOW_ONCE => Some(Decision::Approve),
                ALLOW_ALWAYS => {
                    self.keep(request.rule.as_ref()?).await;
                    Some(Decision::ApproveForRun)
                }
                REJECT_ONCE => Some(Decision::Deny(None)),
                _ => None,
            },
            RequestPermissionOutcome::Cancelled => {
                self.cancel_turn();
                std::future::pending().await
            }
            _ => None,
        }
    }

    async fn keep(&self, rule: &Rule) {
        let kept = lock(&self.turn).kept.clone();
        if let Some(Err(error)) = kept.map(|kept| kept.add(rule)) {
            let message = format!("{error}; the rule holds for this turn only");
            let warning = lock(&self.turn).translator.warning(&message);
            self.peer.notify(SessionNotification::new(self.session.clone(), warning)).await;
        }
    }
}

#[async_trait]
impl Approver for Editor {
    fn takes_forms(&self) -> bool {
        self.capabilities.elicitation.as_ref().is_some_and(ElicitationCapabilities::supports_form)
    }

    fn answerer(&self, _: &ApprovalRequest) -> Answerer {
        local_answerer(AnswerChannel::Editor).with_client(self.name.as_deref())
    }

    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let Some((session, call)) = lock(&self.turn).translator.call_to_approve(request) else {
            return Decision::Unavailable;
        };
        let decision = match &request.form {
            Some(form) => self.fill(&request.description, form, session, call).await,
            None => self.ask_permission(request, session, call).await,
        };
        decision.unwrap_or(Decision::Unavailable)
    }
}

#[async_trait]
impl Buffers for Editor {
    async fn read(&self, path: &Path) -> Option<String> {
        if !self.capabilities.fs.read_text_file {
            return None;
        }
        let read = ReadTextFileRequest::new(self.session.clone(), path);
        let answer = self.peer.request(AgentRequest::ReadTextFileRequest(read));
        let answer: ReadTextFileResponse = timeout(FILE_TIME, answer).await.ok()?.ok()?;
        Some(answer.content)
    }

    fn takes_writes(&self) -> bool {
        self.capabilities.fs.write_text_file
    }

    async fn write(&self, path: &Path, text: &str) -> Result<(), ToolError> {
        let write = WriteTextFileRequest::new(self.session.clone(), path, text);
        let answer = self.peer.request::<IgnoredAny>(AgentRequest::WriteTextFileRequest(write));
        let why = match timeout(FILE_TIME, answer).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!(
                "it did not answer in {} s, so read the file to see what it has",
                FILE_TIME.as_secs()
            ),
        };
        Err(ToolError::new(format!("the editor has not written {}: {why}", path.display())))
    }
}
