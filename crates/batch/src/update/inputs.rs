//! The inputs that the data has, also in the rows that have not begun. They tell a row that is new from
//! one that was only left for later.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::Path,
};

use llm_do_host::project::journal::open_private;

use super::label::Digest;
use crate::{Error, lines::ReaderAt};

/// Its name in the folder of a batch.
const FILE: &str = "inputs";

/// A temporary file with eight bytes of each row's digest.
pub(crate) struct Inputs(BufWriter<File>);

impl Inputs {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile()?)))
    }

    pub(crate) fn add(&mut self, input: Digest) -> io::Result<()> {
        self.0.write_all(&input.start().to_le_bytes())
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// Keeps them for the next command. If that is cut off, more rows seem new, which is the safe side.
    pub(crate) fn keep_in(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(FILE);
        let keep = || {
            let mut file = open_private(&path)?;
            file.set_len(0)?;
            io::copy(&mut ReaderAt::new(self.0.get_ref(), 0), &mut file).map(drop)
        };
        keep().map_err(Error::cannot("write", &path))
    }

    /// How many rows have no item, and an input that the data did not have as often when it was last kept
    /// in `folder`. `paired` are the inputs of the rows that have an item.
    pub(crate) fn appeared(
        &self,
        folder: &Path,
        paired: impl Iterator<Item = Digest>,
    ) -> Result<usize, Error> {
        let path = folder.join(FILE);
        let read = || {
            let before = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                read => read?,
            };
            let mut now = Vec::new();
            ReaderAt::new(self.0.get_ref(), 0).read_to_end(&mut now)?;
            Ok([before, now])
        };
        let numbers =
            |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let [before, now] = read().map_err(Error::cannot("read", &path))?.map(numbers);
        Ok(appeared([before, now, paired.map(Digest::start).collect()]))
    }
}

fn appeared(mut lists: [Vec<u64>; 3]) -> usize {
    for list in &mut lists {
        list.sort_unstable();
    }
    let [before, now, paired] = lists;
    let count = |list: &[u64], input: u64| {
        list.partition_point(|&it| it <= input) - list.partition_point(|&it| it < input)
    };
    let grown = now.chunk_by(PartialEq::eq).filter(|same| same.len() > count(&before, same[0]));
    grown.map(|same| same.len().saturating_sub(count(&paired, same[0]))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_was_left_for_later_has_not_appeared() {
        assert_eq!(appeared([vec![1, 2, 3], vec![3, 2], vec![]]), 0);
    }

    #[test]
    fn a_new_input_has_appeared_unless_its_row_has_an_item() {
        assert_eq!(appeared([vec![1], vec![1, 1, 4, 5], vec![1, 5]]), 2);
    }
}
