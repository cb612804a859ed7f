//! Lets a running tool ask the user a question. The question goes to the approver, like a request
//! for approval.

use serde_json::{Map, Value, json};

use crate::{
    agent::tool::ToolContext,
    agent_loop::question,
    call::approver::Decision,
    events::{ApprovalMode, Form},
    schema::LazySchema,
};

/// How many times a form is shown if its answers are invalid.
const MAX_ATTEMPTS: u32 = 3;

/// The user's reply to a form.
#[derive(Debug)]
pub enum FormReply {
    /// The values, which are valid under the form's schema.
    Filled(Value),
    /// The user said no.
    Declined,
    /// Nobody answered.
    Unanswered,
}

/// Fills in the defaults of the fields that `values` lacks, and validates the result.
async fn complete(form: &Form, mut values: Map<String, Value>) -> Result<Value, String> {
    for (name, field) in form.schema["properties"].as_object().into_iter().flatten() {
        if let Some(default) = field.get("default") {
            values.entry(name).or_insert_with(|| default.clone());
        }
    }
    let values = values.into();
    LazySchema::new(form.schema.clone()).check(&values).await.map(|()| values)
}

impl ToolContext {
    /// Asks the user to fill in `form`. A step has one question open at a time.
    #[doc(hidden)]
    pub async fn ask(&self, mut form: Form) -> FormReply {
        self.emitter.secrets().mask_within(&mut form);
        let context = self.clone();
        // Ask in a task that the step waits for. If the question were dropped with this future, no
        // event would close it.
        self.spawn_under(async move { context.put(form).await })
            .await
            .unwrap_or(FormReply::Unanswered)
    }

    async fn put(&self, form: Form) -> FormReply {
        let mut emitter = self.emitter.clone();
        emitter.stop = self.ended.clone();
        let (config, tool) = (&emitter.run.config, self.spec.name());
        let mode = config.settings.approval_mode;
        if mode == ApprovalMode::RejectAll {
            return FormReply::Declined;
        }
        let approver = config
            .approver
            .as_deref()
            .filter(|approver| approver.is_available() && approver.takes_forms());
        let mut fault = None;
        for approver in approver.into_iter().cycle().take(MAX_ATTEMPTS as usize) {
            let mut request = question::request(&emitter, self.step_id, tool, json!({}));
            request.description = match &fault {
                Some(fault) => format!("{} (The last answer did not fit: {fault})", form.message),
                None => form.message.clone(),
            };
            request.form = Some(form.clone());
            let values = match question::ask(&emitter, approver, request, &|_| false).await {
                Some(Decision::Fill(values)) => values,
                Some(Decision::Approve | Decision::ApproveForRun) => Map::new(),
                Some(Decision::Deny(_)) => return FormReply::Declined,
                Some(Decision::Later | Decision::Unavailable) => break,
                None => return FormReply::Unanswered,
            };
            match complete(&form, values).await {
                Ok(values) => return FormReply::Filled(values),
                Err(why) => fault = Some(emitter.secrets().masked(why)),
            }
        }
        let message = &form.message;
        if let Some(fault) = fault {
            self.warn(format!("no answer fitted the question of `{tool}`: {fault}")).await;
        } else if mode == ApprovalMode::ApproveAll
            && let Ok(values) = complete(&form, Map::new()).await
        {
            self.warn(format!(
                "answered a question of `{tool}` with its defaults, without asking: {message}"
            ))
            .await;
            return FormReply::Filled(values);
        } else {
            self.warn(format!(
                "`{tool}` has a question, and nobody is there to answer; run in a terminal, or with --wait-for-approval: {message}"
            )).await;
        }
        FormReply::Unanswered
    }
}
