//! What every HTTP client in llm-do needs to know of a host and of a failed connection.

use std::{error::Error, net::IpAddr};

/// Whether the host of a URL is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// The advice to add to an error for which [`is_untrusted_certificate`] is true.
pub const CERTIFICATE_HINT: &str = "if your organisation's own authority signed its certificate, \
    set SSL_CERT_FILE to a PEM file that has that authority's certificate";

/// Whether a connection's [`root_cause`] is that no known authority signed the server's certificate.
pub fn is_untrusted_certificate(cause: &str) -> bool {
    let signs = ["UnknownIssuer", "CaUsedAsEndEntity", "not trusted"];
    cause.contains("certificate") && signs.iter().any(|sign| cause.contains(sign))
}
