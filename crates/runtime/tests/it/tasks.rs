//! What holds across the runs of a task: its budget, its denials, and what is known of its calls.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::*;

/// Calls `send` in each of its first `calls` turns, and then answers. A request takes a second and
/// 1,000 tokens.
struct Sender {
    calls: usize,
    /// Each request's messages, as JSON.
    requests: Mutex<Vec<String>>,
}

#[async_trait]
impl Model for Sender {
    fn id(&self) -> &str {
        "sender"
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        self.requests.lock().unwrap().push(json!(request.messages).to_string());
        deltas.billed(Usage::new(900, 0));
        tokio::time::sleep(Duration::from_secs(1)).await;
        let made =
            request.messages.iter().filter(|message| matches!(message, Message::ToolResults(_)));
        let block = if made.count() < self.calls {
            BlockContent::ToolCall(ToolCall::new("", "send", json!({})))
        } else {
            BlockContent::Text("Done".into())
        };
        Ok(Reply::new(AssistantTurn::new("sender", vec![block.into()]), Some(Usage::new(900, 100))))
    }
}

/// Takes a second, and counts the calls that have begun.
struct Mail {
    spec: Arc<ToolSpec>,
    begun: AtomicU32,
    /// What the next calls fail with before they begin.
    errors: Mutex<Vec<ToolError>>,
}

#[async_trait]
impl Tool for Mail {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, _: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        if let Some(error) = self.errors.lock().unwrap().pop() {
            return Err(error);
        }
        let number = self.begun.fetch_add(1, Relaxed);
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(ToolOutput::new(number))
    }
}

/// Gives these answers in turn, and then defers.
struct Answers(Mutex<std::vec::IntoIter<Decision>>);

#[async_trait]
impl Approver for Answers {
    async fn decide(&self, _: &ApprovalRequest) -> Decision {
        self.0.lock().unwrap().next().unwrap_or(Decision::Later)
    }
}

/// A task, with the events of all its runs.
struct Task {
    model: Arc<Sender>,
    tool: Arc<Mail>,
    settings: RunSettings,
    approver: Option<Arc<Answers>>,
    events: Vec<RuntimeEvent>,
}

impl Task {
    fn new(calls: usize, spec: fn(ToolSpec) -> ToolSpec) -> Self {
        let spec = Arc::new(spec(ToolSpec::new("send", "Sends.", json!({}))));
        Self {
            model: Arc::new(Sender { calls, requests: Mutex::default() }),
            tool: Arc::new(Mail { spec, begun: 0.into(), errors: Mutex::default() }),
            settings: RunSettings::default(),
            approver: None,
            events: Vec::new(),
        }
    }

    fn answered(calls: usize, answers: Vec<Decision>) -> Self {
        let approver = Some(Arc::new(Answers(Mutex::new(answers.into_iter()))));
        Self { approver, ..Self::new(calls, ToolSpec::needs_approval) }
    }

    fn failing(self, errors: Vec<ToolError>) -> Self {
        *self.tool.errors.lock().unwrap() = errors;
        self
    }

    fn runtime(&self) -> RuntimeBuilder {
        let agent = Agent::new("main", self.model.clone()).with_tool(self.tool.clone());
        let runtime = Runtime::builder(agent).settings(self.settings.clone());
        match &self.approver {
            Some(approver) => runtime.approver(approver.clone()),
            None => runtime,
        }
    }

    async fn run(&mut self, request: impl Into<RunRequest>) -> Outcome {
        let (outcome, events) = record(self.runtime(), request).await;
        self.events.extend(events);
        outcome
    }

    async fn resume(&mut self) -> Outcome {
        self.run(RunRequest::resuming(self.checkpoint())).await
    }

    fn checkpoint(&self) -> Checkpoint {
        let mut checkpoint = Checkpoint::default();
        for event in &self.events {
            checkpoint.apply(event);
        }
        checkpoint
    }

    /// The checkpoint, with this decision for the step that waits.
    fn decided(&self, decision: Decision) -> Checkpoint {
        let mut checkpoint = self.checkpoint();
        let (step, _) = checkpoint.waiting().next().unwrap();
        checkpoint.give_decision_as(step, decision, Answerer::default());
        checkpoint
    }

    fn agent_events(&self) -> impl DoubleEndedIterator<Item = &AgentEvent> {
        self.events.iter().filter_map(RuntimeEvent::agent_event)
    }

