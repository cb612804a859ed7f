//! `llm-do models`.

use llm_do_tests::{
    chat,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::{Value, json};

use crate::ollama::ollama;

fn with_ollama(server: &Server) -> Sandbox {
    // With no PATH, no `aws` or `gcloud` of this machine's is found.
    Sandbox::default().env("OLLAMA_BASE_URL", &server.url()).env("PATH", "")
}

/// Each line with single spaces between its cells.
fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_list_has_each_provider_and_the_models_of_those_that_are_set_up() {
    let (server, lab) = (
        ollama(""),
        Server::start(|_| {
            Response::json(200, json!({ "data": [{ "id": "a\u{1b}[2Jb", "max_model_len": 900 }] }))
        }),
    );
    let sandbox = with_ollama(&server).env("ANTHROPIC_API_KEY", "a").agent("main", "");
    let sandbox = sandbox.project(json!({ "providers": { "lab": { "base_url": lab.url() } } }));
    let listed = sandbox.llm_do(&["models"]).exits(0).stdout;
    for line in [
        "anthropic yes",
        "groq no the environment variable GROQ_API_KEY is not set",
        "anthropic:claude-opus-5-6 1000000 4.00 20.00",
        "ollama:small 32768 - -",
        "Default model: local",
    ] {
        assert!(lines(&listed).iter().any(|found| found == line), "{line}\n{listed}");
    }
    assert!(!listed.contains("groq:") && lab.requests().is_empty());
    assert!(sandbox.llm_do(&["models", "list", "groq"]).exits(0).stdout.contains("groq:"));
    sandbox.llm_do(&["models", "list", "grog"]).exits(2).says("groq");

    let listed = sandbox.llm_do(&["models", "--project", "."]).exits(0).stdout;
    assert!(listed.contains("lab:a") && !listed.contains('\u{1b}'));
    let listed: Value = serde_json::from_str(
        &sandbox.llm_do(&["models", "list", "lab", "--project", ".", "--json"]).exits(0).stdout,
    )
    .unwrap();
    assert_eq!(
        listed["providers"][0]["models"],
        json!([{ "id": "lab:a\u{1b}[2Jb", "context_window": 900, "price": null }])
    );
}

#[test]
fn each_check_of_a_model_can_pass_and_can_fail() {
    let names = ["text", "streaming", "tool call", "second turn", "schema"];
    for faulty in 0..=names.len() {
        let server = chat::server(move |request| {
            let messages = request.body["messages"].as_array().unwrap();
            let last = messages.last().unwrap()["content"].as_str().unwrap();
            let (check, reply) = match last {
                _ if last.contains("France") => (0, chat::text("Paris")),
                _ if last.contains("Count") => (1, chat::text("1, 2, 3")),
                _ if last.contains("Atlas") => {
                    (2, chat::calls(&[("get_door_code", json!({ "room": "Atlas" }))]))
                }
                _ if last.contains("door code") => (2, chat::text(last)),
                _ if last.contains("river") => (3, chat::text("The Tagus")),
                _ if messages[0].to_string().contains("Portugal") => (3, chat::text("Lisbon")),
                _ => (4, chat::text(r#"{"city": "Lisbon", "year": 1998}"#)),
            };
            if check == faulty { chat::text("No") } else { reply }
        });
        let table = Sandbox::served("", &server)
            .llm_do(&["models", "test", "openai-chat:mock"])
            .exits(i32::from(faulty < names.len()))
            .stdout;
        assert_eq!(table.lines().count(), names.len());
        for (check, line) in lines(&table).iter().enumerate() {
            assert!(
                line.starts_with(&format!(
                    "{} {} ",
                    names[check],
                    if check == faulty { "FAILED" } else { "ok" }
                )),
                "{table}"
            );
        }
    }
    Sandbox::default().llm_do(&["models", "test", "groq:llama"]).exits(2).says("GROQ_API_KEY");
}
