//! A confusion matrix of a size that can be drawn.

use std::collections::{HashMap, HashSet};

use super::name;
use crate::metrics::LabelMetrics;

/// How often each true label got each prediction.
pub struct Matrix {
    /// Says how to read it.
    pub caption: String,
    /// The true labels.
    pub rows: Vec<String>,
    /// The same labels as predictions, and then all other predictions and no answer, if there are any.
    pub columns: Vec<String>,
    /// Row by row.
    pub cells: Vec<Vec<Cell>>,
}

/// A cell of a matrix.
#[derive(Clone, Copy)]
pub struct Cell {
    /// How many trials it has.
    pub count: usize,
    /// Whether its prediction is its true label.
    pub is_right: bool,
    /// From 0 to 1: its share of its row if it is right, and otherwise of the largest mistake.
    pub weight: f64,
}

impl Matrix {
    /// With at most `most` true labels. Those that are confused with one another come first, side by side.
    pub(super) fn of(metrics: &LabelMetrics, most: usize) -> Self {
        let mut classes: Vec<_> = metrics.classes.iter().filter(|it| it.support > 0).collect();
        let all = classes.len();
        let mut labels: Vec<_> = classes.iter().map(|class| &class.label).collect();
        if all > most {
            let mut unplaced: HashSet<_> = labels.into_iter().collect();
            classes.sort_by(|a, b| a.f1.total_cmp(&b.f1));
            let confused = metrics.confused.iter().flat_map(|pair| &pair.labels);
            let wanted = confused.chain(classes.iter().map(|class| &class.label));
            labels = wanted.filter(|label| unplaced.remove(label)).take(most).collect();
        }
        let positions: HashMap<_, _> = labels.iter().copied().zip(0..).collect();
        let (other, unanswered) = (labels.len(), labels.len() + 1);
        let mut counts = vec![vec![0; labels.len() + 2]; labels.len()];
        for cell in &metrics.confusion {
            let Some(&row) = positions.get(&cell.label) else { continue };
            let column =
                cell.predicted.as_ref().map(|it| positions.get(it).copied().unwrap_or(other));
            counts[row][column.unwrap_or(unanswered)] += cell.count;
        }
        let rows: Vec<_> = labels.iter().map(|label| name(label)).collect();
        let mut columns = [&rows[..], &["(other)".into(), "(none)".into()]].concat();
        for column in [unanswered, other] {
            if counts.iter().all(|row| row[column] == 0) {
                columns.remove(column);
                for row in &mut counts {
                    row.remove(column);
                }
            }
        }
        let part = if all > most {
            format!(" of the {most} of {all} classes that are confused most")
        } else {
            String::new()
        };
        let caption = format!(
            "Confusion matrix{part}: a row is a true label, and a column is what the model gave"
        );
        Self { caption, rows, columns, cells: weighted(&counts) }
    }
}

fn weighted(counts: &[Vec<usize>]) -> Vec<Vec<Cell>> {
    // The further columns sum up many mistakes, so they get no weight and set no measure.
    let classes = counts.len();
    let mistakes = counts.iter().enumerate().flat_map(|(row, counts_of_row)| {
        (0..classes).filter(move |&column| column != row).map(|column| counts_of_row[column])
    });
    let worst = mistakes.max().unwrap_or(0).max(1);
    let of_row = |(row, counts): (usize, &Vec<usize>)| {
        let support = counts.iter().sum::<usize>().max(1);
        let cell = |(column, &count): (usize, &usize)| {
            let is_right = row == column;
            let whole = if is_right { support } else { worst };
            let weight = if column < classes { count as f64 / whole as f64 } else { 0.0 };
            Cell { count, is_right, weight }
        };
        counts.iter().enumerate().map(cell).collect()
    };
    counts.iter().enumerate().map(of_row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CaseReport, Measure, Trial, metrics::Metrics};

    #[test]
    fn a_part_of_a_matrix_has_the_confused_labels_and_all_their_trials() {
        let answers = [
            ("a", Some("a")),
            ("c", Some("b")),
            ("c", Some("b")),
            ("c", Some("a")),
            ("b", Some("b")),
            ("b", None),
        ];
        let measures = answers.map(|(label, predicted)| Measure::Label {
            name: String::new(),
            label: label.into(),
            predicted: predicted.map(String::from),
        });
        let case =
            CaseReport::of_trials(vec![Trial { measures: measures.into(), ..Trial::default() }]);
        let matrix = Matrix::of(&Metrics::of(&[&case]).labels[0], 2);
        assert_eq!(matrix.columns, ["c", "b", "(other)", "(none)"]);
        let counts = matrix.cells.iter().flatten().map(|cell| cell.count);
        assert_eq!(counts.collect::<Vec<_>>(), [0, 2, 1, 0, 0, 1, 0, 1]);
    }
}
