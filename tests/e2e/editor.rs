//! An editor's sessions on a bad day. `tests/sdk/editor.cjs` has the good ones.

use std::{
    io::Write,
    process::{ChildStdin, Stdio},
};

use llm_do_tests::{
    chat,
    process::{Running, eventually},
    sandbox::Sandbox,
    server::Server,
};
use serde_json::{Value, json};

struct Editor {
    process: Running,
    stdin: ChildStdin,
    folder: Value,
    requests: u64,
}

impl Editor {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command(&["main.agent", "--acp"]);
        let mut process = Running::start(command.stdin(Stdio::piped()));
        let stdin = process.take_stdin();
        let mut editor = Self { process, stdin, folder: json!(sandbox.path("")), requests: 0 };
        editor.ask("initialize", json!({ "protocolVersion": 1 }));
        editor
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        let id = self.requests;
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        writeln!(self.stdin, "{request}").unwrap();
        eventually(|| {
            let output = self.process.output();
            let mut messages = output.lines().filter_map(|line| serde_json::from_str(line).ok());
            messages.find(|message: &Value| message["id"] == id)
        })
        .unwrap()
    }

    fn open(&mut self) -> String {
        let opened = self.ask("session/new", json!({ "cwd": self.folder, "mcpServers": [] }));
        opened["result"]["sessionId"].as_str().unwrap().into()
    }

    fn load(&mut self, session: &str) -> Value {
        let params = json!({ "sessionId": session, "cwd": self.folder, "mcpServers": [] });
        self.ask("session/load", params)
    }

    fn prompt(&mut self, session: &str, text: &str) -> Value {
        let prompt = json!([{ "type": "text", "text": text }]);
        self.ask("session/prompt", json!({ "sessionId": session, "prompt": prompt }))
    }
}

/// Declines any request that has the word "forbidden" in it.
fn strict_model() -> Server {
    chat::server(|request| {
        if request.text.contains("forbidden") {
            chat::events([chat::delta(json!({ "refusal": "No." })), chat::finish("stop")])
        } else {
            chat::text("Fine")
        }
    })
}

fn last_conversation(model: &Server) -> Vec<Value> {
    let request = model.requests().pop().unwrap();
    let messages = request.body["messages"].as_array().unwrap().iter();
    messages.skip(1).map(|message| message["content"].clone()).collect()
}

#[test]
fn a_declined_prompt_is_not_sent_again() {
    let model = strict_model();
    let sandbox = Sandbox::served("", &model);
    let mut editor = Editor::start(&sandbox);
    let session = editor.open();
    let reasons = ["forbidden", "one", "forbidden", "forbidden", "two"]
        .map(|text| editor.prompt(&session, text)["result"]["stopReason"].take());
    assert_eq!(reasons, ["refusal", "end_turn", "refusal", "refusal", "end_turn"]);
    assert_eq!(last_conversation(&model), ["one", "Fine", "two"]);
}

#[test]
fn a_loaded_session_is_without_its_declined_prompt() {
    let model = strict_model();
    let sandbox = Sandbox::served("", &model);
    let mut first = Editor::start(&sandbox);
    let session = first.open();
    first.prompt(&session, "one");
    first.prompt(&session, "forbidden");

    let mut second = Editor::start(&sandbox);
    second.load(&session);
    let replayed = second.process.output();
    assert!(replayed.contains("\"one\"") && !replayed.contains("forbidden"), "{replayed}");
    second.prompt(&session, "two");
    assert_eq!(last_conversation(&model), ["one", "Fine", "two"]);
}

#[test]
fn a_session_that_cannot_be_read_does_not_pass_for_a_new_one() {
    let model = strict_model();
    let sandbox = Sandbox::served("", &model);
    let mut editor = Editor::start(&sandbox);
    let session = editor.open();
    editor.prompt(&session, "one");
    let journal = sandbox.journal_path(&session);
    std::fs::write(&journal, "damaged\n").unwrap();

    let internal_error = -32603;
    assert_eq!(editor.prompt(&session, "two")["error"]["code"], internal_error);
    assert_eq!(Editor::start(&sandbox).load(&session)["error"]["code"], internal_error);
    assert_eq!(std::fs::read_to_string(&journal).unwrap(), "damaged\n");
    assert_eq!(model.requests().len(), 1);
}
