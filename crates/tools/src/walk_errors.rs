use llm_do_runtime::ToolError;
use llm_do_sandbox::shortage;

/// The entry of a walk, or `None` for one that cannot be read and is passed over.
pub(crate) fn readable(
    entry: Result<ignore::DirEntry, ignore::Error>,
) -> Result<Option<ignore::DirEntry>, ToolError> {
    entry.map(Some).or_else(|error| check(&error).map(|()| None))
}

/// [`shortage::check`] for a walk's error, which does not give its cause as a `source`.
pub(crate) fn check(error: &ignore::Error) -> Result<(), ToolError> {
    error.io_error().map_or(Ok(()), |cause| shortage::check(cause))
}
