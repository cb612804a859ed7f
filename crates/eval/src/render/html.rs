//! The report of an eval as one HTML page. It has no script, and its content security policy
//! forbids scripts and requests.

use llm_do_ui_state::{
    html::{Escaped, PAGE_STYLE},
    preview::duration,
};

use crate::{
    CaseReport, Report, Status,
    view::{
        self,
        markup::{self, Links},
        wording,
    },
};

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
<title>{counts} · llm-do eval</title><style>{PAGE_STYLE}{STYLE}{}</style></head><body>
<h1>{counts}</h1><p class="note">eval {id} · {} · {}</p>{}"#,
        markup::STYLE,
        Escaped(&report.project),
        duration(report.duration_ms),
        markup::of(&view::sections(report), Links::None),
    );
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
    let mut body = String::new();
    // The account of a conversation has each of its inputs.
    if case.trials.iter().any(|trial| trial.conversation.is_empty()) {
        body += &format!("<dl>{}</dl>", entry(("input", wording::input(&case.input))));
    }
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
