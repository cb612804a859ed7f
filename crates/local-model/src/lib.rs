//! A language model that runs in this process, on the CPU: no key, no server, no system package.
//!
//! [`LocalModel`] runs Llama, Qwen3 and Granite models from safetensors or GGUF, on disk or from the
//! Hugging Face hub.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.
//!
//! ```no_run
//! use std::{path::Path, sync::Arc};
//!
//! use llm_do_local_model::LocalModel;
//! use llm_do_runtime::{Agent, Runtime, RuntimeEvent};
//!
//! # async fn example() {
//! let model = LocalModel::new(Some("ibm-granite/granite-4.0-350m"), Path::new("."));
//! let runtime = Runtime::builder(Agent::new("main", Arc::new(model))).build();
//! let outcome = runtime.run("Name a river.", |_: &RuntimeEvent| ()).await;
//! # }
//! ```

mod background;
mod chat;
mod checkpoint;
mod compute;
mod constraint;
mod conversations;
mod engine;
mod error;
mod hub;
mod model;
mod network;
#[cfg(test)]
mod reference;
mod sampling;
mod scheduler;
mod source;
#[cfg(test)]
#[path = "../tests/it/tiny.rs"]
#[expect(dead_code, reason = "the integration tests use the rest")]
mod tiny;
mod writer;

pub use hub::Hub;
pub use model::LocalModel;
