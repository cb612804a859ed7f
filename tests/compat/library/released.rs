//! What docs/library.md showed in the last release. Nothing here runs: each function only has to
//! compile, against today's crates and, in `scripts/check-compat`, against the release's.

use std::{ffi::OsString, io, path::Path, sync::Arc, time::Duration};

use llm_do_host::{
    Answer, Approvals, Conversation, Detail, Events, Host, HostError, LogClaim, LogReader,
    LogWriter, MemoryLog, Overrides, RunHandle, RunLog, RunSpec, Runs, TakeMessage,
};
use llm_do_project::{
    AvailableModels, CancelHandle, Checkpoint, EventCallback, FnTool, Hook, HookEvent, LoadError,
    Outcome, Project, ProjectBuilder, RunRequest, Runtime, RuntimeEvent, ToolContext, ToolError,
    events::{
        ApprovalMode, ApprovalRequest, Attachment, HookOutcome, Rule, RunError, RunId, RunSettings,
        StepId,
    },
    journal::{Filter, Header, JournalError, Listing, Origin, RunInfo, Store},
    runtime::{
        Agent, Approver, CallbackError, Decision, Deltas, Model, ModelError, ModelRequest, Reply,
        RuntimeBuilder, SteerHandle, Tool, ToolOutput, ToolSpec, async_trait,
    },
};
use llm_do_server::Server;
use llm_do_telemetry::{Exporter, Settings};
use llm_do_ui_adapter::{UiEvent, adapt};
use llm_do_ui_display::{
    AnswerOutput, DisplayBackend, DisplayOptions, JsonDisplay, PlainDisplay, RichDisplay, Screen,
};
use serde_json::{Map, Value};
use tokio::net::TcpListener;

fn ignore(_: &RuntimeEvent) {}

fn tools() -> [FnTool; 2] {
    let plain = FnTool::new("count", "Counts.", async |args: Value| Ok(args.to_string().len()));
    let calling = FnTool::with_context("ask", "", async |args: Value, run: ToolContext| {
        let text: Result<String, ToolError> = run.call_agent("judge", &args).await;
        let typed: Result<Vec<bool>, ToolError> = run.call_agent_as("judge", text?).await;
        typed
    });
    [plain, calling]
}

fn build(path: &Path, exporter: Exporter, tool: OwnTool) -> Result<Project, LoadError> {
    let [plain, calling] = tools();
    let _: ProjectBuilder = Project::coder();
    let builder: ProjectBuilder = Project::builder(path)
        .tool(plain)
        .tool(tool)
        .entry(calling)
        .approver(OwnApprover)
        .hook(OwnHook)
        .var("name", String::new())
        .working_folder(path)
        .variables([("NAME", OsString::new())])
        .env_file(path)
        .fallback_model("id")
        .settings(|settings: &mut RunSettings| settings.approval_mode = ApprovalMode::RejectAll)
        .any_entry()
        .observer(move |event: &RuntimeEvent| exporter.observe(event));
    let _: Result<AvailableModels, LoadError> = builder.models();
    builder.load()
}

async fn run(project: &Project, files: Vec<Attachment>) -> Result<String, RunError> {
    let _: Option<String> = project.variable("NAME");
    let runtime: Runtime = Runtime::clone(project.runtime());

    let mut checkpoint = Checkpoint::default();
    let fold = |event: &RuntimeEvent| checkpoint.apply(event);
    let fallible = |_: &RuntimeEvent| io::Result::Ok(());
    let _: Outcome = runtime.run("Hello", (fold, fallible)).await;

    let cancel = CancelHandle::new();
    let steering = SteerHandle::new();
    let request: RunRequest = RunRequest::new(Value::Null)
        .after(checkpoint)
        .with_cancel(cancel.clone())
        .with_steering(steering.clone());
    let _: bool = steering.steer("Be brief", files);
    cancel.cancel();
    let outcome = runtime.run(request, OwnCallback).await;
    project.close().await;
    outcome.into_result()
}

fn without_files() -> Runtime {
    let agent: Agent = Agent::new("main", Arc::new(OwnModel)).with_fallback(Arc::new(OwnModel));
    let builder: RuntimeBuilder = Runtime::builder(agent);
    builder.build()
}

async fn serve(project: Project, listener: TcpListener) -> io::Result<()> {
    Server::new(project).serve(listener, async {}, async {}).await
}

fn trace(settings: Settings) -> io::Result<Exporter> {
    Exporter::start(settings, |_: String| {})
}

fn show(
    event: &RuntimeEvent,
    screen: impl Screen + 'static,
    answer: fn() -> AnswerOutput,
    options: fn() -> DisplayOptions,
) -> io::Result<()> {
    let events: Vec<UiEvent> = adapt(event);
    let displays: [Box<dyn DisplayBackend>; 3] = [
        Box::new(JsonDisplay::new(io::sink())),
        Box::new(PlainDisplay::new(io::sink(), answer(), options())),
        Box::new(RichDisplay::new(screen, answer(), options())),
    ];
    for mut display in displays {
        display.show(&events[0])?;
        display.flush()?;
    }
    Ok(())
}

