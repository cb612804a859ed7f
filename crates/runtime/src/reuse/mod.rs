//! Takes from an earlier task whatever has the same inputs.
//!
//! `earlier` folds that task's events, and `plan` makes a rerun's first record of them. While the
//! rerun works, `state` hands out replies and results: by `digest` for a request, and by the table
//! in `calls` for a call. `reasons` says why a request is made anew.

pub(crate) mod calls;
pub(crate) mod digest;
pub(crate) mod earlier;
pub(crate) mod places;
pub(crate) mod plan;
pub(crate) mod reasons;
pub(crate) mod replies;
pub(crate) mod state;
