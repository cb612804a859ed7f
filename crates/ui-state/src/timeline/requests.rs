//! The spans of model requests: how each has ended, and what it adds to the spans above it.
//!
//! A request that fails may still be billed, and `request_failed` then says that it had no reply. A
//! journal of an earlier release lacks that event. So a request also counts as unanswered until its
//! reply shows, and takes its error from what happens next.

use llm_do_ui_adapter::{AgentStatus, ErrorCode, ErrorInfo, StepId, TokenUsage};

use super::{Ending, Kind, Timeline};

impl Timeline {
    pub(super) fn begin_request(
        &mut self,
        under: Option<StepId>,
        agent: usize,
        model: &str,
    ) -> usize {
        // A request that is still open has had no reply. A wait for a retry is simply over.
        let ending = if self.has_open_request(under) { Ending::Failed } else { Ending::Fine };
        self.end_wait(under, ending);
        let parent = self.compactions.get(&under).copied().unwrap_or(agent);
        let request = self.add(Some(parent), Kind::Model, model);
        self.waits.insert(under, request);
        self.unanswered.insert(under, request);
        self.requests.insert(under, request);
        request
    }

    /// The agent's request has failed with `error`, or was stopped.
    pub(super) fn end_without_reply(&mut self, under: Option<StepId>, error: Option<&str>) {
        self.tells_failures = true;
        self.end_wait(under, Ending::Unfinished);
        self.unanswered.remove(&under);
        match (self.requests.remove(&under), error) {
            (Some(request), Some(error)) => self.blame(request, error),
            (Some(request), None) => self.spans[request].ending = Ending::Unfinished,
            (None, _) => {}
        }
    }

    pub(super) fn has_open_request(&self, under: Option<StepId>) -> bool {
        self.waits.get(&under).is_some_and(|&wait| self.spans[wait].kind == Kind::Model)
    }

    /// Shows the wait under the request that it holds back.
    pub(super) fn add_rate_limit(&mut self, under: Option<StepId>, delay_ms: u64) {
        let Some(&request) = self.waits.get(&under) else { return };
        let known = self.spans[request].children.last().copied();
        let wait =
            known.unwrap_or_else(|| self.add(Some(request), Kind::Retry, "wait for rate limit"));
        self.end(wait, Ending::Fine).end_ms = Some(self.now_ms.saturating_add(delay_ms));
    }

    /// Ends the agent's request, and adds what it used to its span and to every span above that.
    pub(super) fn charge(&mut self, under: Option<StepId>, agent: usize, usage: &TokenUsage) {
        let mut next = Some(self.end_wait(under, Ending::Fine).unwrap_or(agent));
        while let Some(index) = next {
            self.spans[index].add_usage(usage);
            next = self.spans[index].parent;
        }
    }

    /// The agent goes on after its request has failed.
    pub(super) fn fail_request(&mut self, under: Option<StepId>, error: &str) {
        let ending = if self.has_open_request(under) { Ending::Failed } else { Ending::Fine };
        self.end_wait(under, ending);
        if let Some(request) = self.unanswered.remove(&under) {
            self.blame(request, error);
        }
    }

    /// The agent has ended.
    pub(super) fn end_requests(&mut self, under: Option<StepId>, status: AgentStatus) {
        self.end_wait(under, Ending::Unfinished);
        self.requests.remove(&under);
        let unanswered = self.unanswered.remove(&under);
        self.cut_off.extend(unanswered.filter(|_| status == AgentStatus::Error));
    }

    /// The step of an agent has failed, and the run goes on.
    pub(super) fn blame_request_for_agent(&mut self, agent: usize) {
        let is_own = |&request: &usize| {
            let parent = self.spans[request].parent.map(|parent| (parent, &self.spans[parent]));
            parent.is_some_and(|(index, span)| {
                index == agent || (span.kind == Kind::Compaction && span.parent == Some(agent))
            })
        };
        let Some(position) = self.cut_off.iter().position(is_own) else { return };
        let request = self.cut_off.remove(position);
        let error: String = self.spans[agent].texts("Error").collect();
        // One that was billed may be a reply whose calls a limit has stopped.
        if self.spans[request].ending == Ending::Unfinished {
            self.blame(request, &error);
        }
    }

    /// The run has failed. Its first agent to end is the cause, and the others were stopped.
    pub(super) fn blame_request_for_run(&mut self, error: &ErrorInfo) {
        if matches!(error.code, ErrorCode::ModelError | ErrorCode::ContextOverflow)
            && !self.tells_failures
            && let Some(&request) = self.cut_off.first()
        {
            self.blame(request, &error.message);
        }
    }

    fn blame(&mut self, request: usize, error: &str) {
        let span = &mut self.spans[request];
        span.ending = Ending::Failed;
        span.set_outcome("Error", error);
    }

    fn end_wait(&mut self, under: Option<StepId>, ending: Ending) -> Option<usize> {
        let wait = self.waits.remove(&under)?;
        self.end(wait, ending);
        Some(wait)
    }
}
