//! What an eval measures: labels, scores, and a judge's agreement with true verdicts.

use llm_do_eval::statistics::{mean, mean_interval, paired_p_value};
use llm_do_tests::{
    chat,
    process::Running,
    sandbox::{Sandbox, python, repository},
};
use serde_json::{Value, json};

use crate::{
    eval::{echoing, report, with_cases},
    timeline::HOSTILE,
};

fn reference(script: &str, given: Value) -> Value {
    let script = repository().join("tests/data").join(script);
    let mut command = Sandbox::default().program(python(), &[script.to_str().unwrap()]);
    let ran = Running::piping(command.current_dir(repository()), given.to_string());
    serde_json::from_str(&ran.exits(0).stdout).unwrap()
}

/// Holds `ours` to every field of `theirs`.
#[track_caller]
fn assert_close(ours: &Value, theirs: &Value, path: &str) {
    match theirs {
        Value::Object(fields) => {
            for (key, field) in fields {
                assert_close(&ours[key], field, &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(ours.as_array().unwrap().len(), items.len(), "{path}");
            for (at, item) in items.iter().enumerate() {
                assert_close(&ours[at], item, &format!("{path}[{at}]"));
            }
        }
        Value::Number(theirs) => {
            let [ours, theirs] = [ours.as_f64(), theirs.as_f64()].map(Option::unwrap);
            assert!((ours - theirs).abs() <= 1e-8 * theirs.abs(), "{path}: {ours} is not {theirs}");
        }
        _ => assert_eq!(ours, theirs, "{path}"),
    }
}

/// The model answers with its input, and the judge with the verdict that the answer names.
fn obedient() -> Sandbox {
    let verdict = |pass: bool| json!({ "reason": "As told.", "pass": pass }).to_string();
    let replies = json!([
        { "agent": "llm-do-judge", "input": "judge true", "text": verdict(true) },
        { "agent": "llm-do-judge", "input": "judge false", "text": verdict(false) },
        { "input": "down", "error": "Down" },
        { "text": "$input" },
    ]);
    Sandbox::scripted("", replies)
}

#[test]
fn the_metrics_are_scikit_learns() {
    let mut random = fastrand::Rng::with_seed(77);
    let (mut rows, mut labels) = (Vec::new(), Vec::new());
    for _ in 0..400 {
        let class = random.usize(..77);
        // The first five classes are never predicted, and 77 to 79 are never true.
        let said = if class >= 5 && random.bool() { class } else { random.usize(5..80) };
        let [class, said] = [class, said].map(|number| format!("class {number}"));
        let (text, said) = match random.usize(..20) {
            0 => ("down".into(), None),
            1 => ("It is not JSON".into(), None),
            2 => (json!({ "other": said }).to_string(), None),
            _ => (json!({ "intent": said }).to_string(), Some(said)),
        };
        rows.push(json!({ "text": text, "class": class }));
        labels.push((class, said));
    }
    let (mut answers, mut verdicts) = (Vec::new(), Vec::new());
    for _ in 0..60 {
        let truth = random.usize(..3) > 0;
        let judged = (random.usize(..10) > 0).then(|| truth == (random.usize(..4) > 0));
        let answer = judged.map_or("down".into(), |judged| format!("judge {judged}"));
        answers.push(json!({ "reply": answer, "ok": truth }));
        verdicts.push((truth, judged));
    }
    let cases = json!([
        { "data": "rows.json", "input": "{{text}}", "expect": [{ "label": "{{class}}", "field": "intent" }] },
        { "data": "answers.json", "answer": "{{reply}}", "expect": [{ "judge": "Is fine", "truth": "{{ok}}" }] },
    ]);
    let sandbox = obedient()
        .file("evals/rows.json", json!(rows).to_string())
        .file("evals/answers.json", json!(answers).to_string());
    let all = report(&with_cases(sandbox, json!({ "cases": cases })), &["--no-journal"], 1);
    let ours = &all["models"][0]["metrics"];
    let theirs = reference("sklearn_values.py", json!({ "labels": labels, "verdicts": verdicts }));
    assert_close(ours, &theirs, "metrics");
    for name in ["accuracy", "macro_f1"] {
        assert_close(&ours[name], &theirs["labels"][0][name], name);
    }
    assert!(ours["labels"][0]["unanswered"].as_u64() > Some(0));
    assert!(ours["judges"][0]["unanswered"].as_u64() > Some(0));
}

#[test]
fn the_means_are_scipys() {
    let mut random = fastrand::Rng::with_seed(5);
    let sets = [2, 3, 4, 5, 10, 31, 200, 3080]
        .into_iter()
        .flat_map(|n| [0.5, 0.48, 0.3].map(|shift| (n, shift)));
    let sets: Vec<Vec<_>> =
        sets.map(|(count, shift)| (0..count).map(|_| random.f64() - shift).collect()).collect();
    let ours = sets.iter().map(|set| {
        let [low, high] = mean_interval(set).unwrap();
        json!([mean(set), low, high, paired_p_value(set)])
    });
    assert_close(&ours.collect(), &reference("scipy_means.py", json!(sets)), "sets");
}

fn labelled(sandbox: Sandbox, rows: &str) -> Sandbox {
    let case = json!({ "data": "rows.csv", "expect": [{ "label": "{{label}}" }] });
    with_cases(sandbox.file("evals/rows.csv", rows), json!({ "cases": [case] }))
}

#[test]
fn of_many_classes_the_terminal_and_the_page_show_the_worst() {
    let mut rows = String::from("input,label\n");
    for class in 0..77 {
        rows += &format!("class_{class},class_{class}\n");
    }
    rows += &"class_40,class_70\n".repeat(3);
    rows += "class_70,class_40\nclass_1,class_2\n";
    let sandbox = labelled(echoing(), &rows);
    let text = sandbox.llm_do(&["eval", "main.agent", "--html", "page.html"]).exits(5).stdout;
    let page = sandbox.read("page.html").unwrap();
    for fact in
        ["It confuses class_70 and class_40 most: 4 times.", "77/82", "0.939", "All 77 classes"]
    {
        assert!(text.contains(fact) && page.contains(fact), "{fact}: {text}");
    }
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = text.lines().map(words).collect();
    assert!(lines.contains(&"class_70 0.500 0.250 0.333 4 2".into()), "{text}");
    assert!(lines.iter().any(|line| line.starts_with("1 class_70 1 3 ·")), "{text}");
    assert!(lines.len() < 90 && !text.contains("class_76"), "{text}");
    assert!(page.contains("class_70 → class_40: 3") && page.contains("class_76 → class_76: 1"));
}

#[test]
fn a_label_stays_text() {
    let label = format!("{HOSTILE}\u{1b}]").replace('"', "\"\"");
    let sandbox = labelled(echoing(), &format!("input,label\nplain,\"{label}\"\n"));
    let text = sandbox.llm_do(&["eval", "main.agent", "--html", "page.html"]).exits(5).stdout;
    assert!(!text.contains('\u{1b}') && text.contains("and plain most: 1 time."), "{text}");
    let page = sandbox.read("page.html").unwrap();
    assert!(!page.contains("<img") && !page.contains("<script"));
}

#[test]
fn a_right_answer_passes_however_json_spells_it() {
    let schema = "output_schema: {type: string, enum: [billing, fraud]}";
    let checks =
        json!([{ "equals": "{{label}}" }, { "label": "{{label}}" }, { "matches": "^{{label}}$" }]);
    let sandbox = Sandbox::scripted(schema, json!([{ "text": "\"billing\"" }]))
        .file("evals/rows.csv", "input,label\na,billing\nb,fraud\n");
    let sandbox =
        with_cases(sandbox, json!({ "cases": [{ "data": "rows.csv", "expect": checks }] }));
    let statuses = |all: &Value, case: usize| -> Value {
        let checks = all["cases"][case]["trials"][0]["checks"].as_array().unwrap();
        checks.iter().map(|check| check["status"].clone()).collect()
    };
    let all = report(&sandbox, &[], 5);
    assert_eq!(
        [0, 1].map(|case| statuses(&all, case)),
        [json!(vec!["passed"; 3]), json!(vec!["failed"; 3])]
    );

    let rows = [json!(["a"]), json!(["b"])].map(|tags| {
        json!({ "input": r#"{ "tags": ["a"], "n": 1 }"#, "want": { "n": 1, "tags": tags }, "tags": tags })
    });
    let checks = json!([{ "equals": "{{want}}" }, { "json": "{{want}}" }, { "json": { "tags": "{{tags}}" } }]);
    let sandbox = echoing().file("evals/rows.json", json!(rows).to_string());
    let all = report(
        &with_cases(sandbox, json!({ "cases": [{ "data": "rows.json", "expect": checks }] })),
        &[],
        5,
    );
    assert_eq!(
        [0, 1].map(|case| statuses(&all, case)),
        [json!(vec!["passed"; 3]), json!(vec!["failed"; 3])]
    );
}

#[test]
fn a_check_that_could_measure_nothing_is_refused_before_any_run() {
    let schema = "output_schema: {type: object, properties: {team: {type: string}}}";
    let sandbox =
        Sandbox::scripted(&format!("{schema}\ntools: [read_file]"), json!([{ "text": "x" }]))
            .file("evals/a.csv", "input,label,ok\nx,a,maybe\ny,,yes\n");
    for (case, says) in [
        ("data: a.csv", "these rows have no check"),
        ("expect: [{matches: 'x*'}]", "matches any answer"),
        ("expect: [{calls: {tool: read_file, at_least: 0}}]", "holds for any run"),
        ("expect: [{label: a}]", "say which `field` holds the label; its fields are `team`"),
        ("expect: [{label: a, field: taem}]", "has no field `taem`"),
        ("expect: [{equals: a, field: team}]", "`field` is for a check that has a `label`"),
        ("data: a.csv\n    expect: [{label: '{{label}}', field: team}]", "line 3"),
        ("data: a.csv\n    expect: [{judge: Good, truth: '{{ok}}'}]", "`truth` is `maybe`"),
        ("expect: [{judge: Good, score: true, at_least: 1}]", "every score from 1 to 5 would pass"),
        ("expect: [{judge: A, score: true}, {judge: B, score: true}]", "give one of them a `name`"),
        ("expect: [{not: {label: a, field: team}}]", "cannot be under `not`"),
        ("answer: a\n    expect: [{max_turns: 1}]", "the agent does not run"),
        ("turns: [{input: a}]", "either `input` or `turns`"),
    ] {
        sandbox.write("evals/a.yaml", format!("cases:\n  - input: x\n    {case}\n"));
        sandbox.llm_do(&["eval", "main.agent"]).exits(2).says(says).says("a.yaml:3:");
    }
    assert!(sandbox.stored_runs().is_empty());
}

#[test]
fn a_command_and_a_judge_give_scores_with_a_mean_and_an_interval() {
    let server = chat::server(|request| match request.text.contains("rubric") {
        true if request.text.contains("three") => chat::text(r#"{"reason": "Curt.", "score": 2}"#),
        true => chat::text(r#"{"reason": "Kind.", "score": 5}"#),
        false if request.text.contains("one") => chat::text("one"),
        false if request.text.contains("two") => chat::text("two two"),
        false => chat::text("three three three"),
    });
    let checks = json!([
        { "command": "wc -w; echo noise >&2", "score": true, "name": "words", "lower_is_better": true },
        { "judge": "Is polite", "score": true },
    ]);
    let cases = ["one", "two", "three"].map(|input| json!({ "input": input }));
    let sandbox =
        with_cases(Sandbox::served("", &server), json!({ "expect": checks, "cases": cases }));
    let all = report(&sandbox, &["--repeat", "2"], 5);
    let expected = json!([
        { "name": "words", "mean": 2, "cases": 3, "missing": 0, "case_interval": mean_interval(&[1.0, 2.0, 3.0]) },
        { "name": "judge, 1 to 5", "mean": 4, "lower_is_better": false },
    ]);
    assert_close(&all["models"][0]["metrics"]["scores"], &expected, "scores");
    assert_eq!(
        (&all["failed"], &all["cases"][2]["trials"][0]["checks"][1]["detail"]),
        (&json!(1), &json!("score 2\nCurt."))
    );
    let asked = server.requests().pop().unwrap().text;
    assert!(asked.contains("from 1 to 5") && !asked.contains(r#""pass""#), "{asked}");

    let before = server.requests().len();
    let again = report(&sandbox, &["--repeat", "2", "--reuse", "last"], 5);
    assert_eq!(
        (&again["models"][0]["metrics"], server.requests().len()),
        (&all["models"][0]["metrics"], before)
    );
}

#[test]
fn a_judge_is_measured_on_given_answers_and_the_cases_where_it_differs_are_named() {
    let server = chat::server(|request| {
        let passes = request.text.contains("please") || request.body["model"] == "lax";
        chat::text(&json!({ "reason": "I looked.", "pass": passes }).to_string())
    });
    let rows =
        "reply,polite\nYes please,PASS\nGo away,no\nGo away please,0\nThank you,TRUE\nNo,fail\n";
    let case = json!({ "data": "rows.csv", "answer": "{{reply}}", "expect": [{ "judge": "Is polite", "truth": "{{polite}}" }] });
    let sandbox = with_cases(
        Sandbox::served("", &server).file("evals/rows.csv", rows),
        json!({ "cases": [case] }),
    );
    let text = sandbox.llm_do(&["eval", "main.agent"]).exits(5).stdout;
    for fact in
        ["false pass  Go away please: I looked.", "false fail  Thank you: I looked.", "3/5", "0.17"]
    {
        assert!(text.contains(fact), "{fact}: {text}");
    }
    let requests = server.requests();
    assert!(
        requests.len() == 5
            && requests.iter().all(|it| it.text.contains("rubric") && !it.text.contains("truth"))
    );

    let reused = report(&sandbox, &["--reuse", "last"], 5);
    assert_eq!((&reused["reuse"]["whole"], server.requests().len()), (&json!(5), 5));
    // Here the judge is what is tested, so another one is compared.
    let lax = report(&sandbox, &["--judge-model", "openai-chat:lax", "--baseline", "last"], 5);
    let comparison = &lax["baseline"]["comparisons"][0];
    assert_eq!(
        (&comparison["compared"], comparison["broke"].as_array().unwrap().len()),
        (&json!(5), 2)
    );
}

#[test]
fn scores_of_one_name_must_mean_the_same_in_all_files() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "x" }]))
        .file("evals/a.csv", "input,topic\nx,tea\ny,ink\n");
    let with = |first: &str, second: &str| {
        for (file, check) in [("evals/a.yaml", first), ("evals/b.yaml", second)] {
            sandbox.write(
                file,
                format!("cases: [{{data: a.csv, expect: [{{score: true, {check}}}]}}]"),
            );
        }
        sandbox.llm_do(&["eval", "main.agent", "--dry-run"])
    };
    with("judge: A", "judge: B").exits(2).says("another rubric").says("b.yaml:1:");
    with("judge: A", "judge: A, lower_is_better: true").exits(2).says("another `lower_is_better`");
    with("judge: A, name: n", "command: wc, name: n").exits(2).says("another `scale`");
    with("judge: A, name: n", "judge: B, name: n").exits(0);
    with("judge: 'On {{topic}}'", "judge: 'On {{topic}}', at_least: 4").exits(0);
}
