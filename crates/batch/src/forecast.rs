//! What a batch or an eval is likely to cost, and the note of what earlier rows have cost that this rests on.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use llm_do_host::project::{
    Project,
    events::Usage,
    journal::{digest, open_private},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{progress::Monitor, update::basis::Basis};

/// A folder among those of the batches.
const NOTES: &str = "costs";
/// How long a reply is taken to be until one has been seen.
pub const ASSUMED_REPLY_TOKENS: u64 = 200;
/// As in English prose or code.
pub const BYTES_PER_TOKEN: u64 = 4;

/// What some rows will use.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    /// The entry agent's model.
    pub model: String,
    /// Of all the rows together. It has no cost if the model's price is unknown.
    pub usage: Usage,
    /// The rows whose real costs it rests on. With none, it rests on the size of each first request.
    pub sample: Option<Sample>,
}

/// Rows or trials that have run.
#[derive(Clone, Debug, Serialize)]
pub struct Sample {
    /// How many.
    pub rows: u64,
    /// The output of their batch, or the id of their eval.
    pub source: String,
    /// Whether the project's files were others then.
    pub is_out_of_date: bool,
}

/// What some rows or trials have used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Costs {
    rows: u64,
    usage: Usage,
    /// The sum of the sizes of their first requests.
    bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Note {
    source: String,
    basis: String,
    costs: Costs,
}

/// The note of what an agent's newest batch or eval has used, with the models that it has now.
pub struct CostNote<'a> {
    project: &'a Project,
    basis: String,
    /// `None` if there is no folder for state.
    path: Option<PathBuf>,
}

impl<'a> CostNote<'a> {
    /// `state` keeps the state of all batches. Each `command` has notes of its own, since an eval also
    /// pays for its judges. Call this before any request, as a dry run does, since a model's id may change
    /// as it loads.
    pub fn new(state: Option<&Path>, project: &'a Project, command: &str) -> Self {
        let basis = Basis::of_project(project);
        let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
        let agent = project.runtime().entry_name();
        let identity = json!([command, root.to_string_lossy(), agent, basis.models]).to_string();
        let path = state.map(|state| state.join(NOTES).join(&digest(identity.as_bytes())[..32]));
        Self { project, basis: basis.id(), path }
    }

    /// A note that cannot be read only makes a forecast say that it rests on less.
    fn read(&self) -> Option<Note> {
        serde_json::from_slice(&fs::read(self.path.as_ref()?).ok()?).ok()
    }

    /// Keeps `costs`, with those that are there if they are from the same `source` and project files.
    pub fn keep(&self, mut costs: Costs, source: &str, monitor: &dyn Monitor) {
        let Some(path) = self.path.as_ref().filter(|_| costs.rows > 0) else { return };
        if let Some(old) = self.read().filter(|it| it.source == source && it.basis == self.basis) {
            costs.rows += old.costs.rows;
            costs.usage += old.costs.usage;
            costs.bytes += old.costs.bytes;
        }
        let note = Note { source: source.into(), basis: self.basis.clone(), costs };
        let write = || -> io::Result<()> {
            let mut file = open_private(path)?;
            file.set_len(0)?;
            file.write_all(&serde_json::to_vec(&note)?)
        };
        if let Err(error) = write() {
            monitor.on_warning(&format!("a dry run will not know what this has cost: {error}"));
        }
    }

    /// What this many `rows` will use, whose inputs have `bytes` on average.
    pub fn forecast(&self, rows: u64, bytes: f64) -> Forecast {
        let runtime = self.project.runtime();
        let (model, bytes) =
            (runtime.entry_model().into(), runtime.entry_request_bytes() as f64 + bytes);
        if let Some(Note { source, basis, costs }) = self.read() {
            let usage = costs.scaled(rows, bytes, |input| runtime.entry_price(input, 0));
            let sample = Sample { rows: costs.rows, source, is_out_of_date: basis != self.basis };
            return Forecast { model, usage, sample: Some(sample) };
        }
        let input = bytes / BYTES_PER_TOKEN as f64;
        let mut usage = Usage::new((input * rows as f64) as u64, ASSUMED_REPLY_TOKENS * rows);
        usage.requests = rows;
        let each = runtime.entry_price(input.ceil() as u64, ASSUMED_REPLY_TOKENS);
        usage.cost_usd = each.map(|usd| usd * rows as f64);
        Forecast { model, usage, sample: None }
    }
}

impl Costs {
    /// Adds a row with an input of `bytes`. `usage` includes what its reused replies took when they were
    /// written. A row that has made no request says nothing.
    pub fn add(&mut self, usage: Usage, bytes: usize, project: &Project) {
        if usage.requests > 0 {
            self.rows += 1;
            self.usage += usage;
            self.bytes += (project.runtime().entry_request_bytes() + bytes) as u64;
        }
    }

    /// What `rows` others would use, whose first requests have `bytes` on average. A longer input is paid
    /// for in each of a row's requests. `price` is that of a request's input tokens.
    fn scaled(&self, rows: u64, bytes: f64, price: impl Fn(u64) -> Option<f64>) -> Usage {
        let times = rows as f64 / self.rows.max(1) as f64;
        let scaled = |count: u64| (count as f64 * times).round() as u64;
        let requests = scaled(self.usage.requests);
        let growth = (bytes - self.bytes as f64 / self.rows.max(1) as f64) / BYTES_PER_TOKEN as f64;
        let input = scaled(self.usage.input_tokens) as f64;
        // Sizes are a rough guide, so rows are never taken to use less than a tenth. A model that counts
        // no tokens will count none.
        let more = if input > 0.0 { (growth * requests as f64).max(-0.9 * input) } else { 0.0 };
        let mut usage = Usage::new((input + more).round() as u64, scaled(self.usage.output_tokens));
        usage.requests = requests;
        usage.cached_tokens = scaled(self.usage.cached_tokens).min(usage.input_tokens);
        let per_token = price(1000).map(|usd| usd / 1000.0);
        usage.cost_usd = self.usage.cost_usd.map(|usd| {
            let usd = usd * times;
            let per_token =
                per_token.unwrap_or(usd / (input + usage.output_tokens as f64).max(1.0));
            (usd + more * per_token).max(0.1 * usd)
        });
        usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten rows of two requests each, whose first had 400 bytes.
    fn sample() -> Costs {
        let mut usage = Usage::new(3000, 500).with_cost_usd(0.5);
        usage.requests = 20;
        Costs { rows: 10, usage, bytes: 4000 }
    }

    #[test]
    fn rows_of_the_same_size_cost_the_same() {
        let usage = sample().scaled(100, 400.0, |_| None);
        assert_eq!((usage.requests, usage.input_tokens, usage.output_tokens), (200, 30_000, 5000));
        assert_eq!(usage.cost_usd, Some(5.0));
    }

    #[test]
    fn a_longer_input_is_paid_for_in_every_request() {
        let usage = sample().scaled(100, 800.0, |tokens| Some(tokens as f64 * 1e-4));
        assert_eq!(usage.input_tokens, 50_000);
        assert!((usage.cost_usd.unwrap() - 7.0).abs() < 1e-9);
    }
}
