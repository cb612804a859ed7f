//! Wording that all the reports of an eval share. It is unescaped text, which each report must
//! escape for its format.

use llm_do_ui_state::{preview::counted, short_id};
use serde_json::Value;

use super::name;
use crate::{CaseReport, ModelReport, Report, Status, Trial};

/// A share as a percentage, or a dash if there is none.
pub fn percent(share: Option<f64>) -> String {
    // Show a decimal near the ends, so that 99.9% is not rounded to 100%.
    let is_near_an_end =
        |share: f64| (share > 0.0 && share < 0.01) || (share > 0.99 && share < 1.0);
    share.map_or("-".into(), |share| {
        if is_near_an_end(share) {
            format!("{:.2}%", (share * 100.0).clamp(0.01, 99.99))
        } else {
            format!("{:.0}%", share * 100.0)
        }
    })
}

/// A score, with three digits that count.
pub(super) fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize)
}

pub(super) fn range(bounds: Option<[f64; 2]>) -> String {
    bounds.map_or("-".into(), |[low, high]| format!("{} to {}", number(low), number(high)))
}

/// The models that really answered for `model`.
pub fn model_name(model: &ModelReport) -> String {
    let own = name(&model.model);
    let fallbacks: Vec<_> = model.fallbacks.keys().map(|fallback| name(fallback)).collect();
    match &fallbacks[..] {
        [] => own,
        [only] if model.own_trials == 0 => format!("{only} in place of {own}"),
        _ => format!("{own} and {}", fallbacks.join(" and ")),
    }
}

/// How a model did, in a few words that hide no error.
pub fn outcome(model: &ModelReport) -> String {
    let counts = model.counts;
    match counts.errors {
        0 => format!("{} passed", percent(model.pass_rate)),
        errors => {
            let errors = counted(errors as u64, "error");
            format!("{} of {} passed, {errors}", counts.passed, counts.total())
        }
    }
}

/// What a model's pass rate rests on.
pub fn evidence(model: &ModelReport) -> String {
    let counts = model.counts;
    let errors = (counts.errors > 0)
        .then(|| format!(" · leaves out {}", counted(counts.errors as u64, "error")));
    let interval = interval(model.case_interval);
    format!("{}/{} · {interval}{}", counts.passed, counts.decided(), errors.unwrap_or_default())
}

pub(super) fn interval(bounds: Option<[f64; 2]>) -> String {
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

/// What a trial has reused, if anything.
pub fn reused(trial: &Trial) -> Option<String> {
    let reuse = trial.reuse.as_ref().filter(|reuse| reuse.saved.requests > 0)?;
    Some(match &reuse.why_anew {
        None => "every reply".into(),
        Some(why) => format!("{} of its replies, but {why}", reuse.saved.requests),
    })
}

pub(super) fn p_value(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {p:.3}") }
}

/// An input as text.
pub fn input(input: &Value) -> String {
    input.as_str().map_or_else(|| format!("{input:#}"), String::from)
}

/// What was expected and what came, each with its label. Checks that held are left out unless
/// `is_whole`.
pub fn findings(trial: &Trial, is_whole: bool) -> Vec<(&'static str, String)> {
    let mut lines = Vec::from_iter(trial.error.clone().map(|error| ("error", error)));
    for check in trial.checks.iter().filter(|check| is_whole || check.status != Status::Passed) {
        let label = if check.status == Status::Passed { "held" } else { "expected" };
        lines.push((label, check.placed()));
        let label = if check.status == Status::Error { "error" } else { "found" };
        lines.extend(check.detail.clone().map(|detail| (label, detail)));
    }
    for (number, turn) in (1..).zip(&trial.conversation) {
        lines.push(("turn", format!("{number}: {}", input(&turn.input))));
        lines.extend(turn.output.clone().map(|answer| ("answer", answer)));
    }
    if trial.conversation.is_empty() {
        lines.extend(trial.output.clone().map(|answer| ("answer", answer)));
    }
    lines
}

/// The [`findings`], how the answer came about, and the run to open.
pub fn account(trial: &Trial, is_whole: bool) -> Vec<(&'static str, String)> {
    let mut lines = findings(trial, is_whole);
    lines.extend(trial.fallback_models.iter().map(|model| ("fallback", model.clone())));
    lines.extend(trial.warnings.iter().map(|warning| ("warning", warning.clone())));
    lines.extend(reused(trial).map(|what| ("reused", what)));
    lines.extend(trial.folder.clone().map(|folder| ("folder", folder)));
    lines.extend(
        trial.shown_run().map(|run| ("run", format!("llm-do runs replay {}", short_id(run)))),
    );
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_rounded_to_all_or_nothing() {
        let shown = [249.0 / 250.0, 0.999_999, 0.000_001, 1.0].map(|share| percent(Some(share)));
        assert_eq!(shown, ["99.60%", "99.99%", "0.01%", "100%"]);
    }

    #[test]
    fn a_score_keeps_three_digits() {
        assert_eq!([3.0, -0.012_34, 1234.5, 0.0].map(number), ["3.00", "-0.0123", "1234", "0"]);
    }
}
