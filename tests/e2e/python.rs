//! Projects with Python in them, on the real pydantic-ai and on the standard library alone.

use std::{os::unix::fs::PermissionsExt, process::Command};

use llm_do_tests::{
    chat,
    journal::agent_events,
    process::{Running, Signal, eventually, wait_until_gone},
    protocol::JsonRun,
    sandbox::{Sandbox, binary, python, repository},
};
use serde_json::{Value, json};

use crate::{assert_error, calling};

/// `source` is `tools.py`, which the project lists.
fn with_python(sandbox: Sandbox, source: &str, mut manifest: Value) -> Sandbox {
    manifest.as_object_mut().unwrap().entry("python_files").or_insert(json!(["tools.py"]));
    sandbox
        .file("tools.py", source)
        .project(manifest)
        .env("LLM_DO_PYTHON", python().to_str().unwrap())
}

/// Gives the project a virtual environment with no package in it, of the oldest Python that llm-do supports.
fn without_packages(sandbox: Sandbox) -> Sandbox {
    let oldest = binary().with_file_name("../tools/oldest-python/bin/python");
    assert!(oldest.is_file(), "Python 3.10 is not installed; scripts/test installs it");
    assert!(
        Command::new(oldest)
            .args(["-m", "venv", "--without-pip"])
            .arg(sandbox.path(".venv"))
            .status()
            .unwrap()
            .success()
    );
    sandbox.env("LLM_DO_PYTHON", "")
}

fn run_project(sandbox: &Sandbox, more: &[&str]) -> JsonRun {
    JsonRun::checked(sandbox.llm_do(&[&["run", ".", "--display", "json"], more].concat()))
}

const TYPED: &str = r#"
import dataclasses, datetime, enum, os, subprocess, sys, threading
from typing import Literal

class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"

@dataclasses.dataclass
class Box:
    size: Size
    due: datetime.date

def pack(count: int, box: Box, tags: list[str] | None = None, way: Literal["air", "sea"] = "sea") -> Box:
    """Packs things.

    Args:
        count: How many
            there are.
        box: Where they go.
    """
    assert count == 3 and box.size is Size.LARGE and way == "sea"
    return Box(Size.SMALL, box.due + datetime.timedelta(days=1))

async def noisy() -> dict:
    print('{"id": 1, "result": "forged"}')
    subprocess.run(["cat"])
    try:
        input()
    except EOFError:
        return {"file": os.path.basename(__file__), "nan": float("nan")}

def broken() -> str:
    raise ValueError("no luck")

async def leave() -> str:
    sys.exit(3)

released = threading.Event()

def slow() -> bool:
    return released.wait(200)

def release() -> None:
    released.set()

TOOLS = [pack, noisy, broken, leave, slow, release]
"#;

