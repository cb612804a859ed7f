//! `llm-do batch`.

use std::{
    io::{self, IsTerminal},
    path::Path,
    time::Instant,
};

use llm_do_batch::{Batch, Choice, Error, Plan, Reusable, Stop, Summary, Verdict};

use llm_do_project::{CancelHandle, Project, events::Usage};
use llm_do_ui_display::parts::{cost, counted, duration};
use serde_json::{Value, json};

use crate::{
    args::{BatchArgs, DisplayChoice},
    batch_plan, detached,
    exit::Exit,
    input, many,
    many::Watch,
    output::tell,
    stdin, store,
};

pub(crate) fn batch(args: &BatchArgs) -> Exit {
    many::start(&args.flags, async |cancel| run(args, cancel).await)
}

async fn run(args: &BatchArgs, cancel: CancelHandle) -> Result<Exit, Error> {
    let flags = &args.flags;
    let is_to_stdout = args.out == Path::new("-");
    if is_to_stdout && !flags.dry_run && flags.output.display == DisplayChoice::Json {
        return Err(Error::Usage(
            "--display json writes to stdout, so name a file for the results with -o".into(),
        ));
    }
    if flags.fleet.detach && (is_to_stdout || args.data == Path::new("-")) {
        return Err(Error::Usage("--detach needs the data in a file, and a file for the results with -o, since `llm-do resume` reads both again".into()));
    }
    let builder = flags.adjustment()(args.choice.project(&args.path));
    // On a thread, so that Ctrl-C need not wait for Python's imports.
    let project = tokio::select! {
        loaded = tokio::task::spawn_blocking(move || builder.load()) => loaded.map_err(|error| Error::Storage(error.to_string()))?,
        reason = cancel.cancelled() => return Ok(reason.into()),
    };
    let project = project.map_err(|error| Error::Usage(error.to_string()))?;
    if !project.allows_cli_input() {
        return Err(Error::Usage(input::NO_INPUT_ALLOWED.into()));
    }
    let reuse = args.reuse.as_ref().map(|source| reusable(source, &project)).transpose()?;
    let batch = Batch {
        attachments: attachments(&args.attach, &project).map_err(Error::Usage)?,
        host: flags.hosts().await?(project).with_kept_rules(),
        spec: flags.spec(),
        data: args.data.clone(),
        options: flags.data_options(),
        template: args.template.clone(),
        out: args.out.clone(),
        state: store::batches(),
        jobs: flags.jobs,
        choice: Choice { selection: flags.selection(), rerun: args.rerun.clone() },
        key: args.key.clone(),
        keep_done: args.keep_done,
        reuse: reuse.unwrap_or_default(),
        retry_failed: args.retry_failed,
        shared: flags.shared(),
    };
    if flags.dry_run {
        let found = tokio::select! {
            found = batch.dry_run() => found,
            reason = cancel.cancelled() => return Ok(reason.into()),
        };
        batch.host.project().close().await;
        return Ok(batch_plan::print_dry_run(&found?, args));
    }
    let mut watch = Watch::new("rows", flags);
    let started = Instant::now();
    if is_to_stdout && io::stdout().is_terminal() {
        watch.leave_out_the_bar();
    }
    let agrees = async |plan: &Plan| batch_plan::announce(plan, &watch, flags).await;
    let work = watch.during(batch.run(&watch, agrees, cancel));
    let reads_stdin = args.data == Path::new("-") && !io::stdin().is_terminal();
    let summary = if reads_stdin { stdin::saying_that_it_waits(work).await } else { work.await };
    batch.host.project().close().await;
    let summary = summary?;
    if flags.fleet.detach && summary.stop.is_none() {
        return detached::keep(&[]);
    }
    if !matches!(summary.stop, Some(Stop::Declined)) {
        watch.print_summary(&figures(&summary, started));
    }
    Ok(advise(&summary))
}

fn reusable(source: &str, project: &Project) -> Result<Reusable, Error> {
    let of_batch = store::batches().map(|state| Reusable::of_batch(&state, source.as_ref()));
    match of_batch.transpose()?.flatten() {
        Some(rows) => Ok(rows),
        None => llm_do_eval::reusable_trials(store::evals().as_ref(), source, project),
    }
}

