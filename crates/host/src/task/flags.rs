//! Where a run's flags come from, besides its own spec: the run before it, and the rules that the
//! user has kept.

use llm_do_project::{KeptRules, Project, events::ApprovalMode, journal::Header};
use serde::Deserialize;

use crate::{error::HostError, overrides::Overrides, spec::RunSpec};

/// The flags that `run` had, apart from the one that was for that run alone.
pub(crate) fn of(run: &Header) -> Result<Overrides, HostError> {
    let stored = run.origin.marks.flags.as_ref().map(Overrides::deserialize).transpose();
    let stored =
        stored.map_err(|error| HostError::UnreadableOverrides(run.run_id.clone(), error))?;
    Ok(Overrides { repeat_effects: false, ..stored.unwrap_or_default() })
}

/// Gives `spec` the flags of `earlier`, unless it drops them. This is idempotent.
pub(crate) fn inherit(
    spec: &mut RunSpec,
    earlier: &Header,
    is_same_task: bool,
) -> Result<(), HostError> {
    if !spec.reset_overrides {
        spec.overrides.inherit_from(&of(earlier)?, is_same_task);
    }
    Ok(())
}

/// Adds the allow rules that the user has kept for `project`. This is idempotent.
pub(crate) fn add_kept_rules(spec: &mut RunSpec, project: &Project) {
    let mut settings = project.runtime().settings().clone();
    spec.overrides.apply(&mut settings);
    // Kept rules stand for answers to requests for approval, and `reject_all` makes no requests.
    let is_asked = settings.approval_mode != ApprovalMode::RejectAll;
    match KeptRules::of(project.origin()).filter(|_| is_asked).map(|kept| kept.rules()) {
        None => {}
        Some(Ok(mut rules)) => {
            rules.retain(|rule| !spec.overrides.allow.contains(rule));
            spec.overrides.allow.append(&mut rules);
        }
        Some(Err(error)) => {
            let warning =
                format!("{error}; fix or remove the file; until then its rules do not apply");
            if !spec.warnings.contains(&warning) {
                spec.warnings.push(warning);
            }
        }
    }
}
