//! The waterfall as text.

use std::{collections::HashMap, fmt::Write};

use console::Style;
use llm_do_ui_state::reuse::MAX_NAMED;

use super::{Ending, Kind, Span, Timeline};
use crate::{
    Look,
    preview::{cost, duration, usage_words},
    width::{clip, pad},
};

const TIME_COLUMNS: usize = 7;
const COST_COLUMNS: usize = 11;
/// What the labels and the bars keep, however narrow the terminal is.
const MIN_ROOM: usize = 8;
const MAX_INDENT: usize = 8;
/// When the rows do not fit, these limits on the calls of each script and phase are tried.
const CALLS_PER_GROUP: [usize; 5] = [50, 20, 10, 5, 2];

/// One row of the waterfall.
struct Listed {
    index: usize,
    depth: usize,
    /// It stands for so many calls or log lines that are left out.
    left_out: Option<usize>,
}

fn bar_of(kind: Kind) -> (&'static str, Style) {
    match kind {
        Kind::Run | Kind::Agent | Kind::Phase => ("─", Style::new().blue()),
        Kind::Model => ("▒", Style::new().magenta()),
        Kind::Tool => ("█", Style::new().cyan()),
        Kind::Approval => ("░", Style::new().yellow()),
        Kind::Retry | Kind::Message | Kind::Log => ("·", Style::new().yellow()),
        Kind::Compaction => ("≡", Style::new().blue()),
    }
}

fn price_of(span: &Span) -> Option<String> {
    span.usage?.cost_usd.filter(|&usd| usd > 0.0).map(|usd| cost(Some(usd)))
}

/// What the span has used, less the price that [`price_of`] gives.
fn label_words(span: &Span) -> Option<String> {
    let mut usage = span.usage?;
    usage.cost_usd = usage.cost_usd.map(|_| 0.0);
    usage_words(&usage)
}

impl Timeline {
    /// At most `most_rows` rows. The many calls of a script give way first, so that what came after
    /// them is still there.
    fn listed(&self, most_rows: usize) -> Vec<Listed> {
        let without = |hidden: HashMap<usize, Option<usize>>| -> Vec<Listed> {
            let row = |(index, depth)| match hidden.get(&index) {
                Some(None) => None,
                count => Some(Listed { index, depth, left_out: count.copied().flatten() }),
            };
            self.0.rows(|index| !hidden.contains_key(&index)).filter_map(row).collect()
        };
        let mut rows = without(HashMap::new());
        for most_calls in CALLS_PER_GROUP {
            if rows.len() > most_rows {
                rows = without(self.0.calls_beyond(most_calls));
            }
        }
        rows.truncate(most_rows);
        rows
    }

