//! The report of an eval as JUnit XML, which CI systems show.

use llm_do_ui_state::{clean, html::Escaped};

use crate::{CaseReport, Report, Status, view::wording};

/// XML has no way to write most control characters, or these two, even escaped.
fn escaped(text: &str) -> String {
    Escaped(&clean(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).to_string()
}

fn seconds<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> f64 {
    cases
        .into_iter()
        .flat_map(|case| &case.trials)
        .map(|trial| trial.original().duration_ms)
        .sum::<u64>() as f64
        / 1000.0
}

fn totals(cases: &[CaseReport]) -> String {
    let count = |status| cases.iter().filter(|case| case.status == status).count();
    let failures = count(Status::Failed);
    let errors = count(Status::Error);
    format!(
        r#"tests="{}" failures="{failures}" errors="{errors}" time="{:.3}""#,
        cases.len(),
        seconds(cases)
    )
}

/// The report with a test suite for each eval file.
pub fn junit(report: &Report) -> String {
    let mut lines = vec![
        r#"<?xml version="1.0" encoding="UTF-8"?>"#.into(),
        format!(r#"<testsuites name="llm-do eval" {}>"#, totals(&report.cases)),
    ];
    for suite in report.cases.chunk_by(|a, b| a.file == b.file) {
        let file = escaped(&suite[0].file);
        lines.push(format!(r#"  <testsuite name="{file}" {} skipped="0">"#, totals(suite)));
        for case in suite {
            let name = escaped(&wording::title(case, report));
            lines.push(format!(
                r#"    <testcase name="{name}" classname="{file}" time="{:.3}">"#,
                seconds([case])
            ));
            lines.extend(outcome(case, report));
            lines.extend(reuse(case));
            lines.push("    </testcase>".into());
        }
        lines.push("  </testsuite>".into());
    }
    lines.join("\n") + "\n</testsuites>\n"
}

/// Says what the trials of `case` have reused, if anything.
fn reuse(case: &CaseReport) -> Option<String> {
    let line = |(number, trial)| Some(format!("trial {number} reused {}", wording::reused(trial)?));
    let lines: Vec<_> = (1..=case.trials.len()).zip(&case.trials).filter_map(line).collect();
    (!lines.is_empty())
        .then(|| format!("      <system-out>{}</system-out>", escaped(&lines.join("\n"))))
}

fn outcome(case: &CaseReport, report: &Report) -> Option<String> {
    let tag = match case.status {
        Status::Passed => return None,
        Status::Failed => "failure",
        Status::Error => "error",
    };
    let trial = case.typical_trial()?;
    let account =
        wording::account(trial, false).into_iter().map(|(label, text)| format!("{label}: {text}"));
    let text = (report.repeat > 1)
        .then(|| wording::rate(case))
        .into_iter()
        .chain(account)
        .collect::<Vec<_>>()
        .join("\n");
    Some(format!(
        r#"      <{tag} message="{}">{}</{tag}>"#,
        escaped(&trial.first_fault().unwrap_or_default()),
        escaped(&text)
    ))
}
