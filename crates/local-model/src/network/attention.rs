//! Causal, grouped-query attention.

use rayon::prelude::*;

use super::kv_cache::HeadCache;
use crate::compute::{
    Activations, F32, Isa, PANEL, Strided,
    kernels::{self, Line},
};

/// How many positions' values stay in the CPU's nearest cache while they are summed.
const POSITIONS_AT_ONCE: usize = 64;

/// Adds the new tokens' keys and values to `caches`, and lets each query read all up to its own.
pub(super) fn attend<const N: usize>(
    isa: Isa,
    [queries, keys, values]: [Activations<N>; 3],
    scale: f32,
    caches: &mut [HeadCache],
) -> Activations<N> {
    let head_size = keys.features / caches.len();
    let start = caches[0].keys.len() / head_size;
    for (head, cache) in caches.iter_mut().enumerate() {
        for token in 0..keys.tokens {
            cache.keys.extend(keys.token(token, head * head_size).take(head_size));
            cache.values.extend(values.token(token, head * head_size).take(head_size));
        }
    }

    let heads = queries.features / head_size;
    let mut out = Activations::zeros(queries.tokens, queries.features);
    let tasks = queries.values().par_chunks(head_size * N);
    let tasks = tasks.zip(out.values_mut().par_chunks_mut(head_size * N)).enumerate();
    tasks.for_each(|(index, (query, out))| {
        let cache = &caches[index % heads / (heads / caches.len())];
        if N == PANEL {
            let position = start + index / heads * PANEL;
            attend_panel(isa, query.as_chunks().0, position, scale, cache, out.as_chunks_mut().0);
        } else {
            let mut scores = vec![0.0; start + 1];
            kernels::dot_rows::<F32>(isa, bytemuck::cast_slice(&cache.keys), query, &mut scores);
            kernels::softmax(isa, &mut scores, scale);
            kernels::add_weighted_rows(isa, &cache.values, &scores, out);
        }
    });
    out
}

/// One head's attention for the panel of tokens that starts at `position`.
fn attend_panel(
    isa: Isa,
    queries: &[Line],
    position: usize,
    scale: f32,
    cache: &HeadCache,
    out: &mut [Line],
) {
    let head_size = queries.len();
    let mut scores = vec![[0.0; PANEL]; (position + PANEL).min(cache.keys.len() / head_size)];
    let keys = Strided { values: &cache.keys, row_step: head_size, column_step: 1 };
    kernels::add_product(isa, keys, queries, &mut scores);
    for (earlier_tokens, line) in scores[position..].iter_mut().enumerate() {
        line[..earlier_tokens].fill(f32::NEG_INFINITY);
    }
    kernels::softmax_panel(isa, &mut scores, scale);
    let values = cache.values.chunks(POSITIONS_AT_ONCE * head_size);
    for (values, shares) in values.zip(scores.chunks(POSITIONS_AT_ONCE)) {
        let transposed = Strided { values, row_step: 1, column_step: head_size };
        kernels::add_product(isa, transposed, shares, out);
    }
}
