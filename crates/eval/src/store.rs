//! Stored evals: `ID.jsonl` is the ledger of one that is unfinished, and `ID.json` the report of one that has finished.

use std::{
    collections::HashSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use llm_do_batch::{Error, Ledger, LedgerWatch};
use llm_do_host::{
    Host, Needs,
    project::{
        Project,
        journal::{Origin, open_private},
    },
    worktree::text,
};
use serde::{Deserialize, Serialize};

use crate::{report::Report, reuse::SourceName, trial_report::Trial};

const MAX_REPORT_BYTES: u64 = 1 << 30;

/// A folder of evals.
#[derive(Clone)]
pub struct EvalStore(pub PathBuf);

/// The ledger's first record, which identifies the eval.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub(crate) id: String,
    /// The project's folder.
    pub project: String,
    /// The scope of the program that runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) scope: Option<String>,
    /// The names of the cases. Their trials follow one another, model by model.
    #[serde(default)]
    pub cases: Vec<String>,
    /// The file of each case. Not every stored ledger has them.
    #[serde(default)]
    pub files: Vec<String>,
    /// What tells each case from the others, where its name does not.
    #[serde(default)]
    pub rows: Vec<Option<String>>,
    /// The models that are tested.
    #[serde(default)]
    pub models: Vec<String>,
    /// The trials of each case with each model.
    #[serde(default)]
    pub repeat: usize,
    /// What the project's code was like. Not every stored ledger has it.
    #[serde(default)]
    pub(crate) origin: Option<Origin>,
    /// What it reuses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<SourceName>,
    /// A digest of the agents' files, the cases, the models and the repeats.
    pub(crate) digest: String,
    /// The same without the agents' files. Not every stored ledger has it.
    #[serde(default)]
    pub(crate) trials_digest: Option<String>,
}

/// The header that the report's ledger had, without the digests.
impl From<&Report> for Header {
    fn from(report: &Report) -> Self {
        Self {
            id: report.id.clone(),
            project: report.project.clone(),
            scope: report.scope.clone(),
            cases: report.each_case().map(|case| case.name.clone()).collect(),
            files: report.each_case().map(|case| case.file.clone()).collect(),
            rows: report.each_case().map(|case| case.row.clone()).collect(),
            models: report.models.iter().map(|model| model.model.clone()).collect(),
            repeat: report.repeat,
            origin: None,
            source: None,
            digest: String::new(),
            trials_digest: None,
        }
    }
}

impl Header {
    /// Gives the share of this eval's cases that another eval has, as `--baseline last` asks.
    pub(crate) fn share_of_cases(&self) -> impl Fn(&Report) -> f64 + Copy + use<'_> {
        |old: &Report| {
            // An eval with errors has a report already, which is not its own baseline.
            if old.project != self.project || old.scope != self.scope || old.id == self.id {
                return 0.0;
            }
            let names: HashSet<_> = old.each_case().map(|case| (&case.file, &case.name)).collect();
            let shared = self.files.iter().zip(&self.cases).filter(|key| names.contains(key));
            shared.count() as f64 / self.cases.len() as f64
        }
    }
}

/// The report that `last` stands for among `stored`, which is newest first. It prefers an eval that
/// had most of the cases. One that ran only a few, under a filter, is seldom what is meant.
fn last_of(stored: &[(SystemTime, PathBuf)], shared: impl Fn(&Report) -> f64) -> Option<Report> {
    let mut with_any = None;
    for old in stored.iter().filter_map(|(_, path)| read_report(path).ok()) {
        match shared(&old) {
            share if share > 0.5 => return Some(old),
            share if share > 0.0 && with_any.is_none() => with_any = Some(old),
            _ => {}
        }
    }
    with_any
}

/// How ledgers and reports name `project`.
pub(crate) fn folder_of(project: &Project) -> String {
    let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
    root.to_string_lossy().into()
}

