//! What the displays and the commands for stored runs say about a rerun.

use llm_do_tests::{sandbox::Sandbox, terminal::Terminal};
use serde_json::{Value, json};

/// `main` calls `writer` three times and `checker` once, and then mails what they have said.
fn mailing(mail: &str) -> Sandbox {
    let usage = json!({ "input_tokens": 100, "output_tokens": 10, "cost_usd": 0.01 });
    let helpers = json!([
        { "tool": "writer", "args": { "input": "$item" }, "each": ["a", "b", "c"] },
        { "tool": "checker", "args": { "input": "all" } },
    ]);
    let replies = json!([
        { "agent": "main", "turn": 1, "usage": usage, "calls": helpers },
        { "agent": "main", "turn": 2, "usage": usage, "calls": [{ "tool": "mail", "args": { "text": "$result" } }] },
        { "usage": usage, "text": "Done" },
    ]);
    let mail = json!({ "description": "Mails.", "parameters": {}, "run": ["sh", "-c", mail], "pre_approved": true });
    Sandbox::scripted("toolsets: [writer, checker]\ntools: [mail]", replies)
        .agent("writer", "description: Writes.")
        .agent("checker", "description: Checks.")
        .project(json!({
            "entry": { "agent": "main" },
            "agent_files": ["main.agent", "writer.agent", "checker.agent"],
            "commands": { "mail": mail },
        }))
}

fn after_a_changed_writer() -> Sandbox {
    let sandbox = mailing("echo sent");
    sandbox.llm_do(&["run", ".", "Go"]).exits(0);
    sandbox.file("writer.agent", "---\ndescription: Writes.\n---\nWrite better.\n")
}

fn stdout(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.llm_do(args).exits(0).stdout
}

fn listed(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&stdout(sandbox, &["runs", "list", "--json"])).unwrap()
}

/// The id that `runs show` gives in the last row that has `label`.
fn id_of(shown: &str, label: &str) -> String {
    let rows = shown.lines().take_while(|row| !row.is_empty()).filter(|row| row.contains(label));
    let is_id = |word: &&str| {
        let number = word.rsplit(':').next().unwrap().strip_prefix(['s', 'm']);
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    };
    let id = rows.last().and_then(|row| row.split_whitespace().find(is_id));
    id.unwrap_or_else(|| panic!("no id for {label:?} in\n{shown}")).into()
}

const REASON: &str = "not reused: the instructions of `writer` changed";
const SUMMARY: [&str; 2] = [
    "reused 4 replies, which saved 400 in · 40 out · $0.0400",
    "not made again, since the recorded result was used: 1 call of mail",
];

#[test]
fn every_display_marks_what_was_reused_and_gives_a_reason_once() {
    let sandbox = after_a_changed_writer();
    let live = sandbox.llm_do(&["rerun", "last"]).exits(0).stderr;
    let replayed = sandbox.llm_do(&["runs", "replay", "last"]).exits(0).stderr;
    let mut terminal = Terminal::start(&sandbox.command(&["runs", "replay", "last"]), 50, 120);
    assert_eq!(terminal.finish(), 0);
    for text in [live, replayed, terminal.rows_with_scrollback().join("\n")] {
        let marks = ["→ [1 reply reused] Done", "→ [recorded] sent", REASON];
        for part in marks.into_iter().chain(SUMMARY) {
            assert_eq!(text.matches(part).count(), 1, "{part:?} in\n{text}");
        }
        assert_eq!(text.matches("reused a reply, which saved 100 in").count(), 3, "{text}");
        assert!(!text.contains("--repeat-effects"), "{text}");
    }
}

#[test]
fn the_timeline_and_the_list_name_the_run_that_was_rerun() {
    let sandbox = after_a_changed_writer();
    sandbox.llm_do(&["rerun", "last"]).exits(0);
    let runs = listed(&sandbox);
    assert_eq!((&runs[0]["rerun_of"], &runs[1]["rerun_of"]), (&runs[1]["run_id"], &Value::Null));
    let first = &runs[1]["run_id"].as_str().unwrap()[..8];
    let table = stdout(&sandbox, &["runs", "list"]);
    assert!(table.contains("RERUN OF") && table.matches(first).count() == 2, "{table}");

    sandbox.llm_do(&["runs", "show", "last", "--html", "page.html"]).exits(0);
    let (of, reason) = (format!("rerun of {first}"), format!("{REASON} (3 times)"));
    for text in [stdout(&sandbox, &["runs", "show", "last"]), sandbox.read("page.html").unwrap()] {
        for part in [&of, &reason, "m1 reused", "s5 recorded"].into_iter().chain(SUMMARY) {
            assert!(text.contains(part), "{part:?} in\n{text}");
        }
    }
}

