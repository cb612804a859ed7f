//! Finding stored runs: the filters, the index, and the runs of earlier releases.

use std::fs;

use llm_do_tests::{
    sandbox::Sandbox,
    served::{Served, output_text},
};
use serde_json::{Value, json};

use crate::assert_error;

fn prompts(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    let prompt = |run: &Value| run["prompt"].as_str().unwrap().chars().take(10).collect();
    sandbox.runs_with(flags).iter().map(prompt).collect()
}

fn with_three_runs() -> Sandbox {
    let sandbox =
        Sandbox::scripted("", json!([{ "input": "Fail", "error": "down" }, { "text": "$input" }]))
            .agent("other", "");
    sandbox
        .llm_do(&["run", "main.agent", &format!("First ÉTÉ {} 100%_sure", "word ".repeat(100))])
        .exits(0);
    sandbox.llm_do(&["run", "other.agent", "Fail"]).exits(1);
    sandbox.llm_do(&["run", "other.agent", "Third"]).exits(0);
    sandbox
}

#[test]
fn the_list_is_filtered_by_agent_status_and_text() {
    let sandbox = with_three_runs();
    for (flags, expected) in [
        (&["--agent", "other"][..], &["Third", "Fail"][..]),
        (&["--agent", "other", "-n", "1"], &["Third"]),
        (&["--status", "Error"], &["Fail"]),
        (&["--status", "completed", "--agent", "main"], &["First ÉTÉ "]),
        (&["--search", "été"], &["First ÉTÉ "]),
        (&["--search", "%_SURE"], &["First ÉTÉ "]),
        (&["--search", "' OR 1 --"], &[]),
        (&["-n", "0"], &[]),
    ] {
        assert_eq!(prompts(&sandbox, flags), expected, "{flags:?}");
    }
    sandbox.llm_do(&["runs", "list", "--status", "done"]).exits(2).says("interrupted");
}

#[test]
fn an_index_that_is_missing_or_damaged_is_built_anew() {
    let sandbox = with_three_runs();
    let (index, all) =
        (sandbox.path("../home/runs/index/runs.sqlite"), prompts(&sandbox, &["-n", "5"]));
    let whole = fs::read(&index).unwrap();
    let garbled = [&whole[..4096], &vec![0xa5; whole.len() - 4096]].concat();
    for content in [
        &b""[..],
        b"not a database, but long enough to be taken for one",
        &whole[..whole.len() / 2],
        &garbled,
    ] {
        fs::write(&index, content).unwrap();
        assert_eq!(prompts(&sandbox, &["-n", "5"]), all);
    }
    fs::remove_dir_all(index.parent().unwrap()).unwrap();
    assert_eq!(sandbox.resume("last", &[]).exits(0).answer(), "Third");
    // Nothing can be written where the index belongs.
    fs::remove_dir_all(index.parent().unwrap()).unwrap();
    fs::write(index.parent().unwrap(), "").unwrap();
    sandbox.llm_do(&["runs", "rm", "last"]).exits(0);
    assert_eq!(prompts(&sandbox, &["-n", "5"]), all);
}

#[test]
fn journals_that_come_and_go_behind_the_index_are_noticed_and_a_removed_prompt_leaves_it() {
    let sandbox = with_three_runs();
    let third = sandbox.runs_with(&["-n", "1"])[0]["run_id"].as_str().unwrap().to_owned();
    let journal = sandbox.journal(&third);
    fs::remove_file(sandbox.journal_path(&third)).unwrap();
    assert_eq!(prompts(&sandbox, &["-n", "1"]), ["Fail"]);
    // As an older release writes one, and with a run of this release after it.
    fs::write(sandbox.journal_path(&third), journal).unwrap();
    sandbox.llm_do(&["run", "main.agent", "unmistakable"]).exits(0);
    assert_eq!(prompts(&sandbox, &["-n", "2"]), ["unmistakab", "Third"]);

    let has_prompt = || {
        String::from_utf8_lossy(&fs::read(sandbox.path("../home/runs/index/runs.sqlite")).unwrap())
            .contains("unmistakable")
    };
    assert!(has_prompt());
    sandbox.llm_do(&["runs", "rm", "last"]).exits(0);
    assert!(!has_prompt());
}

