//! `llm-do runs approve` and `llm-do runs deny`.

use llm_do_host::{Answer, FLEET_MARK, HostError, RunSpec, Runs, local_answerer};
use llm_do_project::{
    CancelHandle,
    events::AnswerChannel,
    journal::{RunInfo, Status, Successor, WaitingCall},
    runtime::schema::Schema,
};
use llm_do_ui_adapter::{adapt_approval, subject_of};
use llm_do_ui_display::{Look, Question, short_id};

use super::{Error, list::waiting_for_approval};
use crate::{
    args::AnswerArgs,
    exit::Exit,
    fleet, logging,
    output::{fail, print, tell},
    plan::Start,
    run,
    store::find,
};

type Values = serde_json::Map<String, serde_json::Value>;

pub(super) async fn answer(
    runs: &Runs,
    args: AnswerArgs,
    answer: Answer,
    values: Option<Values>,
    cancel: CancelHandle,
) -> Result<Exit, Error> {
    runs.check_may_answer()?;
    let answerer = local_answerer(AnswerChannel::Command);
    let runs = &runs.answering_as(answerer.clone());
    let id = find(runs, &args.resume.run).await?;
    let info = runs.log().info(&id).await?;
    let calls = choose(&info, &args)?;
    for call in calls.iter().filter(|_| answer == Answer::Approve) {
        check_values(call, values.as_ref())?;
    }
    if info.status == Status::Running {
        return Ok(tokio::select! {
            exit = answer_live(runs, &info, &calls, &answer, &values) => exit,
            reason = cancel.cancelled() => reason.into(),
        });
    }
    if info.waiting.iter().any(|call| !call.needs_approval) {
        return Err("this run also waits for the output of a client's function, so answer it through the server".into());
    }

    if info.header.origin.extra.contains_key(FLEET_MARK) {
        let answers = calls.iter().map(|call| (call.step_id, answer.clone())).collect();
        fleet::answer(&info, answers, answerer, args.settings.to_overrides().allow).await?;
        let (verb, run) =
            (if answer == Answer::Approve { "approved" } else { "denied" }, short_id(&id));
        let lines = calls
            .iter()
            .map(|call| format!("{}{verb} {} of the run {run}\n", describe(call), call.step_id));
        let printed = print(&lines.collect::<String>());
        tell(&format!("a worker is resuming it; `llm-do resume {run}` watches that"));
        return Ok(printed);
    }

    let (mut spec, verb) =
        (RunSpec::default(), if answer == Answer::Approve { "approving" } else { "denying" });
    spec.answered_by = answerer;
    for call in calls {
        tell(&format!("{}{verb} {}, and resuming the run here", describe(call), call.step_id));
        spec = spec.answering(call.step_id, answer.clone());
    }
    let (resume, flags) = (args.resume.clone(), args.into_flags());
    logging::start(&flags.output)?;
    Ok(run::run(Start::Answer(resume, Box::new(info), Box::new(spec)), &flags, cancel).await)
}

async fn answer_live(
    runs: &Runs,
    info: &RunInfo,
    calls: &[&WaitingCall],
    answer: &Answer,
    values: &Option<Values>,
) -> Exit {
    let run = &info.header.run_id;
    // Send all answers at once, since the run only polls for messages.
    let mut sending = Vec::new();
    for call in calls {
        let (runs, run, step, answer) = (runs.clone(), run.clone(), call.step_id, answer.clone());
        let values = values.clone();
        sending.push(tokio::spawn(async move {
            match (answer, values) {
                (_, Some(values)) => runs.fill(&run, step, values).await.map(|()| "answered"),
                (Answer::Deny(reason), _) => runs.deny(&run, step, reason).await.map(|()| "denied"),
                _ => runs.approve(&run, step).await.map(|()| "approved"),
            }
        }));
    }
    let mut exit = Exit::Success;
    for (call, sent) in calls.iter().zip(sending) {
        let step = call.step_id;
        let done = match sent.await {
            Ok(Ok(verb)) => {
                print(&format!("{}{verb} {step} of the run {}", describe(call), short_id(run)))
            }
            Ok(Err(HostError::NotWaiting { .. })) => fail(
                Exit::Usage,
                &format!(
                    "{step} no longer waits: it has been answered already, or the run has ended; this answer was not used"
                ),
            ),
            Ok(Err(error)) => fail(Exit::Failed, &error.to_string()),
            Err(error) => fail(Exit::Failed, &error.to_string()),
        };
        if done != Exit::Success {
            exit = done;
        }
    }
    exit
}

