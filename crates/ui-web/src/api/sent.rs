//! What a model was sent in one request.

use std::{cmp::Reverse, collections::BTreeMap};

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_host::{
    MessageView, RequestView, Requests,
    project::events::{MessageId, RunId, StepOrRequest},
};
use llm_do_ui_state::timeline::Ending;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Reply, Shared, line, on_thread, start_of};
use crate::{
    error::{ApiError, Result},
    fold::Fold,
    site::Site,
};

const PAGE_MESSAGES: usize = 30;
const TEXT_BYTES: usize = 100_000;
const BODY_BYTES: usize = 1_000_000;
const MAX_SHARES: usize = 8;

/// The requests of a run's task, which take a reading of all its journals to rebuild.
pub(crate) struct KeptRequests {
    requests: Requests,
    /// What the run had done by then, if it was still running.
    seen: Option<Seen>,
}

/// Enough of a live run to tell whether one of its rows has changed since.
struct Seen {
    rows: usize,
    unfinished: Vec<usize>,
}

/// A row of the timeline that is a request.
struct Chosen {
    index: usize,
    id: (RunId, MessageId),
    /// The request that the same agent call has made before it.
    previous: Option<(RunId, MessageId)>,
    has_ended: bool,
    now: Option<Seen>,
}

impl Chosen {
    fn of(fold: &Fold, index: usize) -> Option<Self> {
        let request = |index| match fold.id_of(index)? {
            (run, StepOrRequest::Request(id)) => Some((run, id)),
            (_, StepOrRequest::Step(_)) => None,
        };
        let (id, spans) = (request(index)?, fold.timeline.spans());
        let siblings = &spans[spans[index].parent?].children;
        let earlier = &siblings[..siblings.partition_point(|&sibling| sibling < index)];
        let unfinished = (0..spans.len()).filter(|&at| spans[at].ending == Ending::Unfinished);
        Some(Self {
            index,
            id,
            previous: earlier.iter().rev().find_map(|&sibling| request(sibling)),
            has_ended: spans[index].end_ms.is_some() || !fold.is_running(),
            now: fold
                .is_running()
                .then(|| Seen { rows: spans.len(), unfinished: unfinished.collect() }),
        })
    }

    fn is_current_in(&self, kept: &KeptRequests) -> bool {
        kept.seen.as_ref().is_none_or(|seen| {
            self.index < seen.rows && !(self.has_ended && seen.unfinished.contains(&self.index))
        })
    }
}

impl Site {
    /// Lets `look` see the requests, with the number of that in row `index` and of the one before it.
    async fn with_request(
        &self,
        run: &str,
        index: usize,
        look: impl FnOnce(&Requests, usize, Option<usize>) -> Result<Value> + Send + 'static,
    ) -> Reply {
        let run = self.find(run).await?;
        let chosen = self.with_whole_fold(&run, |fold| Chosen::of(fold, index)).await?;
        let mut chosen =
            chosen.ok_or_else(|| ApiError::invalid("this row is no model's request"))?;
        let mut entry = self.requests.get(&run).await;
        let kept = match entry.take().filter(|kept| chosen.is_current_in(kept)) {
            Some(kept) => kept,
            None => {
                let requests = self.display.runs.task(&run).await?.requests().await?;
                KeptRequests { requests, seen: chosen.now.take() }
            }
        };
        on_thread(move || {
            let requests = &entry.insert(kept).requests;
            let number_of = |(run, id): (RunId, MessageId)| requests.number_of(&run, id);
            let number = number_of(chosen.id)
                .ok_or_else(|| ApiError::not_found("this request is not on record"))?;
            look(requests, number, chosen.previous.and_then(number_of)).map(Json)
        })
        .await
    }
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    step: usize,
    /// The first message to give. Without it, the newest are given.
    from: Option<usize>,
}

pub(super) async fn sent(
    State(site): Shared,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    site.with_request(&run, wanted.step, move |requests, number, previous| {
        let previous = previous.map(|number| requests.view(number)).transpose()?;
        Ok(describe(&requests.view(number)?, previous.as_ref(), &wanted))
    })
    .await
}

pub(super) async fn wire(
    State(site): Shared,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    site.with_request(&run, wanted.step, |requests, number, _| {
        let body = requests.wire_body(number)?;
        let text = start_of(&String::from_utf8_lossy(&body.bytes), BODY_BYTES);
        Ok(json!({ "text": text, "isExact": body.is_exact }))
    })
    .await
}

