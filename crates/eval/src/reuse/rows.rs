//! The rows of a batch as the source of an eval.

use futures_util::{StreamExt, TryStreamExt, stream};
use llm_do_batch::{Error, Reusable};
use llm_do_host::{Runs, project::events::RunId};

use super::source::{Recorded, Seeker};
use crate::case_report::shown_input;

const TASKS_READ_AT_ONCE: usize = 16;

/// A recorded trial for each trial of `seeker` that a row can serve. Equal rows serve repeats.
pub(super) async fn as_trials(
    mut rows: Reusable,
    seeker: &Seeker<'_>,
) -> Result<Vec<Recorded>, Error> {
    let Some(runs) = seeker.hosts[0].runs() else { return Ok(Vec::new()) };
    let wanted =
        (0..seeker.repeat).flat_map(|repeat| seeker.cases.iter().map(move |it| (it, repeat)));
    let taken = wanted.filter_map(|(case, repeat)| {
        Some((case, repeat, rows.take(case.input(), &case.variables)?))
    });
    let trials = stream::iter(taken).map(async |(case, repeat, run)| {
        Ok(Recorded {
            input: shown_input(case.input()).clone(),
            variables: case.variables.clone(),
            agent: case.agent.clone(),
            model: seeker.models[model_of(runs, &run, seeker).await?].clone(),
            repeat,
            case: (case.file.clone(), case.name.clone()),
            setup: case.setup_digest.clone(),
            origin: Some(origin_of(runs, &run).await?),
            run: Ok(run),
            replies: None,
            verdicts: Vec::new(),
            later_turns: Vec::new(),
        })
    });
    trials.buffered(TASKS_READ_AT_ONCE).try_collect().await
}

/// Which of the tested models has answered the row, or else the first.
async fn model_of(runs: &Runs, run: &RunId, seeker: &Seeker<'_>) -> Result<usize, Error> {
    if seeker.hosts.len() == 1 {
        return Ok(0);
    }
    // If the run is gone, the trial that is given it says so.
    let Ok(requests) = runs.task(run).await?.requests().await else { return Ok(0) };
    let model = requests.outlines().into_iter().next().map(|request| request.model);
    let mut tested = seeker.hosts.iter().map(|host| host.project().runtime().entry_model());
    Ok(tested.position(|tested| Some(tested) == model.as_deref()).unwrap_or(0))
}

/// The first run of the tasks that have rerun one another, down to that of `run`. A row may have been
/// brought up to date, or have reused an eval, and a comparison has to know of that.
async fn origin_of(runs: &Runs, run: &RunId) -> Result<RunId, Error> {
    let mut line = vec![run.clone()];
    loop {
        let newest = &line[line.len() - 1];
        let task = runs.task(newest).await?;
        match task.newest().and_then(|run| run.header.origin.marks.rerun_of.clone()) {
            Some(earlier) if !line.contains(&earlier) => line.push(earlier),
            _ => return Ok(task.runs().first().unwrap_or(newest).clone()),
        }
    }
}
