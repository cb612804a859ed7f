//! The host, as a program that embeds llm-do uses it.

use std::time::Duration;

use llm_do_host::{
    Answer, Approvals, Conversation, Host, HostError, MemoryLog, Rerun, RunHandle, RunSpec,
    project::{
        Outcome, Project, RuntimeEvent,
        events::{CancelReason, StepId},
        runtime::Decision,
    },
};
use llm_do_tests::{
    chat,
    sandbox::{Sandbox, repository},
};
use serde_json::{Value, json};

use crate::calling;

fn ignore(_: &RuntimeEvent) {}

fn host_of(sandbox: &Sandbox) -> Host {
    let project = Project::builder("main.agent")
        .working_folder(sandbox.path(""))
        .model("script:../script.json");
    Host::new(project.load().unwrap()).with_log(MemoryLog::new())
}

fn writing() -> Sandbox {
    Sandbox::scripted(
        "tools: [write_file]",
        calling(&[("write_file", json!({ "path": "out", "content": "x" }))]),
    )
}

async fn question(handle: &RunHandle) -> StepId {
    for _ in 0..100_000 {
        if let Some(request) = handle.pending().pop() {
            return request.step_id;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("no question came")
}

#[tokio::test]
async fn a_task_is_looked_at_and_rerun_with_another_result() {
    let calls = calling(&[("read_file", json!({ "path": "note" }))]);
    let sandbox = Sandbox::scripted("tools: [read_file]", calls).file("note", "real");
    let host = host_of(&sandbox);
    let (first, run) = host.start(RunSpec::from("Go"), ignore).await.unwrap();
    run.await.into_result().unwrap();
    let task = host.runs().unwrap().task(first.id()).await.unwrap();
    let request = task.requests().await.unwrap().view(2).unwrap();
    assert!(request.messages[2].content.contains("real"));

    let mut rerun = Rerun::of(first.id());
    rerun.results.push(("s1".parse().unwrap(), "given".into()));
    let forecast = host.dry_run(RunSpec::rerunning(rerun.clone())).await.unwrap();
    assert_eq!((forecast.saving.usage.requests, forecast.requests.len()), (1, 1));
    let (second, run) = host.start(RunSpec::rerunning(rerun), ignore).await.unwrap();
    run.await.into_result().unwrap();
    let task = host.runs().unwrap().task(second.id()).await.unwrap();
    assert_eq!(task.requests().await.unwrap().view(2).unwrap().messages[2].content, "given");
    assert_eq!(task.facts().await.unwrap().usage.requests, 1);
}

#[tokio::test]
async fn a_live_run_is_answered_through_its_handle_and_watched_through_the_log() {
    let sandbox = writing();
    let (host, mut live) = (host_of(&sandbox), Vec::new());
    let spec = RunSpec::from("Go").with_approvals(Approvals::Wait);
    let (handle, run) =
        host.start(spec, |event: &RuntimeEvent| live.push(event.clone())).await.unwrap();
    let watch = async {
        let (mut events, mut watched) = (host.watch(handle.id(), 2).await.unwrap(), Vec::new());
        while let Some(event) = events.next().await.unwrap() {
            watched.push(event);
        }
        watched
    };
    let answer = async {
        let step = question(&host.live(handle.id()).unwrap()).await;
        [Decision::Approve, Decision::Deny(None)].map(|decision| handle.decide(step, decision))
    };
    let (watched, outcome, taken) = tokio::join!(biased; watch, run, answer);
    assert_eq!((outcome, taken), (Outcome::Completed("Done".into()), [true, false]));
    assert!(
        watched == live[2..] && sandbox.read("out").is_some() && host.live(handle.id()).is_none()
    );
}

#[tokio::test]
async fn a_run_is_steered_through_its_handle_until_it_has_its_answer() {
    let write = json!({ "tool": "write_file", "args": { "path": "out", "content": "x" } });
    let replies = json!([{ "input": "Go", "calls": [write] }, { "text": ["Heard ", "$input"] }]);
    let sandbox = Sandbox::scripted("tools: [write_file]", replies);
    let (host, spec) = (host_of(&sandbox), RunSpec::from("Go").with_approvals(Approvals::Wait));
    let (handle, run) = host.start(spec, ignore).await.unwrap();
    let steer = async {
        let step = question(&handle).await;
        handle.steer("tabs") && handle.decide(step, Decision::Approve)
    };
    assert_eq!(tokio::join!(run, steer), (Outcome::Completed("Heard tabs".into()), true));
    assert!(!handle.steer("late"));
}

#[tokio::test]
async fn a_spec_survives_json_and_inherits_the_overrides_of_the_run_that_it_resumes() {
    let sandbox = writing();
    let (host, mut spec) =
        (host_of(&sandbox), RunSpec::from("Go").with_approvals(Approvals::Defer));
    spec.overrides.max_turns = Some(7);
    let (first, run) = host.start(spec, ignore).await.unwrap();
    assert_eq!(run.await, Outcome::Paused);
    let wrong = RunSpec::resuming(first.id()).answering(StepId::new(9), Answer::Approve);
    assert!(matches!(host.start(wrong, ignore).await, Err(HostError::NotWaiting { .. })));

    let spec = json!(RunSpec::resuming(first.id()).answering(StepId::new(1), Answer::Approve));
    let (second, run) = host.start(serde_json::from_value(spec).unwrap(), ignore).await.unwrap();
    assert_eq!(run.await, Outcome::Completed("Done".into()));
    let origin = host.runs().unwrap().log().info(second.id()).await.unwrap().header.origin;
    assert_eq!(
        (&origin.marks.flags.unwrap()["max_turns"], sandbox.read("out").is_some()),
        (&json!(7), true)
    );
}

#[tokio::test]
async fn a_shutdown_cancels_what_does_not_drain_and_starts_nothing_more() {
    let sandbox = writing();
    let host = host_of(&sandbox);
    let (handle, run) =
        host.start(RunSpec::from("Go").with_approvals(Approvals::Wait), ignore).await.unwrap();
    let running = tokio::spawn(run);
    question(&handle).await;
    host.shutdown(Duration::from_millis(1)).await;
    assert_eq!(running.await.unwrap(), Outcome::Cancelled(CancelReason::Terminated));
    assert!(matches!(host.start("Go".into(), ignore).await, Err(HostError::ShuttingDown)));
}

#[tokio::test]
async fn two_projects_in_one_process_each_have_their_own_folder_and_variables() {
    let calls = [
        ("shell", json!({ "command": "cat here; echo $OWN ${CARGO:-}" })),
        ("read_file", json!({ "path": "here" })),
        ("command", json!({})),
        ("function", json!({})),
        ("s__env", json!({})),
    ];
    let server =
        chat::server(move |request| match &request.body["messages"].as_array().unwrap()[2..] {
            [] => chat::calls(&calls),
            [_, results @ ..] => chat::text(
                &results
                    .iter()
                    .map(|result| result["content"].clone())
                    .collect::<Value>()
                    .to_string(),
            ),
        });
    let manifest = json!({
        "commands": { "command": { "run": ["sh", "-c", "cat here; echo $OWN"] } },
        "python_files": ["tools.py"],
        "mcp_servers": { "s": { "command": "python3", "args": [repository().join("tests/data/awkward_mcp_server.py")] } },
    });
    let python = "import os\ndef function():\n    return open('here').read() + os.environ['OWN']\nTOOLS = [function]\n";
    for name in ["one", "two"] {
        let sandbox = Sandbox::default()
            .agent("main", "toolsets: [shell, filesystem_cwd_ro, s]\ntools: [command, function]");
        let sandbox =
            sandbox.project(manifest.clone()).file("tools.py", python).file("work/here", name);
        let variables = [
            ("OWN", name),
            ("PATH", &std::env::var("PATH").unwrap()),
            ("LLM_DO_MODEL", "openai-chat:mock"),
            ("OPENAI_BASE_URL", &server.url()),
            ("OPENAI_API_KEY", name),
        ];
        let host = Host::new(
            Project::builder("..")
                .working_folder(sandbox.path("work"))
                .variables(variables)
                .load()
                .unwrap(),
        );
        let (mut conversation, mut spec) = (Conversation::new(), RunSpec::from("Go"));
        spec.overrides.approve_all = true;
        let answer =
            conversation.start(&host, spec, ignore).await.unwrap().1.await.into_result().unwrap();
        conversation.close().await;

        let results: [String; 5] = serde_json::from_str(&answer).unwrap();
        let [shell, read, env] =
            [0, 1, 4].map(|at| serde_json::from_str::<Value>(&results[at]).unwrap());
        let twice = name.repeat(2);
        assert_eq!(
            json!([
                shell["stdout"],
                read["content"],
                results[2],
                results[3],
                env["OWN"],
                env["CARGO"]
            ]),
            json!([format!("{twice}\n"), name, twice, twice, name, null])
        );
    }
}
