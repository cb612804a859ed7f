//! The report of an eval, for a terminal or a log.

use llm_do_eval::{
    CaseReport, Report, Status,
    view::{self, wording},
};
use llm_do_ui_display::{
    Look,
    parts::{Tone, duration, one_line, paint},
};

use super::layout::Layout;
use crate::args::EvalArgs;

const MAX_LINES: usize = 8;
const MAX_COLUMNS: usize = 300;
const LABEL_COLUMNS: usize = 10;

pub(super) fn report(report: &Report, args: &EvalArgs, look: Look) -> String {
    let is_whole = args.flags.output.verbose > 0;
    let shown = report.cases.iter().filter(|case| is_whole || case.status != Status::Passed);
    let cases = shown.map(|case| case_lines(case, report, is_whole, look)).collect();
    let layout = Layout { look, is_whole };
    let mut sections = vec![layout.first_of(cases, "\n\n")];
    sections.extend(view::sections(report).iter().map(|section| layout.section(section)));

    let mut last = vec![wording::counts(report), duration(report.duration_ms)];
    if let Some(threshold) = args.threshold.filter(|&threshold| threshold < 1.0) {
        let verb = if report.meets(threshold) { "meets" } else { "misses" };
        last.push(format!("{verb} the threshold of {}", wording::percent(Some(threshold))));
    }
    last.extend((!args.flags.no_journal).then(|| format!("eval {}", report.id)));
    sections.push(paint(look, Tone::Strong, &last.join(" · ")));
    let sections: Vec<_> = sections
        .iter()
        .map(|section| section.trim_end())
        .filter(|section| !section.is_empty())
        .collect();
    sections.join("\n\n")
}

fn case_lines(case: &CaseReport, report: &Report, is_whole: bool, look: Look) -> String {
    let sign = match case.status {
        Status::Passed => paint(look, Tone::Good, "✓"),
        Status::Failed => paint(look, Tone::Bad, "✗"),
        Status::Error => paint(look, Tone::Doubtful, "!"),
    };
    let rate =
        if report.repeat > 1 { format!(" · {}", wording::rate(case)) } else { String::new() };
    let place =
        paint(look, Tone::Faint, &format!(" · {}{rate}", one_line(&case.file, MAX_COLUMNS)));
    let mut lines =
        vec![format!("{sign} {}{place}", one_line(&wording::title(case, report), MAX_COLUMNS))];
    let row = case.row.clone().map(|row| ("row", row));
    let account = case.typical_trial().into_iter().flat_map(|it| wording::account(it, is_whole));
    for (mut label, text) in row.into_iter().chain(account) {
        let text = if text.trim().is_empty() { "(nothing)" } else { text.trim() };
        let hidden = text.lines().count().saturating_sub(MAX_LINES);
        let rows = text.lines().take(MAX_LINES).map(|line| one_line(line, MAX_COLUMNS));
        for row in rows.chain((hidden > 0).then(|| format!("… and {hidden} more lines"))) {
            let label =
                paint(look, Tone::Faint, &format!("{:LABEL_COLUMNS$}", std::mem::take(&mut label)));
            lines.push(format!("    {label}{row}"));
        }
    }
    lines.join("\n")
}
