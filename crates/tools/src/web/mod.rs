//! `web_search` and `web_fetch`.

mod address;
mod fetch;
mod html;
pub(crate) mod http;
mod search;

pub use fetch::web_fetch;
pub use search::{SearchEngine, web_search};
