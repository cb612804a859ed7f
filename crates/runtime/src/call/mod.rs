//! The data of a tool call: what the tool takes, what it returns, and whether it may run.
//! Nothing here knows of a run.

pub(crate) mod approver;
pub(crate) mod arguments;
pub(crate) mod declaration;
pub(crate) mod hook;
pub(crate) mod output;
pub(crate) mod path_rules;
pub(crate) mod review;
pub(crate) mod rules;
pub(crate) mod spec;
mod wildcards;
