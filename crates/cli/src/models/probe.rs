//! `llm-do models test`.

use std::sync::Arc;

use llm_do_eval::probe::{Check, Checked, Probe};
use llm_do_project::runtime::Model;
use llm_do_ui_adapter::inert_json;
use llm_do_ui_display::clean;
use serde_json::json;

use crate::{
    exit::Exit,
    output::{print, tell},
};

pub(super) async fn test(model: Arc<dyn Model>, secrets: Vec<String>, as_json: bool) -> Exit {
    let probe = Probe { model, secrets, on_download: tell_of_download };
    let mut rows = Vec::new();
    let mut has_failed = false;
    for check in Check::ALL {
        let name = check.name();
        let Checked { passed, duration, detail } = probe.run(check).await;
        has_failed |= !passed;
        if as_json {
            let duration_ms = duration.as_millis() as u64;
            rows.push(json!({
                "check": name, "passed": passed, "duration_ms": duration_ms, "detail": detail,
            }));
            continue;
        }
        let verdict = if passed { "ok" } else { "FAILED" };
        let seconds = duration.as_secs_f64();
        let detail = clean(&detail).replace('\n', " ");
        let printed = print(&format!("{name:<11}  {verdict:<6}  {seconds:>5.1} s  {detail}"));
        if printed != Exit::Success {
            return printed;
        }
    }
    let printed = if as_json { print(&inert_json(&rows.into())) } else { Exit::Success };
    if printed == Exit::Success && has_failed { Exit::Failed } else { printed }
}

fn tell_of_download(model: &str, total_bytes: u64) {
    tell(&format!("downloading {model} ({} MB)", total_bytes / 1_000_000));
}
