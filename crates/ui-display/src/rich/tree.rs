//! Each running agent and step under its parent. Only the rows that are shown are laid out.

use console::Style;
use indicatif::HumanBytes;
use llm_do_ui_adapter::StepId;
use llm_do_ui_state::timeline::Ending;

use super::view::View;
use crate::{
    Phase, RunningAgent, RunningStep, Wait,
    preview::{duration, usage_words},
    row::Row,
    width::{clip, clip_start},
};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const PULSE: [&str; 4] = ["◇", "◈", "◆", "◈"];
const BAR_COLUMNS: usize = 16;
/// Deeper rows indent no further.
const MAX_DEPTH: usize = 8;
/// A workflow may have a phase for each of its items, so most of those that have ended are left out.
const MAX_IDLE_PHASES: usize = 4;
/// The limits that are tried when the tree does not fit.
const STEPS_PER_PHASE: [usize; 8] = [20, 16, 12, 8, 5, 3, 2, 1];

/// How much of the tree is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    /// Waits and output get rows of their own.
    Full,
    RowPerStep,
    /// Each phase has at most so many steps, and none of the steps under those.
    PerPhase(usize),
}

pub(super) struct Tree<'a> {
    view: &'a View,
    now_ms: u64,
    width: usize,
    room: usize,
    detail: Detail,
    rows: Vec<Row>,
    shown_steps: usize,
    has_phases: bool,
}

fn dim() -> Style {
    Style::new().dim()
}

fn branch(stem: &str, is_last: bool) -> Row {
    Row::new(dim(), format!("{stem}{} ", if is_last { '└' } else { '├' }))
}

/// What the rows under a row begin with.
fn stem_under(stem: &str, is_last: bool, depth: usize) -> String {
    if depth < MAX_DEPTH {
        format!("{stem}{} ", if is_last { ' ' } else { '│' })
    } else {
        stem.to_owned()
    }
}

fn bar(done: f64, total: f64) -> Row {
    let filled = ((done / total).clamp(0.0, 1.0) * BAR_COLUMNS as f64) as usize;
    Row::new(Style::new().cyan(), "█".repeat(filled)).and(dim(), "░".repeat(BAR_COLUMNS - filled))
}

impl<'a> Tree<'a> {
    /// At most `room` rows: with all detail if that fits, else one for each step, else fewer steps of
    /// each phase, and "+N more".
    pub(super) fn rows(view: &'a View, now_ms: u64, width: usize, room: usize) -> Vec<Row> {
        let lay_out = |detail, room| {
            let mut tree = Self {
                view,
                now_ms,
                width,
                room,
                detail,
                rows: Vec::new(),
                shown_steps: 0,
                has_phases: false,
            };
            tree.add_entry();
            tree
        };
        let mut has_phases = false;
        for detail in [Detail::Full, Detail::RowPerStep] {
            let tree = lay_out(detail, room + 1);
            if tree.rows.len() <= room {
                return tree.rows;
            }
            has_phases = tree.has_phases;
        }
        let detail = if has_phases {
            let fits = |&most: &usize| lay_out(Detail::PerPhase(most), room).rows.len() < room;
            Detail::PerPhase(STEPS_PER_PHASE.into_iter().find(fits).unwrap_or(0))
        } else {
            Detail::RowPerStep
        };
        let Self { mut rows, shown_steps, .. } = lay_out(detail, room.saturating_sub(1));
        if let hidden @ 1.. = view.state.running_steps().len() - shown_steps {
            rows.push(Row::new(dim(), format!("  +{hidden} more")));
        }
        rows.truncate(room);
        rows
    }

    fn is_full(&self) -> bool {
        self.rows.len() >= self.room
    }

    fn add(&mut self, row: Row) {
        if !self.is_full() {
            self.rows.push(row);
        }
    }

