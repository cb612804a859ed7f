//! Tells what a batch is about to do, and asks before it does much again.

use llm_do_batch::{DryRun, Plan};
use llm_do_ui_display::parts::counted;

use serde_json::json;

use crate::{
    args::{BatchArgs, DisplayChoice, ManyFlags},
    confirm,
    exit::Exit,
    many::{Watch, forecast},
    output::{print, tell, warn},
};

/// More rows than this are done again only if somebody at the terminal agrees.
const MOST_REDONE_UNASKED: usize = 100;
const MAX_LISTED_ROWS: usize = 10;

/// Returns whether the batch is to go on.
pub(crate) async fn announce(plan: &Plan, watch: &Watch, flags: &ManyFlags) -> bool {
    let asks = plan.redone() > MOST_REDONE_UNASKED && confirm::can_ask(&flags.output);
    list_skipped(plan);
    if asks || !watch.is_quiet() {
        tell(&describe(plan));
    }
    if plan.with_effects > 0 {
        tell(&format!(
            "warning: for {} with side effects, file writes and sandboxed commands execute again, on the files as they are now",
            counted(plan.with_effects as u64, "row")
        ));
    }
    let question = format!("Do {} again?", counted(plan.redone() as u64, "row"));
    !asks || confirm::ask(&question, false).await
}

fn list_skipped(plan: &Plan) {
    for row in &plan.skipped {
        warn(&format!("skipped {row}"));
    }
}

pub(crate) fn print_dry_run(
    DryRun { rows, chosen, unreadable, plan, forecast }: &DryRun,
    args: &BatchArgs,
) -> Exit {
    list_skipped(plan);
    if *unreadable > 0 {
        warn(&format!(
            "{} would fail, for being empty or unreadable",
            counted(*unreadable as u64, "file")
        ));
    }
    if args.flags.output.display == DisplayChoice::Json {
        let facts = json!({
            "rows": rows, "skipped": plan.skipped.len(), "chosen": chosen, "to_run": plan.due(),
            "model": forecast.model, "usage": forecast.usage, "sample": forecast.sample,
        });
        return print(&facts.to_string());
    }
    let choice = if chosen == rows { String::new() } else { format!(", and {chosen} chosen") };
    let mut lines =
        vec![format!("{} in the data{choice}. {}", counted(*rows as u64, "row"), describe(plan))];
    if plan.due() > 0 {
        lines.push(forecast::figures(forecast));
        let source = |out: &str| if out == "-" { "the last batch" } else { out }.to_owned();
        lines.push(forecast::grounds(forecast, "row", source));
        if plan.redone() + plan.unfinished > 0 || args.reuse.is_some() {
            lines.push(forecast::REUSE_MAKES_IT_LESS.into());
        }
    }
    print(&lines.join("\n"))
}

fn describe(plan: &Plan) -> String {
    let mut reasons = Vec::new();
    for (count, words) in
        [(plan.new, "new"), (plan.unfinished, "unfinished"), (plan.named, "named by --rerun")]
    {
        reasons.extend((count > 0).then(|| format!("{count} {words}")));
    }
    reasons
        .extend(plan.changed.iter().map(|(what, count)| format!("{count} since {what} changed")));
    let mut text = match plan.due() {
        0 => "No row to run.".to_owned(),
        due => format!("{} to run: {}.", counted(due as u64, "row"), reasons.join("; ")),
    };
    if plan.current > 0 {
        text += &format!(" {} up to date.", counted(plan.current as u64, "row"));
    }
    if plan.gone > 0 {
        text += &format!(
            " {} gone from the data, and so from the output.",
            counted(plan.gone as u64, "row")
        );
    }
    if !plan.held.is_empty() {
        text +=
            &format!(" {} left because of side effects.", counted(plan.held.len() as u64, "row"));
    }
    text
}

pub(crate) fn advice_on_held(rows: &[usize]) -> String {
    let mut numbers: Vec<_> = rows.iter().take(MAX_LISTED_ROWS).map(usize::to_string).collect();
    let more = rows.len() - numbers.len();
    numbers.extend((more > 0).then(|| format!("and {more} more")));
    format!(
        "Not done again, because of side effects or a denial: {} {}. Add --repeat-effects to do so, or --keep-done to keep the old results. If a row's runs have been removed, --repeat-effects makes all its calls again.",
        if rows.len() == 1 { "row" } else { "rows" },
        numbers.join(", ")
    )
}
