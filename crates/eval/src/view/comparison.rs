//! What a comparison with an earlier eval has found.

use llm_do_ui_state::preview::counted;

use super::{
    Block, Entry, Section, Tone, line, name,
    wording::{number, p_value, percent, range},
};
use crate::{Change, Comparison, Report, ScoreComparison, Standing, statistics::SIGNIFICANT};

pub(super) fn sections(report: &Report) -> Vec<Section> {
    let Some(baseline) = &report.baseline else { return Vec::new() };
    let section = |comparison: &Comparison| {
        let broke = comparison.broke.iter().map(|it| entry(Tone::Bad, "broke", it));
        let mended = comparison.mended.iter().map(|it| entry(Tone::Good, "mended", it));
        let lists = [Block::list(broke), Block::list(mended)].into_iter().flatten();
        let title = comparison_title(&baseline.id, comparison, report);
        Section::titled(&title, lists.chain(conclusions(comparison)).collect())
    };
    baseline.comparisons.iter().map(section).collect()
}

/// Says what of `report` is compared with the eval `id`.
pub fn comparison_title(id: &str, comparison: &Comparison, report: &Report) -> String {
    let id = name(id);
    let (model, baseline_model) = (name(&comparison.model), name(&comparison.baseline_model));
    if comparison.model != comparison.baseline_model {
        format!("{model} against {baseline_model} in the eval {id}")
    } else if report.models.len() > 1 {
        format!("{model} against the eval {id}")
    } else {
        format!("Against the eval {id}")
    }
}

fn entry(tone: Tone, mark: &'static str, change: &Change) -> Entry {
    let (was, then) = change.before;
    let (is, now) = change.after;
    let counts =
        if then + now > 2 { format!(" · {was}/{then} → {is}/{now}") } else { String::new() };
    Entry { tone, mark, text: line(&change.name) + &counts, run: change.run_id.clone() }
}

/// What changed, whether that could be chance, and what was left out.
pub fn conclusions(comparison: &Comparison) -> Vec<Block> {
    let mut blocks = vec![of_passes(comparison)];
    blocks.extend(comparison.scores.iter().map(of_score));
    blocks.extend(other_scores(comparison).map(|text| Block::text(Tone::Doubtful, &text)));
    blocks.extend(common_replies(comparison).map(|text| Block::text(Tone::Plain, &text)));
    blocks.extend(left_out(comparison).iter().map(|text| Block::text(Tone::Doubtful, text)));
    blocks
}

/// `change` is the sentence that says what has changed.
fn weighed(change: &str, p: f64, has_dropped: bool) -> Block {
    let (tone, way) = if has_dropped { (Tone::Bad, "worse") } else { (Tone::Good, "better") };
    let shown = p_value(p);
    if p < SIGNIFICANT {
        let text = format!("{change} It is {way}, and that is unlikely to be chance ({shown}).");
        Block::text(tone, &text)
    } else {
        let text =
            format!("{change} That could be chance ({shown}); more cases or --repeat would tell.");
        Block::text(Tone::Plain, &text)
    }
}

fn of_passes(comparison: &Comparison) -> Block {
    let &Comparison { pass_rate_before: before, pass_rate_after: after, .. } = comparison;
    let cases = counted(comparison.compared as u64, "case");
    match (comparison.broke.len(), comparison.mended.len()) {
        _ if comparison.compared == 0 => Block::text(Tone::Doubtful, "No case can be compared."),
        (0, 0) if comparison.scores.is_empty() => {
            Block::text(Tone::Plain, &format!("No change on {cases}."))
        }
        (0, 0) => Block::text(Tone::Plain, &format!("No change in what passes, on {cases}.")),
        (broke, mended) => {
            let rates = format!("{} → {}", percent(before), percent(after));
            let change = format!("{rates} on {cases}: {broke} broke, {mended} mended.");
            weighed(&change, comparison.p_value, after < before)
        }
    }
}

fn of_score(score: &ScoreComparison) -> Block {
    let (name, cases) = (name(&score.name), counted(score.compared as u64, "case"));
    let (before, after) = (number(score.mean_before), number(score.mean_after));
    if score.mean_before == score.mean_after {
        return Block::text(Tone::Plain, &format!("{name}: {after} as before, on {cases}."));
    }
    let interval = score
        .difference_interval
        .map(|bounds| format!(", a change of {} by its 95% interval", range(Some(bounds))));
    let change = format!("{name}: {before} → {after} on {cases}{}.", interval.unwrap_or_default());
    weighed(&change, score.p_value, score.has_dropped())
}

fn other_scores(comparison: &Comparison) -> impl Iterator<Item = String> {
    let lost = comparison.lost_scores.iter().map(|it| (it, "only the earlier eval has it"));
    let others = comparison.uncompared_scores.iter().map(|it| (it, "no case gives it in both"));
    lost.chain(others)
        .map(|(score, why)| format!("The score `{}` cannot be compared: {why}.", name(score)))
}

fn left_out(comparison: &Comparison) -> Vec<String> {
    if comparison.left_out == 0 {
        return Vec::new();
    }
    let kinds = comparison.left_out_as.iter().filter_map(|(standing, count)| {
        let kind = match standing {
            Standing::Regraded => "graded otherwise",
            Standing::Fallback => "answered by a fallback model",
            Standing::Undecided => "with only errors",
            Standing::Edited => "edited",
            Standing::New => "only in the later eval",
            Standing::Gone => "only in the earlier eval",
            Standing::Broke | Standing::Mended | Standing::Same => return None,
        };
        Some(format!("{count} {kind}"))
    });
    let kinds = kinds.collect::<Vec<_>>().join(", ");
    let cases = counted(comparison.left_out as u64, "case");
    let mut lines =
        vec![format!("It leaves out {cases}{}{kinds}.", if kinds.is_empty() { "" } else { ": " })];
    if comparison.left_out_as.contains_key(&Standing::Regraded) {
        lines.push("A case is graded otherwise if its judge or its script has changed, or the same answer has got another verdict. That says nothing about the agent: use the same --judge-model, and see whether a `command` still works.".into());
    }
    lines
}

/// Says how far the two evals of a comparison rest on the same replies, if they do.
fn common_replies(comparison: &Comparison) -> Option<String> {
    let &Comparison { trials, paired, identical, .. } = comparison;
    (paired > 0).then(|| {
        if identical == trials {
            return "Both evals have the very same replies, so this is no new evidence.".into();
        }
        format!(
            "Of {}, {identical} repeat the replies of the other eval and {} may share some, so each of those is compared only with its counterpart.",
            counted(trials as u64, "trial"),
            paired - identical
        )
    })
}
