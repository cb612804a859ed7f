//! The table of the models, and what a reader has to know beside it.

use std::{cmp::Reverse, collections::BTreeMap};

use llm_do_host::project::events::Usage;
use llm_do_ui_state::preview::{cost, counted, duration};

use super::{
    Block, Entry, Section, Tone, line, name,
    wording::{self, interval, model_name, p_value, percent},
};
use crate::{ModelReport, Report, ReuseReport, Status, Trial, report::sum};

/// The most reasons for asking a model anew, and the most warnings, that are listed.
const MAX_REASONS: usize = 5;

pub(super) fn table(report: &Report) -> Section {
    let row = |model: &ModelReport| {
        let figures = model.figures();
        let chance = match &model.against_best {
            Some(comparison) if comparison.compared > 0 => p_value(comparison.p_value),
            Some(_) => "-".into(),
            None => "the best".into(),
        };
        [
            model_name(model),
            format!("{}/{}", model.counts.passed, model.counts.decided()),
            percent(model.pass_rate),
            interval(model.case_interval),
            model.counts.errors.to_string(),
            figures.usage.total_tokens().to_string(),
            cost(figures.usage.cost_usd),
            duration(figures.median_duration_ms),
            chance,
        ]
    };
    let headings = [
        "Model",
        "Passed",
        "Rate",
        "95% interval",
        "Errors",
        "Tokens",
        "Cost",
        "Median time",
        "Against the best",
    ];
    let table = Block::table(1, headings, report.models.iter().map(row)).without_best(report);
    let best = best(report).map(|text| Block::text(Tone::Strong, &text));
    let cautions = cautions(report).into_iter().map(|text| Block::text(Tone::Doubtful, &text));
    let judges = judges(report).map(|text| Block::text(Tone::Plain, &text));
    Section::untitled([table].into_iter().chain(best).chain(cautions).chain(judges))
}

fn best(report: &Report) -> Option<String> {
    let best = report.models.iter().find(|it| Some(&it.model) == report.best_model.as_ref())?;
    let mut leads = BTreeMap::<_, Vec<_>>::new();
    for other in &report.models {
        let lead = match &other.against_best {
            None => continue,
            Some(comparison) if comparison.compared == 0 => "No case compares it with {}.",
            // The other has passed fewer in all only because of its errors.
            Some(comparison) if comparison.passes_more() => {
                "But of the cases that compare them, more pass with {}, and that is unlikely to be chance."
            }
            Some(comparison) if comparison.is_worse() => {
                "Its lead over {} is unlikely to be chance."
            }
            Some(_) if other.counts.passed == best.counts.passed => "As many pass with {}.",
            Some(_) => "Its lead over {} could be chance.",
        };
        leads.entry(Reverse(lead)).or_default().push(model_name(other));
    }
    let leads = leads.into_iter().map(|(lead, others)| lead.0.replace("{}", &others.join(", ")));
    let named = format!("The best is {}: {}.", model_name(best), wording::outcome(best));
    Some([named].into_iter().chain(leads).collect::<Vec<_>>().join(" "))
}

/// What the table would mislead about by itself.
fn cautions(report: &Report) -> Vec<String> {
    let trials = |count: usize| counted(count as u64, "trial");
    let count = |is_counted: fn(&&Trial) -> bool| {
        Some(report.trials().filter(is_counted).count()).filter(|&count| count > 0)
    };
    let mut lines = Vec::new();
    if let Some(errors) = count(|trial| trial.status == Status::Error) {
        let all = trials(report.trials().count());
        lines.push(format!("The rates leave out the errors: {errors} of {all}."));
    }
    for model in &report.models {
        for (fallback, &count) in &model.fallbacks {
            let (own, fallback, all) =
                (name(&model.model), name(fallback), trials(model.counts.total()));
            lines.push(format!(
                "A model was unavailable, so {fallback} replied in {count} of the {all} of {own}."
            ));
        }
    }
    if let Some(count) = count(|trial| trial.status == Status::Passed && trial.checks.is_empty()) {
        lines.push(format!(
            "Any answer would have passed in {}, for want of a check.",
            trials(count)
        ));
    }
    if let Some(count) = count(|trial| trial.is_given) {
        lines.push(format!("In {}, the case gave the answer and no agent ran.", trials(count)));
    }
    let mut warnings = BTreeMap::<_, usize>::new();
    for warning in report.trials().flat_map(|trial| &trial.warnings) {
        *warnings.entry(warning).or_default() += 1;
    }
    let mut warnings = Vec::from_iter(warnings);
    warnings.sort_by_key(|&(_, count)| Reverse(count));
    for (warning, count) in warnings.into_iter().take(MAX_REASONS) {
        lines.push(format!("A warning in {}: {}.", trials(count), line(warning)));
    }
    lines
}

/// Which models judged, and what that used, if any did.
fn judges(report: &Report) -> Option<String> {
    let models: Vec<_> = report.judge_models.iter().map(|model| name(model)).collect();
    let mut judged = format!("Judged by {}", models.join(" and "));
    let mut fallbacks = BTreeMap::<_, u64>::new();
    for fallback in report.trials().flat_map(|trial| &trial.judge_fallback_models) {
        *fallbacks.entry(fallback).or_default() += 1;
    }
    for (fallback, trials) in fallbacks {
        judged +=
            &format!(", but in {} by the fallback {}", counted(trials, "trial"), name(fallback));
    }
    let used = report.judge_usage;
    let price = used.cost_usd.map(|usd| format!(" and {}", cost(Some(usd)))).unwrap_or_default();
    (!models.is_empty())
        .then(|| format!("{judged}, for a further {} tokens{price}.", used.total_tokens()))
}

pub(super) fn flaky(report: &Report) -> Section {
    let entries = report.cases.iter().filter(|case| case.flaky).map(|case| Entry {
        tone: Tone::Doubtful,
        mark: "flaky",
        text: format!("{}: {}", line(&wording::title(case, report)), wording::rate(case)),
        run: case.typical_trial().and_then(Trial::shown_run).cloned(),
    });
    Section::untitled(Block::list(entries))
}

pub(super) fn reuse(report: &Report) -> Section {
    Section::untitled(reuse_lines(report).iter().map(|text| Block::text(Tone::Plain, text)))
}

fn amount(usage: Usage) -> String {
    let (requests, tokens) = (counted(usage.requests, "request"), usage.total_tokens());
    match usage.cost_usd {
        Some(usd) => format!("{requests}, {tokens} tokens and {}", cost(Some(usd))),
        None => format!("{requests} and {tokens} tokens"),
    }
}

/// What the eval has reused and saved, and then why trials have asked a model. Each is a line.
fn reuse_lines(report: &Report) -> Vec<String> {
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
