//! `llm-do runs list`.

use llm_do_host::{Runs, age_of};
use llm_do_project::journal::{Filter, RunInfo, WaitingCall};
use llm_do_rpc::StoredRun;
use llm_do_ui_adapter::inert_json;
use llm_do_ui_display::{ListedRun, RunNotes, run_list};
use serde_json::json;

use super::error::RunsError;
use crate::{
    args::ListArgs,
    display::stdout_look,
    exit::Exit,
    output::{print, tell},
};

pub(super) async fn list(runs: &Runs, args: ListArgs) -> Result<Exit, RunsError> {
    let mut filter = Filter::default();
    filter.limit = args.limit;
    filter.waiting = args.waiting;
    filter.agent = args.agent;
    filter.status = args.status;
    filter.search = args.search;
    let listing = runs.log().list(&filter).await?;
    listing.unreadable.iter().for_each(|error| tell(&format!("warning: {error}")));
    if !args.json {
        return Ok(print_table(&listing.runs));
    }
    let entries: Vec<_> =
        listing.runs.iter().map(|run| inert_json(&json!(StoredRun::of(run)))).collect();
    Ok(print(&format!("[{}]", entries.join(",\n"))))
}

fn waiting_for_approval(run: &RunInfo) -> impl Iterator<Item = &WaitingCall> {
    run.waiting.iter().filter(|call| call.needs_approval)
}

fn shown_status(run: &RunInfo) -> String {
    if run.decisions.is_undone && !run.waits_for_approval() {
        "undone".into()
    } else {
        run.shown_status()
    }
}

pub(super) fn print_table(runs: &[RunInfo]) -> Exit {
    let rows = runs.iter().map(|run| {
        let listed = ListedRun {
            run_id: &run.header.run_id,
            status: shown_status(run),
            age: age_of(run),
            agent: &run.header.agent,
            prompt: &run.header.prompt,
            duration_ms: run.duration_ms,
            cost_usd: run.usage.cost_usd,
        };
        let mut notes = RunNotes::default();
        notes.waits_for =
            waiting_for_approval(run).map(|waiting| waiting.call.name.clone()).collect();
        notes.hook_reasons =
            waiting_for_approval(run).filter_map(|waiting| waiting.hook_reason.clone()).collect();
        notes.rerun_reasons =
            waiting_for_approval(run).filter_map(|waiting| waiting.rerun_reason.clone()).collect();
        notes.rerun_of.clone_from(&run.header.origin.marks.rerun_of);
        notes.task_cost_usd =
            run.task_usage.cost_usd.filter(|&usd| usd > run.usage.cost_usd.unwrap_or_default());
        (listed, notes)
    });
    let (look, columns) = stdout_look();
    print(&run_list(rows, columns, look))
}
