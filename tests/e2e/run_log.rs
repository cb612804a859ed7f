//! What every `RunLog` must do. Each test runs against the files, memory, and a real object store.

use std::{sync::Arc, time::Duration};

use llm_do_fleet::ObjectLog;
use llm_do_host::{
    Detail, LogWriter, MemoryLog, RunLog,
    project::{
        Outcome, RuntimeEvent,
        events::*,
        journal::{Filter, JournalError, Origin, RunDecision, Status, Store, Successor},
    },
};
use llm_do_tests::fleet::{STORE_KEY, STORE_SECRET, Services};
use serde_json::{Value, json};

macro_rules! for_each_log {
    ($($test:ident),* $(,)?) => {
        #[tokio::test]
        async fn fleet_store() {
            let services = Services::store_only();
            let variables = [("ENDPOINT_URL", &*services.endpoint()), ("ALLOW_HTTP", "true"), ("ACCESS_KEY_ID", STORE_KEY), ("SECRET_ACCESS_KEY", STORE_SECRET)]
                .map(|(name, value)| (format!("AWS_{name}"), value.to_owned()));
            $($test(&ObjectLog::open(concat!("s3://runs/", stringify!($test)), variables.to_vec()).await.unwrap()).await;)*
        }
        $(mod $test {
            use super::*;

            #[tokio::test]
            async fn files() {
                let folder = tempfile::tempdir().unwrap();
                $test(&Store::new(folder.path().join("runs"))).await;
            }

            #[tokio::test]
            async fn memory() {
                $test(&MemoryLog::new()).await;
            }
        }
    )*};
}

for_each_log!(
    a_reader_gets_what_was_flushed_and_learns_of_the_end,
    a_run_that_is_dropped_is_interrupted_with_its_usage,
    an_unfinished_run_is_followed_once_and_a_completed_one_often,
    a_removed_run_stays_hidden_for_as_long_as_it_is_needed,
    removing_a_resume_gives_the_earlier_run_back_only_if_it_came_to_nothing,
    a_stored_run_is_not_overwritten,
    a_note_ends_a_wait_and_goes_with_its_run,
    every_branch_of_a_conversation_is_found,
    runs_are_found_and_listed,
    a_message_reaches_one_receiver_unless_it_is_withdrawn,
);

const STEP: StepId = StepId::new(1);

/// The ids end in a digit, which is also the time at which the run began.
fn started(id: &str, input: Value) -> RuntimeEvent {
    let attachments = vec![Attachment::text("notes", "Buy milk")];
    let kind = EventKind::RunStarted {
        rerun: None,
        agent: id[..1].into(),
        input,
        attachments,
        options: None,
        settings: Box::default(),
        resumed_from: None,
    };
    RuntimeEvent::new(id.into(), id[id.len() - 1..].parse().unwrap(), kind)
}

fn of_agent(id: &str, event: AgentEvent) -> RuntimeEvent {
    RuntimeEvent::new(
        id.into(),
        10,
        EventKind::Agent { scope: Arc::new(AgentScope::entry("main")), event },
    )
}

async fn end(mut writer: Box<dyn LogWriter>, id: &str, outcome: Outcome) {
    if outcome == Outcome::Paused {
        let call = ToolCall::new("c1", "shell", json!({}));
        let (result, kind) =
            (Arc::new(ToolResult::new(&call, Value::Null, true)), ToolKind::Function);
        writer
            .append(&of_agent(
                id,
                AgentEvent::StepStarted {
                    step_id: STEP,
                    call,
                    kind,
                    origin: StepOrigin::Model,
                    within: None,
                    heading: None,
                },
            ))
            .unwrap();
        writer
            .append(&of_agent(
                id,
                AgentEvent::StepFinished {
                    step_id: STEP,
                    kind,
                    result,
                    failure: Some(StepFailure::Paused),
                    duration_ms: 0,
                },
            ))
            .unwrap();
    }
    let last = EventKind::RunFinished {
        agent: "main".into(),
        outcome,
        usage: Usage::default(),
        duration_ms: 1,
    };
    writer.append(&RuntimeEvent::new(id.into(), 10, last)).unwrap();
    writer.flush().await.unwrap();
}

