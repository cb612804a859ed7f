//! What an eval may blame on the agent or credit to a model, and `--fail-if-worse`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use llm_do_eval::statistics::interval;
use llm_do_tests::{chat, sandbox::Sandbox, server::Response};
use serde_json::{Value, json};

use crate::eval::{report, with_cases};

const GUARDED: [&str; 5] = ["eval", "main.agent", "--baseline", "first.json", "--fail-if-worse"];

fn cases(count: usize, checks: Value) -> Value {
    let cases: Value = (0..count).map(|case| json!({ "input": format!("case {case}") })).collect();
    json!({ "expect": checks, "cases": cases })
}

fn keep_as_first(sandbox: &Sandbox, more: &[&str], code: i32) {
    sandbox.write("first.json", report(sandbox, more, code).to_string());
}

/// The model answers no to the cases below `wrong`.
fn wrong_below(wrong: usize) -> Value {
    let no = (0..wrong).map(|case| json!({ "input": format!("case {case}"), "text": "no" }));
    no.chain([json!({ "text": "yes" })]).collect()
}

#[test]
fn only_a_drop_that_is_unlikely_to_be_chance_fails_a_guarded_eval() {
    let sandbox =
        with_cases(Sandbox::scripted("", wrong_below(1)), cases(10, json!([{ "equals": "yes" }])));
    sandbox.llm_do(&["eval", "main.agent", "--fail-if-worse"]).exits(2).says("--baseline");
    sandbox.llm_do(&GUARDED).exits(2).says("first.json");
    assert!(sandbox.stored_runs().is_empty());
    keep_as_first(&sandbox, &[], 5);

    let sandbox = sandbox.script(wrong_below(6));
    sandbox.llm_do(&GUARDED).exits(0);
    sandbox.llm_do(&[&GUARDED[..], &["--threshold", "50%"]].concat()).exits(5);
    let sandbox = sandbox.script(wrong_below(7));
    sandbox.llm_do(&GUARDED).exits(5).says("worse than the baseline");

    keep_as_first(&sandbox, &[], 5);
    sandbox.script(wrong_below(1)).llm_do(&GUARDED).exits(0);
}

#[test]
fn a_guard_that_can_compare_only_a_few_cases_does_not_pass() {
    let check = json!([{ "equals": "yes" }]);
    let sandbox = with_cases(Sandbox::scripted("", wrong_below(0)), cases(3, check.clone()));
    keep_as_first(&sandbox, &[], 0);
    let sandbox = with_cases(sandbox, cases(10, check));
    sandbox.llm_do(&GUARDED).exits(1).says("most cases cannot be compared");
}

#[test]
fn a_score_that_drops_is_worse_though_every_case_passes() {
    let saying = |words: &str| json!([{ "input": "case 0", "text": format!("{words} more") }, { "text": words }]);
    let check = json!([{ "command": "wc -w", "score": true, "lower_is_better": true }]);
    let sandbox = with_cases(Sandbox::scripted("", json!([{ "text": "a b c" }])), cases(6, check));
    keep_as_first(&sandbox, &[], 0);
    let sandbox = sandbox.script(saying("a b c d e"));
    let text = sandbox.llm_do(&GUARDED).exits(5).stdout;
    assert!(text.contains("wc -w: 3.00 → 5.17 on 6 cases, a change of 1.74 to 2.60"), "{text}");
    let text = sandbox.script(saying("a")).llm_do(&GUARDED).exits(0).stdout;
    assert!(text.contains("It is better, and that is unlikely to be chance"), "{text}");
}

#[track_caller]
fn assert_regraded(sandbox: &Sandbox, more: &[&str]) {
    let ran = sandbox.llm_do(&[&GUARDED[..], more].concat()).exits(1).says("cannot tell");
    assert!(
        ran.stdout.contains("8 graded otherwise") && !ran.stdout.contains("worse"),
        "{}",
        ran.stdout
    );
}

#[test]
fn another_judge_is_no_regression() {
    let server = chat::server(|request| match request.text.contains("rubric") {
        true => chat::text(
            &json!({ "reason": "So.", "pass": request.body["model"] != "harsh" }).to_string(),
        ),
        false => chat::text(&format!("Answer {}", request.number)),
    });
    let sandbox =
        with_cases(Sandbox::served("", &server), cases(8, json!([{ "judge": "Is good" }])));
    let mut first = report(&sandbox, &[], 0);
    sandbox.write("first.json", first.to_string());
    assert_regraded(&sandbox, &["--judge-model", "openai-chat:harsh"]);

    // As an earlier release wrote it.
    first["models"][0].as_object_mut().unwrap().remove("case_interval");
    for case in first["cases"].as_array_mut().unwrap() {
        case["trials"][0]["checks"][0].as_object_mut().unwrap().remove("graders");
    }
    sandbox.write("first.json", first.to_string());
    assert_regraded(&sandbox, &["--judge-model", "openai-chat:harsh"]);
}

