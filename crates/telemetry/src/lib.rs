//! Turns the events of runs into OpenTelemetry spans, and sends them over OTLP.
//!
//! A span is made from events alone, with their times and with ids that follow from the run's. So a stored
//! run gives the same trace as it did live. That is also why this does without the OpenTelemetry SDK.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.

mod collector;
mod content;
mod exporter;
mod otlp;
mod settings;
mod spans;

pub use exporter::{Exporter, export};
pub use settings::Settings;
