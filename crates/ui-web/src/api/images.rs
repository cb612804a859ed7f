//! The images that went to a model. A UI event has only their names, so they come from the log.

use axum::{
    extract::{Path, State},
    http::header::CONTENT_TYPE,
    response::IntoResponse,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_host::{
    Detail,
    project::{
        RuntimeEvent,
        events::{AgentEvent, Attachment, AttachmentData, Part},
    },
};

use super::Shared;
use crate::error::{ApiError, Result};

/// Whether the page may show this media type. A tool chooses the type, and SVG or HTML could hold a
/// script.
pub(super) fn is_shown(media_type: &str) -> bool {
    ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&media_type)
}

/// In the order in which the timeline numbers them.
fn files_in(event: &RuntimeEvent) -> Vec<&Attachment> {
    match event.agent_event() {
        Some(AgentEvent::UserMessage(message) | AgentEvent::SteeringQueued(message)) => message
            .parts
            .iter()
            .filter_map(|part| if let Part::Attachment(file) = part { Some(file) } else { None })
            .collect(),
        Some(AgentEvent::StepFinished { result, .. }) => result.attachments.iter().collect(),
        _ => Vec::new(),
    }
}

pub(super) async fn image(
    State(site): Shared,
    Path((run, mut number)): Path<(String, usize)>,
) -> Result<impl IntoResponse> {
    // Require the whole id, since this route needs only the cookie and not the token.
    let mut run =
        site.display.runs.log().find(&run).await.ok().filter(|whole| whole.as_str() == run);
    if let Some((only, wanted)) = site.display.only.as_ref().zip(run.as_ref())
        && only != wanted
        && !site.with_fold(only, |fold| fold.earlier.contains(wanted)).await?
    {
        run = None;
    }
    let missing = || ApiError::not_found("there is no such image");
    let mut reader =
        site.display.runs.log().read(&run.ok_or_else(missing)?, Detail::Resume).await?;
    while let Some(events) = reader.next_batch().await?.filter(|events| !events.is_empty()) {
        let files: Vec<_> = events.iter().flat_map(files_in).collect();
        match files.get(number) {
            Some(Attachment { media_type, data: AttachmentData::Base64(data), .. })
                if is_shown(media_type) =>
            {
                return Ok((
                    [(CONTENT_TYPE, media_type.clone())],
                    STANDARD.decode(&**data).map_err(ApiError::failed)?,
                ));
            }
            Some(_) => break,
            None => number -= files.len(),
        }
    }
    Err(missing())
}
