//! Student's t, for the mean of scores and of their differences.

use std::f64::consts::PI;

use super::SIGNIFICANT;

/// `None` if there are no values.
pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().map(|value| value / values.len() as f64).sum())
}

/// `None` if the values do not vary, which says nothing of how much they could.
fn standard_error(values: &[f64]) -> Option<f64> {
    let (mean, count) = (mean(values)?, values.len() as f64);
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let error = (squares / (count - 1.0) / count).sqrt();
    // Equal differences of decimal fractions are not equal in their last bits.
    (error.is_finite() && error > mean.abs() * 1e-12).then_some(error)
}

/// The 95% interval for the mean of `values`. `None` unless at least two of them differ.
pub fn mean_interval(values: &[f64]) -> Option<[f64; 2]> {
    let (mean, error) = (mean(values)?, standard_error(values)?);
    // The widest case is that of one degree of freedom, with 12.7.
    let (mut low, mut high) = (0.0_f64, 13.0_f64);
    for _ in 0..60 {
        let middle = low.midpoint(high);
        if two_tails(middle, values.len() - 1) > SIGNIFICANT {
            low = middle;
        } else {
            high = middle;
        }
    }
    Some([mean - low * error, mean + low * error])
}

/// The chance of a mean of `differences` at least this far from zero, by the paired t-test. That is
/// undefined if they are all equal, and then it is the chance that so many have the same sign.
pub fn paired_p_value(differences: &[f64]) -> f64 {
    match (mean(differences), standard_error(differences)) {
        (Some(mean), Some(error)) => two_tails(mean / error, differences.len() - 1),
        (Some(mean), None) if mean != 0.0 => 0.5_f64.powf(differences.len() as f64 - 1.0),
        _ => 1.0,
    }
}

/// The chance of a t at least this far from zero. It is the regularised incomplete beta function of
/// `freedom / (freedom + t²)`, with the parameters `freedom / 2` and `1 / 2`.
fn two_tails(t: f64, freedom: usize) -> f64 {
    let (a, b) = (freedom as f64 / 2.0, 0.5);
    let total = freedom as f64 + t * t;
    let (x, rest) = (freedom as f64 / total, t * t / total);
    let front = (a * x.ln() + b * rest.ln()).exp() / beta_with_a_half(freedom);
    // The fraction converges quickly only on one side of the distribution's mean.
    if x < (a + 1.0) / (a + b + 2.0) {
        front * continued_fraction(a, b, x) / a
    } else {
        1.0 - front * continued_fraction(b, a, rest) / b
    }
}

/// The beta function of `halves / 2` and `1 / 2`, by B(a + 1, b) = B(a, b) · a / (a + b).
fn beta_with_a_half(halves: usize) -> f64 {
    let (first, start) = if halves.is_multiple_of(2) { (2, 2.0) } else { (1, PI) };
    (first..halves).step_by(2).fold(start, |beta, k| beta * k as f64 / (k + 1) as f64)
}

/// The continued fraction of the incomplete beta function, by Lentz's method.
fn continued_fraction(a: f64, b: f64, x: f64) -> f64 {
    const MAX_TERMS: usize = 10_000;
    let not_zero = |value: f64| if value == 0.0 { f64::MIN_POSITIVE } else { value };
    let (mut value, mut upper, mut lower) = (1.0, 1.0, 0.0);
    for term in 1..MAX_TERMS {
        let m = (term / 2) as f64;
        let numerator = if term.is_multiple_of(2) {
            m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m))
        } else {
            -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0))
        };
        lower = 1.0 / not_zero(1.0 + numerator * lower);
        upper = not_zero(1.0 + numerator / upper);
        value *= upper * lower;
        if (upper * lower - 1.0).abs() < 1e-15 {
            break;
        }
    }
    1.0 / value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_equal_drops_prove_little_and_ten_prove_much() {
        assert_eq!(paired_p_value(&[-1.0; 2]), 0.5);
        assert_eq!(paired_p_value(&[0.3 - 0.2, 0.8 - 0.7]), 0.5);
        assert_eq!(paired_p_value(&[-0.1; 10]), 1.0 / 512.0);
    }

    #[test]
    fn no_change_is_no_evidence() {
        for differences in [&[][..], &[0.0; 9], &[1.0], &[1.0, -1.0]] {
            assert_eq!(paired_p_value(differences), 1.0);
        }
    }

    #[test]
    fn scores_that_never_vary_have_no_interval() {
        assert_eq!((mean_interval(&[0.1; 7]), mean_interval(&[3.0])), (None, None));
    }
}
