//! `llm-do resume`.

use std::{collections::HashSet, fs};

use llm_do_tests::{
    chat,
    journal::{ANSWER, EFFECTS, agent_events, three_deep},
    process::{Running, Signal, eventually},
    protocol::JsonRun,
    sandbox::Sandbox,
};
use serde_json::{Value, json};

use crate::{assert_error, calling};

/// The journal up to the end of each record from its first event on, and into the middle of the next.
fn cuts(journal: &str) -> Vec<&str> {
    let ends: Vec<_> = journal.match_indices('\n').map(|(at, _)| at + 1).skip(1).collect();
    let middles =
        ends.windows(2).map(|pair| journal.floor_char_boundary(pair[0].midpoint(pair[1])));
    ends.iter().copied().chain(middles).map(|at| &journal[..at]).collect()
}

/// The effects of the commands that had begun to execute.
fn effects_begun(journal: &str) -> Vec<String> {
    let executing = agent_events(journal, "tool_executing");
    let steps = agent_events(journal, "step_started");
    let begun = steps
        .iter()
        .filter(|step| executing.iter().any(|other| other["step_id"] == step["step_id"]));
    let effect = |step: &Value| {
        Some(
            step["call"]["args"]["command"]
                .as_str()?
                .strip_prefix("echo ")?
                .split_once(" >>")?
                .0
                .to_owned(),
        )
    };
    begun.filter_map(effect).collect()
}

