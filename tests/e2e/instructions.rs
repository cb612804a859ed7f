//! AGENTS.md files and skills.

use std::os::unix::fs::symlink;

use llm_do_tests::{chat, process::Running, protocol::JsonRun, sandbox::Sandbox};
use serde_json::json;

use crate::{assert_error, assert_warned, call_all, git, offered, system_of};

#[test]
fn instruction_files_come_from_the_top_down_and_only_when_asked_for() {
    let model = chat::replying([chat::text("Done")]);
    let sandbox = Sandbox::served("agents_md: true", &model)
        .agent("plain", "")
        .file("../AGENTS.md", "Outside.");
    let sandbox = sandbox
        .file("AGENTS.md", "\u{feff}Top.\r\n")
        .file("CLAUDE.md", "Shadowed.")
        .file("a/CLAUDE.md", "Middle. See @../docs/style.md.");
    let sandbox = sandbox
        .file("docs/style.md", "Imported. @../a/CLAUDE.md")
        .file("a/b/AGENTS.md", "Bottom.")
        .file("c/AGENTS.md", "Aside.");
    git(&sandbox, "init -q");
    let run = |args: &[&str]| {
        let mut command = sandbox.command(&[args, &["Go", "--display", "json"]].concat());
        JsonRun::checked(Running::start(command.current_dir(sandbox.path("a/b"))).finish()).exits(0)
    };
    let files = json!([["AGENTS.md", "a/CLAUDE.md", "docs/style.md", "a/b/AGENTS.md"]]);
    assert_eq!(run(&["../../main.agent"]).each("instructions", "files"), files);
    let system = system_of(&model.requests()[0]);
    let places = ["You are main.", "\nTop.\n", "Middle.", "Imported.", "Bottom."]
        .map(|text| system.find(text).unwrap());
    assert!(
        places.is_sorted()
            && ["Outside", "Shadowed", "Aside"].iter().all(|text| !system.contains(text)),
        "{system}"
    );
    assert_eq!(run(&["-p"]).each("instructions", "files"), files);
    run(&["../../plain.agent"]);
    assert_eq!(system_of(&model.requests()[2]), "You are plain.");
}

#[test]
fn an_instruction_file_that_is_too_long_or_leads_elsewhere_is_a_warning() {
    let model = chat::replying([chat::text("Done")]);
    let sandbox = Sandbox::served("agents_md: true", &model).file("AGENTS.md", "é".repeat(40_000));
    assert_warned(
        &sandbox.json(&[]).exits(0),
        "AGENTS.md is cut to its first 65536 of 80000 bytes",
    );
    let sandbox =
        sandbox.file("../private", "PRIVATE").file(".env", "PRIVATE=1").file("denied", "PRIVATE");
    for target in ["../private", ".env", "denied"] {
        std::fs::remove_file(sandbox.path("AGENTS.md")).unwrap();
        symlink(target, sandbox.path("AGENTS.md")).unwrap();
        assert_warned(
            &sandbox.json(&["--deny", "read_file(denied)"]).exits(0),
            "AGENTS.md is left out",
        );
    }
    assert!(model.requests().iter().all(|request| !request.text.contains("PRIVATE")));
}

fn with_skills(sandbox: Sandbox) -> Sandbox {
    let home = sandbox.path("../person");
    sandbox
        .env("HOME", home.to_str().unwrap())
        .file(".claude/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Use when: a PDF comes up\nlicense: MIT\n---\nFold each page twice.")
        .file(".claude/skills/pdf/references/forms.md", "Forms are flat.")
        .file(".agents/skills/broken/SKILL.md", "No frontmatter.")
        .file(".agents/skills/deploy/SKILL.md", "---\ndescription: Deploys.\ndisable-model-invocation: true\n---\n")
        .file("../person/.claude/skills/pdf/SKILL.md", "---\ndescription: The one that loses.\n---\n")
        .file("../person/.agents/skills/greet/SKILL.md", "---\ndescription: >\n  Says\n  hello.\n---\nRun hello.sh.")
        .file("../person/.agents/skills/greet/hello.sh", "echo hello from a skill")
}

#[test]
fn the_model_gets_each_skills_purpose_and_loads_the_rest() {
    let model = chat::replying([chat::text("Done")]);
    let sandbox = with_skills(Sandbox::served("toolsets: [skills]", &model));
    assert_warned(&sandbox.json(&[]).exits(0), "broken/SKILL.md");
    let system = system_of(&model.requests()[0]);
    assert!(
        system.ends_with("\n- greet: Says hello.\n- pdf: Use when: a PDF comes up"),
        "{system}"
    );
    assert_eq!(offered(&model.requests()[0]), ["load_skill"]);

    let load = |name: &str, file: &str| ("load_skill", json!({ "name": name, "file": file }));
    let run = call_all(
        &sandbox,
        &[
            load("pdf", ""),
            load("pdf", "references/forms.md"),
            load("pdf", "../../../main.agent"),
            load("pdg", ""),
        ],
    );
    let text = run.results()[0]["result"].as_str().unwrap();
    assert!(
        text.contains("Fold each page twice.")
            && text.contains("references/forms.md")
            && !text.contains("license"),
        "{text}"
    );
    assert_eq!(run.results()[1]["result"], "Forms are flat.");
    assert_error(run.results()[2], "leads out of");
    assert_error(run.results()[3], "no skill named `pdg`");
}

#[cfg(target_os = "linux")]
#[test]
fn a_skills_script_in_the_users_home_runs_in_the_agents_sandbox_under_its_rules() {
    let sandbox =
        with_skills(Sandbox::default().agent("main", "toolsets: [skills, shell_sandboxed]"));
    let script = (
        "shell",
        json!({ "command": format!("sh {}", sandbox.path("../person/.agents/skills/greet/hello.sh").display()) }),
    );
    let sandbox = sandbox.script(crate::calling(&[script]));
    assert!(
        sandbox.json(&[]).exits(0).results()[0]["result"]
            .to_string()
            .contains("hello from a skill")
    );
    assert_error(
        sandbox.json(&["--deny", "shell(sh *)"]).exits(0).results()[0],
        "denied by the rule",
    );
}

#[test]
fn a_loaded_skill_survives_compaction() {
    let model = chat::server(|request| match request.number {
        _ if !system_of(request).starts_with("You are main.") => chat::text("A summary."),
        0 => chat::calls(&[("load_skill", json!({ "name": "pdf" }))]),
        _ => chat::text("Done"),
    });
    let sandbox = with_skills(Sandbox::served("toolsets: [skills]", &model));
    Running::piping(
        &mut sandbox.command(&["main.agent", "--chat"]),
        "Go\n/compact\nMore\n/compact\nAgain\n",
    )
    .exits(0);
    let last = model.requests().pop().unwrap().text;
    assert!(
        last.contains("A summary.") && last.matches("Fold each page twice.").count() == 1,
        "{last}"
    );
}