/// Reads a stored report, or one that `--json` wrote.
///
/// # Errors
///
/// It cannot be read, or is not a report.
pub fn read_report(path: &Path) -> Result<Report, String> {
    // The size is checked first, because to read up to the limit would itself take a gigabyte.
    if path.metadata().is_ok_and(|file| file.len() > MAX_REPORT_BYTES) {
        let limit = MAX_REPORT_BYTES >> 20;
        return Err(format!("{} is over the limit of {limit} MiB for a report", path.display()));
    }
    let bytes = fs::File::open(path).and_then(|file| text::read_at_most(file, MAX_REPORT_BYTES));
    // A shell on Windows saves `--json > FILE` as UTF-16.
    let text =
        text::decode(&bytes.map_err(|error| format!("cannot read {}: {error}", path.display()))?)
            .unwrap_or_else(|| (String::new(), text::Encoding::UTF_8))
            .0;
    let report: Report = serde_json::from_str(&text).map_err(|error| {
        format!("{} is not what `llm-do eval --json` prints: {error}", path.display())
    })?;
    Ok(report.brought_up_to_date())
}

impl EvalStore {
    /// The files with this ending, newest first, each with the time of its last change.
    pub fn files(&self, ending: &str) -> Vec<(SystemTime, PathBuf)> {
        let all = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let all = all.filter(|entry| entry.path().extension().is_some_and(|own| own == ending));
        let mut files: Vec<_> = all
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        files.sort_by(|a, b| b.cmp(a));
        files
    }

    pub(crate) fn begin(&self, header: &Header) -> Result<Ledger<Trial>, Error> {
        let ledger = Ledger::open(&self.0.join(format!("{}.jsonl", header.id)))?;
        let ledger = ledger
            .ok_or_else(|| Error::Storage("another process has this eval's ledger".into()))?;
        ledger.begin(header).map(|()| ledger)
    }

    /// The newest unfinished eval that is the same as `now`, with its own header. If it
    /// `accepts_changes`, only the trials have to be the same.
    pub(crate) fn resume(
        &self,
        now: &Header,
        host: &Host,
        accepts_changes: bool,
    ) -> Result<(Header, Ledger<Trial>), Error> {
        let mut why = "no eval of this project was interrupted or had errors";
        let mut changed = Vec::new();
        for (_, path) in self.files("jsonl") {
            let Ok(Some(ledger)) = Ledger::open(&path) else {
                let watch = LedgerWatch::for_prune(&path, |_: Trial| None).ok().flatten();
                if watch
                    .is_some_and(|watch| watch.is_running && watch.header["digest"] == now.digest)
                {
                    return Err(Error::Usage(
                        "this eval is still running in another process".into(),
                    ));
                }
                continue;
            };
            let is_own = |then: &Header| then.project == now.project && then.scope == now.scope;
            let Some(then) = ledger.header::<Header>().filter(is_own) else { continue };
            let changes = then.origin.as_ref().map(|origin| host.project().changes_since(origin));
            let changes = changes.unwrap_or_default();
            let has_same_trials = then.trials_digest == now.trials_digest;
            if (then.digest == now.digest && changes.is_empty())
                || (has_same_trials && accepts_changes)
            {
                return Ok((then, ledger));
            }
            why = "the project, its cases, the models or --repeat have changed since the eval was interrupted";
            if has_same_trials && changed.is_empty() {
                changed = changes;
            }
        }
        let afresh = "leave out --resume to begin afresh";
        if changed.is_empty() {
            return Err(Error::Usage(format!("{why}; {afresh}")));
        }
        let accept = host.program().map_or("", |_| "pass `accept_changes` to go on, or ");
        Err(Error::Usage(format!(
            "these have changed since the eval was interrupted: {}; {accept}{afresh}",
            changed.join(", ")
        )))
    }

    /// Keeps the report in place of its ledger. The ledger stays too if a trial has an error.
    pub(crate) fn finish(&self, report: &Report) -> Result<(), Error> {
        let [ledger, partial, whole] = ["jsonl", "partial", "json"]
            .map(|ending| self.0.join(format!("{}.{ending}", report.id)));
        let write = || {
            let (mut file, bytes) = (open_private(&partial)?, serde_json::to_vec(report)?);
            file.write_all(&bytes).and_then(|()| file.set_len(bytes.len() as u64))?;
            fs::rename(&partial, &whole)?;
            if report.trials().any(Trial::is_open) { Ok(()) } else { fs::remove_file(ledger) }
        };
        write().map_err(Error::cannot("write", &whole))
    }

