//! The loopback listener that the browser is redirected to after a login.

use std::{io, net::Ipv4Addr};

use futures_util::{StreamExt, stream::FuturesUnordered};
use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

const MAX_REQUEST_BYTES: u64 = 64 << 10;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: String,
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl Callback {
    pub(super) async fn listen(port: Option<u16>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await?;
        // A client with a fixed port has been registered under `localhost`, as other MCP clients
        // spell it.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        Ok(Self {
            url: format!("http://{host}:{}/callback", listener.local_addr()?.port()),
            listener,
        })
    }

    /// Waits for the redirect that carries this `state`, and returns its URL. Browsers also open
    /// connections that they never use.
    pub(super) async fn wait(&self, state: &str) -> io::Result<Url> {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => visits.push(self.serve(accepted?.0, state)),
                Some(visit) = visits.next() => {
                    if let Some(url) = visit {
                        return Ok(url);
                    }
                }
            }
        }
    }

    async fn serve(&self, mut stream: TcpStream, state: &str) -> Option<Url> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
        let first = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = Url::parse(&self.url).ok()?.join(first.split(' ').nth(1)?).ok();
        let url = url.filter(|url| parameter(url, "state").as_deref() == Some(state));
        let (status, text) = match url {
            Some(_) => {
                ("200 OK", "llm-do has the answer. Close this tab, and go back to the terminal.")
            }
            None => ("404 Not Found", "This is not the login that llm-do waits for."),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close",
            text.len()
        );
        // The login is good even if the browser has gone.
        let _ = stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await;
        url
    }
}
