//! `llm-do mcp list`, `login` and `logout`.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use llm_do_mcp_client::{LoginState, McpServer, McpTransport};
use llm_do_project::{Diagnostic, Project, ProjectBuilder};
use llm_do_ui_display::clean;
use serde_json::json;

use crate::{
    args::{McpCommand, McpProjectArgs},
    browser,
    exit::Exit,
    logging,
    output::{fail, print, tell},
    signals,
};

type Declared = (String, Result<Option<McpServer>, Diagnostic>);

pub(crate) fn mcp(command: McpCommand) -> Exit {
    if let Err(message) = logging::start_from_variable() {
        return fail(Exit::Usage, &message);
    }
    let place = match &command {
        McpCommand::Serve(args) => return crate::serve::serve_mcp(args),
        McpCommand::List { place, .. }
        | McpCommand::Login { place, .. }
        | McpCommand::Logout { place, .. } => place,
    };
    let servers = match declared(place) {
        Ok(servers) => servers,
        Err(report) => {
            tell(&report);
            return Exit::Usage;
        }
    };
    let (name, opens) = match &command {
        McpCommand::Login { name, no_open, .. } => (name, Some(!no_open)),
        McpCommand::Logout { name, .. } => (name, None),
        _ => return list(&servers, matches!(command, McpCommand::List { json: true, .. })),
    };
    let server = match find(&servers, name) {
        Ok(server) => server,
        Err(message) => return fail(Exit::Usage, &message),
    };
    signals::with_signals(async |cancel, _| {
        let work = async {
            match opens {
                Some(opens) => {
                    log_in(server, opens).await.map(|()| format!("logged in to `{name}`"))
                }
                None => server.log_out().await.map(|had_one| {
                    format!(
                        "{} `{name}`",
                        if had_one { "logged out of" } else { "there was no login to" }
                    )
                }),
            }
        };
        tokio::select! {
            done = work => match done {
                Ok(message) => print(&clean(&message)),
                Err(error) if server.login_state() == LoginState::NotUsed => fail(Exit::Usage, &error.to_string()),
                Err(error) => fail(Exit::Failed, &error.to_string()),
            },
            reason = cancel.cancelled() => reason.into(),
        }
    })
}

/// The declared servers. Unless the project was named explicitly, the user's own servers win over
/// the project's.
fn declared(args: &McpProjectArgs) -> Result<Vec<Declared>, String> {
    let read = |path: PathBuf| {
        let project = args.env_file.iter().fold(Project::builder(path), ProjectBuilder::env_file);
        project.mcp_servers().map_err(|error| error.report().to_string())
    };
    let mut servers = read(args.project.clone().unwrap_or_default())?;
    if args.project.is_none() && Path::new("project.json").is_file() {
        match read("project.json".into()) {
            Ok(mut others) => {
                others.retain(|(name, _)| servers.iter().all(|(own, _)| own != name));
                servers.extend(others);
            }
            Err(_) => tell(
                "warning: project.json is left out, since it does not load; `llm-do check .` says why",
            ),
        }
    }
    Ok(servers)
}

fn find<'a>(servers: &'a [Declared], name: &str) -> Result<&'a McpServer, String> {
    match servers.iter().find(|(own, _)| own == name) {
        Some((_, Ok(Some(server)))) => Ok(server),
        Some((_, Ok(None))) => {
            Err(format!("the MCP server `{name}` is disabled; remove its `disabled`"))
        }
        Some((_, Err(fault))) => Err(fault.one_line()),
        None if servers.is_empty() => Err(format!(
            "there is no MCP server named `{name}`; name the project that has it with --project"
        )),
        None => Err(Diagnostic::error(format!("there is no MCP server named `{name}`"))
            .with_choices(name, servers.iter().map(|(name, _)| name.as_str()))
            .one_line()),
    }
}

/// The server's program or host. The whole address or command line is not shown, since it may hold
/// a key.
fn place_of(server: &McpServer) -> String {
    match server.transport() {
        McpTransport::Stdio { command, .. } => command.clone(),
        McpTransport::Http { url, .. } => {
            let (scheme, rest) = url.split_once("://").unwrap_or_default();
            let host = rest.split(['/', '?', '#']).next().and_then(|host| host.rsplit('@').next());
            format!("{scheme}://{}", host.unwrap_or_default())
        }
    }
}

fn list(servers: &[Declared], as_json: bool) -> Exit {
    let row = |(name, server): &Declared| {
        let (place, status, words) = match server {
            Err(fault) => (String::new(), "unusable", fault.message().to_owned()),
            Ok(None) => (String::new(), "disabled", "disabled".into()),
            Ok(Some(server)) => match server.login_state() {
                LoginState::Present => (place_of(server), "logged_in", "logged in".into()),
                LoginState::Needed => (
                    place_of(server),
                    "needs_login",
                    format!("needs a login: llm-do mcp login {name}"),
                ),
                LoginState::Absent => (place_of(server), "not_logged_in", "not logged in".into()),
                _ => (place_of(server), "no_login", "takes no login".into()),
            },
        };
        (name.clone(), place, status, words)
    };
    let rows: Vec<_> = servers.iter().map(row).collect();
    if as_json {
        let objects = rows
            .iter()
            .map(|(name, place, status, _)| json!({ "name": name, "at": place, "status": status }));
        return print(&objects.collect::<serde_json::Value>().to_string());
    }
    if rows.is_empty() {
        tell(
            "There are no MCP servers. Declare one under `mcp_servers` in project.json, or name a file of them as `mcp_config`.",
        );
        return Exit::Success;
    }
    let (names, places) = rows
        .iter()
        .fold((0, 0), |(names, places), row| (row.0.len().max(names), row.1.len().max(places)));
    let lines = rows
        .iter()
        .map(|(name, place, _, words)| format!("{name:names$}  {place:places$}  {words}\n"));
    print(&clean(&lines.collect::<String>()))
}

async fn log_in(server: &McpServer, opens: bool) -> Result<(), llm_do_project::ToolError> {
    let pending = server.begin_login().await?;
    tell(&format!(
        "To let llm-do use `{}` at {}, open this page:\n\n  {}\n",
        server.name(),
        place_of(server),
        pending.page()
    ));
    if opens {
        browser::open(pending.page());
    }
    if std::io::stdin().is_terminal() {
        tell(
            "If your browser is on another machine, it ends on a page that does not load. Paste that page's address here.",
        );
    }
    let (sender, pasted) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(Result::ok)
            .find(|line| !line.trim().is_empty())
            .map(|line| sender.send(line))
    });
    let pasted = async {
        match pasted.await {
            Ok(line) => line,
            Err(_) => std::future::pending().await,
        }
    };
    pending.finish(pasted).await
}
