//! What all the sessions of a process are made from.

use llm_do_host::{
    Overrides, Runs,
    project::{ProjectBuilder, journal::Store},
};

pub(crate) struct Setup {
    pub(crate) project: Box<dyn Fn() -> ProjectBuilder + Send + Sync>,
    pub(crate) store: Store,
    pub(crate) overrides: Overrides,
}

impl Setup {
    pub(crate) fn runs(&self) -> Runs {
        Runs::new(self.store.clone())
    }
}
