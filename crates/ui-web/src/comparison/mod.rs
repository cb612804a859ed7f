//! How two tasks differ. `tree` reduces each to its content, and `align` pairs their steps.

mod align;
mod tree;

pub(crate) use align::{Comparison, Difference, Side};
