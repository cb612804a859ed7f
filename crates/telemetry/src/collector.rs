//! Posts spans to a collector.

use std::{error::Error, io::Write, sync::Arc, time::Duration};

use flate2::{Compression, write::GzEncoder};
use prost::Message;
use reqwest::{Certificate, Client, header, redirect::Policy};

use crate::{
    Settings,
    otlp::{self, Span},
};

/// A collector accepts requests of up to 4 MiB by default.
const MAX_REQUEST_BYTES: usize = 3 << 20;
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

pub(crate) struct Collector {
    settings: Arc<Settings>,
    client: Client,
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

impl Collector {
    pub(crate) fn new(settings: Arc<Settings>) -> Result<Self, String> {
        let mut client = Client::builder()
            .user_agent(concat!("llm-do/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .timeout(settings.timeout);
        if ["localhost", "127.0.0.1", "[::1]"]
            .contains(&settings.url.host_str().unwrap_or_default())
        {
            client = client.no_proxy();
        }
        if let Some(path) = &settings.certificate {
            let pem =
                std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
            client = client.tls_certs_only(
                Certificate::from_pem_bundle(&pem)
                    .map_err(|error| format!("{path}: {}", root_cause(&error)))?,
            );
        } else if settings.url.scheme() == "http" {
            // Loading the system's certificates takes longer than a short run.
            client = client.tls_certs_only([]);
        }
        Ok(Self {
            client: client
                .default_headers(settings.headers.clone())
                .build()
                .map_err(|error| root_cause(&error))?,
            settings,
        })
    }

    pub(crate) async fn send(&self, mut spans: Vec<Span>) -> Result<(), String> {
        while !spans.is_empty() {
            let sizes = spans
                .iter()
                .scan(0, |bytes, span| Some(std::mem::replace(bytes, *bytes + span.encoded_len())));
            let count = sizes
                .take(self.settings.max_batch)
                .take_while(|&before| before < MAX_REQUEST_BYTES)
                .count();
            let body =
                self.encode(spans.drain(..count).collect()).map_err(|error| error.to_string())?;
            self.post(body).await.map_err(|why| {
                format!(
                    "the collector at {} {why}",
                    self.settings.url.origin().ascii_serialization()
                )
            })?;
        }
        Ok(())
    }

    fn encode(&self, spans: Vec<Span>) -> std::io::Result<Vec<u8>> {
        let scope =
            Some(otlp::Scope { name: "llm-do".into(), version: env!("CARGO_PKG_VERSION").into() });
        let resource = Some(otlp::Resource {
            attributes: otlp::attributes(self.settings.resource.clone().into(), usize::MAX),
        });
        let resource_spans = vec![otlp::ResourceSpans {
            resource,
            scope_spans: vec![otlp::ScopeSpans { scope, spans }],
        }];
        let body = otlp::ExportRequest { resource_spans }.encode_to_vec();
        if !self.settings.is_gzipped {
            return Ok(body);
        }
        let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
        zipped.write_all(&body)?;
        zipped.finish()
    }

    async fn post(&self, body: Vec<u8>) -> Result<(), String> {
        let mut waits = RETRY_WAITS.into_iter();
        loop {
            let request = self
                .client
                .post(self.settings.url.clone())
                .header(header::CONTENT_TYPE, "application/x-protobuf");
            let request = if self.settings.is_gzipped {
                request.header(header::CONTENT_ENCODING, "gzip")
            } else {
                request
            };
            let status = request
                .body(body.clone())
                .send()
                .await
                .map_err(|error| format!("cannot be reached: {}", root_cause(&error)))?
                .status();
            match waits.next() {
                _ if status.is_success() => return Ok(()),
                Some(wait) if matches!(status.as_u16(), 429 | 502..=504) => {
                    tokio::time::sleep(wait).await;
                }
                _ => return Err(format!("has answered HTTP {status}")),
            }
        }
    }
}
