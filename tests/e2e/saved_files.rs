//! Every kind of file that a user writes gives the same result however an editor has saved it.

use llm_do_tests::{chat, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{calling, offered, system_of};

type Saver = fn(&str) -> Vec<u8>;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

const SAVERS: [(&str, Saver); 9] = [
    ("plain", |text| text.into()),
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("CR", |text| text.replace('\n', "\r").into()),
    ("blank lines first and no newline last", |text| format!("\n \n{}", text.trim_end()).into()),
    ("trailing blanks", |text| text.replace('\n', " \t\n").into()),
    ("UTF-16 LE", |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes)),
    ("UTF-16 BE", |text| utf16(text, u16::to_be_bytes)),
    ("Windows-1252", |text| text.chars().map(|letter| letter as u8).collect()),
];

fn pretty(value: Value) -> String {
    format!("{value:#}\n")
}

#[test]
fn an_agent_and_its_manifest() {
    let agent = "---\nname: café\ntemperature: 0.5\n---\nFirst.\n\n---\nSecond.\n";
    let manifest =
        "{\n\t\"entry\": {\"agent\": \"café\"},\n\t\"agent_files\": [\"main.agent\"]\n}\n";
    let server = chat::replying([chat::text("Hi")]);
    for (number, (how, save)) in SAVERS.into_iter().enumerate() {
        let sandbox = Sandbox::served("", &server)
            .file("main.agent", save(agent))
            .file("project.json", save(manifest));
        assert_eq!(sandbox.llm_do(&["run", ".", "Go", "-q"]).exits(0).stderr, "", "{how}");
        let body = &server.requests()[number].body;
        assert_eq!(
            (&body["messages"][0]["content"], &body["temperature"]),
            (&json!("First.\n\n---\nSecond."), &json!(0.5)),
            "{how}"
        );
    }
    Sandbox::served("", &server).file("main.agent", "---\ntools:\n---").run(&[]).exits(0);
}

#[test]
fn instructions_skills_subagents_hooks_and_settings() {
    let hook = json!({ "type": "command", "command": "echo \"hook: é $WORD\"" });
    let files = [
        ("AGENTS.md", "Order a café.\n@more.md\n".to_owned()),
        ("more.md", "Then a crème.\n".into()),
        (".claude/skills/brew/SKILL.md", "---\ndescription: Brews thé\n---\nBoil.\n".into()),
        (
            ".claude/agents/helper.md",
            "---\nname: helper\ndescription: Aide à tout\n---\nHelp.\n".into(),
        ),
        ("hooks.json", pretty(json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }] } }))),
        ("mcp.json", pretty(json!({ "mcpServers": { "unused": { "command": "true" } } }))),
        ("settings.env", "# Mine\nWORD='déjà'\n".into()),
        ("config.json", pretty(json!({ "aliases": { "mine": "openai-chat:modèle" } }))),
    ];
    let server = chat::replying([chat::text("Hi")]);
    for (number, (how, save)) in SAVERS.into_iter().enumerate() {
        let sandbox = Sandbox::served("agents_md: true\ntoolsets: [skills, helper]", &server)
            .env("LLM_DO_CONFIG", "config.json")
            .project(json!({
                "agent_files": ["main.agent", ".claude/agents"],
                "hooks": "hooks.json",
                "mcp_config": "mcp.json",
                "env_file": "settings.env",
            }));
        files.iter().for_each(|(name, text)| sandbox.write(name, save(text)));
        let run = sandbox.llm_do(&["run", ".", "Go", "-q", "-m", "mine"]).exits(0);
        assert_eq!(run.stderr, "", "{how}");

        let request = &server.requests()[number];
        let body = request.body.to_string();
        for part in
            ["Order a café.", "Then a crème.", "Brews thé", "Aide à tout", "hook: é déjà", "modèle"]
        {
            assert!(body.contains(part), "{how}: no {part:?} in {body}");
        }
        assert!(offered(request).contains(&"helper".into()), "{how}");
        assert!(!system_of(request).contains(['\r', '\u{feff}']), "{how}");
    }
}

#[test]
fn an_eval_with_its_data_script_schema_and_baseline() {
    let cases = "cases:\n  - data: rows.csv\n    expect:\n      - json: {drink: \"{{drink}}\"}\n";
    let files = [
        ("evals/cases.yaml", cases.to_owned()),
        ("evals/rows.csv", "input;drink\nUn café, vite;café\n".into()),
        ("replies.yaml", "replies:\n  - text: '{\"drink\": \"café\"}'\n".into()),
        (
            "schema.json",
            pretty(json!({ "type": "object", "properties": { "drink": { "const": "café" } } })),
        ),
    ];
    for (how, save) in SAVERS {
        let sandbox = Sandbox::default().agent("main", "output_schema: schema.json");
        files.iter().for_each(|(name, text)| sandbox.write(name, save(text)));
        let eval = |more: &[&str]| {
            let words = [&["eval", "main.agent", "-m", "script:replies.yaml", "--json"], more];
            let run = sandbox.llm_do(&words.concat()).exits(0);
            serde_json::from_str::<Value>(&run.stdout).unwrap()
        };
        let report = eval(&[]);
        assert!(report["cases"][0]["name"].as_str().unwrap().contains("Un café, vite"), "{how}");
        sandbox.write("before.json", save(&pretty(report)));
        eval(&["--baseline", "before.json"]);
    }
}

#[test]
fn saved_approvals() {
    let write = ("write_file", json!({ "path": "café", "content": "Hot" }));
    for (how, save) in SAVERS {
        let sandbox =
            Sandbox::scripted("tools: [write_file]", calling(std::slice::from_ref(&write)));
        let folder = sandbox.path("").canonicalize().unwrap();
        let rules = json!({ "folder": folder, "project": folder, "allow": ["write_file(café)"] });
        let settings = sandbox.path("../settings");
        let sandbox = sandbox.env("XDG_CONFIG_HOME", settings.to_str().unwrap()).file(
            "../settings/llm-do/approvals.json",
            save(&pretty(json!({ "projects": [rules] }))),
        );
        sandbox.run(&[]).exits(0);
        assert_eq!(sandbox.read("café").as_deref(), Some("Hot"), "{how}");
    }
}
