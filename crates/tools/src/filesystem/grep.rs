//! `grep`: searches the content of files, on every core, with ripgrep's own libraries.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkState;
use llm_do_runtime::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec, rules::DeniedPaths};
use llm_do_sandbox::{
    boundary::{Access, left_out_note},
    shortage,
};
use llm_do_worktree::MAX_FILE_BYTES;
use serde::Deserialize;
use serde_json::json;

use crate::{results, walk_errors};

use super::{
    glob::NameFilter,
    scope::{Folder, MAX_RESULT_BYTES, MAX_RESULTS_FOR_CODE, Scope, on_one_line},
    walking,
};

const DEFAULT_RESULTS: usize = 100;
const MAX_RESULTS: usize = 2000;
const MAX_LINE_BYTES: usize = 300;
const MAX_BYTES_FOR_CODE: usize = 32 << 20;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Args {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: bool,
    literal: bool,
    context: usize,
    files_only: bool,
    max_results: Option<usize>,
    #[serde(skip)]
    is_for_code: bool,
}

pub(super) fn tool(scope: Scope) -> Arc<dyn Tool> {
    let parameters = json!({
        "type": "object",
        "properties": {
            "pattern": { "type": "string", "description": "A regular expression, as ripgrep takes it." },
            "path": { "type": "string", "default": ".", "description": "The file or folder to search. An ignored one is searched if you name it." },
            "glob": { "type": "string", "description": "Search only files like this, such as `*.py`." },
            "ignore_case": { "type": "boolean", "default": false },
            "literal": { "type": "boolean", "default": false, "description": "Take the pattern as plain text." },
            "context": { "type": "integer", "minimum": 0, "maximum": 50, "default": 0, "description": "Lines to show around each match." },
            "files_only": { "type": "boolean", "default": false, "description": "Return only the paths of the files that match." },
            "max_results": { "type": "integer", "minimum": 1, "default": DEFAULT_RESULTS, "description": "The most matches to return." },
        },
        "required": ["pattern"],
        "additionalProperties": false,
    });
    let description = "Searches the content of files, and returns `path:line:text` for each match. Ignored and binary files are left out.";
    let spec = ToolSpec::new("grep", description, parameters);
    walking::tool(
        scope,
        spec.returning(results::list_of(results::text())),
        |folder, args: &Args, context| {
            search(
                folder,
                &Args { is_for_code: !context.is_for_a_model(), ..args.clone() },
                context,
            )
        },
    )
}

/// A line that matches, or one around it.
struct Line {
    number: u64,
    is_match: bool,
    text: String,
}

/// Collects the matching lines of one file. After `room` matches, it only counts them.
struct FileSink<'a> {
    matcher: &'a RegexMatcher,
    room: usize,
    max_lines: usize,
    /// Code gets each line as it is.
    is_for_code: bool,
    lines: Vec<Line>,
    matches: usize,
}

impl FileSink<'_> {
    fn add(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) {
        if self.matches > self.room || self.lines.len() > self.max_lines {
            return;
        }
        let number = number.unwrap_or(0);
        if self.is_for_code {
            let text = String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).into();
            return self.lines.push(Line { number, is_match, text });
        }
        let bytes = bytes.trim_ascii_end();
        // Of a very long line, such as minified code, the part that matches is shown.
        let found =
            (bytes.len() > MAX_LINE_BYTES).then(|| self.matcher.find(bytes).ok()?).flatten();
        let start = found.map_or(0, |found| found.start().saturating_sub(MAX_LINE_BYTES / 3));
        let end = bytes.len().min(start + MAX_LINE_BYTES);
        let [before, after] =
            [start > 0, end < bytes.len()].map(|is_cut| if is_cut { "…" } else { "" });
        let text = format!("{before}{}{after}", String::from_utf8_lossy(&bytes[start..end]));
        self.lines.push(Line { number, is_match, text });
    }
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        self.add(found.line_number(), found.bytes(), true);
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> io::Result<bool> {
        self.add(around.line_number(), around.bytes(), false);
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.matches = 0;
        Ok(false)
    }
}

/// The results so far. It keeps the files that come first by path, so the result does not depend on
/// which thread was quicker.
#[derive(Default)]
struct Found {
    first: BTreeMap<PathBuf, (usize, Vec<Line>)>,
    kept: usize,
    matches: usize,
    files: usize,
    unreadable: usize,
    /// Set if llm-do lacked the resources to read one.
    shortage: Option<ToolError>,
    /// The files that were not searched, because they are secret.
    secret: Vec<String>,
}

impl Found {
    fn add_unreadable(&mut self, checked: Result<(), ToolError>) {
        self.unreadable += 1;
        self.shortage = self.shortage.take().or(checked.err());
    }

    fn add(&mut self, path: &Path, FileSink { lines, matches, .. }: FileSink<'_>, args: &Args) {
        let results = if args.files_only { 1 } else { matches };
        self.matches += matches;
        self.files += 1;
        self.kept += results;
        self.first.insert(path.to_owned(), (results, lines));
        while let Some(last) = self.first.last_entry()
            && self.kept - last.get().0 >= args.limit()
        {
            self.kept -= last.remove().0;
        }
    }