/// The files under `data/journal-v*` never change. Each of these folders has a run that was killed
/// during a command, one that stopped for want of an approval, and a response that is paused for one.
#[test]
fn the_unfinished_runs_of_every_format_are_found_and_go_on() {
    for folder in ["journal-v1/unfinished", "journal-v2"] {
        let sandbox = Sandbox::default();
        sandbox.copy_data("journal-v1/unfinished/project", "");
        assert_eq!(sandbox.stored_runs().len(), 0);
        sandbox.copy_data(&format!("{folder}/home"), "../home");
        let id = |prompt: &str| {
            sandbox.runs_with(&["--search", prompt]).pop().unwrap()["run_id"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        assert_eq!(prompts(&sandbox, &["--waiting"]), ["paused", "stopped"], "{folder}");

        let killed = &sandbox.runs_with(&["--status", "interrupted"])[0];
        assert_eq!((&killed["prompt"], &killed["cost_usd"]), (&json!("killed"), &json!(0.25)));
        assert_error(
            sandbox.resume(&id("killed"), &[]).exits(0).results()[0],
            "outcome is unknown",
        );
        for prompt in ["stopped", "paused"] {
            assert_eq!(sandbox.llm_do(&["runs", "approve", &id(prompt)]).exits(0).stdout, "Done\n");
            assert_eq!(sandbox.read(prompt).unwrap(), "written");
        }
        assert_eq!(sandbox.runs_with(&["--waiting"]).len(), 0);
    }
}

/// This folder has a task that finished and one that stopped for want of an approval, each with a rerun.
#[test]
fn stored_reruns_show_their_requests_go_on_and_are_reused() {
    let sandbox = Sandbox::default();
    sandbox.copy_data("journal-v1/unfinished/project", "");
    sandbox.copy_data("journal-v3/home", "../home");
    let newest = |prompt: &str| {
        sandbox.runs_with(&["--search", prompt])[0]["run_id"].as_str().unwrap().to_owned()
    };
    let shown = sandbox.llm_do(&["runs", "requests", &newest("finished"), "2", "--json"]).exits(0);
    let request: Value = serde_json::from_str(&shown.stdout).unwrap();
    assert_eq!((&request["status"], &request["missing"]), (&json!("reused"), &Value::Null));
    assert_eq!(request["messages"][2]["content"], "Wrote 7 characters to finished");

    assert_eq!(prompts(&sandbox, &["--waiting"]), ["stopped"]);
    assert_eq!(sandbox.llm_do(&["runs", "approve", &newest("stopped")]).exits(0).stdout, "Done\n");
    assert_eq!(sandbox.read("stopped").unwrap(), "written");

    let rerun = ["rerun", &newest("finished"), "--approve-all", "--keep-files"];
    sandbox.llm_do(&rerun).exits(0).says("reused 2 replies");
}

fn bytes_under(folder: &std::path::Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .map(|path| if path.is_dir() { bytes_under(&path) } else { path.metadata().unwrap().len() })
        .sum()
}

#[test]
fn a_history_that_is_sent_whole_each_turn_is_stored_once_and_goes_with_its_last_run() {
    let sandbox = Sandbox::scripted("", json!([{ "text": "Noted" }]));
    let (served, runs) = (Served::start(&sandbox, &["main.agent"]), sandbox.path("../home/runs"));
    let (mut history, mut ids, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for turn in 0..120 {
        history.push(
            json!({ "role": "user", "content": format!("Turn {turn} {}", "word ".repeat(200)) }),
        );
        // As chat front ends do, it changes the first message every time.
        let clock = json!({ "role": "system", "content": format!("The time is {turn}") });
        let response = served.respond(json!({ "input": ([&[clock], &history[..]].concat()) }));
        history.push(json!({ "role": "assistant", "content": output_text(&response) }));
        ids.push(response["id"].as_str().unwrap()[5..].to_owned());
        sizes.push(bytes_under(&runs));
    }
    assert!(
        sizes[119] < sizes[59] * 22 / 10,
        "twice the turns take {} bytes against {}",
        sizes[119],
        sizes[59]
    );

    sandbox.llm_do(&["runs", "prune", "--keep", "1"]).exits(0);
    let path = format!("/v1/responses/resp_{}/input_items?order=asc&limit=100", ids[119]);
    let items = llm_do_tests::served::json_reply(served.send(&path, "")).1;
    let texts = [0, 1, 99]
        .map(|at| items["data"][at]["content"][0]["text"].as_str().unwrap()[..7].to_owned());
    assert_eq!(texts, ["The tim", "Turn 0 ", "Turn 49"]);
    let model = llm_do_tests::chat::replying([llm_do_tests::chat::text("Yes")]);
    let sandbox = sandbox.env("OPENAI_BASE_URL", &model.url()).env("OPENAI_API_KEY", "x");
    sandbox.resume("last", &["Still there?", "-m", "openai-chat:mock"]).exits(0);
    let sent = model.requests()[0].body["messages"].as_array().unwrap()[1..=history.len()].to_vec();
    assert_eq!(sent, history);

    let segment = fs::read_dir(runs.join("histories"))
        .unwrap()
        .map(|entry| entry.unwrap().path().join("content"));
    segment.for_each(|path| {
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("word", "ward")).unwrap()
    });
    sandbox.resume("last", &["And now?"]).fails(2, &["history", "has been changed"]);
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    assert_eq!(fs::read_dir(runs.join("histories")).unwrap().count(), 0);
}
