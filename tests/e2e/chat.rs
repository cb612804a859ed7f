//! `--chat`.

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually, wait_until_gone},
    sandbox::Sandbox,
    server::{Response, Server},
    terminal::Terminal,
};
use serde_json::json;

/// Answers with all that the user has said, and never finishes an answer to "hang".
pub fn parrot() -> Server {
    chat::server(|request| {
        let users = request.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "user");
        let said: Vec<_> =
            users.map(|message| message["content"].as_str().unwrap().replace('\n', "~")).collect();
        match said.last().unwrap().as_str() {
            "hang" => Response::stream().event(chat::content("Pondering")).hang(),
            last if last.contains("The record:") => chat::text("GIST"),
            _ => chat::text(&format!(
                "{} heard {}.",
                request.body["model"].as_str().unwrap(),
                said.join("+")
            )),
        }
    })
}

/// Types once the editor waits, and then waits for `reply`.
#[track_caller]
pub fn exchange(terminal: &mut Terminal, keys: &str, reply: &str) {
    terminal.wait_until(|rows| rows.last().is_some_and(|row| row == ">"));
    terminal.press(keys);
    terminal.wait_for(reply);
}

#[test]
fn a_chat_survives_ctrl_c_and_can_be_picked_up_again() {
    let server = parrot();
    let sandbox = Sandbox::served("", &server);
    let mut terminal = Terminal::start(&sandbox.command(&["run", "main.agent", "--chat"]), 70, 100);
    exchange(&mut terminal, "one\r", "mock heard one.");
    exchange(&mut terminal, "hang\r", "Pondering");
    terminal.press("\x03");
    terminal.wait_for("CANCELLED");
    exchange(&mut terminal, "never sent\x03", "> never sent");
    exchange(&mut terminal, "a\\\rb\x1b\rc\r", "heard one+hang+a~b~c.");
    // A paste is one message, whatever is in it, and waits for Enter.
    exchange(&mut terminal, "\x1b[200~/exit\rrest\r\x1b[201~", "rest");
    assert_eq!(server.requests().len(), 3);
    terminal.press("\r");
    terminal.wait_for("+/exit~rest.");
    exchange(&mut terminal, "\x04", "to go on: llm-do resume ");
    assert_eq!(terminal.finish(), 0);
    assert!(
        !terminal.screen().hide_cursor()
            && !terminal.screen().bracketed_paste()
            && terminal.modes().contains("ICANON")
    );

    let mut terminal = Terminal::start(&sandbox.command(&["resume", "last", "--chat"]), 70, 100);
    exchange(&mut terminal, "\x12on\r", "~rest+one.");
    exchange(&mut terminal, "/co\ts\t\r", "Model time");
    assert!(
        terminal.rows().iter().any(|row| row.starts_with("main") && row.contains(" 40 ")),
        "{:#?}",
        terminal.rows()
    );
    terminal.wait_until(|rows| rows.last().is_some_and(|row| row == ">"));
    terminal.signal(Signal::TERM);
    assert_eq!(terminal.finish(), 143);
    assert!(!terminal.screen().bracketed_paste() && terminal.modes().contains("ICANON"));
}

#[test]
fn a_paste_is_sent_as_it_is_and_waits_for_enter_even_if_it_came_during_a_turn() {
    let server = parrot();
    let sandbox = Sandbox::served("", &server);
    let mut terminal = Terminal::start(&sandbox.command(&["run", "main.agent", "--chat"]), 70, 100);
    exchange(&mut terminal, "\x1b[200~run \\\r -it\x1b[201~\r", "heard run");
    assert_eq!(
        server.requests()[0].body["messages"].as_array().unwrap().last().unwrap()["content"],
        "run \\\n -it"
    );
    exchange(&mut terminal, "hang\r", "Pondering");
    terminal.press("one\rtwo\rthree");
    eventually(|| terminal.output().contains("three").then_some(())).unwrap();
    terminal.signal(Signal::INT);
    terminal.wait_until(|rows| rows.ends_with(&["> one", "two", "three"].map(String::from)));
    assert_eq!(server.requests().len(), 2);
    terminal.press("\r");
    terminal.wait_for("+hang+one~two~three.");
}

#[test]
fn the_commands_do_what_help_says() {
    let server = parrot();
    let sandbox = Sandbox::served("", &server).file("my notes", "milk");
    let lines = "/help\n/model nowhere:x\n/model\n/model openai-chat:other\ntwo\n/compact\nthree\n/clear\n\
                 /attach missing\n/attach my\\ notes\nfour\n/nonsense\n/etc/hosts?\n/exit\nnever\n";
    let chat = Running::piping(&mut sandbox.run_command(&["--chat"]), lines).exits(2);
    let answers: Vec<_> = chat.stdout.lines().collect();
    assert_eq!(answers[..3], ["mock heard Go.", "other heard Go+two.", "GIST"]);
    assert!(
        answers[3].contains("GIST")
            && answers[3].ends_with("+three.")
            && !answers[3].contains("two")
    );
    assert_eq!(answers[4], "other heard four~~<attachment name=\"my notes\">~milk~</attachment>.");
    assert!(answers.len() == 6 && answers[5].ends_with("+/etc/hosts?."));
    chat.says("/attach FILE")
        .says("The model is openai-chat:mock.")
        .says("no command /nonsense")
        .says("no file `missing`");
}

#[test]
fn a_stopped_turn_can_be_finished_and_each_turn_has_its_before_steps() {
    let write = json!({ "tool": "write_file", "args": { "path": "out", "content": "x" } });
    let replies = json!([{ "input": "WRITE", "turn": 1, "calls": [write] }, { "text": "$input" }]);
    let sandbox = Sandbox::scripted(
        "tools: [write_file]\nbefore: [{tool: read_file, args: {path: $input}}]",
        replies,
    );
    let sandbox = sandbox.file("a", "APPLES").file("b", "WRITE");
    let first =
        Running::piping(&mut sandbox.command(&["run", "main.agent", "--chat"]), "a\nb\n").exits(4);
    assert!(first.stdout.contains("APPLES"));
    let mut again = sandbox.command(&["resume", "last", "--chat", "--allow", "write_file"]);
    Running::piping(&mut again, "/continue\n/continue\n")
        .exits(0)
        .says("unfinished")
        .says("nothing to continue");
    assert_eq!(sandbox.read("out").unwrap(), "x");
}

#[test]
fn an_mcp_server_lasts_the_whole_chat_and_no_longer() {
    let echo = json!({ "tool": "everything__echo", "args": { "message": "$input" } });
    let replies = json!([{ "turn": 1, "calls": [echo] }, { "text": "$result" }]);
    let words =
        json!(["-c", "echo $$ >> starts; exec node \"$0\"", crate::mcp::reference_server()]);
    let sandbox = Sandbox::scripted("toolsets: [everything]", replies);
    let sandbox = sandbox
        .project(json!({ "mcp_servers": { "everything": { "command": "sh", "args": words } } }));
    let chat = Running::piping(
        &mut sandbox.run_command(&["--chat", "--approve-all", "--no-journal"]),
        "two\nthree\n",
    );
    assert_eq!(chat.exits(0).stdout, "Echo: Go\nEcho: two\nEcho: three\n");
    let starts = sandbox.read("starts").unwrap();
    assert_eq!(starts.lines().count(), 1);
    wait_until_gone(&starts);
}
