use std::{
    io::{self, Write},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use cap_tempfile::TempFile;
use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, events::TextEdit,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{TextFile, read_text, subject};
use crate::{
    blocking::blocking,
    root::{Inside, Root, cannot},
};

/// Held from reading a file to replacing it, so that edits by concurrent agents all land.
static WRITING: Mutex<()> = Mutex::new(());

/// `write_file` and `edit_file`: each works out a file's new content, which is then shown or stored.
pub(super) struct ChangeFile {
    root: Arc<Path>,
    spec: Arc<ToolSpec>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Args {
    Write { path: String, content: String },
    Edit { path: String, old_text: String, new_text: String },
}

struct Change {
    file: Inside,
    edit: TextEdit,
    bytes: Vec<u8>,
    /// What the model is told afterwards.
    report: String,
}

impl ChangeFile {
    pub(super) fn write_file(root: Arc<Path>) -> Self {
        let description =
            "Writes a text file, replacing any that is there. Missing folders are made.";
        Self::new(root, "write_file", description, &[("content", "The whole new content.")])
    }

    pub(super) fn edit_file(root: Arc<Path>) -> Self {
        let fields = [
            ("old_text", "The exact text to replace. It must occur once."),
            ("new_text", "What to put in its place."),
        ];
        Self::new(root, "edit_file", "Replaces one piece of text in a file.", &fields)
    }

    fn new(root: Arc<Path>, name: &str, description: &str, fields: &[(&str, &str)]) -> Self {
        let fields = || [("path", "The file's path.")].iter().chain(fields);
        let properties = fields().map(|(name, description)| {
            (*name, json!({ "type": "string", "description": description }))
        });
        let parameters = json!({
            "type": "object",
            "properties": properties.collect::<Value>(),
            "required": fields().map(|(name, _)| *name).collect::<Value>(),
            "additionalProperties": false,
        });
        Self {
            root,
            spec: Arc::new(ToolSpec::new(name, description, parameters).ordered().needs_approval()),
        }
    }
}

#[async_trait]
impl Tool for ChangeFile {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let as_written = args["path"].as_str().unwrap_or_default();
        let (args, root) = (Args::deserialize(args)?, self.root.clone());
        let Change { file, edit, .. } = blocking(move || plan(&Root::open(&root)?, args)).await?;
        let verb = if edit.old_text.is_some() { "change" } else { "create" };
        Ok(Review::new(true)
            .with_description(format!("{verb} {}", file.name()))
            .with_edit(edit)
            .with_subject(subject(&file, as_written)))
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let (args, root) = (serde_json::from_value(args)?, self.root.clone());
        blocking(move || {
            let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
            let root = Root::open(&root)?;
            let Change { file, bytes, report, .. } = plan(&root, args)?;
            replace(&root, &file, &bytes).map_err(|error| cannot("write", &file.name(), &error))?;
            Ok(ToolOutput::new(report))
        })
        .await
    }
}

fn plan(root: &Root, args: Args) -> Result<Change, ToolError> {
    match args {
        Args::Write { path, content } => {
            let file = root.resolve(&path)?;
            let old_text = match root.dir().metadata(file.as_path()) {
                Ok(metadata) if metadata.is_file() => Some(
                    read_text(root, &file, &path)
                        .map_or_else(|why| format!("({why})\n"), |old| old.text),
                ),
                Err(_) if !path.ends_with('/') => None,
                _ => {
                    return Err(ToolError::new(format!(
                        "cannot write `{path}`: it is not a regular file"
                    )));
                }
            };
            let report = format!("Wrote {} characters to {path}", content.chars().count());
            Ok(Change {
                file,
                bytes: content.clone().into(),
                edit: TextEdit::new(old_text, content),
                report,
            })
        }
        Args::Edit { path, old_text, new_text } => {
            let file = root.resolve(&path)?;
            let TextFile { bytes, text, encoding } = read_text(root, &file, &path)?;
            let refuse = |why: &str| ToolError::new(format!("cannot edit `{path}`: {why}"));
            if encoding.encode(&text) != Some(bytes) {
                return Err(refuse("it has bytes that are not text, which an edit would destroy"));
            }
            let edited = replace_once(&text, &old_text, &new_text).map_err(refuse)?;
            let bytes = encoding
                .encode(&edited)
                .ok_or_else(|| refuse("its encoding lacks a character of `new_text`"))?;
            Ok(Change {
                file,
                bytes,
                edit: TextEdit::new(Some(text), edited),
                report: format!("Edited {path}"),
            })
        }
    }
}

fn replace_once(text: &str, old: &str, new: &str) -> Result<String, &'static str> {
    if old.is_empty() {
        return Err("`old_text` is empty");
    }
    // Models write line feeds whatever the file has.
    let all_crlf =
        text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    let in_style = |piece: &str| {
        if all_crlf { piece.replace("\r\n", "\n").replace('\n', "\r\n") } else { piece.to_owned() }
    };
    let (old, new) = (in_style(old), in_style(new));
    match (text.find(&old), text.rfind(&old)) {
        (None, _) => Err("`old_text` is not in it; read the file and copy the text exactly"),
        (first, last) if first != last => {
            Err("`old_text` occurs more than once; include more of the text around it")
        }
        _ => Ok(text.replacen(&old, &new, 1)),
    }
}

/// Writes beside the file and renames, so that a kill leaves the old content or the new, never half.
fn replace(root: &Root, file: &Inside, bytes: &[u8]) -> io::Result<()> {
    let name = file.as_path().file_name().ok_or(io::ErrorKind::IsADirectory)?;
    let parent = file
        .as_path()
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    root.dir().create_dir_all(parent)?;
    let folder = root.dir().open_dir(parent)?;
    let mut temporary = TempFile::new(&folder)?;
    if let Ok(old) = folder.metadata(name) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(bytes)?;
    temporary.replace(name)
}
