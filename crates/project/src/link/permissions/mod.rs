//! The restrictions in other programs' files: Claude Code's settings and subagents, and the entries
//! of MCP servers. They become deny rules and hooks. What those files allow is not read, so that a
//! file gives an agent no power here.

mod command_paths;
mod entry;
mod filter;
mod guard;
mod paths;

use std::{collections::HashSet, sync::Arc};

use llm_do_runtime::{
    Hook,
    events::{ApprovalMode, HookDecision, Rule, RunSettings},
};
use serde_json::Value;

use self::{
    entry::Entry,
    guard::{Condition, Guard},
};
pub(super) use self::{filter::CallFilter, guard::ToolNames, paths::Folders};
use crate::{
    agent_file::AgentFile,
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::Document,
    sources::Sources,
    subagent,
};

/// What the items of a list in a settings file are.
#[derive(Clone, Copy)]
enum Items {
    Rules(HookDecision),
    /// Paths that may not be read, as in a rule.
    Unread,
    /// Paths in which, unlike in a rule, `/path` is absolute.
    SandboxPaths {
        is_read: bool,
    },
    Servers,
}

const LISTS: [(&[&str], Items); 7] = [
    (&["permissions", "deny"], Items::Rules(HookDecision::Block)),
    (&["permissions", "ask"], Items::Rules(HookDecision::Ask)),
    (&["ignorePatterns"], Items::Unread),
    (&["sandbox", "filesystem", "denyRead"], Items::SandboxPaths { is_read: true }),
    (&["sandbox", "filesystem", "denyWrite"], Items::SandboxPaths { is_read: false }),
    (&["disabledMcpjsonServers"], Items::Servers),
    (&["deniedMcpServers"], Items::Servers),
];

#[derive(Default)]
pub(super) struct Permissions {
    deny: Vec<Rule>,
    guards: Vec<Guard>,
    /// The MCP servers that no agent gets.
    pub(super) disabled_servers: Vec<String>,
    /// The error for a run that approves all calls, if a file forbids that.
    against_approve_all: Option<Diagnostic>,
    /// The last `defaultMode` of the list of files that is being read.
    mode: Option<subagent::Mode>,
}

impl Permissions {
    /// Adds what one of Claude Code's settings files restricts.
    pub(super) fn add_settings(
        &mut self,
        file: &Document,
        settings: &Value,
        folders: &Folders,
        report: &mut Report,
    ) {
        let anchor = folders.anchor_of(file.folder());
        for (keys, items) in LISTS {
            let list = keys.iter().fold(settings, |value, key| &value[key]);
            if !list.is_null() && !list.is_array() {
                report.add(file.error(keys, format!("`{}` takes a list", keys.join("."))));
            }
            for (position, item) in list.as_array().into_iter().flatten().enumerate() {
                let place =
                    |fault| file.place(&[keys, &[&position.to_string()]].concat(), false, fault);
                let Some(text) = item.as_str().or(item["serverName"].as_str()) else {
                    let fault = Diagnostic::error(format!("llm-do cannot honour `{item}`"));
                    report.add(place(fault.with_hint("write a rule, a path or a server's name")));
                    continue;
                };
                let mut entry = Entry {
                    deny: &mut self.deny,
                    guards: &mut self.guards,
                    source: format!("{}: {text}", keys.join(".")),
                    decision: HookDecision::Block,
                    folders,
                    anchor: &anchor,
                    binds_programs: settings["sandbox"]["enabled"] == true
                        || matches!(items, Items::SandboxPaths { .. }),
                };
                let added = match items {
                    Items::Rules(decision) => Entry { decision, ..entry }.add(text),
                    Items::Unread => entry.add_path(text, true),
                    Items::SandboxPaths { is_read } if text.starts_with('/') => {
                        entry.add_path(&format!("/{text}"), is_read)
                    }
                    Items::SandboxPaths { is_read } => entry.add_path(text, is_read),
                    Items::Servers => {
                        self.disabled_servers.push(text.into());
                        Ok(())
                    }
                };
                report.note(added.map_err(place));
            }
        }
        self.add_switches(file, settings, report);
    }

    fn add_switches(&mut self, file: &Document, settings: &Value, report: &mut Report) {
        for (skill, state) in settings["skillOverrides"].as_object().into_iter().flatten() {
            if state != "on" && state != "name-only" {
                let is_named = Condition::Argument("name".into(), guard::Wildcard::new(skill));
                let source = format!("skillOverrides: {skill}");
                self.guards.push(Guard::blocking(source, ToolNames::new(["load_skill"]), is_named));
            }
        }
        if settings["sandbox"]["allowUnsandboxedCommands"] == false {
            let leaves = Condition::Argument("unsandboxed".into(), guard::Wildcard::new("true"));
            let source = "allowUnsandboxedCommands: false".into();
            self.guards.push(Guard::blocking(source, ToolNames::new(["shell"]), leaves));
        }
        let keys = ["permissions", "defaultMode"];
        match settings[keys[0]][keys[1]].as_str().map(subagent::Mode::parse) {
            Some(Ok(mode)) => self.mode = Some(mode),
            None => {}
            Some(Err(fault)) => report.add(file.place(&keys, false, fault)),
        }
        let keys = ["permissions", "disableBypassPermissionsMode"];
        if settings[keys[0]][keys[1]] == "disable" {
            let fault = file.key_error(&keys, "this file forbids approving all calls");
            self.against_approve_all =
                Some(fault.with_hint("write allow rules instead, or remove this key"));
        }
    }

