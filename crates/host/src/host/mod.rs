//! The host. `setup` has what it is made of, `start` begins one run here or on the fleet, and `item`
//! finds out what a batch's or an eval's task needs.

mod follow;
mod item;
mod setup;
mod start;

pub(crate) use self::start::{Beginning, Carried};
pub use self::{
    item::{Begun, NextStep, SoFar},
    setup::Host,
};
