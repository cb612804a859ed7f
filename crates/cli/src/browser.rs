//! Opens a page in the user's browser.

use std::process::{Command, Stdio};

/// Uses `BROWSER`, or else the platform's own opener. The caller prints the address too, so a failure is not reported.
pub(crate) fn open(address: &str) {
    let usual = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "rundll32 url.dll,FileProtocolHandler",
        _ => "xdg-open",
    };
    // Read the process's own variable, since a project's dotenv file must not choose a program.
    let chosen = std::env::var("BROWSER").ok().filter(|line| !line.trim().is_empty());
    let line = chosen.as_deref().unwrap_or(usual);
    let words: Vec<_> = if std::path::Path::new(line).is_file() {
        vec![line]
    } else {
        line.split_whitespace().filter(|word| *word != "%s").collect()
    };
    let Some((program, args)) = words.split_first() else { return };
    let mut command = Command::new(program);
    command
        .args(args)
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    std::thread::spawn(move || command.status());
}
