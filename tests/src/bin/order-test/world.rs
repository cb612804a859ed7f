//! One sequence's folder, processes and services, and what can be seen of them from outside.

use std::{
    fmt::Write,
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use llm_do_tests::{
    fleet::{Services, ask_worker, worker},
    process::{Finished, Running, Signal, within},
    sandbox::Sandbox,
};
use serde_json::Value;

use crate::{
    fault::{Fault, Promise},
    provider::Provider,
    subject::{Call, KEY_VARIABLE, Subject, row_of},
};

/// Only a hang gets near this.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A fleet in which nothing has changed for so long is taken to be at rest.
const REST: Duration = Duration::from_millis(400);
pub const OUTPUT: &str = "../out.jsonl";

/// An entry of `runs list`.
#[derive(Clone, PartialEq, Eq)]
pub struct Listed {
    pub id: String,
    pub row: usize,
    pub is_running: bool,
    /// It has stopped without an answer.
    pub is_unanswered: bool,
    pub resumed_from: Option<String>,
    pub own_tokens: u64,
    pub task_tokens: u64,
    pub question: Option<Question>,
}

/// A call that waits for an approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub run: String,
    pub step: String,
    pub call: Call,
}

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    FirstLine,
    MiddleLine,
    Deletion,
}

pub struct Started {
    pub process: Running,
    line: String,
}

pub struct World<'a> {
    pub subject: Subject,
    pub provider: Provider,
    transcript: String,
    services: Option<&'a Services>,
    /// The task queue, and the prefix in the store.
    name: String,
    worker: Option<Running>,
    /// Last, so that the worker has ended when its files go.
    sandbox: Sandbox,
}

pub fn tokens_of(usage: &Value, prefix: &str) -> u64 {
    let count = |name: &str| usage[format!("{prefix}{name}")].as_u64().unwrap_or_default();
    count("input_tokens") + count("output_tokens")
}

impl Listed {
    fn read(entry: &Value) -> Option<Self> {
        let id = entry["run_id"].as_str()?;
        let waiting = &entry["waiting_for"][0];
        let question = waiting["id"].as_str().zip(Call::from_args(&waiting["args"]));
        Some(Self {
            id: id.into(),
            row: row_of(entry["prompt"].as_str()?)?,
            is_running: entry["status"] == "running",
            is_unanswered: entry["status"] != "running" && entry["status"] != "completed",
            resumed_from: entry["resumed_from"].as_str().map(String::from),
            own_tokens: tokens_of(entry, ""),
            task_tokens: tokens_of(entry, "task_"),
            question: question.map(|(step, call)| Question {
                run: id.into(),
                step: step.into(),
                call,
            }),
        })
    }
}

impl<'a> World<'a> {
    pub fn new(
        subject: Subject,
        program: &Path,
        services: Option<&'a Services>,
        seed: u64,
    ) -> Self {
        let provider = Provider::start(subject.plans.clone());
        let name = format!("orders-{seed}");
        let mut sandbox = subject.project(&provider.url()).with_binary(program);
        if let Some(services) = services {
            sandbox = services.join(sandbox, &name).env("LLM_DO_FLEET_TIMEOUT_S", "4");
        }
        let worker = services.map(|_| worker(&sandbox, &[]));
        let transcript = format!("{subject:?}\n");
        Self { subject, provider, transcript, services, name, worker, sandbox }
    }

    pub fn note(&mut self, text: &str) {
        writeln!(self.transcript, "{text}").unwrap();
    }

    pub fn start(&self, words: &[String], has_key: bool) -> Started {
        let mut command = self.sandbox.command(&[]);
        command.args(words);
        let mut line = format!("llm-do {}", words.join(" "));
        if !has_key {
            command.env_remove(KEY_VARIABLE);
            line = format!("{KEY_VARIABLE}= {line}");
        }
        Started { process: Running::start(&mut command), line }
    }

    pub fn finish(&mut self, started: Started) -> Result<Finished, Fault> {
        let line = started.line.clone();
        let finished = self.finish_quietly(started)?;
        self.note_command(&line, &format!("{}{}", finished.stderr, finished.stdout));
        self.note(&finished.code.map_or("  killed".into(), |code| format!("  exit {code}")));
        Ok(finished)
    }

    fn finish_quietly(
        &mut self,
        Started { mut process, line }: Started,
    ) -> Result<Finished, Fault> {
        let has_ended = within(PATIENCE, || process.has_ended().then_some(())).is_some();
        if !has_ended || process.output().contains("panicked") {
            self.note_command(&line, &process.output());
            let what = if has_ended { "panicked" } else { "hangs" };
            return Err(Promise::Ends.broken(format!("`{line}` {what}")));
        }
        Ok(process.finish())
    }

    fn note_command(&mut self, line: &str, output: &str) {
        self.note(&format!("$ {line}"));
        for line in output.lines() {
            self.note(&format!("  | {}", &line[..line.floor_char_boundary(400)]));
        }
    }

