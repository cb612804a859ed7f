//! Confidence intervals for pass rates, and the test of whether a difference could be chance.

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;

/// Wilson's 95% interval for the rate of `passed` in `trials`. `None` if there are no trials.
pub fn interval(passed: usize, trials: usize) -> Option<[f64; 2]> {
    wilson(passed as f64, trials as f64)
}

/// The same for a `rate` that was found on so many `cases`, however often each was repeated. Repeats
/// of one case are alike, and say little about another.
pub fn interval_over_cases(rate: f64, cases: usize) -> Option<[f64; 2]> {
    wilson(rate * cases as f64, cases as f64)
}

fn wilson(k: f64, n: f64) -> Option<[f64; 2]> {
    let centre = k + Z * Z / 2.0;
    let scale = n + Z * Z;
    let reach = Z * (k * (n - k) / n + Z * Z / 4.0).sqrt();
    let low = if k <= 0.0 { 0.0 } else { (centre - reach) / scale };
    let high = if k >= n { 1.0 } else { (centre + reach) / scale };
    (n > 0.0).then_some([low, high])
}

/// How one case did: its passes and its trials before, and then after.
pub type Pair = [(usize, usize); 2];

/// The chance of a difference at least this large, in either direction, if nothing had changed.
///
/// If nothing had changed, each case's passes would be spread at random over its trials before and
/// after. The total of the passes after is then a sum of hypergeometric variables, which is
/// computed exactly. With one trial each this is McNemar's exact test, and with more it is the
/// exact Mantel-Haenszel test. The smaller tail is doubled.
pub fn p_value(pairs: &[Pair]) -> f64 {
    /// Chances below this are dropped from the ends, which keeps the work near linear.
    const NEGLIGIBLE: f64 = 1e-300;
    let mut chances = vec![1.0];
    let mut least = 0;
    let mut observed = 0;
    for &[(passed_before, before), (passed_after, after)] in pairs {
        let (first, own) = hypergeometric(before + after, passed_before + passed_after, after);
        least += first;
        observed += passed_after;
        if own.len() > 1 {
            let mut sum = vec![0.0; chances.len() + own.len() - 1];
            for (shift, factor) in own.iter().enumerate() {
                sum[shift..]
                    .iter_mut()
                    .zip(&chances)
                    .for_each(|(total, chance)| *total += factor * chance);
            }
            sum.truncate(
                sum.iter().rposition(|&chance| chance > NEGLIGIBLE).map_or(0, |last| last + 1),
            );
            let dropped = sum.iter().take_while(|&&chance| chance <= NEGLIGIBLE).count();
            chances = sum.split_off(dropped);
            least += dropped;
        }
    }
    let tail = |is_in: &dyn Fn(usize) -> bool| -> f64 {
        (least..)
            .zip(&chances)
            .filter(|&(passes, _)| is_in(passes))
            .fold(0.0, |sum, (_, chance)| sum + chance)
    };
    (2.0 * tail(&|passes| passes <= observed).min(tail(&|passes| passes >= observed))).min(1.0)
}

/// The probability of each number of passes when `drawn` of `trials` are drawn, of which `passed`
/// passed. Returns the smallest possible number, and the probabilities from that number on.
fn hypergeometric(trials: usize, passed: usize, drawn: usize) -> (usize, Vec<f64>) {
    let least = drawn.saturating_sub(trials - passed);
    let most = drawn.min(passed);
    // Each is the one before times a ratio. Logarithms keep many repeats from overflowing.
    let mut logs = vec![0.0];
    for k in least..most {
        let ratio = ((passed - k) * (drawn - k)) as f64
            / ((k + 1) * (trials - passed + k + 1 - drawn)) as f64;
        logs.push(logs[k - least] + ratio.ln());
    }
    let highest = logs.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = logs.iter().map(|log| (log - highest).exp()).sum();
    (least, logs.iter().map(|log| (log - highest).exp() / total).collect())
}
