//! Fetches one file into the cache. It gets its name only once it is whole and verified.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
    time::{Duration, Instant},
};

use reqwest::{StatusCode, header};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{
    HubError, RepoCache,
    cache::{at, open_to_append},
    client::{Client, RemoteFile, header_text, network},
};

const REPORT_EVERY: Duration = Duration::from_millis(200);
/// The waits before retrying a download that failed without making progress.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

pub(super) async fn fetch_file(
    client: &Client<'_>,
    cache: &RepoCache,
    commit: &str,
    file: &RemoteFile,
    meter: &mut Meter<'_>,
) -> Result<(), HubError> {
    let hash = file.hash()?;
    let blob = cache.blob(hash);
    let path = blob.with_extension("incomplete");
    // While another process downloads the file, report its progress.
    let watch = || meter.show(path.metadata().map_or(0, |partial| partial.len()));
    let _lock = cache.lock(hash, watch).await?;

    let is_whole = |path: &Path| path.metadata().is_ok_and(|found| found.len() == file.size);
    if !is_whole(&cache.snapshot(commit).join(&file.path)) {
        if !is_whole(&blob) {
            download(client, commit, file, &path, meter).await?;
            fs::rename(&path, &blob).map_err(|error| at(&blob, error))?;
        }
        cache.link(commit, &file.path, hash)?;
    }
    meter.finish_file(file.size);
    Ok(())
}

async fn download(
    client: &Client<'_>,
    commit: &str,
    file: &RemoteFile,
    path: &Path,
    meter: &mut Meter<'_>,
) -> Result<(), HubError> {
    let mut partial = Partial::resume(path, file).await?;
    let mut inherited = partial.length > 0;
    let (mut delays, mut furthest) = (RETRY_DELAYS.iter(), partial.length);
    loop {
        match partial.fill(client, commit, meter).await {
            Ok(()) if partial.hasher.hex() == file.hash()? => {
                return Ok(partial.out.sync_all().map_err(|error| at(path, error))?);
            }
            // The hash may be wrong because of a partial file from an earlier run, so start again
            // once.
            Ok(()) if inherited => {
                inherited = false;
                partial.restart()?;
            }
            Ok(()) => {
                drop(partial);
                fs::remove_file(path).map_err(|error| at(path, error))?;
                return Err(HubError::Checksum(file.path.clone()));
            }
            Err(HubError::Network(_)) if partial.length > furthest => {
                (delays, furthest) = (RETRY_DELAYS.iter(), partial.length);
            }
            Err(error @ HubError::Network(_)) => {
                tracing::debug!(%error, file = file.path, "a download failed");
                tokio::time::sleep(*delays.next().ok_or(error)?).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// The start of a file, and its hash so far.
struct Partial<'a> {
    file: &'a RemoteFile,
    path: &'a Path,
    out: File,
    length: u64,
    hasher: Hasher,
}

impl<'a> Partial<'a> {
    async fn resume(path: &'a Path, file: &'a RemoteFile) -> io::Result<Self> {
        let (out, hasher) = (open_to_append(path)?, Hasher::new(file));
        let mut partial = Self { file, path, out, length: 0, hasher };
        let mut buffer = vec![0; 1 << 20];
        loop {
            let read = partial.out.read(&mut buffer).map_err(|error| at(path, error))?;
            if read == 0 {
                return Ok(partial);
            }
            partial.count(&buffer[..read]);
            // Gigabytes take seconds, and the run may be cancelled meanwhile.
            tokio::task::yield_now().await;
        }
    }

    fn count(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
    }

    fn restart(&mut self) -> io::Result<()> {
        (self.length, self.hasher) = (0, Hasher::new(self.file));
        File::create(self.path).map(drop).map_err(|error| at(self.path, error))
    }

    /// Makes one request for the rest.
    async fn fill(
        &mut self,
        client: &Client<'_>,
        commit: &str,
        meter: &mut Meter<'_>,
    ) -> Result<(), HubError> {
        let RemoteFile { path: name, size, .. } = self.file;
        if self.length >= *size {
            return Ok(());
        }
        let mut response = client.open(commit, name, self.length).await?;
        let range = header_text(&response, header::CONTENT_RANGE).unwrap_or_default();
        if response.status() == StatusCode::OK {
            self.restart()?;
        } else if !range.starts_with(&format!("bytes {}-", self.length)) {
            return Err(HubError::BadAnswer(format!("it sent the wrong part of {name}")));
        }
        while self.length < *size {
            meter.show(self.length);
            let chunk = response.chunk().await.map_err(network)?;
            let chunk = chunk.ok_or_else(|| HubError::Network(format!("{name} ended early")))?;
            self.out.write_all(&chunk).map_err(|error| at(self.path, error))?;
            self.count(&chunk);
        }
        Ok(())
    }
}

enum Hasher {
    Sha256(Sha256),
    GitBlob(Sha1),
}

impl Hasher {
    fn new(file: &RemoteFile) -> Self {
        if file.is_large() {
            Self::Sha256(Sha256::new())
        } else {
            Self::GitBlob(Sha1::new_with_prefix(format!("blob {}\0", file.size)))
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::GitBlob(hasher) => hasher.update(bytes),
        }
    }

    fn hex(&self) -> String {
        match self {
            Self::Sha256(hasher) => hex::encode(hasher.clone().finalize()),
            Self::GitBlob(hasher) => hex::encode(hasher.clone().finalize()),
        }
    }
}

/// Reports the progress of all of a model's files as one number, a few times a second.
pub(super) struct Meter<'a> {
    report: &'a dyn Fn(u64, u64),
    total: u64,
    finished_files: u64,
    last_report: Option<Instant>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(total: u64, report: &'a dyn Fn(u64, u64)) -> Self {
        Self { report, total, finished_files: 0, last_report: None }
    }

    /// Only [`finish`](Self::finish) says that all is done.
    fn show(&mut self, of_this_file: u64) {
        let done = self.finished_files.saturating_add(of_this_file);
        if done < self.total && self.last_report.is_none_or(|last| last.elapsed() >= REPORT_EVERY) {
            self.last_report = Some(Instant::now());
            (self.report)(done, self.total);
        }
    }

    fn finish_file(&mut self, size: u64) {
        self.finished_files += size;
    }

    pub(super) fn finish(self) {
        (self.report)(self.total, self.total);
    }
}
