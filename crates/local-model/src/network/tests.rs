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

impl Network {
    /// Reads `tokens` in one pass, and gives all the logits.
    pub(crate) fn logits_after(&self, tokens: &[u32], cache: &mut KvCache) -> Vec<f32> {
        let features = self.read(&mut [Reading { tokens, cache }], &|| false).unwrap().remove(0);
        self.logits(&[(features, None)]).remove(0)
    }
}

fn logits(network: &Network, tokens: &[u32], tokens_at_once: usize) -> Vec<f32> {
    let mut cache = KvCache::new(network.config());
    let read = |_, tokens| network.logits_after(tokens, &mut cache);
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
        let expected = logits(&network, &tokens(), usize::MAX);
        for isa in [Isa::detect(), Isa::Baseline] {
            network.isa = isa;
            for tokens_at_once in [1, 3, 7, BATCH + 1] {
                assert_close(&logits(&network, &tokens(), tokens_at_once), &expected);
            }
        }
    }
}

#[test]
fn a_pass_cancelled_between_layers_leaves_the_cache_as_it_was() {
    let (_folder, network) = network("llama");
    let (mut cache, tokens) = (KvCache::new(network.config()), tokens());
    network.logits_after(&tokens[..BATCH], &mut cache);
    let has_begun = Cell::new(false);
    let reading = Reading { tokens: &[7; 20], cache: &mut cache };
    assert!(network.read(&mut [reading], &|| has_begun.replace(true)).is_err());
    assert_eq!(cache.tokens(), &tokens[..BATCH]);
    let resumed = network.logits_after(&tokens[BATCH..], &mut cache);
    assert_close(&resumed, &logits(&network, &tokens, usize::MAX));
}

#[test]
fn conversations_in_one_pass_get_the_logits_that_they_get_alone() {
    let (_folder, network) = network("qwen3");
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let most_unread = [1, 2, 2 * PANEL][random.usize(..3)];
        let mut conversations = Vec::new();
        for _ in 0..random.usize(2..9) {
            let mut all = tokens()[..[0, 40, 40, 70][random.usize(..4)]].to_vec();
            all.extend((0..random.usize(1..30)).map(|_| random.u32(..256)));
            let read = all.len().saturating_sub(random.usize(1..=most_unread));
            let mut cache = KvCache::new(network.config());
            if read > 0 {
                network.logits_after(&all[..read], &mut cache);
            }
            conversations.push((all, cache));
        }
        let mut readings: Vec<_> = conversations
            .iter_mut()
            .map(|(all, cache)| Reading { tokens: &all[cache.tokens().len()..], cache })
            .collect();
        let features = network.read(&mut readings, &|| false).unwrap();
        let wanted: Vec<_> = features.into_iter().map(|features| (features, None)).collect();
        for (together, (all, _)) in network.logits(&wanted).iter().zip(&conversations) {
            assert_close(together, &logits(&network, all, usize::MAX));
        }
    }
}

#[test]
fn the_logits_of_chosen_tokens_are_those_among_all() {
    let (_folder, network) = network("granite");
    let (tokens, many) = (&tokens()[..9], Vec::from_iter((0..250).rev()));
    let features = || {
        let cache = &mut KvCache::new(network.config());
        network.read(&mut [Reading { tokens, cache }], &|| false).unwrap().remove(0)
    };
    let wanted = [Some(&many[..]), Some(&many[..20]), None].map(|tokens| (features(), tokens));
    let [of_many, of_few, of_all] = &network.logits(&wanted)[..] else { panic!() };
    let expected: Vec<_> = many.iter().map(|&token| of_all[token as usize]).collect();
    assert_close(of_many, &expected);
    assert_close(of_few, &expected[..20]);
}
