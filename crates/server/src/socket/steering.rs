//! `response.steer`: input that goes into the response after the one that it names.

use llm_do_project::runtime::new_run_id;
use serde_json::{Value, json};

use super::connection::{ClientGone, Connection, Fields, Steer};
use crate::{
    api::{ItemBody, OutputItem, ResponseStatus},
    request::{self, InputItem},
};

const MAX_STEERS: usize = 16;

fn messages_in(input: &Value, others: &Fields) -> Result<Vec<InputItem>, String> {
    if let Some(name) = others.keys().next() {
        return Err(format!(
            "`{name:.100}` cannot be given; it takes only `previous_response_id` and `input`"
        ));
    }
    let items = request::items(input.clone()).map_err(|error| error.message().to_owned())?;
    if !items.is_empty() && items.iter().all(|item| item.of_the_user().is_some()) {
        Ok(items)
    } else {
        Err("`input` must be text, or user messages".into())
    }
}

/// What the client must send for `item` before the conversation can go on.
fn required_for(item: &OutputItem) -> Option<Value> {
    match &item.body {
        ItemBody::FunctionCall { call_id, name, .. } => {
            Some(json!({ "type": "function_call_output", "call_id": call_id, "name": name }))
        }
        ItemBody::McpApprovalRequest { .. } => {
            Some(json!({ "type": "llm-do:mcp_approval_response", "approval_request_id": item.id }))
        }
        _ => None,
    }
}

impl Connection {
    async fn tell(&mut self, what: &str, mut event: Value) -> Result<(), ClientGone> {
        (event["type"], event["sequence_number"]) =
            (format!("response.steer.{what}").into(), self.sent.into());
        self.sent += 1;
        self.send(event.to_string().into()).await
    }

    pub(super) async fn fail_steers(
        &mut self,
        target: &str,
        steers: Vec<Steer>,
        code: &str,
        message: &str,
    ) -> Result<(), ClientGone> {
        for Steer { id, input, .. } in steers {
            let mut steer = json!({ "previous_response_id": target, "input": input });
            for id in id.into_iter() {
                steer["id"] = id.into();
            }
            self.tell("failed", json!({ "steer": steer, "error": { "type": "invalid_request_error", "code": code, "message": message } })).await?;
        }
        Ok(())
    }

    pub(super) async fn steer(&mut self, mut fields: Fields) -> Result<(), ClientGone> {
        let [target, input] = ["previous_response_id", "input"]
            .map(|name| fields.shift_remove(name).unwrap_or_default());
        let target = target.as_str().unwrap_or_default();
        let (code, message) = match (
            messages_in(&input, &fields),
            self.turn.as_mut().filter(|turn| turn.id == target),
        ) {
            (Err(why), _) => ("invalid_input", why),
            (_, None) => {
                ("response_not_found", "that is not the newest response on this connection".into())
            }
            (_, Some(turn)) if turn.steers.len() == MAX_STEERS => {
                ("too_many_pending_steers", format!("{MAX_STEERS} wait already"))
            }
            (Ok(messages), Some(turn)) => {
                let (id, position) = (format!("steer_{}", new_run_id()), turn.steers.len());
                turn.steers.push(Steer { id: Some(id.clone()), input, messages });
                self.tell(
                    "accepted",
                    json!({ "steer": { "id": id, "previous_response_id": target } }),
                )
                .await?;
                // A quick response may have ended while this message was on its way.
                return if self.is_busy() { Ok(()) } else { self.apply_steers(position).await };
            }
        };
        self.fail_steers(
            target,
            vec![Steer { id: None, input, messages: Vec::new() }],
            code,
            &message,
        )
        .await
    }

    /// Applies the queued steers once a response has ended. The client has already been told of
    /// those before `first_untold`.
    pub(super) async fn apply_steers(&mut self, first_untold: usize) -> Result<(), ClientGone> {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.steers.is_empty()) else {
            return Ok(());
        };
        let (target, response) = (
            turn.id.clone(),
            turn.response.as_ref().filter(|response| response.status != ResponseStatus::Failed),
        );
        let required: Option<Vec<_>> =
            response.map(|response| response.output.iter().filter_map(required_for).collect());
        if let Some(required) = required.as_ref().filter(|required| !required.is_empty()) {
            for id in
                turn.steers[first_untold..].iter().map(|steer| steer.id.clone()).collect::<Vec<_>>()
            {
                let steer = json!({ "id": id, "previous_response_id": target });
                self.tell("pending", json!({ "steer": steer, "reason": "waiting_for_required_input", "required_input": required })).await?;
            }
            return Ok(());
        }
        let (steers, mut fields) = (std::mem::take(&mut turn.steers), turn.settings.clone());
        if required.is_none() {
            return self
                .fail_steers(&target, steers, "response_not_active", "that response has failed")
                .await;
        }
        let as_items = |steer: &Steer| {
            steer
                .input
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![json!({ "role": "user", "content": steer.input })])
        };
        fields.insert("input".into(), steers.iter().flat_map(as_items).collect());
        fields.insert("previous_response_id".into(), target.as_str().into());
        match self.create(fields).await {
            Ok(()) => Ok(()),
            Err(error) => {
                self.fail_steers(&target, steers, "successor_creation_failed", error.message())
                    .await
            }
        }
    }
}
