//! What a check has measured in one trial, beyond passing or failing. `metrics` sums these up.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::mem::{Discriminant, discriminant};

use serde::{Deserialize, Serialize};

/// A trial has one for each check that measures, even if it had an error or no answer. What it did
/// not give is then `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Measure {
    Label { name: String, label: String, predicted: Option<String> },
    Score { name: String, value: Option<f64>, lower_is_better: bool },
    Verdict { name: String, truth: bool, judged: Option<bool>, reason: Option<String> },
}

impl Measure {
    pub(crate) fn name(&self) -> &str {
        let (Self::Label { name, .. } | Self::Score { name, .. } | Self::Verdict { name, .. }) =
            self;
        name
    }

    /// Equal for the measures that a report sums up together.
    pub(crate) fn key(&self) -> (Discriminant<Self>, &str) {
        (discriminant(self), self.name())
    }
}
