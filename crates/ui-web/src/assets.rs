//! The page's files, which are inside the binary.

use axum::{
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
};

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "app.js" "api.js" "dom.js" "format.js" "json.js" "navigation.js" "place.js" "icon.svg"
    "base.css" "parts.css" "rerun.css" "run.css" "screens.css"
    "parts/approval.js" "parts/basics.js" "parts/commands.js" "parts/composer.js" "parts/diff.js" "parts/draft.js"
    "parts/fields.js" "parts/finder.js" "parts/form.js" "parts/kept-files.js" "parts/markdown.js" "parts/plot.js"
    "parts/report.js" "parts/rerun.js" "parts/resume.js" "parts/sent.js" "parts/step.js" "parts/tree.js"
    "screens/approvals.js" "screens/changes.js" "screens/chat.js" "screens/compare.js" "screens/job.js" "screens/jobs.js"
    "screens/run.js" "screens/runs.js" "screens/two-runs.js"
];

/// The HTML report of an eval has this sheet too.
const REPORT_STYLE: (&str, &str) = ("report.css", llm_do_eval::view::markup::STYLE);

/// A file under `/page/`. Any other path is a view, which the one page draws from its address.
pub(crate) async fn serve(uri: Uri) -> Response {
    let Some(name) = uri.path().strip_prefix("/page/") else {
        return if uri.path().starts_with("/api/") {
            StatusCode::NOT_FOUND.into_response()
        } else {
            Html(index()).into_response()
        };
    };
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    match FILES.iter().chain([&REPORT_STYLE]).find(|(own, _)| *own == name) {
        Some(&(_, text)) => ([(CONTENT_TYPE, media_type)], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// It names all modules, so that the browser need not find them one import at a time.
fn index() -> String {
    let modules = FILES.iter().filter(|(name, _)| name.ends_with(".js"));
    let links: String = modules
        .map(|(name, _)| format!(r#"<link rel="modulepreload" href="/page/{name}">"#))
        .collect();
    include_str!("../page/index.html").replace("</head>", &(links + "</head>"))
}
