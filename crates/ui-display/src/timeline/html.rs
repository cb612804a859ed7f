//! The waterfall as one HTML page. It has no script, and its content security policy forbids
//! scripts and requests, so even a mistake in escaping would be harmless.

use std::io::{self, Write};

use llm_do_ui_state::html::{Escaped, PAGE_STYLE};

use super::{Ending, Kind, Span, Timeline};
use crate::preview::{duration, usage_words};

/// A browser lays out only the groups that are in sight.
const GROUP_ROWS: usize = 200;
const MAX_INDENT: usize = 12;

impl Timeline {
    /// Writes a page that needs nothing else, where a click on a row opens its arguments and result.
    ///
    /// # Errors
    ///
    /// Any error from `out`.
    pub fn write_html(&self, title: &str, mut out: impl Write) -> io::Result<()> {
        let title = crate::preview::one_line(title, 200);
        let title = Escaped(&title);
        let steps = crate::preview::counted(self.0.tally().steps(), "step");
        write!(
            out,
            r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · llm-do</title><style>{PAGE_STYLE}</style></head><body>
<h1>{title}</h1><p class="note">run {} · {} · {steps}</p>"#,
            Escaped(self.0.run_id()),
            duration(self.0.now_ms()),
        )?;
        for note in self.notes(usize::MAX) {
            write!(out, r#"<p class="note">{}</p>"#, Escaped(&note))?;
        }
        write!(out, r#"<div class="totals">"#)?;
        self.write_totals(&mut out)?;
        write!(out, r#"</div><h2>Timeline</h2><p class="legend">"#)?;
        for kind in [Kind::Agent, Kind::Model, Kind::Tool, Kind::Approval, Kind::Compaction] {
            write!(out, r#"<span class="{0}"><i></i>{0}</span>"#, kind.name())?;
        }
        write!(
            out,
            r#"<span class="failed"><i></i>failed</span><span class="tool unfinished"><i></i>unfinished</span>"#
        )?;
        write!(out, r#"</p><div class="scale"><span></span><span class="ticks">"#)?;
        for quarter in 0..=4 {
            write!(
                out,
                "<span>{}</span>",
                duration(self.0.now_ms() / 4 * quarter + self.0.now_ms() % 4 * quarter / 4)
            )?;
        }
        write!(out, "</span></div><main><section>")?;
        for (number, (index, depth)) in (1..).zip(self.0.rows(|_| true)) {
            self.write_row(index, depth, &mut out)?;
            if number % GROUP_ROWS == 0 {
                write!(out, "</section><section>")?;
            }
        }
        writeln!(out, "</section></main></body></html>")?;
        out.flush()
    }

    fn write_totals(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "<table>")?;
        for (number, row) in self.0.tally().rows().iter().enumerate() {
            let tag = if number == 0 { "th" } else { "td" };
            write!(out, "<tr>")?;
            row.iter().try_for_each(|cell| write!(out, "<{tag}>{}</{tag}>", Escaped(cell)))?;
        }
        write!(out, "</table><table><tr><th>Slowest steps</th><th>Time</th>")?;
        for index in self.0.slowest_steps() {
            let span = &self.0.spans()[index];
            let (label, time) = (Escaped(&span.label), duration(span.duration_ms(self.0.now_ms())));
            write!(out, r##"<tr><td><a href="#s{index}">{label}</a></td><td>{time}</td>"##)?;
        }
        write!(out, "</table>")
    }

    fn write_row(&self, index: usize, depth: usize, out: &mut impl Write) -> io::Result<()> {
        let span @ Span { kind, label, details, .. } = &self.0.spans()[index];
        let (start, end) = self.0.extent(span);
        let ending = match span.ending {
            Ending::Fine => "",
            Ending::Failed => "failed",
            Ending::Waiting => "waiting",
            Ending::Unfinished => "unfinished",
        };
        let time = duration(span.duration_ms(self.0.now_ms()));
        let outcome = span.outcome.as_ref().map(|text| format!(" · {text}")).unwrap_or_default();
        let waits = if span.ending == Ending::Waiting { "waiting: " } else { "" };
        let tag = match self.tag(index) {
            tag if tag.is_empty() => tag,
            tag => format!("<code>{}</code> ", Escaped(&tag)),
        };
        let used = span.usage.and_then(|usage| usage_words(&usage));
        write!(
            out,
            r#"<details class="{} {ending}"><summary><span class="label" style="--depth:{}">{tag}{}</span><span class="track"><i style="left:{:.3}%;width:{:.3}%"></i></span><span class="time">{time}</span></summary>"#,
            kind.name(),
            depth.min(MAX_INDENT),
            Escaped(&format!("{waits}{}{outcome}", Self::title(span))),
            start * 100.0,
            (end - start) * 100.0,
        )?;
        let facts = [Some(format!("from {}", duration(span.start_ms))), used, Some(ending.into())];
        let facts: Vec<_> = facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect();
        write!(
            out,
            r#"<div id="s{index}"><p class="note">{} · {}</p>"#,
            Escaped(label),
            facts.join(" · ")
        )?;
        for (heading, text) in details {
            // A parser drops the line feed that follows the tag, and so keeps one that begins the text.
            write!(out, "<h3>{heading}</h3><pre>\n{}</pre>", Escaped(text))?;
        }
        writeln!(out, "</div></details>")
    }
}
