//! What a callback is promised, and what it can do to a run.

use super::*;

/// Takes as long over each event as its closure says.
struct Slow<F>(F);

impl<F: FnMut(&RuntimeEvent) -> Duration + Send> EventCallback for Slow<F> {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        tokio::time::sleep(self.0(event)).await;
        Ok(())
    }
}

fn is_executing(event: &RuntimeEvent) -> bool {
    matches!(event.agent_event(), Some(AgentEvent::ToolExecuting { .. }))
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_every_delta_and_holds_the_model_back() {
    let model = Caller { deltas: 10_000, ..Caller::default() };
    let (sent, mut seen, mut lead) = (model.sent.clone(), 0, 0);
    let reader = Slow(|event: &RuntimeEvent| {
        seen += usize::from(matches!(event.agent_event(), Some(AgentEvent::TextDelta { .. })));
        lead = lead.max(*sent.lock().unwrap() - seen);
        Duration::from_secs(5)
    });
    let outcome =
        Runtime::builder(Agent::new("main", Arc::new(model))).build().run("Go", reader).await;
    assert_eq!((outcome, seen), (Outcome::Completed("Done".into()), 10_000));
    assert!(lead <= 512, "the model was {lead} deltas ahead");
}

#[tokio::test(start_paused = true)]
async fn a_tool_waits_until_its_event_has_been_accepted() {
    let diary = Diary::default();
    let slow = Slow(|_: &RuntimeEvent| Duration::from_secs(1));
    let witness = |event: &RuntimeEvent| {
        if is_executing(event) {
            diary.note("accepted");
        }
    };
    let runtime = Runtime::builder(diary.agent(&[("nap", 1)])).build();
    runtime.run("Go", (slow, witness)).await.into_result().unwrap();
    assert_eq!(diary.read(), "accepted, start 1, end 1");
}

#[tokio::test(start_paused = true)]
async fn a_failing_reader_stops_the_run_and_its_partner_sees_the_end() {
    let (diary, mut events) = (Diary::default(), Vec::new());
    let failing =
        |event: &RuntimeEvent| if is_executing(event) { Err("disk full") } else { Ok(()) };
    let runtime = Runtime::builder(diary.agent(&[("nap", 1)])).build();
    let outcome =
        runtime.run("Go", (failing, |event: &RuntimeEvent| events.push(event.clone()))).await;
    assert_eq!(outcome, Outcome::Failed(RunError::Callback("disk full".into())));
    assert_eq!(
        (diary.read(), endings(&events)),
        (String::new(), vec![(Some(StepFailure::Cancelled), 0)])
    );
    assert!(
        matches!(&events.last().unwrap().kind, EventKind::RunFinished { outcome: last, .. } if *last == outcome)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_while_its_event_is_stored_counts_as_not_made() {
    let (diary, mut notes) = (Diary::default(), Vec::new());
    let cancel = CancelHandle::new();
    let input = RunRequest::from("Go").with_cancel(cancel.clone());
    let storing = Slow(|event: &RuntimeEvent| {
        if is_executing(event) {
            cancel.cancel();
        }
        notes.extend(event.agent_event().and_then(AgentEvent::run_note));
        Duration::from_millis(1)
    });
    let outcome = Runtime::builder(diary.agent(&[("nap", 1)])).build().run(input, storing).await;
    assert!(matches!(outcome, Outcome::Cancelled(_)));
    assert_eq!(diary.read(), "");
    assert!(matches!(notes[..], [RunNote::NotExecuted(_)]), "{notes:?}");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_reader_refuses_is_no_success() {
    let refusing =
        |event: &RuntimeEvent| assert!(!matches!(event.kind, EventKind::RunFinished { .. }));
    let outcome = Runtime::builder(Diary::default().agent(&[])).build().run("Go", refusing).await;
    assert!(
        matches!(outcome, Outcome::Failed(RunError::Callback(message)) if message.contains("panicked"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_hangs_does_not_block_a_cancel() {
    let model = Caller { deltas: usize::MAX, ..Caller::default() };
    let runtime = Runtime::builder(Agent::new("main", Arc::new(model))).build();
    let run = runtime.run(cancelled_after(10), Slow(|_: &RuntimeEvent| FOR_EVER));
    assert_eq!(
        tokio::time::timeout(Duration::from_secs(2), run).await,
        Ok(Outcome::Cancelled(CancelReason::Requested))
    );
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_stops_its_tools() {
    let diary = Diary::default();
    let runtime = Runtime::builder(diary.agent(&[("nap", 100)])).build();
    tokio::time::timeout(Duration::from_millis(10), runtime.run("Go", |_: &RuntimeEvent| ()))
        .await
        .unwrap_err();
    tokio::time::sleep(FOR_EVER).await;
    assert_eq!(diary.read(), "start 100");
}

#[tokio::test(start_paused = true)]
async fn events_survive_being_stored() {
    let (_, events) =
        record(Runtime::builder(Diary::default().agent(&[("nap", 1), ("unknown", 1)])), "Go").await;
    assert_eq!(
        serde_json::from_str::<Vec<RuntimeEvent>>(&serde_json::to_string(&events).unwrap())
            .unwrap(),
        events
    );
}
