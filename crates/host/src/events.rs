use std::{collections::VecDeque, time::Duration};

use llm_do_project::{RuntimeEvent, events::EventKind, journal::Header};

use crate::{error::HostError, log::LogReader};

const FOLLOW_EVERY: Duration = Duration::from_millis(25);

/// The events of a stored run. They come from the log, so reading them never slows the run.
pub struct Events {
    reader: Box<dyn LogReader>,
    /// Whether it waits for the events of a live run.
    follows: bool,
    to_skip: usize,
    ready: VecDeque<RuntimeEvent>,
    is_alive: bool,
}

impl Events {
    pub(crate) fn new(reader: Box<dyn LogReader>, follows: bool, to_skip: usize) -> Self {
        Self { reader, follows, to_skip, ready: VecDeque::new(), is_alive: true }
    }

    /// What the run is, and which run it follows.
    pub fn header(&self) -> &Header {
        self.reader.header()
    }

    /// Whether the run is still running. After the last event, this tells whether more may come.
    pub fn is_alive(&self) -> bool {
        self.is_alive
    }

    /// The next event; `None` when there are no more.
    ///
    /// # Errors
    ///
    /// The log cannot be read, or is damaged here.
    pub async fn next(&mut self) -> Result<Option<RuntimeEvent>, HostError> {
        if self.ready.is_empty() {
            self.ready = self.next_batch().await?.unwrap_or_default().into();
        }
        Ok(self.ready.pop_front())
    }

    /// The next events, at least one; `None` when there are no more.
    ///
    /// # Errors
    ///
    /// The log cannot be read, or is damaged here.
    pub async fn next_batch(&mut self) -> Result<Option<Vec<RuntimeEvent>>, HostError> {
        if !self.ready.is_empty() {
            return Ok(Some(std::mem::take(&mut self.ready).into()));
        }
        while self.is_alive {
            match self.reader.next_batch().await? {
                None => self.is_alive = false,
                Some(events) if events.is_empty() && !self.follows => break,
                Some(events) if events.is_empty() => tokio::time::sleep(FOLLOW_EVERY).await,
                Some(mut events) => {
                    let last = events.last().map(|event| &event.kind);
                    self.is_alive = !matches!(last, Some(EventKind::RunFinished { .. }));
                    self.to_skip -= events.drain(..self.to_skip.min(events.len())).count();
                    if !events.is_empty() {
                        return Ok(Some(events));
                    }
                }
            }
        }
        Ok(None)
    }
}
