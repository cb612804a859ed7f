//! `read_file`. The file is read as a stream, so memory follows what is returned.

use std::{
    io::{BufReader, Seek},
    path::Path,
    sync::Arc,
};

use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolsetContext, async_trait,
    events::RunSettings,
};
use llm_do_sandbox::boundary::{Access, PLACEHOLDER, holds_a_secret};
use llm_do_worktree::{
    MAX_FILE_BYTES,
    text::{CHUNK_BYTES, Encoding},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    scope::{Folder, Scope, subject},
    sights::{Looking, Sight, Sights},
};
use crate::{
    paging::{Page, Pager},
    results,
    root::Inside,
};

pub(super) struct ReadFile {
    scope: Scope,
    spec: Arc<ToolSpec>,
}

#[derive(Deserialize)]
struct Args {
    path: String,
    start_line: Option<usize>,
    max_lines: Option<usize>,
    #[serde(default)]
    unmasked: bool,
    #[serde(flatten)]
    page: Page,
}

impl ReadFile {
    pub(super) fn new(scope: Scope) -> Self {
        let mut parameters = Page::parameters("path", "The file's path.");
        let mut description =
            "Reads a text file. If the result is truncated, call again with a larger offset.";
        parameters["properties"]["unmasked"] = json!({ "type": "boolean", "default": false, "description": "Ask the user to show the credentials of a file such as .env. Rarely needed." });
        if scope.is_code {
            description = "Reads a text file, or some of its lines. A last line in brackets says how to read on.";
            parameters["properties"]["start_line"] = json!({ "type": "integer", "minimum": 1, "default": 1, "description": "The first line to return." });
            parameters["properties"]["max_lines"] = json!({ "type": "integer", "minimum": 1, "description": "The most lines to return." });
        }
        let spec = ToolSpec::new("read_file", description, parameters)
            .returning(if scope.is_code { results::text() } else { Page::result_schema() })
            .in_folder(&scope.folder)
            .read_only();
        Self { scope, spec: Arc::new(spec) }
    }
}

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        self.review_with(args, &RunSettings::default()).await
    }

    async fn review_in(&self, args: &Value, run: &ToolsetContext) -> Result<Review, ToolError> {
        self.review_with(args, run.settings()).await
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let mut args: Args = serde_json::from_value(args)?;
        args.page = args.page.for_caller_of(&context);
        let approved = context.target().map(Path::to_owned);
        let read = move |folder: Folder| {
            let file = folder.resolve("read", &args.path)?;
            let whole = folder.whole_path(&file);
            let mut source = Source::new(&folder, &file, &args.path);
            source.reveals = approved.as_ref() == Some(&whole);
            let output = if folder.is_code {
                read_lines(&mut source, &args).map(ToolOutput::new)
            } else {
                read_page(&mut source, &args).map(ToolOutput::new)
            };
            Ok((whole, source.sight, output))
        };
        let (file, sight, output) = self.scope.with_folder(context.settings(), read).await?;
        let run = context.run();
        if let Some(sight) = sight {
            Sights::of(&run).keep(&file, sight, &run).await;
        }
        output
    }
}

impl ReadFile {
    async fn review_with(&self, args: &Value, settings: &RunSettings) -> Result<Review, ToolError> {
        let Args { path, unmasked, .. } = Args::deserialize(args)?;
        let review = move |folder: Folder| {
            let file = folder.root.resolve(&path)?;
            let review = Review::new(false).with_subject(subject(&file, &path));
            let what = match folder.policy.access_as(file.relative(), Path::new(&path)) {
                Access::Secret => "which holds a secret",
                Access::Masked(_) if unmasked => "with its credentials",
                Access::Open | Access::Masked(_) | Access::Refused(_) => return Ok(review),
            };
            // The call shows a secret only of the file that is named here, and so was approved.
            let review = review.reveals_secret().with_target(folder.whole_path(&file));
            Ok(review.with_description(format!("send {} to the model, {what}", file.name())))
        };
        self.scope.with_folder(settings, review).await
    }
}

/// The text of one file, as a model may see it.
pub(super) struct Source<'a> {
    folder: &'a Folder,
    file: &'a Inside,
    /// As the model wrote it.
    path: &'a str,
    /// The user has approved that its secrets are shown.
    reveals: bool,
    sight: Option<Sight>,
    is_masked: bool,
}

impl<'a> Source<'a> {
    pub(super) fn new(folder: &'a Folder, file: &'a Inside, path: &'a str) -> Self {
        Self { folder, file, path, reveals: false, sight: None, is_masked: false }
    }

    /// The file as a model would see it now.
    pub(super) fn into_sight(mut self) -> Sight {
        self.look(|_| {}).1
    }

