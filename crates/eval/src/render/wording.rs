//! Wording that all the reports of an eval share. It is unescaped text, which each report must
//! escape for its format.

use llm_do_host::project::events::{RunId, Usage};
use llm_do_ui_state::{
    preview::{cost, counted, duration},
    short_id,
};

use crate::{
    CaseReport, Change, Comparison, ModelFigures, ModelReport, Report, ReuseReport, Status, Trial,
    report::sum,
};

/// A p-value below this counts as significant.
const SIGNIFICANT: f64 = 0.05;
/// The most reasons for asking a model anew that are listed.
const MAX_REASONS: usize = 5;

/// A share as a percentage, or a dash if there is none.
pub fn percent(share: Option<f64>) -> String {
    // Show a decimal near the ends, so that 99.9% is not rounded to 100%.
    let is_near_an_end =
        |share: f64| (share > 0.0 && share < 0.01) || (share > 0.99 && share < 1.0);
    share.map_or("-".into(), |share| {
        format!("{:.*}%", if is_near_an_end(share) { 2 } else { 0 }, share * 100.0)
    })
}

fn interval(bounds: Option<[f64; 2]>) -> String {
    bounds.map_or("-".into(), |[low, high]| {
        format!("{} to {}", percent(Some(low)), percent(Some(high)))
    })
}

/// How many cases passed, failed and had errors.
pub fn counts(report: &Report) -> String {
    let counts = report.counts;
    format!(
        "{} passed · {} failed · {}",
        counts.passed,
        counts.failed,
        counted(counts.errors as u64, "error")
    )
}

/// Its name, with its model where there are several.
pub fn title(case: &CaseReport, report: &Report) -> String {
    if report.models.len() > 1 {
        format!("{} [{}]", case.name, case.model)
    } else {
        case.name.clone()
    }
}

/// How a case did over its repeats.
pub fn rate(case: &CaseReport) -> String {
    let errors = (case.counts.errors > 0)
        .then(|| format!(", and {}", counted(case.counts.errors as u64, "error")));
    format!(
        "passed {} of {} ({}){}",
        case.counts.passed,
        case.counts.decided(),
        interval(case.interval),
        errors.unwrap_or_default()
    )
}

fn open_command(run: &RunId) -> String {
    format!("llm-do runs replay {}", short_id(run))
}

/// What a trial has reused, if anything.
pub fn reused(trial: &Trial) -> Option<String> {
    let reuse = trial.reuse.as_ref().filter(|reuse| reuse.saved.requests > 0)?;
    Some(match &reuse.why_anew {
        None => "every reply".into(),
        Some(why) => format!("{} of its replies, but {why}", reuse.saved.requests),
    })
}

fn amount(usage: Usage) -> String {
    let (requests, tokens) = (counted(usage.requests, "request"), usage.total_tokens());
    match usage.cost_usd {
        Some(usd) => format!("{requests}, {tokens} tokens and {}", cost(Some(usd))),
        None => format!("{requests} and {tokens} tokens"),
    }
}

/// What the eval has reused and saved, and then why trials have asked a model. Each is a line.
pub fn reuse(report: &Report) -> Vec<String> {
    let Some(reuse) = &report.reuse else { return Vec::new() };
    let ReuseReport { source, whole, partly, anew, .. } = reuse;
    let mut lines = vec![format!(
        "Reused from {source}: {} wholly, {partly} in part, {anew} not at all.",
        counted(*whole as u64, "trial")
    )];
    let saved = sum([reuse.saved, reuse.judge_saved].into_iter());
    if saved.requests > 0 {
        let billed = sum(report.models.iter().map(|model| model.usage).chain([report.judge_usage]));
        let billed = if billed.requests == 0 { "no request".into() } else { amount(billed) };
        lines.push(format!("That saved {}. This eval paid for {billed}.", amount(saved)));
        lines.push(
            "A model's figures count a reused reply as when it was written, and it is no new evidence.".into(),
        );
    }
    for reason in reuse.reasons.iter().take(MAX_REASONS) {
        let trials = counted(reason.trials as u64, "trial");
        lines.push(format!("Asked anew in {trials}: {}.", reason.reason));
    }
    let others: usize = reuse.reasons.iter().skip(MAX_REASONS).map(|reason| reason.trials).sum();
    lines.extend((others > 0).then(|| format!("Asked anew in {others} more, for other reasons.")));
    lines
}

