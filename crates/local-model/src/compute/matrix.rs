//! A matrix of weights, and its product with activations.

use std::{ops::Range, sync::Arc};

use candle_core::quantized::{GgmlDType, GgmlType, k_quants::*};
use memmap2::Mmap;
use rayon::prelude::*;

use super::{
    Activations, Isa, LANES, PANEL, Strided,
    formats::{Bf16, F16, F32, Format, Nibbles, Q8},
    kernels::{self, Line},
};

/// The rows in one thread's share of a product with a prompt.
const TILE_ROWS: usize = 48;
/// The columns that are widened at once: whole blocks of any format, and few enough to stay cached.
const TILE_COLUMNS: usize = 512;
/// The weights in one thread's share of a product with a lone token.
const TASK_BYTES: usize = 64 << 10;

/// Weights in a mapped file, row by row.
#[derive(Clone)]
pub(crate) struct Matrix {
    file: Arc<Mmap>,
    bytes: Range<usize>,
    codec: Codec,
    dtype: GgmlDType,
    rows: usize,
    columns: usize,
}

impl Matrix {
    /// The matrix at `offset` in `file`, or what is wrong with it.
    pub(crate) fn new(
        file: Arc<Mmap>,
        offset: usize,
        dtype: GgmlDType,
        [rows, columns]: [usize; 2],
    ) -> Result<Self, &'static str> {
        let codec = Codec::of(dtype).ok_or("its type is not one for weights")?;
        if rows == 0 || columns == 0 || !columns.is_multiple_of(dtype.block_size().max(LANES)) {
            return Err("its rows are not whole blocks");
        }
        if !offset.is_multiple_of(codec.alignment) {
            return Err("it is misaligned");
        }
        let end = (columns / dtype.block_size())
            .checked_mul(dtype.type_size())
            .and_then(|row_bytes| row_bytes.checked_mul(rows)?.checked_add(offset))
            .filter(|&end| end <= file.len())
            .ok_or("the file ends before it does")?;
        Ok(Self { file, bytes: offset..end, codec, dtype, rows, columns })
    }

    pub(crate) fn row(&self, isa: Isa, row: usize) -> Vec<f32> {
        let mut values = vec![0.0; self.columns];
        self.widen(isa, row, 0, &mut values);
        values
    }

    /// Multiplies each token's features by this matrix, on all threads of the current pool.
    pub(crate) fn apply<const N: usize>(&self, isa: Isa, input: &Activations<N>) -> Activations<N> {
        assert_eq!(input.features, self.columns);
        let mut out = Activations::zeros(input.tokens, self.rows);
        if N == PANEL {
            let (input, out) = (input.values().as_chunks().0, out.values_mut().as_chunks_mut().0);
            self.apply_to_panels(isa, input, out);
        } else {
            (self.codec.apply)(
                isa,
                &self.file[self.bytes.clone()],
                input.values(),
                out.values_mut(),
            );
        }
        out
    }

    /// Widens a tile of weights once, for all the tokens to use.
    fn apply_to_panels(&self, isa: Isa, input: &[Line], out: &mut [Line]) {
        let mut shares: Vec<Vec<&mut [Line]>> = Vec::new();
        shares.resize_with(self.rows.div_ceil(TILE_ROWS), Vec::new);
        for panel in out.chunks_exact_mut(self.rows) {
            for (share, rows) in shares.iter_mut().zip(panel.chunks_mut(TILE_ROWS)) {
                share.push(rows);
            }
        }
        shares.into_par_iter().enumerate().with_max_len(1).for_each(|(index, mut share)| {
            let rows = index * TILE_ROWS..self.rows.min((index + 1) * TILE_ROWS);
            let mut tile = [0.0; TILE_ROWS * TILE_COLUMNS];
            for column in (0..self.columns).step_by(TILE_COLUMNS) {
                let width = TILE_COLUMNS.min(self.columns - column);
                for (row, values) in rows.clone().zip(tile.chunks_exact_mut(width)) {
                    self.widen(isa, row, column, values);
                }
                let tile = Strided { values: &tile, row_step: width, column_step: 1 };
                for (panel, out) in input.chunks_exact(self.columns).zip(&mut share) {
                    kernels::add_product(isa, tile, &panel[column..][..width], out);
                }
            }
        });
    }

    fn widen(&self, isa: Isa, row: usize, column: usize, out: &mut [f32]) {
        let size = |weights| weights / self.dtype.block_size() * self.dtype.type_size();
        let stored = &self.file[self.bytes.clone()][size(row * self.columns + column)..];
        (self.codec.widen)(isa, &stored[..size(out.len())], out);
    }
}

