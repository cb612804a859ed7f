//! Gives each row of the data its item of the ledger.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

use super::label::{Cells, Content, Label};

/// A row of today's data.
pub(crate) struct Candidate {
    pub(crate) content: Content,
    pub(crate) cells: Cells,
    /// How many rows of the data come before it.
    pub(crate) position: u32,
    /// Whether the command is for it.
    pub(crate) is_chosen: bool,
}

/// Pairs rows with items. `labels` has an entry for each item, which is `None` for one that has not
/// begun. `key` is the folded name of the column that identifies rows. `item_at` gives the item that the
/// row at a position had in the last command.
///
/// Returns each row's item. A row that is new gets one that has not begun.
pub(crate) fn assign(
    rows: &[Candidate],
    labels: &[Option<Label>],
    key: Option<&str>,
    item_at: impl Fn(u32) -> Option<usize>,
) -> Vec<usize> {
    let mut pairs =
        Pairs { rows, labels, of_row: vec![None; rows.len()], is_taken: vec![false; labels.len()] };
    // The closest likeness goes first, so that of two rows with one prompt each keeps its own answer.
    pairs.pair_where_they_stand(&item_at, Cells::eq);
    pairs.pair_by(|content, cells| Some((&content.input, &content.variables, cells)), |_| true);
    pairs.pair_where_they_stand(&item_at, Cells::agree);
    if let Some(key) = key {
        pairs.pair_by(|content, cells| Some((cells.get(key)?, &content.input)), |_| true);
        pairs.pair_by(|_, cells| cells.get(key), |_| true);
    }
    // Under another template, a row has only its cells left.
    pairs.pair_by(|_, cells| Some(cells).filter(|cells| !cells.is_empty()), |_| true);
    // An item that has another key is another row, however like this one it is.
    let has_no_key = |label: &Label| key.is_none_or(|key| label.cells.get(key).is_none());
    pairs.pair_by(|content, _| Some((&content.input, &content.variables)), has_no_key);
    pairs.pair_by(|content, _| Some(&content.input), has_no_key);

    let mut free = (0..).filter(|&item| labels.get(item).is_none_or(Option::is_none));
    pairs.of_row.into_iter().filter_map(|item| item.or_else(|| free.next())).collect()
}

