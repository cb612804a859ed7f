//! `llm-do runs approve` and `llm-do runs deny`.

use llm_do_host::{Answered, HostError, RunSpec, Runs, local_answerer};
use llm_do_project::{
    CancelHandle,
    events::{AnswerChannel, RunId, ToolCall},
    journal::WaitingCall,
    runtime::Decision,
};
use llm_do_ui_adapter::{adapt_approval, subject_of};
use llm_do_ui_display::{Look, Question, short_id};
use serde_json::json;

use super::error::RunsError;
use crate::{
    args::{AnswerArgs, ResumeArgs},
    exit::Exit,
    logging,
    output::{fail, print, tell},
    run,
    start::Start,
};

pub(super) async fn answer(
    runs: &Runs,
    args: AnswerArgs,
    decision: Decision,
    cancel: CancelHandle,
) -> Result<Exit, RunsError> {
    runs.check_may_answer()?;
    let answerer = local_answerer(AnswerChannel::Command);
    let runs = runs.answering_as(answerer.clone());
    let id = runs.find(&args.resume.run).await?;
    let task = runs.task(&id).await?;
    let calls = choose(task.waiting()?, &id, &args)?;
    let steps: Vec<_> = calls.iter().map(|call| call.step_id).collect();
    if args.resume.run == "last"
        && !args.calls.is_empty()
        && let Some(&step) = task.ambiguous_steps(&steps).await?.first()
    {
        let listed = list(&task.waiting()?);
        return Err(RunsError::AmbiguousCall { step, run: short_id(&id).to_string(), listed });
    }
    let mut flags = args.settings.to_overrides();
    flags.repeat_effects = args.resume.repeat_effects;
    let answered = tokio::select! {
        answered = task.answer(&steps, &decision, &flags) => answered.map_err(with_advice)?,
        reason = cancel.cancelled() => return Ok(reason.into()),
    };
    let (done, doing) = match decision {
        Decision::Deny(_) => ("denied", "denying"),
        Decision::Fill(_) => ("answered", "answering"),
        _ => ("approved", "approving"),
    };
    let run = short_id(&id);
    let report = |call: &WaitingCall| {
        format!("{}{done} {} of the run {run}\n", describe(call), call.step_id)
    };
    match answered {
        Answered::Live(results) => {
            let exits = calls.iter().zip(results).map(|(call, result)| match result {
                Ok(()) => print(&report(call)),
                Err(HostError::NotWaiting { step, .. }) => fail(
                    Exit::Usage,
                    &format!(
                        "{step} no longer waits: it has been answered already, or the run has ended; this answer was not used"
                    ),
                ),
                Err(error) => fail(Exit::Failed, &error.to_string()),
            });
            Ok(exits.fold(
                Exit::Success,
                |worst, exit| if exit == Exit::Success { worst } else { exit },
            ))
        }
        Answered::Queued => {
            let printed = print(&calls.iter().copied().map(report).collect::<String>());
            tell(&format!("a worker is resuming it; `llm-do resume {run}` watches that"));
            Ok(printed)
        }
        Answered::Stored => {
            let printed = print(&calls.iter().copied().map(report).collect::<String>());
            tell("the answer is stored, and takes effect when the run's program resumes it");
            Ok(printed)
        }
        Answered::Stopped(answers) => {
            for call in calls {
                tell(&format!(
                    "{}{doing} {}, and resuming the run here",
                    describe(call),
                    call.step_id
                ));
            }
            let mut spec = RunSpec::default();
            spec.answers = answers;
            spec.answered_by = answerer;
            // `last` may be another run by now.
            let resume = ResumeArgs { run: id.to_string(), ..args.resume.clone() };
            let flags = args.into_flags();
            logging::start(&flags.output).map_err(RunsError::Setting)?;
            let exit = run::run(Start::Resume(resume, Box::new(spec)), &flags, cancel).await;
            if exit == Exit::Usage && matches!(decision, Decision::Deny(_)) {
                tell(&format!(
                    "the no is stored, and holds; `llm-do resume {run}` goes on with the run"
                ));
            } else if exit == Exit::Usage {
                tell("if no run has begun, this answer was not used, and the call still waits");
            }
            Ok(exit)
        }
    }
}

/// Names the flag that mends an answer which does not fit its call.
fn with_advice(error: HostError) -> RunsError {
    match &error {
        HostError::TakesNoValues(step) => RunsError::TakesNoValues(*step),
        HostError::UnfitValues { fields, .. } => {
            let fields = fields.clone();
            RunsError::UnfitValues { error: Box::new(error), fields }
        }
        _ => error.into(),
    }
}

/// A line for each call, each after a line feed.
fn list(calls: &[&WaitingCall]) -> String {
    let line = |waiting: &&WaitingCall| {
        let ToolCall { name, args, .. } = &waiting.call;
        let subject = match subject_of(args) {
            none if none.is_empty() && *args != json!({}) => format!("{:.200}", args.to_string()),
            subject => subject,
        };
        format!("\n  {}  {}: {name} {subject}", waiting.step_id, waiting.agent)
    };
    calls.iter().map(line).collect()
}

/// The calls among `waiting` that the command line means.
fn choose<'a>(
    waiting: Vec<&'a WaitingCall>,
    run: &RunId,
    args: &AnswerArgs,
) -> Result<Vec<&'a WaitingCall>, RunsError> {
    let run = short_id(run);
    // The displays show a request's own id, such as `a1`, so that is taken too.
    let is_named = |call: &WaitingCall, name: &String| {
        name.parse() == Ok(call.step_id)
            || call.request.as_ref().is_some_and(|request| name.parse() == Ok(request.approval_id))
    };
    if let Some(name) =
        args.calls.iter().find(|name| !waiting.iter().any(|call| is_named(call, name)))
    {
        return Err(RunsError::NoSuchCall { name: name.clone(), run, listed: list(&waiting) });
    }
    if args.calls.is_empty() && !args.all && waiting.len() > 1 {
        return Err(RunsError::SeveralCalls { count: waiting.len(), run, listed: list(&waiting) });
    }
    let is_chosen = |call: &&WaitingCall| {
        args.calls.is_empty() || args.calls.iter().any(|name| is_named(call, name))
    };
    Ok(waiting.iter().copied().filter(is_chosen).collect())
}

/// The call as a person at the prompt would see it, with a line feed at its end.
fn describe(waiting: &WaitingCall) -> String {
    let mut request = waiting.to_request();
    // A request that was made has the reasons in its description already.
    if let (None, Some(reason)) = (&waiting.request, &waiting.rerun_reason) {
        request.description += &format!(" ({reason})");
    }
    if let (None, Some(reason)) = (&waiting.request, &waiting.hook_reason) {
        request.description += &format!(" (a hook asks: {reason})");
    }
    let text = Question::new(adapt_approval(&request)).map(|question| question.render(Look::PLAIN));
    text.unwrap_or_default().trim_start().to_owned()
}
