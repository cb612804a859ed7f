//! The MCP servers that `project.json`, the files of its `mcp_config` and the user's `config.json` declare.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use llm_do_mcp_client::{McpLogin, McpServer, McpTimeouts, McpTransport};
use llm_do_runtime::Session;
use llm_do_tools::Python;
use serde_json::Value;

use super::{
    built_in::is_built_in_toolset,
    variables::{self, Variables},
};
use crate::{
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::{self, Document},
    dotenv,
    manifest::{McpConfig, OAuth, SERVER_KEYS, Seconds},
    options::LoadOptions,
    sources::Sources,
};

const MCP_KEYS: [&str; 15] = [
    "type",
    "command",
    "args",
    "env",
    "envFile",
    "cwd",
    "url",
    "headers",
    "oauth",
    "shared",
    "resources",
    "disabled",
    "start_timeout_s",
    "idle_timeout_s",
    "call_timeout_s",
];

/// Words in a variable's name that make it a credential.
const CREDENTIAL_WORDS: [&str; 8] =
    ["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH", "COOKIE", "DSN"];

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Project,
    /// A file of `mcp_config`.
    OtherClient,
    User,
}

/// A server as a file declares it.
pub(super) struct Declared<'a> {
    document: &'a Document,
    owner: Owner,
    /// The key in the file under which the server is declared.
    key: &'static str,
    pub(super) name: &'a str,
    pub(super) config: &'a McpConfig,
}

/// A server's name, and the server. That is `None` if it is disabled, and an error if this machine
/// lacks something for it.
type LinkedServer = (String, Result<Option<McpServer>, Diagnostic>);

/// The servers of a file, under any spelling of their key.
fn declared_in<'a>(
    document: &'a Document,
    owner: Owner,
    servers: [&'a BTreeMap<String, McpConfig>; 3],
) -> impl Iterator<Item = Declared<'a>> {
    SERVER_KEYS.into_iter().zip(servers).flat_map(move |(key, configs)| {
        configs.iter().map(move |(name, config)| Declared { document, owner, key, name, config })
    })
}

/// The project's own servers, and then those others that are `wanted` and whose name is still free.
fn declared_if<'a>(
    sources: &'a Sources,
    user: &'a ConfigFile,
    wanted: impl Fn(&Declared<'_>) -> bool,
) -> Vec<Declared<'a>> {
    let mut servers: Vec<_> =
        declared_in(&sources.project.document, Owner::Project, sources.project.manifest.servers())
            .collect();
    let of_files = sources
        .mcp_files
        .iter()
        .flat_map(|file| declared_in(&file.document, Owner::OtherClient, file.servers()));
    for server in of_files.chain(declared_in(&user.document, Owner::User, user.config.servers())) {
        if wanted(&server) && servers.iter().all(|own| own.name != server.name) {
            servers.push(server);
        }
    }
    servers
}

/// The project's servers, and those others that an agent names and whose name is free. A server of the
/// user's takes no built-in toolset's name, since it would replace that toolset in every project.
pub(super) fn declared<'a>(
    sources: &'a Sources,
    user: &'a ConfigFile,
    python: Option<&Python>,
) -> Vec<Declared<'a>> {
    let is_for_the_lead =
        |server: &Declared<'_>| server.owner == Owner::OtherClient && sources.has_built_in_lead();
    let is_taken = |server: &Declared<'_>| {
        sources.agent(server.name).is_some()
            || python.into_iter().flat_map(Python::toolsets).any(|(own, _)| own == server.name)
            || server.is_users() && is_built_in_toolset(server.name)
    };
    declared_if(sources, user, |server| {
        (sources.names_server(server.name) || is_for_the_lead(server)) && !is_taken(server)
    })
}

/// Every server that is declared, whether or not an agent names it.
pub(crate) fn all(
    options: &LoadOptions,
    sources: &Sources,
    user: &ConfigFile,
    report: &mut Report,
) -> Vec<LinkedServer> {
    link(
        &declared_if(sources, user, |_| true),
        options,
        sources,
        &Session::new(),
        &mut Variables::new(options, sources),
        report,
    )
}

