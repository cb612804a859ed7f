//! Claude Code's subagent files, and a repository that was set up for it.

use llm_do_tests::{chat, sandbox::Sandbox};
use serde_json::json;

use crate::{assert_error, assert_warned, mcp::awkward, offered, system_of};

fn markdown(frontmatter: &str) -> String {
    format!("---\n{frontmatter}\n---\nYou review.\n")
}

#[test]
fn a_file_gets_the_tools_that_it_lists_and_no_more() {
    let model = chat::replying([chat::text("Done")]);
    let shell = "shell shell_output shell_stop";
    let all = format!("read_file list_files grep glob edit_file write_file {shell}");
    for (path, frontmatter, expected) in [
        ("r.md", "tools: Read, Grep", "read_file grep"),
        (
            "r.md",
            "tools: [Glob, Edit, MultiEdit, Write, WebFetch]",
            "glob edit_file write_file web_fetch",
        ),
        ("r.md", "tools: Read Bash", &format!("read_file {shell}")),
        (
            "r.md",
            "tools: Read, Bash(git add:*, git status), TodoWrite, magic, WebSearch, mcp__gone__x",
            "read_file",
        ),
        (
            "r.md",
            "description: Use when: tests fail\nuser: an example\nuser: another\ntools: Read\ncolor: red",
            "read_file",
        ),
        ("r.agent", "tools: Read, Glob", "read_file glob"),
        ("r.md", "name: r", ""),
        (".claude/agents/r.agent", "name: r", ""),
        (".claude/agents/r.md", "name: r", &all),
        (
            ".claude/agents/deep/r.md",
            "disallowedTools: Bash, Write, Edit(src/**)",
            "read_file list_files grep glob",
        ),
        (".claude/agents/r.md", "permissionMode: plan", "read_file list_files grep glob"),
        (".claude/agents/r.md", "tools:\n\t- Read", "read_file"),
        (".claude/agents/r.md", "tools:", ""),
        (".claude/agents/r.md", "tools: []", ""),
        (".claude/agents/r.md", "allowed-tools: Read", ""),
    ] {
        Sandbox::served("", &model)
            .file(path, markdown(frontmatter))
            .llm_do(&["run", path, "Go"])
            .exits(0);
        assert_eq!(
            offered(&model.requests().pop().unwrap()).join(" "),
            expected,
            "{path}: {frontmatter}"
        );
    }
    let sandbox =
        Sandbox::served("tools: [magic]", &model).file("r.md", markdown("tools: Bash(git *)"));
    sandbox.run(&[]).exits(2).says("no tool named `magic`");
    sandbox.write(".claude/agents/indented.md", markdown("description: Reviews\n  tools: Read"));
    sandbox.llm_do(&[".claude/agents/indented.md", "Go"]).exits(2).says("invalid YAML");
    sandbox.llm_do(&["r.md", "Go"]).exits(0).says("runs without `Bash(git *)`");
}

#[test]
fn model_names_are_mapped_and_inherited() {
    let model = chat::server(|request| match request.body["messages"].as_array().unwrap().len() {
        2 if system_of(request) == "You are main." => {
            chat::calls(&[("r", json!({ "input": "Go" }))])
        }
        _ => chat::text("Done"),
    });
    let model_of = |sandbox: Sandbox, path: &str, frontmatter: &str| {
        sandbox.file(path, markdown(frontmatter)).json(&[]).exits(0).each("agent_start", "model")[1]
            .clone()
    };
    let main = || Sandbox::served("model: openai-chat:big\ntoolsets: [r]", &model);
    assert_eq!(model_of(main(), "r.md", "model: inherit"), "openai-chat:big");
    assert_eq!(model_of(main(), ".claude/agents/r.md", "name: r"), "openai-chat:big");
    assert_eq!(model_of(main(), "r.md", "name: r"), "openai-chat:mock");
    assert_eq!(
        model_of(main(), "r.md", "model: sonnet"),
        "openai-chat:big",
        "there is no key for it"
    );
    let aliased = main()
        .file("../c.json", r#"{"aliases": {"haiku": "openai-chat:small"}}"#)
        .env("LLM_DO_CONFIG", "../c.json");
    assert_eq!(model_of(aliased, "r.md", "model: haiku"), "openai-chat:small");
    Sandbox::default()
        .agent("main", "model: opus")
        .env("LLM_DO_MODEL", "")
        .run(&[])
        .exits(2)
        .says("anthropic:claude-opus")
        .says("ANTHROPIC_API_KEY");
}

#[test]
fn a_repository_for_claude_code_works_through_one_short_project_json() {
    let model = chat::server(|request| {
        match (
            system_of(request).starts_with("You review."),
            request.body["messages"].as_array().unwrap().len(),
        ) {
            (false, 2) => chat::calls(&[
                ("load_skill", json!({ "name": "style" })),
                ("s__slow", json!({})),
                ("reviewer", json!({ "input": "Look" })),
            ]),
            (true, 2) => chat::calls(&[
                ("read_file", json!({ "path": "secret.txt" })),
                ("s__twice", json!({})),
            ]),
            _ => chat::text("Done"),
        }
    });
    let guard = json!({ "matcher": "Read", "hooks": [{ "type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/.claude/guard.sh" }] });
    let sandbox = Sandbox::served("", &model)
        .file("project.json", r#"{"agent_files": [".claude/agents"], "mcp_config": ".mcp.json", "hooks": ".claude/settings.json"}"#)
        .file(".mcp.json", json!({ "mcpServers": { "s": awkward(&[]), "broken": { "command": "no-such-program" } } }).to_string())
        .file(".claude/settings.json", json!({ "permissions": { "allow": [] }, "hooks": { "PreToolUse": [guard], "Notification": [] } }).to_string())
        .file(".claude/guard.sh", "#!/bin/sh\n! grep -q '\"file_path\":\"/[^\"]*secret' || { echo private >&2; exit 2; }\n")
        .file(".claude/agents/README.md", "# Our agents")
        .file(".claude/agents/code-reviewer.md", markdown("name: reviewer\ndescription: Reviews: all of it\ntools: Read, mcp__s__twice\nmodel: sonnet"))
        .file(".claude/skills/style/SKILL.md", "---\ndescription: Our style.\n---\nShort lines.")
        .file("CLAUDE.md", "Use tabs.")
        .file("secret.txt", "x");
    std::fs::set_permissions(
        sandbox.path(".claude/guard.sh"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    sandbox.llm_do(&["check", "."]).exits(0);
    let run = llm_do_tests::protocol::JsonRun::checked(sandbox.llm_do(&[
        ".",
        "Go",
        "--allow",
        "s__*",
        "--display",
        "json",
    ]))
    .exits(0);
    assert_eq!(
        run.results().iter().map(|result| result["is_error"] == true).collect::<Vec<_>>(),
        [false, false, false, true, false]
    );
    assert_error(run.results()[3], "private");
    assert_warned(&run, "`broken` did not start");
    let requests = model.requests();
    assert!(requests.iter().all(|request| system_of(request).contains("Use tabs.")));
    assert_eq!(offered(&requests[1]), ["read_file", "s__twice"]);
}
