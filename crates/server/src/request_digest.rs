//! Tells whether two requests are the same.

/// A digest that identifies a request's body and this project.
#[derive(Clone, PartialEq)]
pub(crate) struct Digest(pub(crate) String);

impl Digest {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