pub(super) fn link(
    servers: &[Declared<'_>],
    options: &LoadOptions,
    sources: &Sources,
    shared: &Session,
    variables: &mut Variables,
    report: &mut Report,
) -> Vec<LinkedServer> {
    sources
        .mcp_files
        .iter()
        .flat_map(|file| &file.secret_variables)
        .for_each(|name| variables.keep_secret(name));
    // Collect all the secrets first, or a server would inherit those of the servers declared after
    // it.
    let mut hidden: BTreeSet<_> = variables.secret_names().map(String::from).collect();
    hidden.extend(servers.iter().flat_map(|server| credentials(server.config, variables)));
    let link = |declared: &Declared<'_>| {
        let server = declared.link(options, sources, &hidden, variables, report);
        let share = |server: McpServer| {
            if declared.config.shared { server.shared_in(shared.clone()) } else { server }
        };
        (declared.name.to_owned(), server.map(|server| server.map(share)))
    };
    servers.iter().map(link).collect()
}

/// The servers that an editor has named for its session.
pub(super) fn of_client(options: &LoadOptions, variables: &mut Variables) -> Vec<McpServer> {
    let link = |(name, transport, is_old_sse): &(String, McpTransport, bool)| {
        let mut transport = transport.clone();
        let given = match &mut transport {
            McpTransport::Stdio { hidden_variables, env, .. } => {
                hidden_variables.extend(variables.secret_names().map(String::from));
                env
            }
            McpTransport::Http { headers, .. } => headers,
        };
        let secrets = given.iter().filter(|(name, _)| is_credential(name));
        variables
            .secret_values
            .extend(secrets.map(|(_, value)| value.trim_start_matches("Bearer ").to_owned()));
        let server = McpServer::new(name, transport, McpTimeouts::default())
            .with_environment(variables.environment.clone())
            .with_resources();
        if *is_old_sse { server.preferring_old_sse() } else { server }
    };
    options.clients_servers.iter().map(link).collect()
}

/// Expands other clients' folder variables in `text`.
pub(super) fn with_folders(text: &str, root: &Path) -> String {
    let (whole, last) =
        (root.to_string_lossy(), root.file_name().unwrap_or_default().to_string_lossy());
    let folders = [
        ("${workspaceFolder}", &*whole),
        ("${CLAUDE_PROJECT_DIR}", &whole),
        ("${workspaceFolderBasename}", &last),
        ("${userHome}", if cfg!(windows) { "${USERPROFILE}" } else { "${HOME}" }),
        ("${pathSeparator}", std::path::MAIN_SEPARATOR_STR),
        ("${/}", std::path::MAIN_SEPARATOR_STR),
    ];
    folders.iter().fold(text.to_owned(), |text, (name, folder)| text.replace(name, folder))
}

