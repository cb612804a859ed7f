//! Arithmetic on weights that stay in their file, in the precision that they were stored in.
//!
//! Candle's tensors own their data, so they would copy every weight into memory. This module
//! borrows the mapped file instead: K-quants go to candle's kernels, and the rest to our own.

mod activations;
mod formats;
pub(crate) mod kernels;
mod matrix;
mod simd;
#[cfg(test)]
mod tests;

pub(crate) use activations::Activations;
pub(crate) use formats::F32;
pub(crate) use kernels::{PANEL, Strided};
pub(crate) use matrix::Matrix;
pub(crate) use simd::{Isa, LANES};
