//! What is stored of a run, and `llm-do runs`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use llm_do_tests::{
    chat,
    journal::three_deep,
    process::{Running, Signal, eventually},
    sandbox::{Sandbox, binary},
    terminal::Terminal,
};
use serde_json::{Value, json};

use crate::calling;

fn saying(text: &str) -> Sandbox {
    Sandbox::scripted(
        "",
        json!([{ "text": text, "usage": { "input_tokens": 7, "output_tokens": 3, "cost_usd": 0.0123 } }]),
    )
}

/// Every file and folder under `folder`, with each file's content.
fn tree(folder: &Path) -> Vec<(std::path::PathBuf, String)> {
    let mut found = vec![(folder.to_owned(), fs::read_to_string(folder).unwrap_or_default())];
    found.extend(
        fs::read_dir(folder).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path())),
    );
    found.sort();
    found
}

#[test]
fn a_replay_equals_the_live_output_byte_for_byte() {
    let deep = (0..120).fold(json!(0.1 + 0.2), |inner, _| json!([inner]));
    let odd =
        json!({ "z": 1e-7, "a": u64::MAX, "text": "\u{1b}[2J\u{2028}\u{0}日本", "deep": deep });
    let server = chat::replying([chat::calls(&[("missing", odd)]), chat::text("So \u{9b} be it")]);
    let nested = three_deep(1);
    for (sandbox, flags) in
        [(&nested, &["--approve-all"][..]), (&nested, &[]), (&Sandbox::served("", &server), &[])]
    {
        for display in [&["--display", "json"][..], &["--display", "plain", "-vv"]] {
            let live = sandbox.run(&[flags, display].concat());
            let replayed =
                sandbox.llm_do(&[&["runs", "replay", "last"], display].concat()).exits(0);
            assert_eq!((replayed.stdout, replayed.stderr), (live.stdout, live.stderr));
        }
    }
}

#[test]
fn a_replay_can_be_paced_and_shown_rich() {
    let sandbox = Sandbox::scripted("", json!([{ "delay_ms": 50, "text": "Finally" }]));
    sandbox.run(&[]).exits(0);
    let slow =
        Running::start(&mut sandbox.command(&["runs", "replay", "last", "--speed", "0.00001"]));
    slow.wait_for("RUNNING").signal(Signal::INT);
    assert_eq!(slow.finish().exits(130).stdout, "");
    let mut terminal =
        Terminal::start(&sandbox.command(&["runs", "replay", "last", "--speed", "2"]), 24, 80);
    assert_eq!(terminal.finish(), 0);
    assert!(terminal.rows().contains(&"Finally".to_owned()), "{:?}", terminal.rows());
}

#[test]
fn follow_watches_a_live_run_to_its_end_or_its_death() {
    for dies in [false, true] {
        let wait =
            "for i in $(seq 2000); do [ -e go -o ! -e main.agent ] && break; sleep 0.05; done";
        let sandbox = Sandbox::scripted(
            "toolsets: [shell]",
            calling(&[("shell", json!({ "command": wait, "timeout": 200 }))]),
        );
        let live =
            Running::start(&mut sandbox.run_command(&["--approve-all", "--display", "json"]));
        live.wait_for("tool_call");
        eventually(|| sandbox.stored_runs().pop()).unwrap();
        let following = Running::start(&mut sandbox.command(&[
            "runs",
            "replay",
            "last",
            "--follow",
            "--display",
            "json",
        ]));
        following.wait_for("tool_call");
        if dies {
            live.signal(Signal::KILL);
        }
        sandbox.write("go", "");
        let (live, followed) = (live.finish(), following.finish().exits(0));
        assert_eq!((followed.stdout, followed.stderr.contains("interrupted")), (live.stdout, dies));
    }
}

