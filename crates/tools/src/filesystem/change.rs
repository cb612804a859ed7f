//! Works out a file's new content for `write_file` and `edit_file`.

use std::path::Path;

use llm_do_runtime::{ToolError, events::TextEdit, rules::DeniedPaths};
use llm_do_sandbox::boundary::{Access, Masked, PLACEHOLDER, holds_a_secret};
use llm_do_worktree::{
    MAX_FILE_BYTES,
    text::{self, Encoding},
};
use serde::Deserialize;

use super::{nearest, scope::Folder};
use crate::root::Inside;

const MAX_NAMED_LINES: usize = 10;

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Action {
    Write { content: String },
    Edit(Edit),
}

#[derive(Deserialize)]
pub(super) struct Edit {
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
}

pub(super) struct Change {
    /// The change as a model may see it.
    pub(super) edit: TextEdit,
    /// The file's real new text, and its bytes.
    pub(super) text: String,
    pub(super) bytes: Vec<u8>,
    pub(super) is_masked: bool,
    /// What the model is told afterwards.
    pub(super) report: String,
}

/// A file's text as it is now.
struct Present {
    /// What a model may see of it. A change is made to this, so that its result tells nothing of a
    /// credential.
    shown: String,
    masked: Option<Masked>,
    encoding: Encoding,
    /// Encoding the text gives the file's bytes again.
    is_lossless: bool,
}

impl Present {
    fn of(folder: &Folder, file: &Inside, path: &str) -> Result<Self, ToolError> {
        let unsaved =
            folder.changing_editor().and_then(|editor| editor.read(&folder.whole_path(file)));
        let (text, encoding, is_lossless) = match unsaved {
            Some(text) => (text, Encoding::UTF_8, true),
            None => {
                let read = folder.root.read(file, MAX_FILE_BYTES);
                let bytes = read.map_err(|error| folder.cannot("read", path, &error))?;
                let (text, encoding) = text::decode(&bytes)
                    .ok_or_else(|| ToolError::new(format!("`{path}` is not a text file")))?;
                let is_lossless = encoding.encode(&text) == Some(bytes);
                (text, encoding, is_lossless)
            }
        };
        let refuse = |why: String| Err(ToolError::new(format!("cannot read `{path}`: {why}")));
        let (shown, masked) =
            match folder.policy.access_to_text(file.relative(), Path::new(path), &text) {
                Access::Open => (text, None),
                Access::Masked(masked) => (masked.text.clone(), Some(masked)),
                Access::Secret => return refuse(holds_a_secret(&file.name())),
                Access::Refused(why) => return refuse(why.to_string()),
            };
        Ok(Self { shown, masked, encoding, is_lossless })
    }

    /// The real text for `new`, which is what the model is to see from now on.
    fn unmask(&self, new: &str, path: &str) -> Result<String, ToolError> {
        // A command's output may have had the placeholder where an ordinary file has a credential.
        let adds_placeholder = !self.shown.is_empty()
            && !self.shown.contains(PLACEHOLDER)
            && new.contains(PLACEHOLDER);
        let real = match &self.masked {
            Some(masked) => masked.restore(new),
            None => (!adds_placeholder).then(|| new.into()),
        };
        real.ok_or_else(|| {
            ToolError::new(format!(
                "cannot change `{path}` in this way: `{PLACEHOLDER}` stands for a credential that is hidden from you; \
                 leave each line that has it exactly as it is, or replace the whole line"
            ))
        })
    }
}

pub(super) fn plan(
    folder: &Folder,
    file: &Inside,
    path: &str,
    action: &Action,
) -> Result<Change, ToolError> {
    // The runtime applies a tool's own deny rules. In `code`, those for the other writing tool
    // apply too.
    let other = if matches!(action, Action::Edit(_)) { "write_file" } else { "edit_file" };
    let exists = || folder.root.dir().exists(file.as_path());
    if folder.is_code
        && let Some(rule) =
            DeniedPaths::new(&folder.settings.deny, &[other]).covering(file.relative())
        && exists()
    {
        return Err(ToolError::new(format!(
            "cannot change `{path}`: it is denied by the rule `{rule}`"
        )));
    }
    match action {
        Action::Write { content } => plan_write(folder, file, path, content),
        Action::Edit(edit) => plan_edit(folder, file, path, edit),
    }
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
    let without_text =
        |shown| Present { shown, masked: None, encoding: Encoding::UTF_8, is_lossless: false };
    let (present, exists) = match folder.root.dir().metadata(file.as_path()) {
        Ok(metadata) if metadata.is_file() => match Present::of(folder, file, path) {
            Ok(present) => (present, true),
            Err(why) if why.is_out_of_resources() => return Err(why),
            Err(why) => (without_text(format!("({why})\n")), true),
        },
        Err(_) if !path.ends_with('/') => (without_text(String::new()), false),
        _ => {
            return Err(ToolError::new(format!("cannot write `{path}`: it is not a regular file")));
        }
    };
    let mut report = format!("Wrote {} characters to {path}", content.chars().count());
    let content =
        if present.encoding.has_mark() { content.trim_start_matches('\u{feff}') } else { content };
    let content = in_style_of(&present.shown, content);
    let text = present.unmask(&content, path)?;
    let bytes = present.encoding.encode(&text).unwrap_or_else(|| {
        report.push_str(", as UTF-8, since the encoding that it had lacks some of them");
        text.clone().into()
    });
    Ok(Change {
        edit: TextEdit::new(exists.then_some(present.shown), content),
        text,
        bytes,
        is_masked: present.masked.is_some(),
        report,
    })
}

fn plan_edit(folder: &Folder, file: &Inside, path: &str, edit: &Edit) -> Result<Change, ToolError> {
    let present = Present::of(folder, file, path)?;
    let text = &present.shown;
    let refuse = |why: &str| ToolError::new(format!("cannot edit `{path}`: {why}"));
    if !present.is_lossless {
        return Err(refuse("it has bytes that are not text, which an edit would destroy"));
    }
    let (old, new) = (in_style_of(text, &edit.old_text), in_style_of(text, &edit.new_text));
    let count = match (text.find(&old), text.rfind(&old)) {
        _ if old.is_empty() => return Err(refuse("`old_text` is empty")),
        (None, _) => {
            let advice = nearest::passage(text, &old);
            let advice = advice.unwrap_or_else(|| "read the file and copy the text exactly".into());
            return Err(refuse(&format!("`old_text` is not in it; {advice}")));
        }
        (first, last) if first != last && !edit.replace_all => {
            let other_way = if folder.is_code { ", or pass `replace_all`" } else { "" };
            let places = places(text, &old);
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
    let real = present.unmask(&edited, path)?;
    let bytes = present
        .encoding
        .encode(&real)
        .ok_or_else(|| refuse("its encoding lacks a character of `new_text`"))?;
    let report = if count == 1 {
        format!("Edited {path}")
    } else {
        format!("Edited {path} in {count} places")
    };
    Ok(Change {
        edit: TextEdit::new(Some(present.shown), edited),
        text: real,
        bytes,
        is_masked: present.masked.is_some(),
        report,
    })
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
