//! A task spans its runs: nothing runs twice, a no holds, and a budget holds.

mod office;

use std::fs;

use llm_do_tests::process::{Running, Signal, eventually};
use serde_json::{Value, json};

use self::office::Office;

fn write_journal(office: &Office, run: &str, content: impl AsRef<[u8]>) {
    fs::write(office.sandbox.journal_path(run), content).unwrap();
}

#[test]
fn a_row_whose_run_is_removed_or_damaged_never_counts_as_new() {
    let losses: [fn(&Office, &str); 5] = [
        |office, run| {
            let journal = office.sandbox.journal(run);
            write_journal(office, run, journal.split_inclusive('\n').take(3).collect::<String>());
        },
        |office, run| drop(office.run(&["runs", "rm", run]).exits(0)),
        |office, run| fs::remove_file(office.sandbox.journal_path(run)).unwrap(),
        |office, run| write_journal(office, run, format!("x{}", office.sandbox.journal(run))),
        |office, run| write_journal(office, run, ""),
    ];
    for lose in losses {
        let office = Office::new(&["log fail"]);
        office.batch(&[]).exits(1);
        lose(&office, &office.newest());
        office.mend_provider();

        office.batch(&["--retry-failed"]).exits(1).says("--repeat-effects");
        office.batch(&[]).exits(1);
        assert_eq!(office.effects(), 1);

        office.batch(&["--repeat-effects"]).exits(0);
        assert_eq!(office.effects(), 2);
    }
}

#[test]
fn a_row_without_a_journal_is_started_anew_only_if_it_had_no_side_effect() {
    let office = Office::new(&["log fail", "fail"]);
    office.batch(&["--no-journal"]).exits(1);
    office.mend_provider();
    office.batch(&["--no-journal", "--retry-failed"]).exits(1);
    let statuses: Vec<_> = office.rows().iter().map(|row| row["status"].clone()).collect();
    assert_eq!((statuses, office.effects()), (vec![json!("error"), json!("completed")], 1));
}

#[test]
fn a_prune_keeps_what_unfinished_work_needs() {
    let office = Office::new(&["log mail", "log fail", "log"]);
    office.batch(&[]).exits(4);
    office.run(&["run", ".", "mail now"]).exits(4);
    office.run(&["runs", "prune", "--keep", "0"]).exits(0).says("keeping 3 runs");
    assert_eq!(office.ids(&[]).len(), 3);

    office.mend_provider();
    office.batch(&["--retry-failed"]).exits(4);
    office.batch(&["--allow", "mail"]).exits(0);
    assert_eq!(office.effects(), 4);
}

#[test]
fn a_prune_lists_all_that_it_removes_and_keeps_the_newest_baseline() {
    let office = Office::new(&["hello"]);
    office.sandbox.write(
        "evals/cases.yaml",
        "cases:\n  - name: one\n    input: hello\n    expect:\n      - equals: Done\n",
    );
    for _ in 0..2 {
        office.run(&["eval", "."]).exits(0);
    }
    office.batch(&[]).exits(0);
    fs::remove_file(office.sandbox.path("../out.jsonl")).unwrap();

    let planned = office.run(&["runs", "prune", "--older-than", "0s", "--dry-run"]).exits(0).stdout;
    let done = office.run(&["runs", "prune", "--older-than", "0s"]).exits(0).stdout;
    let others = |printed: &str, verb: &str| -> Vec<String> {
        printed
            .lines()
            .filter_map(|line| line.strip_prefix(verb)?.strip_prefix(" the "))
            .map(String::from)
            .collect()
    };
    assert_eq!(others(&planned, "would remove").len(), 2, "{planned}");
    assert_eq!(others(&planned, "would remove"), others(&done, "removed"));
    office.run(&["eval", ".", "--baseline", "last"]).exits(0);
}

#[test]
fn a_no_holds_when_its_row_is_retried() {
    let office = Office::new(&["mail fail"]);
    office.batch(&[]).exits(4);
    office.run(&["runs", "deny", &office.newest()]).exits(1);
    office.batch(&[]).exits(1);
    office.mend_provider();
    office.batch(&["--retry-failed", "--allow", "mail"]).exits(0);
    assert_eq!(office.effects(), 0);
}

#[test]
fn a_no_is_stored_even_if_the_run_cannot_be_resumed_here() {
    let office = Office::new(&[]);
    office.run(&["run", ".", "mail"]).exits(4);
    let mut without_a_key =
        office.sandbox.command(&["runs", "deny", "last", "--reason", "Not today"]);
    without_a_key.env_remove("OPENAI_API_KEY").env_remove("OPENAI_BASE_URL");
    Running::start(&mut without_a_key).finish().exits(2).says("denying");
    assert!(office.ids(&["--waiting"]).is_empty());
    office.run(&["runs", "approve", "last"]).exits(2).says("answered already");

    office.run(&["resume", "last", "--allow", "mail"]).exits(0);
    assert_eq!(office.effects(), 0);
    assert!(office.server.requests().last().unwrap().text.contains("Not today"));
}