impl Declared<'_> {
    pub(super) fn is_users(&self) -> bool {
        self.owner == Owner::User
    }

    /// The base of the server's relative paths. Other clients start a server in the repository's
    /// root.
    fn folder(&self, root: &Path) -> PathBuf {
        if self.owner == Owner::OtherClient { root.to_owned() } else { self.document.folder() }
    }

    fn place(&self, fault: Diagnostic) -> Diagnostic {
        self.document.place(&[self.key, self.name], true, fault)
    }

    pub(super) fn env_file(&self, root: &Path, options: &LoadOptions) -> Option<PathBuf> {
        let named = with_folders(&self.config.env_file.as_ref()?.replace("${userHome}", "~"), root);
        Some(self.folder(root).join(options.environment.expand_home(&named)))
    }

    fn link(
        &self,
        options: &LoadOptions,
        sources: &Sources,
        hidden: &BTreeSet<String>,
        variables: &mut Variables,
        report: &mut Report,
    ) -> Result<Option<McpServer>, Diagnostic> {
        let (Self { document, key, name, config, .. }, root) = (self, &sources.absolute_root());
        let unknown = config
            .other
            .iter()
            .filter(|(_, value)| !value.as_array().is_some_and(Vec::is_empty))
            .map(|(key, _)| key.as_str());
        for unknown in
            unknown.chain(matches!(config.oauth, Some(OAuth::Other(_))).then_some("oauth"))
        {
            let fault = document.key_error(
                &[key, name, unknown],
                format!("llm-do does not use an MCP server's `{unknown}`"),
            );
            let others = MCP_KEYS.into_iter().filter(|known| *known != unknown);
            report.add(fault.with_choices(unknown, others).into_warning());
        }
        if config.disabled {
            return Ok(None);
        }
        let is_old_sse = match check_transport(config).map_err(|fault| self.place(fault)) {
            Ok(is_old_sse) => is_old_sse,
            // The file belongs to another client, which may support more kinds of server.
            Err(fault) if self.owner == Owner::OtherClient => return Err(fault),
            Err(fault) => {
                report.add(fault);
                return Ok(None);
            }
        };
        let of_file = self
            .env_file(root, options)
            .map(|path| self.read_env_file(&path, variables))
            .transpose()?;
        let linked = transport(
            config,
            root,
            &self.folder(root),
            of_file.unwrap_or_default(),
            hidden,
            variables,
        );
        let (login, transport) = linked
            .and_then(|transport| Ok((self.login(options, sources, variables)?, transport)))
            .map_err(|variable| {
                let fault = Diagnostic::error(format!(
                    "the MCP server `{name}` needs the variable {variable}, which is not set"
                ));
                self.place(fault.with_hint(
                    variables.hint_for_unset(&format!("set it, or write ${{{variable}:-default}}")),
                ))
            })?;
        let mut server = McpServer::new(*name, transport, timeouts(config))
            .with_environment(variables.environment.clone());
        if is_old_sse {
            server = server.preferring_old_sse();
        }
        if config.resources.unwrap_or(self.owner == Owner::OtherClient) {
            server = server.with_resources();
        }
        Ok(Some(login.into_iter().fold(server, McpServer::with_login)))
    }

    fn read_env_file(
        &self,
        path: &Path,
        variables: &mut Variables,
    ) -> Result<BTreeMap<String, String>, Diagnostic> {
        let text = document::read_text(path).map_err(|error| {
            self.place(
                document::unreadable(path, &error).with_hint("it is this server's `envFile`"),
            )
        })?;
        let mut env = BTreeMap::new();
        dotenv::read(path, &text, &variables.environment, &mut env)?;
        variables.secret_values.extend(
            env.iter().filter(|(name, _)| is_credential(name)).map(|(_, value)| value.clone()),
        );
        Ok(env)
    }

    /// The server's login settings, or the name of a variable that they need and that is not set.
    fn login(
        &self,
        options: &LoadOptions,
        sources: &Sources,
        variables: &mut Variables,
    ) -> Result<Option<McpLogin>, String> {
        let has_key =
            self.config.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        let Some(state) = options.state_folder().filter(|_| self.config.url.is_some() && !has_key)
        else {
            return Ok(None);
        };
        let word = |text: &str| {
            if text.chars().all(|letter| letter.is_alphanumeric() || "_-./".contains(letter)) {
                text.to_owned()
            } else {
                format!("'{}'", text.replace('\'', r"'\''"))
            }
        };
        let mut login = McpLogin::default();
        (login.folder, login.command) =
            (state.join("logins"), format!("llm-do mcp login {}", word(self.name)));
        if !self.is_users() {
            let manifest = sources.project.document.path();
            login.command += &format!(" --project {}", word(&manifest.to_string_lossy()));
        }
        if let Some(OAuth::Settings(settings)) = &self.config.oauth {
            let mut expand = |text: &Option<String>, is_secret| {
                text.as_ref().map(|text| variables.expand(text, is_secret)).transpose()
            };
            (login.client_id, login.client_secret) =
                (expand(&settings.client_id, false)?, expand(&settings.client_secret, true)?);
            login.client_metadata_url = expand(&settings.client_metadata_url, false)?;
            login.scopes = settings
                .scopes
                .iter()
                .flat_map(|scopes| scopes.all())
                .flat_map(|text| text.split_whitespace())
                .map(String::from)
                .collect();
            login.callback_port = settings.callback_port;
        }
        Ok(Some(login))
    }

    /// A warning if the program that it would start is not there.
    pub(super) fn check_command(
        &self,
        server: &McpServer,
        variables: &Variables,
    ) -> Option<Diagnostic> {
        let McpTransport::Stdio { command, cwd, env, .. } = server.transport() else { return None };
        let path = env
            .get("PATH")
            .map(Into::into)
            .or_else(|| variables.environment.raw_variable("PATH"))
            .unwrap_or_default();
        let folders: Vec<_> = if command.contains('/') {
            vec![PathBuf::new()]
        } else {
            std::env::split_paths(&path).collect()
        };
        let endings: &[&str] = if cfg!(windows) { &["", ".exe", ".cmd"] } else { &[""] };
        let is_there = folders.iter().any(|folder| {
            endings
                .iter()
                .any(|ending| cwd.join(folder).join(format!("{command}{ending}")).is_file())
        });
        let fault = || {
            Diagnostic::error(format!(
                "the MCP server `{}` starts `{command}`, which is not installed, or not on the PATH",
                self.name
            ))
        };
        (!is_there).then(|| {
            self.place(fault().with_hint("install it, or give its whole path")).into_warning()
        })
    }
}

