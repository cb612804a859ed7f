//! No client can take the server from the others.

use llm_do_tests::{
    process::eventually,
    sandbox::Sandbox,
    served::{Served, output_text},
};
use serde_json::json;

use crate::limits::recursive_schema_and_answer;

#[test]
fn a_request_of_very_many_values_is_refused_or_takes_bounded_memory() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "Fine" }]))
        .env("OPENAI_API_KEY", "sk-0123456789abcdef");
    let served = Served::start(&sandbox, &["main.agent"]);
    // The program's own code counts as memory, and its size depends on the build. So only the growth is bounded.
    served.respond(json!({ "input": "Go" }));
    let before = served.mib("VmHWM");
    let with_zeros = |count| json!({ "input": "Go", "tools": [{ "type": "function", "name": "f", "parameters": { "examples": vec![0; count] } }] });
    let with_items = |count: usize| {
        let item =
            |number: usize| json!({ "role": (["user", "assistant"][number % 2]), "content": "x" });
        json!({ "input": (0..count).map(item).collect::<Vec<_>>() })
    };
    for (request, status, limit) in [
        (with_zeros(2_000_000), 413, "200000 JSON values"),
        (with_zeros(60_000), 400, "50000 JSON values"),
        (with_items(99_999), 413, "200000 JSON values"),
        (with_items(20_001), 400, "20000 items"),
    ] {
        let (got, body) = served.post(request);
        assert!(got == status && body.to_string().contains(limit), "{got} {body}");
    }
    for request in [with_zeros(49_000), with_items(19_999)] {
        assert_eq!(output_text(&served.respond(request)), "Fine");
    }
    let growth = served.mib("VmHWM") - before;
    assert!(growth < 170.0, "{growth} MiB");
}

#[test]
fn a_recursive_format_fails_its_own_response_and_no_other() {
    let (schema, answer) = recursive_schema_and_answer(10, json!(1));
    let sandbox = Sandbox::scripted("", json!([{ "text": answer }]));
    let served = Served::start(&sandbox, &["main.agent"]);
    let response = served.respond(
        json!({ "input": "Go", "text": { "format": { "type": "json_schema", "schema": schema } } }),
    );
    assert!(response["error"]["message"].as_str().unwrap().contains("output_schema"), "{response}");
    assert_eq!(served.respond(json!({ "input": "Go" }))["status"], "completed");
    assert!(served.mib("VmHWM") < 200.0, "{} MiB", served.mib("VmHWM"));
}

#[test]
fn followers_that_read_nothing_lose_their_slots() {
    let sandbox = Sandbox::scripted(
        "",
        json!([{ "input": "Long", "text": format!("{} ", "x".repeat(20_000)).repeat(150) }, { "text": "Short" }]),
    );
    let long = Served::start(&sandbox, &["main.agent"]).respond(json!({ "input": "Long" }));
    let served = Served::start(&sandbox, &["main.agent", "--max-runs", "2", "--timeout", "3"]);
    let path = format!("/v1/responses/{}?stream=true", long["id"].as_str().unwrap());
    let followers = [(); 2].map(|()| served.send(&path, ""));
    followers.iter().for_each(|follower| assert!(follower.peek(&mut [0]).unwrap() > 0));
    eventually(|| (served.post(json!({ "input": "Go" })).0 == 200).then_some(())).unwrap();
}

#[test]
fn an_agent_that_lacks_its_key_is_named_at_the_start_and_in_the_error() {
    let sandbox = Sandbox::scripted("", json!([]))
        .agent("other", "model: anthropic:claude-x")
        .project(json!({ "agent_files": ["main.agent", "other.agent"] }));
    let served = Served::start(&sandbox, &["."]);
    let (status, body) = served.post(json!({ "model": "other", "input": "Go" }));
    for told in [served.process.output(), body.to_string()] {
        assert!(
            told.contains("`other` is not served") && told.contains("ANTHROPIC_API_KEY"),
            "{told}"
        );
    }
    assert_eq!(status, 404);
}
