//! What a served response costs in CPU when its agent has an MCP server or Python.

use llm_do_tests::{
    chat,
    sandbox::{Sandbox, binary},
    served::{Served, output_text},
};
use serde_json::{Value, json};

use crate::work::END;

const REFERENCE_SERVER: &str =
    "../tools/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js";
const PYTHON: &str = "def echo(message: str) -> str:\n    return message\nTOOLS = [echo]\n";

/// Of a process and all that it has started, ended or not.
fn cpu_ms(process: u32) -> f64 {
    let Ok(stat) = std::fs::read_to_string(format!("/proc/{process}/stat")) else { return 0.0 };
    let ticks: f64 = stat
        .rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(11)
        .take(4)
        .map(|field| field.parse::<f64>().unwrap())
        .sum();
    let threads =
        std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String = threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    ticks * 10.0
        + children.split_whitespace().map(|child| cpu_ms(child.parse().unwrap())).sum::<f64>()
}

/// For a response that only answers, and for one that calls `tool` first.
fn cost(frontmatter: &str, manifest: Value, tool: &'static str, count: u32) -> [f64; 2] {
    let model =
        chat::server(move |request| match &request.body["messages"].as_array().unwrap()[1..] {
            [asked] if asked["content"] == "Call" && tool == "read_file" => {
                chat::calls(&[(tool, json!({ "path": "note" }))])
            }
            [asked] if asked["content"] == "Call" => {
                chat::calls(&[(tool, json!({ "message": END }))])
            }
            [_, _, result] if !result["content"].as_str().unwrap().contains(END) => {
                chat::text("The call failed")
            }
            _ => chat::text(END),
        });
    let sandbox = Sandbox::served(frontmatter, &model)
        .project(manifest)
        .file("tools.py", PYTHON)
        .file("note", END);
    let served = Served::start(&sandbox, &[".", "--approve-all"]);
    ["Answer", "Call"].map(|input| {
        let respond = |_| {
            assert_eq!(
                output_text(&served.respond(json!({ "model": "main", "input": input }))),
                END
            )
        };
        (0..count / 5).for_each(respond);
        let before = cpu_ms(served.process.id());
        (0..count).for_each(respond);
        (cpu_ms(served.process.id()) - before) / f64::from(count)
    })
}

pub fn all() {
    let server = binary().with_file_name(REFERENCE_SERVER);
    assert!(
        server.is_file(),
        "the MCP reference server is not installed; scripts/test installs it"
    );
    let plain = cost("tools: [read_file]", json!({}), "read_file", 2000);
    println!(
        "| The agent has | An answer | Ratio | One call, and an answer | Ratio |\n|---|---|---|---|---|"
    );
    let row = |name: &str, [answer, call]: [f64; 2]| {
        println!(
            "| {name} | {answer:.2} ms | {:.2} | {call:.2} ms | {:.2} |",
            answer / plain[0],
            call / plain[1]
        )
    };
    row("A built-in tool", plain);
    for (shared, words, count) in [(false, "for each run", 20), (true, "shared", 2000)] {
        let servers = json!({ "mcp_servers": { "ref": { "command": "node", "args": [server, "stdio"], "shared": shared } } });
        row(
            &format!("An MCP server, {words}"),
            cost("toolsets: [ref]", servers, "ref__echo", count),
        );
        row(
            &format!("Python, {words}"),
            cost(
                "tools: [echo]",
                json!({ "python_files": ["tools.py"], "python_shared": shared }),
                "echo",
                count,
            ),
        );
    }
    println!();
}
