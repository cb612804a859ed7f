//! Nothing that ran without a question is beyond undo, and an undo takes back nothing else.

use std::fs::{self, File};

use llm_do_tests::{
    process::{Running, Signal, eventually},
    sandbox::{Sandbox, repository},
};
use serde_json::{Value, json};

use crate::{
    calling, git, on_a_small_disk,
    undo::{TOOLSETS, shell, state, write},
};

const PAST_THE_LIMIT: u64 = 65 << 20;

fn start(sandbox: &Sandbox, name: &str, calls: &[(&str, Value)], flags: &[&str]) -> Running {
    sandbox.write(&format!("../{name}.json"), json!({ "replies": calling(calls) }).to_string());
    let model = format!("script:../{name}.json");
    Running::start(
        &mut sandbox.run_command(&[&["-m", &model, "--display", "json"], flags].concat()),
    )
}

/// Returns the run's id, and all that it printed.
fn run(sandbox: &Sandbox, calls: &[(&str, Value)], flags: &[&str]) -> (String, String) {
    finish(start(sandbox, "script", calls, flags))
}

fn finish(running: Running) -> (String, String) {
    let run = llm_do_tests::protocol::JsonRun::checked(running.finish()).exits(0);
    (run.id().into(), run.process.stdout.clone())
}

fn undo(sandbox: &Sandbox, more: &[&str]) -> String {
    sandbox.llm_do(&[&["runs", "undo"], more].concat()).exits(0).stdout
}

fn wait_for_file(sandbox: &Sandbox, name: &str) {
    eventually(|| sandbox.read(name)).unwrap();
}

fn large_file(sandbox: &Sandbox, name: &str, bytes: u64) {
    sandbox.write(name, name);
    File::options().write(true).open(sandbox.path(name)).unwrap().set_len(bytes).unwrap();
}

fn stored_bytes(sandbox: &Sandbox) -> usize {
    let folders = ["changes", "copies"].map(|name| sandbox.path(&format!("../home/runs/{name}")));
    folders.iter().flat_map(|folder| state(folder)).map(|(_, (_, content))| content.len()).sum()
}

fn outside(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command, "unsandboxed": true }))
}

fn agent() -> Sandbox {
    Sandbox::default().agent("main", TOOLSETS)
}

#[test]
fn ignored_and_large_files_are_restored_and_what_a_tool_rebuilds_is_not_copied() {
    let sandbox = agent()
        .file(".gitignore", "data/\ntarget/\n*.db\n")
        .file("app.db", "rows")
        .file("data/deep/a", "a");
    let sandbox = sandbox
        .file("Cargo.toml", "")
        .file("target/built", vec![1; 1 << 20])
        .file("data/target/labels", "mine");
    large_file(&sandbox, "model.bin", 12 << 20);
    git(&sandbox, "init -q");
    let mut before = state(&sandbox.path(""));
    run(&sandbox, &[shell("rm -rf data target; echo x >> model.bin; : > app.db")], &[]);
    assert!(!sandbox.path("data").exists() && !sandbox.path("target").exists());
    assert!(
        stored_bytes(&sandbox) < 10_000,
        "only the added line of the large file is to be stored"
    );
    undo(&sandbox, &["last"]);
    before.retain(|path, _| !path.starts_with(sandbox.path("target")));
    assert!(state(&sandbox.path("")) == before);
}

#[test]
fn what_is_past_the_limits_is_read_only_and_the_model_is_told_how_to_ask() {
    let sandbox = agent().file(".gitignore", "data/\nmany/\n").file("data/small", "small");
    large_file(&sandbox, "data/huge", PAST_THE_LIMIT);
    for number in 0..300 {
        large_file(&sandbox, &format!("many/{number}"), PAST_THE_LIMIT);
    }
    let attempts =
        ["rm -rf data", ": > data/huge", "mv data other", "rm many/7", "truncate -s 0 many/*"];
    let own = format!("truncate -s {PAST_THE_LIMIT} own");
    let calls: Vec<_> = attempts.into_iter().chain([&*own, "rm own"]).map(shell).collect();
    let (_, printed) = run(&sandbox, &calls, &[]);
    let results = printed.lines().filter(|line| line.contains("\"tool_result\""));
    assert_eq!(
        results
            .filter(|line| line.contains("read-only, since an undo")
                && line.contains("unsandboxed: true"))
            .count(),
        attempts.len(),
        "{printed}"
    );
    for name in ["data/huge", "many/7"] {
        assert_eq!(sandbox.path(name).metadata().unwrap().len(), PAST_THE_LIMIT);
    }
    assert!(!sandbox.path("own").exists());
    undo(&sandbox, &["last"]);
    assert_eq!(sandbox.read("data/small").unwrap(), "small");
    let overwrite =
        start(&sandbox, "script", &[write("data/huge", "")], &["--allow", "write_file"]);
    overwrite.finish().exits(4);
}

