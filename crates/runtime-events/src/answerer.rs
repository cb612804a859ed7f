//! Who answered a request for approval, and from where.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much of a name that a client has sent is kept.
const MAX_NAME_CHARS: usize = 100;

/// Who answered a request for approval, and from where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Answerer {
    /// The way that the answer came.
    pub via: AnswerChannel,
    /// The account of the process that took the answer. For a server's client, the user that it named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The machine of that process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The name that an editor or another client gave itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

/// A way to answer a request for approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AnswerChannel {
    /// The question at the terminal.
    Terminal,
    /// `llm-do runs approve` or `llm-do runs deny`.
    Command,
    /// The web display.
    Web,
    /// A program on stdin.
    Stdin,
    /// An editor.
    Editor,
    /// A client that calls the agent as an MCP tool.
    McpClient,
    /// A client of the HTTP server.
    ServerClient,
    /// The rule that the answer to another request added.
    Rule,
    /// A program that embeds llm-do.
    #[default]
    Program,
    /// A way that a later release has recorded.
    #[serde(other)]
    Other,
}

impl Answerer {
    /// Somebody of whom only the channel is known.
    pub fn new(via: AnswerChannel) -> Self {
        Self { via, ..Self::default() }
    }

    /// Names the person or the account.
    #[must_use]
    pub fn with_user(self, user: Option<&str>) -> Self {
        Self { user: user.map(shortened), ..self }
    }

    /// Names the machine.
    #[must_use]
    pub fn with_host(self, host: Option<&str>) -> Self {
        Self { host: host.map(shortened), ..self }
    }

    /// Names the client program.
    #[must_use]
    pub fn with_client(self, client: Option<&str>) -> Self {
        Self { client: client.map(shortened), ..self }
    }
}

fn shortened(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_of_a_later_release_is_read() {
        let read: Answerer = serde_json::from_str(r#"{"via":"pigeon","more":1}"#).unwrap();
        assert_eq!(read, Answerer::new(AnswerChannel::Other));
    }
}