#[test]
fn functions_are_tools_alike_with_and_without_pydantic_ai() {
    let packing = |count: Value| {
        ("pack", json!({ "count": count, "box": { "size": "large", "due": "2030-01-31" } }))
    };
    let mut calls = vec![packing("3".into()), packing("many".into())];
    calls.extend(["noisy", "broken", "leave", "slow", "release"].map(|name| (name, json!({}))));
    for import in ["", "import pydantic_ai"] {
        let server = chat::server({
            let calls = chat::calls(&calls);
            move |request| if request.number % 2 == 0 { calls.clone() } else { chat::text("Done") }
        });
        let sandbox = Sandbox::served(
            "tools: [pack, noisy, broken, leave, slow, release, read_file]",
            &server,
        );
        let sandbox = with_python(sandbox, &format!("{import}{TYPED}"), json!({}));
        // Neither a file named like a module of the standard library, nor another `llm_do`, gets in the way.
        let sandbox = sandbox
            .file("json.py", "raise SystemExit")
            .file("other/llm_do/__init__.py", "raise SystemExit")
            .env("PYTHONPATH", "other");
        let sandbox = if import.is_empty() { without_packages(sandbox) } else { sandbox };
        let run = sandbox.json(&[]).exits(0);
        let results = run.results();
        assert_eq!(results[0]["result"], json!({ "size": "small", "due": "2030-02-01" }));
        assert_error(results[1], "invalid arguments: `count`");
        assert_eq!(results[2]["result"], json!({ "file": "tools.py", "nan": null }));
        let progress = run.events("tool_progress");
        assert!(progress.iter().any(|event| event["tool"] == "noisy"
            && event["message"].as_str().unwrap().contains("forged")));
        assert_eq!(
            json!([
                results[3]["result"]["error"],
                results[4]["result"]["error"],
                results[5]["result"]
            ]),
            json!(["ValueError: no luck", "SystemExit: 3", true])
        );

        let [first, second] = &server.requests()[..] else { panic!() };
        let pack = &first.body["tools"][0]["function"];
        let count = json!({ "type": "integer", "description": "How many there are." });
        let described = pack["parameters"]["properties"]["count"].to_string().replace("\\n", " ");
        assert_eq!(
            (&pack["description"], serde_json::from_str(&described).unwrap()),
            (&json!("Packs things."), count)
        );
        assert_eq!(pack["parameters"]["required"], json!(["count", "box"]));
        assert_eq!(second.body["messages"][6]["content"], "Error: ValueError: no luck");
        let replay =
            |flags: &[&str]| sandbox.llm_do(&[&["runs", "replay", "last"], flags].concat()).stderr;
        assert!(replay(&["-v"]).contains("in broken") && !replay(&[]).contains("in broken"));
    }
}

const TOOLSETS: &str = r#"
import asyncio, itertools, pathlib
from pydantic import BaseModel
from pydantic_ai import ModelRetry, RunContext, Tool
from pydantic_ai.toolsets import FunctionToolset
from llm_do.runtime import CallContext
from llm_do.toolsets.approval import get_toolset_approval_config, set_toolset_approval_config

builds = itertools.count(1)

class Report(BaseModel):
    build: int
    answers: list[str]

class Closing(FunctionToolset):
    async def __aexit__(self, *args):
        with open("closed", "a") as log:
            log.write("x")

def build(ctx: RunContext[CallContext]):
    assert isinstance(ctx.deps, CallContext)
    ts, number = Closing(), next(builds)

    @ts.tool
    async def survey(ctx: RunContext[CallContext], names: list[str]) -> Report:
        calls = [ctx.deps.call_agent("child", {"input": name, "attachments": [pathlib.Path("../outside").resolve()]}) for name in names]
        return Report(build=number, answers=await asyncio.gather(*calls))

    def which(ctx: RunContext[CallContext]) -> int:
        return number

    ts.tool(which)
    ts.add_function(lambda: "erased", name="erase")
    ts.add_function(lambda: "never", name="banned")
    config = {"survey": {"pre_approved": True}, "which": {"pre_approved": True}, "banned": {"blocked": True}}
    assert get_toolset_approval_config(set_toolset_approval_config(ts, config)) == config
    return ts

def again() -> str:
    raise ModelRetry("try again")

TOOLSETS = {"built": build}
TOOLS = {"again": Tool(again)}
"#;