#[test]
fn a_file_that_grew_past_the_limit_is_put_aside_and_comes_back_with_a_redo() {
    let sandbox = agent().file("log", "old");
    run(&sandbox, &[shell(&format!("truncate -s {PAST_THE_LIMIT} log new"))], &[]);
    undo(&sandbox, &["last"]);
    assert_eq!([sandbox.read("log"), sandbox.read("new")], [Some("old".into()), None]);
    sandbox.llm_do(&["runs", "redo", "last"]).exits(0);
    assert_eq!(
        ["log", "new"].map(|name| sandbox.path(name).metadata().unwrap().len()),
        [PAST_THE_LIMIT; 2]
    );
}

#[test]
fn a_moved_repository_and_a_moved_large_file_go_back_whole() {
    let sandbox = agent().file("vendor/lib.py", "lib").file("vendor/node_modules/x", "x");
    git(&sandbox, "init -q vendor");
    large_file(&sandbox, "huge", PAST_THE_LIMIT);
    let before = state(&sandbox.path(""));
    run(&sandbox, &[outside("mv vendor third && mv huge third/")], &["--approve-all"]);
    let after = state(&sandbox.path(""));
    for (command, expected) in [("undo", &before), ("redo", &after)] {
        sandbox.llm_do(&["runs", command, "last"]).exits(0);
        assert!(state(&sandbox.path("")) == *expected, "{command}");
    }
    sandbox.write("third/lib.py", "changed");
    assert!(undo(&sandbox, &["last"]).contains("left whole"));
    assert!(sandbox.path("third/.git").exists() && !sandbox.path("vendor").exists());
}

#[test]
fn an_undo_removes_nothing_that_may_be_the_only_copy() {
    let sandbox = agent().file("a", "only copy");
    run(&sandbox, &[shell("mv a b")], &[]);
    sandbox.write("a", "another");
    assert!(undo(&sandbox, &["last"]).contains("only copy of what could not be put back: b"));

    large_file(&sandbox, "huge", PAST_THE_LIMIT);
    run(&sandbox, &[outside("gzip -1 huge")], &["--approve-all"]);
    assert!(undo(&sandbox, &["last"]).contains("out of reach: huge"));
    assert!(sandbox.path("huge.gz").exists() && sandbox.read("b").unwrap() == "only copy");
}

#[test]
fn a_home_that_ignores_everything_hides_nothing_from_an_undo_or_a_search() {
    for is_repository in [false, true] {
        let sandbox = agent()
            .file("../.gitignore", "*\n")
            .file("sub/a", "needle")
            .file("sub/x.log", "needle")
            .file(".gitignore", "*.log\n");
        if is_repository {
            git(&sandbox, "init -q ..");
        }
        let searches =
            [".", "sub"].map(|path| ("grep", json!({ "pattern": "needle", "path": path })));
        let (_, printed) = run(&sandbox, &[&searches[..], &[shell("rm sub/a")]].concat(), &[]);
        assert!(
            printed.matches("sub/a:1:needle").count() >= 2 && !printed.contains("x.log"),
            "{printed}"
        );
        undo(&sandbox, &["last"]);
        assert_eq!(sandbox.read("sub/a").unwrap(), "needle");
    }
}

#[test]
fn what_others_change_during_a_command_is_left_alone_and_named() {
    let waits = "echo own > own; until test -e go; do sleep .05; done";
    for is_sandboxed in [true, false] {
        let sandbox = agent().file("edited", "old").file("of_user", "old");
        let call = if is_sandboxed { shell(waits) } else { outside(waits) };
        let first = start(&sandbox, "first", &[call], &["--approve-all"]);
        wait_for_file(&sandbox, "own");
        let (second, _) =
            run(&sandbox, &[write("edited", "new"), shell("echo new > made")], &["--approve-all"]);
        if is_sandboxed {
            sandbox.write("of_user", "new");
        }
        sandbox.write("go", "");
        let (first, _) = finish(first);
        let report = undo(&sandbox, &[&first]);
        let now = || ["own", "edited", "made"].map(|name| sandbox.read(name).unwrap_or_default());
        assert_eq!(now(), ["", "new", "new\n"], "{report}");
        assert!(
            report.contains("or may have: edited") && report.contains("or may have: made"),
            "{report}"
        );
        undo(&sandbox, &[&second]);
        assert_eq!(now(), ["", "old", ""]);
        if is_sandboxed {
            assert_eq!(sandbox.read("of_user").unwrap(), "new");
            undo(&sandbox, &[&first, "--all"]);
            assert_eq!(sandbox.read("of_user").unwrap(), "old");
        }
    }
}

