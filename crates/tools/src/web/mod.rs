//! `web_search` and `web_fetch`.

mod address;
mod fetch;
mod html;
mod search;

pub use fetch::web_fetch;
pub use search::{SearchEngine, web_search};
