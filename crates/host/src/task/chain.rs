//! The walks along a chain of runs. Each run names the one that it follows, and an unfinished run
//! names the one that has resumed it.

use std::collections::{HashMap, HashSet};

use llm_do_project::{
    Outcome, RuntimeEvent,
    events::{AgentEvent, EventKind, RunError, RunId},
    journal::{Header, JournalError, RunInfo, Status, Successor},
};

use crate::{
    error::{HostError, Loss},
    events::Events,
    log::Detail,
    runs::Runs,
};

/// How a run is tied to the one before it.
struct Link {
    follows: Option<RunId>,
    /// It has no input of its own, so it belongs to that run's task.
    is_resume: bool,
}

/// Where the walk to a task's newest run has ended.
pub(super) enum End {
    /// At the newest run.
    Newest(RunInfo),
    /// At an unfinished run that `next` has continued with another input.
    Continued { last: RunInfo, next: RunId },
    /// At a run that the log lacks or cannot read.
    Lost(RunId, Loss),
}

/// How far the attempts to go on from a paused run have come.
pub struct Attempts {
    /// The last attempt that was cut short, or the paused run itself if there is none.
    pub last: RunInfo,
    /// The attempt after that, which is under way, has answered or has paused. A client may have seen it.
    pub seen: Option<RunId>,
}

/// A conversation in a list of runs.
pub struct ListedConversation<'a> {
    /// Its oldest turn in the list.
    pub oldest: &'a RunInfo,
    /// Its newest turn.
    pub newest: &'a RunInfo,
    /// Whether that oldest turn began it.
    pub is_whole: bool,
    /// Whether one of its turns was taken on the web display.
    pub is_web_chat: bool,
}

impl Runs {
    async fn link(&self, run: &RunId) -> Result<Link, HostError> {
        let mut reader = self.log.read(run, Detail::Replay).await?;
        let Some(follows) = reader.header().resumed_from.clone() else {
            return Ok(Link { follows: None, is_resume: false });
        };
        // An input is refused before any agent starts, so this reads only the run's first few events.
        let is_agents =
            |event: &RuntimeEvent| matches!(event.agent_event(), Some(AgentEvent::Started { .. }));
        let mut events = Vec::new();
        while !events.iter().any(is_agents)
            && let Some(more) = reader.next_batch().await?.filter(|more| !more.is_empty())
        {
            events.extend(more);
        }
        // A run that died before it had stored its first event has changed nothing of the task.
        let has_input = events.first().is_some_and(
            |first| matches!(&first.kind, EventKind::RunStarted { input, .. } if !input.is_null()),
        );
        // Nor has an input that was refused, after which the earlier task is still the one to resume.
        let was_refused = events.last().is_some_and(|last| {
            matches!(
                last.kind,
                EventKind::RunFinished { outcome: Outcome::Failed(RunError::InvalidInput(_)), .. }
            )
        });
        Ok(Link { follows: Some(follows), is_resume: !has_input || was_refused })
    }

    /// The run that resumes `run`, for when `run` itself cannot say.
    async fn resumer_of(&self, run: &RunId) -> Result<Option<RunId>, HostError> {
        for follower in self.log.followers(run).await?.into_iter().rev() {
            match self.link(&follower).await {
                Ok(link) if link.is_resume => return Ok(Some(follower)),
                Ok(_) => {}
                Err(error) => drop(Loss::of(&follower, error)?),
            }
        }
        Ok(None)
    }

    /// Walks from `run` to the newest run of its task.
    pub(super) async fn walk_forward(&self, run: &RunId) -> Result<End, HostError> {
        let mut run = run.clone();
        // Edited journals could form a cycle.
        let mut seen = HashSet::new();
        while seen.insert(run.clone()) {
            let loss = match self.log.info(&run).await {
                Ok(info) => match info.successor.clone() {
                    None => return Ok(End::Newest(info)),
                    Some(Successor::NotStored) => Loss::ResumedOffRecord(run.clone()),
                    Some(Successor::Stored(next)) => {
                        if self.link(&next).await.is_ok_and(|link| !link.is_resume) {
                            return Ok(End::Continued { last: info, next });
                        }
                        run = next;
                        continue;
                    }
                },
                Err(error) => Loss::of(&run, error.into())?,
            };
            // A removed run stays hidden for as long as a later one needs it.
            match self.resumer_of(&run).await? {
                Some(next) => run = next,
                None => return Ok(End::Lost(run, loss)),
            }
        }
        let loss = Loss::Damaged(format!("the run {run} is its own successor"));
        Ok(End::Lost(run, loss))
    }

