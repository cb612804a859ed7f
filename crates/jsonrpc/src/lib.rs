//! JSON-RPC 2.0 in both directions, with one message on each line.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod message;
mod peer;

pub use message::{Error, Incoming, MAX_LINE_BYTES};
pub use peer::{NoAnswer, Peer, Withdrawal, Writing};
