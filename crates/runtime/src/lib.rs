//! The agent loop: [`Model`]s, [`Tool`]s and an [`Approver`] go in, and one ordered stream of
//! [`RuntimeEvent`]s comes out through an [`EventCallback`].
//!
//! This crate knows nothing of HTTP, of terminals, or of who reads the events.
//!
//! ```
//! use llm_do_runtime::{events::*, *};
//!
//! struct Greeter;
//!
//! #[async_trait]
//! impl Model for Greeter {
//!     fn id(&self) -> &str {
//!         "greeter"
//!     }
//!
//!     async fn reply(&self, _: &ModelRequest<'_>, deltas: &Deltas) -> Result<Reply, ModelError> {
//!         deltas.text("Hello").await;
//!         let blocks = vec![BlockContent::Text("Hello".into()).into()];
//!         Ok(Reply::new(AssistantTurn::new(self.id(), blocks), None))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let runtime = Runtime::builder(Agent::new("main", std::sync::Arc::new(Greeter))).build();
//! let outcome = runtime.run("Hi", |event: &RuntimeEvent| println!("{event:?}")).await;
//! assert_eq!(outcome, Outcome::Completed("Hello".into()));
//! # }
//! ```

mod agent;
mod agent_loop;
mod agent_tool;
mod approval;
mod before;
mod callback;
mod caller;
mod cancel;
mod code;
mod context;
mod dispatch;
mod emitter;
mod fn_tool;
mod input;
mod model;
mod output;
mod queue;
mod repeats;
mod request;
mod resume;
mod retry;
mod rules;
mod run;
mod run_request;
mod runtime;
mod schema;
mod secrets;
mod server_tool;
mod session;
mod step;
#[doc(hidden)]
pub mod support;
mod tool;
mod toolset;
mod turn;

pub use agent::Agent;
pub use agent_tool::{AgentApproval, AgentTool};
pub use approval::{Approver, Decision};
pub use async_trait::async_trait;
pub use before::BeforeStep;
pub use callback::{CallbackError, CallbackReturn, EventCallback};
pub use cancel::CancelHandle;
pub use fn_tool::FnTool;
pub use input::{AttachmentSource, InputSource, PromptPart, Prompter};
pub use llm_do_runtime_events::{self as events, Outcome, RuntimeEvent};
pub use model::{Deltas, LoadProgress, Model, ModelError, ModelErrorKind, ModelRequest, Reply};
pub use resume::{Awaited, Checkpoint};
pub use rules::Subject;
pub use run_request::RunRequest;
pub use runtime::{Runtime, RuntimeBuilder};
pub use server_tool::ServerStep;
pub use session::{RunResource, Session};
pub use tool::{Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec};
pub use toolset::{Toolset, ToolsetContext};
