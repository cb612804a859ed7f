use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tracing::Instrument;

use crate::{
    agent::{definition::Agent, options},
    agent_loop::{message, nested::Agents, task::Task, turns},
    call::approver::{Approver, Decision},
    events::{
        AgentEvent, EventKind, Limit, Outcome, RunError, RunSettings, RuntimeEvent, StepId, Usage,
    },
    request::RunRequest,
    run::{
        attachments::{AttachmentSource, InputSource},
        callback::EventCallback,
        dispatcher::Dispatcher,
        emitter::Emitter,
        queue::EventQueue,
        state::{Config, Interrupt, Run},
    },
    support::{contain, new_run_id},
};

/// Agents that are ready to run. It is cheap to clone, and any number of runs may share it.
#[derive(Clone)]
pub struct Runtime {
    config: Arc<Config>,
    agents: Arc<Agents>,
    warnings: Arc<[String]>,
    entry: Arc<Agent>,
}

/// Puts a [`Runtime`] together.
#[must_use]
pub struct RuntimeBuilder {
    config: Config,
    agents: Agents,
    warnings: Vec<String>,
    entry: Arc<Agent>,
}

impl RuntimeBuilder {
    /// Adds an agent that an [`AgentTool`](crate::AgentTool) of its name can call.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.by_name.insert(agent.name().to_owned(), Arc::new(agent));
        self
    }

    /// Names an agent that cannot run here, say for want of a key, so that a call of it says `why`.
    pub fn unavailable_agent(mut self, name: impl Into<String>, why: impl Into<String>) -> Self {
        self.agents.unavailable.push((name.into(), why.into()));
        self
    }

    /// Sets the approval mode and the limits.
    pub fn settings(mut self, settings: RunSettings) -> Self {
        self.config.settings = settings;
        self
    }

    /// Sets who is asked for approvals. Without one there is nobody to ask.
    pub fn approver(mut self, approver: Arc<dyn Approver>) -> Self {
        self.config.approver = Some(approver);
        self
    }

    /// Sets what reads the paths in an input's `attachments`.
    pub fn attachments(mut self, source: Arc<dyn AttachmentSource>) -> Self {
        self.config.attachments = Some(source);
        self
    }

    /// Masks `secret` in tool results and errors, before any event or model gets them.
    pub fn secret(self, secret: &str) -> Self {
        self.config.secrets.add(secret);
        self
    }

    /// Has every run begin with this warning.
    pub fn warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(message.into());
        self
    }

    /// The runtime.
    pub fn build(self) -> Runtime {
        Runtime {
            config: Arc::new(self.config),
            agents: Arc::new(self.agents),
            warnings: self.warnings.into(),
            entry: self.entry,
        }
    }
}

impl Runtime {
    /// Starts on a runtime whose runs begin with `entry`.
    pub fn builder(entry: Agent) -> RuntimeBuilder {
        let entry = Arc::new(entry);
        let mut agents = Agents::default();
        agents.by_name.insert(entry.name().to_owned(), entry.clone());
        RuntimeBuilder { config: Config::default(), agents, warnings: Vec::new(), entry }
    }

    /// The same agents, with runs beginning at the one of this name.
    pub fn with_entry(&self, name: &str) -> Option<Self> {
        Some(Self { entry: self.agents.by_name.get(name)?.clone(), ..self.clone() })
    }

