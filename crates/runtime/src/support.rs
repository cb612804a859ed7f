//! What several of llm-do's own crates must do alike. It is no part of the promised API.

use std::{any::Any, error::Error, net::IpAddr, time::Duration};

use crate::events::RunId;
pub use crate::{
    environment::{Environment, IN_RUN_VARIABLE},
    schema::{SchemaError, check_schema},
};

/// [`Environment::variable`], of this process.
pub fn variable(name: &str) -> Option<String> {
    Environment::default().variable(name)
}

/// Whether the host of a URL is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// The fix for a fault that [`is_untrusted_certificate`].
pub const CERTIFICATE_HINT: &str = "if your organisation's own authority signed its certificate, \
    set SSL_CERT_FILE to a PEM file that has that authority's certificate";

/// Whether a connection's [`root_cause`] is that no known authority signed the server's certificate.
pub fn is_untrusted_certificate(cause: &str) -> bool {
    let signs = ["UnknownIssuer", "CaUsedAsEndEntity", "not trusted"];
    cause.contains("certificate") && signs.iter().any(|sign| cause.contains(sign))
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Runs code that was plugged into the runtime, and turns its panic into that panic's message.
pub(crate) async fn contain<T>(work: impl Future<Output = T>) -> Result<T, String> {
    use futures_util::FutureExt;
    std::panic::AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| describe(&*panic))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}

/// An id that no other run has.
pub fn new_run_id() -> RunId {
    uuid::Uuid::new_v4().simple().to_string().as_str().into()
}