async fn begin(log: &dyn RunLog, id: &str) -> Box<dyn LogWriter> {
    let mut writer = log
        .create(&started(id, json!({ "input": format!("Task {id}") })), Origin::default())
        .await
        .unwrap();
    writer.flush().await.unwrap();
    writer
}

async fn store(log: &dyn RunLog, id: &str, outcome: Outcome) {
    end(begin(log, id).await, id, outcome).await;
}

async fn follow(log: &dyn RunLog, earlier: &str, id: &str) -> Box<dyn LogWriter> {
    let claim = log.claim(&earlier.into()).await.unwrap();
    claim.create(&started(id, Value::Null), Origin::default()).await.unwrap()
}

fn done() -> Outcome {
    Outcome::Completed("Done".into())
}

async fn listed(log: &dyn RunLog, change: impl FnOnce(&mut Filter)) -> String {
    let mut filter = Filter::default();
    change(&mut filter);
    let runs = log.list(&filter).await.unwrap().runs;
    runs.iter().map(|run| run.header.run_id.as_str()).collect::<Vec<_>>().join(" ")
}

async fn a_reader_gets_what_was_flushed_and_learns_of_the_end(log: &dyn RunLog) {
    let (mut writer, id) = (begin(log, "a1").await, &RunId::from("a1"));
    let mut reader = log.read(id, Detail::Replay).await.unwrap();
    assert_eq!(
        (reader.header().prompt.as_str(), log.info(id).await.unwrap().status),
        ("Task a1", Status::Running)
    );
    assert_eq!(reader.next_batch().await.unwrap().unwrap().len(), 1);
    assert_eq!(reader.next_batch().await.unwrap(), Some(Vec::new()));

    let delta = |number: usize| {
        of_agent(
            "a1",
            AgentEvent::TextDelta { message_id: MessageId::new(1), delta: number.to_string() },
        )
    };
    let (written, mut read): (Vec<_>, _) = ((0..1500).map(delta).collect(), Vec::new());
    written.iter().for_each(|event| writer.append(event).unwrap());
    end(writer, "a1", done()).await;
    while let Some(batch) = reader.next_batch().await.unwrap() {
        assert!(!batch.is_empty());
        read.extend(batch);
    }
    assert!(matches!(read.pop().unwrap().kind, EventKind::RunFinished { .. }) && read == written);
    let for_a_resume =
        log.read(id, Detail::Resume).await.unwrap().next_batch().await.unwrap().unwrap();
    assert_eq!(for_a_resume[0], started("a1", json!({ "input": "Task a1" })));
    assert!(matches!(log.read(&"b2".into(), Detail::Replay).await, Err(JournalError::NotFound(_))));
}

async fn a_run_that_is_dropped_is_interrupted_with_its_usage(log: &dyn RunLog) {
    let (mut writer, usage) = (begin(log, "a1").await, Usage::new(3, 4).with_cost_usd(0.5));
    writer.append(&of_agent("a1", AgentEvent::TaskResumed { earlier_usage: usage })).unwrap();
    writer
        .append(&of_agent(
            "a1",
            AgentEvent::Spent { model: "m".into(), usage, duration_ms: 1, details: None },
        ))
        .unwrap();
    writer.flush().await.unwrap();
    assert_eq!(listed(log, |filter| filter.status = Some(Status::Running)).await, "a1");
    drop(writer);
    let info = log.info(&"a1".into()).await.unwrap();
    assert_eq!(
        (info.status, info.usage, info.task_usage.cost_usd),
        (Status::Interrupted, usage, Some(1.0))
    );
    assert_eq!(listed(log, |filter| filter.status = Some(Status::Interrupted)).await, "a1");
}

