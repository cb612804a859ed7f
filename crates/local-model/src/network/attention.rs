//! Causal, grouped-query attention, for the tokens of several conversations at once.

use std::ops::Range;

use rayon::prelude::*;

use super::{Reading, kv_cache::HeadCache};
use crate::compute::{
    Activations, F32, Isa, PANEL, Strided,
    kernels::{self, Line},
};

/// How many positions' values stay in the CPU's nearest cache while they are summed.
const POSITIONS_AT_ONCE: usize = 64;

/// Whose each token of a pass is, and what each panel of `N` tokens may look at.
pub(super) struct Layout<const N: usize> {
    tokens: Vec<Token>,
    panels: Vec<Vec<Span>>,
}

#[derive(Clone, Copy)]
struct Token {
    conversation: usize,
    position: usize,
}

/// Positions in one conversation's cache.
struct Span {
    conversation: usize,
    positions: Range<usize>,
    /// All of the panel's conversations begin with these tokens, so one cache serves for all.
    is_shared: bool,
}

impl<const N: usize> Layout<N> {
    pub(super) fn of(readings: &[Reading<'_>]) -> Self {
        let mut tokens = Vec::new();
        for (conversation, reading) in readings.iter().enumerate() {
            let positions = (reading.cache.tokens().len()..).take(reading.tokens.len());
            tokens.extend(positions.map(|position| Token { conversation, position }));
        }
        let panels = tokens.chunks(N).map(|panel| spans(panel, readings)).collect();
        Self { tokens, panels }
    }

    pub(super) fn positions(&self) -> Vec<usize> {
        self.tokens.iter().map(|token| token.position).collect()
    }

    /// Adds each token's key and value to its conversation's heads in `caches`, and lets its query
    /// read all of that conversation up to itself.
    pub(super) fn attend(
        &self,
        isa: Isa,
        [queries, keys, values]: [Activations<N>; 3],
        scale: f32,
        caches: &mut [&mut [HeadCache]],
    ) -> Activations<N> {
        let kv_heads = caches[0].len();
        let head_size = keys.features / kv_heads;
        for (index, token) in self.tokens.iter().enumerate() {
            for (head, cache) in caches[token.conversation].iter_mut().enumerate() {
                cache.keys.extend(keys.token(index, head * head_size).take(head_size));
                cache.values.extend(values.token(index, head * head_size).take(head_size));
            }
        }

        let heads = queries.features / head_size;
        let mut out = Activations::zeros(queries.tokens, queries.features);
        let tasks = queries.values().par_chunks(head_size * N);
        let tasks = tasks.zip(out.values_mut().par_chunks_mut(head_size * N)).enumerate();
        tasks.for_each(|(index, (query, out))| {
            let (panel, kv_head) = (index / heads, index % heads / (heads / kv_heads));
            let cache_of = |conversation: usize| &caches[conversation][kv_head];
            if N == PANEL {
                let (query, out) = (query.as_chunks().0, out.as_chunks_mut().0);
                self.attend_panel(isa, panel, query, scale, cache_of, out);
            } else {
                let Token { conversation, position } = self.tokens[panel];
                let (cache, mut scores) = (cache_of(conversation), vec![0.0; position + 1]);
                let keys = bytemuck::cast_slice(&cache.keys);
                kernels::dot_rows::<F32>(isa, keys, query, &mut scores);
                kernels::softmax(isa, &mut scores, scale);
                kernels::add_weighted_rows(isa, &cache.values, &scores, out);
            }
        });
        out
    }

    /// One head's attention for one panel.
    fn attend_panel<'a>(
        &self,
        isa: Isa,
        panel: usize,
        queries: &[Line],
        scale: f32,
        cache_of: impl Fn(usize) -> &'a HeadCache,
        out: &mut [Line],
    ) {
        let head_size = queries.len();
        let part = |span: &Span| span.positions.start * head_size..span.positions.end * head_size;
        let mut scores = Vec::new();
        for span in &self.panels[panel] {
            let start = scores.len();
            scores.resize(start + span.positions.len(), [0.0; PANEL]);
            let values = &cache_of(span.conversation).keys[part(span)];
            let keys = Strided { values, row_step: head_size, column_step: 1 };
            kernels::add_product(isa, keys, queries, &mut scores[start..]);
            if !span.is_shared {
                self.hide_unseen(panel, span, &mut scores[start..]);
            }
        }
        kernels::softmax_panel(isa, &mut scores, scale);
        let mut later = &scores[..];
        for span in &self.panels[panel] {
            let values = &cache_of(span.conversation).values[part(span)];
            for values in values.chunks(POSITIONS_AT_ONCE * head_size) {
                let shares;
                (shares, later) = later.split_at(values.len() / head_size);
                let transposed = Strided { values, row_step: 1, column_step: head_size };
                kernels::add_product(isa, transposed, shares, out);
            }
        }
    }

    /// A token sees neither another conversation, nor what follows it in its own.
    fn hide_unseen(&self, panel: usize, span: &Span, scores: &mut [Line]) {
        // A lane that only fills the panel sees everything, so that its numbers stay finite.
        let mut ends = [usize::MAX; PANEL];
        for (end, token) in ends.iter_mut().zip(&self.tokens[panel * PANEL..]) {
            *end = if token.conversation == span.conversation { token.position + 1 } else { 0 };
        }
        for (position, line) in span.positions.clone().zip(scores) {
            for (score, end) in line.iter_mut().zip(ends) {
                *score = if position < end { *score } else { f32::NEG_INFINITY };
            }
        }
    }
}

/// The tokens that the panel's conversations all begin with, and then the rest of each.
fn spans(panel: &[Token], readings: &[Reading<'_>]) -> Vec<Span> {
    let runs = panel.chunk_by(|a, b| a.conversation == b.conversation);
    let lasts: Vec<Token> = runs.map(|run| run[run.len() - 1]).collect();
    let first = panel[0].conversation;
    let shared_with_first = |token: &Token| {
        readings[token.conversation].cache.shared_with(readings[first].cache.tokens())
    };
    let shared = lasts.iter().map(shared_with_first).min().unwrap_or(0);
    let own = lasts.iter().map(|&Token { conversation, position }| Span {
        conversation,
        positions: shared..position + 1,
        is_shared: false,
    });
    let mut spans = vec![Span { conversation: first, positions: 0..shared, is_shared: true }];
    spans.extend(own);
    spans
}
