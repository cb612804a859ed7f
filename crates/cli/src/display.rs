//! Chooses a display, and connects it to a run.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use llm_do_project::{
    CancelHandle, EventCallback, RuntimeEvent,
    events::{CancelReason, EventKind},
    runtime::CallbackError,
};
use llm_do_ui_adapter::{UiEvent, adapt};
use llm_do_ui_display::{
    AnswerOutput, DisplayBackend, JsonDisplay, Look, PlainDisplay, RichDisplay, Verbosity,
};
use tokio::sync::Mutex;

use crate::{
    args::{DisplayChoice, OutputArgs},
    logging,
};

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A locale that is not set at all says nothing, and nearly every terminal takes UTF-8.
pub(crate) fn terminal_look() -> Look {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
    let is_utf8 = |locale: String| locale.to_lowercase().replace('-', "").contains("utf8");
    Look::new(wants_colour(), locale.is_none_or(is_utf8))
}

/// How a table on stdout should look, and how wide it may be.
pub(crate) fn stdout_look() -> (Look, usize) {
    match console::Term::stdout().size_checked() {
        Some((_, columns)) => (terminal_look(), columns.into()),
        None => (Look::PLAIN, 120),
    }
}

pub(crate) fn wants_colour() -> bool {
    variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|term| term != "dumb")
}

pub(crate) fn in_ci() -> bool {
    variable("CI").is_some_and(|value| value != "false" && value != "0")
}

pub(crate) const OUTPUT_FAILED: &str = "cannot write the output";

/// How many events may wait while a question has the terminal, before the run waits too.
const MAX_BACKLOG: usize = 4096;

/// A prompt holds this for as long as it has the terminal.
pub(crate) type SharedDisplay = Arc<Mutex<Box<dyn DisplayBackend>>>;

/// Feeds a run's events through the adapter to a display.
pub(crate) struct Reader {
    display: SharedDisplay,
    is_on_terminal: bool,
    /// Events that came during a question, so that steps which need no approval could go on.
    backlog: Vec<UiEvent>,
    cancel: CancelHandle,
}

impl Reader {
    pub(crate) fn new(output: &OutputArgs, cancel: CancelHandle) -> Self {
        let verbosity = match output.verbose {
            0 if output.quiet || output.headless => Verbosity::Quiet,
            0 => Verbosity::Normal,
            1 => Verbosity::Detailed,
            _ => Verbosity::Streaming,
        };
        let answer = AnswerOutput::new(io::stdout(), io::stdout().is_terminal());
        let display: Box<dyn DisplayBackend> = if output.display == DisplayChoice::Json {
            Box::new(JsonDisplay::new(io::stdout()))
        } else if draws_live(output) {
            Box::new(RichDisplay::new(console::Term::stderr(), answer, verbosity, wants_colour()))
        } else {
            Box::new(PlainDisplay::new(io::stderr(), answer, verbosity))
        };
        let is_on_terminal = output.display != DisplayChoice::Json && io::stderr().is_terminal();
        Self { display: Arc::new(Mutex::new(display)), is_on_terminal, backlog: Vec::new(), cancel }
    }

    /// The display, if a question would have to push it aside.
    pub(crate) fn on_terminal(&self) -> Option<SharedDisplay> {
        self.is_on_terminal.then(|| self.display.clone())
    }

    /// For events that end before their run does.
    pub(crate) async fn close(&self) -> Result<(), CallbackError> {
        self.checked(self.display.lock().await.close())
    }

    fn checked(&self, written: io::Result<()>) -> Result<(), CallbackError> {
        written.map_err(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe {
                self.cancel.cancel_because(CancelReason::ReaderGone);
            }
            format!("{OUTPUT_FAILED}: {error}").into()
        })
    }
}

/// Even when rich is asked for, a file gets no escape bytes.
fn draws_live(output: &OutputArgs) -> bool {
    let wanted = match output.display {
        _ if output.tui || output.headless => output.tui,
        // Log lines would land in the middle of the live area.
        DisplayChoice::Auto => !in_ci() && logging::filter(output).is_none(),
        choice => choice == DisplayChoice::Rich,
    };
    wanted && io::stderr().is_terminal() && variable("TERM").is_none_or(|term| term != "dumb")
}

/// Its writes block, which is safe here: it has the main thread to itself.
impl EventCallback for Reader {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.backlog.extend(adapt(event));
        let must_wait =
            self.backlog.len() > MAX_BACKLOG || matches!(event.kind, EventKind::RunFinished { .. });
        let mut display = match self.display.try_lock() {
            Ok(display) => display,
            Err(_) if must_wait => self.display.lock().await,
            Err(_) => return Ok(()),
        };
        let written = self.backlog.drain(..).try_for_each(|event| display.show(&event));
        self.checked(written)
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        self.checked(self.display.try_lock().map_or(Ok(()), |mut display| display.flush()))
    }
}
