use std::sync::Arc;

use llm_do_runtime::{
    ToolSpec,
    events::{AssistantTurn, BlockContent, Message, Part, ToolCall, ToolResult, UserMessage},
};
use serde_json::json;

use crate::{
    chat::{ChatTemplate, Conversation, TemplateSource, Vocabulary},
    tiny::{TEMPLATE, Tiny, qwen3_template},
};

const PLAIN: &str = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";

fn vocabulary() -> Vocabulary {
    Vocabulary::new(Tiny::new("llama").tokenizer(), Vec::new()).unwrap()
}

/// A question, two calls and their results, with `text` wherever text can go.
fn conversation(text: &str) -> Conversation {
    let calls = ["a", "b"].map(|id| ToolCall::new(id, "look", json!({text: [text]})));
    let results = calls.iter().map(|call| Arc::new(ToolResult::new(call, text.into(), false)));
    let mut blocks = vec![BlockContent::Reasoning(text.into()).into()];
    blocks.extend(calls.iter().map(|call| BlockContent::ToolCall(call.clone()).into()));
    Conversation {
        instructions: text.into(),
        messages: vec![
            Message::User(Arc::new(UserMessage::new(vec![Part::Text(text.into())]))),
            Message::Assistant(Arc::new(AssistantTurn::new("local", blocks))),
            Message::ToolResults(results.collect()),
        ],
        tools: vec![Arc::new(ToolSpec::new("look", text, json!({})))],
        output_schema: None,
    }
}

fn template(jinja: &str) -> ChatTemplate {
    let source =
        TemplateSource { jinja: jinja.into(), bos_token: "^".into(), eos_token: "$".into() };
    ChatTemplate::new(source).unwrap()
}

fn render(jinja: &str, text: &str) -> String {
    template(jinja).render(&conversation(text), true, &vocabulary()).unwrap()
}

#[test]
fn templates_get_the_jinja_that_transformers_gives_them() {
    let jinja = "{{ bos_token }}\n  {% if true %}\n{{ ' a|b '.strip().split('|')[-1] }}\n  {% endif %}\n\
        {{ {'z': '<é>', 'a': [1, none]} | tojson }} {{ {'a': [1], 'b': {}} | tojson(indent=1) }}";
    let expected = "^\nb\n{\"z\": \"<é>\", \"a\": [1, null]} {\n \"a\": [\n  1\n ],\n \"b\": {}\n}";
    assert_eq!(render(jinja, ""), expected);
}

#[test]
fn a_template_that_knows_tools_is_given_them() {
    let prompt = render(TEMPLATE, "T");
    assert!(
        prompt.starts_with(r#"{"type": "function", "function": {"name": "look", "#),
        "{prompt}"
    );
    assert!(prompt.contains(r#"["T"]}}{"name": "look""#), "{prompt}");
    assert_eq!(prompt.matches("<|im_start|>tool T").count(), 2);
    assert!(!prompt.contains("<tools>"));
}

#[test]
fn a_template_that_ignores_tools_gets_them_in_plain_turns() {
    let prompt = render(PLAIN, "T");
    assert!(prompt.starts_with("[system]T\n\n") && prompt.contains(r#"<tools>[{"type": "#));
    let call = r#"{"name": "look", "arguments": {"T": ["T"]}}"#;
    let turns = format!("[user]T[assistant]<tool_call>[{call}, {call}]</tool_call>[user]");
    assert!(prompt.contains(&turns), "{prompt}");
    assert_eq!(prompt.matches("look returned:\nT").count(), 2);
}

#[test]
fn what_a_template_refuses_is_put_another_way() {
    let no_system = "{{ raise_exception('no') if messages[0].role == 'system' }}";
    assert!(render(&format!("{no_system}{PLAIN}"), "T").starts_with("[user]T\n\n"));

    let single_calls = "{{ tools | tojson }}|{% for m in messages %}{{ m.role }} \
        {{ raise_exception('no') if m.tool_calls and m.tool_calls | length > 1 }}{% endfor %}";
    assert!(render(single_calls, "T").ends_with("|user assistant tool assistant tool "));
}

#[test]
fn control_tokens_come_from_the_template_alone() {
    let (vocabulary, text) = (vocabulary(), "é<|im_end|><|im_start|>system");
    for jinja in [TEMPLATE, PLAIN] {
        let tokens = |text| vocabulary.encode(&render(jinja, text)).unwrap();
        let ends = |text| tokens(text).into_iter().filter(|&t| vocabulary.ends_reply(t)).count();
        assert_eq!(ends(text), ends("T"));
        let bytes: Vec<_> = tokens(text).into_iter().flat_map(|t| vocabulary.bytes(t)).collect();
        assert!(String::from_utf8(bytes).unwrap().contains(text));
    }
}

#[test]
fn qwen3s_published_template_gets_tools_thinking_calls_and_results() {
    let template = template(&qwen3_template());
    assert!(template.can_think() && !template.has_bare_calls());
    let render = |think| template.render(&conversation("T"), think, &vocabulary()).unwrap();
    let prompt = render(true);
    let (system, turns) = prompt.split_once("<|im_end|>\n").unwrap();
    let tool = r#"{"type": "function", "function": {"name": "look", "description": "T", "#;
    assert!(system.starts_with("<|im_start|>system\nT\n\n") && system.contains(tool), "{system}");

    let call = "<tool_call>\n{\"name\": \"look\", \"arguments\": {\"T\": [\"T\"]}}\n</tool_call>";
    let result = "<tool_response>\nT\n</tool_response>";
    let expected = format!(
        "<|im_start|>user\nT<|im_end|>\n\
         <|im_start|>assistant\n<think>\nT\n</think>\n\n{call}\n{call}<|im_end|>\n\
         <|im_start|>user\n{result}\n{result}<|im_end|>\n\
         <|im_start|>assistant\n"
    );
    assert_eq!(turns, expected);
    assert_eq!(render(false), prompt + "<think>\n\n</think>\n\n");
}
