//! Rotary position embeddings.

use std::{array, f32::consts::TAU};

use super::{Config, RopeScaling};
use crate::compute::Activations;

pub(super) struct Rope {
    /// Radians a position, for each pair of a head's features.
    frequencies: Vec<f32>,
    pairs_neighbours: bool,
}

impl Rope {
    pub(super) fn new(config: &Config) -> Self {
        let frequencies = (0..config.head_size / 2).map(|pair| {
            let plain = config.rope_base.powf((2 * pair) as f32 / config.head_size as f32).recip();
            match config.rope_scaling {
                RopeScaling::Linear(factor) => plain / factor,
                RopeScaling::Each(ref factors) => plain / factors.get(pair).unwrap_or(&1.0),
                RopeScaling::Llama3 { factor, low, high, original_window } => {
                    let turns_in_window = original_window * plain / TAU;
                    let kept = ((turns_in_window - low) / (high - low)).clamp(0.0, 1.0);
                    (1.0 - kept) * plain / factor + kept * plain
                }
            }
        });
        Self { frequencies: frequencies.collect(), pairs_neighbours: config.rope_pairs_neighbours }
    }

    /// The rotations of tokens at these positions.
    pub(super) fn at<const N: usize>(&self, positions: &[usize]) -> Rotations<N> {
        let mut angles = Vec::new();
        for panel in positions.chunks(N) {
            let position = |lane| panel.get(lane).map_or(0.0, |&position| position as f32);
            for frequency in &self.frequencies {
                let radians: [f32; N] = array::from_fn(|lane| position(lane) * frequency);
                angles.push((radians.map(f32::sin), radians.map(f32::cos)));
            }
        }
        Rotations { angles, pairs: self.frequencies.len(), pairs_neighbours: self.pairs_neighbours }
    }
}

pub(super) struct Rotations<const N: usize> {
    /// Sines and cosines, by panel and then by pair.
    angles: Vec<([f32; N], [f32; N])>,
    pairs: usize,
    pairs_neighbours: bool,
}

impl<const N: usize> Rotations<N> {
    pub(super) fn apply(&self, heads: &mut Activations<N>) {
        let (step, distance) = if self.pairs_neighbours { (2, 1) } else { (1, self.pairs) };
        let panels = heads.lines.chunks_exact_mut(heads.features);
        for (panel, angles) in panels.zip(self.angles.chunks_exact(self.pairs)) {
            for head in panel.chunks_exact_mut(2 * self.pairs) {
                for (pair, (sin, cos)) in angles.iter().enumerate() {
                    let (first, second) = (pair * step, pair * step + distance);
                    let (x, y) = (head[first], head[second]);
                    head[first] = array::from_fn(|lane| x[lane] * cos[lane] - y[lane] * sin[lane]);
                    head[second] = array::from_fn(|lane| y[lane] * cos[lane] + x[lane] * sin[lane]);
                }
            }
        }
    }
}
