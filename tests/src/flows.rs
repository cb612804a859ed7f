//! Projects whose entry is a workflow.

use serde_json::{Value, json};

use crate::{protocol::JsonRun, sandbox::Sandbox};

/// The text of a workflow's file. Its body begins on line 2.
pub fn workflow(name: &str, body: &str) -> String {
    format!("export const meta = {{ name: '{name}', description: 'About {name}.' }}\n{body}\n")
}

/// The replies of a model that answers `re: INPUT`.
pub fn echoes() -> Value {
    json!([{ "text": ["re: ", "$input"] }])
}

impl Sandbox {
    /// A project that begins at `flow.js`. It has the agent `worker`, and two commands that add their
    /// arguments to the [effects](Self::effects): `mail` needs approval, and `mark` does not.
    pub fn with_flow(self, body: &str) -> Self {
        let append = json!(["sh", "-c", "cat >> effects; echo sent"]);
        self.file("flow.js", workflow("flow", body)).agent("worker", "").project(json!({
            "entry": { "workflow": "flow.js" },
            "agent_files": ["worker.agent"],
            "commands": { "mail": { "run": append }, "mark": { "run": append, "pre_approved": true } },
        }))
    }

    /// `llm-do run flow.js` with the JSON display, and more arguments.
    pub fn flow(&self, more: &[&str]) -> JsonRun {
        self.shown(&[&["run", "flow.js"], more].concat())
    }
}
