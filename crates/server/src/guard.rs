//! Who may ask. A page in a browser can send requests to a local port, and by DNS rebinding even read the replies.

use axum::http::{HeaderMap, HeaderName, header, uri::Authority};
use llm_do_project::runtime::support::is_loopback;
use subtle::ConstantTimeEq;

use crate::error::ApiError;

pub(crate) fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) fn check(
    headers: &HeaderMap,
    key: Option<&str>,
    is_health: bool,
) -> Result<(), ApiError> {
    if headers.contains_key(header::ORIGIN) {
        return Err(ApiError::new(
            403,
            "forbidden_origin",
            "requests from web pages are refused; call from a server",
        ));
    }
    let Some(key) = key else {
        let refusal =
            "without LLM_DO_SERVE_KEY, the `Host` must be localhost or a loopback address";
        let host = text(headers, header::HOST).parse::<Authority>();
        return if host.is_ok_and(|host| is_loopback(host.host())) {
            Ok(())
        } else {
            Err(ApiError::new(403, "forbidden_host", refusal))
        };
    };
    let (scheme, given) = text(headers, header::AUTHORIZATION).split_once(' ').unwrap_or_default();
    // Digests, so that not even the key's length shows in the time.
    let [given, key] =
        [given.trim(), key].map(|text| llm_do_project::journal::digest(text.as_bytes()));
    match is_health
        || (scheme.eq_ignore_ascii_case("bearer")
            && bool::from(given.as_bytes().ct_eq(key.as_bytes())))
    {
        true => Ok(()),
        false => Err(ApiError::new(
            401,
            "invalid_api_key",
            "send the server's LLM_DO_SERVE_KEY as a bearer token",
        )),
    }
}
