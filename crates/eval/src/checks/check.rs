//! A check, and how each kind is applied.

use futures_util::{FutureExt, future::LocalBoxFuture};
use llm_do_batch::Error;
use llm_do_host::project::runtime::{exact_json, json::is_subset, schema::Schema};
use regex::Regex;
use serde_json::Value;

use super::{
    calls::{self, CallCheck},
    command::CommandCheck,
    finding::{Finding, holds_if},
    judge,
    subject::Subject,
};
use crate::trial_report::{CheckResult, Status};

pub(crate) struct Check {
    /// As a report shows it, such as `contains "30 days"`.
    pub(crate) expected: String,
    pub(super) test: Test,
}

pub(super) enum Test {
    Equals {
        text: String,
        ignores_case: bool,
    },
    EqualsJson(Value),
    Contains {
        text: String,
        ignores_case: bool,
    },
    Matches(Regex),
    /// With `None`, any JSON.
    Json(Option<Value>),
    Schema(Schema),
    Judge {
        rubric: String,
        model: Option<String>,
    },
    Command(CommandCheck),
    Not(Vec<Check>),
    Calls(Vec<CallCheck>),
    AtMost(Measure, f64),
}

#[derive(Clone, Copy)]
pub(super) enum Measure {
    Turns,
    Tokens,
    Cost,
    Seconds,
}

fn folded(text: &str, ignores_case: bool) -> String {
    if ignores_case { text.to_lowercase() } else { text.into() }
}

impl Check {
    /// The models of its judges. `None` is the eval's default.
    pub(crate) fn judges(&self) -> Vec<Option<&str>> {
        match &self.test {
            Test::Judge { model, .. } => vec![model.as_deref()],
            Test::Not(inner) => inner.iter().flat_map(Self::judges).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it can look at the case's folder.
    pub(crate) fn runs_a_command(&self) -> bool {
        match &self.test {
            Test::Command(_) => true,
            Test::Not(inner) => inner.iter().any(Self::runs_a_command),
            _ => false,
        }
    }

    /// `None` if the eval was stopped meanwhile.
    pub(crate) fn apply<'a>(
        &'a self,
        subject: &'a Subject<'a>,
    ) -> LocalBoxFuture<'a, Result<Option<CheckResult>, Error>> {
        let result =
            |(status, detail)| CheckResult { expected: self.expected.clone(), status, detail };
        async move { Ok(self.test.apply(subject).await?.map(result)) }.boxed_local()
    }
}

impl Test {
    async fn apply<'a>(&'a self, subject: &'a Subject<'a>) -> Result<Option<Finding>, Error> {
        let answer = subject.answer.trim();
        let with_json = |check: &dyn Fn(&Value) -> Finding| match exact_json::from_str(answer) {
            Ok(value) => check(&value),
            Err(error) => (Status::Failed, Some(format!("the answer is not JSON: {error}"))),
        };
        Ok(Some(match self {
            &Self::Equals { ref text, ignores_case } => {
                holds_if(folded(answer, ignores_case) == folded(text.trim(), ignores_case), None)
            }
            &Self::Contains { ref text, ignores_case } => holds_if(
                folded(subject.answer, ignores_case).contains(&folded(text, ignores_case)),
                None,
            ),
            Self::Matches(pattern) => holds_if(pattern.is_match(answer), None),
            Self::EqualsJson(wanted) if wanted.is_number() && serde_json::from_str::<Value>(answer).is_err() => {
                holds_if(false, Some("the answer is not a JSON number; to compare it as text, put the value in quotes".into()))
            }
            Self::EqualsJson(wanted) => with_json(&|value| {
                holds_if(is_subset(wanted, value) && has_no_more(wanted, value), None)
            }),
            Self::Json(part) => with_json(&|value| {
                holds_if(part.as_ref().is_none_or(|part| is_subset(part, value)), None)
            }),
            Self::Schema(schema) => with_json(&|value| {
                // A schema wants a long integer as a number, and not as the string of its digits.
                let value = serde_json::from_str(answer).unwrap_or_else(|_| value.clone());
                let fault = schema.check(&value).err();
                holds_if(fault.is_none(), fault)
            }),
            Self::Calls(wanted) => calls::apply(wanted, &subject.trace.calls),
            &Self::AtMost(measure, most) => measure.at_most(most, subject),
            Self::Judge { rubric, model } => {
                return judge::ask(rubric, model.as_deref(), subject).await;
            }
            Self::Command(command) => {
                return Ok(subject.context.runner.unless_cancelled(command.apply(subject)).await);
            }
            Self::Not(inner) => {
                let mut results = Vec::new();
                for check in inner {
                    let Some(result) = check.apply(subject).await? else { return Ok(None) };
                    results.push(result);
                }
                // `not` passes only if every inner check fails. An inner check with an error proves
                // nothing.
                let with = |status| results.iter().find(|result| result.status == status);
                match (with(Status::Error), with(Status::Passed)) {
                    (Some(result), _) => (Status::Error, result.detail.clone()),
                    (_, Some(result)) => (Status::Failed, result.detail.clone()),
                    _ => (Status::Passed, results.into_iter().find_map(|result| result.detail)),
                }
            }
        }))
    }
}

/// Whether `value`, of which `wanted` is a subset, has no further field at any depth.
fn has_no_more(wanted: &Value, value: &Value) -> bool {
    match (wanted, value) {
        (Value::Object(wanted), Value::Object(fields)) => fields
            .iter()
            .all(|(key, field)| wanted.get(key).is_some_and(|wanted| has_no_more(wanted, field))),
        (Value::Array(wanted), Value::Array(items)) => {
            wanted.iter().zip(items).all(|(wanted, item)| has_no_more(wanted, item))
        }
        _ => true,
    }
}

impl Measure {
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
            None => (Status::Error, Some("the model's usage or price is unknown".into())),
        }
    }
}
