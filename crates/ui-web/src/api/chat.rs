//! Chats with the project's agents. Each turn is a stored run, and a chat is known by any of its turns, so all
//! that the page shows comes from the log.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Json,
    extract::{Path, State},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_host::{
    Approvals, Conversation, Host, Overrides, RunSpec, conversations_in,
    project::{
        RuntimeEvent,
        events::RunId,
        journal::{Filter, Header},
        tools::{MAX_ATTACHMENT_BYTES, attachment_from_bytes},
    },
};
use llm_do_ui_state::{clean, timeline::Kind};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Query, Reply, Shared, line, list::summary, run, unread::Unread};
use crate::{
    error::{ApiError, Result},
    fold::Fold,
    markdown,
    site::{Site, lock},
};

/// This many conversations keep their MCP servers and their Python between turns.
const MAX_IDLE: usize = 8;
const RUNS_SEARCHED: usize = 200;
const PAGE_TURNS: usize = 30;
/// The most items that are shown for one turn. The run's own page has all of them.
const MAX_TURN_ITEMS: usize = 200;

#[derive(Default)]
pub(crate) struct Chats {
    /// The one that was used last is at the back.
    idle: Mutex<VecDeque<Conversation>>,
}

impl Chats {
    fn take(&self, newest: &RunId) -> Option<Conversation> {
        let mut idle = lock(&self.idle);
        let position =
            idle.iter().position(|conversation| conversation.stored_run() == Some(newest))?;
        idle.remove(position)
    }

    async fn keep(&self, conversation: Conversation) {
        let oldest = {
            let mut idle = lock(&self.idle);
            idle.push_back(conversation);
            if idle.len() > MAX_IDLE { idle.pop_front() } else { None }
        };
        if let Some(oldest) = oldest {
            oldest.close().await;
        }
    }

    pub(crate) async fn close(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        for conversation in idle {
            conversation.close().await;
        }
    }
}

impl Site {
    fn project(&self) -> Result<&(Host, Overrides)> {
        self.display.project.as_ref().ok_or_else(|| {
            ApiError::refused("to chat, start llm-do with a project: `llm-do ui PATH`")
        })
    }

    pub(super) fn is_of_project(&self, run: &Header) -> bool {
        self.display
            .project
            .as_ref()
            .is_some_and(|(host, _)| run.origin.has_project_of(host.project().origin()))
    }

    /// Any process may have added turns since the one called `name`.
    pub(super) async fn newest_turn(&self, name: &str) -> Result<RunId> {
        Ok(self.display.runs.newest_turn(&self.find(name).await?).await?.header.run_id)
    }
}

/// The agents, and the newest chats with them.
pub(super) async fn chats(State(site): Shared) -> Reply {
    let Ok((host, _)) = site.project() else {
        return Ok(Json(json!({ "agents": [], "chats": [] })));
    };
    let runtime = host.project().runtime();
    let mut agents: Vec<_> =
        runtime.agent_names().into_iter().filter_map(|name| runtime.with_entry(name)).collect();
    agents.sort_by_key(|agent| agent.entry_name() != runtime.entry_name());
    let agents = agents.iter().map(|agent| {
        let schema = agent.input_schema().map(|schema| schema.as_value().clone());
        json!({ "name": agent.entry_name(), "description": line(agent.entry_description()), "model": line(agent.entry_model()), "schema": schema })
    });
    let agents: Vec<_> = agents.collect();

    let mut filter = Filter::default();
    filter.folder = Some(host.project().origin().folder.clone());
    filter.limit = Some(RUNS_SEARCHED);
    let runs = site.list(&filter).await?.runs;
    let mut chats = Vec::new();
    for chat in conversations_in(&runs) {
        let turn = &chat.newest.header;
        if chat.is_web_chat && site.is_of_project(turn) {
            let title = line(&chat.oldest.header.prompt);
            chats.push(json!({ "id": turn.run_id, "agent": line(&turn.agent), "title": title, "startedAt": turn.started_at_ms }));
        }
    }
    Ok(Json(json!({ "agents": agents, "chats": chats })))
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    /// Show the turns up to this one, in place of the newest.
    until: Option<String>,
}

pub(super) async fn chat(
    State(site): Shared,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    let newest = site.newest_turn(&run).await?;
    let last = wanted.until.map_or_else(|| newest.clone(), |until| until.as_str().into());
    let mut turns = Vec::new();
    let mut unread = Unread::default();
    let mut next = None;
    if site.display.only.is_none() {
        // One turn more than a page, which is where the page before it ends.
        let mut counted = 0;
        let is_enough = |_: &RunId| {
            counted += 1;
            counted > PAGE_TURNS
        };
        let mut runs = site.display.runs.lineage_from(&last, is_enough).await?;
        if runs.len() > PAGE_TURNS {
            next = Some(runs.remove(0));
        }
        for run in &runs {
            let add = |fold: &Fold| {
                turns.push(turn(fold));
                unread.add_turn(fold);
            };
            site.with_fold(run, add).await?;
        }
    }
    let reply = site.with_fold(&newest, |fold| {
        json!({
            "newest": newest,
            "agent": fold.info.header.agent,
            "isRunning": fold.is_running(),
            "resume": run::resume(&site, fold),
            "canChat": site.is_of_project(&fold.info.header),
            "turns": turns,
            "unread": unread,
            "earlier": next,
        })
    });
    Ok(Json(reply.await?))
}

