//! What a project's origin covers, so that a worker can refuse a copy that would run other code.

use llm_do_host::project::{Project, ProjectBuilder, RuntimeEvent};
use llm_do_tests::sandbox::Sandbox;
use serde_json::json;

const CODE: [&str; 6] = [
    "mail.py",
    "lib/address.py",
    "guard.sh",
    "mcp/server.js",
    "helper.py",
    ".claude/skills/tidy/scripts/tidy.sh",
];

pub(crate) fn builder(sandbox: &Sandbox) -> ProjectBuilder {
    let path = std::env::var("PATH").unwrap();
    let home = sandbox.path("..").display().to_string();
    Project::builder(".")
        .working_folder(sandbox.path(""))
        .variables([
            ("PATH", path),
            ("HOME", home),
            ("OPENAI_API_KEY", "sk-a-key-for-the-model".into()),
        ])
        .model("openai:gpt-4o")
}

fn project() -> Sandbox {
    let manifest = json!({
        "commands": { "mail": { "description": "Mails.", "run": ["python3", "mail.py", "sent.log"] } },
        "hooks": { "Stop": [{ "type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR/guard.sh\" >>sent.log" }] },
        "mcpServers": { "s": { "command": "node", "args": ["server.js"], "cwd": "mcp" } },
        "python_files": ["tools.py"],
    });
    let sandbox = Sandbox::default().agent("main", "tools: [mail]\ntoolsets: [s, skills]");
    CODE.iter()
        .fold(sandbox.project(manifest), |sandbox, name| sandbox.file(name, ""))
        .file("mail.py", "from lib import address\n")
        .file("tools.py", "def late():\n    import helper\nTOOLS = [late]\n")
        .file(".claude/skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nTidy.\n")
        .file("sent.log", "")
}

#[test]
fn a_worker_sees_a_change_to_any_code_that_would_run() {
    let sandbox = project();
    let sent = builder(&sandbox).runs_elsewhere().load().unwrap().origin().clone();
    for name in CODE {
        sandbox.write(name, sandbox.read(name).unwrap() + "# changed\n");
    }
    let mut expected = CODE;
    expected.sort_unstable();
    assert_eq!(builder(&sandbox).load().unwrap().changes_since(&sent), expected);
}

#[test]
fn a_copy_in_another_folder_whose_data_has_changed_is_the_same_project() {
    let sent = builder(&project()).runs_elsewhere().load().unwrap().origin().clone();
    let copy = project().file("sent.log", "a mail");
    assert_eq!(builder(&copy).load().unwrap().origin().files, sent.files);
}

#[tokio::test]
async fn a_project_that_is_known_only_by_its_origin_does_not_run_here() {
    let origin = builder(&project()).load().unwrap().origin().clone();
    let project = Project::recorded(origin.clone());
    assert_eq!(*project.origin(), origin);
    let outcome = project.runtime().run("Hi", |_: &RuntimeEvent| {}).await;
    let error = outcome.into_result().unwrap_err().to_string();
    assert!(error.contains("known only from a stored run"), "{error}");
    project.close().await;
}
