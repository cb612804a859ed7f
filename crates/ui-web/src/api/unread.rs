//! The steering messages of a chat that the model has not been sent.

use serde::Serialize;

use crate::fold::Fold;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    /// Its run and its span, with a space between them.
    id: String,
    text: String,
    /// A new input has taken its place. Until then, a resume sends it.
    is_dropped: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Unread(Vec<Message>);

impl Unread {
    /// Takes the chat's next turn.
    pub(super) fn add_turn(&mut self, fold: &Fold) {
        if fold.has_input {
            for message in &mut self.0 {
                message.is_dropped = true;
            }
        } else if fold.has_delivered {
            self.0.retain(|message| message.is_dropped);
        }
        for &index in fold.timeline.unread_messages().iter().filter(|&&at| at >= fold.first_own()) {
            self.0.push(Message {
                id: format!("{} {index}", fold.info.header.run_id),
                text: fold.timeline.spans()[index].texts("Text").collect(),
                is_dropped: false,
            });
        }
    }
}