    /// Passes the attempts to go on from `run` that were cut short.
    ///
    /// # Errors
    ///
    /// There is no such run, or it cannot be read.
    #[doc(hidden)]
    pub async fn attempts_after(&self, run: &RunId) -> Result<Attempts, HostError> {
        let mut last = self.log.info(run).await?;
        let mut passed = HashSet::from([run.clone()]);
        while let Some(Successor::Stored(next)) = &last.successor
            && passed.insert(next.clone())
        {
            let next = self.log.info(next).await?;
            if !matches!(next.status, Status::Error | Status::Cancelled | Status::Interrupted) {
                return Ok(Attempts { last, seen: Some(next.header.run_id) });
            }
            last = next;
        }
        Ok(Attempts { last, seen: None })
    }

    /// The runs of the task whose newest run has this header, oldest first.
    #[doc(hidden)]
    pub async fn walk_back(&self, newest: &Header) -> Result<Vec<RunId>, HostError> {
        let mut chain = vec![newest.run_id.clone()];
        let mut run = newest.run_id.clone();
        while newest.resumed_from.is_some() {
            match self.link(&run).await {
                Ok(Link { follows: Some(earlier), is_resume: true })
                    if !chain.contains(&earlier) =>
                {
                    chain.push(earlier.clone());
                    run = earlier;
                }
                Ok(_) => break,
                // Whoever reads the task's events meets this damage again.
                Err(error) => {
                    Loss::of(&run, error)?;
                    break;
                }
            }
        }
        chain.reverse();
        Ok(chain)
    }

    /// The runs of the conversation up to `run`, oldest first.
    ///
    /// # Errors
    ///
    /// One of them is missing, or cannot be read.
    pub async fn lineage(&self, run: &RunId) -> Result<Vec<RunId>, HostError> {
        self.lineage_from(run, |_| false).await
    }

    /// The lineage of `run`, starting at the newest run in it for which `is_start` is true.
    #[doc(hidden)]
    pub async fn lineage_from(
        &self,
        run: &RunId,
        mut is_start: impl FnMut(&RunId) -> bool,
    ) -> Result<Vec<RunId>, HostError> {
        let mut lineage = Vec::new();
        let mut seen = HashSet::new();
        let mut next = Some(run.clone());
        while let Some(run) = next.take().filter(|run| seen.insert(run.clone())) {
            if !is_start(&run) {
                next.clone_from(&self.log.read(&run, Detail::Replay).await?.header().resumed_from);
            }
            lineage.push(run);
        }
        lineage.reverse();
        Ok(lineage)
    }

    /// The events so far of these runs, with their attachments and perhaps without their deltas.
    pub(super) async fn events_of(&self, runs: &[RunId]) -> Result<Vec<RuntimeEvent>, HostError> {
        let mut all = Vec::new();
        for run in runs {
            let mut events = Events::new(self.log.read(run, Detail::Resume).await?, false, 0);
            while let Some(batch) = events.next_batch().await? {
                all.extend(batch);
            }
        }
        Ok(all)
    }

    /// The events so far of all the runs of [`lineage`](Self::lineage), with their attachments and
    /// perhaps without their deltas.
    ///
    /// # Errors
    ///
    /// One of the runs is missing, or cannot be read.
    #[doc(hidden)]
    pub async fn history(&self, run: &RunId) -> Result<Vec<RuntimeEvent>, HostError> {
        self.events_of(&self.lineage(run).await?).await
    }

    /// Gives `take` the events of the conversation up to the end of `run`, as they were shown.
    ///
    /// # Errors
    ///
    /// One of its runs is missing, or cannot be read.
    #[doc(hidden)]
    pub async fn replay(
        &self,
        run: &RunId,
        mut take: impl FnMut(&RuntimeEvent),
    ) -> Result<(), HostError> {
        for run in self.lineage(run).await? {
            let mut events = self.read(&run).await?;
            while let Some(event) = events.next().await? {
                take(&event);
            }
        }
        Ok(())
    }

