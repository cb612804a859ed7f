//! What the end-to-end tests and the benchmark share. It drives the real binary from outside, and
//! uses none of the workspace's crates.

pub mod chat;
pub mod dialects;
pub mod fleet;
pub mod flows;
pub mod journal;
pub mod layers;
pub mod office;
pub mod process;
pub mod protocol;
pub mod records;
pub mod s3;
pub mod sandbox;
pub mod served;
pub mod server;
pub mod terminal;
pub mod throttled;
