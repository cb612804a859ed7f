//! A matrix of weights, and its product with activations.

use std::{ops::Range, sync::Arc};

use memmap2::Mmap;
use rayon::prelude::*;

use super::{
    Activations, Encoding, F32, Isa, PANEL, Strided,
    encoding::split_rows,
    kernels::{self, Line},
};

/// The rows in one thread's share of a product with a prompt.
const TILE_ROWS: usize = 48;
/// The columns that are widened at once: whole blocks of any format, and few enough to stay cached.
const TILE_COLUMNS: usize = 512;

/// Weights in a mapped file, row by row.
#[derive(Clone)]
pub(crate) struct Matrix {
    file: Arc<Mmap>,
    bytes: Range<usize>,
    encoding: Encoding,
    rows: usize,
    columns: usize,
}

impl Matrix {
    /// The matrix at `offset` in `file`, or what is wrong with it.
    pub(crate) fn new(
        file: Arc<Mmap>,
        offset: usize,
        encoding: Encoding,
        [rows, columns]: [usize; 2],
    ) -> Result<Self, &'static str> {
        if rows == 0 || columns == 0 || !columns.is_multiple_of(encoding.block_weights) {
            return Err("its rows are not whole blocks");
        }

        let end = (columns / encoding.block_weights)
            .checked_mul(encoding.block_bytes)
            .and_then(|row_bytes| row_bytes.checked_mul(rows)?.checked_add(offset))
            .filter(|&end| end <= file.len())
            .ok_or("the file ends before it does")?;
        Ok(Self { file, bytes: offset..end, encoding, rows, columns })
    }

    pub(crate) fn row(&self, isa: Isa, row: usize) -> Vec<f32> {
        let mut values = vec![0.0; self.columns];
        self.widen(isa, row, 0, &mut values);
        values
    }

    /// The product of one token's features and only these rows.
    pub(crate) fn apply_rows(&self, isa: Isa, rows: &[u32], input: &[f32]) -> Vec<f32> {
        let products = rows.par_iter().with_min_len(TILE_ROWS).map(|&row| {
            let (weights, mut product) = (self.row(isa, row as usize), [0.0]);
            kernels::dot_rows::<F32>(isa, bytemuck::cast_slice(&weights), input, &mut product);
            product[0]
        });
        products.collect()
    }

    /// Multiplies each token's features by this matrix, on all threads of the current pool.
    pub(crate) fn apply<const N: usize>(&self, isa: Isa, input: &Activations<N>) -> Activations<N> {
        assert_eq!(input.features, self.columns);
        let mut out = Activations::zeros(input.tokens, self.rows);
        if N == PANEL {
            let (input, out) = (input.values().as_chunks().0, out.values_mut().as_chunks_mut().0);
            self.apply_to_panels(isa, input, out);
        } else {
            let inputs: Vec<_> = input.values().chunks_exact(self.columns).collect();
            (self.encoding.apply)(isa, &self.file[self.bytes.clone()], &inputs, out.values_mut());
        }
        out
    }

    /// Widens a tile of weights once, for all the tokens to use.
    fn apply_to_panels(&self, isa: Isa, input: &[Line], out: &mut [Line]) {
        let shares = split_rows(out, self.rows, TILE_ROWS);
        shares.into_par_iter().enumerate().with_max_len(1).for_each(|(index, mut share)| {
            let rows = index * TILE_ROWS..self.rows.min((index + 1) * TILE_ROWS);
            let mut tile = [0.0; TILE_ROWS * TILE_COLUMNS];
            for column in (0..self.columns).step_by(TILE_COLUMNS) {
                let width = TILE_COLUMNS.min(self.columns - column);
                for (row, values) in rows.clone().zip(tile.chunks_exact_mut(width)) {
                    self.widen(isa, row, column, values);
                }
                let tile = Strided { values: &tile, row_step: width, column_step: 1 };
                let panel = |at: usize| &input[at * self.columns + column..][..width];
                let (pairs, rest) = share.as_chunks_mut::<2>();
                for (at, [first, second]) in pairs.iter_mut().enumerate() {
                    let panels = [panel(2 * at), panel(2 * at + 1)];
                    kernels::add_products(isa, tile, panels, [first, second]);
                }
                if let [last] = rest {
                    kernels::add_product(isa, tile, panel(2 * pairs.len()), last);
                }
            }
        });
    }

    fn widen(&self, isa: Isa, row: usize, column: usize, out: &mut [f32]) {
        let size = |weights| self.encoding.bytes_for(weights);
        let stored = &self.file[self.bytes.clone()][size(row * self.columns + column)..];
        (self.encoding.widen)(isa, &stored[..size(out.len())], out);
    }
}
