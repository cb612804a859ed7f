//! What applying a check has found.

use crate::trial_report::Status;

/// The status of a check, and any detail beyond the answer itself.
pub(super) type Finding = (Status, Option<String>);

pub(super) fn holds_if(holds: bool, detail: Option<String>) -> Finding {
    (if holds { Status::Passed } else { Status::Failed }, detail)
}