/// Validates the values for a tool's question now, so that the run does not have to ask again.
fn check_values(call: &WaitingCall, values: Option<&Values>) -> Result<(), String> {
    let step = call.step_id;
    let Some(form) = call.request.as_ref().and_then(|request| request.form.as_ref()) else {
        return values.map_or(Ok(()), |_| {
            Err(format!("{step} waits for a yes or a no, so leave --answer out"))
        });
    };
    let mut values = values.cloned().unwrap_or_default();
    for (name, default) in form.schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, field)| Some((name, field.get("default")?)))
    {
        values.entry(name).or_insert_with(|| default.clone());
    }
    let checked = Schema::new(form.schema.clone()).check(&values.into());
    checked.map_err(|fault| format!("{step} asks: {}\nThe answer does not fit: {fault}\nGive --answer an object with these fields: {}", form.message, form.schema["properties"]))
}

/// The calls that the command line means.
fn choose<'a>(info: &'a RunInfo, args: &AnswerArgs) -> Result<Vec<&'a WaitingCall>, String> {
    let (waiting, run): (Vec<_>, _) =
        (waiting_for_approval(info).collect(), short_id(&info.header.run_id));
    if waiting.is_empty() {
        let why = match &info.successor {
            Some(Successor::Stored(by)) => {
                format!("it has been answered or resumed already, as {}", short_id(by))
            }
            Some(Successor::NotStored) => "it has been answered or resumed already".into(),
            None if info.status == Status::Running
                || (info.status == Status::Paused && info.waiting.is_empty()) =>
            {
                "any call that did has been answered already".into()
            }
            None if info.status == Status::Completed => {
                "its status is completed, so any call that did has been answered already".into()
            }
            None => format!("its status is {}", info.status),
        };
        return Err(format!(
            "the run {run} waits for no approval: {why}; `llm-do runs list --waiting` shows those that do"
        ));
    }
    let listed = || {
        let line = |waiting: &&WaitingCall| {
            format!(
                "\n  {}  {}: {} {}",
                waiting.step_id,
                waiting.agent,
                waiting.call.name,
                subject_of(&waiting.call.args)
            )
        };
        waiting.iter().map(line).collect::<String>()
    };
    // The displays show a request's own id, such as `a1`, so that is taken too.
    let is_named = |call: &WaitingCall, name: &String| {
        name.parse() == Ok(call.step_id)
            || call.request.as_ref().is_some_and(|request| name.parse() == Ok(request.approval_id))
    };
    if let Some(name) =
        args.calls.iter().find(|name| !waiting.iter().any(|call| is_named(call, name)))
    {
        return Err(format!(
            "`{name}` does not wait in the run {run}; it may have been answered already. These wait:{}",
            listed()
        ));
    }
    if args.calls.is_empty() && !args.all && waiting.len() > 1 {
        return Err(format!(
            "{} calls wait in the run {run}; name those to answer, or pass --all:{}",
            waiting.len(),
            listed()
        ));
    }
    let is_chosen = |call: &&WaitingCall| {
        args.calls.is_empty() || args.calls.iter().any(|name| is_named(call, name))
    };
    Ok(waiting.iter().copied().filter(is_chosen).collect())
}

/// The call as a person at the prompt would see it, with a line feed at its end.
fn describe(waiting: &WaitingCall) -> String {
    let mut request = waiting.to_request();
    // A request that was made has the reason in its description already.
    if let (None, Some(reason)) = (&waiting.request, &waiting.hook_reason) {
        request.description += &format!(" (a hook asks: {reason})");
    }
    let text = Question::new(adapt_approval(&request)).map(|question| question.render(Look::PLAIN));
    text.unwrap_or_default().trim_start().to_owned()
}
