//! `write_file` and `edit_file`: each works out a file's new content, which is then shown or stored.

use std::sync::{Arc, Mutex, PoisonError};

use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait,
    events::{RunSettings, TextEdit},
    support::DeniedPaths,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Folder, MAX_FILE_BYTES, Scope, nearest, replace::replace, subject};
use crate::{
    root::{Inside, cannot},
    text::{self, Encoding},
};

/// Held from reading a file until it is replaced, so that concurrent edits do not overwrite each
/// other.
static WRITING: Mutex<()> = Mutex::new(());

const MAX_NAMED_LINES: usize = 10;

pub(super) struct ChangeFile {
    scope: Scope,
    spec: Arc<ToolSpec>,
}

#[derive(Deserialize)]
struct Args {
    path: String,
    #[serde(flatten)]
    action: Action,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Action {
    Write { content: String },
    Edit(Edit),
}

#[derive(Deserialize)]
struct Edit {
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
}

struct Change {
    edit: TextEdit,
    bytes: Vec<u8>,
    /// What the model is told afterwards.
    report: String,
}

impl ChangeFile {
    pub(super) fn write_file(scope: Scope) -> Self {
        let description =
            "Writes a text file, replacing any that is there. Missing folders are made.";
        Self::new(
            scope,
            "write_file",
            description,
            parameters(&[("content", "The whole new content.")]),
        )
    }

    pub(super) fn edit_file(scope: Scope) -> Self {
        let mut parameters = parameters(&[
            ("old_text", "The exact text to replace. It must occur once."),
            ("new_text", "What to put in its place."),
        ]);
        if scope.is_code() {
            parameters["properties"]["replace_all"] = json!({ "type": "boolean", "default": false, "description": "Replace it wherever it occurs." });
        }
        Self::new(scope, "edit_file", "Replaces one piece of text in a file.", parameters)
    }

    fn new(scope: Scope, name: &str, description: &str, parameters: Value) -> Self {
        let spec = ToolSpec::new(name, description, parameters)
            .in_folder(&scope.folder)
            .ordered()
            .needs_approval();
        Self { scope, spec: Arc::new(spec) }
    }
}

fn parameters(fields: &[(&str, &str)]) -> Value {
    let fields = || [("path", "The file's path.")].iter().chain(fields);
    let properties = fields().map(|(name, description)| {
        (*name, json!({ "type": "string", "description": description }))
    });
    json!({
        "type": "object",
        "properties": properties.collect::<Value>(),
        "required": fields().map(|(name, _)| *name).collect::<Value>(),
        "additionalProperties": false,
    })
}

#[async_trait]
impl Tool for ChangeFile {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        self.review_under(args, &RunSettings::default()).await
    }

    async fn review_under(
        &self,
        args: &Value,
        settings: &RunSettings,
    ) -> Result<Review, ToolError> {
        let args = Args::deserialize(args)?;
        self.scope.with_folder(&settings.deny, move |folder| review(&folder, &args)).await
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (args, approved): (Args, _) =
            (serde_json::from_value(args)?, context.target().map(ToOwned::to_owned));
        let write = move |folder: Folder| {
            let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
            let (file, Change { bytes, report, edit }) = plan(&folder, &args)?;
            if approved.is_some_and(|approved| approved != folder.whole_path(&file)) {
                return Err(ToolError::new(format!(
                    "`{}` now leads to another file than was approved",
                    args.path
                )));
            }
            let unwritable = |error| cannot("write", &file.name(), &error);
            match folder.changing_editor() {
                Some(editor) => {
                    folder
                        .root
                        .make_folder(file.relative().parent().unwrap_or(file.relative()))
                        .map_err(unwritable)?;
                    editor.write(&folder.whole_path(&file), &edit.new_text)?;
                }
                None => replace(&folder.root, &file, &bytes).map_err(unwritable)?,
            }
            Ok(ToolOutput::new(report))
        };
        self.scope.with_folder(&context.settings().deny, write).await
    }
}

fn review(folder: &Folder, args: &Args) -> Result<Review, ToolError> {
    let (root, (file, Change { edit, .. })) = (folder.root.path(), plan(folder, args)?);
    let description =
        format!("{} {}", if edit.old_text.is_some() { "change" } else { "create" }, file.name());
    let review = Review::new(true).with_edit(edit).with_target(root.join(file.relative()));
    let subject = subject(&file, &args.path);
    Ok(match &folder.boundary {
        Some(boundary) if boundary.protected(root)?.covers(root, file.relative()) => {
            let description =
                format!("{description}, which llm-do or git may later run or take settings from");
            review.only_by_name().with_subject(subject).with_description(description)
        }
        // Propose a rule for all files. Work on code changes many, so a rule for one would rarely
        // apply again.
        Some(_) => review.with_subject(subject.proposing("**")).with_description(description),
        None => review.with_subject(subject).with_description(description),
    })
}