#[test]
fn a_recorded_error_says_how_to_try_the_call_again() {
    let sandbox = mailing("exit 1");
    sandbox.llm_do(&["run", ".", "Go"]).exits(0);
    sandbox
        .llm_do(&["rerun", "last"])
        .exits(0)
        .says("the recorded result was an error for 1 call of mail; --repeat-effects tries again");
}

#[test]
fn a_call_that_a_rerun_asks_about_has_its_reason_wherever_it_is_listed() {
    let sandbox = mailing("echo sent");
    sandbox.llm_do(&["run", ".", "Go"]).exits(0);
    let given = id_of(&stdout(&sandbox, &["runs", "show", "last"]), "checker all") + "=Wrong";
    sandbox
        .llm_do(&["rerun", "last", "--result", &given])
        .exits(4)
        .says("→ [given] Wrong")
        .says("not made, since a result was given: 1 call of checker");
    let why = listed(&sandbox)[0]["waiting_for"][0]["rerun_reason"].as_str().unwrap().to_owned();
    assert!(why.starts_with("`mail` has real effects"), "{why}");
    let table = stdout(&sandbox, &["runs", "list", "--waiting"]);
    assert!(table.contains(&format!("the rerun asks: {why}")), "{table}");
    let approved = sandbox.llm_do(&["runs", "approve", "last"]).exits(0).stderr;
    let question = approved.split_once("approving s5").unwrap().0;
    assert_eq!(question.matches(&why).count(), 1, "{approved}");
}

#[test]
fn the_ids_of_a_task_of_several_runs_are_those_that_a_rerun_takes() {
    let sandbox = mailing("echo sent");
    sandbox.llm_do(&["run", ".", "Go", "--max-turns", "2"]).exits(3);
    sandbox.resume("last", &["--max-turns", "9"]).exits(0);
    let runs = listed(&sandbox);
    let [second, first] = [0, 1].map(|at| &runs[at]["run_id"].as_str().unwrap()[..8]);
    let shown = stdout(&sandbox, &["runs", "show", "last"]);
    let (call, request) = (id_of(&shown, "writer b"), id_of(&shown, "script:"));
    assert_eq!((&call, &request), (&format!("{first}:s2"), &format!("{second}:m1")));
    let given = format!("{call}=Done");
    let rerun = sandbox.llm_do(&["rerun", "last", "--result", &given, "--from", &request]).exits(0);
    rerun.says("writer b → [given] Done").says("asked anew from the chosen step");
}

#[test]
fn the_steps_of_an_earlier_turn_have_no_id_in_a_later_one() {
    let sandbox = mailing("echo sent");
    sandbox.llm_do(&["run", ".", "Go"]).exits(0);
    sandbox.llm_do(&["resume", "last", "Again"]).exits(0);
    let shown = stdout(&sandbox, &["runs", "show", "last"]);
    assert_eq!((shown.matches("writer a ").count(), shown.matches(" s1 ").count()), (2, 1));
    assert_eq!(id_of(&shown, "writer a"), "s1");
    assert!(shown.contains("an earlier turn is another task"), "{shown}");
}

#[test]
fn a_reason_for_each_of_many_agents_does_not_flood_the_screen() {
    let names: Vec<_> = (1..=13).map(|number| format!("helper{number}")).collect();
    let call = |name| json!({ "tool": name, "args": { "input": "Go" } });
    let calls: Vec<_> = names.iter().map(call).collect();
    let replies = json!([{ "agent": "main", "turn": 1, "calls": calls }, { "text": "Done" }]);
    let files: Vec<_> =
        names.iter().map(String::as_str).chain(["main"]).map(|it| format!("{it}.agent")).collect();
    let sandbox = Sandbox::scripted(&format!("toolsets: [{}]", names.join(", ")), replies)
        .project(json!({ "entry": { "agent": "main" }, "agent_files": files }));
    let instruct = |text: &str| {
        for name in &names {
            sandbox
                .write(&format!("{name}.agent"), format!("---\ndescription: Helps.\n---\n{text}"));
        }
    };
    instruct("Help.");
    sandbox.llm_do(&["run", ".", "Go"]).exits(0);
    instruct("Help more.");
    let rerun = sandbox.llm_do(&["rerun", "last"]).exits(0).says("not reused for 3 more reasons");
    let all = stdout(&sandbox, &["runs", "show", "last", "--all"]);
    assert_eq!([rerun.stderr, all].map(|text| text.matches("not reused: ").count()), [10, 13]);
}
