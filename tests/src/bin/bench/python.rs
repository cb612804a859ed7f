//! What a call of a Python tool costs.

use llm_do_tests::sandbox::{Sandbox, python};
use serde_json::json;

use crate::{
    measure::{measure, side_by_side},
    work::END,
};

const CALLS: usize = 1000;
const PLAIN: &str = "def answer(path: str) -> int:\n    return 42\n\nTOOLS = [answer]\n";
const TOOLS: [(&str, &str, &str); 3] = [
    ("`read_file`, for scale", "read_file", ""),
    ("A plain Python function", "answer", ""),
    ("The same through pydantic-ai", "answer", "import pydantic_ai\n"),
];

pub fn all() {
    println!("| A whole turn that calls | Without the journal | With it |\n|---|---|---|");
    for (name, tool, import) in TOOLS {
        let each_turn_ms = |flags: &[&str]| {
            let [few, many] = [1, CALLS + 1].map(|calls| {
                let call = json!({ "tool": tool, "args": { "path": "page" } });
                let replies =
                    json!([{ "turn": calls + 1, "match": "42", "text": END }, { "calls": [call] }]);
                Sandbox::scripted(&format!("tools: [{tool}]"), replies)
                    .file("page", "42")
                    .file("tools.py", format!("{import}{PLAIN}"))
                    .project(json!({ "python_files": ["tools.py"] }))
                    .env("LLM_DO_PYTHON", python().to_str().unwrap())
            });
            let flags = [&["-q", "--max-turns", "9999", "--max-repeats", "0"], flags].concat();
            let once = |sandbox: &Sandbox| measure(sandbox, &mut sandbox.run_command(&flags), END);
            let [few, many] = side_by_side(5, [&|| once(&few), &|| once(&many)]);
            (many.ms() - few.ms()) / CALLS as f64
        };
        let (without, with) = (each_turn_ms(&["--no-journal"]), each_turn_ms(&[]));
        println!("| {name} | {without:.2} ms | {with:.2} ms |");
    }
    println!();
}
