//! read_gate
