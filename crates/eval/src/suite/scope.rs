//! Which of the cases a command is for.

use llm_do_batch::{
    Picker, Selection,
    data::{Options, Row},
};

use super::case::Case;

/// Where a case stands among those of all files.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    /// Bad rows count too, so that a sample of one file is the same as a batch's.
    position: usize,
    is_admitted: bool,
}

/// Follows the cases as they are read. Those that are left out are made all the same, since equal
/// names are numbered, and a case must have the same name in every eval.
pub(crate) struct Scope<'a> {
    pub(super) options: Options,
    pub(super) selection: &'a Selection,
    picker: Picker<'a>,
    /// The position of the next written case, or of the first row of the next data file.
    pub(super) next: usize,
    /// The bad rows that are left out.
    pub(crate) skipped: Vec<String>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(selection: &'a Selection, options: Options) -> Self {
        Self { options, selection, picker: Picker::new(selection), next: 0, skipped: Vec::new() }
    }

    /// A case with no row meets no condition.
    pub(super) fn slot_of_written(&mut self) -> Slot {
        self.next += 1;
        Slot { position: self.next - 1, is_admitted: self.selection.conditions.is_empty() }
    }

    pub(super) fn slot_of(&mut self, row: &Row) -> Slot {
        Slot { position: self.next + row.position, is_admitted: self.picker.admits(row) }
    }

    /// Keeps the cases that are chosen, and have `filter` in their names.
    pub(crate) fn narrow(
        mut self,
        cases: &mut Vec<Case>,
        filter: Option<&str>,
    ) -> Result<(), String> {
        if let Some(text) = filter {
            cases.retain(|case| case.name.to_lowercase().contains(&text.to_lowercase()));
            if cases.is_empty() {
                return Err(format!("no case has `{text}` in its name"));
            }
        }
        cases.retain(|case| case.slot.is_admitted);
        for case in cases.iter() {
            self.picker.offer(case.slot.position, 0);
        }
        let picked = self.picker.finish().map_err(|error| error.to_string())?;
        cases.retain(|case| picked.has(self.selection, case.slot.position));
        Ok(())
    }
}

impl Slot {
    pub(super) fn is_admitted(self) -> bool {
        self.is_admitted
    }
}
