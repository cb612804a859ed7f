//! `file_search`.

use std::fs;

use llm_do_tests::sandbox::Sandbox;
use serde_json::json;

use crate::{call, call_all};

fn sandbox() -> Sandbox {
    let sandbox =
        Sandbox::default().agent("main", "toolsets: [file_search]\ndescription: Knows about leave");
    let sandbox = sandbox.file(
        "docs/time.md",
        "# Time\n\nWork 38 hours.\n\n## Leave\n\nYou have 27 days\nof leave.\n",
    );
    sandbox.file("faq.md", "How do I get in? How many doors do I get? It takes two days.\n")
}

fn paths(sandbox: &Sandbox, query: &str) -> Vec<String> {
    let hits = call(sandbox, "file_search", json!({ "query": query }));
    hits.as_array().unwrap().iter().map(|hit| hit["path"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_best_passage_comes_first_with_its_lines() {
    let run = call_all(
        &sandbox(),
        &[(
            "file_search",
            json!({ "query": "How many days of leave do I get?", "max_results": 1 }),
        )],
    );
    let best = json!({ "path": "docs/time.md", "start_line": 5, "end_line": 8, "text": "## Leave\n\nYou have 27 days\nof leave." });
    assert_eq!(
        (&run.results()[0]["result"], run.each("tool_call", "kind")),
        (&json!([best]), json!(["file_search"]))
    );
}

#[test]
fn any_text_is_a_query() {
    let long = (0..5000).map(|number| format!(" w{number}")).collect::<String>();
    let finding = [
        "\"leave",
        "leave AND NOT OR",
        "NEAR(leave",
        "body:leave*",
        "-leave^ {x}",
        "'; DROP TABLE leave; --",
        "leave\0",
        &format!("leave{long}"),
    ];
    let empty = ["", "?!", "\"\"", "🙂", "\u{301}"];
    let calls: Vec<_> = finding
        .iter()
        .chain(&empty)
        .map(|query| ("file_search", json!({ "query": query })))
        .collect();
    for (position, result) in call_all(&sandbox(), &calls).results().into_iter().enumerate() {
        assert_eq!(
            result["result"].as_array().map(Vec::is_empty),
            Some(position >= finding.len()),
            "{result}"
        );
    }
}

#[test]
fn the_index_lives_in_the_state_folder_and_follows_changes() {
    let sandbox = sandbox().file("pets.txt", "cats");
    let long_ago = || {
        fs::File::open(sandbox.path("pets.txt"))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap()
    };
    long_ago();
    assert_eq!(paths(&sandbox, "cat"), ["pets.txt"]);
    sandbox.write("pets.txt", "dogs");
    long_ago();
    assert_eq!((paths(&sandbox, "cat").len(), paths(&sandbox, "dog").len()), (0, 1));
    fs::rename(sandbox.path("pets.txt"), sandbox.path("moved.txt")).unwrap();
    assert_eq!(paths(&sandbox, "dog"), ["moved.txt"]);

    let index =
        fs::read_dir(sandbox.path("../home/index")).unwrap().next().unwrap().unwrap().path();
    fs::write(&index, "This is no longer a database, whatever it once was.").unwrap();
    assert_eq!(paths(&sandbox, "dog"), ["moved.txt"]);
    assert!(fs::read(index).unwrap().starts_with(b"SQLite"));
}

#[test]
fn a_state_folder_that_cannot_be_made_is_only_a_warning() {
    let run = call_all(
        &sandbox().file("../home/index", "A file is in the way"),
        &[("file_search", json!({ "query": "leave" }))],
    );
    assert_eq!(
        (run.results()[0]["result"][0]["path"].as_str(), run.events("warning").len()),
        (Some("docs/time.md"), 1)
    );
}

#[test]
fn it_reads_any_encoding_and_script_but_nothing_hidden_ignored_or_outside() {
    let utf16: Vec<_> = "\u{feff}A zebra\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let sandbox = sandbox()
        .file("windows.txt", utf16)
        .file("old.txt", b"The caf\xe9")
        .file("ja.md", "年次有給休暇は二十日です");
    let sandbox = sandbox
        .file(".env", "zebra")
        .file(".gitignore", "built")
        .file("built/out.txt", "zebra")
        .file("blob", "zebra\0");
    sandbox.write("../outside", "zebra");
    std::os::unix::fs::symlink("../outside", sandbox.path("link")).unwrap();
    for (query, path) in [
        ("zebras", "windows.txt"),
        ("cafe", "old.txt"),
        ("休暇は何日?", "ja.md"),
        ("leave", "docs/time.md"),
    ] {
        assert_eq!(paths(&sandbox, query), [path]);
    }
}
