use std::cell::Cell;

use super::*;
use crate::{engine::Engine, source::on_disk, tiny::Tiny};

fn network(architecture: &'static str) -> (tempfile::TempDir, Network) {
    let folder = tempfile::tempdir().unwrap();
    Tiny::new(architecture).save_safetensors(folder.path(), candle_core::DType::BF16, 1);
    let network = Engine::load(&on_disk(folder.path(), None).unwrap()).unwrap().network;
    (folder, network)
}

fn tokens() -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(3);
    (0..2 * BATCH + 21).map(|_| random.u32(..256)).collect()
}

fn logits(network: &Network, tokens_at_once: usize) -> Vec<f32> {
    let (mut cache, tokens) = (KvCache::new(network.config()), tokens());
    let read = |last, tokens| network.read(tokens, &mut cache, &|| false).unwrap_or(last);
    tokens.chunks(tokens_at_once).fold(Vec::new(), read)
}

#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32]) {
    assert!(ours.len() == theirs.len() && ours.iter().any(|logit| logit.abs() > 1.0));
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-3));
}

#[test]
fn logits_depend_neither_on_batching_nor_on_the_instruction_set() {
    for architecture in ["llama", "qwen3"] {
        let (_folder, mut network) = network(architecture);
        let expected = logits(&network, usize::MAX);
        for isa in [Isa::detect(), Isa::Baseline] {
            network.isa = isa;
            for tokens_at_once in [1, 7, BATCH + 1] {
                assert_close(&logits(&network, tokens_at_once), &expected);
            }
        }
    }
}

#[test]
fn a_prompt_cancelled_between_layers_goes_on_from_its_last_whole_batch() {
    let (_folder, network) = network("llama");
    let (mut cache, tokens) = (KvCache::new(network.config()), tokens());
    let layers_begun = Cell::new(0);
    let cancelled = || layers_begun.replace(layers_begun.get() + 1) > network.config.layers;
    assert!(network.read(&tokens, &mut cache, &cancelled).is_err());
    assert_eq!(cache.tokens(), &tokens[..BATCH]);
    let resumed = network.read(&tokens[BATCH..], &mut cache, &|| false).unwrap();
    assert_close(&resumed, &logits(&network, usize::MAX));
}
