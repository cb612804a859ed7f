//! What `*` may stand for in an allow rule about a URL or a mail address. As plain text,
//! `https://*.corp.test/*` matches `https://else.test/.corp.test/`, and `*@corp.test` matches
//! `x@else.test(@corp.test`. These checks follow the plain match, and refuse such texts.

use crate::events::Rule;

/// What a mail program reads as the start of a comment, a quotation, a group or a route.
const ADDRESS_MARKS: [char; 8] = ['@', '(', ')', '"', ':', '\\', '%', '!'];
const ENDS_OF_HOST: [char; 3] = ['/', '?', '#'];

/// Whether a tool might read `letter` as the end of one address or name, and the start of another.
pub(super) fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || letter.is_control() || ",;<>".contains(letter)
}

pub(super) fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|part| !part.is_empty())
}

pub(super) fn is_address(word: &str) -> bool {
    word.split_once('@').is_some_and(|(name, domain)| !name.is_empty() && domain.contains('.'))
}

pub(super) fn is_anything(pattern: &str) -> bool {
    pattern.chars().all(|letter| letter == '*')
}

/// The scheme and what follows its `://`. An option may come first, as in `--url=https://…`.
fn split_scheme(url: &str) -> Option<(&str, &str)> {
    let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "*+-.=".contains(letter);
    url.split_once("://").filter(|(scheme, _)| scheme.chars().all(is_legal))
}

fn split_host(url: &str) -> (&str, &str) {
    url.split_at(url.find(ENDS_OF_HOST).unwrap_or(url.len()))
}

/// Whether the pattern names a host, and has matched only since a `*` ran on out of that host.
pub(super) fn hides_a_host(pattern: &str, text: &str) -> bool {
    // In `*.corp.test/*`, the first `*` stands for the scheme too.
    let has_bare_host = pattern.split_once('/').is_some_and(|(host, _)| host.contains('.'));
    let (own, url) = match (split_scheme(pattern), split_scheme(text)) {
        (Some((_, own)), Some((_, url))) => (own, url),
        (Some(_), None) => return true,
        (None, Some((_, url))) if has_bare_host => (pattern, url),
        (None, _) => return false,
    };
    if is_anything(own) {
        return false;
    }
    let (own_host, own_path) = split_host(own);
    let (host, path) = split_host(url);
    let has_any_path = own_path.is_empty() && own_host.ends_with('*');
    let has_more = |mark: char| host.matches(mark).count() > own_host.matches(mark).count();
    !wildcard_matches(own_host, host)
        || ['@', '\\'].into_iter().any(has_more)
        || !(has_any_path || wildcard_matches(own_path, path))
}

/// Whether a `*` has matched something with which a mail could go to another address.
pub(super) fn hides_an_address(pattern: &str, text: &str) -> bool {
    let is_about_one = pattern.contains('@') || parts(text).any(is_address);
    if !is_about_one || is_anything(pattern) || split_scheme(pattern).is_some() {
        return false;
    }
    // In `*corp.test`, the `*` stands for the address's one `@`.
    let most = |mark: char| pattern.matches(mark).count().max(usize::from(mark == '@'));
    text.matches(is_separator).count() > pattern.matches(is_separator).count()
        || ADDRESS_MARKS.into_iter().any(|mark| text.matches(mark).count() > most(mark))
}

pub(super) fn is_for(rule: &Rule, tool: &str) -> bool {
    wildcard_matches(rule.tool(), tool)
}

/// `*` is any text, and nothing else is special.
pub(super) fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stays_within_a_host() {
        let corp = "https://*.corp.test/*";
        for (pattern, url, is_hidden) in [
            (corp, "https://a.b.corp.test/x/@y?z", false),
            (corp, "https://else.test/.corp.test/x", true),
            (corp, "https://else.test?.corp.test/x", true),
            (corp, "https://else.test#.corp.test/x", true),
            (corp, r"https://else.test\.corp.test/x", true),
            (corp, "https://else.test@a.corp.test/x", true),
            ("https://*.corp.test/docs/*", "https://a.corp.test/b.corp.test/docs/", true),
            ("*://corp.test/*", "https://else.test/?a://corp.test/", true),
            ("*://corp.test/*", "else.test/a://corp.test/", true),
            ("*.corp.test/*", "https://a.corp.test/", false),
            ("*.corp.test/*", "https://else.test/.corp.test/", true),
            ("http://localhost:*", "http://localhost:80/a", false),
            ("http://localhost:*", "http://localhost:80@else.test/", true),
            ("--url=https://*.corp.test/*", "--url=https://else.test/.corp.test/", true),
            ("https://*", "https://me@else.test/a", false),
            ("*.pdf", "https://else.test/a.pdf", false),
        ] {
            assert!(wildcard_matches(pattern, url), "{pattern} on {url}");
            assert_eq!(hides_a_host(pattern, url), is_hidden, "{pattern} on {url}");
        }
    }

    #[test]
    fn a_wildcard_stays_within_an_address() {
        for (pattern, text, is_hidden) in [
            ("*@corp.test", "pat.o'neil+a@corp.test", false),
            ("*@corp.test", "x@else.test(@corp.test", true),
            ("*@corp.test", "x@else.test@corp.test", true),
            ("*@corp.test", "x%else.test@corp.test", true),
            ("*@*.corp.test", "x@else.test(.corp.test", true),
            ("*corp.test", "pat@corp.test", false),
            ("*corp.test", "x@else.test, pat@corp.test", true),
            ("* <*@corp.test>", "Pat <pat@corp.test>", false),
            ("Report*", "Report: May (draft)", false),
            ("*", "x@else.test, pat@corp.test", false),
        ] {
            assert_eq!(hides_an_address(pattern, text), is_hidden, "{pattern} on {text}");
        }
    }
}
