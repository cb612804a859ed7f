//! The replies of a run's models, as a `script:` model.

use std::{cmp::Reverse, collections::HashMap, path::Path};

use llm_do_host::project::{
    RuntimeEvent,
    document::Document,
    events::{
        AgentEvent, AgentStatus, AssistantTurn, BlockContent, EventKind, Part, StepOrigin, Usage,
    },
};
use serde_json::{Value, json};

use super::{
    error::ExportError,
    file::{Exported, is_json, to_yaml},
};
use crate::trace::CallPaths;

/// The position in one agent call, in terms of a script's conditions.
#[derive(Default)]
struct Position {
    input: String,
    turns: usize,
    /// The first of the newest results.
    result: Option<String>,
    /// Its newest reply.
    newest: Option<usize>,
    awaits_reply: bool,
}

struct Reply {
    agent: String,
    input: String,
    turn: usize,
    result: Option<String>,
    /// The reply's keys other than its conditions. `None` for a reply that is not to be replayed.
    body: Option<Value>,
}

fn body_of(turn: &AssistantTurn, usage: Usage) -> Value {
    if let Some(words) = turn.refusal() {
        return json!({ "error": format!("the model declined to answer: {words}") });
    }
    let reasoning = turn.blocks.iter().filter_map(|block| match &block.content {
        BlockContent::Reasoning(text) => Some(text.as_str()),
        _ => None,
    });
    let calls: Vec<_> =
        turn.tool_calls().map(|call| json!({ "tool": call.name, "args": call.args })).collect();
    let mut body =
        json!({ "reasoning": reasoning.collect::<String>(), "text": turn.text(), "calls": calls });
    body.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, field| *field != "" && *field != json!([])));
    if ["\"$input", "\"$result", "\"$item"].iter().any(|start| body.to_string().contains(start)) {
        body["literal"] = true.into();
    }
    if usage.total_tokens() > 0 {
        let Usage { input_tokens, output_tokens, cost_usd, .. } = usage;
        body["usage"] = json!({ "input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": cost_usd.unwrap_or(0.0) });
    }
    body
}

fn replies(events: &[RuntimeEvent], warnings: &mut Vec<String>) -> Vec<Reply> {
    let mut paths = CallPaths::default();
    let mut positions = HashMap::<_, Position>::new();
    let mut replies = Vec::<Reply>::new();
    let mut failures = HashMap::new();
    for event in events {
        paths.apply(event);
        let EventKind::Agent { scope, event } = &event.kind else { continue };
        let path = paths.of(scope.parent_step_id).to_vec();
        let at = positions.entry(path.clone()).or_default();
        let reply = |at: &Position, body| Reply {
            agent: scope.agent.clone(),
            input: at.input.clone(),
            turn: at.turns + 1,
            result: at.result.clone(),
            body: Some(body),
        };
        match event {
            AgentEvent::UserMessage(message) => {
                let texts: Vec<_> = message.parts.iter().flat_map(Part::to_text).collect();
                *at = Position { input: texts.join("\n\n"), ..Position::default() };
            }
            AgentEvent::ModelRequested { .. } => at.awaits_reply = true,
            AgentEvent::ModelReplied { turn, usage, .. } => {
                // A resume has made the request again.
                failures.remove(&path);
                replies.push(reply(at, body_of(turn, *usage)));
                at.turns += 1;
                at.result = None;
                at.newest = Some(replies.len() - 1);
                at.awaits_reply = false;
            }
            AgentEvent::StepStarted { origin: StepOrigin::Provider, call, .. } => {
                warnings
                    .push(format!("the provider's own `{}` is not called in a replay", call.name));
            }
            AgentEvent::StepFinished { result, .. } if at.turns > 0 => {
                _ = at.result.get_or_insert_with(|| result.flagged_text().into());
            }
            AgentEvent::SteeringDelivered => {
                warnings.push("the run was steered; the replay has the replies that followed, without the message".into());
                // Drop an answer that a steering message overtook, since it would end the replay
                // early.
                if let Some(last) = at.newest.take().map(|newest| &mut replies[newest])
                    && last.body.take_if(|body| body.get("calls").is_none()).is_some()
                {
                    at.turns -= 1;
                }
            }
            AgentEvent::Finished { status: AgentStatus::Error, .. } if at.awaits_reply => {
                failures.insert(path, reply(at, json!({ "error": "the model gave no reply here in the run that was exported" })));
            }
            _ => {}
        }
    }
    let mut failures: Vec<_> = failures.into_iter().collect();
    failures.sort_by(|a, b| a.0.cmp(&b.0));
    replies.into_iter().chain(failures.into_iter().map(|(_, reply)| reply)).collect()
}

/// The script for the events of a run and of those before it, in the format that `path` has.
///
/// # Errors
///
/// `path` holds something other than a script, or no model replied in the run.
pub fn script(events: &[RuntimeEvent], path: &Path) -> Result<Exported, ExportError> {
    // Overwrite only a script, so that confusing `--script` with `--case` cannot destroy an eval
    // file.
    let is_script = || Document::open(path).is_ok_and(|old| old.value().get("replies").is_some());
    if path.metadata().is_ok_and(|file| file.len() > 0) && !is_script() {
        return Err(ExportError::NotAScript(path.into()));
    }
    let mut warnings = Vec::new();
    let mut replies = replies(events, &mut warnings);
    replies.retain(|reply| reply.body.is_some());
    // An input is matched as a part of the message, so the longer of two has to be tried first.
    replies.sort_by(|a, b| {
        (&a.agent, Reverse(a.input.len()), &a.input, a.turn).cmp(&(
            &b.agent,
            Reverse(b.input.len()),
            &b.input,
            b.turn,
        ))
    });
    let has_one_input = |agent: &str| {
        let mut inputs =
            replies.iter().filter(|reply| reply.agent == agent).map(|reply| &reply.input);
        inputs.next().is_none_or(|first| inputs.all(|input| input == first))
    };
    let mut entries = Vec::new();
    for alike in
        replies.chunk_by(|a, b| (&a.agent, &a.input, a.turn) == (&b.agent, &b.input, b.turn))
    {
        let said = |reply: &Reply| {
            reply.body.as_ref().map(|body| [body["text"].clone(), body["calls"].clone()])
        };
        let first = &alike[0];
        // The same call of an agent may go another way after another result.
        let others = alike.iter().filter(|reply| said(reply) != said(first));
        let (told_apart, lost): (Vec<_>, Vec<_>) =
            others.partition(|reply| reply.result.is_some() && reply.result != first.result);
        if !lost.is_empty() {
            warnings.push(format!("`{}` gave different replies to the same input; the replay gives the first each time", first.agent));
        }
        for (reply, result) in
            told_apart.into_iter().map(|reply| (reply, reply.result.clone())).chain([(first, None)])
        {
            let input = Some(&reply.input).filter(|_| !has_one_input(&reply.agent));
            let mut entry = json!({ "agent": reply.agent, "input": input, "turn": reply.turn, "match": result });
            if let Some((fields, Value::Object(body))) =
                entry.as_object_mut().zip(reply.body.clone())
            {
                fields.retain(|_, field| !field.is_null());
                fields.extend(body);
            }
            entries.push(entry);
        }
    }
    if entries.is_empty() {
        return Err(ExportError::NoReplies);
    }
    warnings.sort();
    warnings.dedup();
    let script = json!({ "replies": entries });
    Ok(Exported {
        text: if is_json(path) { format!("{script:#}\n") } else { to_yaml(&script)? },
        warnings,
    })
}
