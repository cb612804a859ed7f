//! The lines of a ledger.

use llm_do_host::project::{
    events::{RunId, Usage},
    journal::Status,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::runner::Stop;

pub(super) const VERSION: u32 = 1;
/// In this version an item is known by its label, and not by its number.
pub(super) const LABELLED_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record<T> {
    Header {
        version: u32,
        about: Value,
        /// In Unix milliseconds.
        #[serde(default)]
        begun_at_ms: u64,
        /// Why a command has ended early. It repeats the header, since an older release would take a
        /// record of a new kind for damage.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop: Option<Stop>,
    },
    /// How many items the work now has in all. Each command writes this before it runs any.
    Total(usize),
    /// An item was started from scratch. The runs that resume this one are found through it.
    Started {
        item: u32,
        run_id: RunId,
        #[serde(default)]
        stage: Stage,
        /// What the task is begun with. It is in the same record, so that no crash parts the two.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        label: Option<Box<RawValue>>,
    },
    /// The label of an item that was started without one.
    Labelled {
        item: u32,
        label: Box<RawValue>,
    },
    /// The data as it is now.
    Rows {
        /// The item of each row that is chosen or may have a result. Empty if these count from 0.
        order: Vec<u32>,
        /// The position of each of those rows. Empty if these count from 0.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        positions: Vec<u32>,
        count: usize,
        about: Box<RawValue>,
    },
    /// What a run that belongs to no item has used, such as a judge's.
    Spent(Usage),
    /// The item's runs have used `total` since it was started, of which `spent` had not been counted
    /// before.
    Counted {
        item: u32,
        total: Usage,
        spent: Usage,
    },
    Ended {
        item: u32,
        result: T,
    },
}

/// How far an item's first run had come when its `Started` record was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// It has an id. If it is not found, it has done nothing.
    Named,
    /// It is stored.
    Stored,
    /// The run that was named before is stored, or is about to have its first side effect.
    Confirmed,
    /// The ledger does not say. Such a ledger has the usage of local runs in `Spent` records.
    #[default]
    Unstated,
}

/// The part of a row's or a trial's result that the ledger itself reads.
#[derive(Deserialize)]
pub(crate) struct ResultOutline {
    pub(super) usage: Usage,
    pub(crate) run_id: Option<RunId>,
    /// A row's or a trial's, which are of different types.
    status: Value,
}

impl ResultOutline {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.status == json!(Status::Cancelled)
    }
}
