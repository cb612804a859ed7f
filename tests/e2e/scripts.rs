//! The toolset `javascript`: scripts that a model writes.

use llm_do_tests::{
    chat,
    process::{Running, eventually, wait_until_gone},
    protocol::JsonRun,
    records::{SUM_OF_ORDERS, sum_of_orders},
    sandbox::Sandbox,
};
use rustix::process::Signal;
use serde_json::{Value, json};

/// Its agent runs `code`, and answers with the result. `mail` needs approval, and `mark` does not.
fn running(frontmatter: &str, code: &str) -> Sandbox {
    let replies = json!([
        { "agent": "main", "turn": 1, "literal": true, "calls": [{ "tool": "run_script", "args": { "code": code } }] },
        { "agent": "main", "text": "$result" },
        { "agent": "judge", "text": r#"{"score": 7}"# },
    ]);
    let append = json!(["sh", "-c", "cat >> effects; echo sent"]);
    Sandbox::scripted(frontmatter, replies)
        .agent("judge", "output_schema: {properties: {score: {type: integer}}}")
        .project(json!({
            "agent_files": ["main.agent", "judge.agent"],
            "commands": { "mail": { "run": append }, "mark": { "run": append, "pre_approved": true } },
        }))
}

const ALL: &str = "toolsets: [javascript, code, judge]\ntools: [mail, mark]";

fn result_of(code: &str) -> String {
    running(ALL, code).json(&[]).exits(0).answer().into()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text:.2000}");
    }
}

#[test]
fn a_script_joins_5000_records_and_the_model_reads_only_its_result() {
    let code =
        format!("const orders = JSON.parse(await tools.shop__all_orders())\n{SUM_OF_ORDERS}");
    let server = chat::replying([
        chat::calls(&[("run_script", json!({ "code": code }))]),
        chat::text("Done"),
    ]);
    let sandbox = Sandbox::served("toolsets: [javascript, shop]", &server).with_records();
    let run = sandbox.json(&[]).exits(0);
    assert_eq!(
        run.each("tool_call", "tool"),
        json!(["run_script", "shop__all-orders", "shop__customers"])
    );

    let requests = server.requests();
    assert_eq!(requests[1].body["messages"][3]["content"], sum_of_orders().to_string());
    assert_has(
        requests[0].body["tools"][0]["function"]["description"].as_str().unwrap(),
        &[
            "): Promise<string>;",
            "shop__customers(args: Record<string, unknown>): Promise<{result: Array<",
        ],
    );
}

#[test]
fn with_tool_search_the_types_come_with_what_is_found() {
    let server = chat::replying([
        chat::calls(&[("tool_search", json!({ "query": "customers" }))]),
        chat::calls(&[(
            "run_script",
            json!({ "code": "return (await tools.shop__customers()).result.length" }),
        )]),
        chat::text("Done"),
    ]);
    let frontmatter = "toolsets: [javascript, shop]\ntool_search: true";
    let run = Sandbox::served(frontmatter, &server).with_records().json(&[]).exits(0);
    assert!(!server.requests()[0].text.contains("shop__customers(args"));
    assert_has(run.results()[0]["result"].as_str().unwrap(), &["shop__customers(args"]);
    assert_eq!(run.results()[1]["result"], "200");
}

#[test]
fn an_agents_answer_is_an_object_if_it_has_a_schema() {
    assert_eq!(result_of("return (await tools.judge({ input: 'Rate it' })).score + 1"), "8");
}

#[test]
fn a_script_can_call_only_the_agents_own_tools() {
    for tool in ["mark", "judge", "read_file", "run_script"] {
        let sandbox = running("toolsets: [javascript]", &format!("await tools.{tool}({{}})"));
        let run = sandbox.json(&["--approve-all"]).exits(0);
        assert_has(run.answer(), &[&format!("no tool named `{tool}`")]);
        assert_eq!(run.results().len(), 1);
    }
}

