//! Turns a check as it is written into one that can be applied.

use std::{path::Path, sync::LazyLock};

use llm_do_batch::{Template, data::Row};
use llm_do_host::project::{
    Runtime,
    runtime::{
        exact_json,
        schema::{Schema, check_schema},
    },
};
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};

use super::{
    calls::CallCheck,
    check::{Check, Limited, Test},
    command::CommandCheck,
    equality::Equals,
    judge::{JudgeCheck, Question},
    label::LabelCheck,
    score::Scoring,
};
use crate::format::{CallSpec, CheckSpec, CommandSpec};

/// Puts the cells of a row into a case's texts. A case that is not from data keeps its braces.
#[derive(Clone, Copy)]
pub(crate) struct Fill<'a>(pub(crate) Option<&'a Row>);

impl Fill<'_> {
    fn escaped(self, text: &str, escape: fn(String) -> String) -> Result<String, String> {
        self.0.map_or(Ok(text.into()), |row| Template(text).fill(row, escape))
    }

    pub(crate) fn text(self, text: &str) -> Result<String, String> {
        self.escaped(text, |cell| cell)
    }

    pub(crate) fn value(self, value: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => self.text(text)?.into(),
            Value::Array(items) => {
                items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => self.fields(fields)?.into(),
            other => other.clone(),
        })
    }

    pub(crate) fn fields(self, fields: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        fields.iter().map(|(key, field)| Ok((key.clone(), self.value(field)?))).collect()
    }

    /// Whether `value` is nothing but a column, and so stands for whatever that cell holds.
    fn is_one_cell(self, value: &Value) -> bool {
        let inner =
            value.as_str().and_then(|text| text.trim().strip_prefix("{{")?.strip_suffix("}}"));
        self.0.is_some() && inner.is_some_and(|inner| !inner.contains(['{', '}']))
    }

    fn pattern(self, text: &str, ignores_case: bool) -> Result<Regex, String> {
        let pattern = RegexBuilder::new(&self.escaped(text, |cell| regex::escape(&cell))?)
            .case_insensitive(ignores_case)
            .build();
        pattern.map_err(|error| {
            let error = error.to_string();
            format!(
                "`{text}` is not a regular expression: {}",
                error.rsplit("error: ").next().unwrap_or_default()
            )
        })
    }
}

/// The context for building the checks of one case.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) fill: Fill<'a>,
    /// The eval file's folder, and the project's.
    pub(crate) folders: [&'a Path; 2],
    /// The agent that the file names.
    pub(crate) agent: Option<&'a str>,
    pub(crate) judge_model: Option<&'a str>,
    /// `None` if the project does not load, and so names cannot be checked.
    pub(crate) runtime: Option<&'a Runtime>,
}

