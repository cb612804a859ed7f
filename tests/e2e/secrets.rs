//! Keys survive a model that sees only their mask, and reach only the server that they are meant for.

use llm_do_tests::sandbox::{Sandbox, repository};
use serde_json::{Value, json};

use crate::{assert_error, call_all};

const KEY: &str = "sk-0123456789abcdef0123";

#[test]
fn a_file_is_not_written_back_with_the_mask_in_place_of_its_key() {
    let sandbox = Sandbox::default()
        .agent("main", "toolsets: [filesystem_cwd, shell]")
        .env("OPENAI_API_KEY", KEY);
    let sandbox = sandbox.file("run.conf", format!("KEY={KEY}\nPORT=1\n"));
    let through_the_shell =
        ("shell", json!({ "command": "printf 'KEY=[masked]\\nPORT=2\\n' > run.conf" }));
    let run = call_all(
        &sandbox,
        &[
            ("shell", json!({ "command": "echo 'Names are [masked] here'" })),
            ("read_file", json!({ "path": "run.conf" })),
            ("write_file", json!({ "path": "run.conf", "content": "KEY=[masked]\nPORT=2\n" })),
            through_the_shell.clone(),
            (
                "edit_file",
                json!({ "path": "run.conf", "old_text": "PORT=1", "new_text": "PORT=3" }),
            ),
            ("write_file", json!({ "path": "notes", "content": "The key shows as [masked]" })),
        ],
    );
    let failed: Vec<_> = run.results().iter().map(|result| result["is_error"] == true).collect();
    assert_eq!(failed, [false, false, true, true, false, false]);
    assert_error(run.results()[2], "would destroy that key");

    // The next turn has the mask in its history, though it has read nothing itself.
    let sandbox = sandbox.script(crate::calling(&[through_the_shell]));
    assert_error(
        sandbox.resume("last", &["Again", "--approve-all"]).exits(0).results()[0],
        "would destroy that key",
    );
    assert_eq!(sandbox.read("run.conf").unwrap(), format!("KEY={KEY}\nPORT=3\n"));
}

#[test]
fn no_mcp_server_sees_the_secret_of_another() {
    let server = |env| json!({ "command": "python3", "args": [repository().join("tests/data/awkward_mcp_server.py")], "env": env });
    let servers = json!({
        "a": server(json!({ "OWN": "${A_TOKEN}", "REGION": "${REGION}" })),
        "b": server(json!({ "OWN": "${B_TOKEN}", "API_KEY": "${ODD_NAME}", "DB": "${DATABASE_URL}", "AUTH_FILE": "${HOME}/key" })),
    });
    let variables = [
        ("A_TOKEN", "a"),
        ("B_TOKEN", "b"),
        ("ODD_NAME", "c"),
        ("DATABASE_URL", "postgres://me:word@db"),
        ("REGION", "north"),
    ];
    let sandbox = Sandbox::default()
        .agent("main", "toolsets: [a, b]")
        .project(json!({ "mcp_servers": servers }));
    let sandbox = variables.iter().fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value));
    let run = call_all(&sandbox, &[("a__env", json!({})), ("b__env", json!({}))]);
    for (result, own) in run.results().into_iter().zip(["a", "b"]) {
        let seen: Value = serde_json::from_str(result["result"].as_str().unwrap()).unwrap();
        assert_eq!(
            variables.map(|(name, _)| seen[name].as_str()),
            [None, None, None, None, Some("north")]
        );
        assert!(seen["OWN"] == own && seen["HOME"].is_string());
    }
}

#[test]
fn the_search_index_keeps_no_key() {
    let sandbox =
        Sandbox::default().agent("main", "toolsets: [file_search]").env("OPENAI_API_KEY", KEY);
    let sandbox = sandbox.file("notes.md", format!("The teapot's key is {KEY} today"));
    let run = call_all(&sandbox, &[("file_search", json!({ "query": "teapot" }))]);
    assert!(run.results()[0]["result"].to_string().contains("[masked] today"));
    let holds =
        |text| sandbox.program("grep", &["-rq", text, "../home/index"]).status().unwrap().success();
    assert!(holds("teapot") && !holds(&KEY[3..]));
}
