//! AWS Signature Version 4, for a POST. The tests compare its signatures with botocore's.

use aws_lc_rs::{digest, hmac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(PartialEq)]
pub(crate) struct Signer {
    pub(super) key_id: String,
    pub(super) secret_key: String,
    pub(super) session_token: Option<String>,
    pub(super) region: String,
}

impl Signer {
    /// The headers that sign a POST of `body` to `url`.
    pub(super) fn sign(
        &self,
        url: &Url,
        body: &[u8],
        now: jiff::Timestamp,
    ) -> Vec<(&'static str, String)> {
        let (time, day) =
            (now.strftime("%Y%m%dT%H%M%SZ").to_string(), now.strftime("%Y%m%d").to_string());
        let host = url.host_str().unwrap_or_default();
        let service =
            if host.starts_with("bedrock-mantle.") { "bedrock-mantle" } else { "bedrock" };
        let host = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        // Sorted by name, as the signature requires.
        let mut headers = vec![("host", host), ("x-amz-date", time.clone())];
        headers.extend(self.session_token.clone().map(|token| ("x-amz-security-token", token)));
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let request =
            ["POST", &canonical_path(url), &canonical_query(url), &lines, &names, &sha256(body)]
                .join("\n");

        let scope = [&day, &self.region, service, "aws4_request"];
        let to_sign = [ALGORITHM, &time, &scope.join("/"), &sha256(request.as_bytes())].join("\n");
        let secret = format!("AWS4{}", self.secret_key).into_bytes();
        let signature = scope.into_iter().chain([to_sign.as_str()]).fold(secret, |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
        let (key_id, scope, signature) = (&self.key_id, scope.join("/"), hex::encode(signature));
        // The HTTP client writes the host itself.
        headers[0] = (
            "authorization",
            format!(
                "{ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={names}, Signature={signature}"
            ),
        );
        headers
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The path is already percent-encoded, and Signature Version 4 requires encoding it again.
fn canonical_path(url: &Url) -> String {
    url.path().split('/').map(escaped).collect::<Vec<_>>().join("/")
}

fn canonical_query(url: &Url) -> String {
    let mut pairs: Vec<_> =
        url.query_pairs().map(|(key, value)| (escaped(&key), escaped(&value))).collect();
    pairs.sort();
    pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("&")
}
