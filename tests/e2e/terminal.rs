//! The rich display on a pseudo-terminal.

use llm_do_tests::{chat, process::Signal, sandbox::Sandbox, server::Response, terminal::Terminal};
use serde_json::json;

const BEFORE: &str = "before: [{tool: read_file, args: {path: notes.md}}]";

#[test]
fn the_answer_streams_live_and_ends_up_on_the_screen_once() {
    let reply = Response::stream()
        .event(chat::content("Buy \x1b[2Jmilk"))
        .pause_ms(1500)
        .event(chat::content(" today."))
        .done();
    let server = chat::replying([reply]);
    let sandbox = Sandbox::served(BEFORE, &server).file("notes.md", "milk").env("CI", "");
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 80);
    assert_eq!(terminal.finish(), 0);
    let rows = terminal.rows();
    assert!(
        rows[0].starts_with("✓ read_file notes.md · ") && rows[0].ends_with("s → milk"),
        "{rows:#?}"
    );
    assert_eq!(rows[1], "Buy milk today.");
    assert!(
        rows.len() == 4
            && rows[2].starts_with("last: read_file · ok · ")
            && rows[3].starts_with("COMPLETED"),
        "{rows:#?}"
    );
    assert!(terminal.output().contains("Buy milk\r") && !terminal.output().contains("\x1b[2J"));
}

#[test]
fn every_way_out_leaves_a_clean_terminal() {
    let server = chat::replying([Response::stream().event(chat::content("Thinking")).hang()]);
    let sandbox = Sandbox::served(BEFORE, &server);
    for code in [130, 143] {
        let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 100);
        let modes = terminal.modes();
        terminal.wait_for("Thinking");
        let live = terminal.wait_for("RUNNING");
        assert!(
            live[3].contains("openai-chat:mock") && live[4].starts_with("last: read_file · err"),
            "{live:#?}"
        );
        if code == 130 {
            terminal.press("\x03")
        } else {
            terminal.signal(Signal::TERM)
        }
        assert_eq!(terminal.finish(), code);
        let (rows, screen) = (terminal.rows(), terminal.screen());
        assert!(
            rows.len() == 5
                && rows[0].starts_with("✗ read_file")
                && rows[1] == "Thinking"
                && rows[4].starts_with("CANCELLED"),
            "{rows:#?}"
        );
        assert_eq!(
            screen.cell(0, 0).unwrap().fgcolor(),
            vt100::Color::Idx(1),
            "an error stays, in red"
        );
        assert!(!screen.hide_cursor() && terminal.modes() == modes);
    }
}

#[test]
fn wide_text_in_a_small_window_that_shrinks_leaves_no_debris() {
    let wide = (0..8).fold(Response::stream(), |reply, _| {
        reply.event(chat::content(" 日本語日本🙂\n")).pause_ms(100)
    });
    let server = chat::replying([wide.event(chat::content("END")).hang()]);
    let sandbox = Sandbox::served("", &server);
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 6, 40);
    terminal.wait_for("日本");
    terminal.resize(6, 10);
    terminal.wait_for("END");
    terminal.signal(Signal::INT);
    assert_eq!(terminal.finish(), 130);
    let rows = terminal.rows_with_scrollback();
    let (reply, summary) = rows.split_at(rows.iter().position(|row| row == "END").unwrap() + 1);
    assert!(reply.concat().ends_with(&("日本語日本🙂".repeat(8) + "END")), "{rows:#?}");
    assert!(
        summary[0].starts_with("to go on") && !summary.concat().contains("RUNNING"),
        "{rows:#?}"
    );
}

#[test]
fn colour_and_redrawing_are_used_only_where_they_are_wanted() {
    let output = |name, value| {
        let sandbox =
            Sandbox::scripted(BEFORE, json!([{ "delay_ms": 500, "text": "Hi" }])).env(name, value);
        let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 80);
        assert_eq!(terminal.finish(), 0);
        (terminal.output().contains("\x1b[0m"), terminal.output().contains('\x1b'))
    };
    assert_eq!((output("NO_COLOR", ""), output("NO_COLOR", "1")), ((true, true), (false, true)));
    assert_eq!((output("TERM", "dumb"), output("CI", "true")), ((false, false), (false, false)));
}