    /// `run`, and the stored runs that follow it, directly or not.
    pub(crate) async fn descendants(&self, run: &RunId) -> Result<Vec<RunInfo>, HostError> {
        let mut found = Vec::new();
        for run in [run.clone()].into_iter().chain(self.log.descendants(run).await?) {
            match self.log.info(&run).await {
                Ok(info) => found.push(info),
                Err(JournalError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(found)
    }

    /// The newest turn of the conversation from `run` on. If that has forked, it is the turn that
    /// began last, on whichever branch.
    ///
    /// # Errors
    ///
    /// There is no such run, or the log cannot be read.
    #[doc(hidden)]
    pub async fn newest_turn(&self, run: &RunId) -> Result<RunInfo, HostError> {
        let turns = self.descendants(run).await?;
        // Of turns that began in the same millisecond this takes the last, which is the later one.
        let newest = turns.into_iter().max_by_key(|turn| turn.header.started_at_ms);
        Ok(newest.ok_or_else(|| JournalError::NotFound(run.to_string()))?)
    }
}

/// The conversations that `runs`, which are newest first, belong to. The one with the newest turn
/// comes first.
pub fn conversations_in(runs: &[RunInfo]) -> Vec<ListedConversation<'_>> {
    let mut conversations: Vec<ListedConversation<'_>> = Vec::new();
    let mut position_of = HashMap::<&RunId, usize>::new();
    for run in runs.iter().rev() {
        let follows = run.header.resumed_from.as_ref();
        let position = follows.and_then(|earlier| position_of.get(earlier)).copied();
        let position = position.unwrap_or_else(|| {
            conversations.push(ListedConversation {
                oldest: run,
                newest: run,
                is_whole: follows.is_none(),
                is_web_chat: false,
            });
            conversations.len() - 1
        });
        conversations[position].newest = run;
        conversations[position].is_web_chat |= run.header.origin.marks.is_web_chat;
        position_of.insert(&run.header.run_id, position);
    }
    conversations.sort_by_key(|listed| std::cmp::Reverse(listed.newest.header.started_at_ms));
    conversations
}

#[cfg(test)]
mod tests {
    use llm_do_project::{Runtime, journal::Origin};

    use super::*;
    use crate::log::MemoryLog;

    /// Stores a completed turn that began at `at_ms`.
    async fn turn(runs: &Runs, id: &str, follows: Option<&str>, at_ms: u64) {
        let mut events = Runtime::unstarted_run(Outcome::Completed(String::new()));
        for event in &mut events {
            event.run_id = id.into();
            event.timestamp_ms = at_ms;
            if let EventKind::RunStarted { resumed_from, input, .. } = &mut event.kind {
                *resumed_from = follows.map(RunId::from);
                *input = "Hello".into();
            }
        }
        let mut writer = runs.log.create(&events[0], Origin::default()).await.unwrap();
        writer.append(&events[1]).unwrap();
    }

    #[tokio::test]
    async fn a_forked_conversation_has_one_newest_turn() {
        let runs = Runs::new(MemoryLog::new());
        turn(&runs, "a", None, 1).await;
        turn(&runs, "b", Some("a"), 2).await;
        turn(&runs, "c", Some("a"), 3).await;
        turn(&runs, "d", Some("b"), 4).await;

        assert_eq!(runs.newest_turn(&"a".into()).await.unwrap().header.run_id.as_str(), "d");
        let listed = runs.log.list(&Default::default()).await.unwrap().runs;
        let [only] = &conversations_in(&listed)[..] else { panic!("not one conversation") };
        assert_eq!(only.newest.header.run_id.as_str(), "d");
    }

    #[tokio::test]
    async fn a_new_input_begins_a_new_task() {
        let runs = Runs::new(MemoryLog::new());
        turn(&runs, "a", None, 1).await;
        turn(&runs, "b", Some("a"), 2).await;
        let newest = runs.log.info(&"b".into()).await.unwrap();
        assert_eq!(runs.walk_back(&newest.header).await.unwrap(), [RunId::from("b")]);
    }
}
