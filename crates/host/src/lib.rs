//! The life cycle of runs: a [`Host`] starts a project's runs, stores them in a [`RunLog`], resumes
//! them, and lets any process watch, answer and cancel them.
//!
//! Every front end, such as the command and the server, starts its runs here. This crate knows
//! nothing of displays or protocols.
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

mod answerer;
mod caller;
mod changes;
mod checkpoints;
mod conversation;
mod error;
mod events;
mod handle;
mod host;
mod live;
mod log;
mod overrides;
mod recording;
mod remote;
mod run_changes;
mod runs;
mod spec;

#[doc(hidden)]
pub use answerer::local_answerer;
pub use changes::ChangesPlace;
pub use conversation::Conversation;
pub use error::HostError;
pub use events::Events;
pub use handle::RunHandle;
pub use host::Host;
pub use llm_do_project as project;
#[doc(hidden)]
pub use llm_do_worktree as worktree;
pub use log::{Detail, LogClaim, LogReader, LogWriter, MemoryLog, RunLog, TakeMessage};
pub use overrides::Overrides;
#[doc(hidden)]
pub use remote::{FLEET_MARK, JUDGE_MARK, Remote, RemoteRun, follow_remote};
#[doc(hidden)]
pub use run_changes::{RunChanges, quoted_path};
pub use runs::Runs;
pub use spec::{Answer, Approvals, RunSpec};
