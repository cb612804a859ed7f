//! Says whether an item's task is still the one that its row would get.

use std::collections::HashMap;

use super::{
    basis::Basis,
    files::Files,
    label::{Content, Label},
};
use crate::output::RowResult;

/// What has changed for one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    /// Such as `main.agent, the model`.
    pub(crate) what: String,
    /// The row itself is another, and not only the project.
    pub(crate) is_of_row: bool,
}

pub(crate) struct Changes<'a> {
    /// For each earlier basis, by its id: what has changed since.
    since: HashMap<&'a str, String>,
    files: &'a Files,
}

impl<'a> Changes<'a> {
    pub(crate) fn new(
        now: &Basis,
        earlier: impl IntoIterator<Item = (&'a String, &'a Basis)>,
        files: &'a Files,
    ) -> Self {
        let since = earlier.into_iter().map(|(id, then)| (id.as_str(), now.changes_since(then)));
        Self { since: since.collect(), files }
    }

    /// `result` is that of the task which `label` describes, if it has one.
    pub(crate) fn of(
        &self,
        now: &Content,
        label: &Label,
        result: Option<&RowResult>,
    ) -> Option<Change> {
        let then = &label.content;
        let of_row = [
            (now.input != then.input, "the input"),
            (now.variables != then.variables, "a variable"),
            (now.input == then.input && now.attached != then.attached, "an attachment"),
        ];
        let mut parts: Vec<_> = of_row.iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect();
        let is_of_row = !parts.is_empty();
        let of_project = self.since.get(label.basis.as_str()).map_or("the project", String::as_str);
        parts.extend((!of_project.is_empty()).then(|| of_project.to_owned()));
        if let Some(result) = result.filter(|_| parts.is_empty()) {
            parts.extend(self.files.change_in(&result.reads));
        }
        (!parts.is_empty()).then(|| Change { what: parts.join(", "), is_of_row })
    }
}
