//! Every runtime event, and the exact JSON that it becomes.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use llm_do_runtime_events::*;
use llm_do_ui_adapter::adapt;
use serde_json::{Value, json};

const STEP: StepId = StepId::new(3);
const MESSAGE: MessageId = MessageId::new(2);
const APPROVAL: ApprovalId = ApprovalId::new(1);

fn lines(kind: EventKind) -> String {
    let mut out = Vec::new();
    for (seq, event) in (0..).zip(adapt(&RuntimeEvent::new("r1".into(), 99, kind))) {
        event.write_json(seq, &mut out).unwrap();
    }
    String::from_utf8(out).unwrap()
}

/// Each line's `params`, without what all lines have.
fn params(kind: EventKind) -> Vec<Value> {
    let strip = |line| {
        let mut params = serde_json::from_str::<Value>(line).unwrap()["params"].take();
        params
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["run_id", "seq", "timestamp"].contains(&key.as_str()));
        params
    };
    lines(kind).lines().map(strip).collect()
}

fn of_child(event: AgentEvent) -> EventKind {
    EventKind::Agent {
        scope: Arc::new(AgentScope::entry("main").child("helper", StepId::new(1))),
        event,
    }
}

#[track_caller]
fn becomes(event: AgentEvent, expected: Value) {
    assert_eq!(
        params(of_child(event)).iter().map(|params| params["event"].clone()).collect::<Value>(),
        expected
    );
}

fn call() -> ToolCall {
    ToolCall::new("c1", "read_file", json!({ "offset": 1, "path": "my\nnotes.md" }))
}

fn usage() -> (Usage, Value) {
    let json =
        json!({ "input_tokens": 10, "cached_tokens": 4, "output_tokens": 2, "cost_usd": null });
    (Usage::new(10, 2).with_cached_tokens(4), json)
}

#[test]
fn the_three_methods_are_spelt_as_documented() {
    let started = EventKind::RunStarted {
        rerun: None,
        attachments: Vec::new(),
        options: None,
        agent: "main".into(),
        input: json!({}),
        settings: Box::default(),
        resumed_from: None,
    };
    let all = [
        started,
        EventKind::ContextMeasured { used_tokens: 125, window: 1000 },
        of_child(AgentEvent::Warning("\u{9b}é\n".into())),
    ];
    let expected = r#"{"jsonrpc":"2.0","method":"run.status","params":{"run_id":"r1","seq":0,"timestamp":99,"status":"running","protocol":1}}
{"jsonrpc":"2.0","method":"run.context","params":{"run_id":"r1","seq":0,"timestamp":99,"context_left_percent":87}}
{"jsonrpc":"2.0","method":"agent.event","params":{"run_id":"r1","seq":0,"timestamp":99,"agent":"helper","depth":1,"parent_step_id":"s1","event":{"type":"warning","message":"\u009bé\n"}}}
"#;
    assert_eq!(all.map(lines).concat(), expected);
}

#[test]
fn states_and_a_window_that_is_overfull() {
    assert_eq!(
        params(EventKind::StateChanged(RunState::AwaitingApproval)),
        [json!({ "status": "awaiting_ui" })]
    );
    assert_eq!(
        params(EventKind::StateChanged(RunState::Running)),
        [json!({ "status": "running" })]
    );
    for (used_tokens, window, left) in [(2, 1, 0), (0, 0, 0), (0, u64::MAX, 100)] {
        assert_eq!(
            params(EventKind::ContextMeasured { used_tokens, window }),
            [json!({ "context_left_percent": left })]
        );
    }
}

#[test]
fn only_a_completed_run_has_a_final() {
    let (usage, totals) = usage();
    let ended = |outcome| {
        params(EventKind::RunFinished { agent: "main".into(), outcome, usage, duration_ms: 7 })
    };
    let status = |status| json!({ "status": status, "usage": totals, "duration_ms": 7 });
    let answer = json!({ "agent": "main", "depth": 0, "parent_step_id": null, "event": { "type": "final", "content": "Hi" } });
    assert_eq!(ended(Outcome::Completed("Hi".into())), [answer, status("completed")]);
    assert_eq!(ended(Outcome::Cancelled(CancelReason::Terminated)), [status("cancelled")]);
    let mut failed = status("error");
    failed["error"] = json!({ "code": "limit", "message": "no answer within max_turns (5); raise it with --max-turns" });
    assert_eq!(ended(Outcome::Failed(RunError::Limit(Limit::MaxTurns(5)))), [failed]);
}

