//! Gathers a run's input from the command line, stdin and the project.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use llm_do_host::RunSpec;
use llm_do_project::{Project, runtime::exact_json};
use llm_do_tools::attachment_from_bytes;
use llm_do_worktree::text;
use serde_json::{Value, json};

use crate::{args::InputArgs, stdin};

pub(crate) const NO_INPUT_ALLOWED: &str =
    "this project takes no input on the command line: its `allow_cli_input` is false";
const STDIN: &str = "-";

pub(crate) async fn gather(
    args: &InputArgs,
    project: &Project,
    spec: &mut RunSpec,
) -> Result<(), String> {
    let is_given = args.is_given();
    if is_given && !project.allows_cli_input() {
        return Err(NO_INPUT_ALLOWED.into());
    }
    let attaches_stdin = args.attach.iter().any(|path| path == STDIN);
    let is_reserved = args.no_stdin || args.control.is_some();
    if attaches_stdin && is_reserved {
        return Err("`-a -` attaches stdin, which other flags say not to read".into());
    }

    let stdin_is_spoken_for = is_reserved || attaches_stdin || args.input_json.is_some();
    let reads_stdin =
        !stdin_is_spoken_for && project.allows_cli_input() && !io::stdin().is_terminal();
    let unreadable = |error| format!("cannot read stdin: {error}");
    let piped = if !reads_stdin {
        Some(Vec::new())
    } else if is_given || project.default_input().is_some() {
        stdin::read_unless_left_open().await.map_err(unreadable)?
    } else {
        Some(stdin::read().await.map_err(unreadable)?)
    };

    let mut input = choose(args, piped.as_deref().unwrap_or_default(), project)?;
    for path in args.attach.iter().filter(|path| *path != STDIN) {
        attach(&mut input, path, project.root())?;
    }
    if project.origin().is_coder {
        for path in mentions(args.prompt.as_deref().unwrap_or_default(), project.root()) {
            attach(&mut input, &path, project.root())?;
        }
    }
    spec.input = input;
    if attaches_stdin {
        let bytes = stdin::read().await.map_err(unreadable)?;
        spec.attachments
            .push(attachment_from_bytes("stdin", &bytes).map_err(|error| error.to_string())?);
    }
    if piped.is_none() {
        spec.warnings.push(stdin::left_open_warning());
    }
    Ok(())
}

fn choose(args: &InputArgs, piped: &[u8], project: &Project) -> Result<Value, String> {
    if let Some(json) = &args.input_json {
        return from_json(json, project);
    }
    let (piped, _) = text::decode(piped)
        .ok_or("stdin is not text; to attach an image or a PDF from it, pass `-a -`")?;
    let piped = piped.trim_end_matches(['\r', '\n']);
    let texts: Vec<_> = [args.prompt.as_deref().unwrap_or_default(), piped]
        .into_iter()
        .filter(|text| !text.trim().is_empty())
        .collect();
    match project.default_input() {
        _ if !texts.is_empty() => Ok(json!({ "input": texts.join("\n\n") })),
        Some(default) => Ok(default.clone()),
        None if !args.attach.is_empty() => Ok(json!({ "input": "" })),
        None if project.origin().is_coder => {
            Err("there is no input: give -p a prompt, or pipe text in".into())
        }
        None => Err(
            "there is no input: give a prompt, pipe text in, or set `entry.args` in project.json"
                .into(),
        ),
    }
}

fn from_json(json: &str, project: &Project) -> Result<Value, String> {
    // A workflow takes any JSON, such as a list, and gets it as its `args`.
    if project.runs_a_workflow()
        && let Ok(args) = exact_json::from_str::<Value>(json)
        && !args.is_object()
    {
        return Ok(json!({ "input": args }));
    }
    let object = exact_json::from_str(json)
        .map_err(|error| format!("--input-json is not a JSON object: {error}"))?;
    Ok(Value::Object(object))
}

/// A path typed in a shell is tried from the current folder first, then from the project's root.
pub(crate) fn attach(input: &mut Value, path: &str, root: &Path) -> Result<(), String> {
    let same_from_root = root.join(path).canonicalize().ok() == Path::new(path).canonicalize().ok();
    let from_here = std::path::absolute(path).ok().filter(|path| path.exists() && !same_from_root);
    let path = from_here.map_or(path.into(), |path| path.to_string_lossy().into_owned());
    match &mut input["attachments"] {
        Value::Array(paths) => paths.push(path.into()),
        absent @ Value::Null => *absent = json!([path]),
        _ => return Err("the input's `attachments` is not a list of paths".into()),
    }
    Ok(())
}

/// Finds a file that was typed in a chat. No shell has removed the quotes and backslashes that
/// completion and drag-and-drop add.
pub(crate) fn find_typed(typed: &str, root: &Path) -> Option<String> {
    let home = std::env::home_dir().unwrap_or_default();
    let from_home = |path: String| {
        path.strip_prefix("~/")
            .map_or(path.clone(), |rest| home.join(rest).to_string_lossy().into())
    };
    let readings =
        [typed.to_owned(), typed.trim_matches(['\'', '"']).to_owned(), typed.replace('\\', "")];
    readings
        .into_iter()
        .map(from_home)
        .find(|path| Path::new(path).is_file() || root.join(path).is_file())
}

/// The files that `message` names as `@path`. A word that names no file, such as a decorator, is only text.
pub(crate) fn mentions(message: &str, root: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    let starts = message.match_indices('@').map(|(at, _)| at);
    for at in starts.filter(|&at| at == 0 || message[..at].ends_with([' ', '\t', '\n', '('])) {
        let rest = &message[at + 1..];
        let ends_word =
            |&(at, letter): &(usize, char)| letter.is_whitespace() && !rest[..at].ends_with('\\');
        let word = match rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
            Some((quoted, _)) => quoted,
            None => &rest[..rest.char_indices().find(ends_word).map_or(rest.len(), |(end, _)| end)],
        };
        let readings = [word, word.trim_end_matches(['.', ',', ';', ':', '?', '!', ')'])];
        let found = readings.into_iter().find_map(|word| find_typed(word, root));
        paths.extend(found.filter(|path| !paths.contains(path)));
    }
    paths
}