#[test]
fn a_denied_call_that_the_model_makes_again_is_not_passed_by_a_rule() {
    let office = Office::new(&[]);
    office.run(&["run", ".", "mail! mail!"]).exits(4);
    office.run(&["runs", "deny", "last", "--approve-all"]).exits(0);
    assert_eq!(office.effects(), 0);
}

#[test]
fn removing_the_run_that_took_a_no_does_not_bring_the_question_back() {
    let office = Office::new(&[]);
    office.run(&["run", ".", "mail"]).exits(4);
    let first = office.newest();
    office.run(&["runs", "deny", &first]).exits(0);
    office.run(&["runs", "rm", &office.newest()]).exits(0);
    office.run(&["resume", &first, "--allow", "mail"]).exits(2).says("not stored");
    assert_eq!(office.effects(), 0);
}

#[test]
fn a_run_whose_successor_is_deleted_by_hand_is_not_resumed_again() {
    let office = Office::new(&[]);
    office.run(&["run", ".", "mail"]).exits(4);
    let first = office.newest();
    office.run(&["runs", "approve", &first]).exits(0);
    fs::remove_file(office.sandbox.journal_path(&office.newest())).unwrap();
    office.run(&["runs", "approve", &first]).exits(2);
    office.run(&["resume", &first, "--allow", "mail"]).exits(2);
    assert_eq!(office.effects(), 1);
}

#[test]
fn a_cancel_is_final_for_a_task_that_waits() {
    let office = Office::new(&["mail"]);
    office.batch(&[]).exits(4);
    let run = office.newest();
    office.run(&["runs", "cancel", &run]).exits(0);
    assert_eq!(
        (office.ids(&["--waiting"]), office.ids(&["--status", "cancelled"])),
        (vec![], vec![run.clone()])
    );

    office.run(&["runs", "approve", &run]).exits(2).says("cancelled");
    office.run(&["resume", &run, "--allow", "mail"]).exits(2).says("a cancel is final");
    office.batch(&["--allow", "mail"]).exits(1);
    office.batch(&["--allow", "mail", "--retry-failed"]).exits(1);
    assert_eq!((&office.rows()[0]["status"], office.effects()), (&json!("cancelled"), 0));
}

#[test]
fn a_prompt_that_is_refused_does_not_lift_a_cancel() {
    for refused in [
        &["Hello", "--no-stdin", "-a", "missing.png"][..],
        &["Hello", "--chat", "-a", "missing.png"],
    ] {
        let office = Office::new(&[]);
        office.run(&["run", ".", "mail"]).exits(4);
        let run = office.newest();
        office.run(&["runs", "cancel", &run]).exits(0);
        office.run(&[&["resume", &run], refused].concat()).exits(2);
        for run in office.ids(&[]) {
            office.run(&["resume", &run, "--allow", "mail"]).exits(2).says("a cancel is final");
        }
        assert_eq!(office.effects(), 0);
    }
}

#[test]
fn a_resume_that_cannot_claim_its_run_leaves_no_second_run_to_resume() {
    let office = Office::new(&[]);
    office.run(&["run", ".", "mail"]).exits(4);
    let run = office.newest();
    fs::create_dir(office.sandbox.journal_path(&run).with_extension("pending")).unwrap();
    office.run(&["resume", &run, "--allow", "mail"]).exits(1);
    assert_eq!((office.ids(&[]), office.effects()), (vec![run], 0));
}

#[test]
fn an_evals_lost_trial_can_still_be_repeated() {
    let office = Office::new(&[]);
    office.sandbox.write(
        "evals/cases.yaml",
        "cases:\n  - input: log mail\n    expect:\n      - equals: Done\n",
    );
    let eval = Running::start(&mut office.sandbox.command(&["eval", ".", "--wait-for-approval"]));
    let run = eventually(|| office.ids(&["--waiting"]).pop()).unwrap();
    eval.signal(Signal::KILL);
    eval.finish();
    office.run(&["runs", "rm", &run]).exits(0);

    assert!(office.run(&["eval", ".", "--resume"]).exits(1).stdout.contains("--repeat-effects"));
    assert_eq!(office.effects(), 1);
    office.run(&["eval", ".", "--resume", "--repeat-effects", "--allow", "mail"]).exits(0);
}