    /// The waterfall, of at most `most_rows` rows, then the totals by agent and the slowest steps.
    pub fn to_text(&self, columns: usize, most_rows: usize, look: Look) -> String {
        let (dim, bold) = (Style::new().dim(), Style::new().bold());
        // A cost gets a column of its own, since a long label would push it out of sight.
        let has_costs = self.0.spans().iter().any(|span| price_of(span).is_some());
        let cost_columns = if has_costs { COST_COLUMNS } else { 0 };
        let room = columns.clamp(30, 200) - TIME_COLUMNS - cost_columns - 3;
        // So does an id, which is of no use unless it is whole.
        let rows = self.listed(most_rows);
        let tags = rows.iter().map(|row| self.tag(row.index).len());
        let tag_columns = tags.max().filter(|&most| most > 0).map_or(0, |most| most + 1);
        let shared = room.saturating_sub(tag_columns).max(MIN_ROOM);
        let label_columns = (room / 2).min(56).min(shared * 2 / 3);
        let bar_columns = shared - label_columns;
        let whole = duration(self.0.now_ms());
        let (before, rest) = (label_columns + tag_columns, bar_columns - 1);
        let scale = format!("{:before$} 0{whole:>rest$}", "");
        let mut text = look.paint(&dim, &scale) + "\n";
        for &Listed { index, depth, left_out } in &rows {
            let span = &self.0.spans()[index];
            let indent = "  ".repeat(depth.min(MAX_INDENT));
            let note = match left_out {
                Some(count) => Some(format!("… {count} more")),
                None => (span.kind == Kind::Log).then(|| format!("│ {}", span.label)),
            };
            if let Some(note) = note {
                text += &look.paint(&dim, &clip(&(indent + &note), room + TIME_COLUMNS));
                text += "\n";
                continue;
            }
            let (mark, style) = match span.ending {
                Ending::Fine if matches!(span.kind, Kind::Run | Kind::Agent | Kind::Phase) => {
                    ("", bold.clone())
                }
                Ending::Fine => ("", Style::new()),
                Ending::Failed => ("✗ ", Style::new().red()),
                Ending::Waiting => ("⋯ waiting: ", Style::new().yellow()),
                Ending::Unfinished => ("⋯ ", Style::new().yellow()),
            };
            let used = label_words(span);
            let used = used.map(|words| format!(" · {words}")).unwrap_or_default();
            let label = format!("{indent}{mark}{}{used}", Self::title(span));
            let _ = writeln!(
                text,
                "{} {}{} {:>TIME_COLUMNS$}{}",
                look.paint(&style, &pad(&clip(&label, label_columns), label_columns)),
                look.paint(&dim, &pad(&self.tag(index), tag_columns)),
                self.bar(span, bar_columns, look),
                duration(span.duration_ms(self.0.now_ms())),
                price_of(span).map(|price| format!("{price:>COST_COLUMNS$}")).unwrap_or_default(),
            );
            if let Some(outcome) = &span.outcome {
                let line = format!("{}{outcome}", "  ".repeat(depth.min(MAX_INDENT) + 1));
                let style = if span.ending == Ending::Failed { &style } else { &dim };
                text += &look.paint(style, &clip(&line, room + TIME_COLUMNS));
                text += "\n";
            }
        }
        let shown = rows.iter().filter(|row| row.left_out.is_none()).count();
        if let hidden @ 1.. = self.0.spans().len() - shown {
            text += &look.paint(&dim, &format!("+{hidden} more rows; --all or --html shows them"));
            text += "\n";
        }
        let legend = [(Kind::Model, "model"), (Kind::Tool, "tool"), (Kind::Approval, "approval")];
        for (kind, name) in legend {
            let (cell, style) = bar_of(kind);
            text += &format!("{} {}  ", look.paint(&style, cell), look.paint(&dim, name));
        }
        text += &look.paint(&dim, "✗ failed  ⋯ unfinished");
        text += "\n\n";
        let notes = self.notes(if most_rows == usize::MAX { most_rows } else { MAX_NAMED });
        if !notes.is_empty() {
            text += &look.spell(&notes.join("\n"));
            text += "\n\n";
        }
        text += &crate::tally::to_text(self.0.tally(), columns, look);

        let slowest = self.0.slowest_steps();
        if !slowest.is_empty() {
            text += &format!("\n{}\n", look.paint(&bold, "Slowest steps"));
        }
        for span in slowest.into_iter().map(|index| &self.0.spans()[index]) {
            let time = duration(span.duration_ms(self.0.now_ms()));
            let _ =
                writeln!(text, "{time:>TIME_COLUMNS$}  {}", look.spell(&clip(&span.label, room)));
        }
        text
    }

    /// However short a span is, it gets one cell.
    fn bar(&self, span: &Span, columns: usize, look: Look) -> String {
        let (start, end) = self.0.extent(span);
        let first = ((start * columns as f64) as usize).min(columns - 1);
        let past = ((end * columns as f64).round() as usize).clamp(first + 1, columns);
        let (cell, style) = bar_of(span.kind);
        let style = if span.ending == Ending::Failed { Style::new().red() } else { style };
        let bar = look.paint(&style, &cell.repeat(past - first));
        format!("{}{bar}{}", " ".repeat(first), " ".repeat(columns - past))
    }
}
