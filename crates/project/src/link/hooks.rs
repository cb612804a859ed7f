//! The hooks that `project.json`, the user's configuration and subagents declare.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use llm_do_runtime::{Hook, events::HookPoint};
use llm_do_tools::{CommandHook, HookCommand, HookMatcher, HookOwner};
use serde_json::Value;

use super::{catalogue::Catalogue, variables::Variables};
use crate::{
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::{self, Document},
    manifest::{self, Seconds},
    options::LoadOptions,
    sources::Sources,
};

const KEY: &str = "hooks";
const USUAL_TIME: Duration = Duration::from_secs(60);
const POINTS: [HookPoint; 6] = [
    HookPoint::SessionStart,
    HookPoint::UserPromptSubmit,
    HookPoint::PreToolUse,
    HookPoint::PostToolUse,
    HookPoint::Stop,
    HookPoint::SubagentStop,
];

pub(super) struct DeclaredHook {
    point: HookPoint,
    matcher: HookMatcher,
    pub(super) command: HookCommand,
    owner: HookOwner,
    /// The warning to give if the matcher matches no tool.
    warning: Diagnostic,
}

/// All the declared hooks, in the order in which they run.
#[derive(Default)]
pub(super) struct Hooks {
    pub(super) declared: Vec<DeclaredHook>,
    /// The files that the user's configuration takes hooks from.
    pub(super) user_files: Vec<PathBuf>,
    /// Warnings that only `llm-do check` shows, rather than every run.
    pub(super) remarks: Vec<Diagnostic>,
}

impl Hooks {
    pub(super) fn read(
        options: &LoadOptions,
        sources: &Sources,
        user: &ConfigFile,
        report: &mut Report,
    ) -> Self {
        let mut hooks = Self::default();
        // An eval's judge runs without hooks.
        if options.only_agent.is_some() {
            return hooks;
        }
        let project = &sources.project;
        hooks.add(
            &project.document,
            &project.manifest.hooks,
            &sources.hook_files,
            &HookOwner::Project,
            report,
        );
        for (file, block) in
            sources.agents.iter().filter_map(|file| Some((file, file.hooks.as_ref()?)))
        {
            hooks.add_block(&file.document, block, &HookOwner::Agent(file.name.clone()), report);
        }
        // The user's come last, so that they see a call as the project's hooks have left it.
        let folder = user.document.folder();
        let files: Vec<_> = manifest::hook_files(&user.config.hooks)
            .map(|name| folder.join(options.environment.expand_home(name)))
            .collect();
        hooks.add(&user.document, &user.config.hooks, &files, &HookOwner::User(folder), report);
        Self { user_files: files, ..hooks }
    }