struct Pairs<'a> {
    rows: &'a [Candidate],
    labels: &'a [Option<Label>],
    of_row: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn pair_where_they_stand(
        &mut self,
        item_at: impl Fn(u32) -> Option<usize>,
        are_alike: fn(&Cells, &Cells) -> bool,
    ) {
        for (row, own) in self.rows.iter().zip(&mut self.of_row) {
            if own.is_none()
                && let Some(item) = item_at(row.position)
                && let Some(Some(label)) = self.labels.get(item)
                && !self.is_taken[item]
                && label.content == row.content
                && are_alike(&label.cells, &row.cells)
            {
                *own = Some(item);
                self.is_taken[item] = true;
            }
        }
    }

    /// Pairs the rows and the items that are left and have the same `likeness`, in their order. The chosen
    /// rows go first: one that lost its item to a row that only looks like it would act a second time.
    fn pair_by<K: Hash + Eq>(
        &mut self,
        likeness: impl Fn(&'a Content, &'a Cells) -> Option<K>,
        may_take: impl Fn(&Label) -> bool,
    ) {
        let mut left = HashMap::<K, VecDeque<usize>>::new();
        for (item, label) in self.labels.iter().enumerate() {
            if let Some(label) = label.as_ref().filter(|it| !self.is_taken[item] && may_take(it))
                && let Some(likeness) = likeness(&label.content, &label.cells)
            {
                left.entry(likeness).or_default().push_back(item);
            }
        }
        let those = |are_chosen| {
            self.rows.iter().enumerate().filter(move |(_, row)| row.is_chosen == are_chosen)
        };
        for (index, row) in those(true).chain(those(false)) {
            let item = &mut self.of_row[index];
            if item.is_none()
                && let Some(like) =
                    likeness(&row.content, &row.cells).and_then(|it| left.get_mut(&it))
                && let Some(found) = like.pop_front()
            {
                *item = Some(found);
                self.is_taken[found] = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::update::label::Digest;

    fn row(id: &str, input: &str) -> Candidate {
        let cells = json!({ "ID": id, "input": input });
        let content = Content { input: Digest::of(input.as_bytes()), ..Content::default() };
        let cells = Cells::of(cells.as_object().unwrap().iter());
        Candidate { content, cells, position: 0, is_chosen: true }
    }

    fn items(before: &[(&str, &str)], now: &[(&str, &str)], key: Option<&str>) -> Vec<usize> {
        let label =
            |Candidate { content, cells, .. }| Some(Label { content, cells, ..Label::default() });
        let labels: Vec<_> = before.iter().map(|(id, input)| label(row(id, input))).collect();
        let rows: Vec<_> = now.iter().map(|(id, input)| row(id, input)).collect();
        assign(&rows, &labels, key, |_| None)
    }

    #[test]
    fn of_two_equal_rows_the_one_that_has_run_keeps_its_item() {
        let Candidate { content, cells, .. } = row("1", "a");
        let labels = [Some(Label { content, cells, ..Label::default() })];
        let rows = [10, 500].map(|position| Candidate { position, ..row("1", "a") });
        assert_eq!(assign(&rows, &labels, None, |position| (position == 500).then_some(0)), [1, 0]);
    }

    #[test]
    fn an_edited_row_that_is_chosen_keeps_its_item_from_one_with_the_same_prompt() {
        let Candidate { content, cells, .. } = row("2", "a");
        let labels = [Some(Label { content, cells, ..Label::default() })];
        let rows = [Candidate { is_chosen: false, ..row("1", "a") }, row("2b", "a")];
        assert_eq!(assign(&rows, &labels, None, |_| None), [1, 0]);
    }

    #[test]
    fn a_new_column_moves_no_item_to_another_row() {
        let Candidate { content, cells, .. } = row("2", "a");
        let labels = [Some(Label { content, cells, ..Label::default() })];
        let wider = |id: &str, position| {
            let cells = json!({ "ID": id, "input": "a", "note": "new" });
            let cells = Cells::of(cells.as_object().unwrap().iter());
            Candidate { content, cells, position, is_chosen: position == 0 }
        };
        let item_at = |position| (position == 1).then_some(0);
        assert_eq!(assign(&[wider("1", 0), wider("2", 1)], &labels, None, item_at), [1, 0]);
    }

    #[test]
    fn rows_are_known_by_their_content_wherever_they_stand() {
        let before = [("1", "a"), ("2", "b"), ("3", "c")];
        assert_eq!(items(&before, &[("4", "d"), ("3", "c"), ("1", "a")], None), [3, 2, 0]);
    }

    #[test]
    fn a_column_that_the_prompt_does_not_use_makes_no_new_row() {
        assert_eq!(items(&[("1", "a")], &[("9", "a")], None), [0]);
    }

    #[test]
    fn equal_prompts_keep_their_own_items() {
        let before = [("1", "a"), ("2", "a")];
        assert_eq!(items(&before, &[("3", "a"), ("2", "a"), ("1", "a")], None), [2, 1, 0]);
    }

    #[test]
    fn a_key_finds_a_corrected_row() {
        assert_eq!(items(&[("1", "a")], &[("1", "b")], Some("id")), [0]);
        assert_eq!(items(&[("1", "a")], &[("1", "b")], None), [1]);
    }

    #[test]
    fn another_key_is_another_row() {
        assert_eq!(items(&[("1", "a")], &[("2", "a")], Some("id")), [1]);
    }

    #[test]
    fn a_key_that_the_old_rows_lack_leaves_them_to_their_content() {
        assert_eq!(items(&[("", "a")], &[("1", "a")], Some("id")), [0]);
    }
}
