//! Finds AWS credentials in the same places, and in the same order, as the AWS SDKs.

use std::{collections::HashMap, time::SystemTime};

use configparser::ini::Ini;
use llm_do_runtime::{async_trait, environment::Environment};
use serde_json::Value;

use super::{
    Command, Credential, Credentials, Fetched, Issuer, KeyHeader, fetch_text, post_form,
    sigv4::Signer,
};
use crate::KeyCommand;

/// The origin of the ECS credentials endpoint. ECS gives the path in an environment variable.
const ECS_ORIGIN: &str = "http://169.254.170.2";

/// The selected profile's settings, from `~/.aws/config` and `~/.aws/credentials`.
pub(crate) struct Profile {
    name: String,
    keys: HashMap<String, Option<String>>,
}

impl Profile {
    pub(crate) fn read(environment: &Environment) -> Self {
        let name = environment.variable("AWS_PROFILE").unwrap_or("default".into());
        let files = [
            ("AWS_CONFIG_FILE", "~/.aws/config"),
            ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        ];
        let mut keys = HashMap::new();
        for (variable, usual) in files {
            let path =
                environment.expand_home(&environment.variable(variable).unwrap_or(usual.into()));
            let mut parser = Ini::new_cs();
            // A `#` or `;` in the middle of a line is part of its value.
            parser.set_inline_comment_symbols(Some(&[]));
            let mut sections = parser.load(environment.resolve(&path)).unwrap_or_default();
            keys.extend(
                [name.clone(), format!("profile {name}")]
                    .iter()
                    .filter_map(|title| sections.remove(title))
                    .flatten(),
            );
        }
        Self { name, keys }
    }

    pub(crate) fn get(&self, key: &str) -> Option<String> {
        self.keys.get(key).cloned().flatten()
    }

    /// The profile's access keys, unless they are only used to assume a role.
    fn own_keys(&self) -> Option<Value> {
        let [id, secret, token] =
            ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
                .map(|key| self.get(key));
        keys(id, secret, token).filter(|_| self.get("role_arn").is_none())
    }
}

/// Puts access keys into the JSON shape that the other sources return.
fn keys(id: Option<String>, secret: Option<String>, token: Option<String>) -> Option<Value> {
    Some(
        serde_json::json!({ "AccessKeyId": id?, "SecretAccessKey": secret?, "SessionToken": token }),
    )
}

enum Source {
    Variables(Value),
    /// The profile is reread on every fetch, since another program may refresh the file.
    Profile,
    Process(Command),
    WebIdentity {
        role: String,
        token_file: String,
    },
    Container(String),
    Instance(String),
}

struct Aws {
    source: Source,
    region: String,
    environment: Environment,
}

/// Chooses the first source of credentials that this machine has, without contacting a server.
pub(crate) fn find(
    environment: &Environment,
    profile: &Profile,
    region: &str,
) -> Option<Credentials> {
    let (source, words) = choose(environment, profile)?;
    let issuer = Aws { source, region: region.to_owned(), environment: environment.clone() };
    Some(Credentials::renewed(issuer, KeyHeader::Bearer, format!("the AWS credentials {words}")))
}

fn choose(environment: &Environment, profile: &Profile) -> Option<(Source, String)> {
    let variable = |name| environment.variable(name);
    let of_profile = format!("of the profile `{}`", profile.name);
    // The AWS command line tool does single sign-on and roles, and asks EC2 for an instance's role.
    let exported = || {
        let command = Command::installed(&["aws", "configure", "export-credentials"], environment)?;
        Some((Source::Process(command), "from `aws configure export-credentials`".into()))
    };
    if let Some(keys) = keys(
        variable("AWS_ACCESS_KEY_ID"),
        variable("AWS_SECRET_ACCESS_KEY"),
        variable("AWS_SESSION_TOKEN"),
    ) {
        return Some((
            Source::Variables(keys),
            "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into(),
        ));
    }
    if ["role_arn", "sso_session", "sso_start_url", "login_session"]
        .iter()
        .any(|key| profile.get(key).is_some())
    {
        return exported();
    }
    if let Some((role, token_file)) =
        variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
    {
        return Some((
            Source::WebIdentity { role, token_file },
            "of the role in AWS_ROLE_ARN".into(),
        ));
    }
    if profile.own_keys().is_some() {
        return Some((Source::Profile, of_profile));
    }
    if let Some(line) = profile.get("credential_process") {
        let command =
            Command::new(&KeyCommand::Line(line), &environment.expand_home("~/"), environment);
        return Some((Source::Process(command), of_profile));
    }
    let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
        .map(|path| format!("{ECS_ORIGIN}{path}"));
    if let Some(url) = relative.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
        return Some((Source::Container(url), "of this container".into()));
    }
    match variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        Some(url) => Some((Source::Instance(url), "of this instance".into())),
        None => exported(),
    }
}

