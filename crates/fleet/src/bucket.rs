//! JSON objects under one prefix of an S3 bucket. Requests are retried while the store is
//! unavailable.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::try_join_all;
use llm_do_host::project::{
    journal::{JournalError, parse_record},
    runtime::new_run_id,
};
use object_store::{
    Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::store_error::{Action, Meaning, OpenError, StoreFault};

pub(crate) type Result<T, E = JournalError> = std::result::Result<T, E>;

/// How long a service may be unavailable before the work that needs it fails. That is longer than a
/// restart.
pub(crate) const OUTAGE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a service gets to answer the first request.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// The version of the layout, in the object `format` and in each run's first chunk.
pub(crate) const VERSION: u64 = 1;
/// A store that lists in no order puts this many names in order once in 40,320 tries.
const ORDER_SAMPLES: usize = 8;

#[derive(Clone)]
pub(crate) struct Bucket {
    s3: AmazonS3,
    url: Arc<str>,
    /// Empty, or with a slash at its end.
    prefix: Arc<str>,
    pub(crate) requests: Arc<AtomicU64>,
    /// For how long a request is retried.
    patience: Duration,
    is_read_only: bool,
    /// While this is true, every request fails at once.
    is_lost: watch::Sender<bool>,
}

/// One page of a listing. The names are what follows the folder that was listed.
#[derive(Default)]
pub(crate) struct Page {
    /// Each with the time of its last change, in Unix milliseconds.
    pub(crate) objects: Vec<(String, u64)>,
    pub(crate) folders: Vec<String>,
    pub(crate) next: Option<String>,
}

fn client(name: &str, variables: Vec<(String, String)>) -> Result<AmazonS3, Error> {
    let mut builder = AmazonS3Builder::new();
    for (name, value) in variables {
        if name.starts_with("AWS_")
            && let Ok(key) = name.to_lowercase().parse()
        {
            builder = builder.with_config(key, value);
        }
    }
    builder
        .with_bucket_name(name)
        // The library would not repeat a conditional write whose reply was lost, so all retries are made here.
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
        // A bulk delete reports a missing permission in a way that looks like a passing failure.
        .with_disable_bulk_delete(true)
        .build()
}

impl Bucket {
    /// Opens `s3://bucket/prefix` with the usual `AWS_` variables, and checks that it can do all
    /// that a fleet needs.
    pub(crate) async fn open(
        url: &str,
        variables: Vec<(String, String)>,
    ) -> Result<Self, OpenError> {
        let (name, prefix) = url
            .strip_prefix("s3://")
            .map(|place| place.split_once('/').unwrap_or((place, "")))
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| OpenError::BadAddress(url.into()))?;
        let unusable = |fault| OpenError::Unusable { url: url.into(), fault };
        let prefix = Path::parse(prefix.trim_matches('/'))
            .map_err(|error| unusable(StoreFault::Failed(error.into())))?;
        let prefix: String = prefix.parts().map(|part| format!("{}/", part.as_ref())).collect();
        let mut bucket = Self {
            s3: client(name, variables).map_err(|error| unusable(StoreFault::Failed(error)))?,
            url: url.trim_end_matches('/').into(),
            prefix: prefix.into(),
            requests: Arc::default(),
            patience: PROBE_TIMEOUT,
            is_read_only: false,
            is_lost: watch::Sender::new(false),
        };
        bucket.check().await.map_err(unusable)?;
        Ok(Self { patience: OUTAGE_TIMEOUT, ..bucket })
    }

    async fn check(&mut self) -> Result<(), StoreFault> {
        match self.check_conditional_writes().await {
            Err(StoreFault::Denied { .. }) => self.is_read_only = true,
            checked => checked?,
        }
        // First by itself, so that wrong keys are not reported as some permission or other.
        self.check_version().await?;
        tokio::try_join!(self.check_removal(), self.check_order()).map(drop)
    }

    async fn check_conditional_writes(&self) -> Result<(), StoreFault> {
        let version = PutPayload::from(VERSION.to_string());
        // In a new store the first write succeeds.
        for _ in 0..2 {
            match self.write(Action::Create, "format", &version).await {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(StoreFault::Failed(Error::NotImplemented { .. })) => break,
                Err(fault) => return Err(fault),
            }
        }
        Err(StoreFault::NoConditionalWrites)
    }

    async fn check_version(&self) -> Result<(), StoreFault> {
        let Some(stored) = self.bytes("format").await? else { return Ok(()) };
        match serde_json::from_slice::<u64>(stored.as_ref()) {
            Ok(version) if version <= VERSION => Ok(()),
            Ok(_) => Err(StoreFault::Newer),
            Err(error) => Err(StoreFault::DamagedFormat(error)),
        }
    }

    /// A store checks the permission even for an object that does not exist. The key is new each
    /// time, since R2 allows one write a second to a key.
    async fn check_removal(&self) -> Result<(), StoreFault> {
        if self.is_read_only {
            return Ok(());
        }
        self.remove(&format!("probes/{}", new_run_id())).await
    }

    /// Every listing checks its order, so this only makes sure that there is something to list.
    async fn check_order(&self) -> Result<(), StoreFault> {
        let samples = self.sorted_page("order", "", None).await?.objects.len();
        if samples >= ORDER_SAMPLES || self.is_read_only {
            return Ok(());
        }
        let empty = PutPayload::from("null");
        let keys: Vec<_> = (0..ORDER_SAMPLES).rev().map(|name| format!("order/{name}")).collect();
        try_join_all(keys.iter().map(|key| self.write(Action::Write, key, &empty))).await?;
        self.sorted_page("order", "", None).await.map(drop)
    }

    /// The same bucket, for finding out within seconds whether it answers.
    pub(crate) fn for_probing(&self) -> Self {
        Self { patience: PROBE_TIMEOUT, is_lost: watch::Sender::new(false), ..self.clone() }
    }

    pub(crate) fn set_lost(&self, is_lost: bool) {
        self.is_lost.send_replace(is_lost);
    }

    async fn until_lost(&self) -> StoreFault {
        // This fails only without a sender, and `self` has one.
        let _ = self.is_lost.subscribe().wait_for(|is_lost| *is_lost).await;
        StoreFault::Lost
    }

    /// Returns once this process has given up on the store, for work that waits on something else.
    pub(crate) async fn lost(&self) -> JournalError {
        self.error("read", "", self.until_lost().await)
    }

    fn path(&self, key: &str) -> Path {
        let whole = format!("{}{key}", self.prefix);
        Path::parse(&whole).unwrap_or_else(|_| whole.into())
    }

    pub(crate) fn url_of(&self, key: &str) -> String {
        format!("{}/{key}", self.url)
    }

    pub(crate) fn error(
        &self,
        action: &'static str,
        key: &str,
        why: impl ToString,
    ) -> JournalError {
        JournalError::Io {
            action,
            path: self.url_of(key).into(),
            source: io::Error::other(why.to_string()),
        }
    }

    fn cannot(&self, action: Action, key: &str) -> impl Fn(StoreFault) -> JournalError {
        move |fault| self.error(action.verb(), key, fault)
    }

    /// Makes a request, with retries. Returns `None` if the object is missing or, for a request
    /// that creates it, already exists.
    async fn request<T, F>(
        &self,
        action: Action,
        key: &str,
        send: impl Fn(Path) -> F,
    ) -> Result<Option<T>, StoreFault>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if self.is_read_only && action.changes_store() {
            return Err(StoreFault::ReadOnly);
        }
        let mut last_fault = StoreFault::Silent;
        let retrying = async {
            let mut pause = Duration::from_millis(50);
            loop {
                self.requests.fetch_add(1, Relaxed);
                let cause = match send(self.path(key)).await {
                    Ok(value) => return Ok(Some(value)),
                    Err(error) => error,
                };
                match action.meaning_of(&cause) {
                    Meaning::NothingToDo => return Ok(None),
                    Meaning::Lasting => return Err(StoreFault::Failed(cause)),
                    Meaning::Denied => {
                        return Err(StoreFault::Denied { permission: action.permission(), cause });
                    }
                    Meaning::Passing => {
                        tracing::debug!(%cause, key, "the store has failed a request");
                        last_fault = StoreFault::Failed(cause);
                    }
                }
                sleep(pause).await;
                pause = (2 * pause).min(Duration::from_secs(1));
            }
        };
        let in_time = tokio::select! {
            biased;
            fault = self.until_lost() => return Err(fault),
            in_time = timeout(self.patience, retrying) => in_time,
        };
        in_time.unwrap_or(Err(last_fault))
    }

    async fn bytes(&self, key: &str) -> Result<Option<impl AsRef<[u8]> + use<>>, StoreFault> {
        let send = |path| async move { self.s3.get(&path).await?.bytes().await };
        self.request(Action::Read, key, send).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let stored = self.bytes(key).await.map_err(self.cannot(Action::Read, key))?;
        let parsed = stored.map(|bytes| parse_record(bytes.as_ref())).transpose();
        parsed.map_err(|error| JournalError::Damaged {
            path: self.url_of(key).into(),
            line: 1,
            why: error.to_string(),
        })
    }

    fn encode(&self, key: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        serde_json::to_vec(value).map_err(|error| self.error("write", key, error))
    }

    async fn write(
        &self,
        action: Action,
        key: &str,
        payload: &PutPayload,
    ) -> Result<bool, StoreFault> {
        let send = |path| async move {
            let mode = if action == Action::Create { PutMode::Create } else { PutMode::Overwrite };
            self.s3.put_opts(&path, payload.clone(), mode.into()).await
        };
        Ok(self.request(action, key, send).await?.is_some())
    }

    pub(crate) async fn put(&self, key: &str, value: &(impl Serialize + Sync)) -> Result<()> {
        let written = self.write(Action::Write, key, &self.encode(key, value)?.into()).await;
        written.map(drop).map_err(self.cannot(Action::Write, key))
    }

    /// Writes an object only if it does not exist. Returns false if another writer's is there.
    /// Writers are told apart by their values, so each must put something of its own in the value.
    pub(crate) async fn create(&self, key: &str, value: &(impl Serialize + Sync)) -> Result<bool> {
        let payload = PutPayload::from(self.encode(key, value)?);
        let cannot = self.cannot(Action::Create, key);
        for _ in 0..100 {
            if self.write(Action::Create, key, &payload).await.map_err(&cannot)? {
                return Ok(true);
            }
            // The existing object may be from this same write, if its first reply was lost. If the
            // object is missing, another write is in progress.
            if let Some(stored) = self.bytes(key).await.map_err(&cannot)? {
                return Ok(payload.iter().flatten().eq(stored.as_ref()));
            }
            sleep(Duration::from_millis(100)).await;
        }
        Err(self.error("write", key, "the store says that it exists, but does not have it"))
    }

    async fn remove(&self, key: &str) -> Result<(), StoreFault> {
        let send = |path| async move { self.s3.delete(&path).await };
        self.request(Action::Remove, key, send).await.map(drop)
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<()> {
        self.remove(key).await.map_err(self.cannot(Action::Remove, key))
    }

    /// What is directly in `folder` and begins with `start`, in the order of the names.
    pub(crate) async fn page(
        &self,
        folder: &str,
        start: &str,
        token: Option<String>,
    ) -> Result<Page> {
        self.sorted_page(folder, start, token).await.map_err(self.cannot(Action::List, folder))
    }

    async fn sorted_page(
        &self,
        folder: &str,
        start: &str,
        token: Option<String>,
    ) -> Result<Page, StoreFault> {
        let whole = &format!("{}{folder}/{start}", self.prefix);
        let options = &PaginatedListOptions {
            delimiter: Some("/".into()),
            page_token: token,
            ..PaginatedListOptions::default()
        };
        let send = |_| async move { self.s3.list_paginated(Some(whole), options.clone()).await };
        let Some(found) = self.request(Action::List, folder, send).await? else {
            return Ok(Page::default());
        };
        if !found.result.objects.is_sorted_by_key(|object| &object.location) {
            return Err(StoreFault::Unsorted);
        }
        let name = |path: &Path| path.filename().unwrap_or_default().to_owned();
        let object = |meta: &ObjectMeta| {
            (name(&meta.location), meta.last_modified.timestamp_millis() as u64)
        };
        Ok(Page {
            objects: found.result.objects.iter().map(object).collect(),
            folders: found.result.common_prefixes.iter().map(name).collect(),
            next: found.page_token,
        })
    }

    /// All the objects that are directly in `folder`.
    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let mut all = self.page(folder, "", None).await?;
        while all.next.is_some() {
            let page = self.page(folder, "", all.next).await?;
            all.objects.extend(page.objects);
            all.next = page.next;
        }
        Ok(all.objects)
    }
}
