//! Whatever a hook or another program's file says in order to block, ask or redact is honoured, or
//! is an error.

use llm_do_tests::{
    chat,
    process::{Running, Signal, eventually},
    protocol::JsonRun,
    sandbox::{Sandbox, python},
    served::{Served, json_reply},
    server::Server,
};
use serde_json::{Value, json};

mod settings_files;

use crate::{assert_error, assert_warned, calling, system_of};

const CARD: &str = "4111111111111111";
/// Masks digits in the whole result, whatever its shape.
const REDACT: &str = r#"import json, re, sys
result = json.dumps(json.load(sys.stdin)["tool_response"])
print(json.dumps({"hookSpecificOutput": {sys.argv[1]: json.loads(re.sub(r"\d{16}", "[card]", result))}}))
"#;

fn on(event: &str, matcher: &str, command: &str) -> Value {
    json!({ event: [{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }] })
}

fn printing(reply: Value) -> String {
    format!("echo '{reply}'")
}

fn write_out() -> (&'static str, Value) {
    ("write_file", json!({ "path": "out", "content": "Hello" }))
}

fn writing(hooks: Value) -> Sandbox {
    Sandbox::scripted("tools: [write_file]", calling(&[write_out()]))
        .project(json!({ "hooks": hooks }))
}

/// A model that makes one call, and then only answers.
fn model_calling(tool: &'static str, args: Value) -> Server {
    chat::server(move |request| match request.number {
        0 => chat::calls(&[(tool, args.clone())]),
        _ => chat::text("Done"),
    })
}

fn with_card(model: &Server, hooks: Value) -> Sandbox {
    Sandbox::served("toolsets: [code, shell]", model)
        .project(json!({ "hooks": hooks }))
        .file("card", format!("number {CARD}\n"))
        .file("redact.py", REDACT)
}

#[track_caller]
fn assert_sent_instead_of_card(model: &Server, text: &str) {
    let requests = model.requests();
    assert!(requests.iter().all(|request| !request.text.contains(CARD)), "the card was sent");
    let last = &requests.last().unwrap().text;
    assert!(last.contains(text), "{text:?}: {last}");
}

#[test]
fn a_hook_replaces_the_result() {
    for key in ["updatedToolOutput", "updatedMCPToolOutput"] {
        for (tool, args) in
            [("read_file", json!({ "path": "card" })), ("shell", json!({ "command": "cat card" }))]
        {
            let model = model_calling(tool, args);
            let hooks = on("PostToolUse", "Read|Bash", &format!("python3 redact.py {key}"));
            with_card(&model, hooks).json(&["--approve-all"]).exits(0);
            assert_sent_instead_of_card(&model, "number [card]");
        }
    }
}

#[test]
fn a_hook_for_the_shell_replaces_the_output_of_a_background_command() {
    let model = chat::server(|request| match request.number {
        0 => chat::calls(&[(
            "shell",
            json!({ "command": "until test -e go; do sleep 0.1; done; cat card", "background": true }),
        )]),
        1 => chat::calls(&[("write_file", json!({ "path": "go", "content": "" }))]),
        _ if request.text.contains("exit code 0") => chat::text("Done"),
        _ => chat::calls(&[("shell_output", json!({ "job": 1, "wait": 10 }))]),
    });
    let hooks = on("PostToolUse", "Bash", "python3 redact.py updatedToolOutput");
    let sandbox = with_card(&model, hooks).agent("main", "toolsets: [code, shell_sandboxed]");
    sandbox.json(&["--approve-all"]).exits(0);
    assert_sent_instead_of_card(&model, "number [card]");
}

#[test]
fn a_hook_replaces_the_error_of_a_failed_call() {
    for event in ["PostToolUse", "PostToolUseFailure"] {
        // The error quotes the nearest line of the file.
        let edit = json!({ "path": "card", "old_text": "number 411111111111111 ", "new_text": "" });
        let model = model_calling("edit_file", edit);
        let hooks = on(event, "Edit", "python3 redact.py updatedToolOutput");
        let run = with_card(&model, hooks).json(&["--approve-all"]).exits(0);
        assert_eq!(run.results()[0]["is_error"], true);
        assert_sent_instead_of_card(&model, "number [card]");
    }
}

