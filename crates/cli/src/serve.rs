//! `llm-do serve`, and `llm-do mcp serve`.

use std::{io, time::Duration};

use llm_do_host::{Host, Overrides};
use llm_do_mcp_server::AgentTools;
use llm_do_project::{Project, ProjectBuilder};
use llm_do_server::Server;
use tokio::net::{TcpListener, TcpSocket};

use crate::{
    args::{Choice, McpServeArgs, ServeArgs},
    exit::Exit,
    logging,
    output::{fail, tell},
    signals, store, telemetry,
};

const KEY_VARIABLE: &str = "LLM_DO_SERVE_KEY";
/// Connections that may wait to be accepted. A burst past it is retried by its clients only after a second.
const BACKLOG: u32 = 4096;

pub(crate) fn serve(args: &ServeArgs) -> Exit {
    let served = logging::start_from_variable().and_then(|()| signals::on_all_cores(run(args)));
    served.map_or_else(|message| fail(Exit::Usage, &message), |()| Exit::Success)
}

/// The project, with every agent as an entry.
pub(crate) fn load(
    choice: &Choice,
    path: &std::path::Path,
    overrides: Overrides,
) -> Result<Project, String> {
    load_from(|| choice.project(path), overrides)
}

/// The project, with every agent that it serves as an entry.
fn load_for_clients(
    choice: &Choice,
    path: &std::path::Path,
    overrides: Overrides,
) -> Result<Project, String> {
    load_from(|| choice.project(path).for_clients(), overrides)
}

fn load_from(
    builder: impl FnOnce() -> ProjectBuilder,
    overrides: Overrides,
) -> Result<Project, String> {
    telemetry::warn_at_once();
    let project = builder().any_entry().settings(move |settings| overrides.apply(settings));
    let project = project.load().map_err(|error| error.to_string())?;
    project.runtime().warnings().for_each(|warning| tell(&format!("warning: {warning}")));
    for (name, why) in
        project.runtime().unavailable_agents().filter(|(name, _)| project.serves(name))
    {
        tell(&format!("warning: the agent `{name}` is not served: {why}"));
    }
    Ok(project)
}

pub(crate) fn serve_mcp(args: &McpServeArgs) -> Exit {
    let overrides = args.settings.to_overrides();
    let host = load_for_clients(&args.choice, &args.path, overrides.clone()).map(Host::new);
    let host = match host.and_then(|host| {
        if args.no_journal {
            Ok(host)
        } else {
            Ok(host.with_log(store::open_local("`mcp serve`").map_err(|error| error.to_string())?))
        }
    }) {
        Ok(host) => host,
        Err(message) => return fail(Exit::Usage, &message),
    };
    signals::allow_many_files();
    signals::with_signals(async |cancel, _| {
        let serving =
            AgentTools::new(host.clone(), overrides).serve(tokio::io::stdin(), tokio::io::stdout());
        let exit = tokio::select! {
            served = serving => match served {
                Ok(()) => Exit::Success,
                Err(error) => fail(Exit::Failed, &error.to_string()),
            },
            reason = cancel.cancelled() => signals::exit_of_stdio_server(reason),
        };
        host.shutdown(Duration::ZERO).await;
        exit
    })
}

async fn run(args: &ServeArgs) -> Result<(), String> {
    let overrides = args.settings.to_overrides();
    let project = load_for_clients(&args.choice, &args.path, overrides.clone())?;
    let agents = project.served_agents().join(", ");
    let key = project.variable(KEY_VARIABLE);
    if key.is_none() && !args.allow_origin.is_empty() {
        return Err(format!(
            "--allow-origin lets a web page run your agents, so set {KEY_VARIABLE} to a key that it must send"
        ));
    }
    let mut server = Server::new(project)
        .with_overrides(overrides)
        .with_max_runs(args.max_runs)
        .with_drain_time(Duration::from_secs(args.drain_timeout));
    server = args.allow_origin.iter().fold(server, Server::with_allowed_origin);
    if args.strict_open_responses {
        server = server.with_strict_open_responses();
    }
    if !args.no_journal {
        server =
            server.with_store(store::open_local("`serve`").map_err(|error| error.to_string())?);
    }
    let cannot_listen =
        |error: io::Error| format!("cannot listen on {}:{}: {error}", args.host, args.port);
    let listener = listen(args, key.is_some()).await.map_err(cannot_listen)?;
    let (first, second) = signals::two_requests_to_end()
        .map_err(|error| format!("cannot watch for signals: {error}"))?;
    signals::allow_many_files();

    tell(&format!(
        "serving {agents} at http://{}/v1",
        listener.local_addr().map_err(cannot_listen)?
    ));
    let shutdown = async {
        first.await;
        tell(&format!(
            "finishing the runs under way, for {} s at most; Ctrl-C stops them now",
            args.drain_timeout
        ));
    };
    if let Some(key) = key {
        server = server.with_key(key);
    }
    server.serve(listener, shutdown, second).await.map_err(cannot_listen)
}

async fn listen(args: &ServeArgs, has_key: bool) -> io::Result<TcpListener> {
    let mut addresses =
        tokio::net::lookup_host((args.host.trim_matches(['[', ']']), args.port)).await?;
    let address = addresses.next().ok_or_else(|| io::Error::other("it has no address"))?;
    if !has_key && !address.ip().is_loopback() {
        return Err(io::Error::other(format!(
            "other machines could reach it, so set {KEY_VARIABLE} to a key that clients must send"
        )));
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
