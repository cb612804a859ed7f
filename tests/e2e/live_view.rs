//! What the rich display shows of a run, and what plain says of one that takes long.

use llm_do_tests::{
    chat,
    process::{Running, Signal},
    sandbox::{Sandbox, repository},
    server::Response,
    terminal::Terminal,
};
use serde_json::{Value, json};
use vt100::Color;

const FOR_EVER_MS: u64 = 600_000;
const WAIT: &str =
    "for i in $(seq 4000); do [ -e go -o ! -e main.agent ] && break; sleep 0.05; done";

fn call(tool: &str, args: Value) -> Value {
    json!({ "tool": tool, "args": args })
}

/// The row with its spinner and its time taken out.
fn still(row: &str) -> String {
    let row =
        row.replace(|letter| ('⠀'..='⣿').contains(&letter), "*").replace(['◇', '◈', '◆'], "o");
    let is_time = |part: &&str| {
        part.starts_with(|first: char| first.is_ascii_digit())
            && part.ends_with('s')
            && !part.contains(' ')
    };
    row.split(" · ").filter(|part| !is_time(part)).collect::<Vec<_>>().join(" · ")
}

fn colour_of(terminal: &Terminal, text: &str) -> Color {
    let screen = terminal.screen();
    let (row, line) = (0..)
        .zip(screen.rows(0, screen.size().1.get()))
        .find(|(_, line)| line.contains(text))
        .unwrap();
    screen.cell(row, line[..line.find(text).unwrap()].chars().count() as u16).unwrap().fgcolor()
}

#[test]
fn the_tree_shows_who_works_on_what_at_every_width_and_across_a_resize() {
    let command = format!("seq 6; {WAIT}");
    let usage = json!({ "input_tokens": 9300, "output_tokens": 20, "cost_usd": 0.05 });
    let replies = json!([
        { "agent": "main", "turn": 1, "usage": usage, "calls": [call("work", json!({ "input": "日本語🙂" })), call("idle", json!({ "input": "B" }))] },
        { "agent": "work", "turn": 1, "calls": [call("shell", json!({ "command": command, "timeout": 300 }))] },
        { "agent": "idle", "delay_ms": FOR_EVER_MS },
        { "text": "Done" },
    ]);
    for (columns, resized) in [(40, 200), (80, 40), (200, 80)] {
        let sandbox =
            Sandbox::scripted("toolsets: [work, idle]\ncontext_window: 10000", replies.clone());
        let sandbox = sandbox.agent("work", "toolsets: [shell]").agent("idle", "");
        let mut terminal = Terminal::start(
            &sandbox.run_command(&["--approve-all", "-m", "script:../script.json"]),
            30,
            columns,
        );
        for columns in [columns, resized] {
            terminal.resize(30, columns);
            let rows = terminal.wait_until(|rows| {
                rows.len() == 10
                    && rows[6].ends_with('6')
                    && rows[2].chars().count() + 2 > usize::from(columns).min(90)
            });
            let rows: Vec<_> = rows.iter().map(|row| still(row)).collect();
            assert!(rows[0].starts_with("* main · 9300 in · 20 out"), "{rows:#?}");
            assert!(rows[2].starts_with("│ └ * shell seq 6; for i"), "{rows:#?}");
            assert_eq!(
                [&rows[1], &rows[3], &rows[7]],
                ["├ * work 日本語🙂", "│     3", "└ * idle B"]
            );
            assert!(rows[8].starts_with("  └ o waiting for script:"), "{rows:#?}");
            assert_eq!(rows[9], "RUNNING · tool=shell · step=3 · ctx=6%");
        }
        assert_eq!(
            (colour_of(&terminal, "ctx="), colour_of(&terminal, "RUNNING")),
            (Color::Idx(1), Color::Default)
        );

        sandbox.write("go", "");
        terminal.wait_for("✓ work");
        terminal.press("\x03");
        assert_eq!(terminal.finish(), 130);
        let rows = terminal.rows();
        assert!(
            rows[0].starts_with("  ✓ [work] shell seq")
                && rows[1].starts_with("✓ work 日本語🙂 · "),
            "{rows:#?}"
        );
        assert!(
            rows[2].starts_with("⋯ idle B") && rows[3].starts_with("last: idle · err"),
            "{rows:#?}"
        );
        assert!(rows[6].starts_with("main ") && rows[6].ends_with("$0.0500"), "{rows:#?}");
        let id = sandbox.stored_runs()[0]["run_id"].as_str().unwrap()[..8].to_owned();
        assert_eq!(rows[9], format!("to go on: llm-do resume {id}"));
        assert!(
            rows[10].starts_with("CANCELLED") && rows[10..].concat().contains("3 steps"),
            "{rows:#?}"
        );
        assert!(!terminal.screen().bracketed_paste() && terminal.modes().contains("ICANON"));
    }
}

