//! Trying a batch before paying for it: `--where`, `--sample`, `--dry-run`, and a batch that reads
//! another's output.

use llm_do_tests::{chat, office, process::Finished, sandbox::Sandbox};
use serde_json::{Value, json};

const USAGE: &str = r#"{"input_tokens": 100, "output_tokens": 10, "cost_usd": 0.01}"#;

fn paying() -> Sandbox {
    let usage: Value = serde_json::from_str(USAGE).unwrap();
    let rows = (1..=100).map(|row| format!("{row},case {row:03},{}\n", ["a", "b"][row / 51]));
    Sandbox::scripted("", json!([{ "text": "$input", "usage": usage }]))
        .file("data.csv", format!("id,input,kind\n{}", rows.collect::<String>()))
}

fn batch(sandbox: &Sandbox, more: &[&str]) -> Finished {
    sandbox.llm_do(&[&["batch", "main.agent", "data.csv", "-o", "out.jsonl"], more].concat())
}

fn numbers(sandbox: &Sandbox) -> Vec<u64> {
    sandbox.json_lines("out.jsonl").iter().map(|row| row["row"].as_u64().unwrap()).collect()
}

fn dry_run(sandbox: &Sandbox, more: &[&str]) -> Value {
    let run = batch(sandbox, &[&["--dry-run", "--display", "json"], more].concat()).exits(0);
    serde_json::from_str(&run.stdout).unwrap()
}

#[test]
fn a_sample_and_conditions_add_to_the_output_and_no_row_runs_twice() {
    let sandbox = paying();
    batch(&sandbox, &["--sample", "10"]).exits(0).says("10 of 10 rows");
    let sample = numbers(&sandbox);
    assert!(sample.len() == 10 && sample[0] < 50 && sample[9] > 50, "{sample:?}");
    batch(&sandbox, &["--sample", "10"]).exits(0).says("No row to run");
    batch(&sandbox, &["--where", "Kind=b", "--where", "id!=51", "--limit", "2"]).exits(0);
    let mut expected = [sample, vec![52, 53]].concat();
    expected.sort_unstable();
    expected.dedup();
    assert_eq!(numbers(&sandbox), expected);
    batch(&sandbox, &[]).exits(0);
    assert_eq!(numbers(&sandbox), Vec::from_iter(1..=100));
    assert_eq!(sandbox.stored_runs().len(), 100);
    batch(&sandbox, &["--limit", "5"])
        .exits(0)
        .says("5 from before · 550 tokens · $0.0500 · $1.00 in all");
    batch(&sandbox, &["--limit", "5", "--template", "Now {{input}}"])
        .exits(0)
        .says("550 tokens · $0.05");
    sandbox.write("data.csv", "input\nother\n");
    batch(&sandbox, &[]).exits(0).says("100 rows gone from the data").says("110 tokens · $0.01");
}

#[test]
fn conditions_that_choose_nothing_are_explained_and_hide_a_bad_input() {
    let sandbox = paying();
    batch(&sandbox, &["--where", "kind=A"]).exits(2).says("`kind` has values such as `a`, `b`");
    batch(&sandbox, &["--where", "sort!=a"]).exits(2).says("no such column");
    batch(&sandbox, &["--where", "id>=5"]).exits(2).says("COLUMN!=VALUE");
    sandbox.write("data.csv", "id,input\n1,\n2,b\n");
    batch(&sandbox, &["--where", "input!="]).exits(0);
    assert_eq!(numbers(&sandbox), [2]);
}

#[test]
fn a_corrected_row_that_has_mailed_is_noticed_although_only_a_sample_has_run() {
    let server = office::model();
    let sandbox =
        office::project(&server, &[office::MAIL]).file("data.csv", "input\nAnn\nBen\nCleo\n");
    let words = ["batch", ".", "data.csv", "-o", "out.jsonl", "--limit", "1"];
    sandbox.llm_do(&words).exits(0);
    sandbox.write("data.csv", "input\nBen\nCleo\nAnne\n");
    sandbox.llm_do(&words).exits(2).says("a corrected row would act a second time");
    sandbox.write("data.csv", "input\nBen\nCleo\n");
    sandbox.llm_do(&words).exits(0);
    assert_eq!(sandbox.mails(), ["Ann", "Ben"]);
}

