//! The built-in prices and windows, which `scripts/update_prices.py` writes.
//!
//! The table is text that is searched when a model is first used, so it costs nothing at start-up.
//! A row has a vendor, name patterns, a window and tariffs, separated by tabs. The first matching
//! row wins.
//!
//! - `|` separates patterns. `#` is a digit, `*` at either end is any text, and `!` excludes.
//! - A tariff is `when,input,output,cache read,cache write,1,000 searches`.
//!   The last tariff that applies wins.
//! - `when` is empty, a first day counted from 1970, or `from-to` in minutes of the UTC day.
//! - A rate is dollars per million tokens, then `>tokens:rate` for each tier of longer requests.

use super::{ModelFacts, Rate, Tariff, When};

const TABLE: &str = include_str!("table.tsv");

/// The patterns of each of a vendor's rows, and the rest of the row.
fn rows(vendor: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE
        .lines()
        .filter_map(move |row| row.strip_prefix(vendor)?.strip_prefix('\t')?.split_once('\t'))
}

/// One name for each of a vendor's models that writes text.
pub(crate) fn names(vendor: &str) -> impl Iterator<Item = &'static str> {
    rows(vendor).filter(|(_, rest)| !facts(rest).tariffs.is_empty()).filter_map(|(patterns, _)| {
        Some(patterns.split('|').find(|pattern| !pattern.contains(['#', '!']))?.trim_matches('*'))
    })
}

pub(super) fn look_up(vendor: &str, name: &str) -> Option<ModelFacts> {
    let name = name.to_lowercase();
    let mut matching = rows(vendor).filter(|(patterns, _)| {
        let mut patterns = patterns.split('|');
        patterns.clone().any(|pattern| matches(pattern, &name))
            && !patterns.any(|pattern| {
                pattern.strip_prefix('!').is_some_and(|excluded| matches(excluded, &name))
            })
    });
    Some(facts(matching.next()?.1))
}

fn matches(pattern: &str, name: &str) -> bool {
    let (core, name) = (pattern.trim_matches('*').as_bytes(), name.as_bytes());
    let Some(slack) = name.len().checked_sub(core.len()) else { return false };
    let fits_at = |start: usize| {
        core.iter()
            .zip(&name[start..])
            .all(|(wanted, found)| wanted == found || (*wanted == b'#' && found.is_ascii_digit()))
    };
    (0..=slack)
        .filter(|&start| {
            (start == 0 || pattern.starts_with('*')) && (start == slack || pattern.ends_with('*'))
        })
        .any(fits_at)
}

fn facts(fields: &str) -> ModelFacts {
    let mut fields = fields.split('\t');
    let window = fields.next().and_then(|tokens| tokens.parse().ok());
    ModelFacts { window, tariffs: fields.filter_map(tariff).collect() }
}

fn tariff(text: &str) -> Option<Tariff> {
    let mut fields = text.split(',');
    let when = match fields.next()? {
        "" => When::Always,
        text => match text.split_once('-') {
            Some((from, to)) => When::Minutes(from.parse().ok()?, to.parse().ok()?),
            None => When::FromDay(text.parse().ok()?),
        },
    };
    let mut next = || rate(fields.next()?);
    Some(Tariff {
        when,
        input: next()?,
        output: next()?,
        cache_read: next(),
        cache_write: next(),
        searches: next(),
    })
}

fn rate(text: &str) -> Option<Rate> {
    let mut parts = text.split('>');
    let base = parts.next()?.parse().ok()?;
    let tiers = parts.map(|tier| {
        tier.split_once(':')
            .and_then(|(above, rate)| Some((above.parse().ok()?, rate.parse().ok()?)))
    });
    Some(Rate { base, tiers: tiers.collect::<Option<_>>()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tariff_with_token_prices_is_read() {
        let tariffs = TABLE.lines().flat_map(|row| row.split('\t').skip(3));
        let priced: Vec<_> = tariffs
            .filter(|text| text.split(',').skip(1).take(2).all(|rate| !rate.is_empty()))
            .collect();
        assert!(priced.len() > 1000 && priced.iter().all(|text| tariff(text).is_some()));
    }

    #[test]
    fn patterns_match_dates_and_ends() {
        assert!(
            matches("a-##", "a-12")
                && matches("a*", "ab")
                && matches("*b*", "abc")
                && matches("*c", "abc")
        );
        assert!(
            !matches("a-##", "a-1x")
                && !matches("a", "ab")
                && !matches("b*", "ab")
                && !matches("abc", "ab")
        );
    }
}
