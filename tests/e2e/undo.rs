//! `runs diff`, `runs undo`, `runs redo` and `/undo`.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    process::Stdio,
};

use llm_do_tests::{process::Running, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{call_all, calling, git, respond};

pub const TOOLSETS: &str = "toolsets: [code, shell_sandboxed]";

/// The mode, and the content or target, of everything under `folder`.
pub fn state(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => fs::read(&path).unwrap_or_default(),
        };
        if found.is_dir() {
            all.extend(state(&path));
        }
        all.insert(path, (found.mode(), content));
    }
    all
}

pub fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

pub fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({ "path": path, "content": content }))
}

#[test]
fn what_tools_and_commands_changed_in_any_agent_is_shown_undone_and_redone() {
    let command = "sed -i s/one/two/ a.txt; rm -r gone; chmod +x run.sh; mv data.bin 'new\nline.bin'; \
        ln -sfn run.sh link; rm swap; mkdir -p swap/in empty; echo x > swap/in/f";
    let mut replies = calling(&[shell(command), write("made/deep/new.txt", "new\n")]);
    let hand_over = json!({ "agent": "main", "turn": 1, "calls": [{ "tool": "worker", "args": { "input": "x" } }] });
    replies.as_array_mut().unwrap().insert(0, hand_over);
    for has_git in [true, false] {
        let sandbox =
            Sandbox::scripted("toolsets: [worker]", replies.clone()).agent("worker", TOOLSETS);
        let sandbox =
            sandbox.file("a.txt", "one\r\nrest").file("gone/deep/b", "b\n").file("swap", "file\n");
        let sandbox = sandbox.file("run.sh", "").file("data.bin", b"\0\xff");
        symlink("a.txt", sandbox.path("link")).unwrap();
        if has_git {
            git(
                &sandbox,
                "init -q && git add . && git commit -qm first && echo 1 >> run.sh && git stash -q",
            );
            git(&sandbox, "rm -q --cached swap");
        }
        let before = state(&sandbox.path(""));
        sandbox.run(&["--allow", "write_file"]).exits(0);
        let after = state(&sandbox.path(""));
        let diff = sandbox
            .llm_do(&["runs", "diff", "last"])
            .exits(0)
            .says("not UTF-8 text: data.bin")
            .stdout;
        for part in
            ["-one\r\n+two", "+++ b/made/deep/new.txt", "new mode 100755", "--- a/gone/deep/b"]
        {
            assert!(diff.contains(part), "{part}: {diff}");
        }
        for (command, expected) in [("undo", &before), ("undo", &before), ("redo", &after)] {
            sandbox.llm_do(&["runs", command, "last"]).exits(0);
            assert_eq!(&state(&sandbox.path("")), expected, "{command}");
        }
    }
}

#[test]
fn git_applies_the_diff() {
    let sandbox =
        Sandbox::default().agent("main", TOOLSETS).file("my notes", "a\nb").file("old", "x\n");
    let before = state(&sandbox.path(""));
    call_all(
        &sandbox,
        &[shell("echo c >> 'my notes'; mv old é; touch empty; printf '\\351' > latin")],
    );
    sandbox.write("../patch", sandbox.llm_do(&["runs", "diff", "last"]).exits(0).stdout);
    let names = sandbox.llm_do(&["runs", "diff", "last", "--name-only"]).exits(0).stdout;
    assert_eq!(names, "empty\nlatin\nmy notes\nold\né\n");
    git(&sandbox, "apply -R ../patch && rm latin");
    assert_eq!(state(&sandbox.path("")), before);
}

#[test]
fn what_the_user_changed_between_calls_or_afterwards_stays() {
    let calls = [shell("echo run > a; echo run > later"), write("b", "run"), shell("echo run > c")];
    let sandbox = Sandbox::scripted(TOOLSETS, calling(&calls)).file("mine", "old").file("a", "old");
    let mut command = sandbox.run_command(&["--display", "json", "--control", "stdin"]);
    let mut running = Running::start(command.stdin(Stdio::piped()));
    let mut stdin = running.take_stdin();
    running.wait_for("approval_request").wait_for("step_complete");
    sandbox.write("mine", "between");
    respond(&mut stdin, json!({ "approval_id": "a1", "approved": true }));
    running.finish().exits(0);
    sandbox.write("later", "afterwards");
    let report = sandbox.llm_do(&["runs", "undo", "last"]).exits(0).stdout;
    assert!(
        report.contains("left alone, since it has changed since: later")
            && !report.contains("mine"),
        "{report}"
    );
    let now = ["a", "b", "c", "mine", "later"].map(|name| sandbox.read(name).unwrap_or_default());
    assert_eq!(now, ["old", "", "", "between", "afterwards"]);
}

#[test]
fn only_a_run_that_changes_something_has_a_record_and_it_goes_with_the_run() {
    let sandbox = Sandbox::default().agent("main", TOOLSETS).file("a", "old");
    let records = || fs::read_dir(sandbox.path("../home/runs/changes")).map_or(0, Iterator::count);
    call_all(&sandbox, &[("read_file", json!({ "path": "a" })), shell("cat a"), shell("true")]);
    assert_eq!(records(), 0);
    call_all(&sandbox, &[shell("echo new > a")]);
    assert_eq!(records(), 1);
    sandbox.llm_do(&["runs", "rm", "last"]).exits(0);
    sandbox.run(&["-m", "script:../script.json", "--approve-all", "--no-journal"]).exits(0);
    assert_eq!((records(), sandbox.read("a").unwrap()), (0, "new\n".into()));
}

#[test]
fn a_file_that_was_moved_out_of_a_rebuilt_folder_is_never_removed() {
    let sandbox =
        Sandbox::default().agent("main", TOOLSETS).file("node_modules/patched.js", "only copy");
    std::thread::sleep(std::time::Duration::from_millis(50));
    call_all(&sandbox, &[shell("mv node_modules/patched.js .")]);
    let report = sandbox.llm_do(&["runs", "undo", "last"]).exits(0).stdout;
    assert!(report.contains("out of reach: patched.js (it was moved"), "{report}");
    assert_eq!(sandbox.read("patched.js").unwrap(), "only copy");
}

#[test]
fn a_chat_undoes_turn_by_turn_and_tells_the_model() {
    let append = json!({ "tool": "shell", "args": { "command": "$input" } });
    let replies = json!([{ "input": "talk", "text": "$input" }, { "turn": 1, "calls": [append] }, { "text": "Done" }]);
    let sandbox = Sandbox::scripted(TOOLSETS, replies);
    let lines = "echo one >> log\necho two >> log\necho three >> log\ntalk\n/undo\n/undo\n/redo\n/diff\ntalk\n";
    let chat = Running::piping(&mut sandbox.command(&["main.agent", "--chat"]), lines).exits(0);
    assert_eq!(sandbox.read("log").unwrap(), "one\ntwo\n");
    assert!(chat.stdout.contains(" one\n+two\n"), "{}", chat.stdout);
    assert!(
        chat.stdout.ends_with("undone your changes to: log.\n</notice>\n\ntalk\n"),
        "{}",
        chat.stdout
    );
}
