//! GGUF's K-quants. A block holds 256 weights as small whole levels. Every 16 of them share a scale
//! and a minimum, which are small whole numbers too, and the block has a float factor for each kind.
#![cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "run-time dispatch"))]

use super::{
    byte_simd::BYTE_LANES,
    formats::bytes,
    simd::{Baseline, Isa, LANES, Simd, kernel},
};

/// The weights in a block.
pub(super) const BLOCK: usize = 256;
/// The weights that share a scale.
const GROUP: usize = 16;
const VECTORS: usize = BLOCK / BYTE_LANES;

/// A weight is `scale_factor * scale * level - minimum_factor * minimum`.
pub(crate) struct Scales<S: Simd> {
    scales: [i8; BLOCK / GROUP],
    minimums: [i8; BLOCK / GROUP],
    scale_factor: S::Vector,
    minimum_factor: S::Vector,
}

impl<S: Simd> Scales<S> {
    /// For levels that are centred on zero, and stored with `middle` added.
    #[inline(always)]
    fn centred(simd: S, scales: [i8; BLOCK / GROUP], factor: [u8; 2], middle: f32) -> Self {
        let scale_factor = simd.splat_f16(factor);
        let minimum_factor = simd.mul(scale_factor, simd.splat(middle));
        Self { scales, minimums: scales, scale_factor, minimum_factor }
    }
}

pub(crate) trait KQuant {
    /// The size of a block.
    const BYTES: usize;

    fn scales<S: Simd>(simd: S, block: &[u8]) -> Scales<S>;
    /// The levels of the 32 weights at `index` of a block.
    fn levels<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Bytes;
}

/// 16 bytes that each hold a scale and a minimum, 64 bytes of levels, and the two factors.
pub(super) struct Q2K;

impl KQuant for Q2K {
    const BYTES: usize = 16 + 64 + 4;

    #[inline(always)]
    fn scales<S: Simd>(simd: S, block: &[u8]) -> Scales<S> {
        let pairs: [u8; 16] = bytes(block, 0);
        Scales {
            scales: pairs.map(|pair| (pair & 0x0f).cast_signed()),
            minimums: pairs.map(|pair| (pair >> 4).cast_signed()),
            scale_factor: simd.splat_f16(bytes(block, 80)),
            minimum_factor: simd.splat_f16(bytes(block, 82)),
        }
    }

    #[inline(always)]
    fn levels<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Bytes {
        simd.bits(&bytes(block, 16 + index / 4 * 32), index % 4 * 2, 2, 0)
    }
}

/// 32 bytes of the levels' third bits, 64 bytes of their others, 16 scales of six bits, and the factor.
pub(super) struct Q3K;

impl KQuant for Q3K {
    const BYTES: usize = 32 + 64 + 12 + 2;

    #[inline(always)]
    fn scales<S: Simd>(simd: S, block: &[u8]) -> Scales<S> {
        let [first, second, high] = words(block, 96);
        let quarters = [
            six_bits(first, high),
            six_bits(second, high >> 2),
            six_bits(first >> 4, high >> 4),
            six_bits(second >> 4, high >> 6),
        ];
        let stored: [i8; 16] = bytemuck::cast(quarters.map(u32::to_le_bytes));
        Scales::centred(simd, stored.map(|scale| scale - 32), bytes(block, 108), 4.0)
    }

    #[inline(always)]
    fn levels<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Bytes {
        let low = simd.bits(&bytes(block, 32 + index / 4 * 32), index % 4 * 2, 2, 0);
        simd.or(low, simd.bits(&bytes(block, 0), index, 1, 2))
    }
}

/// `Q4_K` and `Q5_K`: the two factors, 8 scales and 8 minimums of six bits that each serve 32
/// weights, 32 bytes of fifth bits if there are any, and 128 bytes of nibbles.
pub(super) struct NibblesK<const BITS: usize>;

impl<const BITS: usize> KQuant for NibblesK<BITS> {
    const BYTES: usize = 4 + 12 + BLOCK * BITS / 8;

    #[inline(always)]
    fn scales<S: Simd>(simd: S, block: &[u8]) -> Scales<S> {
        // The first four of each kind have a byte each, whose top bits belong to the last four.
        #[inline(always)]
        fn unpack(first: u32, last: u32) -> [i8; 16] {
            let halves = [first & 0x3f3f_3f3f, six_bits(last, first >> 6)];
            let eight: [u8; 8] = bytemuck::cast(halves.map(u32::to_le_bytes));
            bytemuck::cast(eight.map(|value| u16::from(value) * 0x0101))
        }
        let [scales, minimums, nibbles] = words(block, 4);
        Scales {
            scales: unpack(scales, nibbles),
            minimums: unpack(minimums, nibbles >> 4),
            scale_factor: simd.splat_f16(bytes(block, 0)),
            minimum_factor: simd.splat_f16(bytes(block, 2)),
        }
    }

