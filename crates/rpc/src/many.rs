//! Batches and evals.

use std::{collections::BTreeMap, num::NonZeroUsize, path::Path, sync::Arc};

use llm_do_batch::{Batch, DetachedJob, Monitor, Plan, Shared, Stop, Verdict, data};
use llm_do_eval::{Eval, Finished, Report, Shortfall};
use llm_do_host::{
    Host, Overrides, RunSpec, Terms,
    project::{
        Project, ProjectBuilder, RuntimeEvent,
        events::{RunId, RunOptions},
        journal::ProgramMark,
        runtime::BudgetLimits,
    },
};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::{
    approver,
    client::{Client, Owner},
    fault::Fault,
    project::{Opened, absolute},
    protocol::{
        BatchEnded, EvalEnded, EvalFailure, Progress, RequestId, RunBatch, RunEval, Settings,
        StopCause, Stopped,
    },
    server::Job,
};

const DEFAULT_JOBS: usize = 8;

/// What a request's settings mean for many runs.
struct Many {
    /// For each run. A budget is for all of them, so the project's own limits still apply to each.
    spec: RunSpec,
    shared: Shared,
    /// What the project is checked against as it loads.
    at_load: Overrides,
}

impl Many {
    fn of(settings: Settings, project: &Opened) -> Result<Self, Fault> {
        let own = settings.to_overrides()?;
        let limits = BudgetLimits { max_tokens: own.max_tokens, max_cost_usd: own.max_cost_usd };
        let mut spec = settings.without_budget().to_spec(project.settings())?;
        let shared = Shared {
            terms: Terms { limits, job: DetachedJob::new_id() },
            may_repeat_effects: std::mem::take(&mut spec.overrides.repeat_effects),
            ..Shared::default()
        };
        Ok(Self { at_load: spec.overrides.clone(), spec, shared })
    }
}

fn depending(builder: ProjectBuilder, on: &BTreeMap<String, String>) -> ProjectBuilder {
    on.iter().fold(builder, |builder, (name, content)| builder.depends_on(name.clone(), content))
}

fn host_for(opened: &Opened, request: RequestId, asks: bool, project: Project) -> Host {
    let host = opened.host_of(project);
    if asks { host.asking(approver::for_request(&opened.client, request)) } else { host }
}

/// Does `work` on a thread of its own, since the futures of batches and evals are not `Send`.
async fn on_own_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work())).await?
}

pub(crate) async fn batch(
    opened: Arc<Opened>,
    job: Job,
    asked: RunBatch,
) -> Result<BatchEnded, Fault> {
    let RunBatch { data, out, asks, output_schema, mut depends_on, options, settings, .. } = asked;
    let is_stream = |path: &Path| path == Path::new("-") || path.starts_with("/dev");
    if is_stream(&data) || is_stream(&out) {
        return Err(Fault::NoFile);
    }
    let Many { mut spec, shared, at_load } = Many::of(settings, &opened)?;
    let run_options = spec.options.insert(RunOptions::default());
    run_options.output_schema.clone_from(&output_schema);
    // Programs pass on rows that their own users have sent.
    run_options.is_remote = !options.read_attachments;
    let builder = shared.checking(opened.builder(Owner::Request(job.id), at_load)?);
    depends_on.extend(output_schema.map(|schema| ("the output type".into(), schema.to_string())));
    depends_on.extend(options.version.map(|it| (ProgramMark::VERSION.into(), it)));
    let builder = depending(builder, &depends_on);
    let project = job.unless_cancelled(opened.load(builder)).await?.project().clone();
    if !project.allows_cli_input() {
        return Err(Fault::TakesNoInput);
    }
    let batch = Batch {
        host: host_for(&opened, job.id, asks, project),
        spec,
        data,
        options: data::Options { sheet: None, skips_bad_rows: options.skip_bad_rows },
        template: options.template,
        key: options.key,
        attachments: Vec::new(),
        out,
        state: opened.setup.batches.clone(),
        jobs: options.jobs.map_or(DEFAULT_JOBS, NonZeroUsize::get),
        choice: Default::default(),
        retry_failed: options.retry_failed,
        keep_done: options.keep_done,
        reuse: Default::default(),
        shared,
    };
    on_own_thread(async move || {
        let reporter = Reporter { client: &opened.client, request: job.id };
        let summary = batch.run(&reporter, async |_: &Plan| true, job.cancel).await;
        batch.host.project().close().await;
        let summary = summary?;
        Ok(BatchEnded {
            has_begun: summary.progress.total > 0,
            usage: (&summary.progress.spent).into(),
            stopped: summary.stop.map(stopped),
        })
    })
    .await
}

