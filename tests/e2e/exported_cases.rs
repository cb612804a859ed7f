//! A case that `runs export --case` writes holds a project to the side effects of its run.

use llm_do_tests::sandbox::{Sandbox, python};
use serde_json::{Value, json};

/// An entry function has the agent `pay` book each amount.
fn booking(amounts: &str) -> String {
    format!(
        "async def main(input_data, runtime):\n    for amount in {amounts}:\n        \
         await runtime.call_agent('pay', {{'input': amount}})\n    return 'Booked'\n"
    )
}

fn project(code: &str, tools: &str, first: Value) -> Sandbox {
    let book = json!({ "tool": "book", "args": { "amount": "$input" } });
    let replies =
        json!([first, { "agent": "pay", "turn": 1, "calls": [book] }, { "text": "Done" }]);
    let book =
        "def book(amount: str):\n    'Books.'\n    open('effects', 'a').write(amount + '\\n')\n";
    Sandbox::default()
        .script(replies)
        .agent("pay", "tools: [book]")
        .agent("main", tools)
        .file("entry.py", code)
        .file("tools.py", format!("{book}{OUTER}"))
        .project(json!({
            "entry": { "function": "entry.py:main" },
            "agent_files": ["main.agent", "pay.agent"],
            "python_files": ["entry.py", "tools.py"],
        }))
        .env("LLM_DO_PYTHON", python().to_str().unwrap())
}

/// A tool that has an agent do its work.
const OUTER: &str = "
from pydantic_ai import RunContext
async def settle(ctx: RunContext, amount: str):
    'Settles.'
    return await ctx.deps.call_agent('pay', {'input': amount})
TOOLS = [book, settle]
";

fn export(sandbox: &Sandbox) -> String {
    sandbox.llm_do(&["run", ".", "Go", "--approve-all"]).exits(0);
    sandbox.llm_do(&["runs", "export", "last", "--case", "evals/found.yaml"]).exits(0);
    sandbox.read("evals/found.yaml").unwrap()
}

fn report(sandbox: &Sandbox, code: i32) -> Value {
    serde_json::from_str(&sandbox.llm_do(&["eval", ".", "--json"]).exits(code).stdout).unwrap()
}

#[test]
fn a_case_fails_if_a_nested_call_has_other_arguments_or_comes_more_or_less_often() {
    let unused = json!({ "agent": "main", "text": "Unused" });
    let sandbox = project(&booking("['120', '75', '75']"), "", unused);
    export(&sandbox);
    for (amounts, code) in [
        ("['75', '120', '75']", 0),
        ("['1200', '75', '75']", 5),
        ("['120', '75']", 5),
        ("['120', '75', '75', '9']", 5),
    ] {
        sandbox.write("entry.py", booking(amounts));
        assert_eq!(report(&sandbox, code)["errors"], 0, "{amounts}");
    }
    assert_eq!(sandbox.read("effects").unwrap(), "120\n75\n75\n");
}

#[test]
fn a_case_expects_no_call_from_within_a_canned_tool() {
    let settle = json!({ "tool": "settle", "args": { "amount": "120" } });
    let first = json!({ "agent": "main", "turn": 1, "calls": [settle] });
    let code = booking("['1']").replace("'pay'", "'main'");
    let sandbox = project(&code, "tools: [settle]", first);
    let case = export(&sandbox);
    let (_, checks) = case.split_once("expect:").unwrap();
    assert!(checks.contains("settle") && !checks.contains("book"), "{case}");
    assert_eq!(report(&sandbox, 0)["passed"], 1);
    assert_eq!(sandbox.read("effects").unwrap(), "120\n");
}
