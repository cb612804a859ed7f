//! A provider with a rate limit, and a project that runs into it.

use std::{sync::Mutex, time::Instant};

use serde_json::{Value, json};

use crate::{
    chat,
    sandbox::Sandbox,
    server::{Response, Server},
};

pub const ANSWER: &str = "Served";

/// Takes `most` requests in each second, and answers the rest with 429 and `Retry-After: 1`.
pub fn server(most: u64) -> Server {
    let (started, window) = (Instant::now(), Mutex::new((0, 0)));
    chat::server(move |_| {
        let (now, mut window) = (started.elapsed().as_secs(), window.lock().unwrap());
        *window = (now, if window.0 == now { window.1 + 1 } else { 1 });
        match window.1 <= most {
            true => chat::text(ANSWER),
            false => Response::error(429, "Rate limit reached").header("retry-after", "1"),
        }
    })
}

/// A scripted `main` that calls, `calls` times at once, a child whose model is `server`.
pub fn fanning_out(calls: usize, server: &Server, mut manifest: Value) -> Sandbox {
    let each: Vec<_> = (0..calls).map(|number| number.to_string()).collect();
    let call = json!({ "tool": "child", "each": each, "args": { "input": "$item" } });
    manifest["agent_files"] = json!(["main.agent", "child.agent"]);
    Sandbox::served("toolsets: [child]", server)
        .agent("child", "model: openai-chat:mock")
        .script(json!([{ "turn": 1, "calls": [call] }, { "text": "$result" }]))
        .project(manifest)
}
