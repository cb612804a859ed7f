//! `llm-do runs`.

use std::{
    fs::File,
    io::BufWriter,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use llm_do_project::{
    events::RunId,
    journal::{Status, Store, Summary},
};
use llm_do_ui_adapter::adapt;
use llm_do_ui_display::{ListedRun, Timeline, run_list, short_id};
use serde_json::json;

use crate::{
    args::RunsCommand,
    commands::{fail, print, tell},
    display::stdout_look,
    exit::Exit,
    journal, replay,
    resume::find,
};

/// More is for `--all` and the page.
const WATERFALL_ROWS: usize = 200;

type Fault = Box<dyn std::error::Error>;

pub(crate) fn runs(command: RunsCommand) -> Exit {
    let done = journal::store().map_err(Fault::from).and_then(|store| match command {
        RunsCommand::List { json, limit } => list(&store, json, limit.unwrap_or(usize::MAX)),
        RunsCommand::Show { run, html, all } => {
            show(&store, &find(&store, &run)?, html.as_deref(), all)
        }
        RunsCommand::Replay(args) => {
            Ok(replay::replay(store.open(&find(&store, &args.run)?)?, &args))
        }
        RunsCommand::Rm { runs } => {
            let runs: Result<Vec<_>, _> = runs.iter().map(|name| find(&store, name)).collect();
            remove(&store, &runs?)
        }
        RunsCommand::Prune { older_than, keep, dry_run } => {
            let (runs, _) = store.list()?;
            let is_due = |run: &&Summary| {
                run.status != Status::Running && older_than.is_none_or(|limit| age(run) >= limit)
            };
            let due: Vec<_> = runs.iter().skip(keep.unwrap_or(0)).filter(is_due).collect();
            match dry_run {
                true => Ok(print_table(due.into_iter())),
                false => remove(
                    &store,
                    &due.iter().map(|run| run.header.run_id.clone()).collect::<Vec<_>>(),
                ),
            }
        }
    });
    done.unwrap_or_else(|fault| fail(Exit::Usage, &fault.to_string()))
}

fn age(run: &Summary) -> Duration {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    now.saturating_sub(Duration::from_millis(run.header.started_at_ms))
}

fn list(store: &Store, as_json: bool, limit: usize) -> Result<Exit, Fault> {
    let (mut runs, faults) = store.list()?;
    faults.iter().for_each(|fault| tell(&format!("warning: {fault}")));
    runs.truncate(limit);
    if !as_json {
        return Ok(print_table(runs.iter()));
    }
    let entry = |Summary { header, status, duration_ms, usage, .. }: &Summary| {
        json!({
            "run_id": header.run_id,
            "status": status,
            "started_at": header.started_at_ms,
            "agent": header.agent,
            "prompt": header.prompt,
            "duration_ms": duration_ms,
            "input_tokens": usage.map(|usage| usage.input_tokens),
            "output_tokens": usage.map(|usage| usage.output_tokens),
            "cost_usd": usage.and_then(|usage| usage.cost_usd),
            "resumed_from": header.resumed_from,
            "folder": header.origin.folder,
            "project": header.origin.project,
        })
    };
    let entries: Vec<_> =
        runs.iter().map(|run| llm_do_ui_adapter::inert_json(&entry(run))).collect();
    Ok(print(&format!("[{}]", entries.join(",\n"))))
}

fn print_table<'a>(runs: impl Iterator<Item = &'a Summary>) -> Exit {
    let rows = runs.map(|run| ListedRun {
        run_id: &run.header.run_id,
        status: run.status.to_string(),
        age: age(run),
        agent: &run.header.agent,
        prompt: &run.header.prompt,
        duration_ms: run.duration_ms,
        cost_usd: run.usage.and_then(|usage| usage.cost_usd),
    });
    let (look, columns) = stdout_look();
    print(&run_list(rows, columns, look))
}

fn show(store: &Store, run: &RunId, page: Option<&Path>, all: bool) -> Result<Exit, Fault> {
    let mut timeline = Timeline::default();
    for run in store.lineage(run)? {
        for event in store.open(&run)? {
            adapt(&event?).iter().for_each(|event| timeline.push(event));
        }
    }
    let Some(page) = page else {
        let ((look, columns), rows) =
            (stdout_look(), if all { usize::MAX } else { WATERFALL_ROWS });
        return Ok(print(&timeline.to_text(columns, rows, look)));
    };
    let title = store.open(run)?.header().prompt.clone();
    let written =
        File::create(page).and_then(|file| timeline.write_html(&title, BufWriter::new(file)));
    written.map_err(|error| format!("cannot write {}: {error}", page.display()))?;
    tell(&format!("wrote {}", page.display()));
    Ok(Exit::Success)
}

fn remove(store: &Store, runs: &[RunId]) -> Result<Exit, Fault> {
    let held = store.remove(runs)?;
    let count = format!("removed {} run{}", runs.len(), if runs.len() == 1 { "" } else { "s" });
    let note = match &held[..] {
        [] => String::new(),
        [only] => {
            format!("; the journal of {} stays for as long as a later run needs it", short_id(only))
        }
        _ => format!("; the journals of {} stay for as long as later runs need them", held.len()),
    };
    Ok(print(&(count + &note)))
}
