//! Handles a server's requests to the client. Its questions to the user become forms, which go to
//! the approver.

use std::sync::{Arc, Mutex, OnceLock};

use llm_do_runtime::{FormReply, ToolContext, events::Form};
use rmcp::{
    ErrorData, RoleClient, Service,
    model::{
        ClientConfig, ClientResult, CustomResult, ErrorCode, Implementation, ProtocolVersion,
        RequestId, ServerNotification, ServerRequest,
    },
    service::{InboundStreamOrigin, NotificationContext, RequestContext},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::lock::lock;

const ELICITATION: &str = "elicitation/create";

/// Asks the user of `step`, and returns the answer.
async fn elicit(question: &Value, step: Option<&ToolContext>) -> Value {
    let message = question["message"].as_str().unwrap_or_default();
    let form = match question["url"].as_str().filter(|_| question["mode"] == "url") {
        Some(url) => {
            Form::new(format!("{message} To go on, open {url}"), json!({ "type": "object" }))
        }
        None => Form::new(
            message,
            question.get("requestedSchema").cloned().unwrap_or(json!({ "type": "object" })),
        ),
    };
    let Some(step) = step else { return json!({ "action": "cancel" }) };
    match step.ask(form).await {
        FormReply::Filled(_) if question["mode"] == "url" => json!({ "action": "accept" }),
        FormReply::Filled(content) => json!({ "action": "accept", "content": content }),
        FormReply::Declined => json!({ "action": "decline" }),
        FormReply::Unanswered => json!({ "action": "cancel" }),
    }
}

/// Answers one of the `inputRequests` in a result. If llm-do cannot, the error names what was asked
/// for.
pub(crate) async fn answer(request: &Value, step: Option<&ToolContext>) -> Result<Value, String> {
    match request["method"].as_str().unwrap_or_default() {
        ELICITATION => Ok(elicit(&request["params"], step).await),
        "roots/list" => Ok(json!({ "roots": [] })),
        other => Err(format!("it asks for `{other}`, which llm-do does not offer")),
    }
}

/// The calls that are under way. In the older revisions a question is a request of the server's own,
/// and so has to be matched with the call that caused it.
#[derive(Default)]
pub(crate) struct Calls {
    open: Mutex<Vec<Arc<Call>>>,
    answered_at: Mutex<Option<Instant>>,
}

pub(crate) struct Call {
    pub(crate) id: OnceLock<RequestId>,
    step: ToolContext,
    /// Held while the step has a question open.
    asking: tokio::sync::Mutex<()>,
}

/// Takes a call off the list when it is dropped.
pub(crate) struct OpenCall<'a> {
    calls: &'a Calls,
    pub(crate) call: Arc<Call>,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        lock(&self.calls.open).retain(|call| !Arc::ptr_eq(call, &self.call));
    }
}

impl Calls {
    pub(crate) fn begin(&self, step: &ToolContext) -> OpenCall<'_> {
        let call = Arc::new(Call {
            id: OnceLock::new(),
            step: step.clone(),
            asking: tokio::sync::Mutex::default(),
        });
        lock(&self.open).push(call.clone());
        OpenCall { calls: self, call }
    }

    /// When the server last waited for the user. That time does not count towards its idle timeout.
    pub(crate) fn last_waited(&self) -> Option<Instant> {
        let is_waiting = lock(&self.open).iter().any(|call| call.asking.try_lock().is_err());
        is_waiting.then(Instant::now).or(*lock(&self.answered_at))
    }

    /// The call that a question belongs to. If that is uncertain, there is none, so that the
    /// question never reaches another run's user.
    fn asker(&self, origin: Option<&InboundStreamOrigin>) -> Option<Arc<Call>> {
        let open = lock(&self.open);
        let is_origin = |call: &&Arc<Call>| matches!(origin, Some(InboundStreamOrigin::OutboundRequest(id)) if call.id.get() == Some(id));
        let newest = || {
            open.last()
                .filter(|newest| open.iter().all(|call| call.step.run_id() == newest.step.run_id()))
        };
        open.iter().find(is_origin).or_else(newest).cloned()
    }
}

pub(crate) struct Client(pub(crate) Arc<Calls>);

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let asker = self.0.asker(context.extensions.get());
        let answer = match (request.method(), asker) {
            ("ping", _) => json!({}),
            (ELICITATION, Some(call)) => {
                let _asking = call.asking.lock().await;
                let answer = elicit(&json!(request)["params"], Some(&call.step)).await;
                *lock(&self.0.answered_at) = Some(Instant::now());
                answer
            }
            _ => answer(&json!(request), None)
                .await
                .map_err(|why| ErrorData::new(ErrorCode::METHOD_NOT_FOUND, why, None))?,
        };
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({ "elicitation": { "form": {}, "url": {} }, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("llm-do", env!("CARGO_PKG_VERSION"));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.capabilities =
            serde_json::from_value(capabilities).expect("these are the protocol's own keys");
        config
    }
}
