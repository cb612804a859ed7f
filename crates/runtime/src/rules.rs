//! The syntax of allow and deny rules, for code that checks a rule before a run uses it.

pub use crate::call::{
    arguments::parameters::{ArgumentRuleError, check_argument_rule},
    path_rules::{DeniedPaths, check_path_pattern},
    rules::{HARMLESS_REDIRECTIONS, assigned_name},
};