/// What was expected, what came and the run to open, each with its label. Checks that held are left out unless `is_whole`.
pub fn account(trial: &Trial, is_whole: bool) -> Vec<(&'static str, String)> {
    let mut lines = Vec::from_iter(trial.error.clone().map(|error| ("error", error)));
    for check in trial.checks.iter().filter(|check| is_whole || check.status != Status::Passed) {
        lines.push((
            if check.status == Status::Passed { "held" } else { "expected" },
            check.expected.clone(),
        ));
        lines.extend(
            check.detail.clone().map(|detail| {
                (if check.status == Status::Error { "error" } else { "found" }, detail)
            }),
        );
    }
    lines.extend(trial.output.clone().map(|answer| ("answer", answer)));
    lines.extend(reused(trial).map(|what| ("reused", what)));
    lines.extend(trial.folder.clone().map(|folder| ("folder", folder)));
    lines.extend(trial.run_id.as_ref().map(|run| ("run", open_command(run))));
    lines
}

/// The headings, and a row for each model.
pub fn model_table(report: &Report) -> Vec<Vec<String>> {
    let row = |model: &ModelReport| {
        let chance = model.against_first.as_ref().map(|comparison| p_value(comparison.p_value));
        let own = ModelFigures { usage: model.usage, median_duration_ms: model.median_duration_ms };
        let figures = model.original.unwrap_or(own);
        [
            model.model.clone(),
            format!("{}/{}", model.counts.passed, model.counts.decided()),
            percent(model.pass_rate),
            interval(model.interval),
            model.counts.errors.to_string(),
            figures.usage.total_tokens().to_string(),
            cost(figures.usage.cost_usd),
            duration(figures.median_duration_ms),
            chance.unwrap_or_default(),
        ]
    };
    let headings = [
        "MODEL",
        "PASSED",
        "RATE",
        "95% INTERVAL",
        "ERRORS",
        "TOKENS",
        "COST",
        "MEDIAN TIME",
        "AGAINST THE FIRST",
    ];
    let width = headings.len() - usize::from(report.models.len() == 1);
    [headings.map(String::from)]
        .into_iter()
        .chain(report.models.iter().map(row))
        .map(|row| row[..width].to_vec())
        .collect()
}

/// Which models judged, and what that used, if any did.
pub fn judges(report: &Report) -> Option<String> {
    let models = report.judge_models.join(" and ");
    let used = report.judge_usage;
    let price = used.cost_usd.map(|usd| format!(" and {}", cost(Some(usd)))).unwrap_or_default();
    (!models.is_empty()).then(|| {
        format!("Judged by {models}, for a further {} tokens{price}.", used.total_tokens())
    })
}

fn p_value(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {p:.3}") }
}

/// Says what is compared with the eval `id`.
pub fn comparison_title(id: &str, comparison: &Comparison, report: &Report) -> String {
    let Comparison { model, baseline_model, .. } = comparison;
    if model != baseline_model {
        format!("{model} against {baseline_model} in the eval {id}")
    } else if report.models.len() > 1 {
        format!("{model} against the eval {id}")
    } else {
        format!("Against the eval {id}")
    }
}

/// Says how far the two evals of a comparison rest on the same replies, if they do.
pub fn common_replies(comparison: &Comparison) -> Option<String> {
    let &Comparison { trials, paired, identical, .. } = comparison;
    (paired > 0).then(|| {
        if identical == trials {
            return "Both evals have the very same replies, so this is no new evidence.".into();
        }
        format!(
            "Of {}, {identical} repeat the replies of the other eval and {} may share some, so each of those is compared only with its counterpart.",
            counted(trials as u64, "trial"),
            paired - identical
        )
    })
}

/// The conclusion of a comparison, in a few sentences.
pub fn conclusion(comparison: &Comparison) -> String {
    let &Comparison {
        compared, left_out, pass_rate_before: before, pass_rate_after: after, ..
    } = comparison;
    let p = p_value(comparison.p_value);
    let way = if after > before { "better" } else { "worse" };
    let broke = comparison.broke.len();
    let mended = comparison.mended.len();
    let rates = format!(
        "{} → {} on {}: {broke} broke, {mended} mended.",
        percent(before),
        percent(after),
        counted(compared as u64, "case")
    );
    let found = if compared == 0 {
        "No case can be compared.".into()
    } else if broke + mended == 0 {
        format!("No change on {}.", counted(compared as u64, "case"))
    } else if comparison.p_value < SIGNIFICANT {
        format!("{rates} It is {way}, and that is unlikely to be chance ({p}).")
    } else {
        format!("{rates} That could be chance ({p}); more cases or --repeat would tell.")
    };
    let found = match common_replies(comparison) {
        Some(note) => format!("{found} {note}"),
        None => found,
    };
    match left_out {
        0 => found,
        _ => format!("{found} Left out as new, gone, changed or undecided: {left_out}."),
    }
}

/// A case that broke or was mended, with a run that shows it.
pub fn change(change: &Change) -> String {
    let (was, then) = change.before;
    let (is, now) = change.after;
    let counts =
        if then + now > 2 { format!(" · {was}/{then} → {is}/{now}") } else { String::new() };
    let run = change.run_id.as_ref().map(|run| format!(" · run {}", short_id(run)));
    format!("{}{counts}{}", change.name, run.unwrap_or_default())
}
