//! Gets a credential by running a command and reading its standard output.

use std::{path::Path, process::Stdio, time::Duration};

use llm_do_runtime::{async_trait, environment::Environment};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Credential, Fetched, Issuer};
use crate::KeyCommand;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;
const SHOWN_ERROR_CHARS: usize = 500;

pub(crate) struct Command {
    words: Vec<String>,
    environment: Environment,
}

impl Command {
    /// The command runs in `folder` rather than the working folder, whose files are not trusted.
    pub(crate) fn new(command: &KeyCommand, folder: &Path, environment: &Environment) -> Self {
        let words = match command {
            KeyCommand::Words(words) => words.clone(),
            KeyCommand::Line(line) if cfg!(windows) => {
                vec!["cmd".into(), "/C".into(), line.clone()]
            }
            KeyCommand::Line(line) => vec!["sh".into(), "-c".into(), line.clone()],
        };
        Self { words, environment: environment.clone().with_folder(folder) }
    }

    /// A command for a vendor's CLI, such as `aws` or `gcloud`, if that is on the PATH.
    pub(super) fn installed(words: &[&str], environment: &Environment) -> Option<Self> {
        let (program, path) = (words.first()?, environment.raw_variable("PATH")?);
        let endings: &[&str] = if cfg!(windows) { &["exe", "cmd"] } else { &[""] };
        let found = std::env::split_paths(&path)
            .filter(|folder| folder.is_absolute())
            .flat_map(|folder| {
                endings.iter().map(move |ending| folder.join(program).with_extension(ending))
            })
            .find(|file| file.is_file())?;
        let words = [found.to_str()?].into_iter().chain(words[1..].iter().copied());
        Some(Self::new(
            &KeyCommand::Words(words.map(String::from).collect()),
            found.parent()?,
            environment,
        ))
    }

    /// Runs the command and returns its standard output. An error never includes that output, since
    /// it may hold a key.
    pub(super) async fn output(&self) -> Result<String, String> {
        let (program, arguments) = self.words.split_first().ok_or("the command is empty")?;
        let mut command = tokio::process::Command::from(self.environment.command(program));
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("`{program}` does not start: {error}"))?;
        let (stdout, stderr) = (read(child.stdout.take()), read(child.stderr.take()));
        let ended =
            tokio::time::timeout(TIME_LIMIT, async { tokio::join!(stdout, stderr, child.wait()) });
        let (stdout, stderr, status) = ended
            .await
            .map_err(|_| format!("the command did not end in {} s", TIME_LIMIT.as_secs()))?;
        match status.map_err(|error| error.to_string())? {
            status if !status.success() => {
                let said: String = stderr.trim().chars().take(SHOWN_ERROR_CHARS).collect();
                let colon = if said.is_empty() { "" } else { ": " };
                Err(format!("the command failed ({status}){colon}{said}"))
            }
            _ if stdout.trim().is_empty() => Err("the command printed nothing".into()),
            _ => Ok(stdout.trim().to_owned()),
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // A read error leaves the output incomplete, which the caller reports.
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[async_trait]
impl Issuer for Command {
    async fn fetch(&self) -> Result<Fetched, String> {
        match self.output().await? {
            token if token.contains('\n') => {
                Err("the command printed several lines; have it print only the key".into())
            }
            token => Ok((Credential::Token(token), None)),
        }
    }
}
