use std::path::PathBuf;

use crate::{call::rules::Subject, events::TextEdit};

/// What one call would do.
#[derive(Clone, Debug)]
pub struct Review {
    pub(crate) needs_approval: bool,
    pub(crate) description: Option<String>,
    pub(crate) edit: Option<TextEdit>,
    pub(crate) subject: Option<Subject>,
    pub(crate) read_only: bool,
    pub(crate) stays_in_folder: bool,
    pub(crate) only_from_a_model: bool,
    pub(crate) exceptional: bool,
    pub(crate) rememberable: bool,
    pub(crate) only_by_name: bool,
    pub(crate) reveals_secret: bool,
    pub(crate) rule_tool: Option<&'static str>,
    pub(crate) warning: Option<String>,
    pub(crate) target: Option<PathBuf>,
}

impl Review {
    /// A call that does or does not need approval.
    pub fn new(needs_approval: bool) -> Self {
        Self {
            needs_approval,
            description: None,
            edit: None,
            subject: None,
            read_only: false,
            stays_in_folder: false,
            only_from_a_model: false,
            exceptional: false,
            rememberable: true,
            only_by_name: false,
            reveals_secret: false,
            rule_tool: None,
            warning: None,
            target: None,
        }
    }

    /// Sets what the patterns of rules are matched against. The default is the arguments.
    #[must_use]
    pub fn with_subject(self, subject: Subject) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// Says that this call changes nothing, though others of the tool may.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Says that the call changes nothing but files, so that a rerun executes it again.
    #[doc(hidden)]
    #[must_use]
    pub fn stays_in_folder(self) -> Self {
        Self { stays_in_folder: true, ..self }
    }

    /// Marks the call as needing approval only when a model makes it, and not in a `before` step.
    #[must_use]
    pub(crate) fn only_from_a_model(self) -> Self {
        Self { only_from_a_model: true, ..self }
    }

    /// Marks the call as asking for more than the tool usually does. A rule for the whole tool does
    /// not allow it, and `approve_all` allows it with a warning.
    #[must_use]
    pub fn exceptional(self) -> Self {
        Self { exceptional: true, ..self }
    }

    /// Stops the approver from offering to remember the answer, because no rule would be narrow
    /// enough.
    #[must_use]
    pub fn once_only(self) -> Self {
        Self { rememberable: false, ..self }
    }

    /// Requires an allow rule to name the call's subject literally, with no wildcard.
    #[doc(hidden)]
    #[must_use]
    pub fn only_by_name(self) -> Self {
        Self { only_by_name: true, ..self.exceptional().once_only() }
    }

    /// Marks the call as showing a secret to the model. Only a person's approval, or an allow rule
    /// that names its subject literally, lets it through. The mode `approve_all` does not.
    #[doc(hidden)]
    #[must_use]
    pub fn reveals_secret(self) -> Self {
        Self { needs_approval: true, reveals_secret: true, ..self.only_by_name() }
    }

    /// Makes allow rules for `tool` apply instead of those for the tool's own name. Deny rules for
    /// either name apply.
    #[doc(hidden)]
    #[must_use]
    pub fn under_rules_for(self, tool: &'static str) -> Self {
        Self { rule_tool: Some(tool), ..self }
    }

    /// Adds a warning that is shown before the request for approval.
    #[doc(hidden)]
    #[must_use]
    pub fn with_warning(self, warning: Option<String>) -> Self {
        Self { warning, ..self }
    }

    /// Records that the call changes the file at this absolute path, and no other.
    #[doc(hidden)]
    #[must_use]
    pub fn with_target(self, path: PathBuf) -> Self {
        Self { target: Some(path), ..self }
    }

    /// Sets the description in the request for approval.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Adds the change to a file, so that the request for approval can show it as a diff.
    #[must_use]
    pub fn with_edit(self, edit: TextEdit) -> Self {
        Self { edit: Some(edit), ..self }
    }
}