    /// The eval that `--baseline last` would have chosen for the stored `report`.
    pub fn before(&self, report: &Report) -> Option<Report> {
        let stored = self.files("json");
        let is_own = |path: &Path| path.file_stem().is_some_and(|id| *id == *report.id);
        let own = stored.iter().position(|(_, path)| is_own(path))?;
        last_of(&stored[own..], Header::from(report).share_of_cases())
    }

    /// Finds the report that `name` identifies after `flag`: a file, the start of an id, or `last`.
    /// `shared` returns the share of the current cases that a report also has.
    pub(crate) fn find(
        store: Option<&Self>,
        (flag, name): (&str, &str),
        shared: impl Fn(&Report) -> f64,
    ) -> Result<Report, Error> {
        let stored = store.map(|store| store.files("json")).unwrap_or_default();
        if name == "last" {
            return last_of(&stored, shared).ok_or_else(|| {
                Error::Usage(format!(
                    "no eval of these cases has finished before; run one without {flag} first"
                ))
            });
        }
        let has_id = |path: &&PathBuf| {
            path.file_stem().is_some_and(|id| id.to_string_lossy().starts_with(name))
        };
        let found = match stored.iter().map(|(_, path)| path).filter(has_id).collect::<Vec<_>>()[..]
        {
            _ if Path::new(name).is_file() => read_report(name.as_ref()),
            [only] => read_report(only),
            [] => Err(format!(
                "there is no finished eval or file `{name}`; give an eval's id, `last`, or a file that --json wrote"
            )),
            _ => Err(format!("the ids of several evals begin with `{name}`")),
        };
        found.map_err(Error::Usage)
    }

    /// Adds what the unfinished evals need to `needs`, and returns the files that a prune of evals
    /// older than `age` may remove. It keeps each report that `--baseline last` could choose, the
    /// ledgers of the evals that have begun since a project's newest report, and the reports that
    /// those reuse.
    ///
    /// # Errors
    ///
    /// A ledger cannot be read, so nobody can tell which runs it needs.
    pub fn survey(&self, age: Option<Duration>, needs: &mut Needs) -> Result<Vec<PathBuf>, Error> {
        let is_old =
            |at: SystemTime| age.is_some_and(|age| at.elapsed().is_ok_and(|own| own >= age));
        let mut baselines: Vec<Baseline> = Vec::new();
        let mut due = Vec::new();
        for (at, path) in self.files("json").into_iter().filter(|_| age.is_some()) {
            let Ok(report) = read_report(&path) else { continue };
            let cases = report.cases.into_iter().map(|case| (case.file, case.name)).collect();
            let own = Baseline { project: report.project, scope: report.scope, cases, at };
            if !baselines.iter().any(|newer| newer.stands_for(&own)) {
                baselines.push(own);
            } else if is_old(at) {
                due.push(path);
            }
        }
        for (at, path) in self.files("jsonl") {
            let Some(watch) = LedgerWatch::for_prune(&path, |trial: Trial| {
                // The next turn of a conversation goes on from the run of this one.
                let is_needed = trial.is_open() || !trial.conversation.is_empty();
                trial.run_id.filter(|_| is_needed)
            })?
            else {
                continue;
            };
            let is_superseded = baselines.iter().any(|newer| {
                watch.header["project"] == newer.project
                    && watch.header["scope"].as_str() == newer.scope.as_deref()
                    && newer.at > at
            });
            if is_old(at) && is_superseded && !watch.is_running {
                due.push(path);
            } else {
                if let Some(source) = watch.header["source"]["id"].as_str() {
                    due.retain(|report| *report != self.0.join(format!("{source}.json")));
                }
                watch.add_needs(&path, needs);
            }
        }
        Ok(due)
    }
}

/// What a prune has to know of a report.
struct Baseline {
    project: String,
    scope: Option<String>,
    /// The file and the name of each case.
    cases: HashSet<(String, String)>,
    at: SystemTime,
}

impl Baseline {
    /// Whether an eval of the cases of `older` would be compared with this one.
    fn stands_for(&self, older: &Self) -> bool {
        self.project == older.project
            && self.scope == older.scope
            && 2 * self.cases.intersection(&older.cases).count() > older.cases.len()
    }
}
