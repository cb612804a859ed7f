//! Input, flags and the small commands.

use llm_do_tests::{chat, process::Running, protocol::schema, sandbox::Sandbox};
use serde_json::{Value, json};

fn echo() -> Sandbox {
    Sandbox::scripted("", json!([{ "text": "$input" }]))
}

#[test]
fn input_comes_from_the_prompt_then_stdin_then_the_project() {
    let sandbox =
        echo().project(json!({ "entry": { "agent": "main", "args": { "input": "default" } } }));
    let answer = |args: &[&str], piped: &str| {
        Running::piping(&mut sandbox.command(&[&["run", "."], args].concat()), piped)
            .exits(0)
            .stdout
    };
    assert_eq!(answer(&[], ""), "default\n");
    assert_eq!(answer(&[], "\u{feff}piped\r\n"), "piped\n");
    assert_eq!(answer(&["Be brief"], "piped\n"), "Be brief\n\npiped\n");
    assert_eq!(answer(&["Be brief", "--no-stdin"], "piped\n"), "Be brief\n");
    assert_eq!(answer(&["--input-json", r#"{"input":"json"}"#], ""), "json\n");
    assert_eq!(
        answer(&["See", "-a", "-"], "piped"),
        "See\n\n<attachment name=\"stdin\">\npiped\n</attachment>\n"
    );
}

#[test]
fn bad_input_is_exit_2_with_its_fix() {
    let sandbox = echo().file("blob", [0, 159, 146, 150]);
    for (args, part) in [
        (&[][..], "there is no input"),
        (&["--input-json", "[1]"], "not a JSON object"),
        (&["--input-json", r#"{"inptu":"x"}"#], "unknown field `inptu`"),
        (&["Go", "-a", "missing.txt"], "cannot attach `missing.txt`"),
        (&["Go", "-a", "blob"], "it is not text"),
        (&["Go", "-a", "/dev/zero"], "over the limit of 32 MiB"),
        (&["Go", "--max-turns", "0"], "--max-turns"),
        (&["--chat", "--control", "stdin"], "cannot be used with"),
    ] {
        sandbox.llm_do(&[&["run", "main.agent"], args].concat()).exits(2).says(part);
    }
    Running::piping(&mut sandbox.run_command(&[]), vec![b'x'; 33 << 20])
        .exits(2)
        .says("over the limit of 32 MiB");
    sandbox.project(json!({ "allow_cli_input": false })).json(&[]).fails(2, &["allow_cli_input"]);
}

#[test]
fn attachments_reach_the_model_in_its_own_form() {
    let server = chat::replying([chat::text("Hi")]);
    let sandbox = Sandbox::served("", &server)
        .file("a.png", b"\x89PNG")
        .file("b.pdf", "%PDF-1")
        .file("c.txt", "words");
    let mut command = sandbox.command(&[
        "project/main.agent",
        "Look",
        "-a",
        "a.png",
        "-a",
        "b.pdf",
        "-a",
        "c.txt",
    ]);
    Running::start(command.current_dir(sandbox.path(".."))).finish().exits(0);
    let expected = json!([
        { "type": "text", "text": "Look" },
        { "type": "image_url", "image_url": { "url": "data:image/png;base64,iVBORw==" } },
        { "type": "file", "file": { "filename": "b.pdf", "file_data": "data:application/pdf;base64,JVBERi0x" } },
        { "type": "text", "text": "<attachment name=\"c.txt\">\nwords\n</attachment>" },
    ]);
    assert_eq!(server.requests()[0].body["messages"][1]["content"], expected);
}

#[test]
fn the_python_spellings_work() {
    let sandbox = echo().project(
        json!({ "version": 1, "runtime": { "auth_mode": "oauth_auto" }, "python_files": [] }),
    );
    for args in [
        &["project.json", "Hi", "--headless", "--approve-all"][..],
        &["--headless", ".", "Hi"],
        &[".", "Hi", "--tui"],
    ] {
        assert_eq!(sandbox.llm_do(args).exits(0).stdout, "Hi\n");
    }
    sandbox.llm_do(&["chek", "."]).exits(2).says("check");
}

#[test]
fn init_writes_a_project_that_runs_and_overwrites_nothing() {
    let sandbox = Sandbox::default().script(json!([{ "input": "Thursday", "text": "Found it" }]));
    sandbox.llm_do(&["init", "new"]).exits(0);
    assert_eq!(sandbox.llm_do(&["check", "new"]).exits(0).stdout, "new: ok\n");
    assert_eq!(
        sandbox.llm_do(&["run", "new", "When is team lunch?"]).exits(0).stdout,
        "Found it\n"
    );
    sandbox.write("used/notes.md", "Mine");
    sandbox.llm_do(&["init", "used"]).exits(2).says("used/notes.md exists already");
    assert_eq!(
        (sandbox.read("used/notes.md"), sandbox.read("used/project.json")),
        (Some("Mine".into()), None)
    );
}

#[test]
fn the_schemas_tell_good_files_from_bad() {
    let holds = |name, good: Value, bad: Value| {
        assert!(schema(name).is_valid(&good) && !schema(name).is_valid(&bad), "{name}")
    };
    holds("agent", json!({ "before": [{ "tool": "file_search" }] }), json!({ "toolsets": "web" }));
    holds(
        "project",
        json!({ "version": 1, "runtime": { "approval_mode": "prompt" } }),
        json!({ "runtime": { "max_turns": 0 } }),
    );
    holds(
        "script",
        json!({ "replies": [{ "match": "x", "text": "y" }] }),
        json!({ "replies": [{ "txt": "y" }] }),
    );
    assert!(
        Sandbox::default()
            .llm_do(&["completions", "bash"])
            .exits(0)
            .stdout
            .contains("--approve-all")
    );
}

#[test]
fn the_manual_page_has_every_command_and_points_to_no_other_page() {
    let page = Sandbox::default().llm_do(&["man"]).exits(0).stdout;
    for part in [".SH \"llm-do runs prune\"", r"\-\-approve\-all", ".SH \"EXIT STATUS\""] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("(1)"));
}
