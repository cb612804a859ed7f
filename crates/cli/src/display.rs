//! Chooses a display, and connects it to a run.

use std::{
    io::{self, IsTerminal},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use llm_do_project::{
    CancelHandle, EventCallback, RuntimeEvent,
    events::{CancelReason, EventKind},
    runtime::{CallbackError, environment::variable},
};
use llm_do_ui_adapter::{UiEvent, adapt};
use llm_do_ui_display::{
    AnswerOutput, DisplayBackend, DisplayOptions, JsonDisplay, Look, PlainDisplay, RichDisplay,
    TypingLine, Verbosity,
};
use tokio::sync::Mutex;

use crate::{
    args::{DisplayChoice, OutputArgs, in_ci},
    logging,
    stall::StallWatch,
};

/// How many events may wait while a question has the terminal, before the run waits too.
const MAX_BACKLOG: usize = 4096;
const TICK: Duration = Duration::from_secs(1);

pub(crate) fn is_dumb() -> bool {
    variable("TERM").is_some_and(|term| term == "dumb")
}

/// What the terminal can show. An unset locale counts as UTF-8, which nearly every terminal
/// supports.
pub(crate) fn terminal_look() -> Look {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
    let is_utf8 = |locale: String| locale.to_lowercase().replace('-', "").contains("utf8");
    Look::new(variable("NO_COLOR").is_none() && !is_dumb(), locale.is_none_or(is_utf8))
}

/// How a table on stdout should look, and how wide it may be.
pub(crate) fn stdout_look() -> (Look, usize) {
    match console::Term::stdout().size_checked() {
        Some((_, columns)) => (terminal_look(), columns.into()),
        None => (Look::PLAIN, 120),
    }
}

/// The display, behind a lock that a prompt holds for as long as it has the terminal.
pub(crate) type SharedDisplay = Arc<Mutex<Option<Box<dyn DisplayBackend>>>>;

/// The place where one run after another is shown.
pub(crate) struct Display {
    choice: DisplayChoice,
    options: DisplayOptions,
    backend: SharedDisplay,
    has_failed: Arc<AtomicBool>,
}

impl Display {
    pub(crate) fn new(output: &OutputArgs, adjust: impl FnOnce(&mut DisplayOptions)) -> Self {
        let mut options = DisplayOptions::from(match output.verbose {
            0 if output.quiet || output.headless || output.display == DisplayChoice::Web => {
                Verbosity::Quiet
            }
            0 => Verbosity::Normal,
            1 => Verbosity::Detailed,
            _ => Verbosity::Streaming,
        });
        if io::stderr().is_terminal() {
            options.look = terminal_look();
        }
        adjust(&mut options);
        let choice = match output.display {
            DisplayChoice::Json => DisplayChoice::Json,
            _ if draws_live(output) => DisplayChoice::Rich,
            _ => DisplayChoice::Plain,
        };
        Self { choice, options, backend: SharedDisplay::default(), has_failed: Arc::default() }
    }

    /// Whether a write to it has failed, so that it may not have shown why its run ended.
    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// The display, if it is on the terminal and so must be suspended for a question.
    pub(crate) fn on_terminal(&self) -> Option<SharedDisplay> {
        (self.choice != DisplayChoice::Json && io::stderr().is_terminal())
            .then(|| self.backend.clone())
    }

    /// The callback for the next run. `cancel` is told if the output's reader leaves.
    pub(crate) async fn next_reader(&self, cancel: CancelHandle) -> Reader {
        let answer = AnswerOutput::new(io::stdout(), io::stdout().is_terminal());
        let mut typing_line = None;
        *self.backend.lock().await = Some(match self.choice {
            DisplayChoice::Json => Box::new(JsonDisplay::new(io::stdout())),
            DisplayChoice::Rich => {
                let display = RichDisplay::new(console::Term::stderr(), answer, self.options);
                typing_line =
                    (self.options.verbosity > Verbosity::Quiet).then(|| display.typing_line());
                Box::new(display)
            }
            _ => Box::new(PlainDisplay::new(io::stderr(), answer, self.options)),
        });
        Reader {
            backend: self.backend.clone(),
            has_failed: self.has_failed.clone(),
            backlog: Vec::new(),
            cancel,
            keeps_timeout: false,
            stall_watch: None,
            typing_line,
        }
    }

    /// Tells the display the time, every second until `work` is done.
    pub(crate) async fn ticking<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
                return done;
            }
            if let Ok(Some(backend)) = self.backend.try_lock().as_deref_mut() {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                // If the output is broken, the next event finds that out.
                let _ = backend.tick(now.as_millis() as u64);
            }
        }
    }
}

/// Even when rich is asked for, a file gets no escape bytes.
pub(crate) fn draws_live(output: &OutputArgs) -> bool {
    let wanted = match output.display {
        _ if output.tui || output.headless => output.tui,
        // Log lines would land in the middle of the live area.
        DisplayChoice::Auto => !in_ci() && logging::filter(output).is_none(),
        choice => choice == DisplayChoice::Rich,
    };
    wanted && io::stderr().is_terminal() && !is_dumb()
}

/// Feeds a run's events through the adapter to a display.
pub(crate) struct Reader {
    backend: SharedDisplay,
    has_failed: Arc<AtomicBool>,
    /// Events that arrived during a question. Queueing them lets steps that need no approval go on.
    backlog: Vec<UiEvent>,
    cancel: CancelHandle,
    keeps_timeout: bool,
    stall_watch: Option<StallWatch>,
    /// Where the live view, if there is one, shows what a person types.
    pub(crate) typing_line: Option<TypingLine>,
}

impl Reader {
    /// Enforces a live run's time limit even if the output blocks.
    pub(crate) fn keeping_to_the_timeout(self) -> Self {
        Self { keeps_timeout: true, ..self }
    }

    /// Closes the display when the events end before their run does.
    pub(crate) async fn close(&self) -> Result<(), CallbackError> {
        self.checked(self.backend.lock().await.iter_mut().try_for_each(|backend| backend.close()))
    }

    fn checked(&self, written: io::Result<()>) -> Result<(), CallbackError> {
        written.map_err(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe {
                self.cancel.cancel_because(CancelReason::ReaderGone);
            }
            self.has_failed.store(true, Relaxed);
            format!("cannot write the output: {error}").into()
        })
    }
}

/// Writes block, which is safe because the reader has the main thread to itself.
impl EventCallback for Reader {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        if let EventKind::RunStarted { settings, .. } = &event.kind
            && self.keeps_timeout
        {
            self.stall_watch =
                settings.limits.timeout_ms.map(Duration::from_millis).map(StallWatch::start);
        }
        self.backlog.extend(adapt(event));
        let must_wait =
            self.backlog.len() > MAX_BACKLOG || matches!(event.kind, EventKind::RunFinished { .. });
        let mut backend = match self.backend.try_lock() {
            Ok(backend) => backend,
            Err(_) if must_wait => self.backend.lock().await,
            Err(_) => return Ok(()),
        };
        let Some(backend) = &mut *backend else { return Ok(()) };
        let show = || self.backlog.drain(..).try_for_each(|event| backend.show(&event));
        let written = StallWatch::during(self.stall_watch.as_ref(), show);
        self.checked(written)
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        match self.backend.try_lock().as_deref_mut() {
            Ok(Some(backend)) => {
                self.checked(StallWatch::during(self.stall_watch.as_ref(), || backend.flush()))
            }
            _ => Ok(()),
        }
    }
}
