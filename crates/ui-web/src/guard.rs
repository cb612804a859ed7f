//! Decides who may use the display. The page can approve a shell command, and any web page or local
//! program can send requests to its port.
//!
//! The printed address holds a token. Opening it sets a cookie, without which every route is refused. A browser
//! also sends that cookie to every other port of this machine, so the cookie is a different value, and
//! is enough only for the page's own files and for images. All else needs the token too, in a header. The page keeps the
//! token in the browser's storage, which other ports cannot read.

use std::{io, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use llm_do_host::project::runtime::network::is_loopback;
use subtle::ConstantTimeEq;

use crate::site::Site;

const TOKEN_HEADER: &str = "x-llm-do-token";
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];
const NO_TOKEN: &str = "Open the whole address that llm-do printed, with its token. It changes each time llm-do starts.";

pub(crate) struct Guard {
    pub(crate) token: String,
    /// `name=value`. The name has the port, so that two displays do not replace each other's cookie.
    cookie: String,
}

fn random_text() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn values<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
}

impl Guard {
    pub(crate) fn new(port: u16) -> io::Result<Self> {
        Ok(Self { token: random_text()?, cookie: format!("llm_do_{port}={}", random_text()?) })
    }

    /// Checks a request. Returns whether to set the cookie, or why the request is refused.
    fn check(&self, request: &Request) -> Result<bool, (StatusCode, &'static str)> {
        let headers = request.headers();
        let text = |name| {
            headers
                .get(name)
                .and_then(|value: &HeaderValue| value.to_str().ok())
                .unwrap_or_default()
        };
        // Require a loopback host name, to prevent DNS rebinding.
        if !text("host").parse::<Authority>().is_ok_and(|host| is_loopback(host.host())) {
            return Err((
                StatusCode::FORBIDDEN,
                "The Host must be localhost or a loopback address.",
            ));
        }
        if headers.contains_key(header::ORIGIN)
            && text("origin").strip_prefix("http://") != Some(text("host"))
        {
            return Err((StatusCode::FORBIDDEN, "Requests from other web pages are refused."));
        }
        let needs_token =
            request.method() != Method::GET || request.uri().path().starts_with("/api/");
        let mut fields = request.uri().query().unwrap_or_default().split('&');
        if !needs_token
            && fields.any(|field| {
                field.strip_prefix("token=").is_some_and(|given| is_same(given, &self.token))
            })
        {
            return Ok(true);
        }
        // Other programs on this machine set cookies too, and theirs need not be text.
        let mut cookies =
            values(headers, "cookie").flat_map(|line| line.split(|&byte| byte == b';'));
        if !cookies.any(|cookie| cookie.trim_ascii().ct_eq(self.cookie.as_bytes()).into()) {
            return Err((StatusCode::UNAUTHORIZED, NO_TOKEN));
        }
        if needs_token && !is_same(text(TOKEN_HEADER), &self.token) {
            return Err((StatusCode::FORBIDDEN, NO_TOKEN));
        }
        Ok(false)
    }
}

/// Middleware for every route.
pub(crate) async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match site.guard.check(&request) {
        Err(refusal) => refusal.into_response(),
        Ok(is_first_visit) => {
            site.visits.send_modify(|visits| visits.has_opened = true);
            // Use `SameSite=Lax`. A `Strict` cookie would be withheld after the redirect from a
            // file, and no GET changes anything.
            let cookie = || {
                [(
                    header::SET_COOKIE,
                    format!("{}; Path=/; HttpOnly; SameSite=Lax", site.guard.cookie),
                )]
            };
            (is_first_visit.then(cookie), next.run(request).await).into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
