//! One step of a run, as the tool call that an editor shows.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    Diff, SessionId, SessionNotification, SessionReference, SessionUpdate, ToolCall,
    ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
    ToolKind,
};
use llm_do_host::project::events::{self, ApprovalRequest, ToolResult};
use llm_do_ui_adapter::{describe_failure, subject_of};

/// What is shown of a running tool's output, from its end.
const OUTPUT_BYTES: usize = 8000;
/// How much of a result is shown, from its start.
const RESULT_CHARS: usize = 50_000;

/// What a tool's path may start from: the working folder, and the project's.
pub(crate) type Folders = [PathBuf; 2];

/// Output is shown as Markdown, so it goes in a fence that nothing in it can close.
fn fenced(output: &str) -> ToolCallContent {
    let longest = output.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", output.trim_end()).into()
}

fn kind_of(tool: &str, kind: events::ToolKind) -> ToolKind {
    match (tool, kind) {
        ("read_file" | "list_files" | "load_skill", _) => ToolKind::Read,
        ("write_file" | "edit_file", _) => ToolKind::Edit,
        ("grep" | "glob" | "tool_search", _) | (_, events::ToolKind::FileSearch) => {
            ToolKind::Search
        }
        ("shell" | "shell_output" | "shell_stop", _) => ToolKind::Execute,
        ("web_fetch", _) | (_, events::ToolKind::WebSearch) => ToolKind::Fetch,
        _ => ToolKind::Other,
    }
}

/// The result is text, since JSON can hold no other path.
fn resolve(path: &str, folders: &Folders) -> String {
    let [working, project] = folders.each_ref().map(|folder| folder.join(path));
    let found = if !working.exists() && project.exists() { project } else { working };
    found.to_string_lossy().into_owned()
}

pub(crate) fn describe(
    id: String,
    call: &events::ToolCall,
    kind: events::ToolKind,
    folders: &Folders,
) -> ToolCall {
    let args = &call.args;
    let kind = kind_of(&call.name, kind);
    let title = format!("{} {}", call.name, subject_of(args));
    let mut shown = ToolCall::new(id, title.trim_end()).kind(kind);
    shown.name = Some(call.name.to_string());
    shown.raw_input = Some(args.clone());
    if matches!(kind, ToolKind::Read | ToolKind::Edit | ToolKind::Search)
        && let Some(path) = args["path"].as_str()
    {
        let path = resolve(path, folders);
        let line = args["start_line"].as_u64().and_then(|line| u32::try_from(line).ok());
        shown.locations.push(ToolCallLocation::new(&path).line(line));
        if kind == ToolKind::Edit
            && let Some(new_text) = args["new_text"].as_str().or(args["content"].as_str())
        {
            let old_text = args["old_text"].as_str().map(String::from);
            shown.content.push(Diff::new(path, new_text).old_text(old_text).into());
        }
    }
    shown
}

/// A call that has not finished.
pub(crate) struct OpenCall {
    pub(crate) session: SessionId,
    /// Its content is what stays when the result arrives: a diff or a child session.
    call: ToolCall,
    output: String,
}

impl OpenCall {
    pub(crate) fn new(session: SessionId, call: ToolCall) -> Self {
        Self { session, call, output: String::new() }
    }

    pub(crate) fn announce(&self) -> SessionNotification {
        SessionNotification::new(self.session.clone(), SessionUpdate::ToolCall(self.call.clone()))
    }

    fn update(&self, fields: ToolCallUpdateFields) -> SessionNotification {
        let update = ToolCallUpdate::new(self.call.tool_call_id.clone(), fields);
        SessionNotification::new(self.session.clone(), SessionUpdate::ToolCallUpdate(update))
    }

    fn diff(&mut self) -> Option<&mut Diff> {
        match self.call.content.first_mut()? {
            ToolCallContent::Diff(diff) => Some(diff),
            _ => None,
        }
    }

    pub(crate) fn set_status(&self, status: ToolCallStatus) -> SessionNotification {
        self.update(ToolCallUpdateFields::new().status(status))
    }

    pub(crate) fn add_line(&mut self, line: &str) -> SessionNotification {
        self.output += line;
        self.output.push('\n');
        let excess = self.output.len().saturating_sub(OUTPUT_BYTES);
        self.output.drain(..self.output.ceil_char_boundary(excess));
        self.update(ToolCallUpdateFields::new().content(vec![fenced(&self.output)]))
    }

    pub(crate) fn set_path(&mut self, path: &str) -> SessionNotification {
        if let Some(diff) = self.diff() {
            diff.path = path.into();
        }
        self.update(ToolCallUpdateFields::new().locations(vec![ToolCallLocation::new(path)]))
    }

    pub(crate) fn set_child(&mut self, child: SessionId) -> SessionNotification {
        self.call.content = vec![SessionReference::new(child).into()];
        self.update(ToolCallUpdateFields::new().content(self.call.content.clone()))
    }

    /// Uses the request's edit for the diff. It has the whole file, where the arguments have only a
    /// piece.
    pub(crate) fn take_edit(&mut self, request: &ApprovalRequest) {
        if let Some(edit) = &request.edit
            && let Some(diff) = self.diff()
        {
            diff.old_text.clone_from(&edit.old_text);
            diff.new_text.clone_from(&edit.new_text);
        }
    }

    /// The call as a user who approves it must see it.
    pub(crate) fn to_approve(&self, request: &ApprovalRequest) -> ToolCall {
        let mut call = self.call.clone();
        // A title is cut short, and a description says what is unusual about the call.
        if request.edit.is_some() {
            call.title = format!("{}: {}", request.agent_path.join(" › "), request.description);
        } else {
            call.content.insert(0, fenced(&request.description));
        }
        call.raw_input = Some(request.args.clone());
        call
    }

    pub(crate) fn finish(mut self, result: &ToolResult, has_failed: bool) -> SessionNotification {
        let mut content = std::mem::take(&mut self.call.content);
        // A change that was not made is not shown as one.
        if has_failed {
            content.retain(|lasting| !matches!(lasting, ToolCallContent::Diff(_)));
        }
        // This comes first, since a long result is cut before its end.
        let failed_command = result.failed_command();
        if let Some(failed) = &failed_command {
            content.push(fenced(&describe_failure(failed)));
        }
        content.push(fenced(&format!("{:.RESULT_CHARS$}", result.text())));
        let status = if has_failed || failed_command.is_some() {
            ToolCallStatus::Failed
        } else {
            ToolCallStatus::Completed
        };
        self.update(ToolCallUpdateFields::new().content(content).status(status))
    }
}
