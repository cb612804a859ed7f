//! A workflow wherever an agent can be: as a tool, in a batch, in an eval and behind the server.

use llm_do_tests::{
    flows::{echoes, workflow},
    records::{SUM_OF_ORDERS, sum_of_orders},
    sandbox::{Sandbox, repository},
    served::{Served, output_text},
};
use serde_json::json;

const TYPED: &str = "export const meta = {
  name: 'flow',
  input_schema: { properties: { city: { type: 'string' }, days: { type: 'integer' } }, required: ['city', 'days'] },
  outputSchema: { properties: { plan: { type: 'string' }, nights: { type: 'integer', minimum: 0 } }, required: ['plan'] },
}
return { plan: await agent(args.city, { agentType: 'worker' }), nights: args.days - 1 }";

fn typed() -> Sandbox {
    Sandbox::default().script(echoes()).with_flow("").file("flow.js", TYPED)
}

#[test]
fn an_agent_calls_a_workflow_whose_agents_take_its_model() {
    let replies = json!({ "replies": [
        { "agent": "main", "turn": 1, "calls": [{ "tool": "twice", "args": { "input": "a" } }] },
        { "agent": "main", "text": "$result" },
        { "text": ["re: ", "$input"] },
    ] });
    let sandbox = Sandbox::default()
        .file("replies.json", replies.to_string())
        .agent("main", "model: script:replies.json\ntoolsets: [twice]")
        .file("flows/twice.js", workflow("twice", "return agent(await agent(args))"))
        .project(json!({ "workflow_files": ["flows"] }));
    assert_eq!(sandbox.json(&[]).exits(0).answer(), "re: re: a");
}

#[test]
fn a_workflow_in_a_folder_of_its_project_has_the_projects_tools() {
    let body =
        format!("const orders = JSON.parse(await tools.shop__all_orders())\n{SUM_OF_ORDERS}");
    let sandbox = Sandbox::default().with_records().file("flows/sum.js", workflow("sum", &body));
    let manifest = sandbox.read("project.json").unwrap();
    let manifest = manifest.replace("agent_files", "workflow_files").replace("main.agent", "flows");
    let run = sandbox.file("project.json", manifest).shown(&["run", "flows/sum.js"]).exits(0);
    assert_eq!(run.answer(), sum_of_orders().to_string());
}

#[test]
fn the_schemas_of_a_workflow_are_checked() {
    let sandbox = typed();
    sandbox.flow(&["--input-json", r#"{"city": "Oslo"}"#]).fails(2, &["days"]);
    sandbox
        .flow(&["--input-json", r#"{"city": "Oslo", "days": 0}"#])
        .fails(1, &["output_schema", "nights"]);
}

#[test]
fn a_batch_runs_a_workflow_for_each_row_and_follows_its_edits() {
    let sandbox = typed().file("trips.csv", "city,days\nOslo,3\nRome,1\n");
    let batch = || sandbox.llm_do(&["batch", ".", "trips.csv", "-o", "out.csv"]).exits(0);
    batch();
    assert!(
        sandbox.read("out.csv").unwrap().contains("Oslo,3,re: Oslo,2,"),
        "{:?}",
        sandbox.read("out.csv")
    );
    sandbox.write("flow.js", TYPED.replace("- 1", "+ 1"));
    batch();
    assert!(sandbox.read("out.csv").unwrap().contains("Rome,1,re: Rome,2,"));
}

#[test]
fn an_eval_checks_a_workflow() {
    let cases = "cases:\n  - input: Hello\n    expect: [{equals: 're: Hello'}]\n";
    let sandbox = Sandbox::default().script(echoes()).with_flow("return agent(args)");
    let sandbox = sandbox.file("evals/flow.yaml", cases);
    sandbox.llm_do(&["eval", "."]).exits(0);
    sandbox.write("flow.js", workflow("flow", "return agent('other')"));
    assert_ne!(sandbox.llm_do(&["eval", "."]).code, Some(0));
}

#[test]
fn the_server_runs_a_workflow_and_hides_its_built_in_agent() {
    let sandbox = Sandbox::default().script(echoes()).with_flow("return agent(args)");
    let served = Served::start(&sandbox, &["."]);
    assert_eq!(output_text(&served.respond(json!({ "model": "flow", "input": "Hi" }))), "re: Hi");
    assert_eq!(served.post(json!({ "model": "general-purpose", "input": "Hi" })).0, 404);
}

fn invoices() -> Sandbox {
    let sandbox = Sandbox::default().env("LLM_DO_MODEL", "script:offline.yaml");
    let from = repository().join("examples/invoices/.");
    assert!(
        sandbox.program("cp", &["-r", from.to_str().unwrap(), "."]).status().unwrap().success()
    );
    sandbox
}

#[test]
fn the_invoices_example_books_each_once_and_the_large_one_only_after_a_yes() {
    for project in ["project.json", "python.json"] {
        for (answer, ending, booked) in [("approve", "booked", 3), ("deny", "declined", 2)] {
            let sandbox = invoices();
            let waiting = sandbox.shown(&["run", project]).exits(4);
            assert_eq!(sandbox.json_lines("ledger.jsonl").len(), 2, "{project}");
            let done = sandbox.llm_do(&["runs", answer, waiting.id()]).exits(0);
            assert_eq!(
                done.stdout,
                format!("HP-1041: booked\nNM-2207: {ending}\nGC-3318: booked\n")
            );
            assert_eq!(sandbox.json_lines("ledger.jsonl").len(), booked, "{project}");
        }
    }
}
