//! What compatible servers really send. Every stream is also sent a byte at a time.

use llm_do_tests::{
    chat::{self, content, delta, events, finish, usage},
    protocol::JsonRun,
    sandbox::{Sandbox, repository},
    server::{Request, Response},
};
use serde_json::{Value, json};

use crate::assert_error;

/// Runs an agent whose first reply is `first`, and whose later ones are "Done".
fn with_reply(first: Response, check: impl Fn(JsonRun, Vec<Request>)) {
    for first in [first.clone(), first.byte_by_byte()] {
        let server = chat::replying([first, chat::text("Done")]);
        let sandbox = Sandbox::served("toolsets: [filesystem_project_ro]", &server)
            .file("a", "A")
            .file("b", "B");
        check(sandbox.json(&[]), server.requests());
    }
}

fn fragment(index: Value, id: Value, name: Value, arguments: &str) -> Value {
    delta(
        json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
    )
}

fn read(index: Value, id: Value, path: &str) -> Value {
    fragment(index, id, json!("read_file"), &json!({ "path": path }).to_string())
}

const NONE: Value = Value::Null;

#[test]
fn two_calls_stay_two_whatever_their_index_and_id() {
    let name = || json!("read_file");
    for stream in [
        vec![read(json!(0), json!("a"), "a"), read(json!(0), json!("b"), "b")],
        vec![read(NONE, json!("a"), "a"), read(NONE, json!("b"), "b")],
        vec![read(json!(0), json!(""), "a"), read(json!(1), NONE, "b")],
        vec![read(NONE, NONE, "a"), read(NONE, NONE, "b")],
        vec![read(json!(0), json!("same"), "a"), read(json!(1), json!("same"), "b")],
        vec![read(json!(0), json!("same"), "a"), read(json!(0), json!("same"), "b")],
        vec![
            fragment(json!(7), json!("a"), name(), "{\"path\":"),
            fragment(json!(4_000_000_000_u64), json!("b"), name(), ""),
            fragment(json!(7), json!(""), json!(""), "\"a\"}"),
            fragment(NONE, NONE, NONE, "{\"path\":\"b\"}"),
        ],
        vec![
            fragment(json!(0), json!("a"), name(), "{\"path\""),
            fragment(json!(0), json!("a"), name(), ":\"a\"}"),
            delta(
                json!({ "tool_calls": [{ "id": "b", "function": { "name": "read_file", "arguments": { "path": "b" } } }] }),
            ),
            fragment(json!(2), json!(""), json!(""), ""),
        ],
    ] {
        with_reply(events(stream.iter().cloned().chain([finish("tool_calls")])), |run, _| {
            assert_eq!(
                run.each("tool_call", "args"),
                json!([{ "path": "a" }, { "path": "b" }]),
                "{stream:?}"
            );
            assert_eq!(run.answer(), "Done", "the server checks that ids are unique and paired");
        });
    }
}

#[test]
fn a_call_without_a_usable_name_is_answered_and_never_replayed_as_it_came() {
    for name in ["", "not a tool!"] {
        with_reply(
            events([fragment(json!(0), json!(""), json!(name), "{}"), finish("tool_calls")]),
            |run, _| {
                assert_error(run.results()[0], "the tools are: read_file, list_files");
                assert_eq!(run.answer(), "Done");
            },
        );
    }
}

#[test]
fn blank_arguments_mean_none_and_are_then_checked() {
    let blank = |name| fragment(NONE, NONE, json!(name), "");
    with_reply(
        events([blank("list_files"), blank("read_file"), finish("tool_calls")]),
        |run, requests| {
            assert_eq!(run.results()[0]["result"], json!(["a", "b", "main.agent"]));
            assert_error(run.results()[1], "\"path\" is a required property");
            assert_eq!(
                requests[1].body["messages"][2]["tool_calls"][0]["function"]["arguments"],
                "{}"
            );
        },
    );
}

#[test]
fn the_calls_decide_whether_to_go_on_not_the_finish_reason() {
    for reason in ["stop", "something_new"] {
        with_reply(events([read(json!(0), json!("a"), "a"), finish(reason)]), |run, _| {
            assert_eq!(run.answer(), "Done")
        });
    }
    with_reply(events([content("Hi"), finish("tool_calls")]), |run, _| {
        assert_eq!(run.answer(), "Hi")
    });
    with_reply(events([read(json!(0), json!("a"), "a"), finish("content_filter")]), |run, _| {
        assert_eq!((run.events("refusal").len(), run.events("step_start").len()), (1, 0));
        run.fails(1, &["declined"]);
    });
    with_reply(events([delta(json!({ "refusal": "No." })), finish("stop")]), |run, _| {
        assert_eq!(run.each("refusal", "content"), json!(["No."]));
        assert_eq!(run.exits(1).last()["error"]["code"], "refusal");
    });
}

