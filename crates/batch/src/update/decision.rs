//! What a command does with one row. This table is all that decides it.

use llm_do_host::Aim;

/// What the command's flags ask for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Wishes {
    pub(crate) retries_failed: bool,
    pub(crate) keeps_done: bool,
    pub(crate) repeats_effects: bool,
    /// The command collects a job that was sent before, and begins nothing afresh.
    pub(crate) only_collects: bool,
}

/// How far a row's newest task has come, as the ledger has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    New,
    /// It has begun, and has no result yet.
    UnderWay,
    Done,
    Waiting,
    Failed,
    /// It has failed for a reason that is not its own, or its runs could not be read.
    Blocked,
    Cancelled,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub(crate) standing: Standing,
    /// `--rerun` names it, and has not begun it already.
    pub(crate) is_named: bool,
    pub(crate) has_changed: bool,
    /// The change is of the row itself, and not only of the project.
    pub(crate) is_another: bool,
    /// It has had side effects or a denial, or nobody can tell.
    pub(crate) has_effects: bool,
    /// Its task can be read, so that a rerun knows those effects.
    pub(crate) is_on_record: bool,
    /// Another process is at work on it.
    pub(crate) is_busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Leave,
    /// Start it, or go on with its task.
    Run(Aim),
    /// Give it a new task, which reuses the old one's replies unless it is fresh.
    Redo {
        is_fresh: bool,
    },
    /// Leave it, and tell the user that it takes `--repeat-effects`.
    Hold,
}

pub(crate) fn decide(row: Row, wishes: Wishes) -> Action {
    let usual = as_usual(row.standing, wishes);
    let may_repeat = !row.has_effects || wishes.repeats_effects;
    if row.standing == Standing::New || row.is_busy || wishes.only_collects {
        return usual;
    }
    if row.is_named {
        // The rerun asks before any effect that differs from those on record.
        return if may_repeat || row.is_on_record {
            Action::Redo { is_fresh: true }
        } else {
            Action::Hold
        };
    }
    let has_failed = matches!(row.standing, Standing::Failed | Standing::Blocked);
    match row.standing {
        _ if !row.has_changed || (wishes.retries_failed && !has_failed) => usual,
        Standing::Cancelled => usual,
        Standing::Done if wishes.keeps_done => usual,
        _ if may_repeat => Action::Redo { is_fresh: wishes.retries_failed },
        Standing::Done => Action::Hold,
        // To go on would act on data that the user has corrected.
        _ if row.is_another => Action::Hold,
        _ => usual,
    }
}

fn as_usual(standing: Standing, wishes: Wishes) -> Action {
    match (standing, wishes.retries_failed) {
        (Standing::Done, _) | (Standing::New, true) => Action::Leave,
        (Standing::Failed | Standing::Cancelled, false) => Action::Leave,
        (Standing::Failed | Standing::Cancelled, true) => Action::Run(Aim::Retry),
        (Standing::Waiting, true) => Action::Run(Aim::RetryIfFailed),
        (Standing::New | Standing::Waiting, false) => Action::Run(Aim::Finish),
        (Standing::UnderWay | Standing::Blocked, _) => Action::Run(Aim::Finish),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGED: Row = Row {
        standing: Standing::Done,
        is_named: false,
        has_changed: true,
        is_another: false,
        has_effects: false,
        is_on_record: true,
        is_busy: false,
    };
    const HAS_MAILED: Row = Row { has_effects: true, ..CHANGED };
    const REDO: Action = Action::Redo { is_fresh: false };

    fn plainly(row: Row) -> Action {
        decide(row, Wishes::default())
    }

    #[test]
    fn only_a_changed_row_is_done_again() {
        assert_eq!(plainly(CHANGED), REDO);
        assert_eq!(plainly(Row { has_changed: false, ..CHANGED }), Action::Leave);
    }

    #[test]
    fn a_row_that_began_under_another_prompt_is_not_resumed() {
        for standing in [Standing::UnderWay, Standing::Waiting, Standing::Failed] {
            assert_eq!(plainly(Row { standing, ..CHANGED }), REDO);
        }
    }

    #[test]
    fn a_row_with_effects_is_held_until_they_may_repeat() {
        assert_eq!(plainly(HAS_MAILED), Action::Hold);
        assert_eq!(decide(HAS_MAILED, Wishes { repeats_effects: true, ..Wishes::default() }), REDO);
    }

    #[test]
    fn an_unfinished_row_with_effects_goes_on_unless_its_data_has_changed() {
        let halfway = Row { standing: Standing::UnderWay, ..HAS_MAILED };
        assert_eq!(plainly(halfway), Action::Run(Aim::Finish));
        assert_eq!(plainly(Row { is_another: true, ..halfway }), Action::Hold);
    }

    #[test]
    fn finished_rows_are_kept_on_request() {
        let keeping = Wishes { keeps_done: true, ..Wishes::default() };
        assert_eq!(decide(CHANGED, keeping), Action::Leave);
        assert_eq!(decide(HAS_MAILED, keeping), Action::Leave);
    }

    #[test]
    fn a_retry_of_the_failed_rows_redoes_no_other() {
        let retrying = Wishes { retries_failed: true, ..Wishes::default() };
        assert_eq!(decide(CHANGED, retrying), Action::Leave);
        let failed = Row { standing: Standing::Failed, ..CHANGED };
        assert_eq!(decide(failed, retrying), Action::Redo { is_fresh: true });
    }

    #[test]
    fn a_cancel_outlasts_a_change() {
        assert_eq!(plainly(Row { standing: Standing::Cancelled, ..CHANGED }), Action::Leave);
    }

    #[test]
    fn a_named_row_is_asked_anew_if_its_effects_are_on_record() {
        let named = Row { is_named: true, has_changed: false, ..HAS_MAILED };
        assert_eq!(plainly(named), Action::Redo { is_fresh: true });
        assert_eq!(plainly(Row { is_on_record: false, ..named }), Action::Hold);
    }
}
