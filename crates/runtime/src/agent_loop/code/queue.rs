//! The calls of a script. It is handed one result at a time, and makes its next calls before it is
//! handed another. So the order of the results is all that decides its path, and that is recorded.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::call::{Claimed, CodeCall, Ended};
use crate::{
    agent::{
        code_state::{Place, Withdrawal},
        tool::ToolContext,
    },
    call::output::ToolError,
    events::ToolResult,
};

type CallResult = Result<Arc<ToolResult>, ToolError>;

/// The end of a script's call.
pub struct CallEnd {
    /// The number that the script has given the call.
    pub id: u64,
    /// Its step's result, which may be an error, or why it has not become a step.
    pub result: CallResult,
    /// The tokens that the task had used when the script was first handed this.
    pub task_tokens: u64,
}

/// What is left of the calls of a script that has ended.
pub struct LeftCalls {
    /// The results that the script was not handed.
    pub results: Vec<Arc<ToolResult>>,
    /// How many calls were not made, or wait for a person.
    pub unmade: usize,
}

struct EndedCall {
    id: u64,
    result: CallResult,
    place: Option<Place>,
}

#[derive(Clone, Copy)]
struct Ticket {
    id: u64,
    /// In a rerun: when the earlier task's script was handed the result of the same call.
    rank: Option<usize>,
    is_timer: bool,
}

/// Makes a script's calls, as many at once as `max_concurrency`.
pub struct CallQueue {
    context: ToolContext,
    /// The calls that cannot be made. They are not on record, so they come first in every run.
    refused: VecDeque<CallEnd>,
    /// The results that an earlier run has handed to the script, by their turn.
    replayed: BTreeMap<usize, CallEnd>,
    backlog: VecDeque<(Ticket, Claimed)>,
    running: FuturesUnordered<BoxFuture<'static, (Ticket, Ended)>>,
    withdrawals: HashMap<u64, Withdrawal>,
    /// How many of `running` are not timers.
    busy: usize,
    /// The calls that have ended, by rank and then by the order of their ends.
    ended: BTreeMap<(Option<usize>, usize), EndedCall>,
    ends: usize,
    /// Holds up the calls behind one that has failed, while the script looks at its error.
    held: Option<Place>,
    /// The ranks of the calls that have not ended, each with the call's id.
    awaited_ranks: BTreeSet<(usize, u64)>,
    /// How many calls wait for a person.
    paused: usize,
}

impl CallQueue {
    /// A queue for the script that runs as the step of `context`.
    pub fn new(context: ToolContext) -> Self {
        Self {
            context,
            refused: VecDeque::new(),
            replayed: BTreeMap::new(),
            backlog: VecDeque::new(),
            running: FuturesUnordered::new(),
            withdrawals: HashMap::new(),
            busy: 0,
            ended: BTreeMap::new(),
            ends: 0,
            held: None,
            awaited_ranks: BTreeSet::new(),
            paused: 0,
        }
    }

    /// Adds a call. It starts once the script has been handed all that is on record.
    pub fn push(&mut self, id: u64, call: CodeCall) {
        self.add(id, call, false);
    }

    /// Adds a call that only waits. It does not keep the script from ending or pausing.
    pub fn push_timer(&mut self, id: u64, call: CodeCall) {
        self.add(id, call, true);
    }

    fn add(&mut self, id: u64, mut call: CodeCall, is_timer: bool) {
        let mut ticket = Ticket { id, rank: None, is_timer };
        call.is_from_script = true;
        let call = match self.context.claim(call) {
            Ok(call) => call,
            Err(error) => {
                return self.refused.push_back(CallEnd { id, result: Err(error), task_tokens: 0 });
            }
        };
        if let Some(reuse) = self.context.emitter.run.config.reuse.as_ref().filter(|_| !is_timer) {
            ticket.rank = reuse.when_taken(self.context.step_id, call.record.call());
        }
        match (call.record.result.clone(), call.record.taken) {
            (Some(result), Some(taken)) => {
                let end = CallEnd { id, result: Ok(result), task_tokens: taken.tokens };
                self.replayed.insert(taken.turn, end);
            }
            (Some(result), None) => self.end(Ticket { rank: None, ..ticket }, Ok(result), None),
            (None, _) if is_timer => self.backlog.push_front((ticket, call)),
            (None, _) => {
                self.awaited_ranks.extend(ticket.rank.map(|rank| (rank, id)));
                self.backlog.push_back((ticket, call));
            }
        }
    }

