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

use llm_do_host::project::{
    journal::{JournalError, parse_record},
    runtime::network::root_cause,
};
use object_store::{
    Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};

pub(crate) type Result<T, E = JournalError> = std::result::Result<T, E>;

/// How long a service may be unavailable before the work that needs it fails. That is longer than a
/// restart.
pub(crate) const OUTAGE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a service gets to answer the first request.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// The version of the layout, in the object `format` and in each run's first chunk.
pub(crate) const VERSION: u64 = 1;

#[derive(Clone)]
pub(crate) struct Bucket {
    s3: AmazonS3,
    url: Arc<str>,
    /// Empty, or with a slash at its end.
    prefix: Arc<str>,
    pub(crate) requests: Arc<AtomicU64>,
}

/// One page of a listing. The names are what follows the folder that was listed.
#[derive(Default)]
pub(crate) struct Page {
    /// Each with the time of its last change, in Unix milliseconds.
    pub(crate) objects: Vec<(String, u64)>,
    pub(crate) folders: Vec<String>,
    pub(crate) next: Option<String>,
}

impl Bucket {
    /// Opens `s3://bucket/prefix` with the usual `AWS_` variables, and checks that it can fence a writer.
    pub(crate) async fn open(url: &str, variables: Vec<(String, String)>) -> Result<Self, String> {
        let place =
            url.strip_prefix("s3://").map(|place| place.split_once('/').unwrap_or((place, "")));
        let (name, prefix) = place.filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
            format!("LLM_DO_STORE must look like s3://bucket/prefix, and is `{url}`")
        })?;
        let cannot = |why: String| format!("cannot use the store {url}: {why}");
        let prefix =
            Path::parse(prefix.trim_matches('/')).map_err(|error| cannot(error.to_string()))?;
        let settings = variables.into_iter().filter(|(name, _)| name.starts_with("AWS_"));
        let settings =
            settings.filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
        let builder = settings
            .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
        // The library would not repeat a conditional write whose reply was lost, so all retries are made here.
        let builder = builder
            .with_bucket_name(name)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let bucket = Self {
            s3: builder.build().map_err(|error| cannot(error.to_string()))?,
            url: url.trim_end_matches('/').into(),
            prefix: prefix
                .parts()
                .map(|part| format!("{}/", part.as_ref()))
                .collect::<String>()
                .into(),
            requests: Arc::default(),
        };
        let hint = "check that it is up and the bucket exists, and AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; an http:// address needs AWS_ALLOW_HTTP=true";
        match timeout(PROBE_TIMEOUT, bucket.has_conditional_writes()).await {
            Ok(Ok(true)) => {}
            Ok(Ok(false) | Err(Error::NotImplemented { .. })) => {
                return Err(cannot("it has no conditional writes (If-None-Match), without which two workers could make the same call".into()));
            }
            Ok(Err(error)) => return Err(cannot(format!("{}; {hint}", root_cause(&error)))),
            Err(_) => return Err(cannot(format!("it does not answer; {hint}"))),
        }
        match bucket.get::<u64>("format").await.map_err(|error| error.to_string())? {
            Some(version) if version > VERSION => {
                Err(cannot("a newer llm-do has written it; upgrade llm-do".into()))
            }
            _ => Ok(bucket),
        }
    }

    async fn has_conditional_writes(&self) -> Result<bool, Error> {
        for _ in 0..2 {
            self.requests.fetch_add(1, Relaxed);
            match self
                .s3
                .put_opts(&self.path("format"), VERSION.to_string().into(), PutMode::Create.into())
                .await
            {
                Ok(_) => {}
                Err(Error::AlreadyExists { .. }) => return Ok(true),
                Err(error) => return Err(error),
            }
        }
        Ok(false)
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

    /// Makes a request, with retries. Returns `None` if the object is missing or, for a request
    /// that creates it, already exists.
    async fn request<T, F>(
        &self,
        action: &'static str,
        key: &str,
        send: impl Fn(Path) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (deadline, mut pause) = (Instant::now() + OUTAGE_TIMEOUT, Duration::from_millis(50));
        loop {
            self.requests.fetch_add(1, Relaxed);
            match send(self.path(key)).await {
                Ok(value) => return Ok(Some(value)),
                Err(Error::NotFound { .. }) if action != "write" => return Ok(None),
                Err(Error::AlreadyExists { .. }) => return Ok(None),
                Err(error @ (Error::Generic { .. } | Error::NotFound { .. }))
                    if Instant::now() < deadline =>
                {
                    tracing::debug!(%error, key, "the store has failed a request");
                }
                Err(error) => return Err(self.error(action, key, root_cause(&error))),
            }
            sleep(pause).await;
            pause = (2 * pause).min(Duration::from_secs(1));
        }
    }

    async fn bytes(&self, key: &str) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        self.request("read", key, |path| async move { self.s3.get(&path).await?.bytes().await })
            .await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.bytes(key).await?.map(|bytes| parse_record(bytes.as_ref())).transpose();
        parsed.map_err(|error| JournalError::Damaged {
            path: self.url_of(key).into(),
            line: 1,
            why: error.to_string(),
        })
    }

    fn encode(&self, key: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        serde_json::to_vec(value).map_err(|error| self.error("write", key, error))
    }

    async fn write(&self, key: &str, payload: &PutPayload, mode: PutMode) -> Result<bool> {
        let mode = &mode;
        let send = |path| async move {
            self.s3.put_opts(&path, payload.clone(), mode.clone().into()).await
        };
        Ok(self.request("write", key, send).await?.is_some())
    }

    pub(crate) async fn put(&self, key: &str, value: &(impl Serialize + Sync)) -> Result<()> {
        self.write(key, &self.encode(key, value)?.into(), PutMode::Overwrite).await.map(drop)
    }

    /// Writes an object only if it does not exist. Returns false if another writer's is there.
    pub(crate) async fn create(&self, key: &str, value: &(impl Serialize + Sync)) -> Result<bool> {
        let payload = PutPayload::from(self.encode(key, value)?);
        for _ in 0..100 {
            if self.write(key, &payload, PutMode::Create).await? {
                return Ok(true);
            }
            // The existing object may be from this same write, if its first reply was lost. If the
            // object is missing, another write is in progress.
            if let Some(stored) = self.bytes(key).await? {
                return Ok(payload.iter().flatten().eq(stored.as_ref()));
            }
            sleep(Duration::from_millis(100)).await;
        }
        Err(self.error("write", key, "the store says that it exists, but does not have it"))
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<()> {
        self.request("remove", key, |path| async move { self.s3.delete(&path).await })
            .await
            .map(drop)
    }

    /// What is directly in `folder` and begins with `start`, in the order of the names.
    pub(crate) async fn page(
        &self,
        folder: &str,
        start: &str,
        token: Option<String>,
    ) -> Result<Page> {
        let whole = &format!("{}{folder}/{start}", self.prefix);
        let options = &PaginatedListOptions {
            delimiter: Some("/".into()),
            page_token: token,
            ..PaginatedListOptions::default()
        };
        let send = |_| async move { self.s3.list_paginated(Some(whole), options.clone()).await };
        let Some(found) = self.request("list", folder, send).await? else {
            return Ok(Page::default());
        };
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
