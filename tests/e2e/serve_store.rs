//! Responses across restarts, across servers, and while other clients use the store.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use llm_do_tests::{
    process::{Signal, eventually},
    sandbox::Sandbox,
    served::{Served, json_reply, output_text},
};
use serde_json::{Value, json};

fn writing_on_request() -> Sandbox {
    let write = json!({ "tool": "write_file", "args": { "path": "out", "content": "x" } });
    let replies = json!([{ "input": "Write", "turn": 1, "calls": [write] }, { "input": "Write", "text": "$result" }, { "text": "$input" }]);
    Sandbox::scripted("tools: [write_file]", replies)
}

fn answering(paused: &Value, approve: bool) -> Value {
    let answer = json!({ "type": "mcp_approval_response", "approval_request_id": paused["output"][0]["id"], "approve": approve });
    json!({ "previous_response_id": paused["id"], "input": [answer] })
}

#[test]
fn a_no_wins_over_whatever_the_server_allows_by_then() {
    for flags in [&["--allow", "write_file"][..], &["--approve-all"]] {
        let sandbox = writing_on_request();
        let paused = Served::start(&sandbox, &["main.agent"]).respond(json!({ "input": "Write" }));
        let restarted = Served::start(&sandbox, &[&["main.agent"], flags].concat());
        assert!(output_text(&restarted.respond(answering(&paused, false))).contains("denied"));
        assert_eq!(sandbox.read("out"), None);
    }
}

#[test]
fn a_retry_at_a_restarted_or_a_second_server_repeats_no_side_effect() {
    let effect = json!({ "tool": "shell", "args": { "command": "echo ran >> effects" } });
    let replies = json!([{ "turn": 1, "calls": [effect] }, { "input": "Slow", "delay_ms": 600_000 }, { "text": "Done" }]);
    for (kills, store) in [(true, true), (false, true), (true, false)] {
        let sandbox = Sandbox::scripted("toolsets: [shell]", replies.clone());
        let [first, second] =
            [(); 2].map(|()| Served::start(&sandbox, &["main.agent", "--approve-all"]));
        let send = |server: &Served, input, retries| {
            let body = json!({ "input": input, "store": store }).to_string();
            server.request(
                "POST",
                "/v1/responses",
                &format!("x-stainless-retry-count: {retries}\r\n"),
                &body,
            )
        };
        let waiting = send(&first, "Slow", 0);
        eventually(|| sandbox.effects().pop()).unwrap();
        if kills {
            first.process.signal(Signal::KILL);
        }
        drop(waiting);
        // A client that loses the first refusal tries once more.
        for retries in [1, 2] {
            let (status, body) = json_reply(send(&second, "Slow", retries));
            assert_eq!(
                (status, &body["error"]["code"], sandbox.effects().len()),
                (400, &json!("timed_out"), 1)
            );
        }

        // A count that starts over belongs to a new request, which runs.
        let anew = send(&second, "Slow", 1);
        eventually(|| (sandbox.effects().len() == 2).then_some(())).unwrap();
        drop(anew);

        // A retry after a 429 is the first that a server runs, even if the same words were answered before.
        assert_eq!([0, 1].map(|retries| json_reply(send(&second, "Quick", retries)).0), [200, 200]);
    }
}

#[test]
fn deletes_and_refused_answers_work_while_clients_continue_conversations() {
    let sandbox = writing_on_request();
    let served = Served::start(&sandbox, &["main.agent"]);
    let next = |previous: Value| {
        served.respond(json!({ "input": "More", "previous_response_id": previous }))["id"].clone()
    };
    let (long, is_done) =
        ((0..30).fold(Value::Null, |previous, _| next(previous)), AtomicBool::new(false));
    let delete = |id: &Value| {
        json_reply(served.request(
            "DELETE",
            &format!("/v1/responses/{}", id.as_str().unwrap()),
            "",
            "",
        ))
        .0
    };
    thread::scope(|scope| {
        let clients = [(); 8].map(|()| {
            scope.spawn(|| {
                (0..200)
                    .take_while(|_| !is_done.load(Ordering::Relaxed))
                    .fold(next(long.clone()), |previous, _| next(previous))
            })
        });
        let doomed = [(); 30].map(|()| next(Value::Null));
        let deletes = doomed.map(|id| scope.spawn(move || delete(&id)));
        assert_eq!(deletes.map(|deleting| deleting.join().unwrap()), [200; 30]);

        let paused = served.respond(json!({ "input": "Write" }));
        let mut refused = answering(&paused, true);
        refused["tools"] = json!([{ "type": "function", "name": "write_file" }]);
        assert_eq!(served.post(refused).0, 400);
        assert!(output_text(&served.respond(answering(&paused, true))).starts_with("Wrote"));

        is_done.store(true, Ordering::Relaxed);
        let ends = clients.map(|client| client.join().unwrap());
        assert_eq!(delete(&long), 200);
        sandbox.resume(&ends[0].as_str().unwrap()[5..], &["Still whole?"]).exits(0);
    });
}

#[test]
fn a_conversation_is_the_same_whichever_server_has_each_turn() {
    let model = llm_do_tests::chat::server(|request| {
        llm_do_tests::chat::text(&request.body["messages"].as_array().unwrap().len().to_string())
    });
    let sandbox = Sandbox::served("", &model);
    let servers = [(); 2].map(|()| Served::start(&sandbox, &["main.agent"]));
    let mut ids = vec![Value::Null];
    // The last two go back to earlier turns.
    for (server, after) in [(0, 0), (0, 1), (1, 2), (0, 3), (0, 4), (1, 5), (0, 2), (0, 2)] {
        let response =
            servers[server].respond(json!({ "input": "More", "previous_response_id": ids[after] }));
        assert_eq!(output_text(&response), (2 * after + 2).to_string());
        ids.push(response["id"].clone());
    }
}
