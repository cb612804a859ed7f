//! Which providers are set up, and what models they have.

use std::time::Duration;

use crate::{
    Providers,
    hosted::Provider,
    http::Fault,
    json::items_of,
    ollama,
    prices::{self, Facts},
    vendors::Service,
};

/// A list is for a person who waits, so a server that is slow to give one is left out.
const PATIENCE: Duration = Duration::from_secs(3);

/// A provider and its models.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The prefix of its models' ids.
    pub prefix: String,
    /// Why it cannot be used on this machine, if it cannot.
    pub fault: Option<String>,
    /// Those that it is known to have.
    pub models: Vec<ModelInfo>,
}

/// What is known of a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its id without the prefix.
    pub name: String,
    /// How many tokens fit.
    pub context_window: Option<u64>,
    /// US dollars for a million tokens read, and for a million written.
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
            Ok(provider) if provider.service == Service::Ollama || setup.vendor.is_none() => {
                ask(&provider).await
            }
            other => other.map(|_| Vec::new()),
        };
        let served = served.map_err(|fault| listing.fault = Some(fault)).unwrap_or_default();
        let price_list = setup.vendor.map(|vendor| vendor.price_list);
        // Google's list has what it sells only through Vertex too.
        let in_table = price_list.into_iter().flat_map(prices::names).filter(|name| {
            price_list != Some("google")
                || setup.service() == Service::Vertex
                || !name.contains("claude")
        });
        let known = setup.config.models.keys().cloned().chain(in_table.map(String::from));
        for (name, window) in served.into_iter().chain(known.map(|name| (name, None))) {
            if listing.models.iter().all(|model| model.name != name) {
                let facts = Facts::of(price_list, &name, setup.config.models.get(&name));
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

/// The models that a server says it has, with their windows where it gives those.
async fn ask(provider: &Provider) -> Result<Vec<(String, Option<u64>)>, String> {
    let endpoint = &provider.endpoint;
    if provider.service == Service::Ollama
        && let Some(models) = ollama::list(endpoint, PATIENCE).await
    {
        return Ok(models);
    }
    let answer = match endpoint.query(endpoint.url("/models"), None, PATIENCE).await {
        Ok(answer) => answer,
        // It is there, and has no list.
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
