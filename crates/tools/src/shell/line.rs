//! Reads a command line as `sh` would, as far as that can be done without running it. Unlike a
//! plain word splitter, it knows which characters were quoted, and says what it did not understand.

use llm_do_runtime::{
    Subject,
    rules::{HARMLESS_REDIRECTIONS, assigned_name},
};

/// Programs and keywords that execute their arguments or their input.
const LAUNCHERS: &str = "! bash builtin bun busybox case command coproc dash deno do doas elif else env eval exec find fish function git if ksh \
    lua make nice node nohup npx perl php pwsh python ruby setsid sh source ssh stdbuf su sudo then time timeout until \
    watch while xargs zsh .";
/// In a line that cannot be parsed, deny rules are tried at no more than this many positions, which
/// keeps the work linear.
const MAX_SUSPECTS: usize = 2000;
const SUSPECT_WORDS: usize = 32;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Line {
    /// The words of each command between `&&`, `||`, `;`, `|` and line ends.
    commands: Vec<Vec<String>>,
    has_operators: bool,
    /// The line sets a variable for a command, or has a redirection that writes no file.
    needs_a_shell: bool,
    /// Something that a shell would expand to file names.
    has_wildcards: bool,
    /// The line has a substitution, a redirection or other syntax, so its words do not show what
    /// will run.
    is_opaque: bool,
}

#[derive(Default)]
struct Reader {
    line: Line,
    words: Vec<String>,
    word: Option<String>,
    /// The word has an `=` that makes it an assignment.
    assigns: bool,
}

impl Reader {
    fn add(&mut self, letter: char) {
        self.word.get_or_insert_default().push(letter);
    }

    fn end_word(&mut self) {
        let assigns = std::mem::take(&mut self.assigns);
        // A shell treats `"A"=b`, with a quoted name, as a program. A rule must not treat it as an
        // assignment.
        let looks_so =
            self.word.as_deref().and_then(assigned_name).is_some() && self.is_before_program();
        self.line.is_opaque |= looks_so != assigns;
        self.words.extend(self.word.take());
    }

    fn is_before_program(&self) -> bool {
        self.words.iter().map_while(|word| assigned_name(word)).count() == self.words.len()
    }

    fn end_command(&mut self) {
        self.end_word();
        self.line
            .commands
            .extend(Some(std::mem::take(&mut self.words)).filter(|words| !words.is_empty()));
    }

    fn quoted(&mut self, quote: char, letters: &mut impl Iterator<Item = char>) {
        self.word.get_or_insert_default();
        while let Some(letter) = letters.next() {
            match letter {
                _ if letter == quote => return,
                '\\' if quote == '"' => match letters.next() {
                    Some(escaped @ ('$' | '`' | '"' | '\\')) => self.add(escaped),
                    Some('\n') | None => self.line.is_opaque = true,
                    Some(other) => ['\\', other].into_iter().for_each(|letter| self.add(letter)),
                },
                '$' | '`' if quote == '"' => {
                    // A `$` that ends the string is only itself, as in a regular expression.
                    self.add(letter);
                    match letters.next() {
                        Some('"') if letter == '$' => return,
                        next => {
                            self.line.is_opaque = true;
                            for letter in next.into_iter() {
                                self.add(letter);
                            }
                        }
                    }
                }
                _ => self.add(letter),
            }
        }
        self.line.is_opaque = true;
    }
}

impl Line {
    pub(super) fn parse(text: &str) -> Self {
        let (mut reader, mut letters) =
            (Reader::default(), text.trim_matches([' ', '\t', '\n']).chars());
        let mut word_start = letters.as_str();
        loop {
            let (rest, starts_word) = (letters.as_str(), reader.word.is_none());
            if starts_word {
                word_start = rest;
                if let Some(after) = after_harmless_redirection(rest) {
                    reader.line.needs_a_shell = true;
                    letters = after.chars();
                    continue;
                }
            }
            let Some(letter) = letters.next() else { break };
            match letter {
                ' ' | '\t' => reader.end_word(),
                '\'' | '"' => reader.quoted(letter, &mut letters),
                '\\' => match letters.next() {
                    Some('\n') | None => reader.line.is_opaque = true,
                    Some(escaped) => reader.add(escaped),
                },
                ';' | '\n' | '|' | '&' => {
                    let is_doubled =
                        letters.as_str().starts_with(letter) && letters.next().is_some();
                    reader.line.is_opaque |= letter == '&' && !is_doubled;
                    reader.line.has_operators = true;
                    reader.end_command();
                }
                _ => {
                    if letter == '=' && !reader.assigns && reader.is_before_program() {
                        let typed = &word_start[..word_start.len() - letters.as_str().len()];
                        reader.assigns = assigned_name(typed).is_some();
                        reader.line.needs_a_shell = true;
                        reader.line.is_opaque |= !reader.assigns;
                    }
                    reader.line.is_opaque |= "<>()$`".contains(letter)
                        || (starts_word && letter == '#')
                        || ((starts_word || reader.assigns) && letter == '~');
                    reader.line.has_wildcards |= "*?[{".contains(letter);
                    reader.add(letter);
                }
            }
        }
        reader.end_command();
        reader.line
    }

    pub(super) fn has_wildcards(&self) -> bool {
        self.has_wildcards
    }

    /// The words, if the line is one plain command that needs no shell.
    pub(super) fn single_command(&self) -> Option<&[String]> {
        let is_plain = !self.has_operators && !self.is_opaque && !self.needs_a_shell;
        self.commands.first().filter(|_| is_plain).map(Vec::as_slice)
    }

