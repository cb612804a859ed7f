//! The output of `--display json`, and the promises that all of it must keep.

use std::{collections::HashMap, process::Command, sync::LazyLock};

use jsonschema::Validator;
use serde_json::Value;

use crate::{process::Finished, sandbox::binary};

pub static EVENT_SCHEMA: LazyLock<Validator> = LazyLock::new(|| schema("events"));

/// What `llm-do schema NAME` prints.
pub fn schema(name: &str) -> Validator {
    let output = Command::new(binary()).args(["schema", name]).output().unwrap();
    jsonschema::validator_for(&serde_json::from_slice(&output.stdout).unwrap()).unwrap()
}

#[derive(Debug)]
pub struct JsonRun {
    pub lines: Vec<Value>,
    pub process: Finished,
}

impl JsonRun {
    pub fn checked(process: Finished) -> Self {
        let lines =
            process.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
        let run = Self { lines, process };
        run.check_envelopes();
        run.check_ending();
        run.check_steps();
        run
    }

    fn check_envelopes(&self) {
        let first = self.lines.first().unwrap_or_else(|| panic!("no output: {:?}", self.process));
        assert_eq!(
            (&first["params"]["status"], &first["params"]["protocol"]),
            (&"running".into(), &1.into())
        );
        for (seq, line) in self.lines.iter().enumerate() {
            assert!(EVENT_SCHEMA.is_valid(line), "against the schema: {line}");
            assert_eq!(
                (&line["params"]["seq"], &line["params"]["run_id"]),
                (&seq.into(), &first["params"]["run_id"])
            );
        }
        assert!(self.lines.iter().map(|line| line["params"]["timestamp"].as_u64()).is_sorted());
    }

    fn check_ending(&self) {
        let ends = |line: &&Value| {
            ["completed", "error", "cancelled"].iter().any(|end| line["params"]["status"] == *end)
        };
        assert_eq!(
            self.lines.iter().filter(ends).collect::<Vec<_>>(),
            [self.lines.last().unwrap()]
        );
        let expected = match self.process.code {
            Some(0) => "completed",
            Some(1..=4) => "error",
            _ => "cancelled",
        };
        assert_eq!(self.last()["status"], expected, "{self:#?}");
        assert_eq!(self.events("final").len(), usize::from(expected == "completed"));
        assert!(self.last()["usage"].is_object() && self.last()["duration_ms"].is_u64());
        assert_eq!(self.last()["error"].is_object(), expected == "error");
        assert_eq!(self.events("agent_start").len(), self.events("agent_complete").len());
    }

    fn check_steps(&self) {
        let mut steps: HashMap<&str, Vec<&str>> = HashMap::new();
        for params in self.lines.iter().map(|line| &line["params"]) {
            if let Some(parent) = params["parent_step_id"].as_str() {
                assert!(
                    !steps[parent].contains(&"tool_result"),
                    "an agent outlives its step: {params}"
                );
            }
            if let Some(step) = params["event"]["step_id"].as_str() {
                steps.entry(step).or_default().push(params["event"]["type"].as_str().unwrap());
            }
        }
        for (step, mut types) in steps {
            // Hooks, and a tool's questions with their answers, may come anywhere inside a step.
            types.retain(|kind| !kind.starts_with("hook_") && *kind != "call_reused");
            while let Some(question) = types.iter().position(|kind| *kind == "question") {
                assert_eq!(
                    types[question + 1..=question + 2],
                    ["approval_request", "approval_result"],
                    "{step}"
                );
                types.drain(question..=question + 2);
            }
            types.dedup_by(|a, b| a == b && *a == "tool_progress");
            let story = types
                .join(" ")
                .replace("call approval_request approval_result", "call")
                .replace("call approval_request approval_deferred", "call")
                .replace("progress tool_result", "result");
            assert_eq!(story, "step_start tool_call tool_result step_complete", "{step}");
        }
        for (number, start) in (1..).zip(self.events("step_start")) {
            assert_eq!(start["step_number"], number);
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        Self { process: self.process.exits(code), ..self }
    }

    pub fn id(&self) -> &str {
        self.last()["run_id"].as_str().unwrap()
    }

    /// The `params` of the last line.
    pub fn last(&self) -> &Value {
        &self.lines.last().unwrap()["params"]
    }

    /// The agent events of this type.
    pub fn events(&self, kind: &str) -> Vec<&Value> {
        self.lines
            .iter()
            .map(|line| &line["params"]["event"])
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// One field of each agent event of this type, as a JSON list.
    pub fn each(&self, kind: &str, field: &str) -> Value {
        self.events(kind).into_iter().map(|event| event[field].clone()).collect()
    }

    /// Each step's `tool_result`, in the order that the steps began.
    pub fn results(&self) -> Vec<&Value> {
        let mut results = self.events("tool_result");
        results
            .sort_by_key(|event| event["step_id"].as_str().unwrap()[1..].parse::<u64>().unwrap());
        results
    }

    /// Each line's event type, or its method.
    pub fn outline(&self) -> Vec<&str> {
        self.lines
            .iter()
            .filter_map(|line| line["params"]["event"]["type"].as_str().or(line["method"].as_str()))
            .collect()
    }

    #[track_caller]
    pub fn answer(&self) -> &str {
        self.events("final")
            .first()
            .and_then(|event| event["content"].as_str())
            .unwrap_or_else(|| panic!("{}", self.last()))
    }

    /// Asserts that the run failed with this exit code, and a message that has each of `parts`.
    #[track_caller]
    pub fn fails(self, code: i32, parts: &[&str]) -> Self {
        let run = self.exits(code);
        let message = run.last()["error"]["message"].as_str().unwrap();
        for part in parts {
            assert!(message.contains(part), "{part:?} is not in: {message}");
        }
        run
    }
}
