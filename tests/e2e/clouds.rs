//! Azure, Bedrock and Vertex, held against their own SDKs on loopback, and credentials that expire.

use llm_do_tests::{
    chat,
    dialects::{Dialect, Say},
    process::Running,
    sandbox::{Sandbox, python, repository},
    server::{Request, Response, Server},
};
use serde_json::{Value, json};

use crate::calling;

const AWS_KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE0000"),
    ("AWS_SECRET_ACCESS_KEY", "secret/of+the+account"),
    ("AWS_SESSION_TOKEN", "token-of-the-session"),
];

/// Answers "Hi" in the dialect of each route, and hands out credentials.
fn cloud() -> Server {
    Server::start(|request| {
        let keys = json!({ "AccessKeyId": "AKIDFETCHED", "SecretAccessKey": "fetched", "Token": "fetched-token", "Expiration": "2099-01-01T00:00:00Z" });
        let dialect = match request.path.split('?').next().unwrap() {
            "/token" => {
                return Response::json(
                    200,
                    json!({ "access_token": "fetched-token", "expires_in": 3600 }),
                );
            }
            "/container" => return Response::json(200, keys),
            path if path.ends_with("/responses") => Dialect::Responses,
            path if path.ends_with("/chat/completions") => Dialect::Chat,
            path if path.ends_with(":streamGenerateContent") => Dialect::Gemini,
            _ => Dialect::Anthropic,
        };
        dialect.render(&Say::text("Hi"), request)
    })
}

fn with(variables: &[(&str, &str)]) -> Sandbox {
    variables.iter().fold(Sandbox::default().agent("main", ""), |sandbox, (name, value)| {
        sandbox.env(name, value)
    })
}

/// What `cloud_sdks.py` prints, given `request`.
fn sdk(sandbox: &Sandbox, args: &[&str], request: Option<&Request>) -> String {
    let script = repository().join("tests/data/cloud_sdks.py");
    let request = request.map(|request| json!({ "path": request.path, "headers": request.headers, "text": *request.text }));
    let mut command = sandbox.program(python(), &[&[script.to_str().unwrap()], args].concat());
    Running::piping(&mut command, json!(request).to_string()).exits(0).stdout
}

fn ours(sandbox: &Sandbox, server: &Server, id: &str) -> Request {
    assert_eq!(sandbox.json(&["-m", id]).answer(), "Hi");
    server.requests().pop().unwrap()
}

#[track_caller]
fn assert_as_the_sdk(sandbox: &Sandbox, server: &Server, client: &str, id: &str) {
    let essentials = |request: Request| {
        let path = request.path.trim_end_matches("?api-version=v1").to_owned();
        let headers = ["authorization", "api-key", "x-goog-user-project"]
            .map(|name| request.headers.get(name).cloned());
        // The SDK names the newest version of Anthropic's API, and our bodies are written for the one before.
        let has_version = request.body["anthropic_version"].is_string();
        (path, headers, request.body["model"].clone(), has_version)
    };
    let sent = essentials(ours(sandbox, server, id));
    let count = server.requests().len();
    sdk(sandbox, &[client, id.split_once(':').unwrap().1], None);
    assert_eq!(sent, essentials(server.requests().split_off(count).pop().unwrap()));
}

#[test]
fn the_sdks_and_we_address_azure_and_bedrock_alike() {
    let server = cloud();
    for credential in ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"] {
        let sandbox =
            with(&[("AZURE_OPENAI_ENDPOINT", &format!("{}/", server.url())), (credential, "k")]);
        assert_as_the_sdk(&sandbox, &server, "azure", "azure:my-deployment");
    }
    let sandbox = with(&[
        ("AWS_BEARER_TOKEN_BEDROCK", "k"),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_BEDROCK_BASE_URL", &format!("{}/openai/v1", server.url())),
        ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", &format!("{}/anthropic", server.url())),
    ]);
    assert_as_the_sdk(&sandbox, &server, "bedrock_openai", "bedrock:openai.gpt-5.5");
    assert_as_the_sdk(&sandbox, &server, "bedrock_claude", "bedrock:anthropic.claude-opus-5-5");
    assert_eq!(
        ours(&sandbox, &server, "bedrock:qwen.qwen3-32b-v1:0").path,
        "/openai/v1/chat/completions"
    );
}