fn describe(view: &RequestView, previous: Option<&RequestView>, wanted: &Wanted) -> Value {
    let total = view.messages.len();
    let from = wanted.from.unwrap_or(total.saturating_sub(PAGE_MESSAGES)).min(total);
    let tools = view.tools.iter().map(|tool| {
        let parameters = Some(&tool.parameters).filter(|schema| !schema.is_null());
        let parameters = parameters.map(|schema| format!("{schema:#}")).unwrap_or_default();
        let text = format!("{}\n\n{parameters}", tool.description);
        (line(&tool.name), start_of(text.trim(), TEXT_BYTES))
    });
    let new = || view.messages.iter().filter(|message| message.is_new);
    let news = (previous.is_some() || new().count() < total).then(|| {
        json!({
            "messages": new().count(),
            "tokens": new().map(|message| message.tokens).sum::<u64>(),
            "changed": previous.map(|previous| changed(previous, view)).unwrap_or_default(),
        })
    });
    json!({
        "step": wanted.step,
        "number": view.outline.number,
        "missing": view.missing,
        "news": news,
        "shares": shares(view),
        "instructions": start_of(&view.instructions, TEXT_BYTES),
        "tools": tools.collect::<Vec<_>>(),
        "settings": settings(view),
        "messages": view.messages[from..].iter().take(PAGE_MESSAGES).map(message).collect::<Vec<_>>(),
        "page": { "from": from, "size": PAGE_MESSAGES, "total": total },
        "reply": view.outline.reply.as_ref().map(message),
    })
}

/// The parts, other than the messages, that are not as they were.
fn changed(old: &RequestView, new: &RequestView) -> Vec<&'static str> {
    let parts = [
        ("model", old.outline.model != new.outline.model),
        ("instructions", old.instructions != new.instructions),
        ("tools", old.tools != new.tools),
        ("settings", settings(old) != settings(new)),
    ];
    parts.into_iter().filter_map(|(name, has_changed)| has_changed.then_some(name)).collect()
}

/// Where the input tokens go, the largest share first.
fn shares(view: &RequestView) -> Vec<(String, u64)> {
    let mut shares = BTreeMap::from([
        ("Instructions".to_owned(), view.tokens.instructions),
        ("Tools".to_owned(), view.tokens.tools),
    ]);
    for message in &view.messages {
        let name = match (&message.tool, message.role) {
            (Some(tool), _) => format!("Results of {}", line(tool)),
            (None, "user") => "User's messages".into(),
            (None, _) => "Model's replies".into(),
        };
        *shares.entry(name).or_default() += message.tokens;
    }
    let mut shares: Vec<_> = shares.into_iter().filter(|(_, tokens)| *tokens > 0).collect();
    shares.sort_by_key(|(_, tokens)| Reverse(*tokens));
    if shares.len() > MAX_SHARES {
        let rest = shares.drain(MAX_SHARES - 1..).map(|(_, tokens)| tokens).sum();
        shares.push(("The rest".into(), rest));
    }
    shares
}

/// Each setting that is not left to the model.
fn settings(view: &RequestView) -> Vec<(String, String)> {
    let mut all = json!(view.settings);
    let sampling = all["sampling"].take();
    all["tool_choice"] = json!(view.tool_choice);
    all["output_schema"] = json!(view.output_schema);
    let fields = [&all, &sampling].into_iter().filter_map(Value::as_object).flatten();
    let is_set = |value: &Value| !(value.is_null() || *value == json!([]) || value == "auto");
    fields
        .filter(|(_, value)| is_set(value))
        .map(|(name, value)| (line(name), start_of(&format!("{value:#}"), TEXT_BYTES)))
        .collect()
}

fn message(message: &MessageView) -> Value {
    let title = match (&message.tool, message.role) {
        (Some(tool), _) if message.is_error => format!("Error of {tool}"),
        (Some(tool), _) => format!("Result of {tool}"),
        (None, "user") => "User".into(),
        (None, _) => "Model".into(),
    };
    let refusal = message.refusal.iter().map(|words| format!("(declined) {words}"));
    let calls = message.tool_calls.iter().map(|call| format!("→ {} {}", call.name, call.args));
    let files = message
        .attachments
        .iter()
        .map(|file| format!("(attached) {}, {}, {} bytes", file.name, file.media_type, file.bytes));
    let content = Some(message.content.clone()).filter(|text| !text.is_empty());
    let parts: Vec<_> = content.into_iter().chain(refusal).chain(calls).chain(files).collect();
    json!({
        "title": line(&title),
        "text": start_of(&parts.join("\n"), TEXT_BYTES),
        "reasoning": start_of(&message.reasoning, TEXT_BYTES),
        "tokens": message.tokens,
        "isNew": message.is_new,
    })
}
