//! The header of a GGUF file: its keys and values, and where its tensors are.

use std::collections::HashMap;

use crate::{compute::Encoding, error::LoadError};

const DEFAULT_ALIGNMENT: usize = 32;
const MAX_DIMENSIONS: u32 = 4;
/// A large vocabulary, with its merges and scores, comes to about a million.
const MAX_VALUES: usize = 10_000_000;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// Of any width. A truth value is 0 or 1.
    Integer(i64),
    Float(f32),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub(super) fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { Some(*integer) } else { None }
    }

    pub(super) fn as_float(&self) -> Option<f32> {
        if let Self::Float(float) = self { Some(*float) } else { None }
    }

    pub(super) fn as_text(&self) -> Option<&String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

pub(super) struct TensorInfo {
    pub(super) name: String,
    /// Rows first.
    pub(super) shape: Vec<usize>,
    pub(super) encoding: Encoding,
    /// From the start of the file.
    pub(super) offset: usize,
}

pub(super) struct Header {
    pub(super) metadata: HashMap<String, Value>,
    pub(super) tensors: Vec<TensorInfo>,
}

impl Header {
    pub(super) fn read(name: &str, file: &[u8]) -> Result<Self, LoadError> {
        let mut reader = Reader { name, rest: file, version: 0, values_left: MAX_VALUES };
        if reader.array()? != *b"GGUF" {
            return Err(reader.damaged("it does not begin as a GGUF file does"));
        }
        reader.version = reader.u32()?;
        if !(1..=3).contains(&reader.version) {
            return Err(LoadError::unsupported(format_args!("GGUF version {}", reader.version)));
        }
        let (tensors, keys) = (reader.count()?, reader.count()?);
        let metadata: HashMap<_, _> =
            (0..keys).map(|_| reader.entry()).collect::<Result<_, _>>()?;
        let mut tensors: Vec<_> =
            (0..tensors).map(|_| reader.tensor()).collect::<Result<_, _>>()?;

        let alignment = match metadata.get("general.alignment").and_then(Value::as_integer) {
            Some(alignment) => usize::try_from(alignment).unwrap_or(0),
            None => DEFAULT_ALIGNMENT,
        };
        let data_start = (file.len() - reader.rest.len())
            .checked_next_multiple_of(alignment)
            .ok_or_else(|| reader.damaged("its alignment is impossible"))?;
        for tensor in &mut tensors {
            tensor.offset = tensor.offset.saturating_add(data_start);
        }
        Ok(Self { metadata, tensors })
    }
}

struct Reader<'a> {
    name: &'a str,
    rest: &'a [u8],
    version: u32,
    values_left: usize,
}

impl<'a> Reader<'a> {
    fn damaged(&self, fault: &str) -> LoadError {
        LoadError::damaged(self.name, fault)
    }

    fn take(&mut self, bytes: usize) -> Result<&'a [u8], LoadError> {
        self.rest.split_off(..bytes).ok_or_else(|| self.damaged("it ends inside its header"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], LoadError> {
        Ok(self.take(N)?.as_chunks().0[0])
    }

    fn u32(&mut self) -> Result<u32, LoadError> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, LoadError> {
        self.array().map(u64::from_le_bytes)
    }

    fn length(&mut self) -> Result<usize, LoadError> {
        let length = if self.version == 1 { self.u32()?.into() } else { self.u64()? };
        Ok(length.try_into().unwrap_or(usize::MAX))
    }

    /// The length of a list, all of which will be held in memory.
    fn count(&mut self) -> Result<usize, LoadError> {
        let count = self.length()?;
        let left = self.values_left.checked_sub(count);
        self.values_left = left.ok_or_else(|| self.damaged("its header lists too many values"))?;
        Ok(count)
    }

    /// Some files have tokens that are not UTF-8, or end their strings in a zero.
    fn text(&mut self) -> Result<String, LoadError> {
        let length = self.length()?;
        Ok(String::from_utf8_lossy(self.take(length)?).trim_end_matches('\0').to_owned())
    }

    fn entry(&mut self) -> Result<(String, Value), LoadError> {
        let (key, kind) = (self.text()?, self.u32()?);
        Ok((key, self.value(kind, 0)?))
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<Value, LoadError> {
        Ok(match kind {
            0 | 7 => Value::Integer(u8::from_le_bytes(self.array()?).into()),
            1 => Value::Integer(i8::from_le_bytes(self.array()?).into()),
            2 => Value::Integer(u16::from_le_bytes(self.array()?).into()),
            3 => Value::Integer(i16::from_le_bytes(self.array()?).into()),
            4 => Value::Integer(self.u32()?.into()),
            5 => Value::Integer(i32::from_le_bytes(self.array()?).into()),
            6 => Value::Float(f32::from_le_bytes(self.array()?)),
            8 => Value::Text(self.text()?),
            9 if depth < MAX_DEPTH => {
                let (kind, count) = (self.u32()?, self.count()?);
                let items = (0..count).map(|_| self.value(kind, depth + 1));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            10 => Value::Integer(self.u64()?.try_into().unwrap_or(i64::MAX)),
            11 => Value::Integer(i64::from_le_bytes(self.array()?)),
            12 => Value::Float(f64::from_le_bytes(self.array()?) as f32),
            _ => return Err(self.damaged("its header has a value of no known type")),
        })
    }

    fn tensor(&mut self) -> Result<TensorInfo, LoadError> {
        let (name, dimensions) = (self.text()?, self.u32()?);
        if dimensions > MAX_DIMENSIONS {
            return Err(self.damaged("a tensor has too many dimensions"));
        }
        let mut shape: Vec<_> = (0..dimensions).map(|_| self.length()).collect::<Result<_, _>>()?;
        shape.reverse();
        let encoding = Encoding::from_gguf(self.u32()?).ok_or_else(|| {
            LoadError::Unsupported(
                "its quantization is not supported; choose a file such as Q4_K_M or Q8_0".into(),
            )
        })?;
        let offset = self.u64()?.try_into().unwrap_or(usize::MAX);
        Ok(TensorInfo { name, shape, encoding, offset })
    }
}
