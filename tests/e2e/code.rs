//! The toolsets `code` and `code_ro`, and the built-in agent.

use llm_do_tests::{chat, process::Running, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{assert_error, call, call_all, calling};

/// It is no git repository, and its ignore files count all the same.
fn tree() -> Sandbox {
    Sandbox::default()
        .agent("main", "toolsets: [code]")
        .file(".gitignore", "node_modules/\n*.log\n")
        .file("src/a.py", "def tea():\n    return \"milk\"\n\n\ndef Tea2():\n    pass\n")
        .file("src/deep/b.py", "tea()\r\n")
        .file("node_modules/x/index.js", "tea")
        .file(".venv/.gitignore", "*\n")
        .file(".venv/lib/c.py", "tea")
        .file("run.log", "tea")
        .file("picture.bin", b"tea\0tea")
}

#[test]
fn grep_and_glob_answer_in_text_and_leave_out_ignored_and_binary_files() {
    let cases = [
        ("grep", json!({ "pattern": "tea" }), "src/a.py:1:def tea():\nsrc/deep/b.py:1:tea()"),
        ("grep", json!({ "pattern": "\\)$" }), "src/deep/b.py:1:tea()"),
        (
            "grep",
            json!({ "pattern": "tea(", "literal": true, "glob": "b.*" }),
            "src/deep/b.py:1:tea()",
        ),
        ("grep", json!({ "pattern": "TEA2", "ignore_case": true, "files_only": true }), "src/a.py"),
        (
            "grep",
            json!({ "pattern": "milk", "context": 1 }),
            "src/a.py-1-def tea():\nsrc/a.py:2:    return \"milk\"\nsrc/a.py-3-",
        ),
        ("grep", json!({ "pattern": "tea", "path": ".venv" }), ".venv/lib/c.py:1:tea"),
        (
            "grep",
            json!({ "pattern": "tea", "max_results": 1 }),
            "src/a.py:1:def tea():\n[1 shown, of 2 matches in 2 files; narrow the search]",
        ),
        ("grep", json!({ "pattern": "coffee" }), "No matches."),
        ("glob", json!({ "pattern": "*.py" }), "src/a.py\nsrc/deep/b.py"),
        ("glob", json!({ "pattern": "src/*.py" }), "src/a.py"),
        ("glob", json!({ "pattern": "*.js", "path": "node_modules" }), "node_modules/x/index.js"),
        (
            "read_file",
            json!({ "path": "src/a.py", "start_line": 2, "max_lines": 1 }),
            "    return \"milk\"\n[lines 2-2 of 6; read on with start_line=3]",
        ),
    ];
    let calls: Vec<_> = cases.iter().map(|(tool, args, _)| (*tool, args.clone())).collect();
    let run = call_all(&tree(), &calls);
    for ((_, args, expected), result) in cases.iter().zip(run.results()) {
        assert_eq!(result["result"], *expected, "{args}");
    }
}

#[test]
fn a_search_is_bounded_and_a_deny_rule_for_reading_hides_files_from_it() {
    let sandbox = tree().file("min.js", format!("{0}needle{0}\n", "x".repeat(9000)).repeat(500));
    let found = call(&sandbox, "grep", json!({ "pattern": "needle", "max_results": 9999 }));
    let found = found.as_str().unwrap();
    assert!(found.len() < 21_000 && found.contains("xneedlex") && found.contains("of 500 matches"));

    let calls = [("grep", json!({ "pattern": "tea" })), ("glob", json!({ "pattern": "*.py" }))];
    let run = sandbox.script(calling(&calls)).json(&["--deny", "read_file(src/deep)"]).exits(0);
    assert_eq!(run.results()[0]["result"], "src/a.py:1:def tea():");
    assert_eq!(run.results()[1]["result"], "src/a.py");
}

#[test]
fn an_error_shows_the_nearest_thing_that_is_there() {
    let sandbox = tree().file("t.go", "func a() {\n\treturn 1\n}\nx\ny\nx\n");
    let edit =
        |old: &str| ("edit_file", json!({ "path": "t.go", "old_text": old, "new_text": "z" }));
    let calls = [
        edit("func a() {\n    return 1\n}"),
        edit("x\n"),
        ("read_file", json!({ "path": "src/b.py" })),
        ("read_file", json!({ "path": "t.go", "start_line": 9 })),
        ("grep", json!({ "pattern": "tea(" })),
        ("grep", json!({ "pattern": "tea", "path": ".." })),
    ];
    let parts = [
        "\treturn 1",
        "2 times, at lines 4, 6",
        "`src/deep/b.py`",
        "ends at line 6",
        "`literal`",
        "outside",
    ];
    for (result, part) in call_all(&sandbox, &calls).results().into_iter().zip(parts) {
        assert_error(result, part);
    }
    let all = json!({ "path": "t.go", "old_text": "x\n", "new_text": "z\n", "replace_all": true });
    assert_eq!(call(&sandbox, "edit_file", all), "Edited t.go in 2 places");
    assert!(sandbox.read("t.go").unwrap().ends_with("z\ny\nz\n"));
}

#[test]
fn a_long_listing_leaves_out_ignored_folders_first_and_names_them() {
    for toolset in ["code_ro", "filesystem_cwd"] {
        let sandbox = tree().agent("main", &format!("toolsets: [{toolset}]"));
        (0..1000).for_each(|file| sandbox.write(&format!(".venv/lib/site-packages/{file}.py"), ""));
        let listed = call(&sandbox, "list_files", json!({})).to_string();
        let note = "[ignored folders, left out: .venv/, node_modules/]";
        assert!(
            listed.contains("src/deep/b.py") && listed.contains(note) && listed.len() < 500,
            "{listed}"
        );
    }
}

#[test]
fn a_write_keeps_what_the_file_was() {
    // "# 计算两个数的和，并且返回结果" in GBK, and "# これは日本語のコメントです" in Shift-JIS.
    let gbk = b"# \xbc\xc6\xcb\xe3\xc1\xbd\xb8\xf6\xca\xfd\xb5\xc4\xba\xcd\xa3\xac\xb2\xa2\xc7\xd2\xb7\xb5\xbb\xd8\xbd\xe1\xb9\xfb\n";
    let sjis = b"# \x82\xb1\x82\xea\x82\xcd\x93\xfa\x96\x7b\x8c\xea\x82\xcc\x83\x52\x83\x81\x83\x93\x83\x67\x82\xc5\x82\xb7\n";
    let sandbox = tree().file("win", "\u{feff}a\r\nb\r\n").file("one", "old");
    let sandbox = sandbox.file("gbk.py", [&gbk[..], b"a = 1\n"].concat()).file("sjis.py", sjis);
    std::fs::hard_link(sandbox.path("one"), sandbox.path("two")).unwrap();
    let edit =
        |path, old, new| ("edit_file", json!({ "path": path, "old_text": old, "new_text": new }));
    let read = |path| ("read_file", json!({ "path": path }));
    let write = ("write_file", json!({ "path": "win", "content": "c\nd\n" }));
    let calls = [
        read("gbk.py"),
        read("sjis.py"),
        write,
        edit("one", "old", "new"),
        edit("gbk.py", "1", "2"),
    ];
    let run = call_all(&sandbox, &calls);
    assert_eq!(
        run.results()[0]["result"],
        "# 计算两个数的和，并且返回结果\na = 1\n[decoded as GBK]"
    );
    assert_eq!(run.results()[1]["result"], "# これは日本語のコメントです\n[decoded as Shift_JIS]");
    assert_eq!(sandbox.read("win").unwrap(), "\u{feff}c\r\nd\r\n");
    assert_eq!(sandbox.read("two").unwrap(), "new");
    assert_eq!(std::fs::read(sandbox.path("gbk.py")).unwrap(), [&gbk[..], b"a = 2\n"].concat());
}

fn offered(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap().iter();
    let mut names: Vec<_> = tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

#[test]
fn the_built_in_agent_loads_nothing_from_the_folder_and_can_be_written_out() {
    let server = chat::replying([chat::text("Fine")]);
    let sandbox = Sandbox::served("", &server).file("project.json", "{ broken");
    let piped = Running::piping(&mut sandbox.command(&["-p", "Review this"]), "a diff");
    assert_eq!(piped.exits(0).stdout, "Fine\n");
    Running::piping(&mut sandbox.command(&["--chat"]), "Hello\n").exits(0);
    sandbox.llm_do(&["resume", "last", "More"]).exits(0);
    sandbox.llm_do(&["init", "--template", "coder", "own"]).exits(0);
    sandbox.llm_do(&["own", "Go"]).exits(0);
    sandbox.llm_do(&["-p", "Go", "--deny", "*_file", "--deny", "shell*"]).exits(0);
    let requests = server.requests();
    let said = requests[0].body["messages"][1]["content"].as_str().unwrap();
    assert!(said.contains("Review this") && said.contains("a diff"));
    let all = "edit_file glob grep list_files read_file run_script shell shell_output shell_stop write_file";
    for request in &requests[..4] {
        assert_eq!(offered(&request.body).join(" "), all);
        assert_eq!(request.body["messages"][0], requests[0].body["messages"][0]);
    }
    assert_eq!(offered(&requests[4].body), ["glob", "grep", "list_files", "run_script"]);
    sandbox.llm_do(&["chat"]).exits(2).says("llm-do --chat");
}