    /// The entry agent's name, and then the others' in order.
    pub fn agent_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.agents.by_name.keys().map(String::as_str).collect();
        names.sort_by_key(|&name| (name != self.entry_name(), name));
        names
    }

    /// The name of each agent that cannot run here, and why.
    pub fn unavailable_agents(&self) -> impl Iterator<Item = (&str, &str)> {
        self.agents.unavailable.iter().map(|(name, why)| (name.as_str(), why.as_str()))
    }

    /// The approval mode, the rules and the limits of its runs.
    pub fn settings(&self) -> &RunSettings {
        &self.config.settings
    }

    /// Who is asked for approvals.
    pub fn approver(&self) -> Option<&Arc<dyn Approver>> {
        self.config.approver.as_ref()
    }

    /// The name of the agent that runs begin with.
    pub fn entry_name(&self) -> &str {
        self.entry.name()
    }

    /// The id of that agent's model.
    pub fn entry_model(&self) -> &str {
        self.entry.model.id()
    }

    /// Whether that agent takes `{"input": text}`, rather than an input of its own schema.
    pub fn takes_text(&self) -> bool {
        self.entry.input_schema.is_none()
    }

    /// Whether that agent has an output schema.
    pub fn answers_in_json(&self) -> bool {
        self.entry.output_schema.is_some()
    }

    /// The warnings that every run begins with.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// The two events of a run that ends before it can begin, say because its project does not
    /// load. With them, a reader sees such a run end like any other.
    pub fn unstarted_run(outcome: Outcome) -> [RuntimeEvent; 2] {
        let queue = EventQueue::new(new_run_id());
        let (agent, usage) = (String::new(), Usage::default());
        let started = EventKind::RunStarted {
            agent: agent.clone(),
            input: Value::Null,
            attachments: Vec::new(),
            options: None,
            settings: Box::default(),
            resumed_from: None,
        };
        [started, EventKind::RunFinished { agent, outcome, usage, duration_ms: 0 }]
            .map(|kind| queue.stamp(kind))
    }

    /// Runs the entry agent to its end, and tells `callback` everything that happens.
    ///
    /// It needs a Tokio runtime with timers. Dropping the future stops the run without telling
    /// the callback; a [`CancelHandle`](crate::CancelHandle) stops it with every step closed.
    pub async fn run(
        &self,
        request: impl Into<RunRequest>,
        callback: impl EventCallback,
    ) -> Outcome {
        let mut request = request.into();
        let config = Config {
            settings: request.settings.take().unwrap_or_else(|| self.config.settings.clone()),
            approver: request.approver.take().or_else(|| self.config.approver.clone()),
            attachments: self.config.attachments.clone(),
            secrets: self.config.secrets.for_run(request.checkpoint.has_masked_a_key()),
        };
        config.secrets.mask_json(&mut request.input);
        config.secrets.mask_files(&mut request.attachments);
        request.options.iter_mut().for_each(|options| config.secrets.mask_within(options));
        request.checkpoint.take_input(
            &request.input,
            &request.attachments,
            request.options.as_ref(),
        );
        let run_id = request.run_id.take().unwrap_or_else(new_run_id);
        let span = tracing::info_span!("run", id = %run_id);
        let (is_code, session) =
            (self.entry.code.is_some(), request.session.clone().unwrap_or_default());
        let run = Arc::new(Run::new(
            run_id,
            config,
            is_code,
            &request.cancel,
            &request.checkpoint,
            session,
        ));
        let _stop_when_dropped = run.stop.clone().drop_guard();
        let agent = self.entry_name().to_owned();
        run.queue.tail().push(EventKind::RunStarted {
            agent: agent.clone(),
            input: request.input.clone(),
            attachments: request.attachments.clone(),
            options: request.options.clone(),
            settings: Box::new(run.config.settings.clone()),
            resumed_from: request.checkpoint.run_id().cloned(),
        });

        // The agents get a task of their own, so that they can stop while the callback is busy.
        let agents = tokio::spawn(run_entry(run.clone(), self.clone(), request).instrument(span));
        let mut dispatcher = Dispatcher::new(&run, callback);
        dispatcher.drain().await;

        // Decided only now: a run whose reader failed or left on the way has not completed.
        let outcome = match agents.await {
            _ if run.stop.is_cancelled() => run.stopped(),
            Ok(Ok(answer)) => Outcome::Completed(answer),
            Ok(Err(Interrupt::Failed(error))) => Outcome::Failed(error),
            Ok(Err(Interrupt::Stopped)) => run.stopped(),
            Ok(Err(Interrupt::Paused)) => run.paused(),
            Err(error) => Outcome::Failed(RunError::Internal(error.to_string())),
        };
        let last = run.queue.stamp(EventKind::RunFinished {
            agent,
            outcome: outcome.clone(),
            usage: run.usage(),
            duration_ms: run.queue.elapsed_ms(),
        });
        match (dispatcher.finish(&last).await, outcome) {
            // An answer that could not be handed over is no success.
            (false, Outcome::Completed(_) | Outcome::Paused) => run.stopped(),
            (_, outcome) => outcome,
        }
    }
}

async fn report_decisions(emitter: &Emitter, decisions: &[(StepId, Decision)]) {
    for &(earlier_step_id, ref decision) in decisions {
        let (approved, reason) = match decision {
            Decision::Approve | Decision::ApproveForRun => (true, None),
            Decision::Deny(reason) => {
                (false, reason.clone().map(|text| emitter.secrets().masked(text)))
            }
            Decision::Later | Decision::Unavailable => continue,
        };
        emitter.emit(AgentEvent::DecisionGiven { earlier_step_id, approved, reason }).await;
    }
}

async fn run_entry(
    run: Arc<Run>,
    runtime: Runtime,
    request: RunRequest,
) -> Result<String, Interrupt> {
    let RunRequest { input, checkpoint, warnings, session, only_compacts, .. } = request;
    let mut agent = runtime.entry;
    let emitter = Emitter::entry(&run, agent.name());
    let answer = contain(async {
        report_decisions(&emitter, &checkpoint.decisions).await;
        if input.is_null() && !only_compacts && checkpoint.task_usage.requests > 0 {
            emitter.emit(AgentEvent::TaskResumed { earlier_usage: checkpoint.task_usage }).await;
        }
        for warning in runtime.warnings.iter().chain(&warnings) {
            emitter.warn(warning.clone()).await;
        }
        let invalid = |fault| Interrupt::Failed(RunError::InvalidInput(fault));
        let input = checkpoint.input.ok_or_else(|| invalid("there is no input".into()))?;
        if let Some(options) = &input.options {
            agent = Arc::new(options::adapt(&agent, options).map_err(invalid)?);
        }
        let mut message = None;
        if !input.is_accepted && !only_compacts {
            let (value, files) = (&input.value, input.attachments);
            let source =
                if run.options.is_remote { InputSource::Remote } else { InputSource::Caller };
            let made = message::from_input(&emitter, &agent, value, source, files);
            message = Some(emitter.unless_stopped(made).await?.map_err(invalid)?);
        }
        let task = Task {
            agents: runtime.agents,
            input: input.value,
            message,
            record: checkpoint.entry,
            only_compacts,
        };
        turns::call(agent, emitter, task).await
    });
    let time_limit = async {
        if let Some(ms) = run.config.settings.limits.timeout_ms {
            tokio::time::sleep(Duration::from_millis(ms)).await;
            run.halt(RunError::Limit(Limit::Timeout(ms)));
        }
        // The agents end the run, once they have closed their steps.
        std::future::pending().await
    };
    let answer = tokio::select! {
        biased;
        answer = answer => answer,
        never = run.queue.batch_deltas() => match never {},
        never = time_limit => never,
    };
    if session.is_none() {
        run.session.close().await;
    }
    run.queue.close();
    answer.unwrap_or_else(|panic| Err(Interrupt::Failed(RunError::Internal(panic))))
}
