//! The project that the tests of tasks work on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use llm_do_tests::{
    chat,
    process::Finished,
    sandbox::Sandbox,
    server::{Request, Response, Server},
};
use serde_json::{Value, json};

const BATCH: [&str; 5] = ["batch", ".", "rows.csv", "-o", "../out.jsonl"];

/// A project whose model takes its prompt for a plan: it calls one tool for each word, and then
/// answers. At the word `fail` its provider fails, for as long as that is down. Each reply is 1,000
/// tokens. `mail` needs an approval and `log` does not, and both leave a line in `../effects`.
pub struct Office {
    pub sandbox: Sandbox,
    pub server: Server,
    is_down: Arc<AtomicBool>,
}

fn reply(request: &Request, is_down: bool) -> Response {
    let messages = request.body["messages"].as_array().unwrap();
    let prompt = messages.iter().find(|message| message["role"] == "user").unwrap()["content"]
        .as_str()
        .unwrap();
    let turn = messages.iter().filter(|message| message["role"] == "tool").count();
    let mut tools = 0;
    for (position, word) in prompt.split(' ').enumerate() {
        if word == "fail" && is_down && tools == turn {
            return Response::error(422, "out of order");
        }
        let tool = word.trim_end_matches('!');
        if !["mail", "log", "write_file"].contains(&tool) {
            continue;
        }
        if tools == turn {
            // A word with `!` makes the same call wherever it stands.
            let label =
                if word.ends_with('!') { prompt.into() } else { format!("{prompt} {position}") };
            let args = match tool {
                "write_file" => json!({ "path": "made.txt", "content": label }),
                _ => json!({ "label": label }),
            };
            let function = json!({ "name": tool, "arguments": args.to_string() });
            let call = json!({ "tool_calls": [{ "index": 0, "id": format!("call_{turn}"), "function": function }] });
            return chat::events([
                chat::delta(call),
                chat::finish("tool_calls"),
                chat::usage(900, 100),
            ]);
        }
        tools += 1;
    }
    chat::events([chat::content("Done"), chat::finish("stop"), chat::usage(900, 100)])
}

impl Office {
    pub fn new(rows: &[&str]) -> Self {
        Self::with(rows, json!({}))
    }

    pub fn with(rows: &[&str], mut manifest: Value) -> Self {
        let is_down = Arc::new(AtomicBool::new(true));
        let seen = is_down.clone();
        let server = chat::server(move |request| reply(request, seen.load(SeqCst)));
        let command = |is_free: bool| {
            let parameters = json!({ "properties": { "label": { "type": "string" } } });
            let run = ["sh", "-c", "{ cat; echo; } | head -1 >>../effects"];
            json!({ "description": "Acts.", "parameters": parameters, "run": run, "pre_approved": is_free })
        };
        manifest["commands"] = json!({ "mail": command(false), "log": command(true) });
        let sandbox = Sandbox::served("tools: [mail, log, write_file]", &server)
            .project(manifest)
            .file("rows.csv", format!("input\n{}\n", rows.join("\n")));
        Self { sandbox, server, is_down }
    }

    pub fn mend_provider(&self) {
        self.is_down.store(false, SeqCst);
    }

    pub fn run(&self, words: &[&str]) -> Finished {
        self.sandbox.llm_do(words)
    }

    pub fn batch(&self, more: &[&str]) -> Finished {
        self.run(&[&BATCH, more].concat())
    }

    pub fn effects(&self) -> usize {
        self.sandbox.read("../effects").unwrap_or_default().lines().count()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.sandbox.json_lines("../out.jsonl")
    }

    pub fn ids(&self, filter: &[&str]) -> Vec<String> {
        self.sandbox
            .runs_with(filter)
            .iter()
            .map(|run| run["run_id"].as_str().unwrap().into())
            .collect()
    }

    pub fn newest(&self) -> String {
        self.ids(&[]).remove(0)
    }

    pub fn requests(&self) -> usize {
        self.server.requests().len()
    }
}
