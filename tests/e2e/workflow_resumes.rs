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
