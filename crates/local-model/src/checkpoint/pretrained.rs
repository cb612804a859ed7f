//! Reads a folder as `transformers` saves it: safetensors, and JSON files beside them.

use std::path::Path;

use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::{
    Checkpoint, Format, ModelFiles, Tensor, Tensors, no_template, read_json, read_text,
    tensors::{Location, map},
};
use crate::{
    chat::TemplateSource,
    compute::Encoding,
    error::LoadError,
    network::{Architecture, Config, Multipliers, RopeScaling},
    sampling::Sampling,
};

const CONFIG: &str = "config.json";

pub(super) fn read(files: &ModelFiles) -> Result<Checkpoint, LoadError> {
    let folder = &files.folder;
    let json: Value = read_json(folder, CONFIG)?.ok_or_else(|| missing(CONFIG))?;
    let mut config = parse_config(&json)?;
    let mut tensors = Tensors::new(Format::Safetensors);
    for name in &files.selection.weights {
        add_tensors(folder, name, &mut tensors)?;
    }
    config.tied_embeddings &= tensors.shape(Tensor::OUTPUT).is_none();

    let generation: Value = read_json(folder, "generation_config.json")?.unwrap_or_default();
    let end_tokens =
        [&json, &generation].into_iter().flat_map(|json| match &json["eos_token_id"] {
            Value::Array(ids) => &ids[..],
            id => std::slice::from_ref(id),
        });
    Ok(Checkpoint {
        config,
        tensors,
        template: read_template(folder)?.ok_or_else(no_template)?,
        tokenizer: read_tokenizer(folder)?.ok_or_else(|| missing("tokenizer.json"))?,
        end_tokens: end_tokens.filter_map(|id| id.as_u64()?.try_into().ok()).collect(),
        sampling: (generation["do_sample"] == true).then(|| Sampling {
            temperature: generation["temperature"].as_f64().unwrap_or(1.0) as f32,
            top_k: generation["top_k"].as_u64().map_or(Sampling::GREEDY.top_k, |k| k as usize),
            top_p: generation["top_p"].as_f64().unwrap_or(1.0) as f32,
        }),
    })
}

pub(super) fn read_tokenizer(folder: &Path) -> Result<Option<Tokenizer>, LoadError> {
    read_json(folder, "tokenizer.json")
}

pub(super) fn read_template(folder: &Path) -> Result<Option<TemplateSource>, LoadError> {
    let config: Value = read_json(folder, "tokenizer_config.json")?.unwrap_or_default();
    let embedded = match &config["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|entry| entry["name"] == "default").map(|entry| &entry["template"])
        }
        only => Some(only),
    };
    let embedded = embedded.and_then(Value::as_str).map(String::from);
    let token = |key: &str| {
        config[key].as_str().or(config[key]["content"].as_str()).unwrap_or_default().to_owned()
    };
    Ok(read_text(folder, "chat_template.jinja")?.or(embedded).map(|jinja| TemplateSource {
        jinja,
        bos_token: token("bos_token"),
        eos_token: token("eos_token"),
    }))
}

fn missing(name: &str) -> LoadError {
    LoadError::damaged(name, "it is missing")
}

fn add_tensors(folder: &Path, name: &str, tensors: &mut Tensors) -> Result<(), LoadError> {
    let file = map(&folder.join(name))?;
    let (header_bytes, header) =
        SafeTensors::read_metadata(&file).map_err(|error| LoadError::damaged(name, error))?;
    for (name, info) in header.tensors() {
        let encoding = match info.dtype {
            Dtype::F32 => Encoding::F32,
            Dtype::F16 => Encoding::F16,
            Dtype::BF16 => Encoding::BF16,
            other => return Err(LoadError::unsupported(format_args!("the tensor type {other:?}"))),
        };
        let offset = size_of::<u64>() + header_bytes + info.data_offsets.0;
        let location = Location { file: file.clone(), offset, encoding, shape: info.shape.clone() };
        add_tensor(tensors, name, location)?;
    }
    Ok(())
}