async fn an_unfinished_run_is_followed_once_and_a_completed_one_often(log: &dyn RunLog) {
    let (writer, paused) = (begin(log, "a1").await, &RunId::from("a1"));
    assert!(matches!(log.claim(paused).await, Err(JournalError::Alive(_))));
    end(writer, "a1", Outcome::Paused).await;
    let claim = log.claim(paused).await.unwrap();
    assert!(matches!(log.claim(paused).await, Err(JournalError::Claimed(_))));
    drop(claim);
    assert_eq!(log.info(paused).await.unwrap().waiting[0].step_id, STEP);

    end(follow(log, "a1", "a2").await, "a2", done()).await;
    assert!(
        matches!(log.claim(paused).await, Err(JournalError::Resumed { by, .. }) if by.as_str() == "a2")
    );
    let (earlier, later) =
        (log.info(paused).await.unwrap(), log.info(&"a2".into()).await.unwrap().header);
    assert_eq!(
        (earlier.successor, earlier.waiting),
        (Some(Successor::Stored("a2".into())), Vec::new())
    );
    assert_eq!((later.resumed_from.as_ref(), later.prompt.as_str()), (Some(paused), "Task a1"));
    drop([follow(log, "a2", "a3").await, follow(log, "a2", "a4").await]);
    assert_eq!(log.followers(&"a2".into()).await.unwrap(), ["a3".into(), "a4".into()]);

    log.claim(&"a3".into()).await.unwrap().use_off_record().await.unwrap();
    assert!(matches!(log.claim(&"a3".into()).await, Err(JournalError::ResumedOffRecord(_))));
}

async fn a_removed_run_stays_hidden_for_as_long_as_it_is_needed(log: &dyn RunLog) {
    let [first, second] = ["a1", "a2"].map(|id| [RunId::from(id)]);
    store(log, "a1", done()).await;
    // A claim does not hold a removal up, and the removal does not take its history from it.
    let claim = log.claim(&first[0]).await.unwrap();
    assert_eq!(log.remove(&first).await.unwrap(), first);
    let writer = claim.create(&started("a2", Value::Null), Origin::default()).await.unwrap();
    assert!(matches!(log.remove(&second).await, Err(JournalError::Alive(_))));
    end(writer, "a2", done()).await;
    assert!(
        log.info(&first[0]).await.is_err()
            && log.claim(&first[0]).await.is_err()
            && log.find("a1").await.is_err()
    );
    assert!(listed(log, |_| {}).await == "a2" && log.read(&first[0], Detail::Resume).await.is_ok());
    assert_eq!(log.remove(&second).await.unwrap(), []);
    assert!(log.read(&first[0], Detail::Resume).await.is_err());
    assert!(matches!(log.remove(&second).await, Err(JournalError::NotFound(_))));
}

async fn removing_a_resume_gives_the_earlier_run_back_only_if_it_came_to_nothing(log: &dyn RunLog) {
    let executing = |read_only| AgentEvent::ToolExecuting {
        stays_in_folder: false,
        step_id: STEP,
        tool: "shell".into(),
        kind: ToolKind::Function,
        read_only,
    };
    let spent = AgentEvent::Spent {
        model: "m".into(),
        usage: Usage::new(1, 1),
        duration_ms: 1,
        details: None,
    };
    let denied = AgentEvent::DecisionGiven {
        earlier_step_id: STEP,
        approved: false,
        reason: None,
        answered_by: None,
    };
    let cases = [
        ("a", executing(false), false),
        ("b", spent, false),
        ("c", denied, false),
        ("d", executing(true), true),
    ];
    for (name, event, is_given_back) in cases {
        let [earlier, later] = [3, 4].map(|time| format!("{name}{time}"));
        store(log, &earlier, Outcome::Paused).await;
        let mut writer = follow(log, &earlier, &later).await;
        writer.append(&of_agent(&later, event)).unwrap();
        end(writer, &later, done()).await;
        log.remove(&[later.as_str().into()]).await.unwrap();
        assert_eq!(
            listed(log, |filter| filter.waiting = true).await == earlier,
            is_given_back,
            "{name}"
        );
        assert_eq!(log.claim(&earlier.as_str().into()).await.is_ok(), is_given_back, "{name}");
    }
}

async fn a_stored_run_is_not_overwritten(log: &dyn RunLog) {
    store(log, "a1", done()).await;
    let again = log.create(&started("a1", json!({ "input": "Again" })), Origin::default()).await;
    assert!(matches!(again, Err(JournalError::Exists(_))));
    assert_eq!(log.info(&"a1".into()).await.unwrap().status, Status::Completed);
}

