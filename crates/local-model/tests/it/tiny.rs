//! Models of a few hundred kilobytes, with seeded random weights, in either format.

use std::{collections::HashMap, fs, path::Path};

use candle_core::{
    DType, Device, Tensor,
    quantized::{
        GgmlDType, QTensor,
        gguf_file::{self, Value},
    },
};
use serde_json::json;
use tokenizers::{AddedToken, Tokenizer, models::bpe::BPE, pre_tokenizers::byte_level::ByteLevel};

const HIDDEN: usize = 64;
const FEED_FORWARD: usize = 96;
const LAYERS: usize = 2;
const HEADS: usize = 4;
const KV_HEADS: usize = 2;
const HEAD_SIZE: usize = 24;
const BYTES: usize = 256;
const SPECIAL: [&str; 2] = ["<|im_start|>", "<|im_end|>"];

/// Ends in `>` when a reply is due, `=` when it is due after a tool, and `!` if it must not think.
pub(crate) const TEMPLATE: &str = "\
    {% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}\
    {% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}\
    {% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<|im_end|>{% endfor %}\
    <|im_start|>assistant \
    {{ '=' if messages[-1].role == 'tool' else '>' if enable_thinking else '!' }}";

/// The chat template that Qwen3's makers publish, as the Python package `trl` ships it.
pub(crate) fn qwen3_template() -> String {
    let program = std::env::current_exe().unwrap();
    let target = program.ancestors().nth(3).unwrap();
    let path = target.join("tools/templates/trl/chat_templates/qwen3.jinja");
    fs::read_to_string(path).expect("the template is not installed; scripts/test installs it")
}

pub(crate) struct Tiny {
    pub(crate) architecture: &'static str,
    pub(crate) template: Option<&'static str>,
    pub(crate) window: u32,
    /// Unless empty, the model knows only that each of these tokens is followed by the next.
    pub(crate) chains: &'static [&'static [&'static str]],
}

/// A tensor's name in safetensors and in GGUF, and its values.
type Named = (String, String, Tensor);

impl Tiny {
    pub(crate) fn new(architecture: &'static str) -> Self {
        Self { architecture, template: Some(TEMPLATE), window: 1024, chains: &[] }
    }

    pub(crate) fn reciting(chains: &'static [&'static [&'static str]]) -> Self {
        Self { chains, ..Self::new("qwen3") }
    }

    /// Granite's, with their names in `config.json` and in GGUF.
    fn multipliers(&self) -> &'static [(&'static str, &'static str, f32)] {
        const ALL: [(&str, &str, f32); 4] = [
            ("embedding_multiplier", "embedding_scale", 3.0),
            ("attention_multiplier", "attention.scale", 0.5),
            ("residual_multiplier", "residual_scale", 0.25),
            ("logits_scaling", "logit_scale", 4.0),
        ];
        if self.architecture == "granite" { &ALL } else { &[] }
    }

    /// Every byte, the special tokens, and the links of the chains.
    fn tokens(&self) -> Vec<String> {
        let mut tokens: Vec<_> = ByteLevel::alphabet().into_iter().map(String::from).collect();
        tokens.sort();
        for token in SPECIAL.into_iter().chain(self.chains.concat()) {
            if !tokens.iter().any(|known| known == token) {
                tokens.push(token.into());
            }
        }
        tokens
    }

    pub(crate) fn tokenizer(&self) -> Tokenizer {
        let tokens = self.tokens();
        let vocabulary: tokenizers::models::bpe::Vocab = tokens.iter().cloned().zip(0..).collect();
        let mut tokenizer =
            Tokenizer::new(BPE::builder().vocab_and_merges(vocabulary, vec![]).build().unwrap());
        let bytes = ByteLevel::new(false, false, true);
        tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
        let added = tokens[BYTES..].iter().map(|t| AddedToken::from(t, SPECIAL.contains(&&**t)));
        tokenizer.add_tokens(added).unwrap();
        tokenizer
    }