#[test]
fn the_sdks_and_we_find_the_same_aws_keys_and_sign_alike() {
    let server = cloud();
    let printed = r#"{"Version": 1, "AccessKeyId": "AKIDPRINTED", "SecretAccessKey": "printed"}"#;
    let profiles = "[default]\nregion = us-east-1\n[profile lab]\nregion=eu-north-1\n[profile tool]\nregion = us-west-2\ncredential_process = sh -c 'cat $HOME/keys.json'\n";
    let container = format!("{}/container", server.url());
    for variables in [
        &AWS_KEYS[..],
        &[("AWS_PROFILE", "lab")],
        &[("AWS_PROFILE", "tool")],
        &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container)],
    ] {
        let sandbox = with(variables)
            .env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &server.url())
            .file("../home/.aws/config", profiles)
            .file("../home/.aws/credentials", "# mine\r\n[lab]\r\naws_access_key_id = AKIDLAB\r\naws_secret_access_key = a#b;c\r\n")
            .file("../home/keys.json", printed);
        let request = ours(&sandbox, &server, "bedrock:global.anthropic.claude-opus-5-5");
        let (_, signed) = request.headers["authorization"].split_once("Credential=").unwrap();
        let (scope, signature) =
            (signed.split(',').next().unwrap(), signed.rsplit('=').next().unwrap());
        let token = request.headers.get("x-amz-security-token").map_or("None", String::as_str);
        assert_eq!(
            format!("{scope} {signature} {token}\n"),
            sdk(&sandbox, &["signature"], Some(&request))
        );
    }
}

#[test]
fn the_sdks_and_we_sign_in_to_vertex_and_address_it_alike() {
    let server = cloud();
    let sandbox = with(&[
        ("GOOGLE_APPLICATION_CREDENTIALS", "account.json"),
        ("GOOGLE_CLOUD_PROJECT", "lab"),
        ("GOOGLE_CLOUD_LOCATION", "europe-west4"),
        ("GOOGLE_VERTEX_BASE_URL", &server.url()),
        ("ANTHROPIC_VERTEX_PROJECT_ID", "claude-lab"),
        ("CLOUD_ML_REGION", "us-east5"),
        ("ANTHROPIC_VERTEX_BASE_URL", &format!("{}/v1", server.url())),
    ]);
    sandbox.write(
        "account.json",
        sdk(&sandbox, &["account", &format!("{}/token", server.url())], None),
    );
    assert_as_the_sdk(&sandbox, &server, "vertex_gemini", "vertex:gemini-2.5-pro");
    let requests = server.requests();
    let [our_claims, their_claims] =
        [0, 2].map(|at| sdk(&sandbox, &["claims"], Some(&requests[at])));
    assert_eq!(our_claims, their_claims);
    let claude = "vertex:claude-sonnet-4-5@20250929";
    assert_as_the_sdk(&sandbox, &server, "vertex_claude", claude);
    assert_eq!(ours(&sandbox, &server, claude).body["anthropic_version"], "vertex-2023-10-16");
}

#[test]
fn a_gcloud_login_is_exchanged_once_for_all_of_a_runs_requests() {
    let server = cloud();
    let login = json!({ "type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r&", "quota_project_id": "lab", "token_uri": format!("{}/token", server.url()) });
    let sandbox = with(&[("GOOGLE_VERTEX_BASE_URL", &server.url())])
        .agent("main", "output_schema: {type: integer}")
        .file("../home/.config/gcloud/application_default_credentials.json", login.to_string());
    sandbox.json(&["-m", "vertex:gemini-2.5-pro"]).exits(1);
    let requests = server.requests();
    assert_eq!(
        &*requests[0].text,
        "grant_type=refresh_token&client_id=i&client_secret=s&refresh_token=r%26"
    );
    assert!(requests.len() > 2);
    for request in &requests[1..] {
        assert!(request.path.starts_with("/v1/projects/lab/locations/global/"), "{}", request.path);
        assert_eq!(
            (&*request.headers["authorization"], &*request.headers["x-goog-user-project"]),
            ("Bearer fetched-token", "lab")
        );
    }
}

