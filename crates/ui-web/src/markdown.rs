//! Markdown as a tree of nodes, from which the page builds elements. No HTML is made or parsed on the way, so
//! a model's text can bring in only the elements that are named here.

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag};
use serde_json::{Value, json};

/// Longer text is shown as plain text, and is cut at twice this size.
const MAX_BYTES: usize = 500_000;
/// The text of deeper elements is added to their parent.
const MAX_DEPTH: usize = 24;

fn element(tag: &str, children: Vec<Value>) -> Value {
    json!({ "tag": tag, "children": children })
}

fn link(address: &str) -> Value {
    let address = address.trim();
    let scheme = address.split_once(':').map(|(scheme, _)| scheme.to_lowercase());
    match scheme.as_deref() {
        Some("http" | "https" | "mailto") => json!({ "tag": "a", "href": address, "children": [] }),
        _ => element("span", vec![]),
    }
}

/// A list in which each node is a text or `{tag, children}`.
pub(crate) fn nodes(text: &str) -> Value {
    let kept = text.floor_char_boundary(2 * MAX_BYTES);
    let rest = (kept < text.len()).then(|| format!("\n… and {} more bytes", text.len() - kept));
    let text = llm_do_ui_state::clean(&text[..kept]) + &rest.unwrap_or_default();
    // Show JSON as code, since Markdown would remove its underscores and brackets.
    let is_json = text.starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    if is_json || text.len() > MAX_BYTES {
        return json!([element("pre", vec![text.into()])]);
    }
    let mut tree = Tree { open: vec![element("div", vec![])], ..Tree::default() };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(&text, options).for_each(|event| tree.push(event));
    tree.open[0]["children"].take()
}

#[derive(Default)]
struct Tree {
    /// The elements that have begun and not ended, from the root.
    open: Vec<Value>,
    too_deep: usize,
    columns: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

impl Tree {
    fn add(&mut self, node: impl Into<Value>) {
        if let Some(children) =
            self.open.last_mut().and_then(|parent| parent["children"].as_array_mut())
        {
            children.push(node.into());
        }
    }

    fn push(&mut self, event: Event<'_>) {
        match event {
            Event::Start(_) if self.open.len() > MAX_DEPTH => {
                self.too_deep += 1;
                self.add(" ");
            }
            Event::End(_) if self.too_deep > 0 => {
                self.too_deep -= 1;
                self.add(" ");
            }
            Event::Start(tag) => {
                let node = self.begin(tag);
                self.open.push(node);
            }
            Event::End(_) => {
                let node = self.open.pop();
                self.add(node);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.add(&*text),
            Event::Code(text) => self.add(element("code", vec![(&*text).into()])),
            Event::SoftBreak | Event::HardBreak => self.add(element("br", vec![])),
            Event::Rule => self.add(element("hr", vec![])),
            Event::TaskListMarker(is_done) => self.add(if is_done { "☑ " } else { "☐ " }),
            _ => {}
        }
    }

    fn begin(&mut self, tag: Tag<'_>) -> Value {
        let name = match tag {
            Tag::Link { dest_url, .. } => return link(&dest_url),
            // Show an image as a link. Loading it would send its server whatever the model put in
            // the address.
            Tag::Image { dest_url, .. } => {
                let mut node = link(&dest_url);
                node["children"] = json!(["image: "]);
                return node;
            }
            Tag::List(Some(start)) => return json!({ "tag": "ol", "start": start, "children": [] }),
            Tag::TableCell => {
                self.column += 1;
                let align = match self.columns.get(self.column - 1) {
                    Some(Alignment::Right) => "right",
                    Some(Alignment::Center) => "center",
                    _ => "left",
                };
                return json!({ "tag": if self.is_in_head { "th" } else { "td" }, "align": align, "children": [] });
            }
            Tag::Table(columns) => {
                self.columns = columns;
                "table"
            }
            Tag::TableHead | Tag::TableRow => {
                (self.column, self.is_in_head) = (0, tag == Tag::TableHead);
                "tr"
            }
            // The page's own headings come above these.
            Tag::Heading { level, .. } => ["h3", "h4", "h5", "h6"][(level as usize - 1).min(3)],
            Tag::Paragraph => "p",
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
            Tag::List(None) => "ul",
            Tag::Item => "li",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "del",
            _ => "span",
        };
        element(name, vec![])
    }
}
