//! blind_writes