#[test]
fn an_agent_call() {
    let started = AgentEvent::Started {
        model: "m".into(),
        instructions: "Be kind".into(),

        settings: ModelSettings::default(),
    };
    becomes(started, json!([{ "type": "agent_start", "model": "m" }]));
    becomes(AgentEvent::Equipped { tools: vec!["read_file".into()] }, json!([]));
    let parts = vec![
        Part::Text("Look".into()),
        Part::Attachment(Attachment::base64("a.png", "image/png", "AAAA")),
    ];
    becomes(
        AgentEvent::UserMessage(Arc::new(UserMessage::new(parts))),
        json!([{ "type": "user_message", "content": "Look", "attachments": [{ "name": "a.png", "media_type": "image/png" }] }]),
    );
    becomes(
        AgentEvent::Finished {
            model: "m".into(),
            status: AgentStatus::Error,
            usage: usage().0,
            duration_ms: 7,
        },
        json!([{ "type": "agent_complete", "model": "m", "status": "error", "duration_ms": 7, "usage": usage().1 }]),
    );
}

#[test]
fn a_model_request() {
    let (message_id, model) = (MESSAGE, || "m".to_owned());
    becomes(
        AgentEvent::ModelLoading { model: model(), done_bytes: 1, total_bytes: 2 },
        json!([{ "type": "model_loading", "model": "m", "done_bytes": 1, "total_bytes": 2 }]),
    );
    becomes(
        AgentEvent::ModelRequested { model: model(), message_id, sent: None },
        json!([{ "type": "model_request", "model": "m", "message_id": "m2" }]),
    );
    becomes(
        AgentEvent::TextDelta { message_id, delta: "a".into() },
        json!([{ "type": "text_delta", "message_id": "m2", "delta": "a" }]),
    );
    becomes(
        AgentEvent::ReasoningDelta { message_id, delta: "a".into() },
        json!([{ "type": "reasoning_delta", "message_id": "m2", "delta": "a" }]),
    );
    becomes(
        AgentEvent::Retrying { message_id, attempt: 1, delay_ms: 5, reason: "busy".into() },
        json!([{ "type": "retry", "attempt": 1, "delay_ms": 5, "reason": "busy", "message_id": "m2" }]),
    );
    let replied = |content: BlockContent| {
        let turn = Arc::new(AssistantTurn::new("m", vec![content.into()]));
        AgentEvent::ModelReplied {
            message_id,
            turn,
            usage: usage().0,
            duration_ms: 7,
            details: None,
        }
    };
    let used = json!({ "type": "usage", "model": "m", "input_tokens": 10, "cached_tokens": 4, "output_tokens": 2, "cost_usd": null, "duration_ms": 7 });
    becomes(
        replied(BlockContent::Text("Hi".into())),
        json!([{ "type": "text", "message_id": "m2", "content": "Hi" }, used]),
    );
    becomes(
        replied(BlockContent::Refusal("No".into())),
        json!([{ "type": "refusal", "content": "No" }, used]),
    );
    becomes(replied(BlockContent::ToolCall(call())), json!([used]));
}

#[test]
fn a_wait_a_fallback_and_a_repair() {
    becomes(
        AgentEvent::Throttled { model: "m".into(), message_id: MESSAGE, delay_ms: 5 },
        json!([{ "type": "rate_limit", "model": "m", "message_id": "m2", "delay_ms": 5 }]),
    );
    becomes(
        AgentEvent::FellBack { from: "a".into(), to: "b".into(), reason: "busy".into() },
        json!([{ "type": "model_fallback", "from": "a", "to": "b", "reason": "busy" }]),
    );
    becomes(
        AgentEvent::Repaired { kind: llm_do_ui_adapter::RepairKind::ToolCall, detail: "so".into() },
        json!([{ "type": "repair", "kind": "tool_call", "detail": "so" }]),
    );
}

#[test]
fn a_step() {
    let (step_id, kind, tool) = (STEP, ToolKind::Mcp, || "read_file".to_owned());
    becomes(
        AgentEvent::StepStarted {
            step_id,
            call: call(),
            kind,
            origin: StepOrigin::Model,
            within: None,
            heading: None,
        },
        json!([
            { "type": "step_start", "step_id": "s3", "title": "read_file my notes.md", "step_number": 3 },
            { "type": "tool_call", "step_id": "s3", "tool": "read_file", "kind": "mcp", "args": call().args, "tool_call_id": "c1" },
        ]),
    );
    becomes(
        AgentEvent::ToolExecuting {
            step_id,
            tool: tool(),
            kind,
            read_only: true,
            stays_in_folder: false,
        },
        json!([]),
    );
    becomes(
        AgentEvent::ToolProgress {
            step_id,
            tool: tool(),
            message: "half".into(),
            progress: Some(0.5),
            total: None,
        },
        json!([{ "type": "tool_progress", "step_id": "s3", "tool": "read_file", "message": "half", "progress": 0.5 }]),
    );
    for (failure, mut end) in [
        (None, json!({ "status": "completed" })),
        (Some(StepFailure::Denied), json!({ "status": "error", "reason": "denied" })),
    ] {
        let result = Arc::new(ToolResult::new(&call(), json!([1]), failure.is_some()));
        let common = json!({ "type": "step_complete", "step_id": "s3", "tool": "read_file", "duration_ms": 7 });
        end.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        becomes(
            AgentEvent::StepFinished { step_id, kind, result, failure, duration_ms: 7 },
            json!([{ "type": "tool_result", "step_id": "s3", "tool": "read_file", "result": [1], "tool_call_id": "c1", "is_error": failure.is_some() }, end]),
        );
    }
}

