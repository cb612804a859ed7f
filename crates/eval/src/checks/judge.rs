//! A check that a model decides. Each verdict is a run of its own, so it can be opened like any other.

use std::fmt;

use llm_do_batch::Error;
use llm_do_host::project::{Outcome, events::RunOptions, journal::digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    finding::{Finding, holds_if, undecided},
    score::Scoring,
    subject::Subject,
};
use crate::{measure::Measure, reuse::Recorded, trial_report::Grader};

pub(super) struct JudgeCheck {
    pub(super) rubric: String,
    /// `None` is the eval's default.
    pub(super) model: Option<String>,
    pub(super) question: Question,
}

pub(super) enum Question {
    /// Whether the answer meets the rubric.
    Verdict,
    /// The same, of a judge that is itself being measured. It is not told the `truth`.
    KnownVerdict { name: String, truth: bool },
    /// How well it does.
    Score(Scoring),
}

#[derive(Deserialize)]
struct Reply {
    reason: String,
    pass: Option<bool>,
    score: Option<f64>,
}

impl Question {
    pub(super) fn against(name: String, truth: &Value) -> Result<Self, String> {
        let text = truth.as_str().map_or_else(|| truth.to_string(), |text| text.trim().into());
        let truth = match text.to_lowercase().as_str() {
            "true" | "yes" | "y" | "pass" | "passed" | "1" | "1.0" => true,
            "false" | "no" | "n" | "fail" | "failed" | "0" | "0.0" => false,
            _ => {
                return Err(format!(
                    "`truth` is `{text}`, and must be true or false, yes or no, pass or fail, or 1 or 0"
                ));
            }
        };
        Ok(Self::KnownVerdict { name, truth })
    }

    /// What turns the judge's agent to giving a number.
    fn options(&self) -> Option<RunOptions> {
        let Self::Score(scoring) = self else { return None };
        let [low, high] = scoring.scale?;
        let (worst, best) = if scoring.lower_is_better { (high, low) } else { (low, high) };
        let mut options = RunOptions::default();
        options.instructions = Some(format!(
            "Give a `score` from {low} to {high} in place of a verdict. Unless the rubric says what the numbers mean, {worst} is for the worst answer by the rubric, and {best} for the best."
        ));
        options.output_schema = Some(json!({
            "type": "object",
            "properties": {
                "reason": { "type": "string", "description": "One or two sentences on how well the answer meets the rubric." },
                "score": { "type": "number", "minimum": low, "maximum": high },
            },
            "required": ["reason", "score"],
            "additionalProperties": false,
        }));
        Some(options)
    }

    fn read(&self, Reply { reason, pass, score }: Reply) -> Option<Finding> {
        Some(match self {
            Self::Verdict => holds_if(pass?, Some(reason)),
            Self::Score(scoring) => scoring.grade(score?, &reason),
            &Self::KnownVerdict { ref name, truth } => {
                let detail = format!("the judge says {}: {reason}", word(pass?));
                let (name, reason) = (name.clone(), Some(reason));
                let measure = Some(Measure::Verdict { name, truth, judged: pass, reason });
                Finding { measure, ..holds_if(pass == Some(truth), Some(detail)) }
            }
        })
    }
}

fn word(passes: bool) -> &'static str {
    if passes { "pass" } else { "fail" }
}

impl JudgeCheck {
    pub(super) fn blank_measure(&self) -> Option<Measure> {
        match &self.question {
            Question::Verdict => None,
            Question::Score(scoring) => Some(scoring.blank_measure()),
            &Question::KnownVerdict { ref name, truth } => {
                Some(Measure::Verdict { name: name.clone(), truth, judged: None, reason: None })
            }
        }
    }

    /// The parts go as JSON, so that nothing in the answer can be mistaken for the rubric.
    fn prompt(&self, Subject { answer, input, earlier, context, .. }: &Subject<'_>) -> String {
        let takes_text = context.host.project().runtime().takes_text();
        let input = input.get("input").filter(|_| takes_text).unwrap_or(input);
        let mut parts = json!({ "rubric": self.rubric, "input": input, "answer": answer });
        if !earlier.is_empty() {
            let turns =
                earlier.iter().map(|turn| json!({ "input": turn.input, "answer": turn.output }));
            parts["earlier_turns"] = turns.collect();
        }
        format!("{parts:#}")
    }

    /// `None` if the eval was stopped meanwhile.
    pub(super) async fn ask(&self, subject: &Subject<'_>) -> Result<Option<Finding>, Error> {
        let context = subject.context;
        let judge = context.hosts.judge(self.model.as_deref())?;
        let own_model = judge.project().runtime().entry_model();
        let mut spec = context.spec.clone();
        spec.input = json!({ "input": self.prompt(subject) });
        spec.options = self.question.options();
        let mut question = json!([own_model, spec.input]).to_string();
        question.extend(spec.options.as_ref().and_then(|options| options.instructions.clone()));
        let question = digest(question.as_bytes())[..16].to_owned();
        let recorded = context.verdicts.borrow().iter().position(|(asked, _)| *asked == question);
        spec.rerun =
            recorded.map(|at| Recorded::rerun_of(&context.verdicts.borrow_mut().remove(at).1));
        let Some(ended) = context.runner.run(judge, spec, None, |_| {}).await? else {
            return Ok(None);
        };
        let read = match &ended.outcome {
            Outcome::Completed(reply) => serde_json::from_str(reply)
                .ok()
                .and_then(|reply| self.question.read(reply))
                .ok_or_else(|| format!("it said {reply}")),
            _ => Err(ended.error().unwrap_or_default()),
        };
        let mut finding =
            read.unwrap_or_else(|why| undecided(format!("the judge gave no verdict: {why}")));
        // A judge that is being measured is what the eval tests, and not its means of testing.
        if !matches!(self.question, Question::KnownVerdict { .. }) {
            let model = ended.facts.model.as_deref().unwrap_or(own_model);
            finding.graders.push(Grader::Judge(model.into()));
        }
        context.judged.borrow_mut().push((question, ended));
        Ok(Some(finding))
    }
}

impl fmt::Display for JudgeCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rubric = self.rubric.trim();
        match &self.question {
            Question::Verdict => write!(f, "judge: {rubric}"),
            Question::Score(scoring) => write!(f, "judge: {rubric} ({scoring})"),
            Question::KnownVerdict { truth, .. } => {
                write!(f, "the judge says {}: {rubric}", word(*truth))
            }
        }
    }
}
