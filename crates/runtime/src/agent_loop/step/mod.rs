//! The life of a tool call, from `StepStarted` to `StepFinished`.

mod definition;
mod execution;
mod hooked;
mod rehearsal;
mod reused;
mod stages;

pub(crate) use self::{
    definition::Step,
    stages::{of_turn, run_all},
};