#[test]
fn toolsets_are_built_for_each_agent_call_and_their_code_calls_agents() {
    let call = |tool, args| json!({ "tool": tool, "args": args });
    let none = |tool| call(tool, json!({}));
    let replies = json!([
        { "agent": "child", "turn": 1, "delay_ms": 200, "calls": [none("which")] },
        { "agent": "child", "input": "FAR AWAY", "text": "$result" },
        { "turn": 1, "calls": [call("survey", json!({ "names": ["a", "b"] })), none("again"), none("banned"), none("exported"), none("found")] },
        { "turn": 2, "calls": [none("erase")] },
        { "text": "$result" },
    ]);
    let more = "from pydantic_ai import FunctionToolset\ndef exported(): return 'e'\ndef found(): return 'f'\n__all__ = ['exported']\npublic = FunctionToolset([found])";
    let sandbox = Sandbox::scripted(
        "toolsets: [built, public, shell_readonly]\ntools: [again, exported]",
        replies,
    )
    .agent("child", "toolsets: [built]");
    let manifest = json!({ "agent_files": ["main.agent", "child.agent"], "python_files": ["tools.py", "more.py", "./tools.py"], "runtime": { "agent_calls_require_approval": true } });
    let sandbox = with_python(sandbox, TOOLSETS, manifest)
        .file("more.py", more)
        .file("../outside", "FAR AWAY");
    let run = sandbox.json(&["--allow", "found"]).fails(4, &["--allow erase"]);
    let results = run.results();
    let mut answers = results[0]["result"]["answers"].as_array().unwrap().clone();
    answers.sort_by_key(Value::to_string);
    assert_eq!(json!([results[0]["result"]["build"], answers]), json!([1, ["2", "3"]]));
    assert_eq!(
        json!([results[1]["result"]["error"], results[3]["result"], results[4]["result"]]),
        json!(["try again", "e", "f"])
    );
    assert_error(results[2], "blocked");
    assert_eq!(
        run.events("step_start").iter().filter(|step| step["within_step_id"] == "s1").count(),
        2
    );
    let agents: Vec<_> =
        run.outline().into_iter().filter(|kind| kind.starts_with("agent_")).collect();
    assert_eq!(agents[..3], ["agent_start"; 3], "the two calls ran at the same time");
    assert_eq!((sandbox.read("closed").unwrap().as_str(), run.events("warning").len()), ("xxx", 0));
    assert_eq!(sandbox.resume("last", &["--allow", "erase"]).exits(0).answer(), "erased");
}

const ENTRY: &str = r#"
from pathlib import Path
from llm_do.runtime import AgentArgs, Attachment, PromptContent, PromptInput
from llm_do.runtime.args import get_display_text

with open("imports", "a") as log:
    log.write("x")
state = {}

class Deck(AgentArgs):
    """A deck to judge."""
    path: Path
    pages: int = 1

    def prompt_messages(self) -> list[PromptContent]:
        return [f"Judge {self.pages} pages", Attachment(self.path), "of it"]

def recall() -> str:
    return state["text"]

async def main(input_data, runtime):
    assert isinstance(input_data, PromptInput) and get_display_text([Attachment("x")]) == "(no input)"
    state["text"] = get_display_text(input_data.prompt_messages())
    judged = await runtime.call_agent("judge", Deck(path="deck", pages=2))
    return {"judged": judged, "main": await runtime.call_agent("main", input_data)}

TOOLS = [recall]
"#;

#[test]
fn a_file_that_an_input_class_attaches_needs_the_approval_for_attachments() {
    let call = json!({ "tool": "judge", "args": { "path": "deck" } });
    let replies = json!([{ "agent": "main", "turn": 1, "calls": [call] }, { "text": "Done" }]);
    let sandbox = Sandbox::scripted("toolsets: [judge]", replies)
        .agent("judge", "input_model_ref: tools.py:Deck");
    let manifest = json!({ "agent_files": ["main.agent", "judge.agent"], "runtime": { "agent_attachments_require_approval": true } });
    let sandbox = with_python(sandbox.file("deck", "Slides"), ENTRY, manifest);
    sandbox.json(&[]).fails(4, &["judge"]);
    assert_eq!(sandbox.json(&["--allow", "judge"]).exits(0).results()[0]["result"], "Done");
}

