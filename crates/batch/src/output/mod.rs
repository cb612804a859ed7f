//! Writes the results in the order of the rows, as they come.
//!
//! The ledger holds the results, and the output is only a view of it that can be written again.

mod file;
mod row_result;
mod table;
mod writer;

pub use self::row_result::RowResult;
pub(crate) use self::{
    file::OwnFile,
    row_result::PROMPT_CHARS,
    writer::{Output, Target},
};
