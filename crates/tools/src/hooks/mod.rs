//! Hooks that are commands, in the format that Claude Code and Codex share.

mod command_hook;
mod input;
mod matcher;
mod notification;
mod output;
mod patch;
mod program;
mod reply;
mod trigger;

pub use self::{
    command_hook::CommandHook,
    matcher::HookMatcher,
    notification::{Notice, NotificationHook, NotifyError},
    program::{HookCommand, HookOwner, HookProgram},
    trigger::{HookDialect, HookTrigger},
};
