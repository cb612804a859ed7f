//! One run: its state, the visible rows of its tree, and the step that is open.

use std::collections::HashSet;

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_ui_state::{
    clean,
    reuse::MAX_NAMED,
    timeline::{Ending, Kind, Span},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Reply, Shared, find::has_failed, limit, line, list::summary};
use crate::{fold::Fold, markdown, site::Site};

const MAX_ROWS: usize = 500;
const MAX_WARNINGS: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    from: usize,
    count: usize,
    /// The spans whose children are hidden, with commas between them.
    closed: String,
    step: Option<usize>,
}

pub(super) async fn run(
    State(site): Shared,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    let run = site.find(&run).await?;
    let reply = site.with_fold(&run, |fold| {
        let (info, spans) = (&fold.info, fold.timeline.spans());
        if !fold.is_running() && !fold.is_loading {
            site.visits.send_modify(|visits| visits.has_seen_end = true);
        }
        let background = fold.state.background.values().filter(|_| fold.is_running());
        json!({
            "run": summary(info),
            "folder": line(&info.header.origin.folder),
            "continues": info.header.resumed_from.as_ref().filter(|_| site.display.only.is_none()),
            "task": { "runs": fold.earlier.len() + 1, "startedAt": fold.task_started_at_ms, "usage": info.task_usage },
            "isRunning": fold.is_running(),
            "isLoading": fold.is_loading,
            "resume": resume(&site, fold),
            "canRerun": site.display.load.is_some() && !fold.is_running() && !fold.is_loading && !needs_its_program(fold),
            "reuse": reuse(&site, fold),
            "canChat": site.is_of_project(&info.header),
            "statusLine": (fold.is_running() && !fold.is_loading).then(|| fold.state.status_line()),
            "contextLeft": fold.state.context_left_percent(),
            "isCompacting": fold.is_running() && fold.state.is_compacting(),
            "compactions": spans.iter().filter(|span| span.kind == Kind::Compaction && span.ending == Ending::Fine).count(),
            "background": background.map(|job| [line(&job.command), line(&job.last_line)]).collect::<Vec<_>>(),
            "warnings": warnings(fold),
            "error": failure(fold),
            "failed": spans.iter().filter(|span| has_failed(span)).count(),
            "answer": fold.answer.clone().or_else(|| draft(fold)),
            "tally": fold.timeline.tally().rows(),
            "tree": tree(fold, &wanted),
            "step": wanted.step.and_then(|index| step(fold, index)),
        })
    });
    Ok(Json(reply.await?))
}

fn needs_its_program(fold: &Fold) -> bool {
    fold.info.header.origin.marks.needed_program().is_some()
}

/// How the page can resume the run, if it can.
pub(super) fn resume(site: &Site, fold: &Fold) -> Option<Value> {
    let (run, reached) = (&fold.info, fold.limit.as_ref());
    let can_resume = site.display.load.is_some()
        && !fold.is_loading
        && run.can_be_resumed()
        && !needs_its_program(fold)
        && run.waiting.is_empty()
        && !reached.is_some_and(|reached| limit::is_of_a_group(reached, run));
    can_resume.then(|| json!({ "limit": reached.map(|reached| limit::field(reached, run)) }))
}

/// What a rerun has reused, and why it has not reused the rest.
fn reuse(site: &Site, fold: &Fold) -> Option<Value> {
    let reuse = fold.timeline.reuse();
    reuse.of().map(|of| {
        json!({
            "of": site.display.only.is_none().then_some(of),
            "summary": reuse.summary("a rerun with “Repeat effects”"),
            "reasons": reuse.reasons(MAX_NAMED),
        })
    })
}

/// Why the run has failed. A limit is raised on the page, so its message names no flag.
pub(super) fn failure(fold: &Fold) -> Option<String> {
    let message = match fold.limit.as_ref().filter(|_| fold.damage.is_none()) {
        Some(reached) if limit::is_of_a_group(reached, &fold.info) => {
            format!("{reached}; its batch or eval has this budget, so raise it in that command")
        }
        Some(reached) => reached.to_string(),
        None => fold.failure()?.to_owned(),
    };
    Some(clean(&message))
}

pub(super) fn warnings(fold: &Fold) -> Vec<&str> {
    const STORED: &str =
        "The answer is stored, and takes effect when the run's program resumes it.";
    let is_stored = fold.info.is_answered && fold.info.header.origin.marks.program.is_some();
    let mut seen = HashSet::new();
    fold.own_spans()
        .iter()
        .flat_map(|span| span.texts("Warning"))
        .filter(|text| seen.insert(*text))
        .take(MAX_WARNINGS)
        .chain(is_stored.then_some(STORED))
        .collect()
}

/// What the entry agent is writing, which may turn out to be the answer.
fn draft(fold: &Fold) -> Option<Value> {
    let spans = fold.timeline.spans();
    let mut replies = fold
        .own_spans()
        .first()?
        .children
        .iter()
        .map(|&child| &spans[child])
        .filter(|span| span.kind == Kind::Model);
    let text = &replies.next_back()?.draft;
    (fold.is_running() && !text.is_empty()).then(|| markdown::nodes(text))
}

