use crate::{call::rules::Subject, events::TextEdit};

/// What one call would do.
#[derive(Clone, Debug)]
pub struct Review {
    pub(crate) needs_approval: bool,
    pub(crate) description: Option<String>,
    pub(crate) edit: Option<TextEdit>,
    pub(crate) subject: Option<Subject>,
    pub(crate) read_only: bool,
    pub(crate) only_from_a_model: bool,
    pub(crate) exceptional: bool,
    pub(crate) rememberable: bool,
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
            only_from_a_model: false,
            exceptional: false,
            rememberable: true,
        }
    }

    /// Says what the patterns of rules are matched against. By default that is the arguments as JSON.
    #[must_use]
    pub fn with_subject(self, subject: Subject) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// Says that this call changes nothing, though others of the tool may.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Says that the call needs no approval when it is the project's own, as in a `before` step.
    #[must_use]
    pub fn only_from_a_model(self) -> Self {
        Self { only_from_a_model: true, ..self }
    }

    /// Says that the call asks for more than the tool usually does. A rule for the whole tool does
    /// not cover it, and approving everything passes it only with a warning.
    #[must_use]
    pub fn exceptional(self) -> Self {
        Self { exceptional: true, ..self }
    }

    /// Says that no rule for this call is narrow enough to offer for the rest of the run.
    #[must_use]
    pub fn once_only(self) -> Self {
        Self { rememberable: false, ..self }
    }

    /// Describes the call to whoever is asked.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Shows them the change that it would make to a file.
    #[must_use]
    pub fn with_edit(self, edit: TextEdit) -> Self {
        Self { edit: Some(edit), ..self }
    }
}
