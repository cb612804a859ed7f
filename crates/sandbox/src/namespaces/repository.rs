//! Asks git, outside the sandbox, about the repository of the working folder.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    process::Command,
};

use llm_do_runtime::environment::Environment;

use crate::boundary::{
    PLACEHOLDER,
    git::{self, Setting},
};

/// The repository that the working folder is a part of.
pub(super) struct Repository<'a> {
    pub(super) top: &'a Path,
    pub(super) root: &'a Path,
    pub(super) settings: &'a git::Settings,
    pub(super) environment: &'a Environment,
    /// The files at its top are in the sandbox, and not only those of the working folder.
    pub(super) is_visible: bool,
}

/// A file in git's index.
pub(super) struct Tracked<'a> {
    pub(super) object: &'a str,
    pub(super) is_in_conflict: bool,
    pub(super) path: &'a Path,
}

pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn fields(listed: &[u8]) -> impl Iterator<Item = &[u8]> {
    listed.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub(super) fn tracked_files(listed: &[u8]) -> impl Iterator<Item = Tracked<'_>> {
    fields(listed).filter_map(|field| {
        let tab = field.iter().position(|&byte| byte == b'\t')?;
        let mut words = str::from_utf8(&field[..tab]).ok()?.split(' ');
        let (object, stage) = (words.nth(1)?, words.next()?);
        let path = path_of(&field[tab + 1..]);
        // The index is data, and git does not check the paths that it lists.
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        is_inside.then_some(Tracked { object, is_in_conflict: stage != "0", path })
    })
}

pub(super) fn notice() -> String {
    format!("{PLACEHOLDER}: this file's content is hidden\n")
}

impl Repository<'_> {
    /// Git's own folder for this working tree, and the one that has the objects.
    pub(super) fn history(&self) -> [PathBuf; 2] {
        let linked = git::linked_folders(self.top);
        [linked.last(), linked.first()]
            .map(|folder| folder.cloned().unwrap_or(self.top.join(".git")))
    }

    /// Git outside the sandbox, with every program that its settings name turned off.
    pub(super) fn git(&self, arguments: &[&str]) -> io::Result<Command> {
        let mut git = git::command(self.top, self.environment).ok_or(io::ErrorKind::NotFound)?;
        let fixed = [
            ("core.fsmonitor", "false"),
            ("core.hooksPath", "/dev/null"),
            ("core.splitIndex", "false"),
        ];
        let programs = self.settings.0.iter().filter_map(|Setting { key, .. }| {
            let (section, _) = key.rsplit_once('.')?;
            match key.split_once('.')?.0 {
                "filter" => Some((key.clone(), "")),
                "hook" => Some((format!("{section}.enabled"), "false")),
                _ => None,
            }
        });
        let fixed = fixed.map(|(key, value)| (key.to_owned(), value));
        let given = self.settings.0.iter().filter(|setting| setting.origin == git::FROM_VARIABLES);
        let given = given.map(|setting| (setting.key.clone(), &*setting.value));
        git.env_remove("GIT_CONFIG_PARAMETERS")
            .envs(git::variables(given.chain(fixed).chain(programs)));
        git.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_LAZY_FETCH", "1").args(arguments);
        Ok(git)
    }

    pub(super) fn is_beside(&self, whole: &Path) -> bool {
        !self.is_visible && !whole.starts_with(self.root)
    }
}

pub(super) fn run(git: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    git::output_of(git, input).ok_or_else(|| io::Error::other("git has failed"))
}
