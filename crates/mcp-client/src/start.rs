//! Reaches a server, and finds out which revision and which transport it speaks.

use std::sync::{Arc, atomic::Ordering};

use llm_do_runtime::ToolError;
use rmcp::{
    model::ProtocolVersion,
    service::{ClientInitializeError, ClientLifecycleMode},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::process::Command;

use crate::{
    failure::Failure,
    http::{self, Http},
    link::Link,
    listed::{Action, Listed},
    listing,
    old_sse::OldSse,
    probe::{Probe, Probing},
    resources,
    settings::{McpTransport, Settings},
    stdio,
    upkeep::Upkeep,
};

/// Calls under way at once over HTTP. The runs of a host may share one connection.
const MAX_REQUESTS: usize = 1024;

/// A link to the server, with its tools listed.
pub(crate) async fn link(upkeep: &Upkeep, server: &Arc<Settings>) -> Result<Link, Failure> {
    let greeting = if server.is_old.load(Ordering::Relaxed) {
        ClientLifecycleMode::Initialize
    } else {
        ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        }
    };
    // Box rmcp's futures, which are large and would otherwise enlarge every agent call's future.
    let linked = match &server.transport {
        McpTransport::Stdio { .. } => Box::pin(over_stdio(upkeep, server, greeting)).await,
        McpTransport::Http { url, headers } => {
            let http = Http::new(url, headers, server.login.clone(), upkeep.tokens.clone())
                .map_err(Failure::Reported)?;
            Box::pin(over_http(upkeep, server, http, greeting)).await
        }
    };
    server.is_old.store(linked.as_ref().is_ok_and(|link| link.is_old), Ordering::Relaxed);
    let mut link = linked.map_err(Failure::Reported)?;
    link.tools = tools(&link, upkeep).await?;
    Ok(link)
}

/// The server's tools, followed by our tools for its resources.
async fn tools(link: &Link, upkeep: &Upkeep) -> Result<Vec<Arc<Listed>>, Failure> {
    let server = &link.server.name;
    // Some servers declare no capabilities, but have tools.
    let has_tools = link.has("tools") || !(link.has("resources") || link.has("prompts"));
    let listed = if has_tools {
        listing::all_pages(link, upkeep, "tools/list", "tools").await?
    } else {
        Vec::new()
    };
    let mut tools: Vec<_> =
        listed.iter().filter_map(|tool| Listed::new(server, tool, Action::Call)).collect();
    for (tool, action) in resources::tools(server).into_iter().filter(|_| link.has("resources")) {
        if listed.iter().all(|own| own["name"] != tool["name"]) {
            tools.extend(Listed::new(server, &tool, action));
        }
    }
    Ok(tools)
}

fn command_for(server: &Settings) -> Result<Command, ToolError> {
    let McpTransport::Stdio { command, args, cwd, hidden_variables, env } = &server.transport
    else {
        return Err(ToolError::new("it has no command"));
    };
    if !cwd.is_dir() {
        return Err(ToolError::new(format!("its `cwd`, {}, is not a folder", cwd.display())));
    }
    let program = if command.contains('/') { cwd.join(command) } else { command.into() };
    let mut process = Command::from(server.environment.command(program));
    for name in hidden_variables {
        process.env_remove(name);
    }
    process.args(args).current_dir(cwd).envs(env);
    Ok(process)
}

/// Connects to a child process. If asking for the current revision breaks the process, it is
/// started again with the older handshake.
async fn over_stdio(
    upkeep: &Upkeep,
    server: &Arc<Settings>,
    mut greeting: ClientLifecycleMode,
) -> Result<Link, ToolError> {
    loop {
        let (diagnostics, shutdown) =
            (upkeep.new_diagnostics(server), upkeep.shutdown.child_token());
        let pipes = stdio::start(command_for(server)?, &diagnostics, &upkeep.processes, &shutdown)?;
        let (process, probe) = (shutdown.drop_guard(), Arc::<Probe>::default());
        let is_first = matches!(greeting, ClientLifecycleMode::Auto { .. });
        let error = match Link::greet(
            server,
            Probing::new(pipes, is_first.then(|| probe.clone())),
            greeting,
            diagnostics,
        )
        .await
        {
            Ok(mut link) => {
                link.process = Some(process);
                return Ok(link);
            }
            Err(error) => error,
        };
        greeting = match last_of(&error) {
            // The server was only slow to answer the first message, and it refuses the older
            // revisions.
            ClientInitializeError::JsonRpcError(_) if probe.was_answered_late() => {
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
            }
            // The server crashed on the first message, or gave an invalid answer.
            _ if probe.was_read() => ClientLifecycleMode::Initialize,
            _ => return Err(describe(&error)),
        };
    }
}

async fn over_http(
    upkeep: &Upkeep,
    server: &Arc<Settings>,
    http: Http,
    greeting: ClientLifecycleMode,
) -> Result<Link, ToolError> {
    let diagnostics = upkeep.new_diagnostics(server);
    let streamable = async |greeting| {
        let mut config = StreamableHttpClientTransportConfig::with_uri(http.url.as_str());
        config.max_concurrent_requests = MAX_REQUESTS;
        config.max_sse_event_size = http::MAX_MESSAGE_BYTES;
        Link::greet(
            server,
            StreamableHttpClientTransport::with_client(http.clone(), config),
            greeting,
            diagnostics.clone(),
        )
        .await
    };
    let old_sse = async || {
        let transport = OldSse::open(http.clone()).await?;
        Link::greet(server, transport, ClientLifecycleMode::Initialize, diagnostics.clone())
            .await
            .map_err(|error| describe(&error))
    };
    let mut first_error = None;
    if server.prefers_old_sse {
        match old_sse().await {
            Ok(link) => return Ok(link),
            Err(error) => first_error = Some(error),
        }
    }
    let is_probing = matches!(greeting, ClientLifecycleMode::Auto { .. });
    let mut linked = streamable(greeting).await;
    // Some old servers answer a method that they lack with a 500, or with nothing of use.
    let is_confused = |error: &ClientInitializeError| {
        !matches!(
            error,
            ClientInitializeError::LegacyFallbackFailed { .. }
                | ClientInitializeError::NoCompatibleProtocolVersion { .. }
        )
    };
    if is_probing
        && http.has_been_let_in()
        && linked.as_ref().is_err_and(|error| is_confused(error))
    {
        linked = streamable(ClientLifecycleMode::Initialize).await;
    }
    match (linked, first_error) {
        (Ok(link), _) => Ok(link),
        (Err(_), Some(error)) => Err(error),
        (Err(error), None) if http.has_refused_posts() => {
            old_sse().await.map_err(|_| describe(&error))
        }
        (Err(error), None) => Err(describe(&error)),
    }
}

fn last_of(error: &ClientInitializeError) -> &ClientInitializeError {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => fallback,
        other => other,
    }
}

fn describe(error: &ClientInitializeError) -> ToolError {
    match last_of(error) {
        // rmcp's message for this error names its own types rather than the cause.
        ClientInitializeError::TransportError { error, .. } => {
            let cause = http::cause(&*error.error);
            if http::lacked_resources(&*error.error) {
                ToolError::out_of_resources(cause)
            } else {
                ToolError::new(cause)
            }
        }
        other => ToolError::new(other.to_string()),
    }
}
