//! The ways of storing weights, and the kernels for each.

use rayon::prelude::*;

use super::{
    Isa, LANES,
    formats::{Bf16, F16, F32, Format, Nibbles, Q8},
    k_quants::{self, KQuant, NibblesK, Q2K, Q3K, Q6K, Rounded},
    kernels,
};

/// The weights in one thread's share of a product with a lone token.
const TASK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub(super) block_weights: usize,
    pub(super) block_bytes: usize,
    pub(super) widen: fn(Isa, &[u8], &mut [f32]),
    /// Multiplies all the rows by one token's features.
    pub(super) apply: fn(Isa, &[u8], &[f32], &mut [f32]),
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
            apply: |isa, stored, input, out| {
                share_rows(stored, out, &|rows, out| kernels::dot_rows::<F>(isa, rows, input, out));
            },
        }
    }

    const fn k_quant<K: KQuant>() -> Self {
        Self {
            block_weights: k_quants::BLOCK,
            block_bytes: K::BYTES,
            widen: k_quants::widen::<K>,
            apply: |isa, stored, input, out| {
                let input: Vec<_> = input.as_chunks().0.iter().map(Rounded::new).collect();
                share_rows(stored, out, &|rows, out| {
                    k_quants::dot_rows::<K>(isa, rows, &input, out);
                });
            },
        }
    }
}

/// Shares out the rows in `stored`, each with its place in `out`, among the pool's threads.
fn share_rows(stored: &[u8], out: &mut [f32], work: &(dyn Fn(&[u8], &mut [f32]) + Sync)) {
    let row_bytes = stored.len() / out.len();
    let rows = TASK_BYTES.div_ceil(row_bytes);
    let shares = stored.par_chunks(rows * row_bytes).zip(out.par_chunks_mut(rows));
    shares.for_each(|(rows, out)| work(rows, out));
}
