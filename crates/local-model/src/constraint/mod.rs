//! Holds a reply to its schemas, by leaving the model only the tokens that keep it valid.
//!
//! `grammar` says what a reply may be, `compiler` has llguidance make a matcher of that, and
//! `guide` applies the matcher that suits the place in the reply. The runtime still checks each
//! answer and call, so whatever cannot be held here is only left free.

mod compiler;
mod grammar;
mod guide;
mod tokens;

pub(crate) use compiler::Compiler;
pub(crate) use guide::{Guide, Next};
