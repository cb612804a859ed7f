//! The agent loop: [`Model`]s, [`Tool`]s and an [`Approver`] go in, and one ordered stream of
//! [`RuntimeEvent`]s comes out through an [`EventCallback`].
//!
//! This crate knows nothing of HTTP, of terminals, or of who reads the events. Each of its folders
//! uses only those before it: `schema`, `call`, `repair`, `history`, `reuse`, `run`,
//! `agent`, `agent_loop`.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.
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
mod call;
#[doc(hidden)]
pub mod environment;
#[doc(hidden)]
pub mod exact_json;
mod history;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod network;
mod repair;
mod request;
mod reuse;
#[doc(hidden)]
pub mod rules;
mod run;
mod runtime;
#[doc(hidden)]
pub mod schema;

pub use agent::{
    agent_tool::{AgentApproval, AgentTool},
    before::BeforeStep,
    definition::Agent,
    deltas::Deltas,
    fn_tool::FnTool,
    input::{PromptPart, Prompter},
    model::{LoadProgress, Model, ModelError, ModelErrorKind, ModelRequest, Reply},
    server_step::ServerStep,
    tool::{Tool, ToolContext},
    toolset::Toolset,
    toolset_context::ToolsetContext,
};

pub use async_trait::async_trait;
pub use call::{
    approver::{Approver, Decision},
    hook::{Hook, HookEvent},
    output::{ToolError, ToolOutput},
    review::Review,
    rules::Subject,
    spec::ToolSpec,
};
pub use history::checkpoint::{Awaited, Checkpoint};
pub use llm_do_runtime_events::{self as events, Outcome, RuntimeEvent};
pub use request::RunRequest;
pub use run::{
    attachments::{AttachmentSource, InputSource},
    callback::{CallbackError, CallbackReturn, EventCallback},
    cancel::CancelHandle,
    session::{RunResource, Session},
    steering::SteerHandle,
};
pub use runtime::{Runtime, RuntimeBuilder};
#[doc(hidden)]
pub use {
    agent::{tool::ToolFinder, toolset::Equipment, variables::placeholders},
    agent_loop::{
        code::{
            call::CodeCall,
            queue::{CallEnd, CallQueue, LeftCalls},
        },
        form::FormReply,
        nested::{AgentFailure, AgentFailureKind},
    },
    call::declaration::{declaration, identifier},
    history::requests::{Ending, RequestLog, StoredReply, StoredRequest},
    reuse::{earlier::EarlierTask, plan::StepNameError, state::Reuse},
    run::{
        background::BackgroundReport,
        budget::{Budget, BudgetLimits},
        secrets::MASK,
        stamps::new_run_id,
    },
};
