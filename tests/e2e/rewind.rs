//! `/rewind` in a chat.

use llm_do_tests::{
    process::{Finished, Running},
    sandbox::Sandbox,
    terminal::Terminal,
};
use serde_json::json;

use crate::chat::{exchange, parrot};

const NEW: &[&str] = &["run", "main.agent", "--chat"];
const LAST: &[&str] = &["resume", "last", "--chat"];

fn chat(sandbox: &Sandbox, start: &[&str], more: &[&str], lines: &str) -> Finished {
    Running::piping(&mut sandbox.command(&[start, more].concat()), lines)
}

/// What the parrot had heard at each of its answers.
fn heard(chat: &Finished) -> Vec<&str> {
    let answers = chat.stdout.lines().filter_map(|line| line.strip_prefix("mock heard "));
    answers.map(|said| said.trim_end_matches('.')).collect()
}

/// An agent that runs each message as a command, and only repeats one that has "talk" in it.
fn commanding() -> Sandbox {
    let run = json!({ "tool": "shell", "args": { "command": "$input" } });
    let replies = json!([{ "input": "talk", "text": "$input" }, { "turn": 1, "calls": [run] }, { "text": "Done" }]);
    Sandbox::scripted("toolsets: [shell]", replies)
}

/// An agent that reads `notes`, or writes its message there.
fn note_taking() -> Sandbox {
    let read = json!({ "tool": "read_file", "args": { "path": "notes" } });
    let write = json!({ "tool": "write_file", "args": { "path": "notes", "content": "$input" } });
    let replies = json!([
        { "input": "READ", "turn": 1, "calls": [read] },
        { "turn": 1, "calls": [write] },
        { "text": "$result" },
    ]);
    Sandbox::scripted("tools: [read_file, write_file]", replies).file("notes", "first")
}

#[test]
fn the_model_never_sees_the_dropped_turns_with_or_without_a_journal() {
    for flags in [&[][..], &["--no-journal"]] {
        let server = parrot();
        let sandbox = Sandbox::served("", &server);
        let lines = "a\nb\nc\n/rewind\n3\nd\n/rewind 3\n/rewind 2\ne\n/rewind 1\nf\ng\n";
        let chat = chat(&sandbox, NEW, flags, lines).exits(0);
        assert_eq!(heard(&chat), ["a", "a+b", "a+b+c", "a+b+d", "a+e", "f", "f+g"]);
        chat.says("  1  a\n  2  b\n  3  c\n").says("Back to before message 3: d");
        assert_eq!(sandbox.stored_runs().len(), if flags.is_empty() { 7 } else { 0 });
    }
}

#[test]
fn a_resumed_chat_goes_back_into_its_earlier_turns_and_past_a_compaction() {
    let server = parrot();
    let sandbox = Sandbox::served("", &server);
    chat(&sandbox, NEW, &[], "a\nb\n/compact\nc\n").exits(0);
    let second = chat(&sandbox, LAST, &[], "d\n/rewind\n3\ne\n/rewind 2\nf\n").exits(0);
    let said = heard(&second);
    assert!(said[1].contains("GIST") && said[1].ends_with("+e") && !said[1].contains("+c"));
    assert_eq!(said[2], "a+f");
    second.says("  1  a\n  2  b\n  3  c\n  4  d\n");
    assert_eq!(heard(&chat(&sandbox, LAST, &[], "g\n").exits(0)), ["a+f+g"]);
    let unstored = chat(&sandbox, LAST, &["--no-journal"], "h\ni\n/rewind 5\nj\n/rewind 2\nk\n");
    assert_eq!(heard(&unstored.exits(0))[2..], ["a+f+g+h+j", "a+k"]);
}

#[test]
fn a_chat_goes_back_to_after_a_stopped_turn_and_offers_the_message_for_editing() {
    let server = parrot();
    let sandbox = Sandbox::served("", &server);
    let mut terminal = Terminal::start(&sandbox.command(NEW), 70, 100);
    exchange(&mut terminal, "hang\r", "Pondering");
    terminal.press("\x03");
    terminal.wait_for("CANCELLED");
    exchange(&mut terminal, "two\r", "heard hang+two.");
    let at_prompt = |terminal: &Terminal, prompt: &str| {
        terminal.wait_until(|rows| rows.last().is_some_and(|row| row == prompt));
    };
    exchange(&mut terminal, "/rewind\r", "which message?");
    at_prompt(&terminal, "?");
    terminal.press("\x03");
    terminal.wait_for("Nothing is rewound.");
    exchange(&mut terminal, "/rewind\r", "which message?");
    at_prompt(&terminal, "?");
    terminal.press("2\r");
    at_prompt(&terminal, "> two");
    terminal.press(" more\r");
    terminal.wait_for("heard hang+two more.");
    exchange(&mut terminal, "\x04", "to go on");
    assert_eq!(terminal.finish(), 0);
    assert!(!sandbox.read("../home/chat-history").unwrap().lines().any(|line| line == "2"));

    let again = chat(&sandbox, LAST, &[], "three\n/rewind 2\n/continue\n").exits(0);
    assert_eq!(heard(&again), ["hang+two more+three"]);
    again.says("nothing to continue").says("--chat, and then /rewind 2");
}

