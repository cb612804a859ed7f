//! Finds tensors in mapped files, by their role in the network.

use std::{collections::HashMap, fs::File, path::Path, sync::Arc};

use memmap2::Mmap;

use super::Format;
use crate::{
    compute::{Encoding, Isa, Matrix},
    error::LoadError,
};

/// A tensor's role, as each format names it.
#[derive(Clone, Copy)]
pub(crate) struct Tensor {
    safetensors: &'static str,
    gguf: &'static str,
    layer: Option<usize>,
}

impl Tensor {
    pub(crate) const EMBEDDINGS: Self = Self::new("model.embed_tokens", "token_embd");
    pub(crate) const OUTPUT_NORM: Self = Self::new("model.norm", "output_norm");
    pub(crate) const OUTPUT: Self = Self::new("lm_head", "output");
    pub(crate) const ATTENTION_NORM: Self = Self::new("input_layernorm", "attn_norm");
    pub(crate) const QUERY: Self = Self::new("self_attn.q_proj", "attn_q");
    pub(crate) const KEY: Self = Self::new("self_attn.k_proj", "attn_k");
    pub(crate) const VALUE: Self = Self::new("self_attn.v_proj", "attn_v");
    pub(crate) const QUERY_NORM: Self = Self::new("self_attn.q_norm", "attn_q_norm");
    pub(crate) const KEY_NORM: Self = Self::new("self_attn.k_norm", "attn_k_norm");
    pub(crate) const ATTENTION_OUTPUT: Self = Self::new("self_attn.o_proj", "attn_output");
    pub(crate) const FEED_FORWARD_NORM: Self = Self::new("post_attention_layernorm", "ffn_norm");
    pub(crate) const GATE: Self = Self::new("mlp.gate_proj", "ffn_gate");
    pub(crate) const UP: Self = Self::new("mlp.up_proj", "ffn_up");
    pub(crate) const DOWN: Self = Self::new("mlp.down_proj", "ffn_down");
    pub(super) const ROPE_FACTORS: Self = Self::new("rope_freqs", "rope_freqs");

    const fn new(safetensors: &'static str, gguf: &'static str) -> Self {
        Self { safetensors, gguf, layer: None }
    }

    pub(crate) fn of_layer(self, layer: usize) -> Self {
        Self { layer: Some(layer), ..self }
    }

    fn name(self, format: Format) -> String {
        let (layers, role) = match format {
            Format::Safetensors => ("model.layers", self.safetensors),
            Format::Gguf => ("blk", self.gguf),
        };
        match self.layer {
            Some(layer) => format!("{layers}.{layer}.{role}.weight"),
            None => format!("{role}.weight"),
        }
    }
}

/// Where a file's header says that a tensor is.
pub(super) struct Location {
    pub(super) file: Arc<Mmap>,
    pub(super) offset: usize,
    pub(super) encoding: Encoding,
    pub(super) shape: Vec<usize>,
}

impl Location {
    /// The upper and the lower half of a matrix's rows.
    pub(super) fn halves(&self) -> Option<[Self; 2]> {
        let &[rows, columns] = &self.shape[..] else { return None };
        let row_bytes = self.encoding.bytes_for(columns);
        let half = |index: usize| Self {
            file: self.file.clone(),
            offset: self.offset + index * (rows / 2) * row_bytes,
            encoding: self.encoding,
            shape: vec![rows / 2, columns],
        };
        rows.is_multiple_of(2).then(|| [half(0), half(1)])
    }
}

/// The tensors of all of a model's files.
pub(crate) struct Tensors {
    format: Format,
    locations: HashMap<String, Location>,
}

impl Tensors {
    pub(super) fn new(format: Format) -> Self {
        Self { format, locations: HashMap::new() }
    }

    pub(super) fn insert(&mut self, name: String, location: Location) -> Result<(), LoadError> {
        // Refuse a bias tensor. Ignoring it would give wrong answers with no error.
        if name.ends_with(".bias") {
            return Err(LoadError::unsupported(format_args!("a bias (`{name}`)")));
        }
        self.locations.insert(name, location);
        Ok(())
    }

    pub(super) fn shape(&self, tensor: Tensor) -> Option<&[usize]> {
        Some(&self.locations.get(&tensor.name(self.format))?.shape)
    }

    pub(crate) fn matrix(&self, tensor: Tensor, shape: [usize; 2]) -> Result<Matrix, LoadError> {
        self.find(tensor, &shape, shape)
    }

    pub(crate) fn vector(&self, tensor: Tensor, length: usize) -> Result<Vec<f32>, LoadError> {
        Ok(self.find(tensor, &[length], [1, length])?.row(Isa::detect(), 0))
    }

    fn find(
        &self,
        tensor: Tensor,
        stored: &[usize],
        shape: [usize; 2],
    ) -> Result<Matrix, LoadError> {
        let name = tensor.name(self.format);
        let damaged = |fault: &str| LoadError::damaged(format_args!("the tensor `{name}`"), fault);
        let found = self.locations.get(&name).ok_or_else(|| damaged("it is missing"))?;
        if found.shape != stored {
            return Err(damaged(&format!("its shape is {:?}, not {stored:?}", found.shape)));
        }
        Matrix::new(found.file.clone(), found.offset, found.encoding, shape).map_err(damaged)
    }
}

#[expect(unsafe_code, reason = "mapped weights load at once, and processes share their memory")]
pub(super) fn map(path: &Path) -> Result<Arc<Mmap>, LoadError> {
    // SAFETY: the file must not change while it is mapped. A blob in the cache never does, and the
    // manual says so of a user's own files.
    let mapped = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
    mapped.map(Arc::new).map_err(|source| LoadError::Unreadable { path: path.into(), source })
}