    fn end(&mut self, ticket: Ticket, result: CallResult, place: Option<Place>) {
        self.ends += 1;
        // A result that holds up other calls cannot wait for theirs.
        let rank = ticket.rank.filter(|_| place.is_none());
        self.ended.insert((rank, self.ends), EndedCall { id: ticket.id, result, place });
    }

    /// The next result for the script, or `None` if there will be no more. `wants_timers` says whether
    /// a timer alone is worth waiting for.
    ///
    /// # Errors
    ///
    /// The step has been stopped, or is paused since all that is left waits for a person.
    pub async fn next(&mut self, wants_timers: bool) -> Result<Option<CallEnd>, ToolError> {
        self.held = None;
        if let Some(end) = self.refused.pop_front() {
            return Ok(Some(end));
        }
        if let Some((_, end)) = self.replayed.pop_first() {
            return Ok(Some(end));
        }
        loop {
            if let Some(end) = self.take_ended().await {
                return Ok(Some(end));
            }
            self.start_more();
            if self.busy == 0 && self.paused > 0 {
                return Err(self.context.pause());
            }
            if self.busy == 0 && (!wants_timers || self.running.is_empty()) {
                return Ok(None);
            }
            self.wait_for_one().await?;
        }
    }

    /// For a script that has failed: takes back the calls that have yet to execute, and lets the others
    /// end, since one that is cut off has an unknown outcome.
    ///
    /// # Errors
    ///
    /// The step has been stopped.
    pub async fn wind_down(mut self) -> Result<LeftCalls, ToolError> {
        self.withdrawals.values().for_each(Withdrawal::withdraw);
        self.held = None;
        let replayed = std::mem::take(&mut self.replayed).into_values();
        let mut results: Vec<_> = replayed.flat_map(|end| end.result).collect();
        let mut unmade = self.backlog.iter().filter(|(ticket, _)| !ticket.is_timer).count();
        loop {
            results
                .extend(std::mem::take(&mut self.ended).into_values().flat_map(|end| end.result));
            if self.busy == 0 {
                return Ok(LeftCalls { results, unmade: unmade + self.paused });
            }
            match self.wait_for_one().await {
                Err(stopped) if self.context.emitter.is_stopped() => return Err(stopped),
                ended => unmade += usize::from(ended.is_err()),
            }
        }
    }

    /// In a rerun, a result is held back for those that came before it in the earlier task. Otherwise
    /// a prompt that lists results as they arrive would differ, and its reply could not be reused.
    async fn take_ended(&mut self) -> Option<CallEnd> {
        let first = self.ended.first_entry()?;
        let (rank, _) = *first.key();
        if rank.zip(self.awaited_ranks.first()).is_some_and(|(own, &(other, _))| other < own) {
            return None;
        }
        let EndedCall { id, result, place } = first.remove();
        self.held = place;
        let task_tokens = match &result {
            Ok(result) => self.context.note_taken(result).await,
            Err(_) => 0,
        };
        Some(CallEnd { id, result, task_tokens })
    }

    fn start_more(&mut self) {
        let most = self.context.settings().limits.max_concurrency.max(1) as usize;
        while let Some((ticket, call)) =
            self.backlog.pop_front_if(|(ticket, _)| ticket.is_timer || self.busy < most)
        {
            self.busy += usize::from(!ticket.is_timer);
            let stop = self.context.ended.child_token();
            let withdrawal = (!ticket.is_timer).then(|| Withdrawal::new(stop.clone()));
            self.withdrawals.extend(withdrawal.clone().map(|withdrawal| (ticket.id, withdrawal)));
            let making = self.context.make(call, stop, withdrawal);
            let task = self.context.children.spawn(tracing::Instrument::in_current_span(making));
            self.running
                .push(Box::pin(async move { (ticket, task.await.unwrap_or(Ended::Stopped)) }));
        }
    }

    async fn wait_for_one(&mut self) -> Result<(), ToolError> {
        let Some((ticket, ended)) = self.running.next().await else { return Ok(()) };
        self.busy -= usize::from(!ticket.is_timer);
        self.withdrawals.remove(&ticket.id);
        if let Some(rank) = ticket.rank {
            self.awaited_ranks.remove(&(rank, ticket.id));
        }
        match ended {
            Ended::Result(result, place) => self.end(ticket, Ok(result), place),
            Ended::Unmade(error) => self.end(ticket, Err(error), None),
            Ended::Paused => self.paused += 1,
            Ended::Stopped => return Err(ToolError::new("the run was stopped")),
        }
        Ok(())
    }
}