fn attachments(paths: &[String], project: &Project) -> Result<Vec<Value>, String> {
    let mut input = json!({ "attachments": [] });
    for path in paths {
        if !Path::new(path).is_file() && !project.root().join(path).is_file() {
            return Err(format!("there is no file `{path}` to attach"));
        }
        input::attach(&mut input, path, project.root())?;
    }
    Ok(input["attachments"].as_array().cloned().unwrap_or_default())
}

/// Its price, or its tokens if it has none.
fn amount(usage: &Usage) -> String {
    let price = usage.cost_usd.filter(|&usd| usd > 0.0);
    price.map_or(counted(usage.total_tokens(), "token"), |usd| cost(Some(usd)))
}

fn figures(Summary { progress, skipped, spent_in_all, .. }: &Summary, started: Instant) -> String {
    let mut parts = vec![format!(
        "{} of {} completed",
        progress.count(Verdict::Good),
        counted(progress.total as u64, "row")
    )];
    for (count, words) in [
        (progress.count(Verdict::Failed), "failed"),
        (progress.count(Verdict::Waiting), "waiting"),
        (progress.total - progress.ended(), "left"),
        (progress.ended_before, "from before"),
        (*skipped, "skipped"),
        (progress.spent.total_tokens() as usize, "tokens"),
    ] {
        parts.extend((count > 0).then(|| format!("{count} {words}")));
    }
    parts.extend(progress.spent.cost_usd.filter(|&usd| usd > 0.0).map(|usd| cost(Some(usd))));
    if progress.saved.requests > 0 {
        let price = amount(&progress.saved);
        parts.push(format!(
            "{} reused, saving {price}",
            counted(progress.saved.requests, "request")
        ));
    }
    if progress.calls_reused > 0 {
        parts.push(format!("{} not made again", counted(progress.calls_reused as u64, "call")));
    }
    if spent_in_all.requests > progress.spent.requests {
        parts.push(format!("{} in all commands", amount(spent_in_all)));
    }
    parts.push(duration(started.elapsed().as_millis() as u64));
    parts.join(" · ")
}

/// Prints advice on what to do next.
fn advise(summary: &Summary) -> Exit {
    let &Summary { ref progress, ref stop, blocked, beyond_retry, warned, can_go_on, .. } = summary;
    let [failed, waiting] =
        [Verdict::Failed, Verdict::Waiting].map(|verdict| progress.count(verdict));
    let stop = stop.as_ref().map(many::explain);
    for (_, why) in stop.iter() {
        tell(why);
    }
    if failed > 0 {
        tell(&format!(
            "{} failed; the output has each one's error.",
            counted(failed as u64, "row")
        ));
    }
    if warned > 0 {
        tell(&format!(
            "warning: see `warnings` in the output, for {}",
            counted(warned as u64, "row")
        ));
    }
    if summary.out_of_date > 0 {
        let rows = counted(summary.out_of_date as u64, "row");
        tell(&format!("warning: the output has {rows} marked as out of date, under `warnings`"));
    }
    if summary.marked > 0 {
        tell(&format!(
            "{} got a ' in front, so that no spreadsheet runs a formula. Another batch reads them without it, and .xlsx needs none.",
            counted(summary.marked as u64, "cell")
        ));
    }
    if !summary.held.is_empty() {
        tell(&batch_plan::advice_on_held(&summary.held));
    }
    if waiting > 0 {
        tell(
            "To answer the rows that wait: `llm-do runs list --waiting`, then `llm-do runs approve RUN` or `runs deny RUN`.",
        );
    }
    if can_go_on && (stop.is_some() || waiting + blocked > 0) {
        tell("Run the same command to resume.");
    }
    if can_go_on && failed > blocked + beyond_retry {
        tell("To run the failed rows again, add --retry-failed.");
    }
    match stop {
        Some((exit, _)) => exit,
        None if waiting > 0 || !summary.held.is_empty() => Exit::NeedsApproval,
        None if failed > 0 => Exit::Failed,
        None => Exit::Success,
    }
}