#[test]
fn runs_are_private_hold_no_key_and_store_an_attachment_once() {
    const KEY: &str = "sk-0123456789abcdef0123";
    let server = chat::replying([
        chat::calls(&[("read_file", json!({ "path": "secret" }))]),
        chat::text("Done"),
    ]);
    let sandbox = Sandbox::served("tools: [read_file]", &server).env("OPENAI_API_KEY", KEY);
    let sandbox =
        sandbox.file("secret", format!("key={KEY}")).file("report", format!("QUARTERLY {KEY}"));
    for _ in 0..2 {
        let mut command = sandbox.command(&[
            "run",
            "main.agent",
            &format!("My key is {KEY}"),
            "-a",
            "report",
            "-a",
            "-",
        ]);
        Running::piping(&mut command, format!("QUARTERLY {KEY}")).exits(0);
    }
    let stored = || tree(&sandbox.path("../home/runs"));
    let copies =
        || stored().iter().map(|(_, text)| text.matches("QUARTERLY").count()).sum::<usize>();
    for (path, text) in stored() {
        assert!(!text.contains(KEY), "{text}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert_eq!(copies(), 1);

    fs::remove_file(sandbox.path("report")).unwrap();
    sandbox.llm_do(&["runs", "prune", "--keep", "1"]).exits(0);
    sandbox.resume("last", &["More"]).exits(0);
    assert_eq!(server.requests().last().unwrap().body.to_string().matches("QUARTERLY").count(), 2);
    sandbox.llm_do(&["runs", "prune", "--older-than", "0s"]).exits(0);
    assert_eq!(copies(), 0);
}

#[test]
fn damage_and_a_newer_version_are_errors_that_change_nothing() {
    let sandbox = saying("One two three");
    let run = sandbox.json(&[]).exits(0);
    let journal = sandbox.journal(run.id());
    assert!(journal.starts_with(r#"{"version":2,"#));
    let lines: Vec<_> = journal.split_inclusive('\n').collect();
    let with_line_3 = |text: &str| [&lines[..2].concat(), text, &lines[3..].concat()].concat();
    for (content, message) in [
        (journal.replacen("You are main", "You are mean", 1), "line 3: it has been changed"),
        (with_line_3(""), "line 3: it has been changed, or a line before it is missing"),
        (with_line_3("\0\0\0\n"), "line 3: it is not JSON"),
        (with_line_3(&format!("{}\n", "[".repeat(100_000))), "line 3: it is not JSON"),
        (
            journal.replacen(r#""version":2"#, r#""version":4"#, 1),
            "version 4, and this llm-do reads up to 3; upgrade",
        ),
        (journal[20..].to_owned(), "line 1"),
    ] {
        sandbox.restore_journal(run.id(), &content);
        for name in [run.id(), "last"] {
            sandbox.resume(name, &["More"]).fails(2, &[message, run.id()]);
        }
        for command in ["replay", "show"] {
            assert_ne!(sandbox.llm_do(&["runs", command, run.id()]).says(message).code, Some(0));
        }
        sandbox.llm_do(&["runs", "list"]).exits(0);
        let journals =
            tree(&sandbox.path("../home/runs")).into_iter().filter(|(_, text)| !text.is_empty());
        assert_eq!(journals.map(|(_, text)| text).collect::<Vec<_>>(), [content]);
        sandbox.llm_do(&["runs", "rm", run.id()]).exits(0);
    }
    // What a power cut leaves.
    sandbox.restore_journal(run.id(), [&lines[..4].concat(), "{\"at\":17\0\0\0\n"].concat());
    assert_eq!(sandbox.resume("last", &[]).exits(0).answer(), "One two three");
}

#[test]
fn a_journal_that_cannot_be_written_stops_the_run_before_any_tool() {
    let write = ("write_file", json!({ "path": "out", "content": "x".repeat(5000) }));
    let sandbox = Sandbox::scripted("tools: [write_file]", calling(&[write]));
    // A limit on the size of files stands in for a disk that fills.
    let line =
        format!("trap '' XFSZ; ulimit -f 8; exec {:?} run main.agent Go --approve-all", binary());
    Running::start(&mut sandbox.program("sh", &["-c", &line]))
        .finish()
        .exits(1)
        .says("--no-journal");
    assert_eq!(sandbox.read("out"), None);

    let blocked = sandbox.path("main.agent").join("home");
    let sandbox = sandbox.env("LLM_DO_HOME", blocked.to_str().unwrap());
    sandbox.json(&["--approve-all"]).fails(1, &["cannot write", "--no-journal"]);
    assert_eq!(sandbox.run(&["--approve-all"]).exits(1).stderr.matches("--no-journal").count(), 1);
    assert_eq!(sandbox.read("out"), None);
    sandbox.json(&["--approve-all", "--no-journal"]).exits(0);
}

#[test]
fn the_list_tells_of_each_run_and_prune_goes_by_age_and_count() {
    let sandbox = saying("Hello");
    assert_eq!(sandbox.stored_runs(), [] as [Value; 0]);
    sandbox.run(&["--no-journal"]).exits(0);
    for prompt in ["First", "Second\n\u{1b}[31mred \u{9b}2J", "Third"] {
        sandbox.llm_do(&["run", "main.agent", prompt]).exits(0);
    }
    let runs = sandbox.stored_runs();
    assert_eq!(runs.len(), 3);
    let newest =
        ["status", "agent", "prompt", "cost_usd", "input_tokens"].map(|key| runs[0][key].clone());
    assert_eq!(json!(newest), json!(["completed", "main", "Third", 0.0123, 7]));
    let table = sandbox.llm_do(&["runs", "list"]).exits(0).stdout;
    let row: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().collect();
    let id = &runs[1]["run_id"].as_str().unwrap()[..8];
    assert_eq!(
        [row[0], row[1], row[3], row[4], row[5], row[7]],
        [id, "completed", "main", "Second", "red", "$0.0123"]
    );
    assert!(!sandbox.llm_do(&["runs", "list", "--json"]).stdout.contains(['\u{1b}', '\u{9b}']));

    for name in ["nothing", "../home/runs/lock", ""] {
        sandbox.llm_do(&["runs", "show", name]).exits(2).says("there is no run");
    }
    sandbox.llm_do(&["runs", "prune"]).exits(2);
    for keeps_all in [
        &["--older-than", "1h"][..],
        &["--keep", "1", "--dry-run"],
        &["--keep", "0", "--older-than", "2d"],
    ] {
        sandbox.llm_do(&[&["runs", "prune"], keeps_all].concat()).exits(0);
        assert_eq!(sandbox.stored_runs().len(), 3);
    }
    assert_eq!(
        sandbox.llm_do(&["runs", "prune", "--keep", "1"]).exits(0).stdout,
        "removed 2 runs\n"
    );
    assert_eq!(sandbox.stored_runs()[..], runs[..1]);

    for twin in ["twin1", "twin2"] {
        fs::write(sandbox.journal_path(twin), "").unwrap();
    }
    sandbox.llm_do(&["runs", "show", "twin"]).exits(2).says("the start of 2 runs");
}
