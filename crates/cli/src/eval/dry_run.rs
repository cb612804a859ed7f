//! What `eval --dry-run` prints.

use llm_do_eval::DryRun;
use llm_do_ui_display::parts::counted;
use serde_json::json;

use crate::{
    args::{DisplayChoice, EvalArgs},
    exit::Exit,
    many::forecast,
    output::print,
};

pub(super) fn print_it(DryRun { cases, trials, forecasts }: &DryRun, args: &EvalArgs) -> Exit {
    if args.json || args.flags.output.display == DisplayChoice::Json {
        return print(
            &json!({ "cases": cases, "trials": trials, "models": forecasts }).to_string(),
        );
    }
    let mut lines = vec![format!(
        "{} to run, in {}.",
        counted(*cases as u64, "case"),
        counted(*trials as u64, "trial")
    )];
    for model in forecasts {
        lines.push(forecast::figures(model));
        lines.push(forecast::grounds(model, "trial", |id| format!("the eval {id}")));
    }
    if args.reuse.is_some() || args.resume {
        lines.push(forecast::REUSE_MAKES_IT_LESS.into());
    }
    print(&lines.join("\n"))
}
