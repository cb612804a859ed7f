//! A sandbox's stored runs, and a nested project to interrupt.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

impl Sandbox {
    pub fn journal_path(&self, run: &str) -> PathBuf {
        self.path(&format!("../home/runs/{run}.jsonl"))
    }

    pub fn journal(&self, run: &str) -> String {
        fs::read_to_string(self.journal_path(run)).unwrap()
    }

    /// Leaves the store with this one journal in it.
    pub fn restore_journal(&self, run: &str, content: impl AsRef<[u8]>) {
        let _ = fs::remove_dir_all(self.path("../home/runs"));
        self.write(&format!("../home/runs/{run}.jsonl"), content);
    }

    /// `llm-do runs list --json`.
    pub fn stored_runs(&self) -> Vec<Value> {
        self.runs_with(&[])
    }

    /// The same, with more arguments.
    pub fn runs_with(&self, more: &[&str]) -> Vec<Value> {
        let listed = self.llm_do(&[&["runs", "list", "--json"], more].concat()).exits(0);
        serde_json::from_str(&listed.stdout).unwrap()
    }

    /// Copies `from`, a folder under `tests/data`, into the sandbox.
    pub fn copy_data(&self, from: &str, to: &str) {
        let from = crate::sandbox::repository().join("tests/data").join(from).join(".");
        assert!(
            std::process::Command::new("cp")
                .arg("-R")
                .arg(from)
                .arg(self.path(to))
                .status()
                .unwrap()
                .success()
        );
    }

    /// The lines that the calls of [`three_deep`] have written, sorted.
    pub fn effects(&self) -> Vec<String> {
        let text = self.read("effects").unwrap_or_default();
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        lines.sort();
        lines
    }
}

/// The agent events of this name among a journal's whole lines.
pub fn agent_events(journal: &str, name: &str) -> Vec<Value> {
    let lines = journal.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let records = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    records
        .map(|record| record["event"]["agent"]["event"][name].clone())
        .filter(|event| !event.is_null())
        .collect()
}

pub const ANSWER: &str = "All of: middle of left\nmiddle of right";
pub const EFFECTS: [&str; 5] = ["first", "left", "left again", "right", "right again"];

/// Three agents deep and two wide, with a `before` step, a compaction, and side effects at the top
/// and the bottom. Each reply and each command takes `delay_ms`.
pub fn three_deep(delay_ms: u64) -> Sandbox {
    let call = |tool, args| json!({ "tool": tool, "args": args });
    let effect = |name: &str| {
        let command = format!("echo {name} >> effects; sleep {}", delay_ms as f64 / 1000.0);
        call("shell", json!({ "command": command }))
    };
    let read = |page: usize| call("read_file", json!({ "path": format!("page{page}") }));
    let mut replies = vec![
        json!({ "match": "The record:", "text": "Some pages were read." }),
        json!({ "agent": "main", "match": "middle of", "text": ["All of: ", "$result"] }),
        json!({ "agent": "main", "match": "END-5", "calls": (["left", "right"].map(|side| call("middle", json!({ "input": side })))) }),
    ];
    replies.extend((1..5).map(|page| json!({ "agent": "main", "match": format!("END-{page}"), "calls": [read(page + 1)] })));
    replies.extend([
        json!({ "agent": "main", "match": "BRIEFED", "reasoning": "Mark it first.", "calls": [effect("first"), read(1)] }),
        json!({ "agent": "middle", "turn": 1, "text": "Passing it down.", "calls": [call("leaf", json!({ "input": "$input" }))] }),
        json!({ "agent": "middle", "text": ["middle of ", "$result"] }),
    ]);
    for side in ["left", "right"] {
        let again = format!("{side} again");
        replies.push(json!({ "agent": "leaf", "input": side, "turn": 1, "calls": [effect(side), effect(&again)] }));
    }
    replies.push(json!({ "agent": "leaf", "text": "$input" }));
    replies.iter_mut().for_each(|reply| reply["delay_ms"] = delay_ms.into());

    let main = "toolsets: [middle, shell]\ntools: [read_file]\ncontext_window: 3000\nbefore: [{tool: read_file, args: {path: brief}}]";
    let sandbox = Sandbox::scripted(main, replies.into()).file("brief", "BRIEFED");
    let sandbox = sandbox.agent("middle", "toolsets: [leaf]").agent("leaf", "toolsets: [shell]");
    (1..=5).fold(sandbox, |sandbox, page| {
        sandbox.file(&format!("page{page}"), format!("{} END-{page}", "word ".repeat(240)))
    })
}
