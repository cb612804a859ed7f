//! Arithmetic on weights that stay in their file, in the precision that they were stored in.
//!
//! Candle's tensors own their data, so they would copy every weight into memory. This module
//! borrows the mapped file instead: quantized blocks go to candle's kernels, floats to our own.

mod activations;
pub(crate) mod kernels;
mod matrix;
mod simd;
#[cfg(test)]
mod tests;

pub(crate) use activations::Activations;
pub(crate) use kernels::{PANEL, Strided};
pub(crate) use matrix::Matrix;
pub(crate) use simd::{Isa, LANES};
