//! Turns the names in a project's files into models and tools.

mod agent;
mod agent_tools;
mod before;
mod built_in;
mod catalogue;
mod code_files;
mod command_lines;
mod commands;
mod dynamic;
mod elsewhere;
mod finder;
mod hook_entries;
mod hook_events;
mod hook_if;
mod hooks;
mod imports;
mod mcp_servers;
mod models;
mod parts;
mod permissions;
mod protected;
mod providers;
mod python;
mod rules;
pub(crate) mod schema;
mod schema_drafts;
mod schema_files;
mod skill_hooks;
mod tool_names;
mod tool_source;
mod variables;
mod workflows;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use llm_do_mcp_client::McpServer;
use llm_do_runtime::{Agent, Runtime, Session};
use llm_do_tools::{FileAttachments, NotificationHook, Python, SandboxedShells};
use serde_json::{Map, Value};

pub use self::commands::check_tool_name;
use self::{
    agent::Linker, catalogue::Catalogue, dynamic::AgentFactory, finder::Finder, hooks::Hooks,
    parts::Parts,
};
pub(crate) use self::{
    agent::Purpose,
    built_in::{SCRIPT_TOOLSET, is_built_in_toolset},
    code_files::CodeFiles,
    elsewhere::StandIn,
    mcp_servers::all as all_mcp_servers,
    models::Models,
    variables::Variables,
};
use crate::{
    agent_file::{AgentFile, Dialect},
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    options::LoadOptions,
    sources::Sources,
};

/// A project's agents, ready to run.
pub(crate) struct Linked {
    pub(crate) runtime: Runtime,
    pub(crate) root: PathBuf,
    pub(crate) attachments: FileAttachments,
    pub(crate) sandboxed_shells: SandboxedShells,
    pub(crate) default_input: Option<Value>,
    /// The resources that all runs share.
    pub(crate) shared: Session,
    pub(crate) code_files: CodeFiles,
    pub(crate) notifications: Vec<NotificationHook>,
    /// Each agent's MCP servers.
    pub(crate) servers: HashMap<String, Vec<Arc<McpServer>>>,
}

