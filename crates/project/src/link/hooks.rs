//! The hooks that `project.json`, the user's configuration, subagents and skills declare.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use llm_do_runtime::{Hook, events::HookPoint};
use llm_do_tools::{
    CommandHook, HookCommand, HookMatcher, HookOwner,
    claude_names::{HookDialect, HookTrigger},
};
use serde_json::Value;

use super::{
    catalogue::Catalogue,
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
    manifest::{self, Seconds},
    options::LoadOptions,
    skills,
    sources::Sources,
};

const KEY: &str = "hooks";
const USUAL_TIME: Duration = Duration::from_secs(60);
const SKIP_KEY: &str = "skip_hook_events";
const SKIP_TYPES_KEY: &str = "skip_hook_types";

pub(super) struct DeclaredHook {
    trigger: HookTrigger,
    matcher: HookMatcher,
    pub(super) command: HookCommand,
    origin: Origin,
    dialect: HookDialect,
    /// Its `if`.
    filter: Option<CallFilter>,
    is_async: bool,
    /// The warning to give if the matcher matches no tool.
    warning: Diagnostic,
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

/// All the declared hooks, in the order in which they run.
pub(super) struct Hooks {
    pub(super) declared: Vec<DeclaredHook>,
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
        let pattern = match &group["matcher"] {
            Value::Null => "",
            matcher => matcher.as_str().ok_or_else(|| {
                Diagnostic::error("`matcher` takes text").with_hint(r#"write it like "Edit|Write""#)
            })?,
        };
        let matcher = HookMatcher::new(pattern).map_err(|why| {
            Diagnostic::error(format!(
                "the matcher `{pattern}` is a broken regular expression: {why}"
            ))
            .with_hint(r#"write it like "Edit|Write" or "mcp__git__.*""#)
        })?;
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
            if let Some(kind) =
                hook["type"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("command"))
            {
                if origin.skipped_types.iter().any(|name| name.eq_ignore_ascii_case(kind)) {
                    continue;
                }
                let fault = Diagnostic::error(format!("llm-do runs hooks of the type `command`, and not `{kind}`"))
                    .with_hint(format!(
                        "write it as {{\"type\": \"command\", \"command\": \"…\"}}; to run without such hooks, add \"{SKIP_TYPES_KEY}\": [\"{kind}\"] beside your `hooks` key"
                    ));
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
            let mut command = command_of(hook)?;
            if let Some(folder) = origin.skill.as_deref().and_then(Path::parent) {
                for word in
                    [&mut command.command].into_iter().chain(command.args.iter_mut().flatten())
                {
                    *word = word.replace(skills::FOLDER_VARIABLE, &folder.to_string_lossy());
                }
            }
            if matches!(origin.owner, HookOwner::User(_)) && runs_a_projects_file(&command) {
                let fault = Diagnostic::error(
                    "a hook in your own configuration cannot run a file of the project, since any project could supply that file",
                );
                return Err(fault.with_hint("keep the script beside your configuration, or declare the hook in that project"));
            }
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

    pub(super) fn link(
        self,
        root: &Path,
        catalogue: &Catalogue,
        variables: &Variables,
        has_skills: bool,
        report: &mut Report,
    ) -> Vec<Arc<dyn Hook>> {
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
                && !catalogue.may_have_tool_for(&matcher)
            {
                report.add(warning);
            }
            let hidden = variables.secret_names().map(String::from).collect();
            let hook = CommandHook::new(
                trigger,
                matcher,
                command,
                origin.owner,
                root,
                variables.environment.clone(),
                hidden,
            )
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
        hooks
    }
}

fn one_or_more(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// The hooks of a group. A lone hook may stand in place of one.
fn hooks_in(group: &Value) -> &[Value] {
    group.get(KEY).map_or(std::slice::from_ref(group), one_or_more)
}

/// Whether this is a hook that its own program would wait for, and so one that could block.
fn may_block(hook: &Value) -> bool {
    ["type", "command"].iter().any(|key| hook.get(key).is_some()) && hook["async"] != true
}

fn filter_of(hook: &Value, folders: &Folders) -> Result<Option<CallFilter>, Diagnostic> {
    match &hook["if"] {
        Value::Null => Ok(None),
        Value::String(rule) => CallFilter::parse(rule, folders).map(Some),
        _ => Err(Diagnostic::error("a hook's `if` takes one rule")
            .with_hint(r#"write it like "Edit(*.ts)""#)),
    }
}

fn command_of(hook: &Value) -> Result<HookCommand, Diagnostic> {
    let command = hook["command"].as_str().filter(|command| !command.trim().is_empty());
    let command = command.ok_or_else(|| {
        Diagnostic::error("the hook has no `command`").with_hint(
            r#"write it like {"matcher": "Bash", "hooks": [{"type": "command", "command": "…"}]}"#,
        )
    })?;
    let args = serde_json::from_value(hook["args"].clone())
        .map_err(|_| Diagnostic::error("a hook's `args` takes a list of texts"))?;
    let seconds = serde_json::from_value(hook["timeout"].clone())
        .map_err(|_| Diagnostic::error("a hook's `timeout` takes a number of seconds above 0"))?;
    Ok(HookCommand { command: command.into(), args, time_limit: Seconds::or(seconds, USUAL_TIME) })
}

/// Whether the program, or the script that an interpreter is given, is under the project's folder.
fn runs_a_projects_file(HookCommand { command, args, .. }: &HookCommand) -> bool {
    const INTERPRETERS: [&str; 14] = [
        "bash", "sh", "zsh", "python", "python3", "node", "bun", "deno", "uv", "run", "ruby",
        "source", ".", "exec",
    ];
    let line = [command]
        .into_iter()
        .chain(args.iter().flatten())
        .map(|word| word.replace(['"', '\'', '{', '}'], ""))
        .collect::<Vec<_>>()
        .join(" ");
    line.split([';', '&', '|', '\n']).any(|command| {
        let mut words = command
            .split_whitespace()
            .skip_while(|word| INTERPRETERS.contains(word) || word.starts_with('-'));
        words.next().is_some_and(|program| {
            program.starts_with("$CLAUDE_PROJECT_DIR") || program.starts_with("$LLM_DO_PROJECT_DIR")
        })
    })
}
