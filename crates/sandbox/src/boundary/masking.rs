//! A file's text with placeholders in place of its credentials, and the way back from an edit of it.

use super::{
    credentials::{is_credential, without_logins},
    values::{self, PLACEHOLDER},
};

/// A shorter credential may be an ordinary word, unless it looks random. Hiding a word in other text
/// would garble that.
const MIN_HIDDEN_BYTES: usize = 24;
/// A shorter line of a secret file may be a line of any other file too.
const MIN_HIDDEN_LINE_BYTES: usize = 8;

/// A file's text with placeholders for its credentials.
pub struct Masked {
    /// The text that a model sees.
    pub text: String,
    /// Each line that has a placeholder, and the one or more lines that it stands for.
    replaced: Vec<(String, String)>,
    /// What the placeholders stand for.
    pub credentials: Credentials,
    mask_entry: MaskEntry,
}

/// Gives what stands for an entry, unless that can stay.
type MaskEntry = fn(&str, &mut Credentials) -> Option<String>;

/// The credentials of masked files, for hiding them where they turn up in a command's output.
#[derive(Clone, Default)]
pub struct Credentials(Vec<String>);

impl Credentials {
    fn add(&mut self, value: &str) {
        let lines = value.lines().map(|line| line.trim().trim_matches(['"', '\'']));
        let telling = lines.filter(|line| {
            (line.len() >= MIN_HIDDEN_BYTES || values::has_random_word(line))
                && !line.starts_with("-----")
        });
        self.0.extend(telling.map(String::from));
    }

    /// Adds each line of `text`, all of which is secret.
    pub(super) fn add_lines(&mut self, text: &str) {
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= MIN_HIDDEN_LINE_BYTES);
        self.extend(&Self(lines.map(String::from).collect()));
    }

    /// Adds those of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
        // Longest first, or one that is a part of another would leave the rest of that.
        self.0.sort_by_key(|credential| std::cmp::Reverse(credential.len()));
    }

    /// Forgets those that hold one of `keys`.
    pub fn forget_those_with(&mut self, keys: &[String]) {
        self.0.retain(|credential| !keys.iter().any(|key| credential.contains(key)));
    }

    pub(super) fn forget_those_in(&mut self, text: &str) {
        self.0.retain(|credential| !text.contains(credential));
    }

    /// Replaces each of them in `text` with a placeholder.
    pub fn hide_in(&self, text: &mut String) {
        for credential in &self.0 {
            if text.contains(credential) {
                *text = text.replace(credential, PLACEHOLDER);
            }
        }
    }
}

/// A line such as `export NAME=value`, or a comment that has one.
struct Assignment<'a> {
    name: &'a str,
    /// Where the value begins in the line.
    start: usize,
    is_comment: bool,
}

impl<'a> Assignment<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let split = line.find(['=', ':'])?;
        let front = line[..split].trim().trim_start_matches(['#', ' ']);
        let name = front.strip_prefix("export ").unwrap_or(front).trim();
        let is_comment = line.trim_start().starts_with('#');
        let is_name = !name.is_empty()
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
            && !values::has_random_word(name);
        let start = line.len() - line[split + 1..].trim_start_matches([' ', '\t']).len();
        // In a comment, `prod: …` is a note.
        (is_name && (!is_comment || line[split..].starts_with('='))).then_some(Self {
            name,
            start,
            is_comment,
        })
    }
}

/// The length of the quoted value at the start of `text`, with its quotes.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.bytes().next().filter(|first| b"\"'`".contains(first))?;
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        if byte == quote {
            return Some(at + 1);
        }
        if byte == b'\\' && quote == b'"' {
            bytes.next();
        }
    }
    None
}

/// Whether `line` has a placeholder in any of its forms.
fn has_placeholder(line: &str) -> bool {
    let bare = line.replace('-', "");
    bare.contains(&PLACEHOLDER.replace('-', "")) || bare.contains("000000000000")
}

/// Where the line that has the byte `at` ends, before its line break.
fn end_of_line(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
}

