//! Code that calls tools, asks a person and runs steps, and is then resumed.

use std::sync::atomic::{AtomicU64, Ordering};

use super::*;

/// A task whose entry is code, with the events of all its runs.
struct Task {
    diary: Diary,
    entry: Arc<dyn Tool>,
    events: Vec<RuntimeEvent>,
}

impl Task {
    fn new<Work: Future<Output = Result<Value, ToolError>> + Send + 'static>(
        code: impl Fn(ToolContext, Diary) -> Work + Send + Sync + 'static,
    ) -> Self {
        let diary = Diary::default();
        let own = diary.clone();
        let entry = FnTool::with_context("main", "", move |_: Value, run| code(run, own.clone()));
        Self { diary, entry: Arc::new(entry), events: Vec::new() }
    }

    async fn run(&mut self, request: impl Into<RunRequest>) -> Outcome {
        let runtime = Runtime::builder(Agent::from_code("main", self.entry.clone()))
            .tool(self.diary.nap("nap", |spec| spec))
            .tool(self.diary.nap("gated", ToolSpec::needs_approval));
        let (outcome, events) = record(runtime, request).await;
        self.events.extend(events);
        outcome
    }

    fn checkpoint(&self) -> Checkpoint {
        let mut checkpoint = Checkpoint::default();
        for event in &self.events {
            checkpoint.apply(event);
        }
        checkpoint
    }

    /// Resumes it with this decision for the newest call that lacks one.
    async fn answer(&mut self, decision: Decision) -> Outcome {
        let step = self.events.iter().rev().find_map(|event| match event.agent_event()? {
            AgentEvent::StepFinished {
                step_id, failure: Some(StepFailure::NeedsApproval), ..
            } => Some(*step_id),
            _ => None,
        });
        let mut checkpoint = self.checkpoint();
        checkpoint.give_decision_as(step.unwrap(), decision, Answerer::default());
        self.run(RunRequest::resuming(checkpoint)).await
    }
}

fn nap(ms: u64) -> Value {
    json!({ "ms": ms })
}

fn mailing() -> Task {
    Task::new(async |run: ToolContext, diary: Diary| {
        let mail = async || {
            diary.note("mail");
            Ok(7)
        };
        let id: u32 = run.step("mail", mail).await?;
        let slept = run.call_tool("nap", nap(5)).await?;
        let is_refused = run.approve("Go on?").await.is_err_and(|error| error.is_refusal());
        Ok(json!([id, slept, is_refused]))
    })
}

#[tokio::test(start_paused = true)]
async fn a_step_and_a_tool_run_once_across_a_wait_for_a_person() {
    for (decision, answer) in
        [(Decision::Approve, "[7,5,false]"), (Decision::Deny(None), "[7,5,true]")]
    {
        let mut task = mailing();
        assert!(task.run("Go").await.is_waiting());
        assert_eq!(task.answer(decision).await, Outcome::Completed(answer.into()));
        assert_eq!(task.diary.read(), "mail, start 5, end 5");
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_was_cut_off_has_an_unknown_outcome() {
    let mut task = Task::new(async |run: ToolContext, diary: Diary| {
        let endless = async || {
            diary.note("begun");
            tokio::time::sleep(FOR_EVER).await;
            Ok(())
        };
        Ok(run.step("send", endless).await.is_err_and(|error| error.has_unknown_outcome()).into())
    });
    assert!(matches!(task.run(cancelled_after(10)).await, Outcome::Cancelled(_)));
    let mut events = task.events.iter().filter_map(RuntimeEvent::agent_event);
    assert!(events.any(AgentEvent::starts_side_effect));
    let outcome = task.run(RunRequest::resuming(task.checkpoint())).await;
    assert_eq!((outcome, task.diary.read()), (Outcome::Completed("true".into()), "begun".into()));
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_a_step_is_an_error_and_no_hang() {
    let mut task = Task::new(async |run: ToolContext, _| {
        run.step("outer", || run.call_tool("gated", nap(1))).await
    });
    let error = task.run("Go").await.into_result().unwrap_err().to_string();
    assert!(error.contains("a step's function cannot call"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_missing_approval_does_not_cut_off_the_other_calls() {
    let mut task = Task::new(async |run: ToolContext, _| {
        let others = async {
            run.call_tool("nap", nap(500)).await?;
            run.call_tool("nap", nap(600)).await
        };
        Ok(json!(tokio::try_join!(run.call_tool("gated", nap(1)), others)?))
    });
    assert!(task.run("Go").await.is_waiting());
    assert_eq!(task.diary.read(), "start 500, end 500, start 600, end 600");
    assert_eq!(task.answer(Decision::Approve).await, Outcome::Completed("[1,600]".into()));
}

#[tokio::test(start_paused = true)]
async fn results_come_in_the_order_that_they_came_in_before() {
    let mut task = Task::new(async |run: ToolContext, _| {
        let order = Mutex::new(Vec::new());
        let one =
            async |ms| run.call_tool("nap", nap(ms)).await.map(|ms| order.lock().unwrap().push(ms));
        tokio::try_join!(one(30), one(10), one(20))?;
        run.approve("Go on?").await?;
        Ok(order.into_inner().unwrap().into())
    });
    assert!(task.run("Go").await.is_waiting());
    assert_eq!(task.answer(Decision::Approve).await, Outcome::Completed("[10,20,30]".into()));
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_arguments_change_by_themselves_is_not_made_again_unasked() {
    let clock = Arc::new(AtomicU64::new(1));
    let mut task = Task::new(move |run: ToolContext, _| {
        let now = clock.fetch_add(1, Ordering::Relaxed);
        async move {
            run.call_tool("nap", nap(now)).await?;
            run.approve("Go on?").await.map(|()| Value::Null)
        }
    });
    assert!(task.run("Go").await.is_waiting());
    let error = task.answer(Decision::Approve).await.into_result().unwrap_err().to_string();
    assert!(error.contains("with other arguments before"), "{error}");
    assert_eq!(task.diary.read(), "start 1, end 1");

    let request = RunRequest::resuming(task.checkpoint()).repeating_effects(true);
    assert_eq!(task.run(request).await, Outcome::Completed(String::new()));
}
