//! What a provider refuses, or wants in its own way: learned from its errors, or known beforehand.

use llm_do_tests::{
    chat,
    dialects::{self, Dialect, Say},
    protocol::JsonRun,
    sandbox::{Sandbox, repository},
    server::{Request, Response, Server},
};
use serde_json::{Value, json};

use crate::assert_error;

const FILES: &str = "toolsets: [filesystem_project_ro]";

fn listing() -> Say {
    Say::calls(&[("list_files", json!({}))])
}

fn warnings(run: &JsonRun) -> String {
    run.each("warning", "message").to_string()
}

/// A sandbox whose model is `id`, with that vendor's address at `server`.
fn of_vendor(id: &str, frontmatter: &str, server: &Server) -> Sandbox {
    let vendor = id.split(':').next().unwrap().to_uppercase();
    let sandbox = Dialect::Chat.sandbox(frontmatter, server).env("LLM_DO_MODEL", id);
    sandbox.env(&format!("{vendor}_BASE_URL"), &server.url()).env(&format!("{vendor}_API_KEY"), "x")
}

/// Gives the agent an MCP server whose tool `s__picture` returns an image.
fn with_pictures(sandbox: Sandbox) -> Sandbox {
    let server = json!({ "command": "python3", "args": [repository().join("tests/data/awkward_mcp_server.py")] });
    sandbox.agent("main", "toolsets: [s]").project(json!({ "mcp_servers": { "s": server } }))
}

#[test]
fn a_refused_setting_is_dropped_with_one_warning_and_stays_dropped() {
    for (dialect, model, setting, sent, message) in [
        (
            Dialect::Chat,
            "openai-chat:next",
            "temperature: 0.5",
            "temperature",
            "Unsupported parameter: 'temperature'",
        ),
        (
            Dialect::Chat,
            "openai-chat:next",
            "reasoning_effort: low",
            "reasoning_effort",
            "This model does not support reasoning_effort",
        ),
        (
            Dialect::Chat,
            "openai-chat:next",
            "",
            "stream_options",
            "Extra inputs are not permitted: stream_options",
        ),
        (
            Dialect::Chat,
            "openai-chat:next",
            "max_output_tokens: 9",
            "max_tokens",
            "Use 'max_completion_tokens' instead.",
        ),
        (
            Dialect::Responses,
            "openai-responses:next",
            "temperature: 0.5",
            "temperature",
            "temperature is not supported",
        ),
        (
            Dialect::Anthropic,
            "anthropic:next",
            "temperature: 0.5",
            "temperature",
            "`temperature` is deprecated for this model.",
        ),
        (
            Dialect::Gemini,
            "google:next",
            "reasoning_effort: low",
            "thinkingConfig",
            "Thinking is not enabled for this model.",
        ),
    ] {
        let server = dialect.serve_raw(u64::MAX, move |request| match request.number {
            _ if request.text.contains(&format!("\"{sent}\"")) => Response::error(400, message),
            1 => dialect.render(&listing(), request),
            _ => dialect.render(&Say::text("Done"), request),
        });
        let run = dialect.sandbox(&format!("{FILES}\n{setting}"), &server).json(&["-m", model]);
        assert_eq!(
            (run.answer(), server.requests().len(), run.events("warning").len()),
            ("Done", 3, 1),
            "{message}"
        );
        assert!(warnings(&run).contains("refuses") && run.events("retry").is_empty());
    }
}

#[test]
fn an_error_that_outlasts_the_setting_is_reported_and_teaches_nothing() {
    let server =
        chat::replying([Response::error(400, "The temperature outside is not a valid message")]);
    let run =
        Sandbox::served("temperature: 0.5", &server).json(&[]).fails(1, &["not a valid message"]);
    assert_eq!((server.requests().len(), run.events("warning").len()), (2, 0));
}

#[test]
fn a_tools_image_that_is_refused_is_left_out_now_and_in_a_later_turn() {
    for dialect in dialects::ALL {
        let server = dialect.serve_raw(u64::MAX, move |request| match request.number {
            0 => dialect.render(&Say::calls(&[("s__picture", json!({}))]), request),
            _ if !request.text.contains("was left out") => {
                Response::error(400, "This model does not support image input")
            }
            _ => dialect.render(&Say::text("Done"), request),
        });
        let sandbox = with_pictures(dialect.sandbox("", &server));
        let run = sandbox.json(&["--approve-all"]);
        assert!(
            run.answer() == "Done" && warnings(&run).contains("an image from a tool"),
            "{dialect:?}"
        );
        assert_eq!(sandbox.resume("last", &["Again"]).answer(), "Done");
    }
}

