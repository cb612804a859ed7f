//! What an eval that reuses another measures and says, and what its statistics make of that.

use llm_do_eval::statistics::p_value;
use llm_do_tests::{chat, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{
    eval::{report, with_cases},
    eval_reuse::{REUSE, has_results, inputs, numbering, reused},
    system_of,
};

const AGAINST_ITS_SOURCE: [&str; 4] = ["--reuse", "last", "--baseline", "last"];

fn trial(report: &Value) -> &Value {
    &report["cases"][0]["trials"][0]
}

fn comparison(report: &Value) -> &Value {
    &report["baseline"]["comparisons"][0]
}

/// `main` calls `slow` ten times at once, and then `quick`.
fn fanning_out(checks: Value) -> Sandbox {
    let usage = json!({ "input_tokens": 100, "cost_usd": 0.25 });
    let each: Vec<_> = (0..10).map(|number| number.to_string()).collect();
    let slow = json!({ "tool": "slow", "each": each, "args": { "input": "$item" } });
    let replies = json!([
        { "agent": "main", "turn": 1, "calls": [slow], "usage": usage, "delay_ms": 400 },
        { "agent": "main", "turn": 2, "calls": [{ "tool": "quick", "args": { "input": "x" } }] },
        { "agent": "slow", "text": "Fine", "usage": usage, "delay_ms": 400 },
        { "text": "Done" },
    ]);
    let sandbox = Sandbox::scripted("toolsets: [slow, quick]", replies)
        .agent("slow", "")
        .agent("quick", "description: Helps");
    with_cases(sandbox, json!({ "cases": [{ "input": "a", "expect": checks }] }))
}

#[test]
fn checks_on_the_run_count_what_the_reused_replies_took() {
    let sandbox = fanning_out(json!([
        { "max_tokens": 1099 }, { "max_cost": 2.7 }, { "max_turns": 13 }, { "max_seconds": 0.79 },
        { "calls": { "agent": "slow", "times": 10 } },
    ]));
    let first = report(&sandbox, &[], 5);
    let checks = &trial(&first)["checks"];
    let statuses: Vec<_> = checks.as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["failed", "failed", "failed", "failed", "passed"]);
    for _ in 0..2 {
        let again = report(&sandbox, &REUSE, 5);
        assert_eq!((reused(&again), &trial(&again)["checks"]), ([1, 0, 0], checks));
        let (then, now) = (&first["models"][0], &again["models"][0]);
        assert_eq!(
            (&now["usage"]["requests"], &now["usage"]["input_tokens"]),
            (&json!(0), &json!(0))
        );
        assert_eq!(now["original"]["usage"], then["usage"]);
        assert_eq!(now["original"]["median_duration_ms"], then["median_duration_ms"]);
        assert_eq!(again["reuse"]["saved"], then["usage"]);
    }
}

#[test]
fn the_time_of_a_partly_reused_trial_counts_parallel_replies_once() {
    let sandbox = fanning_out(json!([]));
    let first = report(&sandbox, &["--max-concurrency", "10"], 0);
    sandbox.write("quick.agent", "---\ndescription: Helps\n---\nBe brief.\n");
    let second = report(&sandbox, &["--max-concurrency", "10", "--reuse", "last"], 0);
    assert_eq!(reused(&second), [0, 1, 0]);
    let (original, own) = (&trial(&second)["reuse"]["original"], &trial(&second)["duration_ms"]);
    assert_eq!(original["usage"], trial(&first)["usage"]);
    let time = original["duration_ms"].as_u64().unwrap();
    // One after another, the reused replies would take 4.4 s.
    assert!(time >= 800 && time - own.as_u64().unwrap() < 4000, "{time} for {own}");
}

