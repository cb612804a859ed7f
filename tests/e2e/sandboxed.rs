//! The toolset `shell_sandboxed`. What it forbids is also tried outside it, where it must succeed.

use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::symlink,
            net::{SocketAddr, UnixListener},
        },
    },
    process::Command,
};

use llm_do_tests::{
    process::Running,
    protocol::JsonRun,
    sandbox::{Sandbox, binary, python},
    server::{Response, Server},
    terminal::Terminal,
};
use serde_json::{Value, json};

use crate::{assert_error, calling, git};

const TOOLSETS: &str = "toolsets: [code, shell_sandboxed]";

fn repository() -> Sandbox {
    let sandbox = Sandbox::default().agent("main", TOOLSETS).file("src/a.py", "a = 1\n");
    git(&sandbox, "init -q && git add src && git commit -qm first");
    sandbox
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

/// Makes the calls with nobody to ask, so any question ends the run.
fn unasked(sandbox: &Sandbox, calls: &[(&str, Value)], flags: &[&str]) -> JsonRun {
    sandbox.write("../script.json", json!({ "replies": calling(calls) }).to_string());
    sandbox.json(&[&["-m", "script:../script.json"], flags].concat())
}

/// The results of commands that run in the sandbox.
fn inside(sandbox: &Sandbox, commands: &[&str], flags: &[&str]) -> Vec<Value> {
    let calls: Vec<_> = commands.iter().map(|command| shell(command)).collect();
    let run = unasked(sandbox, &calls, flags).exits(0);
    run.results().iter().map(|result| result["result"].clone()).collect()
}

#[track_caller]
fn assert_all_work(sandbox: &Sandbox, commands: &[&str], flags: &[&str]) {
    for (command, result) in commands.iter().zip(inside(sandbox, commands, flags)) {
        assert_eq!(result["exit_code"], 0, "{command}: {result}");
    }
}

/// Each command must fail in the sandbox, and then succeed in a copy of the setup with no sandbox.
#[track_caller]
fn assert_forbidden(setup: impl Fn() -> Sandbox, commands: &[&str], flags: &[&str]) {
    // The first word proves that the command was started, and that it was the command that failed.
    let started: Vec<_> = commands.iter().map(|command| format!("echo ran; {command}")).collect();
    let started: Vec<_> = started.iter().map(String::as_str).collect();
    for (command, result) in commands.iter().zip(inside(&setup(), &started, flags)) {
        let has_run = result["stdout"].as_str().is_some_and(|text| text.starts_with("ran"));
        assert!(has_run && result["exit_code"] != 0, "{command}: {result}");
    }
    for command in commands {
        let sandbox = setup();
        let outside = Running::start(&mut sandbox.program("bash", &["-c", command])).finish();
        assert_eq!(outside.code, Some(0), "{command} fails anyway: {outside:?}");
    }
}

#[test]
fn it_writes_only_the_working_folder_and_a_temporary_folder_of_its_own() {
    let sandbox = repository().file("../beside/x", "old").file("../home/.cargo/bin/tool", "old");
    let commands = [
        "mkdir -p out/deep && echo new > out/deep/f && mv out/deep/f src/f && rm -r out",
        "echo kept > /tmp/mine && mktemp && git status --short && git log --oneline",
        "grep -q kept /tmp/mine && source /dev/null",
        "mkdir -p ../beside; echo new > ../beside/x",
        "touch ~/.bashrc",
    ];
    assert_all_work(&sandbox, &commands, &[]);
    assert_eq!(sandbox.read("src/f").unwrap(), "new\n");
    assert_eq!(
        (sandbox.read("../beside/x").unwrap(), sandbox.read("../home/.bashrc")),
        ("old".into(), None)
    );
    assert_ne!(inside(&sandbox, &["cat /tmp/mine"], &[])[0]["exit_code"], 0);

    let setup = || {
        let sandbox = repository().file("../home/.cargo/bin/tool", "old");
        symlink("../home/.cargo/bin", sandbox.path("link")).unwrap();
        sandbox.file("vendor/lib.py", "").file("src/Cargo.lock", "")
    };
    let commands = [
        "echo x > ~/.cargo/bin/tool",
        "echo x > link/new",
        "ln ~/.cargo/bin/tool mine",
        "chmod 777 ~/.cargo/bin/tool",
        "echo x > vendor/lib.py",
        "touch vendor/new",
        "mv vendor other",
        "rm src/Cargo.lock",
        "mv src other",
        "mkdir -p deploy && touch deploy/new",
    ];
    let deny = ["write_file(vendor/)", "write_file(**/*.lock)", "edit_file(deploy/**)"];
    assert_forbidden(setup, &commands, &deny.map(|rule| ["--deny", rule]).concat());
    assert_forbidden(repository, &["touch new", "echo x >> src/a.py"], &["--reject-all"]);
    let system = inside(&repository(), &["test -w /etc -o -w /usr/bin -o -w /proc/sys/vm"], &[]);
    assert_eq!(system[0]["exit_code"], 1);
}

#[test]
fn a_folder_of_another_user_is_as_writable_as_it_is_outside_and_as_guarded() {
    let setup = || {
        let sandbox = repository().file("../home/.cargo/bin/tool", "");
        // Only root can give a folder away. For anyone else this tests a folder of their own.
        let owner = if rustix::process::getuid().is_root() {
            1001
        } else {
            rustix::process::getuid().as_raw()
        };
        Running::start(&mut sandbox.program("chown", &["-R", &owner.to_string(), "."]))
            .finish()
            .exits(0);
        sandbox
    };
    assert_all_work(&setup(), &["touch new && echo b >> src/a.py && chmod +x src/a.py"], &[]);
    assert_forbidden(
        setup,
        &["touch .git/hooks/x", "mv .git old", "echo > ~/.cargo/bin/tool"],
        &[],
    );
}

#[test]
fn nothing_that_git_runs_can_be_changed_or_created() {
    let setup = || {
        let sandbox = repository().file("tools/check.sh", "").file(".pre-commit-config.yaml", "");
        git(&sandbox, "config core.hooksPath hooks && git config include.path ../shared.config");
        git(&sandbox, "config filter.tidy.clean tools/check.sh && git init -q inner");
        sandbox
    };
    let commands = [
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor ./evil",
        "mv .git old",
        "mkdir -p hooks && echo x > hooks/pre-commit",
        "echo x > shared.config",
        "echo x > tools/check.sh",
        "mv tools old",
        "echo x > .pre-commit-config.yaml",
        "echo x > inner/.git/hooks/post-checkout",
    ];
    assert_forbidden(setup, &commands, &[]);
    let no_repository = || Sandbox::default().agent("main", TOOLSETS);
    assert_forbidden(no_repository, &["git init -q && test -f .git/HEAD"], &[]);

    let sandbox = setup();
    let planting = "git init -q fresh && git init -q new && echo x > new/.git/hooks/pre-commit";
    let run = unasked(&sandbox, &[shell(planting)], &[]).exits(0);
    assert!(run.results()[0]["result"]["stderr"].to_string().contains("may not create `new/.git`"));
    assert!(sandbox.path("fresh/.git").exists() && !sandbox.path("new/.git").exists());
    assert!(!sandbox.path("hooks").exists() && !sandbox.path("shared.config").exists());
}

#[test]
fn nothing_that_a_project_runs_can_be_changed_or_created() {
    let setup = || {
        let manifest = json!({
            "agent_files": ["main.agent", "agents/other.agent", ".claude/agents"],
        "mcp_config": ".mcp.json", "hooks": ".claude/settings.json",
            "python_files": ["tools.py"],
            "env_file": ".env",
            "mcp_servers": { "own": { "command": "node", "args": ["server.js"] } },
            "commands": { "lint": { "description": "Lints.", "run": ["sh", "scripts/lint.sh"] } },
        });

        let sandbox = repository().project(manifest).agent("agents/other", "name: other");
        let sandbox = sandbox.file("tools.py", "import json\nimport helpers\nTOOLS = []\n");
        let sandbox = sandbox.file("helpers.py", "").file(".env", "MODE=dev\n");
        let hooks = json!({ "hooks": { "SubagentStop": [{ "hooks": [{ "command": "sh \"$CLAUDE_PROJECT_DIR\"/guard.sh" }] }] } });
        let sandbox = sandbox
            .file("server.js", "")
            .file(".mcp.json", r#"{"mcpServers": {}}"#)
            .file("guard.sh", "");
        let sandbox = sandbox
            .file(".claude/settings.json", hooks.to_string())
            .file(".claude/agents/r.md", "---\n---\n");
        let mut venv = sandbox.program("python3", &["-m", "venv", "--without-pip", ".venv"]);
        Running::start(&mut venv).finish().exits(0);
        sandbox.file("scripts/lint.sh", "").file("evals/a.yaml", "")
    };
    let files = "project.json main.agent agents/other.agent tools.py helpers.py .env \
        evals/a.yaml server.js scripts/lint.sh .venv/pyvenv.cfg .mcp.json guard.sh \
        .claude/settings.json .claude/agents/r.md .claude/agents/new.md";
    let mut commands: Vec<_> = files.split(' ').map(|file| format!("echo >> {file}")).collect();
    commands
        .extend(["rm project.json", "mv agents old", "touch .venv/lib/x.pth"].map(String::from));
    assert_forbidden(setup, &commands.iter().map(String::as_str).collect::<Vec<_>>(), &[]);
    assert_forbidden(
        repository,
        &["echo {} > project.json", "mkdir -p evals && touch evals/a.yaml"],
        &[],
    );

    let sandbox = setup();
    inside(&sandbox, &["echo 'raise' > json.py"], &[]);
    assert!(!sandbox.path("json.py").exists(), "it would be imported in place of Python's own");
    for path in files.split(' ').chain([".git/hooks/pre-commit", "json.py"]) {
        let write = ("write_file", json!({ "path": path, "content": "x" }));
        let run = unasked(&sandbox, &[write], &["--allow", "write_file(**)"]);
        run.fails(4, &[path]);
    }
    let write = ("write_file", json!({ "path": "src/b.py", "content": "x" }));
    unasked(&sandbox, &[write], &["--allow", "write_file(**)"]).exits(0);
}

#[test]
fn credentials_state_and_denied_files_cannot_be_read() {
    let secret_files = [
        "../home/.ssh/id_ed25519",
        "../home/.aws/credentials",
        "../home/.cargo/credentials.toml",
        "../home/Documents/tax.txt",
        "../state/runs/SECRET.txt",
        "../beside/notes.txt",
        "secrets/k.txt",
        "src/deep/server.pem",
    ];
    let setup = || {
        let sandbox = secret_files.iter().fold(repository(), |all, path| all.file(path, "SECRET"));
        let state = sandbox.path("../state").display().to_string();
        symlink("secrets/k.txt", sandbox.path("alias")).unwrap();
        let config = json!({ "aliases": { "SECRET": "openai:x" } }).to_string();
        let sandbox = sandbox.file("../home/.config/llm-do/config.json", config);
        let sandbox = sandbox.file(".npmrc", "fund=false\n//example.test/:_authToken=SECRET\n");
        let sandbox = sandbox.env("LLM_DO_HOME", &state).env("GITHUB_TOKEN", "SECRET");
        sandbox.env("DATABASE_URL", "postgres://me:SECRET@db/x").env("COLOUR", "blue")
    };
    let flags = ["--deny", "read_file(secrets)", "--deny", "read_file(**/*.pem)"];
    let more = ["alias", ".npmrc", "~/.config/llm-do/config.json", "-a /proc/*/environ"];
    let commands = secret_files.iter().chain(&more).map(|path| format!("grep -qs SECRET {path}"));
    let mut commands: Vec<_> = commands.collect();
    commands
        .extend(["env | grep SECRET", "mv secrets open", "ln src/deep/*.pem x"].map(Into::into));
    assert_forbidden(setup, &commands.iter().map(String::as_str).collect::<Vec<_>>(), &flags);

    let sandbox = setup().project(json!({ "shell": { "read_paths": ["../beside"] } }));
    let commands = ["cat ../beside/notes.txt", "grep fund .npmrc", "test $COLOUR = blue"];
    assert_all_work(&sandbox, &commands, &flags);
    let reads = [".npmrc", "alias"].map(|path| ("read_file", json!({ "path": path })));
    let search = ("grep", json!({ "pattern": "SECRET" }));
    let run = unasked(&sandbox, &[&reads[..], &[search]].concat(), &flags).exits(0);
    assert!(run.results()[0]["result"].as_str().unwrap().starts_with("fund=false\n# masked-by"));
    assert_error(run.results()[1], "denied");
    assert_eq!(run.results()[2]["result"], "No matches.");
}

#[test]
fn it_reaches_no_server_socket_or_process_outside() {
    let server = Server::start(|_| Response::json(200, json!({})));
    let name = format!("llm-do-test-{}", std::process::id());
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap());
    let bystander = Running::start(Command::new("sleep").arg("600"));
    let listeners = std::sync::Mutex::new(Vec::new());
    let setup = || {
        let sandbox = repository().file("../home/.cargo/bin/tool", "");
        for path in ["dev.sock", "../agent.sock", "../home/.cargo/bin/x.sock"] {
            listeners.lock().unwrap().push(UnixListener::bind(sandbox.path(path)).unwrap());
        }
        sandbox
    };
    let connect = |address: &str| {
        format!("python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{address}')\"")
    };
    let port = server.url().rsplit(':').next().unwrap().to_owned();
    let commands = [
        format!("exec 3<>/dev/tcp/127.0.0.1/{port}"),
        connect("dev.sock"),
        connect("../agent.sock"),
        connect(&format!("\\0{name}")),
        format!("kill -0 {}", bystander.id()),
        format!("cat /proc/{}/cmdline", bystander.id()),
    ];
    assert_forbidden(setup, &commands.each_ref().map(String::as_str), &[]);
    let seen =
        inside(&repository(), &["cat /proc/net/route", "grep CapEff /proc/self/status"], &[]);
    assert!(seen[0]["stdout"].as_str().unwrap().lines().count() <= 1, "a route: {}", seen[0]);
    assert_eq!(seen[1]["stdout"], "CapEff:\t0000000000000000\n");
}

#[test]
fn it_cannot_open_the_users_terminal() {
    let probe = "{ echo x > /dev/tty || echo no-tty; ls /dev/pts; } > seen 2>/dev/null";
    let sandbox = repository().script(calling(&[shell(probe)]));
    assert_eq!(Terminal::start(&sandbox.run_command(&[]), 24, 80).finish(), 0);
    assert_eq!(sandbox.read("seen").unwrap(), "no-tty\nptmx\n");
}

#[test]
fn leaving_the_sandbox_asks_and_needs_a_rule_of_its_own() {
    let sandbox = repository();
    let call = [("shell", json!({ "command": "touch ../outside", "unsandboxed": true }))];
    for rule in ["shell(touch *)", "shell"] {
        unasked(&sandbox, &call, &["--allow", rule]).fails(4, &["shell_unsandboxed(touch"]);
    }
    let flags = ["--allow", "shell_unsandboxed(touch *)", "--deny", "shell(touch *)"];
    assert_error(unasked(&sandbox, &call, &flags).exits(0).results()[0], "denied");
    assert_eq!(sandbox.read("../outside"), None);
    unasked(&sandbox, &call, &flags[..2]).exits(0);
    assert!(sandbox.read("../outside").is_some());
}

#[test]
fn where_there_is_no_sandbox_every_command_asks_after_one_warning() {
    let calls = calling(&[shell("touch a"), shell("touch b")]);
    let at_home = repository().script(calls.clone());
    let home = at_home.path("home").display().to_string();
    let at_home = at_home.env("HOME", &home);
    at_home.json(&[]).fails(4, &["shell_unsandboxed"]);
    let warnings = at_home.run(&["--approve-all"]).exits(0).stderr;
    assert_eq!(warnings.matches("contains your home").count(), 1, "{warnings}");

    // A namespace that may have no others inside it is what many containers give.
    let sandbox = repository().script(calls);
    let line = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$0\" run main.agent Go";
    let program = binary();
    let mut caged =
        sandbox.program("unshare", &["-Ur", "sh", "-c", line, program.to_str().unwrap()]);
    Running::start(&mut caged).finish().exits(4).says("there is no sandbox").says("user namespace");
    assert_eq!(sandbox.read("a"), None);
}

#[test]
fn a_background_server_is_reached_read_and_stopped_and_none_outlives_the_run() {
    let serve = "python3 -u -m http.server 8123 --bind 127.0.0.1";
    let fetch = "for i in $(seq 600); do python3 -c \"import urllib.request as u; \
        print(u.urlopen('http://127.0.0.1:8123/src/a.py').read())\" 2>&- && break; sleep .1; done";
    let calls = [
        ("shell", json!({ "command": serve, "background": true })),
        shell(fetch),
        ("shell_output", json!({ "job": 1, "wait": 60 })),
        ("shell_stop", json!({ "job": 1 })),
        ("shell_output", json!({ "job": 7 })),
        ("shell", json!({ "command": "exec 9>held; flock 9; sleep 600", "background": true })),
        shell("sleep 600 & echo started"),
    ];
    let sandbox = repository();
    let run = unasked(&sandbox, &calls, &[]).exits(0);
    let text = |at: usize| run.results()[at]["result"].to_string();
    assert!(text(0).contains("[job 1 is running]") && text(1).contains("a = 1"), "{}", text(1));
    assert!((text(2) + &text(3)).contains("GET /src/a.py") && text(3).contains("has ended"));
    assert_error(run.results()[4], "there is no job 7");
    assert!(text(6).contains("background: true"), "{}", text(6));
    assert_eq!(run.events("background")[0]["command"], serve);
    Running::start(&mut sandbox.program("flock", &["held", "true"])).finish().exits(0);
}

#[test]
fn a_command_that_forks_or_allocates_without_end_is_ended() {
    let limits = json!({ "shell": { "max_processes": 20, "max_memory_mib": 100 } });
    let commands = [
        "for i in $(seq 60); do sleep 60 & done; wait",
        "python3 -c 'import time; kept = b\"x\" * (200 << 20); time.sleep(60)'",
        "for i in $(seq 10); do sleep .3 & done; wait",
    ];
    let results = inside(&repository().project(limits), &commands, &[]);
    for (result, limit) in results.iter().zip(["over 20 processes", "over 100 MiB"]) {
        assert!(
            result["exit_code"] == 137 && result["stderr"].to_string().contains(limit),
            "{result}"
        );
    }
    assert_eq!(results[2]["exit_code"], 0);
}

#[test]
fn real_test_runners_work_as_they_are() {
    let from_machine = |name: &str, default: &str| {
        std::env::var(name)
            .unwrap_or_else(|_| format!("{}/{default}", std::env::var("HOME").unwrap()))
    };
    let path =
        format!("{}:{}", python().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let sandbox = repository()
        .env("PATH", &path)
        .env("RUSTUP_HOME", &from_machine("RUSTUP_HOME", ".rustup"))
        .env("CARGO_HOME", &from_machine("CARGO_HOME", ".cargo"))
        .file(".env", "PORT=80\nAPI_TOKEN=real\n")
        .file("test_a.py", "import multiprocessing\nassert 'PORT=80' in open('.env').read()\ndef test_a(tmp_path):\n    multiprocessing.Lock()\n    (tmp_path / 'x').touch()\n")
        .file("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nfastrand = '2'\n")
        .file("src/lib.rs", "#[test]\nfn a() { assert!(fastrand::u8(..5) < 5) }\n")
        .file("package.json", r#"{ "scripts": { "test": "node --test a.test.js" } }"#)
        .file("a.test.js", "require('node:test')('a', () => {});\n");
    let results = inside(&sandbox, &["pytest -q", "cargo test --lib", "npm test"], &[]);
    for (result, success) in results.iter().zip(["1 passed", "1 passed", "pass 1"]) {
        assert!(
            result["exit_code"] == 0 && result["stdout"].to_string().contains(success),
            "{result}"
        );
    }
}