pub(crate) async fn eval(
    opened: Arc<Opened>,
    job: Job,
    asked: RunEval,
) -> Result<EvalEnded, Fault> {
    let RunEval { files, cases, depends_on, asks, options, settings, .. } = asked;
    if cases.is_some() && !files.is_empty() {
        return Err(Fault::Both("cases", "files"));
    }
    if options.fail_if_worse && options.baseline.is_none() {
        return Err(Fault::Needs("fail_if_worse", "baseline"));
    }
    if options.threshold.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
        return Err(Fault::BadThreshold);
    }
    opened.check_definition()?;
    let Many { spec, shared, at_load } = Many::of(settings, &opened)?;
    let protected: Vec<_> = files.iter().map(|path| absolute(path)).collect();
    on_own_thread(async move || {
        let (for_builder, for_host, budget) = (opened.clone(), opened.clone(), shared.clone());
        let builder = move |model: Option<&str>, folder: Option<&Path>| {
            let owner = Owner::Request(job.id);
            let builder = for_builder.builder_with(model, owner, at_load.clone(), folder);
            let builder = depending(builder, &depends_on);
            protected.iter().fold(budget.checking(builder), ProjectBuilder::protect)
        };
        let eval = Eval {
            builder: Box::new(builder),
            host: Box::new(move |project| host_for(&for_host, job.id, asks, project)),
            evals: opened.setup.evals.clone(),
            batches: opened.setup.batches.clone(),
            spec,
            files,
            given: cases.map(|cases| json!({ "cases": cases })),
            models: options.models,
            judge_model: options.judge_model,
            filter: options.filter,
            selection: Default::default(),
            options: Default::default(),
            repeat: options.repeat.map_or(1, NonZeroUsize::get),
            jobs: options.jobs.map_or(DEFAULT_JOBS, NonZeroUsize::get),
            baseline: options.baseline,
            reuse: options.reuse,
            resume: options.resume,
            shared,
        };
        let reporter = Reporter { client: &opened.client, request: job.id };
        Ok(match eval.run(&reporter, job.cancel).await? {
            Finished::Whole(report) => {
                ended(&report, report.shortfall(options.threshold, options.fail_if_worse))
            }
            Finished::CutOff(stop, _) => EvalEnded {
                stopped: Some(stopped(stop)),
                shortfall: None,
                failures: Vec::new(),
                report: Value::Null,
            },
        })
    })
    .await
}

fn ended(report: &Report, shortfall: Option<Shortfall>) -> EvalEnded {
    let mut failures = Vec::new();
    for case in &report.cases {
        failures.extend(case.trials.iter().filter_map(|trial| {
            Some(EvalFailure {
                reason: trial.first_fault()?,
                case: case.name.clone(),
                model: case.model.clone(),
                run_id: trial.run_id.clone(),
                output: trial.output.clone(),
            })
        }));
    }
    let shortfall = shortfall.map(|shortfall| match shortfall {
        Shortfall::Worse => {
            "it is worse than the baseline, and that is unlikely to be chance".into()
        }
        Shortfall::Errors => "some cases had errors".into(),
        Shortfall::BelowThreshold => "too few trials have passed".into(),
        Shortfall::CannotTell(doubt) => format!("it may be worse than the baseline, since {doubt}"),
    });
    EvalEnded { stopped: None, shortfall, failures, report: json!(report) }
}

fn stopped(stop: Stop) -> Stopped {
    let (cause, message) = match stop {
        Stop::Cancelled(_) | Stop::Declined => (StopCause::Cancelled, "it was cancelled".into()),
        Stop::Budget => (
            StopCause::Budget,
            "the budget is used up; raise `max_cost` or `max_tokens`, which count all that was spent before".into(),
        ),
        Stop::Fault(fault) => {
            (StopCause::Fault, format!("the rest would fail in the same way: {fault}"))
        }
    };
    Stopped { cause, message }
}

struct Reporter<'a> {
    client: &'a Client,
    request: RequestId,
}

impl Monitor for Reporter<'_> {
    fn on_event(&self, _: &RuntimeEvent) {}

    fn on_item(&self, _: &str, _: Verdict, _: Option<&RunId>, _: Option<&str>) {}

    fn on_progress(&self, progress: &llm_do_batch::Progress) {
        self.client.tell(Progress {
            request: self.request,
            total: progress.total,
            ended: progress.ended(),
            failed: progress.count(Verdict::Failed) + progress.count(Verdict::Error),
            waiting: progress.count(Verdict::Waiting),
            usage: (&progress.spent).into(),
        });
    }

    fn on_warning(&self, message: &str) {
        self.client.warn(message);
    }
}
