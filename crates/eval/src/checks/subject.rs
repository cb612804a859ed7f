//! What a check is applied to.

use std::{cell::RefCell, path::Path};

use llm_do_batch::{Ended, Runner};
use llm_do_host::{
    Host, RunSpec,
    project::events::{RunId, Usage},
};
use serde_json::Value;

use crate::{hosts::Hosts, trace::Trace, trial_report::Trial};

/// A run that has its answer.
pub(crate) struct Subject<'a> {
    pub(crate) answer: &'a str,
    pub(crate) ended: &'a Ended,
    pub(crate) trace: &'a Trace,
    pub(crate) context: &'a TrialContext<'a>,
}

/// What the checks of one trial work with.
pub(crate) struct TrialContext<'a> {
    pub(crate) runner: &'a Runner<'a, Trial>,
    pub(crate) hosts: &'a Hosts<'a>,
    pub(crate) spec: &'a RunSpec,
    pub(crate) host: &'a Host,
    pub(crate) case_name: &'a str,
    pub(crate) input: &'a Value,
    pub(crate) folder: Option<&'a Path>,
    /// The judges' runs, and what each used.
    pub(crate) judged: RefCell<Vec<(RunId, Usage)>>,
}
