//! The working folder and the environment variables that a project is loaded and run with.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

/// Every process that a run starts has this variable. `llm-do runs approve` refuses such a caller.
pub const IN_RUN_VARIABLE: &str = "LLM_DO_IN_RUN";

/// A working folder and environment variables. Each defaults to the process's own.
#[derive(Clone, Default)]
pub struct Environment {
    folder: Option<Arc<Path>>,
    variables: Option<Arc<BTreeMap<OsString, OsString>>>,
}

/// Leaves out the variables, which may hold keys.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Environment").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Environment {
    /// Works in `folder`.
    #[must_use]
    pub fn with_folder(self, folder: &Path) -> Self {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
        Self { folder: Some(folder.into()), ..self }
    }

    /// Uses these variables instead of the process's.
    #[must_use]
    pub fn with_variables(self, variables: BTreeMap<OsString, OsString>) -> Self {
        Self { variables: Some(Arc::new(variables)), ..self }
    }

    /// The working folder.
    pub fn folder(&self) -> PathBuf {
        self.folder
            .as_deref()
            .map_or_else(|| std::env::current_dir().unwrap_or_else(|_| ".".into()), Path::to_owned)
    }

    /// `path` in a form that the process can open. In the process's own folder it stays as it was
    /// given, so that messages show the path that the user knows.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.folder.as_ref().map_or_else(|| path.to_owned(), |folder| folder.join(path))
    }

    /// A variable's exact value. An empty one counts as unset.
    pub fn raw_variable(&self, name: &str) -> Option<OsString> {
        let value = match &self.variables {
            Some(variables) => variables.get(std::ffi::OsStr::new(name)).cloned(),
            None => std::env::var_os(name),
        };
        value.filter(|value| !value.is_empty())
    }

    /// A variable as text. A blank one counts as unset, and a pasted line ending is not part of a value.
    pub fn variable(&self, name: &str) -> Option<String> {
        Some(self.raw_variable(name)?.to_str()?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// All the variables.
    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        self.variables.as_deref().cloned().unwrap_or_else(|| std::env::vars_os().collect())
    }

    /// `path`, with a leading `~` read as the user's home.
    pub fn expand_home(&self, path: &str) -> PathBuf {
        let home = || self.raw_variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        path.strip_prefix("~/")
            .and_then(|rest| Some(home()?.join(rest)))
            .unwrap_or_else(|| path.into())
    }

    /// The names of the variables that would let a tool read every run of a fleet, or approve its
    /// own calls. Other programs use these variables too, so they are hidden only when runs are
    /// kept in a shared store.
    pub fn fleet_credentials(&self) -> Vec<String> {
        const OF_THE_STORE: [&str; 8] = [
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
            "AWS_TOKEN",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        ];
        const OF_TEMPORAL: [&str; 4] = [
            "TEMPORAL_API_KEY",
            "TEMPORAL_TLS_CLIENT_",
            "TEMPORAL_GRPC_META_",
            "TEMPORAL_CODEC_AUTH",
        ];
        if self.variable("LLM_DO_STORE").is_none() {
            return Vec::new();
        }
        let names = self.variables().into_keys().filter_map(|name| name.into_string().ok());
        names
            .filter(|name| {
                OF_THE_STORE.contains(&name.as_str())
                    || OF_TEMPORAL.iter().any(|start| name.starts_with(start))
            })
            .collect()
    }

    /// A command that runs `program` in this folder, with these variables except for a fleet's
    /// credentials.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        if let Some(variables) = &self.variables {
            command.env_clear().envs(variables.iter());
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        for name in self.fleet_credentials() {
            command.env_remove(name);
        }
        command.env(IN_RUN_VARIABLE, "1");
        command
    }
}

/// [`Environment::variable`], of this process.
pub fn variable(name: &str) -> Option<String> {
    Environment::default().variable(name)
}
