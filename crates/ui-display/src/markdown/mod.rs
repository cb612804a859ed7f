//! Markdown as rows for a terminal. Code is never wrapped or cut here, so that it can be copied.

mod stream;
mod table;

use console::Style;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

pub(crate) use self::stream::Stream;
use self::table::Table;
use crate::{clean, row::Row};

/// Past this, more nesting indents no further.
const MIN_TEXT_COLUMNS: usize = 12;

pub(crate) fn render(source: &str, width: usize) -> Vec<Row> {
    // Show JSON as code, since Markdown would interpret its stars and backslashes.
    if source.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde_json::Value>(source).is_ok()
    {
        return clean(source).lines().map(|line| Row::new(Style::new(), line)).collect();
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let mut page = Page { width, ..Page::default() };
    Parser::new_ext(source, options).for_each(|event| page.take(event));
    page.end_line();
    page.rows
}

#[derive(Default)]
struct Page {
    width: usize,
    rows: Vec<Row>,
    /// The line that is being gathered.
    line: Row,
    styles: Vec<Style>,
    /// For each quote and list item around the line: what stands in front of its next row, and of later ones.
    margins: Vec<(String, String)>,
    /// For each list around it, the number of its next item.
    lists: Vec<Option<u64>>,
    /// For each link around it, its address, and whether its text has said as much.
    links: Vec<(String, bool)>,
    table: Option<Table>,
    in_code: bool,
    wants_gap: bool,
}

impl Page {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(&self.style(), &text);
            }
            Event::Code(code) => self.write(&self.style().cyan(), &code),
            // Keep a model's line breaks, which are usually intended.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(done) => {
                self.write(&self.style(), if done { "[x] " } else { "[ ] " });
            }
            Event::Rule => {
                self.end_block();
                self.write(&Style::new().dim(), &"─".repeat(self.room().min(40)));
                self.end_block();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let style = self.style();
        match tag {
            Tag::Heading { level, .. } => {
                self.end_block();
                let style = if level == HeadingLevel::H1 { style.underlined() } else { style };
                self.styles.push(style.bold().magenta());
            }
            Tag::Emphasis => self.styles.push(style.italic()),
            Tag::Strong | Tag::TableHead => self.styles.push(style.bold()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.styles.push(style.underlined());
                self.links.push((dest_url.into_string(), false));
            }
            Tag::BlockQuote(_) => {
                self.end_block();
                self.leave_gap();
                self.margins.push(("▎ ".into(), "▎ ".into()));
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                if let CodeBlockKind::Fenced(language) = kind {
                    self.write(&Style::new().dim(), &language);
                    self.end_line();
                }
                self.styles.push(style.cyan());
                self.margins.push(("  ".into(), "  ".into()));
                self.in_code = true;
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                self.leave_gap();
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => {
                        format!("{}. ", std::mem::replace(next, next.saturating_add(1)))
                    }
                    _ => "• ".into(),
                };
                let hanging = " ".repeat(marker.chars().count());
                self.margins.push((marker, hanging));
            }
            Tag::Table(alignments) => {
                self.end_block();
                self.table = Some(Table::new(alignments));
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_block();
            }
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::TableHead => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                if let Some((address, false)) = self.links.pop() {
                    self.write(&self.style().dim(), &format!(" ({address})"));
                }
            }
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.end_block();
                self.margins.pop();
                if std::mem::take(&mut self.in_code) {
                    self.styles.pop();
                }
            }
            TagEnd::Item => {
                self.end_line();
                // An item with nothing in it, such as the answer "42.".
                if self.margins.last().is_some_and(|(first, later)| first != later) {
                    self.add_row(&Row::default());
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                self.table.iter_mut().for_each(|table| table.push(cell.clone()));
            }
            TagEnd::Table => {
                let rows =
                    self.table.take().map(|table| table.rows(self.room())).unwrap_or_default();
                for row in rows.iter() {
                    self.add_row(row);
                }
                self.wants_gap = true;
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    /// Cleaned here rather than before parsing, since `&#27;` becomes an escape only now.
    fn write(&mut self, style: &Style, text: &str) {
        self.links
            .iter_mut()
            .rev()
            .take(1)
            .for_each(|(address, is_said)| *is_said |= address == text);
        for (number, line) in clean(text).replace('\t', "    ").split('\n').enumerate() {
            if number > 0 && self.table.is_none() {
                if self.line.is_empty() && self.in_code {
                    self.add_row(&Row::default());
                }
                self.end_line();
            }
            self.line.push(style, line);
        }
    }

    fn shown_margins(&self) -> usize {
        let (most, mut used) = (self.width.saturating_sub(MIN_TEXT_COLUMNS).max(4), 0);
        let fits = |(_, later): &&(String, String)| {
            used += later.chars().count();
            used <= most
        };
        self.margins.iter().take_while(fits).count().max(self.margins.len().min(1))
    }

    fn room(&self) -> usize {
        let margins = self.margins[..self.shown_margins()].iter();
        self.width.saturating_sub(margins.map(|(_, later)| later.chars().count()).sum()).max(2)
    }

    fn end_line(&mut self) {
        match std::mem::take(&mut self.line) {
            line if line.is_empty() => {}
            line if self.in_code => self.add_row(&line),
            line => line.wrapped(self.room()).iter().for_each(|row| self.add_row(row)),
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    fn leave_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap)
            && self.rows.last().is_some_and(|row| !row.is_empty())
        {
            self.rows.push(Row::default());
        }
    }

    fn add_row(&mut self, row: &Row) {
        self.leave_gap();
        let shown = self.shown_margins();
        let margins = self.margins[..shown]
            .iter_mut()
            .map(|(first, later)| std::mem::replace(first, later.clone()));
        self.rows.push(Row::new(Style::new().dim(), margins.collect::<String>()).then(row));
    }
}
