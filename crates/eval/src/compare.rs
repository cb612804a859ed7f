//! Compares an eval with an earlier one.

use crate::{
    case_report::CaseReport,
    comparison::{Baseline, cases},
    report::Report,
};

/// Compares each model with itself in `earlier`, or else with that eval's first model.
pub fn reports(earlier: &Report, later: &Report) -> Baseline {
    fn of<'a>(report: &'a Report, model: &str) -> Vec<&'a CaseReport> {
        report.cases.iter().filter(|case| case.model == model).collect()
    }
    let compare = |model: &String| {
        let same = earlier.models.iter().find(|old| old.model == *model);
        let old = &same.or(earlier.models.first())?.model;
        Some(cases((old, &of(earlier, old)), (model, &of(later, model))))
    };
    Baseline {
        id: earlier.id.clone(),
        comparisons: later.models.iter().filter_map(|new| compare(&new.model)).collect(),
    }
}
