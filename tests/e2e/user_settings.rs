//! The user's `config.json`, and dotenv files.

use llm_do_tests::{
    chat, protocol,
    sandbox::{Sandbox, repository},
    served::{Served, json_reply},
    server::Server,
};
use serde_json::{Value, json};

use crate::{call, call_all};

fn configured(sandbox: Sandbox, config: Value) -> Sandbox {
    assert!(protocol::schema("config").is_valid(&config), "{config}");
    sandbox
        .file("../user/config.json", format!("{config:#}"))
        .env("LLM_DO_CONFIG", "../user/config.json")
}

fn greeter() -> Server {
    chat::replying([chat::text("Hi")])
}

/// The model's name and the key in the request that a run makes.
#[track_caller]
fn asked(sandbox: &Sandbox, server: &Server, flags: &[&str]) -> [String; 2] {
    let before = server.requests().len();
    sandbox.json(flags).exits(0);
    let request = server.requests().remove(before);
    let key = request
        .headers
        .get("authorization")
        .map_or("", |header| header.trim_start_matches("Bearer "));
    [request.body["model"].as_str().unwrap().into(), key.into()]
}

#[test]
fn flags_the_agent_and_the_environment_win_over_the_configured_model() {
    let server = greeter();
    let config = json!({ "model": "usual", "aliases": { "usual": "lab:usual", "fast": ["lab:fast", "lab:spare"] }, "providers": { "lab": { "base_url": server.url() } } });
    let sandbox = configured(Sandbox::default().agent("main", ""), config);
    assert_eq!(asked(&sandbox, &server, &[])[0], "usual");
    let sandbox = sandbox.env("LLM_DO_MODEL", "lab:variable");
    assert_eq!(asked(&sandbox, &server, &[])[0], "variable");
    let sandbox = sandbox.agent("main", "model: fast");
    assert_eq!(asked(&sandbox, &server, &[])[0], "fast");
    assert_eq!(asked(&sandbox, &server, &["-m", "usual"])[0], "usual");
    sandbox.json(&["-m", "fats"]).fails(2, &["did you mean `fast`?"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_file_is_found_in_the_platforms_folder_and_its_paths_are_its_own() {
    let sandbox = Sandbox::default()
        .agent("main", "")
        .file("../home/.config/llm-do/config.json", r#"{"model": "script:hi.json"}"#);
    let sandbox =
        sandbox.file("../home/.config/llm-do/hi.json", r#"{"replies": [{"text": "Hi"}]}"#);
    assert_eq!(sandbox.json(&[]).answer(), "Hi");
    sandbox.env("LLM_DO_CONFIG", "/dev/null").json(&[]).exits(1);
}

#[test]
fn a_provider_is_merged_but_its_key_never_follows_another_address() {
    let (users, other) = (greeter(), greeter());
    let groq = json!({ "base_url": users.url(), "api_key_command": "cat key", "models": { "m": { "price": { "input": 1, "output": 1 } } } });
    let sandbox = configured(
        Sandbox::default().agent("main", "model: groq:m"),
        json!({ "providers": { "groq": groq } }),
    );
    let sandbox = sandbox.file("../user/key", "users").env("GROQ_API_KEY", "vendors");
    let sandbox =
        sandbox.project(json!({ "providers": { "groq": { "headers": { "x-team": "a" } } } }));
    assert_eq!(asked(&sandbox, &users, &["--max-cost", "1"])[1], "users");
    assert_eq!(users.requests()[0].headers["x-team"], "a");
    let sandbox = sandbox.env("GROQ_BASE_URL", &other.url());
    assert_eq!(asked(&sandbox, &other, &[])[1], "vendors");
    let sandbox = sandbox
        .env("GROQ_BASE_URL", "")
        .project(json!({ "providers": { "groq": { "base_url": other.url() } } }));
    assert_eq!(asked(&sandbox, &other, &[])[1], "vendors");
}

#[test]
fn a_gateways_key_and_headers_do_not_go_to_the_address_in_a_variable() {
    let (gateway, other) = (greeter(), greeter());
    let ollama = json!({ "api": "chat", "base_url": gateway.url(), "api_key_command": "echo gateways", "headers": { "x-pass": "a" } });
    let sandbox = configured(
        Sandbox::default().agent("main", "model: ollama:m"),
        json!({ "providers": { "ollama": ollama } }),
    );
    let sandbox = sandbox.env("OLLAMA_BASE_URL", &format!("{}/", gateway.url()));
    assert_eq!(asked(&sandbox, &gateway, &[])[1], "gateways");
    let sandbox = sandbox.env("OLLAMA_BASE_URL", &other.url());
    assert_eq!(asked(&sandbox, &other, &[])[1], "");
    assert!(!other.requests()[0].headers.contains_key("x-pass"));
}

#[test]
fn a_clouds_variable_wins_over_the_configured_command() {
    let server = greeter();
    let config = json!({ "providers": { "bedrock": { "api_key_command": "echo fetched" } } });
    let sandbox = configured(Sandbox::default().agent("main", "model: bedrock:m"), config)
        .env("AWS_BEDROCK_BASE_URL", &server.url());
    assert_eq!(asked(&sandbox, &server, &[])[1], "fetched");
    assert_eq!(asked(&sandbox.env("AWS_BEARER_TOKEN_BEDROCK", "set"), &server, &[])[1], "set");
}

#[test]
fn a_configured_mcp_server_is_only_for_an_agent_that_names_it() {
    let server = |owner| json!({ "command": "python3", "args": [repository().join("tests/data/awkward_mcp_server.py")], "env": { "OWNER": owner } });
    let servers = json!({ "notes": server("user"), "shell": server("user"), "unused": server("${LAB_TOKEN}") });
    let sandbox = configured(
        Sandbox::default().env("LAB_TOKEN", "of-the-lab-0123456789"),
        json!({ "mcpServers": servers }),
    );
    let sandbox = sandbox.agent("main", "toolsets: [shell]");
    assert_eq!(
        call(&sandbox, "shell", json!({ "command": "echo $LAB_TOKEN" }))["stdout"],
        "of-the-lab-0123456789\n"
    );
    assert_eq!(sandbox.read("../user/heard"), None);

    let owner = |sandbox: &Sandbox| {
        serde_json::from_str::<Value>(call(sandbox, "notes__env", json!({})).as_str().unwrap())
            .unwrap()["OWNER"]
            .clone()
    };
    let sandbox = sandbox.agent("main", "toolsets: [notes]");
    assert!(owner(&sandbox) == "user" && sandbox.read("../user/heard").is_some());
    assert_eq!(
        owner(&sandbox.project(json!({ "mcp_servers": { "notes": server("project") } }))),
        "project"
    );
}

#[test]
fn a_fault_in_the_configuration_has_its_place() {
    let sandbox = Sandbox::default().agent("main", "").env("LLM_DO_CONFIG", "mine.json");
    sandbox.json(&[]).fails(2, &["mine.json", "LLM_DO_CONFIG"]);
    for (text, part) in [
        (r#"{"modle": "a:b"}"#, "did you mean `model`?"),
        (r#"{"aliases": {"a:b": "c:d"}}"#, "cannot be an alias"),
        (r#"{"aliases": {"a": "b", "b": "c:d"}}"#, "names the alias `b`"),
        ("{", "mine.json:1"),
    ] {
        sandbox.write("mine.json", text);
        sandbox.json(&[]).fails(2, &["mine.json:1", part]);
    }
}

#[test]
fn a_dotenv_file_is_read_only_when_it_is_named() {
    let server = greeter();
    let sandbox = Sandbox::served("", &server)
        .env("OPENAI_API_KEY", "")
        .file(".env", "\u{feff}# Keys\r\n\r\nexport OPENAI_API_KEY = \"first\" # mine\r\n");
    sandbox.json(&[]).fails(2, &["OPENAI_API_KEY", "`--env-file .env`"]);
    assert_eq!(asked(&sandbox, &server, &["--env-file", ".env"])[1], "first");
    sandbox.resume("last", &["Again"]).exits(0);

    let sandbox =
        sandbox.project(json!({ "env_file": ".env" })).file("more.env", "OPENAI_API_KEY=second");
    assert_eq!(asked(&sandbox, &server, &[])[1], "first");
    assert_eq!(asked(&sandbox, &server, &["--env-file", "more.env"])[1], "second");
    assert_eq!(
        asked(&sandbox.env("OPENAI_API_KEY", "real"), &server, &["--env-file", "more.env"])[1],
        "real"
    );
}

#[test]
fn tools_get_a_dotenv_files_variables_but_not_its_keys() {
    let sandbox = Sandbox::default()
        .agent("main", "toolsets: [shell]")
        .project(json!({ "env_file": [".env"] }));
    let sandbox = sandbox.file(".env", "PLACE='the lab'\nOPENAI_API_KEY=sk-0123456789abcdef0123\n");
    let run = call_all(
        &sandbox,
        &[("shell", json!({ "command": "echo \"$PLACE <$OPENAI_API_KEY>\"; tail -n 1 .env" }))],
    );
    assert_eq!(run.results()[0]["result"]["stdout"], "the lab <>\nOPENAI_API_KEY=[masked]\n");
}

#[test]
fn a_faulty_dotenv_file_is_named_and_never_quoted() {
    let sandbox = Sandbox::served("", &greeter()).file("bad.env", "A=1\nKEY=hidden words\nB=2\n");
    let run =
        sandbox.json(&["--env-file", "bad.env"]).fails(2, &["bad.env", "line 2", "single quotes"]);
    assert!(!run.process.stdout.contains("hidden"));
    sandbox.json(&["--env-file", "gone.env"]).fails(2, &["cannot read gone.env"]);
    sandbox
        .project(json!({ "env_file": "gone.env" }))
        .llm_do(&["check", "."])
        .exits(0)
        .says("cannot read gone.env");
}

#[test]
fn a_servers_key_may_come_from_a_dotenv_file() {
    let sandbox = Sandbox::scripted("", json!([])).file(".env", "LLM_DO_SERVE_KEY=sesame");
    let served = Served::start(&sandbox, &["main.agent", "--env-file", ".env"]);
    let status = |headers| json_reply(served.request("GET", "/v1/models", headers, "")).0;
    assert_eq!((status(""), status("authorization: Bearer sesame\r\n")), (401, 200));
}

#[test]
fn a_misspelt_model_key_downloads_nothing() {
    let hub = greeter();
    let sandbox = Sandbox::default().env("HF_HUB_OFFLINE", "").env("HF_ENDPOINT", &hub.url());
    for line in
        ["modle: anthropic:claude-opus-5-5", "Model: gpt-5", "models: [gpt-5]", "llm: ollama:qwen3"]
    {
        sandbox.write("main.agent", format!("---\n{line}\n---\n"));
        sandbox.json(&[]).fails(2, &["seems to be meant for it", "`model: local`"]);
    }
    assert!(hub.requests().is_empty());
    assert_eq!(sandbox.script(json!([{ "text": "Hi" }])).json(&[]).answer(), "Hi");
}
