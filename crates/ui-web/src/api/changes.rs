//! What a run changed in its working folder, and taking that back.

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_host::{
    RunChanges,
    worktree::{Direction, Extent, FileChange, Record, Version},
};
use llm_do_ui_state::{
    clean,
    clean::reveal,
    diff::{Line, revealed_lines},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Reply, Shared, on_thread};
use crate::error::{ApiError, Result};

const PAGE_FILES: usize = 20;
/// The most lines of a diff that are shown. `llm-do runs diff` prints all.
const MAX_LINES: usize = 5000;

pub(super) fn diff(old: &str, new: &str) -> Vec<Value> {
    revealed_lines(old, new)
        .into_iter()
        .map(|Line { sign, text, numbers: [old, new] }| json!([sign, old, new, text]))
        .collect()
}

fn file(record: &Record, change: &FileChange) -> Result<Value> {
    let (mut lines, mut notes) = (Vec::new(), Vec::new());
    for [old, new] in &record.versions(change).map_err(ApiError::failed)? {
        notes.push(match (old, new) {
            (Version::Absent, Version::Folder { .. }) => "new folder".into(),
            (Version::Absent, Version::Link(_)) => "new link".into(),
            (Version::Absent, _) => "new".into(),
            (_, Version::Absent) => "deleted".into(),
            (Version::File { mode: old, .. }, Version::File { mode: new, .. }) if old != new => {
                format!("mode {old:o} → {new:o}")
            }
            _ => "changed".into(),
        });
        match old.text().zip(new.text()) {
            Some((old, new)) => lines.extend(diff(old, new)),
            None => notes.push("not text, or too large".into()),
        }
    }
    let [added, removed] =
        ["+", "-"].map(|sign| lines.iter().filter(|line| line[0] == sign).count());
    let more = lines.split_off(lines.len().min(MAX_LINES)).len();
    Ok(
        json!({ "path": reveal(&change.path.to_string_lossy()), "note": notes.join(", "), "added": added, "removed": removed, "diff": lines, "more": more }),
    )
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    #[serde(default)]
    from: usize,
}

pub(super) async fn changes(
    State(site): Shared,
    Path(run): Path<String>,
    Query(Wanted { from }): Query<Wanted>,
) -> Reply {
    let changes = RunChanges::of(&site.display.runs, &site.find(&run).await?)
        .await
        .map_err(ApiError::failed)?;
    on_thread(move || {
        let record = &changes.record;
        let files =
            record.changes.iter().skip(from).take(PAGE_FILES).map(|change| file(record, change));
        Ok(Json(json!({
            "files": files.collect::<Result<Vec<_>>>()?,
            "page": { "from": from, "size": PAGE_FILES, "total": record.changes.len() },
            "caveats": changes.caveats().iter().map(|text| clean(text)).collect::<Vec<_>>(),
        })))
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct Restore {
    redo: bool,
}

pub(super) async fn restore(
    State(site): Shared,
    Path(run): Path<String>,
    Json(Restore { redo }): Json<Restore>,
) -> Reply {
    let changes = RunChanges::of(&site.display.runs, &site.find(&run).await?)
        .await
        .map_err(ApiError::failed)?;
    let direction = if redo { Direction::Redo } else { Direction::Undo };
    let (_, lines) = changes.restore(direction, Extent::Safe).await.map_err(ApiError::refused)?;
    Ok(Json(json!({ "report": clean(&lines.join("\n")) })))
}

#[derive(Deserialize)]
pub(super) struct Skipped {
    /// The turns that the page has undone, with commas between them. An undo that could restore no
    /// file leaves no mark on its run.
    #[serde(default)]
    skip: String,
}

/// The turn of a chat that `/undo` and `/diff` work on: the newest whose changes stand.
pub(super) async fn newest_changed_turn(
    State(site): Shared,
    Path(run): Path<String>,
    Query(Skipped { skip }): Query<Skipped>,
) -> Reply {
    let runs = &site.display.runs;
    for turn in runs.lineage(&site.newest_turn(&run).await?).await?.into_iter().rev() {
        // A turn that has been removed has no record.
        let stands = runs.log().info(&turn).await.is_ok_and(|turn| !turn.decisions.is_undone);
        if stands
            && !skip.split(',').any(|skipped| skipped == turn.as_str())
            && !RunChanges::of(runs, &turn).await.map_err(ApiError::failed)?.is_empty()
        {
            return Ok(Json(json!({ "run": turn })));
        }
    }
    Ok(Json(json!({ "run": null })))
}
