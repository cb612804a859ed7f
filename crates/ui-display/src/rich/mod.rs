//! A live area at the bottom of the terminal, under a log that goes into its scrollback.

mod canvas;
mod frame;
mod scrollback;
mod tree;
mod view;

use std::{
    fmt, io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle, WeakProgressBar};
use llm_do_ui_adapter::{AgentUpdate, UiAgentEvent, UiEvent, UiPayload};

pub use self::canvas::Screen;
use self::{canvas::Canvas, view::View};
use crate::{AnswerOutput, DisplayBackend, DisplayOptions, Look, row::paint_all};

const TICK: Duration = Duration::from_millis(100);
/// With this many log lines waiting, they are drawn before the next tick. A slow terminal then
/// slows the run rather than growing the queue.
const MAX_WAITING_LINES: usize = 256;

/// Redraws the run in place, on a tick. It never hides the cursor, which a kill would leave hidden.
pub struct RichDisplay {
    view: Arc<Mutex<View>>,
    canvas: Canvas,
    live: ProgressBar,
    answer: AnswerOutput,
    look: Look,
}

/// The row of the live area that shows what a person is typing.
#[derive(Clone)]
pub struct TypingLine {
    view: Arc<Mutex<View>>,
    live: WeakProgressBar,
}

impl TypingLine {
    pub(crate) fn with_the_view_erased(&self, work: impl FnOnce()) {
        match self.live.upgrade() {
            Some(live) => live.suspend(work),
            None => work(),
        }
    }

    /// `choices` are the paths that its last word could be completed to.
    pub(crate) fn show(&self, line: &str, choices: &[String]) {
        lock(&self.view).typing = (line.to_owned(), choices.join("  "));
        if let Some(live) = self.live.upgrade() {
            live.force_draw();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RichDisplay {
    /// A display that draws on `screen`, which must be a terminal.
    pub fn new(
        screen: impl Screen + 'static,
        answer: AnswerOutput,
        options: impl Into<DisplayOptions>,
    ) -> Self {
        let options @ DisplayOptions { look, .. } = options.into();
        let view = Arc::new(Mutex::new(View::new(options, answer.is_terminal)));
        let canvas = Canvas::new(screen);
        let draw = {
            let (view, canvas) = (view.clone(), canvas.clone());
            move |_: &ProgressState, out: &mut dyn fmt::Write| {
                let (size, mut view) = (canvas.size(), lock(&view));
                let live = frame::live(&mut view, size);
                canvas.add_to_log(&view.scrollback.take(size.width(), look));
                let live = paint_all(&live, look);
                // The canvas would take a row of spaces for indicatif's filler.
                let rows: Vec<_> = live.trim_end().lines().map(str::trim_end).collect();
                let _ = out.write_str(&rows.join("\n"));
            }
        };
        let style = ProgressStyle::with_template("{frame}").expect("the template is valid");
        let target = ProgressDrawTarget::term_like(Box::new(canvas.clone()));
        let live =
            ProgressBar::with_draw_target(None, target).with_style(style.with_key("frame", draw));
        live.enable_steady_tick(TICK);
        Self { view, canvas, live, answer, look }
    }

    /// Where a [`Keyboard`](crate::Keyboard) shows its line.
    #[doc(hidden)]
    pub fn typing_line(&self) -> TypingLine {
        TypingLine { view: self.view.clone(), live: self.live.downgrade() }
    }

    /// Writes out the log, and takes the live area away for good.
    fn end_live_area(&mut self) -> io::Result<()> {
        self.live.disable_steady_tick();
        self.live.set_draw_target(ProgressDrawTarget::hidden());
        let log = lock(&self.view).scrollback.take(self.canvas.size().width(), self.look);
        self.canvas.add_to_log(&log);
        self.canvas.paint()
    }
}

impl DisplayBackend for RichDisplay {
    fn show(&mut self, event: &UiEvent) -> io::Result<()> {
        let waiting_lines = {
            let mut view = lock(&self.view);
            view.apply(event, &|| self.canvas.size());
            view.scrollback.len()
        };
        match &event.payload {
            UiPayload::Agent(AgentUpdate { event: UiAgentEvent::Final { content }, .. }) => {
                self.end_live_area()?;
                let rest = lock(&self.view).rest_of_answer(content, self.canvas.size().width());
                if self.answer.is_terminal {
                    self.answer.write_as_it_is(&paint_all(&rest, self.look))
                } else {
                    self.answer.write(content)
                }
            }
            UiPayload::Status(update) if update.status.is_terminal() => self.end_live_area(),
            _ => {
                if waiting_lines > MAX_WAITING_LINES {
                    self.live.force_draw();
                }
                Ok(())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        lock(&self.view).scrollback.settle();
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.end_live_area()
    }

    fn step_aside(&mut self, work: &mut dyn FnMut()) {
        // The first draw writes out the log; then no tick comes until the work is done.
        self.live.force_draw();
        self.live.suspend(work);
    }
}
