//! A report as a document: an HTML page or JUnit XML. What they say is from `view`.

mod html;
mod junit;

pub use self::{html::html, junit::junit};
