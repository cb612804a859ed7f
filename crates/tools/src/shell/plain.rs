//! The `shell` of the toolsets that have no sandbox.

use std::sync::Arc;

use llm_do_runtime::{Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::Value;

use super::{
    args::{Args, parameters},
    background::Launch,
    confined::{self, Confined},
    line::Line,
    outcome::{result_schema, run_to_its_end},
    settings::{Settings, ShellAccess},
};
use crate::{blocking::blocking, filesystem::Sights};

const DEFAULT_SECONDS: f64 = 30.0;

pub(super) fn tool(settings: Arc<Settings>, access: ShellAccess) -> Arc<dyn Tool> {
    let programs = confined::programs(access).join(", ");
    let description = match (access.anything, programs.is_empty()) {
        (true, true) => format!("Runs a command line with `{} -c`.", settings.shell_name()),
        (true, false) => {
            format!(
                "Runs a command line with `{} -c`. Prefer single commands of: {programs}.",
                settings.shell_name()
            )
        }
        (false, _) => format!(
            "Runs one of these programs on files in the current folder: {programs}. There is no shell: no pipes, \
                 redirection, variables or wildcards in file names."
        ),
    };
    let mut parameters = parameters(DEFAULT_SECONDS);
    if let Some(properties) = parameters["properties"].as_object_mut().filter(|_| !access.anything)
    {
        properties.remove("background");
    }
    let spec = ToolSpec::new("shell", description, parameters);
    let spec = Arc::new(spec.returning(result_schema()).ordered());
    Arc::new(Shell { spec, access, settings })
}

struct Shell {
    spec: Arc<ToolSpec>,
    access: ShellAccess,
    settings: Arc<Settings>,
}

impl Shell {
    /// Parses the line. It also returns a confined command if the line is to run as one, rather
    /// than in the shell.
    async fn plan(&self, args: &Args) -> Result<(Line, Option<Confined>), ToolError> {
        let (line, access, settings) = (args.line()?, self.access, self.settings.clone());
        if args.background {
            return Ok((line, None));
        }
        blocking(move || {
            // If a real shell is available, send a line with wildcards there, so that they are
            // expanded.
            let confined = match Confined::check(&line, access, &settings.folder) {
                Ok(confined) if !(access.anything && line.has_wildcards()) => Some(confined),
                Err(refusal) if !access.anything || refusal.is_out_of_resources() => {
                    return Err(refusal);
                }
                _ => None,
            };
            Ok((line, confined))
        })
        .await
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let args = Args::deserialize(args)?;
        let (line, confined) = self.plan(&args).await?;
        if confined.is_none() {
            args.check_is_not_masked()?;
        }
        let review = match &confined {
            Some(confined) if confined.only_reads() => Review::new(false).read_only(),
            None if line.is_bare_launcher() => Review::new(true).once_only(),
            _ => Review::new(true),
        };
        let subject = line.subject(&args.command, confined.is_some());
        // Propose one rule for all confined moves, since they differ only in whether they can
        // overwrite.
        let moves = if line
            .single_command()
            .is_some_and(|words| words.get(1).is_some_and(|word| word == "-n"))
        {
            "mv -n *"
        } else {
            "mv *"
        };
        let subject = if confined.is_some() && !self.access.anything {
            subject.proposing(moves)
        } else {
            subject
        };
        Ok(review.with_subject(subject).with_description(args.description()))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let args: Args = serde_json::from_value(args)?;
        let (line, confined) = self.plan(&args).await?;
        let kept_wildcards = confined.is_some() && line.has_wildcards();
        let settings = &self.settings;
        let (command, gate) = match confined {
            Some(confined) => {
                let made = confined.into_command(
                    &context,
                    &settings.boundary,
                    &settings.has_warned_of_kernel,
                );
                made.await.map(|(command, gate)| (command, Some(gate)))?
            }
            None if self.access.anything => (settings.through_shell(&args.command), None),
            None => return Err(ToolError::new("this command is not allowed")),
        };
        let hidden = match &gate {
            Some(gate) => gate.credentials(),
            None => settings.hidden_when_unconfined(&context).await?,
        };
        if args.background {
            let (text, time_limit) =
                (&args.command, args.timeout.map(|_| args.time_limit(DEFAULT_SECONDS)));
            return Launch { text, command, guard: None, hidden, time_limit, has_job_tools: false }
                .start(&context)
                .await;
        }
        let run = context.run();
        Sights::of(&run).note_files_in(&args.command, &settings.folder, &run).await;
        let mut ended =
            run_to_its_end(command, args.time_limit(DEFAULT_SECONDS), &hidden, &context).await?;
        if let Some(gate) = gate {
            gate.rename_copies_in(&mut ended.stdout);
            if let Some(note) = gate.note() {
                ended.note(&format!("Some files were {note}."));
            }
        }
        if kept_wildcards && !ended.stderr.is_empty() {
            ended.note("Wildcards in file names are not expanded here; use find, or grep -r with --include.");
        }
        Ok(ended.into_output())
    }
}