#[test]
fn a_journal_that_is_cut_anywhere_resumes_to_the_same_answer_and_repeats_nothing() {
    let sandbox = three_deep(0);
    let whole = sandbox.json(&["--approve-all"]).exits(0);
    assert_eq!((whole.answer(), sandbox.effects()), (ANSWER, EFFECTS.map(String::from).into()));
    assert!(!whole.events("compaction_complete").is_empty());
    let journal = sandbox.journal(whole.id());
    let count = |journal: &str, name| agent_events(journal, name).len();

    for cut in cuts(&journal) {
        let context = cut.lines().last().unwrap();
        sandbox.restore_journal(whole.id(), cut);
        sandbox.write(
            "effects",
            effects_begun(cut).iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
        let resumed = sandbox.resume(whole.id(), &[]).exits(0);
        assert_eq!(resumed.answer(), ANSWER, "{context}");
        assert_eq!(sandbox.effects(), EFFECTS, "{context}");
        let sequel = sandbox.journal(resumed.id());
        for name in ["model_replied", "step_finished"] {
            assert_eq!(
                count(cut, name) + count(&sequel, name),
                count(&journal, name),
                "{name} after {context}"
            );
        }
    }
}

#[test]
fn a_resumed_run_that_is_cut_anywhere_can_be_resumed_again() {
    let sandbox = three_deep(0);
    let whole = sandbox.json(&["--approve-all"]).exits(0);
    let journal = sandbox.journal(whole.id());
    let deep = journal.find("echo right >>").unwrap();
    let first = &journal[..deep + journal[deep..].find('\n').unwrap() + 1];
    sandbox.restore_journal(whole.id(), first);
    let second = sandbox.resume("last", &[]).exits(0);
    let sequel = sandbox.journal(second.id());
    for cut in cuts(&sequel).into_iter().filter(|cut| cut.ends_with('\n')) {
        sandbox.restore_journal(whole.id(), first);
        fs::write(sandbox.journal_path(second.id()), cut).unwrap();
        let begun = [effects_begun(first), effects_begun(cut)].concat();
        sandbox.write("effects", begun.iter().map(|line| format!("{line}\n")).collect::<String>());
        assert_eq!(sandbox.resume(second.id(), &[]).exits(0).answer(), ANSWER);
        assert_eq!(sandbox.effects(), EFFECTS, "{}", cut.lines().last().unwrap());
    }
}

#[test]
fn the_model_is_sent_exactly_what_it_would_have_been_sent() {
    let server = chat::server(|request| {
        let messages = request.body["messages"].as_array().unwrap();
        let read = ("read_file", json!({ "path": "notes" }));
        match (messages[0]["content"] == "You are main.", messages.len()) {
            (true, 2) => chat::calls(&[
                ("child", json!({ "input": "Look", "attachments": ["notes"] })),
                read,
            ]),
            (_, 2 | 4 | 5) => chat::calls(&[read]),
            _ => chat::text("Read it all"),
        }
    });
    let sandbox = Sandbox::served("toolsets: [child]\ntools: [read_file]", &server);
    let sandbox = sandbox.agent("child", "tools: [read_file]").file("notes", "Buy milk");
    let whole = sandbox.json(&[]).exits(0);
    let bodies =
        || server.requests().iter().map(|request| request.body.to_string()).collect::<Vec<_>>();
    let (first, journal) = (bodies(), sandbox.journal(whole.id()));
    for cut in cuts(&journal).into_iter().filter(|cut| cut.ends_with('\n')) {
        let _ = fs::remove_file(sandbox.journal_path(whole.id()).with_extension("next"));
        fs::write(sandbox.journal_path(whole.id()), cut).unwrap();
        let before = bodies().len();
        assert_eq!(sandbox.resume(whole.id(), &[]).exits(0).answer(), "Read it all");
        assert_eq!(bodies()[before..], first[agent_events(cut, "model_replied").len()..]);
    }
}

fn hanging(tool: &str, args: Value, frontmatter: &str) -> Sandbox {
    let replies =
        json!([{ "turn": 1, "calls": [{ "tool": tool, "args": args }] }, { "text": "$result" }]);
    Sandbox::scripted(frontmatter, replies)
}

/// Starts a run whose one command has begun, and lasts until the file `go` is there.
fn mid_command() -> (Sandbox, Running) {
    let command = "echo ran >> effects; for i in $(seq 2000); do [ -e go -o ! -e effects ] && break; sleep 0.05; done";
    let sandbox =
        hanging("shell", json!({ "command": command, "timeout": 200 }), "toolsets: [shell]");
    let running = Running::start(&mut sandbox.run_command(&["--approve-all"]));
    eventually(|| sandbox.read("effects").filter(|text| !text.is_empty())).unwrap();
    (sandbox, running)
}

#[test]
fn a_call_with_side_effects_that_was_cut_off_is_not_made_again() {
    for (signal, status) in [(Signal::KILL, "interrupted"), (Signal::INT, "cancelled")] {
        let (sandbox, running) = mid_command();
        assert_eq!(sandbox.stored_runs()[0]["status"], "running");
        sandbox.resume("last", &[]).fails(2, &["still running", "--follow"]);
        sandbox.llm_do(&["runs", "rm", "last"]).exits(2).says("still running");
        running.signal(signal);
        running.finish();
        assert_eq!(sandbox.stored_runs()[0]["status"], status);

        let resumed = sandbox.resume("last", &[]).exits(0);
        assert_error(resumed.results()[0], "outcome is unknown");
        assert!(resumed.answer().contains("outcome is unknown"));
        assert_eq!(sandbox.effects(), ["ran"]);
    }
}

#[test]
fn a_waiting_call_runs_under_the_new_flags_without_the_model_being_asked_again() {
    let write = json!({ "tool": "write_file", "args": { "path": "out", "content": "written" } });
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [{ "tool": "child", "args": { "input": "Write" } }] },
        { "turn": 1, "calls": [write] },
        { "text": "Done" },
    ]);
    let sandbox =
        Sandbox::scripted("toolsets: [child]", replies).agent("child", "tools: [write_file]");
    let first = sandbox.json(&[]).exits(4);
    let second = sandbox.resume("last", &[]).exits(4);
    assert!(second.events("model_request").is_empty());
    // By the first run's id, which leads to the second.
    let third = sandbox.resume(&first.id()[..8], &["--allow", "write_file"]).exits(0);
    assert_eq!(
        (third.events("model_request").len(), sandbox.read("out").unwrap().as_str()),
        (2, "written")
    );
    assert!(
        third.outline().iter().position(|kind| *kind == "tool_result")
            < third.outline().iter().position(|kind| *kind == "model_request")
    );
    assert_eq!(sandbox.stored_runs()[0]["resumed_from"], second.id());

    sandbox.resume(second.id(), &["--approve-all"]).fails(2, &["resumed already", third.id()]);
    sandbox.llm_do(&["runs", "rm", third.id()]).exits(0);
    sandbox.resume(second.id(), &["--approve-all"]).fails(2, &["not stored"]);
}

#[test]
fn a_run_that_reached_a_limit_goes_on_and_keeps_the_flags_that_are_not_given_anew() {
    let sandbox = three_deep(0);
    sandbox.json(&["--max-turns", "2", "--approve-all", "--deny", "shell(echo left *)"]).exits(3);
    assert_eq!(sandbox.resume("last", &[]).exits(3).events("model_request").len(), 2);
    assert_eq!(sandbox.resume("last", &["--max-turns", "50"]).exits(0).answer(), ANSWER);
    assert_eq!(sandbox.effects(), ["first", "right", "right again"]);
    // A new task has none of the old one's permissions.
    sandbox.resume("last", &["Again"]).exits(4);
}

