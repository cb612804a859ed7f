//! Ways in which a run is ended from outside.

use std::{fs::File, io::Read, process::Stdio};

use llm_do_tests::{
    chat,
    process::{Running, Signal},
    protocol::JsonRun,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::json;

use crate::calling;

fn stalling() -> Server {
    chat::replying([Response::stream().event(chat::content("Thinking")).hang()])
}

#[test]
fn a_signal_cancels_the_run_in_every_display() {
    let server = stalling();
    let sandbox = Sandbox::served("", &server);
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let interrupted = |flags: &[&str]| {
            let running = Running::start(&mut sandbox.run_command(flags));
            running.wait_for("Thinking").signal(signal);
            running.finish().exits(code)
        };
        assert_eq!(
            interrupted(&["-vv"])
                .says("Thinking\nto go on: llm-do resume ")
                .says("\nCANCELLED")
                .stdout,
            ""
        );
        let run = JsonRun::checked(interrupted(&["--display", "json"]));
        assert_eq!(run.each("agent_complete", "status"), json!(["cancelled"]));
    }
}

#[test]
fn a_closed_stdout_ends_a_silent_run_quietly() {
    let server = stalling();
    let sandbox = Sandbox::served("", &server);
    for display in ["json", "plain"] {
        let (reader, writer) = std::io::pipe().unwrap();
        let running = Running::start(sandbox.run_command(&["--display", display]).stdout(writer));
        if display == "json" {
            (&reader).read_exact(&mut [0; 10]).unwrap();
        }
        drop(reader);
        assert!(!running.finish().exits(141).stderr.contains("error"));
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Running::start(sandbox.command(&["schema", "events"]).stdout(writer))
            .finish()
            .exits(141)
            .stderr,
        ""
    );
}

#[test]
fn a_reader_that_never_reads_does_not_block_ctrl_c() {
    let flood =
        Response::stream().repeat(format!("data: {}\n\n", chat::content("word ")), 100_000).hang();
    let server = chat::replying([flood]);
    let sandbox = Sandbox::served("", &server);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let running = Running::start(sandbox.run_command(&["--display", "json"]).stdout(writer));
    reader.read_exact(&mut vec![0; 100_000]).unwrap();
    running.signal(Signal::INT);
    running.finish().exits(130);
}

#[test]
#[cfg(target_os = "linux")]
fn no_tool_runs_once_the_output_cannot_be_written() {
    let write = [("write_file", json!({ "path": "out.txt", "content": "Hi" }))];
    let sandbox = Sandbox::scripted("toolsets: [filesystem_project]", calling(&write));
    let mut command = sandbox.run_command(&["--display", "json", "--approve-all"]);
    Running::start(command.stdout(File::create("/dev/full").unwrap()))
        .finish()
        .exits(1)
        .says("cannot write the output");
    assert_eq!(sandbox.read("out.txt"), None);
}

#[test]
fn an_open_stdin_does_not_hang_a_run_that_has_a_prompt() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "$input" }]));
    let mut running = Running::start(sandbox.run_command(&[]).stdin(Stdio::piped()));
    let _held_open = running.take_stdin();
    assert_eq!(
        running.finish().exits(0).says("warning: nothing came on stdin in 3 s").stdout,
        "Go\n"
    );
}