fn since_epoch(time: jiff::Timestamp) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(time.as_duration().try_into().ok()?)
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn read_token(path: &str) -> Result<String, String> {
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(text.trim().to_owned())
}

impl Aws {
    async fn assume_role(&self, role: &str, token_file: &str) -> Result<Value, String> {
        let variable = |name| self.environment.variable(name);
        let url = variable("AWS_ENDPOINT_URL_STS")
            .unwrap_or_else(|| format!("https://sts.{}.amazonaws.com", self.region));
        let session = variable("AWS_ROLE_SESSION_NAME").unwrap_or("llm-do".into());
        let fields = [
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", role),
            ("RoleSessionName", &session),
            ("WebIdentityToken", &read_token(token_file)?),
        ];
        let answer = post_form(&url, &fields).await?;
        Ok(answer["AssumeRoleWithWebIdentityResponse"]["AssumeRoleWithWebIdentityResult"]["Credentials"].clone())
    }

    async fn of_container(&self, url: &str) -> Result<Value, String> {
        let variable = |name| self.environment.variable(name);
        let in_file =
            variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(|path| read_token(&path));
        let token = in_file.transpose()?.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
        let answer = fetch_text(url, |client, url| {
            let mut request = client.get(url);
            if let Some(token) = &token {
                request = request.header("authorization", token);
            }
            request
        });
        Ok(parsed(&answer.await?))
    }
}

async fn of_instance(service: &str) -> Result<Value, String> {
    let latest = format!("{}/latest", service.trim_end_matches('/'));
    let token = fetch_text(&format!("{latest}/api/token"), |client, url| {
        client.put(url).header("x-aws-ec2-metadata-token-ttl-seconds", "60")
    })
    .await?;
    let get =
        |client: &reqwest::Client, url| client.get(url).header("x-aws-ec2-metadata-token", &token);
    let roles = format!("{latest}/meta-data/iam/security-credentials/");
    let role = fetch_text(&roles, get).await?;
    Ok(parsed(&fetch_text(&format!("{roles}{}", role.trim()), get).await?))
}

#[async_trait]
impl Issuer for Aws {
    async fn fetch(&self) -> Result<Fetched, String> {
        let keys = match &self.source {
            Source::Variables(keys) => keys.clone(),
            Source::Profile => Profile::read(&self.environment).own_keys().unwrap_or_default(),
            Source::Process(command) => parsed(&command.output().await?),
            Source::WebIdentity { role, token_file } => self.assume_role(role, token_file).await?,
            Source::Container(url) => self.of_container(url).await?,
            Source::Instance(service) => of_instance(service).await?,
        };
        let text = |key: &str| keys[key].as_str().map(String::from);
        let (key_id, secret_key) = text("AccessKeyId")
            .zip(text("SecretAccessKey"))
            .ok_or("they lack an access key or its secret")?;
        let session_token = text("SessionToken").or_else(|| text("Token"));
        let expiry = match &keys["Expiration"] {
            Value::String(time) => time.parse().ok(),
            seconds => seconds
                .as_f64()
                .and_then(|seconds| jiff::Timestamp::from_second(seconds as i64).ok()),
        };
        let signer = Signer { key_id, secret_key, session_token, region: self.region.clone() };
        Ok((Credential::Aws(signer), expiry.and_then(since_epoch)))
    }
}
