//! What a rerun does with a call. This table is all that decides it.

use crate::events::{EffectOutcome, Reason};

/// How far a call's effects reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Nowhere,
    Folder,
    Outside,
    /// It is an entry function, which may have effects of its own.
    EntryCode,
}

/// What is known of a call when it is about to execute.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Situation<'a> {
    pub(crate) tool: &'a str,
    pub(crate) reach: Reach,
    /// What came of an equal call in the earlier task, if that has one which no other call has taken.
    pub(crate) equal: Option<&'a EffectOutcome>,
    pub(crate) tool_had_effects: bool,
    pub(crate) has_unknown_effects: bool,
    pub(crate) has_given_results: bool,
    pub(crate) repeats_effects: bool,
    pub(crate) enters_code: bool,
    /// Its author says that its code may run again.
    pub(crate) is_repeatable: bool,
    /// Its code was watched in the earlier tasks, and had no effect of its own.
    pub(crate) was_harmless: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CallPlan {
    /// Execute it under the ordinary rules.
    Execute,
    /// Take this in place of an execution.
    Take(EffectOutcome),
    /// Execute it only if a person says so.
    Ask(Reason),
}

pub(crate) fn plan(call: Situation<'_>) -> CallPlan {
    let tool = || call.tool.to_owned();
    match (call.reach, call.equal) {
        (_, Some(EffectOutcome::Denied)) => CallPlan::Ask(Reason::WasDenied(tool())),
        (Reach::Nowhere | Reach::Folder, _) => CallPlan::Execute,
        (Reach::EntryCode, _) | (Reach::Outside, Some(EffectOutcome::CalledAgents)) => {
            let repeats_no_harm =
                call.is_repeatable || (call.was_harmless && !call.has_unknown_effects);
            // On a result that was given, the code may do what it never did before.
            if call.enters_code || (repeats_no_harm && !call.has_given_results) {
                CallPlan::Execute
            } else {
                CallPlan::Ask(Reason::Code(tool()))
            }
        }
        // A call that failed may have had its effect all the same.
        (
            Reach::Outside,
            Some(outcome @ (EffectOutcome::Returned(result) | EffectOutcome::Finished(result))),
        ) if !(result.is_error && call.repeats_effects) => CallPlan::Take(outcome.clone()),
        (Reach::Outside, _) if call.has_given_results => {
            CallPlan::Ask(Reason::AfterGivenResult(tool()))
        }
        (Reach::Outside, _) if call.tool_had_effects && !call.repeats_effects => {
            CallPlan::Ask(Reason::DifferentCall(tool()))
        }
        (Reach::Outside, _) if call.has_unknown_effects => {
            CallPlan::Ask(Reason::MayHaveBeenCalled(tool()))
        }
        (Reach::Outside, _) => CallPlan::Execute,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::events::{ToolCall, ToolResult};

    const MAIL: Situation<'_> = Situation {
        tool: "mail",
        reach: Reach::Outside,
        equal: None,
        tool_had_effects: true,
        has_unknown_effects: false,
        has_given_results: false,
        repeats_effects: false,
        enters_code: false,
        is_repeatable: false,
        was_harmless: false,
    };

    fn outcome(is_error: bool) -> EffectOutcome {
        let call = ToolCall::new("1", "mail", json!({}));
        EffectOutcome::Finished(ToolResult::new(&call, "sent".into(), is_error).into())
    }

    #[test]
    fn an_equal_call_is_never_made_again() {
        let sent = outcome(false);
        let eager = Situation { equal: Some(&sent), repeats_effects: true, ..MAIL };
        assert_eq!(plan(eager), CallPlan::Take(sent.clone()));
    }

    #[test]
    fn a_failed_call_is_tried_again_only_if_effects_may_repeat() {
        let failed = outcome(true);
        let equal = Situation { equal: Some(&failed), ..MAIL };
        assert_eq!(plan(equal), CallPlan::Take(failed.clone()));
        assert_eq!(plan(Situation { repeats_effects: true, ..equal }), CallPlan::Execute);
    }

    #[test]
    fn a_different_call_asks_unless_effects_may_repeat() {
        assert_eq!(plan(MAIL), CallPlan::Ask(Reason::DifferentCall("mail".into())));
        assert_eq!(plan(Situation { repeats_effects: true, ..MAIL }), CallPlan::Execute);
    }

    #[test]
    fn a_call_that_may_have_been_made_off_the_record_asks() {
        let unknown = Situation { has_unknown_effects: true, repeats_effects: true, ..MAIL };
        assert_eq!(plan(unknown), CallPlan::Ask(Reason::MayHaveBeenCalled("mail".into())));
    }

    #[test]
    fn a_tool_that_has_done_nothing_yet_goes_by_the_ordinary_rules() {
        assert_eq!(plan(Situation { tool_had_effects: false, ..MAIL }), CallPlan::Execute);
    }

    #[test]
    fn every_new_effect_asks_once_a_result_is_given() {
        let what_if = Situation {
            has_given_results: true,
            tool_had_effects: false,
            repeats_effects: true,
            ..MAIL
        };
        assert_eq!(plan(what_if), CallPlan::Ask(Reason::AfterGivenResult("mail".into())));
        assert_eq!(plan(Situation { reach: Reach::Folder, ..what_if }), CallPlan::Execute);
    }

    #[test]
    fn what_stays_in_the_folder_executes_again() {
        let written = outcome(false);
        for reach in [Reach::Nowhere, Reach::Folder] {
            assert_eq!(plan(Situation { reach, equal: Some(&written), ..MAIL }), CallPlan::Execute);
        }
    }

    #[test]
    fn code_that_may_have_effects_asks_before_it_is_entered_again() {
        let entry = Situation { reach: Reach::EntryCode, ..MAIL };
        let tool = Situation { equal: Some(&EffectOutcome::CalledAgents), ..MAIL };
        for code in [entry, tool] {
            assert_eq!(plan(code), CallPlan::Ask(Reason::Code("mail".into())));
            assert_eq!(plan(Situation { enters_code: true, ..code }), CallPlan::Execute);
        }
    }

    #[test]
    fn code_that_was_harmless_is_entered_unless_something_is_unknown_or_given() {
        let harmless = Situation { reach: Reach::EntryCode, was_harmless: true, ..MAIL };
        let asks = CallPlan::Ask(Reason::Code("mail".into()));
        assert_eq!(plan(harmless), CallPlan::Execute);
        assert_eq!(plan(Situation { has_unknown_effects: true, ..harmless }), asks);
        assert_eq!(plan(Situation { has_given_results: true, ..harmless }), asks);
    }

    #[test]
    fn repeatable_code_is_entered_whatever_it_has_done() {
        let code = Situation { reach: Reach::EntryCode, has_unknown_effects: true, ..MAIL };
        assert_eq!(plan(Situation { is_repeatable: true, ..code }), CallPlan::Execute);
    }

    #[test]
    fn only_a_person_takes_back_a_no() {
        let denied = Situation {
            reach: Reach::Folder,
            equal: Some(&EffectOutcome::Denied),
            repeats_effects: true,
            ..MAIL
        };
        assert_eq!(plan(denied), CallPlan::Ask(Reason::WasDenied("mail".into())));
    }
}
