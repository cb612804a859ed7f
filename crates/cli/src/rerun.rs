//! What `llm-do rerun` does beyond a run: reading given results, putting files back, and a dry run.

use std::{fs::File, path::Path};

use llm_do_host::{Anew, Forecast, Host, Rerun, RunSpec, TaskChanges};
use llm_do_project::events::RunId;
use llm_do_ui_display::{
    clean,
    parts::{cost, counted, one_line},
};
use llm_do_worktree::text;
use serde_json::json;

use crate::{
    args::{DisplayChoice, RerunArgs, RunFlags},
    confirm,
    error::CommandError,
    exit::Exit,
    output::{print, tell, warn},
};

const MAX_RESULT_BYTES: u64 = 16 << 20;

/// What to do about the files that the earlier task has changed.
#[derive(Clone, Copy)]
pub(crate) enum Files {
    Ask,
    Restore,
    Keep,
}

impl RerunArgs {
    pub(crate) fn to_rerun(&self, run: &RunId) -> Result<Rerun, CommandError> {
        let mut rerun = Rerun::of(run);
        rerun.fresh = self.fresh;
        rerun.from.clone_from(&self.from);
        rerun.repeat_effects = self.repeat_effects;
        for (step, given) in &self.result {
            let text = match given.strip_prefix('@') {
                Some(rest) if !rest.starts_with('@') => read_result(rest.as_ref())?,
                escaped => escaped.unwrap_or(given).into(),
            };
            rerun.results.push((step.clone(), text));
        }
        Ok(rerun)
    }

    pub(crate) fn files(&self) -> Files {
        if self.restore_files {
            Files::Restore
        } else if self.keep_files {
            Files::Keep
        } else {
            Files::Ask
        }
    }
}

fn read_result(path: &Path) -> Result<String, CommandError> {
    let bytes = File::open(path).and_then(|file| text::read_at_most(file, MAX_RESULT_BYTES));
    let bytes = bytes.map_err(|source| CommandError::ResultFile { path: path.into(), source })?;
    Ok(text::decode(&bytes).ok_or_else(|| CommandError::ResultIsNotText(path.into()))?.0)
}

async fn changes_of(host: &Host, spec: &RunSpec) -> Result<TaskChanges, CommandError> {
    match host.runs().zip(spec.rerun.as_ref()) {
        Some((runs, rerun)) => Ok(TaskChanges::of(runs, &rerun.of).await?),
        None => Ok(TaskChanges::default()),
    }
}

/// Checks the rerun, and then offers to put the files back as the earlier task found them.
pub(crate) async fn prepare_files(
    host: &Host,
    spec: &mut RunSpec,
    wish: Files,
    flags: &RunFlags,
) -> Result<(), CommandError> {
    let changes = changes_of(host, spec).await?;
    if changes.paths.is_empty() {
        return Ok(());
    }
    host.settle_rerun(spec).await?;
    let changed = format!("the earlier task changed {}", changes.describe());
    let restores = match wish {
        Files::Restore => true,
        Files::Keep => false,
        Files::Ask if confirm::can_ask(&flags.output) => {
            tell(&format!("The rerun writes its files again, and {changed}."));
            for tool in &changes.other_tools {
                tell(&format!(
                    "A file that `{tool}` wrote goes back too, and is not written again."
                ));
            }
            confirm::ask("Put the files back as that task found them?", true).await
        }
        Files::Ask => {
            spec.warnings.push(format!(
                "{changed}, and the rerun starts from the files as they are now; --restore-files puts them back first"
            ));
            false
        }
    };
    if restores {
        let lines = changes.undo().await?;
        if !flags.output.quiet {
            tell(&lines.join("\n"));
        }
    }
    Ok(())
}

pub(crate) async fn dry_run(
    host: &Host,
    spec: RunSpec,
    flags: &RunFlags,
) -> Result<Exit, CommandError> {
    let changes = changes_of(host, &spec).await?;
    let forecast = host.dry_run(spec).await;
    host.project().close().await;
    let forecast = forecast?;
    for warning in &forecast.warnings {
        warn(warning);
    }
    if flags.output.display == DisplayChoice::Json {
        return Ok(print(&to_json(&forecast, &changes).to_string()));
    }
    Ok(print(&clean(&describe(&forecast, &changes).join("\n"))))
}

fn to_json(forecast: &Forecast, changes: &TaskChanges) -> serde_json::Value {
    let listed = |all: &[Anew]| {
        let entry = |it: &Anew| json!({ "agent": it.agent, "reason": it.reason.describe(&it.agent), "count": it.count });
        all.iter().map(entry).collect::<Vec<_>>()
    };
    json!({
        "changed_files": forecast.changed_files,
        "reused": forecast.saving.usage,
        "reused_calls": forecast.reused_calls,
        "requests": listed(&forecast.requests),
        "calls": listed(&forecast.calls),
        "files_to_restore": changes.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "answer": forecast.answer,
        "error": forecast.error.as_ref().map(ToString::to_string),
    })
}

fn describe(forecast: &Forecast, changes: &TaskChanges) -> Vec<String> {
    let mut lines = vec![match &forecast.changed_files[..] {
        [] => "No agent, schema, skill or code of the project has changed.".to_owned(),
        files => format!("Changed in the project: {}", files.join(", ")),
    }];
    let saved = forecast.saving.usage;
    if saved.requests > 0 {
        let price =
            saved.cost_usd.filter(|&usd| usd > 0.0).map(|usd| format!(", {}", cost(Some(usd))));
        lines.push(format!(
            "Reused so far: the replies to {} ({}{})",
            counted(saved.requests, "request"),
            counted(saved.total_tokens(), "token"),
            price.unwrap_or_default()
        ));
    }
    if !forecast.reused_calls.is_empty() {
        let mut tools = forecast.reused_calls.clone();
        tools.sort();
        tools.dedup();
        let calls = counted(forecast.reused_calls.len() as u64, "call");
        lines.push(format!("Not repeated: {calls} of {}", tools.join(", ")));
    }
    for (heading, all, noun) in
        [("Asked anew:", &forecast.requests, "request"), ("Made again:", &forecast.calls, "call")]
    {
        lines.extend((!all.is_empty()).then(|| heading.to_owned()));
        for Anew { agent, reason, count, .. } in all {
            let reason = one_line(&reason.describe(agent), usize::MAX);
            lines.push(format!("  {}: {reason}", counted(*count as u64, noun)));
        }
    }
    if !changes.paths.is_empty() {
        lines.push(format!(
            "The earlier task changed {}. This dry run saw the files as they are now; a rerun offers to put them back first.",
            changes.describe()
        ));
    }
    lines.push(match (&forecast.answer, &forecast.error) {
        (_, Some(error)) => format!("The rerun would fail: {error}"),
        (Some(_), _) if forecast.calls.is_empty() => "The rerun would make no request.".into(),
        (Some(_), _) => {
            "The rerun would make no request, if those calls give the same results.".into()
        }
        (None, _) => {
            "What follows depends on their results, and is reused where it stays the same.".into()
        }
    });
    lines
}
