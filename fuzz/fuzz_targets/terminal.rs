//! The cleaner and the Markdown renderer: no control character may reach a terminal.

#![no_main]

use std::{
    io::{self, Write},
    sync::Arc,
};

use llm_do_ui_adapter::{
    AgentScope, AgentUpdate, MessageId, RunStatus, UiAgentEvent, UiEvent, UiPayload,
};
use llm_do_ui_display::{AnswerOutput, DisplayBackend, RichDisplay, Screen, Verbosity, clean};

fn assert_inert(text: &str) {
    assert!(
        !text.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)),
        "{text:?}"
    );
}

struct Columns(u16);

impl Screen for Columns {
    fn size(&self) -> (u16, u16) {
        (8, self.0)
    }

    fn write(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }
}

struct Answer;

impl Write for Answer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        assert_inert(str::from_utf8(bytes).unwrap());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert_inert(&clean(text));
    let mut rich = RichDisplay::new(
        Columns(text.len() as u16 % 60),
        AnswerOutput::new(Answer, true),
        Verbosity::Normal,
    );
    let stamp = |payload| UiEvent { run_id: "r".into(), timestamp: 0, payload };
    let of_agent = |event| {
        stamp(UiPayload::Agent(AgentUpdate { scope: Arc::new(AgentScope::entry("main")), event }))
    };
    rich.show(&stamp(UiPayload::Status(RunStatus::Running.into()))).unwrap();
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    for delta in [first, second] {
        rich.show(&of_agent(UiAgentEvent::TextDelta {
            message_id: MessageId::new(1),
            delta: delta.into(),
        }))
        .unwrap();
        rich.step_aside(&mut || {});
    }
    rich.show(&of_agent(UiAgentEvent::Final { content: text.into() })).unwrap();
});