#[test]
fn an_eval_is_resumed_for_its_trials_that_wait() {
    let office = Office::new(&[]);
    let cases = ["a mail", "b mail", "c log"]
        .map(|input| json!({ "input": input, "expect": [{ "equals": "Done" }] }));
    office.sandbox.write("evals/cases.yaml", json!({ "cases": cases }).to_string());
    office.run(&["eval", "."]).exits(1).says("add --resume");
    office.run(&["runs", "approve", &office.ids(&["--waiting"])[0]]).exits(0);
    office.run(&["runs", "prune", "--keep", "0"]).exits(0);

    office
        .run(&["eval", ".", "--resume", "--baseline", "last"])
        .exits(2)
        .says("has finished before");
    office.run(&["eval", ".", "--resume"]).exits(1).says("add --resume");
    assert_eq!((office.requests(), office.effects()), (5, 2));
    office.run(&["eval", ".", "--resume", "--allow", "mail"]).exits(0);
    assert_eq!((office.requests(), office.effects()), (6, 3));
    office.run(&["eval", ".", "--resume"]).exits(2);
}

#[test]
fn a_retry_finds_the_row_that_has_failed_since_it_was_approved() {
    let office = Office::new(&["a mail fail", "b mail fail"]);
    office.batch(&["-j", "1"]).exits(4);
    office.run(&["runs", "approve", &office.newest()]).exits(1);
    office.mend_provider();
    office.batch(&["--retry-failed", "--allow", "mail"]).exits(4).says("1 of 2 rows completed");
    assert_eq!((&office.rows()[1]["status"], office.effects()), (&json!("completed"), 1));
}

#[test]
fn a_batch_that_begins_afresh_ends_the_waits_of_the_one_before() {
    let office = Office::new(&["mail"]);
    office.batch(&[]).exits(4);
    let old = office.newest();
    fs::remove_file(office.sandbox.path("../out.jsonl")).unwrap();
    office.batch(&["--allow", "mail"]).exits(0);
    office.run(&["runs", "approve", &old]).exits(2).says("has started the task");
    assert_eq!((office.ids(&["--waiting"]).len(), office.effects()), (0, 1));
}

#[test]
fn a_row_stays_cancelled_when_its_run_is_removed() {
    let office = Office::new(&["mail"]);
    office.batch(&[]).exits(4);
    office.run(&["runs", "cancel", &office.newest()]).exits(0);
    office.batch(&[]).exits(1);
    office.run(&["runs", "rm", &office.newest()]).exits(0);
    office.batch(&["--retry-failed", "--repeat-effects", "--allow", "mail"]).exits(1);
    assert_eq!((&office.rows()[0]["status"], office.effects()), (&json!("cancelled"), 0));
}

#[test]
fn a_row_that_is_started_anew_cannot_be_resumed_by_hand_as_well() {
    let office = Office::new(&["fail log"]);
    office.batch(&[]).exits(1);
    let old = office.newest();
    office.mend_provider();
    office.batch(&["--retry-failed"]).exits(0);
    office.run(&["resume", &old]).exits(2).says("has started the task");
    assert_eq!(office.effects(), 1);
}

#[test]
fn a_row_that_was_given_another_prompt_does_not_get_that_prompts_answer() {
    let office = Office::new(&["mail"]);
    office.batch(&[]).exits(4);
    office.run(&["resume", &office.newest(), "Never mind", "--no-stdin"]).exits(0);
    office.batch(&[]).exits(1).says("another prompt");
    assert_eq!(office.rows()[0]["output"], Value::Null);
}

#[test]
fn reset_flags_drops_what_an_answer_has_allowed() {
    let office = Office::new(&[]);
    let mut command = office.sandbox.command(&[
        "run",
        ".",
        "mail! fail mail!",
        "--display",
        "json",
        "--control",
        "stdin",
    ]);
    let mut running = Running::start(command.stdin(std::process::Stdio::piped()));
    let mut stdin = running.take_stdin();
    running.wait_for("approval_request");
    crate::respond(&mut stdin, json!({ "approval_id": "a1", "approved": true, "remember": true }));
    running.finish().exits(1);
    office.mend_provider();
    office.run(&["resume", "last", "--reset-flags", "--reject-all"]).exits(4);
    office.run(&["resume", "last", "--reset-flags"]).exits(4);
    assert_eq!(office.effects(), 1);
}

#[test]
fn a_budget_spans_a_task_until_it_is_raised() {
    let office = Office::new(&[]);
    office.run(&["run", ".", &["mail"; 10].join(" "), "--max-tokens", "2500"]).exits(4);
    for code in [4, 3] {
        office.run(&["runs", "approve", "last"]).exits(code);
    }
    office.run(&["resume", "last"]).exits(3);
    assert_eq!(office.requests(), 3);
    office.run(&["resume", "last", "--max-tokens", "3500"]).exits(4);
    office.run(&["runs", "approve", "last"]).exits(3);
    assert_eq!(office.requests(), 4);
}

