//! A check, and how each kind is applied.

use futures_util::{FutureExt, future::LocalBoxFuture};
use llm_do_batch::Error;
use llm_do_host::project::runtime::{exact_json, schema::Schema};
use regex::Regex;
use serde_json::Value;

use super::{
    calls::{self, CallCheck},
    command::CommandCheck,
    equality::{Equals, folded, has_fields, is_equal, text_in},
    finding::{Finding, holds_if, undecided},
    judge::{JudgeCheck, Question},
    label::LabelCheck,
    score::{Meaning, Scoring},
    subject::Subject,
};
use crate::{measure::Measure, trial_report::Status};

pub(crate) struct Check {
    /// As a report shows it, such as `contains "30 days"`.
    pub(crate) expected: String,
    pub(super) test: Test,
    /// The agent has an output schema, so an answer that is text comes in quotes.
    pub(super) is_json: bool,
}

pub(super) enum Test {
    Equals(Equals),
    EqualsJson(Value),
    Contains {
        text: String,
        ignores_case: bool,
    },
    Matches(Regex),
    Label(LabelCheck),
    /// With `None`, any JSON.
    Json(Option<Value>),
    Schema(Schema),
    Judge(JudgeCheck),
    Command(CommandCheck),
    Not(Vec<Check>),
    Calls(Vec<CallCheck>),
    AtMost(Limited, f64),
}

#[derive(Clone, Copy)]
pub(super) enum Limited {
    Turns,
    Tokens,
    Cost,
    Seconds,
}

impl Check {
    /// Its test, or those that it negates.
    fn tests(&self) -> Vec<&Test> {
        match &self.test {
            Test::Not(inner) => inner.iter().flat_map(Self::tests).collect(),
            test => vec![test],
        }
    }

    /// The models of its judges. `None` is the eval's default.
    pub(crate) fn judges(&self) -> impl Iterator<Item = Option<&str>> {
        self.tests().into_iter().filter_map(|test| match test {
            Test::Judge(judge) => Some(judge.model.as_deref()),
            _ => None,
        })
    }

    /// Whether it can look at the case's folder.
    pub(crate) fn runs_a_command(&self) -> bool {
        self.tests().iter().any(|test| matches!(test, Test::Command(_)))
    }

    /// Whether it looks at the run, and not only at the answer.
    pub(crate) fn needs_a_run(&self) -> bool {
        self.tests().iter().any(|test| matches!(test, Test::Calls(_) | Test::AtMost(..)))
    }

    /// The name and the meaning of its score, if it gives one.
    pub(crate) fn score(&self) -> Option<(&str, Meaning)> {
        match &self.test {
            Test::Judge(JudgeCheck { question: Question::Score(scoring), .. }) => {
                Some(scoring.meaning())
            }
            Test::Command(command) => command.scoring.as_ref().map(Scoring::meaning),
            _ => None,
        }
    }

    /// What it measures if there is no answer. `None` if it only passes or fails.
    pub(crate) fn blank_measure(&self) -> Option<Measure> {
        match &self.test {
            Test::Label(label) => Some(label.measure(None)),
            Test::Judge(judge) => judge.blank_measure(),
            Test::Command(command) => command.scoring.as_ref().map(Scoring::blank_measure),
            _ => None,
        }
    }

