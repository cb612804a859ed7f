//! Lists the providers that are set up and their models, from the servers and the `prices` table.

use std::time::Duration;

use crate::{
    Providers,
    hosted::Provider,
    http::Fault,
    json::items_of,
    ollama,
    prices::{self, ModelFacts},
    vendors::Service,
};

/// A person is waiting for the list, so a server that takes longer than this is left out.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);

/// A provider and its models.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The prefix of its models' ids.
    pub prefix: String,
    /// Why the provider cannot be used on this machine, or `None` if it can.
    pub fault: Option<String>,
    /// The models that the provider is known to have.
    pub models: Vec<ModelInfo>,
}

/// What is known of a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its id without the prefix.
    pub name: String,
    /// The size of its context window, in tokens.
    pub context_window: Option<u64>,
    /// US dollars per million input tokens, and per million output tokens.
    pub price: Option<(f64, f64)>,
}

impl Providers {
    /// Describes the provider `prefix`. Ollama and a user's own providers are asked for their
    /// models; a vendor's come from the built-in table, with no request.
    pub async fn list(&self, prefix: &str) -> Listing {
        let mut listing = Listing { prefix: prefix.to_owned(), fault: None, models: Vec::new() };
        let provider = self.provider(prefix, "").map_err(|error| error.to_string());
        let Ok(setup) = self.setup(prefix) else {
            return Listing { fault: provider.err(), ..listing };
        };
        let served = match provider {
            Ok(provider)
                if provider.manner.service == Service::Ollama || setup.vendor.is_none() =>
            {
                fetch_models(&provider).await
            }
            other => other.map(|_| Vec::new()),
        };
        let served = served.map_err(|fault| listing.fault = Some(fault)).unwrap_or_default();
        let price_list = setup.vendor.map(|vendor| vendor.price_list);
        // Google's price list includes Claude models, which it sells only through Vertex.
        let in_table = price_list.into_iter().flat_map(prices::names).filter(|name| {
            price_list != Some("google")
                || setup.service() == Service::Vertex
                || !name.contains("claude")
        });
        let known = setup.config.models.keys().cloned().chain(in_table.map(String::from));
        for (name, window) in served.into_iter().chain(known.map(|name| (name, None))) {
            if listing.models.iter().all(|model| model.name != name) {
                let facts = ModelFacts::of(price_list, &name, setup.config.models.get(&name));
                listing.models.push(ModelInfo {
                    name,
                    context_window: facts.window.or(window),
                    price: facts.price(),
                });
            }
        }
        listing
    }
}

/// Asks a server for its models, with their context windows if it reports them.
async fn fetch_models(provider: &Provider) -> Result<Vec<(String, Option<u64>)>, String> {
    let endpoint = &provider.endpoint;
    if provider.manner.service == Service::Ollama
        && let Some(models) = ollama::list(endpoint, QUERY_TIMEOUT).await
    {
        return Ok(models);
    }
    let answer = match endpoint.query(endpoint.url("/models"), None, QUERY_TIMEOUT).await {
        Ok(answer) => answer,
        // The server is up, but does not list its models.
        Err(Fault { failure: Some(failure), .. }) if !failure.is_unauthorized() => {
            return Ok(Vec::new());
        }
        Err(fault) => return Err(fault.error.to_string()),
    };
    let models = items_of(&answer["data"]).iter().filter_map(|model| {
        let windows = [&model["context_length"], &model["max_model_len"], &model["meta"]["n_ctx"]];
        Some((
            model["id"].as_str()?.to_owned(),
            windows.into_iter().find_map(|tokens| tokens.as_u64()),
        ))
    });
    Ok(models.collect())
}