#[test]
fn a_retry_counts_down_and_a_tools_progress_is_a_bar() {
    let busy =
        Response::json(429, json!({ "error": { "message": "Busy" } })).header("retry-after", "50");
    let server = chat::replying([busy]);
    let sandbox = Sandbox::served("", &server);
    let terminal = Terminal::start(&sandbox.run_command(&[]), 24, 80);
    let countdown =
        |rows: &[String]| rows.iter().find(|row| row.starts_with("└ ↻ retry 1 in ")).cloned();
    let first = countdown(&terminal.wait_until(|rows| countdown(rows).is_some()));
    terminal.wait_until(|rows| countdown(rows).is_some_and(|row| Some(row) != first));

    let long =
        call("everything__trigger-long-running-operation", json!({ "duration": 8, "steps": 4 }));
    let sandbox = Sandbox::scripted("toolsets: [everything]", json!([{ "calls": [long] }]));
    let sandbox = sandbox.project(json!({ "mcp_servers": { "everything": { "command": "node", "args": [crate::mcp::reference_server()] } } }));
    let mut terminal = Terminal::start(&sandbox.run_command(&["--approve-all"]), 24, 100);
    terminal.wait_for("25% ████░░░░░░░░░░░░");
    terminal.press("\x03");
    assert_eq!(terminal.finish(), 130);
}

#[test]
fn a_thousand_steps_fold_and_still_yield_to_ctrl_c() {
    let calls =
        json!([{ "tool": "idle", "args": { "input": "$item" }, "each": vec!["task"; 1000] }]);
    let replies = json!([{ "agent": "main", "calls": calls }, { "delay_ms": FOR_EVER_MS }]);
    let sandbox = Sandbox::scripted("toolsets: [idle]", replies).agent("idle", "");
    // All may send a request, since on a busy machine the first agent need not be the first to try.
    let mut terminal =
        Terminal::start(&sandbox.run_command(&["--max-concurrency", "1000"]), 20, 80);
    // A frame can come after the steps have opened and before their agents have begun.
    terminal.wait_until(|rows| {
        rows.len() == 18
            && rows[16].ends_with("+985 more")
            && still(&rows[1]).starts_with("├ * idle task · o waiting for ")
    });
    terminal.press("\x03");
    assert_eq!(terminal.finish(), 130);
    terminal.wait_for("⋯ and 995 more unfinished steps");
}

#[test]
fn a_long_answer_is_rendered_as_it_streams_and_is_there_once() {
    let parts: Vec<_> = (1..=20)
        .map(|number| {
            format!(
                "## Part {number}\n\n- a **bold** `x{number}`\n\n```\nlet y{number} = *a;\n```\n\n"
            )
        })
        .collect();
    let reply = parts
        .iter()
        .fold(Response::stream(), |reply, part| reply.event(chat::content(part)).pause_ms(40));
    let server =
        chat::replying([reply.event(chat::content("| k | v |\n|-|-|\n| END | 1 |")).done()]);
    let sandbox = Sandbox::served("", &server);
    for redirect in ["", "| cat", "> raw"] {
        let mut terminal =
            Terminal::start(&sandbox.in_shell(&format!("run main.agent Go {redirect}")), 12, 60);
        assert_eq!(terminal.finish(), 0);
        let all = terminal.rows_with_scrollback().join("\n");
        for number in 1..=20 {
            assert_eq!(
                all.matches(&format!("let y{number} = *a;")).count(),
                usize::from(redirect != "> raw"),
                "{all}"
            );
        }
        assert_eq!(
            all.starts_with("Part 1\n• a bold x1\n  let y1 = *a;\n") && all.contains("END │ 1"),
            redirect.is_empty(),
            "{all}"
        );
    }
    assert_eq!(sandbox.read("raw").unwrap(), parts.concat() + "| k | v |\n|-|-|\n| END | 1 |\n");
}

