//! What is expected of a trial, and whether it holds.

mod build;
mod calls;
mod check;
mod command;
mod equality;
mod finding;
mod judge;
mod label;
mod score;
mod subject;

pub(crate) use self::{
    build::{Context, Fill},
    check::Check,
    finding::Finding,
    score::Meaning,
    subject::{Subject, TrialContext},
};
