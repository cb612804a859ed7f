//! `llm-do worker`, and this process's connections to a fleet. `absent.rs` takes its place in a build without the feature.

use std::{sync::Arc, time::Duration};

pub(crate) use llm_do_fleet::Mode;
use llm_do_fleet::{Fleet, ObjectLog, Variant, Warn, Worker};
use llm_do_host::{Answer, FLEET_MARK, Remote, Runs};
use llm_do_project::{
    Project,
    events::{Answerer, Rule, RunId, StepId},
    journal::{RunInfo, Status},
};
use llm_do_ui_display::short_id;
use tokio::{net::TcpListener, sync::OnceCell};

use crate::{
    args::{Choice, WorkerArgs},
    detached,
    exit::Exit,
    logging,
    on_fleet::{self, Found},
    output::{fail, tell},
    serve, signals, store, telemetry,
};

const WRITING_TOOLS: [&str; 3] = ["write_file", "edit_file", "shell"];

/// The object store's log. The whole process shares one, since it tracks which runs the process
/// writes.
async fn log() -> Result<ObjectLog, String> {
    static LOG: OnceCell<ObjectLog> = OnceCell::const_new();
    let url = store::shared().ok_or(
        "a fleet keeps its runs in an object store, so set LLM_DO_STORE=s3://bucket/prefix",
    )?;
    let variables = || {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
    };
    LOG.get_or_try_init(|| ObjectLog::open(&url, variables().collect()))
        .await
        .cloned()
        .map_err(|error| error.to_string())
}

fn warn() -> Warn {
    Arc::new(|message| tell(&format!("warning: {message}")))
}

pub(crate) async fn open_store() -> Result<Runs, String> {
    log().await.map(Runs::new)
}

pub(crate) async fn connect(mode: Mode) -> Result<Arc<dyn Remote>, String> {
    let mut fleet =
        Fleet::connect(log().await?, mode, warn()).await.map_err(|error| error.to_string())?;
    fleet.job = (mode == Mode::Detach).then(|| detached::own_id().into());
    fleet.keep_watch().await;
    Ok(Arc::new(fleet))
}

pub(crate) async fn answer(
    run: &RunInfo,
    answers: Vec<(StepId, Answer)>,
    answerer: Answerer,
    allow: Vec<Rule>,
) -> Result<(), String> {
    let fleet = Fleet::connect(log().await?, Mode::Detach, warn())
        .await
        .map_err(|error| error.to_string())?;
    fleet.answer(run, answers, answerer, allow).await.map_err(|error| error.to_string())
}

/// Cancels the fleet's unfinished work that `name` identifies, if any, and returns a message about
/// the result.
pub(crate) async fn cancel(name: &str) -> Result<Option<String>, String> {
    let log = log().await?;
    if detached::is_id(name) {
        Fleet::cancel_job(&log, name).await.map_err(|error| error.to_string())?;
        return Ok(Some(format!(
            "cancelled {name}; the runs that are under way finish, and no others begin"
        )));
    }
    let run = match on_fleet::find(name).await? {
        Found::Unbegun(task) => task,
        Found::Run(run)
            if run.header.origin.extra.contains_key(FLEET_MARK)
                && (run.waits_for_approval()
                    || matches!(run.status, Status::Running | Status::Interrupted)) =>
        {
            run.header.run_id
        }
        Found::Run(_) => return Ok(None),
    };
    let has_stopped = Fleet::connect(log, Mode::Detach, warn())
        .await
        .map_err(|error| error.to_string())?
        .cancel(&run)
        .await
        .map_err(|error| error.to_string())?;
    Ok(Some(format!(
        "cancelled {}{}",
        short_id(&run),
        if has_stopped { "" } else { "; the next worker to take it records that" }
    )))
}

pub(crate) async fn find_unbegun(name: &str) -> Option<RunId> {
    Fleet::find_unbegun(&log().await.ok()?, name).await.ok()?
}

pub(crate) fn worker(args: &WorkerArgs) -> Exit {
    let served = logging::start_from_variable().and_then(|()| serve::on_all_cores(work(args)));
    served.map_or_else(|message| fail(Exit::Usage, &message), |()| Exit::Success)
}

fn warn_of_surprises(project: &Project) {
    let runtime = project.runtime();
    runtime.warnings().for_each(|warning| tell(&format!("warning: {warning}")));
    for (name, why) in runtime.unavailable_agents() {
        tell(&format!("warning: the agent `{name}` is not served: {why}"));
    }
    let writing: Vec<_> = WRITING_TOOLS.into_iter().filter(|name| runtime.has_tool(name)).collect();
    if !writing.is_empty() {
        tell(&format!(
            "warning: what {} writes stays on this worker, but a run may be resumed on another; keep files that must last in a shared place",
            writing.join(" or ")
        ));
    }
    if runtime.begins_with_code() {
        tell(
            "warning: the entry function runs again from its start after each lost worker and each wait for an approval; only the calls that it makes through llm-do are not repeated",
        );
    }
}

async fn work(args: &WorkerArgs) -> Result<(), String> {
    telemetry::warn_at_once();
    let (path, model, env_file) = (args.path.clone(), args.model.clone(), args.env_file.clone());
    let builder = move |variant: &Variant| {
        let mut choice =
            Choice { model: variant.model.clone().or(model.clone()), ..Choice::default() };
        (choice.rest.fallback_model, choice.rest.env_file) =
            (variant.fallback_models.clone(), env_file.clone());
        if variant.is_judge {
            choice.project(&path).only_agent(llm_do_eval::JUDGE)
        } else {
            choice.project(&path)
        }
    };
    let worker =
        Worker::connect(log().await?, builder, warn()).await.map_err(|error| error.to_string())?;
    warn_of_surprises(worker.usual_host().await.map_err(|error| error.to_string())?.project());
    let cannot_listen = |error| format!("cannot listen on {}:{}: {error}", args.host, args.port);
    let listener = TcpListener::bind((args.host.trim_matches(['[', ']']), args.port))
        .await
        .map_err(cannot_listen)?;
    let (first, second) = signals::two_requests_to_end()
        .map_err(|error| format!("cannot watch for signals: {error}"))?;
    signals::allow_many_files();
    let address = listener.local_addr().map_err(cannot_listen)?;
    let ready = format!(
        "taking up to {} runs from the task queue `{}`; health and metrics are at http://{address}",
        args.max_runs,
        worker.queue()
    );
    let shutdown = async {
        tell(&ready);
        first.await;
        tell(&format!(
            "finishing the runs under way, for {} s at most; Ctrl-C stops them now",
            args.drain_timeout
        ));
    };
    tokio::select! {
        served = worker.serve(listener, args.max_runs, Duration::from_secs(args.drain_timeout), shutdown) => served.map_err(|error| error.to_string()),
        _ = second => Ok(()),
    }
}