/// What the user said, and then the entry agent's words and everyone's steps, in the order of the tree.
fn turn(fold: &Fold) -> Value {
    let spans = fold.timeline.spans();
    let is_shown = |&(index, depth): &(usize, usize)| match spans[index].kind {
        Kind::Model => {
            depth == 1
                && (!spans[index].reasoning.is_empty()
                    || !spans[index].draft.is_empty()
                    || spans[index].texts("Text").next().is_some())
        }
        Kind::Run | Kind::Approval => false,
        _ => true,
    };
    let shown: Vec<_> =
        fold.timeline.rows(|index| index >= fold.first_own()).filter(is_shown).collect();
    let hidden = shown.len().saturating_sub(MAX_TURN_ITEMS);
    let item = |(position, &(index, depth)): (usize, &(usize, usize))| {
        let span = &spans[index];
        let is_answer = position + 1 == shown.len() && fold.answer.is_some();
        let text = span.texts("Text").next().unwrap_or(&span.draft);
        match span.kind {
            Kind::Model => {
                json!({ "index": index, "reasoning": clean(&span.reasoning), "text": (!is_answer).then(|| markdown::nodes(text)) })
            }
            Kind::Message => json!({ "index": index, "message": text }),
            _ => json!({ "index": index, "step": run::row(fold, index, depth - 1) }),
        }
    };
    json!({
        "run": summary(&fold.info),
        "input": fold.own_spans().first().and_then(|run| run.texts("Input").next()),
        "files": run::files(fold, fold.first_own()),
        "hidden": hidden,
        "isSteered": fold.own_spans().iter().any(|span| span.kind == Kind::Message),
        "items": shown.iter().enumerate().skip(hidden).map(item).collect::<Vec<_>>(),
        "answer": fold.answer,
        "error": run::failure(fold),
        "warnings": run::warnings(fold),
        "isLoading": fold.is_loading,
    })
}

#[derive(Deserialize)]
pub(super) struct Message {
    agent: String,
    /// A turn of the chat, unless this message begins it.
    follows: Option<String>,
    input: serde_json::Map<String, Value>,
    files: Vec<File>,
    receipt: Option<String>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    base64: String,
}

fn spec_of(message: Message, host: &Host, overrides: &Overrides) -> Result<RunSpec> {
    let agent = host.project().runtime().with_entry(&message.agent);
    let agent = agent.ok_or(llm_do_host::HostError::NoSuchAgent(message.agent.clone()))?;
    if !host.project().allows_cli_input() {
        return Err(ApiError::refused(
            "this project takes no input: its `allow_cli_input` is false",
        ));
    }
    let mut spec = RunSpec::new(message.input.into()).with_approvals(Approvals::Wait);
    // Validate the input here, so that the error is shown beside the form with what was typed.
    agent
        .input_schema()
        .iter()
        .try_for_each(|schema| schema.check(&spec.input))
        .map_err(ApiError::refused)?;
    for File { name, base64 } in message.files {
        let bytes = STANDARD.decode(base64).map_err(ApiError::refused)?;
        if bytes.len() as u64 > MAX_ATTACHMENT_BYTES {
            return Err(ApiError::refused(format!(
                "cannot attach `{name}`: it is over {} MiB",
                MAX_ATTACHMENT_BYTES >> 20
            )));
        }
        spec.attachments.push(attachment_from_bytes(&name, &bytes).map_err(ApiError::refused)?);
    }
    spec.agent = Some(message.agent);
    spec.overrides = overrides.clone();
    Ok(spec)
}

pub(super) async fn send(State(site): Shared, Json(mut message): Json<Message>) -> Reply {
    let receipt = message.receipt.take();
    let run = site.receipts.deliver(receipt.as_deref(), begin_turn(&site, message)).await?;
    Ok(Json(json!({ "run": run })))
}

async fn begin_turn(site: &Arc<Site>, mut message: Message) -> Result<RunId> {
    let (host, overrides) = site.project()?;
    let earlier = match message.follows.take() {
        Some(name) => Some(site.newest_turn(&name).await?),
        None => None,
    };
    let spec = spec_of(message, host, overrides)?;
    let host = host.clone().with_kept_rules().marking(|marks| marks.is_web_chat = true);
    let mut conversation = match &earlier {
        Some(run) if site.with_whole_fold(run, Fold::is_running).await? => {
            return Err(ApiError::refused(
                "another turn has just begun; send this again, to steer it or to follow it",
            ));
        }
        Some(run) if let Some(idle) = site.chats.take(run) => idle,
        Some(run) if site.with_fold(run, |fold| site.is_of_project(&fold.info.header)).await? => {
            Conversation::open(&host, run).await?
        }
        Some(_) => {
            return Err(ApiError::refused(
                "that run belongs to another project; `llm-do resume --chat` continues it",
            ));
        }
        None => Conversation::new(),
    };
    let ((started, has_started), own_site, own_host) =
        (oneshot::channel(), site.clone(), host.clone());
    tokio::spawn(async move {
        match conversation.start(&own_host, spec, |_: &RuntimeEvent| {}).await {
            Ok((handle, turn)) => {
                let _ = started.send(Ok(handle.id().clone()));
                // The page reads the outcome from the log.
                let _ = turn.await;
            }
            Err(error) => drop(started.send(Err(error))),
        }
        own_site.chats.keep(conversation).await;
    });
    let run = has_started.await.map_err(ApiError::failed)??;
    // The page is about to ask for it, so it has to be in the log.
    host.watch(&run, 0).await?;
    Ok(run)
}
