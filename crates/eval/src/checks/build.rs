//! Turns a check as it is written into one that can be applied.

use std::path::Path;

use llm_do_batch::{Template, data::Row};
use llm_do_host::project::{
    Runtime,
    runtime::schema::{Schema, check_schema},
};
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};

use super::{
    calls::CallCheck,
    check::{Check, Measure, Test},
    command::CommandCheck,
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
        let mut checks = Vec::new();
        let mut add = |expected: String, test| checks.push(Check { expected, test });
        let case = if ignores_case { ", in any letter case" } else { "" };
        match spec.equals.as_ref().map(|value| fill.value(value)).transpose()? {
            Some(Value::String(text)) => {
                add(format!("equals {text:?}{case}"), Test::Equals { text, ignores_case });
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
            add(format!("matches /{pattern}/{case}"), Test::Matches(pattern));
        }
        match spec.json.as_ref().map(|value| fill.value(value)).transpose()? {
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
        if let Some(rubric) = spec.judge.as_ref().map(|text| fill.text(text)).transpose()? {
            add(
                format!("judge: {}", rubric.trim()),
                Test::Judge { rubric, model: self.judge_model.map(String::from) },
            );
        }
        if let Some(command) = &spec.command {
            let (shown, command) = self.command(command)?;
            add(format!("command: {shown}"), Test::Command(command.unsandboxed(spec.unsandboxed)));
        } else if spec.unsandboxed {
            return Err("`unsandboxed` is for a check that has a `command`".into());
        }
        if let Some(calls) = &spec.calls {
            let calls =
                calls.0.iter().map(|call| self.call(call)).collect::<Result<Vec<_>, _>>()?;
            let shown: Vec<_> = calls.iter().map(ToString::to_string).collect();
            add(format!("calls {}", shown.join(", then ")), Test::Calls(calls));
        }
        for (measure, most, unit) in [
            (Measure::Turns, spec.max_turns.map(|turns| turns as f64), "turns"),
            (Measure::Tokens, spec.max_tokens.map(|tokens| tokens as f64), "tokens"),
            (Measure::Cost, spec.max_cost, "US dollars"),
            (Measure::Seconds, spec.max_seconds, "seconds"),
        ] {
            for most in most.into_iter() {
                add(format!("at most {most} {unit}"), Test::AtMost(measure, most));
            }
        }
        if let Some(inner) =
            spec.not.as_ref().map(|inner| self.build(inner, ignores_case)).transpose()?
        {
            let shown = inner
                .iter()
                .map(|check| check.expected.clone())
                .reduce(|all, next| format!("{all}, nor {next}"));
            add(format!("not: {}", shown.ok_or("`not` has no check in it")?), Test::Not(inner));
        }
        Ok(checks)
    }

    fn command(self, spec: &CommandSpec) -> Result<(String, CommandCheck), String> {
        match spec {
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
