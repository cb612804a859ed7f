//! Reads a data set row by row, so that memory does not grow with it.

mod folder;
mod json;
mod row;
mod row_limit;
mod sink;
mod source;
mod table;

pub(crate) use self::row::{folded, start_of, to_text};
pub use self::{
    folder::FolderFiles,
    row::{Kind, Outline, Row, Wanted},
    source::read,
};
