//! A server's prompts, which a chat offers as commands.

use llm_do_runtime::{Session, ToolError, events::Attachment};
use serde_json::{Map, Value, json};

use crate::{listing, names, result, server::McpServer};

/// A prompt of an MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct McpPrompt {
    /// `<server>__<prompt>`.
    pub command: String,
    /// What it is for.
    pub description: String,
    /// The names of its arguments, each with whether it must be given.
    pub arguments: Vec<(String, bool)>,
    name: String,
}

impl McpServer {
    /// Its prompts. The server is started in `session`, if it does not run there yet.
    ///
    /// # Errors
    ///
    /// It does not start, or does not answer.
    pub async fn prompts(&self, session: &Session) -> Result<Vec<McpPrompt>, ToolError> {
        let connection = self.connection_in(session);
        let link = connection.link(&self.settings).await?;
        if !link.has("prompts") {
            return Ok(Vec::new());
        }
        let argument = |argument: &Value| {
            Some((argument["name"].as_str()?.to_owned(), argument["required"] == true))
        };
        let prompt = |prompt: &Value| {
            let name = prompt["name"].as_str()?;
            Some(McpPrompt {
                command: names::prefix(self.name()) + &names::legal(name),
                description: prompt["description"].as_str().unwrap_or_default().into(),
                arguments: prompt["arguments"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(argument)
                    .collect(),
                name: name.into(),
            })
        };
        Ok(listing::all_pages(&link, &connection.upkeep, "prompts/list", "prompts")
            .await?
            .iter()
            .filter_map(prompt)
            .collect())
    }

    /// The text of a prompt's messages, and the files in them.
    ///
    /// # Errors
    ///
    /// The server refuses the arguments, or does not answer.
    pub async fn get_prompt(
        &self,
        session: &Session,
        prompt: &McpPrompt,
        arguments: Map<String, Value>,
    ) -> Result<(String, Vec<Attachment>), ToolError> {
        let link = self.connection_in(session).link(&self.settings).await?;
        let got = link
            .request("prompts/get", json!({ "name": prompt.name, "arguments": arguments }), None)
            .await?;
        let messages = got["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let is_dialogue = messages.iter().any(|message| message["role"] != "user");
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for message in messages {
            let (own_texts, own_files) = result::parts([&message["content"]]);
            let speaker = message["role"]
                .as_str()
                .filter(|_| is_dialogue)
                .map(|role| format!("{role}: "))
                .unwrap_or_default();
            texts.extend(own_texts.iter().map(|text| format!("{speaker}{text}")));
            files.extend(own_files);
        }
        Ok((texts.join("\n\n"), files))
    }
}
