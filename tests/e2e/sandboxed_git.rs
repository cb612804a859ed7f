//! Git in the sandbox says what it says outside, and shows no secret that was never committed.

use llm_do_tests::{process::Running, sandbox::Sandbox};
use serde_json::json;

use crate::{calling, git};

const TOKEN: &str = "API_TOKEN=LEAK\n";

/// What `line` prints in the sandbox, when llm-do is started in `folder`.
#[track_caller]
fn inside(sandbox: &Sandbox, folder: &str, line: &str) -> String {
    let script = json!({ "replies": calling(&[("shell", json!({ "command": line }))]) });
    sandbox.write("../script.json", script.to_string());
    let model = format!("script:{}", sandbox.path("../script.json").display());
    let mut command = sandbox.command(&[
        "-p",
        "Go",
        "-m",
        &model,
        "--display",
        "json",
        "--deny",
        "read_file(private)",
    ]);
    let run = llm_do_tests::protocol::JsonRun::checked(
        Running::start(command.current_dir(sandbox.path(folder))).finish(),
    );
    let result = run.exits(0).results()[0]["result"].clone();
    assert_eq!(result["exit_code"], 0, "{line}: {result}");
    result["stdout"].as_str().unwrap().into()
}

#[track_caller]
fn assert_as_outside(sandbox: &Sandbox, folder: &str, lines: &[&str]) {
    for line in lines {
        let outside =
            Running::start(sandbox.program("sh", &["-c", line]).current_dir(sandbox.path(folder)))
                .finish();
        assert_eq!(inside(sandbox, folder, line), outside.exits(0).stdout, "{line} in {folder:?}");
    }
}

#[test]
fn hidden_files_make_no_false_change_and_a_changed_one_is_named_without_its_secret() {
    let sandbox = Sandbox::default()
        .file("a.txt", "a\n")
        .file(".npmrc", "//example.test/:_authToken=${NPM_TOKEN}\n");
    let sandbox = sandbox
        .file(".env.test", "API_TOKEN=dummy\n")
        .file("id_rsa", "dummy\n")
        .file("private/plan", "plan\n");
    git(&sandbox, "init -q && git add . && git commit -qm first");
    sandbox.write("a.txt", "b\n");
    assert_as_outside(
        &sandbox,
        "",
        &["git status --short", "git diff", "git diff HEAD --stat", "git log --stat"],
    );

    for path in [".env.test", "id_rsa", ".env"] {
        sandbox.write(path, TOKEN);
    }
    git(&sandbox, "add .env");
    assert_as_outside(&sandbox, "", &["git status --short", "git diff HEAD --name-status"]);
    let all = "git diff; git diff --cached; git show :.env; git cat-file --batch-all-objects --batch; true";
    let shown = inside(&sandbox, "", all);
    assert!(shown.contains("+API_TOKEN=masked-by-llm-do") && !shown.contains("LEAK"), "{shown}");
}

#[test]
fn from_a_subfolder_git_sees_the_whole_repository_and_commands_do_not() {
    let sandbox = Sandbox::default()
        .file(".gitignore", "*.log\n")
        .file("web/a", "a\n")
        .file("api/.env", "API_TOKEN=dummy\n");
    let sandbox = ["same", "changed", "gone"]
        .iter()
        .fold(sandbox, |all, name| all.file(&format!("api/{name}"), "old\n"));
    git(&sandbox, "init -q && git add . && git commit -qm first && rm api/gone");
    let sandbox = sandbox
        .file("web/a", "b\n")
        .file("web/x.log", "")
        .file("api/changed", "new\n")
        .file("new/notes", TOKEN);
    assert_as_outside(&sandbox, "web", &["git log --oneline", "git status --short", "git diff"]);

    sandbox.write("api/.env", TOKEN);
    assert_as_outside(&sandbox, "web", &["git status --short"]);
    assert!(!inside(&sandbox, "web", "git diff; cat ../api/.env ../new/*; true").contains("LEAK"));
}

#[test]
fn git_ignores_what_the_users_git_ignores() {
    let sandbox =
        Sandbox::default().file("../home/.gitconfig", "[include]\npath = more.gitconfig\n");
    let sandbox = sandbox.file(
        "../home/more.gitconfig",
        "[core]\nexcludesFile = ~/.gitignore_global\n[http]\nextraHeader = LEAK\n",
    );
    let sandbox = sandbox
        .file("../home/.gitignore_global", "*.private\n")
        .file("notes.private", "mine")
        .file("junk", "");
    git(&sandbox, "init -q");
    assert!(!inside(&sandbox, "", "git clean -fd && git config --list").contains("LEAK"));
    assert_eq!([sandbox.read("notes.private"), sandbox.read("junk")], [Some("mine".into()), None]);
}

#[test]
fn git_lfs_works() {
    let sandbox = Sandbox::default().file("same.bin", "same").file("changed.bin", "old");
    git(
        &sandbox,
        "init -q && git lfs install --local >/dev/null && git lfs track '*.bin' >/dev/null && git add . && git commit -qm first",
    );
    // A new time makes git run the filter.
    let sandbox = sandbox.file("same.bin", "same").file("changed.bin", "new");
    assert_eq!(inside(&sandbox, "", "git status --short"), " M changed.bin\n");
    assert_as_outside(&sandbox, "", &["git diff"]);
}

#[test]
fn a_stashed_secret_and_every_version_of_a_denied_file_are_masked_in_loose_and_packed_objects() {
    let sandbox = Sandbox::default()
        .file(".env.production", "API_TOKEN=dummy\n")
        .file("private/plan", "LEAK one\n")
        .file("open", "shown\n");
    git(
        &sandbox,
        "init -q && git add . && git commit -qm first && echo LEAK two > private/plan && git commit -qam second",
    );
    let sandbox = sandbox
        .file(".env.production", TOKEN)
        .file(".env.local", "OTHER_TOKEN=LEAK\n")
        .file("id_rsa", "LEAK\n");
    git(&sandbox, "stash -uq");
    for packing in ["status -s", "gc -q"] {
        git(&sandbox, packing);
        let shown = inside(
            &sandbox,
            "",
            "git stash show -p -u && git log --all -m -p && git cat-file -p HEAD~:private/plan",
        );
        assert!(
            shown.contains("+shown")
                && shown.contains("OTHER_TOKEN=masked")
                && !shown.contains("LEAK"),
            "{shown}"
        );
        assert_as_outside(
            &sandbox,
            "",
            &["git status --short", "git stash list", "git log --oneline"],
        );
    }
}

#[test]
fn a_submodule_with_a_dotenv_file_shows_no_false_change_and_no_login() {
    let sandbox = Sandbox::default().file("../lib/.env", "API_TOKEN=dummy\n");
    git(
        &sandbox,
        "init -q ../lib && git -C ../lib add . && git -C ../lib commit -qm first && git init -q",
    );
    git(
        &sandbox,
        "-c protocol.file.allow=always submodule -q add \"$PWD/../lib\" lib && git commit -qm first",
    );
    git(&sandbox, "-C lib remote set-url origin https://me:LEAK@example.test/lib");
    assert_eq!(inside(&sandbox, "", "git status --short"), "");
    assert!(!inside(&sandbox, "", "git -C lib remote -v").contains("LEAK"));
}
