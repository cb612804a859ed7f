//! Tells a chat's commands from its messages.

/// Splits a chat command into its name and argument. A path, or pasted lines that begin with a
/// slash, are not a command.
pub(crate) fn command_in(message: &str) -> Option<(&str, &str)> {
    let line = message.trim_end().strip_prefix('/').filter(|line| !line.contains('\n'))?;
    let (name, argument) = line.split_once(' ').unwrap_or((line, ""));
    // The names of workflows and of MCP prompts have more than letters.
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        .then(|| (name, argument.trim()))
}
