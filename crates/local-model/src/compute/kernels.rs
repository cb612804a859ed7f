//! The inner loops. Every length along a row is a multiple of [`LANES`].
#![expect(unsafe_code, reason = "run-time dispatch, and one loop that cannot afford bounds checks")]

use super::{
    formats::Format,
    simd::{Baseline, Isa, LANES, Simd, kernel},
};

/// How many tokens of a prompt are worked on side by side.
pub(crate) const PANEL: usize = 2 * LANES;

/// One value for each token of a panel.
pub(crate) type Line = [f32; PANEL];

kernel! {
    /// Decodes `stored` into `out`.
    fn widen<F: Format>(simd, stored: &[u8], out: &mut [f32]) {
        let out = out.as_chunks_mut::<LANES>().0.chunks_exact_mut(F::VECTORS);
        for (block, out) in stored.chunks_exact(F::BYTES).zip(out) {
            for (index, out) in out[..F::VECTORS].iter_mut().enumerate() {
                *out = simd.to_array(F::load(simd, block, index));
            }
        }
    }
}

kernel! {
    /// Sets each of `out` to the dot product of `input` and one of `rows`.
    fn dot_rows<F: Format>(simd, rows: &[u8], input: &[f32], out: &mut [f32]) {
        // Several sums, so that one addition need not wait for the last.
        const SUMS: usize = 4;
        let input = input.as_chunks::<LANES>().0;
        let (groups, rest) = input.as_chunks::<SUMS>();
        let group_bytes = SUMS / F::VECTORS * F::BYTES;
        for (row, out) in rows.chunks_exact(input.len() / F::VECTORS * F::BYTES).zip(out) {
            let mut sums = [simd.splat(0.0); SUMS];
            for (stored, group) in row.chunks_exact(group_bytes).zip(groups) {
                for index in 0..SUMS {
                    let block = &stored[index / F::VECTORS * F::BYTES..][..F::BYTES];
                    let weights = F::load(simd, block, index % F::VECTORS);
                    sums[index] = simd.mul_add(weights, simd.load(&group[index]), sums[index]);
                }
            }
            // Only formats of single vectors leave a rest.
            let tail = row[groups.len() * group_bytes..].chunks_exact(F::BYTES);
            for (block, input) in tail.zip(rest) {
                sums[0] = simd.mul_add(F::load(simd, block, 0), simd.load(input), sums[0]);
            }
            let sum = simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3]));
            *out = simd.sum_lanes(sum);
        }
    }
}

kernel! {
    /// Adds each of `rows`, times its weight, to `out`.
    fn add_weighted_rows(simd, rows: &[f32], weights: &[f32], out: &mut [f32]) {
        for (row, &weight) in rows.chunks_exact(out.len()).zip(weights) {
            let weight = simd.splat(weight);
            for (values, out) in row.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
                *out = simd.to_array(simd.mul_add(simd.load(values), weight, simd.load(out)));
            }
        }
    }
}

/// A matrix whose element `(row, column)` is `values[row * row_step + column * column_step]`.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a> {
    pub(crate) values: &'a [f32],
    pub(crate) row_step: usize,
    pub(crate) column_step: usize,
}

impl Strided<'_> {
    /// The matrix from `first_row` on, after a check that it has `rows` more rows of `columns`
    /// values. The inner loops rely on this check in place of one for each value.
    #[inline(always)]
    pub(super) fn checked_tile(self, first_row: usize, rows: usize, columns: usize) -> Self {
        let values = &self.values[first_row * self.row_step..];
        let last = (rows - 1)
            .saturating_mul(self.row_step)
            .saturating_add(columns.saturating_sub(1).saturating_mul(self.column_step));
        assert!(last < values.len(), "the matrix is smaller than the product");
        Self { values, ..self }
    }
}

/// Adds `matrix × panel` to `out`.
pub(crate) fn add_product(isa: Isa, matrix: Strided<'_>, panel: &[Line], out: &mut [Line]) {
    add_products(isa, matrix, [panel], [out]);
}