/// The kernels for one way of storing weights.
#[derive(Clone, Copy)]
struct Codec {
    widen: fn(Isa, &[u8], &mut [f32]),
    /// Multiplies all the rows by one token's features.
    apply: fn(Isa, &[u8], &[f32], &mut [f32]),
    alignment: usize,
}

impl Codec {
    fn of(dtype: GgmlDType) -> Option<Self> {
        Some(match dtype {
            GgmlDType::F32 => Self::own::<F32>(),
            GgmlDType::F16 => Self::own::<F16>(),
            GgmlDType::BF16 => Self::own::<Bf16>(),
            GgmlDType::Q4_0 => Self::own::<Nibbles<4, false>>(),
            GgmlDType::Q4_1 => Self::own::<Nibbles<4, true>>(),
            GgmlDType::Q5_0 => Self::own::<Nibbles<5, false>>(),
            GgmlDType::Q5_1 => Self::own::<Nibbles<5, true>>(),
            GgmlDType::Q8_0 => Self::own::<Q8>(),
            GgmlDType::Q2K => Self::candle::<BlockQ2K>(),
            GgmlDType::Q3K => Self::candle::<BlockQ3K>(),
            GgmlDType::Q4K => Self::candle::<BlockQ4K>(),
            GgmlDType::Q5K => Self::candle::<BlockQ5K>(),
            GgmlDType::Q6K => Self::candle::<BlockQ6K>(),
            GgmlDType::Q8_1 | GgmlDType::Q8K => return None,
        })
    }

    fn own<F: Format>() -> Self {
        Self {
            widen: kernels::widen::<F>,
            apply: |isa, stored, input, out| {
                share_rows(stored, out, |rows, out| kernels::dot_rows::<F>(isa, rows, input, out));
            },
            alignment: 1,
        }
    }

    /// Candle chooses its own instructions, also at run time.
    fn candle<Block: GgmlType>() -> Self {
        Self {
            widen: |_, stored, out| Block::to_float(blocks(stored), out),
            apply: |_, stored, input, out| {
                let mut quantized = vec![GgmlType::zeros(); input.len() / Block::BLCK_SIZE];
                Block::VecDotType::from_float(input, &mut quantized);
                share_rows(stored, out, |rows, out| {
                    for (row, out) in blocks(rows).chunks_exact(quantized.len()).zip(out) {
                        *out = Block::vec_dot(input.len(), row, &quantized);
                    }
                });
            },
            alignment: align_of::<Block>(),
        }
    }
}

/// Shares out the rows in `stored`, each with its place in `out`, among the pool's threads.
fn share_rows(stored: &[u8], out: &mut [f32], work: impl Fn(&[u8], &mut [f32]) + Sync) {
    let row_bytes = stored.len() / out.len();
    let rows = TASK_BYTES.div_ceil(row_bytes);
    let shares = stored.par_chunks(rows * row_bytes).zip(out.par_chunks_mut(rows));
    shares.for_each(|(rows, out)| work(rows, out));
}

#[expect(unsafe_code, reason = "candle can only copy blocks, not borrow them")]
fn blocks<Block: GgmlType>(stored: &[u8]) -> &[Block] {
    // SAFETY: candle's blocks are `repr(C)` structs of integers and floats, valid for any bytes.
    let (before, blocks, after) = unsafe { stored.align_to() };
    assert!(before.is_empty() && after.is_empty(), "`Matrix::new` checks size and alignment");
    blocks
}
