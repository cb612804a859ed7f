//! What an eval says: failures, rates, comparisons and reports. And `runs export`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use llm_do_eval::statistics::{Pair, interval, p_value};
use llm_do_tests::{
    chat,
    journal::{ANSWER, three_deep},
    process::Running,
    protocol::schema,
    sandbox::{Sandbox, python, repository},
};
use serde_json::{Value, json};

use crate::{
    eval::{report, with_cases},
    timeline::{HOSTILE, open_page},
};

#[test]
fn the_statistics_are_scipys() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut counts = vec![(0, 1), (1, 1), (0, 50), (50, 50), (999, 1000)];
    counts.extend((1..40).map(|trials| (random.usize(..=trials), trials)));
    let mut sets: Vec<Vec<Pair>> =
        vec![vec![], vec![[(0, 1), (1, 1)]; 900], vec![[(300, 1000), (350, 1000)]]];
    for round in 0..60 {
        let (repeats, cases) = (if round < 30 { 1 } else { 6 }, random.usize(1..60));
        let mut side = || {
            let trials = random.usize(1..=repeats);
            (random.usize(..=trials), trials)
        };
        sets.push((0..cases).map(|_| [side(), side()]).collect());
    }
    let script = repository().join("tests/data/scipy_values.py");
    let mut scipy = Sandbox::default().program(python(), &[script.to_str().unwrap()]);
    let theirs = Running::piping(
        scipy.current_dir(repository()),
        json!({ "counts": counts, "sets": sets }).to_string(),
    );
    let theirs: Vec<f64> = serde_json::from_str(&theirs.exits(0).stdout).unwrap();
    let ours = counts.iter().flat_map(|&(passed, trials)| interval(passed, trials).unwrap());
    let ours: Vec<_> = ours.chain(sets.iter().map(|pairs| p_value(pairs))).collect();
    assert_eq!(ours.len(), theirs.len());
    for (at, (ours, theirs)) in ours.into_iter().zip(theirs).enumerate() {
        assert!((ours - theirs).abs() <= 1e-9 * theirs, "{at}: {ours} is not {theirs}");
    }
}

#[test]
fn repeats_give_rates_and_name_the_flaky_cases() {
    let coins = AtomicUsize::new(0);
    let server = chat::server(move |request| {
        chat::text(
            if request.text.contains("coin") && coins.fetch_add(1, SeqCst).is_multiple_of(4) {
                "no"
            } else {
                "yes"
            },
        )
    });
    let file = json!({ "expect": [{ "equals": "yes" }], "cases": [{ "input": "sure" }, { "input": "coin" }] });
    let sandbox = with_cases(Sandbox::served("", &server), file);
    let all = report(&sandbox, &["--repeat", "4"], 5);
    assert_eq!(
        (&all["cases"][0]["flaky"], &all["cases"][1]["flaky"], &all["cases"][1]["pass_rate"]),
        (&json!(false), &json!(true), &json!(0.75))
    );
    assert_eq!(
        (&all["passed"], &all["models"][0]["passed"], &all["models"][0]["interval"]),
        (&json!(1), &json!(7), &json!(interval(7, 8)))
    );
    let text = sandbox.llm_do(&["eval", "main.agent", "--repeat", "4"]).exits(5).stdout;
    assert!(
        text.contains("flaky   coin: passed 3 of 4 (30% to 95%)")
            && text.contains("7/8   88%  26% to 99.27%"),
        "{text}"
    );
}

#[test]
fn a_baseline_shows_what_broke_what_was_mended_and_whether_that_could_be_chance() {
    let cases = |last: &str| json!({ "expect": [{ "equals": "yes" }], "cases": (0..9).map(|case| json!({ "input": format!("case {case}") })).chain([json!({ "name": "last", "input": last })]).collect::<Value>() });
    let sandbox = with_cases(
        Sandbox::scripted("", json!([{ "input": "0", "text": "yes" }, { "text": "no" }])),
        cases("one"),
    );
    sandbox
        .llm_do(&["eval", "main.agent", "--baseline", "last"])
        .exits(2)
        .says("without --baseline first");
    assert!(sandbox.stored_runs().is_empty());
    let first = report(&sandbox, &[], 5);
    sandbox.write("first.json", first.to_string());
    report(&sandbox, &["--filter", "case 3"], 5);
    sandbox
        .llm_do(&["eval", "main.agent", "--junit", "evals/all.yaml"])
        .exits(2)
        .says("is not a report");

    let sandbox = with_cases(
        sandbox.script(json!([{ "input": "0", "text": "no" }, { "text": "yes" }])),
        cases("another"),
    );
    for baseline in ["last", &first["id"].as_str().unwrap()[..6], "first.json"] {
        let now = report(&sandbox, &["--baseline", baseline], 5);
        let comparison = &now["baseline"]["comparisons"][0];
        assert_eq!(
            (&now["baseline"]["id"], &comparison["compared"], &comparison["left_out"]),
            (&first["id"], &json!(9), &json!(1))
        );
        assert_eq!(
            (&comparison["broke"][0]["name"], comparison["mended"].as_array().unwrap().len()),
            (&json!("case 0"), 8)
        );
        assert_eq!(comparison["p_value"], 20.0 / 512.0);
    }
    let text = sandbox.llm_do(&["eval", "main.agent", "--baseline", "first.json"]).exits(5).stdout;
    let run = text.split("llm-do runs replay ").nth(1).unwrap().lines().next().unwrap();
    assert!(
        text.starts_with(
            "✗ case 0 · evals/all.yaml\n    expected  equals \"yes\"\n    answer    no\n"
        ),
        "{text}"
    );
    assert!(text.contains("11% → 89% on 9 cases: 1 broke, 8 mended. It is better, and that is unlikely to be chance (p = 0.039)."), "{text}");
    assert_eq!(sandbox.llm_do(&["runs", "replay", run]).exits(0).stdout, "no\n");
    assert!(
        sandbox
            .llm_do(&["eval", "main.agent", "--baseline", "last"])
            .stdout
            .contains("No change on 10 cases.")
    );
}

