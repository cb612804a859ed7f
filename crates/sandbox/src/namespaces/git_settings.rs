//! Gives git in the sandbox the user's own settings, so that it ignores what it ignores outside.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use llm_do_runtime::environment::Environment;

use crate::{
    boundary::{
        credentials::{is_credential, without_logins},
        git::{self, Setting, Settings},
    },
    paths::real,
};

/// Settings that name a file which decides what git sees as a change.
const LIST_KEYS: [&str; 2] = ["core.excludesfile", "core.attributesfile"];

impl Setting {
    /// The file that it is from, if that is not one of the repository's own.
    fn users_file(&self, top: &Path) -> Option<&Path> {
        let file = Path::new(self.origin.strip_prefix("file:")?);
        (file.is_absolute() && !real(file).starts_with(top)).then_some(file)
    }
}

/// The files that the settings are from. They may hold credentials.
pub(super) fn files(settings: &Settings, top: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        settings.0.iter().filter_map(|it| it.users_file(top)).map(Path::to_owned).collect();
    files.dedup();
    files
}

/// The user's lists of ignored files and of attributes.
pub(super) fn lists(settings: &Settings, top: &Path, environment: &Environment) -> Vec<PathBuf> {
    // The working folder is data, so its settings cannot have just any file shown.
    let is_trusted = |setting: &&Setting| {
        let name = Path::new(&setting.value).file_name().unwrap_or_default().to_string_lossy();
        !setting.origin.starts_with("file:")
            || setting.users_file(top).is_some()
            || ["ignore", "exclude", "attributes"].iter().any(|word| name.contains(word))
    };
    let named =
        settings.0.iter().filter(|it| LIST_KEYS.contains(&it.key.as_str())).filter(is_trusted);
    let folder = environment.raw_variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let folder = folder.unwrap_or_else(|| environment.expand_home("~/.config"));
    let usual = ["git/ignore", "git/attributes"].map(|name| folder.join(name));
    named.map(|setting| top.join(environment.expand_home(&setting.value))).chain(usual).collect()
}

/// Passes on the settings that came in variables, but for credentials, and adds what git needs in
/// the sandbox.
pub(super) fn pass_on(settings: &Settings, command: &mut Command) {
    let is_harmless = |Setting { origin, key, value }: &&Setting| {
        origin == git::FROM_VARIABLES
            && !is_credential(key, value)
            && [key, value].iter().all(|text| without_logins(text) == **text)
    };
    let mut passed: Vec<_> =
        settings.0.iter().filter(is_harmless).map(|it| (&*it.key, &*it.value)).collect();
    // To tell whether a file has changed, Git LFS stores a copy, and `.git` is read-only.
    if settings.0.iter().any(|setting| setting.key.starts_with("filter.lfs.")) {
        passed.push(("lfs.storage", "/tmp/git-lfs"));
    }
    command.envs(git::variables(passed));
    // The working folder is a mount of its own, and its repository may begin above it.
    command.env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1").env("GIT_OPTIONAL_LOCKS", "0");
}