    /// Whether the line is a launcher with no arguments, such as `python3`. A rule for that would
    /// allow any code to be piped into it.
    pub(super) fn is_bare_launcher(&self) -> bool {
        matches!(&self.commands[..], [words] if !self.is_opaque && matches!(&words[..], [program] if is_launcher(program)))
    }

    /// The line as rules see it. `without_shell` says that wildcards will stay as they are.
    pub(super) fn subject(&self, text: &str, without_shell: bool) -> Subject {
        let is_understood = !self.is_opaque && (without_shell || !self.has_wildcards);
        let subject = Subject::command(text, is_understood.then(|| self.commands.clone()));
        subject.or_maybe(Subject::command(text, Some(self.suspects(text))))
    }

    /// The commands that the line might run, for deny rules: `/bin/rm x` and `sudo rm x` are `rm x`.
    fn suspects(&self, text: &str) -> Vec<Vec<String>> {
        let by_name = |words: &[String]| {
            let program = words.first().map(|program| base_name(program).to_owned());
            program
                .into_iter()
                .chain(words.iter().skip(1).take(SUSPECT_WORDS).cloned())
                .collect::<Vec<_>>()
        };
        let mut suspects: Vec<_> = self.commands.iter().map(|words| by_name(words)).collect();
        // `git -C . push` is `git push`.
        for words in self.commands.iter().filter(|words| {
            words.get(1).is_some_and(|word| word.starts_with('-')) && base_name(&words[0]) == "git"
        }) {
            let after = |start: usize| {
                words[..1]
                    .iter()
                    .chain(words[start..].iter().take(SUSPECT_WORDS))
                    .cloned()
                    .collect::<Vec<_>>()
            };
            suspects
                .extend((2..words.len()).take(SUSPECT_WORDS).map(|start| by_name(&after(start))));
        }
        // `git rm` is not `rm`.
        let launches = |words: &Vec<String>| {
            words.first().is_some_and(|program| {
                // `{ rm x; }`, `{rm,x}` and `A=1 rm x` all run a later word.
                (program != "git" && is_launcher(program)) || program.contains(['{', '='])
            })
        };
        if self.is_opaque || self.commands.iter().any(launches) {
            for piece in
                text.replace(['\'', '"', '\\'], "").split(|letter| ";|&\n<>()`{}".contains(letter))
            {
                let words = piece.split(|letter: char| letter.is_whitespace() || letter == ',');
                let words: Vec<_> =
                    words.filter(|word| !word.is_empty()).map(String::from).collect();
                suspects.extend(
                    (0..words.len()).take(MAX_SUSPECTS).map(|start| by_name(&words[start..])),
                );
            }
        }
        suspects
    }
}

/// What follows a redirection that writes no file, if `text` begins with one.
fn after_harmless_redirection(text: &str) -> Option<&str> {
    HARMLESS_REDIRECTIONS.iter().find_map(|redirection| {
        let rest = match redirection.strip_suffix("/dev/null") {
            Some(sign) => {
                text.strip_prefix(sign)?.trim_start_matches(' ').strip_prefix("/dev/null")?
            }
            None => text.strip_prefix(redirection)?,
        };
        (rest.is_empty() || rest.starts_with([' ', '\t', '\n', ';', '|', '&'])).then_some(rest)
    })
}

/// Why no command can match the pattern of a rule, if none can. A deny rule is also tried on the
/// words of a line that is not understood.
pub fn why_no_command_matches(pattern: &str, is_deny: bool) -> Option<&'static str> {
    let line = Line::parse(pattern);
    if line.has_operators {
        Some("a pattern is for one command, and this has several")
    } else if line.is_opaque && !is_deny {
        Some(
            "a pattern cannot hold a substitution, a redirection to a file, a `~` or an open quote",
        )
    } else {
        None
    }
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_launcher(program: &str) -> bool {
    let name = base_name(program);
    let unversioned =
        name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    LAUNCHERS.split_whitespace().any(|launcher| launcher == name || launcher == unversioned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_words_are_those_that_sh_makes() {
        for text in [
            r#"a 'b c'"d"  \e"#,
            r#"'' "" '$x`;|&'"#,
            r#""a\"b\$c\d" "end$" \( a=b a#b a~"#,
            "é\ta\u{a0}b\r",
        ] {
            let script = format!("printf '%s\\0' {text}");
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            let expected: Vec<_> = String::from_utf8(output.stdout)
                .unwrap()
                .split_terminator('\0')
                .map(String::from)
                .collect();
            assert_eq!(Line::parse(text).single_command(), Some(&expected[..]), "{text}");
        }
    }

    #[test]
    fn operators_split_and_all_other_syntax_is_opaque() {
        let line = Line::parse("a 1&&b||c;d|e\nf");
        assert_eq!((line.commands.len(), line.is_opaque, line.single_command()), (6, false, None));
        for text in [
            "a $(b)",
            "a `b`",
            "a \"$b\"",
            "a \"`b`\"",
            "a \"$\\\"\"",
            "a > b",
            "a <b",
            "a & b",
            "(a)",
            "X=~ a",
            "'X'=1 a",
            "'X=1' a",
            "X+=1 a",
            "a 2>&1x",
            "a >/dev/null/../x",
            "a ~",
            "a #'\nb",
            "a 'b",
            "a \\\nb",
            "a $'b'",
        ] {
            assert!(Line::parse(text).is_opaque, "{text}");
        }
    }
}
