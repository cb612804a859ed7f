//! `llm-do --acp`.

use std::path::PathBuf;

use llm_do_acp::AcpAgent;

use crate::{
    args::RunFlags, exit::Exit, logging, output::fail, project, signals, store, telemetry,
};

pub(crate) fn acp(path: Option<PathBuf>, flags: RunFlags) -> Exit {
    telemetry::warn_at_once();
    let agent = match logging::start(&flags.output).and_then(|()| agent(path, flags)) {
        Ok(agent) => agent,
        Err(message) => return fail(Exit::Usage, &message),
    };
    signals::with_signals(async |cancel, _| {
        match agent.serve(tokio::io::stdin(), tokio::io::stdout(), cancel.cancelled()).await {
            Ok(()) => cancel.reason().map_or(Exit::Success, signals::exit_of_stdio_server),
            Err(error) => fail(Exit::Failed, &format!("cannot read stdin: {error}")),
        }
    })
}

fn agent(
    path: Option<PathBuf>,
    RunFlags { choice, settings, .. }: RunFlags,
) -> Result<AcpAgent, String> {
    // Make the paths absolute. They were typed for this folder, and must not resolve to files in a
    // session's folder.
    let path = path
        .map(|path| {
            path.canonicalize().map_err(|error| format!("cannot read {}: {error}", path.display()))
        })
        .transpose()?;
    let mut choice = choice.to_project_choice();
    choice.anchor_paths().map_err(|error| error.to_string())?;
    let project = move || project::builder(&choice, path.as_deref());
    let store = store::open_local("--acp").map_err(|error| error.to_string())?;
    Ok(AcpAgent::new(project, store).with_overrides(settings.to_overrides()))
}