#[test]
fn an_entry_function_and_input_classes_work_as_in_the_python_llm_do() {
    let calls = json!([{ "tool": "recall" }, { "tool": "judge", "args": { "path": "deck" } }, { "tool": "judge", "args": { "path": "../script.json" } }]);
    let replies = json!([{ "agent": "judge", "text": "$input" }, { "turn": 1, "calls": calls }, { "text": "$result" }]);
    for reference in ["../tools.py:Deck", "tools.Deck"] {
        let sandbox = Sandbox::scripted(
            "tools: [recall]\ntoolsets: [judge]\nserver_side_tools: [{tool_type: web_search}]",
            replies.clone(),
        );
        let manifest = json!({
            "version": 1,
            "entry": { "function": "tools.py:main", "args": { "input": "by default" } },
            "agent_files": ["main.agent", "agents/judge.agent"],
            "runtime": { "max_depth": 2 },
        });
        let sandbox = with_python(
            sandbox.agent("agents/judge", &format!("input_model_ref: {reference}")),
            ENTRY,
            manifest,
        )
        .file("deck", "SLIDES");
        let (prompt, start): (&[&str], _) =
            if reference == "tools.Deck" { (&["go"], "go\n") } else { (&[], "by default\n") };
        let run = sandbox
            .llm_do(&[&["project.json"], prompt, &["--headless", "--approve-all"]].concat())
            .exits(0);
        let answer: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(
            answer["judged"],
            "Judge 2 pages\n\n<attachment name=\"deck\">\nSLIDES\n</attachment>\n\nof it"
        );
        let main = answer["main"].as_str().unwrap();
        assert!(
            main.starts_with(start) && main.contains("Judge 1 pages") && main.contains("outside"),
            "{main}"
        );
        assert_eq!((run.stderr.as_str(), sandbox.read("imports").unwrap().as_str()), ("", "x"));
        run_project(&sandbox, &["--agent", "judge", "--input-json", r#"{"pages": 1}"#])
            .fails(2, &["path", "Field required"]);
    }
}

#[test]
fn on_resume_code_runs_again_and_finished_agents_answer_at_once() {
    let source = r#"
import asyncio, os
async def main(input_data, runtime):
    with open("starts", "a") as log:
        log.write("x")
    names = ["a", "b", "a"]
    if os.path.exists("mended"):
        names.reverse()
    first = await asyncio.gather(*(runtime.call_agent("main", name) for name in names))
    if not os.path.exists("mended"):
        raise KeyError("halfway")
    return "".join(first) + await runtime.call_agent("main", "c")
"#;
    let sandbox =
        Sandbox::scripted("", json!([{ "text": "$input", "usage": { "input_tokens": 5 } }]));
    let sandbox = without_packages(with_python(
        sandbox,
        source,
        json!({ "entry": { "function": "tools.py:main" }, "python_files": [] }),
    ));
    let failed = run_project(&sandbox, &["Go"]).fails(1, &["KeyError: 'halfway'"]);
    assert_eq!(
        json!([failed.last()["error"]["code"], failed.last()["usage"]["input_tokens"]]),
        json!(["code_error", 15])
    );
    sandbox.write("mended", "");
    let resumed = sandbox.resume("last", &["--repeat-effects"]).exits(0);
    assert_eq!((resumed.answer(), resumed.events("model_request").len()), ("abac", 1));
    assert_eq!(
        (sandbox.resume("last", &[]).exits(0).answer(), sandbox.read("starts").unwrap().as_str()),
        ("abac", "xx")
    );
    assert!(sandbox.llm_do(&["runs", "show", "last"]).stdout.contains("\n    main c"));
    run_project(&sandbox, &["Go", "--max-tokens", "6", "--max-concurrency", "1"]).exits(3);
}

#[test]
fn no_host_outlives_its_run_and_a_cancel_reaches_the_coroutine() {
    let source = r#"
import asyncio, os, pathlib, subprocess, time
async def wait() -> None:
    child = subprocess.Popen(["sleep", "600"])
    try:
        pathlib.Path("ids").write_text(f"{os.getpid()} {child.pid}\n")
        await asyncio.sleep(600)
    except asyncio.CancelledError:
        pathlib.Path("cancelled").touch()
        raise
def stuck() -> None:
    time.sleep(600)
def die() -> None:
    os.write(2, b"last words")
    os._exit(7)
TOOLS = [wait, stuck, die]
"#;
    let project = |calls: &[&str]| {
        let calls: Vec<_> = calls.iter().map(|name| (*name, json!({}))).collect();
        with_python(
            Sandbox::scripted("tools: [wait, stuck, die]", calling(&calls)),
            source,
            json!({}),
        )
    };
    for signal in [Signal::INT, Signal::KILL] {
        let sandbox = project(&["stuck", "wait"]);
        let running = Running::start(&mut sandbox.run_command(&[]));
        let ids = eventually(|| sandbox.read("ids").filter(|ids| ids.ends_with('\n'))).unwrap();
        running.signal(signal);
        running.finish();
        ids.split(' ').for_each(wait_until_gone);
        assert!(sandbox.read("cancelled").is_some());
    }
    let run = project(&["stuck", "die"]).json(&[]).exits(0);
    for part in ["has ended (exit status: 7)", "last words"] {
        run.results().iter().for_each(|result| assert_error(result, part));
    }
}

#[test]
fn awkward_functions_give_a_result_or_an_error_and_a_dead_host_is_replaced() {
    let source = r#"
from __future__ import annotations
import math, multiprocessing, os, socket, time, typing
from llm_do.runtime import get_display_text
if typing.TYPE_CHECKING:
    from llm_do.runtime import CallContext
def huge(ctx: CallContext) -> list:
    return [math.factorial(25), len(str(math.factorial(171))), math.factorial(171)]
def spent() -> str:
    return next(iter([]))
def forks() -> int:
    with multiprocessing.get_context("fork").Pool(4) as pool:
        return len(pool.map(print, ["x" * 9000] * 40))
def die() -> None:
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[600]).start()
    os._exit(7)
def helper(connection: socket.socket): ...
__all__ = ["huge", "spent", "forks", "die", "helper"]
"#;
    let turns = ["spent", "forks", "die", "huge"].iter().zip(1..);
    let turns = turns.map(|(tool, turn)| json!({ "turn": turn, "calls": [{ "tool": tool }] }));
    let replies = turns.chain([json!({ "text": "Done" })]).collect();
    let sandbox = Sandbox::scripted("tools: [huge, spent, forks, die]", replies);
    let sandbox = with_python(sandbox, source, json!({}));
    let run = sandbox.json(&[]).exits(0);
    let [spent, forks, died, huge] = run.results()[..] else { panic!() };
    assert!(spent["result"]["error"].as_str().unwrap().contains("StopIteration"));
    assert_eq!(forks["result"], 40);
    assert_error(died, "exit status: 7");
    assert_eq!(huge["result"][0], "15511210043330985984000000");
    assert_eq!(huge["result"][1], huge["result"][2].as_str().unwrap().len());

    let sandbox = sandbox.agent("main", "tools: [helper]");
    sandbox.llm_do(&["check", "."]).exits(2).says("`helper` cannot be a tool").says("tools.py:17");
}

#[test]
fn the_options_of_pydantic_ais_tools_hold_and_an_input_is_validated_once() {
    let source = r#"
import time
from pydantic import field_validator
from pydantic_ai import FunctionToolset, RunContext, Tool
from llm_do.runtime import AgentArgs

class Topic(AgentArgs):
    name: str
    @field_validator("name")
    @classmethod
    def mark(cls, name): return "On " + name
    def prompt_messages(self): return [self.name]

async def ask(ctx: RunContext) -> str:
    return await ctx.deps.call_agent("typed", Topic(name="tea"))
def gated() -> str: return "ran"
def hidden() -> str: return "ran"
def slow() -> None: time.sleep(600)
async def never(ctx, definition): return None
TOOLS = [ask, Tool(hidden, prepare=never), Tool(slow, timeout=0.1)]
TOOLSETS = {"gates": FunctionToolset([gated]).approval_required()}
"#;
    let calls = ["ask", "gated", "hidden", "slow"].map(|tool| json!({ "tool": tool }));
    let replies = json!([{ "input": "Go", "turn": 1, "calls": calls }, { "text": "$input" }]);
    let sandbox = Sandbox::scripted("tools: [ask, hidden, slow]\ntoolsets: [gates]", replies)
        .agent("typed", "input_model_ref: tools.py:Topic");
    let sandbox =
        with_python(sandbox, source, json!({ "agent_files": ["main.agent", "typed.agent"] }));
    let run = sandbox.json(&["--approve-all"]).exits(0);
    let result = |tool: &str| {
        run.results().iter().find(|result| result["tool"] == tool).unwrap()["result"].to_string()
    };
    assert_eq!([result("ask"), result("gated")], ["\"On tea\"", "\"ran\""]);
    assert!(result("hidden").contains("not on offer") && result("slow").contains("over 0.1 s"));
}

#[test]
fn ctrl_c_need_not_wait_for_an_import() {
    let source = "import os, time\nopen('id', 'w').write(f'{os.getpid()}\\n')\ntime.sleep(600)\n";
    let sandbox = with_python(Sandbox::scripted("", json!([])), source, json!({}));
    let running = Running::start(&mut sandbox.run_command(&["--display", "json"]));
    let id = eventually(|| sandbox.read("id").filter(|id| id.ends_with('\n'))).unwrap();
    running.signal(Signal::INT);
    JsonRun::checked(running.finish()).exits(130);
    wait_until_gone(&id);
}

#[test]
fn what_does_not_load_is_reported_with_its_file_and_line() {
    let sandbox = without_packages(with_python(
        Sandbox::scripted("", json!([{ "text": "Hi" }])),
        "",
        json!({}),
    ));
    for (source, parts) in [
        ("x = 1\ndef broken(:\n", &["SyntaxError", "tools.py:2:"][..]),
        (
            "\n\nimport pydantic_ai\n",
            &["No module named 'pydantic_ai'", "tools.py:3:", ".venv", "LLM_DO_PYTHON"],
        ),
        ("def f():\n    1 / 0\nf()\n", &["ZeroDivisionError", "tools.py:2:5"]),
        ("def f(): pass\nTOOLS = [f, f]\n", &["`f` is defined twice", "tools.py"]),
        ("TOOLS = 'f'\n", &["must be a list or a dict"]),
        (
            "from llm_do.runtime import AgentArgs\nclass A(AgentArgs): pass\n",
            &["pydantic", "tools.py:2:"],
        ),
        (
            "from llm_do import register_model_factory\nregister_model_factory('x', str)\n",
            &["`providers`", "tools.py:2:"],
        ),
        ("from llm_do.runtime import AgentSpec\nAgentSpec(name='x')\n", &["write an .agent file"]),
        ("from llm_do.runtime import Runtime\nRuntime()\n", &["`entry.function`"]),
        ("from llm_do.toolsets.shell import ShellToolset\n", &["offers only", "tools.py:1:"]),
        ("import os\nos._exit(9)\n", &["exit status: 9"]),
    ] {
        sandbox.write("tools.py", source);
        parts.iter().fold(sandbox.llm_do(&["check", "."]).exits(2), |check, part| check.says(part));
    }
    sandbox.write("tools.py", "def main(): pass\n");
    let sandbox = sandbox.project(json!({ "entry": { "function": "tools.py:main" } }));
    sandbox
        .llm_do(&["check", "."])
        .exits(2)
        .says("async def name(input_data, runtime)")
        .says("project.json:");

    // The interpreter is looked for only by a project that has Python.
    let sandbox =
        sandbox.file("spy", "#!/bin/sh\ntouch started\n").env("LLM_DO_PYTHON", "./missing");
    sandbox.json(&[]).fails(2, &["cannot start the Python interpreter `./missing`"]);
    std::fs::set_permissions(sandbox.path("spy"), PermissionsExt::from_mode(0o755)).unwrap();
    let sandbox = sandbox.env("LLM_DO_PYTHON", "./spy").project(json!({ "python_files": [] }));
    sandbox.json(&[]).exits(0);
    assert_eq!(sandbox.read("started"), None);
}

#[test]
fn the_three_ways_give_one_answer() {
    for way in ["1-prompts.json", "2-tool.json", "3-code.json"] {
        let path = repository().join("examples/three-ways").join(way);
        let run = Sandbox::default().env("PYTHONDONTWRITEBYTECODE", "1").llm_do(&[
            "run",
            path.to_str().unwrap(),
            "-m",
            "script:offline.yaml",
        ]);
        assert_eq!(
            run.exits(0).stdout,
            "5: Nobody can log in.\n3: Exports are slow.\n1: The logo is blurry.\n"
        );
    }
}

/// The tools of the run's calls that count as having no side effect.
fn read_only_calls(sandbox: &Sandbox, run: &JsonRun) -> Vec<String> {
    let executing = agent_events(&sandbox.journal(run.id()), "tool_executing");
    let read_only = executing.iter().filter(|event| event["read_only"] == true);
    let mut tools: Vec<_> = read_only.map(|event| event["tool"].as_str().unwrap().into()).collect();
    tools.sort();
    tools
}

#[test]
fn a_read_only_function_that_was_cut_off_runs_again() {
    let source = r#"
import asyncio, os
from llm_do import read_only

@read_only
async def look() -> str:
    if not os.path.exists("began"):
        open("began", "w").close()
        await asyncio.sleep(200)
    return "seen"

TOOLS = [look]
"#;
    let sandbox = Sandbox::scripted("tools: [look]", calling(&[("look", json!({}))]));
    let sandbox = without_packages(with_python(sandbox, source, json!({})));
    let running = Running::start(&mut sandbox.command(&["run", ".", "Go"]));
    eventually(|| sandbox.read("began")).unwrap();
    running.signal(Signal::INT);
    running.finish();
    let resumed = sandbox.resume("last", &[]).exits(0);
    assert_eq!(resumed.results()[0]["is_error"], false);
    assert_eq!(read_only_calls(&sandbox, &resumed), ["look"]);
}

#[test]
fn read_only_holds_in_tools_and_toolsets_and_approves_nothing() {
    let source = r#"
from llm_do import read_only
from llm_do.toolsets.approval import set_toolset_approval_config as configure
from pydantic_ai import Tool
from pydantic_ai.toolsets import CombinedToolset, FunctionToolset

@read_only
def marked() -> int: return 1
def plain() -> int: return 1
def listed() -> int: return 1
@read_only
def overruled() -> int: return 1

inner = configure(FunctionToolset([marked, plain, listed, overruled]), {"listed": {"read_only": True}})
outer = configure(CombinedToolset([inner.prefixed("my")]), {"my_overruled": {"read_only": False}})
TOOLS = [marked, plain, read_only(Tool(plain, name="asking", requires_approval=True))]
TOOLSETS = {"kit": outer}
"#;
    let names = ["marked", "plain", "asking", "my_marked", "my_plain", "my_listed", "my_overruled"];
    let sandbox = Sandbox::scripted(
        "tools: [marked, plain, asking]\ntoolsets: [kit]",
        calling(&names.map(|name| (name, json!({})))),
    );
    let sandbox = with_python(sandbox, source, json!({}));
    let run = run_project(&sandbox, &["Go", "--approve-all"]).exits(0);
    assert_eq!(read_only_calls(&sandbox, &run), ["asking", "marked", "my_listed", "my_marked"]);

    let sandbox = sandbox.script(calling(&[("asking", json!({}))]));
    run_project(&sandbox, &["Go"]).exits(4);
    let sandbox = sandbox.script(calling(&[("my_listed", json!({}))]));
    run_project(&sandbox, &["Go"]).exits(4);

    for (right, wrong, fault) in [
        ("\"read_only\": False", "\"read_only\": \"no\"", "must be True or False"),
        ("\"kit\": outer", "\"kit\": read_only(outer)", "for a toolset, use"),
    ] {
        sandbox.write("tools.py", source.replace(right, wrong));
        sandbox.llm_do(&["run", ".", "Go"]).says(fault);
    }
}
