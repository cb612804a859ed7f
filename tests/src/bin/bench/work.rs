//! The kinds of work that are timed, each with a server that any program can be pointed at. The
//! servers parse and keep nothing, so that their own time is as little as can be.

use llm_do_tests::{
    chat,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::json;

/// What a program prints only if it has done the whole work.
pub const END: &str = "THE-END";
/// The end of each page that is read, by which the server counts the results that came back whole.
pub const PAGE_END: &str = "@";

pub struct Work {
    pub sandbox: Sandbox,
    pub server: Server,
}

fn work(frontmatter: &str, respond: impl Fn(&[u8]) -> Response + Send + Sync + 'static) -> Work {
    let server = Server::lean(respond);
    Work { sandbox: Sandbox::served(frontmatter, &server), server }
}

pub fn count(body: &[u8], mark: &str) -> usize {
    body.iter().filter(|&&byte| byte == mark.as_bytes()[0]).count()
}

pub fn answer(words: usize) -> Work {
    let reply = chat::text(&format!("{}{END}", "word ".repeat(words - 1)));
    work("", move |_| reply.clone())
}

pub fn deltas(count: usize) -> Work {
    let words =
        Response::stream().repeat(format!("data: {}\n\n", chat::content("word ")), count - 1);
    let reply = words.event(chat::content(END)).event(chat::finish("stop")).done();
    work("", move |_| reply.clone())
}

/// Each turn reads 2 KB.
pub fn tool_turns(turns: usize) -> Work {
    let mut work = work("tools: [read_file]", move |body| match count(body, PAGE_END) {
        turn if turn < turns => {
            chat::calls(&[("read_file", json!({ "path": "page", "max_chars": 3000 + turn }))])
        }
        _ => chat::text(END),
    });
    work.sandbox = work.sandbox.file("page", "word ".repeat(400) + PAGE_END);
    work
}

pub fn children(children: usize, wait_ms: u64) -> Work {
    let tasks: Vec<_> =
        (0..children).map(|number| ("child", json!({ "input": format!("%{number}") }))).collect();
    let (fan_out, child) = (chat::calls(&tasks), chat::text(PAGE_END).after_ms(wait_ms));
    let mut work =
        work("toolsets: [child]", move |body| match (count(body, "%"), count(body, PAGE_END)) {
            (0, _) => fan_out.clone(),
            (_, 0) => child.clone(),
            (_, answers) => chat::text(if answers == children { END } else { "Some are missing" }),
        });
    work.sandbox = work.sandbox.agent("child", "");
    work
}