impl Context<'_> {
    /// Resolves and checks a tool's name. A misspelt name would make a `not` pass, and would let
    /// the real tool run in place of a canned one.
    pub(crate) fn tool_name(self, written: &str) -> Result<String, String> {
        let name = self.fill.text(written)?;
        match self.runtime.and_then(Runtime::tool_names) {
            Some(known) if !known.contains(name.as_str()) => {
                let known = known.into_iter().collect::<Vec<_>>().join(", ");
                Err(format!(
                    "no agent has a tool named `{name}`; the tools are: {}",
                    if known.is_empty() { "none" } else { &known }
                ))
            }
            _ => Ok(name),
        }
    }

    fn agent_name(self, written: &str) -> Result<String, String> {
        let name = self.fill.text(written)?;
        let has_fixed_agents = |runtime: &&Runtime| {
            runtime.tool_names().is_some_and(|tools| !tools.contains("agent_create"))
        };
        match self.runtime.filter(has_fixed_agents).map(Runtime::agent_names) {
            Some(known) if !known.contains(&name.as_str()) => Err(format!(
                "there is no agent named `{name}`; the agents are: {}",
                known.join(", ")
            )),
            _ => Ok(name),
        }
    }

    /// A check for each key of `spec`.
    pub(crate) fn checks(self, spec: &CheckSpec) -> Result<Vec<Check>, String> {
        let checks = self.build(spec, false)?;
        if checks.is_empty() {
            Err("this checks nothing; give it a key such as `contains`".into())
        } else {
            Ok(checks)
        }
    }

    fn build(self, spec: &CheckSpec, ignores_case: bool) -> Result<Vec<Check>, String> {
        let fill = self.fill;
        let ignores_case = ignores_case || spec.ignore_case;
        check_companions(spec)?;
        let mut checks = Vec::new();
        let is_json = self.runtime.is_some_and(Runtime::answers_in_json);
        let mut add = |expected: String, test| checks.push(Check { expected, test, is_json });
        let case = if ignores_case { ", in any letter case" } else { "" };
        match spec.equals.as_ref().map(|value| fill.value(value)).transpose()? {
            Some(Value::String(text)) => {
                let is_cell = spec.equals.as_ref().is_some_and(|value| fill.is_one_cell(value));
                let expected = format!("equals {text:?}{case}");
                add(expected, Test::Equals(Equals { text, ignores_case, is_cell }));
            }
            Some(value) => add(format!("equals {value}"), Test::EqualsJson(value)),
            None => {}
        }
        for text in spec.contains.iter().flat_map(|texts| &texts.0) {
            let text = Some(fill.text(text)?).filter(|text| !text.is_empty());
            let text = text.ok_or("`contains` is empty, and so would hold for any answer")?;
            add(format!("contains {text:?}{case}"), Test::Contains { text, ignores_case });
        }
        if let Some(pattern) =
            spec.matches.as_ref().map(|text| fill.pattern(text, ignores_case)).transpose()?
        {
            if matches_anything(&pattern) {
                return Err(format!(
                    "/{pattern}/ matches any answer; make it ask for some text, as with `+` in place of `*`"
                ));
            }
            add(format!("matches /{pattern}/{case}"), Test::Matches(pattern));
        }
        if let Some(label) = &spec.label {
            let schema = self.runtime.and_then(Runtime::output_schema);
            let name = self.measure_name(spec, spec.field.as_deref().unwrap_or("label"));
            let label = LabelCheck::new(name, &fill.value(label)?, spec, ignores_case, schema)?;
            add(format!("{label}{case}"), Test::Label(label));
        }
        let fields = |value: &Value| match fill.value(value)? {
            Value::String(cell) if fill.is_one_cell(value) => exact_json::from_str(&cell)
                .map_err(|error| format!("the cell is not JSON: {error}")),
            filled => Ok(filled),
        };
        match spec.json.as_ref().map(fields).transpose()? {
            Some(Value::Bool(true)) => add("is JSON".into(), Test::Json(None)),
            Some(part @ (Value::Object(_) | Value::Array(_))) => {
                add(format!("is JSON with {part}"), Test::Json(Some(part)));
            }
            Some(_) => {
                return Err("`json` takes true, or the fields that the answer must have".into());
            }
            None => {}
        }
        if let Some(schema) = &spec.schema {
            check_schema(schema)
                .map_err(|error| format!("`schema` is no JSON Schema: {}", error.short_message))?;
            add("suits the schema".into(), Test::Schema(Schema::new(schema.clone())));
        }
        if let Some(rubric) = &spec.judge {
            let judge = self.judge(rubric, spec)?;
            add(judge.to_string(), Test::Judge(judge));
        }
        if let Some(written) = &spec.command {
            let (mut shown, mut command) = self.command(written)?;
            command.is_unsandboxed = spec.unsandboxed;
            if spec.score {
                let scoring = Scoring::new(self.measure_name(spec, &written.to_string()), spec)?;
                shown += &format!(" ({scoring})");
                command.scoring = Some(scoring);
            }
            add(format!("command: {shown}"), Test::Command(command));
        }
        if let Some(calls) = &spec.calls {
            let calls =
                calls.0.iter().map(|call| self.call(call)).collect::<Result<Vec<_>, _>>()?;
            let shown: Vec<_> = calls.iter().map(ToString::to_string).collect();
            add(format!("calls {}", shown.join(", then ")), Test::Calls(calls));
        }
        for (measure, most, unit) in [
            (Limited::Turns, spec.max_turns.map(|turns| turns as f64), "turns"),
            (Limited::Tokens, spec.max_tokens.map(|tokens| tokens as f64), "tokens"),
            (Limited::Cost, spec.max_cost, "US dollars"),
            (Limited::Seconds, spec.max_seconds, "seconds"),
        ] {
            for most in most.into_iter() {
                add(format!("at most {most} {unit}"), Test::AtMost(measure, most));
            }
        }
        if let Some(inner) =
            spec.not.as_ref().map(|inner| self.build(inner, ignores_case)).transpose()?
        {
            if inner.iter().any(|check| check.blank_measure().is_some()) {
                return Err(
                    "`label`, `score` and `truth` measure, and cannot be under `not`".into()
                );
            }
            let shown = inner
                .iter()
                .map(|check| check.expected.clone())
                .reduce(|all, next| format!("{all}, nor {next}"));
            add(format!("not: {}", shown.ok_or("`not` has no check in it")?), Test::Not(inner));
        }
        Ok(checks)
    }

    /// The check's own name or else `default`, which is kept apart from that of another agent's file.
    fn measure_name(self, spec: &CheckSpec, default: &str) -> String {
        match (&spec.name, self.agent) {
            (Some(name), _) => name.clone(),
            (None, Some(agent)) => format!("{agent}: {default}"),
            (None, None) => default.into(),
        }
    }

    fn judge(self, rubric: &str, spec: &CheckSpec) -> Result<JudgeCheck, String> {
        let rubric = self.fill.text(rubric)?;
        if rubric.trim().is_empty() {
            return Err("`judge` is empty; give it the rubric that the answer must meet".into());
        }
        let question = if let Some(truth) = &spec.truth {
            Question::against(self.measure_name(spec, "judge"), &self.fill.value(truth)?)?
        } else if spec.score {
            let [low, high] = Scoring::scale_of_judge(spec);
            let name = self.measure_name(spec, &format!("judge, {low} to {high}"));
            Question::Score(Scoring::for_judge(name, spec)?)
        } else {
            Question::Verdict
        };
        Ok(JudgeCheck { rubric, model: self.judge_model.map(String::from), question })
    }

    fn command(self, spec: &CommandSpec) -> Result<(String, CommandCheck), String> {
        match spec {
            CommandSpec::Line(line) if line.trim().is_empty() => Err("`command` is empty".into()),
            CommandSpec::Line(line) if self.fill.text(line).as_ref() != Ok(line) => Err(
                "a cell cannot go into a line for the shell; write `command` as a list of words"
                    .into(),
            ),
            CommandSpec::Line(line) => {
                Ok((line.clone(), CommandCheck::of_line(line, self.folders)))
            }
            CommandSpec::Words(words) if words.is_empty() => Err("`command` is empty".into()),
            CommandSpec::Words(words) => {
                let filled =
                    words.iter().map(|word| self.fill.text(word)).collect::<Result<Vec<_>, _>>()?;
                Ok((filled.join(" "), CommandCheck::of_words(words, filled, self.folders)))
            }
        }
    }

    fn call(self, spec: &CallSpec) -> Result<CallCheck, String> {
        if spec.tool.is_none() && spec.agent.is_none() {
            return Err("a call needs `tool` or `agent`".into());
        }
        let most = spec.times.or(spec.at_most);
        if most.is_none() && spec.at_least == Some(0) {
            return Err(
                "`at_least: 0` holds for any run; for no such call, write `times: 0`".into()
            );
        }
        Ok(CallCheck {
            tool: spec.tool.as_ref().map(|name| self.tool_name(name)).transpose()?,
            agent: spec.agent.as_ref().map(|name| self.agent_name(name)).transpose()?,
            by: spec.by.as_ref().map(|name| self.agent_name(name)).transpose()?,
            args: self.fill.fields(&spec.args)?.into(),
            matching: spec
                .matching
                .as_ref()
                .map(|text| self.fill.pattern(text, false))
                .transpose()?,
            count: spec.times.or(spec.at_least).unwrap_or(usize::from(most.is_none()))
                ..=most.unwrap_or(usize::MAX),
        })
    }
}