/// The length of the entry at the start of `text`. A value in quotes, a key between its two marks
/// and a line that ends in a backslash go on past their first line.
fn entry_length(text: &str) -> usize {
    let mut end = end_of_line(text, 0);
    let line = &text[..end];
    let start = Assignment::of(line).filter(|it| !it.is_comment).map(|it| it.start);
    if let Some(close) = start.and_then(|start| Some(start + quoted_length(&text[start..])?)) {
        end = end_of_line(text, close);
    } else if line.contains("-----BEGIN") {
        end = end_of_line(text, text.find("-----END").unwrap_or(text.len()));
    }
    while text[..end].ends_with('\\') && end < text.len() {
        end = end_of_line(text, end + if text[end..].starts_with("\r\n") { 2 } else { 1 });
    }
    end
}

impl Masked {
    /// Every name stays, and every value and comment that is harmless for certain. `None` if that is
    /// all of it.
    pub(super) fn dotenv(text: &str) -> Option<Self> {
        Self::by_entry(text, |entry, credentials| {
            let Some(Assignment { name, start, .. }) =
                Assignment::of(&entry[..end_of_line(entry, 0)])
            else {
                return (!values::is_plain_comment(entry)).then(|| format!("# {PLACEHOLDER}"));
            };
            let (front, rest) = entry.split_at(start);
            let length = quoted_length(rest).filter(|&length| {
                let after = rest[length..].trim_start();
                after.is_empty() || after.starts_with('#')
            });
            let (quote, value, comment) = match length {
                Some(length) => (&rest[..1], &rest[1..length - 1], &rest[length..]),
                None => {
                    let (value, comment) = rest.split_at(rest.find(" #").unwrap_or(rest.len()));
                    ("", value, comment)
                }
            };
            // In single quotes, `$NAME` is no reference.
            let is_reference = quote != "'" && values::is_reference(value.trim());
            match values::masked(name, value.trim()).filter(|_| !is_reference) {
                Some((shown, secret)) => {
                    credentials.add(secret);
                    Some(format!("{front}{quote}{shown}{quote}"))
                }
                None if values::is_plain_comment(comment) => None,
                None if value.contains('\n') => Some(format!("{front}{PLACEHOLDER}")),
                None => Some(format!("{front}{quote}{value}{quote} # {PLACEHOLDER}")),
            }
        })
    }

    /// A line with a credential becomes a comment, since its program would send a placeholder to a
    /// server, or fail on a variable that is not set.
    pub(super) fn settings(text: &str) -> Option<Self> {
        Self::by_entry(text, |entry, credentials| {
            let setting = entry
                .split_once('=')
                .or_else(|| entry.split_once(": "))
                // Yarn has no sign between a name and its value. A section's header looks alike.
                .or_else(|| {
                    entry.trim().split_once(" \"").filter(|(name, _)| !name.starts_with('['))
                });
            match setting.map(|(name, value)| (name, value.trim().trim_matches(['"', '\'']))) {
                Some((name, value)) if is_credential(name, value) => {
                    if !values::is_reference(value) {
                        credentials.add(value);
                    }
                    Some(format!("# {PLACEHOLDER}"))
                }
                _ => Some(without_logins(entry)).filter(|clean| clean != entry),
            }
        })
    }

    fn by_entry(mut text: &str, mask_entry: MaskEntry) -> Option<Self> {
        let mut masked = Self {
            text: String::new(),
            replaced: Vec::new(),
            credentials: Credentials::default(),
            mask_entry,
        };
        let mut counts = std::collections::HashMap::new();
        while !text.is_empty() {
            let (entry, rest) = text.split_at(entry_length(text));
            match mask_entry(entry, &mut masked.credentials) {
                Some(mut line) => {
                    // Equal lines get numbers, so that each can be traced back to its own.
                    let count =
                        *counts.entry(line.clone()).and_modify(|count| *count += 1).or_insert(1);
                    if count > 1 {
                        line = line.replacen(PLACEHOLDER, &format!("{PLACEHOLDER}-{count}"), 1);
                    }
                    masked.text.push_str(&line);
                    masked.replaced.push((line, entry.into()));
                }
                None => masked.text.push_str(entry),
            }
            text = rest.trim_start_matches(['\r', '\n']);
            masked.text.push_str(&rest[..rest.len() - text.len()]);
        }
        (!masked.replaced.is_empty()).then_some(masked)
    }

    /// The entries that have been masked, as they really are.
    pub(super) fn real_entries(&self) -> impl Iterator<Item = &str> {
        self.replaced.iter().map(|(_, entry)| entry.as_str())
    }

