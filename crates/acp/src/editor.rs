//! What a run asks of the editor: approvals, answers to questions, and its buffers.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_host::{
    local_answerer,
    project::{
        CancelHandle, KeptRules, ToolError,
        events::{AnswerChannel, Answerer, ApprovalRequest, Form},
        runtime::{Approver, Decision, async_trait},
        tools::Buffers,
    },
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    rpc::{Peer, lock},
    updates::Translator,
};

/// The time limit for the editor to read or write a file. A thread blocks on the answer.
const FILE_TIME: Duration = Duration::from_secs(30);

/// The editor, as one session sees it.
#[derive(Clone)]
pub(crate) struct Editor {
    pub(crate) peer: Peer,
    pub(crate) session: String,
    pub(crate) capabilities: Arc<Value>,
    pub(crate) name: Option<String>,
    pub(crate) turn: Arc<Mutex<Turn>>,
}

#[derive(Default)]
pub(crate) struct Turn {
    /// `Some` while a prompt is being answered.
    pub(crate) cancel: Option<CancelHandle>,
    pub(crate) translator: Translator,
    pub(crate) kept: Option<KeptRules>,
}

impl Editor {
    pub(crate) async fn update(&self, updates: Vec<(String, Value)>) {
        for (session, update) in updates {
            self.peer
                .notify("session/update", json!({ "sessionId": session, "update": update }))
                .await;
        }
    }

    async fn fill(
        &self,
        request: &ApprovalRequest,
        form: &Form,
        session: String,
        call: Value,
    ) -> Decision {
        let params = json!({ "sessionId": session, "toolCallId": call["toolCallId"], "mode": "form", "message": request.description, "requestedSchema": form.schema });
        let answer = self.peer.request("elicitation/create", params).await.unwrap_or_default();
        match answer["action"].as_str() {
            Some("accept") => {
                Decision::Fill(answer["content"].as_object().cloned().unwrap_or_default())
            }
            Some("decline") => Decision::Deny(None),
            _ => Decision::Unavailable,
        }
    }
}

#[async_trait]
impl Approver for Editor {
    fn takes_forms(&self) -> bool {
        self.capabilities["elicitation"]["form"].is_object()
    }

    fn answerer(&self, _: &ApprovalRequest) -> Answerer {
        local_answerer(AnswerChannel::Editor).with_client(self.name.as_deref())
    }

    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let Some((session, call)) = lock(&self.turn).translator.call_to_approve(request) else {
            return Decision::Unavailable;
        };
        if let Some(form) = &request.form {
            return self.fill(request, form, session, call).await;
        }
        let option =
            |kind: &str, name: &str| json!({ "optionId": kind, "kind": kind, "name": name });
        let always = request
            .rule
            .as_ref()
            .map(|rule| option("allow_always", &format!("Always allow {rule} in this project")));
        let options: Value =
            [Some(option("allow_once", "Allow")), always, Some(option("reject_once", "Reject"))]
                .into_iter()
                .flatten()
                .collect();
        let answer = self
            .peer
            .request(
                "session/request_permission",
                json!({ "sessionId": session, "toolCall": call, "options": options }),
            )
            .await;
        let outcome = &answer.unwrap_or_default()["outcome"];
        match (outcome["outcome"].as_str(), outcome["optionId"].as_str(), &request.rule) {
            (Some("selected"), Some("allow_once"), _) => Decision::Approve,
            (Some("selected"), Some("allow_always"), Some(rule)) => {
                let kept = lock(&self.turn).kept.clone();
                if let Some(Err(error)) = kept.map(|kept| kept.add(rule)) {
                    let warning = lock(&self.turn)
                        .translator
                        .warning(&format!("{error}; the rule holds for this turn only"));
                    self.update(vec![(self.session.clone(), warning)]).await;
                }
                Decision::ApproveForRun
            }
            (Some("selected"), Some("reject_once"), _) => Decision::Deny(None),
            (Some("cancelled"), ..) => {
                lock(&self.turn).cancel.iter().for_each(CancelHandle::cancel);
                std::future::pending().await
            }
            _ => Decision::Unavailable,
        }
    }
}

#[async_trait]
impl Buffers for Editor {
    async fn read(&self, path: &Path) -> Option<String> {
        if self.capabilities["fs"]["readTextFile"] != true {
            return None;
        }
        let read = self.peer.request(
            "fs/read_text_file",
            json!({ "sessionId": self.session, "path": path.to_str()? }),
        );
        Some(timeout(FILE_TIME, read).await.ok()?.ok()?["content"].as_str()?.to_owned())
    }

    fn takes_writes(&self) -> bool {
        self.capabilities["fs"]["writeTextFile"] == true
    }

    async fn write(&self, path: &Path, text: &str) -> Result<(), ToolError> {
        let write = self.peer.request(
            "fs/write_text_file",
            json!({ "sessionId": self.session, "path": path.to_string_lossy(), "content": text }),
        );
        let why = match timeout(FILE_TIME, write).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(fault)) => fault.message,
            Err(_) => format!(
                "it did not answer in {} s, so read the file to see what it has",
                FILE_TIME.as_secs()
            ),
        };
        Err(ToolError::new(format!("the editor has not written {}: {why}", path.display())))
    }
}