    fn last_result(&self) -> Arc<ToolResult> {
        let result = self.agent_events().rev().find_map(|event| match event {
            AgentEvent::StepFinished { result, .. } => Some(result.clone()),
            _ => None,
        });
        result.unwrap()
    }

    fn tokens(&self) -> u64 {
        self.agent_events().filter_map(AgentEvent::usage).map(|usage| usage.total_tokens()).sum()
    }

    fn begun(&self) -> u32 {
        self.tool.begun.load(Relaxed)
    }

    fn last_request(&self) -> String {
        self.model.requests.lock().unwrap().last().unwrap().clone()
    }
}

fn done() -> Outcome {
    Outcome::Completed("Done".into())
}

fn out_of_tokens(most: u64) -> Outcome {
    Outcome::Failed(RunError::Limit(Limit::MaxTokens(most)))
}

async fn task_at_its_limit() -> Task {
    let mut task = Task::answered(4, Vec::new());
    task.settings.limits.max_tokens = Some(2500);
    let mut outcome = task.run("Go").await;
    for _ in 0..2 {
        outcome = task.run(RunRequest::resuming(task.decided(Decision::Approve))).await;
    }
    assert_eq!(outcome, out_of_tokens(2500));
    task
}

#[tokio::test(start_paused = true)]
async fn a_task_at_its_limit_goes_on_only_with_a_higher_one() {
    let mut task = task_at_its_limit().await;
    assert_eq!((task.resume().await, task.tokens()), (out_of_tokens(2500), 3000));
    task.settings.limits.max_tokens = Some(10_000);
    task.settings.approval_mode = ApprovalMode::ApproveAll;
    assert_eq!((task.resume().await, task.tokens()), (done(), 5000));
}

#[tokio::test(start_paused = true)]
async fn a_new_prompt_has_a_new_budget() {
    let mut task = task_at_its_limit().await;
    task.run(RunRequest::from("Again").after(task.checkpoint())).await.into_result().unwrap_err();
    assert_eq!(task.tokens(), 4000);
}

