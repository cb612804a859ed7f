//! exact_input
