//! Ollama's window, and prompts that a server cuts. `real_servers` has the real one.

use llm_do_tests::{
    chat,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::{Value, json};

/// Counts two bytes as a token, which is more than we expect.
pub(crate) fn ollama(parameters: &'static str) -> Server {
    Server::start(move |request| {
        let (body, tokens) = (&request.body, request.text.len() as u64 / 2);
        let line = |line: Value| format!("{line}\n");
        match request.path.as_str() {
            "/api/tags" => Response::json(200, json!({ "models": [{ "name": "small" }] })),
            "/api/show" if body["model"] != "small" => Response::json(404, json!({ "error": format!("model '{}' not found", body["model"].as_str().unwrap()) })),
            "/api/show" => Response::json(200, json!({ "parameters": parameters, "model_info": { "granite.context_length": 32768 } })),
            _ if body["options"]["num_ctx"].as_u64() < Some(tokens) => Response::json(400, json!({ "error": "the input length exceeds the context length" })),
            _ => Response::new(200, "application/x-ndjson")
                .bytes(line(json!({ "message": { "content": "Hi" }, "done": false })))
                .bytes(line(json!({ "done": true, "done_reason": "stop", "prompt_eval_count": tokens, "eval_count": 1 }))),
        }
    })
}

fn asking(server: &Server, frontmatter: &str, bytes: usize) -> Sandbox {
    let sandbox = Sandbox::default().agent("main", frontmatter).env("LLM_DO_MODEL", "ollama:small");
    sandbox
        .env("OLLAMA_BASE_URL", &format!("{}/v1", server.url()))
        .file("long.txt", "word ".repeat(bytes / 5))
}

#[test]
fn the_window_grows_to_fit_the_prompt_and_nothing_may_be_cut() {
    for (parameters, frontmatter, bytes, windows, code) in [
        ("", "", 10, json!([8192]), 0),
        ("", "", 17_000, json!([8192, 16384]), 0),
        ("", "", 70_000, json!([32768]), 1),
        ("num_ctx   2048", "", 5000, json!([2048]), 1),
        ("num_ctx   2048", "context_window: 4000", 5000, json!([4000]), 0),
    ] {
        let server = ollama(parameters);
        let run = asking(&server, frontmatter, bytes).json(&["-a", "long.txt"]).exits(code);
        assert_eq!(run.last()["error"]["code"] == "context_overflow", code == 1);
        let chats: Vec<_> =
            server.requests().into_iter().filter(|request| request.path == "/api/chat").collect();
        assert_eq!(
            chats.iter().map(|chat| chat.body["options"]["num_ctx"].clone()).collect::<Value>(),
            windows
        );
        assert!(
            chats.iter().all(|chat| chat.body["truncate"] == false && chat.body["shift"] == false)
        );
    }
}

#[test]
fn a_model_that_ollama_lacks_names_the_command_that_gets_it() {
    asking(&ollama(""), "", 0).json(&["-m", "ollama:big"]).fails(1, &["`ollama pull big`"]);
}

#[test]
fn another_server_gets_chat_completions_and_its_answer_to_a_cut_prompt_is_refused() {
    let server = Server::start(|request| match request.path.as_str() {
        "/v1/chat/completions" => {
            chat::events([chat::content("Hi"), chat::finish("stop"), chat::usage(4096, 1)])
        }
        _ => Response::new(404, "text/plain").bytes("Not found"),
    });
    let run = asking(&server, "", 20_000).json(&["-a", "long.txt"]);
    assert_eq!((run.answer(), run.events("warning").len()), ("Hi", 0));

    let sandbox = asking(&server, "", 60_000);
    sandbox.json(&["-a", "long.txt"]).fails(1, &["may have cut the prompt", "`context_window`"]);
    sandbox.resume("last", &[]).fails(1, &["may have cut the prompt"]);

    // The prompt fits the window that the user vouches for, so it is the count that is wrong.
    let run = asking(&server, "context_window: 64000", 60_000).json(&["-a", "long.txt"]);
    assert_eq!((run.answer(), run.events("warning").len()), ("Hi", 1));
}
