//! Opens an agent's toolsets, and works out what its model is offered.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use serde_json::Value;

use crate::{
    agent::{
        definition::Agent,
        options,
        pager::Pager,
        tool::Tool,
        tool_search::{self, ToolSearch},
        toolset::{self, Equipment},
    },
    agent_loop::{step::Step, window::Offer},
    call::rules,
    events::{AgentEvent, RunError, StepOrigin, ToolChoice},
    history::{
        cut::{PAGER, Readers},
        instructions,
        record::CallRecord,
    },
    run::{emitter::Emitter, state::Interrupt},
};

pub(super) struct Equipped<'a> {
    /// The agent, with the instructions that its toolsets add.
    pub(super) agent: Cow<'a, Agent>,
    /// Every tool that the model can call.
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) offer: Offer,
    pub(super) before_steps: Vec<Step>,
}

pub(super) async fn equip<'a>(
    agent: &'a Agent,
    emitter: &Emitter,
    input: &Value,
    record: &mut CallRecord,
) -> Result<Equipped<'a>, Interrupt> {
    let sources = agent.tools.iter().chain(agent.before.iter().map(|before| &before.source));
    let mut opened = toolset::open_all(emitter, sources.collect()).await?;
    let calls =
        agent.before.iter().enumerate().map(|(position, step)| step.to_call(position, input));
    let calls: Vec<_> = calls.collect();
    if record.before_steps_differ(&calls) {
        record.rematch_before_steps(&calls);
        emitter.emit(AgentEvent::BeforeStepsChanged { calls: calls.clone() }).await;
    }
    let before = calls.iter().zip(opened.split_off(agent.tools.len()));
    let before_steps = before
        .map(|(call, source)| Step::new(record.take_step(call), &source.tools, StepOrigin::Before))
        .collect();

    let agent = instruct(agent, emitter, &opened, record).await;
    let mut tools: Vec<_> = opened.into_iter().flat_map(|source| source.tools).collect();
    if emitter.scope.depth == 0 {
        options::check_names(&emitter.run.options, &tools)
            .map_err(|fault| Interrupt::Failed(RunError::Toolset(fault)))?;
    }
    let mut names = HashSet::new();
    let repeated: Vec<_> =
        tools.extract_if(.., |tool| !names.insert(tool.spec().name().to_owned())).collect();
    for name in repeated.iter().map(|tool| tool.spec().name()) {
        emitter.warn(format!("the agent has two tools named `{name}`, and uses the first")).await;
    }
    if agent.always_offered.is_some() && names.contains(tool_search::NAME) {
        let fault = format!(
            "the agent `{}` has a tool named `tool_search` already; rename that, or turn the search off",
            agent.name()
        );
        return Err(Interrupt::Failed(RunError::Toolset(fault)));
    }
    let offer = offer(&agent, emitter, &mut tools);
    let names = offer.at_once.iter().map(|spec| spec.name().to_owned()).collect();
    emitter.emit(AgentEvent::Equipped { tools: names }).await;
    Ok(Equipped { agent, tools, offer, before_steps })
}

async fn instruct<'a>(
    agent: &'a Agent,
    emitter: &Emitter,
    opened: &[Equipment],
    record: &mut CallRecord,
) -> Cow<'a, Agent> {
    let texts =
        opened.iter().map(|source| source.instructions.as_str()).filter(|text| !text.is_empty());
    let text: Arc<str> = emitter.secrets().masked(texts.collect::<Vec<_>>().join("\n\n")).into();
    if record.instruct(&text) || !text.is_empty() {
        let files = opened.iter().flat_map(|source| source.files.clone()).collect();
        emitter.emit(AgentEvent::Instructed { text: text.clone(), files }).await;
    }
    if text.is_empty() {
        Cow::Borrowed(agent)
    } else {
        let joined = instructions::with_added(&agent.instructions, &text);
        Cow::Owned(agent.clone().with_instructions(joined))
    }
}

/// Chooses the tools that are sent to the model. A tool that a rule always denies is not sent, but
/// stays in `tools`, so that a model which calls it anyway is told about the rule. If the agent has
/// a tool search, it is added to `tools`.
fn offer(agent: &Agent, emitter: &Emitter, tools: &mut Vec<Arc<dyn Tool>>) -> Offer {
    let is_forced =
        |name: &str| matches!(&agent.tool_choice, ToolChoice::Named(forced) if forced == name);
    let is_callers =
        |name: &str| emitter.run.options.caller_tools.iter().any(|tool| tool.name == name);
    let is_at_once = |name: &str| {
        agent.always_offered.as_ref().is_none_or(|names| names.iter().any(|own| own == name))
            || is_forced(name)
            || is_callers(name)
    };
    let deny = &emitter.run.config.settings.deny;
    let is_usable = |name: &str| !rules::deny_all(deny, name) || is_forced(name);
    let scripts = tools.iter().position(|tool| tool.spec().runs_scripts);
    let scripts = scripts.filter(|&position| is_usable(tools[position].spec().name()));
    let has_pager = is_usable(PAGER) && tools.iter().all(|tool| tool.spec().name() != PAGER);
    emitter.agent.lock().readers = Readers { has_pager, has_scripts: scripts.is_some() };

    if let Some(position) = scripts {
        // The run's caller can answer only the calls that the model itself makes.
        let callable = tools.iter().filter(|tool| {
            let name = tool.spec().name();
            !(tool.spec().runs_scripts || (emitter.scope.depth == 0 && is_callers(name)))
        });
        let (offered, others): (Vec<_>, Vec<_>) = callable
            .cloned()
            .partition(|tool| is_usable(tool.spec().name()) && is_at_once(tool.spec().name()));
        if let Some(own) = tools[position].beside(&offered, &others) {
            tools[position] = own;
        }
    }
    let specs = tools.iter().map(|tool| tool.spec().clone());
    let (mut at_once, on_search): (Vec<_>, Vec<_>) = specs
        .filter(|spec| is_usable(spec.name()))
        .partition(|spec| spec.runs_scripts || is_at_once(spec.name()));
    if !on_search.is_empty() {
        let search = Arc::new(ToolSearch::new(on_search.clone(), scripts.is_some()));
        at_once.push(search.spec().clone());
        tools.push(search);
    }
    Offer { at_once, on_search, has_pager }
}

/// `tools`, and the one that reads a result which was cut if there is such a result.
pub(super) fn with_pager<'a>(
    tools: &'a [Arc<dyn Tool>],
    emitter: &Emitter,
) -> Cow<'a, [Arc<dyn Tool>]> {
    let agent = emitter.agent.lock();
    if agent.kept.is_empty() || !agent.readers.has_pager {
        return tools.into();
    }
    tools.iter().cloned().chain([Arc::new(Pager) as Arc<dyn Tool>]).collect()
}
