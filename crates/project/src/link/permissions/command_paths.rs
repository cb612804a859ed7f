//! Finds the paths that a command line names. Like Claude Code, this goes by the line's words, and
//! does not know what a program opens by itself.

const SHOWING: [&str; 7] = ["cat", "head", "tail", "sed", "less", "more", "nl"];
const CHANGING: [&str; 11] =
    ["rm", "rmdir", "mv", "tee", "touch", "mkdir", "chmod", "chown", "truncate", "dd", "unlink"];
/// They change only their last argument.
const COPYING: [&str; 4] = ["cp", "ln", "install", "rsync"];

/// What a command does with a path.
#[derive(Clone, Copy, Debug)]
pub(super) enum PathUse {
    /// Anything but to run it.
    Any,
    /// Prints its content.
    Show,
    Change,
}

impl PathUse {
    /// The words of `line` that are used in this way.
    pub(super) fn words_in(self, line: &str) -> Vec<String> {
        let line = line.replace(['"', '\'', '\\'], "").replace('>', " > ");
        let commands = line.split([';', '&', '|', '\n']);
        commands.flat_map(|command| self.words_of(command)).map(String::from).collect()
    }

    fn words_of(self, command: &str) -> Vec<&str> {
        let ends_a_word = |letter: char| letter.is_whitespace() || "()`<=,".contains(letter);
        let words: Vec<_> = command.split(ends_a_word).filter(|word| !word.is_empty()).collect();
        // The program may come after another, such as `sudo`.
        let arguments_of = |programs: &[&str]| {
            let is_one = |word: &&str| programs.contains(&word.rsplit('/').next().unwrap_or(word));
            let arguments = words.iter().copied().skip_while(|word| !is_one(word)).skip(1);
            arguments.take_while(|word| *word != ">").collect::<Vec<_>>()
        };
        match self {
            Self::Any => words.iter().copied().skip(1).collect(),
            Self::Show => arguments_of(&SHOWING),
            Self::Change => {
                let mut changed = arguments_of(&CHANGING);
                changed.extend(arguments_of(&COPYING).pop());
                if words.iter().any(|word| word.starts_with("-i")) {
                    changed.extend(arguments_of(&["sed"]));
                }
                changed.extend(words.windows(2).filter(|pair| pair[0] == ">").map(|pair| pair[1]));
                changed
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_counts_only_where_it_is_used_in_that_way() {
        for (line, is_named, is_shown, is_changed) in [
            ("/usr/bin/env ls", false, false, false),
            ("ls /usr/lib", true, false, false),
            ("cd x && cat '/usr/a' > b", true, true, false),
            ("cp /usr/a b", true, false, false),
            ("sudo cp b /usr/a", true, false, true),
            ("echo hi >>/usr/a", true, false, true),
            ("sed -i s/a/b/ /usr/a", true, true, true),
            ("python3 -c \"open('/usr/a')\"", true, false, false),
        ] {
            let found = [PathUse::Any, PathUse::Show, PathUse::Change]
                .map(|way| way.words_in(line).iter().any(|word| word.starts_with("/usr")));
            assert_eq!(found, [is_named, is_shown, is_changed], "{line}");
        }
    }
}
