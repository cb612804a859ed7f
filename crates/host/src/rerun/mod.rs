//! Reruns: new tasks that take what they can from an earlier one.
//!
//! `wish` is what a caller asks for, `source` reads the earlier task, and `begin` makes of both what
//! the runtime needs. `forecast` is the result of a dry run, and `files` puts back what the earlier
//! task has changed.

mod begin;
mod files;
mod forecast;
mod source;
mod wish;

pub use self::{
    files::TaskChanges,
    forecast::{Anew, Forecast},
    wish::{Rerun, RerunOf},
};
