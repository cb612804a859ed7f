//! Tells llm-do's own lack of file descriptors, processes or memory from a fault of a call.
//!
//! Such a lack is no result for a model: the runtime waits, and makes the call again. So only work
//! that has had no effect yet may report one.

use std::{error::Error, fmt::Display, io};

use llm_do_runtime::ToolError;

/// Whether `error`, or one of its causes, is a lack of resources.
pub fn is_shortage(error: &(dyn Error + 'static)) -> bool {
    let Some(own) = error.downcast_ref::<io::Error>() else {
        return error.source().is_some_and(is_shortage);
    };
    match own.get_ref() {
        // `source` would skip this one.
        Some(inner) => is_shortage(inner),
        None => has_code_of_shortage(own),
    }
}

#[cfg(unix)]
fn has_code_of_shortage(error: &io::Error) -> bool {
    use rustix::io::Errno;
    Errno::from_io_error(error).is_some_and(|code| {
        [Errno::MFILE, Errno::NFILE, Errno::AGAIN, Errno::NOMEM].contains(&code)
    })
}

#[cfg(not(unix))]
fn has_code_of_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
}

/// The error, with this message, for a call that `cause` kept from taking effect.
pub fn failure(cause: &(dyn Error + 'static), message: impl Display) -> ToolError {
    if is_shortage(cause) {
        ToolError::out_of_resources(message)
    } else {
        ToolError::new(message.to_string())
    }
}

/// `error` with another message. A lack of resources stays one.
pub fn reworded(error: &ToolError, message: impl Display) -> ToolError {
    if error.is_out_of_resources() {
        ToolError::out_of_resources(message)
    } else {
        ToolError::new(message.to_string())
    }
}

/// For work that passes over what it cannot read. It must not pass over a lack of resources, or its
/// result would be wrong with no sign of that.
///
/// # Errors
///
/// `error` is a lack of resources.
pub fn check(error: &(dyn Error + 'static)) -> Result<(), ToolError> {
    if is_shortage(error) { Err(ToolError::out_of_resources(error)) } else { Ok(()) }
}

/// Makes sure that a few files can be opened now. It goes ahead of work that takes a file which it
/// cannot open for one that is not there, as the readers of ignore files and of git's settings do.
///
/// # Errors
///
/// They cannot.
pub fn ensure_room() -> Result<(), ToolError> {
    const SPARE_FILES: usize = 8;
    // A copy of a descriptor is much cheaper than another pipe, and this runs for each read of a file.
    let spare = io::pipe().and_then(|(reader, _writer)| {
        (2..SPARE_FILES).map(|_| reader.try_clone()).collect::<io::Result<Vec<_>>>()
    });
    spare.map_or_else(|error| check(&error), |_| Ok(()))
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_lack_of_descriptors_processes_or_memory_is_a_shortage() {
        for code in [Errno::MFILE, Errno::NFILE, Errno::AGAIN, Errno::NOMEM] {
            assert!(failure(&io::Error::from(code), "cannot start").is_out_of_resources());
        }
    }

    #[test]
    fn a_missing_or_forbidden_file_is_no_shortage() {
        for code in [Errno::NOENT, Errno::ACCESS] {
            assert!(!failure(&io::Error::from(code), "cannot read").is_out_of_resources());
        }
    }

    #[test]
    fn a_shortage_is_found_inside_another_error() {
        assert!(is_shortage(&io::Error::other(io::Error::from(Errno::MFILE))));
    }
}
