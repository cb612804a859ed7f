//! The replies that a rerun can take. Each serves one request.

use std::{collections::HashMap, sync::Arc};

use super::{digest::Hasher, earlier::EarlierTask};
use crate::{
    events::{
        AssistantTurn, Message, ReplyDetails, RunId, Saving, StepOrRequest, ToolCall, ToolKind,
        ToolResult,
    },
    history::requests::Ending,
};

pub(crate) struct RecordedReply {
    /// The id of the model that was asked, which may be a fallback.
    pub(crate) model: String,
    pub(crate) turn: Arc<AssistantTurn>,
    /// Its `reused` is set.
    pub(crate) details: ReplyDetails,
    /// The calls that the provider executed while it wrote the reply.
    pub(crate) provider_steps: Vec<(ToolCall, ToolKind, Arc<ToolResult>)>,
    /// The place of its agent.
    place: u64,
}

impl RecordedReply {
    /// Equal for a reply and for the copies that reruns have made of it.
    fn likeness(&self) -> u128 {
        let turn = Message::Assistant(self.turn.clone());
        Hasher::default().bytes(&self.model).json(&self.details.reused).message(&turn).finish()
    }
}

/// By the digests of their requests.
#[derive(Default)]
pub(super) struct Replies(HashMap<String, Vec<RecordedReply>>);

impl Replies {
    /// Adds the replies of `task` that `keeps` picks by their requests' numbers. Those that a
    /// newer task has copied are passed over, so that no reply serves two requests.
    pub(super) fn add_older(&mut self, task: &EarlierTask, keeps: impl Fn(usize) -> bool) {
        let mut own = HashMap::<_, Vec<_>>::new();
        for (number, request) in task.log.requests().iter().enumerate() {
            if let Some(digest) = &request.digest
                && keeps(number)
            {
                own.entry(digest.clone()).or_default().extend(task.reply(number));
            }
        }
        for (digest, replies) in own {
            let known = self.0.entry(digest).or_default();
            let mut copies: Vec<_> = known.iter().map(RecordedReply::likeness).collect();
            for reply in replies {
                let likeness = (!copies.is_empty()).then(|| reply.likeness());
                match copies.iter().position(|&copy| Some(copy) == likeness) {
                    Some(copy) => _ = copies.swap_remove(copy),
                    None => known.push(reply),
                }
            }
        }
    }

    /// Takes a reply of one of `models`. Among equal requests, the one from the same place wins.
    pub(super) fn take(
        &mut self,
        digest: &str,
        place: u64,
        models: &[&str],
    ) -> Option<RecordedReply> {
        let replies = self.0.get_mut(digest)?;
        let fits = |reply: &RecordedReply| models.contains(&reply.model.as_str());
        let best = replies.iter().position(|reply| fits(reply) && reply.place == place);
        Some(replies.remove(best.or_else(|| replies.iter().position(fits))?))
    }
}

impl EarlierTask {
    pub(super) fn reply(&self, number: usize) -> Option<RecordedReply> {
        let (request, position) = (self.log.requests().get(number)?, self.requests.get(number)?);
        let Ending::Replied(reply) = &request.ending else { return None };
        let mut details = reply.details.clone();
        details.reused.get_or_insert(Saving { usage: reply.usage, duration_ms: reply.duration_ms });
        let steps = position.provider_steps.iter().map(|&step| &self.steps[step]);
        let steps = steps.filter_map(|step| Some((step.call(), step.kind, step.result.clone()?)));
        Some(RecordedReply {
            model: request.model.clone(),
            turn: reply.turn.clone()?,
            details,
            provider_steps: steps.collect(),
            place: position.place,
        })
    }

    /// For each request, whether it comes from the step `id` on. That is so if it is made inside the
    /// step, or if it or a step above it begins after the step or a step above that has ended. So
    /// the agents that only ran beside the step are left out.
    pub(super) fn requests_from(&self, run: &RunId, id: StepOrRequest) -> Vec<bool> {
        // For each step on the way down to it: when the next step on that way ended.
        let mut cutoffs = HashMap::new();
        let mut next = self.step_number(run, id);
        if let Some(request) = self.request_number(run, id).and_then(|it| self.requests.get(it)) {
            cutoffs.insert(request.above, request.began);
            next = request.above;
        } else if let Some(step) = next {
            cutoffs.insert(next, 0);
            // A call that the provider executes cannot be made without the request that holds it.
            if let Some(request) = self.requests.iter().find(|it| it.provider_steps.contains(&step))
            {
                cutoffs.insert(request.above, request.began);
            }
        }
        while let Some(step) = next.map(|number| &self.steps[number]) {
            cutoffs.entry(step.above).or_insert(step.ended.unwrap_or(usize::MAX));
            next = step.above;
        }
        let is_from = |(mut above, mut began): (Option<usize>, usize)| loop {
            match (cutoffs.get(&above), above) {
                (Some(&cutoff), _) => break began >= cutoff,
                (None, Some(step)) => {
                    (above, began) = (self.steps[step].above, self.steps[step].began);
                }
                (None, None) => break false,
            }
        };
        self.requests.iter().map(|request| is_from((request.above, request.began))).collect()
    }
}
