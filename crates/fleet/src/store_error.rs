//! Why an object store cannot be used, and which of its failures are worth another try.

use std::{error::Error as _, iter::successors};

use llm_do_host::project::runtime::network::root_cause;
use object_store::{Error, RetryError};

const HINT: &str = "check that it is up and the bucket exists, and AWS_ENDPOINT_URL, \
    AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; an http:// address needs AWS_ALLOW_HTTP=true";

/// Why a store does not open.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The address is not that of a bucket.
    #[error("LLM_DO_STORE must look like s3://bucket/prefix, and is `{0}`")]
    BadAddress(String),
    /// The store fails a request, or lacks something that a fleet needs.
    #[error("cannot use the store {url}: {fault}{}", fault.hint())]
    Unusable {
        /// Its address.
        url: String,
        /// What is wrong.
        fault: StoreFault,
    },
}

/// What is wrong with a store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreFault {
    /// It has failed a request for good, or for too long.
    #[error("{}", root_cause(.0))]
    Failed(Error),
    /// It has sent no reply in time.
    #[error("it does not answer")]
    Silent,
    /// A sender has given up on it.
    #[error(
        "the store has not answered for two minutes; once it is back, `llm-do resume` or the same batch command attaches to the work again"
    )]
    Lost,
    /// The credentials lack a permission.
    #[error("the credentials need the permission {permission}: {}", root_cause(cause))]
    Denied {
        /// Its name on S3.
        permission: &'static str,
        /// What the store has said.
        cause: Error,
    },
    /// It has refused the first write of this process.
    #[error("these credentials may only read; writing needs s3:PutObject and s3:DeleteObject")]
    ReadOnly,
    /// It cannot fence a writer.
    #[error(
        "it has no conditional writes (If-None-Match), without which two workers could make the same call"
    )]
    NoConditionalWrites,
    /// Its lists cannot tell which run is the newest.
    #[error(
        "it does not list its objects in the order of their names, so the newest run cannot be found; use a general purpose bucket, not a directory bucket"
    )]
    Unsorted,
    /// It does not say which version its layout has.
    #[error("its object `format` is damaged: {0}")]
    DamagedFormat(serde_json::Error),
    /// Its layout is of a later version.
    #[error("a newer llm-do has written it; upgrade llm-do")]
    Newer,
}

impl StoreFault {
    /// Wrong keys look like a missing permission.
    fn hint(&self) -> String {
        match self {
            Self::Failed(_) | Self::Silent | Self::Denied { .. } => format!("; {HINT}"),
            _ => String::new(),
        }
    }
}

/// A kind of request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Read,
    List,
    Write,
    /// A write that holds only if the object does not exist.
    Create,
    Remove,
}

/// What a request's error means.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// The object is missing or, for a request that creates it, exists.
    NothingToDo,
    Passing,
    Denied,
    Lasting,
}

fn response_of(error: &Error) -> Option<&RetryError> {
    successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}

fn lacks_bucket(error: &Error) -> bool {
    let body = response_of(error).and_then(RetryError::body);
    body.is_some_and(|body| body.contains("<Code>NoSuchBucket</Code>"))
}

impl Action {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::List => "list",
            Self::Write | Self::Create => "write",
            Self::Remove => "remove",
        }
    }

    pub(crate) fn permission(self) -> &'static str {
        match self {
            Self::Read => "s3:GetObject",
            Self::List => "s3:ListBucket",
            Self::Write | Self::Create => "s3:PutObject",
            Self::Remove => "s3:DeleteObject",
        }
    }

    pub(crate) fn changes_store(self) -> bool {
        !matches!(self, Self::Read | Self::List)
    }

    pub(crate) fn meaning_of(self, error: &Error) -> Meaning {
        match error {
            Error::NotFound { .. }
                if matches!(self, Self::Read | Self::Remove) && !lacks_bucket(error) =>
            {
                Meaning::NothingToDo
            }
            Error::AlreadyExists { .. } if self == Self::Create => Meaning::NothingToDo,
            // The library reports every 409 as `AlreadyExists`, but S3 sends one when two requests
            // conflict. A store that is starting may not know its buckets yet.
            Error::AlreadyExists { .. } | Error::NotFound { .. } | Error::Generic { .. } => {
                Meaning::Passing
            }
            Error::PermissionDenied { .. } => Meaning::Denied,
            _ => Meaning::Lasting,
        }
    }
}
