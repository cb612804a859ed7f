//! Other clients' files of MCP servers.

use llm_do_tests::sandbox::{Sandbox, repository};
use serde_json::{Value, json};

use crate::{
    call,
    mcp::{awkward, heard, with_servers},
};

#[test]
fn vs_codes_file_works_as_it_is_and_starts_only_what_an_agent_names() {
    let file = r#"{
        // As VS Code writes it.
        "inputs": [{"type": "promptString", "id": "api-key", "password": true}, {"id": "region", "default": "eu"},],
        "servers": {
            "s": {
                "type": "stdio", "command": "python3", "args": ["SERVER"], /* beside the repository */
                "envFile": "${workspaceFolder}/server.env",
                "env": {"GIVEN": "${input:api-key}", "REGION": "${input:region}", "URL": "http://a//b"},
            },
            "unnamed": {"command": "touch", "args": ["started"], "env": {"A": "${env:UNSET}"}},
            "newer": {"type": "ws", "url": "ws://127.0.0.1:1"},
        },
    }"#;
    let file = file
        .replace("SERVER", repository().join("tests/data/awkward_mcp_server.py").to_str().unwrap());
    let sandbox = Sandbox::default()
        .agent("main", "toolsets: [s]")
        .project(json!({ "mcp_config": ".vscode/mcp.json" }));
    let sandbox = sandbox
        .file(".vscode/mcp.json", file)
        .file("server.env", "MODE=test\nREGION=us\nDB_PASSWORD=from-the-dotenv-file\n");
    sandbox.run(&["-m", "script:x"]).exits(2).says("MCP_INPUT_API_KEY");

    let sandbox = sandbox.env("MCP_INPUT_API_KEY", "typed-into-vs-code");
    let result = call(&sandbox, "s__env", json!({}));
    let env: Value = serde_json::from_str(result.as_str().unwrap()).unwrap();
    assert_eq!([&env["MODE"], &env["REGION"], &env["URL"]], ["test", "eu", "http://a//b"]);
    assert!(
        env["GIVEN"].is_string() && env["DB_PASSWORD"] == env["GIVEN"],
        "both are masked: {env}"
    );
    assert!(!heard(&sandbox).is_empty() && !sandbox.path("started").exists());
}

#[test]
fn a_file_that_nothing_names_starts_nothing() {
    let servers = json!({ "mcpServers": { "s": awkward(&[]) } }).to_string();
    let hooks =
        json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [{ "command": "touch heard" }] }] } })
            .to_string();
    let sandbox = Sandbox::scripted("toolsets: [s]", json!([{ "text": "Done" }]))
        .file(".mcp.json", servers)
        .file(".claude/settings.json", hooks);
    sandbox.llm_do(&["-p", "Go"]).exits(0);
    sandbox.run(&[]).exits(2).says("no toolset named `s`");
    assert!(!sandbox.path("heard").exists());
}

#[test]
fn project_json_takes_comments_and_the_key_servers() {
    let manifest = format!(
        "{{\n// Ours.\n\"agent_files\": [\"main.agent\"], \"servers\": {{\"s\": {}}}}}",
        awkward(&[])
    );
    let sandbox = Sandbox::default().agent("main", "toolsets: [s]").file("project.json", manifest);
    assert_eq!(call(&sandbox, "s__slow", json!({})), "slow");
}

#[test]
fn check_warns_of_a_command_that_is_not_installed() {
    let checked =
        with_servers(json!({ "s": { "command": "no-such-program" }, "t": { "command": "sh" } }))
            .script(json!([]))
            .llm_do(&["check", "."])
            .exits(0);
    let output = checked.stdout + &checked.stderr;
    assert!(
        output.contains("`no-such-program`, which is not installed") && !output.contains("`sh`"),
        "{output}"
    );
}