/// Refuses a key that has no effect without another one.
fn check_companions(spec: &CheckSpec) -> Result<(), String> {
    let (has_judge, has_command) = (spec.judge.is_some(), spec.command.is_some());
    let measures = spec.label.is_some() || spec.score || spec.truth.is_some();
    let companions = [
        (spec.unsandboxed, "unsandboxed", has_command, "a `command`"),
        (spec.field.is_some(), "field", spec.label.is_some(), "a `label`"),
        (spec.score, "score", has_judge != has_command, "either a `judge` or a `command`"),
        (spec.scale.is_some(), "scale", spec.score, "`score: true`"),
        (spec.at_least.is_some(), "at_least", spec.score, "`score: true`"),
        (spec.at_most.is_some(), "at_most", spec.score, "`score: true`"),
        (spec.lower_is_better, "lower_is_better", spec.score, "`score: true`"),
        (spec.truth.is_some(), "truth", has_judge && !spec.score, "a `judge` and no `score`"),
        (spec.name.is_some(), "name", measures, "a `label`, a `score` or a `truth`"),
    ];
    match companions.iter().find(|(is_given, _, has_companion, _)| *is_given && !has_companion) {
        Some((_, key, _, companion)) => Err(format!("`{key}` is for a check that has {companion}")),
        None => Ok(()),
    }
}

/// Whether `pattern` matches texts so unlike that no answer is likely to fail it.
fn matches_anything(pattern: &Regex) -> bool {
    // This one fails a pattern that only forbids some characters, or limits the length.
    static EVERY_CHARACTER: LazyLock<String> = LazyLock::new(|| ('\0'..=char::MAX).collect());
    let probes = ["", "a", "7", "?", "Two words.", "{\n\n  \"é\": [1]\n}"];
    probes.iter().all(|probe| pattern.is_match(probe)) && pattern.is_match(&EVERY_CHARACTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_that_cannot_fail_matches_anything() {
        for pattern in ["x*", "^", "$", r"^\s*", "(?s)^.*$"] {
            assert!(matches_anything(&Regex::new(pattern).unwrap()), "{pattern}");
        }
        for pattern in ["^$", "^.*$", r"^\d*$", "^[^<]*$", r"^\P{Han}*$", "(?s)^.{0,500}$"] {
            assert!(!matches_anything(&Regex::new(pattern).unwrap()), "{pattern}");
        }
    }
}
