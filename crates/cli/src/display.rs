//! Chooses a display, and connects it to a run.

use std::io::{self, IsTerminal};

use llm_do_project::{
    CancelHandle, EventCallback, RuntimeEvent, events::CancelReason, runtime::CallbackError,
};
use llm_do_ui_adapter::adapt;
use llm_do_ui_display::{
    AnswerOutput, DisplayBackend, JsonDisplay, PlainDisplay, RichDisplay, Verbosity,
};

use crate::{
    args::{DisplayChoice, OutputArgs},
    logging,
};

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Feeds a run's events through the adapter to a display.
pub(crate) struct Reader {
    display: Box<dyn DisplayBackend>,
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
            Box::new(RichDisplay::new(
                console::Term::stderr(),
                answer,
                verbosity,
                variable("NO_COLOR").is_none(),
            ))
        } else {
            Box::new(PlainDisplay::new(io::stderr(), answer, verbosity))
        };
        Self { display, cancel }
    }

    fn checked(&self, written: io::Result<()>) -> Result<(), CallbackError> {
        written.map_err(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe {
                self.cancel.cancel_because(CancelReason::ReaderGone);
            }
            format!("cannot write the output: {error}").into()
        })
    }
}

/// Even when rich is asked for, a file gets no escape bytes.
fn draws_live(output: &OutputArgs) -> bool {
    let in_ci = || variable("CI").is_some_and(|value| value != "false" && value != "0");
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
        let written = adapt(event).iter().try_for_each(|event| self.display.show(event));
        self.checked(written)
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        let written = self.display.flush();
        self.checked(written)
    }
}
