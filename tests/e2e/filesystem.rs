//! The filesystem toolsets.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use llm_do_tests::{process::Running, protocol::JsonRun, sandbox::Sandbox};
use serde_json::json;

use crate::{assert_error, call, call_all, calling};

fn sandbox() -> Sandbox {
    Sandbox::default().agent("main", "toolsets: [filesystem_project]")
}

#[test]
fn read_file_pages_by_characters() {
    let sandbox = sandbox().file("text", "\u{feff}日本語🙂!").file("blob", [0, 1, 2]);
    let page = call(&sandbox, "read_file", json!({ "path": "text", "offset": 1, "max_chars": 3 }));
    assert_eq!(
        page,
        json!({ "content": "本語🙂", "truncated": true, "total_chars": 5, "offset": 1, "chars_read": 3 })
    );
    let past_the_end =
        call(&sandbox, "read_file", json!({ "path": sandbox.path("text"), "offset": u64::MAX }));
    assert_eq!((&past_the_end["content"], &past_the_end["truncated"]), (&json!(""), &json!(false)));

    assert!(
        std::process::Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success()
    );
    fs::File::create(sandbox.path("huge")).unwrap().set_len(65 << 20).unwrap();
    for (path, part) in [
        ("blob", "not a text file"),
        (".", "it is a folder"),
        ("pipe", "not a regular file"),
        ("huge", "64 MiB"),
    ] {
        assert_error(
            call_all(&sandbox, &[("read_file", json!({ "path": path }))]).results()[0],
            part,
        );
    }
}

#[test]
fn list_files_is_sorted_relative_and_skips_only_git() {
    let names =
        ["docs/b.md", "docs/deep/a.md", "docs/.hidden", "docs/.git/config", "docs/built.log"];
    let sandbox = names
        .iter()
        .fold(sandbox().file(".gitignore", "*.log"), |sandbox, name| sandbox.file(name, ""));
    assert_eq!(
        call(&sandbox, "list_files", json!({ "path": "docs" })),
        json!([".hidden", "b.md", "built.log", "deep/a.md"])
    );
    assert_eq!(
        call(&sandbox, "list_files", json!({ "path": "docs", "pattern": "*.md" })),
        json!(["b.md"])
    );
    assert_eq!(
        call(&sandbox, "list_files", json!({ "pattern": "**/*.md" })),
        json!(["docs/b.md", "docs/deep/a.md"])
    );
    assert_error(
        call_all(&sandbox, &[("list_files", json!({ "path": "nowhere" }))]).results()[0],
        "no such file",
    );
}

#[test]
fn writes_keep_their_place_among_the_calls_of_a_turn() {
    let (path, sandbox) = ("new/folder/a.txt", sandbox());
    let read = || ("read_file", json!({ "path": path }));
    let write = ("write_file", json!({ "path": path, "content": "one" }));
    let edit = ("edit_file", json!({ "path": path, "old_text": "one", "new_text": "two" }));
    let run = call_all(&sandbox, &[read(), write, read(), edit, read()]);
    assert_error(run.results()[0], "no such file");
    assert_eq!(
        (&run.results()[2]["result"]["content"], &run.results()[4]["result"]["content"]),
        (&json!("one"), &json!("two"))
    );
    assert_eq!(fs::read_dir(sandbox.path("new/folder")).unwrap().count(), 1);
}

#[test]
fn an_edit_changes_nothing_but_its_text() {
    let sandbox = sandbox().file("run.sh", "\u{feff}one\r\ntwo\r\ntwo\r\n");
    fs::set_permissions(sandbox.path("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    let edit =
        |old: &str| ("edit_file", json!({ "path": "run.sh", "old_text": old, "new_text": "1\n2" }));
    let run = call_all(&sandbox, &[edit("two"), edit("three"), edit(""), edit("one\ntwo")]);
    for (result, part) in
        run.results().into_iter().zip(["more than once", "is not in it", "is empty"])
    {
        assert_error(result, part);
    }
    assert_eq!(sandbox.read("run.sh").unwrap(), "\u{feff}1\r\n2\r\ntwo\r\n");
    assert_eq!(sandbox.path("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn no_path_leads_out_of_the_root_even_when_approved() {
    let sandbox = sandbox()
        .file("../outside/secret", "SECRET")
        .file("../project-twin/secret", "SECRET")
        .file("real", "fine");
    for (link, target) in [
        ("to-file", "../outside/secret"),
        ("to-folder", "../outside"),
        ("dangling", "../outside/new"),
        ("loop", "loop"),
    ] {
        symlink(target, sandbox.path(link)).unwrap();
    }
    symlink(sandbox.path("real"), sandbox.path("inside")).unwrap();
    let absolute = sandbox.path("../outside/secret").to_string_lossy().into_owned();
    let paths = [
        "../outside/secret",
        "../project-twin/secret",
        "a/../../outside/secret",
        &absolute,
        "to-file",
        "to-folder/secret",
        "to-folder/new",
        "dangling",
    ];
    let calls = paths.iter().flat_map(|path| {
        [
            ("read_file", json!({ "path": path })),
            ("list_files", json!({ "path": path })),
            ("write_file", json!({ "path": path, "content": "x" })),
            ("edit_file", json!({ "path": path, "old_text": "SECRET", "new_text": "x" })),
        ]
    });
    let calls: Vec<_> = calls.chain([("list_files", json!({ "pattern": "../**" }))]).collect();
    call_all(&sandbox, &calls)
        .results()
        .into_iter()
        .for_each(|result| assert_error(result, "outside"));
    assert_eq!(
        (sandbox.read("../outside/secret"), sandbox.read("../outside/new")),
        (Some("SECRET".into()), None)
    );
    assert_error(
        call_all(&sandbox, &[("read_file", json!({ "path": "loop" }))]).results()[0],
        "loop of links",
    );
    assert_eq!(call(&sandbox, "list_files", json!({})), json!(["inside", "main.agent", "real"]));
    assert_eq!(call(&sandbox, "read_file", json!({ "path": "inside" }))["content"], "fine");
}

#[test]
fn each_toolset_has_its_own_root_and_tools() {
    let calls = [
        ("read_file", json!({ "path": "where" })),
        ("write_file", json!({ "path": "new", "content": "" })),
    ];
    for toolset in
        ["filesystem_project", "filesystem_project_ro", "filesystem_cwd", "filesystem_cwd_ro"]
    {
        let sandbox = Sandbox::scripted(&format!("toolsets: [{toolset}]"), calling(&calls))
            .file("where", "project")
            .file("../here/where", "cwd");
        let mut command =
            sandbox.command(&["../project/main.agent", "Go", "--approve-all", "--display", "json"]);
        let run =
            JsonRun::checked(Running::start(command.current_dir(sandbox.path("../here"))).finish());
        assert_eq!(run.results()[0]["result"]["content"], toolset.split('_').nth(1).unwrap());
        assert_eq!(run.results()[1]["is_error"], toolset.ends_with("_ro"));
    }
    Sandbox::scripted("toolsets: [filesystem_project, filesystem_cwd]", json!([]))
        .json(&[])
        .fails(2, &["a second tool named `read_file`"]);
}
