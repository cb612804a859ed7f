//! Logins to a hosted MCP server. The conformance suite checks the protocol, and this checks what is ours.

use std::{
    io::Write,
    os::unix::fs::PermissionsExt,
    process::Stdio,
    sync::{Arc, Mutex},
};

use llm_do_tests::{
    process::Running,
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::{Value, json};

use crate::{calling, mcp::with_servers};

#[derive(Default)]
struct Issued {
    count: usize,
    is_revoked: bool,
    refuses_access: bool,
}

/// An MCP server and its authorization server. Only the newest tokens are good.
fn hosted(issued: Arc<Mutex<Issued>>) -> Server {
    Server::start(move |request| {
        let (origin, mut issued) =
            (format!("http://{}", request.headers["host"]), issued.lock().unwrap());
        let (access, refresh) = (
            format!("access-token-number-{}", issued.count),
            format!("refresh-token-number-{}", issued.count),
        );
        let body = match request.path.as_str() {
            "/.well-known/oauth-protected-resource/mcp" => {
                json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [origin] })
            }
            "/.well-known/oauth-authorization-server" => {
                let mut metadata = json!({ "issuer": origin, "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"] });
                for name in ["authorization", "token", "registration", "revocation"] {
                    metadata[format!("{name}_endpoint")] = format!("{origin}/{name}").into();
                }
                metadata
            }
            "/registration" => {
                json!({ "client_id": "client", "redirect_uris": request.body["redirect_uris"] })
            }
            "/revocation" => {
                json!(std::mem::replace(&mut issued.is_revoked, request.text.contains(&refresh)))
            }
            "/token"
                if request.text.contains("code=granted")
                    || request.text.contains(&refresh) && !issued.is_revoked =>
            {
                *issued = Issued { count: issued.count + 1, ..Issued::default() };
                let token = |kind| format!("{kind}-token-number-{}", issued.count);
                json!({ "access_token": token("access"), "refresh_token": token("refresh"), "token_type": "Bearer", "expires_in": 3600 })
            }
            "/token" => return Response::json(400, json!({ "error": "invalid_grant" })),
            "/mcp"
                if issued.refuses_access
                    || request.headers.get("authorization")
                        != Some(&format!("Bearer {access}")) =>
            {
                return Response::new(401, "text/plain").header("www-authenticate", "Bearer");
            }
            "/mcp" => {
                let result = match request.body["method"].as_str().unwrap_or_default() {
                    "server/discover" => {
                        json!({ "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} }, "ttlMs": 0, "cacheScope": "private" })
                    }
                    "tools/list" => {
                        json!({ "tools": [{ "name": "whoami", "inputSchema": { "type": "object" } }] })
                    }
                    _ => {
                        json!({ "content": [{ "type": "text", "text": format!("you sent {access}") }] })
                    }
                };
                json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result })
            }
            _ => return Response::new(404, "text/plain"),
        };
        Response::json(200, body)
    })
}

/// Logs in as someone whose browser is on another machine, and who pastes the address that it ends on.
fn log_in(sandbox: &Sandbox, answer: &str) -> llm_do_tests::process::Finished {
    let mut running =
        Running::start(sandbox.command(&["mcp", "login", "s", "--no-open"]).stdin(Stdio::piped()));
    let output = running.wait_for("state=").output();
    let state = output.split("state=").nth(1).unwrap().split(['&', '\n']).next().unwrap();
    writeln!(running.take_stdin(), "http://127.0.0.1:1/callback?{answer}&state={state}").unwrap();
    running.finish()
}

fn status(sandbox: &Sandbox) -> Value {
    serde_json::from_str::<Value>(&sandbox.llm_do(&["mcp", "list", "--json"]).exits(0).stdout)
        .unwrap()[0]["status"]
        .take()
}

#[test]
fn a_login_is_asked_for_kept_from_others_renewed_masked_and_removed() {
    let issued = Arc::<Mutex<Issued>>::default();
    let server = hosted(issued.clone());
    let sandbox = with_servers(json!({ "s": { "url": format!("{}/mcp", server.url()) } }))
        .script(calling(&[("s__whoami", json!({}))]));
    let sandbox = sandbox.env("LLM_DO_HOME", "../kept");
    assert_eq!(status(&sandbox), "not_logged_in");
    sandbox.json(&[]).fails(1, &["needs a login", "llm-do mcp login s"]);
    assert_eq!(status(&sandbox), "needs_login");
    log_in(&sandbox, "error=access_denied").exits(1).says("access_denied");
    log_in(&sandbox, "code=granted").exits(0);
    assert_eq!(status(&sandbox), "logged_in");
    let files = std::fs::read_dir(sandbox.path("../kept/logins"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let stored: Vec<_> = files.filter(|path| path.extension().unwrap() == "json").collect();
    assert_eq!(stored[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);

    // A refresh token is good once, and all these runs need a new access token at the same time.
    issued.lock().unwrap().refuses_access = true;
    let runs: Vec<_> = (0..4)
        .map(|_| Running::start(&mut sandbox.run_command(&["--approve-all", "--display", "json"])))
        .collect();
    for run in runs {
        let output = run.finish().exits(0).stdout;
        assert!(output.contains("you sent") && !output.contains("token-number"), "{output}");
    }
    assert_eq!(issued.lock().unwrap().count, 2);

    assert!(sandbox.llm_do(&["mcp", "logout", "s"]).exits(0).stdout.contains("logged out"));
    assert!(issued.lock().unwrap().is_revoked && !stored[0].exists());
    log_in(&sandbox, "code=granted").exits(0);
    *issued.lock().unwrap() = Issued { count: 3, is_revoked: true, refuses_access: true };
    sandbox.json(&[]).fails(1, &["its login has expired", "llm-do mcp login s"]);
}

#[test]
fn a_server_that_takes_no_login_says_why() {
    let keyed = json!({ "url": "http://127.0.0.1:1/mcp?key=hidden", "headers": { "Authorization": "Bearer x" } });
    let sandbox = with_servers(json!({ "keyed": keyed, "local": { "command": "true" } }));
    sandbox.llm_do(&["mcp", "login", "keyed"]).exits(2).says("`Authorization` header");
    sandbox.llm_do(&["mcp", "login", "local"]).exits(2).says("it is a program");
    sandbox.llm_do(&["mcp", "logout", "lokal"]).exits(2).says("did you mean `local`?");
    assert!(!sandbox.llm_do(&["mcp", "list"]).exits(0).stdout.contains("hidden"));
}
