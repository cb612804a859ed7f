//! Each running agent and step under its parent. Only the rows that are shown are laid out.

use console::Style;
use indicatif::HumanBytes;
use llm_do_ui_adapter::StepId;

use super::view::View;
use crate::{
    RunningAgent, RunningStep, Wait,
    preview::{duration, usage_words},
    row::Row,
    width::{clip, clip_start},
};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const PULSE: [&str; 4] = ["◇", "◈", "◆", "◈"];
const BAR_COLUMNS: usize = 16;
/// Deeper rows indent no further.
const MAX_DEPTH: usize = 8;

pub(super) struct Tree<'a> {
    view: &'a View,
    now_ms: u64,
    width: usize,
    room: usize,
    /// Waits and output get rows of their own.
    is_roomy: bool,
    rows: Vec<Row>,
    shown_steps: usize,
}

fn dim() -> Style {
    Style::new().dim()
}

fn bar(done: f64, total: f64) -> Row {
    let filled = ((done / total).clamp(0.0, 1.0) * BAR_COLUMNS as f64) as usize;
    Row::new(Style::new().cyan(), "█".repeat(filled)).and(dim(), "░".repeat(BAR_COLUMNS - filled))
}

impl<'a> Tree<'a> {
    /// At most `room` rows: with all detail if that fits, else one for each step, else "+N more".
    pub(super) fn rows(view: &'a View, now_ms: u64, width: usize, room: usize) -> Vec<Row> {
        let lay_out = |is_roomy, room| {
            let mut tree =
                Self { view, now_ms, width, room, is_roomy, rows: Vec::new(), shown_steps: 0 };
            tree.add_entry();
            tree
        };
        for is_roomy in [true, false] {
            let tree = lay_out(is_roomy, room + 1);
            if tree.rows.len() <= room {
                return tree.rows;
            }
        }
        let Self { mut rows, shown_steps, .. } = lay_out(false, room.saturating_sub(1));
        let hidden = view.state.running_steps().len() - shown_steps;
        rows.push(Row::new(dim(), format!("  +{hidden} more")));
        rows.truncate(room);
        rows
    }

    fn add(&mut self, row: Row) {
        if self.rows.len() < self.room {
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
        let mut steps = state.steps_under(parent).peekable();
        let branch =
            |is_last| Row::new(dim(), format!("{stem}{} ", if is_last { '└' } else { '├' }));
        if let Some(agent) = state.agent(parent).filter(|_| self.is_roomy)
            && let Some(row) = self.wait(agent, parent, branch(steps.peek().is_none()))
        {
            self.add(row);
        }
        while self.rows.len() < self.room
            && let Some(step) = steps.next()
        {
            let is_last = steps.peek().is_none();
            self.add(self.step(step, branch(is_last)));
            self.shown_steps += 1;
            let stem = if depth < MAX_DEPTH {
                format!("{stem}{} ", if is_last { ' ' } else { '│' })
            } else {
                stem.to_owned()
            };
            for line in step.output.iter().filter(|_| self.is_roomy).collect::<Vec<_>>() {
                self.add(Row::new(dim(), format!("{stem}  {line}")));
            }
            self.add_children(Some(step.step_id), &stem, depth + 1);
        }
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
        let (tool, subject) = title.split_at(title.find(' ').unwrap_or(title.len()));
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
        let agent = self.view.state.agent(under).filter(|_| !self.is_roomy);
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
