//! Replies that are held to a schema. A model of random weights writes valid JSON only if it is held.

use std::sync::Arc;

use llm_do_local_model::LocalModel;
use llm_do_runtime::{
    Agent, FnTool, Outcome, Runtime, Tool,
    events::{AssistantTurn, RunSettings, StopReason},
    schema::Schema,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    run::{Run, agent, greedy, run, run_on, saved},
    tiny::Tiny,
};

type Chains = &'static [&'static [&'static str]];

const END: &str = "<|im_end|>";
/// It knows tools, calls in tags, and thinking.
const TAGGED: &str = "{{ tools | tojson }}{# <tool_call> <think> #}{{ messages[-1].content }}>";
const ROUNDS: usize = 12;

/// Hot enough that each run takes another way through the grammar.
fn erratic(model: &Arc<LocalModel>) -> Agent {
    let mut settings = greedy(600);
    settings.temperature = Some(20.0);
    agent(model).with_settings(settings)
}

async fn one_turn(agent: Agent) -> Run {
    let mut settings = RunSettings::default();
    settings.limits.max_turns = 1;
    run_on(&Runtime::builder(agent).settings(settings).build(), "Hi").await
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Colour {
    Red,
    Green,
}

fn paint() -> Arc<dyn Tool> {
    #[derive(Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Args {
        colour: Colour,
    }
    Arc::new(FnTool::new("paint", "Paints.", async |args: Args| Ok(args.colour as u8)))
}

/// No grammar can be made of its schema.
fn find() -> Arc<dyn Tool> {
    #[derive(Deserialize, schemars::JsonSchema)]
    struct Args {
        #[schemars(regex(pattern = "^(?!a)"))]
        word: String,
    }
    Arc::new(FnTool::new("find", "Finds.", async |args: Args| Ok(args.word)))
}

#[track_caller]
fn assert_paints(turn: &AssistantTurn) {
    let call = turn.tool_calls().next().unwrap_or_else(|| panic!("{turn:?}"));
    let valid = [json!({"colour": "red"}), json!({"colour": "green"})];
    assert!(call.name == "paint" && valid.contains(&call.args), "{turn:?}");
}

#[tokio::test]
async fn every_answer_is_valid_at_the_first_request() {
    let (_folder, model) = saved(Tiny { window: 4096, ..Tiny::new("llama") });
    let short = json!({"type": "string", "maxLength": 6});
    let closed = |properties: Value, required: Value| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let mut list = closed(json!({"next": {"$ref": "#/$defs/next"}}), json!(["next"]));
    list["$defs"] = json!({"next": {"anyOf": [{"type": "null"}, {"$ref": "#"}]}});
    for schema in [
        json!({"type": "string", "enum": ["card", "card_lost", "żółw", END, "a\"b", "<think>"]}),
        json!({"type": "integer", "minimum": 1, "maximum": 500}),
        json!({"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 3}),
        json!({"type": "string", "pattern": "^[a-c]{2}-[0-9]$", "format": "unheard-of"}),
        json!({"oneOf": [short, {"type": "null"}]}),
        closed(json!({"a": short, "b": {"enum": [1, 12]}, "c": short}), json!(["b"])),
        list,
    ] {
        let mut answers = Vec::new();
        for _ in 0..4 * ROUNDS {
            let run = run(erratic(&model).with_output_schema(schema.clone()), "Hi").await;
            let answer: Value = serde_json::from_str(&run.text()).unwrap();
            assert_eq!(Schema::new(schema.clone()).check(&answer), Ok(()), "{answer}");
            assert_eq!(run.replies().len(), 1, "{run:?}");
            answers.push(answer);
        }
        assert!(answers.iter().any(|answer| *answer != answers[0]), "no choice in {schema}");
    }
}

#[tokio::test]
async fn the_model_chooses_among_what_the_schema_leaves() {
    let (_folder, model) = saved(Tiny::reciting(&[&[">", "Hello", END], &["\"", "m"]]));
    let schema = json!({"enum": ["apple", "melon", "pear"]});
    let run = run(agent(&model).with_output_schema(schema), "Hi").await;
    assert_eq!(run.outcome, Outcome::Completed("\"melon\"".into()));
    assert_eq!(run.streamed().0, "\"melon\"");
}

#[tokio::test]
async fn forced_tokens_that_end_a_reply_are_never_read() {
    let (_folder, model) = saved(Tiny::new("llama"));
    let ask = async || run(agent(&model).with_output_schema(json!({"const": "same"})), "Hi").await;
    assert_eq!(ask().await.text(), "\"same\"");
    assert_eq!(ask().await.last_reply().1.cached_tokens, 0);
}

#[tokio::test]
async fn thinking_is_free_and_the_answer_after_it_is_held() {
    let chain: Chains = &[&[">", "<think>", "Not JSON {", "</think>", "\n\n", "Nor this", END]];
    let (_folder, model) = saved(Tiny { template: Some(TAGGED), ..Tiny::reciting(chain) });
    let run = run(agent(&model).with_output_schema(json!({"const": [1, 2]})), "Hi").await;
    assert_eq!(run.streamed(), ("[1, 2]".into(), "Not JSON {".into()));
    assert_eq!(run.replies().len(), 1);
}

#[tokio::test]
async fn a_call_is_held_to_a_tool_and_its_schema_and_the_text_before_it_is_not() {
    let in_tags: Chains = &[&[">", "Well: ", "<tool_call>", "{", "x"], &["</tool_call>", END]];
    let across_tokens: Chains = &[&[">", "Well: <tool", "_call>[{", "x"]];
    for chains in [in_tags, across_tokens] {
        let (_folder, model) = saved(Tiny { template: Some(TAGGED), ..Tiny::reciting(chains) });
        let run = one_turn(agent(&model).with_settings(greedy(200)).with_tool(paint())).await;
        assert_eq!(run.streamed().0.get(..5), Some("Well:"));
        assert_paints(run.replies()[0].0);
    }
}

#[tokio::test]
async fn a_call_without_tags_is_held_once_it_is_known_to_be_one() {
    let (_folder, model) =
        saved(Tiny::reciting(&[&[">", r#"{"name": "paint", "parameters":"#, "x"], &["}", END]]));
    let run = one_turn(agent(&model).with_settings(greedy(200)).with_tool(paint())).await;
    assert_paints(run.replies()[0].0);
}

#[tokio::test]
async fn a_tool_whose_schema_cannot_be_compiled_costs_no_other_its_own() {
    let chains: Chains = &[&[">", "<tool_call>", "{", "x"], &["\"", "p"], &["</tool_call>", END]];
    let (_folder, model) = saved(Tiny { template: Some(TAGGED), ..Tiny::reciting(chains) });
    let agent = agent(&model).with_settings(greedy(200)).with_tool(find()).with_tool(paint());
    assert_paints(one_turn(agent).await.replies()[0].0);
}

#[tokio::test]
async fn with_tools_and_a_schema_the_model_may_call_or_answer() {
    let schema = json!({"type": "object", "properties": {"name": {"const": "<tool_call>"}}, "required": ["name"], "additionalProperties": false});
    for template in ["{{ tools | tojson }}{# <tool_call> #}>", "{{ tools | tojson }}>"] {
        let (_folder, model) = saved(Tiny { template: Some(template), ..Tiny::new("llama") });
        let (mut calls, mut answers) = (0, 0);
        for _ in 0..8 * ROUNDS {
            let run =
                one_turn(erratic(&model).with_tool(paint()).with_output_schema(schema.clone()))
                    .await;
            let turn = run.replies()[0].0;
            if turn.tool_calls().next().is_some() {
                assert_paints(turn);
                calls += 1;
            } else {
                assert_eq!(turn.text(), r#"{"name": "<tool_call>"}"#);
                answers += 1;
            }
        }
        assert!(calls > 0 && answers > 0, "{calls} calls and {answers} answers");
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_compiled_is_checked_afterwards_with_one_warning() {
    let schema = json!({"type": "string", "pattern": "^(?!a)"});
    let (_folder, model) = saved(Tiny::reciting(&[&[">", "\"b\"", END]]));
    let valid = run(agent(&model).with_output_schema(schema.clone()), "Hi").await;
    assert_eq!(valid.outcome, Outcome::Completed("\"b\"".into()));
    assert!(valid.warns_of("look-ahead") && valid.warns_of("only checked afterwards"), "{valid:?}");
    let again = run(agent(&model).with_output_schema(schema.clone()), "Hi").await;
    assert!(!again.warns_of("only checked afterwards"));

    let (_folder, model) = saved(Tiny::reciting(&[&[">", "\"a\"", END]]));
    run(agent(&model).with_output_schema(schema), "Hi").await.assert_fails_with("does not suit");
}

#[tokio::test]
async fn a_schema_that_no_short_answer_suits_ends_at_the_output_limit() {
    let (_folder, model) = saved(Tiny { window: 4096, ..Tiny::new("llama") });
    for schema in [
        json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}),
        json!({"type": "string", "pattern": "^a{100000000}$"}),
        json!({"type": "array", "minItems": 1_000_000_000}),
        json!({"type": "string", "minLength": 1_000_000_000}),
        json!({"enum": []}),
        json!(false),
    ] {
        let run = run(agent(&model).with_output_schema(schema.clone()), "Hi").await;
        let (turn, usage) = run.last_reply();
        assert_eq!((turn.stop, usage.output_tokens), (StopReason::Length, 24), "{schema}");
        run.assert_fails_with("does not suit");
    }
}