#[test]
fn a_dry_run_prices_the_first_requests_and_changes_nothing() {
    let server = chat::server(|_| chat::text("ok"));
    let sandbox = Sandbox::served("", &server)
        .file("data.csv", format!("input\n{0}\n{0}\n", "x".repeat(3987)));

    let facts = dry_run(&sandbox, &["-m", "openai-chat:gpt-4o"]);
    // With "You are main.", each request has 4,000 bytes.
    assert_eq!((&facts["to_run"], &facts["usage"]["input_tokens"]), (&json!(2), &json!(2000)));
    let expected = (2000.0 * 2.5 + 400.0 * 10.0) / 1e6;
    assert!((facts["usage"]["cost_usd"].as_f64().unwrap() - expected).abs() < 1e-9, "{facts}");
    let (run, requests) = server.counting(|| batch(&sandbox, &["--dry-run"]).exits(0));
    assert!(
        run.stdout.contains("2 rows to run") && run.stdout.contains("assumes one reply"),
        "{}",
        run.stdout
    );
    assert!(
        requests == 0 && sandbox.read("out.jsonl").is_none() && sandbox.stored_runs().is_empty()
    );
}

#[test]
fn after_a_sample_a_dry_run_goes_by_its_cost_and_counts_only_what_is_left() {
    let sandbox = paying();
    batch(&sandbox, &["--sample", "10"]).exits(0);
    let before = sandbox.read("out.jsonl");
    let facts = dry_run(&sandbox, &[]);
    assert_eq!((&facts["to_run"], &facts["sample"]["rows"]), (&json!(90), &json!(10)));
    assert_eq!(facts["usage"]["input_tokens"], 9000);
    assert!((facts["usage"]["cost_usd"].as_f64().unwrap() - 0.9).abs() < 1e-9, "{facts}");
    let other = sandbox.llm_do(&["batch", "main.agent", "data.csv", "--dry-run"]).exits(0).stdout;
    assert!(
        other.contains("$1.00") && other.contains("10 rows of out.jsonl really used"),
        "{other}"
    );

    sandbox.write("main.agent", "---\ndescription: Changed.\n---\nYou are main.\n");
    let facts = dry_run(&sandbox, &[]);
    assert_eq!((&facts["to_run"], &facts["sample"]["is_out_of_date"]), (&json!(100), &json!(true)));
    assert_eq!((sandbox.read("out.jsonl"), sandbox.stored_runs().len()), (before, 10));
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
}

#[test]
fn a_batch_reads_the_answers_of_another_in_every_format() {
    let schema =
        "output_schema: {type: object, properties: {label: {type: string}, note: {type: string}}}";
    let answer = json!({ "label": "- new", "note": "'=1" }).to_string();
    let replies = json!([{ "agent": "next", "text": "$input" }, { "input": "bad", "error": "Down" }, { "text": answer }]);
    let sandbox = Sandbox::scripted(schema, replies).agent("next", "");
    sandbox.write("data.csv", "id,input,label\n1,good,old\n2,bad,old\n");
    for out in ["a.jsonl", "a.csv", "a.tsv.gz", "a.xlsx", "a.parquet"] {
        let first = sandbox.llm_do(&["batch", "main.agent", "data.csv", "-o", out]).exits(1);
        assert_eq!(
            first.stderr.contains("2 cells got a '"),
            out.contains("sv"),
            "{}",
            first.stderr
        );
        let template = "{{id}} {{label}} {{output.label}} {{output.note}}";
        let words = ["batch", "next.agent", out, "--template", template];
        sandbox.llm_do(&words).exits(2).says("--where status=completed");
        let second =
            sandbox.llm_do(&[&words[..], &["--where", "status=completed"]].concat()).exits(0);
        let row: Value = serde_json::from_str(&second.stdout).unwrap();
        assert_eq!(row["output"], "1 old - new '=1", "{out}");
    }
}