    fn tensors(&self) -> Vec<Named> {
        let mut seeded = fastrand::Rng::with_seed(7);
        let mut random = |shape: &[usize], centre: f32, spread: f32| {
            let values =
                (0..shape.iter().product()).map(|_| centre + (seeded.f32() - 0.5) * spread);
            let exact = Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap();
            exact.to_dtype(DType::BF16).unwrap().to_dtype(DType::F32).unwrap()
        };
        let tokens = self.tokens();
        let embeddings = random(&[tokens.len(), HIDDEN], 0.0, 1.0);
        let mut output = random(&[tokens.len(), HIDDEN], 0.0, 1.0).to_vec2::<f32>().unwrap();
        let id = |token: &str| tokens.iter().position(|known| known == token).unwrap();
        // A random model never ends its reply, so that tests choose its length.
        output[id("<|im_end|>")].fill(0.0);
        for link in self.chains.iter().flat_map(|chain| chain.windows(2)) {
            let before = embeddings.get(id(link[0])).unwrap().to_vec1::<f32>().unwrap();
            output[id(link[1])].iter_mut().zip(before).for_each(|(out, x)| *out += 16.0 * x);
        }
        let mut tensors: Vec<Named> = vec![
            ("model.embed_tokens".into(), "token_embd".into(), embeddings),
            ("model.norm".into(), "output_norm".into(), random(&[HIDDEN], 1.0, 0.2)),
            ("lm_head".into(), "output".into(), Tensor::new(output, &Device::Cpu).unwrap()),
        ];
        let (queries, keys) = (HEADS * HEAD_SIZE, KV_HEADS * HEAD_SIZE);
        let roles: [(_, _, &[usize]); 11] = [
            ("input_layernorm", "attn_norm", &[HIDDEN]),
            ("self_attn.q_proj", "attn_q", &[queries, HIDDEN]),
            ("self_attn.k_proj", "attn_k", &[keys, HIDDEN]),
            ("self_attn.v_proj", "attn_v", &[keys, HIDDEN]),
            ("self_attn.o_proj", "attn_output", &[HIDDEN, queries]),
            ("post_attention_layernorm", "ffn_norm", &[HIDDEN]),
            ("mlp.gate_proj", "ffn_gate", &[FEED_FORWARD, HIDDEN]),
            ("mlp.up_proj", "ffn_up", &[FEED_FORWARD, HIDDEN]),
            ("mlp.down_proj", "ffn_down", &[HIDDEN, FEED_FORWARD]),
            ("self_attn.q_norm", "attn_q_norm", &[HEAD_SIZE]),
            ("self_attn.k_norm", "attn_k_norm", &[HEAD_SIZE]),
        ];
        let roles = &roles[..if self.architecture == "qwen3" { 11 } else { 9 }];
        let spread = if self.chains.is_empty() { 0.8 } else { 0.0 };
        for layer in 0..LAYERS {
            for (long, short, shape) in roles {
                let values = random(shape, if shape.len() == 1 { 1.0 } else { 0.0 }, spread);
                let long = format!("model.layers.{layer}.{long}");
                tensors.push((long, format!("blk.{layer}.{short}"), values));
            }
        }
        tensors
    }

    pub(crate) fn save_safetensors(&self, folder: &Path, dtype: DType, shards: usize) {
        fs::create_dir_all(folder).unwrap();
        let mut config = json!({
            "model_type": self.architecture, "vocab_size": self.tokens().len(),
            "hidden_size": HIDDEN, "intermediate_size": FEED_FORWARD, "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": HEAD_SIZE,
            "max_position_embeddings": self.window, "rms_norm_eps": 1e-5, "rope_theta": 1000,
        });
        for (key, _, factor) in self.multipliers() {
            config[key] = (*factor).into();
        }
        fs::write(folder.join("config.json"), config.to_string()).unwrap();
        let config = json!({"eos_token": "<|im_end|>", "chat_template": self.template});
        fs::write(folder.join("tokenizer_config.json"), config.to_string()).unwrap();
        self.tokenizer().save(folder.join("tokenizer.json"), false).unwrap();
        let tensors = self.tensors();
        for (shard, tensors) in (1..).zip(tensors.chunks(tensors.len().div_ceil(shards))) {
            let tensors: HashMap<_, _> = tensors
                .iter()
                .map(|(name, _, values)| {
                    (format!("{name}.weight"), values.to_dtype(dtype).unwrap())
                })
                .collect();
            let name = match shards {
                1 => "model.safetensors".into(),
                _ => format!("model-{shard:05}-of-{shards:05}.safetensors"),
            };
            candle_core::safetensors::save(&tensors, folder.join(name)).unwrap();
        }
    }

