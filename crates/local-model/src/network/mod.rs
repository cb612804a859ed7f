//! The transformer: tokens in, the next token's logits out.

mod attention;
mod config;
mod kv_cache;
mod rope;
#[cfg(test)]
mod tests;

pub(crate) use config::{Architecture, Config, Multipliers, RopeScaling};
use kv_cache::HeadCache;
pub(crate) use kv_cache::KvCache;
use rayon::prelude::*;
use rope::{Rope, Rotations};

use crate::{
    checkpoint::{Tensor, Tensors},
    compute::{Activations, Isa, Matrix, PANEL, kernels},
    error::LoadError,
};

/// How many tokens of a prompt share one pass over the weights.
const BATCH: usize = 32 * PANEL;

/// The work was cancelled.
#[derive(Debug)]
pub(crate) struct Cancelled;

pub(crate) struct Network {
    config: Config,
    isa: Isa,
    rope: Rope,
    embeddings: Matrix,
    layers: Vec<Layer>,
    output_norm: Vec<f32>,
    output: Matrix,
}

struct Layer {
    attention_norm: Vec<f32>,
    query: Matrix,
    key: Matrix,
    value: Matrix,
    query_and_key_norms: Option<(Vec<f32>, Vec<f32>)>,
    attention_output: Matrix,
    feed_forward_norm: Vec<f32>,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

impl Network {
    pub(crate) fn new(config: Config, tensors: &Tensors) -> Result<Self, LoadError> {
        config.check()?;
        let shape = [config.vocabulary, config.hidden];
        let embeddings = tensors.matrix(Tensor::EMBEDDINGS, shape)?;
        let output = if config.tied_embeddings {
            embeddings.clone()
        } else {
            tensors.matrix(Tensor::OUTPUT, shape)?
        };
        let layers = (0..config.layers).map(|index| Layer::new(&config, tensors, index));
        Ok(Self {
            layers: layers.collect::<Result<_, _>>()?,
            output_norm: tensors.vector(Tensor::OUTPUT_NORM, config.hidden)?,
            isa: Isa::detect(),
            rope: Rope::new(&config),
            embeddings,
            output,
            config,
        })
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// Reads `tokens` after those in `cache`, and gives the logits of the token that follows.
    ///
    /// `cancelled` is asked before each layer. The cache then keeps the batches that were finished.
    pub(crate) fn read(
        &self,
        tokens: &[u32],
        cache: &mut KvCache,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<f32>, Cancelled> {
        let mut last = Activations::<1>::zeros(1, self.config.hidden);
        for batch in tokens.chunks(BATCH) {
            let features = match batch {
                [_] => self.read_batch::<1>(batch, cache, cancelled),
                _ => self.read_batch::<PANEL>(batch, cache, cancelled),
            };
            last.set_token(0, features?);
        }
        let last = last.normalised(&self.output_norm, self.config.norm_epsilon);
        let logits = self.output.apply(self.isa, &last);
        Ok(logits.scaled(self.config.multipliers.logits.map(f32::recip)).lines.into_flattened())
    }

    /// Gives the features of the last token.
    fn read_batch<const N: usize>(
        &self,
        tokens: &[u32],
        cache: &mut KvCache,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<f32>, Cancelled> {
        let start = cache.tokens.len();
        let rotations = self.rope.at(start, tokens.len());
        let mut state = Activations::<N>::zeros(tokens.len(), self.config.hidden);
        for (index, &token) in tokens.iter().enumerate() {
            state.set_token(index, self.embeddings.row(self.isa, token as usize));
        }
        let Multipliers { embedding, residual, .. } = self.config.multipliers;
        let mut state = state.scaled(embedding);
        for (layer, heads) in self.layers.iter().zip(cache.heads.chunks_mut(self.config.kv_heads)) {
            if cancelled() {
                cache.truncate(start);
                return Err(Cancelled);
            }
            state.add(&self.attention(layer, &state, &rotations, heads).scaled(residual));
            state.add(&self.feed_forward(layer, &state).scaled(residual));
        }
        cache.tokens.extend(tokens);
        Ok(state.token(tokens.len() - 1, 0).collect())
    }

    fn attention<const N: usize>(
        &self,
        layer: &Layer,
        state: &Activations<N>,
        rotations: &Rotations<N>,
        heads: &mut [HeadCache],
    ) -> Activations<N> {
        let (isa, epsilon) = (self.isa, self.config.norm_epsilon);
        let input = state.clone().normalised(&layer.attention_norm, epsilon);
        let (mut queries, (mut keys, values)) = rayon::join(
            || layer.query.apply(isa, &input),
            || rayon::join(|| layer.key.apply(isa, &input), || layer.value.apply(isa, &input)),
        );
        if let Some((query_norm, key_norm)) = &layer.query_and_key_norms {
            queries = queries.normalised(query_norm, epsilon);
            keys = keys.normalised(key_norm, epsilon);
        }
        rotations.apply(&mut queries);
        rotations.apply(&mut keys);
        let usual_scale = || (self.config.head_size as f32).sqrt().recip();
        let scale = self.config.multipliers.attention.unwrap_or_else(usual_scale);
        let attended = attention::attend(isa, [queries, keys, values], scale, heads);
        layer.attention_output.apply(isa, &attended)
    }

    fn feed_forward<const N: usize>(
        &self,
        layer: &Layer,
        state: &Activations<N>,
    ) -> Activations<N> {
        let isa = self.isa;
        let input = state.clone().normalised(&layer.feed_forward_norm, self.config.norm_epsilon);
        let (mut gate, up) =
            rayon::join(|| layer.gate.apply(isa, &input), || layer.up.apply(isa, &input));
        let panel = up.features * N;
        let panels = gate.values_mut().par_chunks_mut(panel).zip(up.values().par_chunks(panel));
        panels.for_each(|(gate, up)| kernels::swiglu(isa, gate, up));
        layer.down.apply(isa, &gate)
    }
}

impl Layer {
    fn new(config: &Config, tensors: &Tensors, index: usize) -> Result<Self, LoadError> {
        let Config { hidden, feed_forward, head_size, .. } = *config;
        let (queries, keys) = (config.heads * head_size, config.kv_heads * head_size);
        let matrix = |tensor: Tensor, shape| tensors.matrix(tensor.of_layer(index), shape);
        let vector = |tensor: Tensor, length| tensors.vector(tensor.of_layer(index), length);
        Ok(Self {
            attention_norm: vector(Tensor::ATTENTION_NORM, hidden)?,
            query: matrix(Tensor::QUERY, [queries, hidden])?,
            key: matrix(Tensor::KEY, [keys, hidden])?,
            value: matrix(Tensor::VALUE, [keys, hidden])?,
            query_and_key_norms: match config.architecture {
                Architecture::Llama | Architecture::Granite => None,
                Architecture::Qwen3 => Some((
                    vector(Tensor::QUERY_NORM, head_size)?,
                    vector(Tensor::KEY_NORM, head_size)?,
                )),
            },
            attention_output: matrix(Tensor::ATTENTION_OUTPUT, [hidden, queries])?,
            feed_forward_norm: vector(Tensor::FEED_FORWARD_NORM, hidden)?,
            gate: matrix(Tensor::GATE, [feed_forward, hidden])?,
            up: matrix(Tensor::UP, [feed_forward, hidden])?,
            down: matrix(Tensor::DOWN, [hidden, feed_forward])?,
        })
    }
}
