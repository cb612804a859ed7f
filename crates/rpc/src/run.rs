//! One run, from its request to the answer.

use std::sync::{Arc, Mutex};

use llm_do_host::{
    Approvals, Host, Rerun, RunSpec, TaskChanges,
    project::{
        EventCallback, Outcome, Project, RuntimeEvent,
        events::{AgentEvent, EventKind, RunOptions, Usage},
        journal::{RunInfo, Status},
        runtime::{CallbackError, SteerHandle},
    },
};
use llm_do_jsonrpc::Peer;
use llm_do_ui_adapter::{ErrorInfo, UiPayload, adapt};
use serde_json::{Value, json};

use crate::{
    approver,
    client::{LiveRun, Owner},
    fault::Fault,
    lock,
    project::Opened,
    protocol::{Ending, NewRun, RequestId, RerunRun, ResumeRun, RunEnded, StartRun, WaitingCall},
    server::Job,
    stored::{ID_DIGITS, find},
};

/// Events are sent when the run has no more at hand, or has this many bytes of them.
const BATCH_BYTES: usize = 64 << 10;

pub(crate) enum Beginning {
    Start(StartRun),
    Resume(ResumeRun),
    Rerun(RerunRun),
}

impl Beginning {
    pub(crate) fn run(&self) -> &NewRun {
        match self {
            Self::Start(StartRun { run, .. })
            | Self::Resume(ResumeRun { run, .. })
            | Self::Rerun(RerunRun { run, .. }) => run,
        }
    }
}

/// A run that the client can name, though it may not have begun.
pub(crate) struct Run {
    project: Arc<Opened>,
    beginning: Beginning,
    steering: SteerHandle,
}

enum Prepared {
    /// `has_schema` says whether a caller has asked the task for JSON, now or as it began.
    Begins { has_schema: bool },
    /// A resume would stop at the same calls. It starts no run, so their ids still hold.
    StillWaits(Box<RunInfo>),
}

impl Drop for Run {
    fn drop(&mut self) {
        self.project.client.remove_run(&self.beginning.run().run_id);
    }
}

impl Run {
    pub(crate) fn register(
        project: Arc<Opened>,
        request: RequestId,
        beginning: Beginning,
    ) -> Result<Self, Fault> {
        let (id, steering) = (&beginning.run().run_id, SteerHandle::new());
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let is_valid = id.as_str().len() == ID_DIGITS && id.as_str().bytes().all(is_digit);
        let live =
            LiveRun { request, project: beginning.run().project, steering: steering.clone() };
        if !is_valid || !project.client.add_run(id, live) {
            return Err(Fault::BadRunId);
        }
        Ok(Self { project, beginning, steering })
    }

    pub(crate) async fn perform(self, job: Job) -> Result<RunEnded, Fault> {
        let (project, mut spec) = (&self.project, self.spec(&job)?);
        if !matches!(self.beginning, Beginning::Rerun(_)) {
            spec.warnings = job.unless_cancelled(Box::pin(project.check(&spec.overrides))).await?;
            return self.perform_on(project.host().await?.clone(), Box::new(spec), &job).await;
        }
        let builder = project.builder(Owner::OfRun, spec.overrides.clone())?;
        let host = job.unless_cancelled(project.load(builder)).await?;
        let ended = self.perform_on(host.clone(), Box::new(spec), &job).await;
        host.project().close().await;
        ended
    }

