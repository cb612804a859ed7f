//! Building blocks for the command's own reports, so that they look like the displays. They are not
//! part of the stable API.

use console::Style;

use crate::Look;
pub use crate::{
    preview::{cost, counted, duration, one_line},
    progress::ManyRuns,
    table::table,
};

/// What a piece of text means to its reader.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Tone {
    Good,
    Bad,
    Doubtful,
    Faint,
    Strong,
}

/// `text` in the colour of `tone`.
pub fn paint(look: Look, tone: Tone, text: &str) -> String {
    let style = match tone {
        Tone::Good => Style::new().green(),
        Tone::Bad => Style::new().red(),
        Tone::Doubtful => Style::new().yellow(),
        Tone::Faint => Style::new().dim(),
        Tone::Strong => Style::new().bold(),
    };
    look.paint(&style, text)
}
