//! `--control stdin`: a program answers approvals, steers and cancels, with one JSON-RPC line each.

use std::{
    collections::HashMap,
    io::{self, BufRead, Read},
};

use llm_do_project::{
    CancelHandle,
    events::{ApprovalId, ApprovalRequest},
    runtime::{Approver, Decision, SteerHandle, async_trait, exact_json},
};
use serde::Deserialize;
use tokio::sync::watch;

use crate::output::tell;

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_WAITING_ANSWERS: usize = 10_000;

#[derive(Deserialize)]
#[serde(tag = "method")]
enum Message {
    #[serde(rename = "approval.respond")]
    Respond { params: Response },
    #[serde(rename = "run.cancel")]
    Cancel,
    #[serde(rename = "run.steer")]
    Steer { params: Steer },
}

#[derive(Deserialize)]
struct Steer {
    content: String,
}

#[derive(Deserialize)]
struct Response {
    approval_id: ApprovalId,
    approved: bool,
    reason: Option<String>,
    #[serde(default)]
    remember: bool,
    /// The values for a question's form.
    content: Option<serde_json::Map<String, serde_json::Value>>,
}

#[derive(Default)]
struct Inbox {
    /// The answers that have arrived. One may come before the approver is asked, since the program
    /// sees the event first.
    answers: HashMap<ApprovalId, Decision>,
    has_ended: bool,
}

pub(crate) struct StdinApprover(watch::Sender<Inbox>);

impl StdinApprover {
    pub(crate) fn listen(cancel: CancelHandle, steering: SteerHandle) -> io::Result<Self> {
        let inbox = watch::Sender::new(Inbox::default());
        let filled = inbox.clone();
        std::thread::Builder::new().spawn(move || {
            read_messages(io::stdin().lock(), &filled, &cancel, &steering);
            filled.send_modify(|inbox| inbox.has_ended = true);
        })?;
        Ok(Self(inbox))
    }
}

fn read_messages(
    mut input: impl BufRead,
    inbox: &watch::Sender<Inbox>,
    cancel: &CancelHandle,
    steering: &SteerHandle,
) {
    let mut line = Vec::new();
    while let Ok(count @ 1..) = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
        match exact_json::from_slice(text) {
            _ if count as u64 == MAX_LINE_BYTES => {
                return tell("warning: a line on stdin is over 1 MiB, so no more are read");
            }
            Ok(Message::Cancel) => cancel.cancel(),
            Ok(Message::Steer { params }) => {
                if !steering.steer(params.content, Vec::new()) {
                    tell(
                        "warning: a `run.steer` is left out: it is blank, or the run can take no more messages",
                    );
                }
            }
            Ok(Message::Respond { params }) => inbox.send_modify(|inbox| {
                let decision = match params {
                    Response { approved: true, content: Some(ref values), .. } => {
                        Decision::Fill(values.clone())
                    }
                    Response { approved: true, remember: true, .. } => Decision::ApproveForRun,
                    Response { approved: true, .. } => Decision::Approve,
                    Response { ref reason, .. } => Decision::Deny(reason.clone()),
                };
                if inbox.answers.len() < MAX_WAITING_ANSWERS {
                    inbox.answers.entry(params.approval_id).or_insert(decision);
                }
            }),
            Err(_) if text.is_empty() => {}
            Err(error) => tell(&format!(
                "warning: a line on stdin is not `approval.respond`, `run.steer` or `run.cancel`: {error}"
            )),
        }
        line.clear();
    }
}

#[async_trait]
impl Approver for StdinApprover {
    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let id = request.approval_id;
        let mut inbox = self.0.subscribe();
        // It cannot fail while `self` holds the sender.
        let _ = inbox
            .wait_for(|inbox| inbox.has_ended || inbox.answers.contains_key(&id))
            .await
            .map(drop);
        let mut answer = None;
        self.0.send_if_modified(|inbox| {
            answer = inbox.answers.remove(&id);
            false
        });
        // The end of input is never a yes.
        answer.unwrap_or(Decision::Unavailable)
    }
}
