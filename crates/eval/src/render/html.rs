//! The report of an eval as one HTML page. It has no script, and its content security policy
//! forbids scripts and requests.

use llm_do_ui_state::{
    html::{Escaped, PAGE_STYLE},
    preview::duration,
};

use super::wording;
use crate::{CaseReport, Comparison, Report, Status};

const STYLE: &str = include_str!("report.css");

/// The report as a page that needs nothing else.
pub fn html(report: &Report) -> String {
    let counts = wording::counts(report);
    let id = Escaped(&report.id);
    let mut page = format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{counts} · llm-do eval</title><style>{PAGE_STYLE}{STYLE}</style></head><body>
<h1>{counts}</h1><p class="note">eval {id} · {} · {}</p><div class="wide"><table>"#,
        Escaped(&report.project),
        duration(report.duration_ms),
    );
    for (number, row) in wording::model_table(report).iter().enumerate() {
        let tag = if number == 0 { "th" } else { "td" };
        page += &format!(
            "<tr>{}</tr>",
            row.iter().map(|cell| format!("<{tag}>{}</{tag}>", Escaped(cell))).collect::<String>()
        );
    }
    page += &format!(
        r#"</table></div><p class="note">{}</p>"#,
        Escaped(&wording::judges(report).unwrap_or_default())
    );
    for line in wording::reuse(report) {
        page += &format!(r#"<p class="note">{}</p>"#, Escaped(&line));
    }
    if let Some(baseline) = &report.baseline {
        page.extend(baseline.comparisons.iter().map(|one| comparison(&baseline.id, one, report)));
    }
    for (status, heading) in
        [(Status::Error, "Errors"), (Status::Failed, "Failed"), (Status::Passed, "Passed")]
    {
        let cases: String = report
            .cases
            .iter()
            .filter(|one| one.status == status)
            .map(|one| case(one, report))
            .collect();
        if !cases.is_empty() {
            page += &format!("<h2>{heading}</h2>{cases}");
        }
    }
    page + "</body></html>\n"
}

fn comparison(id: &str, comparison: &Comparison, report: &Report) -> String {
    let lists = [("bad", "broke", &comparison.broke), ("good", "mended", &comparison.mended)];
    let items = lists.into_iter().flat_map(|(class, label, changes)| {
        changes.iter().map(move |change| {
            format!(
                r#"<li><b class="{class}">{label}</b> {}</li>"#,
                Escaped(&wording::change(change))
            )
        })
    });
    let title = wording::comparison_title(id, comparison, report);
    let conclusion = wording::conclusion(comparison);
    format!(
        "<h2>{}</h2><p>{}</p><ul>{}</ul>",
        Escaped(&title),
        Escaped(&conclusion),
        items.collect::<String>()
    )
}

fn sign(status: Status) -> &'static str {
    match status {
        Status::Passed => r#"<b class="good">✓</b>"#,
        Status::Failed => r#"<b class="bad">✗</b>"#,
        Status::Error => r#"<b class="doubtful">!</b>"#,
    }
}

fn case(case: &CaseReport, report: &Report) -> String {
    let entry =
        |(label, text): (&str, String)| format!("<dt>{label}</dt><dd>{}</dd>", Escaped(&text));
    let input = case.input.as_str().map_or_else(|| format!("{:#}", case.input), String::from);
    let mut body = format!("<dl>{}</dl>", entry(("input", input)));
    for (number, trial) in (1..).zip(&case.trials) {
        body.extend(
            (report.repeat > 1).then(|| format!("<h3>{} Trial {number}</h3>", sign(trial.status))),
        );
        body += &format!(
            "<dl>{}</dl>",
            wording::account(trial, true).into_iter().map(entry).collect::<String>()
        );
    }
    let rate =
        if report.repeat > 1 { format!(" · {}", wording::rate(case)) } else { String::new() };
    format!(
        r#"<details class="case"{}><summary>{} {}{} <span class="note">{}{rate}</span></summary>{body}</details>"#,
        if case.status != Status::Passed && report.repeat == 1 { " open" } else { "" },
        sign(case.status),
        Escaped(&wording::title(case, report)),
        if case.flaky { r#" <b class="doubtful">flaky</b>"# } else { "" },
        Escaped(&case.file),
    )
}
