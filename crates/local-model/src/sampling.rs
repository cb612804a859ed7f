//! Picks the next token from a network's logits.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sampling {
    /// 0 always takes the likeliest token.
    pub(crate) temperature: f32,
    /// Only this many of the likeliest tokens are drawn from; 0 is all.
    pub(crate) top_k: usize,
    /// Of those, only the likeliest that together have this share.
    pub(crate) top_p: f32,
}

impl Sampling {
    /// The cut-offs serve an agent that sets a temperature: small models have a long tail of junk.
    pub(crate) const GREEDY: Self = Self { temperature: 0.0, top_k: 50, top_p: 0.95 };
    /// Qwen3's makers warn that greedy decoding makes it loop, and give these.
    pub(crate) const QWEN3_THINKING: Self = Self { temperature: 0.6, top_k: 20, top_p: 0.95 };
    pub(crate) const QWEN3_DIRECT: Self = Self { temperature: 0.7, top_k: 20, top_p: 0.8 };

    /// `None` when the logits are not numbers.
    pub(crate) fn pick(self, logits: &[f32], random: &mut fastrand::Rng) -> Option<u32> {
        if logits.iter().any(|logit| !logit.is_finite()) {
            return None;
        }
        let likeliest_first = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1);
        let candidates = (0..).zip(logits.iter().copied());
        if self.temperature <= 0.0 {
            return candidates.min_by(likeliest_first).map(|(token, _)| token);
        }
        let mut candidates: Vec<_> = candidates.collect();
        if (1..candidates.len()).contains(&self.top_k) {
            candidates.select_nth_unstable_by(self.top_k, likeliest_first);
            candidates.truncate(self.top_k);
        }
        candidates.sort_unstable_by(likeliest_first);

        let best = candidates.first()?.1;
        let running_totals = candidates.iter().scan(0.0, |total, (_, logit)| {
            *total += ((logit - best) / self.temperature).exp();
            Some(*total)
        });
        let totals: Vec<f32> = running_totals.collect();
        let reaching = |goal| totals.partition_point(|&total| total < goal).min(totals.len() - 1);
        let nucleus = totals[reaching(self.top_p * totals.last()?)];
        Some(candidates[reaching(random.f32() * nucleus)].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(temperature: f32, top_k: usize, top_p: f32) -> [u32; 4] {
        let logits = [0.1, 0.4, 0.2, 0.3].map(f32::ln);
        let (mut counts, mut random) = ([0_u32; 4], fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let token = Sampling { temperature, top_k, top_p }.pick(&logits, &mut random);
            counts[token.unwrap() as usize] += 1;
        }
        counts.map(|count| (count + 500) / 1000)
    }

    #[test]
    fn tokens_are_drawn_in_proportion_from_those_that_the_cut_offs_leave() {
        assert_eq!(shares(1.0, 0, 1.0), [1, 4, 2, 3]);
        assert_eq!(shares(0.5, 0, 1.0), [0, 5, 1, 3]);
        assert_eq!(shares(1.0, 2, 1.0), [0, 6, 0, 4]);
        assert_eq!(shares(1.0, 0, 0.6), [0, 6, 0, 4]);
        assert_eq!(shares(0.0, 0, 1.0), [0, 10, 0, 0]);
    }

    #[test]
    fn broken_logits_give_no_token() {
        assert_eq!(Sampling::GREEDY.pick(&[1.0, f32::NAN], &mut fastrand::Rng::new()), None);
    }
}
