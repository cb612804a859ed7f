//! What a person sees, for event orders that a simple run does not give.

#![allow(clippy::unwrap_used)]

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_ui_adapter::*;
use llm_do_ui_display::*;
use llm_do_ui_state::RunUiState;
use serde_json::{Value, json};

fn event(payload: UiPayload) -> UiEvent {
    UiEvent { run_id: "r1".into(), timestamp: 1000, payload }
}

fn status(status: RunStatus) -> UiEvent {
    event(UiPayload::Status(status.into()))
}

fn agent(event: UiAgentEvent) -> UiEvent {
    self::event(UiPayload::Agent(AgentUpdate { scope: Arc::new(AgentScope::entry("main")), event }))
}

fn begin(number: u64, tool: &str) -> [UiEvent; 2] {
    let (step_id, args) = (StepId::new(number), json!({ "path": format!("file{number}") }));
    let call = UiAgentEvent::ToolCall {
        step_id,
        tool: tool.into(),
        kind: ToolKind::Function,
        args,
        tool_call_id: "c".into(),
    };
    [
        UiAgentEvent::StepStart {
            step_id,
            title: tool.into(),
            step_number: number,
            within_step_id: None,
            phase: None,
            label: None,
            is_entry: false,
        },
        call,
    ]
    .map(agent)
}

fn end(number: u64, tool: &str, result: Value, is_error: bool) -> [UiEvent; 2] {
    let (step_id, status) =
        (StepId::new(number), if is_error { StepStatus::Error } else { StepStatus::Completed });
    [
        UiAgentEvent::ToolResult {
            step_id,
            tool: tool.into(),
            result,
            tool_call_id: "c".into(),
            is_error,
            failed_command: None,
            attachments: vec![],
        },
        UiAgentEvent::StepComplete {
            failed_command: None,
            step_id,
            tool: tool.into(),
            status,
            duration_ms: 12,
            reason: None,
        },
    ]
    .map(agent)
}

fn compaction() -> [UiEvent; 2] {
    [
        UiAgentEvent::CompactionStart { timestamp: 1 },
        UiAgentEvent::CompactionComplete { timestamp: 2, compacted: true },
    ]
    .map(agent)
}

#[test]
fn the_newest_running_step_is_the_active_one() {
    let mut state = RunUiState::default();
    let mut after = |events: &[UiEvent]| {
        for event in events.iter() {
            state.apply(event);
        }
        format!("{} / {}", state.status_line(), state.last_line().unwrap_or_default())
    };
    assert_eq!(after(&[]), "IDLE / ");
    assert_eq!(
        after(&[status(RunStatus::Running), begin(1, "a")[0].clone()]),
        "RUNNING · step=1 / "
    );
    after(&[begin(1, "a"), begin(2, "b"), begin(3, "read_file")].concat());
    let context = event(UiPayload::Context(ContextUpdate { context_left_percent: 87 }));
    assert_eq!(after(&[context]), "RUNNING · tool=read_file · step=3 · ctx=87% / ");
    assert_eq!(
        after(&end(2, "b", json!(""), true)),
        "RUNNING · tool=read_file · step=3 · ctx=87% / last: b · err · 12ms"
    );
    assert_eq!(
        after(&end(3, "read_file", json!(""), false)),
        "RUNNING · tool=a · step=1 · ctx=87% / last: read_file · ok · 12ms"
    );
    assert!(
        after(&[compaction()[0].clone(), status(RunStatus::Cancelled)])
            .starts_with("CANCELLED · ctx=87% /")
    );
    assert!(state.active_step().is_none() && !state.is_compacting());
}

/// A file and a terminal in one.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

const ROWS: u16 = 10;
const COLUMNS: u16 = 50;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Screen for Output {
    fn size(&self) -> (u16, u16) {
        (ROWS, COLUMNS)
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.write_all(text.as_bytes())
    }
}

