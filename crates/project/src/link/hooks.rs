//! The hooks that `project.json`, the user's configuration, subagents and skills declare.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime::{Hook, events::HookPoint};
use llm_do_tools::{
    CommandHook, HookCommand, HookDialect, HookMatcher, HookOwner, HookProgram, HookTrigger,
    NotificationHook,
};
use serde_json::Value;

use super::{
    hook_entries::{
        command_of, filter_of, foreign_type, hooks_in, matcher_of, may_block, one_or_more,
    },
    hook_events::{self, Fate},
    hook_if::FilteredHook,
    permissions::{CallFilter, Folders, Permissions},
    skill_hooks::{SkillHook, SkillLimits},
    variables::Variables,
};
use crate::{
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::{self, Document},
    manifest,
    options::LoadOptions,
    skills,
    sources::Sources,
};

const KEY: &str = "hooks";
const SKIP_KEY: &str = "skip_hook_events";
const SKIP_TYPES_KEY: &str = "skip_hook_types";

pub(super) struct DeclaredHook {
    trigger: HookTrigger,
    matcher: HookMatcher,
    command: HookCommand,
    origin: Origin,
    dialect: HookDialect,
    /// Its `if`.
    filter: Option<CallFilter>,
    is_async: bool,
    /// The warning to give if the matcher matches no tool.
    warning: Diagnostic,
}

struct DeclaredNotification {
    matcher: HookMatcher,
    command: HookCommand,
    owner: HookOwner,
}

/// Where a block of hooks was declared.
#[derive(Clone)]
struct Origin {
    owner: HookOwner,
    /// The events that the owner has said to leave out.
    skipped: Vec<String>,
    /// The types that it has said to leave out, of those that llm-do cannot run.
    skipped_types: Vec<String>,
    folders: Folders,
    /// The real path of the skill's file, for the hooks of a skill.
    skill: Option<PathBuf>,
}

impl Origin {
    fn skips_type(&self, kind: &str) -> bool {
        self.skipped_types.iter().any(|name| name.eq_ignore_ascii_case(kind))
    }
}

/// All the declared hooks, in the order in which they run.
pub(super) struct Hooks {
    declared: Vec<DeclaredHook>,
    notifications: Vec<DeclaredNotification>,
    /// The files that the user's configuration takes hooks from.
    pub(super) user_files: Vec<PathBuf>,
    /// Warnings that only `llm-do check` shows, rather than every run.
    pub(super) remarks: Vec<Diagnostic>,
    /// What the files of hooks restrict apart from their hooks.
    pub(super) permissions: Permissions,
    /// The real paths of the skills' files whose hooks may run.
    pub(super) named_skills: Vec<PathBuf>,
    /// Where the paths in the rules of skills start.
    folders: Folders,
}

impl Hooks {
    pub(super) fn read(
        options: &LoadOptions,
        sources: &Sources,
        user: &ConfigFile,
        report: &mut Report,
    ) -> Self {
        let folders = Folders::new(options, sources);
        let mut hooks = Self {
            declared: Vec::new(),
            notifications: Vec::new(),
            user_files: Vec::new(),
            remarks: Vec::new(),
            permissions: Permissions::default(),
            named_skills: Vec::new(),
            folders: folders.clone(),
        };
        // An eval's judge runs without hooks.
        if options.only_agent.is_some() {
            return hooks;
        }
        let project = &sources.project;
        let origin = Origin {
            owner: HookOwner::Project,
            skipped: project.manifest.skip_hook_events.clone(),
            skipped_types: project.manifest.skip_hook_types.clone(),
            folders: folders.clone(),
            skill: None,
        };
        let (value, files) = (&project.manifest.hooks, &sources.hook_files);
        hooks.add(&project.document, value, files, &origin, report);
        for file in &sources.agents {
            if let Some(block) = &file.hooks {
                let own = Origin { owner: HookOwner::Agent(file.name.clone()), ..origin.clone() };
                hooks.add_block(&file.document, block, &own, report);
            }
        }
        // The user's come last, so that they see a call as the project's hooks have left it.
        let folder = user.document.folder();
        let files: Vec<_> = manifest::hook_files(&user.config.hooks)
            .map(|name| folder.join(options.environment.expand_home(name)))
            .collect();
        let origin = Origin {
            owner: HookOwner::User(folder),
            skipped: user.config.skip_hook_events.clone(),
            skipped_types: user.config.skip_hook_types.clone(),
            folders,
            skill: None,
        };
        hooks.add(&user.document, &user.config.hooks, &files, &origin, report);
        hooks.permissions.add_limits_of_servers(sources, user);
        Self { user_files: files, ..hooks }
    }

