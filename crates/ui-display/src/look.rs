use std::borrow::Cow;

use console::Style;

/// What a terminal can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Look {
    /// Colours and other styles.
    pub colour: bool,
    /// Characters beyond ASCII. Without them, the displays' own signs are replaced; what models and
    /// tools wrote is left as it is.
    pub unicode: bool,
}

impl Look {
    /// For a file or a pipe.
    pub const PLAIN: Self = Self::new(false, true);

    /// A terminal with or without colour and Unicode.
    pub const fn new(colour: bool, unicode: bool) -> Self {
        Self { colour, unicode }
    }

    pub(crate) fn paint(self, style: &Style, text: &str) -> String {
        if self.colour && !text.is_empty() {
            style.clone().force_styling(true).apply_to(self.spell(text)).to_string()
        } else {
            self.spell(text).into_owned()
        }
    }

    /// Replaces the display's own symbols with ASCII if needed. Each becomes one character, so
    /// fitted text still fits.
    pub(crate) fn spell(self, text: &str) -> Cow<'_, str> {
        if self.unicode || text.is_ascii() {
            text.into()
        } else {
            text.chars().map(ascii).collect()
        }
    }
}

fn ascii(letter: char) -> char {
    match letter {
        '·' | '─' | '•' | '⠙' | '⠴' => '-',
        '→' | '›' => '>',
        '✓' | '┼' => '+',
        '✗' => 'x',
        '…' | '⋯' | '◇' | '◈' => '~',
        '│' | '├' | '▎' | '⠸' | '⠧' => '|',
        '└' => '`',
        '█' | '◆' => '#',
        '▒' => '=',
        '░' => '.',
        '↻' => '!',
        '≡' => '%',
        '↓' => 'v',
        '⠋' | '⠼' | '⠇' => '/',
        '⠹' | '⠦' | '⠏' => '\\',
        other => other,
    }
}
