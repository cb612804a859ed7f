//! Asks the client about one run's calls, or about those of a batch or an eval.

use std::sync::Arc;

use llm_do_host::project::{
    events::{Answerer, ApprovalRequest, RunId},
    runtime::{Approver, Decision, async_trait},
};

use crate::{
    client::Client,
    protocol::{Answer, Approval, AskApproval, RequestId},
};

/// Makes the approver for each run of `request`.
pub(crate) fn for_request(
    client: &Arc<Client>,
    request: RequestId,
) -> impl Fn(&RunId) -> Arc<dyn Approver> + Send + Sync + use<> {
    let client = client.clone();
    move |run| Arc::new(ClientApprover { client: client.clone(), request, run: run.clone() })
}

struct ClientApprover {
    client: Arc<Client>,
    request: RequestId,
    run: RunId,
}

#[async_trait]
impl Approver for ClientApprover {
    fn takes_forms(&self) -> bool {
        true
    }

    fn answerer(&self, _: &ApprovalRequest) -> Answerer {
        self.client.answerer()
    }

    async fn decide(&self, asked: &ApprovalRequest) -> Decision {
        let edit = asked.edit.as_ref();
        let approval = Approval {
            run_id: self.run.clone(),
            id: asked.step_id,
            tool: asked.tool.clone(),
            args: asked.args.clone(),
            description: asked.description.clone(),
            agent_path: asked.agent_path.clone(),
            old_text: edit.and_then(|edit| edit.old_text.clone()),
            new_text: edit.map(|edit| edit.new_text.clone()),
            hook_reason: asked.hook_reason.clone(),
            rerun_reason: asked.rerun_reason.clone(),
            question: asked.form.clone(),
        };
        let answer = self.client.ask(AskApproval { request: self.request, approval }).await;
        match answer.unwrap_or(Answer::Later).into() {
            // Values are no yes to a call: they may as well be a mistaken way of saying no.
            Decision::Fill(_) if asked.form.is_none() => Decision::Later,
            // The tool that asks is running, and cannot wait for a later run.
            Decision::Later if asked.form.is_some() => Decision::Unavailable,
            decision => decision,
        }
    }
}