#[test]
fn every_report_says_what_was_reused() {
    let server = numbering();
    let sandbox = with_cases(Sandbox::served("", &server), inputs(&["a", "b"]));
    let first = report(&sandbox, &[], 0);
    let sandbox = with_cases(sandbox, inputs(&["a", "b", "c"]));
    let files = ["eval", "main.agent", "--html", "out.html", "--junit", "out.xml"];
    let text = sandbox.llm_do(&[&files[..], &AGAINST_ITS_SOURCE].concat()).exits(0).stdout;
    let id = first["id"].as_str().unwrap();
    for line in [
        &format!("Reused from {id}: 2 trials wholly, 0 in part, 1 not at all."),
        "That saved 2 requests and 30 tokens. This eval paid for 1 request and 15 tokens.",
        "Asked anew in 1 trial: the source has no trial with this input",
        "Both evals have the very same replies, so this is no new evidence.",
    ] {
        assert!(text.contains(line), "{line}: {text}");
        assert!(sandbox.read("out.html").unwrap().contains(line), "{line}");
    }
    assert!(text.lines().any(|line| line.contains("3/3") && line.contains(" 45 ")), "{text}");
    assert_eq!(sandbox.read("out.xml").unwrap().matches("trial 1 reused every reply").count(), 2);
}

#[test]
fn reused_trials_are_no_second_sample() {
    let server = numbering();
    let cases = json!({ "cases": [{ "input": "a", "expect": [{ "matches": "[02468]$" }] }] });
    let sandbox = with_cases(Sandbox::served("", &server), cases);
    let repeated = |more: &[&str]| report(&sandbox, &[&["--repeat", "6"], more].concat(), 5);
    let counts =
        |report: &Value| ["trials", "paired", "identical"].map(|it| comparison(report)[it].clone());
    let first = repeated(&[]);
    let first_id = first["id"].as_str().unwrap();
    let second = repeated(&AGAINST_ITS_SOURCE);
    assert_eq!(counts(&second), [6, 6, 6]);
    for field in ["interval", "flaky", "passed"] {
        assert_eq!(second["cases"][0][field], first["cases"][0][field]);
    }
    // The baseline may also be a sibling, or further back.
    assert_eq!(counts(&repeated(&["--reuse", first_id, "--baseline", "last"])), [6, 6, 6]);
    assert_eq!(counts(&repeated(&["--reuse", "last", "--baseline", first_id])), [6, 6, 6]);
    // Trials that have taken nothing from their counterparts are independent of them.
    sandbox.write("main.agent", "---\n---\nBe brief.\n");
    assert_eq!(counts(&repeated(&["--reuse", first_id, "--baseline", first_id])), [6, 0, 0]);
    assert_eq!(counts(&repeated(&["--baseline", "last"])), [6, 0, 0]);
}

#[test]
fn a_partly_reused_trial_is_compared_with_its_counterpart() {
    // Of twelve trials, six ask the child, and so follow its edit. The others fail by themselves.
    let server = chat::server(|request| match system_of(request) {
        system if system.contains("Be right") => chat::text("right"),
        system if system.contains("child") => chat::text("wrong"),
        _ if has_results(request) => {
            chat::text(&request.body["messages"][3]["content"].to_string())
        }
        _ if request.number < 6 => chat::text("wrong"),
        _ => chat::calls(&[("child", json!({ "input": "x" }))]),
    });
    let sandbox = Sandbox::served("toolsets: [child]", &server);
    let cases = json!({ "cases": [{ "input": "a", "expect": [{ "contains": "right" }] }] });
    let sandbox =
        with_cases(sandbox.file("child.agent", "---\ndescription: Helps\n---\nBe right.\n"), cases);
    report(&sandbox, &["--repeat", "12", "-j", "1"], 5);
    let flags = [&["--repeat", "12"][..], &AGAINST_ITS_SOURCE].concat();
    let second = report(&sandbox.agent("child", "description: Helps"), &flags, 5);
    let found = comparison(&second);
    assert_eq!(
        (reused(&second), &found["paired"], &found["identical"]),
        ([6, 6, 0], &json!(12), &json!(6))
    );
    // Six pairs differ, all in one way: 2 in 64. As independent samples they would seem surer.
    let p = found["p_value"].as_f64().unwrap();
    assert!((p - 2.0 / 64.0).abs() < 1e-12, "{p}");
    assert!(p_value(&[[(6, 12), (0, 12)]]) < p / 2.0);
}