#[test]
fn a_call_that_was_given_up_is_not_made_after_a_rewind() {
    let sandbox = commanding();
    chat(&sandbox, NEW, &[], "touch out\ntalk\n").exits(4);
    let again = chat(&sandbox, LAST, &["--approve-all"], "/rewind 2\ntalk again\n").exits(0);
    assert!(again.stdout.contains("talk again"));
    // A compaction has no input either, and must not pass for a resume.
    chat(&sandbox, LAST, &["--approve-all"], "/rewind 2\n/compact\n").exits(0);
    assert!(
        chat(&sandbox, LAST, &["--approve-all"], "talk on\n").exits(0).stdout.contains("talk on")
    );
    assert_eq!(sandbox.read("out"), None);
}

#[test]
fn the_files_go_back_newest_first_but_not_one_that_has_changed_since() {
    let sandbox = commanding();
    let lines = "echo 1 >> log\necho 2 >> log; echo 2 > other\n";
    chat(&sandbox, NEW, &["--approve-all"], lines).exits(0);
    // The third message has two runs, since it stops for an approval.
    chat(&sandbox, LAST, &[], "echo 3 >> log\n").exits(4);
    chat(&sandbox, LAST, &["--approve-all"], "/continue\n").exits(0);
    sandbox.write("other", "mine");
    let rewound = chat(&sandbox, LAST, &[], "/rewind 2\ny\n/redo\ntalk\n").exits(0);
    assert_eq!(sandbox.read("log").unwrap(), "1\n");
    assert_eq!(sandbox.read("other").unwrap(), "mine");
    assert_eq!(rewound.stdout, "talk\n", "the model is to hear of no undo");
    rewound
        .says("cannot take back: shell (2 calls)")
        .says("have changed:\n  log\n  other\n")
        .says("left alone, since it has changed since: other")
        .says("nothing to redo");
    chat(&sandbox, LAST, &[], "/undo\n").exits(0);
    assert_eq!(sandbox.read("log"), None);
}

#[test]
fn kept_files_can_be_put_back_later_and_undone_ones_are_not_asked_about() {
    let begin = "echo 1 >> log\necho 2 >> log\necho 3 >> log\n";
    for (lines, left) in [
        ("/rewind 3\nn\n", "1\n2\n3\n"),
        ("/rewind 3\nn\n/undo\n", "1\n2\n"),
        ("/rewind 3\ny\n/undo\n", "1\n"),
        ("/rewind 3\nn\necho 4 >> log\n/rewind 2\ny\n", "1\n"),
        ("/undo\n/rewind 3\necho 4 >> log\n", "1\n2\n4\n"),
    ] {
        let sandbox = commanding();
        chat(&sandbox, NEW, &["--approve-all"], &format!("{begin}{lines}")).exits(0);
        assert_eq!(sandbox.read("log").unwrap(), left, "{lines}");
    }
}

#[test]
fn a_kept_change_that_the_model_has_forgotten_is_not_overwritten() {
    let sandbox = note_taking();
    let kept = chat(&sandbox, NEW, &["--approve-all"], "READ\nsecond\n/rewind 2\nn\nthird\n");
    assert!(kept.stdout.contains("changed since you last saw it"), "{}", kept.stdout);
    assert!(!kept.stderr.contains("cannot take back"));
    assert_eq!(sandbox.read("notes").unwrap(), "second");

    let sandbox = note_taking();
    chat(&sandbox, NEW, &["--approve-all"], "READ\nsecond\n/rewind 2\ny\nthird\n").exits(0);
    assert_eq!(sandbox.read("notes").unwrap(), "third");
}

#[test]
fn without_a_journal_the_files_are_named_and_stay() {
    let sandbox = note_taking();
    chat(&sandbox, NEW, &["--approve-all", "--no-journal"], "second\n/rewind 1\n")
        .exits(0)
        .says("no record of how they were:")
        .says("notes\nBack to before message 1");
    assert_eq!(sandbox.read("notes").unwrap(), "second");
}

#[test]
fn a_wrong_answer_or_none_changes_nothing() {
    let sandbox = note_taking();
    let lines = "/rewind\nsecond\n/rewind 0\n/rewind 2\n/rewind x\n/rewind\n\n/rewind 1\nmaybe\n/rewind 1\n";
    let chat = chat(&sandbox, NEW, &["--approve-all"], lines)
        .exits(2)
        .says("There is nothing to rewind.")
        .says("no message 0")
        .says("no message 2; choose one from 1 to 1")
        .says("`x` is not the number of a message")
        .says("`maybe` is neither y nor n");
    assert_eq!(chat.stderr.matches("Nothing is rewound.").count(), 2);
    assert!(!chat.stderr.contains("Back to"));
    assert_eq!(sandbox.read("notes").unwrap(), "second");
}

#[test]
fn leaving_straight_after_a_rewind_says_how_to_get_back_there() {
    let server = parrot();
    let sandbox = Sandbox::served("", &server);
    let left = chat(&sandbox, NEW, &[], "a\nb\nc\n/rewind 3\n/rewind 2\n")
        .exits(0)
        .says("`llm-do resume last` still has the dropped turns");
    let (_, command) = left.stderr.trim_end().rsplit_once("to go on: llm-do ").unwrap();
    let command: Vec<_> = command.split(' ').collect();
    assert_eq!(heard(&chat(&sandbox, &command, &[], "d\n").exits(0)), ["a+d"]);
}

#[test]
fn a_deny_rule_of_a_resumed_chat_holds_after_going_back_to_its_first_message() {
    let sandbox = commanding();
    chat(&sandbox, NEW, &["--deny", "shell(touch *)"], "talk\n").exits(0);
    chat(&sandbox, LAST, &["--approve-all"], "/rewind 1\ntouch out\necho ran > log\n").exits(0);
    assert_eq!((sandbox.read("out"), sandbox.read("log")), (None, Some("ran\n".into())));
}
