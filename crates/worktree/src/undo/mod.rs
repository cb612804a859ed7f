//! Puts files back as they were before a run, or as the run left them.
//!
//! A file is replaced only if it still matches the recorded version exactly. So no unrecorded
//! change is ever lost, and an interrupted undo can simply be run again. Files are put back before
//! any is removed, and none is removed that may be the only copy of something.

mod keep;
mod restore;
mod restored;
mod step;

pub use self::{
    restore::{Direction, Extent},
    restored::Restored,
};
