use std::io::{self, BufWriter, Write};

use llm_do_ui_adapter::{UiEvent, UiPayload};

use crate::DisplayBackend;

/// Writes the JSON protocol: one notification a line, numbered from 0.
pub struct JsonDisplay<W: Write> {
    out: BufWriter<W>,
    line: Vec<u8>,
    seq: u64,
}

impl<W: Write> JsonDisplay<W> {
    /// A display that writes to `out`, and buffers for itself.
    pub fn new(out: W) -> Self {
        Self { out: BufWriter::with_capacity(64 * 1024, out), line: Vec::new(), seq: 0 }
    }
}

impl<W: Write + Send> DisplayBackend for JsonDisplay<W> {
    fn show(&mut self, event: &UiEvent) -> io::Result<()> {
        // Build the line separately, so that a full buffer never sends a reader half a line.
        self.line.clear();
        event.write_json(self.seq, &mut self.line)?;
        self.seq += 1;
        self.out.write_all(&self.line)?;
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => self.flush(),
            _ => Ok(()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
