//! Cases that are conversations.

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually},
    sandbox::Sandbox,
    server::{Request, Response},
};
use serde_json::{Value, json};

use crate::eval::{report, with_cases};

/// Answers with all that the user has said so far.
fn recalling(request: &Request) -> Response {
    let messages = request.body["messages"].as_array().unwrap().iter();
    let said = messages.filter(|message| message["role"] == "user");
    chat::text(
        &said.map(|message| message["content"].as_str().unwrap()).collect::<Vec<_>>().join(" "),
    )
}

fn conversation(inputs: &[&str]) -> Value {
    let turns = (1..=inputs.len()).map(|count| {
        json!({ "input": inputs[count - 1], "expect": [{ "equals": inputs[..count].join(" ") }] })
    });
    json!({ "name": inputs.join(" "), "turns": turns.collect::<Value>() })
}

fn of_cases(cases: &[&[&str]]) -> Value {
    json!({ "cases": cases.iter().map(|inputs| conversation(inputs)).collect::<Value>() })
}

#[test]
fn each_turn_goes_on_from_its_own_trial() {
    let server = chat::server(recalling);
    let sandbox =
        with_cases(Sandbox::served("", &server), of_cases(&[&["a", "b", "c"], &["a", "x"]]));
    for more in [&[][..], &["--no-journal"]] {
        let all = report(&sandbox, &[&["--repeat", "2"], more].concat(), 0);
        let trial = &all["cases"][0]["trials"][1];
        assert_eq!(
            json!([
                trial["output"],
                trial["turns"],
                trial["usage"]["requests"],
                trial["conversation"][1]["output"]
            ]),
            json!(["a b c", 3, 3, "a b"])
        );
    }
    assert_eq!((server.requests().len(), sandbox.stored_runs().len()), (20, 10));
}