#[test]
fn blank_lines_of_code_leave_no_old_frame_without_colour() {
    let reply = (1..=14).fold(Response::stream().event(chat::content("```\n")), |reply, number| {
        reply.event(chat::content(&format!("def f{number}():\n    pass\n\n\n"))).pause_ms(120)
    });
    let server = chat::replying([reply.event(chat::content("```")).done()]);
    let sandbox = Sandbox::served("", &server).env("NO_COLOR", "1");
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 24, 80);
    assert_eq!(terminal.finish(), 0);
    let all = terminal.rows_with_scrollback().join("\n");
    assert_eq!((all.matches("def f").count(), all.matches("RUNNING").count()), (14, 0), "{all}");
    // The tall screen of the scrollback would hide a frame that outgrew the real one.
    let output = terminal.output();
    let climbs =
        output.split("\r\x1b[").filter_map(|rest| rest.split_once('A')?.0.parse::<u16>().ok());
    assert!(climbs.max().is_some_and(|rows| rows < 24));
}

#[test]
fn reasoning_is_folded_unless_it_is_asked_for() {
    let reply = json!({ "reasoning": "Let me mull it over", "text": "Yes", "word_delay_ms": 150 });
    let sandbox = Sandbox::scripted("", json!([reply]));
    for (flags, kept) in [(&[][..], false), (&["-v"], true)] {
        let mut terminal = Terminal::start(&sandbox.run_command(flags), 24, 100);
        assert_eq!(terminal.finish(), 0);
        assert!(terminal.output().contains("thinking with"));
        assert_eq!(
            (
                terminal.rows()[0] == "Let me mull it over",
                terminal.screen().cell(0, 0).unwrap().dim()
            ),
            (kept, kept)
        );
    }
}

#[test]
fn a_locale_without_utf8_gets_only_ascii() {
    let example = repository().join("examples/release");
    let sandbox = Sandbox::default().env("LANG", "en_US.ISO-8859-1");
    let command = sandbox.command(&["run", example.to_str().unwrap(), "-m", "script:offline.yaml"]);
    let mut terminal = Terminal::start(&command, 40, 50);
    assert_eq!(terminal.finish(), 0);
    assert!(terminal.output().is_ascii() && terminal.output().contains("test export ... ok"));
    terminal.wait_for("Notes | One gap");
}

#[test]
fn plain_says_whose_each_line_is_and_that_a_long_step_is_still_running() {
    let command = json!({ "command": format!("echo compiling; {WAIT}"), "timeout": 300 });
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [call("work", json!({ "input": "Build" }))] },
        { "turn": 1, "calls": [call("shell", command)] },
        { "text": "Two\nlines" },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [work]", replies).agent("work", "toolsets: [shell]");
    let running = Running::start(&mut sandbox.run_command(&["--approve-all", "-vv"]));
    running.wait_for("[main] still running: work Build · 30.0s").wait_for(" · 30.0s · compiling");
    sandbox.write("go", "");
    let log = running.finish().exits(0).stderr;
    let story = log.split_once("Agent ").unwrap().0;
    assert!(
        story.lines().all(|line| ["[main] ", "[work] ", "RUNNING", "last: "]
            .iter()
            .any(|start| line.starts_with(start))),
        "{log}"
    );
    assert!(story.contains("[work] Two\n[work] lines\n"), "{log}");
}

#[test]
fn a_run_that_lacks_an_approval_ends_in_the_command_that_resumes_it() {
    let write = call("write_file", json!({ "path": "it's", "content": "x" }));
    let sandbox = Sandbox::scripted(
        "tools: [write_file]",
        json!([{ "turn": 1, "calls": [write] }, { "text": "Done" }]),
    );
    assert!(!sandbox.run(&["--no-journal"]).exits(4).stderr.contains("resume"));
    let log = sandbox.run(&[]).exits(4).stderr;
    let command = log.lines().find_map(|line| line.strip_prefix("to go on: llm-do ")).unwrap();
    let resumed = Running::start(&mut sandbox.in_shell(command));
    assert_eq!(
        (resumed.finish().exits(0).stdout.as_str(), sandbox.read("it's").unwrap().as_str()),
        ("Done\n", "x")
    );
}

#[test]
fn a_process_that_is_stopped_or_killed_leaves_the_cursor_visible() {
    let sandbox = Sandbox::scripted("", json!([{ "delay_ms": FOR_EVER_MS }]));
    let terminal = Terminal::start(&sandbox.run_command(&[]), 24, 80);
    terminal.wait_for("waiting for");
    for signal in [Signal::STOP, Signal::CONT, Signal::KILL] {
        terminal.signal(signal);
        assert!(!terminal.screen().hide_cursor());
    }
}
