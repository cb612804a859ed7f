//! Tasks. A task is one input, and the chain of runs that it takes to answer it.
//!
//! Only this module walks a chain of runs, and only `plan` chooses between collecting, resuming and
//! starting anew. A front end asks; it does not decide again.

mod answer;
mod cancel;
mod chain;
mod facts;
pub(crate) mod flags;
mod model;
pub(crate) mod plan;
mod prune;
mod requests;
pub(crate) mod reruns;
mod state;

pub use self::{
    answer::{Answered, kept_rules_for},
    cancel::Cancellation,
    chain::{Attempts, ListedConversation, conversations_in},
    facts::Facts,
    model::Task,
    plan::Aim,
    prune::{Needs, PruneRule, Pruning, age_of},
    requests::Requests,
    state::TaskState,
};
