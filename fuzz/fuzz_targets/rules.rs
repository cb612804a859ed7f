//! Approval rules and shell words. The first line is a rule, and the rest a command, which is
//! reviewed as `shell` would review it but never run.

#![no_main]

use std::{path::Path, sync::Arc};

use llm_do_fuzz::{TOKIO, scripted};
use llm_do_project::{
    Outcome, RuntimeEvent, ToolContext, ToolError,
    events::{Rule, RunError},
    runtime::{Review, Tool, ToolOutput, ToolSpec, async_trait},
};
use llm_do_tools::{ShellAccess, Shells};
use serde_json::{Value, json};

struct Harmless(Arc<dyn Tool>);

#[async_trait]
impl Tool for Harmless {
    fn spec(&self) -> &Arc<ToolSpec> {
        self.0.spec()
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        self.0.review(args).await
    }

    async fn call(&self, _: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::new("not run"))
    }
}

fn run(command: &str, allow: Vec<Rule>, deny: Vec<Rule>) -> Option<Outcome> {
    let access = ShellAccess { reading: true, moving: true, anything: true };
    let shell = Harmless(Shells::new(Default::default(), Vec::new()).tool(access));
    let replies = json!([{ "turn": 1, "calls": [{ "tool": "shell", "args": { "command": command } }] }, { "text": "Done" }]);
    let project = scripted(replies)
        .tool(shell)
        .settings(move |run| (run.allow, run.deny) = (allow.clone(), deny.clone()));
    Some(TOKIO.block_on(project.load().ok()?.runtime().run("Go", |_: &RuntimeEvent| {})))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (rule, command) = text.split_once('\n').unwrap_or(("", text));
    let rules = Vec::from_iter(rule.parse::<Rule>().ok());
    run(command, Vec::new(), rules.clone());
    if let Some(Outcome::Failed(RunError::NeedsApproval { rule, .. })) =
        run(command, rules, Vec::new())
    {
        let typed = rule.to_string().parse().expect("the rule that is offered can be typed");
        assert!(
            matches!(run(command, vec![typed], Vec::new()), Some(Outcome::Completed(_))),
            "{rule} does not pass {command:?}"
        );
    }
});
