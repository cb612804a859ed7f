//! A run's events as a response, and as the events of its stream. It reads no clock and draws no
//! random number, so a journal gives again exactly what the live run gave.

mod open_items;
mod speech;
mod steps;
mod translator;

pub(crate) use self::translator::{Context, Translator};
