//! Works out what it takes to bring a batch's output up to date.
//!
//! The ledger's items outlive any one data set. `label` says what an item's task was begun with,
//! `matching` gives each row of today's data its item, and `changes` compares the two with the help
//! of `basis` and `files`. `decision` is the table that says what becomes of a row, and `planner`
//! applies it to all. `upgrade` labels the items of a ledger that has no labels.

pub(crate) mod basis;
pub(crate) mod changes;
pub(crate) mod decision;
pub(crate) mod files;
pub(crate) mod inputs;
pub(crate) mod label;
pub(crate) mod likeness;
pub(crate) mod matching;
pub(crate) mod planner;
pub(crate) mod reads;
pub(crate) mod upgrade;
