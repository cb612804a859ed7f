//! The default model with all but its weights and its words: Qwen3-0.6B's published configuration,
//! control tokens and chat template, at its full size, found in the hub's cache.

use std::{
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    path::Path,
    sync::Arc,
};

use llm_do_local_model::{Hub, LocalModel};
use llm_do_runtime::{
    Agent, FnTool, Model, Outcome,
    events::{ModelSettings, ReasoningEffort},
};
use serde_json::{Map, json};
use tokenizers::{
    AddedToken, Tokenizer,
    models::bpe::{BPE, Vocab},
    normalizers::NFC,
    pre_tokenizers::byte_level::ByteLevel,
};

use crate::{run::run, tiny::qwen3_template};

const HIDDEN: usize = 1024;
const FEED_FORWARD: usize = 3072;
const LAYERS: usize = 28;
const HEAD_SIZE: usize = 128;
const QUERIES: usize = 16 * HEAD_SIZE;
const KEYS: usize = 8 * HEAD_SIZE;
/// The embeddings go on past the last token.
const VOCABULARY: usize = 151_936;
const FIRST_CONTROL: u32 = 151_643;
/// Their numbers, and whether the tokenizer calls them special.
const CONTROLS: [(&str, u32, bool); 9] = [
    ("<|endoftext|>", 151_643, true),
    ("<|im_start|>", 151_644, true),
    ("<|im_end|>", 151_645, true),
    ("<tool_call>", 151_657, false),
    ("</tool_call>", 151_658, false),
    ("<tool_response>", 151_665, false),
    ("</tool_response>", 151_666, false),
    ("<think>", 151_667, false),
    ("</think>", 151_668, false),
];

/// The weights know that the second token follows the first, this surely. `Ċ` is a line feed.
const LINKS: [(&str, &str, f32); 9] = [
    ("Ċ", "<think>", 1.0),
    ("<think>", "H", 1.0),
    ("H", "?", 1.0),
    ("?", "</think>", 1.0),
    ("</think>", "ĊĊ", 1.0),
    ("ĊĊ", "<tool_call>", 1.0 / 256.0),
    ("<tool_call>", "{", 1.0),
    ("}", "</tool_call>", 1.0),
    ("</tool_call>", "<|im_end|>", 1.0),
];

fn tokenizer() -> Tokenizer {
    let mut words: Vec<_> = ByteLevel::alphabet().into_iter().map(String::from).collect();
    words.sort();
    words.push("ĊĊ".into());
    words.extend((words.len() as u32..FIRST_CONTROL).map(|id| format!("word{id}")));
    let vocabulary: Vocab = words.into_iter().zip(0..).collect();
    let model = BPE::builder().vocab_and_merges(vocabulary, vec![("Ċ".into(), "Ċ".into())]);
    let mut tokenizer = Tokenizer::new(model.build().unwrap());
    let bytes = ByteLevel::new(false, false, false);
    tokenizer.with_normalizer(Some(NFC)).unwrap();
    tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
    let added = (FIRST_CONTROL..=151_668).map(|id| match CONTROLS.iter().find(|c| c.1 == id) {
        Some(&(text, _, is_special)) => AddedToken::from(text, is_special),
        None => AddedToken::from(format!("<|other{id}|>"), true),
    });
    tokenizer.add_tokens(added).unwrap();
    tokenizer
}

/// A file of BF16 weights that are 0 unless they are set, and so take next to no room on disk.
struct Weights {
    file: File,
    header: Map<String, serde_json::Value>,
    start: usize,
}

impl Weights {
    fn create(path: &Path) -> Self {
        let mut shapes = vec![
            ("model.embed_tokens".to_owned(), vec![VOCABULARY, HIDDEN]),
            ("model.norm".to_owned(), vec![HIDDEN]),
        ];
        for layer in 0..LAYERS {
            let tensors = [
                ("input_layernorm", vec![HIDDEN]),
                ("self_attn.q_proj", vec![QUERIES, HIDDEN]),
                ("self_attn.k_proj", vec![KEYS, HIDDEN]),
                ("self_attn.v_proj", vec![KEYS, HIDDEN]),
                ("self_attn.o_proj", vec![HIDDEN, QUERIES]),
                ("self_attn.q_norm", vec![HEAD_SIZE]),
                ("self_attn.k_norm", vec![HEAD_SIZE]),
                ("post_attention_layernorm", vec![HIDDEN]),
                ("mlp.gate_proj", vec![FEED_FORWARD, HIDDEN]),
                ("mlp.up_proj", vec![FEED_FORWARD, HIDDEN]),
                ("mlp.down_proj", vec![HIDDEN, FEED_FORWARD]),
            ];
            shapes.extend(
                tensors.map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape)),
            );
        }
        let (mut header, mut end) = (Map::new(), 0);
        for (name, shape) in &shapes {
            let offsets = [end, end + 2 * shape.iter().product::<usize>()];
            let entry = json!({"dtype": "BF16", "shape": shape, "data_offsets": offsets});
            header.insert(format!("{name}.weight"), entry);
            end = offsets[1];
        }
        let text = serde_json::to_string(&header).unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(&[&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()).unwrap();
        let start = 8 + text.len();
        file.set_len((start + end) as u64).unwrap();
        let mut weights = Self { file, header, start };
        for (name, shape) in shapes.iter().filter(|(_, shape)| shape.len() == 1) {
            weights.set(name, [0, 0], &vec![1.0; shape[0]]);
        }
        weights
    }

    fn set(&mut self, name: &str, [row, column]: [usize; 2], values: &[f32]) {
        let entry = &self.header[&format!("{name}.weight")];
        let index = row * entry["shape"][1].as_u64().unwrap_or(0) as usize + column;
        let offset = entry["data_offsets"][0].as_u64().unwrap() + (self.start + 2 * index) as u64;
        let bytes = values.iter().flat_map(|&value| half::bf16::from_f32(value).to_le_bytes());
        self.file.seek(SeekFrom::Start(offset)).unwrap();
        self.file.write_all(&bytes.collect::<Vec<_>>()).unwrap();
    }
}