    fn spinner(&self) -> &'static str {
        SPINNER[(self.now_ms / 100 % 10) as usize]
    }

    fn since(&self, then_ms: u64) -> String {
        let ms = self.now_ms.saturating_sub(then_ms);
        // Milliseconds would only flicker.
        if ms < 1000 { format!(" · 0.{}s", ms / 100) } else { format!(" · {}", duration(ms)) }
    }

    /// A row with a title and a time. The title is cut so that the time is always visible.
    fn titled(&self, lead: Row, title: Row, time: &str) -> Row {
        let room = self.width.saturating_sub(lead.columns() + time.chars().count());
        lead.then(&title.clipped(room.max(8))).and(dim(), time)
    }

    fn add_entry(&mut self) {
        let state = &self.view.state;
        if let Some(agent) = state.agent(None) {
            let lead = Row::new(Style::new().blue(), format!("{} ", self.spinner()));
            let row = self.titled(
                lead,
                Row::new(Style::new().bold(), &agent.name),
                &self.since(agent.started_at_ms),
            );
            let used = usage_words(&state.tally.usage()).map(|words| format!(" · {words}"));
            self.add(row.and(dim(), used.unwrap_or_default()).then(&self.inline_wait(None)));
        }
        self.add_children(None, "", 0);
    }

    fn add_children(&mut self, parent: Option<StepId>, stem: &str, depth: usize) {
        let state = &self.view.state;
        let mut steps = state.steps_under(parent).filter(|step| step.phase.is_none()).peekable();
        if let Some(agent) = state.agent(parent).filter(|_| self.detail == Detail::Full)
            && let Some(row) = self.wait(agent, parent, branch(stem, steps.peek().is_none()))
        {
            self.add(row);
        }
        if let Some(code) = parent.and_then(|parent| state.step(parent)) {
            self.add_phases(code.calls.phases(), steps.peek().is_none(), stem, depth);
        }
        while !self.is_full()
            && let Some(step) = steps.next()
        {
            // The row of an agent that is code stands for its one step too.
            if step.is_entry && step.progress.is_none() {
                self.shown_steps += 1;
                self.add_children(Some(step.step_id), stem, depth);
            } else {
                self.add_step(step, steps.peek().is_none(), stem, depth);
            }
        }
    }

    fn add_step(&mut self, step: &RunningStep, is_last: bool, stem: &str, depth: usize) {
        self.add(self.step(step, branch(stem, is_last)));
        self.shown_steps += 1;
        let stem = stem_under(stem, is_last, depth);
        if self.detail == Detail::Full {
            for line in &step.output {
                self.add(Row::new(dim(), format!("{stem}  {line}")));
            }
        }
        let is_cut = step.phase.is_some() && matches!(self.detail, Detail::PerPhase(_));
        if !is_cut || !step.calls.phases().is_empty() {
            self.add_children(Some(step.step_id), &stem, depth + 1);
        }
    }

    /// The phases that have a running step, and the last few of the others.
    fn add_phases(&mut self, phases: &[Phase], are_last: bool, stem: &str, depth: usize) {
        self.has_phases |= !phases.is_empty();
        let (most_steps, most_idle) = match self.detail {
            Detail::PerPhase(most) => (most, most.min(MAX_IDLE_PHASES)),
            Detail::Full | Detail::RowPerStep => (usize::MAX, MAX_IDLE_PHASES),
        };
        let idle = phases.iter().filter(|phase| phase.running.is_empty()).count();
        let mut to_skip = idle.saturating_sub(most_idle);
        let is_shown = |phase: &&Phase| {
            let is_skipped = to_skip > 0 && phase.running.is_empty();
            to_skip -= usize::from(is_skipped);
            !is_skipped
        };
        let state = &self.view.state;
        let mut shown = phases.iter().filter(is_shown).peekable();
        while !self.is_full()
            && let Some(phase) = shown.next()
        {
            let is_last = are_last && shown.peek().is_none();
            self.add(self.phase(phase, branch(stem, is_last)));
            let stem = stem_under(stem, is_last, depth);
            let steps = phase.running.iter().filter_map(|&step_id| state.step(step_id));
            let mut steps = steps.take(most_steps).peekable();
            while !self.is_full()
                && let Some(step) = steps.next()
            {
                self.add_step(step, steps.peek().is_none(), &stem, depth + 1);
            }
        }
    }

    fn phase(&self, Phase { title, counts, .. }: &Phase, branch: Row) -> Row {
        let (style, sign) = match counts.ending() {
            None => (Style::new().blue(), self.spinner()),
            Some(Ending::Fine) => (Style::new().green(), "✓"),
            Some(Ending::Failed) => (Style::new().red(), "✗"),
            Some(Ending::Waiting | Ending::Unfinished) => (Style::new().yellow(), "⋯"),
        };
        let title = Row::new(Style::new().blue().bold(), title);
        self.titled(branch.and(style, format!("{sign} ")), title, &format!(" · {}", counts.words()))
    }

    fn step(&self, step: &RunningStep, branch: Row) -> Row {
        if step.awaiting_approval {
            let style = Style::new().yellow();
            let row = self.titled(
                branch.and(style.clone().bold(), "? "),
                Row::new(style, step.title()),
                " · needs approval",
            );
            return row.and(dim(), self.since(step.started_at_ms));
        }
        let is_agent = self.view.state.agent(Some(step.step_id)).is_some();
        let (spinner, name) = if is_agent {
            (Style::new().blue(), Style::new().bold())
        } else {
            (Style::new().cyan(), Style::new().cyan())
        };
        let title = step.title();
        let name_end = title.find(' ').filter(|_| step.label.is_none());
        let (tool, subject) = title.split_at(name_end.unwrap_or(title.len()));
        let (lead, title) = (
            branch.and(spinner, format!("{} ", self.spinner())),
            Row::new(name, tool).and(Style::new(), subject),
        );
        let row = self.titled(lead, title, &self.since(step.started_at_ms));
        match step.progress {
            Some((done, total)) => {
                let percent = (done / total * 100.0).clamp(0.0, 100.0).floor();
                row.and(dim(), format!(" · {percent}% ")).then(&bar(done, total))
            }
            None => row.then(&self.inline_wait(Some(step.step_id))),
        }
    }

    fn inline_wait(&self, under: Option<StepId>) -> Row {
        let agent = self.view.state.agent(under).filter(|_| self.detail != Detail::Full);
        agent.and_then(|agent| self.wait(agent, under, Row::new(dim(), " · "))).unwrap_or_default()
    }

    fn wait(&self, agent: &RunningAgent, under: Option<StepId>, lead: Row) -> Option<Row> {
        Some(match (&agent.wait, agent.compacting_since_ms) {
            (Some(Wait::Retry { attempt, at_ms }), _) => {
                let seconds = at_ms.saturating_sub(self.now_ms).div_ceil(1000);
                lead.and(Style::new().yellow(), format!("↻ retry {attempt} in {seconds}s"))
            }
            (Some(Wait::Reply { model, since_ms, is_held: true }), _)
                if *since_ms > self.now_ms && self.view.voice(under).is_none() =>
            {
                let seconds = (since_ms - self.now_ms).div_ceil(1000);
                let words = format!("◷ rate limit of {} · {seconds}s", clip(model, 36));
                lead.and(Style::new().yellow(), words)
            }
            (Some(Wait::Hook { name, since_ms }), _) => self.titled(
                lead,
                Row::new(Style::new().blue(), format!("↪ hook {}…", clip(name, 48))),
                &self.since(*since_ms),
            ),
            (_, Some(since_ms)) => self.titled(
                lead,
                Row::new(Style::new().blue(), "≡ compacting the context…"),
                &self.since(since_ms),
            ),
            (&Some(Wait::Download { ref model, done_bytes, total_bytes }), _) => {
                let sizes = format!(" {} / {}", HumanBytes(done_bytes), HumanBytes(total_bytes));
                let row = lead
                    .and(Style::new().cyan(), "↓ ")
                    .then(&bar(done_bytes as f64, total_bytes as f64));
                row.and(Style::new(), sizes).and(dim(), format!(" · {model}"))
            }
            (Some(Wait::Reply { model, since_ms, .. }), _) => {
                let (pulse, voice) =
                    (PULSE[(self.now_ms / 300 % 4) as usize], self.view.voice(under));
                let doing = match voice {
                    None => "waiting for",
                    Some((true, _)) => "thinking with",
                    Some((false, _)) => "writing with",
                };
                let title = Row::new(
                    Style::new().magenta(),
                    format!("{pulse} {doing} {}", clip(model, 36)),
                );
                let row = self.titled(lead, title, &self.since(*since_ms));
                match (voice, self.width.saturating_sub(row.columns() + 3)) {
                    (Some((_, words)), room @ 8..) if !words.is_empty() => {
                        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
                        row.and(dim(), " · ").and(dim().italic(), clip_start(&words, room))
                    }
                    _ => row,
                }
            }
            (None, None) => return None,
        })
    }
}
