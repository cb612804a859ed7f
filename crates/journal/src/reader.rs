use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use llm_do_runtime_events::{AgentEvent, EventKind, RunId, RuntimeEvent};
use serde::de::IgnoredAny;

use crate::{
    FORMAT_VERSION, Header, JournalError, Store,
    blobs::{BlobNames, attachments},
    error::{Result, cannot},
    format::{self, Deltas, Preamble, Record, Sum},
    private,
};

/// Larger than the largest reply that a provider may send.
const MAX_LINE_BYTES: u64 = 1 << 30;

/// A journal's events, in order. It holds one record in memory at a time.
///
/// An incomplete last line is skipped. If the run is still running, reading again later gives what
/// has been written since.
pub struct Reader {
    lines: Lines,
    header: Header,
    /// The remaining deltas of the current record, in reverse order, and the record's time.
    deltas: Option<(Deltas, u64)>,
    /// Where attachments are loaded from, if they are wanted.
    attachments: Option<Store>,
    /// Where shared histories are loaded from, if they are wanted.
    histories: Option<Store>,
    /// The shared histories that the records so far have named.
    history_names: Vec<String>,
    skips_deltas: bool,
}

struct Lines {
    path: PathBuf,
    file: BufReader<File>,
    line: Vec<u8>,
    /// `line` has been returned already. Otherwise it holds the start of the next line.
    is_spent: bool,
    number: u64,
    sum: Sum,
}

impl Lines {
    /// Reads on to the end of a line. False if there is none yet.
    fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_spent) {
            self.line.clear();
        }
        let room = MAX_LINE_BYTES - self.line.len() as u64;
        let read = self.file.by_ref().take(room).read_until(b'\n', &mut self.line);
        read.map_err(cannot("read", &self.path))?;
        self.is_spent = self.line.ends_with(b"\n");
        self.number += u64::from(self.is_spent);
        if self.line.len() as u64 == MAX_LINE_BYTES {
            return Err(self.damaged("the line is over 1 GiB"));
        }
        Ok(self.is_spent)
    }

    /// Checks the line's checksum. Returns false for a last line that a crash has garbled.
    fn verify(&mut self) -> Result<bool> {
        if self.sum.accept(&self.line) {
            return Ok(true);
        }
        let is_last = self.file.fill_buf().map_err(cannot("read", &self.path))?.is_empty();
        match format::parse::<IgnoredAny>(&self.line) {
            Err(_) if is_last => Ok(false),
            Err(_) => Err(self.damaged("it is not JSON")),
            Ok(_) => Err(self.damaged("it has been changed, or a line before it is missing")),
        }
    }

    fn damaged(&self, why: impl ToString) -> JournalError {
        let (path, line) = (self.path.clone(), self.number.max(1));
        JournalError::Damaged { path, line, why: why.to_string() }
    }

    fn first(path: &Path) -> Result<(Self, Preamble)> {
        let file = BufReader::new(File::open(path).map_err(cannot("read", path))?);
        let (path, line, sum) = (path.to_owned(), Vec::new(), Sum::default());
        let mut lines = Self { path, file, line, is_spent: false, number: 0, sum };
        if !lines.advance()? {
            return Err(lines.damaged("the run ended before it had written its first record"));
        }
        let preamble = format::parse(&lines.line).map_err(|error| lines.damaged(error))?;
        Ok((lines, preamble))
    }
}

/// Whether the journal has at least one whole line. If not, its run has done nothing yet.
pub(crate) fn has_begun(path: &Path) -> bool {
    let mut first = Vec::new();
    let read = File::open(path)
        .and_then(|file| BufReader::new(file).take(MAX_LINE_BYTES).read_until(b'\n', &mut first));
    read.is_err() || first.ends_with(b"\n")
}

/// Recognises a record of deltas by its second key, without parsing it.
fn is_deltas(line: &[u8]) -> bool {
    line.splitn(2, |&byte| byte == b',').nth(1).is_some_and(|rest| rest.starts_with(b"\"deltas\""))
}

pub(crate) fn preamble(path: &Path) -> Result<Preamble> {
    Lines::first(path).map(|(_, preamble)| preamble)
}