    /// The lines that fit in `bytes`, and how many results they are.
    fn lines(&self, args: &Args, bytes: usize) -> (String, usize) {
        let (mut text, mut shown) = (String::new(), 0);
        'files: for (path, (_, lines)) in &self.first {
            let (path, mut previous) = (on_one_line(path), None);
            if args.files_only && text.len() < bytes {
                text.push_str(&format!("{path}\n"));
                shown += 1;
            }
            for line in lines {
                if text.len() >= bytes || (line.is_match && shown == args.limit()) {
                    break 'files;
                }
                let is_apart =
                    previous.replace(line.number).is_none_or(|previous| previous + 1 < line.number);
                let gap =
                    if args.context > 0 && is_apart && !text.is_empty() { "--\n" } else { "" };
                let sign = if line.is_match { ':' } else { '-' };
                text.push_str(&format!("{gap}{path}{sign}{}{sign}{}\n", line.number, line.text));
                shown += usize::from(line.is_match);
            }
        }
        (text, shown)
    }

    /// Code would not notice a note, so it gets all that it has asked for, or an error.
    fn to_list(&self, args: &Args) -> Result<Vec<String>, ToolError> {
        let (text, shown) = self.lines(args, MAX_BYTES_FOR_CODE);
        let total = if args.files_only { self.files } else { self.matches };
        if shown < total.min(args.max_results.unwrap_or(usize::MAX)) {
            return Err(ToolError::new(format!("{total} results are too many; narrow the search")));
        }
        if self.unreadable > 0 {
            let files = self.unreadable;
            return Err(ToolError::new(format!(
                "{files} files could not be read; narrow the search"
            )));
        }
        Ok(text.lines().map(String::from).collect())
    }

    fn to_text(&self, args: &Args) -> String {
        let (mut text, shown) = self.lines(args, MAX_RESULT_BYTES);
        let Self { matches, files, unreadable, .. } = *self;
        if files == 0 {
            text.push_str("No matches.\n");
        } else if shown < if args.files_only { files } else { matches } {
            text.push_str(&format!(
                "[{shown} shown, of {matches} matches in {files} files; narrow the search]\n"
            ));
        }
        if unreadable > 0 {
            text.push_str(&format!("[files that could not be read: {unreadable}]\n"));
        }
        text.extend(left_out_note(&self.secret).map(|note| format!("[{note}]")));
        text.trim_end().into()
    }
}

impl Args {
    fn limit(&self) -> usize {
        if self.is_for_code {
            return self.max_results.unwrap_or(usize::MAX).clamp(1, MAX_RESULTS_FOR_CODE);
        }
        self.max_results.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS)
    }

    fn matcher(&self) -> Result<RegexMatcher, ToolError> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case).fixed_strings(self.literal).multi_line(true);
        // With `crlf`, a `$` also matches at the end of a Windows line. It slows some patterns down.
        builder.crlf(!self.literal && self.pattern.contains('$')).line_terminator(Some(b'\n'));
        builder.build(&self.pattern).map_err(|error| {
            ToolError::new(format!("`pattern` is not a regular expression for one line; for plain text, pass `literal`: {error}"))
        })
    }

    fn searcher(&self) -> Searcher {
        let mut builder = SearcherBuilder::new();
        builder
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_FILE_BYTES as usize));
        builder.before_context(self.context).after_context(self.context).build()
    }
}

fn search(folder: &Folder, args: &Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
    let (root, (start, follows_ignores)) =
        (folder.root.path(), folder.start("search", args.path.as_deref())?);
    let filter = args
        .glob
        .as_deref()
        .filter(|glob| !glob.is_empty())
        .map(|glob| NameFilter::new(glob, root));
    let (filter, matcher, denied) =
        (filter.transpose()?, args.matcher()?, DeniedPaths::new(&folder.settings.deny, &["grep"]));
    let found = Mutex::new(Found::default());
    let lock = || found.lock().unwrap_or_else(PoisonError::into_inner);
    let search_file = |searcher: &mut Searcher, matcher: &RegexMatcher, file: &Path| {
        let is_wanted = filter.as_ref().is_none_or(|filter| filter.accepts(file, root, &start));
        let Some(path) = file
            .strip_prefix(root)
            .ok()
            .filter(|path| is_wanted && denied.covering(path).is_none())
        else {
            return;
        };
        let room = if args.files_only { 0 } else { args.limit() };
        let max_lines =
            if args.is_for_code { 2 * MAX_RESULTS_FOR_CODE } else { MAX_RESULT_BYTES / 8 };
        let mut sink = FileSink {
            matcher,
            room,
            max_lines,
            is_for_code: args.is_for_code,
            lines: Vec::new(),
            matches: 0,
        };
        // The model may have named the file by a link.
        let written = args.path.as_deref().filter(|_| file == start).map_or(path, Path::new);
        let searched = match folder.policy.access_as(path, written) {
            Access::Open => {
                let opened = folder.root.open_resolved(path, false);
                opened.and_then(|file| searcher.search_file(matcher, &file, &mut sink))
            }
            Access::Masked(masked) => {
                searcher.search_slice(matcher, masked.text.as_bytes(), &mut sink)
            }
            Access::Secret => return lock().secret.push(on_one_line(path)),
            Access::Refused(_) => return,
        };
        match searched {
            Ok(()) if sink.matches > 0 => {
                sink.lines.retain(|_| !args.files_only);
                lock().add(path, sink, args);
            }
            Ok(()) => {}
            Err(error) => lock().add_unreadable(shortage::check(&error)),
        }
    };
    folder.walk(&start, follows_ignores).build_parallel().run(|| {
        let (mut searcher, matcher) = (args.searcher(), matcher.clone());
        Box::new(move |entry| {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    search_file(&mut searcher, &matcher, entry.path());
                }
                Ok(_) => {}
                Err(error) => lock().add_unreadable(walk_errors::check(&error)),
            }
            if context.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
        })
    });
    if let Some(shortage) = lock().shortage.take() {
        return Err(shortage);
    }
    lock().secret.sort();
    if args.is_for_code {
        if let Some(note) = left_out_note(&lock().secret) {
            tokio::runtime::Handle::current().block_on(context.warn(format!("`grep`: {note}")));
        }
        return lock().to_list(args).map(ToolOutput::new);
    }
    Ok(ToolOutput::new(lock().to_text(args)))
}
