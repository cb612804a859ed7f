//! Addresses, keys, retries and timeouts.

use llm_do_tests::{
    chat::{self, content, finish},
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::Sandbox,
    server::Response,
};
use serde_json::json;

const KEY: &str = "sk-test-0123456789abcdef";

fn busy() -> Response {
    Response::json(429, json!({ "error": { "message": "Slow down" } }))
}

#[test]
fn the_mock_refuses_a_history_that_does_not_pair_up() {
    let call = json!({ "role": "assistant", "tool_calls": [{ "id": "a", "type": "function", "function": { "name": "f", "arguments": "{}" } }] });
    let (result, user) =
        (json!({ "role": "tool", "tool_call_id": "a" }), json!({ "role": "user" }));
    let accepts = |messages| chat::check(&json!({ "messages": messages })).is_ok();
    assert!(accepts(json!([user, call, result])));
    for messages in
        [json!([call]), json!([result]), json!([call, user, result]), json!([call, result, result])]
    {
        assert!(!accepts(messages.clone()), "{messages}");
    }
}

#[test]
fn a_request_carries_the_agent_and_its_settings() {
    let server = chat::replying([chat::text("Hi")]);
    Sandbox::served("temperature: 0.5\nmax_output_tokens: 64\nreasoning_effort: low", &server)
        .run(&[])
        .exits(0);
    let request = &server.requests()[0];
    assert_eq!(
        (request.path.as_str(), request.headers["authorization"].as_str()),
        ("/v1/chat/completions", "Bearer x")
    );
    let messages = json!([{ "role": "system", "content": "You are main." }, { "role": "user", "content": "Go" }]);
    let expected = json!({
        "model": "mock", "messages": messages, "stream": true, "stream_options": { "include_usage": true },
        "temperature": 0.5, "max_tokens": 64, "reasoning_effort": "low",
    });
    assert_eq!(request.body, expected);
}

#[test]
fn each_vendor_gets_its_own_key_and_no_other() {
    let server = chat::replying([chat::text("Hi")]);
    let vendors = ["openai", "ollama", "openrouter", "groq", "deepseek", "mistral", "xai"];
    let sandbox = vendors.iter().fold(Sandbox::default().agent("main", ""), |sandbox, vendor| {
        let (name, url) = (vendor.to_uppercase(), format!("{}/{vendor}/", server.url()));
        sandbox
            .env(&format!("{name}_BASE_URL"), &url)
            .env(&format!("{name}_API_KEY"), &format!("{vendor}-key\r\n"))
    });
    for vendor in vendors {
        sandbox.run(&["-m", &format!("{vendor}:org/model:8b")]).exits(0);
        let request = server.requests().pop().unwrap();
        assert_eq!(
            (&request.path, &request.body["model"]),
            (&format!("/{vendor}/chat/completions"), &json!("org/model:8b"))
        );
        assert_eq!(request.headers["authorization"], format!("Bearer {vendor}-key"));
    }
    sandbox.run(&["-m", "gpt-4.1"]).exits(0);
    assert_eq!(server.requests().last().unwrap().path, "/openai/chat/completions");
}

