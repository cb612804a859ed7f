//! Whether time and memory grow faster than the job, when the job is ten times its usual size.

use serde_json::json;

use crate::{
    many,
    measure::{Cost, measure, median},
    repository, web,
};

const ROUNDS: usize = 3;

fn rounds(once: impl Fn() -> Cost) -> Cost {
    median((0..ROUNDS).map(|_| once()).collect())
}

fn batch(rows: usize) -> Cost {
    let (sandbox, _server) = many::served(0);
    sandbox.write("rows.csv", many::rows(rows));
    rounds(|| {
        let _ = std::fs::remove_file(sandbox.path("out.csv"));
        let mut batch =
            sandbox.command(&["batch", "main.agent", "rows.csv", "-o", "out.csv", "-j", "50"]);
        measure(&sandbox, &mut batch, &format!("{rows} of {rows} rows"))
    })
}

fn eval(cases: usize) -> Cost {
    let (sandbox, _server) = many::served(0);
    sandbox.write("evals/all.yaml", many::eval_file(cases));
    let passed = format!("{cases} passed");
    rounds(|| measure(&sandbox, &mut sandbox.command(&["eval", "main.agent", "-j", "50"]), &passed))
}

/// Every line of every file matches, so the tool must count what it cannot return.
fn grep(files: usize) -> Cost {
    let sandbox = repository::tree(files);
    let call = json!({ "tool": "grep", "args": { "pattern": "let " } });
    rounds(|| repository::run(&sandbox, &call, 1, "let ", &[]))
}

/// The undo of a run that changed every file.
fn undo(files: usize) -> Cost {
    let sandbox = repository::tree(files);
    let command = "find src -type f -exec sed -i s/let/var/ {} +";
    let call = json!({ "tool": "shell", "args": { "command": command } });
    rounds(|| {
        repository::run(&sandbox, &call, 1, "exit code 0", &[]);
        let cost = measure(&sandbox, &mut sandbox.command(&["runs", "undo", "last"]), "");
        assert!(sandbox.read("src/0/0/1.rs").unwrap().contains("let "), "nothing was undone");
        cost
    })
}

fn row(name: &str, usual: Cost, large: Cost) {
    let (time, memory) = (large.ms() / usual.ms(), large.peak_mib / usual.peak_mib);
    println!("| {name} | {usual} | {large} | × {time:.1} | × {memory:.1} |");
}

pub fn all() {
    println!("| Usual size | At that size | At ten times that | Time | Memory |");
    println!("|---|---|---|---|---|");
    row("`batch`, 1,000 rows", batch(1000), batch(10_000));
    row("`eval`, 1,000 cases", eval(1000), eval(10_000));
    row("`grep`, 5,000 files that all match", grep(5000), grep(50_000));
    row("`runs undo`, 1,000 changed files", undo(1000), undo(10_000));
    let [usual, large] = [1000, 10_000].map(web::whole_run);
    row("The web page of 1,000 agents, with the page's heap", usual.page, large.page);
    row("The same, with the memory of `llm-do ui`", usual.server, large.server);
    println!();
}
