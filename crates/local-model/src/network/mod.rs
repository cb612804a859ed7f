//! The transformer: tokens in, the next token's logits out.

mod attention;
mod config;
mod kv_cache;
mod rope;
#[cfg(test)]
mod tests;

use attention::Layout;
pub(crate) use config::{Architecture, Config, Multipliers, RopeScaling};
pub(crate) use kv_cache::{KvCache, common_prefix};
use rayon::prelude::*;
use rope::{Rope, Rotations};

use crate::{
    checkpoint::{Tensor, Tensors},
    compute::{Activations, Isa, Matrix, PANEL, kernels},
    error::LoadError,
};

/// How many tokens share one pass over the weights.
pub(crate) const BATCH: usize = 32 * PANEL;
/// Up to this many tokens are quicker one by one than in a panel that is mostly empty.
const FEW_TOKENS: usize = 4;
/// Logits are computed one by one for at most one in this many of the vocabulary's tokens.
const SPARSE_LOGITS: usize = 8;

/// More tokens of one conversation, which follow those in its cache. There is at least one.
pub(crate) struct Reading<'a> {
    pub(crate) tokens: &'a [u32],
    pub(crate) cache: &'a mut KvCache,
}

/// What the network has made of a conversation's last token, from which the logits follow.
pub(crate) struct Features(Vec<f32>);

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

    /// Reads all of `readings` in one pass over the weights, and gives the features of each.
    ///
    /// `cancelled` is asked before each layer. The caches are then left as they were.
    pub(crate) fn read(
        &self,
        readings: &mut [Reading<'_>],
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<Features>, Cancelled> {
        if readings.iter().map(|reading| reading.tokens.len()).sum::<usize>() <= FEW_TOKENS {
            self.read_in::<1>(readings, cancelled)
        } else {
            self.read_in::<PANEL>(readings, cancelled)
        }
    }

    /// For each conversation, the logits of the tokens that it names, or else of all tokens.
    pub(crate) fn logits(&self, wanted: &[(Features, Option<&[u32]>)]) -> Vec<Vec<f32>> {
        let is_sparse = |tokens: &&[u32]| tokens.len() <= self.config.vocabulary / SPARSE_LOGITS;
        let dense = wanted.iter().filter(|(_, tokens)| tokens.filter(is_sparse).is_none());
        let mut dense = self.all_logits(dense.map(|(features, _)| features).collect()).into_iter();
        let divisor = self.config.multipliers.logits.unwrap_or(1.0);
        let logits = wanted.iter().map(|(features, tokens)| {
            let mut logits = match tokens {
                Some(tokens) if is_sparse(tokens) => {
                    self.output.apply_rows(self.isa, tokens, &features.0)
                }
                Some(tokens) => {
                    let all = dense.next().unwrap_or_default();
                    tokens.iter().map(|&token| all[token as usize]).collect()
                }
                None => dense.next().unwrap_or_default(),
            };
            for logit in &mut logits {
                *logit /= divisor;
            }
            logits
        });
        logits.collect()
    }

    fn all_logits(&self, features: Vec<&Features>) -> Vec<Vec<f32>> {
        match features.len() {
            0 => Vec::new(),
            1..=FEW_TOKENS => self.all_logits_in::<1>(&features),
            _ => self.all_logits_in::<PANEL>(&features),
        }
    }

    fn all_logits_in<const N: usize>(&self, features: &[&Features]) -> Vec<Vec<f32>> {
        let mut input = Activations::<N>::zeros(features.len(), self.config.hidden);
        for (index, features) in features.iter().enumerate() {
            input.set_token(index, features.0.iter().copied());
        }
        let logits = self.output.apply(self.isa, &input);
        (0..features.len()).map(|index| logits.token(index, 0).collect()).collect()
    }

    fn read_in<const N: usize>(
        &self,
        readings: &mut [Reading<'_>],
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<Features>, Cancelled> {
        let layout = Layout::<N>::of(readings);
        let positions = layout.positions();
        let rotations = self.rope.at(&positions);
        let mut state = Activations::<N>::zeros(positions.len(), self.config.hidden);
        for (index, &token) in readings.iter().flat_map(|reading| reading.tokens).enumerate() {
            state.set_token(index, self.embeddings.row(self.isa, token as usize));
        }
        let Multipliers { embedding, residual, .. } = self.config.multipliers;
        let mut state = state.scaled(embedding);
        for (index, layer) in self.layers.iter().enumerate() {
            if cancelled() {
                for Reading { cache, .. } in readings {
                    cache.truncate(cache.tokens.len());
                }
                return Err(Cancelled);
            }
            let heads = index * self.config.kv_heads..(index + 1) * self.config.kv_heads;
            let caches = readings.iter_mut().map(|reading| &mut reading.cache.heads[heads.clone()]);
            let attended = layout.attend(
                self.isa,
                self.queries_keys_and_values(layer, &state, &rotations),
                self.attention_scale(),
                &mut caches.collect::<Vec<_>>(),
            );
            state.add(&layer.attention_output.apply(self.isa, &attended).scaled(residual));
            state.add(&self.feed_forward(layer, &state).scaled(residual));
        }
        let state = state.normalised(&self.output_norm, self.config.norm_epsilon);
        let mut read = 0;
        let features = readings.iter_mut().map(|Reading { tokens, cache }| {
            cache.tokens.extend(*tokens);
            read += tokens.len();
            Features(state.token(read - 1, 0).collect())
        });
        Ok(features.collect())
    }

    fn attention_scale(&self) -> f32 {
        let usual = || (self.config.head_size as f32).sqrt().recip();
        self.config.multipliers.attention.unwrap_or_else(usual)
    }

    fn queries_keys_and_values<const N: usize>(
        &self,
        layer: &Layer,
        state: &Activations<N>,
        rotations: &Rotations<N>,
    ) -> [Activations<N>; 3] {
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
        [queries, keys, values]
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
