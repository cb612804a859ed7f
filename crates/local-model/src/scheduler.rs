//! Writes the replies to several requests side by side.
//!
//! A pass over the weights costs nearly as much for one token as for a panel of them. So each pass
//! takes the unread tokens of all replies in progress, be they a prompt's or the latest written.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::Receiver,
};

use llm_do_runtime::events::{ModelSettings, StopReason};

use crate::{
    background::Duty,
    chat::Conversation,
    compute::PANEL,
    conversations::{Conversations, MAX_CONVERSATIONS},
    engine::{Engine, Prompt},
    network::{BATCH, KvCache, Reading, common_prefix},
    writer::{News, Writer, Written},
};

pub(crate) struct Request {
    pub(crate) conversation: Conversation,
    pub(crate) settings: ModelSettings,
    pub(crate) span: tracing::Span,
    /// What the model wrote in an attempt that was no reply.
    pub(crate) earlier_tokens: u64,
    pub(crate) duty: Duty<News, Written>,
}

/// Serves the requests in order of arrival, on the current pool, until `queue` is closed.
pub(crate) fn serve(engine: &Engine, queue: &Receiver<Request>) {
    // A panic fails the replies in progress, and later requests start afresh.
    while catch_unwind(AssertUnwindSafe(|| Scheduler::new(engine).run(queue))).is_err() {}
}

struct Scheduler<'a> {
    engine: &'a Engine,
    caches: Conversations<'a>,
    /// Requests that are next in turn, with their prompts.
    waiting: VecDeque<(Request, Prompt)>,
    active: Vec<Active<'a>>,
}

/// A reply in progress.
struct Active<'a> {
    request: Request,
    writer: Writer<'a>,
    cache: KvCache,
    cached_tokens: usize,
}

impl Active<'_> {
    fn unread(&self) -> usize {
        self.writer.tokens().len() - self.cache.tokens().len()
    }
}

impl<'a> Scheduler<'a> {
    fn new(engine: &'a Engine) -> Self {
        let caches = Conversations::new(engine.network.config());
        Self { engine, caches, waiting: VecDeque::new(), active: Vec::new() }
    }

