//! Holds a confined command to what a model may read, by changing its arguments. That works on every
//! system, also where there is no sandbox to hide files in.

use std::{
    fs,
    path::{Path, PathBuf},
};

use globset::{Glob, GlobSet};
use llm_do_runtime::ToolError;
use llm_do_sandbox::boundary::{
    Access, Credentials, ReadPolicy, SecretFile, holds_a_secret, left_out_note,
};
use tempfile::TempDir;

use super::{options::Checked, words::lists};
use crate::root::Root;

/// What was done to keep a command to the policy.
pub(in super::super) struct Gate {
    root: Root,
    policy: ReadPolicy,
    /// The masked copies that stand in for files, each under its file's own name.
    pub(super) copies: Option<TempDir>,
    credentials: Credentials,
    /// The secret files that a search has passed over.
    left_out: Vec<String>,
}

impl Gate {
    pub(super) fn new(root: Root, policy: ReadPolicy) -> Self {
        let credentials = policy.nearest_credentials();
        Self { root, policy, copies: None, credentials, left_out: Vec::new() }
    }

    pub(super) fn access(&self, written: &Path) -> Result<Access, ToolError> {
        Ok(self.policy.access_as(self.root.resolve(written)?.relative(), written))
    }

    /// The access to a file in git's index. Git does not follow a link, and the file may be gone.
    pub(super) fn access_to_tracked(&self, path: &Path) -> Access {
        match self.policy.access(path) {
            Access::Open
                if SecretFile::named(path).is_some() && !self.root.path().join(path).exists() =>
            {
                Access::Secret
            }
            access => access,
        }
    }

    /// The error for a file that a command names and may not have.
    pub(super) fn refuse(&self, written: &str, access: &Access) -> ToolError {
        let why = match access {
            Access::Refused(refusal) => refusal.to_string(),
            _ => holds_a_secret(
                &self.root.resolve(written).map_or(written.into(), |file| file.name()),
            ),
        };
        ToolError::new(format!("cannot use `{written}`: {why}"))
    }

    /// For a program that shows only names.
    pub(super) fn check_names(&self, paths: &[String]) -> Result<(), ToolError> {
        for path in paths {
            if let refused @ Access::Refused(_) = self.access(Path::new(path))? {
                return Err(self.refuse(path, &refused));
            }
        }
        Ok(())
    }

    /// Changes the operands of `program`, so that it gets nothing that a model may not read.
    pub(super) fn apply(&mut self, program: &str, checked: &mut Checked) -> Result<(), ToolError> {
        match program {
            "ls" => return self.check_names(&checked.paths),
            "mv" => return self.check_moves(&checked.paths),
            _ => {}
        }
        let searches = program == "grep";
        for (name, value) in &mut checked.options {
            if let Some(file) = value.as_mut().filter(|_| searches && lists("-f --file", name)) {
                *file = self.readable(file)?;
            }
        }
        let mut paths =
            checked.paths.iter().map(|path| self.readable(path)).collect::<Result<Vec<_>, _>>()?;
        if searches && checked.options.iter().any(|(name, _)| lists("-r --recursive", name)) {
            let skipped =
                checked.values_of("--exclude-dir").filter_map(|glob| Glob::new(glob).ok());
            let skipped = GlobSet::new(skipped)?;
            let starts = if paths.is_empty() { vec![String::new()] } else { paths.clone() };
            let mut parts = Vec::new();
            let mut is_split = false;
            for start in starts {
                match self.readable_parts(Path::new(&start), &skipped)? {
                    Some(inside) => {
                        parts.extend(inside);
                        is_split = true;
                    }
                    None => parts.push(start),
                }
            }
            if is_split {
                // With this operand the names are always printed, and an empty list never means `.`.
                paths = parts.into_iter().chain(["/dev/null".into()]).collect();
            }
        }
        checked.paths = paths;
        Ok(())
    }

    /// Under another name, a file would no longer be known for a secret, or be covered by its rule.
    fn check_moves(&mut self, paths: &[String]) -> Result<(), ToolError> {
        for source in &paths[..paths.len().saturating_sub(1)] {
            match self.access(Path::new(source))? {
                Access::Open if !self.has_refused_inside(self.root.resolve(source)?.relative()) => {
                }
                Access::Open => {
                    return Err(ToolError::new(format!(
                        "cannot move `{source}`: it has files that may not be read"
                    )));
                }
                access => return Err(self.refuse(source, &access)),
            }
        }
        Ok(())
    }

    fn has_refused_inside(&self, folder: &Path) -> bool {
        let mut walk = ignore::WalkBuilder::new(self.root.path().join(folder));
        walk.standard_filters(false)
            .build()
            .flatten()
            .any(|entry| self.policy.refusal(entry.path()).is_some())
    }

    /// The operand to pass for the file `written`.
    fn readable(&mut self, written: &str) -> Result<String, ToolError> {
        match self.access(Path::new(written))? {
            Access::Open => Ok(written.into()),
            Access::Masked(masked) => {
                self.credentials.extend(&masked.credentials);
                let copies = self.copies.take().map_or_else(tempfile::tempdir, Ok)?;
                let copy =
                    self.copies.insert(copies).path().join(self.root.resolve(written)?.relative());
                fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
                fs::write(&copy, masked.text)?;
                Ok(copy.to_string_lossy().into_owned())
            }
            access => Err(self.refuse(written, &access)),
        }
    }

    /// The operands that cover all that may be read in the folder `written`. `None` if that is all of it.
    fn readable_parts(
        &mut self,
        written: &Path,
        skipped: &GlobSet,
    ) -> Result<Option<Vec<String>>, ToolError> {
        let real: PathBuf = self.root.resolve(written)?.relative().into();
        let Ok(entries) = fs::read_dir(self.root.path().join(&real)) else { return Ok(None) };
        let (mut parts, mut is_whole) = (Vec::new(), true);
        for entry in entries.flatten() {
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            // A search passes over links and devices, unless they are named.
            if !(kind.is_file() || (kind.is_dir() && !skipped.is_match(&name))) {
                continue;
            }
            let path = written.join(&name);
            let text = path.to_string_lossy().into_owned();
            let inside = match self.policy.access(&real.join(&name)) {
                Access::Open if kind.is_dir() => self.readable_parts(&path, skipped)?,
                Access::Open => None,
                Access::Masked(_) => Some(vec![self.readable(&text)?]),
                Access::Secret => {
                    self.left_out.push(text.clone());
                    Some(Vec::new())
                }
                Access::Refused(_) => Some(Vec::new()),
            };
            is_whole &= inside.is_none();
            parts.extend(inside.unwrap_or_else(|| vec![text]));
        }
        Ok((!is_whole).then_some(parts))
    }

    /// What is to be hidden in the command's output.
    pub(in super::super) fn credentials(&self) -> Credentials {
        self.policy.without_allowed(self.credentials.clone())
    }

    /// Gives the copies their files' names in the command's output.
    pub(in super::super) fn rename_copies_in(&self, output: &mut String) {
        if let Some(copies) = &self.copies {
            *output = output.replace(&format!("{}/", copies.path().display()), "");
        }
    }

    pub(super) fn leave_out(&mut self, path: String) {
        self.left_out.push(path);
    }

    /// What the model is told, so that it does not take a file that was left out for one with no match.
    pub(in super::super) fn note(&self) -> Option<String> {
        left_out_note(&self.left_out)
    }
}