#[test]
fn rows_that_are_approved_elsewhere_draw_on_the_batchs_budget() {
    let rows = ["a", "b", "c", "d"].map(|row| format!("{row} mail{}", " log".repeat(9)));
    let office = Office::new(&rows.each_ref().map(String::as_str));
    office.batch(&["--max-tokens", "6000"]).exits(4);
    for run in office.ids(&["--waiting"]) {
        office.run(&["runs", "approve", &run]).exits(3);
    }
    assert_eq!(office.requests(), 6);

    office.batch(&["--max-tokens", "6000"]).exits(3).says("6000 tokens");
    assert_eq!(office.requests(), 6);
    office.batch(&[]).exits(0).says("44000 tokens");
    assert_eq!((office.requests(), office.effects()), (44, 40));
}

#[test]
fn a_used_up_budget_still_collects_the_rows_that_have_finished() {
    let office = Office::new(&["a mail", "b mail"]);
    office.batch(&["--max-tokens", "3000"]).exits(4);
    office.run(&["runs", "approve", &office.ids(&["--waiting"])[0]]).exits(0);
    office.batch(&["--max-tokens", "3000"]).exits(4).says("1 of 2 rows completed");
    assert_eq!(office.requests(), 3);
}

#[test]
fn requests_that_are_under_way_count_towards_a_budget() {
    let rows: Vec<_> = (0..200).map(|row| format!("row{row}")).collect();
    let office = Office::new(&rows.iter().map(String::as_str).collect::<Vec<_>>());
    office.batch(&["-j", "200", "--max-tokens", "10000"]).exits(3);
    assert_eq!(office.requests(), 10);
}

#[test]
fn the_model_is_told_of_an_undo_once_and_the_run_is_marked() {
    let office = Office::new(&[]);
    office.run(&["run", ".", "write_file fail", "--approve-all"]).exits(1);
    office.run(&["runs", "undo", "last"]).exits(0);
    assert_eq!(office.sandbox.stored_runs()[0]["undone"], true);
    office.run(&["resume", "last"]).exits(1);
    office.mend_provider();
    office.run(&["resume", "last"]).exits(0);
    let sent = office.server.requests().last().unwrap().text.clone();
    assert_eq!(sent.matches("undone your changes to: made.txt").count(), 1, "{sent}");
}

fn notifying(rows: &[&str]) -> Office {
    let hook = json!({ "type": "command", "command": "{ cat; echo; } | head -1 >>../notices" });
    Office::with(rows, json!({ "hooks": { "Notification": [{ "hooks": [hook] }] } }))
}

#[test]
fn a_run_that_stops_to_wait_notifies_with_the_call_and_its_command() {
    let office = notifying(&[]);
    office.run(&["run", ".", "log"]).exits(0);
    office.run(&["run", ".", "mail", "--reject-all"]).exits(4);
    assert_eq!(office.sandbox.read("../notices"), None);

    office.run(&["run", ".", "mail"]).exits(4);
    let [notice] = &office.sandbox.json_lines("../notices")[..] else { panic!("not one notice") };
    assert_eq!(
        (&notice["tool_name"], &notice["tool_input"]["label"]),
        (&json!("mail"), &json!("mail 0"))
    );
    let words: Vec<_> = notice["answer_command"].as_str().unwrap().split(' ').skip(1).collect();
    office.run(&words).exits(0);
    assert_eq!(office.sandbox.json_lines("../notices").len(), 1, "the answer is no new wait");
}

#[test]
fn a_live_run_notifies_while_it_waits() {
    let office = notifying(&[]);
    let running =
        Running::start(&mut office.sandbox.command(&["run", ".", "mail", "--wait-for-approval"]));
    eventually(|| office.sandbox.read("../notices").filter(|text| text.ends_with('\n'))).unwrap();
    let notice = office.sandbox.json_lines("../notices").remove(0);
    let words: Vec<_> = notice["answer_command"].as_str().unwrap().split(' ').skip(1).collect();
    office.run(&words).exits(0);
    running.finish().exits(0);
    assert_eq!(office.sandbox.json_lines("../notices").len(), 1);
}

#[test]
fn a_batch_notifies_once() {
    let office = notifying(&["a mail", "b mail", "c mail"]);
    office.batch(&[]).exits(4);
    let notices = office.sandbox.json_lines("../notices");
    assert_eq!((notices.len(), &notices[0]["is_batch"]), (1, &json!(true)));
}

#[test]
fn a_notification_that_fails_is_a_warning() {
    let hook = json!({ "type": "command", "command": "exit 7" });
    let office = Office::with(&[], json!({ "hooks": { "Notification": [{ "hooks": [hook] }] } }));
    office.run(&["run", ".", "mail"]).exits(4).says("nobody may have been told");
}