#[test]
fn a_command_that_has_broken_is_no_regression() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "yes" }]))
        .file("evals/check.sh", "test -e needed && grep -q yes")
        .file("needed", "");
    let sandbox = with_cases(sandbox, cases(8, json!([{ "command": "sh evals/check.sh" }])));
    keep_as_first(&sandbox, &[], 0);
    let sandbox = sandbox.script(json!([{ "text": "no" }]));
    sandbox.llm_do(&GUARDED).exits(5);

    let sandbox = sandbox.script(json!([{ "text": "yes" }]));
    std::fs::remove_file(sandbox.path("needed")).unwrap();
    assert_regraded(&sandbox, &[]);
    let sandbox = sandbox.script(json!([{ "text": "yes, in other words" }]));
    sandbox.write("evals/check.sh", "if then");
    assert_regraded(&sandbox, &[]);
}

#[test]
fn the_model_that_answered_is_named() {
    let server = chat::server(|request| match request.body["model"].as_str().unwrap() {
        "a" => Response::error(503, "Down"),
        _ => chat::text("yes"),
    });
    let sandbox = with_cases(Sandbox::served("", &server), cases(2, json!([{ "equals": "yes" }])));
    let flags = ["-m", "openai-chat:a", "--fallback-model", "openai-chat:b", "--max-retries", "0"];
    for more in [&[][..], &["--reuse", "last"]] {
        let all = report(&sandbox, &[&flags[..], more].concat(), 0);
        assert_eq!(all["models"][0]["fallbacks"], json!({ "openai-chat:b": 2 }));
        assert_eq!(all["cases"][0]["trials"][0]["answered_by"], "openai-chat:b");
    }
    let text = sandbox.llm_do(&[&["eval", "main.agent"], &flags[..]].concat()).exits(0).stdout;
    assert!(text.contains("\nopenai-chat:b in place of openai-chat:a "), "{text}");
}

#[test]
fn repeats_do_not_narrow_the_interval_that_is_shown() {
    let sandbox =
        with_cases(Sandbox::scripted("", wrong_below(0)), cases(5, json!([{ "equals": "yes" }])));
    let model = &report(&sandbox, &["--repeat", "20", "--html", "page.html"], 0)["models"][0];
    assert_eq!(
        [&model["interval"], &model["case_interval"]],
        [&json!(interval(100, 100)), &json!(interval(5, 5))]
    );
    let page = sandbox.read("page.html").unwrap();
    assert!(page.contains("57% to 100%") && !page.contains("96% to 100%"));
}

#[test]
fn the_best_of_several_models_is_named_and_errors_do_not_make_it() {
    let priced = |mut replies: Value, usd: f64| {
        for reply in replies.as_array_mut().unwrap() {
            reply["usage"] = json!({ "input_tokens": 10, "cost_usd": usd });
        }
        json!({ "replies": replies }).to_string()
    };
    let shaky = json!([{ "input": "case 0", "text": "yes" }, { "error": "Down" }]);
    let sandbox = Sandbox::scripted("", json!([]))
        .file("poor.json", priced(wrong_below(9), 0.001))
        .file("near.json", priced(wrong_below(2), 0.01))
        .file("good.json", priced(wrong_below(1), 0.1))
        .file("shaky.json", json!({ "replies": shaky }).to_string());
    let sandbox = with_cases(sandbox, cases(10, json!([{ "equals": "yes" }])));
    let models = ["-m", "script:poor.json", "-m", "script:near.json", "-m", "script:good.json"];
    let text = sandbox
        .llm_do(&[&["eval", "main.agent", "--html", "page.html"], &models[..]].concat())
        .exits(5)
        .stdout;
    let page = sandbox.read("page.html").unwrap();
    let best = "The best is script:good.json: 90% passed. Its lead over script:poor.json is unlikely to be chance. Its lead over script:near.json could be chance.";
    assert!(text.contains(best) && page.contains(best), "{text}");
    assert!(text.lines().any(|line| line.contains("80%  ████████████████····  $0.1000")), "{text}");
    assert!(page.contains("left: 10.0%; bottom: 80.0%") && page.contains("80% for $0.1000"));

    let all = report(&sandbox, &["-m", "script:shaky.json", "-m", "script:near.json"], 1);
    assert_eq!(
        (&all["models"][0]["pass_rate"], &all["best_model"]),
        (&json!(1.0), &json!("script:near.json"))
    );
}