/// Each token that matters has a feature of its own, and the first layer looks up its link.
fn save_weights(path: &Path, tokenizer: &Tokenizer) {
    let feature_of_id = |id: u32| id.checked_sub(FIRST_CONTROL).map_or(id, |n| 300 + n) as usize;
    let feature = |token| feature_of_id(tokenizer.token_to_id(token).unwrap());
    let mut weights = Weights::create(path);
    for id in (0..=256).chain(CONTROLS.map(|(_, id, _)| id)) {
        weights.set("model.embed_tokens", [id as usize, feature_of_id(id)], &[1.0]);
    }
    for (unit, (before, after, strength)) in LINKS.into_iter().enumerate() {
        weights.set("model.layers.0.mlp.gate_proj", [unit, feature(before)], &[1.0]);
        weights.set("model.layers.0.mlp.up_proj", [unit, feature(before)], &[1.0]);
        weights.set("model.layers.0.mlp.down_proj", [feature(after), unit], &[strength]);
    }
    // The second layer's attention sees a tool's result, which outweighs the weak link to a call.
    weights.set("model.layers.1.self_attn.v_proj", [0, feature("<tool_response>")], &[1.0]);
    weights.set("model.layers.1.self_attn.o_proj", [feature("{"), 0], &[1024.0]);
}

fn save_in_cache(cache: &Path) {
    let repository = cache.join("models--Qwen--Qwen3-0.6B");
    let folder = repository.join("snapshots/0");
    fs::create_dir_all(&folder).unwrap();
    fs::create_dir(repository.join("refs")).unwrap();
    fs::write(repository.join("refs/main"), "0").unwrap();
    let config = json!({
        "model_type": "qwen3", "vocab_size": VOCABULARY, "tie_word_embeddings": true,
        "hidden_size": HIDDEN, "intermediate_size": FEED_FORWARD, "hidden_act": "silu",
        "num_hidden_layers": LAYERS, "rms_norm_eps": 1e-6, "attention_bias": false,
        "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": HEAD_SIZE,
        "max_position_embeddings": 40960, "rope_theta": 1_000_000, "rope_scaling": null,
        "use_sliding_window": false, "sliding_window": null, "max_window_layers": LAYERS,
        "bos_token_id": 151_643, "eos_token_id": 151_645,
    });
    let generation = json!({
        "do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95,
        "eos_token_id": [151_645, 151_643],
    });
    let chat =
        json!({"bos_token": null, "eos_token": "<|im_end|>", "chat_template": qwen3_template()});
    for (name, json) in
        [("config", config), ("generation_config", generation), ("tokenizer_config", chat)]
    {
        fs::write(folder.join(format!("{name}.json")), json.to_string()).unwrap();
    }
    let tokenizer = tokenizer();
    tokenizer.save(folder.join("tokenizer.json"), false).unwrap();
    save_weights(&folder.join("model.safetensors"), &tokenizer);
}

#[tokio::test]
async fn the_default_model_thinks_calls_a_tool_and_keeps_to_its_schema() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Args {
        on: bool,
    }
    let cache = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    save_in_cache(cache.path());
    let hub = Hub::new("http://127.0.0.1:1", cache.path()).offline();
    let model = Arc::new(LocalModel::new(None, cache.path()).with_hub(hub));
    let schema = json!({"const": {"done": "é"}});
    let agent = Agent::new("main", model.clone()).with_output_schema(schema);
    let answer = Outcome::Completed(r#"{"done":"é"}"#.into());

    let switch = FnTool::new("switch", "Switches.", async |args: Args| Ok(args.on));
    let thinking = run(agent.clone().with_tool(Arc::new(switch)), "Go").await;
    assert_eq!((&thinking.outcome, &*thinking.streamed().1), (&answer, "H?H?"));
    let [(first, before), (_, after)] = thinking.replies()[..] else { panic!("{thinking:?}") };
    let calls: Vec<_> =
        first.tool_calls().map(|call| (&*call.name, call.args["on"].is_boolean())).collect();
    assert_eq!(calls, [("switch", true)]);
    assert!(after.cached_tokens >= before.input_tokens);
    assert_eq!((model.id(), model.context_window()), ("local:Qwen/Qwen3-0.6B", Some(40960)));

    let mut settings = ModelSettings::default();
    settings.reasoning_effort = Some(ReasoningEffort::None);
    let direct = run(agent.with_settings(settings), "Go").await;
    assert_eq!((&direct.outcome, &*direct.streamed().1), (&answer, ""));
}
