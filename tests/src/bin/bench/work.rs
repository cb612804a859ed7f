//! The kinds of work that are timed, each with a server that any program can be pointed at.

use llm_do_tests::{
    chat,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::json;

/// What a program prints only if it has done the whole work.
pub const END: &str = "THE-END";

pub struct Work {
    pub sandbox: Sandbox,
    pub _server: Server,
}

pub fn deltas(count: usize) -> Work {
    let words =
        Response::stream().repeat(format!("data: {}\n\n", chat::content("word ")), count - 1);
    let server =
        chat::replying([words.event(chat::content(END)).event(chat::finish("stop")).done()]);
    Work { sandbox: Sandbox::served("", &server), _server: server }
}

/// Each turn reads 2 KB.
pub fn tool_turns(turns: usize) -> Work {
    let server = chat::server(move |request| {
        match request.body["messages"].as_array().unwrap().len() / 2 - 1 {
            turn if turn < turns => {
                chat::calls(&[("read_file", json!({ "path": "page", "max_chars": 3000 + turn }))])
            }
            _ => chat::text(END),
        }
    });
    Work {
        sandbox: Sandbox::served("tools: [read_file]", &server).file("page", "word ".repeat(400)),
        _server: server,
    }
}