    /// Ends a list of files. Its last `defaultMode` wins, and no later list can lift that.
    pub(super) fn settle_mode(&mut self) {
        match self.mode.take() {
            // Claude Code leaves this mode once the user has approved the plan, so ask.
            Some(subagent::Mode::Plan) => {
                let tools = ToolNames::new(subagent::CHANGING_TOOLS);
                let guard =
                    Guard::blocking("defaultMode: plan".into(), tools, Condition::MayChange);
                self.guards.push(Guard { decision: HookDecision::Ask, ..guard });
            }
            Some(subagent::Mode::DontAsk) => {
                let (source, tools) = ("defaultMode: dontAsk".into(), ToolNames::new(["*"]));
                self.guards.push(Guard::blocking(source, tools, Condition::WouldAsk));
            }
            Some(subagent::Mode::Unrestricted) | None => {}
        }
    }

    /// Adds what the entries of MCP servers say in other clients' keys.
    pub(super) fn add_limits_of_servers(&mut self, sources: &Sources, user: &ConfigFile) {
        let of_files = sources.mcp_files.iter().flat_map(|file| file.servers());
        let all = sources.project.manifest.servers().into_iter().chain(of_files);
        let mut seen = HashSet::new();
        // Of the entries with one name, the first is the one that is used.
        for (server, config) in all.chain(user.config.servers()).flatten() {
            if !seen.insert(server) {
                continue;
            }
            if config.enabled == Some(false) {
                self.disabled_servers.push(server.clone());
            }
            let named = |tools: &[String]| {
                let legal = |name: &str| {
                    let is_kept =
                        |letter: char| letter.is_ascii_alphanumeric() || "-*".contains(letter);
                    name.replace(|letter| !is_kept(letter), "_")
                };
                ToolNames::new(
                    tools.iter().map(|tool| format!("mcp__{}__{}", legal(server), legal(tool))),
                )
            };
            if !config.exclude_tools.is_empty() {
                let (source, tools) =
                    (format!("excludeTools of {server}"), named(&config.exclude_tools));
                self.guards.push(Guard::blocking(source, tools, Condition::Always));
            }
            if let Some(included) = &config.include_tools {
                let (source, tools) = (format!("includeTools of {server}"), named(&["*".into()]));
                self.guards.push(Guard::blocking(
                    source,
                    tools,
                    Condition::Except(named(included)),
                ));
            }
        }
    }

    /// Adds what an agent's file restricts that linking cannot take away. `has_late_tools` says
    /// that some of its tools are known only once it runs.
    pub(super) fn add_limits_of_agent(&mut self, file: &AgentFile, has_late_tools: bool) {
        let mut add = |source: &str, tools, condition| {
            let guard = Guard::blocking(source.into(), tools, condition);
            self.guards.push(Guard { agent: Some(file.name.clone()), ..guard });
        };
        if file.mode == subagent::Mode::DontAsk {
            add("permissionMode: dontAsk", ToolNames::new(["*"]), Condition::WouldAsk);
        }
        let disallowed = &file.frontmatter.disallowed_tools;
        if !disallowed.is_empty()
            && (has_late_tools || disallowed.iter().any(|name| name.contains('*')))
        {
            add("disallowedTools", ToolNames::of_whole_tools(disallowed), Condition::Always);
        }
    }

    /// Adds the deny rules to `settings`, and reports what they say that a run cannot keep to.
    pub(super) fn apply(
        &self,
        settings: &mut RunSettings,
        agents: &[&AgentFile],
        report: &mut Report,
    ) {
        for rule in &self.deny {
            if !settings.deny.contains(rule) {
                settings.deny.push(rule.clone());
            }
        }
        if settings.approval_mode == ApprovalMode::ApproveAll
            && let Some(fault) = &self.against_approve_all
        {
            report.add(fault.clone());
        }
        for file in agents {
            for (position, tool) in file.frontmatter.server_side_tools.iter().enumerate() {
                let name = tool.tool_type.name();
                if let Some(limit) = self.limit_on(name, file, settings) {
                    let fault = file.document.error(
                        &["server_side_tools", &position.to_string()],
                        format!(
                            "the provider runs `{name}` itself, so `{limit}` cannot hold for it"
                        ),
                    );
                    report.add(fault.with_hint("remove the tool, or use the toolset `web`"));
                }
            }
        }
    }

    /// A rule or guard that is about the agent's tool of this name.
    fn limit_on(&self, tool: &str, agent: &AgentFile, settings: &RunSettings) -> Option<String> {
        let is_about = |names: &ToolNames| names.covers_name(tool, None);
        let rule = settings.deny.iter().find(|rule| is_about(&ToolNames::new([rule.tool()])));
        let guard = self.guards.iter().find(|guard| {
            guard.agent.is_none()
                && !matches!(guard.condition, Condition::WouldAsk)
                && is_about(&guard.tools)
        });
        let is_disallowed =
            is_about(&ToolNames::of_whole_tools(&agent.frontmatter.disallowed_tools));
        rule.map(Rule::to_string)
            .or(guard.map(|guard| guard.source.clone()))
            .or(is_disallowed.then(|| "disallowedTools".into()))
    }

    pub(super) fn into_hooks(self) -> Vec<Arc<dyn Hook>> {
        self.guards.into_iter().map(|guard| Arc::new(guard) as Arc<dyn Hook>).collect()
    }
}
