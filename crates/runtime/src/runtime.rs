use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tracing::Instrument;

use crate::{
    agent::{
        definition::Agent,
        options,
        tool::{Tool, ToolFinder},
        toolset::ToolSource,
        variables,
    },
    agent_loop::{directory::Agents, hooks, message, task::Task, turns},
    call::{
        approver::{Approver, Decision, GivenDecision},
        hook::Hook,
    },
    events::{
        AgentEvent, EventKind, Limit, Outcome, RunError, RunSettings, RuntimeEvent, StepId, Usage,
    },
    history::{checkpoint::TaskRecord, size},
    request::RunRequest,
    run::{
        attachments::{AttachmentSource, InputSource},
        callback::EventCallback,
        dispatcher::Dispatcher,
        emitter::Emitter,
        panics::contain,
        queue::EventQueue,
        stamps::new_run_id,
        state::{Config, Interrupt, Run},
        steering::CloseOnDrop,
    },
    schema::Schema,
};

/// Agents that are ready to run. It is cheap to clone, and any number of runs may share it.
#[derive(Clone)]
pub struct Runtime {
    config: Arc<Config>,
    agents: Arc<Agents>,
    warnings: Arc<[String]>,
    entry: Arc<Agent>,
}

/// Builds a [`Runtime`].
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

    /// Registers an agent that cannot run here, for example because its key is missing. A call of
    /// it fails with `why`.
    pub fn unavailable_agent(mut self, name: impl Into<String>, why: impl Into<String>) -> Self {
        self.agents.unavailable.push((name.into(), why.into()));
        self
    }

    /// Adds a tool that code can [call](crate::ToolContext::call_tool), though no model is offered it.
    pub fn tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.agents.tools.push(tool);
        self
    }

    /// Sets what finds the tools that code calls by name, in place of those of the agents.
    #[doc(hidden)]
    pub fn tool_finder(mut self, finder: Arc<dyn ToolFinder>) -> Self {
        self.agents.finder = Some(finder);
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

    /// Adds a hook, which runs after those that were added before it.
    pub fn hook(mut self, hook: Arc<dyn Hook>) -> Self {
        self.config.hooks.push(hook);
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

    /// Adds a warning that every run emits when it starts.
    pub fn warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(message.into());
        self
    }

    /// Builds the runtime.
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
    /// A builder for a runtime whose entry agent is `entry`.
    pub fn builder(entry: Agent) -> RuntimeBuilder {
        let entry = Arc::new(entry);
        let mut agents = Agents::default();
        agents.by_name.insert(entry.name().to_owned(), entry.clone());
        RuntimeBuilder { config: Config::default(), agents, warnings: Vec::new(), entry }
    }

    /// A runtime with the same agents, whose entry agent is the named one.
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

    /// The id of the entry agent's model.
    pub fn entry_model(&self) -> &str {
        self.entry.model.id()
    }

    /// The size of the entry agent's first request without its input, as far as that is known before a
    /// run has opened its toolsets.
    #[doc(hidden)]
    pub fn entry_request_bytes(&self) -> usize {
        let tools = self.entry.tools.iter().map(|source| match source {
            ToolSource::Tool(tool) => size::of_tool(tool.spec()),
            ToolSource::Toolset(_) => 0,
        });
        self.entry.system_prompt().len() + tools.sum::<usize>()
    }

    /// The [price](crate::Model::price) of a request to the entry agent's model.
    #[doc(hidden)]
    pub fn entry_price(&self, input_tokens: u64, output_tokens: u64) -> Option<f64> {
        self.entry.model.price(input_tokens, output_tokens)
    }

    /// Whether the entry agent takes `{"input": text}`, rather than an input of its own schema.
    pub fn takes_text(&self) -> bool {
        self.entry.input_schema.is_none()
    }

    /// Whether runs begin with code, and not with an agent.
    #[doc(hidden)]
    pub fn begins_with_code(&self) -> bool {
        self.entry.code.is_some()
    }

    /// Whether every agent that is code is declared safe to run again from its start.
    #[doc(hidden)]
    pub fn entry_code_is_repeatable(&self) -> bool {
        let mut code = self.agents.by_name.values().filter_map(|agent| agent.code.as_ref());
        code.all(|code| code.spec().is_repeatable())
    }

    /// The [identity](crate::Model::identity) of each agent's model and fallbacks.
    #[doc(hidden)]
    pub fn model_identities(&self) -> impl Iterator<Item = (&str, String)> {
        let agents = self.agents.by_name.iter();
        agents.map(|(name, agent)| {
            let identities: Vec<_> = agent.models().map(|model| model.identity()).collect();
            (name.as_str(), identities.join("\n"))
        })
    }

    /// Whether the entry agent has an output schema.
    pub fn answers_in_json(&self) -> bool {
        self.entry.output_schema.is_some()
    }

    /// The entry agent's input schema.
    #[doc(hidden)]
    pub fn input_schema(&self) -> Option<Schema> {
        self.entry.input_schema.clone().map(Schema)
    }

    /// The entry agent's output schema.
    #[doc(hidden)]
    pub fn output_schema(&self) -> Option<&Value> {
        self.entry.output_schema.as_ref().map(|schema| schema.as_value())
    }

    /// Whether a hook may redact a tool's result. What a tool prints meanwhile has passed no hook.
    #[doc(hidden)]
    pub fn may_redact(&self) -> bool {
        self.config.hooks.iter().any(|hook| hook.may_redact())
    }

    /// The entry agent's description.
    pub fn entry_description(&self) -> &str {
        &self.entry.description
    }

    /// The variables of all reachable agents. A variable that is required maps to the name of an
    /// agent that has no default for it.
    #[doc(hidden)]
    pub fn variables(&self) -> BTreeMap<&str, Option<&str>> {
        self.agents.variables_from(&self.entry)
    }

    /// The tools of all agents. `None` if some are known only once a run has opened their toolset.
    #[doc(hidden)]
    pub fn tool_names(&self) -> Option<BTreeSet<&str>> {
        let mut names = BTreeSet::new();
        for agent in self.agents.by_name.values() {
            for source in agent.tools.iter().chain(agent.before.iter().map(|step| &step.source)) {
                let (ToolSource::Tool(tool), None) = (source, &agent.code) else { return None };
                names.insert(tool.spec().name());
            }
            names.extend(agent.settings.server_side_tools.iter().map(|tool| tool.tool_type.name()));
        }
        // Code can call any agent, so the names are not known for an entry function.
        Some(names).filter(|_| self.agents.by_name.values().all(|agent| agent.code.is_none()))
    }

    /// Whether some agent has a tool of this name, apart from those that a toolset brings when it is opened.
    #[doc(hidden)]
    pub fn has_tool(&self, name: &str) -> bool {
        let mut sources = self.agents.by_name.values().flat_map(|agent| &agent.tools);
        sources.any(|source| matches!(source, ToolSource::Tool(tool) if tool.spec().name() == name))
    }

    /// Returns `text` with the providers' keys masked.
    #[doc(hidden)]
    pub fn masked(&self, text: String) -> String {
        self.config.secrets.masked(text)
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
            rerun: None,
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
        // Box the request. Otherwise each future that it is moved through would hold a copy's worth
        // of memory for the whole run.
        let mut request = Box::new(request.into());
        let mut config = Config {
            settings: request.settings.take().unwrap_or_else(|| self.config.settings.clone()),
            approver: request.approver.take().or_else(|| self.config.approver.clone()),
            attachments: self.config.attachments.clone(),
            hooks: self.config.hooks.clone(),
            secrets: self.config.secrets.for_run(request.checkpoint.has_masked_a_key()),
            shared_budget: request.shared_budget.take(),
            reuse: request.reuse.take(),
            repeats_effects: request.repeats_effects,
            services: std::mem::take(&mut request.services),
        };
        config.secrets.mask_json(&mut request.input);
        config.settings.variables.values_mut().for_each(|value| config.secrets.mask(value));
        config.secrets.mask_files(&mut request.attachments);
        request.options.iter_mut().for_each(|options| config.secrets.mask_within(options));
        request.checkpoint.take_input(
            &request.input,
            &request.attachments,
            request.options.as_ref(),
        );
        if request.only_compacts {
            // A summary is no part of the task before it, so that task's budget does not stop it.
            request.checkpoint.task = TaskRecord::default();
        }
        let run_id = request.run_id.take().unwrap_or_else(new_run_id);
        let span = tracing::info_span!("run", id = %run_id);
        let (is_code, session) =
            (self.entry.code.is_some(), request.session.clone().unwrap_or_default());
        let run = Arc::new(Run::new(
            run_id,
            config,
            is_code,
            &request.cancel,
            request.steering.clone(),
            &request.checkpoint,
            session,
        ));
        let _stop_when_dropped = run.stop.clone().drop_guard();
        let _close_when_dropped = CloseOnDrop(run.steering.clone());
        let agent = self.entry_name().to_owned();
        let reuse = run.config.reuse.as_ref().filter(|_| !request.input.is_null());
        let mut rerun = reuse.map(|reuse| reuse.record.clone());
        if let Some(record) = rerun.as_mut().filter(|record| !record.given.is_empty()) {
            run.config.secrets.mask_within(&mut Arc::make_mut(record).given);
        }
        run.queue.tail().push(EventKind::RunStarted {
            agent: agent.clone(),
            input: request.input.clone(),
            attachments: request.attachments.clone(),
            options: request.options.clone(),
            settings: Box::new(run.config.settings.clone()),
            resumed_from: request.checkpoint.run_id().cloned(),
            rerun,
        });

        // The agents get a task of their own, so that they can stop while the callback is busy.
        let agents = tokio::spawn(run_entry(run.clone(), self.clone(), request).instrument(span));
        let mut dispatcher = Dispatcher::new(&run, callback);
        dispatcher.drain().await;

        // Decide the outcome only now, because a run whose callback has failed does not count as
        // completed.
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
            // The run has not completed if its callback did not accept the last event.
            (false, Outcome::Completed(_) | Outcome::Paused) => run.stopped(),
            (_, outcome) => outcome,
        }
    }
}