#[test]
fn a_cloud_that_is_not_set_up_names_what_it_lacks() {
    for (id, variables, part) in [
        ("azure:x", &[][..], "AZURE_OPENAI_ENDPOINT"),
        ("bedrock:x", &[], "AWS_REGION"),
        (
            "bedrock:x",
            &[("AWS_REGION", "us-east-1")],
            "AWS_BEARER_TOKEN_BEDROCK or AWS_ACCESS_KEY_ID",
        ),
        ("bedrock:x", &[("AWS_REGION", "a.example/")], "is not a region"),
        ("vertex:x", &[], "GOOGLE_CLOUD_PROJECT"),
        ("vertex:x", &[("GOOGLE_CLOUD_PROJECT", "lab")], "GOOGLE_APPLICATION_CREDENTIALS"),
    ] {
        // With no PATH, no `aws` or `gcloud` of this machine's is found.
        with(variables).env("PATH", "").json(&["-m", id]).fails(2, &[part]);
    }
}

#[test]
fn a_projects_own_provider_keeps_a_clouds_name() {
    let server = cloud();
    let sandbox = with(&AWS_KEYS)
        .project(json!({ "providers": { "bedrock": { "base_url": server.url() } } }));
    let request = ours(&sandbox, &server, "bedrock:claude-opus-5-5");
    assert_eq!((&*request.path, request.headers.get("authorization")), ("/chat/completions", None));
}

#[test]
fn a_clouds_credentials_are_hidden_from_tools_only_in_a_run_that_uses_it() {
    let shell = calling(&[("shell", json!({ "command": "echo \"<$AWS_SECRET_ACCESS_KEY>\"" }))]);
    let server = cloud();
    let sandbox = with(&AWS_KEYS)
        .env("AWS_REGION", "us-east-1")
        .env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &server.url());
    let sandbox = sandbox
        .script(shell)
        .agent("other", "model: bedrock:x")
        .project(json!({ "agent_files": ["main.agent", "other.agent"] }));
    let sandbox = sandbox.agent("main", "toolsets: [shell]");
    let seen = |sandbox: &Sandbox, more: &[&str]| {
        sandbox.json(&[&["--approve-all"], more].concat()).results()[0]["result"]["stdout"].clone()
    };
    assert_eq!(seen(&sandbox, &[]), "<secret/of+the+account>\n");
    assert_eq!(seen(&sandbox, &["--fallback-model", "bedrock:x"]), "<>\n");
    let sandbox = sandbox.agent("main", "toolsets: [shell, other]");
    assert_eq!(seen(&sandbox, &[]), "<>\n");

    let design =
        json!({ "name": "made", "instructions": "", "description": "", "model": "bedrock:x" });
    let sandbox = sandbox
        .agent("main", "toolsets: [dynamic_agents]")
        .script(calling(&[("agent_create", design)]));
    crate::assert_error(
        sandbox.json(&["--approve-all"]).results()[0],
        "no agent of this run uses that cloud",
    );
}

fn with_command(server: &Server, command: Value) -> Sandbox {
    let provider = json!({ "base_url": server.url(), "api_key_command": command });
    Sandbox::default()
        .agent("main", "model: lab:big\ntoolsets: [filesystem_project_ro]")
        .project(json!({ "providers": { "lab": provider } }))
}

#[test]
fn a_key_command_runs_again_when_its_token_is_refused_and_its_token_is_masked() {
    let server = chat::replying([
        chat::calls(&[("list_files", json!({}))]),
        Response::json(401, json!({ "error": "The token has expired" })),
        chat::calls(&[("read_file", json!({ "path": "token" }))]),
        chat::text("Done"),
    ]);
    let sandbox = with_command(
        &server,
        json!("echo . >> runs; echo token-0123456789-$(wc -l < runs | tr -d ' ') | tee token"),
    );
    let run = sandbox.json(&[]).exits(0);
    let sent: Vec<_> =
        server.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(sent, [1, 1, 2, 2].map(|number| format!("Bearer token-0123456789-{number}")));
    assert!(
        !run.process.stdout.contains("token-0123456789") && run.process.stdout.contains("[masked]")
    );
}

#[test]
fn a_key_command_that_gives_no_key_says_why() {
    let server = chat::replying([chat::text("Hi")]);
    for (command, part) in [
        (json!("echo Please log in >&2; exit 3"), "Please log in"),
        (json!(["no-such-program"]), "does not start"),
        (json!("true"), "printed nothing"),
        (json!("echo a; echo b"), "several lines"),
    ] {
        with_command(&server, command).json(&[]).fails(1, &["providers.lab.api_key_command", part]);
    }
    assert!(server.requests().is_empty());
}
