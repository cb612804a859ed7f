//! Helpers that several of llm-do's own crates share. They are not part of the stable API.

use std::{any::Any, borrow::Cow, error::Error, net::IpAddr, time::Duration};

use serde_json::Value;

use crate::events::RunId;
pub use crate::{
    agent::{toolset::Equipment, variables::placeholders},
    agent_loop::form::FormReply,
    call::{
        arguments::parameters::{ArgumentRuleError, check_argument_rule},
        path_rules::{DeniedPaths, check_path_pattern},
        rules::{HARMLESS_REDIRECTIONS, assigned_name},
    },
    environment::{Environment, IN_RUN_VARIABLE},
    history::record::OUTCOME_UNKNOWN,
    run::{background::BackgroundReport, budget::Budget, secrets::MASK},
    schema::{Schema, SchemaError, check_schema},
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

/// The advice to add to an error for which [`is_untrusted_certificate`] is true.
pub const CERTIFICATE_HINT: &str = "if your organisation's own authority signed its certificate, \
    set SSL_CERT_FILE to a PEM file that has that authority's certificate";

/// Whether a connection's [`root_cause`] is that no known authority signed the server's certificate.
pub fn is_untrusted_certificate(cause: &str) -> bool {
    let signs = ["UnknownIssuer", "CaUsedAsEndEntity", "not trusted"];
    cause.contains("certificate") && signs.iter().any(|sign| cause.contains(sign))
}

/// Replaces each escaped lone surrogate in `json` with U+FFFD. JavaScript writes those when it cuts
/// a string in the middle of an emoji, and serde_json rejects them.
pub fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(gap) =
        json.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\\'))
    {
        at += gap;
        at += match unit_at(at) {
            Some(0xd800..=0xdbff) if matches!(unit_at(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                mended.to_mut()[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Runs code that was plugged into the runtime, and turns its panic into that panic's message.
pub(crate) fn contain<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    use futures_util::FutureExt;
    // This is not an `async fn`, whose future would be twice the size of `work`.
    std::panic::AssertUnwindSafe(work)
        .catch_unwind()
        .map(|ended| ended.map_err(|panic| describe(&*panic)))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}

/// An id that no other run has.
pub fn new_run_id() -> RunId {
    uuid::Uuid::new_v4().simple().to_string().as_str().into()
}

/// Whether `whole` has every field of `part`, at any depth. A list must have the same items in order.
/// A text in `part` also stands for the number or the boolean that it spells, as a table's cell does.
pub fn is_subset(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, field)| whole.get(key).is_some_and(|own| is_subset(field, own)))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len()
                && part.iter().zip(whole).all(|(item, own)| is_subset(item, own))
        }
        (Value::Number(part), Value::Number(whole)) if part.is_f64() || whole.is_f64() => {
            part.as_f64() == whole.as_f64()
        }
        (Value::String(text), Value::Number(_) | Value::Bool(_)) => {
            serde_json::from_str(&text.to_lowercase())
                .is_ok_and(|spelt: Value| !spelt.is_string() && is_subset(&spelt, whole))
        }
        _ => part == whole,
    }
}
