//! The ways to store weights that widen to floats in a few instructions.

use super::simd::{LANES, Simd};

pub(crate) trait Format {
    /// How many vectors are stored together in a block: 1 or 4.
    const VECTORS: usize;
    /// The size of a block.
    const BYTES: usize;

    /// The vector at `index` of a block.
    fn load<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Vector;
}

pub(crate) struct F32;

impl Format for F32 {
    const VECTORS: usize = 1;
    const BYTES: usize = 4 * LANES;

    #[inline(always)]
    fn load<S: Simd>(simd: S, block: &[u8], _: usize) -> S::Vector {
        simd.load(&bytemuck::pod_read_unaligned(block))
    }
}

pub(super) struct F16;

impl Format for F16 {
    const VECTORS: usize = 1;
    const BYTES: usize = 2 * LANES;

    #[inline(always)]
    fn load<S: Simd>(simd: S, block: &[u8], _: usize) -> S::Vector {
        simd.load_f16(&bytes(block, 0))
    }
}

pub(super) struct Bf16;

impl Format for Bf16 {
    const VECTORS: usize = 1;
    const BYTES: usize = 2 * LANES;

    #[inline(always)]
    fn load<S: Simd>(simd: S, block: &[u8], _: usize) -> S::Vector {
        simd.load_bf16(&bytes(block, 0))
    }
}

/// GGUF's `Q8_0`: an f16 scale and 32 signed bytes.
pub(super) struct Q8;

impl Format for Q8 {
    const VECTORS: usize = 4;
    const BYTES: usize = 2 + 32;

    #[inline(always)]
    fn load<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Vector {
        simd.mul(simd.load_i8(bytes(block, 2 + index * LANES)), simd.splat_f16(bytes(block, 0)))
    }
}

/// GGUF's `Q4_0`, `Q4_1`, `Q5_0` and `Q5_1`: an f16 scale, an f16 minimum if the levels are not
/// centred on zero, 32 fifth bits if there are any, and 32 nibbles, the low halves of bytes first.
pub(super) struct Nibbles<const BITS: usize, const HAS_MINIMUM: bool>;

impl<const BITS: usize, const HAS_MINIMUM: bool> Format for Nibbles<BITS, HAS_MINIMUM> {
    const VECTORS: usize = 4;
    const BYTES: usize = 2 + 2 * HAS_MINIMUM as usize + 32 * BITS / 8;

    #[inline(always)]
    fn load<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Vector {
        let nibbles_at = Self::BYTES - 16;
        let pairs = u64::from_le_bytes(bytes(block, nibbles_at + index % 2 * LANES));
        let mut levels = (pairs >> (index / 2 * 4)) & u64::from_le_bytes([0x0f; 8]);
        if BITS == 5 {
            levels |= FIFTH_BITS[usize::from(block[nibbles_at - 4 + index])];
        }
        let scale = simd.splat_f16(bytes(block, 0));
        let minimum = if HAS_MINIMUM {
            simd.splat_f16(bytes(block, 2))
        } else {
            simd.mul(scale, simd.splat(-((1 << (BITS - 1)) as f32)))
        };
        simd.mul_add(simd.load_i8(levels.to_le_bytes()), scale, minimum)
    }
}

/// For each byte, its eight bits as the fifth bits of eight bytes.
static FIFTH_BITS: [u64; 256] = {
    let mut table = [0; 256];
    let mut byte = 1;
    while byte < table.len() {
        table[byte] = (table[byte >> 1] << 8) | ((byte as u64 & 1) << 4);
        byte += 1;
    }
    table
};

#[inline(always)]
pub(super) fn bytes<const N: usize>(block: &[u8], at: usize) -> [u8; N] {
    block[at..].as_chunks().0[0]
}
