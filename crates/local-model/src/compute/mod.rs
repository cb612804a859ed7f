//! Arithmetic on weights that stay in their file, in the precision that they were stored in.
//!
//! A tensor library would copy every weight into memory, and take minutes to compile. The tests
//! hold these kernels to one, candle.

mod activations;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod byte_simd;
mod encoding;
mod formats;
mod k_quants;
pub(crate) mod kernels;
mod matrix;
mod simd;
#[cfg(test)]
mod tests;

pub(crate) use activations::Activations;
pub(crate) use encoding::Encoding;
pub(crate) use formats::F32;
pub(crate) use kernels::{PANEL, Strided};
pub(crate) use matrix::Matrix;
pub(crate) use simd::{Isa, LANES};
