//! A check that is a program.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use llm_do_host::project::{
    journal::digest,
    sandbox::process::{ProgramEnd, run_program},
};

use super::{
    finding::{Finding, holds_if, undecided},
    score::Scoring,
    subject::Subject,
};
use crate::trial_report::{Grader, Status};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const SCRIPT_ENDINGS: [&str; 9] = ["py", "sh", "bash", "js", "mjs", "cjs", "ts", "rb", "pl"];

pub(super) struct CommandCheck {
    words: Vec<OsString>,
    /// The eval file's folder.
    folder: PathBuf,
    pub(super) is_unsandboxed: bool,
    pub(super) scoring: Option<Scoring>,
}

impl CommandCheck {
    pub(super) fn of_line(line: &str, [folder, _]: [&Path; 2]) -> Self {
        Self {
            words: ["sh", "-c", line].map(OsString::from).into(),
            folder: folder.into(),
            is_unsandboxed: false,
            scoring: None,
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
            scoring: None,
        }
    }

    pub(super) async fn apply(&self, subject: &Subject<'_>) -> Finding {
        let graders = vec![Grader::Command(self.digest_of_scripts())];
        let runtime = subject.context.host.project().runtime();
        let finding = match self.run(subject).await {
            Ok(ended) => {
                self.read(&ended, runtime.masked(format!("{}{}", ended.stdout, ended.stderr)))
            }
            Err(why) => undecided(why),
        };
        Finding { graders, ..finding }
    }

    /// A digest of the scripts in the eval file's folder that the command names. Other files may be
    /// the agent's work, whose change is what a comparison is to show.
    fn digest_of_scripts(&self) -> String {
        let in_lines = self.words.iter().filter_map(|word| word.to_str()).flat_map(|line| {
            line.split(|letter: char| letter.is_whitespace() || "\"';|&()".contains(letter))
        });
        let in_lines = in_lines.map(|word| {
            let word = word.trim_start_matches("$LLM_DO_EVAL_DIR");
            Path::new(word.trim_start_matches("${LLM_DO_EVAL_DIR}").trim_start_matches('/'))
        });
        let above = self.folder.parent().unwrap_or(&self.folder);
        let paths = in_lines.flat_map(|word| [self.folder.join(word), above.join(word)]);
        let scripts = self.words.iter().map(PathBuf::from).chain(paths).filter(|path| {
            let is_script =
                path.extension().is_some_and(|own| SCRIPT_ENDINGS.iter().any(|it| own == *it));
            is_script && path.starts_with(&self.folder) && path.is_file()
        });
        let texts: Vec<_> = scripts.filter_map(|path| fs::read(path).ok()).collect();
        digest(&texts.concat())[..16].into()
    }

    async fn run(
        &self,
        Subject { answer, run_id, context, .. }: &Subject<'_>,
    ) -> Result<ProgramEnd, String> {
        let Some((program, arguments)) = self.words.split_first() else {
            return Err("`command` is empty".into());
        };
        let project = context.host.project();
        let complete = |command: &mut Command| {
            command.args(arguments).current_dir(context.folder.unwrap_or(project.root()));
            command.env("LLM_DO_EVAL_DIR", &self.folder).env("LLM_DO_PROJECT_DIR", project.root());
            command.env("LLM_DO_CASE", context.case_name.replace('\0', ""));
            command.env("LLM_DO_RUN_ID", run_id.map_or("", |run| run.as_str()));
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
        ran.map_err(|error| error.to_string())
    }

    /// `output` is all that the program has printed, as it may be shown.
    fn read(&self, ended: &ProgramEnd, output: String) -> Finding {
        let said = |what: &str| [what, &output].join("\n").trim().to_owned();
        let code = match ended.exit_code {
            Some(code @ 0..126) => code,
            // These exit codes mean that the shell could not start the program, or that it was
            // killed.
            Some(code) => {
                return undecided(said(&format!("it did not run to its end: exit code {code}")));
            }
            None => {
                return undecided(said(&format!(
                    "it was stopped after {} s",
                    TIME_LIMIT.as_secs()
                )));
            }
        };
        let exit = if code == 0 { String::new() } else { format!("it exited with {code}") };
        let Some(scoring) = &self.scoring else {
            return holds_if(code == 0, Some(said(&exit)).filter(|text| !text.is_empty()));
        };
        let last_line = ended.stdout.trim().lines().next_back().unwrap_or_default();
        match last_line.trim().parse() {
            Ok(score) => {
                let finding = scoring.grade(score, &said(&exit));
                let of_exit = if code == 0 { Status::Passed } else { Status::Failed };
                Finding { status: finding.status.max(of_exit), ..finding }
            }
            Err(_) => undecided(said(&format!(
                "it exited with {code}, and the last line of its stdout is no number such as 0.75"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{format::CheckSpec, measure::Measure};

    fn scored(code: i32, stdout: &str) -> (Status, Option<f64>) {
        let mut check = CommandCheck::of_line("x", [Path::new(""); 2]);
        check.scoring = Scoring::new("x".into(), &CheckSpec::default()).ok();
        let ended =
            ProgramEnd { exit_code: Some(code), stdout: stdout.into(), stderr: "7\n".into() };
        match check.read(&ended, String::new()) {
            Finding { status, measure: Some(Measure::Score { value, .. }), .. } => (status, value),
            finding => (finding.status, None),
        }
    }

    #[test]
    fn the_score_is_the_last_line_of_stdout() {
        assert_eq!(scored(0, "3 words\r\n 0.25 \r\n\n"), (Status::Passed, Some(0.25)));
        assert_eq!(scored(1, "1e-3"), (Status::Failed, Some(0.001)));
    }

    #[test]
    fn a_command_that_prints_no_number_has_decided_nothing() {
        for stdout in ["", "0,75", "score: 1", "NaN", "inf"] {
            assert_eq!(scored(1, stdout), (Status::Error, None), "{stdout}");
        }
    }
}
