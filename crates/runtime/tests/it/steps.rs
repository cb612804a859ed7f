//! How the calls of a turn are run.

use super::*;

#[tokio::test(start_paused = true)]
async fn calls_run_side_by_side_but_an_ordered_one_runs_alone() {
    let diary = Diary::default();
    let naps = [("nap", 30), ("nap", 10), ("ordered", 5), ("nap", 2), ("nap", 1)];
    record(Runtime::builder(diary.agent(&naps)), "Go").await.0.into_result().unwrap();
    assert_eq!(
        diary.read(),
        "start 30, start 10, end 10, end 30, start 5, end 5, start 2, start 1, end 1, end 2"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_closes_every_step_whether_or_not_it_began() {
    let diary = Diary::default();
    let naps = [("nap", 1), ("nap", 500), ("ordered", 1), ("unknown", 1)];
    let (outcome, events) = record(Runtime::builder(diary.agent(&naps)), cancelled_after(20)).await;
    assert_eq!(
        (outcome, diary.read().as_str()),
        (Outcome::Cancelled(CancelReason::Requested), "start 1, start 500, end 1")
    );
    let cancelled = Some(StepFailure::Cancelled);
    assert_eq!(
        endings(&events),
        [(None, 1), (cancelled, 20), (cancelled, 0), (Some(StepFailure::Failed), 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_panics_has_only_failed() {
    let broken = FnTool::new("nap", "Breaks.", async |Nap { ms }| Ok(1 / (ms - 1)));
    let agent = Diary::default().agent(&[("nap", 1)]).with_tool(Arc::new(broken));
    let (outcome, events) = record(Runtime::builder(agent), "Go").await;
    assert_eq!(
        (outcome, endings(&events)),
        (Outcome::Completed("Done".into()), vec![(Some(StepFailure::Failed), 0)])
    );
}

/// Thinks for a second, then approves the short naps.
struct Picky;

#[async_trait]
impl Approver for Picky {
    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if request.args["ms"].as_u64() < Some(10) {
            Decision::Approve
        } else {
            Decision::Deny(Some("too long".into()))
        }
    }
}

#[tokio::test(start_paused = true)]
async fn other_steps_go_on_while_an_approver_thinks() {
    let diary = Diary::default();
    let agent = diary.agent(&[("gated", 5), ("gated", 50), ("nap", 7)]);
    let (_, events) = record(Runtime::builder(agent).approver(Arc::new(Picky)), "Go").await;
    assert_eq!(diary.read(), "start 7, end 7, start 5, end 5");
    assert_eq!(endings(&events), [(None, 7), (Some(StepFailure::Denied), 0), (None, 5)]);
    let states = events.iter().filter_map(|event| {
        if let EventKind::StateChanged(state) = event.kind { Some(state) } else { None }
    });
    assert_eq!(states.collect::<Vec<_>>(), [RunState::AwaitingApproval, RunState::Running]);
    assert!(
        serde_json::to_string(&events).unwrap().contains("the user denied this call: too long")
    );
}

#[tokio::test(start_paused = true)]
async fn code_calls_agents_with_types_and_a_pause_waits_for_the_calls_beside_it() {
    struct Later;

    #[async_trait]
    impl Approver for Later {
        async fn decide(&self, _: &ApprovalRequest) -> Decision {
            Decision::Later
        }
    }

    let diary = Diary::default();
    let function = FnTool::with_context("both", "", async |nap: Nap, run: ToolContext| {
        let (gated, slow) =
            tokio::try_join!(run.call_agent("main", "Go"), run.call_agent("slow", "Go"))?;
        let doubled: u64 = run.call_agent_as("double", json!({ "ms": nap.ms })).await?;
        Ok(format!("{gated} {slow} {doubled}"))
    });
    let double = FnTool::new("double", "", async |nap: Nap| Ok(2 * nap.ms));
    let calls = vec![("nap", json!({ "ms": 500 }))];
    let slow = Agent::new("slow", Arc::new(Caller { calls, ..Caller::default() }))
        .with_tool(diary.nap("nap", |spec| spec));
    let runtime = Runtime::builder(Agent::from_code("code", Arc::new(function)))
        .agent(diary.agent(&[("gated", 1)]))
        .agent(slow);
    let runtime = runtime
        .agent(Agent::from_code("double", Arc::new(double)))
        .approver(Arc::new(Later))
        .build();

    let mut checkpoint = Checkpoint::default();
    let outcome =
        runtime.run(json!({ "ms": 21 }), |event: &RuntimeEvent| checkpoint.apply(event)).await;
    assert_eq!((outcome, diary.read().as_str()), (Outcome::Paused, "start 500, end 500"));
    let [(step, Awaited::Decision)] = checkpoint.waiting().collect::<Vec<_>>()[..] else {
        panic!("{checkpoint:?}")
    };
    checkpoint.give_decision_as(step, Decision::Approve, Default::default());
    let outcome = runtime.run(RunRequest::resuming(checkpoint), |_: &RuntimeEvent| {}).await;
    assert_eq!(
        (outcome, diary.read().as_str()),
        (Outcome::Completed("Done Done 42".into()), "start 500, end 500, start 1, end 1")
    );
}

#[tokio::test(start_paused = true)]
async fn steps_are_opened_no_faster_than_they_reach_their_tools() {
    let diary = Diary::default();
    let calls = vec![("main", json!({ "input": "Go" })); 1000];
    let child = Arc::new(AgentTool::new("main", "", None, AgentApproval::default()));
    let parent = Agent::new("parent", Arc::new(Caller { calls, ..Caller::default() }));
    let runtime = Runtime::builder(parent.with_tool(child)).agent(diary.agent(&[("nap", 1); 5]));
    let (outcome, events) = record(runtime, "Go").await;
    assert_eq!((outcome, endings(&events).len()), (Outcome::Completed("Done".into()), 6000));

    let starting = events.iter().scan(0, |starting, event| {
        match event.agent_event() {
            Some(AgentEvent::StepStarted { .. }) => *starting += 1,
            Some(AgentEvent::ToolExecuting { .. }) => *starting -= 1,
            _ => {}
        }
        Some(*starting)
    });
    let most = starting.max().unwrap();
    assert!(most <= 512, "{most} steps were starting at once");
}

#[tokio::test(start_paused = true)]
async fn any_number_of_steps_wait_for_an_approver_and_then_run_at_once() {
    let agent = Diary::default().agent(&[("gated", 9); 2000]);
    let started = tokio::time::Instant::now();
    let (_, events) = record(Runtime::builder(agent).approver(Arc::new(Picky)), "Go").await;
    // The clock is paused, so this is exactly one wait for the approver and one nap.
    assert_eq!((endings(&events), started.elapsed().as_millis()), (vec![(None, 9); 2000], 1009));
}
