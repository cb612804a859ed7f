//! The requests of a client.

use std::sync::Arc;

use llm_do_host::{
    Approvals, RunSpec, local_answerer,
    project::{
        Runtime,
        events::{AnswerChannel, Answerer, ApprovalRequest, RunOptions},
    },
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{AgentTools, call::Call, question, tools};

type Context = RequestContext<RoleServer>;

pub(crate) struct Handler(pub(crate) AgentTools);

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

fn complete(result: Value) -> Result<CallToolResponse, ErrorData> {
    typed(result).map(CallToolResponse::Complete)
}

fn takes_forms(context: &Context) -> bool {
    let capabilities = json!(context.client_capabilities());
    // A client that names no mode of elicitation supports forms.
    capabilities["elicitation"]
        .as_object()
        .is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

fn answerer(context: &Context) -> Answerer {
    // Only a client on stdio is known to share this process's account and machine.
    let answerer = match context.extensions.get::<http::request::Parts>() {
        Some(_) => Answerer::new(AnswerChannel::McpClient),
        None => local_answerer(AnswerChannel::McpClient),
    };
    answerer.with_client(context.client_info().map(|client| client.name).as_deref())
}

fn traceparent(context: &Context) -> Option<String> {
    let of_header = || {
        context.extensions.get::<http::request::Parts>()?.headers.get("traceparent")?.to_str().ok()
    };
    json!(context.meta)["traceparent"]
        .as_str()
        .or_else(of_header)
        .map(|text| format!("{text:.200}"))
}

impl Handler {
    fn agents(&self) -> impl Iterator<Item = Runtime> {
        let project = self.0.host.project();
        project.served_agents().into_iter().filter_map(|name| project.runtime().with_entry(name))
    }

    /// The error is for the model that called.
    async fn start(
        &self,
        agent: Runtime,
        arguments: Map<String, Value>,
        context: &Context,
    ) -> Result<Call, String> {
        let slot = self
            .0
            .slots
            .clone()
            .try_acquire_owned()
            .map_err(|_| "the limit on runs at once has been reached; try again shortly")?;
        let (mut spec, mut options) = (RunSpec::new(arguments.into()), RunOptions::default());
        (options.is_remote, options.traceparent) = (true, traceparent(context));
        (spec.agent, spec.options, spec.overrides) =
            (Some(agent.entry_name().into()), Some(options), self.0.overrides.clone());
        spec.forget_if_refused = true;
        spec.approvals = if takes_forms(context) { Approvals::Wait } else { Approvals::Ask };
        Call::start(&self.0, agent, spec, slot).await.map_err(|error| error.to_string())
    }

    /// Follows the run until it ends or, in the current revision, has a question.
    async fn follow(
        &self,
        mut call: Call,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let asks_in_result =
            context.protocol_version().is_some_and(|version| !version.has_initialize());
        let (token, mut sent) = (context.meta.get_progress_token(), 0.0);
        // The question that an older client has been sent, and the wait for its answer.
        let mut asked: Option<(Arc<ApprovalRequest>, _)> = None;
        loop {
            let pending = call.run.pending();
            if asks_in_result && !pending.is_empty() && call.progress.is_empty() {
                let ask = |request: &Arc<ApprovalRequest>| {
                    (
                        request.approval_id.to_string(),
                        json!({ "method": "elicitation/create", "params": question::form(request) }),
                    )
                };
                let requests: Value = pending.iter().map(ask).collect();
                let result = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": self.0.parked.park(call) });
                return typed(result).map(CallToolResponse::InputRequired);
            }
            // It may have been answered elsewhere.
            asked.take_if(|(request, _)| !pending.contains(request));
            if let (None, Some(request), false) = (&asked, pending.first(), asks_in_result) {
                let message = typed(
                    json!({ "method": "elicitation/create", "params": question::form(request) }),
                )?;
                asked = Some((request.clone(), Box::pin(context.peer.send_request(message))));
            }
            tokio::select! {
                biased;
                () = context.ct.cancelled() => return complete(tools::failure("the call was cancelled".into())),
                Some(line) = call.progress.recv() => if let Some(token) = &token {
                    sent += 1.0;
                    // If the client has gone, the call is being cancelled.
                    let _ = context.peer.notify_progress(ProgressNotificationParam::new(token.clone(), sent).with_message(line)).await;
                },
                Some((request, answer)) = async { let (request, answer) = asked.as_mut()?; Some((request.clone(), answer.await)) } => {
                    asked = None;
                    // If another answer has come first, that one stands.
                    let decision = question::decision(&request, &json!(answer.ok()));
                    let _ = call.run.decide_as(request.step_id, decision, answerer(context));
                }
                () = call.questions.notified() => {}
                outcome = Call::outcome(&mut call.end) => return complete(tools::result(&call.agent, outcome, call.run.id(), self.0.host.runs().is_some())),
            }
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut config = ServerConfig::default();
        config.server_info = Implementation::new("llm-do", env!("CARGO_PKG_VERSION"));
        config.capabilities = ServerCapabilities::builder().enable_tools().build();
        config
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools: Value = self.agents().map(|agent| tools::describe(&agent)).collect();
        typed(
            json!({ "resultType": "complete", "tools": tools, "ttlMs": 0, "cacheScope": "private" }),
        )
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let invalid = |message: String| ErrorData::invalid_params(message, None);
        let agent = self.agents().find(|agent| tools::name_of(agent.entry_name()) == request.name);
        let agent = agent
            .ok_or_else(|| invalid(format!("there is no tool named `{:.100}`", request.name)))?;
        let Some(ticket) = request.request_state else {
            return match self.start(agent, request.arguments.unwrap_or_default(), &context).await {
                Ok(call) => self.follow(call, &context).await,
                Err(why) => complete(tools::failure(why)),
            };
        };
        let call = self.0.parked.take(&ticket);
        let call = call.ok_or_else(|| invalid("no call waits with this `requestState`; `llm-do runs list` shows what became of its run".into()))?;
        let answers = json!(request.input_responses);
        for asked in call.run.pending() {
            if let Some(answer) = answers.get(asked.approval_id.to_string()) {
                // If another answer has come first, that one stands.
                let decision = question::decision(&asked, answer);
                let _ = call.run.decide_as(asked.step_id, decision, answerer(&context));
            }
        }
        self.follow(call, &context).await
    }
}