    async fn perform_on(
        &self,
        mut host: Host,
        mut spec: Box<RunSpec>,
        job: &Job,
    ) -> Result<RunEnded, Fault> {
        let new = self.beginning.run();
        let has_schema = match Box::pin(self.prepare(&host, &mut spec)).await? {
            Prepared::Begins { has_schema } => has_schema,
            Prepared::StillWaits(run) => return Ok(still_waiting(&run)),
        };
        if new.asks {
            host = host.asking(approver::for_request(&self.project.client, job.id));
        }
        let is_json = has_schema || host.project().runtime().answers_in_json();
        let tally = Arc::<Mutex<Tally>>::default();
        let reader = Reader {
            peer: new.events.then(|| self.project.client.peer.clone()),
            count: 0,
            unsent: Vec::new(),
            tally: tally.clone(),
        };
        let started = Box::pin(host.start_as(new.run_id.clone(), *spec, reader)).await;
        let outcome = started?.1.await;
        let mut waiting_for = Vec::new();
        if outcome.is_waiting() {
            let stored = self.project.setup.runs.log().info(&new.run_id).await?;
            waiting_for = WaitingCall::all_of(&stored);
        }
        let Tally { usage, error, mut warnings, has_doubt } = std::mem::take(&mut *lock(&tally));
        // The doubt about an earlier run's call is in none of this run's events.
        if has_doubt || matches!(self.beginning, Beginning::Resume(_)) {
            let doubts = self.doubts().await;
            warnings.extend(doubts.unwrap_or_else(|fault| vec![fault.to_string()]));
        }
        let (status, text) = match outcome {
            Outcome::Completed(answer) => (Ending::Completed, Some(answer)),
            _ if outcome.is_waiting() => (Ending::Waiting, None),
            Outcome::Failed(_) => (Ending::Error, None),
            _ => (Ending::Cancelled, None),
        };
        let (run_id, usage) = (new.run_id.clone(), (&usage).into());
        Ok(RunEnded { run_id, status, text, is_json, usage, error, waiting_for, warnings })
    }

    /// Warnings about the task's calls that may or may not have taken effect.
    async fn doubts(&self) -> Result<Vec<String>, Fault> {
        let run = &self.beginning.run().run_id;
        let facts = self.project.setup.runs.task(run).await?.facts().await?;
        // Each names its run, since a library logs a warning only once.
        Ok(facts.doubts().map(|doubt| format!("{doubt} (run {run})")).collect())
    }

    async fn prepare(&self, host: &Host, spec: &mut RunSpec) -> Result<Prepared, Fault> {
        let (new, runs) = (self.beginning.run(), &self.project.setup.runs);
        let mut has_schema = new.output_schema.is_some();
        match &self.beginning {
            Beginning::Start(StartRun { input, attachments, after, .. }) => {
                spec.input = input_for(host.project(), input, attachments)?;
                if let Some(after) = after {
                    let earlier = host.run_to_follow(&find(runs, after).await?, spec).await?;
                    if earlier.waits_for_approval() || earlier.is_answered {
                        return Err(Fault::WouldDropCall);
                    }
                    spec.follows = Some(earlier.header.run_id);
                }
            }
            Beginning::Resume(ResumeRun { of, .. }) => {
                let earlier = host.run_to_follow(&find(runs, of).await?, spec).await?;
                if !new.asks && host.would_wait_again(&earlier, spec)? {
                    return Ok(Prepared::StillWaits(Box::new(earlier)));
                }
                let recorded = runs.task(&earlier.header.run_id).await?.output_schema().await?;
                if earlier.status == Status::Completed
                    && has_schema
                    && recorded != new.output_schema
                {
                    return Err(Fault::OtherOutput);
                }
                has_schema |= recorded.is_some();
                spec.follows = Some(earlier.header.run_id);
            }
            Beginning::Rerun(asked) => {
                let of = find(runs, &asked.of).await?;
                let rerun = spec.rerun.insert(Rerun::of(&of));
                rerun.fresh = asked.fresh;
                rerun.from = asked.from_step.as_deref().map(str::parse).transpose()?;
                rerun.repeat_effects = spec.overrides.repeat_effects;
                host.run_to_follow(&of, spec).await?;
                host.settle_rerun(spec).await?;
                has_schema = spec.options.as_ref().is_some_and(|it| it.output_schema.is_some());
                prepare_files(spec, TaskChanges::of(runs, &of).await?, asked.restore_files).await?;
            }
        }
        Ok(Prepared::Begins { has_schema })
    }