#[test]
fn other_programs_read_the_reports_in_which_text_stays_text() {
    let hostile = format!("{HOSTILE}\u{1b}[2J\u{0}\u{ffff}]]>");
    let cases = json!([{ "name": hostile, "input": hostile, "expect": [{ "equals": "x" }] }, { "name": "good", "input": "fine" }, { "input": "down" }]);
    let sandbox = with_cases(
        Sandbox::scripted("", json!([{ "input": "down", "error": "Down" }, { "text": "$input" }])),
        json!({ "cases": cases }),
    );
    let run = sandbox
        .llm_do(&["eval", "main.agent", "--junit", "out/junit.xml", "--html", "page.html"])
        .exits(1);
    assert!(!(run.stdout + &run.stderr).contains('\u{1b}'));
    let read = "import json, junitparser as j; x = j.JUnitXml.fromfile('out/junit.xml'); \
        print(json.dumps([x.tests, x.failures, x.errors, [[type(r).__name__, r.text] for s in x for c in s for r in c.result]]))";
    let junit: Value = serde_json::from_str(
        &Running::start(&mut sandbox.program(python(), &["-c", read])).finish().exits(0).stdout,
    )
    .unwrap();
    assert_eq!(
        json!([junit[0], junit[1], junit[2], junit[3][0][0], junit[3][1][0]]),
        json!([3, 1, 1, "Failure", "Error"])
    );
    assert!(junit[3][0][1].as_str().unwrap().contains(HOSTILE));
    let page = open_page(&sandbox, "good");
    assert_eq!(
        json!([page["foreign"], page["requests"], page["errors"], page["heading"]]),
        json!([0, 1, [], "1 passed · 1 failed · 1 error"])
    );
    assert!(
        page["before_click"]
            .as_array()
            .unwrap()
            .iter()
            .any(|text| text.as_str().unwrap().contains(HOSTILE))
    );
    assert!(
        !page["before_click"].to_string().contains("fine")
            && page["after_click"].to_string().contains("fine")
    );
}

#[test]
fn an_exported_script_replays_the_whole_tree_of_a_run_that_was_resumed() {
    let sandbox = three_deep(0).agent("main", "toolsets: [middle, shell]\ntools: [read_file]\nbefore: [{tool: read_file, args: {path: brief}}]");
    sandbox.run(&["--allow", "shell(=echo first >> effects; sleep 0)"]).exits(4);
    sandbox.resume("last", &["--approve-all"]).exits(0);
    let effects = sandbox.effects();
    for name in ["replay.yaml", "replay.json"] {
        sandbox.llm_do(&["runs", "export", "last", "--script", name]).exits(0);
        sandbox.write("effects", "");
        let replay = sandbox.run(&["--approve-all", "-m", &format!("script:{name}")]).exits(0);
        assert_eq!((replay.stdout.trim(), sandbox.effects()), (ANSWER, effects.clone()));
    }
    assert!(
        schema("script")
            .is_valid(&serde_json::from_str(&sandbox.read("replay.json").unwrap()).unwrap())
    );
    sandbox
        .llm_do(&["runs", "export", "last", "--script", "main.agent"])
        .exits(2)
        .says("is not a script");
}

#[test]
fn an_exported_case_joins_a_file_as_it_is_and_passes_with_no_side_effect() {
    let awkward = "$result/x: 007 \n  - yes\t\n\n# {{end}}";
    let server = chat::replying([
        chat::calls(&[("write_file", json!({ "path": "out", "content": "$input" }))]),
        chat::text(awkward),
    ]);
    let own = "# Ours.\ncases:\n- name: Go  # first\n  input: Hi\n\n# For all.\nexpect:\n- max_turns: 5\n";
    let sandbox = Sandbox::served("tools: [write_file]", &server).file("evals/a.yaml", own);
    sandbox.run(&["--approve-all"]).exits(0);
    sandbox
        .llm_do(&["runs", "export", "last", "--case", "evals/a.yaml", "--script", "s.yaml"])
        .exits(0);
    sandbox.llm_do(&["runs", "export", "last", "--case", "evals/new.yaml"]).exits(0);
    let (start, end) = own.split_once("\n# For").unwrap();
    let text = sandbox.read("evals/a.yaml").unwrap();
    assert!(text.starts_with(start) && text.ends_with(end) && text.contains("Go (2)"), "{text}");
    sandbox.write("out", "untouched");
    let all = report(
        &sandbox,
        &["-m", "script:s.yaml", "--filter", "go", "--allow", "write_file(none)"],
        1,
    );
    assert_eq!(
        (&all["passed"], &all["cases"][1]["trials"][0]["output"], sandbox.read("out").unwrap()),
        (&json!(2), &json!(awkward), "untouched".into())
    );
    assert!(
        all["cases"][0]["trials"][0]["error"]
            .as_str()
            .unwrap()
            .contains("--allow 'write_file(out)'")
    );
    assert_eq!(server.requests().len(), 2);
}
