//! A result that is too large for its model is kept, and the model can reach all of it.

use llm_do_tests::{
    chat,
    records::{SUM_OF_ORDERS, sum_of_orders},
    sandbox::Sandbox,
    server::{Request, Response, Server},
};
use serde_json::{Value, json};

fn newest(request: &Request) -> &str {
    request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

fn offers(request: &Request, tool: &str) -> bool {
    let mut tools = request.body["tools"].as_array().into_iter().flatten();
    tools.any(|one| one["function"]["name"] == tool)
}

fn name_in(text: &str) -> &str {
    &text.split("step=\"").nth(1).unwrap()[..11]
}

/// A model that calls `tool`, then does what `next` makes of the result's name, and then answers with
/// the newest result.
fn model(
    tool: &'static str,
    args: Value,
    next: impl Fn(&str) -> Response + Send + Sync + 'static,
) -> Server {
    chat::server(move |request| match newest(request) {
        "Go" => chat::calls(&[(tool, args.clone())]),
        cut if cut.contains("step=\"") => next(name_in(cut)),
        result => chat::text(result),
    })
}

fn orders(next: impl Fn(&str) -> Response + Send + Sync + 'static) -> Server {
    model("shop__all-orders", json!({}), next)
}

fn read_from(offset: usize) -> impl Fn(&str) -> Response {
    move |name| chat::calls(&[("read_result", json!({ "step": name, "offset": offset }))])
}

#[test]
fn a_script_reaches_all_of_5000_records_for_few_tokens() {
    let server = orders(|name| {
        let code = format!("const orders = await result('{name}')\n{SUM_OF_ORDERS}");
        chat::calls(&[("run_script", json!({ "code": code }))])
    });
    let sandbox = Sandbox::served("toolsets: [shop, javascript]\ncontext_window: 1000000", &server);
    assert_eq!(sandbox.with_records().json(&[]).exits(0).answer(), sum_of_orders().to_string());
    let requests = server.requests();
    let shape =
        "[5000 × {id: number, customer: number, state: string, cents: number, note: string}]";
    assert!(newest(&requests[1]).contains(shape), "{}", newest(&requests[1]));
    assert!(requests.iter().all(|request| request.text.len() < 10_000));
}

#[test]
fn the_pager_appears_with_the_first_cut_and_reads_to_the_end() {
    let server = orders(read_from(450_000));
    let sandbox =
        Sandbox::served("toolsets: [shop]\ncontext_window: 200000", &server).with_records();
    let run = sandbox.json(&[]).exits(0);
    assert!(
        run.answer().ends_with("Order 4999, by post\"}]\n[This is the end of the result.]"),
        "{}",
        run.answer()
    );
    let offered: Vec<_> = server.requests().iter().map(|it| offers(it, "read_result")).collect();
    assert_eq!(offered, [false, true, true]);

    sandbox.rerun(run.id(), &[]).exits(0);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_kept_result_survives_a_resume() {
    let server = orders(read_from(450_000));
    let sandbox =
        Sandbox::served("toolsets: [shop]\ncontext_window: 200000", &server).with_records();
    let stopped = sandbox.json(&["--max-turns", "1"]).exits(3);
    let resumed = sandbox.resume(stopped.id(), &["--max-turns", "9"]).exits(0);
    assert!(resumed.answer().contains("Order 4999"));
    assert_eq!(resumed.each("tool_call", "tool"), json!(["read_result"]));
}

#[test]
fn an_agent_cannot_read_anothers_result() {
    let server = chat::server(|request| match newest(request) {
        "Go" => chat::calls(&[("shell", json!({ "command": "seq 90000" }))]),
        cut if cut.contains("step=\"") => {
            chat::calls(&[("child", json!({ "input": name_in(cut) }))])
        }
        name if name.len() == 11 => {
            let code = format!("return result('{name}')");
            chat::calls(&[
                ("read_result", json!({ "step": name })),
                ("run_script", json!({ "code": code })),
            ])
        }
        _ => chat::text("It is done."),
    });
    let sandbox = Sandbox::served("toolsets: [shell, child]", &server)
        .agent("child", "toolsets: [javascript]");
    let run = sandbox.json(&["--approve-all"]).exits(0);
    let results = run.results();
    assert!(results[2]["result"].as_str().unwrap().contains("no tool named `read_result`"));
    assert!(results[3]["result"].as_str().unwrap().contains("no result is kept"));
}

fn reading_the_middle() -> Server {
    model("shell", json!({ "command": "seq 100000 199999" }), |name| {
        chat::calls(&[(
            "read_result",
            json!({ "step": name, "offset": 7 * 50_000, "max_chars": 6 }),
        )])
    })
}

#[test]
fn the_middle_of_a_commands_output_can_be_read_also_in_a_rerun() {
    let server = reading_the_middle();
    let sandbox = Sandbox::served("toolsets: [shell]", &server);
    let run = sandbox.json(&["--approve-all"]).exits(0);
    assert!(run.answer().starts_with("150000\n"), "{}", run.answer());
    assert_eq!(sandbox.rerun(run.id(), &[]).exits(0).answer(), run.answer());
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn output_that_a_hook_has_not_seen_is_not_kept() {
    let hooks = json!({ "PostToolUse": [{ "matcher": "Bash", "hooks": [{ "type": "command", "command": "true" }] }] });
    let server = reading_the_middle();
    let sandbox = Sandbox::served("toolsets: [shell]", &server).project(json!({ "hooks": hooks }));
    assert_eq!(
        sandbox.json(&["--approve-all"]).exits(0).each("tool_call", "tool"),
        json!(["shell"])
    );
}
