//! What is peculiar to Anthropic, Responses and Gemini.

use llm_do_tests::{
    dialects::{Dialect, OUTPUT_TOKENS, Say, anthropic, gemini, responses, stream},
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::repository,
    server::{Request, Response},
};
use serde_json::{Value, json};

use crate::assert_error;

const FILES: &str = "toolsets: [filesystem_project_ro]";
const SEARCH: &str = "server_side_tools: [{tool_type: web_search}]";

/// A run whose first reply is `first`, and whose later ones are "Done".
fn after(
    dialect: Dialect,
    frontmatter: &str,
    first: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (JsonRun, Vec<Request>) {
    let server = dialect.serve_raw(u64::MAX, move |request| {
        if request.number == 0 {
            first(request)
        } else {
            dialect.render(&Say::text("Done"), request)
        }
    });
    (dialect.sandbox(frontmatter, &server).json(&[]), server.requests())
}

#[test]
fn each_vendor_is_addressed_in_its_own_way() {
    for (dialect, path, header, key) in [
        (Dialect::Responses, "/v1/responses", "authorization", "Bearer x"),
        (Dialect::Anthropic, "/v1/messages", "x-api-key", "a"),
        (
            Dialect::Gemini,
            "/v1beta/models/gemini-3-pro-preview:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "g",
        ),
    ] {
        let (_, requests) =
            after(dialect, "", move |request| dialect.render(&Say::text("Hi"), request));
        assert_eq!((requests[0].path.as_str(), requests[0].headers[header].as_str()), (path, key));
    }
}

#[test]
fn recorded_llama_server_replies_are_understood() {
    for (dialect, prefix) in [(Dialect::Responses, "responses"), (Dialect::Anthropic, "messages")] {
        let replay = |name: &str, status| {
            let bytes = std::fs::read(
                repository().join(format!("tests/data/llama-server/{prefix}-{name}.sse")),
            )
            .unwrap();
            after(dialect, FILES, move |_| {
                Response::new(status, "text/event-stream").bytes(bytes.clone()).byte_by_byte()
            })
            .0
        };
        let run = replay("toolcall", 200).exits(0);
        assert_eq!(
            (run.each("tool_call", "args"), &run.events("usage")[0]["input_tokens"]),
            (json!([{ "path": "notes.txt" }]), &json!(326))
        );
        for run in ["text", "after-tool"].map(|name| replay(name, 200)) {
            assert_eq!(
                run.events("text_delta")
                    .iter()
                    .filter_map(|event| event["delta"].as_str())
                    .collect::<String>(),
                run.answer()
            );
        }
        assert_eq!(replay("overflow", 400).last()["error"]["code"], "context_overflow");
    }
}

fn list_files() -> Value {
    json!({ "type": "tool_use", "id": "t1", "name": "list_files", "input": {} })
}

#[test]
fn anthropic_thinking_goes_back_unchanged_and_in_order() {
    let blocks = |request: &Request| {
        let thinking = |text| json!({ "type": "thinking", "thinking": text, "signature": anthropic::signature(&request.body, 1) });
        vec![
            thinking(""),
            json!({ "type": "redacted_thinking", "data": "x" }),
            json!({ "type": "text", "text": "So" }),
            thinking("More"),
            list_files(),
        ]
    };
    let (run, requests) = after(Dialect::Anthropic, FILES, move |request| {
        stream(anthropic::message(
            blocks(request).into_iter().map(|block| (block, vec![])).collect(),
            "tool_use",
            request,
        ))
    });
    assert_eq!(
        (run.answer(), &requests[1].body["messages"][1]["content"]),
        ("Done", &json!(blocks(&requests[0])))
    );
    assert_eq!(requests[1].body.to_string().matches("cache_control").count(), 3);
}

#[test]
fn anthropic_thinking_that_is_refused_is_dropped_once_and_for_all() {
    let server = Dialect::Anthropic.serve_raw(u64::MAX, |request| match request.number {
        0 => stream(anthropic::message(
            vec![
                (json!({ "type": "thinking", "thinking": "", "signature": "stale" }), vec![]),
                (list_files(), vec![]),
            ],
            "tool_use",
            request,
        )),
        2 => Dialect::Anthropic.render(&Say::calls(&[("list_files", json!({}))]), request),
        _ => Dialect::Anthropic.render(&Say::text("Done"), request),
    });
    let sandbox = Dialect::Anthropic
        .sandbox(FILES, &server)
        .project(json!({ "providers": { "anthropic": { "prompt_cache": false } } }));
    sandbox.json(&[]).exits(0);
    let bodies: Vec<_> = server.requests().iter().map(|request| request.body.to_string()).collect();
    assert_eq!(
        bodies.iter().map(|body| body.contains("stale")).collect::<Vec<_>>(),
        [false, true, false, false]
    );
    assert!(bodies[3].contains("signature") && !bodies[3].contains("cache_control"));
}

fn paused_search(request: &Request) -> Vec<Value> {
    let search =
        json!({ "type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {} });
    anthropic::message(
        vec![(
            search,
            vec![json!({ "type": "input_json_delta", "partial_json": r#"{"query":"tea"}"# })],
        )],
        "pause_turn",
        request,
    )
}

#[test]
fn an_anthropic_search_is_a_step_and_goes_on_after_a_pause() {
    let server = Dialect::Anthropic.serve_raw(u64::MAX, |request| {
        let hit = json!({ "type": "web_search_result", "title": "Tea", "url": "u", "encrypted_content": "long" });
        let found = vec![(json!({ "type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [hit] }), vec![]), (json!({ "type": "text", "text": "Done" }), vec![])];
        stream(if request.number == 0 { paused_search(request) } else { anthropic::message(found, "end_turn", request) })
    });
    let run = Dialect::Anthropic.sandbox(SEARCH, &server).json(&[]).exits(0);
    assert_eq!(
        (run.each("tool_call", "kind"), &run.results()[0]["result"]),
        (json!(["web_search"]), &json!([{ "title": "Tea", "url": "u" }]))
    );
    let resent = server.requests()[1].body["messages"].clone();
    assert_eq!(
        (resent.as_array().unwrap().len(), &resent[1]["content"][0]["input"]),
        (2, &json!({ "query": "tea" }))
    );
    assert_eq!(run.last()["usage"]["output_tokens"], 2 * OUTPUT_TOKENS);

    let endless = Dialect::Anthropic.serve_raw(u64::MAX, |request| stream(paused_search(request)));
    Dialect::Anthropic
        .sandbox(SEARCH, &endless)
        .json(&[])
        .fails(1, &["paused its turn over 10 times"]);
    let stalled = Dialect::Anthropic
        .serve_raw(u64::MAX, |request| stream(paused_search(request).into_iter().take(5)).hang());
    let sandbox = Dialect::Anthropic.sandbox(SEARCH, &stalled);
    let running = Running::start(&mut sandbox.run_command(&["--display", "json"]));
    running.wait_for("tool_call").signal(Signal::INT);
    assert_eq!(
        JsonRun::checked(running.finish()).each("step_complete", "reason"),
        json!(["cancelled"])
    );
}

#[test]
fn a_server_side_tool_that_is_lacking_is_a_load_error() {
    for (dialect, tool, part) in [
        (Dialect::Chat, "web_search", "has no server-side `web_search`"),
        (Dialect::Anthropic, "image_generation", "has no server-side `image_generation`"),
        (Dialect::Responses, "web_search, blocked_domains: [a]", "has no `blocked_domains`"),
        (Dialect::Gemini, "web_serach", "did you mean `web_search`?"),
    ] {
        dialect
            .sandbox(
                &format!("server_side_tools: [{{tool_type: {tool}}}]"),
                &dialect.saying([Say::default()]),
            )
            .json(&[])
            .fails(2, &[part]);
    }
}

#[test]
fn responses_keeps_unknown_items_and_drops_reasoning_that_cannot_go_back() {
    let (run, requests) = after(Dialect::Responses, FILES, |request| {
        let items = [
            json!({ "type": "reasoning", "id": "rs_bare", "summary": [] }),
            json!({ "type": "function_call", "id": "fc_1", "call_id": "c1", "name": "list_files", "arguments": "" }),
            json!({ "type": "web_search_call", "id": "ws_1", "status": "failed", "action": { "type": "search", "query": "tea" } }),
            json!({ "type": "from_the_future", "n": 1 }),
            json!({ "type": "reasoning", "id": "rs_last", "summary": [], "encrypted_content": "x" }),
        ];
        stream(items.into_iter().flat_map(responses::item).chain([responses::ending(
            "completed",
            None,
            request,
        )]))
    });
    let kinds: Vec<_> = requests[1].body["input"].as_array().unwrap()[1..]
        .iter()
        .map(|item| item["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds,
        ["function_call", "web_search_call", "from_the_future", "function_call_output"]
    );
    assert_eq!(
        (run.each("tool_call", "kind"), run.each("tool_result", "is_error")),
        (json!(["web_search", "function"]), json!([true, false]))
    );

    let broken = |request: &Request| {
        stream([
            json!({ "type": "response.output_text.delta", "delta": 5 }),
            responses::ending("completed", None, request),
        ])
    };
    assert!(
        after(Dialect::Responses, "", broken)
            .0
            .each("retry", "reason")
            .to_string()
            .contains("cannot be read")
    );
}

#[test]
fn gemini_retries_a_malformed_call_and_shows_its_own_tools() {
    for candidate in [
        json!({ "finishReason": "MALFORMED_FUNCTION_CALL" }),
        json!({ "finishReason": "MALFORMED_FUNCTION_CALL", "content": {} }),
    ] {
        let (run, requests) =
            after(Dialect::Gemini, "", move |_| stream([json!({ "candidates": [candidate] })]));
        assert_eq!(
            (run.answer(), run.events("retry").len(), &requests[1].body),
            ("Done", 1, &requests[0].body)
        );
    }
    after(Dialect::Gemini, "", |_| {
        stream([json!({ "promptFeedback": { "blockReason": "OTHER" } })])
    })
    .0
    .fails(1, &["declined"]);
    let limited = |_: &Request| {
        Response::json(
            429,
            json!({ "error": { "message": "Quota", "details": [{ "retryDelay": "0.05s" }] } }),
        )
    };
    assert_eq!(after(Dialect::Gemini, "", limited).0.each("retry", "delay_ms"), json!([50]));

    let (run, _) = after(Dialect::Gemini, SEARCH, |request| {
        let mut last = gemini::ending("STOP", request);
        last["candidates"][0]["groundingMetadata"] = json!({ "webSearchQueries": ["tea"], "groundingChunks": [{ "web": { "title": "Tea", "uri": "u" } }] });
        last["candidates"][0]["urlContextMetadata"] = json!({ "urlMetadata": [{ "retrievedUrl": "u", "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_ERROR" }] });
        let parts = [
            json!({ "executableCode": { "code": "1" } }),
            json!({ "codeExecutionResult": { "outcome": "OUTCOME_OK", "output": "1" } }),
            json!({ "text": "Hi" }),
        ];
        stream(parts.map(gemini::chunk).into_iter().chain([last]))
    });
    assert_eq!(run.each("tool_call", "tool"), json!(["code_execution", "web_search", "web_fetch"]));
    assert_error(run.results()[2], "ERROR");
}

#[test]
fn gemini_takes_any_schema_and_keeps_a_signature_on_its_own_part() {
    let schema = json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": { "$schema": { "$ref": "#" } } });
    let server = Dialect::Gemini.saying([Say::text("Some prose"), Say::text("1")]);
    let sandbox = Dialect::Gemini.sandbox("tools: [t]\noutput_schema: {type: integer}", &server);
    sandbox
        .project(json!({ "commands": { "t": { "run": ["true"], "parameters": schema } } }))
        .json(&[])
        .exits(0);
    let body = &server.requests()[1].body;
    assert_eq!(
        body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]["properties"],
        schema["properties"]
    );
    assert_eq!(
        body["contents"][1]["parts"].as_array().unwrap()[1..],
        [
            json!({ "text": "Some prose" }),
            json!({ "text": "", "thoughtSignature": gemini::SIGNATURE })
        ]
    );
}

#[test]
fn a_setting_that_a_model_refuses_is_left_out_with_a_warning() {
    for (dialect, model, refused) in [
        (Dialect::Responses, "openai-responses:gpt-5", "temperature"),
        (Dialect::Responses, "openai-responses:gpt-4.1", "reasoning"),
        (Dialect::Chat, "openai-chat:gpt-4.1", "reasoning_effort"),
        (Dialect::Anthropic, "claude-sonnet-4-6", "temperature"),
    ] {
        let server = dialect.saying([Say::text("Hi")]);
        let run = dialect
            .sandbox("temperature: 0.5\nreasoning_effort: xhigh", &server)
            .json(&["-m", model])
            .exits(0);
        let body = &server.requests()[0].body;
        assert!(
            body.get(refused).is_none()
                && run.each("warning", "message").to_string().contains(refused),
            "{model}"
        );
        assert!(
            body.get("temperature").is_some() || body.to_string().contains("effort"),
            "the other is kept: {body}"
        );
    }
}

#[test]
fn an_attempt_that_is_billed_and_discarded_is_counted_and_runs_no_tool() {
    let discarded = [
        after(Dialect::Anthropic, FILES, |request| {
            stream(anthropic::message(
                vec![(list_files(), vec![])],
                "schema_enforcement_failed",
                request,
            ))
        }),
        after(Dialect::Gemini, FILES, |request| {
            stream([gemini::ending("MALFORMED_FUNCTION_CALL", request)])
        }),
    ];
    for (run, _) in discarded {
        assert_eq!(
            (run.answer(), run.results().len(), &run.last()["usage"]["output_tokens"]),
            ("Done", 0, &json!(2 * OUTPUT_TOKENS))
        );
    }
    let server = Dialect::Responses.saying([Say::default()]);
    let sandbox =
        Dialect::Responses.sandbox("server_side_tools: [{tool_type: image_generation}]", &server);
    sandbox.json(&["--max-cost", "1"]).fails(2, &["or of its server-side tools"]);
}

#[test]
fn sealed_reasoning_that_fills_the_window_is_compacted_away() {
    let (run, requests) =
        after(Dialect::Responses, &format!("{FILES}\ncontext_window: 32000"), |request| {
            let mut events = responses::events(&Say::calls(&[("list_files", json!({}))]), request);
            events.last_mut().unwrap()["response"]["usage"]["output_tokens"] = 28_000.into();
            stream(events)
        });
    assert_eq!(
        (run.answer(), run.each("compaction_complete", "compacted")),
        ("Done", json!([true]))
    );
    assert!(!requests[2].body.to_string().contains("sealed"));
}

/// The earlier messages of a long history are cached as JSON, for each conversation.
#[test]
fn long_histories_that_share_a_model_are_each_sent_whole_and_in_order() {
    const PAGES: usize = 8;
    fn pages_in(request: &Request) -> Vec<String> {
        let body = request.body.to_string();
        body.split("PAGE-").skip(1).map(|rest| rest[..2].to_owned()).collect()
    }
    for dialect in llm_do_tests::dialects::ALL {
        let server = dialect.serve(u64::MAX, |request| {
            let (body, read) = (request.body.to_string(), pages_in(request).len());
            let book = if body.contains("Book a") { "a" } else { "b" };
            match (body.contains("You are main"), body.contains("Book ")) {
                (true, false) => Say::calls(&[
                    ("reader", json!({ "input": "Book a" })),
                    ("reader", json!({ "input": "Book b" })),
                ]),
                (false, _) if read < PAGES => {
                    Say::calls(&[("read_file", json!({ "path": format!("{book}{read}") }))])
                }
                _ => Say::text("Done"),
            }
        });
        let sandbox = dialect.sandbox("toolsets: [reader]", &server).agent("reader", FILES);
        let names =
            |book: &str| -> Vec<_> { (0..PAGES).map(|page| format!("{book}{page}")).collect() };
        for name in [names("a"), names("b")].concat() {
            sandbox.write(&name, format!("PAGE-{name} {}", "\"word\"\n".repeat(1000)));
        }
        assert_eq!(sandbox.json(&[]).exits(0).answer(), "Done");

        for book in ["a", "b"] {
            let requests = server.requests().into_iter().filter(|request| {
                let body = request.body.to_string();
                !body.contains("You are main") && body.contains(&format!("Book {book}"))
            });
            let requests: Vec<_> = requests.collect();
            assert_eq!(requests.len(), PAGES + 1, "{dialect:?}");
            for (read, request) in requests.iter().enumerate() {
                assert_eq!(pages_in(request), names(book)[..read], "{dialect:?}");
            }
            let markers = requests[PAGES].body.to_string().matches("cache_control").count();
            assert_eq!(markers, if dialect == Dialect::Anthropic { 3 } else { 0 });
        }
    }
}