/// Gives Granite 4.0's feed-forward matrices the names that the other models use. It keeps the gate
/// and the up matrix as one, with the gate's rows first.
fn add_tensor(tensors: &mut Tensors, name: String, location: Location) -> Result<(), LoadError> {
    if let Some(layer) = name.strip_suffix("shared_mlp.input_linear.weight") {
        let halves = location.halves();
        let [gate, up] = halves.ok_or_else(|| LoadError::damaged(&name, "it has no two halves"))?;
        tensors.insert(format!("{layer}mlp.gate_proj.weight"), gate)?;
        tensors.insert(format!("{layer}mlp.up_proj.weight"), up)
    } else {
        tensors.insert(name.replace("shared_mlp.output_linear", "mlp.down_proj"), location)
    }
}

#[derive(Deserialize)]
struct ConfigFile {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    tie_word_embeddings: Option<bool>,
    hidden_act: Option<String>,
    use_sliding_window: Option<bool>,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeFields>,
    /// Where `transformers` 5 keeps the two fields above.
    rope_parameters: Option<RopeFields>,
    // The rest are Granite's.
    shared_intermediate_size: Option<usize>,
    num_local_experts: Option<usize>,
    layer_types: Option<Vec<String>>,
    position_embedding_type: Option<String>,
    embedding_multiplier: Option<f32>,
    attention_multiplier: Option<f32>,
    residual_multiplier: Option<f32>,
    logits_scaling: Option<f32>,
}

#[derive(Default, Deserialize)]
struct RopeFields {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

fn parse_config(json: &Value) -> Result<Config, LoadError> {
    // First, because another architecture has other fields.
    let architecture = Architecture::named(json["model_type"].as_str().unwrap_or("unknown"))?;
    let file = ConfigFile::deserialize(json).map_err(|error| LoadError::damaged(CONFIG, error))?;
    if let Some(activation) = file.hidden_act.filter(|name| name != "silu") {
        return Err(LoadError::unsupported(format_args!("the activation `{activation}`")));
    }
    if file.use_sliding_window == Some(true) {
        return Err(LoadError::unsupported("sliding-window attention"));
    }
    if file.num_local_experts.is_some_and(|experts| experts > 0) {
        return Err(LoadError::unsupported("a mixture of experts"));
    }
    if json["model_type"] == "granitemoehybrid" {
        let mut kinds = file.layer_types.iter().flatten();
        if let Some(kind) = kinds.find(|kind| !["attention", "full_attention"].contains(&&***kind))
        {
            return Err(LoadError::unsupported(format_args!("a `{kind}` layer")));
        }
        if file.position_embedding_type.as_deref() != Some("rope") {
            return Err(LoadError::unsupported("attention without rotary positions"));
        }
    }
    let rope = file.rope_parameters.or(file.rope_scaling).unwrap_or_default();
    Ok(Config {
        architecture,
        vocabulary: file.vocab_size,
        hidden: file.hidden_size,
        feed_forward: file.shared_intermediate_size.unwrap_or(file.intermediate_size),
        layers: file.num_hidden_layers,
        heads: file.num_attention_heads,
        kv_heads: file.num_key_value_heads.unwrap_or(file.num_attention_heads),
        head_size: file.head_dim.unwrap_or(file.hidden_size / file.num_attention_heads.max(1)),
        context_window: file.max_position_embeddings,
        norm_epsilon: file.rms_norm_eps,
        tied_embeddings: file.tie_word_embeddings.unwrap_or(false),
        rope_base: rope.rope_theta.or(file.rope_theta).unwrap_or(10_000.0),
        rope_scaling: rope.scaling()?,
        rope_pairs_neighbours: false,
        multipliers: Multipliers {
            embedding: file.embedding_multiplier,
            attention: file.attention_multiplier,
            residual: file.residual_multiplier,
            logits: file.logits_scaling,
        },
    })
}

impl RopeFields {
    fn scaling(&self) -> Result<RopeScaling, LoadError> {
        let need = |field: Option<f32>| {
            field.ok_or_else(|| LoadError::damaged(CONFIG, "the rope scaling lacks a field"))
        };
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Ok(RopeScaling::Linear(1.0)),
            Some("linear") => Ok(RopeScaling::Linear(need(self.factor)?)),
            Some("llama3") => Ok(RopeScaling::Llama3 {
                factor: need(self.factor)?,
                low: need(self.low_freq_factor)?,
                high: need(self.high_freq_factor)?,
                original_window: need(self.original_max_position_embeddings)?,
            }),
            Some(other) => Err(LoadError::unsupported(format_args!("`{other}` rope scaling"))),
        }
    }
}
