//! How well a model sorts cases into classes.
//!
//! The classes are all labels that are true or predicted, as in scikit-learn. A trial without a
//! prediction is wrong, and is no class of its own.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Taken, cases_in, share};
use crate::{measure::Measure, statistics};

const MAX_CONFUSED_PAIRS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct LabelMetrics {
    pub name: String,
    pub total: usize,
    pub correct: usize,
    /// How many of the `total` had an error, or gave no label.
    pub unanswered: usize,
    pub accuracy: f64,
    pub case_interval: Option<[f64; 2]>,
    pub macro_precision: f64,
    pub macro_recall: f64,
    pub macro_f1: f64,
    pub weighted_f1: f64,
    /// In the order of their labels.
    pub classes: Vec<Class>,
    /// The cells of the confusion matrix that are not zero.
    pub confusion: Vec<Confusion>,
    /// The commonest comes first.
    pub confused: Vec<ConfusedPair>,
}

#[derive(Serialize, Deserialize)]
pub struct Class {
    pub label: String,
    /// How often it is the true label.
    pub support: usize,
    /// How often the model gave it.
    pub predicted: usize,
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Confusion {
    pub label: String,
    pub predicted: Option<String>,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ConfusedPair {
    pub labels: [String; 2],
    /// How often the first was taken for the second, and the second for the first. The larger is first.
    pub counts: [usize; 2],
    pub count: usize,
}

#[derive(Default)]
struct Tally {
    support: usize,
    predicted: usize,
    correct: usize,
}

impl LabelMetrics {
    pub(super) fn of(name: &str, taken: &[Taken<'_>]) -> Self {
        let mut cells = BTreeMap::<_, usize>::new();
        for Taken { measure, .. } in taken {
            if let Measure::Label { label, predicted, .. } = measure {
                *cells.entry((label, predicted)).or_default() += 1;
            }
        }
        let confusion: Vec<_> = cells
            .into_iter()
            .map(|((label, predicted), count)| Confusion {
                label: label.clone(),
                predicted: predicted.clone(),
                count,
            })
            .collect();
        let classes = classes(&confusion);
        let count = |is_counted: fn(&&Confusion) -> bool| -> usize {
            confusion.iter().filter(is_counted).map(|cell| cell.count).sum()
        };
        let correct = count(|cell| cell.predicted.as_ref() == Some(&cell.label));
        let accuracy = share(correct, taken.len());
        let sum = |figure: fn(&Class) -> f64| classes.iter().map(figure).sum::<f64>();
        Self {
            name: name.into(),
            total: taken.len(),
            correct,
            unanswered: count(|cell| cell.predicted.is_none()),
            accuracy,
            case_interval: statistics::interval_over_cases(accuracy, cases_in(taken).count()),
            macro_precision: sum(|class| class.precision) / classes.len() as f64,
            macro_recall: sum(|class| class.recall) / classes.len() as f64,
            macro_f1: sum(|class| class.f1) / classes.len() as f64,
            weighted_f1: sum(|class| class.f1 * class.support as f64) / taken.len() as f64,
            confused: confused(&confusion),
            classes,
            confusion,
        }
    }
}

fn classes(confusion: &[Confusion]) -> Vec<Class> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for Confusion { label, predicted, count } in confusion {
        tallies.entry(label).or_default().support += count;
        if let Some(predicted) = predicted {
            let tally = tallies.entry(predicted).or_default();
            tally.predicted += count;
            tally.correct += if predicted == label { *count } else { 0 };
        }
    }
    let class = |(label, Tally { support, predicted, correct }): (&String, Tally)| Class {
        label: label.clone(),
        support,
        predicted,
        precision: share(correct, predicted),
        recall: share(correct, support),
        f1: share(2 * correct, support + predicted),
    };
    tallies.into_iter().map(class).collect()
}

fn confused(confusion: &[Confusion]) -> Vec<ConfusedPair> {
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for Confusion { label, predicted, count } in confusion {
        if let Some(predicted) = predicted.as_ref().filter(|predicted| *predicted != label) {
            let pair = [label.min(predicted), label.max(predicted)];
            counts.entry(pair).or_default()[usize::from(label > predicted)] += count;
        }
    }
    let pair = |(labels, mut counts): ([&String; 2], [usize; 2])| {
        let mut labels = labels.map(String::clone);
        if counts[0] < counts[1] {
            labels.reverse();
            counts.reverse();
        }
        ConfusedPair { labels, counts, count: counts[0] + counts[1] }
    };
    let mut pairs: Vec<_> = counts.into_iter().map(pair).collect();
    pairs.sort_by_key(|pair| Reverse(pair.count));
    pairs.truncate(MAX_CONFUSED_PAIRS);
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_counts_both_ways_and_begins_with_the_label_that_is_mistaken_more() {
        let cells = [("a", "b", 2), ("b", "a", 3), ("a", "c", 4), ("c", "c", 9)];
        let cells = cells.map(|(label, predicted, count)| Confusion {
            label: label.into(),
            predicted: Some(predicted.into()),
            count,
        });
        let pairs: Vec<_> =
            confused(&cells).into_iter().map(|it| (it.labels.concat(), it.counts)).collect();
        assert_eq!(pairs, [("ba".into(), [3, 2]), ("ac".into(), [4, 0])]);
    }
}
