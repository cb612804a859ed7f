//! The ways of storing weights, and the kernels for each.

use rayon::prelude::*;

use super::{
    Isa, LANES,
    formats::{Bf16, F16, F32, Format, Nibbles, Q8},
    k_quants::{self, KQuant, NibblesK, Q2K, Q3K, Q6K, Rounded},
    kernels,
};

/// The weights in one thread's share of a product with a few tokens.
const TASK_BYTES: usize = 64 << 10;

/// Multiplies all the rows by each token's features. The products come token by token.
type Apply = fn(Isa, &[u8], &[&[f32]], &mut [f32]);

#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub(super) block_weights: usize,
    pub(super) block_bytes: usize,
    pub(super) widen: fn(Isa, &[u8], &mut [f32]),
    pub(super) apply: Apply,
}

impl Encoding {
    /// How many bytes hold this many weights, which are whole blocks.
    pub(crate) fn bytes_for(&self, weights: usize) -> usize {
        weights / self.block_weights * self.block_bytes
    }

    pub(crate) const F32: Self = Self::simple::<F32>();
    pub(crate) const F16: Self = Self::simple::<F16>();
    pub(crate) const BF16: Self = Self::simple::<Bf16>();

    /// By the number of its type in a GGUF file.
    pub(crate) fn from_gguf(number: u32) -> Option<Self> {
        Some(match number {
            0 => Self::F32,
            1 => Self::F16,
            2 => Self::simple::<Nibbles<4, false>>(),
            3 => Self::simple::<Nibbles<4, true>>(),
            6 => Self::simple::<Nibbles<5, false>>(),
            7 => Self::simple::<Nibbles<5, true>>(),
            8 => Self::simple::<Q8>(),
            10 => Self::k_quant::<Q2K>(),
            11 => Self::k_quant::<Q3K>(),
            12 => Self::k_quant::<NibblesK<4>>(),
            13 => Self::k_quant::<NibblesK<5>>(),
            14 => Self::k_quant::<Q6K>(),
            30 => Self::BF16,
            _ => return None,
        })
    }

    const fn simple<F: Format>() -> Self {
        Self {
            block_weights: F::VECTORS * LANES,
            block_bytes: F::BYTES,
            widen: kernels::widen::<F>,
            apply: |isa, stored, inputs, out| {
                share_rows(stored, inputs.len(), out, &|rows, token, out| {
                    kernels::dot_rows::<F>(isa, rows, inputs[token], out);
                });
            },
        }
    }

    const fn k_quant<K: KQuant>() -> Self {
        Self {
            block_weights: k_quants::BLOCK,
            block_bytes: K::BYTES,
            widen: k_quants::widen::<K>,
            apply: |isa, stored, inputs, out| {
                let round = |input: &&[f32]| input.as_chunks().0.iter().map(Rounded::new).collect();
                let rounded: Vec<Vec<_>> = inputs.iter().map(round).collect();
                share_rows(stored, inputs.len(), out, &|rows, token, out| {
                    k_quants::dot_rows::<K>(isa, rows, &rounded[token], out);
                });
            },
        }
    }
}

/// Multiplies some rows by the token with this index.
type RowWork<'a> = dyn Fn(&[u8], usize, &mut [f32]) + Sync + 'a;

/// Shares out the rows in `stored` among the pool's threads. A share serves all the tokens while it
/// is in the CPU's cache.
fn share_rows(stored: &[u8], tokens: usize, out: &mut [f32], work: &RowWork<'_>) {
    let all_rows = out.len() / tokens;
    let row_bytes = stored.len() / all_rows;
    let rows = TASK_BYTES.div_ceil(row_bytes);
    let shares = stored.par_chunks(rows * row_bytes).zip(split_rows(out, all_rows, rows));
    shares.for_each(|(rows, outs)| {
        for (token, out) in outs.into_iter().enumerate() {
            work(rows, token, out);
        }
    });
}

/// Cuts several products of `all_rows` rows into shares of `rows`. A share has its part of each.
pub(super) fn split_rows<T>(out: &mut [T], all_rows: usize, rows: usize) -> Vec<Vec<&mut [T]>> {
    let mut shares: Vec<Vec<&mut [T]>> = Vec::new();
    shares.resize_with(all_rows.div_ceil(rows), Vec::new);
    for product in out.chunks_exact_mut(all_rows) {
        for (share, part) in shares.iter_mut().zip(product.chunks_mut(rows)) {
            share.push(part);
        }
    }
    shares
}