fn is_credential(name: &str) -> bool {
    let name = name.to_uppercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
        || name.split('_').any(|word| word == "PAT")
}

/// The variables that give this server a credential. No server inherits those; one that needs a
/// credential names it in its own `env`.
fn credentials(config: &McpConfig, variables: &Variables) -> Vec<String> {
    let has_password = |name: &str| {
        let value = variables.environment.variable(name).unwrap_or_default();
        let user = value.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        user.is_some_and(|(user, _)| user.contains(':')) && !name.to_uppercase().ends_with("_PROXY")
    };
    let in_env =
        config.env.iter().filter_map(|(key, value)| Some((value.as_str()?, is_credential(key))));
    let in_headers = config.headers.values().map(|text| (text.as_str(), true));
    let others = config
        .args
        .iter()
        .chain(&config.url)
        .chain(&config.command)
        .map(|text| (text.as_str(), false));
    let named = in_env.chain(in_headers).chain(others).flat_map(|(text, is_secret)| {
        // A path, as in `"CREDENTIALS": "${HOME}/key.json"`, is no secret.
        let is_secret = is_secret && !text.contains("}/");
        variables::named_in(text)
            .filter(move |name| is_secret || is_credential(name) || has_password(name))
    });
    named.map(String::from).collect()
}

/// Validates the transport's type, and returns whether it is the old SSE transport.
fn check_transport(config: &McpConfig) -> Result<bool, Diagnostic> {
    let kind = config.kind.as_deref().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
    match (kind.as_deref(), config.command.is_some(), config.url.is_some()) {
        (None | Some("stdio" | "local"), true, false)
        | (None | Some("http" | "streamablehttp" | "remote"), false, true) => Ok(false),
        (Some("sse"), false, true) => Ok(true),
        _ => Err(Diagnostic::error("an MCP server has either a `command` or a `url`")
            .with_hint("give one, with the `type` `stdio`, `http` or `sse`, or no `type`")),
    }
}

fn timeouts(config: &McpConfig) -> McpTimeouts {
    let mut timeouts = McpTimeouts::default();
    timeouts.start = Seconds::or(config.start_timeout_s, timeouts.start);
    timeouts.idle = Seconds::or(config.idle_timeout_s, timeouts.idle);
    timeouts.call = Seconds::or(config.call_timeout_s, timeouts.call);
    timeouts
}

/// Builds the transport, or names a variable that is not set. Relative paths start from `folder`,
/// and `of_file` holds the variables of the server's `envFile`.
fn transport(
    config: &McpConfig,
    root: &Path,
    folder: &Path,
    mut of_file: BTreeMap<String, String>,
    hidden: &BTreeSet<String>,
    variables: &mut Variables,
) -> Result<McpTransport, String> {
    let hidden_variables = hidden.iter().cloned().collect();
    let mut expand = |text: &str| variables.expand(&with_folders(text, root), false);
    if let Some(url) = &config.url {
        let url = expand(url)?;
        let headers = config
            .headers
            .iter()
            .map(|(name, value)| Ok((name.clone(), variables.expand(value, true)?)));
        return Ok(McpTransport::Http { url, headers: headers.collect::<Result<_, String>>()? });
    }
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let env = config.env.iter().map(|(name, value)| Ok((name.clone(), expand(&as_text(value))?)));
    of_file.extend(env.collect::<Result<Vec<_>, String>>()?);
    Ok(McpTransport::Stdio {
        command: expand(config.command.as_deref().unwrap_or_default())?,
        args: config.args.iter().map(|argument| expand(argument)).collect::<Result<_, _>>()?,
        cwd: folder.join(expand(config.cwd.as_deref().unwrap_or("."))?),
        hidden_variables,
        env: of_file,
    })
}
