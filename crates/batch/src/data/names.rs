//! The names of columns, and how those that a user asks for are found among them.

use super::row::start_of;

/// The columns that a batch's table ends with.
pub(crate) const ABOUT_THE_RUN: [&str; 7] =
    ["status", "error", "run_id", "input_tokens", "output_tokens", "cost_usd", "warnings"];
/// The fields that every line of a batch's JSON has.
const OF_A_JSON_RESULT: [&str; 5] = ["row", "status", "output", "run_id", "usage"];

/// The columns that are looked for. They tell a table's header from a title above it.
#[derive(Clone, Default)]
pub struct Wanted {
    /// The required columns.
    pub required: Vec<String>,
    /// The columns that are used if they are present.
    pub optional: Vec<String>,
    /// The columns that only choose or identify rows.
    pub others: Vec<String>,
    /// What to do if a required one is missing.
    pub hint: &'static str,
    /// Whether the text of some of them will be read as numbers.
    pub has_numbers: bool,
}

impl Wanted {
    pub(super) fn all(&self) -> impl Iterator<Item = &String> + Clone {
        self.used().chain(&self.others)
    }

    /// The columns whose cells a model may get.
    pub(super) fn used(&self) -> impl Iterator<Item = &String> + Clone {
        self.required.iter().chain(&self.optional)
    }

    /// The required columns that a header with these `names` lacks.
    pub(super) fn missing_from(&self, names: &[String]) -> Vec<&String> {
        self.required.iter().filter(|name| column_for(name, names).is_none()).collect()
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    let is_gap = |letter: char| {
        letter.is_whitespace() || matches!(letter, '_' | '-' | '\u{feff}' | '\u{200b}')
    };
    name.chars().filter(move |&letter| !is_gap(letter)).flat_map(char::to_lowercase)
}

/// Normalises a column's name, ignoring letter case and the separators between its words.
pub(crate) fn folded(name: &str) -> String {
    letters(name).collect()
}

pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Where `name` is among `names`. Its exact spelling goes first.
pub(super) fn position_of(name: &str, names: &[String]) -> Option<usize> {
    let find = |is_same: fn(&str, &str) -> bool| names.iter().position(|own| is_same(own, name));
    find(|own, name| own == name)
        .or_else(|| find(str::eq_ignore_ascii_case))
        .or_else(|| find(is_same_name))
}

/// The column that holds `name`, and the path to it inside that column's cells, which may be empty.
pub(super) fn column_for<'a>(name: &'a str, names: &[String]) -> Option<(usize, &'a str)> {
    let path = path_in_answer(name);
    let of_answer = path.and_then(|path| answer_column(path, names));
    of_answer.or_else(|| split_at_column(name, |column| position_of(column, names)))
}

/// What follows `output.` in `name`, which is nothing for `output` itself.
pub(super) fn path_in_answer(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("output")?;
    rest.strip_prefix('.').or(rest.is_empty().then_some(rest))
}

/// The longest start of `name` that `find` knows, and the rest after the dot.
fn split_at_column(name: &str, find: impl Fn(&str) -> Option<usize>) -> Option<(usize, &str)> {
    let mut dots = name.rmatch_indices('.');
    let whole = find(name).map(|at| (at, ""));
    whole.or_else(|| dots.find_map(|(dot, _)| Some((find(&name[..dot])?, &name[dot + 1..]))))
}

/// Where a batch's table has this `path` of its answer. The answer comes right before the status, whole or
/// in a column for each field, and has `output.` in front where the data had taken a name.
fn answer_column<'a>(path: &'a str, names: &[String]) -> Option<(usize, &'a str)> {
    let status = status_column(names).filter(|_| has_all(names, &ABOUT_THE_RUN))?;
    let is = |own: &String, name: &str| is_same_name(own.trim_start_matches("output."), name);
    let last = status.checked_sub(1)?;
    if is(&names[last], "output") {
        return Some((last, path));
    }
    let find = |field: &str| names[..status].iter().rposition(|own| is(own, field));
    split_at_column(path, find).filter(|_| !path.is_empty())
}

/// The newest batch's column `name`, which has `run.` in front where the data had taken that name.
fn run_column(name: &str, names: &[String]) -> Option<usize> {
    names.iter().rposition(|own| own.trim_start_matches("run.") == name)
}

fn has_all(names: &[String], all: &[&str]) -> bool {
    all.iter().all(|name| run_column(name, names).is_some())
}

/// The column with the rows' statuses, if these are the columns of a batch's output.
pub(super) fn status_column(names: &[String]) -> Option<usize> {
    let is_output = || has_all(names, &ABOUT_THE_RUN) || has_all(names, &OF_A_JSON_RESULT);
    run_column("status", names).filter(|_| is_output())
}

pub(crate) fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = names.into_iter().take(20).map(|name| format!("`{}`", start_of(name.as_ref())));
    names.reduce(|list, name| format!("{list}, {name}")).unwrap_or_else(|| "nothing".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(own: &[&str], is_output: bool) -> Vec<String> {
        let of_run = if is_output { &ABOUT_THE_RUN[..] } else { &[] };
        own.iter().chain(of_run).map(|&name| name.into()).collect()
    }

    #[test]
    fn the_exact_spelling_wins() {
        assert_eq!(position_of("a_b", &names(&["A B", "a_b"], false)), Some(1));
        assert_eq!(position_of("a-b", &names(&["x", "A B"], false)), Some(1));
    }

    #[test]
    fn a_field_of_the_answer_is_found_only_in_a_batchs_output() {
        assert_eq!(column_for("output.label", &names(&["label"], true)), Some((0, "")));
        assert_eq!(column_for("output.label", &names(&["label"], false)), None);
    }

    #[test]
    fn the_answers_label_is_not_the_datas_own() {
        let both = names(&["label", "output.label"], true);
        assert_eq!(column_for("output.label", &both), Some((1, "")));
    }

    #[test]
    fn an_answer_in_one_column_is_looked_into_and_the_newest_counts() {
        assert_eq!(
            column_for("output.label", &names(&["label", "output"], true)),
            Some((1, "label"))
        );
        assert_eq!(column_for("output", &names(&["output", "output.output"], true)), Some((1, "")));
    }

    #[test]
    fn a_path_leads_into_a_cell() {
        assert_eq!(column_for("a.b.c", &names(&["a"], false)), Some((0, "b.c")));
    }
}
