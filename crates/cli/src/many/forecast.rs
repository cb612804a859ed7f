//! Puts what a dry run expects into words.

use llm_do_batch::{ASSUMED_REPLY_TOKENS, BYTES_PER_TOKEN, Forecast, Sample};
use llm_do_ui_display::parts::{cost, counted};

pub(crate) const REUSE_MAKES_IT_LESS: &str = "Replies that can be reused will make it less.";

/// The tokens and the cost, in one sentence.
pub(crate) fn figures(Forecast { model, usage, .. }: &Forecast) -> String {
    let price = match usage.cost_usd {
        Some(usd) if usd > 0.0 => format!("Likely cost: {}.", cost(Some(usd))),
        Some(_) => "It costs nothing.".into(),
        None => "The model's price is unknown.".into(),
    };
    format!(
        "About {}, {} input tokens and {} output tokens, with {model}. {price}",
        counted(usage.requests, "request"),
        usage.input_tokens,
        usage.output_tokens,
    )
}

/// What the figures rest on. `noun` is what the command runs, such as `row`, and `source` gives the
/// words for where a sample is from.
pub(crate) fn grounds(forecast: &Forecast, noun: &str, source: fn(&str) -> String) -> String {
    let Some(Sample { rows, source: name, is_out_of_date }) = &forecast.sample else {
        return format!(
            "This rests on the size of each {noun}'s first request, at {BYTES_PER_TOKEN} bytes a token, and assumes one reply of {ASSUMED_REPLY_TOKENS} tokens. It leaves out attachments, tool calls, other agents and the cache. For real figures, run --sample 20 first."
        );
    };
    let change = if *is_out_of_date { " The project has changed since they ran." } else { "" };
    format!(
        "This rests on what {} of {} really used, adjusted for the size of these inputs.{change}",
        counted(*rows, noun),
        source(name)
    )
}
