//! What `batch` and `eval` share: applying their flags to each run, and showing their progress.

mod monitor;

use llm_do_batch::{Error, Stop};
use llm_do_host::{Approvals, Host, RunSpec};
use llm_do_project::{CancelHandle, Project, ProjectBuilder};

pub(crate) use self::monitor::Watch;
use crate::{
    args::ManyFlags,
    exit::Exit,
    fleet::{self, Mode},
    logging,
    output::fail,
    plan::NO_JOURNAL_HINT,
    signals::{allow_many_files, with_signals},
    store,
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
        (Err(Error::Storage(message)), _) => fail(Exit::Failed, &message),
    })
}

impl ManyFlags {
    /// The most tokens and US dollars for all runs together.
    pub(crate) fn budget(&self) -> (Option<u64>, Option<f64>) {
        let overrides = self.settings.to_overrides();
        (overrides.max_tokens, overrides.max_cost_usd)
    }

    /// The spec of each run. It leaves out the budget, so that a project's own limits still apply
    /// to each run.
    pub(crate) fn spec(&self) -> RunSpec {
        let mut spec = RunSpec::default();
        spec.overrides = self.settings.to_overrides();
        (spec.overrides.max_tokens, spec.overrides.max_cost_usd) = (None, None);
        spec.no_journal = self.no_journal;
        spec.with_approvals(if self.wait_for_approval { Approvals::Wait } else { Approvals::Ask })
    }

    /// Applies these flags to a project's builder, so that the project is checked against them as
    /// it loads.
    pub(crate) fn adjustment(&self) -> impl Fn(ProjectBuilder) -> ProjectBuilder + use<> {
        let (overrides, (_, max_cost_usd)) = (self.spec().overrides, self.budget());
        let is_on_fleet = self.fleet.fleet;
        move |builder| {
            let builder = if is_on_fleet { builder.runs_elsewhere() } else { builder };
            let overrides = overrides.clone();
            builder.settings(move |settings| {
                overrides.apply(settings);
                // Set the budget as each run's limit too. No run can reach it before the budget
                // does, but it makes the load refuse a model of unknown price.
                settings.limits.max_cost_usd = settings.limits.max_cost_usd.or(max_cost_usd);
            })
        }
    }

    /// Opens the store and the fleet, and returns a function that builds a host which uses them.
    pub(crate) async fn hosts(&self) -> Result<impl Fn(Project) -> Host + use<>, Error> {
        let mode = if self.fleet.detach { Mode::Detach } else { Mode::Collect };
        let remote = if self.fleet.fleet {
            Some(fleet::connect(mode).await.map_err(Error::Usage)?)
        } else {
            None
        };
        let runs = match store::runs().await {
            Err(error) if !self.no_journal => {
                return Err(Error::Usage(format!("{error}; {NO_JOURNAL_HINT}")));
            }
            runs => runs.ok(),
        };
        Ok(move |project| {
            let host = runs
                .clone()
                .into_iter()
                .fold(Host::new(project).with_log_hint(NO_JOURNAL_HINT), Host::with_runs);
            remote.clone().into_iter().fold(host, Host::with_remote)
        })
    }
}

/// The exit code and the message for work that has stopped early.
pub(crate) fn explain(stop: &Stop) -> (Exit, String) {
    match stop {
        Stop::Cancelled(reason) => ((*reason).into(), "stopped".into()),
        Stop::Budget => (Exit::Limit, "the budget is used up; raise --max-cost or --max-tokens, which count all that was spent before".into()),
        Stop::Fault(fault) => (Exit::Failed, format!("error: stopped early, since the rest would fail in the same way: {fault}")),
    }
}
