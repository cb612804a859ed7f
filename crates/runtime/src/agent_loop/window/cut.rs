//! Notices that a server has cut a prompt in silence, which its count of the tokens shows.

use crate::{agent::model::ModelRequest, history::size};

/// A smaller prompt is not checked: the estimate is too rough, and it fits any window.
const MIN_SENT_TOKENS: u64 = 2000;
/// No server cuts a prompt to less than this, so a lower count is not a count of the whole prompt.
const MIN_WINDOW: u64 = 1000;

/// A prompt of which a server counted under half.
pub(crate) struct Cut {
    read: u64,
    sent: u64,
}

impl Cut {
    /// `read` is the server's count for `request`.
    pub(crate) fn of(request: &ModelRequest<'_>, read: u64) -> Option<Self> {
        let tools: usize = request.tools.iter().map(|spec| size::of_tool(spec)).sum();
        let text: usize = request.messages.iter().map(size::of_text).sum();
        let sent = size::usual_tokens(request.instructions.len() + tools + text);
        is_far_below(read, sent).then_some(Self { read, sent })
    }

    /// Like [`of`](Self::of), where a cut is the likely cause: the count could be a window, and
    /// nobody has stated a window that the prompt fits.
    pub(crate) fn likely(request: &ModelRequest<'_>, read: u64) -> Option<Self> {
        // Room is kept for the output only if the window is known.
        if request.output_room.is_some() || read < MIN_WINDOW {
            return None;
        }
        Self::of(request, read)
    }

    pub(crate) fn describe(&self, model: &str) -> String {
        let Self { read, sent } = self;
        format!(
            "`{model}` counted {read} tokens in a prompt of about {sent}, so its server may have cut the prompt; \
             serve a larger context window, or set the agent's `context_window` to the one that is served"
        )
    }
}

/// Whether a count of `read` tokens is too low for a prompt that is estimated at `sent`.
pub(super) fn is_far_below(read: u64, sent: u64) -> bool {
    sent >= MIN_SENT_TOKENS && (1..sent / 2).contains(&read)
}