#[tokio::test(start_paused = true)]
async fn two_hundred_runs_at_once_keep_to_their_shared_budget() {
    let limits = BudgetLimits { max_tokens: Some(10_000), max_cost_usd: None };
    let budget = Budget::new(limits, Usage::default());
    let task = Task::new(0, |spec| spec);
    let request = RunRequest::from("Go").with_shared_budget(Some(budget.clone()));
    futures_util::future::join_all((0..200).map(|_| record(task.runtime(), request.clone()))).await;
    assert_eq!(budget.usage().total_tokens(), 10_000);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_cancelled_counts_what_it_was_billed() {
    let mut task = Task::new(0, |spec| spec);
    task.run(cancelled_after(500)).await.into_result().unwrap_err();
    assert_eq!(task.tokens(), 900);
}

#[tokio::test(start_paused = true)]
async fn no_rule_or_mode_passes_a_call_that_was_denied_in_an_earlier_run() {
    for mode in [ApprovalMode::Prompt, ApprovalMode::ApproveAll, ApprovalMode::RejectAll] {
        let mut task = Task::answered(3, vec![Decision::Deny(Some("not today".into()))]);
        assert_eq!(task.run("Go").await, Outcome::Paused);
        task.approver = None;
        task.settings.allow.push(Rule::new("send", None));
        task.settings.approval_mode = mode;
        assert_eq!((task.resume().await, task.begun()), (done(), 0));
        assert!(task.last_result().text().contains("the user denied this call: not today"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_person_can_take_back_a_no() {
    let mut task = Task::answered(2, vec![Decision::Deny(Some("why".into())), Decision::Approve]);
    assert_eq!((task.run("Go").await, task.begun()), (done(), 1));
    assert!(task.agent_events().any(|event| matches!(event,
        AgentEvent::ApprovalRequested(request) if request.was_denied && request.description.contains("why"))));
}

#[tokio::test(start_paused = true)]
async fn a_no_holds_if_the_next_run_is_killed_before_it_records_it() {
    let mut task = Task::answered(2, Vec::new());
    assert_eq!(task.run("Go").await, Outcome::Paused);
    let (step, _) = task.checkpoint().waiting().next().unwrap();
    let (_, killed) = record(task.runtime(), RunRequest::resuming(task.checkpoint())).await;
    task.events.push(killed[0].clone());
    let mut checkpoint = task.checkpoint();
    checkpoint.give_decision_as(step, Decision::Deny(None), Answerer::default());
    task.settings.approval_mode = ApprovalMode::ApproveAll;
    assert_eq!((task.run(RunRequest::resuming(checkpoint)).await, task.begun()), (done(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_went_unanswered_is_no_denial() {
    let mut task = Task::answered(1, vec![Decision::Unavailable]);
    assert!(task.run("Go").await.is_waiting());
    task.settings.allow.push(Rule::new("send", None));
    assert_eq!((task.resume().await, task.begun()), (done(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_no_ends_with_its_task() {
    let mut task = Task::answered(2, vec![Decision::Deny(None)]);
    task.run(cancelled_after(1500)).await.into_result().unwrap_err();
    task.settings.approval_mode = ApprovalMode::ApproveAll;
    let outcome = task.run(RunRequest::from("Now do").after(task.checkpoint())).await;
    assert_eq!((outcome, task.begun()), (done(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_rule_stays_forgotten() {
    let mut task = Task::answered(2, vec![Decision::ApproveForRun]);
    task.run(cancelled_after(2500)).await.into_result().unwrap_err();
    let mut checkpoint = task.checkpoint();
    checkpoint.forget_allowed();
    assert_eq!(task.run(RunRequest::resuming(checkpoint)).await, Outcome::Paused);
    assert_eq!((task.resume().await, task.begun()), (Outcome::Paused, 1));
}

#[tokio::test(start_paused = true)]
async fn a_notice_is_sent_once_wherever_its_run_is_killed() {
    let mut task = Task::new(2, ToolSpec::read_only);
    task.run(cancelled_after(1500)).await.into_result().unwrap_err();
    let mut checkpoint = task.checkpoint();
    checkpoint.tell_model("undone".into());
    let before = task.events.len();
    assert_eq!(task.run(RunRequest::resuming(checkpoint)).await, done());
    let all = task.events.clone();
    // The run's second event is the note.
    for kept in before + 2..=all.len() {
        task.events = all[..kept].to_vec();
        assert_eq!(task.resume().await, done());
        assert_eq!(task.run(RunRequest::from("More").after(task.checkpoint())).await, done());
        assert_eq!(task.last_request().matches("undone").count(), 1, "after {kept} events");
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_comes_ahead_of_a_new_prompt() {
    let mut task = Task::new(0, |spec| spec);
    assert_eq!(task.run("Go").await, done());
    let mut checkpoint = task.checkpoint();
    checkpoint.tell_model("undone".into());
    assert_eq!(task.run(RunRequest::from("More").after(checkpoint)).await, done());
    let request = task.last_request();
    assert!(request.find("undone").unwrap() < request.find("More").unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_an_unknown_outcome() {
    let mut task = Task::new(1, |spec| spec).failing(vec![ToolError::unknown_outcome("it died")]);
    assert_eq!(task.run("Go").await, done());
    assert!(task.last_result().has_unknown_outcome());
    assert!(task.last_request().contains("check before you repeat it"));
}

#[tokio::test(start_paused = true)]
async fn a_read_only_call_has_no_unknown_outcome() {
    let mut task =
        Task::new(1, ToolSpec::read_only).failing(vec![ToolError::unknown_outcome("it died")]);
    assert_eq!(task.run("Go").await, done());
    assert!(!task.last_result().has_unknown_outcome());
    assert_eq!(task.last_result().text(), "it died");
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_is_cut_off_has_an_unknown_outcome() {
    let mut task = Task::new(1, |spec| spec);
    task.run(cancelled_after(1500)).await.into_result().unwrap_err();
    assert!(task.last_result().has_unknown_outcome());
    assert_eq!((task.resume().await, task.begun()), (done(), 1));
    assert!(task.last_result().has_unknown_outcome());
}

#[tokio::test(start_paused = true)]
async fn a_short_lack_of_resources_is_waited_out() {
    let mut task =
        Task::new(1, |spec| spec).failing(vec![ToolError::out_of_resources("no files"); 5]);
    assert_eq!((task.run("Go").await, task.begun()), (done(), 1));
    assert!(!task.last_request().contains("no files"));
}

#[tokio::test(start_paused = true)]
async fn a_long_lack_of_resources_ends_the_run_and_a_resume_makes_the_call() {
    let mut task =
        Task::new(1, |spec| spec).failing(vec![ToolError::out_of_resources("no files"); 1000]);
    let error = task.run("Go").await.into_result().unwrap_err().to_string();
    assert!(error.contains("no files") && error.contains("ulimit"), "{error}");
    assert!(!task.last_result().has_unknown_outcome());
    let mut task = task.failing(Vec::new());
    assert_eq!((task.resume().await, task.begun()), (done(), 1));
}
