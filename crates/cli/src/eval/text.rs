//! The report of an eval, for a terminal or a log.

use llm_do_eval::{CaseReport, Report, Status, render::wording};
use llm_do_ui_display::{
    Look, clean,
    parts::{Tone, duration, one_line, paint, table},
};

use crate::args::EvalArgs;

/// The most cases that are shown. `-v` and the other reports have the rest.
const MAX_CASES: usize = 50;
const MAX_LINES: usize = 8;
const MAX_COLUMNS: usize = 300;
const LABEL_COLUMNS: usize = 10;

pub(super) fn report(report: &Report, args: &EvalArgs, look: Look) -> String {
    let is_whole = args.flags.output.verbose > 0;
    let most = if is_whole { usize::MAX } else { MAX_CASES };
    let list = |lines: Vec<String>, gap: &str| {
        let more = (lines.len() > most)
            .then(|| format!("… and {} more; -v shows them all", lines.len() - most));
        lines.into_iter().take(most).chain(more).collect::<Vec<_>>().join(gap)
    };
    let shown = report.cases.iter().filter(|case| is_whole || case.status != Status::Passed);
    let mut sections =
        vec![list(shown.map(|case| case_lines(case, report, is_whole, look)).collect(), "\n\n")];

    let flaky = report.cases.iter().filter(|case| case.flaky);
    let flaky = flaky.map(|case| {
        format!(
            "{} {}: {}",
            paint(look, Tone::Doubtful, "flaky"),
            one_line(&wording::title(case, report), MAX_COLUMNS),
            wording::rate(case)
        )
    });
    sections.push(list(flaky.collect(), "\n"));

    let models: Vec<Vec<_>> = wording::model_table(report)
        .iter()
        .map(|row| row.iter().map(|cell| one_line(cell, 60)).collect())
        .collect();
    sections.push(table(&models, 1, look) + &clean(&wording::judges(report).unwrap_or_default()));
    let reuse: Vec<_> =
        wording::reuse(report).iter().map(|line| one_line(line, MAX_COLUMNS)).collect();
    sections.push(reuse.join("\n"));

    for (id, comparison) in report
        .baseline
        .iter()
        .flat_map(|baseline| baseline.comparisons.iter().map(|one| (&baseline.id, one)))
    {
        let mut lines = vec![paint(
            look,
            Tone::Strong,
            &one_line(&wording::comparison_title(id, comparison, report), MAX_COLUMNS),
        )];
        for (tone, label, changes) in
            [(Tone::Bad, "broke ", &comparison.broke), (Tone::Good, "mended", &comparison.mended)]
        {
            let line = |change| {
                format!(
                    "  {}  {}",
                    paint(look, tone, label),
                    one_line(&wording::change(change), MAX_COLUMNS)
                )
            };
            lines.extend(
                Some(list(changes.iter().map(line).collect(), "\n"))
                    .filter(|text| !text.is_empty()),
            );
        }
        lines.push(format!("  {}", wording::conclusion(comparison)));
        sections.push(lines.join("\n"));
    }

    let mut last = vec![wording::counts(report), duration(report.duration_ms)];
    if args.threshold < 1.0 {
        let verb = if report.meets(args.threshold) { "meets" } else { "misses" };
        last.push(format!("{verb} the threshold of {}", wording::percent(Some(args.threshold))));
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
    for (mut label, text) in
        case.typical_trial().into_iter().flat_map(|trial| wording::account(trial, is_whole))
    {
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