    fn run(mut self, queue: &Receiver<Request>) {
        loop {
            self.admit(queue);
            if self.active.is_empty() {
                let Ok(request) = queue.recv() else { return };
                self.enqueue(request);
                continue;
            }
            self.pass();
            let is_over = |active: &mut Active<'_>| {
                active.writer.has_ended() || active.request.duty.is_cancelled()
            };
            for active in self.active.extract_if(.., is_over).collect::<Vec<_>>() {
                self.retire(active);
            }
            self.caches.trim(self.busy_tokens());
        }
    }

    fn enqueue(&mut self, request: Request) {
        match self.engine.prompt(&request.conversation, &request.settings) {
            Ok(prompt) => self.waiting.push_back((request, prompt)),
            Err(error) => request.duty.finish(Err(error)),
        }
    }

    fn busy_tokens(&self) -> usize {
        self.active.iter().map(|active| active.writer.tokens().len()).sum()
    }

    /// Starts as many requests as there is room for.
    fn admit(&mut self, queue: &Receiver<Request>) {
        while self.active.len() < MAX_CONVERSATIONS {
            let Some((request, prompt)) = self.waiting.pop_front() else {
                let Ok(request) = queue.try_recv() else { return };
                self.enqueue(request);
                continue;
            };
            if request.duty.is_cancelled() {
                continue;
            }
            if self.must_wait(&prompt.tokens) {
                return self.waiting.push_front((request, prompt));
            }
            let busy = self.active.iter().map(|active| &active.cache);
            let cache = self.caches.take(&prompt.tokens, busy);
            let Request { conversation, settings, duty, .. } = &request;
            let writer = Writer::new(self.engine, conversation, settings, prompt, &duty.news);
            let active = Active { cached_tokens: cache.tokens().len(), request, writer, cache };
            if active.writer.has_ended() {
                self.retire(active);
            } else {
                self.active.push(active);
            }
        }
    }

    /// A request waits for memory, and for another to finish reading what both begin with.
    fn must_wait(&self, prompt: &[u32]) -> bool {
        let will_share = |active: &Active<'_>| {
            common_prefix(active.writer.tokens(), prompt) > active.cache.tokens().len() + PANEL
        };
        !self.active.is_empty() && !self.caches.fit(self.busy_tokens() + prompt.len())
            || self.active.iter().any(will_share)
    }

    /// Reads what fits in one pass. Each reply that is then read to its end gets its next token.
    fn pass(&mut self) {
        let unread: Vec<_> = self.active.iter().map(Active::unread).collect();
        let shares = shares(&unread, self.caches.fit(self.busy_tokens()));
        let mut readers: Vec<_> =
            self.active.iter_mut().zip(shares).filter(|&(_, share)| share > 0).collect();
        let (mut readings, mut duties) = (Vec::new(), Vec::new());
        for (Active { request, writer, cache, .. }, share) in &mut readers {
            let tokens = &writer.tokens()[cache.tokens().len()..][..*share];
            readings.push(Reading { tokens, cache });
            duties.push(&request.duty);
        }
        let cancelled = || duties.iter().any(|duty| duty.is_cancelled());
        let Ok(features) = self.engine.network.read(&mut readings, &cancelled) else { return };

        let read = readers.into_iter().map(|(active, _)| active).zip(features);
        let (choosers, features): (Vec<_>, Vec<_>) =
            read.filter(|(active, _)| active.unread() == 0).unzip();
        let choices = choosers.iter().map(|active| active.writer.choices());
        let logits =
            self.engine.network.logits(&features.into_iter().zip(choices).collect::<Vec<_>>());
        for (active, logits) in choosers.into_iter().zip(logits) {
            active.writer.choose(&logits, &active.request.duty.news);
        }
    }

    fn retire(&mut self, Active { mut request, writer, cache, cached_tokens }: Active<'_>) {
        self.caches.keep(cache);
        let Some(result) = writer.finish(cached_tokens, &request.duty.news) else { return };
        let mut written = match result {
            Ok(written) => written,
            Err(error) => return request.duty.finish(Err(error)),
        };
        written.usage.output_tokens += request.earlier_tokens;
        tracing::debug!(parent: &request.span, usage = ?written.usage, stop = ?written.stop, "wrote a reply");
        if !written.blocks.is_empty()
            || written.stop == StopReason::Length
            || request.conversation.tools.is_empty()
        {
            return request.duty.finish(Ok(written));
        }
        // An empty list of calls is how a model says that it needs no tool. It still owes an answer.
        request.conversation.tools.clear();
        request.earlier_tokens = written.usage.output_tokens;
        self.enqueue(request);
    }
}

/// How many of its `unread` tokens each reply reads in the next pass. The oldest comes first.
fn shares(unread: &[usize], has_memory: bool) -> Vec<usize> {
    // Replies can outgrow the limit after they began. The others then wait for the oldest to end.
    let unread = if has_memory { unread } else { &unread[..1] };
    let total: usize = unread.iter().sum();
    // A panel costs the same however full it is. While several replies go on, the next pass will
    // come anyway, and tokens that would start a panel can wait to fill one there.
    let is_worth_waiting = unread.len() > 1 && total > PANEL;
    let mut room = if is_worth_waiting { total / PANEL * PANEL } else { total }.min(BATCH);
    let share = |&unread: &usize| {
        let share = unread.min(room);
        room -= share;
        share
    };
    unread.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_takes_whole_panels_unless_nothing_else_could_fill_the_last() {
        assert_eq!(shares(&[PANEL + 5], true), [PANEL + 5]);
        assert_eq!(shares(&[1, 2, 1], true), [1, 2, 1]);
        assert_eq!(shares(&[1, PANEL + 5, 3], true), [1, PANEL - 1, 0]);
        assert_eq!(shares(&[1, 9 * BATCH], true), [1, BATCH - 1]);
    }

    #[test]
    fn without_memory_only_the_oldest_reply_goes_on() {
        assert_eq!(shares(&[1, 2, 1], false), [1]);
    }
}
