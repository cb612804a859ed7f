//! Lays out the sections of an eval's report as lines of text.

use llm_do_eval::view::{self, Block, Entry, Matrix, Plot, Section};
use llm_do_ui_display::{
    Look,
    parts::{Tone, one_line, paint, table},
    short_id,
};

/// The most entries of a list that are shown. `-v` and the other reports have the rest.
const MAX_ENTRIES: usize = 50;
/// A matrix whose labels are together wider than this has numbers for its columns.
const MAX_HEADING_COLUMNS: usize = 60;
const LABEL_COLUMNS: usize = 40;
const MARK_COLUMNS: usize = 6;
const BAR_COLUMNS: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) look: Look,
    /// It leaves nothing out.
    pub(super) is_whole: bool,
}

impl Layout {
    pub(super) fn section(self, Section { title, blocks }: &Section) -> String {
        let mut text = String::new();
        for block in blocks {
            let is_drawn = !matches!(block, Block::Text(..) | Block::List(_) | Block::More(..));
            let is_opened = self.is_whole && matches!(block, Block::More(..));
            if !text.is_empty() && (is_drawn || is_opened) {
                text.push('\n');
            }
            for line in self.block(block).lines() {
                let indent = if title.is_some() { "  " } else { "" };
                text += &format!("{indent}{line}\n");
            }
        }
        match title {
            Some(title) => format!("{}\n{text}", paint(self.look, Tone::Strong, title)),
            None => text,
        }
    }

    /// As many of `texts` as are shown, with `gap` between them.
    pub(super) fn first_of(self, mut texts: Vec<String>, gap: &str) -> String {
        if !self.is_whole && texts.len() > MAX_ENTRIES {
            let hidden = texts.split_off(MAX_ENTRIES).len();
            texts.push(format!("… and {hidden} more; -v shows them all"));
        }
        texts.join(gap)
    }

    fn paint(self, tone: view::Tone, text: &str) -> String {
        let tone = match tone {
            view::Tone::Plain => return text.into(),
            view::Tone::Strong => Tone::Strong,
            view::Tone::Good => Tone::Good,
            view::Tone::Bad => Tone::Bad,
            view::Tone::Doubtful => Tone::Doubtful,
        };
        paint(self.look, tone, text)
    }

    fn block(self, block: &Block) -> String {
        match block {
            Block::Text(tone, text) => self.paint(*tone, text),
            Block::Table { text_columns, rows } => {
                let mut rows = rows.clone();
                for heading in rows.iter_mut().take(1).flatten() {
                    *heading = heading.to_uppercase();
                }
                table(&rows, *text_columns, self.look)
            }
            Block::List(entries) => {
                self.first_of(entries.iter().map(|entry| self.entry(entry)).collect(), "\n")
            }
            Block::Matrix(matrix) => self.matrix(matrix),
            Block::Plot(plot) => self.plot(plot),
            Block::More(_, block) if self.is_whole => self.block(block),
            Block::More(summary, _) => paint(self.look, Tone::Faint, &format!("{summary}: add -v")),
        }
    }

    fn entry(self, Entry { tone, mark, text, run }: &Entry) -> String {
        let run = run.as_ref().map(|run| format!(" · run {}", short_id(run)));
        format!(
            "{}  {text}{}",
            self.paint(*tone, &format!("{mark:MARK_COLUMNS$}")),
            run.unwrap_or_default()
        )
    }

    fn matrix(self, Matrix { caption, rows, columns, cells }: &Matrix) -> String {
        let is_numbered =
            rows.iter().map(|label| label.chars().count()).sum::<usize>() > MAX_HEADING_COLUMNS;
        let heading = |(number, label): (usize, &String)| {
            if is_numbered && number <= rows.len() { number.to_string() } else { label.clone() }
        };
        let mut lines = vec![Vec::from_iter(
            [String::new()].into_iter().chain((1..).zip(columns).map(heading)),
        )];
        for (number, (label, cells)) in (1..).zip(rows.iter().zip(cells)) {
            let label = one_line(label, LABEL_COLUMNS);
            let mut line = vec![if is_numbered { format!("{number:>2} {label}") } else { label }];
            line.extend(
                cells
                    .iter()
                    .map(|it| if it.count == 0 { "·".into() } else { it.count.to_string() }),
            );
            lines.push(line);
        }
        format!("{}\n{}", paint(self.look, Tone::Faint, caption), table(&lines, 1, self.look))
    }

    fn plot(self, Plot { caption, points, .. }: &Plot) -> String {
        let bar = |share: f64| {
            let filled = (share * BAR_COLUMNS as f64).round() as usize;
            "█".repeat(filled) + &"·".repeat(BAR_COLUMNS.saturating_sub(filled))
        };
        let mut rows = vec![["MODEL", "QUALITY", "", "COST", ""].map(String::from).to_vec()];
        for point in points {
            let (quality, cost) = (point.quality.clone(), point.cost.clone());
            rows.push(vec![point.model.clone(), quality, bar(point.y), cost, bar(point.x)]);
        }
        format!("{}\n{}", paint(self.look, Tone::Faint, caption), table(&rows, 1, self.look))
    }
}
