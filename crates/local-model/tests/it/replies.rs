//! What a loaded model writes.

use std::sync::Arc;

use llm_do_runtime::{
    Agent, FnTool, Model, Outcome, RunRequest, Tool,
    events::{AgentEvent, Attachment, ModelSettings, ReasoningEffort, RunError, StopReason},
};

use crate::{
    run::{agent, cancel_when, greedy, model, run, saved},
    tiny::Tiny,
};

const END: &str = "<|im_end|>";
const ENDLESS: &[&[&str]] = &[&[">", "la", "di", "la"]];

fn double() -> Arc<dyn Tool> {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Args {
        number: i64,
    }
    Arc::new(FnTool::new("double", "Doubles a number.", async |args: Args| Ok(args.number * 2)))
}

#[tokio::test]
async fn a_model_thinks_calls_a_tool_and_answers() {
    const CALL: &str = r#"{"name": "double", "arguments": {"number": 21}}"#;
    let (_folder, model) = saved(Tiny::reciting(&[
        &[">", "<think>", "\nHmm.\n", "</think>", "\n\n<tool", "_call>", CALL, "</tool_call>", END],
        &["=", "It is ", "42.", END],
    ]));
    let run = run(agent(&model).with_tool(double()), "Twice 21?").await;

    assert_eq!(run.outcome, Outcome::Completed("It is 42.".into()));
    assert_eq!(run.streamed(), ("It is 42.".into(), "Hmm.".into()));
    let got_42 =
        |e: &_| matches!(e, AgentEvent::StepFinished { result, .. } if result.content == 42);
    assert!(run.events.iter().any(got_42));
    let [(_, first), (_, second)] = run.replies()[..] else { panic!("{run:?}") };
    assert_eq!((first.cached_tokens, first.output_tokens, first.cost_usd), (0, 8, Some(0.0)));
    // All of the first prompt but the template's closing `>`.
    assert_eq!(second.cached_tokens, first.input_tokens - 1);
}

#[tokio::test]
async fn an_empty_list_of_calls_is_followed_by_an_answer_without_tools() {
    let (_folder, model) = saved(Tiny {
        template: Some("{{ '>' if '<tools>' in messages[0].content else '!' }}"),
        ..Tiny::reciting(&[&[">", "<tool_call>[]</tool_call>", END], &["!", "Hello", END]])
    });
    let run = run(agent(&model).with_tool(double()), "Hi").await;
    assert_eq!(run.outcome, Outcome::Completed("Hello".into()));
    assert_eq!(run.last_reply().1.output_tokens, 4);
}

#[tokio::test]
async fn no_reasoning_effort_turns_thinking_off() {
    let (_folder, model) = saved(Tiny::reciting(&[&[">", "Slow", END], &["!", "Quick", END]]));
    let mut settings = greedy(8);
    assert_eq!(run(agent(&model).with_settings(settings.clone()), "Hi").await.text(), "Slow");
    settings.reasoning_effort = Some(ReasoningEffort::None);
    assert_eq!(run(agent(&model).with_settings(settings), "Hi").await.text(), "Quick");
}

#[tokio::test]
async fn a_model_that_never_stops_is_cut_by_the_setting_the_default_or_the_window() {
    let (_folder, model) = saved(Tiny { window: 2200, ..Tiny::reciting(ENDLESS) });
    let cut = run(agent(&model).with_settings(greedy(3)), "Hi").await;
    assert_eq!((cut.text(), cut.last_reply().0.stop), ("ladila".into(), StopReason::Length));
    let by_default = run(agent(&model).with_settings(ModelSettings::default()), "Hi").await;
    assert_eq!(by_default.last_reply().1.output_tokens, 2048);
    let full = run(agent(&model).with_settings(greedy(9999)), "x".repeat(2100)).await;
    assert_eq!(full.last_reply().1.total_tokens(), 2200);
}

#[tokio::test]
async fn a_prompt_past_the_window_is_an_overflow() {
    let (_folder, model) = saved(Tiny::new("llama"));
    assert_eq!(model.context_window(), None);
    for length in [1024, 1 << 20] {
        let outcome = run(agent(&model), "x".repeat(length)).await.outcome;
        assert!(matches!(outcome, Outcome::Failed(RunError::ContextOverflow(_))), "{outcome:?}");
    }
    assert_eq!(model.context_window(), Some(1024));
}

