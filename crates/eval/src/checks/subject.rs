//! What a check is applied to.

use std::{cell::RefCell, path::Path};

use llm_do_batch::{Ended, Runner};
use llm_do_host::{Host, RunSpec, project::events::RunId};
use serde_json::Value;

use crate::{
    hosts::Hosts,
    reuse::Figures,
    trace::Trace,
    trial_report::{Trial, TurnReport},
};

/// An answer, and how it came about.
pub(crate) struct Subject<'a> {
    pub(crate) answer: &'a str,
    /// The input that it is to.
    pub(crate) input: &'a Value,
    /// The turns before that input.
    pub(crate) earlier: &'a [TurnReport],
    /// `None` if the case gives the answer.
    pub(crate) run_id: Option<&'a RunId>,
    /// What it took, with any reused replies counted as when a model wrote them.
    pub(crate) figures: Figures,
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
    pub(crate) folder: Option<&'a Path>,
    /// The recorded trial's verdicts that no check has taken, each after the digest of its question.
    pub(crate) verdicts: RefCell<Vec<(String, RunId)>>,
    /// The judges' runs, each after the digest of its question.
    pub(crate) judged: RefCell<Vec<(String, Ended)>>,
}
