//! What a call of a Python tool costs.

use llm_do_tests::sandbox::{Sandbox, python};
use serde_json::json;

use crate::{
    measure::{measure, side_by_side},
    work::END,
};

const CALLS: usize = 2000;
const PLAIN: &str = "def double(n: int) -> int:\n    return 2 * n\n\nTOOLS = [double]\n";
const ON_PYDANTIC_AI: &str = "import pydantic_ai\n";

pub fn all() {
    println!(
        "| A Python tool, a call a turn | Each turn | With the journal, which syncs the disk twice |\n|---|---|---|"
    );
    for (name, import) in [("A plain function", ""), ("Through pydantic-ai", ON_PYDANTIC_AI)] {
        let each_call_ms = |flags: &[&str]| {
            let [few, many] = [1, CALLS + 1].map(|calls| {
                let call = json!({ "tool": "double", "args": { "n": 21 } });
                let replies =
                    json!([{ "turn": calls + 1, "match": "42", "text": END }, { "calls": [call] }]);
                let sandbox = Sandbox::scripted("tools: [double]", replies)
                    .file("tools.py", format!("{import}{PLAIN}"));
                sandbox
                    .project(json!({ "python_files": ["tools.py"] }))
                    .env("LLM_DO_PYTHON", python().to_str().unwrap())
            });
            let flags = [&["-q", "--max-turns", "9999", "--max-repeats", "0"], flags].concat();
            let once = |sandbox: &Sandbox| measure(sandbox, &mut sandbox.run_command(&flags), END);
            let [few, many] = side_by_side(3, [&|| once(&few), &|| once(&many)]);
            (many.ms() - few.ms()) / CALLS as f64
        };
        println!(
            "| {name} | {:.2} ms | {:.2} ms |",
            each_call_ms(&["--no-journal"]),
            each_call_ms(&[])
        );
    }
    println!();
}
