//! Google's Application Default Credentials.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use aws_lc_rs::{rand::SystemRandom, signature};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use llm_do_runtime::{async_trait, environment::Environment};
use rustls_pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};

use super::{Command, Credential, Credentials, Fetched, Issuer, KeyHeader, fetch_text, post_form};
use crate::json::text_of;

pub(crate) const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// Reads the credentials file that `FILE_VARIABLE` names, or else the one that
/// `gcloud auth application-default login` wrote. Returns null if there is neither.
pub(crate) fn read_file(environment: &Environment) -> Result<Value, String> {
    let path = match environment.variable(FILE_VARIABLE) {
        Some(path) => environment.resolve(path.as_ref()),
        None => {
            let on_windows = || {
                Some(
                    PathBuf::from(environment.variable("APPDATA").filter(|_| cfg!(windows))?)
                        .join("gcloud"),
                )
            };
            let folder =
                environment.variable("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(on_windows);
            let folder = folder.unwrap_or_else(|| environment.expand_home("~/.config/gcloud"));
            match folder.join("application_default_credentials.json") {
                path if path.exists() => path,
                _ => return Ok(Value::Null),
            }
        }
    };
    let unreadable =
        |cause: String| format!("cannot read Google's credentials in {}: {cause}", path.display());
    let text = std::fs::read(&path).map_err(|error| unreadable(error.to_string()))?;
    serde_json::from_slice(&text).map_err(|error| unreadable(error.to_string()))
}

/// Chooses the source of credentials that this machine has, without contacting a server.
pub(crate) fn find(environment: &Environment, file: Value) -> Option<Credentials> {
    const SOURCE: &str = "Google's Application Default Credentials";
    let issuer = match (text_of(&file["type"]), environment.variable("GCE_METADATA_HOST")) {
        ("authorized_user", _) => Google::User(file),
        ("service_account", _) => Google::ServiceAccount(file),
        ("", Some(host)) => Google::Metadata(host),
        // Google's command line tool knows every other kind.
        _ => {
            let words = ["gcloud", "auth", "application-default", "print-access-token"];
            return Some(Credentials::renewed(
                Command::installed(&words, environment)?,
                KeyHeader::Bearer,
                SOURCE,
            ));
        }
    };
    Some(Credentials::renewed(issuer, KeyHeader::Bearer, SOURCE))
}

enum Google {
    User(Value),
    ServiceAccount(Value),
    Metadata(String),
}

fn token_url(file: &Value) -> &str {
    file["token_uri"].as_str().unwrap_or(TOKEN_URL)
}

/// The signed JSON Web Token with which a service account asks for an access token.
fn assertion(account: &Value) -> Option<String> {
    let der =
        PrivatePkcs8KeyDer::from_pem_slice(text_of(&account["private_key"]).as_bytes()).ok()?;
    let key = signature::RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()?;
    let now = jiff::Timestamp::now().as_second();
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": account["private_key_id"] });
    let claims = json!({ "iss": account["client_email"], "scope": SCOPE, "aud": TOKEN_URL, "iat": now, "exp": now + 3600 });
    let signed =
        [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .ok()?;
    Some(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

#[async_trait]
impl Issuer for Google {
    async fn fetch(&self) -> Result<Fetched, String> {
        let answer = match self {
            Self::User(file) => {
                let [id, secret, token] = ["client_id", "client_secret", "refresh_token"]
                    .map(|key| (key, text_of(&file[key])));
                let answer = post_form(
                    token_url(file),
                    &[("grant_type", "refresh_token"), id, secret, token],
                )
                .await;
                answer.map_err(|cause| {
                    format!("{cause}; run `gcloud auth application-default login`")
                })?
            }
            Self::ServiceAccount(file) => {
                let assertion =
                    assertion(file).ok_or("the file's `private_key` is not an RSA key")?;
                let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
                post_form(token_url(file), &[grant, ("assertion", &assertion)]).await?
            }
            Self::Metadata(host) => {
                let url = format!(
                    "http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
                );
                let answer = fetch_text(&url, |client, url| {
                    client.get(url).header("metadata-flavor", "Google")
                })
                .await?;
                serde_json::from_str(&answer).unwrap_or_default()
            }
        };
        let token = answer["access_token"].as_str().ok_or("the answer has no `access_token`")?;
        let life = answer["expires_in"].as_u64().map(Duration::from_secs);
        Ok((
            Credential::Token(token.into()),
            life.and_then(|life| SystemTime::now().checked_add(life)),
        ))
    }
}
