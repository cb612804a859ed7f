//! `llm-do runs export`.

use std::path::Path;

use llm_do_eval::export::{self, Exported};
use llm_do_host::Runs;
use llm_do_project::{events::RunId, journal::Status};

use super::error::RunsError;
use crate::{
    exit::Exit,
    output::{tell, warn},
};

pub(super) async fn export(
    runs: &Runs,
    run: &RunId,
    script: Option<&Path>,
    case: Option<&Path>,
    otlp: bool,
) -> Result<Exit, RunsError> {
    let info = runs.log().info(run).await?;
    if info.status == Status::Running {
        return Err(RunsError::StillRunning(run.clone()));
    }
    let events = runs.history(run).await?;
    if let Some(path) = script {
        write(path, &export::script(&events, path)?)?;
        tell(&format!("wrote {0}; to replay the run, pass -m script:{0}", path.display()));
    }
    if let Some(path) = case {
        write(path, &export::add_case(&events, info.header.origin.agent.as_deref(), path)?)?;
        tell(&format!(
            "added a case to {}; it expects exactly this answer, so loosen its checks for a real model",
            path.display()
        ));
    }
    if otlp {
        let settings = crate::telemetry::settings()
            .map_err(RunsError::Setting)?
            .ok_or(RunsError::NoCollector)?;
        match llm_do_telemetry::export(settings, &events).await {
            Ok(count) => tell(&format!("sent {count} spans")),
            Err(why) => return Ok(crate::output::fail(Exit::Failed, &why)),
        }
    }
    Ok(Exit::Success)
}

fn write(path: &Path, exported: &Exported) -> Result<(), RunsError> {
    exported.write(path)?;
    for warning in &exported.warnings {
        warn(warning);
    }
    Ok(())
}
