//! The prompts of MCP servers, as commands in a chat.

use llm_do_mcp_client::McpPrompt;
use llm_do_project::{Diagnostic, ToolError};
use serde_json::{Map, Value, json};

use super::Chat;
use crate::{
    exit::Exit,
    output::{fail, tell},
};

fn usage(prompt: &McpPrompt) -> String {
    let arguments = prompt.arguments.iter().map(|(name, is_required)| {
        if *is_required { format!(" {name}") } else { format!(" [{name}]") }
    });
    format!("/{}{}", prompt.command, arguments.collect::<String>())
}

/// The words of `text`, where double quotes keep spaces inside one.
fn words(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|letter: char| {
        is_quoted ^= letter == '"';
        !is_quoted && letter.is_whitespace()
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// Arguments go by their order or as `name=value`. The last one takes all the words that are left.
fn arguments(prompt: &McpPrompt, typed: &str) -> Result<Map<String, Value>, String> {
    let mut given = Map::new();
    let mut rest = Vec::new();
    for word in words(typed) {
        match word
            .split_once('=')
            .filter(|(name, _)| prompt.arguments.iter().any(|(own, _)| own == name))
        {
            Some((name, value)) => drop(given.insert(name.into(), value.into())),
            None => rest.push(word),
        }
    }
    let open: Vec<_> =
        prompt.arguments.iter().filter(|(name, _)| !given.contains_key(name)).collect();
    if open.is_empty() && !rest.is_empty() {
        return Err(format!("that is too many arguments for {}", usage(prompt)));
    }
    for (position, (name, is_required)) in open.iter().enumerate() {
        let end = if position + 1 == open.len() { rest.len() } else { position + 1 };
        match rest.get(position..end).filter(|words| !words.is_empty()) {
            Some(words) => drop(given.insert(name.clone(), words.join(" ").into())),
            None if *is_required => {
                return Err(format!("`{name}` is missing; write {}", usage(prompt)));
            }
            None => {}
        }
    }
    Ok(given)
}

impl Chat {
    /// Waits for `work`, or returns `None` if the user stops it. A server may be slow to start.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let stop = self.interrupts.next_turn();
        tokio::select! {
            done = work => Some(done),
            _ = stop.cancelled() => None,
            _ = self.cancel.cancelled() => None,
        }
    }

    pub(super) async fn list_prompts(&self) {
        let mut lines = Vec::new();
        for server in self.project().mcp_servers() {
            match self.unless_stopped(server.prompts(self.conversation.session())).await {
                Some(Ok(prompts)) => lines.extend(prompts.iter().map(|prompt| {
                    format!("{}\n    {}", usage(prompt), prompt.description).trim_end().to_owned()
                })),
                Some(Err(error)) => tell(&format!("warning: {error}")),
                None => return,
            }
        }
        tell(&if lines.is_empty() {
            "No MCP server of this agent has a prompt.".into()
        } else {
            lines.join("\n")
        });
    }

    pub(super) async fn send_prompt(&mut self, command: &str, typed: &str) {
        // Claude Code puts `mcp__` in front of these commands.
        let command =
            command.strip_prefix("mcp__").filter(|rest| rest.contains("__")).unwrap_or(command);
        let fetch = async {
            let session = self.conversation.session();
            let unknown = format!("there is no prompt /{command}");
            let server =
                self.project().mcp_servers().iter().find(|server| server.may_have(command));
            let server =
                server.ok_or_else(|| ToolError::new(format!("{unknown}; /prompts lists them")))?;
            let prompts = server.prompts(session).await?;
            let fault = || {
                Diagnostic::error(unknown)
                    .with_choices(command, prompts.iter().map(|prompt| prompt.command.as_str()))
            };
            let prompt = prompts
                .iter()
                .find(|prompt| prompt.command == command)
                .ok_or_else(|| ToolError::new(fault().one_line()))?;
            server
                .get_prompt(session, prompt, arguments(prompt, typed).map_err(ToolError::new)?)
                .await
        };
        match self.unless_stopped(fetch).await {
            // Do not treat the prompt as a typed message, in which `@path` would attach one of the
            // user's files.
            Some(Ok((text, files))) => {
                self.files = files;
                self.turn(json!({ "input": text }), false).await;
            }
            Some(Err(error)) => self.failure = Some(fail(Exit::Usage, &error.to_string())),
            None => {}
        }
    }
}
