//! What a script saves in tokens, and what it costs in time.

use llm_do_tests::{
    chat,
    records::{SUM_OF_ORDERS, sum_of_orders},
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{
    measure::{measure, side_by_side},
    work::END,
};

pub fn all() {
    tokens();
    overhead();
    wide_workflow();
}

/// The bytes of all requests and of the model's calls, for an agent whose model makes `calls`.
fn bytes_for(toolsets: &str, calls: &[(&str, Value)], must_see: &str) -> usize {
    let server = chat::replying([chat::calls(calls), chat::text(END)]);
    let frontmatter = format!("toolsets: [{toolsets}]\ncontext_window: 1000000");
    Sandbox::served(&frontmatter, &server).with_records().run(&[]).exits(0);
    let requests = server.requests();
    assert!(requests[1].text.contains(must_see));
    let written: usize = calls.iter().map(|(_, args)| args.to_string().len()).sum();
    written + requests.iter().map(|request| request.text.len()).sum::<usize>()
}

fn tokens() {
    let direct = [("shop__all-orders", json!({})), ("shop__customers", json!({}))];
    let sent = bytes_for("shop", &direct, "Order 4999");
    let code =
        format!("const orders = JSON.parse(await tools.shop__all_orders())\n{SUM_OF_ORDERS}");
    let script = [("run_script", json!({ "code": code }))];
    let scripted = bytes_for("shop, javascript", &script, &sum_of_orders().to_string());
    println!("| 5,000 records | Sent to the model | With a script | Ratio |\n|---|---|---|---|");
    println!("| Bytes of all requests and calls | {sent} | {scripted} | 1/{} |\n", sent / scripted);
}

fn overhead() {
    const CALLS: usize = 5000;
    let calling = |tool: &str, args: Value| {
        let replies = json!([
            { "turn": 1, "literal": true, "calls": [{ "tool": tool, "args": args }] },
            { "text": "$result" },
        ]);
        Sandbox::scripted("toolsets: [javascript, code_ro]", replies).file("a", END)
    };
    let reads = format!(
        "let text\nfor (let n = 0; n < {CALLS}; n++) text = await tools.read_file({{ path: 'a' }})\nreturn text"
    );
    let sandboxes = [
        calling("read_file", json!({ "path": "a" })),
        calling("run_script", json!({ "code": "return tools.read_file({ path: 'a' })" })),
        calling("run_script", json!({ "code": reads })),
    ];
    let once = |at: usize| measure(&sandboxes[at], &mut sandboxes[at].run_command(&[]), END);
    let [plain, one] = side_by_side(51, [&|| once(0), &|| once(1)]);
    let [many] = side_by_side(5, [&|| once(2)]);
    println!("| A run that reads a file | Time | Added |\n|---|---|---|");
    println!("| By a call of the model | {:.1} ms | |", plain.ms());
    println!("| In a script | {:.1} ms | {:.1} ms |", one.ms(), one.ms() - plain.ms());
    let each = (many.ms() - one.ms()) / (CALLS - 1) as f64;
    println!("| {CALLS} times in a script | {:.0} ms | {each:.2} ms a call |\n", many.ms());
}

fn wide_workflow() {
    const AGENTS: u32 = 1000;
    const WAIT_MS: u32 = 200;
    let server = chat::server(|_| chat::text(END).after_ms(WAIT_MS.into()));
    let body = format!(
        "return parallel([...Array({AGENTS}).keys()].map((n) => () => agent(`Item ${{n}}`)))"
    );
    let sandbox = Sandbox::served("", &server).with_flow(&body);
    println!(
        "| {AGENTS} agents that wait {WAIT_MS} ms | Time | The least | Ratio |\n|---|---|---|---|"
    );
    for at_once in [32, 200] {
        let flags = ["run", "flow.js", "--max-concurrency", &at_once.to_string()];
        let before = server.requests().len();
        let cost = measure(&sandbox, &mut sandbox.command(&flags), END);
        assert_eq!(server.requests().len() - before, AGENTS as usize);
        let least = f64::from(AGENTS.div_ceil(at_once) * WAIT_MS);
        println!("| {at_once} at once | {cost} | {least:.0} ms | {:.2} |", cost.ms() / least);
    }
    println!();
}
