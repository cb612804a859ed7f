//! `/metrics`, in Prometheus's text format. No label's value comes from a client.

use std::{
    collections::BTreeMap,
    fmt::Write,
    sync::{Mutex, PoisonError},
};

use llm_do_project::{
    RuntimeEvent,
    events::{AgentEvent, EventKind, ToolKind},
    journal::Status,
};

const BUCKETS_S: [f64; 8] = [0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0];
const COUNTERS: [(&str, &str); 5] = [
    ("http_requests_total", "Requests, by route and status."),
    ("runs_total", "Runs that have ended, by status."),
    ("tool_calls_total", "Steps that have ended, by kind and outcome."),
    ("tokens_total", "Tokens of runs that have ended."),
    ("cost_usd_total", "The cost of runs that have ended, where it is known."),
];

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    /// By name and labels.
    counters: BTreeMap<(&'static str, String), f64>,
    durations: [u64; BUCKETS_S.len()],
    runs: u64,
    active_runs: u64,
    seconds: f64,
}

impl Counts {
    fn add(&mut self, name: &'static str, labels: String, amount: f64) {
        *self.counters.entry((name, labels)).or_default() += amount;
    }
}

impl Metrics {
    fn counts(&self) -> std::sync::MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count_request(&self, route: &str, status: u16) {
        self.counts().add(
            "http_requests_total",
            format!(r#"{{route="{route}",status="{status}"}}"#),
            1.0,
        );
    }

    pub(crate) fn count_event(&self, event: &RuntimeEvent) {
        match &event.kind {
            EventKind::Agent { event: AgentEvent::StepFinished { kind, failure, .. }, .. } => {
                let kind = match kind {
                    ToolKind::Mcp => "mcp",
                    ToolKind::FileSearch => "file_search",
                    ToolKind::WebSearch => "web_search",
                    _ => "function",
                };
                let outcome = failure.map_or("completed", |failure| {
                    if failure.leaves_unfinished() { "unfinished" } else { "error" }
                });
                self.counts().add(
                    "tool_calls_total",
                    format!(r#"{{kind="{kind}",outcome="{outcome}"}}"#),
                    1.0,
                );
            }
            EventKind::RunStarted { .. } => self.counts().active_runs += 1,
            EventKind::RunFinished { outcome, usage, duration_ms, .. } => {
                let (mut counts, seconds) = (self.counts(), *duration_ms as f64 / 1000.0);
                counts.active_runs -= 1;
                counts.add("runs_total", format!(r#"{{status="{}"}}"#, Status::from(outcome)), 1.0);
                counts.add(
                    "tokens_total",
                    r#"{direction="input"}"#.into(),
                    usage.input_tokens as f64,
                );
                counts.add(
                    "tokens_total",
                    r#"{direction="output"}"#.into(),
                    usage.output_tokens as f64,
                );
                counts.add("cost_usd_total", String::new(), usage.cost_usd.unwrap_or_default());
                (counts.runs, counts.seconds) = (counts.runs + 1, counts.seconds + seconds);
                counts
                    .durations
                    .iter_mut()
                    .zip(BUCKETS_S)
                    .for_each(|(count, most)| *count += u64::from(seconds <= most));
            }
            _ => {}
        }
    }

    pub(crate) fn to_text(&self) -> String {
        let (counts, mut text) = (self.counts(), String::new());
        let heading = |name: &str, kind: &str, help: &str| {
            format!("# HELP llm_do_{name} {help}\n# TYPE llm_do_{name} {kind}\n")
        };
        for (name, help) in COUNTERS {
            text += &heading(name, "counter", help);
            for ((_, labels), value) in
                counts.counters.iter().filter(|((other, _), _)| *other == name)
            {
                let _ = writeln!(text, "llm_do_{name}{labels} {value}");
            }
        }
        text += &heading("runs_active", "gauge", "Runs that are under way.");
        let _ = writeln!(text, "llm_do_runs_active {}", counts.active_runs);
        text += &heading("run_duration_seconds", "histogram", "How long runs took.");
        let buckets = BUCKETS_S.iter().map(f64::to_string).zip(counts.durations);
        for (most, count) in buckets.chain([("+Inf".into(), counts.runs)]) {
            let _ = writeln!(text, r#"llm_do_run_duration_seconds_bucket{{le="{most}"}} {count}"#);
        }
        let _ = writeln!(
            text,
            "llm_do_run_duration_seconds_sum {}\nllm_do_run_duration_seconds_count {}",
            counts.seconds, counts.runs
        );
        text
    }
}