#[test]
fn a_script_has_no_more_rights_than_its_model() {
    let outside = "await tools.judge({ input: 'Read it', attachments: ['../script.json'] })";
    assert_has(&result_of(outside), &["outside"]);

    let denied = "try { await tools.mark({}) } catch (error) { return error.name }";
    let sandbox = running(ALL, denied);
    assert_eq!(sandbox.json(&["--deny", "mark"]).exits(0).answer(), "Denied");
    assert_eq!(sandbox.read("effects"), None);

    let sandbox = running(ALL, "await tools.judge({ input: 'Rate it' })").project(json!({
        "agent_files": ["main.agent", "judge.agent"],
        "commands": { "mail": { "run": ["true"] }, "mark": { "run": ["true"] } },
        "runtime": { "agent_calls_require_approval": true },
    }));
    sandbox.json(&[]).fails(4, &["`judge` needs an approval"]);
}

#[test]
fn hooks_see_a_scripts_calls_and_the_model_hears_from_them() {
    let says = r#"echo '{"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "Mind the gap."}}'"#;
    let hook = |matcher: &str, command: &str| json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }]);
    let code =
        "console.log(await tools.read_file({ path: 'a' })); await tools.glob({ pattern: '*' })";
    let sandbox = running("toolsets: [javascript, code]", code).file("a", "text").project(json!({
        "hooks": { "PostToolUse": hook("Read", says), "PreToolUse": hook("Glob", "echo Not here >&2; exit 2") },
    }));
    assert_has(
        sandbox.json(&[]).exits(0).answer(),
        &["Mind the gap.", "\ntext\n", "Denied", "Not here"],
    );
}

