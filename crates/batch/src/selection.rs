//! Chooses rows by their cells, and then the first few or a random sample.

use std::{collections::BinaryHeap, str::FromStr};

use serde_json::Value;

use crate::data::{Row, is_same_name, quoted_list, start_of};

/// How many of a column's values are shown when none is the one that was asked for.
const MAX_EXAMPLES: usize = 5;

/// `COLUMN=VALUE` or `COLUMN!=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    column: String,
    value: String,
    wants_equal: bool,
}

/// The text is no [`Condition`].
#[derive(Debug, thiserror::Error)]
#[error("write COLUMN=VALUE or COLUMN!=VALUE")]
pub struct MalformedCondition;

impl FromStr for Condition {
    type Err = MalformedCondition;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (left, value) = text.split_once('=').ok_or(MalformedCondition)?;
        let column = left.strip_suffix('!').unwrap_or(left).trim();
        if column.is_empty() || column.ends_with(['<', '>']) {
            return Err(MalformedCondition);
        }
        Ok(Self {
            column: column.into(),
            value: value.trim().into(),
            wants_equal: !left.ends_with('!'),
        })
    }
}

impl Condition {
    /// A cell that is missing counts as empty.
    fn is_equal(&self, row: &Row) -> bool {
        let Some((_, cell)) = row.cell(&self.column) else { return self.value.is_empty() };
        match &*cell {
            Value::Number(number) if number.is_f64() => self.value.parse().ok() == number.as_f64(),
            _ => {
                let text = row.text_if_any(&self.column).unwrap_or_default();
                // Python, JSON and spreadsheets each spell these in their own way.
                let is_truth =
                    ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(&self.value));
                text.trim() == self.value || (is_truth && text.eq_ignore_ascii_case(&self.value))
            }
        }
    }
}

/// How many of the rows that meet the conditions are taken.
#[derive(Clone, Copy, Debug, Default)]
pub enum Share {
    /// Every one.
    #[default]
    All,
    /// This many from the start.
    First(usize),
    /// A random sample. With one seed, a larger sample holds every smaller one.
    Sample {
        /// Its size.
        rows: usize,
        /// The same seed takes the same rows.
        seed: u64,
    },
}

/// Which rows of a data set are taken.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A row must meet all of these, but of several that want one column to equal a value, only one.
    pub conditions: Vec<Condition>,
    /// How many of those rows.
    pub share: Share,
}

impl Selection {
    /// The columns that the conditions name.
    pub fn columns(&self) -> impl Iterator<Item = String> {
        self.conditions.iter().map(|condition| condition.column.clone())
    }

    /// Whether `row` meets the conditions.
    pub fn admits(&self, row: &Row) -> bool {
        self.conditions.iter().all(|own| {
            let is_alternative =
                |other: &&Condition| other.wants_equal && is_same_name(&other.column, &own.column);
            match (own.wants_equal, own.is_equal(row)) {
                (true, false) => {
                    self.conditions.iter().filter(is_alternative).any(|it| it.is_equal(row))
                }
                (wants_equal, is_equal) => wants_equal == is_equal,
            }
        })
    }

    /// The rows of the lowest ranks are taken. A rank goes by position alone, so a sample stays the same
    /// in another format of the file, and when a cell is corrected.
    fn rank(&self, position: usize) -> u64 {
        match self.share {
            Share::All | Share::First(_) => position as u64,
            Share::Sample { seed, .. } => scramble(scramble(seed).wrapping_add(position as u64)),
        }
    }
}

/// `SplitMix64`. It gives no two numbers the same result, and unlike a library's generator it stays the
/// same from release to release.
fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Finds out in one pass which rows a [`Selection`] takes, and remembers no more than those.
pub struct Picker<'a> {
    selection: &'a Selection,
    /// The rank and the size of each row that is taken so far, unless all are.
    taken: BinaryHeap<(u64, u64)>,
    picked: Picked,
    /// For each condition, some of its column's values. `None` while no row has had that column.
    examples: Vec<Option<Vec<String>>>,
}

/// The rows that a [`Selection`] takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Picked {
    /// How many they are.
    pub rows: usize,
    /// The sum of their sizes.
    pub size: u64,
    last_rank: u64,
}

impl Picked {
    /// Whether the row at `position`, which meets the conditions, is among them.
    pub fn has(&self, selection: &Selection, position: usize) -> bool {
        selection.rank(position) <= self.last_rank
    }
}

impl<'a> Picker<'a> {
    /// With no row seen.
    pub fn new(selection: &'a Selection) -> Self {
        let examples = vec![None; selection.conditions.len()];
        Self { selection, taken: BinaryHeap::new(), picked: Picked::default(), examples }
    }

