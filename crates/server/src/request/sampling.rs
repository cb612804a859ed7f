//! Sampling parameters, which chat front ends send by default. They are passed to the models that
//! support them.

use llm_do_project::events::Sampling;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::parsing::parse;
use crate::error::ApiError;

const MAX_STOPS: usize = 16;

/// They are read as JSON, since serde does not say which field of a flattened struct is wrong.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct SamplingParameters {
    #[schemars(with = "Option<f64>", range(min = 0, max = 1))]
    top_p: Value,
    #[schemars(with = "Option<f64>", range(min = -2, max = 2))]
    presence_penalty: Value,
    #[schemars(with = "Option<f64>", range(min = -2, max = 2))]
    frequency_penalty: Value,
    #[schemars(extend("type" = ["string", "array", "null"], "items" = { "type": "string" }, "maxItems" = 16))]
    stop: Value,
    #[schemars(with = "Option<i64>")]
    seed: Value,
}

impl SamplingParameters {
    /// A parameter with its default value is left out, so that it is not sent to a model which
    /// lacks the setting.
    pub(super) fn check(self) -> Result<Option<Box<Sampling>>, ApiError> {
        let number = |name, value, least: f64, most: f64, usual: f64| match parse::<Option<f64>>(
            name, value,
        )? {
            Some(number) if !(least..=most).contains(&number) => {
                Err(ApiError::invalid(name, format!("it must be from {least} to {most}")))
            }
            number => Ok(number.filter(|&number| number != usual)),
        };
        let mut sampling = Sampling::default();
        sampling.top_p = number("top_p", self.top_p, 0.0, 1.0, 1.0)?;
        sampling.presence_penalty =
            number("presence_penalty", self.presence_penalty, -2.0, 2.0, 0.0)?;
        sampling.frequency_penalty =
            number("frequency_penalty", self.frequency_penalty, -2.0, 2.0, 0.0)?;
        sampling.seed = parse("seed", self.seed)?;
        let mut stops = match self.stop {
            Value::String(text) => vec![text],
            list => parse::<Option<Vec<String>>>("stop", list)?.unwrap_or_default(),
        };
        if stops.len() > MAX_STOPS {
            return Err(ApiError::invalid("stop", format!("there may be {MAX_STOPS} at most")));
        }
        stops.retain(|text| !text.is_empty());
        sampling.stop = Some(stops).filter(|stops| !stops.is_empty());
        Ok((sampling != Sampling::default()).then(|| Box::new(sampling)))
    }
}
