//! `find`, without the words that write (`-delete`, `-fprint`), run (`-exec`) or follow links (`-L`).

use llm_do_runtime::ToolError;

use super::words::{lists, refuse};
use crate::root::Root;

const ALONE: &str = "! ( ) , -a -and -daystart -depth -empty -executable -false -ls -not -o -or -print -print0 -prune -quit \
    -readable -true -writable -xdev";
const WITH_TEXT: &str = "-amin -atime -cmin -ctime -gid -iname -ipath -iregex -iwholename -links -maxdepth -mindepth -mmin \
    -mtime -name -newermt -path -perm -printf -regex -regextype -size -type -uid -wholename";
const WITH_PATH: &str = "-anewer -cnewer -newer -samefile";

/// The paths that the search starts from.
pub(super) fn starts(words: &[String]) -> &[String] {
    &words[..words.iter().take_while(|word| !word.starts_with('-') && !lists("! (", word)).count()]
}

pub(super) fn check(words: &[String], root: &Root) -> Result<Vec<String>, ToolError> {
    let (starts, expression) = words.split_at(starts(words).len());
    for path in starts {
        root.resolve(path)?;
    }
    let mut rest = expression.iter();
    while let Some(word) = rest.next() {
        if lists(WITH_TEXT, word) || lists(WITH_PATH, word) {
            let value = rest
                .next()
                .ok_or_else(|| ToolError::new(format!("`find {word}` needs a value")))?;
            if lists(WITH_PATH, word) {
                root.resolve(value)?;
            }
        } else if !lists(ALONE, word) {
            return Err(refuse("find", word));
        }
    }
    let default_start = starts.is_empty().then(|| ".".to_owned());
    Ok(default_start.into_iter().chain(words.iter().cloned()).collect())
}
