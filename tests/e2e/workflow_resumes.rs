//! A workflow that is stopped takes the same path again, and one that is changed pays only for that.

use llm_do_tests::{
    chat,
    flows::{echoes, workflow},
    journal::agent_events,
    sandbox::Sandbox,
    server::Server,
};
use serde_json::{Value, json};

/// 100 agents. What the second stage asks and marks depends on the order in which the first ends.
const HUNDRED: &str = "const order = []
const ask = (prompt) => agent(prompt, { agentType: 'worker' })
await pipeline([...Array(50).keys()],
  (item) => ask(`read ${item}`),
  async (answer, item) => {
    const place = order.push(item)
    await ask(`${answer} came as ${place}`)
    if (place % 10 === 0) await tools.mark({ item, place }).catch((error) => log(error.name))
  })
return order";

/// A model that echoes, after a delay that differs from prompt to prompt.
fn uneven_model(seed: u64) -> Server {
    let random = std::sync::Mutex::new(fastrand::Rng::with_seed(seed));
    chat::server(move |request| {
        let prompt = request.body["messages"][1]["content"].as_str().unwrap();
        chat::text(&format!("re:{}", prompt.replace(' ', "_")))
            .after_ms(random.lock().unwrap().u64(..60))
    })
}

fn order_in(answer: &str) -> Vec<u64> {
    serde_json::from_str(answer).unwrap()
}

/// The calls that `journal` has opened with this tool, or ended.
fn arguments_of(journal: &str, tool: &str) -> Vec<Value> {
    let started =
        agent_events(journal, "step_started").into_iter().map(|step| step["call"].clone());
    started.filter(|call| call["name"] == tool).map(|call| call["args"].clone()).collect()
}

