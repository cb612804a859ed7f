//! What commit b61ba68 stored keeps working. `tests/data/b61ba68/README.md` says what is there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use llm_do_tests::{
    fleet::{Services, worker},
    process::Finished,
    sandbox::{Sandbox, repository},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The folder that the files were written in.
const THEN: &str = "/tmp/fixture";
const SUM: &str = ",\"sum\":\"";
const QUEUE: &str = "stored";
const QUEUED_TASK: &str = "7072e8b067944f08a0929a87467d46bd";
const JOB: &str = "job-4486bed3ddef";
const BASELINE: &str = "1baccad1ad41";

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The name of the folder that holds the state of the batch which writes `top/out.jsonl`.
fn batch_folder(top: &str) -> String {
    let digest = Sha256::digest(format!("{top}/out.jsonl"));
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn with_new_sums(journal: &str) -> String {
    let mut sum = crc32fast::Hasher::new();
    let seal = |line: &str| {
        let (body, _) = line.rsplit_once(SUM).unwrap();
        sum.update(body.as_bytes());
        format!("{body}{SUM}{:08x}\"}}\n", sum.clone().finalize())
    };
    journal.lines().map(seal).collect()
}

/// A scene's files by name, as if they had been written in this sandbox.
fn moved(scene: &str, sandbox: &Sandbox) -> Vec<(String, String)> {
    let top = sandbox.path("..").canonicalize().unwrap();
    let top = top.to_str().unwrap();
    // A detached job keeps its folder as a list of bytes.
    let as_bytes = |text: &str| text.bytes().map(|byte| format!("{byte},")).collect::<String>();
    let from = repository().join("tests/data/b61ba68").join(scene);
    let move_file = |path: &PathBuf| {
        let name = path.strip_prefix(&from).unwrap().to_str().unwrap();
        let text = fs::read_to_string(path).unwrap();
        let text = text.replace(THEN, top).replace(&as_bytes(THEN), &as_bytes(top));
        let text = if text.contains(SUM) { with_new_sums(&text) } else { text };
        (name.replace(&batch_folder(THEN), &batch_folder(top)), text)
    };
    files_under(&from).iter().map(move_file).collect()
}

fn load(scene: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.copy_data("b61ba68/project", "");
    for (name, text) in moved(scene, &sandbox) {
        sandbox.write(&format!("../{name}"), text);
    }
    sandbox
}

fn load_fleet() -> (Services, Sandbox) {
    let services = Services::start();
    let sandbox = load("fleet");
    for (name, text) in moved("fleet", &sandbox) {
        if let Some(key) = name.strip_prefix("store/") {
            services.put_object(QUEUE, key, text.as_bytes());
        }
    }
    let sandbox = services.join(sandbox, QUEUE);
    (services, sandbox)
}

fn llm_do(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.llm_do(&line.split(' ').collect::<Vec<_>>())
}

/// The oldest run with this input.
fn run_of(sandbox: &Sandbox, input: &str) -> String {
    let runs = sandbox.stored_runs();
    let run = runs.iter().rfind(|run| run["prompt"] == input).unwrap();
    run["run_id"].as_str().unwrap().into()
}

/// The calls that have run since the scene was stored, sorted. One that ran again is among them.
fn new_effects(scene: &str, sandbox: &Sandbox) -> Vec<String> {
    let stored = repository().join("tests/data/b61ba68").join(scene).join("effects");
    let stored = fs::read_to_string(stored).unwrap_or_default();
    let all = sandbox.read("../effects").unwrap();
    let mut lines: Vec<_> = all.strip_prefix(&stored).unwrap().lines().map(String::from).collect();
    lines.sort();
    lines
}

fn outputs(sandbox: &Sandbox) -> Value {
    sandbox.json_lines("../out.jsonl").iter().map(|row| row["output"].clone()).collect()
}

#[test]
fn runs_are_listed_and_shown() {
    let sandbox = load("runs");
    let runs = sandbox.stored_runs();
    let facts = |run: &Value| {
        json!([
            run["prompt"],
            run["status"],
            run["task_input_tokens"],
            run["waiting_for"][0]["tool"]
        ])
    };
    assert_eq!(
        runs.iter().map(facts).collect::<Vec<_>>(),
        [
            json!(["resumed", "completed", 180, null]),
            json!(["killed", "interrupted", 90, null]),
            json!(["waiting", "error", 180, "mail"]),
            json!(["done", "completed", 180, null]),
            json!(["resumed", "error", 90, null]),
        ]
    );
    for run in &runs {
        let id = run["run_id"].as_str().unwrap();
        assert!(sandbox.llm_do(&["runs", "show", id]).exits(0).stdout.contains("note"));
        sandbox.llm_do(&["runs", "replay", id]).exits(0);
    }
}

#[test]
fn runs_resume_and_repeat_nothing() {
    let sandbox = load("runs");
    for input in ["done", "killed"] {
        let resumed = sandbox.llm_do(&["resume", &run_of(&sandbox, input)]).exits(0);
        assert_eq!(resumed.stdout.trim(), format!("Heard {input}"));
    }
    sandbox.llm_do(&["resume", &run_of(&sandbox, "resumed")]).exits(2).says("resumed already");
    assert_eq!(new_effects("runs", &sandbox), [""; 0]);
}

#[test]
fn a_completed_run_takes_another_turn() {
    let sandbox = load("runs");
    let line = format!("resume {} more --no-stdin", run_of(&sandbox, "done"));
    assert_eq!(llm_do(&sandbox, &line).exits(0).stdout.trim(), "Heard more");
    assert_eq!(new_effects("runs", &sandbox), ["note more"]);
}

#[test]
fn a_waiting_run_takes_either_answer() {
    for (answer, effects) in [("approve", &["mail waiting"][..]), ("deny", &[])] {
        let sandbox = load("runs");
        let answered = sandbox.llm_do(&["runs", answer, &run_of(&sandbox, "waiting")]).exits(0);
        assert_eq!(answered.stdout.trim(), "Heard waiting");
        assert_eq!(new_effects("runs", &sandbox), effects);
    }
}

const BATCH: &str = "batch . rows.csv -o ../out.jsonl";

#[test]
fn a_half_done_batch_is_finished() {
    let sandbox = load("batch");
    let line = format!("{BATCH} --max-tokens 5000");
    llm_do(&sandbox, &line).exits(4);
    assert_eq!(
        outputs(&sandbox),
        json!(["Heard done", null, null, "Heard killed", "Heard unbegun"])
    );
    sandbox.llm_do(&["runs", "approve", &run_of(&sandbox, "waiting")]).exits(0);
    llm_do(&sandbox, &line).exits(1);
    llm_do(&sandbox, &format!("{line} --retry-failed")).exits(0);
    assert_eq!(
        outputs(&sandbox),
        json!(["Heard done", "Heard failed", "Heard waiting", "Heard killed", "Heard unbegun"])
    );
    assert_eq!(new_effects("batch", &sandbox), ["mail waiting", "note unbegun"]);
}

#[test]
fn a_batchs_finished_rows_are_current_wherever_they_now_stand() {
    let sandbox = load("batch");
    sandbox.write("rows.csv", "input\nunbegun\nkilled\nwaiting\nfailed\ndone\n");
    llm_do(&sandbox, BATCH).exits(4).says("1 row up to date");
    assert_eq!(
        outputs(&sandbox),
        json!(["Heard unbegun", "Heard killed", null, null, "Heard done"])
    );
    assert_eq!(new_effects("batch", &sandbox), ["note unbegun"]);
}

#[test]
fn a_batchs_finished_rows_are_out_of_date_once_its_project_has_changed() {
    let sandbox = load("batch");
    sandbox.write("main.agent", sandbox.read("main.agent").unwrap() + "Be brief.\n");
    llm_do(&sandbox, &format!("{BATCH} --limit 1")).exits(4).says("row 1. Add --repeat-effects");
    llm_do(&sandbox, &format!("{BATCH} --limit 1 --repeat-effects")).exits(0);
    assert_eq!(new_effects("batch", &sandbox), [""; 0]);
}

#[test]
fn a_run_says_what_it_lacks_for_a_rerun_and_repeats_no_effect() {
    let sandbox = load("runs");
    let run = run_of(&sandbox, "done");
    let shown = sandbox.llm_do(&["runs", "requests", &run, "2"]).exits(0).stdout;
    for part in ["only the names of its tools", "Do as you are told.", "Result of note"] {
        assert!(shown.contains(part), "{part:?} is not in:\n{shown}");
    }
    sandbox.llm_do(&["rerun", &run]).exits(2).says("pass --fresh");
    assert_eq!(sandbox.rerun(&run, &["--fresh"]).answer(), "Heard done");
    assert_eq!(new_effects("runs", &sandbox), [""; 0]);
}

#[test]
fn what_a_batch_had_spent_counts_once_towards_its_budget() {
    let sandbox = load("batch");
    llm_do(&sandbox, &format!("{BATCH} --max-tokens 550")).exits(3).says(" 600 tokens");
    assert_eq!(new_effects("batch", &sandbox), [""; 0]);
    llm_do(&sandbox, &format!("{BATCH} --allow mail")).exits(1).says(" 1000 tokens");
}

#[test]
fn a_half_done_eval_is_finished_and_compared_with_its_baseline() {
    let sandbox = load("evals");
    let finished = llm_do(&sandbox, "eval . --resume --baseline last --json").exits(0);
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(report["passed"], 4);
    assert_eq!(report["models"][0]["usage"]["requests"], 8);
    assert_eq!(report["baseline"]["id"], BASELINE);
    let comparison = &report["baseline"]["comparisons"][0];
    assert_eq!(comparison["compared"], 4);
    assert_eq!(comparison["pass_rate_before"], 0.75);
    assert!(comparison["mended"].to_string().contains("failed"), "{comparison}");
    assert_eq!(new_effects("evals", &sandbox), ["note unbegun"]);
}

#[test]
fn an_eval_that_recorded_no_requests_says_so_when_it_is_reused() {
    let finished = llm_do(&load("evals"), "eval . --reuse last --json").exits(0);
    let report: Value = serde_json::from_str(&finished.says("an earlier release").stdout).unwrap();
    let reuse = &report["reuse"];
    assert_eq!((&reuse["source"], &reuse["anew"]), (&BASELINE.into(), &4.into()));
    assert_eq!(reuse["reasons"][0]["trials"], 4);
    assert!(reuse["reasons"][0]["reason"].to_string().contains("an earlier release"), "{reuse}");
}

#[test]
fn a_run_is_undone_and_redone() {
    let sandbox = load("undo").file("draft", "new\n").file("made", "made\n");
    // The record has the files' modes, and these have followed the umask.
    assert!(sandbox.program("chmod", &["644", "draft", "made"]).status().unwrap().success());
    let files = || ["draft", "made"].map(|name| sandbox.read(name));
    assert!(llm_do(&sandbox, "runs diff last").exits(0).stdout.contains("-old\n+new\n"));
    llm_do(&sandbox, "runs undo last").exits(0);
    assert_eq!(files(), [Some("old\n".into()), None]);
    llm_do(&sandbox, "runs redo last").exits(0);
    assert_eq!(files(), [Some("new\n".into()), Some("made\n".into())]);
}

#[test]
fn a_kept_rule_still_allows_its_call() {
    let sandbox = load("rules");
    llm_do(&sandbox, "run . waiting --no-stdin").exits(0);
    assert_eq!(new_effects("rules", &sandbox), ["mail waiting", "note waiting"]);
}

#[test]
fn a_fleets_tasks_are_shown_answered_and_finished() {
    let (_services, sandbox) = load_fleet();
    let prompts =
        |runs: Vec<Value>| runs.iter().map(|run| run["prompt"].clone()).collect::<Value>();
    assert_eq!(
        prompts(sandbox.stored_runs()),
        json!(["row-waiting", "row-done", "waiting", "done"])
    );
    assert_eq!(prompts(sandbox.runs_with(&["--waiting"])), json!(["row-waiting", "waiting"]));
    let waiting = run_of(&sandbox, "waiting");
    assert!(sandbox.llm_do(&["runs", "show", &waiting]).exits(0).stdout.contains("mail"));

    let _worker = worker(&sandbox, &[]);
    sandbox.llm_do(&["runs", "approve", &waiting]).exits(0);
    let done = run_of(&sandbox, "done");
    for (run, input) in [(&*done, "done"), (&waiting, "waiting"), (QUEUED_TASK, "queued")] {
        assert_eq!(
            sandbox.llm_do(&["resume", run]).exits(0).stdout.trim(),
            format!("Heard {input}")
        );
    }
    assert_eq!(new_effects("fleet", &sandbox), ["mail waiting", "note queued"]);
}

#[test]
fn a_fleets_detached_batch_is_collected() {
    let (_services, sandbox) = load_fleet();
    let _worker = worker(&sandbox, &[]);
    sandbox.llm_do(&["resume", JOB]).exits(4);
    assert_eq!(outputs(&sandbox), json!(["Heard row-done", null, "Heard row-queued"]));
    sandbox.llm_do(&["runs", "approve", &run_of(&sandbox, "row-waiting")]).exits(0);
    sandbox.llm_do(&["resume", JOB]).exits(0).says(" 700 tokens");
    assert_eq!(
        outputs(&sandbox),
        json!(["Heard row-done", "Heard row-waiting", "Heard row-queued"])
    );
    assert_eq!(new_effects("fleet", &sandbox), ["mail row-waiting", "note row-queued"]);
}
