//! The messages. Their doc comments are the descriptions in the schema, from which the libraries'
//! types are generated.

mod callbacks;
mod many;
mod project;
mod run;
mod schema;
mod settings;
mod stored;

use llm_do_host::project::tools::CodeRequest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::{callbacks::*, many::*, project::*, run::*, settings::*, stored::*};
pub use self::{schema::schema, stored::StoredRun};

/// Rises only with a change that would break a client. New methods and fields do not.
pub(crate) const VERSION: u32 = 1;

/// The id of a request of the client's.
pub(crate) type RequestId = u64;

/// A method's name, which its parameters know.
pub(crate) trait Method {
    const NAME: &'static str;
}

/// Lists the methods once, for the dispatch and for the schema.
macro_rules! methods {
    ($($side:ident { $($name:literal: $params:ident $(-> $result:ty)?,)* })*) => {
        $($(impl Method for $params {
            const NAME: &'static str = $name;
        })*)*

        fn describe_methods(all: &mut schema::Methods) {
            $($(all.$side::<$params>()$(.result::<$result>())?;)*)*
        }
    };
}

methods! {
    of_client {
        "initialize": Initialize -> Initialized,
        "project.open": OpenProject -> ProjectOpened,
        "project.close": CloseProject -> (),
        "run.start": StartRun -> RunEnded,
        "run.resume": ResumeRun -> RunEnded,
        "run.rerun": RerunRun -> RunEnded,
        "runs.list": ListRuns -> RunList,
        "runs.answer": AnswerRun -> (),
        "runs.steer": SteerRun -> bool,
        "runs.cancel": CancelTask -> (),
        "batch.run": RunBatch -> BatchEnded,
        "eval.run": RunEval -> EvalEnded,
        "function.ask": FunctionAsks -> serde_json::Value,
        "function.withdraw": FunctionWithdraws,
        "function.progress": FunctionProgress,
        "cancel": Cancel,
    }
    of_process {
        "function.call": CallFunction -> FunctionReturned,
        "approval.ask": AskApproval -> Answer,
        "progress": Progress,
        "warning": Warning,
    }
}

/// Agrees on the protocol. It is the first request, and the next need not wait for its answer.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Initialize {
    /// The version that the client speaks.
    pub(crate) protocol: u32,
    /// The client's name, which is recorded with its answers to approvals.
    pub(crate) client: Option<String>,
}

/// The process is ready.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Initialized {
    /// The version of the protocol.
    pub(crate) protocol: u32,
    /// The version of llm-do.
    pub(crate) version: &'static str,
}

/// Stops the work of a request. Either side may send it, for a request of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cancel {
    /// The request's id.
    pub(crate) id: RequestId,
    /// The client is shutting down, and nobody has asked for the stop. So the run is due to be resumed.
    #[serde(default)]
    pub(crate) due: bool,
}

/// Something that the user should know, and that no event of a run has.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Warning {
    pub(crate) message: String,
}

/// A running function calls an agent or a tool, asks a person, or has a step recorded.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FunctionAsks {
    /// The `call` of its `function.call`.
    pub(crate) call: u64,
    pub(crate) ask: CodeRequest,
}

/// The `data` of an error.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FaultData {
    pub(crate) kind: FaultKind,
}

/// Why a request has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FaultKind {
    /// The request, or something that it names, is wrong.
    Usage,
    /// The project does not load.
    InvalidProject,
    /// No such run is stored.
    NoSuchRun,
    /// The task's state forbids it: the task is running, cancelled or answered already, say.
    Conflict,
    /// The run was another project's, or had functions that this one lacks.
    Mismatch,
    /// The stored runs cannot be read or written.
    Storage,
    /// The request was cancelled, or its function was.
    Cancelled,
    /// The call that a function made has failed.
    Failed,
    /// A person, a rule or a hook has refused that call.
    Denied,
    /// That call was cut off, and may or may not have taken effect.
    UnknownOutcome,
    /// A bug.
    Internal,
}