    pub(crate) fn save_gguf(&self, path: &Path, dtype: GgmlDType) {
        let store = |(_, name, mut values): Named| {
            if self.architecture != "qwen3" && name.ends_with(['q', 'k']) {
                let halves = values.reshape(((), 2, HEAD_SIZE / 2, HIDDEN)).unwrap();
                values = halves.transpose(1, 2).unwrap().reshape(values.shape()).unwrap();
            }
            let dtype = if values.rank() == 1 { GgmlDType::F32 } else { dtype };
            (format!("{name}.weight"), QTensor::quantize(&values, dtype).unwrap())
        };
        let tensors: Vec<_> = self.tensors().into_iter().map(store).collect();
        let metadata = self.metadata();
        gguf_file::write(
            &mut fs::File::create(path).unwrap(),
            &metadata.iter().map(|(key, value)| (&**key, value)).collect::<Vec<_>>(),
            &tensors.iter().map(|(name, tensor)| (&**name, tensor)).collect::<Vec<_>>(),
        )
        .unwrap();
    }

    fn metadata(&self) -> Vec<(String, Value)> {
        let (size, text) = (|n: usize| Value::U32(n as u32), |t: &str| Value::String(t.into()));
        // llama.cpp writes Granite's for each layer.
        let kv_heads = match self.architecture {
            "granite" => Value::Array(vec![size(KV_HEADS); LAYERS]),
            _ => size(KV_HEADS),
        };
        let shape = [
            ("embedding_length", size(HIDDEN)),
            ("feed_forward_length", size(FEED_FORWARD)),
            ("block_count", size(LAYERS)),
            ("context_length", Value::U32(self.window)),
            ("attention.head_count", size(HEADS)),
            ("attention.head_count_kv", kv_heads),
            ("attention.key_length", size(HEAD_SIZE)),
            ("attention.layer_norm_rms_epsilon", Value::F32(1e-5)),
            ("rope.freq_base", Value::F32(1000.0)),
        ];
        let tokens = self.tokens();
        let (normal, control, user_defined) = (1, 3, 4);
        let types = (0..tokens.len()).map(|id| match id.checked_sub(BYTES) {
            None => normal,
            Some(added) if added < SPECIAL.len() => control,
            Some(_) => user_defined,
        });
        let general = [
            ("general.architecture", text(self.architecture)),
            ("tokenizer.ggml.model", text("gpt2")),
            ("tokenizer.ggml.pre", text("qwen2")),
            ("tokenizer.ggml.tokens", Value::Array(tokens.iter().map(|t| text(t)).collect())),
            ("tokenizer.ggml.token_type", Value::Array(types.map(Value::I32).collect())),
            ("tokenizer.ggml.merges", Value::Array(vec![])),
        ];
        let template = self.template.map(|jinja| ("tokenizer.chat_template", text(jinja)));
        let general = general.into_iter().chain(template).map(|(key, value)| (key.into(), value));
        let multipliers = self.multipliers().iter().map(|&(_, key, x)| (key, Value::F32(x)));
        let shape = shape.into_iter().chain(multipliers);
        general.chain(shape.map(|(key, v)| (format!("{}.{key}", self.architecture), v))).collect()
    }
}
