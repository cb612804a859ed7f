//! `llm-do runs show`.

use std::process::Command;

use llm_do_tests::{
    journal::three_deep,
    sandbox::{Sandbox, binary, repository},
};
use serde_json::{Value, json};

pub const HOSTILE: &str = r#"</pre></title><script>document.title='owned'</script><img src=x onerror="document.title='owned'"><style>*{display:none}</style>&amp;"#;

/// Opens the run's page in Chromium, clicks the first row that has `label`, and says what is there.
fn in_browser(sandbox: &Sandbox, label: &str) -> Value {
    sandbox.llm_do(&["runs", "show", "last", "--html", "page.html"]).exits(0);
    open_page(sandbox, label)
}

/// The same for any `page.html`.
pub fn open_page(sandbox: &Sandbox, label: &str) -> Value {
    let modules = binary().ancestors().nth(2).unwrap().join("tools/node/node_modules");
    let mut node = Command::new("node");
    node.arg(repository().join("tests/data/open_page.cjs"))
        .arg(sandbox.path("page.html"))
        .arg(label);
    let output = node.env("NODE_PATH", modules).output().unwrap();
    assert!(
        output.status.success(),
        "scripts/test installs what this needs\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_waterfall_has_the_tree_the_totals_and_the_slowest_steps_across_a_resume() {
    let sandbox = three_deep(5);
    sandbox.run(&["--allow", "shell(=echo first >> effects; sleep 0.005)"]).exits(4);
    sandbox.resume("last", &["--approve-all"]).exits(0);
    let text = sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout;
    let row = |start: &str| {
        text.lines()
            .find(|row| row.starts_with(start))
            .unwrap_or_else(|| panic!("{start:?} in\n{text}"))
    };
    assert!(row("⋯ main · run ").contains('─') && row("main · run ").contains('─'));
    assert!(row("  script:").contains('▒') && row("  compaction").contains('≡'));
    assert!(row("      shell echo left again").contains('█'));
    assert!(row("      shell echo left again").find('█') > row("  read_file brief").find('█'));
    row("  middle right");
    row("    leaf right");
    assert_eq!(row("middle ").split_whitespace().nth(1), Some("2"), "a resumed call counts once");
    assert!(text.split_once("Slowest steps\n").unwrap().1.contains("shell echo"));
    assert!(
        text.lines().all(|row| row.chars().count() <= 120) && !text.contains('\u{1b}'),
        "{text}"
    );
}

#[test]
fn the_page_opens_a_step_on_a_click_and_keeps_all_text_as_text() {
    let calls = json!([{ "tool": "read_file", "args": { "path": "evil" } }, { "tool": HOSTILE, "args": { HOSTILE: HOSTILE } }]);
    let replies = json!([{ "turn": 1, "text": HOSTILE, "calls": calls }, { "text": HOSTILE }]);
    let sandbox = Sandbox::scripted(&format!("name: {HOSTILE:?}\ntools: [read_file]"), replies)
        .file("evil", HOSTILE);
    sandbox.llm_do(&["run", "main.agent", HOSTILE]).exits(0);
    let page = in_browser(&sandbox, "read_file evil");
    assert_eq!(
        (&page["title"], &page["heading"]),
        (&json!(format!("{HOSTILE} · llm-do")), &json!(HOSTILE))
    );
    assert_eq!(
        json!([page["foreign"], page["requests"], page["errors"], page["rows"]]),
        json!([0, 1, [], 5])
    );
    assert_eq!(page["before_click"], json!([]));
    let shown = |at: usize| {
        serde_json::from_str::<Value>(page["after_click"][at].as_str().unwrap()).unwrap()
    };
    assert_eq!((shown(0), &shown(1)["content"]), (json!({ "path": "evil" }), &json!(HOSTILE)));
    assert_eq!(page["backgrounds"], json!(["rgb(255, 255, 255)", "rgb(20, 23, 29)"]));
}

#[test]
fn the_page_works_with_ten_thousand_steps() {
    let names: Vec<_> = (1..=10_000).map(|number| format!("file-{number}")).collect();
    let calls = json!([{ "tool": "look", "args": { "path": "$item" }, "each": names }]);
    let sandbox = Sandbox::scripted("", json!([{ "turn": 1, "calls": calls }, { "text": "Done" }]));
    sandbox.run(&["-q"]).exits(0);
    assert!(sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout.contains("+9803 more rows"));
    let page = in_browser(&sandbox, "look file-10000");
    assert_eq!(page["rows"], 10_003);
    assert!(page["after_click"][0].as_str().unwrap().contains("file-10000"), "{page}");
}

/// `main` calls `middle`, which calls `leaf`. The leaf's replies come first in the script.
fn nested(leaf: Value, usd: f64) -> Sandbox {
    let usage = json!({ "input_tokens": 100, "output_tokens": 10, "cost_usd": usd });
    let calls =
        |tool: &str| json!([{ "tool": tool, "args": { "input": "a long request ".repeat(9) } }]);
    let mut replies = leaf.as_array().unwrap().clone();
    replies.extend([
        json!({ "agent": "main", "turn": 1, "usage": usage, "calls": calls("middle") }),
        json!({ "agent": "middle", "turn": 1, "usage": usage, "calls": calls("leaf") }),
        json!({ "usage": usage, "text": "Done" }),
    ]);
    let files = ["main.agent", "middle.agent", "leaf.agent"];
    Sandbox::default()
        .script(replies.into())
        .agent("main", "toolsets: [middle]")
        .agent("middle", "toolsets: [leaf]")
        .agent("leaf", "")
        .project(json!({ "agent_files": files }))
}

fn shown(sandbox: &Sandbox) -> String {
    sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout
}

#[test]
fn an_agents_cost_includes_the_agents_that_it_called() {
    let costs = |usd: f64| {
        let sandbox = nested(json!([]), usd);
        sandbox.run(&[]).exits(0);
        let text = shown(&sandbox);
        let last_words = text.lines().skip(1).take(8).filter_map(|row| row.rsplit(' ').next());
        last_words.collect::<Vec<_>>().join(" ")
    };
    // The run, its request, `middle`, its request, `leaf`, its request, and the two last requests.
    assert_eq!(costs(1.0), "$5.00 $1.00 $3.00 $1.00 $1.00 $1.00 $1.00 $1.00");
    assert!(costs(0.00002).starts_with("$0.0001 $0.00002 $0.00006 $0.00002 "));
}

#[test]
fn a_request_that_fails_is_marked_and_has_its_error() {
    let failed_requests = |sandbox: &Sandbox| {
        let text = shown(sandbox);
        let rows: Vec<_> = text.lines().map(str::trim_start).collect();
        assert!(!rows.iter().any(|row| row.starts_with("⋯ script:")), "{text}");
        let failed = rows.windows(2).filter(|pair| pair[0].starts_with("✗ script:"));
        failed.map(|pair| pair[1].contains("out of order")).collect::<Vec<_>>()
    };
    let alone = Sandbox::scripted("", json!([{ "error": "out of order", "retryable": true }]));
    alone.run(&["--max-retries", "1"]).exits(1);
    assert_eq!(failed_requests(&alone), [true, true]);

    let deep = nested(json!([{ "agent": "leaf", "error": "out of order" }]), 0.01);
    deep.run(&[]);
    assert_eq!(failed_requests(&deep), [true]);
}
