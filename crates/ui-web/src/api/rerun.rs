//! Reruns a task: what the page offers beforehand, and the start.

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_host::{
    HostError, Launch, ProjectChoice, Rerun, Task, TaskChanges, TaskState,
    project::events::{AgentEvent, RunId, StepName, StepOrRequest},
};
use llm_do_ui_state::{clean, clean::reveal};
use serde::Deserialize;
use serde_json::json;

use super::{
    Query, Reply, Shared,
    launch::{self, Begun},
    line,
};
use crate::{
    error::{ApiError, Result},
    fold::Fold,
};

const MAX_NAMED_FILES: usize = 10;
/// The longest result that is put into the field. A part of one would pass for the whole.
const MAX_RESULT_BYTES: usize = 1_000_000;
const NO_STEP: &str = "this row is neither a call nor a model's request";

#[derive(Deserialize)]
pub(super) struct Wanted {
    /// The row whose result is to be changed.
    step: Option<usize>,
}

pub(super) async fn offer(
    State(site): Shared,
    Path(run): Path<String>,
    Query(Wanted { step }): Query<Wanted>,
) -> Reply {
    let run = site.find(&run).await?;
    let changes = TaskChanges::of(&site.display.runs, &run).await.map_err(ApiError::failed)?;
    let task = site.display.runs.task(&run).await?;
    let result = match step {
        Some(index) => {
            let id = site.with_whole_fold(&run, |fold| fold.id_of(index)).await?;
            recorded_result(&task, id.ok_or_else(|| ApiError::invalid(NO_STEP))?).await?
        }
        None => String::new(),
    };
    let files = changes.paths.iter().take(MAX_NAMED_FILES);
    Ok(Json(json!({
        "files": files.map(|path| reveal(&path.to_string_lossy())).collect::<Vec<_>>(),
        "moreFiles": changes.paths.len().saturating_sub(MAX_NAMED_FILES),
        "toolsWithEffects": changes.other_tools.iter().map(|tool| line(tool)).collect::<Vec<_>>(),
        "isUnfinished": matches!(task.state(), TaskState::Waiting | TaskState::Stopped),
        "result": (result.len() <= MAX_RESULT_BYTES).then_some(result),
    })))
}

/// The text that the model got, where the timeline has only a cleaned start of it. It is empty for a
/// call that has no result.
async fn recorded_result(task: &Task, (run, id): (RunId, StepOrRequest)) -> Result<String> {
    let events = task.events().await?;
    let mut own = events.iter().filter(|event| event.run_id == run);
    let text = own.find_map(|event| match event.agent_event()? {
        AgentEvent::StepFinished { step_id, result, failure, .. }
            if StepOrRequest::Step(*step_id) == id
                && !failure.is_some_and(|failure| failure.leaves_unfinished()) =>
        {
            Some(result.text().into_owned())
        }
        _ => None,
    });
    Ok(text.unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Wish {
    /// The row from which the models are asked anew.
    from: Option<usize>,
    /// A row, and the result that it is given.
    result: Option<(usize, String)>,
    fresh: bool,
    repeat_effects: bool,
    restore_files: bool,
}

impl Wish {
    fn to_rerun(&self, fold: &Fold) -> Result<Rerun> {
        let name = |index| {
            let name = fold.timeline.name_of(index).and_then(|name| name.parse::<StepName>().ok());
            name.ok_or_else(|| ApiError::invalid(NO_STEP))
        };
        let mut rerun = Rerun::of(&fold.info.header.run_id);
        rerun.fresh = self.fresh;
        rerun.repeat_effects = self.repeat_effects;
        rerun.from = self.from.map(name).transpose()?;
        if let Some((index, text)) = &self.result {
            rerun.results.push((name(*index)?, text.clone()));
        }
        Ok(rerun)
    }
}

/// Names the page's controls where the host names the command's flags.
fn for_the_page(error: HostError) -> ApiError {
    match error {
        HostError::RequestsNotRecorded(_) => ApiError::refused(
            "an earlier release stored this run without its requests, so no reply can be reused; choose “Ask every model anew”",
        ),
        error => error.into(),
    }
}

pub(super) async fn start(
    State(site): Shared,
    Path(run): Path<String>,
    Json(wish): Json<Wish>,
) -> Reply {
    let (runs, run, load) = (&site.display.runs, site.find(&run).await?, site.loader()?);
    let rerun = site.with_whole_fold(&run, |fold| wish.to_rerun(fold)).await??;
    let (choice, spec) = (ProjectChoice::default(), launch::spec());
    let next = Launch::rerunning(runs, rerun, None, choice, spec, launch::PLACEMENT).await?;
    let (host, mut next) = launch::host_for(load, next).await?;
    // No file is touched for a rerun that is known not to start.
    host.settle_rerun(&mut next.spec).await.map_err(for_the_page)?;
    let mut report = None;
    if wish.restore_files {
        let changes = TaskChanges::of(runs, &run).await.map_err(ApiError::failed)?;
        let lines = changes.undo().await.map_err(ApiError::refused)?;
        report = (!lines.is_empty()).then(|| clean(&lines.join("\n")));
    }
    let begun = launch::begin(&site, host, next).await.map_err(|error| match &report {
        Some(report) => error.and(&format!("The files were put back before that:\n{report}")),
        None => error,
    })?;
    let is_queued = matches!(begun, Begun::Queued(_));
    let (Begun::Stored(id) | Begun::Queued(id)) = begun;
    Ok(Json(json!({ "run": id, "isQueued": is_queued, "report": report })))
}
