//! The matrix product of a prompt with AVX-512, where one vector holds a whole [`Line`].
//!
//! Reading a prompt is limited by arithmetic, so it gains from vectors of twice the width.
//! Generating a token is limited by the speed of memory, so the other kernels keep to AVX2.
#![expect(unsafe_code, reason = "vector instructions that the build does not assume")]

use std::arch::x86_64::*;

use super::{
    kernels::{Line, Strided},
    simd::Avx2,
};

/// Twelve rows for each of two panels, and their operands, fit in the 32 registers.
const TILE_ROWS: usize = 12;

/// Proof that the CPU has AVX-512F, and all that [`Avx2`] proves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    pub(super) fn detect(avx2: Avx2) -> Option<Self> {
        is_x86_feature_detected!("avx512f").then_some(Self(avx2))
    }

    pub(super) fn avx2(self) -> Avx2 {
        self.0
    }

    /// Adds `matrix × panel` to `out`, for each of `panels` and the output in the same place.
    pub(super) fn add_products<const PANELS: usize>(
        self,
        matrix: Strided<'_>,
        panels: [&[Line]; PANELS],
        outs: [&mut [Line]; PANELS],
    ) {
        // SAFETY: `self` proves that the CPU has the feature.
        unsafe { add_products(matrix, panels, outs) }
    }
}

#[target_feature(enable = "avx512f")]
fn add_products<const PANELS: usize>(
    matrix: Strided<'_>,
    panels: [&[Line]; PANELS],
    mut outs: [&mut [Line]; PANELS],
) {
    let (rows, mut row) = (outs[0].len(), 0);
    while row < rows {
        row += match rows - row {
            TILE_ROWS.. => add_tile::<TILE_ROWS, PANELS>(matrix, row, panels, &mut outs),
            4.. => add_tile::<4, PANELS>(matrix, row, panels, &mut outs),
            _ => add_tile::<1, PANELS>(matrix, row, panels, &mut outs),
        };
    }
}

/// [`add_products`] for `ROWS` rows from `first_row`. Returns `ROWS`.
#[target_feature(enable = "avx512f")]
fn add_tile<const ROWS: usize, const PANELS: usize>(
    matrix: Strided<'_>,
    first_row: usize,
    panels: [&[Line]; PANELS],
    outs: &mut [&mut [Line]; PANELS],
) -> usize {
    let columns = panels[0].len();
    let panels = panels.map(|panel| &panel[..columns]);
    let Strided { values, row_step, column_step } = matrix.checked_tile(first_row, ROWS, columns);

    let mut sums = [[_mm512_setzero_ps(); PANELS]; ROWS];
    for column in 0..columns {
        let mut lines = [_mm512_setzero_ps(); PANELS];
        for (line, panel) in lines.iter_mut().zip(&panels) {
            *line = load(&panel[column]);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `checked_tile` has checked the index of the last row and column.
            let value = unsafe { *values.get_unchecked(row * row_step + column * column_step) };
            for (sum, line) in sums.iter_mut().zip(lines) {
                *sum = _mm512_fmadd_ps(_mm512_set1_ps(value), line, *sum);
            }
        }
    }
    for (panel, out) in outs.iter_mut().enumerate() {
        for (sums, out) in sums.iter().zip(&mut out[first_row..][..ROWS]) {
            let sum = _mm512_add_ps(sums[panel], load(out));
            // SAFETY: a line has room for the sixteen floats, and the store needs no alignment.
            unsafe { _mm512_storeu_ps(out.as_mut_ptr(), sum) };
        }
    }
    ROWS
}

#[target_feature(enable = "avx512f")]
fn load(line: &[f32; 16]) -> __m512 {
    // SAFETY: the line has the sixteen floats, and the load needs no alignment.
    unsafe { _mm512_loadu_ps(line.as_ptr()) }
}
