//! `llm-do worker`, and this process's connections to a fleet. `absent.rs` takes its place in a build without the feature.

use std::{sync::Arc, time::Duration};

use llm_do_fleet::{ObjectLog, Sender, Variant, Worker};
use llm_do_host::{HostError, Runs};
use llm_do_project::Project;
use tokio::{net::TcpListener, sync::OnceCell};

use crate::{
    args::{Choice, WorkerArgs},
    error::CommandError,
    exit::Exit,
    logging,
    output::{fail, tell, warn},
    signals, store, telemetry,
};

const WRITING_TOOLS: [&str; 3] = ["write_file", "edit_file", "shell"];

async fn open_log(url: &str) -> Result<ObjectLog, CommandError> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    ObjectLog::open(url, variables.collect())
        .await
        .map_err(|error| CommandError::Fleet(error.into()))
}

pub(crate) fn check_is_built_in() -> Result<(), CommandError> {
    Ok(())
}

/// The runs in the object store at `url`. The whole process shares one log, since that tracks which
/// runs the process writes.
pub(crate) async fn open_store(url: &str) -> Result<Runs, CommandError> {
    static RUNS: OnceCell<Runs> = OnceCell::const_new();
    let open = async || {
        let log = open_log(url).await?;
        Ok(Runs::new(log.clone()).with_remote(Arc::new(Sender::new(log, Arc::new(warn)))))
    };
    RUNS.get_or_try_init(open).await.cloned()
}

pub(crate) fn worker(args: &WorkerArgs) -> Exit {
    let served = logging::start_from_variable().and_then(|()| signals::on_all_cores(work(args)));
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
    if runtime.begins_with_code() && !runtime.entry_code_is_repeatable() {
        tell(
            "warning: the entry function runs again from its start after each lost worker and each wait for an approval; wrap its own effects in `ctx.step`, or the task will stop there and ask",
        );
    }
}

async fn work(args: &WorkerArgs) -> Result<(), String> {
    telemetry::warn_at_once();
    let path = args.path.clone();
    let model = args.model.clone();
    let env_file = args.env_file.clone();
    let builder = move |variant: &Variant| {
        let mut choice =
            Choice { model: variant.model.clone().or(model.clone()), ..Choice::default() };
        choice.rest.fallback_model = variant.fallback_models.clone();
        choice.rest.env_file = env_file.clone();
        if variant.is_judge {
            choice.project(&path).only_agent(llm_do_eval::JUDGE)
        } else {
            choice.project(&path)
        }
    };
    let url = store::shared().ok_or_else(|| HostError::NoFleet.to_string())?;
    let log = open_log(&url).await.map_err(|error| error.to_string())?;
    let worker =
        Worker::connect(log, builder, Arc::new(warn)).await.map_err(|error| error.to_string())?;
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