#[test]
fn an_answer_that_was_cut_off_keeps_its_warning() {
    let server =
        chat::server(|_| chat::events([chat::content("yes, and"), chat::finish("length")]));
    let sandbox =
        with_cases(Sandbox::served("", &server), cases(1, json!([{ "contains": "yes" }])));
    let all = report(&sandbox, &["--html", "page.html"], 0);
    let warning = "the answer was cut off by the model's output limit";
    assert_eq!(all["cases"][0]["trials"][0]["warnings"], json!([warning]));
    assert!(
        sandbox.read("page.html").unwrap().contains("A warning in 1 trial: the answer was cut off")
    );
}

#[test]
fn a_resume_pays_only_for_the_errors() {
    static IS_DOWN: AtomicBool = AtomicBool::new(true);
    let server = chat::server(|request| {
        let is_judge = request.text.contains("rubric");
        let has = |case| request.text.contains(case);
        if IS_DOWN.load(SeqCst) && (has("case 0") || (is_judge && has("case 1"))) {
            Response::error(400, "Not now")
        } else if is_judge {
            chat::text(&json!({ "reason": "So.", "pass": !has("case 2") }).to_string())
        } else {
            chat::text("yes")
        }
    });
    let sandbox =
        with_cases(Sandbox::served("", &server), cases(4, json!([{ "judge": "Is good" }])));
    sandbox.llm_do(&["eval", "main.agent"]).exits(1).says("add --resume");
    assert_eq!(server.requests().len(), 7);
    IS_DOWN.store(false, SeqCst);
    let all = report(&sandbox, &["--resume"], 5);
    assert_eq!(
        (&all["passed"], &all["failed"], server.requests().len()),
        (&json!(3), &json!(1), 10)
    );
    sandbox.llm_do(&["eval", "main.agent", "--resume"]).exits(2);
}

#[test]
fn a_flaky_verdict_hides_no_regression() {
    let flaky = r#"grep -q yes && ! { test -e flake && test "$LLM_DO_CASE" = "case 9"; }"#;
    let sandbox =
        with_cases(Sandbox::scripted("", wrong_below(0)), cases(10, json!([{ "command": flaky }])));
    keep_as_first(&sandbox, &[], 0);
    sandbox.write("flake", "");
    sandbox.llm_do(&GUARDED).exits(1).says("graded otherwise passes less than before");
    let text = sandbox.script(wrong_below(7)).llm_do(&GUARDED).exits(5).stdout;
    assert!(text.contains("7 broke") && text.contains("1 graded otherwise"), "{text}");
}

#[test]
fn a_score_that_was_renamed_is_not_passed_over() {
    let mut checks = json!([{ "command": "wc -w", "score": true }]);
    let sandbox = with_cases(Sandbox::scripted("", wrong_below(0)), cases(2, checks.clone()));
    keep_as_first(&sandbox, &[], 0);
    checks[0]["name"] = json!("words");
    let sandbox = with_cases(sandbox, cases(2, checks));
    let text = sandbox.llm_do(&GUARDED).exits(1).says("a score that this eval lacks").stdout;
    for score in ["wc -w", "words"] {
        assert!(text.contains(&format!("`{score}` cannot be compared")), "{text}");
    }
}

#[test]
fn a_model_that_trails_only_by_its_errors_is_said_to_pass_more() {
    let input = |case: usize| format!("case {case}.");
    let script = |odd: std::ops::Range<usize>, key: &str| {
        let odd = odd.map(|case| json!({ "input": input(case), key: "no" }));
        json!({ "replies": odd.chain([json!({ "text": "yes" })]).collect::<Value>() }).to_string()
    };
    let cases: Value = (0..13).map(|case| json!({ "input": input(case) })).collect();
    let sandbox = Sandbox::scripted("", json!([]))
        .file("steady.json", script(0..6, "text"))
        .file("shaky.json", script(6..13, "error"));
    let sandbox = with_cases(sandbox, json!({ "expect": [{ "equals": "yes" }], "cases": cases }));
    let models = ["-m", "script:steady.json", "-m", "script:shaky.json", "-j", "1"];
    let text = sandbox.llm_do(&[&["eval", "main.agent"], &models[..]].concat()).exits(1).stdout;
    assert!(text.contains("more pass with script:shaky.json, and that is unlikely"), "{text}");
}