fn state(fold: &Fold, span: &Span) -> &'static str {
    let is_open = span.end_ms.is_none() && fold.is_running();
    let asks = |span: &Span| span.kind == Kind::Approval && span.end_ms.is_none();
    let newest = span.children.last().map(|&child| &fold.timeline.spans()[child]);
    match span.ending {
        Ending::Fine => "done",
        Ending::Failed => "failed",
        Ending::Waiting if !fold.info.waiting.is_empty() => "waiting",
        Ending::Unfinished if is_open && (asks(span) || newest.is_some_and(asks)) => "waiting",
        Ending::Unfinished if is_open => "running",
        Ending::Waiting | Ending::Unfinished => "unfinished",
    }
}

pub(super) fn row(fold: &Fold, index: usize, depth: usize) -> Value {
    let span = &fold.timeline.spans()[index];
    // What a step that is under way has written last.
    let news =
        [&span.output, &span.draft, &span.reasoning].into_iter().find(|text| !text.is_empty());
    let news = news.filter(|_| span.end_ms.is_none()).and_then(|text| {
        text[text.ceil_char_boundary(text.len().saturating_sub(100))..]
            .trim_end()
            .lines()
            .next_back()
    });
    let is_live = span.end_ms.is_none() && fold.is_running();
    let counts = span.counts.map(|counts| if is_live { counts } else { counts.stopped() }.words());
    json!({
        "index": index,
        "depth": depth,
        "parent": span.parent,
        "hasChildren": !span.children.is_empty(),
        "kind": span.kind.name(),
        "label": span.label,
        "id": fold.timeline.name_of(index),
        "reuse": span.reuse,
        "state": state(fold, span),
        "start": span.start_ms,
        "duration": span.duration_ms(fold.now_ms()),
        "usage": span.usage,
        "progress": span.progress.map(|(done, total)| done / total),
        "news": counts.or_else(|| span.outcome.clone()).or(news.map(line)),
    })
}

fn tree(fold: &Fold, wanted: &Wanted) -> Value {
    let closed: HashSet<usize> =
        wanted.closed.split(',').filter_map(|index| index.parse().ok()).collect();
    let in_sight = wanted.from..wanted.from.saturating_add(wanted.count.min(MAX_ROWS));
    let (mut rows, mut total, mut selected) = (Vec::new(), 0, None);
    for (index, depth) in fold.timeline.rows(|index| !closed.contains(&index)) {
        if in_sight.contains(&total) {
            rows.push(row(fold, index, depth));
        }
        if wanted.step == Some(index) {
            selected = Some(total);
        }
        total += 1;
    }
    json!({ "from": wanted.from, "rows": rows, "total": total, "selected": selected, "duration": fold.now_ms() })
}

pub(super) fn files(fold: &Fold, index: usize) -> Vec<Value> {
    let describe = |(number, file): &(usize, llm_do_ui_adapter::FileInfo)| {
        let address = format!("/images/{}/{number}", fold.timeline.run_of(index));
        json!({ "name": line(&file.name), "image": super::images::is_shown(&file.media_type).then_some(address) })
    };
    fold.timeline
        .spans()
        .get(index)
        .into_iter()
        .flat_map(|span| &span.files)
        .map(describe)
        .collect()
}

fn step(fold: &Fold, index: usize) -> Option<Value> {
    let span = fold.timeline.spans().get(index)?;
    let streamed = |heading, text: &String| (!text.is_empty()).then(|| (heading, clean(text)));
    let mut details: Vec<_> = streamed("Reasoning", &span.reasoning)
        .into_iter()
        .chain(span.details.iter().cloned())
        .collect();
    details.extend(streamed("Text so far", &span.draft));
    details.extend(streamed("Output", &span.output));
    let details: Vec<_> = details.into_iter().map(|(heading, text)| json!({ "heading": heading, "fields": fields(heading, &text), "text": text })).collect();
    let ancestors: Vec<_> =
        std::iter::successors(span.parent, |&at| fold.timeline.spans()[at].parent).collect();
    Some(
        json!({ "row": row(fold, index, 0), "ancestors": ancestors, "details": details, "files": files(fold, index) }),
    )
}

/// An object's fields one by one, so that a file or a command's output in it reads as text, not as escaped JSON.
fn fields(heading: &str, text: &str) -> Option<Vec<(String, String)>> {
    let object: serde_json::Map<_, _> = serde_json::from_str(text)
        .ok()
        .filter(|_| ["Arguments", "Result", "Error"].contains(&heading))?;
    let shown = |value: Value| value.as_str().map_or_else(|| format!("{value:#}"), String::from);
    Some(object.into_iter().map(|(name, value)| (line(&name), clean(&shown(value)))).collect())
}