impl Reader {
    /// Opens the journal at `path`, which need not be in a store. The data of each attachment is
    /// left as its digest, and a journal that is not in its store lacks the history that it shares with others.
    ///
    /// # Errors
    ///
    /// It cannot be read, is damaged, or is of a newer version.
    pub fn open(path: &Path) -> Result<Self> {
        let (mut lines, Preamble { version, .. }) = Lines::first(path)?;
        if version > FORMAT_VERSION {
            return Err(JournalError::Newer { path: path.to_owned(), version });
        }
        lines.verify()?;
        let header = format::parse(&lines.line).map_err(|error| lines.damaged(error))?;
        let histories =
            path.parent().filter(|folder| folder.join("histories").is_dir()).map(Store::new);
        Ok(Self {
            lines,
            header,
            deltas: None,
            attachments: None,
            histories,
            history_names: Vec::new(),
            skips_deltas: false,
        })
    }

    pub(crate) fn with_histories_from(self, store: Option<&Store>) -> Self {
        Self { histories: store.cloned(), ..self }
    }

    /// Skips the deltas of text and reasoning, which are most of a journal.
    #[must_use]
    pub fn without_deltas(self) -> Self {
        Self { skips_deltas: true, ..self }
    }

    /// The blobs that the journal has. `None` if it is damaged or has no end, since its run may
    /// then have stored a blob that no record names.
    pub(crate) fn blob_names(self) -> Option<BlobNames> {
        let (mut journal, mut names, mut has_ended) =
            (self.without_deltas(), BlobNames::default(), false);
        while let Some((_, mut kind)) = journal.next_kind().ok()? {
            names.attachments.extend(attachments::data_in(&mut kind).map(|name| name.to_string()));
            names
                .attachments
                .extend(attachments::definitions_in(&mut kind).map(|it| it.to_string()));
            has_ended = matches!(kind, EventKind::RunFinished { .. });
        }
        names.histories = journal.history_names;
        has_ended.then_some(names)
    }

    /// Loads the data of attachments from `store`.
    #[must_use]
    pub fn with_attachments_from(self, store: &Store) -> Self {
        Self { attachments: Some(store.clone()), ..self }
    }

    /// The first record.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether the run's process is still writing. Check this before reading to the end, or the
    /// last events may be missed.
    pub fn is_alive(&self) -> bool {
        private::has_writer(self.file())
    }

    pub(crate) fn file(&self) -> &File {
        self.lines.file.get_ref()
    }

    fn next_delta(&mut self) -> Option<(u64, EventKind)> {
        let (Deltas { scope, message_id, reasoning, pieces }, at) = self.deltas.as_mut()?;
        let (message_id, delta) = (*message_id, pieces.pop()?);
        let event = match reasoning {
            true => AgentEvent::ReasoningDelta { message_id, delta },
            false => AgentEvent::TextDelta { message_id, delta },
        };
        Some((*at, EventKind::Agent { scope: scope.clone(), event }))
    }

    fn next_kind(&mut self) -> Result<Option<(u64, EventKind)>> {
        loop {
            if let Some(delta) = self.next_delta() {
                return Ok(Some(delta));
            }
            if !self.lines.advance()? || !self.lines.verify()? {
                return Ok(None);
            }
            if self.skips_deltas && is_deltas(&self.lines.line) {
                continue;
            }
            match format::parse(&self.lines.line).map_err(|error| self.lines.damaged(error))? {
                Record { at, event: Some(mut kind), shared, .. } => {
                    if let Some(store) = self.histories.as_ref().filter(|_| !shared.is_empty()) {
                        store.restore_histories(&mut kind, &shared)?;
                    }
                    self.history_names.extend(shared.into_iter().map(|history| history.name));
                    if let Some(store) = &self.attachments {
                        for data in attachments::data_in(&mut kind) {
                            *data = store.load_attachment(data)?.into();
                        }
                        // A resume does not need them, so a journal that was copied alone still opens.
                        if let Some(json) = attachments::definitions_in(&mut kind)
                            && let Ok(stored) = store.load_attachment(json)
                        {
                            *json = stored.into();
                        }
                    }
                    return Ok(Some((at, kind)));
                }
                Record { at, deltas: Some(mut deltas), .. } => {
                    deltas.pieces.reverse();
                    self.deltas = Some((deltas, at));
                }
                _ => {}
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Result<RuntimeEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_kind().transpose()?;
        Some(next.map(|(at, kind)| RuntimeEvent::new(self.header.run_id.clone(), at, kind)))
    }
}

impl Store {
    /// Opens a run's journal, also one that is kept only because a later run needs it.
    ///
    /// # Errors
    ///
    /// The errors of [`Reader::open`].
    pub fn open(&self, run: &RunId) -> Result<Reader> {
        Ok(Reader::open(&self.locate(run.as_str())?)?.with_histories_from(Some(self)))
    }
}
