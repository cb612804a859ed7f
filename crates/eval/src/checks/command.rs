//! A check that is a program.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use llm_do_host::project::sandbox::process::run_program;

use super::{
    finding::{Finding, holds_if},
    subject::Subject,
};
use crate::trial_report::Status;

const TIME_LIMIT: Duration = Duration::from_secs(300);

pub(super) struct CommandCheck {
    words: Vec<OsString>,
    /// The eval file's folder.
    folder: PathBuf,
    is_unsandboxed: bool,
}

impl CommandCheck {
    pub(super) fn of_line(line: &str, [folder, _]: [&Path; 2]) -> Self {
        Self {
            words: ["sh", "-c", line].map(OsString::from).into(),
            folder: folder.into(),
            is_unsandboxed: false,
        }
    }

    /// A word that was `written` as the name of a file in one of `folders` is made absolute. Text
    /// from a cell never is.
    pub(super) fn of_words(written: &[String], filled: Vec<String>, folders: [&Path; 2]) -> Self {
        let word = |(at, (written, filled)): (usize, (&String, String))| {
            let places = folders.iter().filter(|_| at > 0 || written.contains('/'));
            let file = places.map(|folder| folder.join(written)).find(|path| path.is_file());
            file.map_or(filled.into(), OsString::from)
        };
        Self {
            words: written.iter().zip(filled).enumerate().map(word).collect(),
            folder: folders[0].into(),
            is_unsandboxed: false,
        }
    }

    pub(super) fn unsandboxed(self, is_unsandboxed: bool) -> Self {
        Self { is_unsandboxed, ..self }
    }

    pub(super) async fn apply(
        &self,
        Subject { answer, ended, context, .. }: &Subject<'_>,
    ) -> Finding {
        let Some((program, arguments)) = self.words.split_first() else {
            return (Status::Error, None);
        };
        let project = context.host.project();
        let complete = |command: &mut Command| {
            command.args(arguments).current_dir(context.folder.unwrap_or(project.root()));
            command.env("LLM_DO_EVAL_DIR", &self.folder).env("LLM_DO_PROJECT_DIR", project.root());
            command.env("LLM_DO_CASE", context.case_name.replace('\0', ""));
            command.env("LLM_DO_RUN_ID", ended.run_id.as_str());
        };
        // In a case's own folder, the command is likely to run what the model wrote there.
        let mut sandboxed = None;
        if context.folder.is_some() && !self.is_unsandboxed {
            let readable = [self.folder.clone(), project.root().into()];
            sandboxed = project.sandboxed_shells().program(&readable).await;
        }
        let stdin = answer.as_bytes().into();
        let ran = match sandboxed {
            Some(mut sandboxed) => {
                complete(sandboxed.command().arg(program));
                sandboxed.run(context.host.settings_for(context.spec), stdin, TIME_LIMIT).await
            }
            None => {
                let mut command = project.command(program);
                complete(&mut command);
                run_program(command, stdin, TIME_LIMIT).await
            }
        };
        let (code, output) = match ran {
            Ok(ended) => (ended.exit_code, ended.stdout + &ended.stderr),
            Err(error) => return (Status::Error, Some(error.to_string())),
        };
        let said = |what: String| {
            Some([what, project.runtime().masked(output.clone())].join("\n").trim().to_owned())
        };
        match code {
            Some(0) => holds_if(true, said(String::new()).filter(|text| !text.is_empty())),
            Some(code @ 1..126) => holds_if(false, said(format!("it exited with {code}"))),
            // These exit codes mean that the shell could not start the program, or that it was
            // killed.
            Some(code) => {
                (Status::Error, said(format!("it did not run to its end: exit code {code}")))
            }
            None => {
                (Status::Error, said(format!("it was stopped after {} s", TIME_LIMIT.as_secs())))
            }
        }
    }
}
