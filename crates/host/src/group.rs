//! The tasks of one batch or eval, which share a budget and a notification.
//!
//! A task may be finished by any process: the batch's own, a worker, or `llm-do runs approve`. So
//! the budget is kept in the log, as notes about the group. One note has the terms, and each process
//! has one for what it has spent. A process reads the others' after each reply that it pays for.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use llm_do_project::{
    EventCallback, RuntimeEvent,
    events::{AgentEvent, Usage},
    journal::{JournalError, NoteMode, Notes},
    runtime::{Budget, BudgetLimits, CallbackError, new_run_id},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::log::RunLog;

const TERMS: &str = "terms";
const SPENT: &str = "spent-";
/// Begins the name of a note for each command that has sent tasks to the fleet.
const SENT_BY: &str = "sent-by-";
/// True from when a command detaches until one has collected every result.
const UNCOLLECTED: &str = "uncollected";
/// The note about a detached command that names its group.
const GROUP: &str = "group";

/// What the newest command has said of its group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The most that all its tasks may spend, counting what they spent under earlier commands.
    pub limits: BudgetLimits,
    /// Identifies the command. It is the id that a detached one prints.
    pub job: String,
}

/// One process's part in a group. Clones are the same part.
#[derive(Clone)]
pub struct Group(Arc<Share>);

struct Share {
    id: String,
    /// `None` if no other process can take part.
    log: Option<Arc<dyn RunLog>>,
    /// The name of this process's note.
    own_note: String,
    /// The runs here add to it themselves, and an exchange adds what the others have spent.
    budget: Budget,
    own: Mutex<Usage>,
    job: Mutex<String>,
    has_notified: AtomicBool,
    /// Whether this command sends its tasks to the fleet.
    has_sent: AtomicBool,
    /// How many exchanges have been asked for. One serves all who asked before it began.
    asked: AtomicU64,
    exchanged: tokio::sync::Mutex<Exchanged>,
}