    #[inline(always)]
    fn levels<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Bytes {
        let low = simd.bits(&bytes(block, Self::BYTES - 128 + index / 2 * 32), index % 2 * 4, 4, 0);
        if BITS == 5 { simd.or(low, simd.bits(&bytes(block, 16), index, 1, 4)) } else { low }
    }
}

/// 128 bytes of the levels' low nibbles, 64 bytes of their two high bits, 16 scales, and the factor.
pub(super) struct Q6K;

impl KQuant for Q6K {
    const BYTES: usize = 128 + 64 + 16 + 2;

    #[inline(always)]
    fn scales<S: Simd>(simd: S, block: &[u8]) -> Scales<S> {
        let scales = bytemuck::cast(bytes::<16>(block, 192));
        Scales::centred(simd, scales, bytes(block, 208), 32.0)
    }

    #[inline(always)]
    fn levels<S: Simd>(simd: S, block: &[u8], index: usize) -> S::Bytes {
        let (half, quarter) = (index / 4, index % 4);
        let low = simd.bits(&bytes(block, half * 64 + quarter % 2 * 32), quarter / 2 * 4, 4, 0);
        simd.or(low, simd.bits(&bytes(block, 128 + half * 32), quarter * 2, 2, 4))
    }
}

#[inline(always)]
fn words(block: &[u8], at: usize) -> [u32; 3] {
    bytemuck::cast::<_, [u32; 3]>(bytes::<12>(block, at)).map(u32::from_le)
}

/// Four numbers at once, each from the low four bits of a byte of `low` and two of `high`.
#[inline(always)]
fn six_bits(low: u32, high: u32) -> u32 {
    (low & 0x0f0f_0f0f) | ((high & 0x0303_0303) << 4)
}

/// A block of one token's features, rounded to bytes so that they can be multiplied by levels directly.
pub(crate) struct Rounded {
    values: [[i8; BYTE_LANES]; VECTORS],
    sums_of_groups: [i16; BLOCK / GROUP],
    factor: f32,
}

impl Rounded {
    pub(super) fn new(features: &[f32; BLOCK]) -> Self {
        let largest = features.iter().fold(f32::MIN_POSITIVE, |most, x| most.max(x.abs()));
        let factor = largest / 127.0;
        let values = features.map(|x| (x / factor + 0.5_f32.copysign(x)) as i8);
        let groups = values.as_chunks::<GROUP>().0;
        let sums_of_groups = std::array::from_fn(|at| groups[at].map(i16::from).iter().sum());
        Self { values: bytemuck::cast(values), sums_of_groups, factor }
    }
}

kernel! {
    /// Decodes `stored` into `out`.
    fn widen<K: KQuant>(simd, stored: &[u8], out: &mut [f32]) {
        for (block, out) in stored.chunks_exact(K::BYTES).zip(out.as_chunks_mut::<BLOCK>().0) {
            let Scales { scales, minimums, scale_factor, minimum_factor } = K::scales(simd, block);
            let out = out.as_chunks_mut::<LANES>().0;
            for index in 0..VECTORS {
                let levels = simd.to_bytes(K::levels(simd, block, index));
                for part in 0..BYTE_LANES / LANES {
                    let at = index * BYTE_LANES + part * LANES;
                    let scale = simd.mul(scale_factor, simd.splat(scales[at / GROUP].into()));
                    let minimum = -f32::from(minimums[at / GROUP]);
                    let minimum = simd.mul(minimum_factor, simd.splat(minimum));
                    let levels = simd.load_i8(bytes(&levels, part * LANES));
                    out[at / LANES] = simd.to_array(simd.mul_add(levels, scale, minimum));
                }
            }
        }
    }
}

kernel! {
    /// Sets each of `out` to the dot product of `input` and one of `rows`.
    fn dot_rows<K: KQuant>(simd, rows: &[u8], input: &[Rounded], out: &mut [f32]) {
        for (row, out) in rows.chunks_exact(input.len() * K::BYTES).zip(out) {
            let (mut sum, mut excess) = (simd.splat(0.0), simd.splat(0.0));
            for (block, input) in row.chunks_exact(K::BYTES).zip(input) {
                let Scales { scales, minimums, scale_factor, minimum_factor } = K::scales(simd, block);
                let mut levels = [K::levels(simd, block, 0); VECTORS];
                for (index, levels) in levels.iter_mut().enumerate() {
                    *levels = K::levels(simd, block, index);
                }
                let factor = simd.splat(input.factor);
                let products = simd.load(&simd.dot_levels(levels, scales, &input.values));
                sum = simd.mul_add(products, simd.mul(scale_factor, factor), sum);
                let products = simd.load(&simd.dot_i16(minimums, &input.sums_of_groups));
                excess = simd.mul_add(products, simd.mul(minimum_factor, factor), excess);
            }
            *out = simd.sum_lanes(simd.mul_add(excess, simd.splat(-1.0), sum));
        }
    }
}