    /// The runs, newest first.
    pub fn list(&mut self) -> Result<Vec<Listed>, Fault> {
        let started = self.start(&["runs", "list", "--json"].map(String::from), true);
        let listed = self.finish_quietly(started)?;
        let entries: Option<Vec<Value>> = serde_json::from_str(&listed.stdout).ok();
        let runs = entries.and_then(|entries| entries.iter().map(Listed::read).collect());
        runs.ok_or_else(|| Promise::Completes.broken(format!("`runs list` gives {listed:?}")))
    }

    /// The runs, once the worker has nothing left to do.
    pub fn settle(&mut self) -> Result<Vec<Listed>, Fault> {
        if self.worker.is_none() {
            return self.list();
        }
        let started = Instant::now();
        let mut before = None;
        while started.elapsed() < PATIENCE {
            let runs = self.list()?;
            let now = Some((runs.clone(), self.provider.served()));
            if now == before && !runs.iter().any(|run| run.is_running) && self.is_worker_idle()? {
                return Ok(runs);
            }
            before = now;
            thread::sleep(REST);
        }
        Err(Promise::Ends.broken("the fleet does not come to rest"))
    }

    fn is_worker_idle(&mut self) -> Result<bool, Fault> {
        let Some(worker) = &mut self.worker else { return Ok(true) };
        let is_sound = !worker.has_ended() && !worker.output().contains("panicked");
        Promise::Ends
            .requires(is_sound, || format!("the worker has failed: {}", worker.output()))?;
        Ok(ask_worker(worker, "/metrics").contains("runs_active 0\n"))
    }

    pub fn into_transcript(mut self) -> String {
        if let Some(output) = self.worker.as_ref().map(Running::output) {
            self.note_command("llm-do worker .", &output);
        }
        self.transcript
    }

    pub fn signal_worker(&self, signal: Signal) {
        if let Some(worker) = &self.worker {
            worker.signal(signal);
        }
    }

    pub fn kill_and_replace_worker(&mut self) {
        self.signal_worker(Signal::KILL);
        self.worker = Some(worker(&self.sandbox, &[]));
    }

    pub fn hold_next_call(&self) {
        self.sandbox.write("../hold", "");
    }

    pub fn is_holding_call(&self) -> bool {
        self.sandbox.path("../held").exists()
    }

    pub fn release(&self) {
        // In this order, since the tool renames the first to the second.
        for name in ["../hold", "../held"] {
            let _ = fs::remove_file(self.sandbox.path(name));
        }
        self.provider.open();
        self.signal_worker(Signal::CONT);
    }

    /// The calls that have taken effect, in order.
    pub fn effects(&self) -> Vec<Call> {
        self.whole_lines("../effects").iter().filter_map(Call::from_args).collect()
    }

    pub fn batch_output(&self) -> Vec<Value> {
        self.whole_lines(OUTPUT)
    }

    fn whole_lines(&self, name: &str) -> Vec<Value> {
        let text = self.sandbox.read(name).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The stored eval's file with this ending: `jsonl` while it is unfinished, and then `json`.
    pub fn eval_file(&self, ending: &str) -> Option<String> {
        let files = fs::read_dir(self.sandbox.path("../home/runs/evals")).ok()?;
        let mut paths = files.flatten().map(|file| file.path());
        let path = paths.find(|path| path.extension().is_some_and(|own| own == ending))?;
        fs::read_to_string(path).ok().filter(|text| !text.is_empty())
    }

    /// False if the journal has no such part.
    pub fn damage(&self, run: &str, damage: Damage, pick: usize) -> bool {
        match self.services {
            Some(services) => self.damage_chunk(services, run, damage),
            None => self.damage_file(run, damage, pick),
        }
    }

    fn damage_file(&self, run: &str, damage: Damage, pick: usize) -> bool {
        let path = self.sandbox.journal_path(run);
        let Ok(text) = fs::read_to_string(&path) else { return false };
        let mut lines: Vec<_> = text.split_inclusive('\n').collect();
        let at = match damage {
            Damage::Deletion => return fs::remove_file(path).is_ok(),
            Damage::FirstLine if lines.len() > 1 => 0,
            // A last line that is damaged rightly passes for a torn write.
            Damage::MiddleLine if lines.len() > 2 => 1 + pick % (lines.len() - 2),
            Damage::FirstLine | Damage::MiddleLine => return false,
        };
        lines[at] = "damaged\n";
        fs::write(path, lines.concat()).is_ok()
    }

    fn damage_chunk(&self, services: &Services, run: &str, damage: Damage) -> bool {
        let number = u8::from(matches!(damage, Damage::MiddleLine));
        let key = format!("runs/{run}/{number:010}");
        if !services.has_object(&self.name, &key) {
            return false;
        }
        match damage {
            Damage::Deletion => services.delete_object(&self.name, &key),
            Damage::FirstLine | Damage::MiddleLine => {
                services.put_object(&self.name, &key, b"damaged")
            }
        }
        true
    }
}
