//! Finds what to suggest when a model names a path or a passage that does not exist.

use std::{collections::HashMap, path::Path};

use ignore::WalkBuilder;
use llm_do_sandbox::paths::with_slashes;

/// These bound the work, so that a miss in a huge tree or file is still quick.
const MAX_CANDIDATES: usize = 20_000;
const MAX_COMPARED_BYTES: usize = 200;
const MAX_SHOWN_LINES: usize = 30;

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_COMPARED_BYTES)]
}

fn best<T>(scored: impl Iterator<Item = (f64, T)>, least: f64) -> Option<T> {
    let good = scored.filter(|(score, _)| *score >= least);
    good.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, found)| found)
}

/// The path that is most like `wanted`: first by its last name, and then as a whole.
pub(super) fn path(root: &Path, walk: &WalkBuilder, wanted: &str) -> Option<String> {
    let name_of = |path: &str| Some(Path::new(path).file_name()?.to_str()?.to_lowercase());
    let name = name_of(wanted)?;
    let entries = walk.build().flatten().skip(1).take(MAX_CANDIDATES);
    let scored = entries.filter_map(|entry| {
        let path = with_slashes(entry.path().strip_prefix(root).ok()?);
        let of_name = strsim::normalized_damerau_levenshtein(start_of(&name), &name_of(&path)?);
        let of_whole = || strsim::sorensen_dice(start_of(wanted), start_of(&path));
        (of_name >= 0.6).then(|| (of_name + of_whole() / 10.0, path.clone()))
    });
    best(scored, 0.0)
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect()
}

/// A message for the model that quotes the lines of `text` which are most like `wanted`.
pub(super) fn passage(text: &str, wanted: &str) -> Option<String> {
    let wanted: Vec<_> = wanted.trim_matches(['\r', '\n']).lines().map(squeezed).collect();
    let first = by_equal_lines(text, &wanted).or_else(|| by_similar_line(text, &wanted))?;
    let found: Vec<_> = text.lines().skip(first).take(wanted.len()).collect();
    let difference = match squeezed(&found.concat()).contains(&wanted.concat()) {
        true if found.iter().any(|line| line.contains('\t')) => {
            ", which differs only in white space (it has tabs)"
        }
        true => ", which differs only in white space",
        false => "",
    };
    let shown =
        found.iter().take(MAX_SHOWN_LINES).map(|line| &line[..line.floor_char_boundary(1000)]);
    Some(format!(
        "the nearest is at line {}{difference}:\n{}",
        first + 1,
        shown.collect::<Vec<_>>().join("\n")
    ))
}

/// Finds the passage's first line by a vote. Each line of `text` that also occurs in `wanted` votes
/// for a start, weighted by its length.
fn by_equal_lines(text: &str, wanted: &[String]) -> Option<usize> {
    let places: HashMap<_, _> =
        wanted.iter().enumerate().map(|(place, line)| (line, place)).rev().collect();
    let mut votes = HashMap::<usize, usize>::new();
    for (number, line) in
        text.lines().map(squeezed).enumerate().filter(|(_, line)| !line.is_empty())
    {
        if let Some(&place) = places.get(&line).filter(|_| votes.len() < MAX_CANDIDATES) {
            *votes.entry(number.saturating_sub(place)).or_default() += line.len();
        }
    }
    // Require enough votes, since a match of only `}` or `else:` means nothing.
    let enough = wanted.concat().len() / 4;
    let good = votes.into_iter().filter(|&(_, weight)| weight > enough);
    good.max_by_key(|&(first, weight)| (weight, std::cmp::Reverse(first))).map(|(first, _)| first)
}

fn by_similar_line(text: &str, wanted: &[String]) -> Option<usize> {
    let (place, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len())?;
    let scored = text.lines().take(MAX_CANDIDATES).enumerate().map(|(number, line)| {
        let is_within = !longest.is_empty() && squeezed(line).contains(longest);
        let score =
            if is_within { 1.0 } else { strsim::sorensen_dice(start_of(longest), start_of(line)) };
        (score, number.saturating_sub(place))
    });
    best(scored, 0.3)
}
