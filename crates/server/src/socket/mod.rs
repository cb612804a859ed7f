//! Responses over a WebSocket, one at a time.
//!
//! A connection can continue even a response with `store: false`. It keeps its newest such conversation in
//! a log in memory, and nothing of that reaches the disk.

mod connection;
mod steering;

pub(crate) use self::connection::converse;
