//! Reads llama.cpp's GGUF files.

use std::{collections::HashMap, path::Path};

use super::{
    Checkpoint, Format, ModelFiles, Tensor, Tensors,
    gguf_header::{Header, TensorInfo, Value},
    gguf_tokenizer, no_template, pretrained, read_text,
    tensors::{Location, map},
};
use crate::{
    chat::TemplateSource,
    error::LoadError,
    network::{Architecture, Config, Multipliers, RopeScaling},
};

pub(super) fn read(files: &ModelFiles) -> Result<Checkpoint, LoadError> {
    let folder = &files.folder;
    let mut tensors = Tensors::new(Format::Gguf);
    let mut metadata = Metadata(HashMap::new());
    for name in &files.selection.weights {
        add_file(folder, name, &mut metadata, &mut tensors)?;
    }
    let config = parse_config(&metadata, &tensors)?;

    // Prefer the tokenizer inside the file, since one beside it may belong to another model.
    let tokenizer = match gguf_tokenizer::build(&metadata) {
        Ok(tokenizer) => tokenizer,
        Err(error) => pretrained::read_tokenizer(folder)?.ok_or(error)?,
    };
    let id = |role| metadata.size(&format!("tokenizer.ggml.{role}_token_id"))?.try_into().ok();
    let token = |role| id(role).and_then(|id| tokenizer.id_to_token(id)).unwrap_or_default();
    let jinja = match metadata.text("tokenizer.chat_template") {
        Some(jinja) => Some(jinja.to_owned()),
        None => read_text(folder, "chat_template.jinja")?,
    };
    let template = match jinja {
        Some(jinja) => TemplateSource { jinja, bos_token: token("bos"), eos_token: token("eos") },
        None => pretrained::read_template(folder)?.ok_or_else(no_template)?,
    };
    let end_tokens = ["eos", "eot", "eom"].into_iter().filter_map(id).collect();
    Ok(Checkpoint { config, tensors, tokenizer, template, end_tokens, sampling: None })
}

fn add_file(
    folder: &Path,
    name: &str,
    metadata: &mut Metadata,
    tensors: &mut Tensors,
) -> Result<(), LoadError> {
    let file = map(&folder.join(name))?;
    let header = Header::read(name, &file)?;
    metadata.0.extend(header.metadata);
    // Check the architecture first, since an unsupported one would fail on its tensors with a less
    // helpful error.
    metadata.architecture()?;
    for TensorInfo { name, shape, encoding, offset } in header.tensors {
        tensors.insert(name, Location { file: file.clone(), offset, encoding, shape })?;
    }
    Ok(())
}

fn parse_config(metadata: &Metadata, tensors: &Tensors) -> Result<Config, LoadError> {
    let (architecture, prefix) = metadata.architecture()?;
    let key = |name: &str| format!("{prefix}.{name}");
    let missing = |name: &str| LoadError::damaged(key(name), "it is missing");
    let size = |name| metadata.size(&key(name));
    let need = |name| size(name).ok_or_else(|| missing(name));
    let float = |name| metadata.0.get(&key(name)).and_then(Value::as_float);

    let (hidden, heads) = (need("embedding_length")?, need("attention.head_count")?);
    let head_size = size("attention.key_length").unwrap_or(hidden / heads.max(1));
    if size("expert_count").is_some_and(|experts| experts > 0) {
        return Err(LoadError::unsupported("a mixture of experts"));
    }
    if size("rope.dimension_count").is_some_and(|rotated| rotated != head_size) {
        return Err(LoadError::unsupported("rotating only part of a head"));
    }
    if architecture == Architecture::Granite && size("rope.scaling.finetuned") == Some(0) {
        return Err(LoadError::unsupported("attention without rotary positions"));
    }
    let rope_scaling = match metadata.text(&key("rope.scaling.type")) {
        _ if tensors.shape(Tensor::ROPE_FACTORS).is_some() => {
            RopeScaling::Each(tensors.vector(Tensor::ROPE_FACTORS, head_size / 2)?)
        }
        None | Some("none") => RopeScaling::Linear(1.0),
        Some("linear") => RopeScaling::Linear(float("rope.scaling.factor").unwrap_or(1.0)),
        Some(other) => return Err(LoadError::unsupported(format_args!("`{other}` rope scaling"))),
    };
    let epsilon = "attention.layer_norm_rms_epsilon";
    Ok(Config {
        architecture,
        vocabulary: tensors.shape(Tensor::EMBEDDINGS).and_then(<[_]>::first).map_or(0, |&n| n),
        hidden,
        feed_forward: need("feed_forward_length")?,
        layers: need("block_count")?,
        heads,
        kv_heads: size("attention.head_count_kv").unwrap_or(heads),
        head_size,
        context_window: need("context_length")?,
        norm_epsilon: float(epsilon).ok_or_else(|| missing(epsilon))?,
        tied_embeddings: tensors.shape(Tensor::OUTPUT).is_none(),
        rope_base: float("rope.freq_base").unwrap_or(10_000.0),
        rope_scaling,
        rope_pairs_neighbours: architecture != Architecture::Qwen3,
        multipliers: Multipliers {
            embedding: float("embedding_scale"),
            attention: float("attention.scale"),
            residual: float("residual_scale"),
            logits: float("logit_scale"),
        },
    })
}

/// A file's keys and values. A value of the wrong type counts as missing.
pub(super) struct Metadata(pub(super) HashMap<String, Value>);

impl Metadata {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        Some(self.0.get(key)?.as_text()?)
    }

    /// A size may be given once for each layer. It counts only if the layers agree.
    pub(super) fn size(&self, key: &str) -> Option<usize> {
        let size = match self.0.get(key)? {
            Value::List(sizes) => {
                let first = sizes.first()?.as_integer()?;
                sizes.iter().all(|size| size.as_integer() == Some(first)).then_some(first)?
            }
            size => size.as_integer()?,
        };
        size.try_into().ok()
    }

    pub(super) fn list<'a, T>(
        &'a self,
        key: &str,
        item: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Vec<T>, LoadError> {
        let list = self.0.get(key).ok_or_else(|| LoadError::damaged(key, "it is missing"))?;
        let items =
            if let Value::List(values) = list { values.iter().map(item).collect() } else { None };
        items.ok_or_else(|| LoadError::damaged(key, "it has the wrong type"))
    }

    fn architecture(&self) -> Result<(Architecture, &str), LoadError> {
        let name = self.text("general.architecture").unwrap_or("unknown");
        Ok((Architecture::named(name)?, name))
    }
}
