//! Holds the scores of one name to one meaning, in all cases and files, since a report sums them up.

use std::collections::HashMap;

use super::case::Case;
use crate::checks::{Check, Meaning};

/// Each name's meaning, and the file that first gave it.
#[derive(Default)]
pub(super) struct Scores(HashMap<String, (Meaning, String)>);

impl Scores {
    pub(super) fn admit(&mut self, case: &Case) -> Result<(), String> {
        for (name, meaning) in case.all_checks().filter_map(Check::score) {
            let Some((first, file)) = self.0.get(name) else {
                self.0.insert(name.into(), (meaning, case.file.clone()));
                continue;
            };
            if let Some(what) = first.difference(&meaning) {
                return Err(format!(
                    "a check in {file} also scores `{name}`, with another {what}; give each its own `name`"
                ));
            }
        }
        Ok(())
    }
}