    fn add(
        &mut self,
        document: &Document,
        value: &Value,
        files: &[PathBuf],
        owner: &HookOwner,
        report: &mut Report,
    ) {
        if files.len() != value.as_array().map_or(usize::from(value.is_string()), Vec::len) {
            report.add(
                document
                    .error(&[KEY], "a list of `hooks` has the paths of files")
                    .with_hint(r#"write a block like {"PreToolUse": […]}"#),
            );
        }
        if files.is_empty() && !value.is_array() {
            self.add_block(document, value.get(KEY).unwrap_or(value), owner, report);
        }
        // A `.local.json` file is personal and is not committed, so it may be missing.
        let is_optional = |path: &Path| {
            path.to_string_lossy().ends_with(".local.json") && !document::exists(path)
        };
        for path in files.iter().filter(|path| !is_optional(path)) {
            let Some(file) = report.note(Document::open_foreign_json(path)) else { continue };
            let settings = file.value();
            if settings["permissions"]["deny"].as_array().is_some_and(|rules| !rules.is_empty()) {
                let fault = file.key_error(
                    &["permissions", "deny"],
                    "llm-do reads this file's hooks, but not its `permissions`",
                );
                self.remarks.push(
                    fault
                        .with_hint("write these rules under `runtime.deny` in project.json too")
                        .into_warning(),
                );
            }
            let is_bare = POINTS.iter().any(|point| settings.get(point.to_string()).is_some());
            let mut remark = |key, message: &str| {
                self.remarks.push(file.key_error(&[key], message).into_warning())
            };
            if settings.get("env").is_some() {
                remark(
                    "env",
                    "llm-do does not give hooks this file's `env`; set those variables yourself",
                );
            }
            if settings["disableAllHooks"] == true {
                remark("disableAllHooks", "this file's hooks are turned off");
                continue;
            }
            if !is_bare && settings[KEY].is_null() {
                let fault = file.error(&[], "the file has no `hooks` at its top");
                match POINTS
                    .iter()
                    .any(|point| settings.to_string().contains(&format!("\"{point}\":")))
                {
                    true => {
                        report.add(fault.with_hint("its hooks are under another key; move them"))
                    }
                    false => self.remarks.push(fault.into_warning()),
                }
            }
            self.add_block(&file, if is_bare { settings } else { &settings[KEY] }, owner, report);
        }
    }

    fn add_block(
        &mut self,
        document: &Document,
        block: &Value,
        owner: &HookOwner,
        report: &mut Report,
    ) {
        let names = POINTS.map(|point| point.to_string());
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
            let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
            let Some(point) =
                POINTS.into_iter().find(|point| plain(&point.to_string()) == plain(event))
            else {
                let fault = document
                    .key_error(&[KEY, event], format!("llm-do has no hook event `{event}`"));
                // A misspelt event name is an error, since it would silently turn a guard off.
                match names
                    .iter()
                    .any(|name| strsim::damerau_levenshtein(&plain(name), &plain(event)) <= 2)
                {
                    true => report.add(fault.with_choices(event, names.iter().map(String::as_str))),
                    false => self.remarks.push(
                        fault
                            .with_hint(format!(
                                "these hooks do not run; the events are: {}",
                                names.join(", ")
                            ))
                            .into_warning(),
                    ),
                }
                continue;
            };
            for (position, group) in one_or_more(groups).iter().enumerate() {
                let keys = [KEY, event, &position.to_string()];
                if let Err(fault) = self.add_group(document, &keys, point, group, owner, report) {
                    report.add(document.place(&keys, false, fault));
                }
            }
        }
    }

    fn add_group(
        &mut self,
        document: &Document,
        keys: &[&str],
        point: HookPoint,
        group: &Value,
        owner: &HookOwner,
        report: &mut Report,
    ) -> Result<(), Diagnostic> {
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
        // A lone command may stand in place of a group.
        for hook in group.get(KEY).map_or(std::slice::from_ref(group), one_or_more) {
            if let Some(why) = why_not_run(hook) {
                let fault = Diagnostic::error(why)
                    .with_hint(r#"write it as {"type": "command", "command": "…"}"#);
                // A `PreToolUse` hook may be a guard, so a run must not go on without it.
                if point == HookPoint::PreToolUse {
                    return Err(fault);
                }
                report.add(document.place(
                    keys,
                    false,
                    fault.after("a hook is left out").into_warning(),
                ));
                continue;
            }
            let command = command_of(hook)?;
            if matches!(owner, HookOwner::User(_)) && runs_a_projects_file(&command) {
                let fault = Diagnostic::error(
                    "a hook in your own configuration cannot run a file of the project, since any project could supply that file",
                );
                return Err(fault.with_hint("keep the script beside your configuration, or declare the hook in that project"));
            }
            self.declared.push(DeclaredHook {
                point,
                matcher: matcher.clone(),
                command,
                owner: owner.clone(),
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
        report: &mut Report,
    ) -> Vec<Arc<dyn Hook>> {
        let link = |DeclaredHook { point, matcher, command, owner, warning }| {
            if matches!(point, HookPoint::PreToolUse | HookPoint::PostToolUse)
                && !catalogue.may_have_tool_for(&matcher)
            {
                report.add(warning);
            }
            let hidden = variables.secret_names().map(String::from).collect();
            Arc::new(CommandHook::new(
                point,
                matcher,
                command,
                owner,
                root,
                variables.environment.clone(),
                hidden,
            )) as Arc<dyn Hook>
        };
        self.declared.into_iter().map(link).collect()
    }
}

fn one_or_more(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn why_not_run(hook: &Value) -> Option<String> {
    let kind = hook["type"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("command"));
    let of_kind =
        kind.map(|kind| format!("llm-do runs hooks of the type `command`, and not `{kind}`"));
    of_kind.or_else(|| {
        hook.get("if").map(|_| {
            "llm-do does not read a hook's `if`, so the command has to test that itself".into()
        })
    })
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
