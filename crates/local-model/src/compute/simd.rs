//! The few vector operations that the kernels need, and the choice of them at run time.
#![cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "vector instructions that the build does not assume")
)]

#[cfg(target_arch = "x86_64")]
use super::avx512::Avx512;
use super::byte_simd::ByteSimd;

/// The floats in one vector.
pub(crate) const LANES: usize = 8;

/// The instructions that a kernel runs on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    Baseline,
}

impl Isa {
    /// The best that this CPU has.
    pub(crate) fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
        {
            return Avx512::detect(Avx2(())).map_or(Self::Avx2(Avx2(())), Self::Avx512);
        }
        Self::Baseline
    }

    /// The proof of AVX2, which every CPU with AVX-512 has too.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn avx2(self) -> Option<Avx2> {
        match self {
            Self::Avx512(avx512) => Some(avx512.avx2()),
            Self::Avx2(avx2) => Some(avx2),
            Self::Baseline => None,
        }
    }

    /// Every instruction set that this CPU can run.
    #[cfg(test)]
    pub(super) fn all() -> Vec<Self> {
        let best = Self::detect();
        match best {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(avx512) => vec![best, Self::Avx2(avx512.avx2()), Self::Baseline],
            _ => vec![best, Self::Baseline],
        }
    }
}

/// Defines a function that takes an [`Isa`] before its arguments, and whose body is compiled once
/// for each. Whatever the body calls must be `#[inline(always)]` to get the same instructions.
macro_rules! kernel {
    (
        $(#[$meta:meta])*
        fn $name:ident $(<$generic:ident: $bound:ident>)?
            ($simd:pat $(, $arg:ident: $type:ty)* $(,)?) $body:block
    ) => {
        $(#[$meta])*
        pub(crate) fn $name $(<$generic: $bound>)? (isa: Isa $(, $arg: $type)*) {
            #[inline(always)]
            fn body<S: Simd $(, $generic: $bound)?>($simd: S $(, $arg: $type)*) $body

            match isa {
                #[cfg(target_arch = "x86_64")]
                _ if let Some(simd) = isa.avx2() => {
                    #[target_feature(enable = "avx2,fma,f16c")]
                    fn avx2<S: Simd $(, $generic: $bound)?>(simd: S $(, $arg: $type)*) {
                        body::<S $(, $generic)?>(simd $(, $arg)*)
                    }
                    // SAFETY: an `Avx2` is made only on a CPU with these features.
                    unsafe { avx2::<_ $(, $generic)?>(simd $(, $arg)*) }
                }
                _ => body::<_ $(, $generic)?>(Baseline $(, $arg)*),
            }
        }
    };
}
pub(super) use kernel;

/// Operations on vectors of [`LANES`] floats. Holding a value proves that the CPU has them.
pub(crate) trait Simd: ByteSimd {
    type Vector: Copy;

    fn splat(self, value: f32) -> Self::Vector;
    fn load(self, values: &[f32; LANES]) -> Self::Vector;
    fn load_bf16(self, bytes: &[u8; 2 * LANES]) -> Self::Vector;
    fn load_f16(self, bytes: &[u8; 2 * LANES]) -> Self::Vector;
    fn load_i8(self, bytes: [u8; LANES]) -> Self::Vector;
    fn splat_f16(self, bytes: [u8; 2]) -> Self::Vector;
    fn to_array(self, vector: Self::Vector) -> [f32; LANES];
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    #[inline(always)]
    fn sum_lanes(self, vector: Self::Vector) -> f32 {
        let [a, b, c, d, e, f, g, h] = self.to_array(vector);
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

/// Plain loops, which the compiler turns into what every CPU of the target has: SSE2 or NEON.
#[derive(Clone, Copy)]
pub(crate) struct Baseline;

impl Simd for Baseline {
    type Vector = [f32; LANES];

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        [value; LANES]
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> Self::Vector {
        *values
    }

    #[inline(always)]
    fn load_bf16(self, bytes: &[u8; 2 * LANES]) -> Self::Vector {
        bytemuck::cast::<_, [u16; LANES]>(*bytes).map(|bits| f32::from_bits(u32::from(bits) << 16))
    }

    #[inline(always)]
    fn load_f16(self, bytes: &[u8; 2 * LANES]) -> Self::Vector {
        bytemuck::cast::<_, [u16; LANES]>(*bytes).map(|bits| half::f16::from_bits(bits).to_f32())
    }

    #[inline(always)]
    fn load_i8(self, bytes: [u8; LANES]) -> Self::Vector {
        bytes.map(|byte| byte.cast_signed().into())
    }

    #[inline(always)]
    fn splat_f16(self, bytes: [u8; 2]) -> Self::Vector {
        [half::f16::from_le_bytes(bytes).to_f32_const(); LANES]
    }

    #[inline(always)]
    fn to_array(self, vector: Self::Vector) -> [f32; LANES] {
        vector
    }

    #[inline(always)]
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        std::array::from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        std::array::from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
        // Where the CPU may lack it, a fused multiply-add is a slow library call.
        std::array::from_fn(|lane| {
            if cfg!(target_arch = "aarch64") {
                a[lane].mul_add(b[lane], c[lane])
            } else {
                a[lane] * b[lane] + c[lane]
            }
        })
    }
}

/// Proof that the CPU has AVX2, FMA and F16C.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Avx2, LANES, Simd};

    impl Simd for Avx2 {
        type Vector = __m256;

        #[inline(always)]
        fn splat(self, value: f32) -> __m256 {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm256_set1_ps(value) }
        }

        #[inline(always)]
        fn load(self, values: &[f32; LANES]) -> __m256 {
            bytemuck::cast(*values)
        }

        #[inline(always)]
        fn load_bf16(self, bytes: &[u8; 2 * LANES]) -> __m256 {
            let halves = bytemuck::cast(*bytes);
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe { _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves))) }
        }

        #[inline(always)]
        fn load_f16(self, bytes: &[u8; 2 * LANES]) -> __m256 {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm256_cvtph_ps(bytemuck::cast(*bytes)) }
        }

        #[inline(always)]
        fn load_i8(self, bytes: [u8; LANES]) -> __m256 {
            let packed = i64::from_le_bytes(bytes);
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe { _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(packed))) }
        }

        #[inline(always)]
        fn splat_f16(self, bytes: [u8; 2]) -> __m256 {
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe { _mm256_cvtph_ps(_mm_set1_epi16(i16::from_le_bytes(bytes))) }
        }

        #[inline(always)]
        fn mul(self, a: __m256, b: __m256) -> __m256 {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm256_mul_ps(a, b) }
        }

        #[inline(always)]
        fn to_array(self, vector: __m256) -> [f32; LANES] {
            bytemuck::cast(vector)
        }

        #[inline(always)]
        fn add(self, a: __m256, b: __m256) -> __m256 {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm256_add_ps(a, b) }
        }

        #[inline(always)]
        fn mul_add(self, a: __m256, b: __m256, c: __m256) -> __m256 {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm256_fmadd_ps(a, b, c) }
        }
    }
}
