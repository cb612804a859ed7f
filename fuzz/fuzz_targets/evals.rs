//! Eval files, and Markdown subagents, whose frontmatter is read more forgivingly than an `.agent` file's.

#![no_main]

use llm_do_fuzz::{file, scripted};
use llm_do_project::{Project, Report};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = Project::builder(file("helper.md", data)).check().to_string();

    let rows = file("evals/rows.csv", "text,label\nHi,yes\n");
    file("evals/cases.yaml", data);
    let mut report = Report::default();
    llm_do_eval::check(
        rows.ancestors().nth(2).unwrap(),
        || scripted(serde_json::json!([])).load().ok(),
        &mut report,
    );
    let _ = report.to_string();
});
