//! The standard `OTEL_*` variables.

use std::time::Duration;

use reqwest::{Url, header::HeaderMap};
use serde_json::{Map, Value};

/// The standard default is 2,048, which one wide tree of agents would overflow.
const MAX_QUEUED_SPANS: usize = 65_536;
/// The standard default is no limit, but a collector refuses a request of many megabytes.
const MAX_ATTRIBUTE_CHARS: usize = 65_536;

/// Where traces go, and what is in them.
#[derive(Clone)]
pub struct Settings {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) certificate: Option<String>,
    pub(crate) is_gzipped: bool,
    pub(crate) timeout: Duration,
    pub(crate) delay: Duration,
    pub(crate) max_queued: usize,
    pub(crate) max_batch: usize,
    pub(crate) max_chars: usize,
    pub(crate) resource: Map<String, Value>,
    pub(crate) has_content: bool,
    /// The share of traces that are sent.
    pub(crate) ratio: f64,
    /// Whether a run that has a parent span follows its parent's sampling decision.
    pub(crate) follows_parent: bool,
    /// The parent of runs that name none.
    pub(crate) traceparent: Option<String>,
}

/// The pairs in `key=value,key=value`.
fn pairs(text: &str) -> impl Iterator<Item = (&str, String)> {
    let decoded = |value: &str| {
        percent_encoding::percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()
    };
    text.split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(move |(key, value)| (key.trim(), decoded(value)))
}

impl Settings {
    /// `None` if no endpoint is set, or traces are turned off.
    ///
    /// # Errors
    ///
    /// A variable has a value that cannot be used.
    pub fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let word = |name: &str| variable(name).unwrap_or_default().to_lowercase();
        let of_otlp = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let of_base = || {
            Some(format!(
                "{}/v1/traces",
                variable("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')
            ))
        };
        let Some(url) = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(of_base) else {
            return Ok(None);
        };
        let exporters = word("OTEL_TRACES_EXPORTER");
        if word("OTEL_SDK_DISABLED") == "true"
            || !exporters.is_empty() && !exporters.contains("otlp")
        {
            return Ok(None);
        }
        let url = url.parse().ok().filter(|url: &Url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or(
            "OTEL_EXPORTER_OTLP_ENDPOINT is not a web address; write it like http://localhost:4318",
        )?;
        if of_otlp("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc")) {
            return Err("llm-do does not speak OTLP over gRPC; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and name the collector's HTTP port".into());
        }
        let headers = of_otlp("HEADERS").unwrap_or_default();
        let headers = pairs(&headers)
            .map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)))
            .collect::<Option<_>>();
        let mut resource: Map<_, _> =
            [("service.name", "llm-do"), ("service.version", env!("CARGO_PKG_VERSION"))]
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect();
        resource.extend(
            pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default())
                .map(|(key, value)| (key.into(), value.into())),
        );
        resource
            .extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name.into())));
        let count = |text: Option<String>, usual: usize| {
            text.and_then(|text| text.parse().ok()).filter(|&count| count > 0).unwrap_or(usual)
        };
        let millis = |text, usual| Duration::from_millis(count(text, usual).min(3_600_000) as u64);
        let sampler = word("OTEL_TRACES_SAMPLER");
        Ok(Some(Self {
            url,
            headers: headers.ok_or(
                "OTEL_EXPORTER_OTLP_HEADERS has a name or a value that a header cannot have",
            )?,
            certificate: of_otlp("CERTIFICATE"),
            is_gzipped: of_otlp("COMPRESSION")
                .is_some_and(|name| name.eq_ignore_ascii_case("gzip")),
            timeout: millis(of_otlp("TIMEOUT"), 10_000),
            delay: millis(variable("OTEL_BSP_SCHEDULE_DELAY"), 5000),
            max_queued: count(variable("OTEL_BSP_MAX_QUEUE_SIZE"), MAX_QUEUED_SPANS).min(1 << 24),
            max_batch: count(variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 512),
            max_chars: count(
                variable("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT")
                    .or_else(|| variable("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")),
                MAX_ATTRIBUTE_CHARS,
            ),
            resource,
            has_content: ["true", "span_only", "span_and_event"]
                .contains(&&*word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")),
            ratio: match sampler.trim_start_matches("parentbased_") {
                "always_off" => 0.0,
                "traceidratio" => word("OTEL_TRACES_SAMPLER_ARG").parse().unwrap_or(1.0),
                _ => 1.0,
            },
            follows_parent: sampler.is_empty() || sampler.starts_with("parentbased_"),
            traceparent: variable("TRACEPARENT"),
        }))
    }
}