#[test]
fn an_approval() {
    let mut request = ApprovalRequest::new(APPROVAL, STEP, "write_file", json!({}));
    request.edit = Some(TextEdit::new(Some("old".into()), "new".into()));
    becomes(
        AgentEvent::ApprovalRequested(Arc::new(request)),
        json!([{
            "type": "approval_request", "step_id": "s3", "approval_id": "a1", "tool": "write_file", "args": {},
            "description": "write_file", "agent_path": [], "old_text": "old", "new_text": "new",
        }]),
    );
    becomes(
        AgentEvent::ApprovalResolved {
            step_id: STEP,
            approval_id: APPROVAL,
            tool: "write_file".into(),
            approved: true,
            answered_by: None,
            remembered: None,
        },
        json!([{ "type": "approval_result", "step_id": "s3", "approval_id": "a1", "tool": "write_file", "approved": true }]),
    );
}

#[test]
fn a_deferred_approval_and_a_resumed_task() {
    becomes(
        AgentEvent::ApprovalDeferred { step_id: STEP, approval_id: APPROVAL, tool: "shell".into() },
        json!([{ "type": "approval_deferred", "step_id": "s3", "approval_id": "a1", "tool": "shell" }]),
    );
    becomes(
        AgentEvent::TaskResumed { earlier_usage: Usage::new(1, 2).with_cost_usd(0.5) },
        json!([{ "type": "task_resumed", "earlier_usage": { "input_tokens": 1, "cached_tokens": 0, "output_tokens": 2, "cost_usd": 0.5 } }]),
    );
    becomes(
        AgentEvent::DecisionGiven {
            earlier_step_id: STEP,
            approved: true,
            reason: None,
            answered_by: None,
        },
        json!([]),
    );
    becomes(AgentEvent::BeforeStepsChanged { calls: Vec::new() }, json!([]));
}

#[test]
fn a_compaction() {
    becomes(
        AgentEvent::CompactionStarted,
        json!([{ "type": "compaction_start", "timestamp": 99 }]),
    );
    becomes(
        AgentEvent::Spent {
            model: "m".into(),
            usage: Usage::new(1, 2),
            duration_ms: 7,
            details: None,
        },
        json!([{ "type": "usage", "model": "m", "input_tokens": 1, "cached_tokens": 0, "output_tokens": 2, "cost_usd": null, "duration_ms": 7 }]),
    );
    for history in [None, Some(vec![])] {
        let expected = json!([{ "type": "compaction_complete", "timestamp": 99, "compacted": history.is_some() }]);
        becomes(AgentEvent::CompactionFinished { history }, expected);
    }
}

#[test]
fn a_reused_reply_says_what_it_saved_ahead_of_its_usage() {
    let mut details = ReplyDetails::default();
    details.reused = Some(Saving { usage: Usage::new(10, 2).with_cost_usd(0.5), duration_ms: 900 });
    becomes(
        AgentEvent::Spent {
            model: "m".into(),
            usage: Usage::default().with_cost_usd(0.0),
            duration_ms: 1,
            details: Some(Box::new(details)),
        },
        json!([
            { "type": "reply_reused", "saved": { "input_tokens": 10, "cached_tokens": 0, "output_tokens": 2, "cost_usd": 0.5 }, "saved_ms": 900 },
            { "type": "usage", "model": "m", "input_tokens": 0, "cached_tokens": 0, "output_tokens": 0, "cost_usd": 0.0, "duration_ms": 1 },
        ]),
    );
}

#[test]
fn a_call_that_is_not_executed_says_where_its_result_is_from() {
    for (source, word) in [(ResultSource::Recorded, "recorded"), (ResultSource::Given, "given")] {
        becomes(
            AgentEvent::CallReused { step_id: STEP, tool: "mail".into(), source },
            json!([{ "type": "call_reused", "step_id": "s3", "tool": "mail", "source": word }]),
        );
    }
}

#[test]
fn what_is_not_reused_has_its_reason_in_words() {
    becomes(
        AgentEvent::NotReused { step_id: None, reason: Reason::Instructions },
        json!([{ "type": "not_reused", "reason": "the instructions of `helper` changed" }]),
    );
    becomes(
        AgentEvent::NotReused { step_id: Some(STEP), reason: Reason::Executes("shell".into()) },
        json!([{ "type": "not_reused", "step_id": "s3", "reason": "`shell` is executed" }]),
    );
}

#[test]
fn a_request_without_a_reply_has_an_error_unless_it_was_stopped() {
    let failed = |error| RunNote::RequestFailed { message_id: MESSAGE, error, wire: None }.into();
    becomes(
        failed(Some("overloaded".into())),
        json!([{ "type": "request_failed", "message_id": "m2", "error": "overloaded" }]),
    );
    becomes(failed(None), json!([{ "type": "request_failed", "message_id": "m2" }]));
    becomes(RunNote::NoticesDelivered.into(), json!([]));
}
