//! A model must not approve its own calls by running `llm-do runs approve`.

use llm_do_project::runtime::environment::{IN_RUN_VARIABLE, variable};

/// Whether a run has started this process, directly or not.
pub(crate) fn is_started_by_a_run() -> bool {
    variable(IN_RUN_VARIABLE).is_some() || has_a_run_above()
}

/// Checks the ancestor processes. A command can unset the variable, but Linux still shows the
/// environment that each ancestor was started with.
fn has_a_run_above() -> bool {
    const MAX_ANCESTORS: usize = 1000;
    let parent_of = |process: &String| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let program_of = |process: &str| std::fs::read_link(format!("/proc/{process}/exe")).ok();
    let (own_program, marker) = (program_of("self"), format!("{IN_RUN_VARIABLE}=1"));
    let mut ancestors =
        std::iter::successors(Some("self".to_owned()), parent_of).skip(1).take(MAX_ANCESTORS);
    ancestors.any(|process| {
        let variables = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        let is_marked = variables.split(|&byte| byte == 0).any(|entry| entry == marker.as_bytes());
        is_marked || program_of(&process).is_some_and(|program| Some(program) == own_program)
    })
}
