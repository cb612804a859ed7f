//! The scores, and the judges that were measured against true verdicts.

use super::{
    Block, Entry, Section, Tone, line, name,
    wording::{interval, model_name, number, p_value, percent, range},
};
use crate::{
    ModelReport, Report,
    metrics::{Agreement, Disagreement, ScoreMetrics},
};

/// The name of a score, with its direction if that is not the usual one.
pub(super) fn score_name(score: &ScoreMetrics) -> String {
    let way = if score.lower_is_better { " (lower is better)" } else { "" };
    format!("{}{way}", name(&score.name))
}

pub(super) fn scores(report: &Report) -> Section {
    let mut all: Vec<_> = (report.models.iter())
        .flat_map(|model| model.metrics.scores.iter().enumerate().map(move |it| (it, model)))
        .collect();
    if all.is_empty() {
        return Section::untitled([]);
    }
    all.sort_by_key(|((position, _), _)| *position);
    let row = |&((_, score), model): &((usize, &ScoreMetrics), &ModelReport)| {
        let mut compared = model.against_best.iter().flat_map(|comparison| &comparison.scores);
        let against_best = compared.find(|it| it.name == score.name).map(|it| {
            let difference = it.mean_after - it.mean_before;
            let sign = if difference > 0.0 { "+" } else { "" };
            format!("{sign}{}, {}", number(difference), p_value(it.p_value))
        });
        [
            score_name(score),
            model_name(model),
            score.mean.map_or("-".into(), number),
            range(score.case_interval),
            score.cases.to_string(),
            score.missing.to_string(),
            against_best.unwrap_or_default(),
        ]
    };
    let headings =
        ["Score", "Model", "Mean", "95% interval", "Cases", "Missing", "Against the best"];
    let mut blocks = vec![Block::table(2, headings, all.iter().map(row)).without_best(report)];
    if all.iter().any(|((_, score), _)| score.missing > 0) {
        let text =
            "A mean leaves out the trials whose score is missing, so it may flatter the model.";
        blocks.push(Block::text(Tone::Doubtful, text));
    }
    Section::titled("Scores", blocks)
}

pub(super) fn judges(report: &Report) -> impl Iterator<Item = Section> {
    let section = |model: &ModelReport, judge: &Agreement| {
        let mut title = match judge.name.as_str() {
            "judge" => "The judge against the true verdicts".into(),
            other => format!("The judge of {} against the true verdicts", name(other)),
        };
        if report.models.len() > 1 {
            title += &format!(", on the trials of {}", model_name(model));
        }
        let headings = [
            "Agreed",
            "Agreement",
            "95% interval",
            "Kappa",
            "False passes",
            "False fails",
            "No verdict",
        ];
        let row = [
            format!("{}/{}", judge.agreed, judge.total),
            percent(Some(judge.agreement)),
            interval(judge.case_interval),
            judge.kappa.map_or("-".into(), |kappa| format!("{kappa:.2}")),
            judge.false_passes.to_string(),
            judge.false_fails.to_string(),
            judge.unanswered.to_string(),
        ];
        let differs = Block::list(judge.differs.iter().map(entry));
        Section::titled(
            &title,
            [Block::table(1, headings, [row])].into_iter().chain(differs).collect(),
        )
    };
    (report.models.iter())
        .flat_map(move |model| model.metrics.judges.iter().map(move |judge| section(model, judge)))
}

fn entry(differs: &Disagreement) -> Entry {
    let reason = line(differs.reason.as_deref().unwrap_or_default());
    Entry {
        tone: Tone::Bad,
        mark: if differs.truth { "false fail" } else { "false pass" },
        text: format!("{}: {reason}", line(&differs.name)),
        run: differs.run_id.clone(),
    }
}
