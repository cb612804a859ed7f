//! A project whose agents write a letter and mail it, on a model that does as its instructions say.
//!
//! Each line of an agent's instructions is one turn: `call TOOL ARGS`, with ` & ` between parallel
//! calls, or `say TEXT`. In either, `$input` is the user's message and `$result` the newest results.
//! Calls get new ids in each reply, as a real model's do.

use serde_json::{Value, json};

use crate::{
    chat,
    protocol::JsonRun,
    sandbox::Sandbox,
    server::{Request, Response, Server},
};

pub const MAIL: &str = r#"call mail {"to": "$input"}"#;

pub fn model() -> Server {
    chat::server(reply)
}

pub fn reply(request: &Request) -> Response {
    let messages = request.body["messages"].as_array().unwrap();
    let content = |message: &Value| message["content"].as_str().unwrap_or_default().to_owned();
    let asked = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let turn = messages[asked..].iter().filter(|message| message["role"] == "assistant").count();
    let results = messages.iter().rev().take_while(|message| message["role"] == "tool");
    let mut results: Vec<_> = results.map(content).collect();
    results.reverse();
    let (input, result) = (content(&messages[asked]), results.join(" + "));
    let instructions = content(&messages[0]);
    let mut lines = instructions.lines().filter(|line| !line.starts_with('#'));
    let line = lines.nth(turn).unwrap_or("say $result");
    let fill = |text: &str, escape: fn(&str) -> String| {
        text.replace("$input", &escape(&input)).replace("$result", &escape(&result))
    };
    if line == "fail" {
        return Response::error(400, "Bad message");
    }
    let Some(calls) = line.strip_prefix("call ") else {
        return chat::text(&fill(line.trim_start_matches("say "), str::to_owned));
    };
    let in_json = |text: &str| {
        let quoted = json!(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let deltas = calls.split(" & ").enumerate().map(|(index, call)| {
        let (name, args) = call.split_once(' ').unwrap();
        let function = json!({ "name": name, "arguments": fill(args, in_json) });
        let id = format!("call_{}_{index}", request.number);
        chat::delta(json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }))
    });
    chat::events(deltas.chain([chat::finish("tool_calls"), chat::usage(100, 5)]))
}

/// `main` has the tools `mail`, which adds a line to the file `../sent`, and `stock`, which only reads.
pub fn project(server: &Server, lines: &[&str]) -> Sandbox {
    let command = |line: &str, read_only: bool| json!({ "description": "A tool.", "run": ["sh", "-c", line], "pre_approved": true, "read_only": read_only });
    let commands = json!({
        "mail": command("cat >> ../sent; echo >> ../sent; printf sent", false),
        "stock": command("cat ../stock", true),
    });
    let sandbox = Sandbox::served("", server)
        .project(json!({ "agent_files": ["main.agent", "writer.agent"], "commands": commands }))
        .file("../stock", "3 left");
    sandbox.instruct("main", lines);
    sandbox.instruct("writer", &["say Dear $input"]);
    sandbox
}

impl Sandbox {
    /// Rewrites an agent of [`project`].
    pub fn instruct(&self, agent: &str, lines: &[&str]) {
        let others = if agent == "main" { "writer, filesystem_cwd" } else { "" };
        let front = format!("description: An agent.\ntools: [mail, stock]\ntoolsets: [{others}]");
        self.write(&format!("{agent}.agent"), format!("---\n{front}\n---\n{}\n", lines.join("\n")));
    }

    /// The `to` of each mail so far.
    pub fn mails(&self) -> Vec<String> {
        let sent = self.read("../sent").unwrap_or_default();
        let lines = sent.lines().filter(|line| !line.is_empty());
        let to = |line| serde_json::from_str::<Value>(line).unwrap()["to"].as_str().unwrap().into();
        lines.map(to).collect()
    }

    /// `llm-do ARGS` with the JSON display, held to the protocol's promises.
    pub fn shown(&self, args: &[&str]) -> JsonRun {
        JsonRun::checked(self.llm_do(&[args, &["--display", "json"]].concat()))
    }

    pub fn rerun(&self, run: &str, more: &[&str]) -> JsonRun {
        self.shown(&[&["rerun", run], more].concat())
    }
}

impl Server {
    /// What `work` returns, and how many requests came meanwhile.
    pub fn counting<T>(&self, work: impl FnOnce() -> T) -> (T, usize) {
        let before = self.requests().len();
        let value = work();
        (value, self.requests().len() - before)
    }
}
