//! A request for approval, as a form for the client's user.

use llm_do_host::project::{events::ApprovalRequest, runtime::Decision};
use serde_json::{Value, json};

const MAX_SHOWN_CHARS: usize = 20_000;

/// The parameters of `elicitation/create`.
pub(crate) fn form(request: &ApprovalRequest) -> Value {
    let asker = request.agent_path.join(" > ");
    if let Some(form) = &request.form {
        let mut schema = form.schema.clone();
        schema["properties"] = schema["properties"].as_object().cloned().unwrap_or_default().into();
        return json!({ "mode": "form", "message": format!("{} asks, for {asker}: {}", request.tool, request.description), "requestedSchema": schema });
    }
    let mut message = format!("{asker} asks to use {}:\n{}", request.tool, request.description);
    if request.edit.is_some() {
        let change = serde_json::to_string_pretty(&request.args).unwrap_or_default();
        let rest = change
            .chars()
            .count()
            .checked_sub(MAX_SHOWN_CHARS)
            .map(|more| format!("\n… and {more} more characters"));
        message += &format!("\n\n{change:.MAX_SHOWN_CHARS$}{}", rest.unwrap_or_default());
    }
    // Require a ticked box, since some clients accept a form with no fields without asking anyone.
    let mut fields = json!({ "approve": { "type": "boolean", "title": "Approve" } });
    if let Some(rule) = &request.rule {
        fields["always"] = json!({ "type": "boolean", "title": format!("Allow {rule} for the rest of this call"), "default": false });
    }
    json!({ "mode": "form", "message": message, "requestedSchema": { "type": "object", "properties": fields, "required": ["approve"] } })
}

/// Anything but a clear yes or no leaves the call for `llm-do runs approve`.
pub(crate) fn decision(request: &ApprovalRequest, answer: &Value) -> Decision {
    let content = &answer["content"];
    match (answer["action"].as_str(), content["approve"].as_bool()) {
        (Some("accept"), _) if request.form.is_some() => {
            Decision::Fill(content.as_object().cloned().unwrap_or_default())
        }
        (Some("accept"), Some(true)) if content["always"] == true => Decision::ApproveForRun,
        (Some("accept"), Some(true)) => Decision::Approve,
        (Some("accept"), Some(false)) | (Some("decline"), _) => Decision::Deny(None),
        _ => Decision::Unavailable,
    }
}
