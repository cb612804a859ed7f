//! The bounds on what tools and MCP servers do over HTTP: no redirects, and no body without end.

use std::{error::Error, net::IpAddr};

use llm_do_runtime::{
    ToolError,
    network::{is_loopback, root_cause},
};
use reqwest::{Client, ClientBuilder, Response, Url, redirect};

/// The largest body that is read.
pub const MAX_BODY_BYTES: usize = 8 << 20;

/// A client that follows no redirects, since one could send a key elsewhere or bypass a check.
pub fn client() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("llm-do/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
}

/// A [`client`] for one service. Plain HTTP loads no certificates, and loopback uses no proxy.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = if url.scheme() == "http" { client().tls_certs_only([]) } else { client() };
    if url.host_str().is_some_and(is_loopback) { builder.no_proxy() } else { builder }
}

/// The URL's host, if that is an address. Parsing has already turned forms such as `0x7f.1` into the usual one.
pub fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// The whole body, unless it is over [`MAX_BODY_BYTES`].
pub async fn body(mut response: Response) -> Result<Vec<u8>, ToolError> {
    let too_large =
        || ToolError::new(format!("it is over the limit of {} MiB", MAX_BODY_BYTES >> 20));
    let mut bytes = Vec::new();
    while let Some(chunk) =
        response.chunk().await.map_err(|error| ToolError::new(root_cause(&error)))?
    {
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The error, and its root cause if it does not tell that itself.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let (text, cause) = (error.to_string(), root_cause(error));
    if text.contains(&cause) { text } else { format!("{text}: {cause}") }
}
