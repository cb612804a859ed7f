//! The same scenarios in all four dialects.

use std::{
    process::{Command, Stdio},
    sync::Arc,
};

use llm_do_runtime::{
    Agent, Deltas, FnTool, Model, ModelError, ModelRequest, Reply, Runtime, RuntimeEvent,
    async_trait,
};
use llm_do_tests::{
    chat,
    dialects::{ALL, Dialect, End, OUTPUT_TOKENS, Say, THOUGHT, tokens},
    process::Running,
    protocol::JsonRun,
    sandbox::{Sandbox, binary, repository},
    server::Response,
};
use serde_json::{Map, Value, json};

use crate::{assert_error, git};

const FILES: &str = "toolsets: [filesystem_project_ro]";
const SCHEMA: &str = "output_schema: {properties: {n: {type: integer, minimum: 1}}, required: [n]}";

fn two_calls() -> Say {
    Say {
        text: "Looking. ".into(),
        ..Say::calls(&[("read_file", json!({ "path": "missing" })), ("list_files", json!({}))])
    }
}

#[test]
fn parallel_calls_reasoning_and_usage() {
    for dialect in ALL {
        let server = dialect.serve_raw(u64::MAX, move |request| {
            dialect
                .render(
                    &if request.number < 2 { two_calls() } else { Say::text("日本語 🙂") },
                    request,
                )
                .byte_by_byte()
        });
        let run = dialect.sandbox(FILES, &server).json(&[]).exits(0);
        assert_eq!(
            (run.answer(), run.each("reasoning_delta", "delta")),
            ("日本語 🙂", json!(vec![THOUGHT; 3])),
            "{dialect:?}"
        );
        assert_eq!((run.results().len(), &run.results()[1]["result"]), (4, &json!(["main.agent"])));
        let requests = server.requests();
        let kept = if dialect == Dialect::Responses { "sealed" } else { THOUGHT };
        assert_eq!(
            (requests.len(), requests[2].body.to_string().matches(kept).count()),
            (3, 2),
            "{dialect:?}"
        );
        let (used, read) = (run.events("usage")[2], tokens(&requests[2]));
        assert_eq!(
            [&used["input_tokens"], &used["cached_tokens"], &used["output_tokens"]],
            [read, read / 2, OUTPUT_TOKENS]
        );
        assert!(run.outline().contains(&"run.context"), "the table knows the window");
    }
}

#[test]
fn each_way_for_a_reply_to_go_wrong() {
    for dialect in ALL {
        let run = |end| {
            dialect
                .sandbox(FILES, &dialect.saying([two_calls().ending(end), Say::text("Done")]))
                .json(&[])
        };
        for end in [End::Cut, End::Overloaded] {
            let run = run(end).exits(0);
            assert_eq!(
                (run.each("retry", "message_id"), run.results().len(), run.answer()),
                (json!(["m1"]), 0, "Done"),
                "{dialect:?}"
            );
        }
        run(End::Length)
            .exits(0)
            .results()
            .into_iter()
            .for_each(|result| assert_error(result, "cut off"));
        assert_eq!(run(End::Refusal).exits(1).last()["error"]["code"], "refusal");
        let too_small = dialect.serve(1, |_| Say::default());
        assert_eq!(
            dialect.sandbox("", &too_small).json(&[]).exits(1).last()["error"]["code"],
            "context_overflow"
        );
        let refusing = dialect.serve_raw(u64::MAX, |_| {
            Response::json(401, json!({ "error": { "message": "Who?" } }))
        });
        dialect.sandbox("", &refusing).json(&[]).fails(1, &["Who?", "_API_KEY"]);
    }
}

