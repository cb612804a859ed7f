//! The bodies of the server's two routes that run an agent. Each must get an answer, and never a 500.

#![no_main]

use std::{future::pending, net::SocketAddr, sync::LazyLock};

use llm_do_fuzz::{TOKIO, scripted};
use llm_do_server::Server;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

static ADDRESS: LazyLock<SocketAddr> = LazyLock::new(|| {
    let replies = serde_json::json!([{ "input": "call", "turn": 1, "calls": [{ "tool": "f" }] }, { "text": "$input" }]);
    let listener = TOKIO.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    TOKIO.spawn(Server::new(scripted(replies).load().unwrap()).serve(
        listener,
        pending::<()>(),
        pending::<()>(),
    ));
    address
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for route in ["responses", "chat/completions"] {
        let headers = format!(
            "host: localhost\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        let (address, mut reply) = (*ADDRESS, Vec::new());
        TOKIO.block_on(async {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream
                .write_all(
                    &[format!("POST /v1/{route} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes(), body]
                        .concat(),
                )
                .await
                .unwrap();
            stream.read_to_end(&mut reply).await.unwrap();
        });
        assert!(
            reply.starts_with(b"HTTP/1.1 ") && !reply.starts_with(b"HTTP/1.1 500"),
            "{}",
            String::from_utf8_lossy(&reply)
        );
    }
});
