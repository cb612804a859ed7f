//! The stream decoders of the four dialects, fed by a loopback server.

#![no_main]

use std::sync::{LazyLock, Mutex};

use llm_do_fuzz::{TOKIO, file};
use llm_do_project::{Project, RuntimeEvent};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

const DIALECTS: [&str; 4] = ["chat", "responses", "anthropic", "gemini"];
static BODY: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static PROJECTS: LazyLock<[Project; 4]> = LazyLock::new(|| {
    let listener = TOKIO.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    TOKIO.spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let body = BODY.lock().unwrap().clone();
            let head = format!(
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            let _ = stream.read(&mut vec![0; 1 << 18]).await;
            let _ = stream.write_all(&[head.as_bytes(), &body].concat()).await;
        }
    });
    let providers: Value = DIALECTS
        .iter()
        .map(|api| (format!("own-{api}"), json!({ "api": api, "base_url": url })))
        .collect();
    file("main.agent", "---\n---\n");
    let manifest = json!({ "agent_files": ["main.agent"], "providers": providers, "runtime": { "max_retries": 0, "max_turns": 2 } });
    let path = file("project.json", manifest.to_string());
    DIALECTS.map(|api| Project::builder(&path).model(format!("own-{api}:model")).load().unwrap())
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    *BODY.lock().unwrap() = data.into();
    for project in &*PROJECTS {
        let _ = TOKIO.block_on(project.runtime().run("Go", |_: &RuntimeEvent| {}));
    }
});
