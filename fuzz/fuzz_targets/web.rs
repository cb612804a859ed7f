//! The web display's routes. The first line is a path, in which `RUN` stands for a stored run, and the rest is a body to
//! post. A chat's answer is its message, so this covers Markdown too. No reply may be a 500.

#![no_main]

use std::sync::LazyLock;

use llm_do_fuzz::{TOKIO, scripted};
use llm_do_host::{Host, MemoryLog, RunSpec, Runs};
use llm_do_project::RuntimeEvent;
use llm_do_ui_web::{Serving, WebDisplay};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

struct Site {
    host: Host,
    address: String,
    headers: String,
    _serving: Serving,
}

async fn ask(address: &str, path: &str, headers: &str, body: &[u8]) -> String {
    let (method, length) = (if body.is_empty() { "GET" } else { "POST" }, body.len());
    let head = format!(
        "{method} {path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n{headers}\r\n"
    );
    let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), Vec::new());
    stream.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
    // A refusal may close the connection before the body has been read.
    let _ = stream.read_to_end(&mut reply).await;
    String::from_utf8_lossy(&reply).into()
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    TOKIO.block_on(async {
        let log = MemoryLog::new();
        let host = Host::new(scripted(serde_json::json!([{ "text": "$input" }])).load().unwrap())
            .with_log(log.clone());
        let mut display = WebDisplay::new(Runs::new(log));
        display.project = Some((host.clone(), Default::default()));
        let serving = display.listen(0).await.unwrap();
        let (address, token) =
            serving.address().trim_start_matches("http://").split_once("/?token=").unwrap();
        let first = ask(address, &format!("/?token={token}"), "", b"").await;
        let cookie =
            first.split("set-cookie: ").nth(1).and_then(|rest| rest.split(';').next()).unwrap();
        Site {
            host,
            address: address.into(),
            headers: format!("cookie: {cookie}\r\nx-llm-do-token: {token}\r\n"),
            _serving: serving,
        }
    })
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (Site { host, address, headers, .. }, (path, body)) =
        (&*SITE, text.split_once('\n').unwrap_or((text, "")));
    TOKIO.block_on(async {
        let (handle, run) = host.start(RunSpec::from(text), |_: &RuntimeEvent| {}).await.unwrap();
        let _ = run.await;
        let id = handle.id().as_str();
        let path: String = path.replace("RUN", id).chars().filter(char::is_ascii_graphic).collect();
        for (path, body) in [
            (format!("/{path}"), body.replace("RUN", id)),
            (format!("/api/chats/{id}"), String::new()),
        ] {
            let reply = ask(address, &path, headers, body.as_bytes()).await;
            assert!(!reply.starts_with("HTTP/1.1 500"), "{reply}");
        }
        let log = host.runs().unwrap().log();
        for run in log.list(&Default::default()).await.unwrap().runs {
            let _ = log.remove(&[run.header.run_id]).await;
        }
    });
});