/// Resumes from every `parts`th record, beginning with the `part`th.
fn cut_everywhere(part: usize, parts: usize) {
    let server = uneven_model(7);
    let sandbox = Sandbox::served("", &server).with_flow(HUNDRED);
    let whole = sandbox.flow(&[]).exits(0);
    assert!(!order_in(whole.answer()).is_sorted());
    let journal = sandbox.journal(whole.id());
    assert_eq!((server.requests().len(), sandbox.effects().len()), (100, 5));
    let count = |journal: &str, name: &str| journal.matches(&format!("{{\"{name}\":{{")).count();
    let marks = |journal: &str| {
        journal.matches(r#""tool":"mark","kind":"function","read_only":false"#).count()
    };
    assert_eq!((count(&journal, "model_replied"), marks(&journal)), (100, 5));

    // The replies now come at once, so in another order than before.
    sandbox.write("../replies.json", json!({ "replies": echoes() }).to_string());
    let ends = journal.match_indices('\n').map(|(at, _)| at + 1).skip(1);
    for cut in ends.skip(part).step_by(parts).map(|end| &journal[..end]) {
        if cut.contains("run_finished") {
            break;
        }
        let last = cut.lines().last().unwrap();
        sandbox.restore_journal(whole.id(), cut);
        sandbox.write("effects", "");
        let flags = ["resume", whole.id(), "-m", "script:../replies.json", "--quiet"];
        let resumed = sandbox.llm_do(&flags).exits(0);
        let files =
            std::fs::read_dir(sandbox.path("../home/runs")).unwrap().map(|it| it.unwrap().path());
        let mut files = files.filter(|it| it.extension().is_some_and(|ending| ending == "jsonl"));
        let sequel = files.find(|it| *it != sandbox.journal_path(whole.id())).unwrap();
        let sequel = std::fs::read_to_string(sequel).unwrap();

        assert_eq!(count(cut, "model_replied") + count(&sequel, "model_replied"), 100, "{last}");
        assert_eq!(marks(cut) + sandbox.effects().len(), 5, "{last}");
        let order = order_in(&resumed.stdout);
        for asked in arguments_of(cut, "worker") {
            let Some((answer, place)) = asked["input"].as_str().unwrap().split_once(" came as ")
            else {
                continue;
            };
            assert_eq!(
                answer,
                format!("re:read_{}", order[place.parse::<usize>().unwrap() - 1]),
                "{last}"
            );
        }
    }
}

#[test]
fn a_hundred_agents_are_cut_at_every_odd_record_and_nothing_is_repeated() {
    cut_everywhere(0, 2);
}

#[test]
fn a_hundred_agents_are_cut_at_every_even_record_and_nothing_is_repeated() {
    cut_everywhere(1, 2);
}

#[test]
fn after_an_edit_to_one_prompt_a_rerun_asks_only_that_agent_and_the_one_that_depends_on_it() {
    let server = uneven_model(11);
    let sandbox = Sandbox::served("", &server).with_flow(HUNDRED);
    let first = sandbox.flow(&[]).exits(0);
    let unchanged = sandbox.rerun(first.id(), &[]).exits(0);
    assert_eq!((unchanged.answer(), server.requests().len()), (first.answer(), 100));

    let edited = HUNDRED.replace("`read ${item}`", "item === 17 ? 'skim 17' : `read ${item}`");
    sandbox.write("flow.js", workflow("flow", &edited));
    let rerun = sandbox.rerun(unchanged.id(), &[]).exits(0);
    let asked: Vec<_> = server.requests()[100..]
        .iter()
        .map(|it| it.body["messages"][1]["content"].clone())
        .collect();
    let place = order_in(first.answer()).iter().position(|&item| item == 17).unwrap() + 1;
    assert_eq!(asked, ["skim 17".to_owned(), format!("re:skim_17 came as {place}")]);
    assert_eq!((rerun.answer(), sandbox.effects().len()), (first.answer(), 5));
}

fn flow(body: &str) -> Sandbox {
    Sandbox::default().script(echoes()).with_flow(body)
}

#[test]
fn all_that_needs_no_answer_is_done_before_the_run_waits() {
    let body = "return pipeline([1, 2, 3, 4], (n) => agent(`${n}`),
        async (_, n) => { if (n % 2) await approve(`Mark ${n}?`); return tools.mark({ n }) })";
    let sandbox = flow(body);
    let waiting = sandbox.flow(&[]).exits(4);
    assert_eq!(sandbox.effects(), [r#"{"n":2}"#, r#"{"n":4}"#]);
    let calls = sandbox.stored_runs()[0]["waiting_for"].clone();
    let of = |reason: &str| {
        calls.as_array().unwrap().iter().find(|call| call["args"]["reason"] == reason).unwrap()
    };
    assert_eq!(calls.as_array().unwrap().len(), 2);

    sandbox
        .llm_do(&["runs", "approve", waiting.id(), of("Mark 3?")["id"].as_str().unwrap()])
        .exits(4);
    assert_eq!(sandbox.effects().len(), 3);
    let done = sandbox.llm_do(&["runs", "deny", "last"]).exits(0);
    assert_eq!(
        (done.stdout.trim(), sandbox.effects().len()),
        (r#"[null,"sent","sent","sent"]"#, 3)
    );
}

#[test]
fn a_rule_for_every_tool_does_not_answer_for_a_person() {
    flow("await approve('Go on?')").flow(&["--allow", "*"]).exits(4);
}

#[test]
fn a_call_that_was_cut_off_throws_that_its_outcome_is_unknown() {
    let sandbox = flow("return tools.mark({}).catch((error) => error.name)");
    let whole = sandbox.flow(&[]).exits(0);
    let journal = sandbox.journal(whole.id());
    let executing = journal.find(r#""read_only":false"#).unwrap();
    sandbox.restore_journal(
        whole.id(),
        &journal[..=executing + journal[executing..].find('\n').unwrap()],
    );
    assert_eq!(sandbox.resume(whole.id(), &[]).exits(0).answer(), "UnknownOutcome");
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn a_resume_after_a_mistake_is_mended_keeps_all_that_was_done() {
    let body = "await tools.mark({ n: 1 }); const a = await agent('a'); const b = await tools.read_file({ path: 'b' })";
    let sandbox = flow(&format!("{body}; return a.nothing.at.all"));
    sandbox.flow(&[]).fails(1, &["`b`"]);
    sandbox.write("b", "text");
    sandbox.resume("last", &[]).fails(1, &["TypeError", "line 2"]);
    sandbox.write("flow.js", workflow("flow", &format!("{body}; return a + b.content")));
    let resumed = sandbox.resume("last", &[]).exits(0);
    assert_eq!(
        (resumed.answer(), resumed.results().len(), sandbox.effects().len()),
        ("re: atext", 1, 1)
    );
}

#[test]
fn a_call_with_effects_that_the_workflow_failed_at_is_made_again_only_if_the_user_says_so() {
    let body = "await tools.mark({}); await tools.mail({}); return approve('Go on?')";
    let sandbox = flow(body);
    let manifest = sandbox.read("project.json").unwrap();
    sandbox.write("project.json", manifest.replacen("cat >> effects", "exit 1", 1));
    sandbox.flow(&["--allow", "mail"]).exits(1);
    sandbox.write("project.json", manifest);
    sandbox.llm_do(&["resume", "last"]).exits(1).says("pass --repeat-effects");
    sandbox
        .llm_do(&["resume", "last", "--repeat-effects"])
        .exits(4)
        .says("asks for an approval: \"Go on?\"");
    assert_eq!(sandbox.llm_do(&["runs", "approve", "last"]).exits(0).stdout, "true\n");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn an_edit_that_changes_a_call_with_effects_makes_the_resume_ask() {
    let sandbox = flow("await tools.mark({ text: 'Hello' }); throw new Error('stop')");
    sandbox.flow(&[]).exits(1);
    sandbox.write("flow.js", workflow("flow", "await tools.mark({ text: 'Hello!' })"));
    sandbox.resume("last", &["--approve-all"]).fails(4, &["with other arguments before"]);
    sandbox.resume("last", &[]).exits(4);
    assert_eq!(sandbox.effects().len(), 1);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert_eq!(sandbox.effects().len(), 2);
}

/// `worker` has `mark`, and calls it once whatever it is asked.
fn with_marking_worker(body: &str) -> Sandbox {
    let replies = json!([
        { "turn": 1, "calls": [{ "tool": "mark", "args": { "n": 1 } }] },
        { "text": "marked" },
    ]);
    Sandbox::scripted("", replies).with_flow(body).agent("worker", "tools: [mark]")
}

#[test]
fn an_effect_under_an_edited_agent_call_or_in_another_workflow_is_not_repeated_unasked() {
    let edits = [
        "await agent('second', { agentType: 'worker' })",
        "await workflow({ scriptPath: 'child.js' })",
        "await tools.mark({ n: 1 })",
    ];
    for edited in edits {
        let sandbox = with_marking_worker("await agent('first', { agentType: 'worker' }); nope()")
            .file("child.js", workflow("child", "await tools.mark({ n: 1 })"));
        let project = std::fs::read_to_string(sandbox.path("project.json")).unwrap();
        sandbox
            .write("project.json", project.replacen('{', r#"{"workflow_files": ["child.js"],"#, 1));
        sandbox.flow(&[]).exits(1);
        sandbox.write("flow.js", workflow("flow", edited));
        // The doubt outlasts a resume that could not ask.
        for _ in 0..2 {
            sandbox.llm_do(&["resume", "last"]).exits(4).says("may repeat that call");
        }
        assert_eq!(sandbox.effects().len(), 1, "{edited}");
        sandbox.llm_do(&["runs", "approve", "last"]).exits(0).says("that effect stands");
        assert_eq!(sandbox.effects().len(), 2, "{edited}");
    }
}

/// The workflow `body`, whose only tool `mark` runs `line`.
fn marking_with(line: &str, body: &str) -> Sandbox {
    Sandbox::scripted("", echoes()).with_flow(body).project(json!({
        "entry": { "workflow": "flow.js" },
        "agent_files": ["worker.agent"],
        "commands": { "mark": { "run": ["sh", "-c", line], "pre_approved": true } },
    }))
}

#[test]
fn all_the_calls_that_a_workflow_failed_at_can_be_tried_again() {
    let body = "return Promise.all([1, 2, 3].map((n) => tools.mark({ n })))";
    let sandbox = marking_with("sleep 0.3; test -e up && cat >> effects", body);
    sandbox.flow(&[]).exits(1);
    sandbox.write("up", "");
    sandbox.llm_do(&["resume", "last"]).exits(1).says("--repeat-effects");
    sandbox.llm_do(&["resume", "last", "--repeat-effects"]).exits(0);
    assert_eq!(sandbox.effects().len(), 3);
}

#[test]
fn a_budget_lets_a_side_effect_finish() {
    let body = "const slow = tools.mark({})
        await new Promise((go) => setTimeout(go, 500))
        for (const n of [1, 2, 3]) await agent(`ask ${n}`, { agentType: 'worker' })
        return slow";
    let server = chat::server(|_| chat::text("Yes"));
    let project = json!({
        "entry": { "workflow": "flow.js" },
        "agent_files": ["worker.agent"],
        "commands": {
            "mark": { "run": ["sh", "-c", "sleep 2; cat >> effects; printf sent"], "pre_approved": true },
        },
    });
    let sandbox = Sandbox::served("", &server).with_flow(body).project(project);
    sandbox.flow(&["--max-tokens", "1"]).exits(3);
    let resumed = sandbox.llm_do(&["resume", "last", "--max-tokens", "1000000"]).exits(0);
    assert_eq!((resumed.stdout.trim(), sandbox.effects().len()), ("sent", 1));
}

#[test]
fn an_id_from_a_list_of_waiting_calls_never_comes_to_mean_another_call() {
    let body = "await parallel([1, 2, 3, 4].map((n) => async () => {
        await approve(`Mark ${n}?`); await tools.mark({ n }) }))";
    let sandbox = Sandbox::scripted("", echoes()).with_flow(body);
    sandbox.flow(&[]).exits(4);
    let approve = |step| sandbox.llm_do(&["runs", "approve", "last", step]);
    approve("s2").exits(4);
    approve("s3").exits(4);
    approve("s4").exits(2).says("was another waiting call").says("Mark 3?");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_tool_that_is_not_found_fails_in_the_same_turn_on_a_resume() {
    let body = "const seen = []
        await Promise.all([tools.nope().catch(() => seen.push('a')), tools.mark({}).then(() => seen.push('b'))])
        await tools.mark({ seen }); await approve('Go on'); return seen";
    let sandbox = Sandbox::scripted("", echoes()).with_flow(body);
    sandbox.flow(&[]).fails(4, &["asks for an approval"]);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0);
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_resume_after_an_undo_says_that_the_code_does_not_know_of_it() {
    let body = "await tools.write_file({ path: 'r.md', content: 'x' }); await approve('Go on?')";
    let sandbox = Sandbox::scripted("", echoes()).with_flow(body);
    sandbox.flow(&["--allow", "write_file"]).exits(4);
    sandbox.llm_do(&["runs", "undo", "last"]).exits(0);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0).says("have been undone");
}
