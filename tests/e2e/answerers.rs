//! answerers
