//! A real model behind the real llama.cpp and Ollama. `scripts/test-real` installs them and runs these.

use std::{
    fs::File,
    io::Read,
    net::{TcpListener, TcpStream},
    path::PathBuf,
};

use llm_do_tests::{
    process::{Running, Signal, eventually},
    protocol::JsonRun,
    sandbox::{Sandbox, binary, repository},
};
use serde_json::{Value, json};

/// The window that both servers have, unless a request sets another.
const WINDOW: &str = "2048";

fn tool(path: &str) -> PathBuf {
    let path = binary().parent().unwrap().with_file_name("tools").join(path);
    assert!(path.exists(), "{} is missing; scripts/test-real installs it", path.display());
    path
}

fn gguf() -> String {
    tool("models/granite-4.0-350m-Q8_0.gguf").to_str().unwrap().into()
}

/// The model calls tools only when it is asked in the words that it was trained on. So each `@name@`
/// in our template becomes the text of that variable in the Jinja template in the model's header.
fn ollama_template() -> String {
    let mut header = Vec::new();
    File::open(gguf()).unwrap().take(16 << 20).read_to_end(&mut header).unwrap();
    let header = String::from_utf8_lossy(&header);
    let wording = |name| {
        let (_, rest) = header.split_once(&format!("set {name} = '")).unwrap();
        rest.split_once('\'').unwrap().0.replace("\\n", "\n").replace("\\\"", "\"")
    };
    let template = std::fs::read_to_string(repository().join("tests/data/granite.gotmpl")).unwrap();
    let parts = template.trim_end().split('@').enumerate();
    parts.map(|(at, part)| if at % 2 == 1 { wording(part) } else { part.to_owned() }).collect()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Asked to end, not killed, so that Ollama ends the process that holds its model.
struct RealServer(Option<Running>);

impl Drop for RealServer {
    fn drop(&mut self) {
        let server = self.0.take().unwrap();
        server.signal(Signal::TERM);
        server.finish();
    }
}

/// A sandbox with a provider for each dialect of the server at `url`, named after the dialect.
fn dialects_of(url: &str) -> Sandbox {
    let provider = |api, route| json!({ "api": api, "base_url": format!("{url}{route}") });
    let providers = json!({ "chat": provider("chat", "/v1"), "responses": provider("responses", "/v1"), "messages": provider("anthropic", "") });
    Sandbox::default()
        .file("../config.json", json!({ "providers": providers }).to_string())
        .env("LLM_DO_CONFIG", "../config.json")
        .env("OLLAMA_BASE_URL", &format!("{url}/v1"))
        .file("notes.txt", "Buy milk. The door code is 7291.\n")
        .file("tools.agent", "---\ntemperature: 0\ntools: [read_file]\n---\n")
        .file("plain.agent", "---\ntemperature: 0\nmax_output_tokens: 40\n---\n")
        .file("city.agent", "---\ntemperature: 0\noutput_schema: {type: object, properties: {city: {type: string}}, required: [city]}\n---\n")
}

fn ask(sandbox: &Sandbox, model: &str, agent: &str, prompt: &str) -> JsonRun {
    JsonRun::checked(sandbox.llm_do(&["run", agent, prompt, "-m", model, "--display", "json"]))
}

/// A tool call, a second turn, a schema, and the table of `llm-do models test`.
fn exercise(sandbox: &Sandbox, model: &str) {
    println!("\n{model}");
    let run =
        ask(sandbox, model, "tools.agent", "Read the file notes.txt and tell me the door code.");
    assert_eq!(run.each("tool_call", "tool"), json!(["read_file"]), "{}", run.last());
    assert!(run.answer().contains("7291"), "{}", run.answer());
    let run = sandbox.resume("last", &["Which file did you read?"]);
    assert!(
        run.answer().contains("notes.txt") && !run.answer().contains("7291"),
        "{}",
        run.answer()
    );
    let run = ask(sandbox, model, "city.agent", "The fair opened in Lisbon. Name its city.");
    assert_eq!(serde_json::from_str::<Value>(run.answer()).unwrap()["city"], "Lisbon");
    print!("{}", sandbox.llm_do(&["models", "test", model]).exits(0).stdout);
}

/// The task is at the start, where Ollama cuts, and the prompt is well over twice the window.
fn overlong(sandbox: &Sandbox, model: &str) -> JsonRun {
    let filler = "The weather was mild and nothing happened. ".repeat(560);
    ask(
        sandbox,
        model,
        "plain.agent",
        &format!("The name of our ship is Pelican.\n\n{filler}\n\nWhat is the name of our ship?"),
    )
}

#[test]
#[ignore = "scripts/test-real runs it"]
fn llama_cpp() {
    let (home, port) = (Sandbox::default(), free_port());
    let args = [
        "-m",
        &gguf(),
        "--jinja",
        "--offline",
        "-c",
        WINDOW,
        "-np",
        "1",
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
    ];
    let server =
        RealServer(Some(Running::start(&mut home.program(tool("peers/bin/llama-server"), &args))));
    server.0.as_ref().unwrap().wait_for("server is listening");
    let sandbox = dialects_of(&format!("http://127.0.0.1:{port}"));
    // It lacks Ollama's own routes, so `ollama:` is Chat Completions.
    for model in ["chat:granite", "responses:granite", "messages:granite", "ollama:granite"] {
        exercise(&sandbox, model);
        assert_eq!(overlong(&sandbox, model).exits(1).last()["error"]["code"], "context_overflow");
    }
}

#[test]
#[ignore = "scripts/test-real runs it"]
fn ollama() {
    let (program, port) = (tool("ollama/bin/ollama"), free_port());
    let home = Sandbox::default()
        .env("OLLAMA_HOST", &format!("127.0.0.1:{port}"))
        .env("OLLAMA_NO_CLOUD", "1")
        .env("OLLAMA_CONTEXT_LENGTH", WINDOW)
        .file("../home/.keep", "")
        .file(
            "Modelfile",
            format!("FROM {}\nTEMPLATE \"\"\"{}\"\"\"\n", gguf(), ollama_template()),
        );
    let _server = RealServer(Some(Running::start(&mut home.program(&program, &["serve"]))));
    eventually(|| TcpStream::connect(("127.0.0.1", port)).ok()).expect("Ollama does not listen");
    Running::start(&mut home.program(&program, &["create", "granite"])).finish().exits(0);

    let sandbox = dialects_of(&format!("http://127.0.0.1:{port}"));
    assert!(
        sandbox
            .llm_do(&["models", "list", "ollama"])
            .exits(0)
            .stdout
            .contains("ollama:granite:latest")
    );
    exercise(&sandbox, "ollama:granite");
    let run = overlong(&sandbox, "ollama:granite");
    assert!(
        run.answer().contains("Pelican") && run.events("warning").is_empty(),
        "{}",
        run.answer()
    );
    let read = run.each("usage", "input_tokens")[0].as_u64().unwrap();
    assert!(read > 2 * WINDOW.parse::<u64>().unwrap(), "it read only {read} tokens");
    // Through these the window cannot be set, so the cut can only be noticed.
    for model in ["chat:granite", "responses:granite", "messages:granite"] {
        exercise(&sandbox, model);
        overlong(&sandbox, model).fails(1, &["may have cut the prompt"]);
    }
}