#[test]
fn a_row_names_the_fallback_that_has_answered() {
    let server = chat::server(|request| match request.body["model"].as_str() {
        Some("b") => chat::text("ok"),
        _ => llm_do_tests::server::Response::error(402, "no credit"),
    });
    let sandbox = Sandbox::served("", &server).file("data.csv", "input\nx\n");
    batch(&sandbox, &["-m", "openai-chat:a", "--fallback-model", "openai-chat:b"]).exits(0);
    let row = &sandbox.json_lines("out.jsonl")[0];
    assert_eq!(row["model"], "openai-chat:b");
    assert!(row["warnings"].to_string().contains("fallback model `openai-chat:b`"), "{row}");
}

#[test]
fn an_eval_takes_the_same_rows_as_a_batch_and_has_a_dry_run_too() {
    let cases = "cases: [{data: ../data.csv, name: '{{id}}', expect: [{contains: case}]}]";
    let sandbox = paying().file("evals/all.yaml", cases);
    let eval = |more: &[&str]| -> Value {
        let run = sandbox.llm_do(&[&["eval", "main.agent", "--json"], more].concat()).exits(0);
        serde_json::from_str(&run.stdout).unwrap()
    };
    let choice = ["--where", "kind=b", "--sample", "5", "--seed", "3"];
    batch(&sandbox, &choice).exits(0);
    let name = |case: &Value| case["name"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        eval(&choice)["cases"].as_array().unwrap().iter().map(name).collect::<Vec<u64>>(),
        numbers(&sandbox)
    );
    let facts = eval(&["--dry-run", "--repeat", "2"]);
    assert_eq!((&facts["trials"], &facts["models"][0]["sample"]["rows"]), (&json!(200), &json!(5)));
    assert_eq!(facts["models"][0]["usage"]["input_tokens"], 20_000);
    assert_eq!(sandbox.stored_runs().len(), 10);

    sandbox.write("data.csv", "id,input\n1,case\n2\n");
    sandbox.llm_do(&["eval", "main.agent"]).exits(2).says("line 3");
    sandbox
        .llm_do(&["eval", "main.agent", "--skip-bad-rows"])
        .exits(0)
        .says("skipped ../data.csv, line 3");
}

#[test]
fn a_row_that_another_template_leaves_empty_keeps_its_result() {
    let sandbox = paying().file("data.csv", "lang,en,de\nen,hello,\nde,,hallo\n");
    batch(&sandbox, &["--where", "lang=en", "--template", "{{en}}"]).exits(0);
    batch(&sandbox, &["--where", "lang=de", "--template", "{{de}}"]).exits(0);
    let answers = sandbox.json_lines("out.jsonl").into_iter().map(|row| row["output"].clone());
    assert_eq!(answers.collect::<Value>(), json!(["hello", "hallo"]));
}

#[test]
fn an_edited_row_does_not_mail_again_for_having_anothers_prompt() {
    let server = office::model();
    let sandbox = office::project(&server, &[office::MAIL]);
    for note in ["", "seen"] {
        sandbox.write("data.csv", format!("id,input,note\n1,Ann,\n2,Ann,{note}\n"));
        sandbox.llm_do(&["batch", ".", "data.csv", "-o", "out.jsonl", "--where", "id=2"]).exits(0);
    }
    assert_eq!((sandbox.mails(), numbers(&sandbox)), (vec!["Ann".into()], vec![2]));
}

#[test]
fn a_prune_by_age_keeps_a_young_batch_whose_output_is_away() {
    let sandbox = paying();
    batch(&sandbox, &["--limit", "2"]).exits(0);
    let move_out = |from, to| std::fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
    move_out("out.jsonl", "away");
    sandbox.llm_do(&["runs", "prune", "--older-than", "30d"]).exits(0);
    move_out("away", "out.jsonl");
    batch(&sandbox, &["--limit", "2"]).exits(0).says("No row to run");
}
