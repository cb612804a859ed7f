//! `llm-do serve` in a sandbox, and the least of an HTTP client.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::{process::Running, sandbox::Sandbox};

pub struct Served {
    pub process: Running,
    pub port: u16,
}

impl Served {
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let process =
            Running::start(&mut sandbox.command(&[&["serve", "--port", "0"], args].concat()));
        let output = process.wait_for("/v1\n").output();
        let port = output.rsplit_once(':').unwrap().1.trim_end_matches("/v1\n").parse().unwrap();
        Self { process, port }
    }

    /// Sends a request. With a body, it is a POST.
    pub fn send(&self, path: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let (method, length) = (if body.is_empty() { "GET" } else { "POST" }, body.len());
        let headers = format!(
            "host: localhost\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {length}"
        );
        stream
            .write_all(format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream
    }
}

/// The body of the reply, still in its chunks if it has any.
pub fn reply(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text.split_once("\r\n\r\n").unwrap().1.to_owned()
}
