//! The programs that a project and its user declare: commands, hooks, MCP servers and key commands.

use std::path::PathBuf;

use llm_do_providers::KeyCommand;
use llm_do_tools::HookOwner;

use super::{mcp_servers::with_folders, parts::Parts};

pub(super) struct CommandLine {
    /// The program and its arguments. A word may be a whole line for a shell.
    pub(super) words: Vec<String>,
    /// Where its relative paths start, from the project's root.
    pub(super) folder: PathBuf,
    /// It is from the user's configuration, and not from the project.
    pub(super) is_users: bool,
}

pub(super) fn all(parts: Parts<'_>) -> Vec<CommandLine> {
    let manifest = &parts.sources.project.manifest;
    let in_root = |words, is_users| CommandLine { words, folder: PathBuf::new(), is_users };
    let mut lines: Vec<_> =
        manifest.commands.values().map(|command| in_root(command.run.clone(), false)).collect();
    for (providers, is_users) in
        [(&manifest.providers, false), (&parts.user.config.providers, true)]
    {
        for provider in providers.values() {
            match &provider.api_key_command {
                Some(KeyCommand::Line(line)) => lines.push(in_root(vec![line.clone()], is_users)),
                Some(KeyCommand::Words(words)) => lines.push(in_root(words.clone(), is_users)),
                _ => {}
            }
        }
    }
    for (hook, owner) in parts.hooks.commands() {
        let words = [&hook.command].into_iter().chain(hook.args.iter().flatten());
        lines.push(in_root(words.cloned().collect(), matches!(owner, HookOwner::User(_))));
    }
    let root = parts.sources.absolute_root();
    for server in parts.servers {
        let config = server.config;
        lines.push(CommandLine {
            words: config
                .command
                .iter()
                .chain(&config.args)
                .map(|word| with_folders(word, &root))
                .collect(),
            folder: with_folders(config.cwd.as_deref().unwrap_or(""), &root).into(),
            is_users: server.is_users(),
        });
    }
    lines
}
