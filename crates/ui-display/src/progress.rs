//! The progress of a batch or an eval, on one line.

use std::time::Duration;

use console::Style;

use crate::{
    Look,
    preview::{cost, duration},
    width::{clip, columns_of},
};

const MIN_BAR: usize = 5;
const MAX_BAR: usize = 30;

/// How far a set of runs is.
pub struct ManyRuns<'a> {
    /// What they are, such as `rows`.
    pub noun: &'a str,
    /// How many there are.
    pub total: usize,
    /// How many have ended.
    pub ended: usize,
    /// How many of those had ended before `elapsed` began.
    pub ended_before: usize,
    /// How many have ended badly, by the way in which they did.
    pub troubles: Vec<(usize, &'a str)>,
    /// The time so far.
    pub elapsed: Duration,
    /// The cost so far, and that expected for all.
    pub cost_usd: Option<(f64, f64)>,
}

impl ManyRuns<'_> {
    /// Such as `120/1000 rows · 2 failed · 14.2/s · 1m02s left · $0.0310 of ~$0.2583`.
    pub fn words(&self) -> String {
        let mut parts = vec![format!("{}/{} {}", self.ended, self.total, self.noun)];
        parts.extend(self.troubles.iter().map(|(count, word)| format!("{count} {word}")));
        let rate = (self.ended - self.ended_before) as f64 / self.elapsed.as_secs_f64().max(0.001);
        if rate > 0.0 {
            parts.push(if rate < 1.0 {
                format!("{:.1}/min", rate * 60.0)
            } else {
                format!("{rate:.1}/s")
            });
            let seconds = ((self.total - self.ended) as f64 / rate).ceil() as u64;
            parts.push(match seconds {
                ..60 => format!("{seconds}s left"),
                60..3600 => format!("{} left", duration(seconds * 1000)),
                _ => format!("{}h{:02}m left", seconds / 3600, seconds % 3600 / 60),
            });
        }
        if let Some((spent, expected)) = self.cost_usd.filter(|&(spent, _)| spent > 0.0) {
            parts.push(format!("{} of ~{}", cost(Some(spent)), cost(Some(expected))));
        }
        parts.join(" · ")
    }

    /// Those words after a bar, if there is room for one, on a line that does not wrap.
    pub fn bar(&self, columns: usize, look: Look) -> String {
        let words = clip(&self.words(), columns.saturating_sub(1));
        let width = columns.saturating_sub(columns_of(&words) + 2).min(MAX_BAR);
        if width < MIN_BAR {
            return look.spell(&words).into();
        }
        let full = width * self.ended / self.total.max(1);
        let [done, left] = [
            (Style::new().cyan(), "█".repeat(full)),
            (Style::new().dim(), "░".repeat(width - full)),
        ]
        .map(|(style, cells)| look.paint(&style, &cells));
        format!("{done}{left} {}", look.spell(&words))
    }
}