#[test]
fn what_a_command_in_the_background_changes_between_calls_is_undone() {
    let sandbox = agent().file("data", "mine");
    let job = (
        "shell",
        json!({ "command": "until test -e go; do sleep .05; done; rm data; echo gone", "background": true }),
    );
    let running =
        start(&sandbox, "script", &[job, ("shell_output", json!({ "job": 1, "wait": 60 }))], &[]);
    running.wait_for("is running]");
    sandbox.write("go", "");
    finish(running);
    assert_eq!(sandbox.read("data"), None);
    undo(&sandbox, &["last"]);
    assert_eq!(
        [sandbox.read("data"), sandbox.read("go")],
        [Some("mine".into()), Some(String::new())]
    );
}

#[test]
fn a_command_during_which_the_run_was_killed_is_undone_and_its_leftovers_are_swept() {
    let sandbox = agent()
        .file(".gitignore", "data/\n")
        .file("data/a", "a")
        .file("b", "b")
        .file("../tmp/other", "");
    let temporary = sandbox.path("../tmp");
    let sandbox = sandbox.env("TMPDIR", temporary.to_str().unwrap());
    let running = start(
        &sandbox,
        "script",
        &[shell("echo x > b"), shell("rm -r data; echo y > b; touch ready; sleep 600")],
        &[],
    );
    wait_for_file(&sandbox, "ready");
    running.signal(Signal::KILL);
    running.finish();
    let leftovers = || fs::read_dir(&temporary).unwrap().count() - 1;
    assert_eq!(leftovers(), 1);
    let killed: Value =
        serde_json::from_str(&sandbox.llm_do(&["runs", "list", "--json"]).stdout).unwrap();
    run(&sandbox, &[shell("touch later")], &[]);
    assert_eq!(leftovers(), 0);

    undo(&sandbox, &[killed[0]["run_id"].as_str().unwrap()]);
    let now = ["data/a", "b", "ready", "later"].map(|name| sandbox.read(name));
    assert_eq!(now, [Some("a".into()), Some("b".into()), None, Some(String::new())]);
}

#[test]
fn with_no_room_for_the_record_a_command_asks() {
    let sandbox = agent()
        .file("data", vec![b'x'; 4 << 20])
        .script(calling(&[shell("rm data")]))
        .file("../home/x", "");
    let script = r#"
        "$0" run main.agent Go --allow shell; test $? = 4 && test -e data || exit 10
        "$0" runs approve last && ! test -e data || exit 11
    "#;
    on_a_small_disk(&sandbox, "../home", "1m", script)
        .exits(0)
        .says("cannot be copied for an undo");
}

#[test]
fn a_record_grows_only_with_what_was_added_and_has_no_output_of_a_batch() {
    let append =
        json!({ "run": ["sh", "-c", "head -c 1000 /dev/zero >> sent.log"], "pre_approved": true });
    let many = json!({ "tool": "append", "args": {} });
    let replies = json!([{ "input": "Go", "turn": 101, "text": "Done" }, { "input": "Go", "calls": [many] }, { "turn": 1, "calls": [many] }, { "text": "$input" }]);
    let sandbox = Sandbox::scripted("tools: [append]", replies)
        .project(json!({ "commands": { "append": append } }));
    sandbox.run(&["--max-repeats", "0", "--max-turns", "200"]).exits(0);
    assert!((100_000..110_000).contains(&stored_bytes(&sandbox)), "{}", stored_bytes(&sandbox));

    sandbox.write("rows.csv", format!("input\n{}", format!("{}\n", "row ".repeat(100)).repeat(40)));
    sandbox.llm_do(&["batch", "main.agent", "rows.csv", "-o", "out.jsonl", "-j", "8"]).exits(0);
    let records = state(&sandbox.path("../home/runs/changes"));
    assert!(
        !records
            .values()
            .any(|(_, content)| String::from_utf8_lossy(content).contains("out.jsonl"))
    );
    assert!(stored_bytes(&sandbox) < 1_000_000, "{}", stored_bytes(&sandbox));
}

