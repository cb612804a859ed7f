//! The local model, driven through the runtime.
#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod downloads;
mod files;
mod mock_hub;
mod qwen3;
mod real_model;
mod replies;
mod run;
mod schemas;
mod tiny;
