//! Decides who may use the server. A page in a browser can send requests to a local port, and by
//! DNS rebinding even read the replies.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header, uri::Authority};
use llm_do_project::runtime::network::is_loopback;
use subtle::ConstantTimeEq;

use crate::error::ApiError;

#[derive(Clone, Default)]
pub(crate) struct Guard {
    pub(crate) key: Option<String>,
    /// The web pages and apps that may call. They need the key too.
    pub(crate) origins: Vec<String>,
}

pub(crate) fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Guard {
    /// The headers that let the request's page read the reply, if its origin is allowed.
    pub(crate) fn cors(&self, headers: &HeaderMap) -> Option<HeaderMap> {
        let origin = headers.get(header::ORIGIN)?;
        self.origins.iter().find(|allowed| {
            // A browser leaves out the usual port.
            let (allowed, port) = (
                allowed.trim_end_matches('/'),
                if allowed.starts_with("https") { ":443" } else { ":80" },
            );
            allowed.trim_end_matches(port).as_bytes().eq_ignore_ascii_case(origin.as_bytes())
        })?;
        let fixed = [
            (header::VARY, "origin"),
            (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, "mcp-session-id, retry-after, x-should-retry"),
            (header::ACCESS_CONTROL_MAX_AGE, "600"),
        ];
        let mut reply: HeaderMap = fixed
            .into_iter()
            .map(|(name, value)| (name, HeaderValue::from_static(value)))
            .collect();
        reply.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        reply.extend(
            headers
                .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
                .map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())),
        );
        Some(reply)
    }

    pub(crate) fn check(&self, headers: &HeaderMap, is_health: bool) -> Result<(), ApiError> {
        let host = text(headers, header::HOST);
        let is_local = host.parse::<Authority>().is_ok_and(|host| is_loopback(host.host()));
        // Some clients give the server's own address. No page has that origin, since the server has no pages.
        let is_own =
            is_local && text(headers, header::ORIGIN).strip_prefix("http://") == Some(host);
        if headers.contains_key(header::ORIGIN) && !is_own && self.cors(headers).is_none() {
            return Err(ApiError::new(
                403,
                "forbidden_origin",
                "requests from web pages are refused; call from a server, or start this one with --allow-origin",
            ));
        }
        let Some(key) = &self.key else {
            let refusal =
                "without LLM_DO_SERVE_KEY, the `Host` must be localhost or a loopback address";
            return if is_local {
                Ok(())
            } else {
                Err(ApiError::new(403, "forbidden_host", refusal))
            };
        };
        let (scheme, given) =
            text(headers, header::AUTHORIZATION).split_once(' ').unwrap_or_default();
        // Compare digests, so that the time taken does not reveal the key or its length.
        let [given, key] =
            [given.trim(), key].map(|text| llm_do_project::journal::digest(text.as_bytes()));
        if is_health
            || (scheme.eq_ignore_ascii_case("bearer")
                && bool::from(given.as_bytes().ct_eq(key.as_bytes())))
        {
            Ok(())
        } else {
            Err(ApiError::new(
                401,
                "invalid_api_key",
                "send the server's LLM_DO_SERVE_KEY as a bearer token",
            ))
        }
    }
}
