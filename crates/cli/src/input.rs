//! Gathers a run's input from the command line, stdin and the project.

use std::{
    io::{self, BufRead, IsTerminal},
    path::Path,
    time::Duration,
};

use llm_do_host::RunSpec;
use llm_do_project::Project;
use llm_do_tools::{MAX_ATTACHMENT_BYTES, attachment_from_bytes, text};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::args::InputArgs;

/// An open pipe that nobody writes to, as CI systems leave, must not hang a run that has its input.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);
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
    let patience = (is_given || project.default_input().is_some()).then_some(STDIN_PATIENCE);
    let piped = if reads_stdin { read_stdin(patience).await? } else { Some(Vec::new()) };

    let mut input = choose(args, piped.as_deref().unwrap_or_default(), project)?;
    for path in args.attach.iter().filter(|path| *path != STDIN) {
        attach(&mut input, path, project.root())?;
    }
    spec.input = input;
    if attaches_stdin {
        let bytes = read_stdin(None).await?.unwrap_or_default();
        spec.attachments
            .push(attachment_from_bytes("stdin", &bytes).map_err(|error| error.to_string())?);
    }
    if piped.is_none() {
        let seconds = STDIN_PATIENCE.as_secs();
        spec.warnings.push(format!(
            "nothing came on stdin in {seconds} s, so the run goes on without it; `-a -` waits for it, and --no-stdin skips it"
        ));
    }
    Ok(())
}

fn choose(args: &InputArgs, piped: &[u8], project: &Project) -> Result<Value, String> {
    if let Some(json) = &args.input_json {
        let object = serde_json::from_str(json)
            .map_err(|error| format!("--input-json is not a JSON object: {error}"))?;
        return Ok(Value::Object(object));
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
        None => Err(
            "there is no input: give a prompt, pipe text in, or set `entry.args` in project.json"
                .into(),
        ),
    }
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

/// A file that was named where no shell takes off the quotes and backslashes that completion and
/// drag-and-drop put in.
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

/// All of stdin, or `None` if its first byte does not come within `patience`.
async fn read_stdin(patience: Option<Duration>) -> Result<Option<Vec<u8>>, String> {
    let (began, has_begun) = oneshot::channel();
    let reading = tokio::task::spawn_blocking(move || {
        let mut stdin = io::stdin().lock();
        // An error here comes again in the read below.
        let _ = stdin.fill_buf();
        let _ = began.send(());
        text::read_at_most(stdin, MAX_ATTACHMENT_BYTES)
    });
    if let Some(patience) = patience
        && tokio::time::timeout(patience, has_begun).await.is_err()
    {
        return Ok(None);
    }
    reading
        .await
        .map_err(io::Error::other)
        .flatten()
        .map(Some)
        .map_err(|error| format!("cannot read stdin: {error}"))
}