    /// `None` if the eval was stopped meanwhile.
    pub(crate) fn apply<'a>(
        &'a self,
        subject: &'a Subject<'a>,
    ) -> LocalBoxFuture<'a, Result<Option<Finding>, Error>> {
        self.find(subject).boxed_local()
    }

    async fn find<'a>(&'a self, subject: &'a Subject<'a>) -> Result<Option<Finding>, Error> {
        let answer = subject.answer.trim();
        let unquoted = text_in(answer).filter(|_| self.is_json);
        // A check on text holds for the JSON as it is written too.
        let on_text = |holds: &dyn Fn(&str) -> bool| {
            holds_if(holds(subject.answer) || unquoted.as_deref().is_some_and(holds), None)
        };
        let with_json = |check: &dyn Fn(&Value) -> Finding| match exact_json::from_str(answer) {
            Ok(value) => check(&value),
            Err(error) => holds_if(false, Some(format!("the answer is not JSON: {error}"))),
        };
        Ok(Some(match &self.test {
            Test::Equals(equals) => on_text(&|answer| equals.holds(answer, self.is_json)),
            Test::Contains { text, ignores_case } => {
                let text = folded(text, *ignores_case);
                on_text(&|answer| folded(answer, *ignores_case).contains(&text))
            }
            Test::Matches(pattern) => on_text(&|answer| pattern.is_match(answer.trim())),
            Test::Label(label) => label.apply(unquoted.as_deref().unwrap_or(answer)),
            Test::EqualsJson(wanted)
                if wanted.is_number() && serde_json::from_str::<Value>(answer).is_err() =>
            {
                let advice = "the answer is not a JSON number; to compare it as text, put the value in quotes";
                holds_if(false, Some(advice.into()))
            }
            Test::EqualsJson(wanted) => with_json(&|value| holds_if(is_equal(wanted, value), None)),
            Test::Json(part) => with_json(&|value| {
                holds_if(part.as_ref().is_none_or(|part| has_fields(part, value)), None)
            }),
            Test::Schema(schema) => with_json(&|value| {
                // A schema wants a long integer as a number, and not as the string of its digits.
                let value = serde_json::from_str(answer).unwrap_or_else(|_| value.clone());
                let fault = schema.check(&value).err();
                holds_if(fault.is_none(), fault)
            }),
            Test::Calls(wanted) => calls::apply(wanted, &subject.trace.calls),
            &Test::AtMost(limited, most) => limited.at_most(most, subject),
            Test::Judge(judge) => return judge.ask(subject).await,
            Test::Command(command) => {
                return Ok(subject.context.runner.unless_cancelled(command.apply(subject)).await);
            }
            Test::Not(inner) => {
                let mut findings = Vec::new();
                for check in inner {
                    let Some(finding) = check.apply(subject).await? else { return Ok(None) };
                    findings.push(finding);
                }
                negated(findings)
            }
        }))
    }
}

/// `not` passes only if every inner check fails. An inner check with an error proves nothing.
fn negated(findings: Vec<Finding>) -> Finding {
    let with = |status| findings.iter().find(|finding| finding.status == status);
    let (status, detail) = match (with(Status::Error), with(Status::Passed)) {
        (Some(finding), _) => (Status::Error, finding.detail.clone()),
        (_, Some(finding)) => (Status::Failed, finding.detail.clone()),
        _ => (Status::Passed, findings.iter().find_map(|finding| finding.detail.clone())),
    };
    let graders = findings.into_iter().flat_map(|finding| finding.graders).collect();
    Finding { status, detail, graders, measure: None }
}

impl Limited {
    fn at_most(self, most: f64, Subject { figures, trace, .. }: &Subject<'_>) -> Finding {
        let usage = figures.usage;
        let is_free = usage.requests == 0;
        let measured = match self {
            Self::Turns => Some(trace.turns as f64),
            Self::Tokens => Some(usage.total_tokens() as f64)
                .filter(|&tokens| tokens > 0.0 || is_free || usage.cost_usd.is_some()),
            Self::Cost => usage.cost_usd.or(is_free.then_some(0.0)),
            Self::Seconds => Some(figures.duration_ms as f64 / 1000.0),
        };
        match measured {
            // Rounded, since a sum of prices is off in its last digits.
            Some(measured) => {
                let measured = (measured * 1e9).round() / 1e9;
                holds_if(measured <= most, Some(format!("it was {measured}")))
            }
            None => undecided("the model's usage or price is unknown".into()),
        }
    }
}
