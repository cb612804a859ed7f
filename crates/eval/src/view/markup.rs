//! Lays out sections as elements. The HTML report prints them, and the web page builds them from their
//! JSON. Outside text is only ever a text node or the value of an attribute.

use std::{collections::BTreeMap, fmt};

use llm_do_ui_state::{html::Escaped, short_id};
use serde::Serialize;

use super::{Block, Cell, Entry, Matrix, Plot, Point, Section, Tone};

/// The style sheet of the elements.
pub const STYLE: &str = include_str!("markup.css");
const FIRST_ENTRIES: usize = 10;
/// A matrix with more columns is drawn smaller.
const ROOMY_COLUMNS: usize = 16;

/// Where the name of a run leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// Nowhere, as in a file.
    None,
    /// To its screen of the web page.
    ToRuns,
}

/// An element or a text. It is displayed as HTML.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Node {
    /// Not yet escaped.
    Text(String),
    /// It is made only here.
    Element(Element),
}

/// An element with its attributes and its children.
#[derive(Serialize)]
pub struct Element {
    tag: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    props: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<Node>,
}

fn element(tag: &'static str, children: impl IntoIterator<Item = Node>) -> Node {
    Node::Element(Element { tag, props: BTreeMap::new(), children: children.into_iter().collect() })
}

fn text(tag: &'static str, text: impl Into<String>) -> Node {
    element(tag, [Node::Text(text.into())])
}

impl Node {
    fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        if let Self::Element(element) = &mut self {
            element.props.insert(name, value.into());
        }
        self
    }

    fn class(self, class: &str) -> Self {
        if class.is_empty() { self } else { self.with("class", class) }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Element { tag, props, children } = match self {
            Self::Text(text) => return Escaped(text).fmt(f),
            Self::Element(element) => element,
        };
        write!(f, "<{tag}")?;
        props.iter().try_for_each(|(name, value)| write!(f, r#" {name}="{}""#, Escaped(value)))?;
        f.write_str(">")?;
        children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{tag}>")
    }
}

/// One element with all of `sections`.
pub fn of(sections: &[Section], links: Links) -> Node {
    let section = |Section { title, blocks }: &Section| {
        let title = title.iter().map(|title| text("h2", title));
        element("div", title.chain(blocks.iter().map(|one| block(one, links)))).class("part")
    };
    element("div", sections.iter().map(section)).class("report")
}

fn class_of(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "",
        Tone::Strong => "is-strong",
        Tone::Good => "is-good",
        Tone::Bad => "is-bad",
        Tone::Doubtful => "is-doubtful",
    }
}

fn block(one: &Block, links: Links) -> Node {
    match one {
        Block::Text(tone, sentences) => text("p", sentences).class(class_of(*tone)),
        Block::Table { text_columns, rows } => table(rows, *text_columns),
        Block::List(entries) => list(entries, links),
        Block::Matrix(one) => matrix(one),
        Block::Plot(one) => plot(one),
        Block::More(summary, inner) => more(summary, block(inner, links)),
    }
}

fn more(summary: &str, inner: Node) -> Node {
    element("details", [text("summary", summary), inner])
}

/// A box in which the keyboard can scroll a table that is too wide.
fn scrolling(table: Node) -> Node {
    element("div", [table]).class("scrolls").with("tabindex", "0")
}

fn table(rows: &[Vec<String>], text_columns: usize) -> Node {
    let row = |tag, cells: &Vec<String>| {
        let cell = |(column, cell)| {
            text(tag, cell).class(if column < text_columns { "words" } else { "" })
        };
        element("tr", cells.iter().enumerate().map(cell))
    };
    let head = element("thead", rows.iter().take(1).map(|cells| row("th", cells)));
    let body = element("tbody", rows.iter().skip(1).map(|cells| row("td", cells)));
    scrolling(element("table", [head, body]).class("figures"))
}

fn list(entries: &[Entry], links: Links) -> Node {
    let item = |entry: &Entry| {
        let mut parts = vec![text("b", entry.mark).class(class_of(entry.tone))];
        parts.push(Node::Text(format!(" {}", entry.text)));
        if let Some(run) = &entry.run {
            let name = format!("run {}", short_id(run));
            parts.push(Node::Text(" · ".into()));
            parts.push(match links {
                Links::ToRuns => text("a", name).with("href", format!("/runs/{run}")),
                Links::None => Node::Text(name),
            });
        }
        element("li", parts)
    };
    let (first, rest) = entries.split_at(entries.len().min(FIRST_ENTRIES));
    let rest = (!rest.is_empty())
        .then(|| more(&format!("{} more", rest.len()), element("ul", rest.iter().map(item))));
    element("div", [element("ul", first.iter().map(item))].into_iter().chain(rest))
}

fn matrix(Matrix { caption, rows, columns, cells }: &Matrix) -> Node {
    let heading = |label: &String, scope| element("th", [text("span", label)]).with("scope", scope);
    let row = |(label, cells): (&String, &Vec<Cell>)| {
        let cell = |(cell, predicted): (&Cell, &String)| match cell.count {
            0 => element("td", []),
            count => text("td", count.to_string())
                .class(if cell.is_right { "right" } else { "wrong" })
                .with("style", format!("--weight: {:.2}", cell.weight))
                .with("title", format!("{label} → {predicted}: {count}")),
        };
        element(
            "tr",
            [heading(label, "row")].into_iter().chain(cells.iter().zip(columns).map(cell)),
        )
    };
    let headings =
        [element("td", [])].into_iter().chain(columns.iter().map(|it| heading(it, "col")));
    let head = element("thead", [element("tr", headings)]);
    let table = element("table", [head, element("tbody", rows.iter().zip(cells).map(row))]);
    let class = if columns.len() > ROOMY_COLUMNS { "matrix dense" } else { "matrix" };
    element("figure", [text("figcaption", caption), scrolling(table.class(class))])
}

fn plot(Plot { caption, costs, qualities, points }: &Plot) -> Node {
    let share = |share: f64| format!("{:.1}%", share * 100.0);
    let marks = points.iter().zip(1..).flat_map(|(point, number): (&Point, usize)| {
        let left = share(point.x);
        let interval = point.interval.map(|[low, high]| {
            let style =
                format!("left: {left}; bottom: {}; height: {}", share(low), share(high - low));
            element("span", []).class("spread-of").with("style", style)
        });
        let dot = text("span", number.to_string()).class("spot").with("title", &point.model);
        interval
            .into_iter()
            .chain([dot.with("style", format!("left: {left}; bottom: {}", share(point.y)))])
    });
    let ticks = |ticks: &[String; 3]| element("div", ticks.iter().map(|tick| text("span", tick)));
    let parts = [
        ticks(qualities).class("qualities"),
        element("div", marks).class("field"),
        ticks(costs).class("costs"),
    ];
    let legend = points.iter().zip(1..).map(|(point, number): (&Point, usize)| {
        let words = format!(" {}: {} for {}", point.model, point.quality, point.cost);
        element("li", [text("span", number.to_string()).class("spot"), Node::Text(words)])
    });
    let picture = element("div", parts).class("scatter").with("aria-hidden", "true");
    element("figure", [text("figcaption", caption), picture, element("ul", legend)])
}
