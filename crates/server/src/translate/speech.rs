//! What the entry agent says and thinks. Each stretch of either is one item with one part.

use llm_do_project::events::{AgentEvent, StopReason};

use super::{open_items::Voice, translator::Translator};
use crate::api::{Event, ItemBody, ItemStatus, Place};

impl Translator {
    pub(super) fn follow_reply(&mut self, event: &AgentEvent) {
        match event {
            AgentEvent::TextDelta { delta, .. } if !self.holds_text => self.say(Voice::Text, delta),
            AgentEvent::ReasoningDelta { delta, .. } => {
                let as_summary = !self.response.echo.reasoning["summary"].is_null();
                self.say(if as_summary { Voice::Summary } else { Voice::Reasoning }, delta);
            }
            AgentEvent::ModelRequested { .. } => self.speech.was_cut_off = false,
            AgentEvent::Retrying { .. } => self.withdraw(),
            AgentEvent::ModelReplied { turn, .. } => {
                let is_last = turn.tool_calls().next().is_none();
                let has_spoken = !self.speech.closed.is_empty()
                    || matches!(self.speech.open, Some((Voice::Text, ..)));
                (self.speech.has_answered, self.speech.was_cut_off) =
                    (is_last && has_spoken, turn.stop == StopReason::Length);
                if let Some(words) = turn.refusal() {
                    self.say(
                        Voice::Refusal,
                        if words.is_empty() { "The model declined to answer." } else { words },
                    );
                }
                if is_last {
                    self.stop_speaking(self.ending(), Some("final_answer"));
                } else {
                    self.stop_speaking(ItemStatus::Completed, Some("commentary"));
                }
                self.speech.closed.clear();
            }
            _ => {}
        }
    }

    fn ending(&self) -> ItemStatus {
        if self.speech.was_cut_off { ItemStatus::Incomplete } else { ItemStatus::Completed }
    }

    /// Sends an answer that was not streamed.
    pub(super) fn deliver(&mut self, answer: &str) {
        if !self.speech.has_answered {
            self.say(Voice::Text, answer);
            self.stop_speaking(self.ending(), Some("final_answer"));
        }
    }

    /// What has been sent cannot be taken back, but the response's output must not join two attempts.
    fn withdraw(&mut self) {
        if let Some((Voice::Text, _, text)) = &mut self.speech.open {
            text.clear();
        }
        self.stop_speaking(ItemStatus::Incomplete, Some("commentary"));
        for index in std::mem::take(&mut self.speech.closed) {
            let item = &mut self.response.output[index];
            if let ItemBody::Message { content, .. } = &mut item.body {
                (item.status, *content) = (ItemStatus::Incomplete, Vec::new());
            }
        }
    }

    fn say(&mut self, voice: Voice, delta: &str) {
        if self.speech.open.as_ref().is_some_and(|(open, ..)| *open != voice) {
            self.stop_speaking(ItemStatus::Completed, None);
        }
        let (_, at, mut text) = self
            .speech
            .open
            .take()
            .unwrap_or_else(|| (voice, self.begin_speaking(voice), String::new()));
        text.push_str(delta);
        self.speech.open = Some((voice, at.clone(), text));
        let (delta, content_index) = (delta.to_owned(), 0);
        self.pending.push(match voice {
            Voice::Text => Event::OutputTextDelta { at, content_index, delta, logprobs: [] },
            Voice::Refusal => Event::RefusalDelta { at, content_index, delta },
            Voice::Reasoning if self.is_strict => {
                Event::ReasoningDelta { at, content_index, delta }
            }
            Voice::Reasoning => Event::ReasoningTextDelta { at, content_index, delta },
            Voice::Summary => Event::ReasoningSummaryTextDelta { at, summary_index: 0, delta },
        });
    }

    fn begin_speaking(&mut self, voice: Voice) -> Place {
        let place = match voice {
            Voice::Text | Voice::Refusal => self.open_item(
                "msg",
                ItemBody::Message { role: "assistant", content: Vec::new(), phase: None },
            ),
            Voice::Reasoning | Voice::Summary => self
                .open_item("rs", ItemBody::Reasoning { summary: Vec::new(), content: Vec::new() }),
        };
        let (at, part) = (place.clone(), voice.part(String::new()));
        self.pending.push(match voice {
            Voice::Summary => Event::ReasoningSummaryPartAdded { at, summary_index: 0, part },
            _ => Event::ContentPartAdded { at, content_index: 0, part },
        });
        place
    }

    pub(super) fn stop_speaking(&mut self, status: ItemStatus, phase: Option<&'static str>) {
        let Some((voice, place, text)) = self.speech.open.take() else { return };
        let (part, at, content_index) = (voice.part(text.clone()), place.clone(), 0);
        self.pending.push(match voice {
            Voice::Text => Event::OutputTextDone { at, content_index, text, logprobs: [] },
            Voice::Refusal => Event::RefusalDone { at, content_index, refusal: text },
            Voice::Reasoning if self.is_strict => Event::ReasoningDone { at, content_index, text },
            Voice::Reasoning => Event::ReasoningTextDone { at, content_index, text },
            Voice::Summary => Event::ReasoningSummaryTextDone { at, summary_index: 0, text },
        });
        self.pending.push(match voice {
            Voice::Summary => Event::ReasoningSummaryPartDone {
                at: place.clone(),
                summary_index: 0,
                part: part.clone(),
            },
            _ => Event::ContentPartDone { at: place.clone(), content_index, part: part.clone() },
        });
        match (self.body(&place), voice) {
            (ItemBody::Reasoning { summary: parts, .. }, Voice::Summary)
            | (ItemBody::Reasoning { content: parts, .. }, _) => parts.push(part),
            (ItemBody::Message { content, phase: own, .. }, _) => {
                (*content, *own) = (vec![part], phase);
            }
            _ => {}
        }
        self.speech.closed.extend((voice == Voice::Text).then_some(place.output_index));
        self.close_item(place.output_index, status);
    }
}
