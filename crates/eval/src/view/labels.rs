//! What the `label` checks have measured. With many classes, the worst come first and the rest are
//! shown on request.

use llm_do_ui_state::preview::counted;

use super::{
    Block, Matrix, Section, Tone, name,
    wording::{interval, model_name},
};
use crate::{
    ModelReport, Report,
    metrics::{Class, ConfusedPair, LabelMetrics},
};

const FIRST_PAIRS: usize = 5;
const FIRST_CLASSES: usize = 12;
/// A model that answers freely makes a class of every wrong answer.
const MAX_CLASSES: usize = 1000;
const MAX_DRAWN_CLASSES: usize = 100;

pub(super) fn sections(report: &Report) -> Vec<Section> {
    let mut sections = Vec::new();
    for first in report.models.first().into_iter().flat_map(|model| &model.metrics.labels) {
        let own = |model| of_model(model, &first.name);
        let all: Vec<_> = report.models.iter().filter_map(own).collect();
        let title = match first.name.as_str() {
            "label" => "Labels".into(),
            other => format!("Labels of {}", name(other)),
        };
        if let [(_, only)] = all[..] {
            sections.push(Section::titled(
                &title,
                [overview(&all)].into_iter().chain(details(only)).collect(),
            ));
            continue;
        }
        sections.push(Section::titled(&title, vec![overview(&all)]));
        for (model, metrics) in all {
            sections.push(Section::titled(
                &format!("{title}, by {}", model_name(model)),
                details(metrics),
            ));
        }
    }
    sections
}

fn of_model<'a>(model: &'a ModelReport, name: &str) -> Option<(&'a ModelReport, &'a LabelMetrics)> {
    Some((model, model.metrics.labels.iter().find(|it| it.name == name)?))
}

/// As scikit-learn's report has it, but never rounded to all or nothing.
fn ratio(value: f64) -> String {
    let is_between = value > 0.0 && value < 1.0;
    format!("{:.3}", if is_between { value.clamp(0.001, 0.999) } else { value })
}

fn overview(all: &[(&ModelReport, &LabelMetrics)]) -> Block {
    let row = |(model, metrics): &(&ModelReport, &LabelMetrics)| {
        [
            model_name(model),
            format!("{}/{}", metrics.correct, metrics.total),
            ratio(metrics.accuracy),
            interval(metrics.case_interval),
            ratio(metrics.macro_f1),
            ratio(metrics.weighted_f1),
            metrics.unanswered.to_string(),
        ]
    };
    let headings =
        ["Model", "Right", "Accuracy", "95% interval", "Macro F1", "Weighted F1", "No label"];
    Block::table(1, headings, all.iter().map(row))
}

fn details(metrics: &LabelMetrics) -> Vec<Block> {
    let mut blocks = Vec::new();
    blocks.extend(most_confused(&metrics.confused).map(|text| Block::text(Tone::Strong, &text)));
    if metrics.unanswered > 0 {
        let text = format!(
            "An error or an answer without a label counts as wrong: {} of {}.",
            metrics.unanswered, metrics.total
        );
        blocks.push(Block::text(Tone::Doubtful, &text));
    }
    let foreign = metrics.classes.iter().filter(|class| class.support == 0).count();
    if foreign > 0 {
        let text = format!(
            "The model gave {} that no case has. Each is a class with an F1 of 0 in the macro F1.",
            counted(foreign as u64, "label")
        );
        blocks.push(Block::text(Tone::Plain, &text));
    }
    let pairs = &metrics.confused;
    if pairs.len() > 1 {
        blocks.push(pair_table(&pairs[..pairs.len().min(FIRST_PAIRS)]));
    }
    if pairs.len() > FIRST_PAIRS {
        let summary = format!("The {} pairs that are confused most", pairs.len());
        blocks.push(Block::More(summary, pair_table(pairs).into()));
    }

    let mut classes: Vec<_> = metrics.classes.iter().collect();
    // A label that no case has is the worst by its F1, and the least worth reading.
    classes.sort_by(|a, b| {
        let by_f1 = (a.support == 0).cmp(&(b.support == 0)).then(a.f1.total_cmp(&b.f1));
        by_f1.then((b.support, b.predicted).cmp(&(a.support, a.predicted)))
    });
    let heading = if classes.len() > FIRST_CLASSES { "Weakest classes" } else { "Class" };
    blocks.push(class_table(heading, &classes[..classes.len().min(FIRST_CLASSES)]));
    if classes.len() > FIRST_CLASSES {
        let summary = match classes.len() {
            all @ ..=MAX_CLASSES => format!("All {all} classes"),
            all => format!("The first {MAX_CLASSES} of {all} classes"),
        };
        classes.truncate(MAX_CLASSES);
        blocks.push(Block::More(summary, class_table("Class", &classes).into()));
    }

    blocks.push(Block::Matrix(Matrix::of(metrics, FIRST_CLASSES)));
    let of_cases = metrics.classes.len() - foreign;
    if of_cases > FIRST_CLASSES {
        let summary =
            format!("The confusion matrix of {} classes", of_cases.min(MAX_DRAWN_CLASSES));
        blocks.push(Block::More(
            summary,
            Block::Matrix(Matrix::of(metrics, MAX_DRAWN_CLASSES)).into(),
        ));
    }
    blocks
}

fn most_confused(pairs: &[ConfusedPair]) -> Option<String> {
    let ConfusedPair { labels: [first, second], count, .. } = pairs.first()?;
    let (first, second, times) = (name(first), name(second), counted(*count as u64, "time"));
    let tie = match pairs[1..].iter().take_while(|other| other.count == *count).count() {
        0 => "",
        1 => " Another pair is confused as often.",
        _ => " Other pairs are confused as often.",
    };
    Some(format!("It confuses {first} and {second} most: {times}.{tie}"))
}

fn pair_table(pairs: &[ConfusedPair]) -> Block {
    let row = |ConfusedPair { labels: [label, other], counts, count }: &ConfusedPair| {
        [name(label), name(other), counts[0].to_string(), counts[1].to_string(), count.to_string()]
    };
    Block::table(
        2,
        ["True label", "Taken for", "Times", "The other way", "In all"],
        pairs.iter().map(row),
    )
}

fn class_table(heading: &str, classes: &[&Class]) -> Block {
    let row = |class: &&Class| {
        [
            name(&class.label),
            ratio(class.precision),
            ratio(class.recall),
            ratio(class.f1),
            class.support.to_string(),
            class.predicted.to_string(),
        ]
    };
    let headings = [heading, "Precision", "Recall", "F1", "Support", "Predicted"];
    Block::table(1, headings, classes.iter().map(row))
}