#[tokio::test]
async fn llama_repeats_its_answer_unless_a_temperature_is_set() {
    let (_folder, model) = saved(Tiny::new("llama"));
    let twice = async |temperature| {
        let mut settings = greedy(40);
        settings.temperature = temperature;
        let agent = agent(&model).with_settings(settings);
        run(agent.clone(), "Hi").await.text() == run(agent, "Hi").await.text()
    };
    assert!(twice(None).await);
    assert!(!twice(Some(5.0)).await);
}

#[tokio::test]
async fn a_cached_prefix_gives_the_answer_of_a_fresh_model() {
    for architecture in ["llama", "qwen3"] {
        let (folder, shared) = saved(Tiny::new(architecture));
        let start = "All work and no play. ".repeat(8);
        // The second prompt is another conversation, which must not push the first one out.
        let prompts = [format!("{start}One?"), "Other".into(), format!("{start}Two?")];
        let mut cached = Vec::new();
        for prompt in prompts {
            let reused = run(agent(&shared), &*prompt).await;
            let fresh = run(agent(&model(folder.path(), ".")), &*prompt).await;
            assert_eq!(reused.text(), fresh.text());
            assert_eq!(reused.streamed().0, reused.text());
            cached.push(reused.last_reply().1.cached_tokens as usize);
        }
        let header = 1 + "user ".len();
        assert_eq!(cached, [0, header, header + start.len()]);
    }
}

#[tokio::test]
async fn concurrent_requests_each_get_their_own_answer() {
    let (folder, shared) = saved(Tiny::new("qwen3"));
    let prompts = ["one", "two", "three", "four"];
    let runs = prompts.map(|prompt| tokio::spawn(run(agent(&shared), prompt)));
    for (prompt, together) in prompts.into_iter().zip(runs) {
        let alone = run(agent(&model(folder.path(), ".")), prompt).await;
        assert_eq!(together.await.unwrap().text(), alone.text());
    }
}

#[tokio::test]
async fn requests_that_arrive_together_read_their_instructions_once() {
    let (_folder, model) = saved(Tiny { window: 4096, ..Tiny::new("llama") });
    let instructions = "Sort the message. ".repeat(80);
    let ask = |row| run(agent(&model).with_instructions(&*instructions), format!("Row {row}"));
    let mut reading_them = 0;
    for run in Vec::from_iter((0..12).map(|row| tokio::spawn(ask(row)))) {
        let cached = run.await.unwrap().last_reply().1.cached_tokens;
        reading_them += usize::from(cached < instructions.len() as u64);
    }
    assert_eq!(reading_them, 1);
}

#[tokio::test]
async fn a_reply_that_never_ends_holds_up_no_other() {
    let (_folder, model) = saved(Tiny { window: u32::MAX, ..Tiny::reciting(ENDLESS) });
    let endless = tokio::spawn(run(agent(&model).with_settings(greedy(u64::MAX)), "Hi"));
    for _ in 0..3 {
        assert_eq!(run(agent(&model).with_settings(greedy(2)), "Hi").await.text(), "ladi");
    }
    assert!(!endless.is_finished());
}

#[tokio::test]
async fn a_cancelled_reply_frees_the_model() {
    let (_folder, model) = saved(Tiny { window: u32::MAX, ..Tiny::reciting(ENDLESS) });
    let endless = Agent::new("main", model.clone()).with_settings(greedy(u64::MAX));
    // More than the model writes at once.
    for _ in 0..9 {
        cancel_when(endless.clone(), |event| matches!(event, AgentEvent::TextDelta { .. })).await;
    }
    assert_eq!(run(agent(&model).with_settings(greedy(2)), "Hi").await.text(), "ladi");
}

#[tokio::test]
async fn a_control_token_in_the_input_stays_text() {
    let (_folder, model) = saved(Tiny::new("llama"));
    let read = async |prompt: String| run(agent(&model), prompt).await.last_reply().1.input_tokens;
    assert_eq!(read(END.into()).await, read("x".repeat(END.len())).await);
}

#[tokio::test]
async fn a_picture_is_refused_by_name() {
    let (_folder, model) = saved(Tiny::new("llama"));
    let picture = Attachment::base64("cat.png", "image/png", "AAAA");
    let run = run(agent(&model), RunRequest::from("What is it?").with_attachment(picture)).await;
    run.assert_fails_with("reads only text, and `cat.png` is image/png");
}