fn plan(folder: &Folder, Args { path, action }: &Args) -> Result<(Inside, Change), ToolError> {
    let file = folder.resolve("change", path)?;
    // The runtime applies a tool's own deny rules. In `code`, those for the other writing tool
    // apply too.
    let other = if matches!(action, Action::Edit(_)) { "write_file" } else { "edit_file" };
    let exists = || folder.root.dir().exists(file.as_path());
    if folder.boundary.is_some()
        && let Some(rule) = DeniedPaths::new(&folder.deny, &[other]).covering(file.relative())
        && exists()
    {
        return Err(ToolError::new(format!(
            "cannot change `{path}`: it is denied by the rule `{rule}`"
        )));
    }
    let change = match action {
        Action::Write { content } => plan_write(folder, &file, path, content)?,
        Action::Edit(edit) => plan_edit(folder, &file, path, edit)?,
    };
    Ok((file, change))
}

fn read_text(
    folder: &Folder,
    file: &Inside,
    path: &str,
) -> Result<(Vec<u8>, String, Encoding), ToolError> {
    if let Some(text) =
        folder.changing_editor().and_then(|editor| editor.read(&folder.whole_path(file)))
    {
        return Ok((text.clone().into(), text, Encoding::UTF_8));
    }
    let bytes = folder
        .root
        .read(file, MAX_FILE_BYTES)
        .map_err(|error| folder.cannot("read", path, &error))?;
    let (text, encoding) = text::decode(&bytes)
        .ok_or_else(|| ToolError::new(format!("`{path}` is not a text file")))?;
    Ok((bytes, text, encoding))
}

/// `piece` with the line endings of `text`. Models write line feeds whatever the file has.
fn in_style_of(text: &str, piece: &str) -> String {
    let is_crlf =
        text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    if is_crlf { piece.replace("\r\n", "\n").replace('\n', "\r\n") } else { piece.to_owned() }
}

fn plan_write(
    folder: &Folder,
    file: &Inside,
    path: &str,
    content: &str,
) -> Result<Change, ToolError> {
    let (old_text, encoding) = match folder.root.dir().metadata(file.as_path()) {
        Ok(metadata) if metadata.is_file() => match read_text(folder, file, path) {
            Ok((_, text, encoding)) => (Some(text), encoding),
            Err(why) => (Some(format!("({why})\n")), Encoding::UTF_8),
        },
        Err(_) if !path.ends_with('/') => (None, Encoding::UTF_8),
        _ => {
            return Err(ToolError::new(format!("cannot write `{path}`: it is not a regular file")));
        }
    };
    let mut report = format!("Wrote {} characters to {path}", content.chars().count());
    let content =
        if encoding.has_mark() { content.trim_start_matches('\u{feff}') } else { content };
    let content = in_style_of(old_text.as_deref().unwrap_or_default(), content);
    let bytes = encoding.encode(&content).unwrap_or_else(|| {
        report.push_str(", as UTF-8, since the encoding that it had lacks some of them");
        content.clone().into()
    });
    Ok(Change { bytes, edit: TextEdit::new(old_text, content), report })
}

fn plan_edit(folder: &Folder, file: &Inside, path: &str, edit: &Edit) -> Result<Change, ToolError> {
    let (bytes, text, encoding) = read_text(folder, file, path)?;
    let refuse = |why: &str| ToolError::new(format!("cannot edit `{path}`: {why}"));
    if encoding.encode(&text) != Some(bytes) {
        return Err(refuse("it has bytes that are not text, which an edit would destroy"));
    }
    let (old, new) = (in_style_of(&text, &edit.old_text), in_style_of(&text, &edit.new_text));
    let count = match (text.find(&old), text.rfind(&old)) {
        _ if old.is_empty() => return Err(refuse("`old_text` is empty")),
        (None, _) => {
            let may_be_read = folder.why_hidden(file, path).is_none();
            let advice = may_be_read.then(|| nearest::passage(&text, &old)).flatten();
            let advice = advice.unwrap_or_else(|| "read the file and copy the text exactly".into());
            return Err(refuse(&format!("`old_text` is not in it; {advice}")));
        }
        (first, last) if first != last && !edit.replace_all => {
            let other_way = if folder.boundary.is_some() { ", or pass `replace_all`" } else { "" };
            let places = places(&text, &old);
            return Err(refuse(&format!(
                "`old_text` occurs more than once: {places}; include more of the text around it{other_way}"
            )));
        }
        _ => text.matches(&old).count(),
    };
    if count.saturating_mul(new.len()) as u64 > MAX_FILE_BYTES {
        return Err(refuse(&text::too_large(MAX_FILE_BYTES).to_string()));
    }
    let edited = text.replace(&old, &new);
    let bytes = encoding
        .encode(&edited)
        .ok_or_else(|| refuse("its encoding lacks a character of `new_text`"))?;
    let report = if count == 1 {
        format!("Edited {path}")
    } else {
        format!("Edited {path} in {count} places")
    };
    Ok(Change { bytes, edit: TextEdit::new(Some(text), edited), report })
}

/// Such as `3 times, at lines 4, 9, 12`.
fn places(text: &str, piece: &str) -> String {
    let starts = text.match_indices(piece).take(MAX_NAMED_LINES);
    let lines: Vec<_> =
        starts.map(|(at, _)| (text[..at].matches('\n').count() + 1).to_string()).collect();
    match text.matches(piece).count() {
        1 => format!("it overlaps itself at line {}", lines.concat()),
        count @ ..=MAX_NAMED_LINES => format!("{count} times, at lines {}", lines.join(", ")),
        count => format!("{count} times, first at lines {}", lines.join(", ")),
    }
}
