//! What a batch is likely to cost, and the note of what earlier rows have cost that this rests on.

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

use crate::update::basis::Basis;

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

/// Rows that have run.
#[derive(Clone, Debug, Serialize)]
pub struct Sample {
    /// How many.
    pub rows: u64,
    /// The output that they were for.
    pub out: String,
    /// Whether the project's files were others then.
    pub is_out_of_date: bool,
}

/// What the rows of an agent's newest batch have used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Costs {
    rows: u64,
    usage: Usage,
    /// The sum of the sizes of their first requests.
    bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Note {
    out: String,
    basis: String,
    costs: Costs,
}

impl Costs {
    /// Adds a row that has used `usage`, with an input of `bytes`.
    pub(crate) fn add(&mut self, usage: Usage, bytes: usize, project: &Project) {
        self.rows += 1;
        self.usage += usage;
        self.bytes += (project.runtime().entry_request_bytes() + bytes) as u64;
    }

    /// Keeps them in `state` for dry runs, with those that are there if they are of the same batch.
    pub(crate) fn keep(
        mut self,
        state: &Path,
        project: &Project,
        basis: &Basis,
        out: &Path,
    ) -> io::Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let (path, out, basis) =
            (note_path(state, project, basis), out.to_string_lossy().into(), basis.id());
        if let Some(Note { costs, .. }) =
            read(&path).filter(|it| it.out == out && it.basis == basis)
        {
            self.rows += costs.rows;
            self.usage += costs.usage;
            self.bytes += costs.bytes;
        }
        let mut file = open_private(&path)?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(&Note { out, basis, costs: self })?)
    }
}

/// Another model's rows say little of this one's.
fn note_path(state: &Path, project: &Project, basis: &Basis) -> PathBuf {
    let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
    let identity = json!([root.to_string_lossy(), project.runtime().entry_name(), basis.models]);
    state.join(NOTES).join(&digest(identity.to_string().as_bytes())[..32])
}

/// A note that cannot be read only makes a forecast say that it rests on less.
fn read(path: &Path) -> Option<Note> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

impl Forecast {
    /// For this many `rows`, whose inputs have `bytes` on average.
    pub(crate) fn of(
        rows: u64,
        bytes: f64,
        project: &Project,
        basis: &Basis,
        state: Option<&Path>,
    ) -> Self {
        let note = state.and_then(|state| read(&note_path(state, project, basis)));
        let mut forecast = Self::by_size(rows, bytes, project);
        if let Some(Note { out, basis: then, costs }) = note {
            let runtime = project.runtime();
            let bytes = runtime.entry_request_bytes() as f64 + bytes;
            forecast.usage = costs.scaled(rows, bytes, |input| runtime.entry_price(input, 0));
            forecast.sample =
                Some(Sample { rows: costs.rows, out, is_out_of_date: then != basis.id() });
        }
        forecast
    }

    /// For this many `rows` that each make one request, and whose inputs have `bytes` on average.
    pub fn by_size(rows: u64, bytes: f64, project: &Project) -> Self {
        let runtime = project.runtime();
        let input = (runtime.entry_request_bytes() as f64 + bytes) / BYTES_PER_TOKEN as f64;
        let mut usage = Usage::new((input * rows as f64) as u64, ASSUMED_REPLY_TOKENS * rows);
        usage.requests = rows;
        let each = runtime.entry_price(input.ceil() as u64, ASSUMED_REPLY_TOKENS);
        usage.cost_usd = each.map(|usd| usd * rows as f64);
        Self { model: runtime.entry_model().into(), usage, sample: None }
    }
}

impl Costs {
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
