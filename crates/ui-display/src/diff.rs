//! A diff in a terminal's colours.

use console::Style;
use llm_do_ui_state::{
    clean::reveal,
    diff::{Line, lines},
};

use crate::Look;

/// The line with its sign in front, and its colour.
pub(crate) fn styled(Line { sign, text, .. }: Line) -> (Style, String) {
    let style = match sign {
        '@' => Style::new().cyan(),
        '-' => Style::new().red(),
        '+' => Style::new().green(),
        _ => Style::new().dim(),
    };
    (style, format!("{sign}{text}"))
}

/// A patch for one file: `header`, and then the hunks. For a terminal, which has a `look`, control
/// characters are shown as escapes. For a pipe every byte is kept, so that the patch applies.
pub fn patch(header: &str, old: &str, new: &str, look: Option<Look>) -> String {
    let header = header.lines().map(|line| (Style::new().bold(), line.to_owned()));
    let show = |(style, line): (Style, String)| match look {
        Some(look) => Look::new(look.colour, true).paint(&style, &reveal(&line)) + "\n",
        None => line + "\n",
    };
    header.chain(lines(old, new).into_iter().map(styled)).map(show).collect()
}
