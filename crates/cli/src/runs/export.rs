//! `llm-do runs export`.

use std::{fs, path::Path};

use llm_do_eval::export::{self, Exported};
use llm_do_host::Runs;
use llm_do_project::{document::Document, events::RunId, journal::Status};
use llm_do_ui_display::short_id;

use super::Error;
use crate::{exit::Exit, output::tell};

pub(super) async fn export(
    runs: &Runs,
    run: &RunId,
    script: Option<&Path>,
    case: Option<&Path>,
    otlp: bool,
) -> Result<Exit, Error> {
    let info = runs.log().info(run).await?;
    if info.status == Status::Running {
        return Err(format!(
            "the run {} is still running; export it once it has ended",
            short_id(run)
        )
        .into());
    }
    let events = runs.history(run).await?;
    if let Some(path) = script {
        // Overwrite only a script, so that confusing `--script` with `--case` cannot destroy an
        // eval file.
        let is_script =
            || Document::open(path).is_ok_and(|old| old.value().get("replies").is_some());
        if path.metadata().is_ok_and(|file| file.len() > 0) && !is_script() {
            return Err(format!(
                "{} exists, and is not a script; name another file, or remove it",
                path.display()
            )
            .into());
        }
        write(path, export::script(&events, path)?)?;
        tell(&format!("wrote {0}; to replay the run, pass -m script:{0}", path.display()));
    }
    if let Some(path) = case {
        write(path, export::add_case(&events, info.header.origin.agent.as_deref(), path)?)?;
        tell(&format!(
            "added a case to {}; it expects exactly this answer, so loosen its checks for a real model",
            path.display()
        ));
    }
    if otlp {
        let settings = crate::telemetry::settings()?.ok_or("there is no collector to send it to; set OTEL_EXPORTER_OTLP_ENDPOINT, as in http://localhost:4318")?;
        match llm_do_telemetry::export(settings, &events).await {
            Ok(count) => tell(&format!("sent {count} spans")),
            Err(why) => return Ok(crate::output::fail(Exit::Failed, &why)),
        }
    }
    Ok(Exit::Success)
}

fn write(path: &Path, Exported { text, warnings }: Exported) -> Result<(), Error> {
    if text.len() as u64 > Document::MAX_BYTES {
        return Err(format!(
            "{} would be over the limit of {} MiB",
            path.display(),
            Document::MAX_BYTES >> 20
        )
        .into());
    }
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    for warning in warnings.iter() {
        tell(&format!("warning: {warning}"));
    }
    Ok(())
}
