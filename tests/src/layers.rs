//! Holds a workspace's dependency graph to the table in docs/architecture.md.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::Path,
    process::Command,
};

use serde_json::Value;

enum May {
    Use(&'static [&'static str]),
    UseAllBut(&'static [&'static str]),
}

/// The workspace crates that each may name, without the `llm-do-` in front.
const TABLE: &[(&str, May)] = &[
    ("runtime-events", May::Use(&[])),
    ("runtime", May::Use(&["runtime-events"])),
    ("ui-adapter", May::Use(&["runtime-events"])),
    ("ui-state", May::Use(&["ui-adapter"])),
    ("ui-display", May::Use(&["ui-adapter", "ui-state"])),
    ("ui-web", May::Use(&["host", "batch", "eval", "ui-adapter", "ui-state"])),
    ("providers", May::Use(&["runtime", "runtime-events"])),
    ("local-model", May::Use(&["runtime", "runtime-events"])),
    ("worktree", May::Use(&[])),
    ("sandbox", May::Use(&["runtime", "runtime-events", "worktree"])),
    ("mcp-client", May::Use(&["runtime", "runtime-events", "sandbox"])),
    ("python", May::Use(&[])),
    ("tools", May::Use(&["runtime", "runtime-events", "sandbox", "worktree", "python"])),
    ("script", May::Use(&["runtime", "runtime-events", "sandbox"])),
    (
        "project",
        May::Use(&[
            "runtime",
            "runtime-events",
            "providers",
            "local-model",
            "tools",
            "mcp-client",
            "script",
            "sandbox",
            "journal",
            "worktree",
        ]),
    ),
    ("journal", May::Use(&["runtime-events"])),
    ("host", May::Use(&["project", "runtime", "runtime-events", "journal", "worktree"])),
    ("batch", May::Use(&["host"])),
    ("eval", May::Use(&["batch", "host", "ui-state"])),
    ("mcp-server", May::Use(&["host", "ui-adapter"])),
    ("jsonrpc", May::Use(&["runtime"])),
    ("acp", May::Use(&["host", "ui-adapter", "jsonrpc"])),
    ("rpc", May::Use(&["host", "batch", "eval", "ui-adapter", "jsonrpc"])),
    ("fleet", May::Use(&["host"])),
    ("telemetry", May::Use(&["runtime-events"])),
    ("server", May::UseAllBut(&["ui-display", "llm-do"])),
    ("llm-do", May::UseAllBut(&[])),
    ("tests", May::UseAllBut(&[])),
    ("embed", May::Use(&["project", "host"])),
];
const TERMINAL_CRATES: [&str; 2] = ["indicatif", "console"];
const MAY_REACH_A_TERMINAL: [&str; 3] = ["ui-display", "llm-do", "tests"];

fn short(name: &str) -> &str {
    name.strip_prefix("llm-do-").unwrap_or(name)
}

fn may_name(user: &str, used: &str) -> bool {
    TABLE.iter().any(|(name, may)| match may {
        May::Use(allowed) => *name == user && allowed.contains(&used),
        May::UseAllBut(refused) => *name == user && !refused.contains(&used),
    })
}

/// Whether the table has a way from one crate to the other.
fn may_reach(user: &str, used: &str, hops: usize) -> bool {
    let through = |(next, _): &(&str, May)| {
        *next != user && may_name(user, next) && may_reach(next, used, hops - 1)
    };
    may_name(user, used) || (hops > 0 && TABLE.iter().any(through))
}

struct Graph<'a> {
    names: HashMap<&'a str, &'a str>,
    members: Vec<&'a str>,
    /// Without dev-dependencies, by package id.
    edges: HashMap<&'a str, Vec<&'a str>>,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl<'a> Graph<'a> {
    fn of(metadata: &'a Value) -> Self {
        let is_shipped =
            |dependency: &&Value| list(&dependency["dep_kinds"]).any(|kind| kind["kind"] != "dev");
        let used_by = |node: &'a Value| {
            list(&node["deps"]).filter(is_shipped).map(|used| text(&used["pkg"])).collect()
        };
        Self {
            names: list(&metadata["packages"])
                .map(|package| (text(&package["id"]), text(&package["name"])))
                .collect(),
            members: list(&metadata["workspace_members"]).map(text).collect(),
            edges: list(&metadata["resolve"]["nodes"])
                .map(|node| (text(&node["id"]), used_by(node)))
                .collect(),
        }
    }

    /// The shortest path to each crate that `member` reaches and should not.
    fn faults_of(&self, member: &'a str) -> Vec<String> {
        let user = short(self.names[member]);
        if !TABLE.iter().any(|(name, _)| *name == user) {
            return vec![format!("{} is not in the table of layers", self.names[member])];
        }
        let (mut faults, mut seen, mut paths) =
            (Vec::new(), HashSet::from([member]), VecDeque::from([vec![member]]));
        while let Some(path) = paths.pop_front() {
            for &next in self.edges[path[path.len() - 1]].iter().filter(|next| seen.insert(next)) {
                let used = short(self.names[next]);
                let allowed = match self.members.contains(&next) {
                    true if path.len() == 1 => may_name(user, used),
                    true => may_reach(user, used, 3),
                    false => {
                        !TERMINAL_CRATES.contains(&used) || MAY_REACH_A_TERMINAL.contains(&user)
                    }
                };
                let path = [&path[..], &[next]].concat();
                if !allowed {
                    let names: Vec<_> = path.iter().map(|id| self.names[id]).collect();
                    faults.push(format!(
                        "{} may not use {}: {}",
                        names[0],
                        self.names[next],
                        names.join(" -> ")
                    ));
                }
                paths.push_back(path);
            }
        }
        faults
    }
}

/// Every breach in the workspace at `root`, with all features on.
pub fn check(root: &Path) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo
        .args(["metadata", "--format-version", "1", "--all-features"])
        .current_dir(root)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata = serde_json::from_slice(&output.stdout).unwrap();
    let graph = Graph::of(&metadata);
    assert!(!graph.members.is_empty(), "cargo metadata lists no members");
    graph.members.iter().flat_map(|member| graph.faults_of(member)).collect()
}