async fn a_note_ends_a_wait_and_goes_with_its_run(log: &dyn RunLog) {
    store(log, "a1", Outcome::Paused).await;
    assert_eq!(listed(log, |filter| filter.waiting = true).await, "a1");
    let (name, value, mode) = RunDecision::Cancelled.to_note();
    assert!(log.write_note("a1", &name, &value, mode).await.unwrap());
    assert!(!log.write_note("a1", &name, &value, mode).await.unwrap());
    assert_eq!(listed(log, |filter| filter.waiting = true).await, "");
    assert_eq!(listed(log, |filter| filter.status = Some(Status::Cancelled)).await, "a1");

    log.remove(&["a1".into()]).await.unwrap();
    assert!(log.notes("a1").await.unwrap().is_empty());
}

async fn every_branch_of_a_conversation_is_found(log: &dyn RunLog) {
    store(log, "a1", done()).await;
    for (earlier, later) in [("a1", "b2"), ("a1", "c3"), ("b2", "d4")] {
        end(follow(log, earlier, later).await, later, done()).await;
    }
    let mut later = log.descendants(&"a1".into()).await.unwrap();
    later.sort_by_key(RunId::to_string);
    assert_eq!(later, ["b2", "c3", "d4"].map(RunId::from));
}

async fn runs_are_found_and_listed(log: &dyn RunLog) {
    assert_eq!(listed(log, |_| {}).await, "");
    for (id, outcome) in [("ab2", done()), ("ac3", Outcome::Paused), ("b1", done())] {
        store(log, id, outcome).await;
    }
    assert_eq!(listed(log, |_| {}).await, "ac3 ab2 b1");
    assert_eq!(listed(log, |filter| filter.limit = Some(2)).await, "ac3 ab2");
    assert_eq!(listed(log, |filter| filter.agent = Some("b".into())).await, "b1");
    assert_eq!(listed(log, |filter| filter.status = Some(Status::Completed)).await, "ab2 b1");
    assert_eq!(listed(log, |filter| filter.search = Some("TASK A".into())).await, "ac3 ab2");
    let words = |words: [&str; 2]| words.map(String::from).to_vec();
    assert_eq!(listed(log, |filter| filter.words = words(["C3", "task"])).await, "ac3");
    assert_eq!(listed(log, |filter| filter.words = words(["c3", "b1"])).await, "");
    assert_eq!(log.agents().await.unwrap(), ["a", "b"]);
    assert_eq!(listed(log, |filter| filter.folder = Some("/elsewhere".into())).await, "");
    assert_eq!(listed(log, |filter| filter.waiting = true).await, "ac3");
    assert_eq!(log.find("ab").await.unwrap().as_str(), "ab2");
    assert!(matches!(log.find("a").await, Err(JournalError::Ambiguous { count: 2, .. })));
    for prefix in ["c", "", "../b1"] {
        assert!(matches!(log.find(prefix).await, Err(JournalError::NotFound(_))));
    }
}

/// Waits until exactly these messages are on offer, and takes none of them.
async fn until_offered(log: &dyn RunLog, expected: &[&str]) {
    for _ in 0..6000 {
        let mut offered = Vec::new();
        log.receive(&mut |to, message| {
            offered.push(format!("{to} {message}"));
            None
        })
        .await;
        offered.sort();
        if offered == expected {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("{expected:?} were never on offer");
}

async fn a_message_reaches_one_receiver_unless_it_is_withdrawn(log: &dyn RunLog) {
    let (_writer, run, mut taken) = (begin(log, "a1").await, &RunId::from("a1"), 0);
    tokio::select! {
        _ = log.send(run, "withdrawn") => panic!("nobody has replied"),
        () = until_offered(log, &["a1 withdrawn"]) => {}
    }
    until_offered(log, &[]).await;
    let receive = async {
        until_offered(log, &["a1 no", "a1 yes"]).await;
        for _ in 0..2 {
            log.receive(&mut |_, message| {
                taken += 1;
                Some(message == "yes")
            })
            .await;
        }
    };
    let (yes, no, ()) = tokio::join!(log.send(run, "yes"), log.send(run, "no"), receive);
    assert_eq!((yes.unwrap(), no.unwrap(), taken), (true, false, 2));
}
