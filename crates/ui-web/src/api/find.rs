//! Finds rows in a run's tree, of which the page has only those in sight.

use std::cmp::Reverse;

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_ui_state::timeline::{Ending, Kind, Span};
use serde::Deserialize;
use serde_json::json;

use super::{Query, Reply, Shared};
use crate::fold::Fold;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Sought {
    /// The rows that have all the words of a text.
    Text,
    Failed,
    /// Requests and tool calls, the slowest first. An agent's or a script's time is that of what it did.
    Slowest,
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    what: Sought,
    #[serde(default)]
    text: String,
    /// The row from which to go on.
    after: Option<usize>,
    #[serde(default)]
    backwards: bool,
}

/// A run's own error is at the top of its page, so its row does not count. Nor does a phase, which
/// only sums up its steps.
pub(super) fn has_failed(span: &Span) -> bool {
    span.ending == Ending::Failed && !matches!(span.kind, Kind::Run | Kind::Phase)
}

fn has_words(span: &Span, words: &[String]) -> bool {
    let details = span.details.iter().map(|(_, text)| text);
    let texts =
        [&span.label, &span.draft, &span.reasoning, &span.output].into_iter().chain(details);
    let texts: Vec<_> = texts.map(|text| text.to_lowercase()).collect();
    !words.is_empty() && words.iter().all(|word| texts.iter().any(|text| text.contains(word)))
}

/// The rows that are sought, and the place among them of the one to show.
fn look(fold: &Fold, wanted: &Wanted) -> (Vec<usize>, usize) {
    let spans = fold.timeline.spans();
    let words: Vec<_> = wanted.text.split_whitespace().map(str::to_lowercase).collect();
    let is_sought = |&index: &usize| match wanted.what {
        Sought::Text => has_words(&spans[index], &words),
        Sought::Failed => has_failed(&spans[index]),
        Sought::Slowest => {
            matches!(spans[index].kind, Kind::Model | Kind::Tool) && !spans[index].has_calls
        }
    };
    let mut rows: Vec<_> = fold.timeline.rows(|_| true).map(|(index, _)| index).collect();
    if wanted.what == Sought::Slowest {
        let now_ms = fold.now_ms();
        rows.sort_by_key(|&index| Reverse(spans[index].duration_ms(now_ms)));
    }
    let from = rows.iter().position(|&index| Some(index) == wanted.after);
    let (before, rest) = rows.split_at(from.map_or(0, |at| at + usize::from(!wanted.backwards)));
    let mut found: Vec<_> = before.iter().copied().filter(is_sought).collect();
    let passed = found.len();
    found.extend(rest.iter().copied().filter(is_sought));
    let place = if wanted.backwards { passed + found.len().saturating_sub(1) } else { passed };
    let place = place.checked_rem(found.len()).unwrap_or(0);
    (found, place)
}

pub(super) async fn find(
    State(site): Shared,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    let run = site.find(&run).await?;
    let (found, place) = site.with_whole_fold(&run, |fold| look(fold, &wanted)).await?;
    Ok(Json(json!({ "step": found.get(place), "place": place, "total": found.len() })))
}
