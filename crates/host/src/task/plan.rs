//! What to do with a task that has begun. The two tables here are all that decides between
//! collecting, resuming and starting anew. Neither has a wildcard arm for a state.

use llm_do_project::{events::RunError, journal::Status};

use super::{facts::Facts, state::TaskState};
use crate::error::Loss;

/// What a batch or an eval wants of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// Its result. A task that was interrupted goes on, and one that has failed stays failed.
    Finish,
    /// Another try, since it has failed.
    Retry,
    /// It was waiting, and is to have another try only if it has failed since.
    RetryIfFailed,
}

/// What is known of an item's task, besides its state and its facts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ItemContext {
    pub(crate) aim: Aim,
    /// The flags or the project have changed, or this command can wait for an answer.
    pub(crate) may_pass_now: bool,
    /// The first run is known to have been stored, or to have had side effects.
    pub(crate) is_known_to_have_begun: bool,
    /// The user accepts that side effects may happen again.
    pub(crate) may_repeat_effects: bool,
    /// An answer is stored that no run has taken yet.
    pub(crate) has_new_answer: bool,
    /// A rerun has taken its place.
    pub(crate) has_rerun: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ItemPlan {
    /// Somebody else is at work on it.
    Wait,
    Collect,
    Resume,
    /// Give it up, so that nobody can resume it, and then look again.
    Replace,
    Start,
    /// Start a task that knows what this one and its reruns have done.
    Rerun,
    Lost(Loss),
}

pub(crate) fn for_item(state: &TaskState, facts: &Facts, context: ItemContext) -> ItemPlan {
    match state {
        TaskState::Queued | TaskState::Running => ItemPlan::Wait,
        TaskState::Done | TaskState::Cancelled => ItemPlan::Collect,
        TaskState::Waiting if context.aim == Aim::RetryIfFailed => ItemPlan::Collect,
        TaskState::Waiting if context.may_pass_now => ItemPlan::Resume,
        TaskState::Waiting => ItemPlan::Collect,
        TaskState::Stopped => for_stopped_item(facts, context),
        TaskState::Replaced if context.has_rerun => ItemPlan::Rerun,
        // Somebody resumed it just as it was given up.
        TaskState::Replaced if facts.is_out_of_budget() => ItemPlan::Collect,
        TaskState::Replaced if facts.forbid_a_new_start() => ItemPlan::Rerun,
        TaskState::Replaced => ItemPlan::Start,
        TaskState::Unknown(_) if context.may_repeat_effects => ItemPlan::Start,
        // The command died between naming the run and storing it.
        TaskState::Unknown(Loss::Missing(_) | Loss::Damaged(_))
            if !context.is_known_to_have_begun =>
        {
            ItemPlan::Start
        }
        TaskState::Unknown(loss) => ItemPlan::Lost(loss.clone()),
    }
}

fn for_stopped_item(facts: &Facts, context: ItemContext) -> ItemPlan {
    let Some(error) = facts.error().filter(|_| !context.has_new_answer) else {
        return ItemPlan::Resume;
    };
    match context.aim {
        Aim::Retry | Aim::RetryIfFailed if facts.forbid_a_new_start() => ItemPlan::Resume,
        // A new run is likelier to succeed than the conversation that has failed.
        Aim::Retry | Aim::RetryIfFailed => ItemPlan::Replace,
        Aim::Finish => {
            let is_not_its_fault = facts.blocked_by().is_some()
                || facts.is_out_of_budget()
                || matches!(error, RunError::Callback(_));
            if is_not_its_fault { ItemPlan::Resume } else { ItemPlan::Collect }
        }
    }
}

