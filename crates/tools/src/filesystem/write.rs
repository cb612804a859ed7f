//! `write_file` and `edit_file`. Neither replaces what the conversation has not seen: an edit needs its
//! text to be there, and a write needs the file to be as it was last read or shown.

use std::{path::Path, sync::Arc};

use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolsetContext, async_trait,
    events::RunSettings,
};
use llm_do_worktree::{FolderLock, MAX_FILE_BYTES};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    change::{Action, Change, plan},
    read::Source,
    replace::replace,
    scope::{Folder, Scope, subject},
    sights::{Sight, Sights},
};
use crate::root::{Inside, cannot};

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
        if scope.is_code {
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
        let args = Args::deserialize(args)?;
        let work = move |folder: Folder| review(&folder, &args.resolve(&folder)?, &args);
        self.scope.with_folder(&RunSettings::default(), work).await
    }

    async fn review_in(&self, args: &Value, run: &ToolsetContext) -> Result<Review, ToolError> {
        let (args, sights) = (Args::deserialize(args)?, Sights::of(run));
        let known = sights.clone();
        let work = move |folder: Folder| {
            let file = args.resolve(&folder)?;
            let (now, _) = args.check_is_seen(&folder, &file, &known)?;
            let shown = args.replaces_all_of_it().then(|| (folder.whole_path(&file), now));
            Ok((review(&folder, &file, &args)?, shown))
        };
        let (review, shown) = self.scope.with_folder(run.settings(), work).await?;
        // An approval is for the diff from this state, however much later it comes.
        if let Some((file, sight)) = shown {
            sights.keep(&file, sight, run).await;
        }
        Ok(review)
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let args: Args = serde_json::from_value(args)?;
        let (approved, run) = (context.target().map(Path::to_owned), context.run());
        let sights = Sights::of(&run);
        let known = sights.clone();
        let work = move |folder: Folder| {
            let file = args.resolve(&folder)?;
            let whole = folder.whole_path(&file);
            if approved.is_some_and(|approved| approved != whole) {
                let path = &args.path;
                return Err(ToolError::new(format!(
                    "`{path}` now leads to another file than was approved"
                )));
            }
            let (report, left) = write(&folder, &file, &args, &known)?;
            Ok((report, left.map(|sight| (whole, sight))))
        };
        let (report, left) = self.scope.with_folder(context.settings(), work).await?;
        if let Some((file, sight)) = left {
            sights.keep(&file, sight, &run).await;
        }
        Ok(ToolOutput::new(report))
    }
}

impl Args {
    fn replaces_all_of_it(&self) -> bool {
        matches!(self.action, Action::Write { .. })
    }

    /// Outside `code`, an agent may write where it may not read.
    fn resolve(&self, folder: &Folder) -> Result<Inside, ToolError> {
        if folder.is_code {
            folder.resolve("change", &self.path)
        } else {
            folder.root.resolve(&self.path)
        }
    }

    /// Returns the file as it is now, and whether the conversation has missed no change of it. If it
    /// has, a write fails.
    fn check_is_seen(
        &self,
        folder: &Folder,
        file: &Inside,
        sights: &Sights,
    ) -> Result<(Sight, bool), ToolError> {
        let now = Source::new(folder, file, &self.path).into_sight();
        let is_seen = sights.last(&folder.whole_path(file)).is_none_or(|last| last.is_still(now));
        if !is_seen && self.replaces_all_of_it() {
            return Err(ToolError::new(format!(
                "`{}` was not written: it has changed since you last saw it, and that change would be lost; \
                 read it again first",
                self.path
            )));
        }
        Ok((now, is_seen))
    }
}

/// Makes the change. Returns its report, and the file as the conversation now knows it.
fn write(
    folder: &Folder,
    file: &Inside,
    args: &Args,
    sights: &Sights,
) -> Result<(String, Option<Sight>), ToolError> {
    let (whole, unwritable) =
        (folder.whole_path(file), |error| cannot("write", &file.name(), &error));
    if args.replaces_all_of_it() {
        folder
            .root
            .make_folder(file.relative().parent().unwrap_or(Path::new("")))
            .map_err(unwritable)?;
    }
    let _lock = FolderLock::for_file(&whole).map_err(unwritable)?;
    let (_, is_seen) = args.check_is_seen(folder, file, sights)?;
    let Change { text, bytes, is_masked, report, .. } =
        plan(folder, file, &args.path, &args.action)?;
    match folder.changing_editor() {
        Some(editor) => editor.write(&whole, &text)?,
        // A running command has the mask mounted on this very file, and would see a new one bare.
        None => replace(&folder.root, file, &bytes, is_masked).map_err(unwritable)?,
    }
    // An edit shows the model nothing of what someone else has changed in the file.
    let left = is_seen.then(|| Source::new(folder, file, &args.path).into_sight());
    if let Some(sight) = left {
        sights.hold(&whole, sight);
    }
    Ok((report, left))
}

fn review(folder: &Folder, file: &Inside, args: &Args) -> Result<Review, ToolError> {
    let (root, edit) = (folder.root.path(), plan(folder, file, &args.path, &args.action)?.edit);
    let description =
        format!("{} {}", if edit.old_text.is_some() { "change" } else { "create" }, file.name());
    let review =
        Review::new(true).stays_in_folder().with_edit(edit).with_target(folder.whole_path(file));
    let subject = subject(file, &args.path);
    let is_too_large =
        folder.root.dir().metadata(file.as_path()).is_ok_and(|it| it.len() > MAX_FILE_BYTES);
    let danger = if is_too_large {
        "is too large for an undo to restore"
    } else if folder.is_code && folder.boundary.protected(root)?.covers(root, file.relative()) {
        "llm-do or git may later run or take settings from"
    } else {
        // Work on code changes many files, so a rule for one would rarely apply again.
        let subject = if folder.is_code { subject.proposing("**") } else { subject };
        return Ok(review.with_subject(subject).with_description(description));
    };
    Ok(review
        .only_by_name()
        .with_subject(subject)
        .with_description(format!("{description}, which {danger}")))
}
