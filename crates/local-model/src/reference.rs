//! The Rust half of `scripts/compare_with_transformers.py`.

use std::{env, fmt::Write, fs, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    chat::{ChatTemplate, TemplateSource},
    engine::Engine,
    network::KvCache,
    source,
};

#[derive(Deserialize)]
struct Reference {
    messages: Value,
    tools: Value,
    bos_token: String,
    eos_token: String,
    /// Each with the prompt that it should give.
    templates: Vec<(String, String)>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    path: PathBuf,
    prompt: String,
    tokens: Vec<u32>,
    /// After each of the last few tokens.
    logits: Vec<Vec<f32>>,
    tolerance: f32,
}

#[test]
#[ignore = "scripts/compare_with_transformers.py writes its input and runs it"]
fn prompts_tokens_and_logits_match_transformers() {
    let folder = PathBuf::from(env::var_os("LLM_DO_REFERENCE_DIR").unwrap());
    let Reference { messages, tools, bos_token, eos_token, templates, cases } =
        serde_json::from_slice(&fs::read(folder.join("reference.json")).unwrap()).unwrap();
    let render = |template: &ChatTemplate| template.fill(&messages, &tools, false).unwrap();

    for (jinja, prompt) in templates {
        let (bos_token, eos_token) = (bos_token.clone(), eos_token.clone());
        let template = ChatTemplate::new(TemplateSource { jinja, bos_token, eos_token }).unwrap();
        assert_eq!(render(&template), prompt);
    }

    let mut report = String::new();
    for Case { name, path, prompt, tokens, logits, tolerance } in cases {
        let engine = Engine::load(&source::on_disk(&path, None).unwrap()).unwrap();
        assert_eq!(render(&engine.template), prompt, "{name}");
        assert_eq!(engine.vocabulary.encode(&prompt).unwrap(), tokens, "{name}");

        let mut cache = KvCache::new(engine.network.config());
        let (mut worst, mut largest) = (0.0_f32, 0.0_f32);
        for (end, expected) in (tokens.len() - logits.len() + 1..).zip(&logits) {
            let unread = &tokens[cache.tokens().len()..end];
            let ours = engine.network.logits_after(unread, &mut cache);
            assert_eq!(ours.len(), expected.len(), "{name}");
            for (ours, expected) in ours.iter().zip(expected) {
                assert!((ours - expected).abs() <= tolerance, "{name}: {ours} for {expected}");
                (worst, largest) =
                    (worst.max((ours - expected).abs()), largest.max(expected.abs()));
            }
        }
        let count = tokens.len();
        writeln!(report, "{name}: {worst:.1e} (logits up to {largest:.0}, {count} tokens)")
            .unwrap();
    }
    fs::write(folder.join("differences.txt"), report).unwrap();
}