async fn report_decisions(emitter: &Emitter, decisions: &[(StepId, GivenDecision)]) {
    for &(earlier_step_id, ref given) in decisions {
        let (approved, reason) = match &given.decision {
            Decision::Approve | Decision::ApproveForRun | Decision::Fill(_) => (true, None),
            Decision::Deny(reason) => {
                (false, reason.clone().map(|text| emitter.secrets().masked(text)))
            }
            Decision::Later | Decision::Unavailable => continue,
        };
        let answered_by = given.answered_by.clone();
        emitter
            .emit(AgentEvent::DecisionGiven { earlier_step_id, approved, reason, answered_by })
            .await;
    }
}

async fn run_entry(
    run: Arc<Run>,
    runtime: Runtime,
    request: Box<RunRequest>,
) -> Result<String, Interrupt> {
    // The braces free the box now, and not at the end of the run.
    let RunRequest { input, mut checkpoint, warnings, session, only_compacts, options, .. } =
        *{ request };
    if let Some(options) = options.filter(|_| only_compacts) {
        checkpoint.add_history(options);
    }
    let mut agent = runtime.entry;
    let emitter = Emitter::entry(&run, agent.name());
    let answer = contain(async {
        report_decisions(&emitter, &checkpoint.decisions).await;
        for note in checkpoint.unrecorded_notes {
            emitter.emit(note.into()).await;
        }
        if input.is_null() && checkpoint.task.usage.requests > 0 {
            emitter.emit(AgentEvent::TaskResumed { earlier_usage: checkpoint.task.usage }).await;
        }
        for warning in runtime.warnings.iter().chain(&warnings) {
            emitter.warn(warning.clone()).await;
        }
        if (agent.code.is_some() || only_compacts) && run.steering.close() > 0 {
            emitter
                .warn("this run cannot be steered, so the message for it is left out".into())
                .await;
        }
        let invalid = |fault| Interrupt::Failed(RunError::InvalidInput(fault));
        let input = checkpoint.input.ok_or_else(|| invalid("there is no input".into()))?;
        let values = &run.config.settings.variables;
        for (name, needed_by) in runtime.agents.variables_from(&agent) {
            if let Some(agent) = needed_by.filter(|_| !values.contains_key(name)) {
                return Err(invalid(variables::missing(agent, name)));
            }
        }
        // Fill in the variables before the caller's instructions are added, since those are not a
        // template.
        agent = variables::fill(agent, values).map_err(invalid)?;
        if let Some(options) = &input.options {
            agent = Arc::new(options::adapt(&agent, options).map_err(invalid)?);
        }
        let mut message = None;
        if !input.is_accepted && !only_compacts {
            let (value, files) = (&input.value, input.attachments);
            let source =
                if run.options.is_remote { InputSource::Remote } else { InputSource::Caller };
            let made = message::from_input(&emitter, &agent, value, source, files);
            let made = emitter.unless_stopped(made).await?.map_err(invalid)?;
            let is_first = !checkpoint.entry.has_begun();
            message = Some(
                hooks::submit_prompt(&emitter, made, is_first, &mut checkpoint.entry.hooks).await?,
            );
        }
        let task = Task {
            agents: runtime.agents,
            input: input.value,
            message,
            record: checkpoint.entry.into(),
            only_compacts,
        };
        turns::call(agent, emitter, task).await
    });
    let time_limit = async {
        if let Some(ms) = run.config.settings.limits.timeout_ms {
            tokio::time::sleep(Duration::from_millis(ms)).await;
            run.halt(RunError::Limit(Limit::Timeout(ms)));
        }
        // Keep waiting: the agents end the run once they have closed their steps.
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