#[test]
fn a_users_own_attachment_is_never_left_out() {
    let server = chat::replying([Response::error(400, "This model does not support file input")]);
    Sandbox::served("", &server)
        .file("a.pdf", b"%PDF-1.4\n\xff\x00")
        .json(&["-a", "a.pdf"])
        .fails(1, &["does not support"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_effort_that_a_model_lacks_becomes_the_nearest_that_it_has() {
    for (dialect, id, asked, pointer, sent) in [
        (Dialect::Anthropic, "anthropic:claude-opus-5-5", "none", "/output_config/effort", "low"),
        (Dialect::Anthropic, "anthropic:claude-sonnet-5-6", "none", "/output_config/effort", "low"),
        (Dialect::Responses, "openai-responses:gpt-6.2-sol", "none", "/reasoning/effort", "low"),
        (Dialect::Chat, "xai:grok-4.7", "none", "/reasoning_effort", "low"),
        (Dialect::Chat, "mistral:mistral-medium-latest", "medium", "/reasoning_effort", "high"),
    ] {
        let server = dialect.saying([Say::text("Hi")]);
        let run = of_vendor(id, &format!("reasoning_effort: {asked}"), &server).json(&[]).exits(0);
        assert_eq!(server.requests()[0].body.pointer(pointer), Some(&json!(sent)), "{id}");
        assert!(warnings(&run).contains("reasoning_effort"), "{id}");
    }
}

#[test]
fn a_call_that_cannot_be_forced_is_asked_for() {
    let server = Dialect::Anthropic.saying([Say::calls(&[("look", json!({}))])]);
    let sandbox = of_vendor("anthropic:claude-opus-5-5", "", &server);
    let served = llm_do_tests::served::Served::start(&sandbox, &["main.agent"]);
    let tool = json!({ "type": "function", "name": "look", "parameters": { "type": "object" } });
    served.respond(
        json!({ "model": "main", "input": "Go", "tools": [tool], "tool_choice": "required" }),
    );
    let request = &server.requests()[0];
    assert!(
        request.body["tool_choice"]["type"] != "any"
            && request.text.contains("you must call one of your tools")
    );
}

#[test]
fn the_newest_models_have_a_price_and_a_window() {
    let server = Dialect::Anthropic.saying([Say::text("Hi")]);
    for id in ["anthropic:claude-opus-5-6", "anthropic:claude-sonnet-5-6"] {
        let run = of_vendor(id, "", &server).json(&["--max-cost", "1"]).exits(0);
        assert!(
            run.last()["usage"]["cost_usd"].as_f64() > Some(0.0)
                && run.outline().contains(&"run.context")
        );
    }
}

#[test]
fn mistrals_latest_large_model_costs_what_the_newest_does() {
    let server = chat::replying([chat::text("Hi")]);
    let [latest, newest] = ["mistral:mistral-large-latest", "mistral:mistral-large-4"].map(|id| {
        of_vendor(id, "", &server).json(&[]).last()["usage"]["cost_usd"].as_f64().unwrap()
    });
    assert_eq!(latest, newest);
}

#[test]
fn prompts_are_sent_so_that_they_are_cached() {
    let server = Dialect::Chat.saying([listing(), Say::text("Done")]);
    of_vendor("openrouter:anthropic/claude-opus-5.5", FILES, &server).json(&[]).exits(0);
    of_vendor("openrouter:openai/gpt-5", FILES, &server).json(&[]).exits(0);
    let markers: Vec<_> = server
        .requests()
        .iter()
        .map(|request| request.text.matches("cache_control").count())
        .collect();
    assert_eq!(markers, [2, 3, 0]);

    let server = Dialect::Responses.saying([Say::text("Hi")]);
    of_vendor("openai-responses:gpt-6.3", "", &server).json(&[]).exits(0);
    let body = &server.requests()[0].body;
    assert_eq!(
        (&body["instructions"], &body["input"][0]["content"][0]["text"]),
        (&Value::Null, &json!("You are main."))
    );
}

#[test]
fn an_earlier_answer_has_its_type_in_responses() {
    let server = Dialect::Responses.saying([Say::text("Hi")]);
    let sandbox = Dialect::Responses.sandbox("", &server);
    sandbox.json(&[]).exits(0);
    sandbox.resume("last", &["Again"]).exits(0);
    let input = server.requests()[1].body["input"].clone();
    assert_eq!(
        input.as_array().unwrap().iter().find(|item| item["role"] == "assistant").unwrap()["type"],
        "message"
    );
}

#[test]
fn a_gateway_that_wants_responses_gets_it_or_the_error_names_the_prefix() {
    let gateway = |has_responses: bool| {
        Server::start(move |request| match request.path.ends_with("/responses") {
            true if has_responses => Dialect::Responses.render(&Say::text("Hi"), request),
            true => Response::error(404, "No such route"),
            false => Response::error(
                400,
                "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.",
            ),
        })
    };
    assert_eq!(
        Sandbox::served(FILES, &gateway(true)).json(&["-m", "openai:gpt-5.6"]).answer(),
        "Hi"
    );
    Sandbox::served(FILES, &gateway(false))
        .json(&["-m", "openai:gpt-5.6"])
        .fails(1, &["openai-responses:"]);
}

#[test]
fn groqs_failed_call_goes_back_to_the_model_and_its_size_limit_compacts() {
    let failed = json!({ "code": "tool_use_failed", "message": "Failed to call a function.", "failed_generation": "<function=list_files{" });
    let server = chat::replying([
        Response::json(400, json!({ "error": failed })),
        chat::calls(&[("read_file", json!({ "path": "long" }))]),
        Response::error(
            413,
            "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000",
        ),
        chat::text("Done"),
    ]);
    let run = of_vendor("groq:llama", FILES, &server).file("long", "word ".repeat(5000)).json(&[]);
    assert_eq!(
        (run.answer(), run.each("compaction_complete", "compacted")),
        ("Done", json!([true]))
    );
    assert_error(run.results()[0], "<function=list_files{");
}

#[test]
fn gemini_gets_a_tools_image_inside_the_result_from_version_3_on() {
    for (id, pointer) in [
        ("google:gemini-3-pro-preview", "/0/functionResponse/parts/0/inlineData"),
        ("google:gemini-2.5-pro", "/1/inlineData"),
    ] {
        let server =
            Dialect::Gemini.saying([Say::calls(&[("s__picture", json!({}))]), Say::text("Done")]);
        with_pictures(Dialect::Gemini.sandbox("", &server))
            .json(&["--approve-all", "-m", id])
            .exits(0);
        assert!(
            server.requests()[1].body["contents"][2]["parts"].pointer(pointer).is_some(),
            "{id}"
        );
    }
}

#[test]
fn deepseek_and_mistral_get_their_reasoning_and_files_in_their_own_form() {
    let server = chat::replying([chat::calls(&[("list_files", json!({}))]), chat::text("Done")]);
    of_vendor("deepseek:deepseek-reasoner", FILES, &server).json(&[]).exits(0);
    assert_eq!(server.requests()[1].body["messages"][2]["reasoning_content"], "");

    let server = Dialect::Chat.saying([listing(), Say::text("Done")]);
    of_vendor("mistral:magistral-medium", FILES, &server)
        .file("a.pdf", b"%PDF-1.4\n\xff\x00")
        .json(&["-a", "a.pdf"])
        .exits(0);
    let Request { body, text, .. } = &server.requests()[1];
    assert!(text.contains(r#""document_url":"data:application/pdf;base64,"#));
    assert_eq!(body["messages"][2]["content"][0]["thinking"][0]["text"], dialects::THOUGHT);
}

#[test]
fn anthropic_gets_no_schema_that_it_refuses_and_the_real_one_still_holds() {
    let branch =
        |name: &str| json!({ "properties": { name: { "type": "string" } }, "required": [name] });
    let parameters = json!({ "type": "object", "anyOf": [branch("id"), branch("url")] });
    let fields: serde_json::Map<_, _> =
        (0..25).map(|number| (format!("f{number}"), json!({ "type": "integer" }))).collect();
    let frontmatter =
        format!("tools: [t]\noutput_schema: {}", json!({ "type": "object", "properties": fields }));
    let server = Dialect::Anthropic.saying([
        Say::calls(&[("t", json!({}))]),
        Say::text(r#"{"f1": "x"}"#),
        Say::text("{}"),
    ]);
    let sandbox = Dialect::Anthropic
        .sandbox(&frontmatter, &server)
        .project(json!({ "commands": { "t": { "run": ["true"], "parameters": parameters } } }));
    let run = sandbox.json(&[]);
    assert_eq!((run.answer(), &run.results()[0]["is_error"]), ("{}", &json!(true)));
    let body = &server.requests()[0].body;
    let schema = &body["tools"][0]["input_schema"];
    assert!(
        schema.get("anyOf").is_none()
            && schema["properties"]["url"].is_object()
            && body["output_config"]["format"].is_null()
    );
}

#[test]
fn a_spending_limit_fails_at_once() {
    for message in [
        "You have reached your specified API usage limits.",
        "Your project has exceeded its monthly spending cap.",
    ] {
        let server = chat::replying([Response::error(429, message)]);
        Sandbox::served("", &server).json(&[]).fails(1, &[message.trim_end_matches('.')]);
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_companys_own_certificate_is_refused_with_the_fix_and_the_fix_works() {
    let sandbox =
        Sandbox::default().agent("main", "model: openai-chat:x").env("OPENAI_API_KEY", "x");
    let script = repository().join("tests/data/company_server.py");
    let server = llm_do_tests::process::Running::start(
        &mut sandbox.program(llm_do_tests::sandbox::python(), &[script.to_str().unwrap()]),
    );
    let url = server.wait_for("/v1\n").output().lines().next().unwrap().to_owned();
    let sandbox = sandbox.env("OPENAI_BASE_URL", &url);
    assert!(sandbox.json(&[]).fails(1, &["SSL_CERT_FILE"]).events("retry").is_empty());
    // The server has no routes, so its own error shows that it was trusted.
    sandbox.env("SSL_CERT_FILE", "authority.pem").json(&[]).fails(1, &["answered 501"]);
}
