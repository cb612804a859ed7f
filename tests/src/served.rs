//! `llm-do serve` in a sandbox, and the least of an HTTP client.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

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
        self.request(if body.is_empty() { "GET" } else { "POST" }, path, "", body)
    }

    /// Each of `more_headers` ends in a line break.
    pub fn request(&self, method: &str, path: &str, more_headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let length = body.len();
        let headers = format!(
            "{more_headers}host: localhost\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {length}"
        );
        stream
            .write_all(format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream
    }

    /// The status and the body of the reply to `POST /v1/responses`.
    pub fn post(&self, body: Value) -> (u16, Value) {
        json_reply(self.send("/v1/responses", &body.to_string()))
    }

    /// The response to a request that succeeds.
    #[track_caller]
    pub fn respond(&self, body: Value) -> Value {
        let (status, response) = self.post(body);
        assert_eq!(status, 200, "{response}");
        response
    }

    /// See [`Running::mib`].
    pub fn mib(&self, field: &str) -> f64 {
        self.process.mib(field)
    }
}

pub fn json_reply(mut stream: TcpStream) -> (u16, Value) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

/// The text of a response's last message.
pub fn output_text(response: &Value) -> &str {
    let last = response["output"].as_array().and_then(|items| items.last());
    last.and_then(|item| item["content"][0]["text"].as_str())
        .unwrap_or_else(|| panic!("{response}"))
}

/// The body of the reply, still in its chunks if it has any.
pub fn reply(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text.split_once("\r\n\r\n").unwrap().1.to_owned()
}