#[test]
fn a_script_waits_for_an_approval_with_no_process_and_repeats_nothing() {
    let code =
        "await tools.mark({ n: 1 }); await tools.mail({ n: 2 }); return tools.mark({ n: 3 })";
    let sandbox = running(ALL, code);
    let waiting = sandbox.json(&[]).exits(4);
    assert_eq!(sandbox.effects(), [r#"{"n":1}"#]);
    assert_eq!(sandbox.llm_do(&["runs", "approve", waiting.id()]).exits(0).stdout.trim(), "sent");
    assert_eq!(sandbox.effects(), [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#]);

    assert_eq!(sandbox.rerun("last", &[]).exits(0).answer(), "sent");
    assert_eq!(sandbox.effects().len(), 3);
}

#[test]
fn an_error_gives_its_line_the_output_so_far_and_the_calls_that_stand() {
    let result = result_of("console.log('so far', { a: 1 })\nawait tools.mark({})\nnull.x");
    assert_has(&result, &["so far {\"a\":1}\nTypeError", "at line 3: null.x", "1 of `mark`"]);
    let result = result_of("\nawait tools.read_file({ path: 'absent' })");
    assert_has(&result, &["absent", "at line 2: await tools.read_file"]);
    assert_has(&result_of("let a = 1\nlet b = (;"), &["SyntaxError", "at line 2"]);
}

#[test]
fn a_call_that_is_not_awaited_is_still_made_and_its_failure_is_told() {
    let code = "[1, 2].forEach(async (n) => { await tools.mark({ n }); await tools.mark({ n: -n }) })\ntools.read_file({ path: 'absent' })";
    let sandbox = running(ALL, code);
    assert_has(sandbox.json(&[]).exits(0).answer(), &["nothing awaited has failed", "absent"]);
    assert_eq!(sandbox.effects().len(), 4);
}

#[test]
fn writes_that_start_together_happen_in_their_order() {
    let code = "await Promise.all([...Array(40).keys()].map((n) => tools.edit_file({ path: 'a', old_text: `<${n}>`, new_text: `<${n + 1}>` })))";
    let sandbox = running(ALL, code).file("a", "<0>");
    sandbox.json(&["--approve-all"]).exits(0);
    assert_eq!(sandbox.read("a").unwrap(), "<40>");
}

#[test]
fn the_built_in_tools_give_a_script_all_that_there_is() {
    let code = "const text = await tools.read_file({ path: 'many/0.txt' })
        const { stdout } = await tools.shell({ command: 'cat many/0.txt' })
        const lists = [tools.glob({ pattern: '*.txt' }), tools.list_files({ path: 'many' }), tools.grep({ pattern: '^line' }), tools.glob({ pattern: '*.none' })]
        return [text.length, stdout.length, ...(await Promise.all(lists)).map((list) => list.length)]";
    let sandbox = running("toolsets: [javascript, code, shell_readonly]", code);
    for number in 0..300 {
        sandbox.write(
            &format!("many/{number}.txt"),
            "line\n".repeat(if number == 0 { 30_000 } else { 1 }),
        );
    }
    assert_eq!(sandbox.json(&[]).exits(0).answer(), "[150000,150000,300,300,30299,0]");
}

#[test]
fn values_that_json_would_lose_arrive_whole() {
    let code = "return [new Map([['a', new Set([1])]]), 2n ** 63n - 1n, '😀'.slice(0, 1)]";
    assert_eq!(result_of(code), "[{\"a\":[1]},9223372036854775807,\"\u{fffd}\"]");
    let late = "{ late: tools.glob({ pattern: 'm*' }) }";
    assert_eq!(result_of(&format!("return {late}")), r#"{"late":["main.agent"]}"#);
    assert_has(&result_of(&format!("await tools.mark({late})")), &["await it first"]);

    let sandbox = running(ALL, "await tools.mark(await tools.judge({ input: 'x' }))");
    let mut script: Value = serde_json::from_str(&sandbox.read("../script.json").unwrap()).unwrap();
    script["replies"][2]["text"] = r#"{"score": 9007199254740993}"#.into();
    let sandbox = sandbox.script(script["replies"].take());
    sandbox.json(&[]).exits(0);
    assert_eq!(sandbox.effects(), [r#"{"score":9007199254740993}"#]);
}

#[test]
fn a_script_has_no_clock_chance_or_modules() {
    let code = "const tries = [Date.now, () => new Date(), Date, () => new (new Date(0).constructor)(), Math.random, () => performance.now(), () => require('fs'), () => import('os'), () => fetch('x')]
        const failed = await Promise.all(tries.map(async (one) => { try { await one(); return false } catch { return true } }))
        return [failed.every(Boolean), new Date(2020, 0, 1).toISOString()]";
    let run = running(ALL, code).env("TZ", "Asia/Tokyo").json(&[]).exits(0);
    assert_eq!(run.answer(), r#"[true,"2020-01-01T00:00:00.000Z"]"#);
}

#[test]
fn a_flood_is_an_error_result_and_the_run_goes_on() {
    let floods = [
        ("function f() { f() }\nf()", "Maximum call stack size exceeded"),
        ("const all = []; for (;;) all.push(new Uint8Array(1 << 26))", "out of memory"),
        ("for (;;) tools.mark({})", "over 10000 calls"),
        ("for (;;) console.log('x'.repeat(9999))", "logged over"),
        ("return 'x'.repeat(40 << 20)", "over 32 MiB"),
        ("let a = []; for (let n = 0; n < 500; n++) a = [a]; return a", "cannot be read"),
        ("await new Promise(() => {})", "nothing will settle"),
        ("await new Promise((done) => setTimeout(done, 1e9))", "timers add up"),
    ];
    for (code, error) in floods {
        let sandbox = running(ALL, code);
        assert_has(sandbox.json(&[]).exits(0).answer(), &[error]);
        assert_eq!(sandbox.read("effects"), None);
    }
}

#[test]
fn an_endless_loop_is_stopped_though_it_catches_every_error() {
    let result = result_of("console.log('begun')\nfor (;;) { try { for (;;) {} } catch {} }");
    assert_has(&result, &["begun\nthe script computed for over 5 s", "at or after line"]);
}

#[test]
fn endless_work_inside_the_engine_is_stopped_too() {
    let result = result_of(
        "console.log('begun'); Array.prototype.lastIndexOf.call({ length: 2 ** 53 - 1 }, 1)",
    );
    assert_has(&result, &["begun\nthe script computed for over 5 s"]);
}

/// The id of the engine that `parent` has started.
fn engine_of(parent: &Running) -> Option<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", parent.id())).ok()?.flatten();
    let mut children =
        threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    children.find_map(|ids| ids.split_whitespace().next().map(String::from))
}

#[test]
fn the_engine_is_sealed_has_no_key_and_ends_with_a_killed_run() {
    let sandbox = running(ALL, "await new Promise((done) => setTimeout(done, 500000))");
    let sandbox = sandbox.env("OPENAI_API_KEY", "sk-0123456789abcdef");
    let run = Running::start(&mut sandbox.run_command(&["--display", "json"]));
    run.wait_for("\"sleep\"");
    let engine = eventually(|| engine_of(&run)).unwrap();
    let of_engine = |name: &str| std::fs::read_to_string(format!("/proc/{engine}/{name}")).unwrap();
    assert_has(&of_engine("status"), &["Seccomp:\t2"]);
    assert!(!of_engine("environ").contains("sk-"));
    run.signal(Signal::KILL);
    wait_until_gone(&engine);
}

#[test]
fn the_built_in_agent_runs_scripts() {
    let run = running(ALL, "").script(json!([
        { "turn": 1, "calls": [{ "tool": "run_script", "args": { "code": "return tools.glob({ pattern: 'm*' })" } }] },
        { "text": "$result" },
    ]));
    let run = JsonRun::checked(run.llm_do(&["-p", "Go", "--display", "json"])).exits(0);
    assert_eq!(run.answer(), r#"["main.agent"]"#);
}

const WRITES: &str =
    "return Promise.all(['a', 'b', 'c'].map((path) => tools.write_file({ path, content: 'x' })))";

#[test]
fn a_write_that_waits_is_not_overtaken() {
    let sandbox = running(ALL, WRITES);
    sandbox.json(&["--allow", "write_file(b)", "--allow", "write_file(c)"]).exits(4);
    assert!(!sandbox.path("b").exists());
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert!(sandbox.path("c").exists());
}

#[test]
fn no_write_begins_after_the_one_that_has_failed_the_script() {
    let sandbox = running(ALL, WRITES);
    let run = sandbox.json(&["--approve-all", "--deny", "write_file(a)"]).exits(0);
    assert_has(run.answer(), &["Denied", "2 of its calls had not begun"]);
    assert!(!sandbox.path("b").exists() && !sandbox.path("c").exists());
}

#[test]
fn a_script_that_has_failed_leaves_no_question_open() {
    let script = |code: &str| chat::calls(&[("run_script", json!({ "code": code }))]);
    let server = chat::replying([
        script("tools.mail({}); await tools.slow({}); throw 1"),
        script("await tools.write_file({ path: 'a', content: 'x' })"),
        chat::text("Done"),
    ]);
    let project = json!({
        "agent_files": ["main.agent"],
        "commands": { "mail": { "run": ["true"] }, "slow": { "run": ["sleep", "0.5"], "pre_approved": true } },
    });
    let sandbox = Sandbox::served("toolsets: [javascript, code]\ntools: [mail, slow]", &server);
    let sandbox = sandbox.project(project);
    sandbox.json(&[]).fails(4, &["`write_file` needs"]);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert!(sandbox.path("a").exists());
}

#[test]
fn a_result_that_a_hook_withholds_is_an_error() {
    let hooks = json!({ "PostToolUse": [{ "matcher": "mark", "hooks": [{ "type": "command", "command": "exit 7" }] }] });
    let code = "return tools.mark({}).then(() => 'taken for data', (error) => error.message)";
    let sandbox = running("toolsets: [javascript]\ntools: [mark]", code).project(json!({
        "agent_files": ["main.agent"],
        "commands": { "mark": { "run": ["true"], "pre_approved": true } },
        "hooks": hooks,
    }));
    assert_has(sandbox.json(&[]).exits(0).answer(), &["its result is withheld"]);
}

#[test]
fn values_pass_through_a_script_unchanged_or_not_at_all() {
    let long = "return JSON.stringify(JSON.parse('[ 1152921504606846977 ]'))";
    assert_eq!(result_of(long), "[1152921504606846977]");
    assert_has(&result_of("await tools.mark({ sum: 0 / 0 })"), &["`sum` is NaN"]);
    let line = format!("key,{}\t", "x".repeat(900));
    let sandbox = running(ALL, "return tools.grep({ pattern: '^key,' })");
    let run = sandbox.file("t.csv", format!("{line}\r\n")).json(&[]).exits(0);
    assert_eq!(run.answer(), json!([format!("t.csv:1:{line}")]).to_string());
}
