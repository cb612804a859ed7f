//! What all the rows of a batch depend on.

use std::collections::{BTreeMap, BTreeSet};

use llm_do_host::project::Project;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    files::Files,
    label::{Digest, short_digest},
};

const MAX_NAMED_FILES: usize = 3;
/// The entry of an origin's files that stands for no file.
const NO_FILE: &str = ".";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Basis {
    /// The digests of the project's agents, schemas, code and skills.
    pub(crate) files: BTreeMap<String, String>,
    /// Of all that decides which model each agent asks.
    pub(crate) models: String,
    /// Of the files that are attached to every row.
    pub(crate) attachments: Digest,
}

impl Basis {
    pub(crate) fn of(project: &Project, attachments: &[Value], files: &Files) -> Self {
        Self { attachments: files.of_attachments(attachments), ..Self::of_project(project) }
    }

    pub(crate) fn of_project(project: &Project) -> Self {
        let mut own = project.origin().files.clone();
        own.remove(NO_FILE);
        let models: BTreeMap<_, _> = project.runtime().model_identities().collect();
        Self {
            files: own,
            models: short_digest(json!(models).to_string().as_bytes()),
            attachments: Digest::default(),
        }
    }

    pub(crate) fn id(&self) -> String {
        short_digest(json!(self).to_string().as_bytes())[..12].into()
    }

    /// What differs from `then`, in words.
    pub(crate) fn changes_since(&self, then: &Self) -> String {
        let names: BTreeSet<_> = self.files.keys().chain(then.files.keys()).collect();
        let files = names.into_iter().filter(|&name| self.files.get(name) != then.files.get(name));
        let mut parts: Vec<_> = files.cloned().collect();
        if parts.len() > MAX_NAMED_FILES + 1 {
            let more = parts.split_off(MAX_NAMED_FILES).len();
            parts.push(format!("{more} more files"));
        }
        parts.extend((self.models != then.models).then(|| "the model".into()));
        parts.extend((self.attachments != then.attachments).then(|| "an attachment".into()));
        parts.join(", ")
    }
}
