//! Tells a conversation's model of what has happened outside its turns.

use super::Conversation;

impl Conversation {
    /// Gives the model `notice` ahead of its next request. The next turn stores it.
    #[doc(hidden)]
    pub fn tell_model(&mut self, notice: String) {
        self.checkpoint.tell_model(notice);
    }
}