#[test]
fn a_project_can_have_its_own_provider() {
    let server = chat::replying([chat::text("Hi")]);
    let provider = json!({ "api": "chat", "base_url": "${LAB}/v2?api-version=3", "api_key_env": "LAB_KEY", "headers": { "x-team": "${TEAM:-none}" } });
    let sandbox = Sandbox::default()
        .agent("main", "model: lab:big")
        .project(json!({ "providers": { "lab": provider } }));
    sandbox.json(&[]).fails(2, &["LAB"]);
    sandbox
        .env("LAB", &server.url())
        .env("LAB_KEY", KEY)
        .env("OPENAI_API_KEY", "other")
        .run(&[])
        .exits(0);
    let request = &server.requests()[0];
    assert_eq!(
        (request.path.as_str(), request.headers["x-team"].as_str()),
        ("/v2/chat/completions?api-version=3", "none")
    );
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn a_missing_key_names_its_variable_before_any_request() {
    let server = chat::replying([chat::text("Hi")]);
    let sandbox = Sandbox::served("", &server).env("OPENAI_API_KEY", "");
    sandbox.json(&[]).fails(2, &["OPENAI_API_KEY"]);
    sandbox.llm_do(&["check", "main.agent"]).exits(0).says("warning: cannot use the model");
    assert!(server.requests().is_empty());
}

#[test]
fn a_server_that_is_down_is_named() {
    // Bound and never listening, so that no other test can be given the port.
    let socket = rustix::net::socket(
        rustix::net::AddressFamily::INET,
        rustix::net::SocketType::STREAM,
        None,
    )
    .unwrap();
    rustix::net::bind(&socket, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let address = std::net::TcpListener::from(socket);
    let url = format!("http://{}/v1", address.local_addr().unwrap());
    let sandbox =
        Sandbox::default().agent("main", "model: ollama:any").env("OLLAMA_BASE_URL", &url);
    assert_eq!(sandbox.json(&[]).fails(1, &["cannot reach", &url]).events("retry").len(), 2);
}

#[test]
fn keys_are_masked_in_results_and_errors() {
    let echo = Response::json(401, json!({ "error": { "message": format!("Bad key {KEY}") } }));
    let server = chat::replying([chat::calls(&[("read_file", json!({ "path": "notes" }))]), echo]);
    let sandbox = Sandbox::served("toolsets: [filesystem_project]", &server)
        .env("OPENAI_API_KEY", KEY)
        .env("GROQ_API_KEY", "x");
    let run = sandbox
        .file("notes", format!("text KEY={KEY}"))
        .json(&["-vvv"])
        .fails(1, &["Bad key [masked]", "OPENAI_API_KEY"]);
    assert_eq!(run.results()[0]["result"]["content"], "text KEY=[masked]");
    assert!(run.process.stderr.contains("model request"));
    assert!(
        ![run.process.stdout, run.process.stderr, server.requests()[1].body.to_string()]
            .concat()
            .contains(KEY)
    );
}

#[test]
fn a_redirect_is_not_followed_and_a_web_page_is_not_a_reply() {
    let elsewhere = chat::replying([chat::text("Hi")]);
    let server =
        chat::replying([Response::new(307, "text/plain").header("location", &elsewhere.url())]);
    Sandbox::served("", &server).json(&[]).fails(1, &["redirects to", &elsewhere.url()]);
    assert!(elsewhere.requests().is_empty());
    let server = chat::replying([Response::new(200, "text/html").bytes("<html>Welcome</html>")]);
    Sandbox::served("", &server).json(&[]).fails(1, &["a web page", "base URL"]);
}

#[test]
fn short_waits_are_honoured_and_attempts_are_bounded() {
    let server = chat::replying([busy().header("retry-after", "0.02")]);
    let run = Sandbox::served("", &server).json(&[]).fails(1, &["Slow down", "5 attempts"]);
    assert_eq!(
        (run.each("retry", "attempt"), run.each("retry", "delay_ms")),
        (json!([1, 2, 3, 4]), json!([20, 20, 20, 20]))
    );
}

#[test]
fn waits_grow_when_the_server_names_none() {
    let server = chat::replying([
        Response::new(503, "text/html"),
        busy().header("retry-after", "-1"),
        chat::text("Hi"),
    ]);
    let delays = Sandbox::served("", &server).json(&[]).exits(0).each("retry", "delay_ms");
    assert!(
        (375..=500).contains(&delays[0].as_u64().unwrap())
            && (750..=1000).contains(&delays[1].as_u64().unwrap()),
        "{delays}"
    );
}

#[test]
fn a_long_wait_or_an_empty_purse_fails_at_once() {
    let no_quota = Response::json(
        429,
        json!({ "error": { "message": "Pay up", "code": "insufficient_quota" } }),
    );
    for (response, part) in [
        (busy().header("retry-after", "10800"), "in 3 h"),
        (busy().header("retry-after", "1e99"), "a year"),
        (no_quota, "Pay up"),
    ] {
        let server = chat::replying([response]);
        Sandbox::served("", &server).json(&[]).fails(1, &[part]);
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn ctrl_c_ends_a_wait() {
    let server = chat::replying([busy().header("retry-after", "60")]);
    let sandbox = Sandbox::served("", &server);
    let running = Running::start(&mut sandbox.run_command(&["--display", "json"]));
    running.wait_for("\"retry\"").signal(Signal::INT);
    assert_eq!(JsonRun::checked(running.finish()).exits(130).events("model_request").len(), 1);
}

#[test]
fn each_timeout_is_reported_with_its_setting() {
    let pings = |start: Response| {
        (0..6000).fold(start, |response, _| response.bytes(": ping\n\n").pause_ms(50))
    };
    for (response, setting) in [
        (chat::text("Late").after_ms(600_000), "LLM_DO_FIRST_EVENT_TIMEOUT_S"),
        (pings(Response::stream()), "LLM_DO_FIRST_EVENT_TIMEOUT_S"),
        (pings(Response::stream().event(content("Hi"))), "LLM_DO_IDLE_TIMEOUT_S"),
    ] {
        let server = chat::replying([response]);
        Sandbox::served("", &server)
            .env(setting, "0.3")
            .json(&["--max-retries", "0"])
            .fails(1, &["timed out", "0.3 s", setting]);
    }
}

#[test]
fn a_handshake_that_never_ends_is_a_connect_timeout() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let provider = json!({ "base_url": format!("https://{}", silent.local_addr().unwrap()), "connect_timeout_s": 0.2 });
    let sandbox = Sandbox::default()
        .agent("main", "model: lab:big")
        .project(json!({ "providers": { "lab": provider } }));
    sandbox
        .json(&["--max-retries", "0"])
        .fails(1, &["timed out connecting", "providers.lab.connect_timeout_s"]);
}

#[test]
fn a_steady_stream_may_outlast_every_timeout() {
    let steady =
        (0..60).fold(Response::stream(), |response, _| response.event(content(".")).pause_ms(100));
    let server = chat::replying([steady.event(finish("stop"))]);
    let limits = ["CONNECT", "FIRST_EVENT", "IDLE"].map(|name| format!("LLM_DO_{name}_TIMEOUT_S"));
    let sandbox =
        limits.iter().fold(Sandbox::served("", &server), |sandbox, name| sandbox.env(name, "5"));
    assert_eq!(sandbox.json(&["--max-retries", "0"]).answer().len(), 60);
}
