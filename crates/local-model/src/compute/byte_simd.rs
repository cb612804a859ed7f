//! Vector operations on bytes, for the K-quants.
#![cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "vector instructions that the build does not assume")
)]

use super::simd::{Baseline, LANES};

/// The bytes in one vector.
pub(super) const BYTE_LANES: usize = 32;

/// Operations on vectors of [`BYTE_LANES`] bytes. Holding a value proves that the CPU has them.
pub(crate) trait ByteSimd: Copy {
    type Bytes: Copy;

    /// Takes `count` bits of each byte, beginning at bit `from`, and moves them to begin at bit `to`.
    fn bits(self, bytes: &[u8; BYTE_LANES], from: usize, count: usize, to: usize) -> Self::Bytes;
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn to_bytes(self, vector: Self::Bytes) -> [u8; BYTE_LANES];
    /// Floats that add up to the dot product of `levels`, each under 64, and `input`. The products
    /// of every 16 are multiplied by one of `scales`.
    fn dot_levels(
        self,
        levels: [Self::Bytes; 8],
        scales: [i8; 16],
        input: &[[i8; BYTE_LANES]; 8],
    ) -> [f32; LANES];
    /// Floats that add up to the dot product of `a` and `b`.
    fn dot_i16(self, a: [i8; 16], b: &[i16; 16]) -> [f32; LANES];
}

impl ByteSimd for Baseline {
    type Bytes = [u8; BYTE_LANES];

    #[inline(always)]
    fn bits(self, bytes: &[u8; BYTE_LANES], from: usize, count: usize, to: usize) -> Self::Bytes {
        bytes.map(|byte| ((byte >> from) & ((1 << count) - 1)) << to)
    }

    #[inline(always)]
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        std::array::from_fn(|lane| a[lane] | b[lane])
    }

    #[inline(always)]
    fn to_bytes(self, vector: Self::Bytes) -> [u8; BYTE_LANES] {
        vector
    }

    #[inline(always)]
    fn dot_levels(
        self,
        levels: [Self::Bytes; 8],
        scales: [i8; 16],
        input: &[[i8; BYTE_LANES]; 8],
    ) -> [f32; LANES] {
        let levels = levels.as_flattened().as_chunks::<16>().0;
        let input = input.as_flattened().as_chunks::<16>().0;
        let mut sums = [0; LANES];
        for ((levels, input), scale) in levels.iter().zip(input).zip(scales) {
            let product = |at: usize| i16::from(levels[at]) * i16::from(input[at]);
            for (lane, sum) in sums.iter_mut().enumerate() {
                *sum += i32::from(scale) * i32::from(product(lane) + product(lane + LANES));
            }
        }
        sums.map(|sum| sum as f32)
    }

    #[inline(always)]
    fn dot_i16(self, a: [i8; 16], b: &[i16; 16]) -> [f32; LANES] {
        let product = |at: usize| i32::from(a[at]) * i32::from(b[at]);
        std::array::from_fn(|lane| (product(lane) + product(lane + LANES)) as f32)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{super::simd::Avx2, BYTE_LANES, ByteSimd, LANES};

    impl ByteSimd for Avx2 {
        type Bytes = __m256i;

        #[inline(always)]
        fn bits(self, bytes: &[u8; BYTE_LANES], from: usize, count: usize, to: usize) -> __m256i {
            let (bytes, distance) = (cast(*bytes), cast([from.abs_diff(to) as u64, 0]));
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe {
                // There is no shift of bytes. The mask drops the bits that come from a neighbour.
                let moved = if from > to {
                    _mm256_srl_epi16(bytes, distance)
                } else {
                    _mm256_sll_epi16(bytes, distance)
                };
                _mm256_and_si256(moved, _mm256_set1_epi8(((1 << count) - 1) << to))
            }
        }

        #[inline(always)]
        fn or(self, a: __m256i, b: __m256i) -> __m256i {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm256_or_si256(a, b) }
        }

        #[inline(always)]
        fn to_bytes(self, vector: __m256i) -> [u8; BYTE_LANES] {
            cast(vector)
        }

        #[inline(always)]
        fn dot_levels(
            self,
            levels: [__m256i; 8],
            scales: [i8; 16],
            input: &[[i8; BYTE_LANES]; 8],
        ) -> [f32; LANES] {
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe {
                // With the even scales in one half and the odd ones in the other, a single shuffle
                // spreads out the two that a vector needs.
                let order = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
                let scales = _mm256_cvtepi8_epi16(_mm_shuffle_epi8(cast(scales), order));
                let mut sums = _mm256_setzero_si256();
                for index in 0..8 {
                    let pick = _mm256_set1_epi16(0x0100 + 0x0202 * index as i16);
                    let pairs = _mm256_maddubs_epi16(levels[index], cast(input[index]));
                    let scaled = _mm256_madd_epi16(pairs, _mm256_shuffle_epi8(scales, pick));
                    sums = _mm256_add_epi32(sums, scaled);
                }
                cast(_mm256_cvtepi32_ps(sums))
            }
        }

        #[inline(always)]
        fn dot_i16(self, a: [i8; 16], b: &[i16; 16]) -> [f32; LANES] {
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe {
                cast(_mm256_cvtepi32_ps(_mm256_madd_epi16(_mm256_cvtepi8_epi16(cast(a)), cast(*b))))
            }
        }
    }
}
