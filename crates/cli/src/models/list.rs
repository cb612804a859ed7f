//! `llm-do models list`.

use console::{Alignment, measure_text_width, pad_str};
use llm_do_project::{AvailableModels, ModelInfo, ProviderListing};
use llm_do_ui_adapter::inert_json;
use llm_do_ui_display::clean;
use serde_json::{Value, json};

use crate::{
    exit::Exit,
    output::{fail, print},
};

/// Other names of providers that are listed anyway.
const SYNONYMS: [&str; 3] = ["openai-chat", "openai-responses", "google-gla"];
/// The most models shown for one provider in the list of all providers. OpenRouter alone has
/// hundreds.
const MAX_MODELS: usize = 100;

pub(super) async fn list(available: &AvailableModels, only: Option<&str>, as_json: bool) -> Exit {
    let only = only.map(|prefix| prefix.trim_end_matches(':').to_lowercase());
    let prefixes = available.prefixes().filter(|prefix| match &only {
        Some(only) => prefix.to_lowercase() == *only,
        None => !SYNONYMS.contains(prefix),
    });
    let listings =
        futures_util::future::join_all(prefixes.map(|prefix| available.list(prefix))).await;
    match only {
        Some(only) if listings.is_empty() => {
            let known = available.prefixes().collect::<Vec<_>>().join(", ");
            fail(
                Exit::Usage,
                &format!(
                    "`{only}` is not a provider with a list of models; choose one of: {known}"
                ),
            )
        }
        _ if as_json => print(&inert_json(&to_json(available, &listings))),
        Some(_) => print(&[providers(&listings), models(listings.iter(), usize::MAX)].join("\n")),
        None => {
            let set_up = listings.iter().filter(|listing| listing.fault.is_none());
            print(
                &[providers(&listings), models(set_up, MAX_MODELS), settings(available)].join("\n"),
            )
        }
    }
}

fn providers(listings: &[ProviderListing]) -> String {
    let local = (listings.len() > 1 && cfg!(feature = "local"))
        .then(|| ["local".into(), "yes".into(), "runs in this process, with no key".into()]);
    let rows = listings.iter().map(|listing| match &listing.fault {
        None => [listing.prefix.clone(), "yes".into(), String::new()],
        Some(fault) => [listing.prefix.clone(), "no".into(), fault.clone()],
    });
    table(["PROVIDER", "SET UP", ""], &[], local.into_iter().chain(rows))
}

fn models<'a>(listings: impl Iterator<Item = &'a ProviderListing>, most: usize) -> String {
    let mut rows = Vec::new();
    let mut notes = String::new();
    for ProviderListing { prefix, models, .. } in listings {
        if models.len() > most {
            notes += &format!("`llm-do models list {prefix}` lists its {} models.\n", models.len());
            continue;
        }
        rows.extend(models.iter().map(|ModelInfo { name, context_window, price, .. }| {
            let [input, output] = price
                .map_or(["-".into(), "-".into()], |(input, output)| [input, output].map(dollars));
            [
                format!("{prefix}:{name}"),
                context_window.map_or("-".into(), |tokens| tokens.to_string()),
                input,
                output,
            ]
        }));
    }
    if rows.is_empty() {
        clean(&notes)
    } else {
        table(["MODEL", "WINDOW", "$/M IN", "$/M OUT"], &[1, 2, 3], rows.into_iter())
            + &clean(&notes)
    }
}

/// With cents, and with more digits only where a price has them.
fn dollars(price: f64) -> String {
    let text = format!("{price:.4}");
    let (cents, finer) = text.split_at(text.len().saturating_sub(2));
    format!("{cents}{}", finer.trim_end_matches('0'))
}

fn settings(available: &AvailableModels) -> String {
    let aliases: String = available
        .aliases()
        .map(|(name, ids)| format!("Alias: {name} = {}\n", ids.join(", ")))
        .collect();
    let default = available.default_ids().join(", ");
    let path = available.config_path();
    let absence = if path.exists() { "" } else { " (not there)" };
    clean(&format!(
        "{aliases}Default model: {default}\nConfiguration: {}{absence}\n",
        path.display()
    ))
}

/// The columns at the positions `numeric` are aligned right.
fn table<const N: usize>(
    header: [&str; N],
    numeric: &[usize],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    // A server chooses the names of its models.
    let rows = rows.map(|row| row.map(|cell| clean(&cell).replace(['\n', '\t'], " ")));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            pad_str(
                cell,
                width,
                if numeric.contains(&column) { Alignment::Right } else { Alignment::Left },
                None,
            )
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn to_json(available: &AvailableModels, listings: &[ProviderListing]) -> Value {
    let providers = listings.iter().map(|ProviderListing { prefix, fault, models, .. }| {
        let models = models.iter().map(|model| {
            let price = model.price.map(|(input, output)| json!({ "input": input, "output": output }));
            json!({ "id": format!("{prefix}:{}", model.name), "context_window": model.context_window, "price": price })
        });
        json!({ "prefix": prefix, "set_up": fault.is_none(), "error": fault, "models": models.collect::<Value>() })
    });
    let aliases: serde_json::Map<_, _> =
        available.aliases().map(|(name, ids)| (name.to_owned(), json!(ids))).collect();
    json!({ "providers": providers.collect::<Value>(), "aliases": aliases, "default": available.default_ids() })
}
