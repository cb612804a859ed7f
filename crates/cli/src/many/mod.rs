//! What `batch` and `eval` share: applying their flags to each run, and showing their progress.

pub(crate) mod forecast;
mod monitor;

use llm_do_batch::{Error, Selection, Share, Shared, Stop, data};
use llm_do_host::{Approvals, Following, Host, RunSpec, Terms};
use llm_do_project::{CancelHandle, Project, ProjectBuilder, runtime::BudgetLimits};

pub(crate) use self::monitor::Watch;
use crate::{
    args::{FleetFlags, ManyFlags},
    detached,
    error::CommandError,
    exit::Exit,
    log, logging,
    output::fail,
    signals::{allow_many_files, with_signals},
};

pub(crate) fn start(
    flags: &ManyFlags,
    work: impl AsyncFnOnce(CancelHandle) -> Result<Exit, Error>,
) -> Exit {
    if let Err(message) = logging::start(&flags.output) {
        return fail(Exit::Usage, &message);
    }
    allow_many_files();
    with_signals(async |cancel, _| match (work(cancel.clone()).await, cancel.reason()) {
        (Ok(exit), _) => exit,
        // A reader that has gone makes a write fail too.
        (Err(_), Some(reason)) if Exit::from(reason) == Exit::OutputClosed => Exit::OutputClosed,
        (Err(Error::Usage(message)), _) => fail(Exit::Usage, &message),
        (Err(error @ (Error::Vanished { .. } | Error::KeyChanged(_))), _) => {
            fail(Exit::Usage, &error.to_string())
        }
        (Err(Error::Storage(message)), _) => fail(Exit::Failed, &message),
    })
}

impl ManyFlags {
    /// The budget for all runs together, and what else holds for all of them.
    pub(crate) fn shared(&self) -> Shared {
        let overrides = self.settings.to_overrides();
        let limits =
            BudgetLimits { max_tokens: overrides.max_tokens, max_cost_usd: overrides.max_cost_usd };
        let terms = Terms { limits, job: detached::own_id().into() };
        Shared {
            terms,
            may_repeat_effects: self.repeat_effects,
            only_collects: self.only_collects,
            ..Shared::default()
        }
    }

    pub(crate) fn selection(&self) -> Selection {
        let sample = self.sample.map(|rows| Share::Sample { rows, seed: self.seed });
        let share = sample.or(self.limit.map(Share::First)).unwrap_or_default();
        Selection { conditions: self.conditions.clone(), share }
    }

    pub(crate) fn data_options(&self) -> data::Options {
        data::Options { sheet: self.sheet.clone(), skips_bad_rows: self.skip_bad_rows }
    }

    /// The spec of each run. It leaves out the budget, so that a project's own limits still apply
    /// to each run.
    pub(crate) fn spec(&self) -> RunSpec {
        let mut spec = RunSpec::default();
        spec.overrides = self.settings.to_overrides();
        spec.overrides.max_tokens = None;
        spec.overrides.max_cost_usd = None;
        spec.no_journal = self.no_journal;
        spec.with_approvals(if self.wait_for_approval { Approvals::Wait } else { Approvals::Ask })
    }

    /// Applies these flags to a project's builder, so that the project is checked against them as
    /// it loads.
    pub(crate) fn adjustment(&self) -> impl Fn(ProjectBuilder) -> ProjectBuilder + use<> {
        let overrides = self.spec().overrides;
        let shared = self.shared();
        let runs_elsewhere = self.fleet.fleet;
        move |builder| {
            let builder = if runs_elsewhere { builder.runs_elsewhere() } else { builder };
            let overrides = overrides.clone();
            shared.checking(builder.settings(move |settings| overrides.apply(settings)))
        }
    }

    /// Opens the store and the fleet, and returns a function that builds a host which uses them.
    pub(crate) async fn hosts(&self) -> Result<impl Fn(Project) -> Host + use<>, Error> {
        let FleetFlags { fleet, detach } = self.fleet;
        let usage = |error: CommandError| Error::Usage(error.to_string());
        let runs = log::open_for_runs(self.no_journal, fleet).await.map_err(usage)?;
        let following =
            fleet.then_some(if detach { Following::Detach } else { Following::Collect });
        if let Some(runs) = runs.as_ref().filter(|_| fleet) {
            runs.connect_to_fleet().await.map_err(|error| usage(error.into()))?;
        }
        Ok(move |project| {
            let host = runs.clone().into_iter().fold(Host::new(project), Host::with_runs);
            log::for_terminal(following.into_iter().fold(host, Host::on_fleet))
        })
    }
}

/// The exit code and the message for work that has stopped early.
pub(crate) fn explain(stop: &Stop) -> (Exit, String) {
    match stop {
        Stop::Cancelled(reason) => ((*reason).into(), "stopped".into()),
        Stop::Declined => (Exit::Failed, "Nothing was run, and the output is as it was. --keep-done runs only the rows that have no answer.".into()),
        Stop::Budget => (Exit::Limit, "the budget is used up; raise --max-cost or --max-tokens, which count all that was spent before".into()),
        Stop::Fault(fault) => (Exit::Failed, format!("error: stopped early, since the rest would fail in the same way: {fault}")),
    }
}