/// Links as much as it can, so that `report` gets every fault.
pub(crate) fn link(
    options: &LoadOptions,
    sources: &Sources,
    user: &ConfigFile,
    purpose: Purpose,
    report: &mut Report,
) -> Option<Linked> {
    let root = sources.absolute_root();
    let manifest = &sources.project.manifest;

    // Stop if the Python does not load, or every name that it defines would be reported too.
    let python = python::load(sources, &root, &options.environment, report).ok()?;
    let shared = Session::new();
    if let Some(python) = python.as_ref().filter(|_| manifest.python_shared) {
        python.share_in(shared.clone());
    }
    let code = entry_function(options, sources, python.as_ref());
    let entry = match &code {
        Some(_) => None,
        None => {
            report.note(sources.entry(options.agent.as_deref())).map(|entry| entry.name.as_str())
        }
    };

    let mut settings = manifest.runtime.settings();
    options.adjustments.iter().for_each(|adjust| adjust(&mut settings));

    if options.only_agent.is_none() {
        for name in settings.variables.keys() {
            report.note(check_variable(name, sources));
        }
    }
    let mut hooks = Hooks::read(options, sources, user, report);
    let mut variables = Variables::new(options, sources);
    let models = Models::new(options, sources, user, &mut variables, report);
    let needed: HashSet<_> = match code {
        // An entry function can call any agent.
        Some(_) => {
            let own = sources.agents.iter().filter(|file| !file.is_built_in());
            own.map(|file| file.name.as_str()).collect()
        }
        None => reachable(sources, entry),
    };
    let is_in_use =
        |file: &&AgentFile| options.has_any_entry || needed.contains(file.name.as_str());
    // A workflow may compute which agent it calls, and that agent's guards must hold all the same.
    let has_workflows = sources.workflows().next().is_some();
    let in_use: Vec<_> =
        sources.agents.iter().filter(|file| has_workflows || is_in_use(file)).collect();
    for file in &in_use {
        models.hide_cloud_credentials(file, &mut variables);
    }
    let input_schemas: Vec<_> = sources
        .agents
        .iter()
        .map(|file| {
            let of_class = python.as_ref().and_then(|python| python.input_model(&file.name));
            of_class
                .map(|(schema, _)| schema)
                .or_else(|| report.note(schema::of_input(file, &sources.root)).flatten())
        })
        .collect();
    let declared_servers = mcp_servers::declared(sources, user, python.as_ref());
    let parts = Parts {
        options,
        sources,
        user,
        python: python.as_ref(),
        hooks: &hooks,
        servers: &declared_servers,
        shared: &shared,
    };
    let code_files = code_files::find(parts);
    let factory = Arc::new(AgentFactory {
        catalogue: Catalogue::new(parts, &input_schemas, &mut variables, report),
        providers: models.providers.clone(),
        hidden_variables: variables.secret_names().map(String::from).collect(),
        is_model_forced: options.model.is_some(),
        approvals: manifest.runtime.agent_approvals(),
        save_in: manifest
            .generated_agents_dir
            .as_deref()
            .map(|folder| root.join(options.environment.expand_home(folder))),
        own_files: sources
            .agents
            .iter()
            .filter_map(|file| file.document.path().canonicalize().ok())
            .collect(),
    });
    let mut linker = Linker {
        permissions: &mut hooks.permissions,
        options,
        purpose,
        sources,
        entry,
        needed,
        python: python.as_ref(),
        has_budget: settings.limits.max_cost_usd.is_some(),
        variables,
        models,
        factory,
        unavailable: Vec::new(),
        servers: HashMap::new(),
        report,
    };
    let workflows = linker.workflows(&input_schemas);
    let agents = sources
        .agents
        .iter()
        .zip(input_schemas)
        .filter(|(file, _)| file.dialect != Dialect::Workflow)
        .filter_map(|(file, schema)| linker.agent(file, schema))
        .chain(workflows);
    let (entries, others): (Vec<_>, Vec<_>) = agents.partition(|agent| Some(agent.name()) == entry);
    let Linker { variables, factory, unavailable, servers, .. } = linker;
    let has_skills = sources.agents.iter().any(AgentFile::has_skills);
    if purpose == Purpose::Check {
        if has_skills {
            hooks.remarks.extend(factory.catalogue.skills.check_with_hooks_of(&hooks.named_skills));
        }
        hooks
            .remarks
            .drain(..)
            .chain(factory.catalogue.remarks(sources))
            .for_each(|remark| report.add(remark));
    }
    for rule in settings.deny.iter().chain(&settings.allow) {
        report.note(rules::check(rule, settings.deny.contains(rule), &factory.catalogue));
    }
    // These come after that check, since another program's rule may be for a tool that we lack.
    hooks.permissions.apply(&mut settings, &in_use, report);
    let hooks = hooks.link(
        &root,
        |matcher| factory.catalogue.may_have_tool_for(matcher),
        &variables,
        has_skills,
        report,
    );

    let runs_own_entry = match code {
        Some(_) => options.entry.is_none(),
        None => {
            manifest.entry.function.is_none()
                && sources.project_entry().is_ok_and(|own| Some(own.name.as_str()) == entry)
        }
    };
    let runtime = others
        .into_iter()
        .fold(Runtime::builder(code.or(entries.into_iter().next())?), |runtime, agent| {
            runtime.agent(agent)
        });
    let attachments = FileAttachments::new(&root).within(factory.catalogue.boundary.clone());
    let mut runtime = runtime.settings(settings).attachments(Arc::new(attachments.clone()));
    runtime = runtime.tool_finder(Arc::new(Finder(factory.clone())));
    for (name, why) in unavailable {
        runtime = runtime.unavailable_agent(name, why);
    }
    for hook in options.hooks.iter().cloned().chain(hooks.of_runs) {
        runtime = runtime.hook(hook);
    }
    for secret in variables.secrets() {
        runtime = runtime.secret(&secret);
    }
    for warning in report.diagnostics() {
        runtime = runtime.warning(warning.one_line());
    }
    if let Some(approver) = &options.approver {
        runtime = runtime.approver(approver.clone());
    }

    // A workflow needs no input.
    let is_workflow = sources.workflows().any(|(file, _)| Some(file.name.as_str()) == entry);
    let default_input = manifest.entry.args.clone().filter(|_| runs_own_entry);
    let default_input = default_input.or_else(|| is_workflow.then(Map::new));
    Some(Linked {
        runtime: runtime.build(),
        attachments,
        sandboxed_shells: factory.catalogue.sandboxed_shells.clone(),
        code_files,
        shared,
        notifications: hooks.notifications,
        servers,
        root,
        default_input: default_input.map(Into::into),
    })
}

fn check_variable(name: &str, sources: &Sources) -> Result<(), Diagnostic> {
    let declared: Vec<_> =
        sources.agents.iter().flat_map(|file| file.variables.keys()).map(String::as_str).collect();
    let fault = Diagnostic::error(format!("no agent has a variable named `{name}`"))
        .with_hint("declare it under `variables` in the agent's file");
    if declared.contains(&name) { Ok(()) } else { Err(fault.with_choices(name, declared)) }
}

/// The code that runs begin with, unless an agent has been asked for.
fn entry_function(
    options: &LoadOptions,
    sources: &Sources,
    python: Option<&Python>,
) -> Option<Agent> {
    if let Some(function) = &options.entry {
        return Some(Agent::from_code(function.spec().name(), function.clone()));
    }
    let reference = sources.project.manifest.entry.function.as_ref();
    let reference =
        reference.filter(|_| options.agent.is_none() && sources.named_agent.is_none())?;
    Some(Agent::from_code(reference, python?.entry()?))
}

/// The agents that are reachable from `entry`. Only these need their keys.
fn reachable<'a>(sources: &'a Sources, entry: Option<&'a str>) -> HashSet<&'a str> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(entry));
    while let Some(name) = pending.pop() {
        if let Some(file) = sources.agent(name).filter(|_| found.insert(name)) {
            pending.extend(file.possible_callees());
            pending.extend(file.workflow.iter().flat_map(|workflow| sources.callees_of(workflow)));
        }
    }
    found
}
