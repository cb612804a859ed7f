//! The table of built-in providers, which `registry` and `setup` read.

use serde::{Deserialize, Serialize};

use crate::Dialect;

pub(crate) const OPENAI_HOST: &str = "api.openai.com";

#[derive(Clone, Copy)]
pub(crate) struct Vendor {
    pub(crate) prefix: &'static str,
    pub(crate) dialect: Dialect,
    pub(crate) base_url: &'static str,
    pub(crate) base_url_var: &'static str,
    /// The variables that may hold the API key. The first one that is set is used.
    pub(crate) key_vars: &'static [&'static str],
    pub(crate) needs_key: bool,
    pub(crate) quirks: Quirks,
    pub(crate) service: Service,
    /// The vendor's name in the price table.
    pub(crate) price_list: &'static str,
}

/// The services that need code of their own, beyond a row of the table.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Service {
    #[default]
    Standard,
    Ollama,
    OpenRouter,
    DeepSeek,
    Mistral,
    Azure,
    Bedrock,
    Vertex,
}

impl Service {
    pub(crate) fn is_cloud(self) -> bool {
        matches!(self, Self::Azure | Self::Bedrock | Self::Vertex)
    }
}

/// The ways in which servers that speak the same dialect differ.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Quirks {
    /// The server expects its reasoning text to be sent back in the history. Others reject it.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) replays_reasoning: bool,
    /// The server accepts `stream_options`, and reports usage only if that asks for it. Others
    /// reject the key.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) takes_stream_options: bool,
    /// The server can constrain a reply to a JSON Schema.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) takes_json_schema: bool,
    /// The server caches only what a request marks with `cache_control`.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) marks_cache: bool,
    /// The server returns a summary of the reasoning when asked.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) takes_summary: bool,
    /// The server returns the reasoning in encrypted form when `include` asks for it.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) takes_include: bool,
    /// Of `max_tokens` and `max_completion_tokens`, the server needs the one that its address does
    /// not suggest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) swaps_limit_key: bool,
}

fn is_true(flag: &bool) -> bool {
    *flag
}

impl Default for Quirks {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Quirks {
    pub(crate) const DEFAULT: Self = Self {
        replays_reasoning: true,
        takes_stream_options: true,
        takes_json_schema: true,
        marks_cache: true,
        takes_summary: true,
        takes_include: true,
        swaps_limit_key: false,
    };
}

macro_rules! chat_vendor {
    ($prefix:literal, $name:literal, $base_url:literal) => {
        Vendor {
            prefix: $prefix,
            dialect: Dialect::Chat,
            base_url: $base_url,
            base_url_var: concat!($name, "_BASE_URL"),
            key_vars: &[concat!($name, "_API_KEY")],
            needs_key: true,
            quirks: Quirks::DEFAULT,
            service: Service::Standard,
            price_list: $prefix,
        }
    };
}

const OPENAI_CHAT: Vendor = Vendor {
    price_list: "openai",
    ..chat_vendor!("openai-chat", "OPENAI", "https://api.openai.com/v1")
};
const GOOGLE: Vendor = Vendor {
    dialect: Dialect::Gemini,
    key_vars: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    ..chat_vendor!("google", "GOOGLE_GEMINI", "https://generativelanguage.googleapis.com")
};

/// A cloud's address, dialect and credentials depend on the account and the model; see `clouds`.
const fn cloud(prefix: &'static str, service: Service, price_list: &'static str) -> Vendor {
    Vendor {
        prefix,
        service,
        price_list,
        base_url: "",
        base_url_var: "",
        key_vars: &[],
        ..OPENAI_CHAT
    }
}

pub(crate) const VENDORS: &[Vendor] = &[
    Vendor { prefix: "openai", dialect: Dialect::Responses, ..OPENAI_CHAT },
    Vendor { prefix: "openai-responses", dialect: Dialect::Responses, ..OPENAI_CHAT },
    OPENAI_CHAT,
    Vendor {
        dialect: Dialect::Anthropic,
        ..chat_vendor!("anthropic", "ANTHROPIC", "https://api.anthropic.com")
    },
    GOOGLE,
    Vendor { prefix: "google-gla", ..GOOGLE },
    Vendor {
        needs_key: false,
        service: Service::Ollama,
        ..chat_vendor!("ollama", "OLLAMA", "http://localhost:11434/v1")
    },
    Vendor {
        service: Service::OpenRouter,
        ..chat_vendor!("openrouter", "OPENROUTER", "https://openrouter.ai/api/v1")
    },
    Vendor {
        quirks: Quirks { takes_json_schema: false, ..Quirks::DEFAULT },
        ..chat_vendor!("groq", "GROQ", "https://api.groq.com/openai/v1")
    },
    Vendor {
        quirks: Quirks { takes_json_schema: false, ..Quirks::DEFAULT },
        service: Service::DeepSeek,
        ..chat_vendor!("deepseek", "DEEPSEEK", "https://api.deepseek.com")
    },
    Vendor {
        quirks: Quirks { takes_stream_options: false, ..Quirks::DEFAULT },
        service: Service::Mistral,
        ..chat_vendor!("mistral", "MISTRAL", "https://api.mistral.ai/v1")
    },
    Vendor { price_list: "x-ai", ..chat_vendor!("xai", "XAI", "https://api.x.ai/v1") },
    cloud("azure", Service::Azure, "openai"),
    cloud("bedrock", Service::Bedrock, "aws"),
    cloud("vertex", Service::Vertex, "google"),
];

/// The provider that a bare model name implies.
pub(crate) fn implied_prefix(name: &str) -> Option<&'static str> {
    let families = [("gpt-", "openai"), ("claude-", "anthropic"), ("gemini-", "google")];
    families.into_iter().find(|(start, _)| name.starts_with(start)).map(|(_, prefix)| prefix)
}