    /// Passes the text to `take` piece by piece. Returns the encoding's name if it had to be guessed.
    fn stream(&mut self, take: impl FnMut(&str)) -> Result<Option<&'static str>, ToolError> {
        let (streamed, sight) = self.look(take);
        self.sight = Some(sight);
        streamed
    }

    fn look(
        &mut self,
        mut take: impl FnMut(&str),
    ) -> (Result<Option<&'static str>, ToolError>, Sight) {
        let Self { folder, file, path, .. } = *self;
        let whole = folder.whole_path(file);
        let mut looking = Looking::at(&whole);
        let unsaved = folder.editor.as_ref().and_then(|editor| editor.read(&whole));
        let unsaved = unsaved.filter(|text| !text.contains('\0'));
        let access = match &unsaved {
            Some(text) => folder.policy.access_to_text(file.relative(), Path::new(path), text),
            None => folder.policy.access_as(file.relative(), Path::new(path)),
        };
        let real = |take: &mut dyn FnMut(&str)| match &unsaved {
            Some(text) => {
                take(text);
                Ok(None)
            }
            None => stream_from_disk(folder, file, path, take),
        };
        let refuse = |why: String| Err(ToolError::new(format!("cannot read `{path}`: {why}")));
        // A masked text stays the same when a credential changes, so such a file goes by its stamp.
        let is_open = matches!(access, Access::Open);
        let streamed = match access {
            Access::Open => real(&mut |text| {
                looking.add(text);
                take(text);
            }),
            Access::Masked(_) | Access::Secret if self.reveals => real(&mut take),
            Access::Masked(masked) => {
                self.is_masked = true;
                take(&masked.text);
                Ok(None)
            }
            Access::Secret => refuse(holds_a_secret(&file.name())),
            Access::Refused(why) => refuse(why.to_string()),
        };
        let sight = looking.finish(is_open && streamed.is_ok());
        (streamed, sight)
    }
}

fn stream_from_disk(
    folder: &Folder,
    inside: &Inside,
    path: &str,
    take: &mut dyn FnMut(&str),
) -> Result<Option<&'static str>, ToolError> {
    let mut is_text = true;
    let mut read = || {
        let file = folder.root.open_file(inside, MAX_FILE_BYTES)?;
        let mut file = BufReader::with_capacity(CHUNK_BYTES, file);
        let encoding = Encoding::of(&mut file)?;
        file.rewind()?;
        let each = |text: &str| {
            take(text);
            is_text = !text.contains('\0');
            is_text
        };
        encoding.stream(file, each).map(|()| encoding.guessed_name())
    };
    let guessed = read().map_err(|error| folder.cannot("read", path, &error))?;
    is_text.then_some(guessed).ok_or_else(|| ToolError::new(format!("`{path}` is not a text file")))
}

fn read_page(source: &mut Source<'_>, args: &Args) -> Result<Value, ToolError> {
    let mut pager = args.page.pager();
    let guessed = source.stream(|text| pager.push(text))?;
    let mut page = pager.into_json();
    if let Some(name) = guessed {
        page["encoding"] = name.into();
    }
    Ok(page)
}

fn read_lines(source: &mut Source<'_>, args: &Args) -> Result<String, ToolError> {
    let first = args.start_line.unwrap_or(1);
    let wanted = first..first.saturating_add(args.max_lines.unwrap_or(usize::MAX));
    let (mut pager, mut line, mut is_mid_line) = (args.page.pager(), 1, false);
    let guessed = source.stream(|text| {
        for piece in text.split_inclusive('\n') {
            if wanted.contains(&line) {
                pager.push(piece);
            }
            is_mid_line = !piece.ends_with('\n');
            line += usize::from(!is_mid_line);
        }
    })?;
    let total = line - usize::from(!is_mid_line);
    if first > total.max(1) {
        return Err(ToolError::new(format!("`{}` ends at line {total}", args.path)));
    }
    // Code would take a note for a part of the file.
    if args.page.is_for_code() {
        return Ok(pager.content);
    }
    let (mut text, place) = with_place(pager, first, total);
    let masking = source.is_masked.then(|| {
        format!("credentials are replaced by `{PLACEHOLDER}` or by zeros, and an edit of other lines keeps them")
    });
    let notes: Vec<_> = place
        .into_iter()
        .chain(guessed.map(|name| format!("decoded as {name}")))
        .chain(masking)
        .collect();
    if !notes.is_empty() {
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text.push_str(&format!("{gap}[{}]", notes.join("; ")));
    }
    Ok(text)
}

/// Returns the page and, unless it is the whole file, a note on its position and how to read more.
fn with_place(pager: Pager, first: usize, total: usize) -> (String, Option<String>) {
    let (is_cut, Pager { mut content, offset, chars_read, .. }) = (pager.is_truncated(), pager);
    match content.rfind('\n') {
        Some(end) if is_cut && offset == 0 => content.truncate(end + 1),
        _ if is_cut => {
            let next = offset + chars_read;
            return (
                content,
                Some(format!("cut; read on with start_line={first} and offset={next}")),
            );
        }
        _ => {}
    }
    let last = first + content.lines().count().max(1) - 1;
    let place = match last < total {
        _ if total == 0 => Some("the file is empty".into()),
        _ if offset > 0 => Some(format!("the file has {total} lines")),
        true => {
            Some(format!("lines {first}-{last} of {total}; read on with start_line={}", last + 1))
        }
        false => (first > 1).then(|| format!("lines {first}-{last} of {total}")),
    };
    (content, place)
}