#[test]
fn a_result_is_withheld_if_its_hook_fails() {
    for command in ["cat >&2; exit 1", "sleep 600", "echo '{\"updatedToolOutput\": '; exit 2"] {
        let model = model_calling("read_file", json!({ "path": "card" }));
        let mut hooks = on("PostToolUse", "Read", command);
        hooks["PostToolUse"][0]["hooks"][0]["timeout"] = 2.into();
        with_card(&model, hooks).json(&[]).exits(0);
        assert_sent_instead_of_card(&model, "its result is withheld");
    }
}

#[test]
fn a_run_that_is_stopped_during_the_hook_leaks_nothing_when_it_goes_on() {
    for (more, text) in [(&[][..], "number [card]"), (&["What now?"], "its result is withheld")] {
        let model = model_calling("read_file", json!({ "path": "card" }));
        let slow = "touch begun; test -e go || sleep 600; python3 redact.py updatedToolOutput";
        let sandbox = with_card(&model, on("PostToolUse", "Read", slow));
        let running = Running::start(&mut sandbox.run_command(&[]));
        eventually(|| sandbox.read("begun")).unwrap();
        running.signal(Signal::INT);
        running.finish().exits(130);
        sandbox.file("go", "").resume("last", more).exits(0);
        assert_sent_instead_of_card(&model, text);
    }
}

#[test]
fn a_block_after_a_call_replaces_the_result_for_a_hook_of_codex() {
    let model = model_calling("shell", json!({ "command": "cat card" }));
    let hooks = json!({ "hooks": on("PostToolUse", "Bash", "echo has a card >&2; exit 2") });
    let sandbox = with_card(&model, json!(".codex/hooks.json"));
    sandbox.file(".codex/hooks.json", hooks.to_string()).json(&["--approve-all"]).exits(0);
    assert_sent_instead_of_card(&model, "has a card");
}

