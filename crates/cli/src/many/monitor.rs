//! Shows a batch or an eval on stderr: a bar on a terminal, and a line now and then in a log.

use std::{
    collections::{HashMap, HashSet},
    io::{self, IsTerminal, Stdout, Write},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use llm_do_batch::{Monitor, Progress, Verdict};
use llm_do_project::{
    RuntimeEvent,
    events::{AgentEvent, EventKind, RunId, StepId},
};
use llm_do_ui_adapter::adapt;
use llm_do_ui_display::{
    DisplayBackend, JsonDisplay, Look, clean,
    parts::{ManyRuns, Tone, one_line, paint},
    short_id,
};

use crate::{
    approvers::waiting,
    args::{DisplayChoice, ManyFlags},
    display::{draws_live, terminal_look},
};

const DRAW_EVERY: Duration = Duration::from_millis(100);
const LOG_EVERY: Duration = Duration::from_secs(10);
/// The most failed items that get a line. More would only push the first ones off the screen. `-v`
/// shows every item.
const MAX_FAILURE_LINES: usize = 20;
const MAX_WARNINGS: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

pub(crate) struct Watch {
    noun: &'static str,
    is_live: bool,
    is_quiet: bool,
    is_verbose: bool,
    prints_events: bool,
    announces_questions: bool,
    look: Look,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The newest progress, and when the first progress arrived.
    progress: Option<(Progress, Instant)>,
    is_bar_shown: bool,
    troubles: usize,
    warnings: HashSet<String>,
    /// On a fleet, the notice to print for each run if its newest request for approval has to wait.
    notices: Vec<(RunId, StepId, String)>,
    /// For `--display json`, which numbers each run's events apart.
    displays: HashMap<RunId, JsonDisplay<Stdout>>,
}

impl Watch {
    /// `noun` is what the runs are for, such as `rows`.
    pub(crate) fn new(noun: &'static str, flags: &ManyFlags) -> Self {
        let output = &flags.output;
        let is_quiet = output.quiet || (output.headless && output.verbose == 0);
        Self {
            noun,
            is_live: draws_live(output) && !is_quiet,
            is_quiet,
            is_verbose: output.verbose > 0,
            prints_events: output.display == DisplayChoice::Json,
            announces_questions: flags.wait_for_approval,
            look: if io::stderr().is_terminal() { terminal_look() } else { Look::PLAIN },
            state: Mutex::default(),
        }
    }

    /// Turns the progress bar off, for when results go to the same terminal and would be mixed with
    /// it.
    pub(crate) fn leave_out_the_bar(&mut self) {
        self.is_live = false;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the bar away, for something else to be written.
    fn erase(&self) {
        if std::mem::take(&mut self.state().is_bar_shown) {
            let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }

    /// Prints a line that has been cleaned of control sequences. A failure to write it cannot be
    /// reported.
    fn say(&self, line: &str) {
        self.erase();
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }

    fn figures(&self, progress: &Progress, elapsed: Duration) -> ManyRuns<'static> {
        let others = [(Verdict::Error, "with errors"), (Verdict::Waiting, "waiting")]
            .map(|(verdict, word)| (progress.count(verdict), word));
        let others = others.into_iter().filter(|&(count, _)| count > 0);
        ManyRuns {
            noun: self.noun,
            total: progress.total,
            ended: progress.ended(),
            ended_before: progress.ended_before,
            troubles: [(progress.count(Verdict::Failed), "failed")]
                .into_iter()
                .chain(others)
                .collect(),
            elapsed,
            cost_usd: progress.spent.cost_usd.zip(progress.expected_cost_usd()),
        }
    }

    fn show_progress(&self) {
        let Some((progress, since)) = self.state().progress.filter(|_| !self.is_quiet) else {
            return;
        };
        let figures = self.figures(&progress, since.elapsed());
        if !self.is_live {
            return self.say(&figures.words());
        }
        let bar = figures.bar(console::Term::stderr().size().1.into(), self.look);
        let _ = io::stderr().write_all(format!("\r{bar}\x1b[K").as_bytes());
        self.state().is_bar_shown = true;
    }

    /// Shows the progress until `work` is done.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let mut logged_at = Instant::now();
        loop {
            if let Ok(done) = tokio::time::timeout(DRAW_EVERY, &mut work).await {
                self.erase();
                return done;
            }
            let notices = std::mem::take(&mut self.state().notices);
            for (.., notice) in notices {
                self.say(&clean(&notice));
            }
            if self.is_live || logged_at.elapsed() >= LOG_EVERY {
                logged_at = Instant::now();
                self.show_progress();
            }
        }
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.is_quiet
    }

    /// Prints a summary line, unless progress is hidden.
    pub(crate) fn print_summary(&self, line: &str) {
        if !self.is_quiet {
            self.say(&paint(self.look, Tone::Strong, &clean(line)));
        }
    }
}

impl Monitor for Watch {
    fn on_event(&self, event: &RuntimeEvent) {
        match event.agent_event() {
            Some(AgentEvent::Warning(message)) => self.on_warning(message),
            Some(AgentEvent::FellBack { from, to, .. }) => {
                self.on_warning(&format!(
                    "`{from}` is unavailable, so some runs go on with `{to}`"
                ));
            }
            Some(AgentEvent::ModelLoading { model, .. }) => {
                self.on_warning(&format!("downloading `{model}` first"));
            }
            // A run that has been given its answer repeats the request, so wait to see whether it waits.
            Some(AgentEvent::ApprovalRequested(request)) if self.announces_questions => {
                let notice = waiting::notice(&event.run_id, request);
                self.state().notices.push((event.run_id.clone(), request.step_id, notice));
            }
            Some(AgentEvent::ApprovalResolved { step_id, .. }) => {
                self.state()
                    .notices
                    .retain(|(run, step, _)| (run, step) != (&event.run_id, step_id));
            }
            _ => {}
        }
        if self.prints_events {
            let displays = &mut self.state().displays;
            let display = displays
                .entry(event.run_id.clone())
                .or_insert_with(|| JsonDisplay::new(io::stdout()));
            // Ignore a write error. A closed pipe is detected elsewhere, and cancels the work.
            let _ = adapt(event)
                .iter()
                .try_for_each(|event| display.show(event))
                .and_then(|()| display.flush());
            if matches!(event.kind, EventKind::RunFinished { .. }) {
                displays.remove(&event.run_id);
            }
        }
    }

    fn on_item(&self, name: &str, verdict: Verdict, run: Option<&RunId>, why: Option<&str>) {
        let (tone, sign) = match verdict {
            Verdict::Good if self.is_verbose => (Tone::Good, "✓"),
            Verdict::Good => return,
            Verdict::Failed => (Tone::Bad, "✗"),
            Verdict::Waiting => (Tone::Doubtful, "?"),
            Verdict::Error => (Tone::Doubtful, "!"),
        };
        self.state().troubles += usize::from(!self.is_verbose);
        let troubles = self.state().troubles;
        if troubles == MAX_FAILURE_LINES + 1 && !self.is_quiet {
            self.say("Further failures are only counted; -v shows them all.");
        }
        if troubles <= MAX_FAILURE_LINES && !self.is_quiet {
            let run =
                run.map(|run| paint(self.look, Tone::Faint, &format!(" (run {})", short_id(run))));
            let why = why.map(|why| format!(": {}", one_line(why, 400)));
            let sign = paint(self.look, tone, sign);
            self.say(&format!(
                "{sign} {}{}{}",
                one_line(name, 100),
                run.unwrap_or_default(),
                why.unwrap_or_default()
            ));
        }
    }

    fn on_progress(&self, progress: &Progress) {
        let mut state = self.state();
        state.progress =
            Some((*progress, state.progress.map_or_else(Instant::now, |(_, since)| since)));
    }

    /// Every run has the project's warnings, so each is said once.
    fn on_warning(&self, message: &str) {
        let mut state = self.state();
        let is_new = state.warnings.len() < MAX_WARNINGS && state.warnings.insert(message.into());
        drop(state);
        if is_new {
            self.say(&clean(&format!("warning: {message}")));
        }
    }
}
