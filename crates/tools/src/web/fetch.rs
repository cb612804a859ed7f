use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use encoding_rs::Encoding;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use llm_do_runtime::{
    Review, Subject, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait,
    network::root_cause,
};
use llm_do_sandbox::{http, shortage};
use llm_do_worktree::text;
use reqwest::{
    Client, Url,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, LOCATION},
};
use serde::Deserialize;
use serde_json::Value;

use super::{address, html};
use crate::{blocking::blocking, paging::Page};

const MAX_REDIRECTS: usize = 10;

/// `web_fetch`. It reaches only the public internet and `allowed_hosts`, each a `host` or a `host:port`.
pub fn web_fetch(allowed_hosts: Vec<String>, time_limit: Duration) -> Arc<dyn Tool> {
    let description = "Fetches a web page as readable text. If the result is truncated, call again with a larger offset.";
    let spec =
        ToolSpec::new("web_fetch", description, Page::parameters("url", "An http or https URL."));
    let spec = Arc::new(spec.returning(Page::result_schema()).read_only().needs_approval());
    Arc::new(WebFetch {
        spec,
        allowed_hosts,
        time_limit,
        guarded: OnceLock::new(),
        unguarded: OnceLock::new(),
    })
}

struct WebFetch {
    spec: Arc<ToolSpec>,
    allowed_hosts: Vec<String>,
    time_limit: Duration,
    guarded: OnceLock<reqwest::Result<Client>>,
    /// The client for allowed hosts, which does not check addresses.
    unguarded: OnceLock<reqwest::Result<Client>>,
}

#[derive(Deserialize)]
struct Args {
    url: String,
    #[serde(flatten)]
    page: Page,
}

struct Fetched {
    url: Url,
    content_type: String,
    bytes: Vec<u8>,
}

fn parse(url: &str) -> Result<Url, ToolError> {
    Url::parse(url).map_err(|error| {
        ToolError::new(format!(
            "`{url}` is not a URL that starts with http:// or https://: {error}"
        ))
    })
}

/// Decompresses a body. The size limit applies to the decompressed bytes.
fn decompress(body: Vec<u8>, compression: &str) -> Result<Vec<u8>, ToolError> {
    let limit = http::MAX_BODY_BYTES as u64;
    match compression {
        "" | "identity" => Ok(body),
        "gzip" | "x-gzip" => Ok(text::read_at_most(MultiGzDecoder::new(&body[..]), limit)?),
        "deflate" => Ok(text::read_at_most(ZlibDecoder::new(&body[..]), limit)?),
        other => Err(ToolError::new(format!(
            "the server compressed it with {other}, though asked for gzip"
        ))),
    }
}

impl WebFetch {
    /// Refuses what can be told from the URL alone, and says whether its host is an allowed one.
    fn vet(&self, url: &Url) -> Result<bool, ToolError> {
        let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = host.ok_or_else(|| ToolError::new("only http and https URLs can be fetched"))?;
        // Refuse a login in the URL: `https://docs.rs@evil.example` can mislead a person or a rule.
        if !url.username().is_empty() || url.password().is_some() {
            return Err(ToolError::new("a URL may not hold a user name or a password"));
        }
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or(0));
        let is_allowed = self.allowed_hosts.iter().any(|allowed| {
            [host, &with_port].iter().any(|form| allowed.eq_ignore_ascii_case(form))
        });
        match http::literal_address(url) {
            Some(literal) if !is_allowed && !address::is_public(literal) => {
                Err(ToolError::new(address::refusal(&with_port)))
            }
            _ => Ok(is_allowed),
        }
    }

    /// The client for `url`. It never uses a proxy, which would resolve the name itself without our
    /// check.
    fn client(&self, url: &Url) -> Result<&Client, ToolError> {
        let client = if self.vet(url)? {
            self.unguarded.get_or_init(|| http::client().no_proxy().build())
        } else {
            self.guarded
                .get_or_init(|| http::client().no_proxy().dns_resolver(address::PublicOnly).build())
        };
        Ok(client.as_ref()?)
    }

    async fn fetch(&self, mut url: Url) -> Result<Fetched, ToolError> {
        for _ in 0..=MAX_REDIRECTS {
            let request = self
                .client(&url)?
                .get(url.clone())
                .header(ACCEPT, "text/markdown, text/html, text/plain, */*;q=0.5");
            let response = request
                .header(ACCEPT_ENCODING, "gzip")
                .send()
                .await
                .map_err(|error| shortage::failure(&error, root_cause(&error)))?;
            let header = |name| {
                response
                    .headers()
                    .get(name)
                    .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            };
            match header(LOCATION) {
                Some(location) if response.status().is_redirection() => {
                    url = url.join(&location)?;
                }
                _ if !response.status().is_success() => {
                    return Err(ToolError::new(format!(
                        "the server answered {}",
                        response.status()
                    )));
                }
                _ => {
                    let content_type = header(CONTENT_TYPE).unwrap_or_default().to_lowercase();
                    let compression = header(CONTENT_ENCODING).unwrap_or_default().to_lowercase();
                    let body = http::body(response).await?;
                    let bytes = blocking(move || decompress(body, compression.trim())).await?;
                    return Ok(Fetched { url, content_type, bytes });
                }
            }
        }
        Err(ToolError::new(format!("it redirects over {MAX_REDIRECTS} times")))
    }
}

#[async_trait]
impl Tool for WebFetch {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let url = parse(&Args::deserialize(args)?.url)?;
        self.vet(&url)?;
        let site = url.origin().ascii_serialization();
        let subject = Subject::text(url.as_str());
        let subject =
            if site.contains('*') { subject } else { subject.proposing(format!("{site}/*")) };
        Ok(Review::new(true).with_subject(subject).with_description(format!("fetch {url}")))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Args { url, page } = serde_json::from_value(args)?;
        let page = page.for_caller_of(&context);
        let late = |_| {
            ToolError::new(format!(
                "it took over {} s (`web.timeout_s`)",
                self.time_limit.as_secs_f64()
            ))
        };
        let cannot = |cause| shortage::reworded(&cause, format!("cannot fetch {url}: {cause}"));
        let fetched = tokio::time::timeout(self.time_limit, self.fetch(parse(&url)?))
            .await
            .map_err(late)
            .flatten()
            .map_err(cannot)?;
        let read = blocking(move || {
            let mut result = page.of(&fetched.readable()?);
            result["url"] = fetched.url.as_str().into();
            Ok(ToolOutput::new(result))
        });
        read.await.map_err(cannot)
    }
}

impl Fetched {
    fn readable(&self) -> Result<String, ToolError> {
        let start =
            String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(2048)]).to_lowercase();
        let is_html = self.content_type.contains("html")
            || (self.content_type.is_empty() && start.contains("<html"));
        // A page that could be read as far as its declaration is not UTF-16, whatever it says.
        let declared = charset_in(&self.content_type)
            .or_else(|| Some(charset_in(&start).filter(|_| is_html)?.output_encoding()));
        let decoded = match declared {
            Some(encoding) => Some(encoding.decode(&self.bytes).0.into_owned()),
            None => text::decode(&self.bytes).map(|(text, _)| text),
        };
        match decoded.filter(|text| !text.starts_with("%PDF-") && (is_html || !text.contains('\0')))
        {
            Some(page) if is_html => Ok(html::to_text(&page, Some(&self.url))),
            Some(text) => Ok(text),
            None => Err(ToolError::new(format!("it is not text ({})", self.content_type))),
        }
    }
}

fn charset_in(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset")?.1.trim_start_matches([' ', '=', '"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}
