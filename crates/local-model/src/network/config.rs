//! The shape of a network, whichever kind of file gave it.

use crate::{compute::LANES, error::LoadError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Architecture {
    Llama,
    /// Llama with an RMS norm on each head's query and key.
    Qwen3,
    /// Llama with [`Multipliers`].
    Granite,
}

impl Architecture {
    pub(crate) fn named(name: &str) -> Result<Self, LoadError> {
        match name {
            "llama" => Ok(Self::Llama),
            "qwen3" => Ok(Self::Qwen3),
            // Granite 4.0 names the hybrid class even where it has no experts and no Mamba layers.
            "granite" | "granitemoehybrid" => Ok(Self::Granite),
            _ => Err(LoadError::unsupported(format_args!("the architecture `{name}`"))),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) architecture: Architecture,
    pub(crate) vocabulary: usize,
    pub(crate) hidden: usize,
    pub(crate) feed_forward: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) context_window: usize,
    pub(crate) norm_epsilon: f32,
    /// The embeddings also serve as the output layer.
    pub(crate) tied_embeddings: bool,
    pub(crate) rope_base: f32,
    pub(crate) rope_scaling: RopeScaling,
    /// A rotation pairs neighbouring features, rather than the two halves of a head. llama.cpp
    /// reorders the rows of Llama's query and key weights to make it so.
    pub(crate) rope_pairs_neighbours: bool,
    pub(crate) multipliers: Multipliers,
}

/// The four constants that Granite scales its activations by. `None` leaves one as Llama has it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Multipliers {
    pub(crate) embedding: Option<f32>,
    /// In place of one over the square root of a head's size.
    pub(crate) attention: Option<f32>,
    /// For what each attention and feed-forward block adds.
    pub(crate) residual: Option<f32>,
    /// The logits are divided by this one.
    pub(crate) logits: Option<f32>,
}

/// How rotations are slowed to stretch the context window.
#[derive(Clone, Debug)]
pub(crate) enum RopeScaling {
    /// All by one factor.
    Linear(f32),
    /// The slow ones by `factor`, the fast ones not at all, and those between by degrees.
    Llama3 { factor: f32, low: f32, high: f32, original_window: f32 },
    /// Each by its own factor.
    Each(Vec<f32>),
}

impl Config {
    /// What each token adds to a KV cache.
    pub(crate) fn cache_bytes_per_token(&self) -> usize {
        self.layers * self.kv_heads * self.head_size * 2 * size_of::<f32>()
    }

    /// Refuses the numbers that comparing them with the tensors' shapes would not catch.
    pub(super) fn check(&self) -> Result<(), LoadError> {
        let Self { hidden, feed_forward, layers, heads, kv_heads, head_size, .. } = *self;
        let sizes = [hidden, feed_forward, layers, heads, kv_heads, head_size];
        if sizes.iter().any(|size| !(1..1 << 24).contains(size))
            || !heads.is_multiple_of(kv_heads)
            || self.context_window == 0
        {
            return Err(LoadError::damaged("its configuration", "the sizes are impossible"));
        }
        let Multipliers { embedding, attention, residual, logits } = self.multipliers;
        let mut multipliers = [embedding, attention, residual, logits].into_iter().flatten();
        if !multipliers.all(|factor| factor.is_normal() && factor > 0.0) {
            return Err(LoadError::damaged("its configuration", "a multiplier is not above 0"));
        }
        if [hidden, feed_forward, head_size].iter().any(|size| !size.is_multiple_of(LANES)) {
            let feature = format!("a layer or head whose size is not a multiple of {LANES}");
            return Err(LoadError::unsupported(feature));
        }
        Ok(())
    }
}