/// [`add_product`] for several panels. AVX-512 has the registers to load each weight once for all.
pub(super) fn add_products<const PANELS: usize>(
    isa: Isa,
    matrix: Strided<'_>,
    panels: [&[Line]; PANELS],
    outs: [&mut [Line]; PANELS],
) {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(avx512) => avx512.add_products(matrix, panels, outs),
        _ => {
            for (panel, out) in panels.into_iter().zip(outs) {
                add_product_in_halves(isa, matrix, panel, out);
            }
        }
    }
}

kernel! {
    /// [`add_product`] with vectors that each hold half of a line.
    fn add_product_in_halves(simd, matrix: Strided<'_>, panel: &[Line], out: &mut [Line]) {
        // Six rows of two vectors, and their operands, fill AVX2's sixteen registers.
        let (tiles, rest) = out.as_chunks_mut::<6>();
        let (pairs, singles) = rest.as_chunks_mut::<2>();
        let mut row = 0;
        for out in tiles {
            row += add_tile(simd, matrix, row, panel, out);
        }
        for out in pairs {
            row += add_tile(simd, matrix, row, panel, out);
        }
        for out in singles {
            row += add_tile(simd, matrix, row, panel, std::array::from_mut(out));
        }
    }
}

/// [`add_product`] for `ROWS` rows from `first_row`. Returns `ROWS`.
#[inline(always)]
fn add_tile<S: Simd, const ROWS: usize>(
    simd: S,
    matrix: Strided<'_>,
    first_row: usize,
    panel: &[Line],
    out: &mut [Line; ROWS],
) -> usize {
    let Strided { values, row_step, column_step } =
        matrix.checked_tile(first_row, ROWS, panel.len());

    let mut sums = [[simd.splat(0.0); 2]; ROWS];
    for (column, line) in panel.iter().enumerate() {
        let halves = line.as_chunks().0;
        let (low, high) = (simd.load(&halves[0]), simd.load(&halves[1]));
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `checked_tile` has checked the index of the last row and column.
            let value = unsafe { *values.get_unchecked(row * row_step + column * column_step) };
            let value = simd.splat(value);
            *sums = [simd.mul_add(value, low, sums[0]), simd.mul_add(value, high, sums[1])];
        }
    }
    for (sums, out) in sums.iter().zip(out) {
        for (&sum, out) in sums.iter().zip(out.as_chunks_mut().0) {
            *out = simd.to_array(simd.add(sum, simd.load(out)));
        }
    }
    ROWS
}

kernel! {
    /// Turns the scores of one token, times `scale`, into shares that sum to one.
    fn softmax(_, scores: &mut [f32], scale: f32) {
        let max = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        for score in scores.iter_mut() {
            *score = exp((*score - max) * scale);
        }
        let share = scores.iter().sum::<f32>().recip();
        for score in scores {
            *score *= share;
        }
    }
}

kernel! {
    /// [`softmax`] for each token of a panel.
    fn softmax_panel(_, scores: &mut [Line], scale: f32) {
        let mut max = [f32::NEG_INFINITY; PANEL];
        for line in scores.iter() {
            for lane in 0..PANEL {
                max[lane] = if line[lane] > max[lane] { line[lane] } else { max[lane] };
            }
        }
        let mut sum = [0.0; PANEL];
        for line in scores.iter_mut() {
            for lane in 0..PANEL {
                line[lane] = exp((line[lane] - max[lane]) * scale);
                sum[lane] += line[lane];
            }
        }
        let share = sum.map(f32::recip);
        for line in scores {
            for lane in 0..PANEL {
                line[lane] *= share[lane];
            }
        }
    }
}

kernel! {
    /// Sets `gate` to `silu(gate) * up`.
    fn swiglu(_, gate: &mut [f32], up: &[f32]) {
        for (gate, up) in gate.iter_mut().zip(up) {
            *gate = *gate / (1.0 + exp(-*gate)) * up;
        }
    }
}

/// `eˣ` in a form that vectorises, which the standard library's does not.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Far enough from underflow that no product with the result is subnormal, and so slow.
    const BOUND: f32 = 60.0;
    // Adding this leaves a rounded integer in a float's lowest bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

    let bounded = x.clamp(-BOUND, BOUND);
    let shifted = bounded * std::f32::consts::LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = bounded - twos * LN_2_HIGH - twos * LN_2_LOW;
    let mut series = 1.0 / 720.0;
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + term;
    }
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -BOUND { 0.0 } else { series * power }
}
