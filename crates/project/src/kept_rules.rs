//! The allow rules that a user has saved by answering "always in this project". They are stored in
//! `approvals.json` beside the user's `config.json`, since a model could write to a file in the
//! working folder.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use llm_do_journal::Origin;
use llm_do_runtime::{environment::Environment, events::Rule};
use serde::{Deserialize, Serialize};

use crate::{config, document};

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Approvals {
    projects: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    folder: PathBuf,
    /// `None` for the built-in agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    project: Option<PathBuf>,
    allow: Vec<Rule>,
}

/// The rules that are kept for one project in one working folder.
#[derive(Clone, Debug)]
pub struct KeptRules {
    file: PathBuf,
    folder: PathBuf,
    project: Option<PathBuf>,
}

impl KeptRules {
    /// The rules for runs with this origin. `None` if the user has no folder for settings.
    pub fn of(origin: &Origin) -> Option<Self> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = real(origin.folder.as_ref());
        let project = real(&folder.join(&origin.project));
        let root = if project.is_dir() { &project } else { project.parent()? };
        let project = (!origin.is_coder).then(|| root.to_owned());
        Some(Self {
            file: config::folder(&Environment::default())?.join(config::KEPT_RULES_FILE),
            folder,
            project,
        })
    }

    fn is_for(&self, entry: &Entry) -> bool {
        (&entry.folder, &entry.project) == (&self.folder, &self.project)
    }

    fn explain(&self, verb: &str, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", self.file.display()))
    }

    fn read(&self) -> io::Result<Approvals> {
        match document::read_text(&self.file) {
            Ok(text) if text.trim().is_empty() => Ok(Approvals::default()),
            Ok(text) => Ok(serde_json::from_str(&text)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Approvals::default()),
            Err(error) => Err(error),
        }
    }

    /// The rules.
    ///
    /// # Errors
    ///
    /// The file cannot be read.
    pub fn rules(&self) -> io::Result<Vec<Rule>> {
        let entries = self.read().map_err(|error| self.explain("read", &error))?.projects;
        Ok(entries
            .into_iter()
            .filter(|entry| self.is_for(entry))
            .flat_map(|entry| entry.allow)
            .collect())
    }

    /// Saves one more rule.
    ///
    /// # Errors
    ///
    /// The file cannot be read or written. One that is broken is left as it is.
    pub fn add(&self, rule: &Rule) -> io::Result<()> {
        let add = || {
            fs::create_dir_all(self.file.parent().unwrap_or(&self.file))?;
            // Lock a separate file, since the rules file itself is replaced.
            let lock = File::create(self.file.with_extension("lock"))?;
            lock.lock()?;
            let mut approvals = self.read()?;
            match approvals.projects.iter_mut().find(|entry| self.is_for(entry)) {
                Some(entry) if entry.allow.contains(rule) => {}
                Some(entry) => entry.allow.push(rule.clone()),
                None => approvals.projects.push(Entry {
                    folder: self.folder.clone(),
                    project: self.project.clone(),
                    allow: vec![rule.clone()],
                }),
            }
            let file = self.file.canonicalize().unwrap_or_else(|_| self.file.clone());
            let partial = file.with_extension("partial");
            writeln!(File::create(&partial)?, "{}", serde_json::to_string_pretty(&approvals)?)?;
            fs::rename(partial, file)
        };
        add().map_err(|error| self.explain("write", &error))
    }
}
