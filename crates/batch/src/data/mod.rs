//! Reads a data set row by row, so that memory does not grow with it.

mod delimited;
mod folder;
pub(crate) mod formula;
mod header;
mod json;
mod names;
pub(crate) mod parquet;
mod records;
mod row;
mod row_limit;
mod sink;
mod source;
pub(crate) mod spelling;
mod table;
mod unpack;
mod workbook;

pub use self::{
    folder::FolderFiles,
    names::Wanted,
    row::{Kind, Place, Row},
    sink::{BadRow, DataError, Outline},
    source::{Data, Options},
};
pub(crate) use self::{
    names::{ABOUT_THE_RUN, folded, is_same_name, quoted_list},
    row::{Meaning, NumberFormat, SheetNumber, start_of, to_text},
    source::Columns,
};
