//! Shows a long diff a page at a time, on the terminal's alternate screen.

use std::io;

use console::Style;

use super::Prompt;
use crate::keyboard::keys::Key;

const OTHER_SCREEN: &str = "\x1b[?1049h";
const USUAL_SCREEN: &str = "\x1b[?1049l";
const CLEAR: &str = "\x1b[H\x1b[J";

impl Prompt {
    /// `rows` lays the text out for a width, so that it follows a resize.
    pub(super) fn page(
        &mut self,
        rows: &dyn Fn(usize) -> Vec<String>,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        self.tty.write(OTHER_SCREEN)?;
        let paged = self.turn_pages(rows, is_withdrawn);
        self.tty.write(USUAL_SCREEN).and(paged)
    }

    fn turn_pages(
        &mut self,
        lay_out: &dyn Fn(usize) -> Vec<String>,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        let (mut top, mut width, mut rows) = (0, 0, Vec::new());
        loop {
            let (height, columns) = self.tty.size();
            if std::mem::replace(&mut width, columns) != columns {
                rows = lay_out(columns);
            }
            let page = height.saturating_sub(1).max(1);
            top = top.min(rows.len().saturating_sub(page));
            let end = rows.len().min(top + page);
            let help = format!(
                "{}-{end} of {} · Space, b: page · arrows: line · q: back to the question",
                top + 1,
                rows.len()
            );
            let help = self.look.paint(
                &Style::new().reverse(),
                &crate::width::clip(&help, columns.saturating_sub(1)),
            );
            self.tty.write(&format!("{CLEAR}{}\n{help}", rows[top..end].join("\n")))?;
            let Some(key) = self.next_key(is_withdrawn)? else { return Ok(()) };
            let letter = if let Key::Text(text) = &key { text.as_str() } else { "" };
            top = match (&key, letter) {
                (Key::Escape | Key::End, _) | (_, "q") => return Ok(()),
                (Key::PageDown, _) | (_, " " | "f") => top + page,
                (Key::PageUp, _) | (_, "b") => top.saturating_sub(page),
                (Key::Down | Key::Enter, _) | (_, "j") => top + 1,
                (Key::Up, _) | (_, "k") => top.saturating_sub(1),
                (_, "g") => 0,
                (_, "G") => rows.len(),
                _ => top,
            };
        }
    }
}