#[test]
fn a_record_of_the_first_format_is_undone_and_redone() {
    let sandbox = agent().file(".gitignore", "*.log\n");
    let (id, _) = run(
        &sandbox,
        &[shell(
            "umask 022; printf 'one\\ntwo\\nthree\\n' > a; ln -s a link; mkdir made; echo new > made/new",
        )],
        &[],
    );
    for name in ["log.jsonl", "contents"] {
        let stored = repository().join("tests/data/undo-v1").join(name);
        fs::copy(stored, sandbox.path(&format!("../home/runs/changes/{id}/{name}"))).unwrap();
    }
    let after = state(&sandbox.path(""));
    assert!(undo(&sandbox, &["last"]).contains("out of reach: x.log (it is ignored)"));
    assert_eq!(
        ["a", "gone/b", "link", "made/new"].map(|name| sandbox.read(name).unwrap_or_default()),
        ["one\n", "b\n", "", ""]
    );
    sandbox.llm_do(&["runs", "redo", "last"]).exits(0);
    assert_eq!(state(&sandbox.path("")), after);
}

#[test]
fn a_large_file_that_the_run_only_renamed_stays_read_only() {
    let sandbox = agent();
    large_file(&sandbox, "huge", PAST_THE_LIMIT);
    run(&sandbox, &[outside("mv huge old"), shell("rm old")], &["--approve-all"]);
    undo(&sandbox, &["last"]);
    assert_eq!(sandbox.path("huge").metadata().unwrap().len(), PAST_THE_LIMIT);
}

#[test]
fn a_large_file_that_is_replaced_during_a_command_is_not_lost() {
    let sandbox = agent();
    large_file(&sandbox, "huge", PAST_THE_LIMIT);
    let running = start(
        &sandbox,
        "script",
        &[shell("touch ready; until test -e go; do sleep .05; done; rm huge")],
        &[],
    );
    wait_for_file(&sandbox, "ready");
    large_file(&sandbox, "../saved", PAST_THE_LIMIT);
    fs::rename(sandbox.path("../saved"), sandbox.path("huge")).unwrap();
    sandbox.write("go", "");
    assert!(finish(running).1.contains("was replaced") && sandbox.path("huge").exists());
}

#[test]
fn a_tracked_file_in_a_folder_with_a_rebuilt_ones_name_is_restored() {
    let sandbox = agent()
        .file(".gitignore", "node_modules\n")
        .file("fixtures/node_modules/a.js", "old")
        .file("node_modules/b.js", "");
    git(&sandbox, "init -q && git add -f fixtures && git commit -qm first");
    sandbox.write("fixtures/node_modules/a.js", "edited");
    run(
        &sandbox,
        &[shell("ln -s $PWD /tmp/here; rm -r /tmp/here/fixtures/node_modules/a.js node_modules")],
        &[],
    );
    undo(&sandbox, &["last"]);
    assert_eq!(
        [sandbox.read("fixtures/node_modules/a.js"), sandbox.read("node_modules/b.js")],
        [Some("edited".into()), None]
    );
}

/// A command line that runs `statement` on `app.db`, prints the result, and then does `afterwards`.
fn sql(statement: &str, afterwards: &str) -> String {
    let program = format!(
        "db = sqlite3.connect('app.db', isolation_level=None); print(db.execute('{statement}').fetchall(), flush=True)"
    );
    format!("python3 -c \"import os, sqlite3, time; {program}; {afterwards}\"")
}

#[test]
fn an_undo_neither_damages_a_database_nor_takes_back_what_the_user_added_to_it() {
    let as_user = |sandbox: &Sandbox, line: String| {
        Running::start(&mut sandbox.program("sh", &["-c", &format!("exec {line}")]))
    };
    let rows = |sandbox: &Sandbox| as_user(sandbox, sql("select * from t", "")).finish().stdout;
    let sandbox = agent();
    as_user(&sandbox, sql("create table t(a)", "")).finish().exits(0);
    let reads = sql("select * from t", "") + "; touch ready; until test -e go; do sleep .05; done";
    let running = start(&sandbox, "script", &[shell(&reads)], &[]);
    wait_for_file(&sandbox, "ready");
    as_user(&sandbox, sql("insert into t values(1)", "db.execute('pragma journal_mode=wal')"))
        .finish()
        .exits(0);
    sandbox.write("go", "");
    finish(running);
    undo(&sandbox, &["last"]);
    assert_eq!(rows(&sandbox), "[(1,)]\n");

    run(&sandbox, &[shell(&sql("insert into t values(2)", ""))], &[]);
    undo(&sandbox, &["last"]);
    assert_eq!(rows(&sandbox), "[(1,)]\n");
    sandbox.llm_do(&["runs", "redo", "last"]).exits(0);
    // This program leaves its row in the log beside the database.
    as_user(&sandbox, sql("insert into t values(3)", "os._exit(0)")).finish().exits(0);
    assert!(
        undo(&sandbox, &["last"])
            .contains("a database that is in use or has been written to since: app.db")
    );
    assert_eq!(rows(&sandbox), "[(1,), (2,), (3,)]\n");
}
