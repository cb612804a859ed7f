//! Writing the command's own messages.

use std::io::{self, Write};

use llm_do_ui_display::clean;

use crate::exit::Exit;

/// Writes to stderr. There is nowhere to report a failure to do so.
pub(crate) fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", clean(text));
}

pub(crate) fn fail(exit: Exit, message: &str) -> Exit {
    tell(&format!("error: {message}"));
    exit
}

/// Unlike `println!`, it does not panic on a closed pipe.
pub(crate) fn print(text: &str) -> Exit {
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Ok(()) => Exit::Success,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Exit::OutputClosed,
        Err(error) => fail(Exit::Failed, &format!("cannot write the output: {error}")),
    }
}

pub(crate) fn warn(message: &str) {
    tell(&format!("warning: {message}"));
}
