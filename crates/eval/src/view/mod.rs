//! What a report says about the whole eval, as sections of sentences, tables and figures.
//!
//! The terminal, the HTML report and the web page only lay these out, the last two through `markup`.
//! So all three show the same facts. Every text here is one line without control characters, and is
//! not yet escaped for any format.

mod comparison;
mod labels;
pub mod markup;
mod matrix;
mod measures;
mod models;
mod plot;
pub mod wording;

use llm_do_host::project::events::RunId;
use llm_do_ui_state::preview::one_line;

pub use self::{
    comparison::{comparison_title, conclusions},
    matrix::{Cell, Matrix},
    plot::{Plot, Point},
};
use crate::report::Report;

const NAME_COLUMNS: usize = 60;
const LINE_COLUMNS: usize = 600;

/// A part of a report.
pub struct Section {
    /// `None` if its blocks speak for themselves.
    pub title: Option<String>,
    /// In the order in which they are shown.
    pub blocks: Vec<Block>,
}

/// A piece of a section.
pub enum Block {
    /// A few sentences.
    Text(Tone, String),
    /// A table, whose first row has the headings.
    Table {
        /// How many columns hold text. The others hold numbers.
        text_columns: usize,
        /// The cells.
        rows: Vec<Vec<String>>,
    },
    /// Cases, of which a display may show only the first at once.
    List(Vec<Entry>),
    /// A confusion matrix.
    Matrix(Matrix),
    /// Quality against cost.
    Plot(Plot),
    /// A block that is shown only when it is asked for, and what it is.
    More(String, Box<Self>),
}

/// A line of a list.
pub struct Entry {
    /// That of the mark.
    pub tone: Tone,
    /// A word or two that say why it is listed.
    pub mark: &'static str,
    /// The case, and what there is to say of it.
    pub text: String,
    /// A run that shows it.
    pub run: Option<RunId>,
}

/// How a text stands out.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Bad,
    Doubtful,
}

/// A label, a model or a case. It is cleaned by itself, since a stray control sequence in it would
/// swallow the rest of its sentence.
fn name(text: &str) -> String {
    one_line(text, NAME_COLUMNS)
}

fn line(text: &str) -> String {
    one_line(text, LINE_COLUMNS)
}

impl Block {
    fn text(tone: Tone, text: &str) -> Self {
        Self::Text(tone, line(text))
    }

    fn table<const N: usize>(
        text_columns: usize,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let all = [headings.map(String::from)].into_iter().chain(rows);
        Self::Table { text_columns, rows: all.map(Vec::from).collect() }
    }

    /// Drops a table's last column, which compares with the best model, if `report` names none.
    fn without_best(mut self, report: &Report) -> Self {
        if let (Self::Table { rows, .. }, None) = (&mut self, &report.best_model) {
            for row in rows {
                row.pop();
            }
        }
        self
    }

    /// `None` if there is nothing to list.
    fn list(entries: impl IntoIterator<Item = Entry>) -> Option<Self> {
        let entries: Vec<_> = entries.into_iter().collect();
        (!entries.is_empty()).then_some(Self::List(entries))
    }
}

impl Section {
    fn titled(title: &str, blocks: Vec<Block>) -> Self {
        Self { title: Some(line(title)), blocks }
    }

    fn untitled(blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { title: None, blocks: blocks.into_iter().collect() }
    }
}

/// All that there is to say of `report`, apart from its single cases.
pub fn sections(report: &Report) -> Vec<Section> {
    let mut sections = vec![models::table(report), models::reuse(report)];
    sections.extend(comparison::sections(report));
    sections.extend(labels::sections(report));
    sections.push(measures::scores(report));
    sections.extend(measures::judges(report));
    sections.extend(plot::sections(report));
    sections.push(models::flaky(report));
    sections.retain(|section| !section.blocks.is_empty());
    sections
}
