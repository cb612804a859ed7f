//! Azure, Bedrock and Vertex, set up from the variables and files that their own SDKs read.

use reqwest::Url;
use serde_json::Value;

use crate::{
    Dialect,
    credentials::{Credentials, KeyHeader, aws, google},
    names,
    setup::{Access, ProviderError, Setup, parse_url},
    vendors::Service,
};

/// The variables that hold a cloud's secrets.
pub(crate) fn secret_variables(service: Service) -> &'static [&'static str] {
    match service {
        Service::Azure => &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"],
        Service::Bedrock => &[
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
        ],
        Service::Vertex => &[google::FILE_VARIABLE],
        _ => &[],
    }
}

/// The API through which a cloud serves this model.
pub(crate) fn dialect(service: Service, name: &str) -> Dialect {
    match service {
        Service::Azure => Dialect::Responses,
        _ if name.contains("claude") => Dialect::Anthropic,
        Service::Vertex => Dialect::Gemini,
        _ if names::dotted_version(name, "gpt-").is_some() => Dialect::Responses,
        _ => Dialect::Chat,
    }
}

fn missing(what: &str) -> ProviderError {
    ProviderError::MissingKey(what.into())
}

/// Validates a region or a project id. The value becomes part of a host name or a path, so it must
/// not be able to change the rest of the URL.
fn validate_url_part(what: &str, value: String) -> Result<String, ProviderError> {
    if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        Ok(value)
    } else {
        Err(ProviderError::BadSetting(format!(
            "`{value}` is not a {what}, which has only letters, digits and `-`"
        )))
    }
}

/// Appends `route` to the path of `url`, after removing the first of `endings` that the path ends
/// with.
fn with_route(mut url: Url, endings: &[&str], route: &str) -> Url {
    let path = url.path().trim_end_matches('/');
    let root = endings.iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(path);
    url.set_path(&format!("{root}{route}"));
    url
}

impl Setup<'_> {
    /// The URL in the first of these variables that is set.
    fn url_in(&self, variables: &[&str]) -> Result<Option<Url>, ProviderError> {
        self.first_set(variables).map(|(variable, url)| parse_url(variable, &url)).transpose()
    }

    pub(crate) fn azure(&self) -> Result<Access, ProviderError> {
        let endpoint = self
            .url_in(&["AZURE_OPENAI_ENDPOINT"])?
            .ok_or_else(|| missing("AZURE_OPENAI_ENDPOINT"))?;
        let key_header = KeyHeader::Named("api-key");
        // A command is expected to print a bearer token, and a variable to hold an API key.
        let own_header =
            if self.config.api_key_command.is_some() { KeyHeader::Bearer } else { key_header };
        let credentials = self
            .own_credentials(own_header)
            .or_else(|| self.key_in(&["AZURE_OPENAI_AD_TOKEN"], KeyHeader::Bearer))
            .or_else(|| self.key_in(&["AZURE_OPENAI_API_KEY"], key_header))
            .ok_or_else(|| missing("AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN"))??;
        Ok(Access::new(with_route(endpoint, &["/openai/v1", "/openai"], "/openai/v1"), credentials))
    }

    pub(crate) fn bedrock(&self, dialect: Dialect) -> Result<Access, ProviderError> {
        let profile = aws::Profile::read(self.environment);
        let region =
            self.first_set(&["AWS_REGION", "AWS_DEFAULT_REGION"]).map(|(_, region)| region);
        let region = region.or_else(|| profile.get("region")).ok_or_else(|| missing("AWS_REGION"));
        let region = region.and_then(|region| validate_url_part("region", region));
        let (route, own_variables): (_, &[&str]) = match dialect {
            Dialect::Anthropic => {
                ("/anthropic", &["ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL"])
            }
            _ => ("/openai/v1", &["AWS_BEDROCK_BASE_URL"]),
        };
        let shared = ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_BASE_URL"];
        let base_url = match (self.url_in(own_variables)?, self.url_in(&shared)?) {
            (Some(whole), _) if whole.path() != "/" => whole,
            (Some(root), _) | (None, Some(root)) => with_route(root, &["/openai/v1", "/v1"], route),
            (None, None) => parse_url(
                "AWS_REGION",
                &format!("https://bedrock-runtime.{}.amazonaws.com{route}", region.clone()?),
            )?,
        };
        let token = self
            .own_credentials(KeyHeader::Bearer)
            .or_else(|| self.key_in(&["AWS_BEARER_TOKEN_BEDROCK"], KeyHeader::Bearer));
        let credentials = match token {
            Some(token) => token?,
            None => aws::find(self.environment, &profile, &region?)
                .ok_or_else(|| missing("AWS_BEARER_TOKEN_BEDROCK or AWS_ACCESS_KEY_ID"))?,
        };
        Ok(Access::new(base_url, credentials))
    }

    pub(crate) fn vertex(&self, dialect: Dialect) -> Result<Access, ProviderError> {
        // Prefer Anthropic's variables for Claude models, and Google's for the others.
        let is_claude = dialect == Dialect::Anthropic;
        let setting = |of_google, of_anthropic| {
            let order =
                if is_claude { [of_anthropic, of_google] } else { [of_google, of_anthropic] };
            self.first_set(&order).map(|(_, value)| value)
        };
        let own = self.own_credentials(KeyHeader::Bearer).transpose()?;
        let file = match own {
            Some(_) => Value::Null,
            None => google::read_file(self.environment).map_err(ProviderError::BadSetting)?,
        };
        let in_file = |key: &str| file[key].as_str().map(String::from);
        let quota_project = self
            .environment
            .variable("GOOGLE_CLOUD_QUOTA_PROJECT")
            .or_else(|| in_file("quota_project_id"));
        let project = setting("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
            .or_else(|| in_file("project_id"));
        let project = project
            .or_else(|| quota_project.clone())
            .ok_or_else(|| missing("GOOGLE_CLOUD_PROJECT"))?;
        // An older project's id has its domain in front, as in `example.com:name`.
        validate_url_part("project", project.replace(['.', ':'], "-"))?;
        let location = validate_url_part(
            "location",
            setting("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION").unwrap_or("global".into()),
        )?;
        let usual = match location.as_str() {
            "global" => "https://aiplatform.googleapis.com".to_owned(),
            "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
            _ => format!("https://{location}-aiplatform.googleapis.com"),
        };
        let root = setting("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL").unwrap_or(usual);
        let root = parse_url("GOOGLE_VERTEX_BASE_URL or ANTHROPIC_VERTEX_BASE_URL", &root)?;
        let publisher = if is_claude { "anthropic" } else { "google" };
        let route = format!("/v1/projects/{project}/locations/{location}/publishers/{publisher}");
        let credentials: Option<Credentials> = own.or_else(|| google::find(self.environment, file));
        let mut access = Access::new(
            with_route(root, &["/v1"], &route),
            credentials.ok_or_else(|| missing(google::FILE_VARIABLE))?,
        );
        access.headers.extend(quota_project.map(|project| ("x-goog-user-project".into(), project)));
        Ok(access)
    }
}