    /// [`Selection::admits`], which also notes what is needed to explain that no row does.
    pub fn admits(&mut self, row: &Row) -> bool {
        for (condition, examples) in self.selection.conditions.iter().zip(&mut self.examples) {
            if examples.as_ref().is_none_or(|all| self.picked.rows == 0 && all.len() < MAX_EXAMPLES)
                && let Some(text) = row.text_if_any(&condition.column)
            {
                let (examples, text) = (examples.get_or_insert_default(), start_of(&text));
                examples.extend((!examples.contains(&text)).then_some(text));
            }
        }
        self.selection.admits(row)
    }

    /// Takes note of a good row that meets the conditions.
    pub fn offer(&mut self, position: usize, size: u64) {
        let most = match self.selection.share {
            Share::All => None,
            Share::First(rows) | Share::Sample { rows, .. } => Some(rows),
        };
        if let Some(most) = most {
            let rank = self.selection.rank(position);
            if self.taken.len() == most {
                let Some((_, size)) = self.taken.peek().copied().filter(|last| last.0 > rank)
                else {
                    return;
                };
                self.taken.pop();
                self.picked.rows -= 1;
                self.picked.size -= size;
            }
            self.taken.push((rank, size));
        }
        self.picked.rows += 1;
        self.picked.size += size;
    }

    /// # Errors
    ///
    /// A condition names no column, or no row meets them all.
    pub fn finish(self) -> Result<Picked, NoMatch> {
        let mut columns = Vec::new();
        for (condition, examples) in self.selection.conditions.iter().zip(self.examples) {
            let column = condition.column.clone();
            let examples = examples.ok_or_else(|| NoMatch::Column(column.clone()))?;
            columns.push(format!("`{column}` has values such as {}", quoted_list(examples)));
        }
        columns.dedup();
        if self.picked.rows == 0 {
            return Err(NoMatch::Row(columns.join("; ")));
        }
        Ok(Picked { last_rank: self.taken.peek().map_or(u64::MAX, |last| last.0), ..self.picked })
    }
}

/// Why a [`Selection`] takes no row.
#[derive(Debug, thiserror::Error)]
pub enum NoMatch {
    /// The data has no column of this name.
    #[error("--where names `{0}`, and the data has no such column")]
    Column(String),
    /// What the columns have instead.
    #[error("no row meets --where; {0}")]
    Row(String),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn admits(conditions: &[&str], cells: Value) -> bool {
        let conditions = conditions.iter().map(|text| text.parse().unwrap()).collect();
        let row = Row::from_cells(cells.as_object().unwrap().clone());
        Selection { conditions, share: Share::All }.admits(&row)
    }

    fn sample(rows: usize, seed: u64, of: usize) -> Vec<usize> {
        let selection = Selection { conditions: Vec::new(), share: Share::Sample { rows, seed } };
        let mut picker = Picker::new(&selection);
        for position in 0..of {
            picker.offer(position, position as u64);
        }
        let picked = picker.finish().unwrap();
        let taken: Vec<_> = (0..of).filter(|&it| picked.has(&selection, it)).collect();
        assert_eq!((picked.rows, picked.size), (taken.len(), taken.iter().sum::<usize>() as u64));
        taken
    }

    #[test]
    fn values_of_one_column_are_alternatives_and_all_else_must_hold() {
        assert!(admits(&["a=1", "a=2"], json!({ "a": 2 })));
        assert!(!admits(&["a=1", "b=2"], json!({ "a": 2, "b": 2 })));
        assert!(!admits(&["a!=1", "a!=2"], json!({ "a": 2 })));
    }

    #[test]
    fn a_value_is_compared_as_its_type_has_it() {
        assert!(admits(
            &["a=True", "b=2.50", "c=", "d="],
            json!({ "a": true, "b": 2.5, "c": null })
        ));
        assert!(!admits(&["a=7"], json!({ "a": "007" })));
        assert!(!admits(&["a=x"], json!({ "a": "X" })));
    }

    #[test]
    fn other_comparisons_are_refused() {
        for text in ["a", "=1", "a>=1", "!=1"] {
            assert!(text.parse::<Condition>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_larger_sample_holds_a_smaller_one_and_another_seed_differs() {
        let (small, large) = (sample(10, 0, 1000), sample(100, 0, 1000));
        assert_eq!((small.len(), large.len()), (10, 100));
        assert!(small.iter().all(|it| large.contains(it)));
        assert_ne!(small, sample(10, 1, 1000));
        assert_eq!(sample(10, 0, 3), [0, 1, 2]);
    }

    #[test]
    fn a_sample_is_spread_over_the_file() {
        let mut tenths = [0; 10];
        for position in sample(1000, 0, 100_000) {
            tenths[position / 10_000] += 1;
        }
        assert!(tenths.iter().all(|count| (70..130).contains(count)), "{tenths:?}");
    }
}
