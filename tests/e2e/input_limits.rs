//! Input far past a limit of batches, evals, instruction files, hooks or the stdio servers is
//! refused before it fills the memory.

use std::{fs::File, io::Write};

use llm_do_tests::{
    process::{Finished, Running},
    sandbox::{Sandbox, binary},
};
use serde_json::json;

use crate::calling;

/// Runs a shell line in which `$0` is the binary, with 256 MiB for each process's data.
fn capped(sandbox: &Sandbox, line: &str) -> Finished {
    let line = format!("ulimit -d 262144; {line}");
    Running::start(&mut sandbox.program("sh", &["-c", &line, binary().to_str().unwrap()])).finish()
}

/// Makes a file of 4 GiB that takes no room on the disk.
fn write_huge(sandbox: &Sandbox, name: &str) {
    sandbox.write(name, "");
    File::create(sandbox.path(name)).unwrap().set_len(4 << 30).unwrap();
}

fn answering(frontmatter: &str) -> Sandbox {
    Sandbox::scripted(frontmatter, json!([{ "text": "Done" }]))
}

#[test]
fn a_huge_file_is_refused_with_its_limit() {
    let sandbox =
        answering("").file("cases.yaml", "cases: [{input: Go, expect: [{contains: Done}]}]");
    let sandbox = sandbox
        .file("hooked/main.agent", "---\n---\n")
        .file("hooked/project.json", r#"{"agent_files": ["main.agent"], "hooks": "huge.json"}"#)
        .file("served/main.agent", "---\n---\n")
        .file(
            "served/project.json",
            r#"{"agent_files": ["main.agent"], "mcp_config": "huge.json"}"#,
        );
    for name in ["huge.csv", "huge.yaml", "huge.json", "huge.md", "huge.env", "in/huge.txt"] {
        write_huge(&sandbox, name);
    }
    write_huge(&sandbox, "hooked/huge.json");
    write_huge(&sandbox, "served/huge.json");
    for (line, limit) in [
        ("$0 batch main.agent huge.csv", "2 GiB"),
        ("$0 eval main.agent huge.yaml", "4 MiB"),
        ("$0 eval main.agent cases.yaml --baseline huge.json", "1024 MiB"),
        ("$0 run huge.md Go", "4 MiB"),
        ("$0 run main.agent Go --env-file huge.env", "4 MiB"),
        ("LLM_DO_CONFIG=huge.json $0 run main.agent Go", "4 MiB"),
        ("$0 run hooked Go", "4 MiB"),
        ("$0 run served Go", "4 MiB"),
    ] {
        capped(&sandbox, line).exits(2).says(limit);
    }
    capped(&sandbox, "$0 batch main.agent in").exits(1).says("32 MiB");
}

#[test]
fn a_huge_instruction_file_or_skill_is_left_out_with_a_warning() {
    for (frontmatter, name) in
        [("agents_md: true", "AGENTS.md"), ("toolsets: [skills]", ".claude/skills/big/SKILL.md")]
    {
        let sandbox = answering(frontmatter);
        write_huge(&sandbox, name);
        capped(&sandbox, "$0 run main.agent Go").exits(0).says("4 MiB");
    }
}

#[test]
fn a_huge_row_is_refused_in_every_format() {
    let sandbox = answering("");
    let filler = vec![b'x'; 1 << 20];
    for (name, start) in
        [("data.csv", "input,id\n\""), ("data.jsonl", "{\"input\": \""), ("data.json", "[\"")]
    {
        let mut file = File::create(sandbox.path(name)).unwrap();
        file.write_all(start.as_bytes()).unwrap();
        (0..40).for_each(|_| file.write_all(&filler).unwrap());
        let run = capped(&sandbox, &format!("$0 batch main.agent {name}")).exits(2);
        run.says(name).says("a row is over the limit of 32 MiB");
    }
}

#[test]
fn too_many_columns_cases_or_trials_are_refused() {
    let columns: String = (0..3000).map(|number| format!(",c{number}")).collect();
    let sandbox = answering("")
        .file("wide.csv", format!("input{columns}\nGo\n"))
        .file("long.csv", format!("input\n{}", "Go\n".repeat(101_000)))
        .file("long.yaml", "cases: [{data: long.csv, expect: [{contains: Done}]}]")
        .file("short.csv", format!("input\n{}", "Go\n".repeat(2000)))
        .file("short.yaml", "cases: [{data: short.csv, expect: [{contains: Done}]}]");
    for (line, limit) in [
        ("$0 batch main.agent wide.csv", "2000 columns"),
        ("$0 eval main.agent long.yaml", "100000 rows"),
        ("$0 eval main.agent short.yaml --repeat 1000", "1000000 trials"),
    ] {
        capped(&sandbox, line).exits(2).says(limit);
    }
}

#[test]
fn a_hook_or_a_check_that_prints_a_gigabyte_is_cut() {
    let command = "head -c 1000000000 /dev/zero >&2; exit 2";
    let hooks = json!({ "PreToolUse": [{ "hooks": [{ "type": "command", "command": command }] }] });
    let sandbox = Sandbox::scripted("tools: [list_files]", calling(&[("list_files", json!({}))]))
        .project(json!({ "hooks": hooks }))
        .file(
            "cases.yaml",
            json!({ "cases": [{ "input": "Go", "expect": [{ "command": command }] }] }).to_string(),
        );

    let run = capped(&sandbox, "$0 run . Go --display json").exits(0);
    assert!(run.stdout.contains("\"is_error\":true") && run.stdout.len() < 1 << 20);
    assert!(capped(&sandbox, "$0 eval main.agent cases.yaml").exits(5).stdout.len() < 1 << 20);
}

#[test]
fn a_huge_message_to_a_stdio_server_is_refused_and_the_next_is_answered() {
    let next = json!({ "jsonrpc": "2.0", "id": 7, "method": "initialize", "params": { "protocolVersion": 1 } });
    let mut next_mcp = next.clone();
    next_mcp["params"] = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    for (words, next, limit) in
        [("main.agent --acp", next, "64 MiB"), ("mcp serve main.agent", next_mcp, "32 MiB")]
    {
        // Stdin stays open until the answer has come, since a server exits when it closes.
        let sandbox = answering("").file("next", format!("\n{next}\n")).file("out", "");
        let wait = "for _ in $(seq 600); do grep -q '\"id\":7' out && break; sleep 0.1; done";
        let line =
            format!("{{ head -c 300000000 /dev/zero; cat next; {wait}; }} | $0 {words} >out");
        capped(&sandbox, &line).exits(0);
        let replies = sandbox.json_lines("out");
        assert!(replies[0]["error"]["message"].as_str().unwrap().contains(limit), "{replies:?}");
        assert!(replies.len() == 2 && replies[1]["result"].is_object(), "{replies:?}");
    }
}
