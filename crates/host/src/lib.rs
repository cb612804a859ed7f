//! The life cycle of tasks: a [`Host`] starts a project's runs, stores them in a [`RunLog`] and
//! resumes them. A [`Task`] is one input with all the runs that it takes, and any process can read,
//! answer and cancel it.
//!
//! Every front end, such as the command and the server, starts its runs here. This crate knows
//! nothing of displays or protocols.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.
//!
//! ```
//! use llm_do_host::{Host, MemoryLog, RunSpec, project::{Project, RuntimeEvent}};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = "../../examples/three-ways";
//! let project = Project::builder("rater.agent").working_folder(folder).model("script:offline.yaml");
//! let host = Host::new(project.load()?).with_log(MemoryLog::new());
//! let ignore = |_: &RuntimeEvent| {};
//!
//! let (first, run) = host.start(RunSpec::from("Nobody can log in."), ignore).await?;
//! assert_eq!(run.await.into_result()?, "5");
//!
//! let next = RunSpec::from("Now it is only slow.").following(first.id());
//! let (_, run) = host.start(next, ignore).await?;
//! assert_eq!(run.await.into_result()?, "3");
//! # Ok(()) }
//! ```

mod aftermath;
mod answerer;
mod caller;
mod changes;
mod checkpoints;
mod choice;
mod conversation;
mod error;
mod events;
mod group;
mod handle;
mod host;
mod launch;
mod live;
mod log;
mod notifier;
mod overrides;
mod program;
mod recording;
mod remote;
mod request_view;
mod rerun;
mod run_changes;
mod runs;
mod spec;
mod task;
mod turns;

pub use changes::ChangesPlace;
pub use conversation::Conversation;
pub use error::{HostError, Loss, WhyNothingWaits};
pub use events::Events;
pub use handle::RunHandle;
pub use host::Host;
pub use llm_do_project as project;
pub use log::{Detail, LogClaim, LogReader, LogWriter, MemoryLog, RunLog, TakeMessage};
pub use overrides::Overrides;
pub use request_view::{
    FileView, MessageView, RequestOutline, RequestStatus, RequestView, TokenShares,
};
pub use rerun::{Anew, Forecast, Rerun};
pub use runs::Runs;
pub use spec::{Answer, Approvals, RunSpec};
pub use task::{Answered, Cancellation, Facts, Requests, Task, TaskState};
// These serve llm-do's own front ends, and may change in any release.
#[doc(hidden)]
pub use {
    aftermath::{Aftermath, PutBack, PutBackError},
    answerer::local_answerer,
    choice::ProjectChoice,
    conversation::{Files, Rewind, RewindError, Rewound},
    group::{Group, Terms},
    host::{Begun, NextStep, SoFar},
    launch::{Launch, Placement, Resumption},
    llm_do_worktree as worktree,
    notifier::Warn,
    remote::{Following, Order, Place, Remote, RemoteRun, Standing, Watcher},
    rerun::{RerunOf, TaskChanges},
    run_changes::{ChangesError, RunChanges},
    task::{
        Aim, Attempts, ListedConversation, Needs, PruneRule, Pruning, age_of, conversations_in,
        kept_rules_for,
    },
    turns::SentMessage,
};
