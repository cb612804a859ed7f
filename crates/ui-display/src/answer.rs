use std::io::{self, Write};

use crate::clean;

/// Where plain and rich write the final answer, and nothing else.
pub struct AnswerOutput {
    out: Box<dyn Write + Send>,
    pub(crate) is_terminal: bool,
}

impl AnswerOutput {
    /// A terminal gets the answer without control sequences; a file or a pipe gets it as it is.
    pub fn new(out: impl Write + Send + 'static, is_terminal: bool) -> Self {
        Self { out: Box::new(out), is_terminal }
    }

    pub(crate) fn write(&mut self, answer: &str) -> io::Result<()> {
        let cleaned = self.is_terminal.then(|| clean(answer));
        self.write_as_it_is(cleaned.as_deref().unwrap_or(answer))
    }

    pub(crate) fn write_as_it_is(&mut self, answer: &str) -> io::Result<()> {
        self.out.write_all(answer.as_bytes())?;
        if !answer.ends_with('\n') {
            self.out.write_all(b"\n")?;
        }
        self.out.flush()
    }
}
