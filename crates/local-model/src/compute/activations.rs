//! The values that flow through a network.

use super::PANEL;

/// A vector of features for each of some tokens.
///
/// Tokens lie in panels of `LANES`, and within a panel feature by feature, so that one vector
/// instruction serves many tokens. `LANES` is [`PANEL`] for a prompt and 1 for a few tokens. The
/// last panel is filled up with tokens that mean nothing.
#[derive(Clone)]
pub(crate) struct Activations<const LANES: usize> {
    pub(crate) lines: Vec<[f32; LANES]>,
    pub(crate) features: usize,
    pub(crate) tokens: usize,
}

impl<const LANES: usize> Activations<LANES> {
    pub(crate) fn zeros(tokens: usize, features: usize) -> Self {
        const { assert!(LANES == 1 || LANES == PANEL) };
        Self { lines: vec![[0.0; LANES]; tokens.div_ceil(LANES) * features], features, tokens }
    }

    pub(crate) fn values(&self) -> &[f32] {
        self.lines.as_flattened()
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        self.lines.as_flattened_mut()
    }

    /// The features of one token, from the feature `first` on.
    pub(crate) fn token(&self, token: usize, first: usize) -> impl Iterator<Item = f32> {
        let panel = &self.lines[token / LANES * self.features..][first..self.features];
        panel.iter().map(move |line| line[token % LANES])
    }

    pub(crate) fn set_token(&mut self, token: usize, features: impl IntoIterator<Item = f32>) {
        let panel = &mut self.lines[token / LANES * self.features..][..self.features];
        for (line, value) in panel.iter_mut().zip(features) {
            line[token % LANES] = value;
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (value, other) in self.values_mut().iter_mut().zip(other.values()) {
            *value += other;
        }
    }

    /// Multiplies every value by `factor`, if there is one.
    #[must_use]
    pub(crate) fn scaled(mut self, factor: Option<f32>) -> Self {
        if let Some(factor) = factor {
            self.values_mut().iter_mut().for_each(|value| *value *= factor);
        }
        self
    }

    /// Applies an RMS norm to each run of `gains.len()` features: all of a token's, or one head's.
    #[must_use]
    pub(crate) fn normalised(mut self, gains: &[f32], epsilon: f32) -> Self {
        for run in self.lines.chunks_exact_mut(gains.len()) {
            let mut squares = [0.0; LANES];
            for line in run.iter() {
                for lane in 0..LANES {
                    squares[lane] += line[lane] * line[lane];
                }
            }
            let scales = squares.map(|sum| (sum / gains.len() as f32 + epsilon).sqrt().recip());
            for (line, gain) in run.iter_mut().zip(gains) {
                for lane in 0..LANES {
                    line[lane] *= scales[lane] * gain;
                }
            }
        }
        self
    }
}
