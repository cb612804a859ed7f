//! The web display in Chromium: what must not grow with a run's length or with the number of runs.

use std::time::Duration;

use llm_do_tests::{
    process::Running,
    sandbox::{Sandbox, repository},
};
use serde_json::json;

use crate::{measure::Cost, store::store_of, work::END};

const ROUNDS: usize = 9;

fn serve(sandbox: &Sandbox) -> (Running, String) {
    let server = Running::start(&mut sandbox.command(&["ui", "--no-open", "--port", "0"]));
    let output = server.wait_for("Whoever").wait_for("token=").output();
    (server, output.lines().find(|line| line.starts_with("http")).unwrap().into())
}

/// For each address, the time until an element that matches `selector` is drawn, and the size of the page's heap then.
fn open<const N: usize>(selector: &str, sides: &[String; N]) -> [Cost; N] {
    let browser = Sandbox::default();
    let mut command = browser.node(repository().join("tests/browser/timing.cjs"));
    let printed = Running::start(command.arg(selector).args(sides))
        .finish_within(Duration::from_secs(600))
        .exits(0);
    let costs: Vec<[f64; 2]> = serde_json::from_str(&printed.stdout).unwrap();
    std::array::from_fn(|side| {
        let [ms, peak_mib] = costs[side];
        Cost { time: Duration::from_secs_f64(ms / 1000.0), peak_mib }
    })
}

fn row(name: &str, selector: &str, sides: &[String; 2]) {
    let [small, large] = open(selector, sides).map(Cost::ms);
    println!("| {name} | {small:.0} ms | {large:.0} ms | {:.2} |", large / small);
}

/// An agent that calls this many others.
fn tree_of(children: usize) -> Sandbox {
    let call =
        json!({ "tool": "child", "each": vec!["Go"; children], "args": { "input": "$item" } });
    let replies = json!([{ "agent": "main", "turn": 1, "calls": [call] }, { "agent": "main", "text": END }, { "text": "Fine" }]);
    let manifest = json!({ "agent_files": ["main.agent", "child.agent"] });
    Sandbox::scripted("toolsets: [child]", replies)
        .agent("child", "description: Helps.")
        .project(manifest)
}

/// The addresses of fresh runs with at least this many events each.
fn runs_of(sandbox: &Sandbox, address: &str, events: usize) -> String {
    (0..ROUNDS).for_each(|_| drop(sandbox.llm_do(&["run", ".", "Go", "-q"]).exits(0)));
    let ids: Vec<_> = sandbox
        .runs_with(&["-n", &ROUNDS.to_string()])
        .iter()
        .map(|run| run["run_id"].as_str().unwrap().to_owned())
        .collect();
    let stored = std::fs::read_to_string(sandbox.journal_path(&ids[0])).unwrap().lines().count();
    assert!((events..events * 5 / 4).contains(&stored), "{stored} events");
    ids.iter()
        .map(|id| address.replace("/?", &format!("/runs/{id}?")))
        .collect::<Vec<_>>()
        .join(",")
}

/// The time until a run's answer is drawn, with the memory of the page and with that of its server.
pub struct Opened {
    pub page: Cost,
    pub server: Cost,
}

pub fn whole_run(agents: usize) -> Opened {
    let sandbox = tree_of(agents);
    let (server, address) = serve(&sandbox);
    let [page] = open(".answer", &[runs_of(&sandbox, &address, 10 * agents)]);
    Opened { page, server: Cost { peak_mib: server.mib("VmHWM"), ..page } }
}

pub fn all() {
    println!("| Events in a run | 1,000 | 100,000 | Ratio |\n|---|---|---|---|");
    let sizes = [(tree_of(100), 1000), (tree_of(10_000), 100_000)];
    for (name, selector) in [
        ("Its status and first rows are drawn", "[role=treeitem]"),
        ("All is read, and the answer is drawn", ".answer"),
    ] {
        let servers = sizes.each_ref().map(|(sandbox, _)| serve(sandbox));
        row(
            name,
            selector,
            &[0, 1].map(|side| runs_of(&sizes[side].0, &servers[side].1, sizes[side].1)),
        );
    }

    println!("\n| Stored runs | 1,000 | 100,000 | Ratio |\n|---|---|---|---|");
    let stores = [store_of(1000), store_of(100_000)];
    let servers = stores.each_ref().map(serve);
    row("The list is drawn", "tbody tr", &servers.each_ref().map(|(_, address)| address.clone()));
    println!();
}
