//! What the HTML pages of runs and evals share.

use std::fmt::{self, Display, Write};

/// The style sheet of a page.
pub const PAGE_STYLE: &str = include_str!("page.css");

/// Escapes text for HTML, between tags or in a quoted attribute.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(letter)),
            _ => f.write_char(letter),
        })
    }
}