/// What a person who names a task has asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// It is to go on on the fleet, where it has run so far.
    pub(crate) stays_on_fleet: bool,
    pub(crate) has_input: bool,
    /// Other rules, limits, a model or a project.
    pub(crate) changes_flags: bool,
    /// They want another try, even with the same flags.
    pub(crate) insists: bool,
    /// Somebody here can answer a question.
    pub(crate) can_ask: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ResumePlan {
    /// Start a run that follows the newest.
    Follow,
    /// Show what the fleet does with it, or has done.
    Watch,
    Refuse(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    StillRunning,
    NotEnded,
    FlagsAreFixed,
    Cancelled,
    Replaced,
    Lost(Loss),
}

/// `status` is that of the newest run, if the task has one.
pub(crate) fn for_resume(
    state: &TaskState,
    status: Option<Status>,
    request: Request,
) -> ResumePlan {
    use ResumePlan::{Follow, Refuse, Watch};
    // On the fleet a bare resume only watches. It must give the same result whether the task failed
    // a moment ago or is about to.
    let only_watches = request.stays_on_fleet && !request.has_input;
    let asks_again = request.changes_flags || request.insists;
    match state {
        TaskState::Running if !request.stays_on_fleet => Refuse(Refusal::StillRunning),
        TaskState::Queued | TaskState::Running if !only_watches => Refuse(Refusal::NotEnded),
        TaskState::Queued | TaskState::Running if request.changes_flags => {
            Refuse(Refusal::FlagsAreFixed)
        }
        TaskState::Queued | TaskState::Running => Watch,
        // An input begins a new task, and drops the calls of the old one.
        TaskState::Cancelled | TaskState::Replaced if request.has_input && status.is_some() => {
            Follow
        }
        TaskState::Cancelled => Refuse(Refusal::Cancelled),
        TaskState::Replaced => Refuse(Refusal::Replaced),
        TaskState::Unknown(loss) => Refuse(Refusal::Lost(loss.clone())),
        TaskState::Done | TaskState::Waiting | TaskState::Stopped if !only_watches => Follow,
        TaskState::Done => Watch,
        TaskState::Waiting | TaskState::Stopped if asks_again => Follow,
        // The run had nobody to ask, so it has made no request that could be shown here.
        TaskState::Waiting if status == Some(Status::Error) && request.can_ask => Follow,
        TaskState::Stopped if status == Some(Status::Cancelled) => Follow,
        TaskState::Waiting | TaskState::Stopped => Watch,
    }
}

#[cfg(test)]
mod tests {
    use llm_do_project::{Outcome, events::Limit};

    use super::*;

    const FINISH: ItemContext = ItemContext {
        aim: Aim::Finish,
        may_pass_now: false,
        is_known_to_have_begun: true,
        may_repeat_effects: false,
        has_new_answer: false,
        has_rerun: false,
    };
    const RETRY: ItemContext = ItemContext { aim: Aim::Retry, ..FINISH };

    fn failed(error: RunError) -> Facts {
        let mut facts = Facts::default();
        facts.outcome = Some(Outcome::Failed(error));
        facts
    }

    fn provider_failed() -> Facts {
        failed(RunError::Model("overloaded".into()))
    }

    fn missing() -> Loss {
        Loss::Missing("run".into())
    }

    #[test]
    fn a_failure_is_collected_unless_it_is_retried() {
        assert_eq!(for_item(&TaskState::Stopped, &provider_failed(), FINISH), ItemPlan::Collect);
        assert_eq!(for_item(&TaskState::Stopped, &provider_failed(), RETRY), ItemPlan::Replace);
    }

    #[test]
    fn a_retry_resumes_after_a_side_effect_a_no_or_a_used_up_budget() {
        let mut has_acted = provider_failed();
        has_acted.side_effects = 1;
        let mut was_denied = provider_failed();
        was_denied.has_refusal = true;
        let has_spent_all = failed(RunError::Limit(Limit::MaxTokens(10)));
        for facts in [has_acted, was_denied, has_spent_all] {
            assert_eq!(for_item(&TaskState::Stopped, &facts, RETRY), ItemPlan::Resume);
        }
    }

    #[test]
    fn an_interrupted_task_is_resumed() {
        assert_eq!(for_item(&TaskState::Stopped, &Facts::default(), FINISH), ItemPlan::Resume);
    }

    #[test]
    fn a_stored_no_is_taken_up_by_the_next_command() {
        let context = ItemContext { has_new_answer: true, ..FINISH };
        assert_eq!(for_item(&TaskState::Stopped, &provider_failed(), context), ItemPlan::Resume);
    }

    #[test]
    fn a_replaced_task_starts_anew_only_if_nothing_can_have_happened() {
        let mut has_acted = Facts::default();
        has_acted.side_effects = 1;
        let plan = |facts, context| for_item(&TaskState::Replaced, facts, context);
        let nothing = Facts::default();
        assert_eq!(plan(&nothing, FINISH), ItemPlan::Start);
        assert_eq!(plan(&has_acted, FINISH), ItemPlan::Rerun);
        let has_spent_all = failed(RunError::Limit(Limit::MaxTokens(10)));
        for facts in [&nothing, &has_spent_all] {
            assert_eq!(plan(facts, ItemContext { has_rerun: true, ..FINISH }), ItemPlan::Rerun);
        }
    }

    #[test]
    fn a_cancelled_task_never_runs_again() {
        let eager = ItemContext { may_pass_now: true, may_repeat_effects: true, ..RETRY };
        assert_eq!(for_item(&TaskState::Cancelled, &Facts::default(), eager), ItemPlan::Collect);
    }

    #[test]
    fn a_lost_task_starts_anew_only_if_the_user_accepts_repeats() {
        let state = TaskState::Unknown(missing());
        assert_eq!(for_item(&state, &Facts::default(), RETRY), ItemPlan::Lost(missing()));
        let accepting = ItemContext { may_repeat_effects: true, ..FINISH };
        assert_eq!(for_item(&state, &Facts::default(), accepting), ItemPlan::Start);
    }

    #[test]
    fn a_run_that_was_named_but_never_stored_is_new() {
        let context = ItemContext { is_known_to_have_begun: false, ..FINISH };
        let plan = for_item(&TaskState::Unknown(missing()), &Facts::default(), context);
        assert_eq!(plan, ItemPlan::Start);
    }

    #[test]
    fn a_waiting_task_is_resumed_only_if_it_may_pass_now() {
        let facts = Facts::default();
        assert_eq!(for_item(&TaskState::Waiting, &facts, FINISH), ItemPlan::Collect);
        let allowed = ItemContext { may_pass_now: true, ..FINISH };
        assert_eq!(for_item(&TaskState::Waiting, &facts, allowed), ItemPlan::Resume);
    }

    #[test]
    fn a_retry_takes_up_a_wait_only_if_it_has_ended_in_a_failure() {
        let context = ItemContext { aim: Aim::RetryIfFailed, may_pass_now: true, ..FINISH };
        assert_eq!(for_item(&TaskState::Waiting, &Facts::default(), context), ItemPlan::Collect);
        assert_eq!(for_item(&TaskState::Stopped, &provider_failed(), context), ItemPlan::Replace);
    }

    fn on_fleet() -> Request {
        Request { stays_on_fleet: true, ..Request::default() }
    }

    #[test]
    fn ctrl_c_is_resumable_here_and_on_the_fleet() {
        for request in [Request::default(), on_fleet()] {
            let plan = for_resume(&TaskState::Stopped, Some(Status::Cancelled), request);
            assert_eq!(plan, ResumePlan::Follow);
        }
    }

    #[test]
    fn a_cancelled_task_takes_only_a_new_input() {
        let plan = |request| for_resume(&TaskState::Cancelled, Some(Status::Cancelled), request);
        let insisting = Request { insists: true, changes_flags: true, ..on_fleet() };
        assert_eq!(plan(insisting), ResumePlan::Refuse(Refusal::Cancelled));
        assert_eq!(plan(Request { has_input: true, ..on_fleet() }), ResumePlan::Follow);
    }

    #[test]
    fn a_fleets_failure_is_only_shown_unless_a_flag_asks_again() {
        let plan = |request| for_resume(&TaskState::Stopped, Some(Status::Error), request);
        assert_eq!(plan(on_fleet()), ResumePlan::Watch);
        assert_eq!(plan(Request { insists: true, ..on_fleet() }), ResumePlan::Follow);
    }

    #[test]
    fn flags_for_a_queued_task_are_refused_and_not_ignored() {
        let request = Request { changes_flags: true, ..on_fleet() };
        let plan = for_resume(&TaskState::Queued, None, request);
        assert_eq!(plan, ResumePlan::Refuse(Refusal::FlagsAreFixed));
    }
}
