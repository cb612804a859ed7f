//! One scenario, played in each of the four dialects by a mock that refuses what that vendor refuses.

pub mod anthropic;
pub mod gemini;
pub mod responses;

use serde_json::{Value, json};

use crate::{
    chat,
    sandbox::Sandbox,
    server::{Request, Response, Server},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

pub const ALL: [Dialect; 4] =
    [Dialect::Chat, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini];

/// A model's turn, in no dialect. It always thinks first, and signs its thought.
#[derive(Clone, Default)]
pub struct Say {
    pub text: String,
    pub calls: Vec<(String, Value)>,
    pub end: End,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum End {
    #[default]
    Done,
    Length,
    Refusal,
    /// The connection closes after the text.
    Cut,
    /// The text is followed by the vendor's error for being overloaded.
    Overloaded,
}

pub const THOUGHT: &str = "Hm.";
pub const OUTPUT_TOKENS: u64 = 20;

impl Say {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn calls(calls: &[(&str, Value)]) -> Self {
        Self {
            calls: calls.iter().map(|(name, args)| ((*name).into(), args.clone())).collect(),
            ..Self::default()
        }
    }

    pub fn ending(self, end: End) -> Self {
        Self { end, ..self }
    }
}

/// What the mocks count a request as. Half of it is always said to be cached.
pub fn tokens(request: &Request) -> u64 {
    request.headers["content-length"].parse::<u64>().unwrap() / 4
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn require(holds: bool, fault: &str) -> Result<(), String> {
    holds.then_some(()).ok_or(fault.into())
}

/// These events, each under its type, and no `[DONE]`.
pub fn stream(events: impl IntoIterator<Item = Value>) -> Response {
    let frame = |event: Value| {
        event["type"].as_str().map_or(format!("data: {event}\r\n\r\n"), |kind| {
            format!("event: {kind}\ndata: {event}\n\n")
        })
    };
    events.into_iter().map(frame).fold(Response::stream(), Response::bytes)
}

impl Dialect {
    /// A model whose price and window are in the table.
    pub fn model(self) -> &'static str {
        match self {
            Self::Chat => "openai-chat:gpt-5",
            Self::Responses => "openai-responses:gpt-5",
            Self::Anthropic => "anthropic:claude-sonnet-4-5",
            Self::Gemini => "google:gemini-3-pro-preview",
        }
    }

    pub fn check(self, body: &Value) -> Result<(), String> {
        match self {
            Self::Chat => chat::check(body),
            Self::Responses => responses::check(body),
            Self::Anthropic => anthropic::check(body),
            Self::Gemini => gemini::check(body),
        }
    }

    pub fn render(self, say: &Say, request: &Request) -> Response {
        match self {
            Self::Chat => render_chat(say, request),
            Self::Responses => stream(responses::events(say, request)),
            Self::Anthropic => stream(anthropic::events(say, request)),
            Self::Gemini => stream(gemini::events(say, request)),
        }
    }

    fn overflow(self) -> Value {
        match self {
            Self::Chat | Self::Responses => {
                json!({ "message": "Your input exceeds the limit.", "code": "context_length_exceeded" })
            }
            Self::Anthropic => {
                json!({ "type": "invalid_request_error", "message": "prompt is too long: 9000 tokens > 8000 maximum" })
            }
            Self::Gemini => {
                json!({ "code": 400, "message": "The input token count (9000) exceeds the maximum number of tokens allowed (8000)." })
            }
        }
    }

    /// A server that answers each request that its vendor would take, and that fits `window`.
    pub fn serve_raw(
        self,
        window: u64,
        respond: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Server {
        Server::start(move |request| match self.check(&request.body) {
            Err(fault) => Response::json(
                400,
                json!({ "type": "error", "error": { "type": "invalid_request_error", "message": fault } }),
            ),
            Ok(()) if tokens(request) + OUTPUT_TOKENS > window => {
                Response::json(400, json!({ "error": self.overflow() }))
            }
            Ok(()) => respond(request),
        })
    }

    pub fn serve(
        self,
        window: u64,
        say: impl Fn(&Request) -> Say + Send + Sync + 'static,
    ) -> Server {
        self.serve_raw(window, move |request| self.render(&say(request), request))
    }

    /// Says these in turn, and the last one from then on.
    pub fn saying(self, turns: impl Into<Vec<Say>>) -> Server {
        let turns = turns.into();
        self.serve(u64::MAX, move |request| turns[request.number.min(turns.len() - 1)].clone())
    }

    pub fn sandbox(self, frontmatter: &str, server: &Server) -> Sandbox {
        let sandbox = Sandbox::served(frontmatter, server).env("LLM_DO_MODEL", self.model());
        let sandbox =
            sandbox.env("ANTHROPIC_BASE_URL", &server.url()).env("ANTHROPIC_API_KEY", "a");
        sandbox.env("GOOGLE_GEMINI_BASE_URL", &server.url()).env("GOOGLE_API_KEY", "g")
    }
}

fn render_chat(say: &Say, request: &Request) -> Response {
    let mut events = vec![chat::delta(json!({ "reasoning_content": THOUGHT }))];
    events.extend(say.text.split_inclusive(' ').map(chat::content));
    for (index, (name, args)) in say.calls.iter().enumerate() {
        let call = json!({ "index": index, "id": format!("call.{}.{index}", request.number), "function": { "name": name, "arguments": args.to_string() } });
        events.push(chat::delta(json!({ "tool_calls": [call] })));
    }
    let reason = match say.end {
        End::Cut => return stream(events),
        End::Overloaded => {
            return chat::events(
                events
                    .into_iter()
                    .chain([json!({ "error": { "type": "server_error", "message": "Busy" } })]),
            );
        }
        End::Done => "stop",
        End::Length => "length",
        End::Refusal => "content_filter",
    };
    let mut usage = chat::usage(tokens(request), OUTPUT_TOKENS);
    usage["usage"]["prompt_tokens_details"] = json!({ "cached_tokens": tokens(request) / 2 });
    chat::events(events.into_iter().chain([chat::finish(reason), usage]))
}
