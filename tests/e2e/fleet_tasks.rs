//! What holds for a task holds on the fleet too, also while it is only queued.

use llm_do_tests::{
    fleet::{Services, worker},
    office,
    process::{Running, eventually},
    sandbox::Sandbox,
};

use crate::fleet::project;

const BATCH: [&str; 6] = ["batch", ".", "rows.csv", "-o", "out.jsonl", "--fleet"];

fn detach(sandbox: &Sandbox, words: &[&[&str]]) -> String {
    sandbox.llm_do(&[&words.concat()[..], &["--detach"]].concat()).exits(0).stdout.trim().into()
}

#[test]
fn queued_work() {
    let services = Services::start();
    a_job_that_was_sent_twice_is_cancelled_by_its_newest_id(&services);
    a_queued_resume_keeps_its_flags(&services);
    a_pruned_job_is_still_collected_and_takes_no_flags(&services);
    a_job_that_has_used_its_budget_spends_nothing_more(&services);
    a_rerun_and_a_batchs_update_reuse_what_workers_have_done(&services);
}

fn a_rerun_and_a_batchs_update_reuse_what_workers_have_done(services: &Services) {
    let server = office::model();
    let lines = [r#"call writer {"input": "Ann"}"#, r#"call mail {"to": "Ann"}"#];
    let sandbox = services.join(office::project(&server, &lines), "rerun").file("note", "Hi");
    let first = worker(&sandbox, &[]);
    sandbox.llm_do(&["run", ".", "Go", "-a", "note", "--fleet"]).exits(0);
    let body = sandbox.llm_do(&["runs", "requests", "last", "4", "--wire"]).exits(0).stdout;
    assert_eq!(body.trim_end(), &*server.requests()[3].text);
    assert_eq!(server.counting(|| sandbox.llm_do(&["rerun", "last"]).exits(0)).1, 0);
    sandbox.llm_do(&["rerun", "last", "--from", "s9"]).exits(2).says("no step");
    let what_if = || sandbox.llm_do(&["rerun", "last", "--result", "s2=bounced"]).exits(0);
    let (what_if, requests) = server.counting(what_if);
    assert_eq!((what_if.stdout.trim(), requests, sandbox.mails().len()), ("bounced", 1, 1));

    drop(first);
    sandbox.instruct("main", &lines[..1]);
    let second = worker(&sandbox, &[]);
    sandbox.write("rows.csv", "input\na\nb\n");
    sandbox.llm_do(&BATCH).exits(0);
    drop(second);
    sandbox.instruct("writer", &["# A comment", "say Dear $input"]);
    let _worker = worker(&sandbox, &[]);
    assert_eq!(server.counting(|| sandbox.llm_do(&BATCH).exits(0)).1, 2);
}

fn a_job_that_was_sent_twice_is_cancelled_by_its_newest_id(services: &Services) {
    let sandbox = services.join(project(), "twice").file("rows.csv", "input\nsend\nsend\n");
    detach(&sandbox, &[&BATCH, &["--allow", "send"]]);
    let job = detach(&sandbox, &[&BATCH, &["--allow", "send"]]);
    sandbox.llm_do(&["runs", "cancel", &job]).exits(0);
    let _worker = worker(&sandbox, &[]);
    eventually(|| (sandbox.runs_with(&["--status", "cancelled"]).len() == 2).then_some(()))
        .unwrap();
    sandbox.llm_do(&["resume", &job]).exits(1);
    sandbox.llm_do(&[&BATCH[..], &["--retry-failed", "--approve-all"]].concat()).exits(1);
    assert_eq!(sandbox.read("effects"), None);
}

fn a_queued_resume_keeps_its_flags(services: &Services) {
    let sandbox = services.join(project(), "fixed");
    let first = worker(&sandbox, &[]);
    sandbox.llm_do(&["run", ".", "send", "--fleet"]).exits(4);
    drop(first);
    detach(&sandbox, &[&["resume", "last", "--fleet", "--deny", "send"]]);
    sandbox.llm_do(&["resume", "last", "--allow", "send"]).exits(2).says("flags cannot change");
    sandbox.llm_do(&["runs", "approve", "last"]).exits(2);
    let _worker = worker(&sandbox, &[]);
    sandbox.llm_do(&["resume", "last"]).exits(0);
    assert_eq!(sandbox.read("effects"), None);
}

fn a_pruned_job_is_still_collected_and_takes_no_flags(services: &Services) {
    let sandbox = services.join(project(), "pruned").file("rows.csv", "input\nsend\nsend\n");
    let _worker = worker(&sandbox, &[]);
    let job = detach(&sandbox, &[&BATCH, &["--allow", "send"]]);
    eventually(|| (sandbox.runs_with(&["--status", "completed"]).len() == 2).then_some(()))
        .unwrap();
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    let mut elsewhere = sandbox.command(&["runs", "prune", "--keep", "0"]);
    Running::start(elsewhere.env("LLM_DO_HOME", sandbox.path("../other"))).finish().exits(0);
    sandbox.llm_do(&["resume", &job, "--deny", "send"]).exits(2).says("llm-do batch . rows.csv");
    sandbox.llm_do(&["resume", &job]).exits(0);
    std::fs::remove_file(sandbox.path("out.jsonl")).unwrap();
    sandbox.llm_do(&["resume", &job]).exits(2).says("has been removed");
    assert_eq!(sandbox.effects(), ["sent", "sent"]);
}

fn a_job_that_has_used_its_budget_spends_nothing_more(services: &Services) {
    let sandbox = services
        .join(project(), "spent")
        .file("rows.csv", format!("input\n{}", "row\n".repeat(20)));
    let _worker = worker(&sandbox, &[]);
    let job = detach(&sandbox, &[&BATCH, &["--max-tokens", "500"]]);
    let has_ended = |status| sandbox.runs_with(&["--status", status]).len();
    eventually(|| (has_ended("completed") + has_ended("error") == 20).then_some(())).unwrap();
    sandbox.llm_do(&["resume", &job]).exits(3).says("5 of 20 rows completed").says("500 tokens");
    assert_eq!(sandbox.stored_runs().len(), 20);
}