    /// `edited`, with the real line in place of each masked one. `None` if it has a placeholder in a
    /// line that is new or changed, which would take a credential's place, or if it would bring a
    /// credential into view.
    pub fn restore(&self, edited: &str) -> Option<String> {
        let mut unused: Vec<_> = self.replaced.iter().collect();
        // A harmless value may look like a placeholder, as an id of zeros does.
        let is_real = |line: &str| {
            self.text.lines().any(|shown| shown == line)
                && self.replaced.iter().all(|(masked, _)| masked != line)
        };
        let (mut text, mut restored) = (String::new(), Vec::new());
        for line in edited.split_inclusive('\n') {
            let bare = line.trim_end_matches(['\r', '\n']);
            match unused.iter().position(|(masked, _)| masked == bare) {
                Some(at) => {
                    let real = &*unused.remove(at).1;
                    text.extend([real, &line[bare.len()..]]);
                    restored.push(real);
                }
                None if has_placeholder(line) && !is_real(bare) => return None,
                None => text.push_str(line),
            }
        }
        let Some(again) = Self::by_entry(&text, self.mask_entry) else {
            return restored.is_empty().then_some(text);
        };
        let is_masked = |real: &&str| again.replaced.iter().any(|(_, entry)| entry.contains(real));
        restored.iter().all(is_masked).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLDING_SECRETS: [&str; 15] = [
        "API_KEY=hunter2",
        "PASSWORD='$HUNTER'",
        "export DB_PASSWORD = 'hunter2' # for now",
        "DB_PASSWORD: hunter2",
        "TOKEN=\"a\\\"\nhunter2\"",
        "TOKEN='a'hunter2",
        "TOKEN=\"hunter2",
        "TOKEN=a\\\nhunter2",
        "PEM=-----BEGIN RSA PRIVATE KEY-----\nhunter2==\n-----END RSA PRIVATE KEY-----",
        "# OLD_TOKEN=hunter2",
        "# prod: hunter2",
        "PORT=80 # the password is hunter",
        "hunter2",
        "URL=postgres://me:hunter2@db/x",
        "NOTE=\"one\nPASSWORD=hunter2\"",
    ];

    #[test]
    fn no_form_of_entry_shows_its_secret() {
        for entry in HOLDING_SECRETS {
            for ending in ["\n", "\r\n"] {
                let text = format!("# Server{ending}{entry}{ending}MODE=dev{ending}");
                let masked = Masked::dotenv(&text).unwrap();
                assert!(!masked.text.to_lowercase().contains("hunter"), "{}", masked.text);
                assert!(masked.text.starts_with("# Server") && masked.text.contains("\nMODE=dev"));
                assert_eq!(masked.restore(&masked.text).unwrap(), text);
            }
        }
    }

    #[test]
    fn a_file_without_credentials_is_not_masked() {
        assert!(
            Masked::dotenv("# For tests\n\nPORT=80 # the usual one\nNAME=\"My App\"\nKEY=\n")
                .is_none()
        );
        assert!(
            Masked::settings(
                "fund=false\n[credential \"https://example.test\"]\n[user]\n\tname = Me\n"
            )
            .is_none()
        );
    }

    #[test]
    fn an_edit_keeps_the_credentials_and_cannot_move_one() {
        let masked = Masked::dotenv("KEY=first\nPORT=80\nKEY=second\n").unwrap();
        let without_first = masked.text.split_once('\n').unwrap().1.replace("80", "81");
        assert_eq!(masked.restore(&without_first).unwrap(), "PORT=81\nKEY=second\n");
        assert_eq!(masked.restore(&masked.text.replace("KEY", "SHOWN")), None);
        let masked = Masked::dotenv("# Our hunter2\n").unwrap();
        assert_eq!(masked.restore(&format!("A=\"\n{}\"", masked.text)), None);
    }

    #[test]
    fn any_text_is_restored_as_it_was() {
        let pieces = [
            "KEY",
            "A",
            "=",
            ": ",
            "\"",
            "'",
            "\\",
            "\n",
            "\r\n",
            "#",
            " ",
            "é",
            "-----BEGIN",
            "x://a:b@c",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..14)).filter_map(|_| random.choice(pieces)).collect();
            if let Some(masked) = Masked::dotenv(&text) {
                assert_eq!(masked.restore(&masked.text).as_ref(), Some(&text), "{:?}", masked.text);
            }
        }
    }
}