    fn add(
        &mut self,
        document: &Document,
        value: &Value,
        files: &[PathBuf],
        origin: &Origin,
        report: &mut Report,
    ) {
        let folders = &origin.folders;
        if files.len() != value.as_array().map_or(usize::from(value.is_string()), Vec::len) {
            report.add(
                document
                    .error(&[KEY], "a list of `hooks` has the paths of files")
                    .with_hint(r#"write a block like {"PreToolUse": […]}"#),
            );
        }
        if files.is_empty() && !value.is_array() {
            // The block may be a whole settings file that was pasted in.
            self.permissions.add_settings(document, value, folders, report);
            self.add_block(document, value.get(KEY).unwrap_or(value), origin, report);
        }
        // A `.local.json` file is personal and is not committed, so it may be missing.
        let is_optional = |path: &Path| {
            path.to_string_lossy().ends_with(".local.json") && !document::exists(path)
        };
        for path in files.iter().filter(|path| !is_optional(path)) {
            if let Some(file) = skills::file_at(path) {
                self.add_skill(&file, origin, report);
            } else if let Some(file) = report.note(Document::open_foreign_json(path)) {
                self.permissions.add_settings(&file, file.value(), folders, report);
                self.add_settings(&file, origin, report);
            }
        }
        self.permissions.settle_mode();
    }

    fn add_skill(&mut self, file: &Path, origin: &Origin, report: &mut Report) {
        let Some((real, document)) = report.note(skills::open(file)) else { return };
        let origin = Origin { skill: Some(real.clone()), ..origin.clone() };
        self.add_block(&document, &document.value()[KEY], &origin, report);
        self.named_skills.push(real);
    }

    fn add_settings(&mut self, file: &Document, origin: &Origin, report: &mut Report) {
        let settings = file.value();
        let mut remark =
            |key, message: &str| self.remarks.push(file.key_error(&[key], message).into_warning());
        if settings.get("env").is_some() {
            remark(
                "env",
                "llm-do does not give hooks this file's `env`; set those variables yourself",
            );
        }
        if settings["disableAllHooks"] == true {
            remark("disableAllHooks", "this file's hooks are turned off");
            return;
        }
        let names = hook_events::names();
        let is_bare = names.iter().any(|name| settings.get(name).is_some());
        if !is_bare && settings[KEY].is_null() {
            let fault = file.error(&[], "the file has no `hooks` at its top");
            let text = settings.to_string();
            if names.iter().any(|name| text.contains(&format!("\"{name}\":"))) {
                report.add(fault.with_hint("its hooks are under another key; move them"));
            } else if settings.get("permissions").is_none() {
                self.remarks.push(fault.into_warning());
            }
        }
        if is_bare {
            self.add_block(file, settings, origin, report);
        }
        self.add_block(file, &settings[KEY], origin, report);
    }

    fn add_block(
        &mut self,
        document: &Document,
        block: &Value,
        origin: &Origin,
        report: &mut Report,
    ) {
        let names = hook_events::names();
        if !block.is_null() && !block.is_object() {
            report.add(
                document
                    .error(&[KEY], "`hooks` takes a block, or the paths of files")
                    .with_hint(r#"write it like {"PreToolUse": […]}"#),
            );
        }
        let is_of_hooks = |key: &String| key == KEY || names.contains(key);
        for key in block
            .as_object()
            .map(|_| document.repeated_keys())
            .into_iter()
            .flatten()
            .filter(is_of_hooks)
        {
            let fault = document.error(
                &[],
                format!("the key `{key}` is there twice, so the first one's hooks would be lost"),
            );
            report.add(fault.with_hint("join the two lists"));
        }
        for (event, groups) in block.as_object().into_iter().flatten() {
            if event == KEY || origin.skipped.iter().any(|name| hook_events::is_same(name, event)) {
                continue;
            }
            let unknown =
                || document.key_error(&[KEY, event], format!("llm-do has no hook event `{event}`"));
            match hook_events::fate_of(event) {
                Fate::Runs(trigger) => {
                    for (position, group) in one_or_more(groups).iter().enumerate() {
                        let keys = [KEY, event, &position.to_string()];
                        let added = self.add_group(document, &keys, trigger, group, origin, report);
                        if let Err(fault) = added {
                            report.add(document.place(&keys, false, fault));
                        }
                    }
                }
                Fate::Notifies => {
                    for (position, group) in one_or_more(groups).iter().enumerate() {
                        let keys = [KEY, event, &position.to_string()];
                        self.add_notifications(document, &keys, group, origin, report);
                    }
                }
                Fate::Misspelt => {
                    report.add(unknown().with_choices(event, names.iter().map(String::as_str)));
                }
                Fate::MayGuard if one_or_more(groups).iter().flat_map(hooks_in).any(may_block) => {
                    report.add(unknown().with_hint(format!(
                        "its hooks may be guards, so move them to another event; to run without them, add \"{SKIP_KEY}\": [\"{event}\"] beside your `hooks` key"
                    )));
                }
                Fate::MayGuard | Fate::Harmless => {
                    let hint =
                        format!("these hooks do not run; the events are: {}", names.join(", "));
                    self.remarks.push(unknown().with_hint(hint).into_warning());
                }
            }
        }
    }

    fn add_group(
        &mut self,
        document: &Document,
        keys: &[&str],
        trigger: HookTrigger,
        group: &Value,
        origin: &Origin,
        report: &mut Report,
    ) -> Result<(), Diagnostic> {
        let point = trigger.point();
        let matcher = matcher_of(group)?;
        let pattern = group["matcher"].as_str().unwrap_or_default();
        if point == HookPoint::SessionStart && !matcher.fits("startup") {
            self.remarks.push(document.error(keys, "these hooks do not run, since llm-do has a `SessionStart` only for `startup`").into_warning());
        }
        let warning = document.error(
            &[keys, &["matcher"]].concat(),
            format!("the matcher `{pattern}` fits no tool, so its hooks never run"),
        );
        let warning = warning
            .with_hint(
                "write a tool's name, such as `shell` or `Bash`, or names with | between them",
            )
            .into_warning();
        let is_codex = document.path().iter().any(|part| part == ".codex");
        let dialect = if is_codex { HookDialect::Codex } else { HookDialect::ClaudeCode };
        for hook in hooks_in(group) {
            if let Some(kind) = foreign_type(hook) {
                if origin.skips_type(kind) {
                    continue;
                }
                let fault = cannot_run(kind);
                // A run must not go on without a hook that may be a guard.
                if point != HookPoint::SessionStart && may_block(hook) {
                    return Err(fault);
                }
                report.add(document.place(
                    keys,
                    false,
                    fault.after("a hook is left out").into_warning(),
                ));
                continue;
            }
            let filter = filter_of(hook, &origin.folders)?;
            if filter.is_some() && !matches!(point, HookPoint::PreToolUse | HookPoint::PostToolUse)
            {
                let why =
                    "a hook with an `if` does not run at this event, which has no call to test";
                report.add(document.error(keys, why).into_warning());
                continue;
            }
            let command = command_of(hook, &origin.owner, origin.skill.as_deref())?;
            self.declared.push(DeclaredHook {
                trigger,
                matcher: matcher.clone(),
                command,
                origin: origin.clone(),
                dialect,
                filter,
                is_async: hook["async"] == true,
                warning: warning.clone(),
            });
        }
        Ok(())
    }

    /// These hooks guard nothing, so a fault in one does not keep the project from running.
    fn add_notifications(
        &mut self,
        document: &Document,
        keys: &[&str],
        group: &Value,
        origin: &Origin,
        report: &mut Report,
    ) {
        let left_out = |fault: Diagnostic| {
            document.place(keys, false, fault.after("a hook is left out").into_warning())
        };
        let Some(matcher) = report.note(matcher_of(group).map_err(left_out)) else { return };
        if origin.skill.is_some() {
            self.remarks
                .push(left_out(Diagnostic::error("a skill has no `Notification` hooks in llm-do")));
            return;
        }
        if !NotificationHook::TYPES.iter().any(|kind| matcher.fits(kind)) {
            let types = NotificationHook::TYPES.join(" and ");
            self.remarks.push(left_out(Diagnostic::error(format!(
                "llm-do has a `Notification` only for {types}"
            ))));
            return;
        }
        for hook in hooks_in(group) {
            match foreign_type(hook) {
                Some(kind) if origin.skips_type(kind) => {}
                Some(kind) => self.remarks.push(left_out(cannot_run(kind))),
                None => {
                    let command =
                        report.note(command_of(hook, &origin.owner, None).map_err(left_out));
                    self.notifications.extend(command.map(|command| DeclaredNotification {
                        matcher: matcher.clone(),
                        command,
                        owner: origin.owner.clone(),
                    }));
                }
            }
        }
    }

    /// What every hook runs, and whose it is.
    pub(super) fn commands(&self) -> impl Iterator<Item = (&HookCommand, &HookOwner)> {
        let notifications = self.notifications.iter().map(|hook| (&hook.command, &hook.owner));
        self.declared.iter().map(|hook| (&hook.command, &hook.origin.owner)).chain(notifications)
    }

    pub(super) fn link(
        self,
        root: &Path,
        may_have_tool_for: impl Fn(&HookMatcher) -> bool,
        variables: &Variables,
        has_skills: bool,
        report: &mut Report,
    ) -> LinkedHooks {
        let program = |command, owner| HookProgram {
            command,
            owner,
            root: root.to_owned(),
            environment: variables.environment.clone(),
            hidden_variables: variables.secret_names().map(String::from).collect(),
        };
        let link = |DeclaredHook {
                        trigger,
                        matcher,
                        command,
                        origin,
                        dialect,
                        filter,
                        is_async,
                        warning,
                    }| {
            if matches!(trigger.point(), HookPoint::PreToolUse | HookPoint::PostToolUse)
                && !may_have_tool_for(&matcher)
            {
                report.add(warning);
            }
            let hook = CommandHook::new(trigger, matcher, program(command, origin.owner))
                .in_dialect(dialect)
                .with_async(is_async);
            let hook: Arc<dyn Hook> = match filter {
                Some(filter) => Arc::new(FilteredHook { hook, filter }),
                None => Arc::new(hook),
            };
            match origin.skill {
                Some(skill) => Arc::new(SkillHook { hook, skill }) as Arc<dyn Hook>,
                None => hook,
            }
        };
        // Restrictions come first, so that no command runs for a call that they refuse.
        let mut hooks = self.permissions.into_hooks();
        if has_skills {
            hooks.push(Arc::new(SkillLimits { named: self.named_skills, folders: self.folders }));
        }
        hooks.extend(self.declared.into_iter().map(link));
        let notifications = self.notifications.into_iter().map(|hook| NotificationHook {
            matcher: hook.matcher,
            program: program(hook.command, hook.owner),
        });
        LinkedHooks { of_runs: hooks, notifications: notifications.collect() }
    }
}

pub(super) struct LinkedHooks {
    pub(super) of_runs: Vec<Arc<dyn Hook>>,
    pub(super) notifications: Vec<NotificationHook>,
}

fn cannot_run(kind: &str) -> Diagnostic {
    Diagnostic::error(format!("llm-do runs hooks of the type `command`, and not `{kind}`"))
        .with_hint(format!(
            "write it as {{\"type\": \"command\", \"command\": \"…\"}}; to run without such hooks, add \"{SKIP_TYPES_KEY}\": [\"{kind}\"] beside your `hooks` key"
        ))
}
