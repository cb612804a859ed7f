//! Puts frames on a terminal without ever counting rows backwards from an old frame.
//!
//! Between frames the cursor rests on a blank row above the live area. A frame erases from there
//! down, so it does not matter whether a resize has rewrapped the rows below.

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
    sync::{Arc, Mutex},
};

use indicatif::TermLike;

use super::lock;

const ERASE_FROM_ROW_DOWN: &str = "\r\x1b[J";

/// A terminal that the rich display can draw on.
pub trait Screen: Send {
    /// Its rows and columns, as they are now.
    fn size(&self) -> (u16, u16);

    /// Writes `text` at once.
    ///
    /// # Errors
    ///
    /// The terminal has gone.
    fn write(&mut self, text: &str) -> io::Result<()>;
}

impl Screen for console::Term {
    fn size(&self) -> (u16, u16) {
        Self::size(self)
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.write_all(text.as_bytes())?;
        io::Write::flush(self)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Size {
    /// One column is left free: a row that fills the last would wrap on some terminals.
    pub(super) fn width(self) -> usize {
        self.columns.saturating_sub(1)
    }
}

#[derive(Clone)]
pub(super) struct Canvas(Arc<Mutex<Pending>>);

struct Pending {
    screen: Box<dyn Screen>,
    log: String,
    live: String,
    /// Whether the screen has live rows on it.
    painted: bool,
}

impl Canvas {
    pub(super) fn new(screen: impl Screen + 'static) -> Self {
        let (log, live) = (String::new(), String::new());
        Self(Arc::new(Mutex::new(Pending { screen: Box::new(screen), log, live, painted: false })))
    }

    pub(super) fn size(&self) -> Size {
        let (rows, columns) = lock(&self.0).screen.size();
        Size { rows: rows.into(), columns: columns.into() }
    }

    /// Has the next frame begin with these whole lines.
    pub(super) fn add_to_log(&self, lines: &str) {
        lock(&self.0).log.push_str(lines);
    }

    /// Replaces the live area with what was written since the last frame, in one write.
    pub(super) fn paint(&self) -> io::Result<()> {
        let mut pending = lock(&self.0);
        let mut frame = String::from(if pending.painted { ERASE_FROM_ROW_DOWN } else { "" });
        frame.push_str(&std::mem::take(&mut pending.log));
        let live = std::mem::take(&mut pending.live);
        let live = live.trim_end();
        pending.painted = !live.is_empty();
        if pending.painted {
            let _ = write!(frame, "\n{live}\r\x1b[{}A", live.split('\n').count());
        }
        pending.screen.write(&frame.replace('\n', "\r\n"))
    }
}

impl fmt::Debug for Canvas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Canvas")
    }
}

/// indicatif's own erasing, by moves and cleared lines, is left out: [`Canvas::paint`] does it.
impl TermLike for Canvas {
    fn width(&self) -> u16 {
        lock(&self.0).screen.size().1.max(1)
    }

    fn height(&self) -> u16 {
        lock(&self.0).screen.size().0
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)?;
        self.write_str("\n")
    }

    /// indicatif ends a row by filling it with spaces. A resize would run such rows together.
    fn write_str(&self, text: &str) -> io::Result<()> {
        let is_filler = !text.is_empty() && text.bytes().all(|byte| byte == b' ');
        lock(&self.0).live.push_str(if is_filler { "\n" } else { text });
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        self.paint()
    }
}