async fn host(project: Project, step: StepId) -> Result<(), HostError> {
    let host: Host = Host::new(project).with_log(Store::new("runs"));
    let spec = RunSpec::from("Tidy the inbox").with_approvals(Approvals::Wait);
    let (handle, run): (RunHandle, _) = host.start(spec, ignore).await?;
    let _running: tokio::task::JoinHandle<Outcome> = tokio::spawn(run);
    let id: &RunId = handle.id();
    let _: bool = handle.decide(step, Decision::Approve);
    let _: bool = handle.steer("Be brief");
    let mut events: Events = host.watch(id, 0_usize).await?;
    let _: Option<RuntimeEvent> = events.next().await?;
    let () = host.cancel(id).await?;

    let _: RunSpec =
        RunSpec::resuming(id).with_approvals(Approvals::Defer).answering(step, Answer::Approve);
    let mut spec: RunSpec = RunSpec::from("And then?").following(id);
    let overrides: &mut Overrides = &mut spec.overrides;
    overrides.max_turns = Some(1_u32);
    let _: [&Vec<Rule>; 2] = [&overrides.allow, &overrides.deny];

    let _: Conversation = Conversation::new();
    let mut conversation: Conversation = Conversation::open(&host, id).await?;
    let (_, turn): (RunHandle, _) = conversation.start(&host, spec, ignore).await?;
    let _: Outcome = turn.await;
    conversation.close().await;
    host.shutdown(Duration::ZERO).await;
    Ok(())
}

async fn without_a_project(id: &RunId, step: StepId) -> Result<(), HostError> {
    let _: Runs = Runs::new(OwnLog);
    let runs: Runs = Runs::new(MemoryLog::new());
    let _: Vec<RunInfo> = runs.log().list(&Filter::default()).await?.runs;
    let _: Events = runs.watch(id, 0_usize).await?;
    let () = runs.approve(id, step).await?;
    runs.cancel(id).await
}

// Each trait is implemented with only the methods that a program had to write, or was told of.

struct OwnTool(Arc<ToolSpec>);

#[async_trait]
impl Tool for OwnTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.0
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let _: ToolSpec = ToolSpec::new("name", "description", Value::Null);
        if args.is_null() { Err(ToolError::new("why")) } else { Ok(ToolOutput::new(args)) }
    }
}

struct OwnModel;

#[async_trait]
impl Model for OwnModel {
    fn id(&self) -> &str {
        "own"
    }

    async fn reply(&self, _: &ModelRequest<'_>, _: &Deltas) -> Result<Reply, ModelError> {
        unreachable!()
    }
}

struct OwnApprover;

#[async_trait]
impl Approver for OwnApprover {
    async fn decide(&self, _: &ApprovalRequest) -> Decision {
        Decision::Fill(Map::new())
    }

    fn takes_forms(&self) -> bool {
        true
    }
}

struct OwnHook;

#[async_trait]
impl Hook for OwnHook {
    fn name(&self) -> &str {
        "own"
    }

    fn matches(&self, _: &HookEvent<'_>) -> bool {
        true
    }

    async fn run(&self, _: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        Ok(HookOutcome::block("why"))
    }
}

struct OwnCallback;

impl EventCallback for OwnCallback {
    async fn on_event(&mut self, _: &RuntimeEvent) -> Result<(), CallbackError> {
        Ok(())
    }
}

struct OwnLog;

type Stored<T> = Result<T, JournalError>;

#[async_trait]
impl RunLog for OwnLog {
    async fn create(&self, _: &RuntimeEvent, _: Origin) -> Stored<Box<dyn LogWriter>> {
        Ok(Box::new(OwnLog))
    }

    async fn claim(&self, _: &RunId) -> Stored<Box<dyn LogClaim>> {
        Ok(Box::new(OwnLog))
    }

    async fn read(&self, _: &RunId, _: Detail) -> Stored<Box<dyn LogReader>> {
        Ok(Box::new(OwnLog))
    }

    async fn info(&self, _: &RunId) -> Stored<RunInfo> {
        unreachable!()
    }

    async fn find(&self, _: &str) -> Stored<RunId> {
        unreachable!()
    }

    async fn list(&self, _: &Filter) -> Stored<Listing> {
        Ok(Listing::default())
    }

    async fn remove(&self, _: &[RunId]) -> Stored<Vec<RunId>> {
        Ok(Vec::new())
    }

    async fn send(&self, _: &RunId, _: &str) -> Stored<bool> {
        Ok(false)
    }

    async fn receive(&self, _: &mut TakeMessage<'_>) {}
}

#[async_trait]
impl LogClaim for OwnLog {
    async fn create(self: Box<Self>, _: &RuntimeEvent, _: Origin) -> Stored<Box<dyn LogWriter>> {
        Ok(self)
    }

    async fn use_off_record(self: Box<Self>) -> Stored<()> {
        Ok(())
    }
}

#[async_trait]
impl LogWriter for OwnLog {
    fn append(&mut self, _: &RuntimeEvent) -> Stored<()> {
        Ok(())
    }

    async fn flush(&mut self) -> Stored<()> {
        Ok(())
    }
}

#[async_trait]
impl LogReader for OwnLog {
    fn header(&self) -> &Header {
        unreachable!()
    }

    async fn next_batch(&mut self) -> Stored<Option<Vec<RuntimeEvent>>> {
        Ok(None)
    }
}
