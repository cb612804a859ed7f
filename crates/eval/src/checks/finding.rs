//! What applying a check has found.

use crate::{
    measure::Measure,
    trial_report::{Grader, Status},
};

#[derive(Default)]
pub(crate) struct Finding {
    pub(crate) status: Status,
    /// What there is to say beyond the answer itself.
    pub(crate) detail: Option<String>,
    pub(crate) graders: Vec<Grader>,
    pub(crate) measure: Option<Measure>,
}

pub(super) fn holds_if(holds: bool, detail: Option<String>) -> Finding {
    let status = if holds { Status::Passed } else { Status::Failed };
    Finding { status, detail, ..Finding::default() }
}

pub(super) fn undecided(why: String) -> Finding {
    Finding { status: Status::Error, detail: Some(why), ..Finding::default() }
}
