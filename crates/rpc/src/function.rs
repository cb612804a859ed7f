//! A function of the client's, as a tool.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use llm_do_host::project::{
    ToolContext, ToolError,
    runtime::{Tool, ToolOutput, ToolSpec, ToolsetContext, async_trait},
    tools::{CodeCalls, CodeRequest},
};
use llm_do_jsonrpc::NoAnswer;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    client::{Client, Owner},
    fault::Fault,
    lock,
    protocol::{
        CallFunction, FaultKind, FunctionDefinition, FunctionProgress, FunctionReturned, RequestId,
    },
};

/// Completes "… has had an effect outside a step:".
const UNSEEN_EFFECT: &str =
    "perhaps any, since llm-do cannot see what a program's own function does";

/// What a running function has sent.
pub(crate) enum News {
    Progress(FunctionProgress),
    Ask(RequestId, CodeRequest),
    Withdrawal(RequestId),
}

/// The calls that the client is carrying out.
#[derive(Default)]
pub(crate) struct Calls {
    count: AtomicU64,
    /// Unbounded, since a run that is behind must not keep the others from being read.
    inboxes: Mutex<HashMap<u64, mpsc::UnboundedSender<News>>>,
}

impl Calls {
    /// False if the call has ended.
    pub(crate) fn deliver(&self, call: u64, news: News) -> bool {
        lock(&self.inboxes).get(&call).is_some_and(|inbox| inbox.send(news).is_ok())
    }
}

pub(crate) struct Function {
    spec: Arc<ToolSpec>,
    client: Arc<Client>,
    owner: Owner,
}

impl Function {
    pub(crate) fn new(definition: &FunctionDefinition, client: Arc<Client>, owner: Owner) -> Self {
        let FunctionDefinition { name, description, parameters, .. } = definition;
        let spec = ToolSpec::new(name, description, parameters.clone().into());
        let spec = spec.declared(definition.read_only, definition.repeatable);
        let spec = if definition.needs_approval { spec.needs_approval() } else { spec };
        Self { spec: Arc::new(spec), client, owner }
    }
}

/// One call. When it is dropped, whatever the function still waits for fails.
struct Call<'a> {
    client: &'a Client,
    number: u64,
    inbox: mpsc::UnboundedReceiver<News>,
    unanswered: &'a Mutex<HashSet<RequestId>>,
}

impl<'a> Call<'a> {
    fn open(client: &'a Client, unanswered: &'a Mutex<HashSet<RequestId>>) -> Self {
        let number = client.calls.count.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, inbox) = mpsc::unbounded_channel();
        lock(&client.calls.inboxes).insert(number, sender);
        Self { client, number, inbox, unanswered }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        lock(&self.client.calls.inboxes).remove(&self.number);
        let mut unanswered = lock(self.unanswered);
        while let Ok(news) = self.inbox.try_recv() {
            if let News::Ask(id, _) = news {
                unanswered.insert(id);
            }
        }
        for id in unanswered.drain() {
            self.client.peer.reply_now(&id.into(), Err::<(), _>(Fault::CallHasEnded.into()));
        }
    }
}

#[async_trait]
impl Tool for Function {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    /// A call that can no longer be sent must not go on record as one that may have had its effect.
    async fn get_ready(&self, _: &ToolsetContext) -> Result<(), ToolError> {
        if self.client.gone.reason().is_some() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (client, run_id) = (&*self.client, context.run_id().clone());
        let request = client.request_of(self.owner, &run_id);
        let request = request.ok_or_else(|| ToolError::new("the run has ended"))?;
        let unanswered = Mutex::default();
        let mut call = Call::open(client, &unanswered);
        let reply = |id: RequestId, answer: Result<Value, Fault>| {
            if lock(&unanswered).remove(&id) {
                client.peer.reply_now(&id.into(), answer.map_err(Into::into));
            }
        };
        // A resume enters a function again once it has made a call, and nothing shows what else it
        // has done. So it counts as having had an effect, and the resume asks first.
        let mut is_effect_unnoted = !self.spec.is_repeatable();
        if is_effect_unnoted && context.has_made_calls() {
            context.note_own_effect(UNSEEN_EFFECT.into()).await?;
            is_effect_unnoted = false;
        }
        let code = CodeCalls::new(&context, |id, answer| reply(id, answer.map_err(Fault::Call)));
        let (mut asks, mut stops) = (FuturesUnordered::new(), HashMap::new());
        let name = self.spec.name().into();
        // This is dropped before `call`. So the function is told that it is cancelled before its asks
        // fail, and does not take that for a failure to recover from.
        let mut returned = std::pin::pin!(client.ask(CallFunction {
            request,
            run_id,
            call: call.number,
            name,
            args
        }));
        loop {
            tokio::select! {
                biased;
                Some(news) = call.inbox.recv() => match news {
                    News::Progress(FunctionProgress { message, progress, total, .. }) => {
                        context.progress_of(message, progress, total).await;
                    }
                    News::Ask(id, ask) => {
                        lock(&unanswered).insert(id);
                        if std::mem::take(&mut is_effect_unnoted) {
                            context.note_own_effect(UNSEEN_EFFECT.into()).await?;
                        }
                        let (stop, code) = (CancellationToken::new(), &code);
                        stops.insert(id, stop.clone());
                        asks.push(async move {
                            stop.run_until_cancelled(code.answer(id, ask)).await;
                            id
                        });
                    }
                    News::Withdrawal(id) => {
                        stops.remove(&id).iter().for_each(CancellationToken::cancel);
                        reply(id, Err(Fault::Cancelled));
                    }
                },
                Some(id) = asks.next() => drop(stops.remove(&id)),
                returned = &mut returned => return to_output(returned),
            }
        }
    }
}

fn to_output(returned: Result<FunctionReturned, NoAnswer>) -> Result<ToolOutput, ToolError> {
    match returned {
        Ok(FunctionReturned { value }) => Ok(ToolOutput::new(value)),
        Err(NoAnswer::Refused(error)) => {
            let kind = error.data.as_ref().map(|data| &data["kind"]);
            if kind == Some(&json!(FaultKind::UnknownOutcome)) {
                Err(ToolError::unknown_outcome(error.message))
            } else {
                Err(ToolError::new(error.message))
            }
        }
        Err(error) => Err(ToolError::unknown_outcome(format!(
            "the function's result cannot be read, since {error}"
        ))),
    }
}
