//! llm-do as it ships against aichat, with curl as the floor. Both peers must be on the PATH.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    measure::{Cost, measure, median, side_by_side},
    work::{self, END, Work},
};

const WAIT_MS: u64 = 200;

const FLAGS: [&str; 7] =
    ["--display", "plain", "-vv", "--max-turns", "1000", "--max-concurrency", "2000"];

fn ours(work: &Work) -> Cost {
    measure(&work.sandbox, &mut work.sandbox.run_command(&FLAGS), END)
}

fn set_up_aichat(Work { sandbox, server }: &Work, has_tool: bool) {
    let model = json!({ "name": "mock", "supports_function_calling": true });
    let client = json!({ "type": "openai-compatible", "name": "mock", "api_base": format!("{}/v1", server.url()), "api_key": "x", "models": [model] });
    let config = json!({ "model": "mock:mock", "function_calling": true, "use_tools": has_tool.then_some("all"), "clients": [client] });
    sandbox.write("../aichat/config.yaml", config.to_string());
    let parameters = json!({ "type": "object", "properties": { "path": { "type": "string" }, "max_chars": { "type": "integer" } } });
    sandbox.write(
        "../aichat/functions/functions.json",
        json!([{ "name": "read_file", "description": "Reads a file.", "parameters": parameters }])
            .to_string(),
    );
    // With built-ins alone, so that it is one process.
    sandbox.write(
        "../aichat/functions/bin/read_file",
        "#!/bin/sh\nread -r line <page\necho \"$line\" >\"$LLM_OUTPUT\"\n",
    );
    fs::set_permissions(
        sandbox.path("../aichat/functions/bin/read_file"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
}

fn aichat(Work { sandbox, .. }: &Work) -> Cost {
    let mut command = sandbox.program("aichat", &["Go"]);
    measure(sandbox, command.env("AICHAT_CONFIG_DIR", sandbox.path("../aichat")), END)
}

fn curl(Work { sandbox, server }: &Work) -> Cost {
    let url = format!("{}/v1/chat/completions", server.url());
    let mut command =
        sandbox.program("curl", &["-sSN", "--noproxy", "*", "--json", r#"{"messages":[]}"#, &url]);
    measure(sandbox, &mut command, END)
}

fn growth(name: &str, small: Cost, large: Cost, bytes: f64) -> String {
    let (time, memory) = (large.ms() / small.ms(), large.peak_mib / small.peak_mib);
    format!("| {name} | {large} | × {time:.1} | × {memory:.1} | × {bytes:.0} |")
}

pub fn all() {
    println!("| Work | llm-do | aichat | curl | Time / aichat's |\n|---|---|---|---|---|");
    let mut at_ten_times = Vec::new();
    type Race = (&'static str, fn(usize) -> Work, usize, usize);
    let races: [Race; 3] = [
        ("One short answer", work::answer, 6, 101),
        ("20,000 deltas", work::deltas, 20_000, 15),
        ("40 tool turns", work::tool_turns, 40, 15),
    ];
    for (name, make, size, rounds) in races {
        let (work, has_tool) = (make(size), name.contains("tool"));
        set_up_aichat(&work, has_tool);
        let [our, their] = side_by_side(rounds, [&|| ours(&work), &|| aichat(&work)]);
        let floor = if has_tool {
            String::new()
        } else {
            median((0..rounds).map(|_| curl(&work)).collect()).to_string()
        };
        println!("| {name} | {our} | {their} | {floor} | {:.2} |", our.ms() / their.ms());
        at_ten_times.push(grown(name, &work, &make(10 * size)));
    }
    let work = work::children(200, WAIT_MS);
    let our = median((0..9).map(|_| ours(&work)).collect());
    println!("\n| Work | llm-do | Time / one wait |\n|---|---|---|");
    println!("| 200 children, {WAIT_MS} ms each | {our} | {:.2} |", our.ms() / WAIT_MS as f64);
    at_ten_times.push(grown("200 children", &work, &work::children(2000, WAIT_MS)));
    println!(
        "\n| At ten times the size | llm-do | Time | Memory | Bytes on the wire |\n|---|---|---|---|---|\n{}\n",
        at_ten_times.join("\n")
    );
}

fn grown(name: &str, small: &Work, large: &Work) -> String {
    let bytes = |work: &Work| {
        let before = work.server.bytes_moved();
        ours(work);
        (work.server.bytes_moved() - before) as f64
    };
    let [before, after] = side_by_side(9, [&|| ours(small), &|| ours(large)]);
    growth(name, before, after, bytes(large) / bytes(small))
}
