//! No write replaces what its run has not seen, and a write that fails changes nothing.

use llm_do_tests::{chat, process::Running, protocol::JsonRun, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{assert_error, calling};

const TOOLSETS: &str = "toolsets: [code, shell_sandboxed]";

fn read() -> (&'static str, Value) {
    ("read_file", json!({ "path": "notes" }))
}

fn write() -> (&'static str, Value) {
    ("write_file", json!({ "path": "notes", "content": "of the model\n" }))
}

/// Makes each call in a turn of its own. The user adds a line to the file before the turn `edited_at`.
fn with_an_edit_before(edited_at: usize, calls: Vec<(&'static str, Value)>) -> (Sandbox, JsonRun) {
    let sandbox = Sandbox::default().agent("main", TOOLSETS).file("notes", "first\n");
    let notes = sandbox.path("notes");
    let server = chat::server(move |request| {
        let turn = request.body["messages"].as_array().unwrap().len() / 2 - 1;
        if turn == edited_at {
            std::fs::write(&notes, std::fs::read_to_string(&notes).unwrap() + "of the user\n")
                .unwrap();
        }
        calls
            .get(turn)
            .map_or_else(|| chat::text("Done"), |call| chat::calls(std::slice::from_ref(call)))
    });
    let sandbox =
        sandbox.env("OPENAI_BASE_URL", &format!("{}/v1", server.url())).env("OPENAI_API_KEY", "x");
    let run = sandbox.json(&["-m", "openai-chat:mock", "--approve-all"]).exits(0);
    (sandbox, run)
}

fn failures(run: &JsonRun) -> Vec<bool> {
    run.results().iter().map(|result| result["is_error"] == true).collect()
}

#[test]
fn a_write_after_the_users_edit_is_refused_until_the_file_is_read_again() {
    let (sandbox, run) =
        with_an_edit_before(1, vec![read(), write(), write(), read(), write(), write()]);
    assert_eq!(failures(&run), [false, true, true, false, false, false]);
    assert_error(run.results()[1], "read it again");
    assert_eq!(sandbox.read("notes").unwrap(), "of the model\n");
}

#[test]
fn an_edit_or_a_command_does_not_count_as_having_seen_the_users_edit() {
    let edit = ("edit_file", json!({ "path": "notes", "old_text": "first", "new_text": "second" }));
    let command = ("shell", json!({ "command": "sed -i s/first/second/ notes" }));
    for change in [edit, command] {
        let calls = vec![read(), change, write()];
        for edited_at in [1, 2] {
            let (sandbox, run) = with_an_edit_before(edited_at, calls.clone());
            assert_eq!(failures(&run), [false, false, true]);
            assert_eq!(sandbox.read("notes").unwrap(), "second\nof the user\n");
        }
        assert_eq!(failures(&with_an_edit_before(0, calls).1), [false; 3]);
    }
}

#[test]
fn an_approval_is_only_for_the_diff_that_was_shown_also_in_another_process() {
    for exists in [true, false] {
        let sandbox = Sandbox::scripted(TOOLSETS, calling(&[write()]));
        if exists {
            sandbox.write("notes", "first\n");
        }
        sandbox.run(&[]).exits(4);
        sandbox.write("notes", "of the user\n");
        let approved = sandbox.llm_do(&["runs", "approve", "last", "--display", "json"]).exits(0);
        assert!(approved.stdout.contains("read it again"), "{approved:?}");
        assert_eq!(sandbox.read("notes").unwrap(), "of the user\n");
    }
}

#[test]
fn the_edits_of_six_processes_to_one_file_are_all_kept() {
    let line = |process: usize, edit: usize| format!("<{process}-{edit}>\n");
    let all = |of: &dyn Fn(String) -> String| {
        (0..60).map(|at| of(line(at / 10, at % 10))).collect::<String>()
    };
    let sandbox = Sandbox::default().agent("main", TOOLSETS).file("notes", all(&|line| line));
    let start = |process| {
        let edit = |edit| {
            (
                "edit_file",
                json!({ "path": "notes", "old_text": line(process, edit), "new_text": format!("done {}", line(process, edit)) }),
            )
        };
        let script = format!("../{process}.json");
        sandbox.write(
            &script,
            json!({ "replies": calling(&(0..10).map(edit).collect::<Vec<_>>()) }).to_string(),
        );
        Running::start(&mut sandbox.run_command(&[
            "-m",
            &format!("script:{script}"),
            "--approve-all",
        ]))
    };
    for running in (0..6).map(start).collect::<Vec<_>>() {
        running.finish().exits(0);
    }
    assert_eq!(sandbox.read("notes").unwrap(), all(&|line| format!("done {line}")));
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_a_file_with_a_hard_link_stays_whole_and_an_undo_can_be_repeated() {
    let (old, new) = ("old\n".repeat(10_000), "new\n".repeat(100_000));
    let write = |content: &str| {
        json!({ "replies": calling(&[("write_file", json!({ "path": "notes", "content": content }))]) }).to_string()
    };
    let sandbox = Sandbox::default().agent("../main", TOOLSETS).file("../old", &old);
    let sandbox =
        sandbox.file("../grow.json", write(&new)).file("../shrink.json", write("small\n"));
    let script = r#"
        run() { "$0" run ../main.agent Go --approve-all --display json -m "script:../$1.json"; }
        cp ../old notes && ln notes link
        run grow | grep -q "No space left" && cmp link ../old || exit 10
        run shrink >/dev/null && ! cat /dev/zero > filler || exit 11
        "$0" runs undo last; test $? = 1 && test "$(cat link)" = small || exit 12
        rm filler && "$0" runs undo last && cmp link ../old || exit 13
    "#;
    crate::on_a_small_disk(&sandbox, "", "128k", script).exits(0);
}

#[test]
fn a_file_that_a_command_has_printed_counts_as_read() {
    let cat = ("shell", json!({ "command": "cat notes" }));
    let (_, run) = with_an_edit_before(1, vec![cat.clone(), write(), cat, write()]);
    assert_eq!(failures(&run), [false, true, false, false]);
}