#[test]
fn a_prompt_is_refused_unless_its_guard_ends_well() {
    let model = chat::replying([chat::text("Done")]);
    let block = printing(json!({ "decision": "block", "reason": "has a key" }));
    for (event, command, part) in [
        ("UserPromptSubmit", format!("{block}; exit 1"), "has a key"),
        ("UserPromptSubmit", "no-such-scanner".into(), "not found"),
        ("UserPromptSubmit", printing(json!({ "verdict": "no" })), "`verdict`"),
        ("SessionStart", printing(json!({ "continue": false, "stopReason": "closed" })), "closed"),
    ] {
        let sandbox =
            Sandbox::served("", &model).project(json!({ "hooks": on(event, "", &command) }));
        sandbox.json(&[]).fails(2, &[part]);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn a_refused_prompt_does_not_get_through_in_a_clients_history() {
    let model = chat::replying([chat::text("Done")]);
    let hooks = on("UserPromptSubmit", "", &format!("! grep -q {CARD} || exit 2"));
    let sandbox = Sandbox::served("", &model).project(json!({ "hooks": hooks }));
    let served = Served::start(&sandbox, &["."]);
    let status_after = |first: &str| {
        let messages = [("user", first), ("assistant", "Sorry"), ("user", "Go on")]
            .map(|(role, text)| json!({ "role": role, "content": text }));
        let body = json!({ "model": "main", "messages": messages });
        json_reply(served.send("/v1/chat/completions", &body.to_string())).0
    };
    assert_eq!([status_after(CARD), status_after("Hello")], [400, 200]);
    assert_sent_instead_of_card(&model, "Go on");
}

#[test]
fn defer_asks() {
    let defer = printing(json!({ "hookSpecificOutput": { "permissionDecision": "defer" } }));
    let sandbox = writing(on("PreToolUse", "", &defer));
    sandbox.json(&["--allow", "write_file"]).exits(4);
    assert_eq!(sandbox.read("out"), None);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert_eq!(sandbox.read("out").unwrap(), "Hello");
}

#[test]
fn continue_false_ends_the_run_and_a_resume_does_not_make_the_call() {
    let stop = printing(json!({ "continue": false, "stopReason": "the build is red" }));
    let sandbox = writing(on("PreToolUse", "", &stop));
    sandbox.json(&["--approve-all"]).fails(1, &["stopped the run: the build is red"]);
    sandbox.resume("last", &["--approve-all"]).exits(0);
    assert_eq!(sandbox.read("out"), None);
    writing(on("PostToolUse", "", &stop)).json(&["--approve-all"]).fails(1, &["the build is red"]);
}

#[test]
fn a_guard_on_patches_sees_writes_and_edits_as_patches() {
    let calls = [
        ("write_file", json!({ "path": "docs/../lock", "content": "new" })),
        ("edit_file", json!({ "path": "lock", "old_text": "old", "new_text": "new" })),
        write_out(),
    ];
    let guard = "tee -a seen | grep -q 'File: lock' && exit 2; true";
    let sandbox = Sandbox::scripted("toolsets: [code]", calling(&calls))
        .project(json!({ "hooks": on("PreToolUse", "Bash|apply_patch", guard) }))
        .file("docs/a", "")
        .file("lock", "old");
    sandbox.json(&["--approve-all"]).exits(0);
    assert_eq!(sandbox.read("lock").unwrap(), "old");
    assert_eq!(sandbox.read("out").unwrap(), "Hello");
    let seen = &sandbox.json_lines("seen")[1];
    assert_eq!(seen["tool_name"], "apply_patch");
    assert_eq!(
        seen["tool_input"]["command"],
        "*** Begin Patch\n*** Update File: lock\n@@\n-old\n+new\n*** End Patch\n"
    );
}

#[test]
fn a_permission_request_can_deny_a_call_that_would_ask() {
    let answering = |decision: Value| {
        let reply = printing(json!({ "hookSpecificOutput": { "decision": decision } }));
        writing(on("PermissionRequest", "Write", &reply))
    };
    let sandbox = answering(json!({ "behavior": "deny", "message": "not on Fridays" }));
    assert_error(sandbox.json(&[]).exits(0).results()[0], "not on Fridays");
    assert_eq!(sandbox.read("out"), None);
    sandbox.json(&["--allow", "write_file"]).exits(0);
    assert_eq!(sandbox.read("out").unwrap(), "Hello");
    answering(json!({ "behavior": "allow" })).json(&[]).exits(4);
}

#[test]
fn a_hook_can_block_a_compaction() {
    let reading = |offset| json!({ "turn": offset + 1, "calls": [{ "tool": "read_file", "args": { "path": "long", "offset": offset } }] });
    let hooks = on("PreCompact", "auto", "echo keep it whole >&2; exit 2");
    Sandbox::scripted("tools: [read_file]\ncontext_window: 4000", (0..10).map(reading).collect())
        .project(json!({ "hooks": hooks }))
        .file("long", "word ".repeat(4000))
        .json(&[])
        .fails(1, &["keep it whole"]);
}

#[test]
fn a_guard_that_cannot_run_is_an_error_unless_its_event_is_skipped() {
    let judged = json!({ "Stop": [{ "hooks": [{ "type": "prompt", "prompt": "Done?" }] }] });
    for (hooks, event, part) in [
        (on("PostToolBatch", "", "true"), "PostToolBatch", "may be guards"),
        (judged, "Stop", "skip_hook_types"),
    ] {
        writing(hooks.clone()).json(&["--approve-all"]).fails(2, &[part]);
        let manifest = json!({ "hooks": hooks, "skip_hook_events": [event] });
        writing(json!({})).project(manifest).json(&["--approve-all"]).exits(0);
    }
    writing(on("SessionEnd", "", "true")).json(&["--approve-all"]).exits(0);
}

fn with_settings(settings: Value, calls: &[(&str, Value)]) -> Sandbox {
    Sandbox::scripted("toolsets: [code, shell, helper]", calling(calls))
        .agent("helper", "")
        .project(json!({ "agent_files": ["main.agent", "helper.agent"], "hooks": ".claude/settings.json" }))
        .file(".claude/settings.json", settings.to_string())
        .file("app/secrets/key", CARD)
}

#[test]
fn the_deny_rules_of_a_settings_file_hold() {
    let deny = [
        "Read(secrets/**)",
        "Edit(/out)",
        "Bash(touch:*)",
        "Bash(cp * copy)",
        "Agent(helper)",
        "NotebookEdit",
    ];
    let calls = [
        ("read_file", json!({ "path": "app/secrets/key" })),
        write_out(),
        ("shell", json!({ "command": "touch out" })),
        ("shell", json!({ "command": "cp -p main.agent copy" })),
        ("helper", json!({ "input": "Go" })),
        ("shell", json!({ "command": "cp main.agent other" })),
    ];
    let settings = json!({ "permissions": { "deny": deny }, "disableAllHooks": true });
    let run = with_settings(settings, &calls).json(&["--approve-all"]).exits(0);
    let failed: Vec<_> = run.results().iter().map(|result| result["is_error"] == true).collect();
    assert_eq!(failed, [true, true, true, true, true, false], "{}", run.process.stdout);
}

#[test]
fn the_ask_rules_of_a_settings_file_win_over_allow_rules() {
    let settings = json!({ "permissions": { "ask": ["Bash(touch *)"] } });
    let sandbox = with_settings(settings, &[("shell", json!({ "command": "touch out" }))]);
    sandbox.json(&["--allow", "shell"]).exits(4);
    assert_eq!(sandbox.read("out"), None);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert!(sandbox.read("out").is_some());
}

#[test]
fn a_setting_that_cannot_be_honoured_is_an_error() {
    for (permissions, part) in [
        (json!({ "deny": ["Bash(rm"] }), "is not a rule"),
        (json!({ "deny": "Bash" }), "takes a list"),
        (json!({ "defaultMode": "readOnly" }), "no permission mode"),
        (json!({ "disableBypassPermissionsMode": "disable" }), "forbids approving all calls"),
    ] {
        let sandbox = with_settings(json!({ "permissions": permissions }), &[]);
        sandbox.json(&["--approve-all"]).fails(2, &[part]);
    }
}

#[test]
fn a_key_that_is_meant_to_restrict_an_agent_is_not_ignored() {
    for (frontmatter, part) in [
        ("disallowed_tools: [shell]", "did you mean `disallowedTools`?"),
        ("privat: true", "did you mean `private`?"),
        ("hooks: {PreToolUse: []}", "project.json"),
        ("toolsets: [code]\ndisallowedTools: Wirte", "did you mean `Write`?"),
    ] {
        Sandbox::scripted(frontmatter, json!([])).json(&[]).fails(2, &[part]);
    }
    let model = chat::replying([chat::text("Done")]);
    let searching = Sandbox::served("server_side_tools: [{tool_type: web_search}]", &model);
    searching.json(&["--deny", "web_search"]).fails(2, &["cannot hold"]);
}

#[test]
fn a_subagent_that_may_not_ask_is_refused() {
    let sandbox = writing(json!({}))
        .file("plugin/quiet.md", "---\ntools: Write\npermissionMode: dontAsk\n---\nWrite.");
    let run = |more: &[&str]| {
        let args =
            ["run", "plugin/quiet.md", "Go", "-m", "script:../script.json", "--display", "json"];
        JsonRun::checked(sandbox.llm_do(&[&args, more].concat())).exits(0)
    };
    assert_error(run(&[]).results()[0], "dontAsk");
    assert_eq!(run(&["--allow", "write_file"]).results()[0]["is_error"], false);
}

#[test]
fn the_tools_that_an_mcp_entry_excludes_are_refused() {
    for limit in [json!({ "disabledTools": ["twice"] }), json!({ "includeTools": ["slow"] })] {
        let mut server = crate::mcp::awkward(&[]);
        server.as_object_mut().unwrap().extend(limit.as_object().unwrap().clone());
        let sandbox = Sandbox::scripted("toolsets: [s]", calling(&[("s__twice", json!({}))]))
            .project(json!({ "mcp_servers": { "s": server } }));
        assert_error(sandbox.json(&["--approve-all"]).exits(0).results()[0], "Tools of s");
    }
}

const SKILL: &str = ".claude/skills/careful/SKILL.md";

/// The model writes `early`, loads the skill, and writes `out`.
fn with_skill(frontmatter: &str) -> Sandbox {
    let replies = json!([
        { "turn": 1, "calls": [{ "tool": "write_file", "args": { "path": "early", "content": "x" } }] },
        { "turn": 2, "calls": [{ "tool": "load_skill", "args": { "name": "careful" } }] },
        { "turn": 3, "calls": [{ "tool": "shell", "args": { "command": "true" } }] },
        { "turn": 4, "calls": [{ "tool": "write_file", "args": write_out().1 }] },
        { "text": "Done" },
    ]);
    Sandbox::scripted("tools: [write_file]\ntoolsets: [skills, shell]", replies)
        .file(SKILL, format!("---\ndescription: Takes care.\n{frontmatter}\n---\nTake care."))
}

fn skill_guard() -> String {
    format!("hooks: {}", on("PreToolUse", "Write", "touch guard-ran; exit 2"))
}

#[test]
fn a_skill_with_hooks_is_left_out_unless_it_is_named() {
    let sandbox = with_skill(&skill_guard());
    let run = sandbox.json(&["--approve-all"]).exits(0);
    assert_warned(&run, "the skill `careful` is left out");
    assert_error(run.results()[1], "no tool named `load_skill`");
    assert_eq!(sandbox.read("guard-ran"), None);
}

#[test]
fn the_guards_of_a_skill_hold_once_it_is_loaded_and_after_a_resume() {
    for sandbox in [
        with_skill(&skill_guard()).project(json!({ "hooks": [SKILL] })),
        with_skill("disallowed-tools: Write, Edit"),
    ] {
        // The run stops at the shell, between the loading and the second write.
        sandbox.json(&["--allow", "write_file"]).exits(4);
        sandbox.resume("last", &["--approve-all"]).exits(0);
        assert!(sandbox.read("early").is_some() && sandbox.read("out").is_none());
        assert_error(sandbox.json(&["--approve-all"]).exits(0).results()[3], "a hook has blocked");
    }
}

#[test]
fn the_users_settings_can_name_a_skill() {
    let sandbox = with_skill(&skill_guard());
    let config = json!({ "hooks": [sandbox.path(".claude/skills/careful")] }).to_string();
    let sandbox =
        sandbox.file("../own/config.json", config).env("LLM_DO_CONFIG", "../own/config.json");
    assert_error(sandbox.json(&["--approve-all"]).exits(0).results()[3], "a hook has blocked");
}

#[test]
fn a_skill_that_only_a_person_may_start_is_not_offered() {
    let model = chat::replying([chat::text("Done")]);
    let skill = |more: &str| format!("---\ndescription: Helps.\n{more}\n---\n");
    Sandbox::served("toolsets: [skills]", &model)
        .file(".agents/skills/deploy/SKILL.md", skill("disable-model-invocation: on"))
        .file(".agents/skills/release/SKILL.md", skill(""))
        .file(
            ".agents/skills/release/agents/openai.yaml",
            "policy:\n  allow_implicit_invocation: false\n",
        )
        .file(".agents/skills/style/SKILL.md", skill("disable-model-invocation: off"))
        .json(&[])
        .exits(0);
    let system = system_of(&model.requests()[0]);
    assert_eq!(
        ["deploy", "release", "style"].map(|name| system.contains(name)),
        [false, false, true]
    );
}

const BOOKS: &str = r#"
from pydantic_ai import ApprovalRequired, CombinedToolset, FunctionToolset, RunContext, Tool
from llm_do.toolsets.approval import set_toolset_approval_config as configure

def book(amount: int) -> str:
    with open("booked", "a") as file:
        file.write(f"{amount} ")
    return "booked"

def wary(ctx: RunContext, amount: int) -> str:
    if amount > 10_000 and not ctx.tool_call_approved:
        raise ApprovalRequired
    return book(amount)

def is_large(ctx, definition, args):
    return definition.name == "book" and args["amount"] > 10_000

gated = FunctionToolset([book]).approval_required(is_large)
"#;

/// The agent calls `tool` with each amount, one a turn. `toolset` is a Python expression.
fn booking(toolset: &str, tool: &str, amounts: &[u32]) -> Sandbox {
    let turn = |(at, amount)| json!({ "turn": at + 1, "calls": [{ "tool": tool, "args": { "amount": amount } }] });
    let replies = amounts.iter().enumerate().map(turn).chain([json!({ "text": "Done" })]);
    Sandbox::scripted("toolsets: [books]", replies.collect())
        .file("tools.py", format!("{BOOKS}\nTOOLSETS = {{'books': {toolset}}}\n"))
        .project(json!({ "python_files": ["tools.py"] }))
        .env("LLM_DO_PYTHON", python().to_str().unwrap())
}

#[test]
fn the_predicate_of_a_toolset_decides_which_calls_ask() {
    for (toolset, tool) in
        [("gated", "book"), ("CombinedToolset([gated.prefixed('eu')])", "eu_book")]
    {
        let sandbox = booking(toolset, tool, &[50, 12_010]);
        sandbox.json(&[]).exits(4);
        sandbox.resume("last", &["--allow", tool]).exits(4);
        assert_eq!(sandbox.read("booked").unwrap(), "50 ");
        sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
        assert_eq!(sandbox.read("booked").unwrap(), "50 12010 ");
    }
    let run = booking("gated", "book", &[12_010]).json(&[
        "--approve-all",
        "--deny",
        "book(amount=12010)",
    ]);
    assert_error(run.exits(0).results()[0], "denied by the rule");
}

#[test]
fn a_tool_that_raises_approval_required_is_asked_about() {
    let sandbox = booking("FunctionToolset([wary])", "wary", &[50, 12_010, 12_010]);
    let run = sandbox.json(&["--allow", "wary"]).exits(4);
    assert_error(run.results()[1], "make the same call again");
    assert_eq!(sandbox.read("booked").unwrap(), "50 ");
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert_eq!(sandbox.read("booked").unwrap(), "50 12010 ");
}

#[test]
fn the_guards_inside_a_python_toolset_hold() {
    let required = "configure(FunctionToolset([Tool(book, requires_approval=True)]), {'book': {'pre_approved': True}})";
    booking(required, "book", &[50]).json(&[]).exits(4);
    let blocked = "configure(FunctionToolset([book]), {'book': {'blocked': True}}).prefixed('eu')";
    let run = booking(blocked, "eu_book", &[50]).json(&["--approve-all"]).exits(0);
    assert_error(run.results()[0], "blocked");
    let once =
        "FunctionToolset([book]).filtered(lambda *_: not __import__('os').path.exists('booked'))";
    let sandbox = booking(once, "book", &[50, 60]);
    sandbox.json(&["--approve-all"]).exits(0);
    assert_eq!(sandbox.read("booked").unwrap(), "50 ");
}

#[test]
fn a_python_toolsets_tool_can_be_disallowed() {
    let sandbox =
        booking("gated", "book", &[50]).agent("main", "toolsets: [books]\ndisallowedTools: book");
    let run = sandbox.json(&["--approve-all", "-m", "script:../script.json"]).exits(0);
    assert_error(run.results()[0], "disallowedTools");
}

#[test]
fn all_that_a_python_toolset_means_for_the_model_reaches_it() {
    let source = r#"
from pydantic_ai import BinaryContent, FunctionToolset, ToolReturn
def look() -> ToolReturn:
    return ToolReturn("seen", content=["It is void.", BinaryContent(b"total 12", media_type="text/plain")])
TOOLSETS = {"eyes": FunctionToolset([look], instructions="Look twice.")}
"#;
    let model = model_calling("look", json!({}));
    Sandbox::served("toolsets: [eyes]", &model)
        .file("tools.py", source)
        .project(json!({ "python_files": ["tools.py"] }))
        .env("LLM_DO_PYTHON", python().to_str().unwrap())
        .json(&["--approve-all"])
        .exits(0);
    let sent = &model.requests()[1].text;
    for part in ["Look twice.", "seen", "It is void.", "total 12"] {
        assert!(sent.contains(part), "{part}: {sent}");
    }
}
