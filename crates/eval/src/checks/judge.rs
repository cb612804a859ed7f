//! A check that a model decides. Each verdict is a run of its own, so it can be opened like any other.

use llm_do_batch::Error;
use llm_do_host::project::{Outcome, journal::digest};
use serde::Deserialize;
use serde_json::json;

use super::{
    finding::{Finding, holds_if},
    subject::Subject,
};
use crate::{reuse::Recorded, trial_report::Status};

#[derive(Deserialize)]
struct Verdict {
    reason: String,
    pass: bool,
}

/// `None` if the eval was stopped meanwhile.
pub(super) async fn ask(
    rubric: &str,
    model: Option<&str>,
    subject: &Subject<'_>,
) -> Result<Option<Finding>, Error> {
    let Subject { answer, context, .. } = subject;
    let input = context.input;
    let input = input
        .get("input")
        .filter(|_| context.host.project().runtime().takes_text())
        .unwrap_or(input);
    let mut spec = context.spec.clone();
    // Pass the parts as JSON, so that nothing in the answer can be mistaken for the rubric.
    spec.input = json!({ "input": format!("{:#}", json!({ "rubric": rubric, "input": input, "answer": answer })) });
    let judge = context.hosts.judge(model)?;
    let question = json!([judge.project().runtime().entry_model(), spec.input]).to_string();
    let question = digest(question.as_bytes())[..16].to_owned();
    let recorded = context.verdicts.borrow().iter().position(|(asked, _)| *asked == question);
    spec.rerun = recorded.map(|at| Recorded::rerun_of(&context.verdicts.borrow_mut().remove(at).1));
    let Some(ended) = context.runner.run(judge, spec, None, |_| {}).await? else { return Ok(None) };
    let verdict = match &ended.outcome {
        Outcome::Completed(answer) => {
            serde_json::from_str::<Verdict>(answer).map_err(|error| error.to_string())
        }
        _ => Err(ended.error().unwrap_or_default()),
    };
    context.judged.borrow_mut().push((question, ended));
    Ok(Some(match verdict {
        Ok(Verdict { reason, pass }) => holds_if(pass, Some(reason)),
        Err(why) => (Status::Error, Some(format!("the judge gave no verdict: {why}"))),
    }))
}
