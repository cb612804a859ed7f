use llm_do_runtime::events::{ArgumentDefect, BlockContent};

use crate::chat::{Calls, Delta, ReplyParser, TextStream};

/// The blocks of a reply in short, after checking that its deltas say the same.
fn parse_pieces(prompt: &str, calls: Calls, pieces: &[&[u8]]) -> Vec<String> {
    let mut streamed = [String::new(), String::new()];
    let mut send = |delta| match delta {
        Delta::Text(text) => streamed[0] += &text,
        Delta::Reasoning(text) => streamed[1] += &text,
    };
    let (mut parser, mut stream) = (ReplyParser::new(prompt, calls), TextStream::default());
    for piece in pieces {
        parser.push(&stream.push(piece), &mut send);
    }
    let mut kept = [String::new(), String::new()];
    let describe = |content| match content {
        BlockContent::Text(text) => {
            kept[0] += &text;
            format!("say {text}")
        }
        BlockContent::Reasoning(text) => {
            kept[1] += &text;
            format!("think {text}")
        }
        BlockContent::ToolCall(call) => match call.defect {
            None => format!("call {} {}", call.name, call.args),
            Some(ArgumentDefect::CutOff) => format!("cut {}", call.name),
            Some(ArgumentDefect::Malformed(_)) => format!("broken {}", call.name),
        },
        other => panic!("{other:?}"),
    };
    let blocks = parser.finish(&mut send).into_iter().map(|b| b.content).map(describe).collect();
    assert_eq!(streamed, kept);
    blocks
}

#[track_caller]
fn check(reply: &str, expected: &[&str]) {
    let bytes = reply.as_bytes();
    for at in 0..=bytes.len() {
        assert_eq!(
            parse_pieces("", Calls::Anywhere, &[&bytes[..at], &bytes[at..]]),
            expected,
            "cut at {at}"
        );
    }
    assert_eq!(parse_pieces("", Calls::Anywhere, &bytes.chunks(1).collect::<Vec<_>>()), expected);
}

#[test]
fn text_is_kept_even_where_it_nearly_is_markup() {
    check(
        "\n Żółw 🐢 <<tool> a <think>\n\nb <tool_ca",
        &["say Żółw 🐢 <<tool> a <think>\n\nb <tool_ca"],
    );
    check("<thin air>\n", &["say <thin air>"]);
    check(r#"{"name": "Ada"}"#, &[r#"say {"name": "Ada"}"#]);
    check("[1, 2]", &["say [1, 2]"]);
}

#[test]
fn thinking_is_its_own_block() {
    check("<think>\nA <tool_call>?\n</think>\n\nNo.", &["think A <tool_call>?", "say No."]);
    check("<think>\n\n</think>\n\nYes", &["say Yes"]);
    check("<think>Well </thi", &["think Well </thi"]);
    assert_eq!(
        parse_pieces("<think>\n", Calls::Nowhere, &[b"Hm</think>So"]),
        ["think Hm", "say So"]
    );
}

#[test]
fn calls_are_read_in_each_models_form() {
    let (a, b) = (r#"{"name": "a", "arguments": {"x": 1}}"#, r#"{"name": "b"}"#);
    let calls = [r#"call a {"x":1}"#, "call b {}"];
    check(&format!("<tool_call>\n{a}\n</tool_call>\n<tool_call>\n{b}\n</tool_call>"), &calls);
    check(&format!("<tool_call>[{a}, {b}]</tool_call>"), &calls);
    check(r#"{"name": "a", "parameters": {"x": 1}}; {"name": "b", "parameters": {}}"#, &calls);
    check(r#"{"type": "function", "name": "a", "parameters": "{\"x\": 1}"}"#, &calls[..1]);
    check(
        &format!("Wait.\n<tool_call>{b}</tool_call> Done."),
        &["say Wait.", calls[1], "say  Done."],
    );
    check(&format!("<tool_call>{b}"), &calls[1..]);
    check("<tool_call>[]</tool_call>", &[]);
}

#[test]
fn a_closing_tag_in_an_argument_does_not_end_the_call() {
    let reply = r#"<tool_call>{"name": "a", "arguments": {"x": "\"</tool_call>"}}</tool_call>"#;
    check(reply, &[r#"call a {"x":"\"</tool_call>"}"#]);
}

#[test]
fn broken_json_is_a_call_with_a_defect() {
    check(r#"<tool_call>{"name": "a", "arguments": {x: 1}}</tool_call>"#, &["broken a"]);
    check(r#"<tool_call>{"name": "a", "arguments": [1]}</tool_call>"#, &["broken a"]);
    check(r#"<tool_call>{"name": "a", "arguments": {"x": "un"#, &["cut a"]);
    check("<tool_call>{\"name\": \"a\", \"x\n</tool_call>Oh", &["broken a", "say Oh"]);
    check("<tool_call>nonsense</tool_call>", &["broken "]);
}

#[test]
fn without_tools_a_call_is_only_text() {
    let reply = r#"{"name": "a", "parameters": {}} <tool_call>"#;
    assert_eq!(parse_pieces("", Calls::Nowhere, &[reply.as_bytes()]), [format!("say {reply}")]);
}

#[test]
fn an_answer_in_json_may_hold_what_looks_like_a_call() {
    let calls = Calls::InPlaceOfJson { bare: false };
    for answer in [r#"{"name": "a", "arguments": {}}"#, r#"["<tool_call>"]"#] {
        assert_eq!(parse_pieces("", calls, &[answer.as_bytes()]), [format!("say {answer}")]);
    }
    assert_eq!(parse_pieces("", calls, &[br#"<tool_call>{"name": "a"}"#]), ["call a {}"]);
}

#[test]
fn bytes_that_are_no_character_do_not_hold_up_the_stream() {
    let mut stream = TextStream::default();
    assert_eq!(stream.push(b"a\xff\xc5"), "a\u{fffd}");
    assert_eq!(stream.push(b"b"), "\u{fffd}b");
}
