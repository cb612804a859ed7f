//! `read_file`. The file is read as a stream, so memory follows what is returned.

use std::{
    io::{BufReader, Seek},
    sync::Arc,
};

use llm_do_runtime::{Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Folder, MAX_FILE_BYTES, Scope};
use crate::{
    paging::{Page, Pager},
    text::{CHUNK_BYTES, Encoding},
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
    #[serde(flatten)]
    page: Page,
}

impl ReadFile {
    pub(super) fn new(scope: Scope) -> Self {
        let mut parameters = Page::parameters("path", "The file's path.");
        let mut description =
            "Reads a text file. If the result is truncated, call again with a larger offset.";
        if scope.is_code() {
            description = "Reads a text file, or some of its lines. A last line in brackets says how to read on.";
            parameters["properties"]["start_line"] = json!({ "type": "integer", "minimum": 1, "default": 1, "description": "The first line to return." });
            parameters["properties"]["max_lines"] = json!({ "type": "integer", "minimum": 1, "description": "The most lines to return." });
        }
        let spec = ToolSpec::new("read_file", description, parameters)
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
        self.scope.review_reading(args).await
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let args: Args = serde_json::from_value(args)?;
        let read = move |folder: Folder| match folder.boundary {
            Some(_) => read_lines(&folder, &args).map(ToolOutput::new),
            None => read_page(&folder, &args).map(ToolOutput::new),
        };
        self.scope.with_folder(&context.settings().deny, read).await
    }
}

/// Passes the file's text to `take` piece by piece. Returns the encoding's name if it had to be
/// guessed.
fn stream(
    folder: &Folder,
    path: &str,
    mut take: impl FnMut(&str),
) -> Result<Option<&'static str>, ToolError> {
    let (inside, mut is_text) = (folder.resolve("read", path)?, true);
    if let Some(text) = folder
        .editor
        .as_ref()
        .and_then(|editor| editor.read(&folder.whole_path(&inside)))
        .filter(|text| !text.contains('\0'))
    {
        take(&text);
        return Ok(None);
    }
    let mut read = || {
        let file = folder.root.open_file(&inside, MAX_FILE_BYTES)?;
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

fn read_page(folder: &Folder, args: &Args) -> Result<Value, ToolError> {
    let mut pager = args.page.pager();
    let guessed = stream(folder, &args.path, |text| pager.push(text))?;
    let mut page = pager.into_json();
    if let Some(name) = guessed {
        page["encoding"] = name.into();
    }
    Ok(page)
}

fn read_lines(folder: &Folder, args: &Args) -> Result<String, ToolError> {
    let first = args.start_line.unwrap_or(1);
    let wanted = first..first.saturating_add(args.max_lines.unwrap_or(usize::MAX));
    let (mut pager, mut line, mut is_mid_line) = (args.page.pager(), 1, false);
    let guessed = stream(folder, &args.path, |text| {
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
    let (mut text, place) = with_place(pager, first, total);
    let notes: Vec<_> =
        place.into_iter().chain(guessed.map(|name| format!("decoded as {name}"))).collect();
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