    fn spec(&self, job: &Job) -> Result<RunSpec, Fault> {
        let new = self.beginning.run();
        let approvals = if new.asks { Approvals::Ask } else { Approvals::Defer };
        let mut spec = new.settings.to_spec(self.project.settings())?.with_approvals(approvals);
        spec.options = options_for(new.output_schema.as_ref());
        spec.cancel = Some(job.cancel.clone());
        spec.steering = Some(self.steering.clone());
        Ok(spec)
    }
}

/// Puts the files back as the earlier task of a rerun found them, or warns that they have changed.
async fn prepare_files(
    spec: &mut RunSpec,
    changes: TaskChanges,
    restores: bool,
) -> Result<(), Fault> {
    if changes.paths.is_empty() {
        return Ok(());
    }
    if restores {
        spec.warnings.extend(changes.undo().await?);
    } else {
        spec.warnings.push(format!(
            "the earlier task changed {}, and the rerun starts from the files as they are now; `restore_files` puts them back first",
            changes.describe()
        ));
    }
    Ok(())
}

fn options_for(output_schema: Option<&Value>) -> Option<RunOptions> {
    let mut options = RunOptions::default();
    options.output_schema = Some(output_schema?.clone());
    Some(options)
}

fn input_for(project: &Project, given: &Value, attachments: &[String]) -> Result<Value, Fault> {
    let is_given = !given.is_null() || !attachments.is_empty();
    if is_given && !project.allows_cli_input() {
        return Err(Fault::TakesNoInput);
    }
    let mut input = match given {
        Value::Null => project.default_input().cloned().ok_or(Fault::NoInput)?,
        // Programs pass on objects that their own users have sent.
        Value::Object(fields) if fields.get("attachments").is_some_and(names_files) => {
            return Err(Fault::AttachmentsInInput);
        }
        Value::Object(_) => given.clone(),
        other => json!({ "input": other }),
    };
    if !attachments.is_empty() {
        input["attachments"] = attachments.into();
    }
    Ok(input)
}

fn names_files(attachments: &Value) -> bool {
    !attachments.is_null() && *attachments != json!([])
}

fn still_waiting(run: &RunInfo) -> RunEnded {
    RunEnded {
        run_id: run.header.run_id.clone(),
        status: Ending::Waiting,
        text: None,
        is_json: false,
        usage: (&run.task_usage).into(),
        error: None,
        waiting_for: WaitingCall::all_of(run),
        warnings: Vec::new(),
    }
}

/// What the answer repeats of a run's events.
#[derive(Default)]
struct Tally {
    usage: Usage,
    error: Option<ErrorInfo>,
    warnings: Vec<String>,
    /// A call has ended with an unknown outcome.
    has_doubt: bool,
}

impl Tally {
    fn note(tally: &Mutex<Self>, event: &RuntimeEvent) {
        match (&event.kind, event.agent_event()) {
            (_, Some(AgentEvent::Warning(message))) => lock(tally).warnings.push(message.clone()),
            (_, Some(&AgentEvent::TaskResumed { earlier_usage })) => {
                lock(tally).usage += earlier_usage;
            }
            (_, Some(AgentEvent::StepFinished { result, .. })) if result.has_unknown_outcome() => {
                lock(tally).has_doubt = true;
            }
            (&EventKind::RunFinished { usage, .. }, _) => {
                let mut tally = lock(tally);
                tally.usage += usage;
                if let Some(UiPayload::Status(last)) = adapt(event).pop().map(|it| it.payload) {
                    tally.error = last.error;
                }
            }
            _ => {}
        }
    }
}

struct Reader {
    /// Set if the client wants the events.
    peer: Option<Peer>,
    count: u64,
    unsent: Vec<u8>,
    tally: Arc<Mutex<Tally>>,
}

impl EventCallback for Reader {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        Tally::note(&self.tally, event);
        if self.peer.is_some() {
            for shown in adapt(event) {
                shown.write_json(self.count, &mut self.unsent)?;
                self.count += 1;
            }
        }
        if self.unsent.len() < BATCH_BYTES { Ok(()) } else { self.flush().await }
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        if let Some(peer) = self.peer.as_ref().filter(|_| !self.unsent.is_empty()) {
            peer.send(std::mem::take(&mut self.unsent)).await;
        }
        Ok(())
    }
}
