//! An object store that fails requests, lacks a permission, or lists in no order.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use llm_do_fleet::ObjectLog;
use llm_do_host::RunLog;
use llm_do_tests::{
    s3::{self, Behaviour},
    sandbox::Sandbox,
    server::{Request, Server},
};
use serde_json::json;

/// Its agent answers, unless it is told to fail.
fn sandbox(bucket: &Server) -> Sandbox {
    let replies = json!([{ "input": "fail", "error": "out of order" }, { "text": "Done" }]);
    let mut sandbox = Sandbox::scripted("", replies);
    for (name, value) in s3::variables(bucket) {
        sandbox = sandbox.env(&name, &value);
    }
    sandbox
}

fn failing(status: u16, fails: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Server {
    s3::start(
        move |request| if fails(request) { Behaviour::Fail(status) } else { Behaviour::Usual },
    )
}

#[test]
fn a_write_or_a_delete_that_meets_a_conflict_is_made_again() {
    let seen = Mutex::new(HashSet::new());
    let bucket = failing(409, move |request| {
        let is_first = seen.lock().unwrap().insert((request.method.clone(), request.path.clone()));
        is_first && request.method != "GET"
    });
    let sandbox = sandbox(&bucket);
    sandbox.run(&[]).exits(0);
    assert_eq!(sandbox.stored_runs().len(), 1);
    let deletes = bucket.requests().into_iter().filter(|request| request.method == "DELETE");
    assert_eq!(deletes.filter(|request| request.path.starts_with("/runs/open/")).count(), 2);
}

#[test]
fn a_store_that_is_busy_at_the_start_is_asked_again() {
    let bucket = failing(503, |request| request.number == 0);
    sandbox(&bucket).run(&[]).exits(0);
}

#[test]
fn a_role_that_may_not_delete_is_refused_at_the_start() {
    let bucket = failing(403, |request| request.method == "DELETE");
    sandbox(&bucket)
        .llm_do(&["run", "main.agent", "Hi", "--fleet"])
        .exits(2)
        .says("need the permission s3:DeleteObject");
    assert!(bucket.requests().iter().all(|request| !request.path.starts_with("/runs/runs/")));
}

#[test]
fn wrong_keys_are_refused_at_the_start() {
    let bucket = failing(403, |_| true);
    sandbox(&bucket).llm_do(&["runs", "list"]).exits(2).says("AWS_ACCESS_KEY_ID");
}

/// A bucket with one run in it, which may then only be read.
fn read_only() -> (Server, Sandbox) {
    let is_read_only = Arc::new(AtomicBool::new(false));
    let is_set = is_read_only.clone();
    let bucket = failing(403, move |request| is_set.load(SeqCst) && request.method != "GET");
    let sandbox = sandbox(&bucket);
    sandbox.run(&[]).exits(0);
    is_read_only.store(true, SeqCst);
    (bucket, sandbox)
}

#[test]
fn credentials_that_may_only_read_can_list_and_replay_runs() {
    let (_bucket, sandbox) = read_only();
    assert_eq!(sandbox.stored_runs().len(), 1);
    assert_eq!(sandbox.llm_do(&["runs", "replay", "last"]).exits(0).stdout, "Done\n");
}

#[test]
fn credentials_that_may_only_read_start_no_run() {
    let (_bucket, sandbox) = read_only();
    let refused = sandbox.run(&[]).says("may only read; writing needs s3:PutObject");
    assert!(refused.code != Some(0) && refused.stdout.is_empty());
}

#[test]
fn a_bucket_that_lists_in_no_order_is_refused() {
    let bucket = s3::start(|_| Behaviour::ListBackwards);
    sandbox(&bucket)
        .llm_do(&["runs", "show", "last"])
        .exits(2)
        .says("does not list its objects in the order");
}

#[tokio::test]
async fn of_two_resumes_that_are_not_stored_only_one_goes_on() {
    let bucket = s3::start(|_| Behaviour::Usual);
    let sandbox = sandbox(&bucket);
    sandbox.llm_do(&["run", "main.agent", "fail"]).exits(1);
    let run = sandbox.stored_runs()[0]["run_id"].as_str().unwrap().into();
    // Each log stands for a process.
    let claim = async || {
        let log = ObjectLog::open(s3::STORE, s3::variables(&bucket)).await.unwrap();
        log.claim(&run).await.unwrap()
    };
    let first = claim().await;
    let second = claim().await;
    first.use_off_record().await.unwrap();
    let refusal = second.use_off_record().await.unwrap_err().to_string();
    assert!(refusal.contains("resumed already"), "{refusal}");
}