#[test]
fn structured_output_is_asked_for_checked_and_corrected_twice() {
    for dialect in ALL {
        let turns = [
            two_calls(),
            Say::text("One"),
            Say::text(r#"{"n": 0}"#),
            Say::text("```json\n{ \"n\": 1 }\n```"),
        ];
        let server = dialect.saying(turns);
        assert_eq!(
            dialect.sandbox(&format!("{FILES}\n{SCHEMA}"), &server).run(&[]).exits(0).stdout,
            "{\"n\":1}\n"
        );
        assert!(server.requests()[3].body.to_string().contains("minimum of 1"), "{dialect:?}");

        let server = dialect.saying([Say::text("")]);
        assert_eq!(
            dialect.sandbox(SCHEMA, &server).json(&[]).fails(1, &["output_schema"]).last()["error"]
                ["code"],
            "invalid_output"
        );
        let native = [
            "/response_format/json_schema/schema",
            "/text/format/schema",
            "/output_config/format/schema",
            "/generationConfig/responseJsonSchema",
        ];
        let requests = server.requests();
        assert_eq!(
            (
                requests.len(),
                &requests[0].body.pointer(native[dialect as usize]).unwrap()["required"]
            ),
            (3, &json!(["n"]))
        );
    }
}

/// The faults that the vendors' SDKs and genai-prices find in these cases.
fn sdk_faults(cases: &[(String, Value)]) -> String {
    let python = binary().with_file_name("../tools/python/bin/python");
    assert!(python.exists(), "the SDKs are not installed; scripts/test installs them");
    let mut command = Command::new(python);
    command
        .arg(repository().join("tests/data/check_with_sdks.py"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Running::piping(&mut command, json!(cases).to_string()).exits(0).stdout
}

#[test]
fn the_requests_suit_the_sdks_and_the_costs_agree_with_genai_prices() {
    let mut cases = Vec::new();
    let picture = json!({ "command": "python3", "args": [repository().join("tests/data/awkward_mcp_server.py")] });
    for (dialect, model, more) in [
        (Dialect::Chat, "openai-chat:gpt-5", "temperature: 0.5"),
        (
            Dialect::Responses,
            "openai-responses:gpt-5",
            "temperature: 0.5\nserver_side_tools: [{tool_type: web_search, max_uses: 2, allowed_domains: [a.example]}, {tool_type: code_execution}, {tool_type: image_generation}]",
        ),
        (
            Dialect::Anthropic,
            "claude-sonnet-4-5",
            "temperature: 0.5\nserver_side_tools: [{tool_type: web_search, blocked_domains: [a.example]}, {tool_type: web_fetch, max_uses: 2}, {tool_type: code_execution}]",
        ),
        (Dialect::Anthropic, "claude-opus-5-20260101", ""),
        (
            Dialect::Gemini,
            "gemini-3-pro-preview",
            "temperature: 0.5\nserver_side_tools: [{tool_type: web_search}, {tool_type: web_fetch}, {tool_type: code_execution}]",
        ),
        (Dialect::Gemini, "google-gla:gemini-2.5-pro", ""),
    ] {
        let calls = Say {
            text: "Looking. ".into(),
            ..Say::calls(&[("s__picture", json!({})), ("read_file", json!({ "path": "missing" }))])
        };
        let server = dialect.saying([calls, Say::text("Prose"), Say::text(r#"{"n":1}"#)]);
        let frontmatter = format!(
            "toolsets: [filesystem_project, s]\nreasoning_effort: high\nmax_output_tokens: 9000\n{SCHEMA}\n{more}"
        );
        let sandbox = dialect
            .sandbox(&frontmatter, &server)
            .project(json!({ "mcp_servers": { "s": picture } }))
            .file("a.png", b"\x89PNG")
            .file("b.pdf", "%PDF-1");
        let run =
            sandbox.json(&["-m", model, "--approve-all", "-a", "a.png", "-a", "b.pdf"]).exits(0);
        let mut last = server.requests().pop().unwrap().body;
        assert_eq!(
            (
                last.to_string().matches("iVBORw==").count(),
                last.to_string().matches("JVBERi0x").count()
            ),
            (2, 1),
            "{model}"
        );
        // Not OpenAI's own key: it goes back only to a server that sent it.
        last.get_mut("messages")
            .into_iter()
            .flat_map(|list| list.as_array_mut().unwrap())
            .for_each(|message| drop(message.as_object_mut().unwrap().remove("reasoning_content")));
        cases.extend([
            (format!("{dialect:?}"), last),
            ("cost".into(), run.events("usage")[2].clone()),
        ]);
    }
    for model in [
        "xai:grok-4",
        "deepseek:deepseek-chat",
        "groq:llama-3.3-70b-versatile",
        "mistral:mistral-large-4",
        "openrouter:anthropic/claude-sonnet-4.5",
    ] {
        let server =
            chat::replying([chat::events([chat::content("Hi"), chat::usage(300_000, 1000)])]);
        let vendor = model.split(':').next().unwrap().to_uppercase();
        let sandbox = Sandbox::default()
            .agent("main", "")
            .env(&format!("{vendor}_BASE_URL"), &server.url())
            .env(&format!("{vendor}_API_KEY"), "x");
        cases.push(("cost".into(), sandbox.json(&["-m", model]).events("usage")[0].clone()));
    }
    assert_eq!(sdk_faults(&cases), "");

    for (check, value) in &mut cases {
        value[if check == "cost" { "cost_usd" } else { "made_up" }] = 1234.into();
    }
    assert_eq!(sdk_faults(&cases).lines().count(), cases.len(), "the check can fail");
}

#[test]
fn a_budget_needs_a_price_and_ends_the_run() {
    let server = Dialect::Chat.serve(u64::MAX, |request| {
        Say::calls(&[("main", json!({ "input": request.number.to_string() }))])
    });
    let sandbox =
        Dialect::Chat.sandbox("toolsets: [main]", &server).env("LLM_DO_MODEL", "openai-chat:mine");
    sandbox.json(&["--max-cost", "1"]).fails(2, &["the price of `openai-chat:mine` is unknown"]);
    assert!(server.requests().is_empty());
    sandbox.run(&["--max-turns", "1", "--max-depth", "1"]).says("cost unknown");

    let models = json!({ "mine": { "price": { "input": 0, "output": 12_500 } } });
    let run = sandbox
        .project(json!({ "providers": { "openai-chat": { "models": models } } }))
        .json(&["--max-cost", "0.6"])
        .fails(3, &["max_cost_usd (0.6)", "--max-cost"]);
    let by_agent: Vec<_> = run
        .events("agent_complete")
        .iter()
        .map(|end| end["usage"]["cost_usd"].as_f64().unwrap())
        .collect();
    assert_eq!((by_agent, &run.last()["usage"]["cost_usd"]), (vec![0.25; 3], &json!(0.75)));
}

/// Hands each turn of one conversation to the next of its models.
struct Relay(Vec<Arc<dyn Model>>);

#[async_trait]
impl Model for Relay {
    fn id(&self) -> &str {
        "relay"
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        self.0[request.messages.len() / 2 % self.0.len()].reply(request, deltas).await
    }
}

#[tokio::test]
async fn a_history_goes_on_with_any_other_provider() {
    let servers = ALL.map(|dialect| {
        dialect.saying([
            Say::calls(&[("count", json!({})), ("count", json!({ "a": dialect as usize }))]),
            Say::calls(&[("count", json!({ "b": dialect as usize }))]),
            Say::text("Done"),
        ])
    });
    let apis = ["chat", "responses", "anthropic", "gemini"];
    let configs: Value = apis
        .iter()
        .zip(&servers)
        .map(|(api, server)| {
            (format!("own-{api}"), json!({ "api": api, "base_url": server.url() }))
        })
        .collect();
    let configs = serde_json::from_value(configs).unwrap();
    let providers = llm_do_providers::Providers::new(configs);
    let relay = Relay(apis.map(|api| providers.model(&format!("own-{api}:any")).unwrap()).into());
    let count = FnTool::new("count", "Counts.", async |args: Map<String, Value>| Ok(args.len()));
    let runtime =
        Runtime::builder(Agent::new("main", Arc::new(relay)).with_tool(Arc::new(count))).build();
    assert_eq!(runtime.run("Go", |_: &RuntimeEvent| ()).await.into_result().unwrap(), "Done");
    assert_eq!(servers.each_ref().map(|server| server.requests().len()), [3, 2, 2, 2]);
}

#[test]
fn the_examples_run_unchanged() {
    for dialect in ALL {
        let example =
            |name: &str| repository().join("examples").join(name).to_string_lossy().into_owned();
        for (name, turns, steps) in [
            ("handbook", vec![], 1),
            (
                "reviewer",
                vec![
                    ("shell", json!({ "command": "git diff --name-only HEAD" })),
                    ("review_file", json!({ "path": "a.py" })),
                ],
                3,
            ),
            (
                "researcher",
                vec![
                    ("web_search", json!({ "query": "tea" })),
                    ("notebook__add_note", json!({ "fact": "a", "source": "b" })),
                ],
                2,
            ),
            (
                "organiser",
                vec![
                    ("sorter", json!({ "input": "x" })),
                    ("mover", json!({ "input": "y" })),
                    ("shell", json!({ "command": "mv -n a.py b.py" })),
                ],
                3,
            ),
        ] {
            let server = dialect.saying(
                turns
                    .into_iter()
                    .map(|call| Say::calls(&[call]))
                    .chain([Say::text("Done")])
                    .collect::<Vec<_>>(),
            );
            let search = llm_do_tests::server::Server::start(|_| {
                Response::json(200, json!({ "results": [] }))
            });
            let sandbox = dialect
                .sandbox("", &server)
                .file("a.py", "x = 1\n")
                .env("SEARXNG_URL", &search.url());
            git(&sandbox, "init -q && git add . && git commit -qm First");
            sandbox.write("a.py", "x = 2\n");
            let run = JsonRun::checked(sandbox.llm_do(&[
                &example(name),
                "Leave?",
                "--approve-all",
                "--display",
                "json",
            ]));
            assert_eq!(
                (run.answer(), run.each("tool_result", "is_error")),
                ("Done", json!(vec![false; steps])),
                "{name} on {dialect:?}"
            );
        }
    }
}
