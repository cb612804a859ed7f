//! What a workflow's globals do.

use llm_do_tests::{
    chat,
    flows::{echoes, workflow},
    sandbox::Sandbox,
    server::Response,
};
use serde_json::json;

fn flow(body: &str) -> Sandbox {
    Sandbox::default().script(echoes()).with_flow(body)
}

fn answer_of(body: &str) -> String {
    flow(body).flow(&[]).exits(0).answer().into()
}

#[test]
fn args_are_the_prompt_or_any_json_or_undefined() {
    let sandbox = flow("return [typeof args, args]");
    let cases: [(&[&str], _); 4] = [
        (&[], r#"["undefined",null]"#),
        (&["Hello"], r#"["string","Hello"]"#),
        (&["--input-json", r#"{"a": 1}"#], r#"["object",{"a":1}]"#),
        (&["--input-json", "[1, 2]"], r#"["object",[1,2]]"#),
    ];
    for (arguments, answer) in cases {
        assert_eq!(sandbox.flow(arguments).exits(0).answer(), answer);
    }
}

#[test]
fn a_pipeline_passes_each_item_on_and_stops_it_at_null() {
    let body = "return pipeline(['a', 'b', 'c'],
        (item) => item === 'b' ? null : agent(item),
        (previous, item, index) => { if (item === 'c') throw new Error('no c'); return [previous, item, index] })";
    let run = flow(body).flow(&[]).exits(0);
    assert_eq!(run.answer(), r#"[["re: a","a",0],null,null]"#);
    assert_eq!(
        run.each("warning", "message"),
        json!(["item 3 of pipeline() is null, since it failed: Error: no c"])
    );
}

#[test]
fn parallel_keeps_the_order_and_takes_only_functions() {
    let body = "return parallel([() => agent('a'), () => { throw 1 }, () => 3])";
    assert_eq!(answer_of(body), r#"["re: a",null,3]"#);
    flow("await parallel([agent('a')])")
        .flow(&[])
        .fails(1, &["takes functions", "line 2 of flow.js"]);
}

#[test]
fn an_agent_gives_null_when_its_provider_fails_and_throws_when_its_answer_does_not_fit() {
    let body = "const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }
        const tried = (...call) => agent(...call).catch((error) => error.message.slice(0, 34))
        return [await agent('fine', { schema }), await agent('down'), await tried('wrong', { schema }), await tried('x', { agentType: 'nobody' })]";
    let replies = json!([{ "input": "fine", "text": r#"{"n": 1}"# }, { "input": "down", "error": "Overloaded" }, { "text": "prose" }]);
    let run = flow(body).script(replies).flow(&[]).exits(0);
    assert_eq!(
        run.answer(),
        r#"[{"n":1},null,"the agent `general-purpose` failed","there is no agent named `nobody`; "]"#
    );
    assert!(run.each("warning", "message").to_string().contains("the workflow gets null"));
}

#[test]
fn a_wrong_key_fails_the_workflow_and_a_resume_goes_on() {
    let server = chat::replying([Response::error(401, "Wrong key"), chat::text("Found")]);
    let sandbox = Sandbox::served("", &server).with_flow("return parallel([() => agent('a')])");
    let failed = sandbox.flow(&[]).fails(1, &["Wrong key"]);
    assert_eq!(sandbox.resume(failed.id(), &[]).exits(0).answer(), r#"["Found"]"#);
}

#[test]
fn isolation_is_an_error_that_no_catch_hides() {
    let run = flow("await parallel([() => agent('a', { isolation: 'worktree' })])").flow(&[]);
    assert_eq!(run.fails(1, &["`isolation: 'worktree'` is not supported"]).results().len(), 1);
}

#[test]
fn the_options_choose_the_model_and_its_effort() {
    let server = chat::replying([chat::text("Done")]);
    let body = "for (const model of [undefined, 'openai-chat:other', 'quick', 'haiku', 'haiku']) await agent('a', { model, effort: 'low', unknown: 1 })";
    let sandbox = Sandbox::served("", &server).with_flow(body);
    let sandbox = sandbox.file(
        "../home/.config/llm-do/config.json",
        r#"{"aliases": {"quick": "openai-chat:small"}}"#,
    );
    let models = |from: usize| -> Vec<_> {
        server.requests()[from..].iter().map(|it| it.body["model"].clone()).collect()
    };

    let run = sandbox.flow(&[]).exits(0);
    assert_eq!(models(0), ["mock", "other", "small", "mock", "mock"]);
    assert_eq!(server.requests()[0].body["reasoning_effort"], "low");
    assert_eq!(run.each("warning", "message").to_string().matches("the model `haiku`").count(), 1);
    sandbox.flow(&["-m", "openai-chat:forced"]).exits(0);
    assert_eq!(models(5), ["forced"; 5]);
}

#[test]
fn a_workflow_cannot_make_llm_do_read_a_file_as_a_model() {
    flow("await agent('a', { model: 'script:../script.json' })")
        .flow(&[])
        .fails(1, &["cannot use the model"]);
}

#[test]
fn the_budget_counts_down_and_then_stops_the_run() {
    let replies = json!([{ "text": "x", "usage": { "input_tokens": 30, "output_tokens": 10 } }]);
    let sandbox =
        flow("await agent('a'); return [budget.total, budget.spent(), String(budget.remaining())]")
            .script(replies.clone());
    assert_eq!(sandbox.flow(&[]).exits(0).answer(), r#"[null,40,"Infinity"]"#);
    assert_eq!(sandbox.flow(&["--max-tokens", "100"]).exits(0).answer(), r#"[100,40,"60"]"#);
    let endless = flow("for (;;) await parallel([() => agent('a')])").script(replies);
    endless.flow(&["--max-tokens", "100"]).fails(3, &["max_tokens"]);
}

#[test]
fn a_timer_fires_in_its_turn_and_one_that_is_left_holds_nothing_up() {
    let body = "const seen = []
        clearTimeout(setTimeout(() => seen.push('cleared'), 1))
        setTimeout(() => seen.push('never'), 3600000)
        await new Promise((done) => setTimeout(done, 20))
        return seen";
    assert_eq!(answer_of(body), "[]");
}

#[test]
fn urls_can_be_read_and_changed() {
    let body = "const url = new URL('../b?x=1&utm=2#top', 'https://WWW.Example.com/a/c')
        url.hash = ''; url.searchParams.delete('utm'); url.searchParams.set('y', 'a b')
        return [url, url.hostname, URL.canParse('no')]";
    assert_eq!(
        answer_of(body),
        r#"["https://www.example.com/b?x=1&y=a+b","www.example.com",false]"#
    );
}

#[test]
fn a_repositorys_workflow_runs_with_its_subagents_and_other_workflows() {
    let body = "return [await agent('a', { agentType: 'kit:checker' }), await agent('b', { agentType: 'Explore' }),
        await workflow('inner', [1]), await workflow({ scriptPath: '.claude/workflows/other.js' })]";
    let inner = "return { args, nested: await workflow('outer').catch((error) => error.message) }";
    let sandbox = Sandbox::default()
        .script(json!([{ "instructions": "You check.", "text": "checked" }, { "agent": "Explore", "text": "explored" }]))
        .file("project.json", r#"{"name": "another program's"}"#)
        .file(".claude/agents/checker.md", "---\nname: checker\n---\nYou check.")
        .file(".claude/agents/unused.md", "---\nname: unused\ntemperature: hot\n---\n")
        .file(".claude/workflows/outer.js", workflow("outer", body))
        .file(".claude/workflows/other.js", workflow("inner", inner))
        .file(".claude/workflows/outer.test.js", "import test from 'node:test'");
    let run = sandbox.shown(&["run", ".claude/workflows/outer.js"]).exits(0);
    let nested = "a workflow that another has called cannot call a third";
    let answer =
        json!(["checked", "explored", { "args": [1], "nested": nested }, { "nested": nested }]);
    assert_eq!(run.answer(), answer.to_string());
}

#[test]
fn check_finds_a_syntax_error_and_a_meta_that_is_not_literal() {
    let sandbox = flow("await tools.mark({})\nconst x = (;");
    sandbox.llm_do(&["check", "."]).exits(2).says("flow.js:3").says("SyntaxError");
    sandbox.write("flow.js", "export const meta = {\n  name: NAME,\n}");
    sandbox.llm_do(&["check", "flow.js"]).exits(2).says("flow.js:2:9");
    sandbox.write("flow.js", workflow("flow", "await tools.mark({}); await agent('a')"));
    assert_eq!(sandbox.llm_do(&["check", "."]).exits(0).stderr, "");
    assert_eq!(sandbox.read("effects"), None);
}
