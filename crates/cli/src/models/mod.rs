//! `llm-do models`.

mod list;
mod probe;

use llm_do_project::{Project, ProjectBuilder};

use crate::{
    args::{ModelsArgs, ModelsCommand},
    exit::Exit,
    logging,
    output::fail,
    signals,
};

pub(crate) fn models(args: ModelsArgs) -> Exit {
    if let Err(message) = logging::start_from_variable() {
        return fail(Exit::Usage, &message);
    }
    let project = Project::builder(args.project.unwrap_or_default());
    let available = args.env_file.iter().fold(project, ProjectBuilder::env_file).models();
    let refuse = |error: llm_do_project::LoadError| {
        crate::output::tell(&error.report().to_string());
        Exit::Usage
    };
    let mut available = match available {
        Ok(available) => available,
        Err(error) => return refuse(error),
    };
    signals::with_signals(async |cancel, _| {
        let work = async {
            match args.command.unwrap_or(ModelsCommand::List { provider: None }) {
                ModelsCommand::List { provider } => {
                    list::list(&available, provider.as_deref(), args.json).await
                }
                ModelsCommand::Test { id } => match available.model(&id) {
                    Ok(model) => probe::test(model, available.secrets().collect(), args.json).await,
                    Err(error) => refuse(error),
                },
            }
        };
        tokio::select! {
            exit = work => exit,
            reason = cancel.cancelled() => reason.into(),
        }
    })
}
