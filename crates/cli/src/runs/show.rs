//! `llm-do runs show`.

use std::{fs::File, io::BufWriter, path::Path};

use llm_do_host::Runs;
use llm_do_project::{RuntimeEvent, events::RunId};
use llm_do_ui_adapter::adapt;
use llm_do_ui_display::Timeline;

use super::error::RunsError;
use crate::{
    display::stdout_look,
    exit::Exit,
    output::{print, tell},
};

/// The most rows that are drawn. `--all` and the HTML page show the rest.
const WATERFALL_ROWS: usize = 200;

pub(super) async fn show(
    runs: &Runs,
    run: &RunId,
    page: Option<&Path>,
    all: bool,
) -> Result<Exit, RunsError> {
    let mut timeline = Timeline::of_task(runs.task(run).await?.runs().to_vec());
    let add = |event: &RuntimeEvent| {
        for event in adapt(event) {
            timeline.push(&event);
        }
    };
    runs.replay(run, add).await?;
    if runs.log().info(run).await.is_ok_and(|run| run.waiting.is_empty()) {
        timeline.stop_waiting();
    }
    let Some(page) = page else {
        let (look, columns) = stdout_look();
        let rows = if all { usize::MAX } else { WATERFALL_ROWS };
        return Ok(print(&timeline.to_text(columns, rows, look)));
    };
    let title = runs.read(run).await?.header().prompt.clone();
    let written =
        File::create(page).and_then(|file| timeline.write_html(&title, BufWriter::new(file)));
    written.map_err(|source| RunsError::File { action: "write", path: page.into(), source })?;
    tell(&format!("wrote {}", page.display()));
    Ok(Exit::Success)
}
