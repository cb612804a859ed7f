//! Messages that are sent during a run, and keys that are pressed during one.

use std::{io::Write, process::Stdio};

use llm_do_tests::{
    chat,
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::Sandbox,
    server::{Request, Response, Server},
    terminal::Terminal,
};
use serde_json::json;

const TOOLSETS: &str = "toolsets: [shell_sandboxed]";

/// Its first reply runs a command that waits for the file `go`.
fn waiting_model() -> Server {
    let command =
        "echo waiting; for i in $(seq 4000); do [ -e go ] && break; sleep .05; done; echo FINISHED";
    chat::replying([
        chat::calls(&[("shell", json!({ "command": command }))]),
        chat::text("All done"),
    ])
}

fn last_said(request: &Request) -> &str {
    request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

fn steered(sandbox: &Sandbox, after: &str) -> Running {
    let mut command = sandbox.run_command(&["--display", "json", "--control", "stdin"]);
    let mut running = Running::start(command.stdin(Stdio::piped()));
    let mut stdin = running.take_stdin();
    running.wait_for(after);
    writeln!(stdin, "{}", json!({ "method": "run.steer", "params": { "content": "Use tabs" } }))
        .unwrap();
    running.wait_for("Use tabs");
    running
}

#[test]
fn a_message_reaches_the_next_request_without_stopping_the_tools_and_replays() {
    let server = waiting_model();
    let sandbox = Sandbox::served(TOOLSETS, &server);
    let running = steered(&sandbox, "tool_progress");
    sandbox.write("go", "");
    let run = JsonRun::checked(running.finish()).exits(0);
    let request = &server.requests()[1];
    assert!(
        last_said(request) == "Use tabs"
            && request.body.to_string().contains("FINISHED\\n[exit code 0]")
    );
    assert_eq!(run.events("steer_delivered").len(), 1);
    let replay = sandbox.llm_do(&["runs", "replay", "last", "--display", "json"]).exits(0);
    assert_eq!(replay.stdout, run.process.stdout);
    sandbox.resume("last", &["And then?"]).exits(0);
    assert_eq!(server.requests()[2].body.to_string().matches("Use tabs").count(), 1);
}

#[test]
fn a_message_that_was_waiting_when_the_run_stopped_is_sent_on_resume() {
    let server = chat::replying([
        Response::stream().event(chat::content("Hm")).hang(),
        chat::text("Tabs it is"),
    ]);
    let sandbox = Sandbox::served("", &server);
    let running = steered(&sandbox, "Hm");
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert_eq!(sandbox.resume("last", &[]).exits(0).answer(), "Tabs it is");
    assert!(last_said(server.requests().last().unwrap()).ends_with("Use tabs"));
}

#[test]
fn a_typed_line_steers_with_its_file_and_other_keys_leave_no_debris() {
    let server = waiting_model();
    let sandbox = Sandbox::served(TOOLSETS, &server).file("style.md", "TABS ONLY");
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 100);
    let modes = terminal.modes();
    terminal.wait_for("RUNNING");
    terminal.press("\r\r\x1b[A\x1b[5~See @style.mx\x7fd");
    terminal.wait_for("See @style.md");
    terminal.press("\r");
    terminal.wait_for("waits");
    sandbox.write("go", "");
    assert_eq!(terminal.finish(), 0);
    let said = server.requests().last().map(|request| last_said(request).to_owned()).unwrap();
    assert!(said.starts_with("See @style.md") && said.contains("TABS ONLY"), "{said}");
    let screen = terminal.rows_with_scrollback().join("\n");
    assert!(!screen.contains("RUNNING") && !screen.contains("^["), "{screen}");
    assert_eq!(terminal.modes(), modes);
}

#[test]
fn the_terminal_is_restored_however_a_run_is_ended() {
    let server = chat::replying([Response::stream().event(chat::content("Thinking")).hang()]);
    let sandbox = Sandbox::served("", &server);
    for signal in [None, Some(Signal::HUP), Some(Signal::QUIT)] {
        let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 100);
        terminal.wait_for("Thinking");
        terminal.wait_for("RUNNING");
        assert!(!terminal.modes().contains("ICANON"));
        match signal {
            Some(signal) => terminal.signal(signal),
            None => terminal.press("\x1b"),
        }
        terminal.finish();
        terminal.wait_for("CANCELLED");
        assert!(terminal.modes().contains("ICANON") && !terminal.screen().hide_cursor());
    }
}

#[test]
fn a_stopped_turn_keeps_the_text_that_was_shown_and_the_line_that_was_typed() {
    for stop in ["\x1b", "\x03"] {
        let partial = Response::stream().event(chat::content("First, tea. Second, milk")).hang();
        let server = chat::replying([partial, chat::text("Whole milk")]);
        let sandbox = Sandbox::served("", &server).file("notes/recipe.md", "STIR");
        let mut terminal = Terminal::start(&sandbox.run_command(&["--chat"]), 40, 100);
        terminal.wait_for("Second, milk");
        terminal.press("expand");
        terminal.wait_for("expand");
        terminal.press(stop);
        terminal.wait_for("CANCELLED");
        terminal.wait_until(|rows| rows.last().is_some_and(|row| row == "> expand"));
        terminal.press(" @notes/re\t");
        terminal.wait_for("@notes/recipe.md");
        terminal.press("\r");
        terminal.wait_for("Whole milk");
        let request = &server.requests()[1];
        assert!(
            request.body["messages"][2]["content"]
                .as_str()
                .unwrap()
                .starts_with("First, tea. Second, milk")
        );
        assert!(last_said(request).starts_with("expand") && last_said(request).contains("STIR"));
    }
}
