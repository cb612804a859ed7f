//! Rate limits, and going on with another model when one is unavailable.

use llm_do_tests::{
    chat,
    dialects::{Dialect, OUTPUT_TOKENS, Say},
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::Sandbox,
    server::{Response, Server},
    throttled,
};
use serde_json::json;

const FILES: &str = "toolsets: [filesystem_project_ro]";

fn error(status: u16, message: &str) -> Response {
    Response::error(status, message).header("retry-after", "0")
}

/// `lab:first` is at `first` and costs $1 a token written; Anthropic is at `second`.
fn with_two(frontmatter: &str, first: &Server, second: &Server) -> Sandbox {
    let lab = json!({ "base_url": first.url(), "models": { "first": { "price": { "input": 0, "output": 1e6 } } } });
    Dialect::Anthropic.sandbox(frontmatter, second).project(json!({ "providers": { "lab": lab } }))
}

#[test]
fn the_conversation_goes_on_in_another_dialect_at_that_models_price() {
    let first =
        chat::replying([chat::calls(&[("list_files", json!({}))]), error(503, "Overloaded")]);
    let second = Dialect::Anthropic
        .saying([Say::calls(&[("list_files", json!({ "path": "." }))]), Say::text("Done")]);
    let sandbox =
        with_two(&format!("{FILES}\nmodel: [lab:first, claude-sonnet-4-5]"), &first, &second);
    let run = sandbox.json(&["--max-cost", "100"]);
    assert_eq!((run.answer(), first.requests().len()), ("Done", 6));
    let event = run.events("model_fallback")[0];
    assert_eq!(
        (&event["from"], &event["to"]),
        (&json!("lab:first"), &json!("anthropic:claude-sonnet-4-5"))
    );
    assert_eq!(run.each("retry", "attempt"), json!([1, 2, 3, 4]));
    assert_eq!(second.requests()[0].body["messages"][2]["content"][0]["type"], "tool_result");
    let costs: Vec<_> =
        run.events("usage").iter().map(|usage| usage["cost_usd"].as_f64().unwrap()).collect();
    assert!(
        costs[0] == 5.0 && (15e-6 * OUTPUT_TOKENS as f64..0.01).contains(&costs[1]),
        "{costs:?}"
    );
    sandbox
        .llm_do(&["runs", "replay", "last"])
        .says("lab:first is unavailable; going on with anthropic:claude-sonnet-4-5: http");
}

#[test]
fn the_text_of_a_reply_that_broke_off_is_withdrawn_before_the_fallback_writes() {
    let half = json!({ "choices": [{ "index": 0, "delta": { "content": "Half" } }] });
    let first = chat::replying([Response::stream().event(half)]);
    let second = Dialect::Anthropic.saying([Say::text("Done")]);
    let run = with_two("model: [lab:first, claude-sonnet-4-5]", &first, &second)
        .json(&["--max-retries", "0"]);
    assert_eq!(run.answer(), "Done");
    assert_eq!(run.each("retry", "message_id"), json!([run.events("text_delta")[0]["message_id"]]));
}

#[test]
fn only_a_model_that_is_unavailable_is_replaced() {
    for (response, falls_back) in [
        (error(429, "Slow down"), true),
        (error(429, "insufficient_quota"), true),
        (error(404, "The model has been retired"), true),
        (error(400, "The provided model identifier is invalid."), true),
        (error(400, "a/b is not a valid model ID"), true),
        (error(400, "Bad message"), false),
        (error(400, "context_length_exceeded"), false),
        (error(401, "Wrong key"), false),
    ] {
        let (first, second) =
            (chat::replying([response]), Dialect::Anthropic.saying([Say::text("Done")]));
        let run = with_two("model: lab:first", &first, &second)
            .json(&["--fallback-model", "claude-sonnet-4-5"]);
        assert_eq!(
            run.exits(i32::from(!falls_back)).events("model_fallback").len(),
            usize::from(falls_back)
        );
        assert_eq!(second.requests().len(), usize::from(falls_back));
    }
}

#[test]
fn the_flag_replaces_an_agents_fallbacks_and_lasts_through_a_resume() {
    let (first, second) =
        (chat::replying([error(503, "Down")]), Dialect::Anthropic.saying([Say::text("Done")]));
    let sandbox = with_two("model: [lab:first, lab:own]", &first, &second);
    let flags = ["--fallback-model", "lab:second", "--fallback-model", "claude-sonnet-4-5"];
    for run in [sandbox.json(&flags), sandbox.resume("last", &["Again"])] {
        assert_eq!(
            run.exits(0).each("model_fallback", "to"),
            json!(["lab:second", "anthropic:claude-sonnet-4-5"])
        );
    }
    assert_eq!(
        sandbox.json(&[]).fails(1, &["Down"]).each("model_fallback", "to"),
        json!(["lab:own"])
    );
    assert!(sandbox.json(&["-m", "lab:first"]).exits(1).events("model_fallback").is_empty());
}

#[test]
fn a_fallback_without_its_key_is_a_warning_and_a_wrong_one_an_error() {
    let server = chat::replying([chat::text("Hi")]);
    let sandbox = Sandbox::served("", &server);
    sandbox
        .run(&["--fallback-model", "groq:llama"])
        .exits(0)
        .says("a fallback is left out")
        .says("GROQ_API_KEY");
    sandbox.json(&["--fallback-model", "grog:llama"]).fails(2, &["did you mean `groq`?"]);
    sandbox.agent("main", "model: []").json(&[]).fails(2, &["the list is empty"]);
}

#[test]
fn every_call_gets_through_a_rate_limit_that_is_not_stated() {
    let server = throttled::server(10);
    let sandbox = throttled::fanning_out(40, &server, json!({ "runtime": { "max_retries": 1 } }));
    let run = sandbox.json(&[]).exits(0);
    assert_eq!(run.each("tool_result", "result"), json!(vec![throttled::ANSWER; 40]));
    assert!(!run.events("retry").is_empty() && !run.events("rate_limit").is_empty());
}

#[test]
fn a_stated_limit_holds_a_request_back_and_the_displays_show_the_wait() {
    for limit in [json!({ "requests_per_minute": 1 }), json!({ "tokens_per_minute": 20 })] {
        let server = chat::replying([chat::calls(&[("list_files", json!({}))])]);
        let sandbox =
            Sandbox::served(FILES, &server).project(json!({ "providers": { "openai": limit } }));
        let running = Running::start(&mut sandbox.run_command(&["--display", "json"]));
        running.wait_for("rate_limit").signal(Signal::INT);
        let run = JsonRun::checked(running.finish()).exits(130);
        assert!(
            run.events("rate_limit")[0]["delay_ms"].as_u64() <= Some(60_000)
                && server.requests().len() == 1
        );
        sandbox.llm_do(&["runs", "replay", "last"]).says("for the rate limit of openai-chat:mock");
        llm_do_tests::terminal::Terminal::start(&sandbox.run_command(&[]), 24, 100)
            .wait_for("rate limit of");
    }
}

#[test]
fn the_runs_of_a_server_share_one_limit() {
    let server = chat::replying([chat::text("Hi")]);
    let sandbox = Sandbox::served("", &server)
        .project(json!({ "providers": { "openai": { "requests_per_minute": 1 } } }));
    let served = llm_do_tests::served::Served::start(&sandbox, &["main.agent", "--timeout", "1"]);
    let request = json!({ "model": "main", "input": "Go" });
    served.respond(request.clone());
    assert_ne!(served.post(request).1["status"], "completed");
    assert_eq!(server.requests().len(), 1);
}
