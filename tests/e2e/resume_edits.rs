//! Resuming after the project has changed or moved, and what is told of a task that took several runs.

use std::fs;

use llm_do_tests::{
    chat,
    process::{Running, Signal},
    sandbox::Sandbox,
};
use serde_json::json;

#[test]
fn a_before_step_that_has_run_does_not_run_again_wherever_it_is_moved() {
    let step =
        |name: &str| format!("{{tool: shell, args: {{command: 'echo {name} | tee -a effects'}}}}");
    let before = |names: &[&str]| {
        format!("before: [{}]", names.iter().map(|name| step(name)).collect::<Vec<_>>().join(", "))
    };
    let server = chat::replying([chat::text("Done")]);
    let mut sandbox = Sandbox::served(&before(&["mail", "gate"]), &server);
    let allow = |name: &str| format!("--allow=shell(=echo {name} | tee -a effects)");
    sandbox.json(&[&allow("mail"), &allow("new")]).exits(4);
    for names in [&["new", "mail", "gate"][..], &["gate", "new"]] {
        sandbox = sandbox.agent("main", &before(names));
        sandbox.resume("last", &[]).exits(4);
    }
    let sandbox = sandbox.agent("main", &before(&["gate", "mail", "new"]));
    sandbox.resume("last", &["--approve-all"]).exits(0);
    assert_eq!(sandbox.effects(), ["gate", "mail", "new"]);

    // The history that is rebuilt from the journals is the one that the model was sent.
    sandbox.resume("last", &["More", "--approve-all"]).exits(0);
    let [sent, rebuilt] = [0, 1].map(|at| {
        server.requests()[at].body["messages"][1]["content"].as_str().unwrap().to_owned()
    });
    assert!(
        sent == rebuilt
            && sent.find("gate") < sent.find("mail")
            && sent.find("mail") < sent.find("new"),
        "{sent}\n{rebuilt}"
    );
}

#[test]
fn a_tool_that_has_finished_does_not_run_again_to_reach_the_agent_that_failed_it() {
    let source = r#"
from llm_do.runtime import CallContext
async def notify(ctx: CallContext):
    """Sends a mail."""
    with open("effects", "a") as log:
        log.write("mail\n")
    return await ctx.call_agent("child", "Go")
TOOLS = [notify]
"#;
    let replies = |last| json!([{ "agent": "child", "error": "down" }, { "turn": 1, "calls": [{ "tool": "notify" }] }, last]);
    let manifest =
        json!({ "python_files": ["tools.py"], "agent_files": ["main.agent", "child.agent"] });
    let sandbox = Sandbox::scripted("tools: [notify]", replies(json!({ "error": "down" })))
        .agent("child", "")
        .file("tools.py", source)
        .project(manifest);
    assert_eq!(sandbox.json(&[]).fails(1, &["down"]).events("agent_start").len(), 2);
    let sandbox = sandbox.script(replies(json!({ "text": "$result" })));
    assert!(sandbox.resume("last", &[]).exits(0).answer().contains("the agent `child` failed"));
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_killed_task_shows_its_whole_cost_and_counts_each_call_once() {
    let replies = |delay_ms: u64| {
        let usage = json!({ "input_tokens": 10, "output_tokens": 1, "cost_usd": 0.25 });
        let calls = json!([{ "tool": "child", "args": { "input": "$item" }, "each": ["a", "b", "slow", "slow"] }]);
        json!([{ "agent": "main", "turn": 1, "calls": calls, "usage": usage }, { "input": "slow", "delay_ms": delay_ms, "usage": usage }, { "text": "Done", "usage": usage }])
    };
    let sandbox = Sandbox::scripted("toolsets: [child]", replies(600_000)).agent("child", "");
    let running = Running::start(&mut sandbox.run_command(&[]));
    llm_do_tests::process::eventually(|| {
        sandbox.stored_runs().pop().filter(|run| run["task_cost_usd"] == 0.75)
    })
    .unwrap();
    running.wait_for("✓ child a").wait_for("✓ child b").signal(Signal::KILL);
    running.finish();
    let sandbox = sandbox.script(replies(0));
    sandbox
        .llm_do(&["resume", "last"])
        .exits(0)
        .says("whole task, with the runs before: 60 in · 6 out · $1.50");

    let costs: Vec<_> = sandbox
        .stored_runs()
        .iter()
        .map(|run| json!([run["cost_usd"], run["task_cost_usd"]]))
        .collect();
    assert_eq!(costs, [json!([0.75, 1.5]), json!([0.75, 0.75])]);
    let table = sandbox.llm_do(&["runs", "list"]).exits(0).stdout;
    assert!(
        table.contains("WHOLE TASK")
            && table.contains("$1.50")
            && table.matches("$0.75").count() == 2,
        "{table}"
    );
    let totals = |expected: [&str; 2]| {
        let shown = sandbox.llm_do(&["runs", "show", "last"]).exits(0).stdout;
        let row: Vec<_> = shown
            .lines()
            .find(|line| line.starts_with("(all)"))
            .unwrap()
            .split_whitespace()
            .collect();
        assert_eq!(row[1..3], expected, "{shown}");
    };
    totals(["5", "4"]);
    sandbox.resume("last", &["Again"]).exits(0);
    totals(["10", "8"]);
    assert_eq!(sandbox.stored_runs()[0]["task_cost_usd"], 1.5);
}

#[test]
fn after_a_compaction_in_a_chat_a_resume_gives_the_last_real_answer() {
    let sandbox = Sandbox::scripted(
        "",
        json!([{ "match": "The record:", "text": "A summary" }, { "text": "The real answer" }]),
    );
    Running::piping(&mut sandbox.run_command(&["--chat"]), "/compact\n/compact\n").exits(0);
    assert_eq!(sandbox.resume("last", &[]).exits(0).answer(), "The real answer");
}

#[test]
fn a_flag_names_the_new_place_of_a_project_that_has_moved() {
    let write = ("write_file", json!({ "path": "out", "content": "x" }));
    // The run's folder, its path, what is moved to `new`, the flag's value, and where the file lands.
    for (folder, path, moved, flag, written) in [
        ("top/inner", "main.agent", "top/inner", "new", "new/out"),
        ("top/inner/sub", "../main.agent", "top/inner", "new/main.agent", "new/sub/out"),
        ("top", "inner/main.agent", "top", "new/inner", "new/out"),
        ("top", "inner/main.agent", "top/inner", "new", "top/out"),
    ] {
        let sandbox = Sandbox::default()
            .agent("top/inner/main", "toolsets: [filesystem_cwd]")
            .script(crate::calling(std::slice::from_ref(&write)))
            .file("top/inner/sub/keep", "");
        Running::start(sandbox.command(&["run", path, "Go"]).current_dir(sandbox.path(folder)))
            .finish()
            .exits(4);
        fs::rename(sandbox.path(moved), sandbox.path("new")).unwrap();
        let id = sandbox.stored_runs()[0]["run_id"].as_str().unwrap().to_owned();
        sandbox.resume(&id, &[]).fails(2, &["no longer there", "--project"]);
        let resumed = sandbox.resume(&id, &["--project", flag, "--approve-all"]).exits(0);
        assert!(
            sandbox.read(written).is_some() && resumed.events("warning").is_empty(),
            "{written}"
        );
        sandbox.resume(resumed.id(), &[]).exits(0);
    }
}
