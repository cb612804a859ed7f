//! A page as text, with its headings, lists and links marked as in Markdown. It works on tokens and
//! builds no tree, so that no nesting can make it slow or exhaust the stack.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use reqwest::Url;

const UNREAD: &str = "iframe nav noscript script select style svg template";
const PARAGRAPHS: &str = "article aside blockquote dl figure footer form h1 h2 h3 h4 h5 h6 header hr main ol p pre section table title ul";
const LINES: &str = "br dd div dt figcaption li tr";
/// Longer links are left out. Otherwise many short links under a long base URL could turn a small
/// page into a huge text.
const MAX_LINK_BYTES: usize = 500;

fn lists(list: &str, tag: &str) -> bool {
    list.split(' ').any(|listed| listed == tag)
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The whitespace to write before the next word. Any Markdown marks follow it.
    gap: &'static str,
    marks: String,
    /// The element that is being skipped, and how many of its kind are open.
    unread: Option<(String, usize)>,
    preformatted: bool,
    /// The open link's target, and whether its `[` has been written.
    link: Option<(Url, bool)>,
}

impl Writer {
    fn widen_gap(&mut self, gap: &'static str) {
        let rank = |gap| ["", " ", " | ", "\n", "\n\n"].iter().position(|known| *known == gap);
        self.gap = std::cmp::max_by_key(self.gap, gap, |&gap| rank(gap));
    }

    fn write(&mut self, word: &str) {
        let gap = std::mem::take(&mut self.gap);
        // Markdown has no link that spans blocks, so a link around several marks only the first.
        if gap.starts_with('\n') && self.link.as_ref().is_some_and(|(_, has_begun)| *has_begun) {
            self.close_link();
        }
        let begins_link =
            self.link.as_mut().is_some_and(|(_, has_begun)| !std::mem::replace(has_begun, true));
        self.text.extend([
            if self.text.is_empty() { "" } else { gap },
            &std::mem::take(&mut self.marks),
            if begins_link { "[" } else { "" },
            word,
        ]);
    }

    fn words(&mut self, text: &str) {
        if self.preformatted {
            return self.write(text);
        }
        for (position, word) in text.split(char::is_whitespace).enumerate() {
            self.widen_gap(if position > 0 { " " } else { "" });
            if !word.is_empty() {
                self.write(word);
            }
        }
    }

    fn tag(&mut self, tag: &str, opens: bool) {
        match tag {
            _ if lists(PARAGRAPHS, tag) => self.widen_gap("\n\n"),
            _ if lists(LINES, tag) => self.widen_gap("\n"),
            "td" | "th" => self.widen_gap(" | "),
            _ => {}
        }
        match tag.as_bytes() {
            [b'h', level @ b'1'..=b'6'] if opens => {
                self.marks = "#".repeat((level - b'0').into()) + " ";
            }
            b"li" if opens => self.marks = "- ".into(),
            [b'h', b'1'..=b'6'] | b"li" => self.marks.clear(),
            b"pre" => self.preformatted = opens,
            b"a" => self.close_link(),
            _ => {}
        }
    }

    fn close_link(&mut self) {
        if let Some((target, true)) = self.link.take() {
            self.text.extend(["](", target.as_str(), ")"]);
        }
    }

    /// Whether this tag is part of something that is not read.
    fn skips(&mut self, tag: &str, opens: bool) -> bool {
        match &mut self.unread {
            Some((unread, depth)) if unread == tag => {
                *depth = if opens { *depth + 1 } else { *depth - 1 };
                self.unread.take_if(|(_, depth)| *depth == 0);
            }
            Some(_) => {}
            None if opens && lists(UNREAD, tag) => self.unread = Some((tag.to_owned(), 1)),
            None => return false,
        }
        true
    }
}

/// Without a `base`, links are only their text.
pub(super) fn to_text(html: &str, base: Option<&Url>) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = Writer::default();
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::String(text) if writer.unread.is_none() => {
                writer.words(&String::from_utf8_lossy(&text.value));
            }
            Token::StartTag(start) => {
                let tag = String::from_utf8_lossy(&start.name);
                if (start.self_closing && tag == "svg") || writer.skips(&tag, true) {
                    continue;
                }
                writer.tag(&tag, true);
                let href = start
                    .attributes
                    .get(&b"href"[..])
                    .filter(|href| tag == "a" && !href.value.starts_with(b"#"));
                let target = base
                    .zip(href)
                    .and_then(|(base, href)| base.join(&String::from_utf8_lossy(&href.value)).ok());
                if let Some(target) = target.filter(|url| {
                    url.scheme().starts_with("http") && url.as_str().len() <= MAX_LINK_BYTES
                }) {
                    writer.link = Some((target, false));
                }
            }
            Token::EndTag(end) => {
                let tag = String::from_utf8_lossy(&end.name);
                if !writer.skips(&tag, false) {
                    writer.tag(&tag, false);
                }
            }
            _ => {}
        }
        if writer.text.len() > 2 * llm_do_sandbox::http::MAX_BODY_BYTES {
            writer.text.push_str("\n[The rest of the page is left out.]");
            break;
        }
    }
    writer.text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_keeps_its_structure_and_loses_its_machinery() {
        let page = "<title>T</title><style>p{}</style><script>if (a<b) '</p>'</script><nav><nav>x</nav>menu</nav>\
            <h2>Caf&eacute;</h2><p>One\n  <b>bold</b>, <a href='../b?x=1&amp;y'>link</a><a href=c></a>.<br>Two<svg/>\
            <ul><li>a<li><a href='#top'>b</a></ul><table><tr><td>1<td>2<tr><td>3</table><pre>x\n  y</pre>";
        let expected = "T\n\n## Café\n\nOne bold, [link](https://site.example/b?x=1&y).\nTwo\n\n- a\n- b\n\n1 | 2\n3\n\nx\n  y";
        assert_eq!(to_text(page, Some(&"https://site.example/a/page".parse().unwrap())), expected);
        let card = "<a href=/p><h2>Title</h2><p>Teaser</p></a><a href=/q><ul><li>Item</ul></a>";
        let expected = "## [Title](https://s.example/p)\n\nTeaser\n\n- [Item](https://s.example/q)";
        assert_eq!(to_text(card, Some(&"https://s.example".parse().unwrap())), expected);
        assert_eq!(to_text(&format!("{}deep", "<div>".repeat(100_000)), None), "deep");
    }
}
