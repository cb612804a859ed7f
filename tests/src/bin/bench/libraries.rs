//! The libraries for Python and TypeScript against their peers. The programs are in tests/bench.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command, time::Duration};

use llm_do_tests::{
    chat,
    sandbox::{Sandbox, binary, repository},
    server::{Response, Server},
};
use serde_json::{Value, json};

use crate::{
    measure::{Cost, measure, median},
    work::{self, END, PAGE_END, Work},
};

const TURNS: usize = 40;
const WAIT_MS: u64 = 1000;

struct Language {
    /// The names of the libraries in the table and in the program, with ours first.
    libraries: &'static [(&'static str, &'static str)],
    command: fn(&Sandbox) -> Command,
}

const LANGUAGES: [Language; 2] = [
    Language {
        libraries: &[
            ("llm-do for Python", "llm_do"),
            ("pydantic-ai", "pydantic_ai"),
            ("OpenAI Agents", "openai_agents"),
            ("LangGraph", "langgraph"),
        ],
        command: python,
    },
    Language {
        libraries: &[("llm-do for TypeScript", "llm_do"), ("AI SDK", "ai_sdk")],
        command: node,
    },
];

fn tools() -> PathBuf {
    binary().with_file_name("../tools")
}

fn python(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.program(tools().join("python-peers/bin/python"), &[]);
    command.arg(repository().join("tests/bench/libraries.py"));
    command.env("PYTHONPATH", repository().join("sdks/python")).env("LANGSMITH_TRACING", "false");
    command
}

fn node(sandbox: &Sandbox) -> Command {
    let program = sandbox.path("../libraries.mjs");
    if !program.exists() {
        fs::copy(repository().join("tests/bench/libraries.mjs"), &program).unwrap();
        symlink(tools().join("node/node_modules"), sandbox.path("../node_modules")).unwrap();
    }
    sandbox.node(program)
}

/// A reply in one piece. That is how the peers ask by default, and it costs them less than a stream.
fn whole(message: Value, reason: &str) -> Response {
    let choice = json!({ "index": 0, "message": message, "finish_reason": reason });
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15 });
    let body = json!({ "id": "c", "object": "chat.completion", "created": 1, "model": "mock", "choices": [choice], "usage": usage });
    Response::new(200, "application/json").whole(&body.to_string())
}

fn served(turns: usize, wait_ms: u64) -> Work {
    let server = Server::lean(move |body| {
        let is_stream = str::from_utf8(body).unwrap().contains(r#""stream":true"#);
        let turn = work::count(body, PAGE_END);
        let args = json!({ "number": turn });
        let reply = match (turn < turns, is_stream) {
            (true, true) => chat::calls(&[("read_page", args)]),
            (false, true) => chat::text(END),
            (true, false) => {
                let function = json!({ "name": "read_page", "arguments": args.to_string() });
                let call =
                    json!({ "id": format!("c{turn}"), "type": "function", "function": function });
                whole(json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
            }
            (false, false) => whole(json!({ "role": "assistant", "content": END }), "stop"),
        };
        reply.after_ms(wait_ms)
    });
    let sandbox = Sandbox::served("", &server).env("NO_PROXY", "*");
    Work { sandbox: sandbox.env("LLM_DO_BINARY", binary().to_str().unwrap()), server }
}

/// The cost of the whole program, unless it prints figures of its own.
fn cost(language: &Language, library: &str, name: &str, Work { sandbox, .. }: &Work) -> Cost {
    let of_program = measure(sandbox, (language.command)(sandbox).args([library, name]), END);
    let output = sandbox.read("../output").unwrap();
    let figures =
        output.rsplit(END).next().unwrap().split_whitespace().map_while(|it| it.parse().ok());
    match figures.collect::<Vec<f64>>()[..] {
        [ms, peak_mib] => Cost { time: Duration::from_secs_f64(ms / 1000.0), peak_mib },
        _ => of_program,
    }
}

pub fn all() {
    let works = [
        ("A whole program that gives one answer", "answer", served(0, 0), 11),
        ("40 turns with a read-only function", "reads", served(TURNS, 0), 3),
        ("40 turns with a function that has side effects", "effects", served(TURNS, 0), 3),
        ("1,000 runs at once: CPU time", "many", served(0, WAIT_MS), 3),
    ];
    for language in &LANGUAGES {
        let names: Vec<_> = language.libraries.iter().map(|(shown, _)| *shown).collect();
        println!("| Work | {} | Ours / the best peer's |", names.join(" | "));
        println!("|---|{}---|", "---|".repeat(names.len()));
        for (title, name, work, rounds) in &works {
            let round = |_| {
                let each = language.libraries.iter();
                each.map(|(_, library)| cost(language, library, name, work)).collect::<Vec<_>>()
            };
            let rounds: Vec<_> = (0..*rounds).map(round).collect();
            let of = |at: usize| median(rounds.iter().map(|round| round[at]).collect());
            let costs: Vec<_> = (0..names.len()).map(of).collect();
            println!("| {title} | {} |", cells(&costs, *name == "many").join(" | "));
        }
        println!();
    }
}

fn cells(costs: &[Cost], has_memory: bool) -> Vec<String> {
    let ratio = |of: fn(&Cost) -> f64| {
        of(&costs[0]) / costs[1..].iter().map(of).fold(f64::INFINITY, f64::min)
    };
    let (time, memory) = (ratio(|cost| cost.ms()), ratio(|cost| cost.peak_mib));
    if has_memory {
        let shown = costs.iter().map(|it| format!("{:.0} ms, {:.0} MiB", it.ms(), it.peak_mib));
        shown.chain([format!("{time:.2}, and {memory:.2} of the memory")]).collect()
    } else {
        costs.iter().map(|it| format!("{:.1} ms", it.ms())).chain([format!("{time:.2}")]).collect()
    }
}