#[test]
fn a_cut_call_is_not_run_and_cannot_repeat_for_ever() {
    let cut = |arguments, reason| {
        events([fragment(json!(0), json!("a"), json!("list_files"), arguments), finish(reason)])
    };
    for (arguments, reason) in
        [("{\"path\": \"a", "length"), ("{\"path\": \"a", "tool_calls"), ("", "length")]
    {
        with_reply(cut(arguments, reason), |run, _| {
            assert_error(run.results()[0], "cut off");
            assert_eq!(run.answer(), "Done");
        });
    }
    with_reply(cut("{'path': 1}", "tool_calls"), |run, _| {
        assert_error(run.results()[0], "invalid arguments")
    });
    let server = chat::replying([cut("{\"pa", "length")]);
    Sandbox::served("toolsets: [filesystem_project]", &server)
        .json(&[])
        .fails(1, &["max_output_tokens"]);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn an_answer_that_the_output_limit_cut_says_so() {
    with_reply(events([content("Half an"), finish("length")]), |run, _| {
        assert!(run.each("warning", "message").to_string().contains("cut off"));
    });
    with_reply(events([finish("length")]), |run, _| drop(run.fails(1, &["max_output_tokens"])));
}

#[test]
fn chunks_may_lack_anything_and_usage_ends_nothing() {
    let mut with_usage = content("one ");
    with_usage["usage"] = json!({ "prompt_tokens": 1, "completion_tokens": 1 });
    let mut last = usage(30, 7);
    last["usage"]["prompt_tokens_details"] = json!({ "cached_tokens": 20 });
    let odd = [
        json!({ "choices": [], "prompt_filter_results": [{}] }),
        json!({ "choices": [{}] }),
        json!({ "choices": null, "error": null }),
    ];
    with_reply(
        events(odd.into_iter().chain([
            with_usage,
            finish(""),
            content("two"),
            finish("stop"),
            last,
        ])),
        |run, _| {
            assert_eq!(run.answer(), "one two");
            assert_eq!(
                run.last()["usage"],
                json!({ "input_tokens": 30, "cached_tokens": 20, "output_tokens": 7, "cost_usd": null })
            );
        },
    );
}

#[test]
fn framing_follows_the_sse_standard() {
    let (first, second) = (content("日本語"), content("🙂"));
    let body = format!(
        "\u{feff}: hello\n\nretry: 5\n\ndata:\n\ndata:{first}\r\n\r\nevent: message\rdata: {second}\r\rdata: {{\ndata: }}\n\n"
    );
    with_reply(Response::stream().bytes(body).done(), |run, _| {
        assert_eq!(run.each("text_delta", "delta"), json!(["日本語", "🙂"]));
    });
}

#[test]
fn an_error_inside_a_200_is_an_error() {
    for error in [
        json!({ "error": { "message": "no such model" } }),
        json!({ "choices": [], "error": { "message": "no such model" } }),
        json!({ "choices": "garbage", "error": "no such model" }),
        json!({ "choices": [{ "error": { "message": "no such model" } }] }),
        json!({ "object": "error", "message": "no such model" }),
    ] {
        with_reply(events([content("Hi"), error.clone()]), |run, _| {
            drop(run.fails(1, &["no such model"]))
        });
        with_reply(Response::json(200, error), |run, _| drop(run.fails(1, &["no such model"])));
    }
    with_reply(
        events([json!({ "error": { "code": "context_length_exceeded", "message": "Too long" } })]),
        |run, _| {
            assert_eq!(run.last()["error"]["code"], "context_overflow");
        },
    );
}

#[test]
fn a_broken_attempt_is_retried_discarded_and_runs_no_tool() {
    let begun = || Response::stream().event(content("Lost")).event(read(json!(0), json!("a"), "a"));
    let overloaded = json!({ "error": { "type": "overloaded_error", "message": "Busy" } });
    for broken in [
        begun(),
        begun().break_off(),
        begun().event(overloaded).done(),
        begun().bytes("data: {oops\n\n").done(),
    ] {
        with_reply(broken, |run, _| {
            assert_eq!((run.answer(), run.events("step_start").len()), ("Done", 0));
            assert_eq!(run.each("retry", "message_id"), json!(["m1"]));
            assert_eq!(run.each("text", "message_id"), json!(["m2"]));
        });
    }
}

#[test]
fn either_a_finish_reason_or_done_completes_a_reply() {
    let finished = || Response::stream().event(content("Hi")).event(finish("stop"));
    for whole in [
        events([content("Hi")]),
        finished(),
        finished().break_off(),
        finished().hang(),
        finished().done().hang(),
    ] {
        with_reply(whole, |run, requests| assert_eq!((run.answer(), requests.len()), ("Hi", 1)));
    }
}

#[test]
fn a_server_that_does_not_stream_is_understood() {
    let call = |path| json!({ "id": "", "function": { "name": "read_file", "arguments": json!({ "path": path }).to_string() } });
    let whole = json!({ "choices": [{ "message": { "content": "Reading", "tool_calls": [call("a"), call("b")] } }] });
    with_reply(Response::json(200, whole), |run, _| {
        assert_eq!(
            (run.each("text", "content"), run.results().len()),
            (json!(["Reading", "Done"]), 2)
        );
    });
}

#[test]
fn reasoning_and_signatures_go_back_as_they_came() {
    for key in ["reasoning_content", "reasoning"] {
        let detail = |text, signature: Value| json!([{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }]);
        let mut signed = read(json!(0), json!("a"), "a");
        signed["choices"][0]["delta"]["tool_calls"][0]["extra_content"] =
            json!({ "google": { "thought_signature": "S" } });
        let thoughts = [
            delta(json!({ key: "Let me ", "reasoning_details": detail("Let me ", NONE) })),
            delta(json!({ key: "look.", "reasoning_details": detail("look.", json!("sig")) })),
        ];
        with_reply(
            events(thoughts.into_iter().chain([signed, finish("tool_calls")])),
            |run, requests| {
                assert_eq!(run.each("reasoning_delta", "delta"), json!(["Let me ", "look."]));
                let replayed = &requests[1].body["messages"][2];
                assert_eq!(
                    (&replayed[key], &replayed["reasoning_details"]),
                    (&json!("Let me look."), &detail("Let me look.", json!("sig")))
                );
                assert_eq!(
                    replayed["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
                    "S"
                );
            },
        );
    }
}

#[test]
fn reasoning_is_kept_from_a_provider_that_refuses_it() {
    let first = events([delta(json!({ "reasoning": "Hm" })), read(json!(0), json!("a"), "a")]);
    let server = chat::replying([first, chat::text("Done")]);
    let providers = json!({ "providers": { "openai-chat": { "replay_reasoning": false } } });
    Sandbox::served("", &server).project(providers).json(&[]).exits(0);
    assert_eq!(server.requests()[1].body["messages"][2].get("reasoning"), None);
}

#[test]
fn an_endless_line_is_refused() {
    let server =
        chat::replying([Response::stream().bytes("data: ").repeat([b'x'; 1 << 16], 300).hang()]);
    Sandbox::served("", &server).json(&[]).fails(1, &["over 16 MiB"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn recorded_llama_server_replies_are_understood() {
    let recorded = |name: &str| {
        std::fs::read(repository().join(format!("tests/data/llama-server/chat-{name}.sse")))
            .unwrap()
    };
    with_reply(Response::stream().bytes(recorded("toolcall")), |run, _| {
        assert_eq!(run.each("tool_call", "args"), json!([{ "path": "notes.txt" }]));
        assert_eq!(
            (&run.events("usage")[0]["input_tokens"], &run.events("usage")[0]["cached_tokens"]),
            (&json!(326), &json!(129))
        );
    });
    for name in ["text", "after-tool"] {
        with_reply(Response::stream().bytes(recorded(name)), |run, _| {
            let deltas: String = run
                .events("text_delta")
                .iter()
                .filter_map(|event| event["delta"].as_str())
                .collect();
            assert!(deltas.len() > 10 && deltas == run.answer());
        });
    }
    with_reply(Response::new(400, "application/json").bytes(recorded("overflow")), |run, _| {
        assert_eq!(run.fails(1, &["3010 tokens"]).last()["error"]["code"], "context_overflow");
    });
}