#[test]
fn of_two_processes_only_one_resumes_an_unfinished_run() {
    let command = json!({ "command": "echo ran >> effects" });
    let sandbox = Sandbox::scripted("toolsets: [shell]", calling(&[("shell", command)]));
    let first = sandbox.json(&[]).exits(4);
    let start = |_| Running::start(&mut sandbox.command(&["resume", first.id(), "--approve-all"]));
    let racing: Vec<_> = (0..6).map(start).collect();
    let mut codes: Vec<_> =
        racing.into_iter().map(|running| running.finish().code.unwrap()).collect();
    codes.sort();
    assert_eq!((codes, sandbox.effects()), (vec![0, 2, 2, 2, 2, 2], vec!["ran".to_owned()]));
}

#[test]
fn a_prompt_continues_a_conversation_and_a_second_one_forks_it() {
    let server = chat::server(|request| {
        let texts = request.body["messages"].as_array().unwrap()[1..].iter();
        let users = texts.filter(|message| message["role"] == "user");
        chat::text(
            &users
                .map(|message| message["content"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join("+"),
        )
    });
    let sandbox = Sandbox::served("", &server);
    let root = sandbox.json(&[]).exits(0);
    let left = sandbox.resume(root.id(), &["left"]).exits(0);
    let right = sandbox.resume(root.id(), &["right"]).exits(0);
    assert_eq!((left.answer(), right.answer()), ("Go+left", "Go+right"));
    assert_eq!(server.requests()[2].body["messages"][2]["content"], "Go");

    // What a kept run needs outlasts its removal, and goes with the last run that needs it.
    let removed = sandbox.llm_do(&["runs", "rm", root.id(), right.id()]).exits(0);
    assert!(removed.stdout.contains("stays"), "{}", removed.stdout);
    assert_eq!(sandbox.stored_runs().len(), 1);
    assert_eq!(sandbox.resume("last", &["on"]).exits(0).answer(), "Go+left+on");
    let again = sandbox.resume("last", &[]).exits(0);
    assert_eq!((again.answer(), again.events("model_request").len()), ("Go+left+on", 0));
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    assert_eq!(fs::read_dir(sandbox.path("../home/runs/removed")).unwrap().count(), 0);
}

#[test]
fn a_prompt_after_an_unfinished_run_gives_every_waiting_call_a_result() {
    let write = ("write_file", json!({ "path": "out", "content": "x" }));
    let server = chat::replying([chat::calls(&[write]), chat::text("As you wish")]);
    let sandbox = Sandbox::served("tools: [write_file]", &server);
    sandbox.json(&[]).exits(4);
    assert_eq!(
        sandbox.resume("last", &["Never mind", "--approve-all"]).exits(0).answer(),
        "As you wish"
    );
    let messages = server.requests()[1].body["messages"].clone();
    let roles: Vec<_> =
        messages.as_array().unwrap().iter().map(|message| message["role"].clone()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(sandbox.read("out"), None);
}

#[test]
fn a_long_conversation_is_compacted_around_its_newest_prompt() {
    let replies = json!([{ "match": "The record:", "text": "SUMMED UP" }, { "text": "$input" }]);
    let sandbox = Sandbox::scripted("context_window: 2000", replies);
    sandbox.json(&[]).exits(0);
    let turn = |number| {
        sandbox.resume("last", &[&format!("Turn {number} {}", "word ".repeat(200))]).exits(0)
    };
    let turns: Vec<_> = (0..6).map(turn).collect();
    assert!(turns.iter().filter(|turn| turn.answer().contains("SUMMED UP")).count() >= 2);
    for (number, turn) in turns.iter().enumerate() {
        assert!(turn.answer().starts_with(&format!("Turn {number} ")), "{}", turn.answer());
        assert!(turn.answer().matches("<summary").count() <= 1);
    }
}

#[test]
fn changed_files_are_named_and_the_model_and_folder_may_differ() {
    let replies = json!([{ "error": "out of order" }]);
    let sandbox =
        Sandbox::scripted("toolsets: [filesystem_cwd_ro, child]", replies).agent("child", "");
    let failed = sandbox.json(&[]).exits(1);
    let sandbox = sandbox.agent("child", "description: New").file("here", "the run's folder");
    let read = json!({ "tool": "read_file", "args": { "path": "here" } });
    let replies =
        json!({ "replies": [{ "turn": 1, "calls": [read] }, { "text": "$result/content" }] });
    sandbox.write("../elsewhere/other.json", replies.to_string());
    let from_elsewhere = |run| {
        let mut command =
            sandbox.command(&["resume", run, "-m", "script:other.json", "--display", "json"]);
        JsonRun::checked(Running::start(command.current_dir(sandbox.path("../elsewhere"))).finish())
    };
    from_elsewhere("last").fails(2, &["no stored run was started in", "runs list"]);
    let resumed = from_elsewhere(failed.id()).exits(0);
    assert_eq!(resumed.answer(), "the run's folder");
    assert_eq!(
        resumed.each("warning", "message"),
        json!(["the project's files have changed since that run: child.agent"])
    );
}

#[test]
fn a_refusal_is_asked_anew_and_a_made_agent_is_still_there() {
    let design = json!({ "name": "poet", "instructions": "Rhyme.", "description": "Rhymes." });
    let server = chat::replying([
        chat::calls(&[("agent_create", design)]),
        chat::events([chat::delta(json!({ "refusal": "No" })), chat::finish("stop")]),
        chat::calls(&[("agent_call", json!({ "agent": "poet", "input": "Go" }))]),
        chat::text("Roses"),
    ]);
    let sandbox = Sandbox::served("toolsets: [dynamic_agents]", &server);
    sandbox.json(&["--approve-all"]).fails(1, &["declined"]);
    assert_eq!(
        sandbox.resume("last", &[]).exits(0).each("tool_result", "result"),
        json!(["Roses"])
    );
}

/// The files under `data/journal-v1` never change: every release must open and resume them.
#[test]
fn a_version_1_journal_opens_replays_and_resumes() {
    let sandbox = Sandbox::default();
    sandbox.copy_data("journal-v1/project", "");
    sandbox.copy_data("journal-v1/home", "../home");
    let runs = sandbox.stored_runs();
    let id = runs[0]["run_id"].as_str().unwrap();
    assert_eq!((runs.len(), &runs[0]["status"]), (1, &json!("error")));
    let replayed = sandbox.llm_do(&["runs", "replay", id, "--display", "json"]).exits(0).stdout;
    let kinds: HashSet<_> = replayed.split('"').collect();
    assert!(
        ["approval_result", "compaction_complete", "leaf", "attachments"]
            .iter()
            .all(|kind| kinds.contains(kind))
    );
    sandbox.llm_do(&["runs", "show", id]).exits(0);

    let resumed = sandbox.resume(id, &["--allow", "shell"]).exits(0);
    assert_eq!(
        (resumed.answer(), resumed.events("warning").len()),
        ("All of: the leaf is done", 0)
    );
    assert_eq!(sandbox.effects(), ["waiting"]);
    assert!(sandbox.resume(resumed.id(), &["And now?"]).exits(0).answer().contains("And now?"));
}

#[test]
fn after_an_outage_the_agents_that_it_felled_go_on() {
    let sandbox = three_deep(0);
    let working = sandbox.read("../script.json").unwrap();
    let mut failing: Value = serde_json::from_str(&working).unwrap();
    let outage = [
        json!({ "match": "failed", "error": "down" }),
        json!({ "agent": "leaf", "turn": 2, "error": "down" }),
    ];
    failing["replies"].as_array_mut().unwrap().splice(..0, outage);
    sandbox.write("../script.json", failing.to_string());
    sandbox.json(&["--approve-all"]).fails(1, &["down"]);
    sandbox.resume("last", &[]).fails(1, &["down"]);
    sandbox.write("../script.json", working);
    let resumed = sandbox.resume("last", &[]).exits(0);
    assert_eq!((resumed.answer(), sandbox.effects()), (ANSWER, EFFECTS.map(String::from).into()));
}

#[test]
fn a_resume_that_comes_to_nothing_leaves_the_run_as_it_was() {
    let write = |path| format!("{{tool: write_file, args: {{path: {path}, content: $input}}}}");
    let sandbox = Sandbox::scripted(
        &format!("before: [{}, {}]", write("a"), write("b")),
        json!([{ "text": "" }]),
    );
    let first = sandbox.json(&["--allow", "write_file(a)", "--deny", "write_file(c)"]).exits(4);
    let idle = sandbox.resume("last", &[]).exits(4);
    sandbox.llm_do(&["runs", "rm", idle.id()]).exits(0);
    let line = format!(
        "trap '' XFSZ; ulimit -f 0; exec {:?} resume last",
        llm_do_tests::sandbox::binary()
    );
    Running::start(&mut sandbox.program("sh", &["-c", &line])).finish().exits(1);
    sandbox.resume("last", &["REFUSED", "-a", "missing"]).exits(2);
    sandbox
        .resume("last", &["--deny", "write_file(b)", "--max-cost", "1", "-m", "nowhere:x"])
        .exits(2);

    let mut elsewhere =
        sandbox.command(&["resume", first.id(), "--reset-flags", "--allow", "write_file(b)"]);
    elsewhere.current_dir(sandbox.path("..")).env("LLM_DO_HOME", "home");
    Running::start(&mut elsewhere).finish().exits(0);
    Running::start(&mut elsewhere).finish().exits(2).says("resumed already");
    assert_eq!([sandbox.read("a"), sandbox.read("b")].map(Option::unwrap), ["Go", "Go"]);
    assert!(
        sandbox.resume("last", &[]).exits(0).events("model_request").is_empty(),
        "an empty answer is an answer"
    );
}
