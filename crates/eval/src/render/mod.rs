//! A report as a document: an HTML page or JUnit XML. The command's text shares their wording.

mod html;
mod junit;
pub mod wording;

pub use self::{html::html, junit::junit};
