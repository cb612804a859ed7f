use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use llm_do_runtime::{
    Review, Subject, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait,
    events::ToolKind, network::root_cause,
};
use llm_do_sandbox::{http, shortage};
use reqwest::{
    Client, RequestBuilder, StatusCode, Url,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde_json::{Value, json};

use crate::results;

use super::html;

const RESULTS: usize = 10;

/// A service that searches the web.
#[derive(Clone)]
pub struct SearchEngine {
    service: Service,
    base_url: String,
    key: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Service {
    SearXng,
    Brave,
    Tavily,
}

impl SearchEngine {
    /// The variables that hold a search service's key.
    pub const KEY_VARIABLES: [&str; 2] = ["BRAVE_API_KEY", "TAVILY_API_KEY"];

    /// The first that is set up, by `SEARXNG_URL`, `BRAVE_API_KEY` or `TAVILY_API_KEY`.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let hosted = |service, key_variable, url_variable, url: &str| {
            Some(Self {
                service,
                key: variable(key_variable)?.trim().into(),
                base_url: variable(url_variable).unwrap_or(url.into()),
            })
        };
        let own = variable("SEARXNG_URL").map(|base_url| Self {
            service: Service::SearXng,
            base_url,
            key: String::new(),
        });
        own.or_else(|| {
            hosted(
                Service::Brave,
                Self::KEY_VARIABLES[0],
                "BRAVE_BASE_URL",
                "https://api.search.brave.com",
            )
        })
        .or_else(|| {
            hosted(
                Service::Tavily,
                Self::KEY_VARIABLES[1],
                "TAVILY_BASE_URL",
                "https://api.tavily.com",
            )
        })
    }

    fn url(&self) -> Result<Url, ToolError> {
        let mut url = Url::parse(self.base_url.trim())
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .ok_or_else(|| ToolError::new("its URL must start with http:// or https://"))?;
        let route = if self.service == Service::Brave { "/res/v1/web/search" } else { "/search" };
        url.set_path(&format!(
            "{}{route}",
            url.path().trim_end_matches('/').trim_end_matches(route)
        ));
        Ok(url)
    }

    fn request(&self, client: &Client, mut url: Url, query: &str) -> RequestBuilder {
        match self.service {
            Service::SearXng => {
                url.query_pairs_mut().extend_pairs([("q", query), ("format", "json")]);
                client.get(url)
            }
            Service::Brave => {
                url.query_pairs_mut().extend_pairs([("q", query), ("count", &RESULTS.to_string())]);
                client.get(url).header("X-Subscription-Token", &self.key)
            }
            Service::Tavily => {
                let body = json!({ "query": query, "max_results": RESULTS }).to_string();
                client
                    .post(url)
                    .bearer_auth(&self.key)
                    .header(CONTENT_TYPE, "application/json")
                    .body(body)
            }
        }
    }

    fn hits(&self, reply: &Value, base: &Url) -> Vec<Value> {
        let is_brave = self.service == Service::Brave;
        let (list, snippet) = if is_brave {
            (&reply["web"]["results"], "description")
        } else {
            (&reply["results"], "content")
        };
        let hits = list.as_array().into_iter().flatten().filter_map(|hit| {
            // Brave marks up the words that matched.
            let text = |key: &str| hit[key].as_str().map(|text| if is_brave { html::to_text(text, None) } else { text.into() });
            let url = base.join(hit["url"].as_str()?).ok()?;
            Some(json!({ "title": text("title").unwrap_or_default(), "url": url.as_str(), "snippet": text(snippet).unwrap_or_default() }))
        });
        hits.take(RESULTS).collect()
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> ToolError {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let detail = match self.service {
            Service::SearXng if status == StatusCode::FORBIDDEN => {
                Some("add `json` to `search.formats` in its settings.yml")
            }
            _ => [&reply["error"]["detail"], &reply["detail"]["error"], &reply["error"]]
                .into_iter()
                .find_map(Value::as_str),
        };
        ToolError::new(format!(
            "it answered {status}{}",
            detail.map(|detail| format!(": {detail}")).unwrap_or_default()
        ))
    }
}

/// `web_search`, through `engine`.
pub fn web_search(engine: SearchEngine, time_limit: Duration) -> Arc<dyn Tool> {
    let parameters = json!({
        "type": "object",
        "properties": { "query": { "type": "string", "minLength": 1, "description": "What to search for." } },
        "required": ["query"],
        "additionalProperties": false,
    });
    let spec = ToolSpec::new(
        "web_search",
        "Searches the web, and returns titles, URLs and snippets.",
        parameters,
    );
    let hit = results::object(&[("title", "string"), ("url", "string"), ("snippet", "string")]);
    let spec = spec.returning(results::list_of(hit));
    Arc::new(WebSearch {
        spec: Arc::new(spec.with_kind(ToolKind::WebSearch).read_only()),
        engine,
        time_limit,
        client: OnceLock::new(),
    })
}

struct WebSearch {
    spec: Arc<ToolSpec>,
    engine: SearchEngine,
    time_limit: Duration,
    client: OnceLock<reqwest::Result<Client>>,
}

impl WebSearch {
    async fn search(&self, query: &str) -> Result<Vec<Value>, ToolError> {
        let url = self.engine.url()?;
        let client = self
            .client
            .get_or_init(|| http::client_for(&url).timeout(self.time_limit).build())
            .as_ref()?;
        let sent = self
            .engine
            .request(client, url.clone(), query)
            .header(ACCEPT, "application/json")
            .send()
            .await;
        let response = sent.map_err(|error| {
            shortage::failure(
                &error,
                format!(
                    "cannot reach {}: {}",
                    url.origin().ascii_serialization(),
                    root_cause(&error)
                ),
            )
        })?;
        let (status, body) = (response.status(), http::body(response).await?);
        if !status.is_success() {
            return Err(self.engine.refusal(status, &body));
        }
        let reply =
            serde_json::from_slice(&body).map_err(|_| ToolError::new("its reply is not JSON"))?;
        Ok(self.engine.hits(&reply, &url.origin().ascii_serialization().parse()?))
    }
}

#[async_trait]
impl Tool for WebSearch {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        Ok(Review::new(false)
            .with_subject(Subject::text(args["query"].as_str().unwrap_or_default())))
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let hits = self.search(args["query"].as_str().unwrap_or_default()).await;
        hits.map(ToolOutput::new).map_err(|cause| {
            shortage::reworded(
                &cause,
                format!("the search through {:?} failed: {cause}", self.engine.service),
            )
        })
    }
}
