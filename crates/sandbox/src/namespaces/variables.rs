//! The environment of a sandboxed command.

use std::process::Command;

use llm_do_runtime::environment::Environment;

use crate::boundary::credentials::{is_credential, without_logins};

/// Variables that point outside the sandbox. Programs work without them.
const OUTSIDE: &str = "ALL_PROXY DBUS_SESSION_BUS_ADDRESS DISPLAY DOCKER_HOST HTTP_PROXY HTTPS_PROXY STY TEMP TMP \
    TMUX TMUX_PANE WAYLAND_DISPLAY XDG_CACHE_HOME XDG_RUNTIME_DIR";

/// Removes the credentials that are not `passed`, and points the other variables at the sandbox's
/// own folders.
pub(super) fn filter(command: &mut Command, environment: &Environment, passed: &[String]) {
    for (key, value) in environment.variables() {
        let (name, value) = (key.to_string_lossy(), value.to_string_lossy());
        if passed.iter().any(|passed| *passed == name) {
            continue;
        }
        let is_outside =
            OUTSIDE.split_whitespace().any(|outside| outside.eq_ignore_ascii_case(&name));
        // `git_settings` passes on those of git's settings that are harmless.
        let is_git_setting = ["COUNT", "KEY_", "VALUE_", "PARAMETERS"].iter().any(|part| {
            name.strip_prefix("GIT_CONFIG_").is_some_and(|rest| rest.starts_with(part))
        });
        if is_outside
            || is_git_setting
            || is_credential(&name, &value)
            || without_logins(&value) != value
        {
            command.env_remove(&key);
        }
    }
    command.env("TMPDIR", "/tmp").env("CARGO_NET_OFFLINE", "true");
    command.env("npm_config_cache", "/tmp/npm-cache").env("npm_config_update_notifier", "false");
}