#[derive(Default)]
struct Exchanged {
    served: u64,
    written: Usage,
    /// What each other note had when it was last read.
    seen: HashMap<String, Usage>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Group {
    fn new(id: &str, log: Option<Arc<dyn RunLog>>, member: &str) -> Self {
        Self(Arc::new(Share {
            id: id.into(),
            log,
            own_note: format!("{SPENT}{member}"),
            budget: Budget::new(BudgetLimits::default(), Usage::default()),
            own: Mutex::default(),
            job: Mutex::default(),
            has_notified: AtomicBool::new(false),
            has_sent: AtomicBool::new(false),
            asked: AtomicU64::new(0),
            exchanged: tokio::sync::Mutex::default(),
        }))
    }

    /// Sets the terms of the group `id`, whose tasks are known to have used `spent`.
    pub(crate) async fn open(
        id: &str,
        log: Option<Arc<dyn RunLog>>,
        terms: Terms,
        spent: Usage,
    ) -> Result<Self, JournalError> {
        if let Some(log) = &log {
            log.write_note(id, TERMS, &json!(terms), NoteMode::Replace).await?;
        }
        let group = Self::new(id, log, new_run_id().as_str());
        group.take_terms(terms);
        group.refresh().await?;
        // Nothing is noted while a group has no limit, and a process may die before it notes.
        let unnoted = spent.since(group.budget().usage());
        if unnoted.requests > 0 {
            group.budget().spend(unnoted);
            group.record(unnoted).await?;
        }
        Ok(group)
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its budget, as far as this process knows it.
    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// Notes that this command sends tasks to the fleet, for [`jobs_with`].
    pub(crate) async fn note_job(&self, is_detached: bool) -> Result<(), JournalError> {
        let Some(log) = &self.0.log else { return Ok(()) };
        let job = self.job();
        log.write_note(self.id(), &format!("{SENT_BY}{job}"), &Value::Null, NoteMode::Replace)
            .await?;
        self.0.has_sent.store(true, SeqCst);
        if is_detached {
            log.write_note(self.id(), UNCOLLECTED, &json!(true), NoteMode::Replace).await?;
            log.write_note(&job, GROUP, &json!(self.id()), NoteMode::Replace).await?;
        }
        Ok(())
    }

    /// Notes that every task's result has been collected.
    ///
    /// # Errors
    ///
    /// The log cannot be written.
    pub async fn note_collected(&self) -> Result<(), JournalError> {
        if let Some(log) = self.0.log.as_ref().filter(|_| self.0.has_sent.load(SeqCst)) {
            log.write_note(self.id(), UNCOLLECTED, &json!(false), NoteMode::Replace).await?;
        }
        Ok(())
    }

    pub(crate) fn job(&self) -> String {
        lock(&self.0.job).clone()
    }

    fn take_terms(&self, terms: Terms) {
        self.0.budget.set_limits(terms.limits);
        *lock(&self.0.job) = terms.job;
    }

    /// Tells the other processes of `usage`, which the budget here has counted already.
    async fn record(&self, usage: Usage) -> Result<(), JournalError> {
        if self.budget().limits().is_unlimited() {
            return Ok(());
        }
        *lock(&self.0.own) += usage;
        self.exchange().await
    }

    /// Counts what other processes have spent meanwhile.
    ///
    /// # Errors
    ///
    /// The log cannot be read.
    pub async fn refresh(&self) -> Result<(), JournalError> {
        if self.budget().limits().is_unlimited() { Ok(()) } else { self.exchange().await }
    }

    async fn exchange(&self) -> Result<(), JournalError> {
        let share = &*self.0;
        let Some(log) = &share.log else { return Ok(()) };
        let ticket = share.asked.fetch_add(1, SeqCst) + 1;
        let mut exchanged = share.exchanged.lock().await;
        if exchanged.served >= ticket {
            return Ok(());
        }
        let serves = share.asked.load(SeqCst);
        let own = *lock(&share.own);
        if own != exchanged.written {
            log.write_note(&share.id, &share.own_note, &json!(own), NoteMode::Replace).await?;
            exchanged.written = own;
        }
        self.apply(log.notes(&share.id).await?, &mut exchanged);
        exchanged.served = serves;
        Ok(())
    }

    fn apply(&self, notes: Notes, exchanged: &mut Exchanged) {
        let share = &*self.0;
        for (name, value) in notes {
            if name == TERMS {
                if let Ok(terms) = Terms::deserialize(value) {
                    self.take_terms(terms);
                }
            } else if name.starts_with(SPENT)
                && let Ok(spent) = Usage::deserialize(value)
            {
                if name != share.own_note {
                    let before = exchanged.seen.insert(name, spent).unwrap_or_default();
                    share.budget.spend(spent.since(before));
                } else if exchanged.served == 0 && exchanged.written.requests == 0 {
                    // This process has taken part before, and goes on from its own note.
                    share.budget.spend(spent);
                    *lock(&share.own) += spent;
                    exchanged.written = spent;
                }
            }
        }
    }

    /// True for only one caller under each command, in whichever process.
    pub(crate) async fn claim_notification(&self) -> Result<bool, JournalError> {
        let Some(log) = &self.0.log else { return Ok(!self.0.has_notified.swap(true, SeqCst)) };
        let name = format!("notified-{}", self.job());
        log.write_note(&self.0.id, &name, &Value::Null, NoteMode::Once).await
    }
}

/// Whether the group `id` was sent off, and its results have yet to be collected. Only the sender's
/// machine has the ledger that says which.
pub(crate) async fn is_uncollected(log: &dyn RunLog, id: &str) -> Result<bool, JournalError> {
    Ok(log.notes(id).await?.get(UNCOLLECTED) == Some(&Value::Bool(true)))
}

/// `job`, and the other commands that have sent tasks of the same batch or eval. A row that was
/// queued already stays with the command that sent it.
pub(crate) async fn jobs_with(
    log: &dyn RunLog,
    job: &str,
) -> Result<BTreeSet<String>, JournalError> {
    let mut jobs = BTreeSet::from([job.to_owned()]);
    if let Some(Value::String(group)) = log.notes(job).await?.get(GROUP) {
        let notes = log.notes(group).await?;
        jobs.extend(notes.keys().filter_map(|name| name.strip_prefix(SENT_BY)).map(String::from));
    }
    Ok(jobs)
}

/// Gives the group `id` its first notes, unless it has them.
pub(crate) async fn found(
    log: &dyn RunLog,
    id: &str,
    terms: &Terms,
    spent: Usage,
) -> Result<(), JournalError> {
    log.write_note(id, &format!("{SPENT}before"), &json!(spent), NoteMode::Once).await?;
    log.write_note(id, TERMS, &json!(terms), NoteMode::Once).await.map(drop)
}

/// Reads a run of the group. The run's next tool waits until its spending is noted.
impl EventCallback for Group {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        match event.agent_event().and_then(AgentEvent::usage) {
            Some(usage) => Ok(self.record(usage).await?),
            None => Ok(()),
        }
    }
}

/// The groups that this process takes part in without having opened them.
pub(crate) struct JoinedGroups {
    member: String,
    shares: Mutex<HashMap<String, Weak<Share>>>,
}

impl Default for JoinedGroups {
    fn default() -> Self {
        Self { member: new_run_id().to_string(), shares: Mutex::default() }
    }
}

impl JoinedGroups {
    pub(crate) async fn join(
        &self,
        id: &str,
        log: &Arc<dyn RunLog>,
    ) -> Result<Group, JournalError> {
        let group = {
            let mut shares = lock(&self.shares);
            shares.retain(|_, share| share.strong_count() > 0);
            shares.get(id).and_then(Weak::upgrade).map(Group).unwrap_or_else(|| {
                let group = Group::new(id, Some(log.clone()), &self.member);
                shares.insert(id.into(), Arc::downgrade(&group.0));
                group
            })
        };
        group.exchange().await?;
        if !group.budget().limits().is_unlimited() {
            return Ok(group);
        }
        // What is spent without a limit is not noted: the command that sets one takes that from its
        // ledger. So it must not be in the shared count either.
        let own = Group::new(id, Some(log.clone()), &self.member);
        own.take_terms(Terms { limits: BudgetLimits::default(), job: group.job() });
        Ok(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::MemoryLog;

    fn terms(max_tokens: u64) -> Terms {
        let limits = BudgetLimits { max_tokens: Some(max_tokens), max_cost_usd: None };
        Terms { limits, job: "job".into() }
    }

    async fn spend(group: &Group, tokens: u64) {
        group.budget().spend(Usage::new(tokens, 0));
        group.record(Usage::new(tokens, 0)).await.unwrap();
    }

    fn log() -> Arc<dyn RunLog> {
        Arc::new(MemoryLog::new())
    }

    #[tokio::test]
    async fn a_process_that_joins_draws_on_the_same_budget() {
        let log = log();
        let batch =
            Group::open("g", Some(log.clone()), terms(100), Usage::new(60, 0)).await.unwrap();
        let answerer = JoinedGroups::default().join("g", &log).await.unwrap();
        assert_eq!(answerer.budget().refusal(), None);

        spend(&answerer, 40).await;
        batch.refresh().await.unwrap();
        assert!(answerer.budget().refusal().is_some());
        assert!(batch.budget().refusal().is_some());
    }

    #[tokio::test]
    async fn what_the_ledger_and_the_notes_both_know_counts_once() {
        let log = log();
        let first =
            Group::open("g", Some(log.clone()), terms(100), Usage::default()).await.unwrap();
        spend(&first, 30).await;
        let second = Group::open("g", Some(log), terms(200), Usage::new(30, 0)).await.unwrap();
        assert_eq!(second.budget().usage().total_tokens(), 30);
    }

    #[tokio::test]
    async fn a_process_that_joins_again_keeps_what_it_has_spent() {
        let log = log();
        let batch =
            Group::open("g", Some(log.clone()), terms(100), Usage::default()).await.unwrap();
        let worker = JoinedGroups::default();
        for _ in 0..3 {
            spend(&worker.join("g", &log).await.unwrap(), 10).await;
        }
        batch.refresh().await.unwrap();
        assert_eq!(batch.budget().usage().total_tokens(), 30);
    }

    #[tokio::test]
    async fn only_one_process_notifies() {
        let log = log();
        let batch = Group::open("g", Some(log.clone()), terms(1), Usage::default()).await.unwrap();
        let worker = JoinedGroups::default().join("g", &log).await.unwrap();
        assert!(worker.claim_notification().await.unwrap());
        assert!(!batch.claim_notification().await.unwrap());
    }
}