#[test]
fn a_turns_checks_see_that_turn_and_the_cases_see_all() {
    let replies = json!([
        { "agent": "llm-do-judge", "input": "earlier_turns", "text": r#"{"reason": "I saw it all.", "pass": true}"# },
        { "turn": 1, "input": "read", "calls": [{ "tool": "read_file", "args": { "path": "main.agent" } }] },
        { "text": "Done" },
    ]);
    let case = json!({
        "data": "rows.csv",
        "turns": [
            { "input": "{{first}}", "expect": [{ "calls": "read_file" }, { "equals": "No" }] },
            { "input": "Thanks", "expect": [{ "not": { "calls": "read_file" } }, { "judge": "Is polite" }] },
        ],
        "expect": [{ "calls": { "tool": "read_file", "times": 1 } }, { "max_turns": 2 }],
    });
    let sandbox =
        Sandbox::scripted("tools: [read_file]", replies).file("evals/rows.csv", "first\nread\n");
    let sandbox = with_cases(sandbox, json!({ "cases": [case] }));
    let all = report(&sandbox, &[], 5);
    let checks = all["cases"][0]["trials"][0]["checks"].as_array().unwrap().iter();
    assert_eq!(
        checks.map(|check| json!([check["turn"], check["status"]])).collect::<Value>(),
        json!([
            [1, "passed"],
            [1, "failed"],
            [2, "passed"],
            [2, "passed"],
            [null, "passed"],
            [null, "failed"]
        ])
    );
    let text = sandbox.llm_do(&["eval", "main.agent"]).exits(5).stdout;
    assert!(
        text.contains("expected  in turn 1, equals \"No\"") && text.contains("turn      2: Thanks"),
        "{text}"
    );
}

#[test]
fn a_conversation_that_was_killed_repeats_no_turn_and_no_check() {
    let server = chat::server(|request| match request.number {
        2 => Response::stream().hang(),
        _ => recalling(request),
    });
    let mut case = conversation(&["a", "b", "c"]);
    case["turns"][0]["expect"] = json!([{ "command": "echo checked >> checks" }]);
    let sandbox = with_cases(Sandbox::served("", &server), json!({ "cases": [case] }));
    let running = Running::start(&mut sandbox.command(&["eval", "main.agent"]));
    eventually(|| (server.requests().len() == 3).then_some(())).unwrap();
    running.signal(Signal::KILL);
    running.finish();
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    let all = report(&sandbox, &["--resume"], 0);
    assert_eq!(
        (&all["cases"][0]["trials"][0]["output"], server.requests().len()),
        (&json!("a b c"), 4)
    );
    assert_eq!(sandbox.read("checks").unwrap(), "checked\n");
}

#[test]
fn an_error_ends_a_conversation_until_a_resume_tries_that_turn_again() {
    let server = chat::server(|request| match request.number {
        1 => Response::error(400, "Not now"),
        _ => recalling(request),
    });
    let turns = ["a", "b", "c"].into_iter().zip(["a", "a b", "a b c"]);
    let turns: Value = turns
        .map(|(input, label)| json!({ "input": input, "expect": [{ "label": label }] }))
        .collect();
    let sandbox =
        with_cases(Sandbox::served("", &server), json!({ "cases": [{ "turns": turns }] }));
    let accuracy = |all: Value| all["models"][0]["metrics"]["accuracy"].clone();
    assert_eq!(
        (accuracy(report(&sandbox, &[], 1)), server.requests().len()),
        (json!(1.0 / 3.0), 2)
    );
    assert_eq!(
        (accuracy(report(&sandbox, &["--resume"], 0)), server.requests().len()),
        (json!(1.0), 4)
    );
}

#[test]
fn a_conversation_reuses_its_turns_up_to_the_first_that_has_changed() {
    let server = chat::server(recalling);
    let sandbox =
        with_cases(Sandbox::served("", &server), of_cases(&[&["a", "b", "c"], &["a", "x"]]));
    let first = report(&sandbox, &[], 0);
    let same = report(&sandbox, &["--reuse", "last", "--baseline", "last"], 0);
    assert_eq!((&same["reuse"]["whole"], server.requests().len()), (&json!(2), 5));
    assert_eq!(same["baseline"]["comparisons"][0]["identical"], 2);
    assert_eq!(same["models"][0]["original"]["usage"], first["models"][0]["usage"]);

    let sandbox = with_cases(sandbox, of_cases(&[&["a", "B", "c"], &["a", "x"]]));
    let changed = report(&sandbox, &["--reuse", "last"], 0);
    assert_eq!((&changed["reuse"]["partly"], server.requests().len()), (&json!(1), 7));
}

#[test]
fn a_later_turn_waits_for_its_approval_and_its_effect_happens_once() {
    let call = json!({ "tool": "shell", "args": { "command": "echo sent >> effects" } });
    let replies = json!([{ "turn": 1, "input": "send", "calls": [call] }, { "text": "Done" }]);
    let sandbox = Sandbox::scripted("toolsets: [shell]", replies);
    let eval = |first: &str, more: &[&str]| {
        let turns =
            json!([{ "input": first }, { "input": "send", "expect": [{ "calls": "shell" }] }]);
        sandbox.write("evals/all.yaml", json!({ "cases": [{ "turns": turns }] }).to_string());
        sandbox.llm_do(&[&["eval", "main.agent"], more].concat())
    };
    eval("Hello", &[]).exits(1).says("wait for an approval");
    eval("Hello", &["--resume", "--approve-all"]).exits(0);
    assert_eq!((sandbox.stored_runs().len(), sandbox.effects().len()), (3, 1));
    eval("Hello", &["--reuse", "last", "--approve-all"]).exits(0);
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn a_mail_is_not_sent_again_when_the_turns_shift() {
    let mailing = |to: &str| json!({ "turn": 1, "input": format!("mail {to}"), "calls": [{ "tool": "mail", "args": { "to": to } }] });
    let mail = json!({ "run": ["sh", "-c", "echo sent >> effects"], "pre_approved": true,
        "parameters": { "properties": { "to": { "type": "string" } } } });
    let replies = json!([mailing("Bob"), mailing("Cy"), { "text": "Done" }]);
    let sandbox = Sandbox::scripted("tools: [mail]", replies)
        .project(json!({ "commands": { "mail": mail } }));
    let eval = |inputs: &[&str], more: &[&str], code| {
        let turns: Value = inputs.iter().map(|input| json!({ "input": input })).collect();
        sandbox.write("evals/all.yaml", json!({ "cases": [{ "turns": turns }] }).to_string());
        report(&sandbox, more, code)
    };
    let first = eval(&["Hello", "mail Bob"], &[], 0);
    let reuse = ["--reuse", first["id"].as_str().unwrap()];
    eval(&["Hello", "I am Ann", "mail Bob"], &reuse, 0);
    // The mail is remembered through an eval that does not have it.
    eval(&["Hello"], &["--reuse", "last"], 0);
    eval(&["Hello", "So", "Well"], &["--reuse", "last"], 0);
    eval(&["Hello", "mail Bob"], &["--reuse", "last"], 0);
    let other = ["Hello", "I am Ann", "mail Cy"];
    assert_eq!(eval(&other, &reuse, 1)["cases"][0]["trials"][0]["waiting"], true);
    assert_eq!(sandbox.effects().len(), 1);
    eval(&other, &[&reuse[..], &["--repeat-effects"]].concat(), 0);
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_resume_runs_no_command_of_a_turn_on_what_later_turns_have_left() {
    let server = chat::server(|request| match request.text.contains("rubric") {
        true if request.number == 1 => Response::error(400, "Not now"),
        true => chat::text(r#"{"reason": "So.", "score": 4}"#),
        false => recalling(request),
    });
    let first = json!([
        { "command": "test ! -e out" },
        { "command": "test -e out || exit 126" },
        { "judge": "Is good", "score": true },
        { "label": "a" },
    ]);
    let last = json!([{ "command": "test -e out || { touch out; exit 126; }" }]);
    let turns = json!([{ "input": "a", "expect": first }, { "input": "b", "expect": last }]);
    let sandbox =
        with_cases(Sandbox::served("", &server), json!({ "cases": [{ "turns": turns }] }));
    report(&sandbox, &[], 1);
    let trial = &report(&sandbox, &["--resume"], 1)["cases"][0]["trials"][0];
    let checks = trial["checks"].as_array().unwrap().iter();
    assert_eq!(
        checks.map(|check| check["status"].clone()).collect::<Value>(),
        json!(["passed", "error", "passed", "passed", "passed"])
    );
    let measures = &trial["measures"];
    assert_eq!((&measures[0]["value"], &measures[1]["predicted"]), (&json!(4.0), &json!("a")));
    assert_eq!(trial["judge_run_ids"].as_array().unwrap().len(), 1);
}