impl Output {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }

    /// The screen, once the tick has drawn one that `is_ready`.
    fn screen_when(&self, is_ready: impl Fn(&str) -> bool) -> String {
        let screens = (0..3000).map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            let mut terminal =
                vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
            terminal.process(self.text().as_bytes());
            terminal.screen().contents()
        });
        screens
            .into_iter()
            .find(|screen| is_ready(screen))
            .unwrap_or_else(|| panic!("{:?}", self.text()))
    }
}

fn show(display: &mut impl DisplayBackend, events: &[UiEvent]) {
    for event in events.iter() {
        display.show(event).unwrap();
    }
}

#[test]
fn plain_logs_a_stray_result_cuts_a_large_one_and_waits_for_no_final() {
    let (progress, answer) = (Output::default(), Output::default());
    let mut display = PlainDisplay::new(
        progress.clone(),
        AnswerOutput::new(answer.clone(), false),
        Verbosity::Normal,
    );
    let large = end(9, "stray", json!("語".repeat(1 << 20)), false);
    show(
        &mut display,
        &[
            &[status(RunStatus::Running)][..],
            &large,
            &compaction(),
            &begin(1, "slow"),
            &[status(RunStatus::Cancelled)],
        ]
        .concat(),
    );
    let expected = format!(
        "RUNNING\n[main] ✓ stray → {}…\nlast: stray · ok · 12ms\n[main] compacting the context…\n[main] compacted the context\n\
         [main] → slow file1\nRUNNING · tool=slow · step=1\nCANCELLED · 1 step\n",
        "語".repeat(49)
    );
    assert_eq!((progress.text(), answer.text()), (expected, String::new()));
}

#[test]
fn rich_folds_what_does_not_fit_and_clears_it_at_the_end() {
    let screen = Output::default();
    let mut display =
        RichDisplay::new(screen.clone(), AnswerOutput::new(io::sink(), false), Verbosity::Normal);
    show(&mut display, &[status(RunStatus::Running), compaction()[0].clone()]);
    (1..=30).for_each(|number| show(&mut display, &begin(number, "read_file")));
    let live = screen.screen_when(|screen| screen.contains("step=30"));
    let rows: Vec<_> = live.trim_start_matches('\n').lines().collect();
    assert_eq!(
        (rows.len(), rows[6], rows[7]),
        (8, "  +25 more", "RUNNING · tool=read_file · step=30")
    );
    assert!(
        rows[0].contains("≡ compacting the context…") && rows[5].contains(" read_file file5 · "),
        "{live}"
    );

    show(&mut display, &compaction()[1..]);
    screen.screen_when(|screen| !screen.contains("compacting"));
    show(&mut display, &end(77, "stray", json!("x".repeat(1 << 20)), false));
    show(&mut display, &[status(RunStatus::Cancelled)]);
    let expected = format!(
        "compacted the context\n✓ stray · 12ms → {}…\n\nlast: stray · ok · 12ms\nCANCELLED · 30 steps",
        "x".repeat(31)
    );
    assert_eq!(screen.screen_when(|_| true), expected);
}

#[test]
fn a_called_agents_last_request_that_is_billed_and_then_fails_is_shown_as_failed() {
    let scope = Arc::new(AgentScope::entry("main").child("helper", StepId::new(1)));
    let (model, message_id, usage) = (String::from("m"), MessageId::new(1), TokenUsage::default());
    let of_helper = [
        UiAgentEvent::AgentStart { model: model.clone() },
        UiAgentEvent::ModelRequest { model: model.clone(), message_id },
        UiAgentEvent::Usage { model: model.clone(), usage, duration_ms: 1 },
        UiAgentEvent::RequestFailed { message_id, error: Some("the stream broke".into()) },
        UiAgentEvent::AgentComplete { model, status: AgentStatus::Error, duration_ms: 1, usage },
    ]
    .map(|own| event(UiPayload::Agent(AgentUpdate { scope: scope.clone(), event: own })));
    let mut timeline = Timeline::default();
    for event in
        [&begin(1, "helper")[..], &of_helper, &end(1, "helper", json!("no"), true)].concat()
    {
        timeline.push(&event);
    }
    let text = timeline.to_text(80, 10, Look::new(false, true));
    assert!(text.contains("    ✗ m ") && text.contains("      the stream broke"), "{text}");
}
