//! Puts lists, maps and structures together from the columns in which Parquet stores their parts.
//!
//! The library's own reader of rows allocates a name for every cell, gives a time in nanoseconds as a
//! bare number, and panics on a type that it does not know.

use std::ops::Range;

use parquet::{
    basic::{ConvertedType, Repetition},
    errors::{ParquetError, Result},
    schema::types::{ColumnDescriptor, SchemaDescriptor, Type},
};
use serde_json::{Map, Value};

use super::{leaf::Leaf, value::Converter};
use crate::data::row::{SheetNumber, to_text};

/// Reads one leaf, entry by entry.
pub(super) struct Cursor {
    leaf: Leaf,
    converter: Converter,
    is_required: bool,
    /// The next entry, and the next value. An entry that is null has no value.
    entry: usize,
    value: usize,
}

fn uneven() -> ParquetError {
    ParquetError::General("the parts of a column differ in length".into())
}

impl Cursor {
    pub(super) fn new(column: &ColumnDescriptor) -> Self {
        let (converter, is_required) = (Converter::of(column), column.max_def_level() == 0);
        Self { leaf: Leaf::default(), converter, is_required, entry: 0, value: 0 }
    }

    /// Takes the values of `leaf`, and leaves its old ones there, so that their memory is used again.
    pub(super) fn exchange(&mut self, leaf: &mut Leaf) {
        (self.entry, self.value) = (0, 0);
        std::mem::swap(&mut self.leaf, leaf);
    }

    fn definition(&self) -> Result<i16> {
        if self.is_required {
            Ok(0)
        } else {
            self.leaf.definitions.get(self.entry).copied().ok_or_else(uneven)
        }
    }
}

/// A field of the schema.
pub(super) struct Node {
    pub(super) name: String,
    /// The leaves at or under it.
    pub(super) leaves: Range<usize>,
    /// The definition level from which it is present.
    definition: i16,
    /// Its repetition level, if it is repeated.
    repetition: Option<i16>,
    shape: Shape,
    children: Vec<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Leaf,
    Structure,
    /// It stands for its only child, as a list and the wrapper of a list's item do.
    Wrapper,
    Map,
}

impl Node {
    pub(super) fn of_columns(schema: &SchemaDescriptor) -> Result<Vec<Self>> {
        let mut next_leaf = 0;
        let fields = schema.root_schema().get_fields().iter();
        fields.map(|field| Self::of(field, (0, 0), None, &mut next_leaf)).collect()
    }

    /// `levels` are the parent's levels of definition and repetition. `list` is the name of a parent
    /// that is a list.
    fn of(
        field: &Type,
        levels: (i16, i16),
        list: Option<&str>,
        next_leaf: &mut usize,
    ) -> Result<Self> {
        let info = field.get_basic_info();
        let is = |repetition| info.has_repetition() && info.repetition() == repetition;
        let is_repeated = is(Repetition::REPEATED);
        let levels = (
            levels.0 + i16::from(is_repeated || is(Repetition::OPTIONAL)),
            levels.1 + i16::from(is_repeated),
        );
        let first_leaf = *next_leaf;
        let fields = if field.is_primitive() { &[] } else { field.get_fields() };
        // Early writers left out the wrapper, and named the item itself in one of these ways.
        let wraps_item = list
            .is_some_and(|list| field.name() != "array" && field.name() != format!("{list}_tuple"));
        let shape = match (info.converted_type(), fields) {
            _ if field.is_primitive() => Shape::Leaf,
            (_, []) => return Err(ParquetError::General("a column has no parts".into())),
            (ConvertedType::LIST, [_]) => Shape::Wrapper,
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [_]) if !is_repeated => Shape::Map,
            (_, [only])
                if wraps_item && only.get_basic_info().repetition() != Repetition::REPEATED =>
            {
                Shape::Wrapper
            }
            _ => Shape::Structure,
        };
        *next_leaf += usize::from(shape == Shape::Leaf);
        let list = (info.converted_type() == ConvertedType::LIST).then(|| field.name());
        let children = fields.iter().map(|child| Self::of(child, levels, list, next_leaf));
        let children = children.collect::<Result<_>>()?;
        Ok(Self {
            name: field.name().into(),
            leaves: first_leaf..*next_leaf,
            definition: levels.0,
            repetition: is_repeated.then_some(levels.1),
            shape,
            children,
        })
    }

    /// Reads its next value into `cell`, and adds that value's size to `bytes`.
    pub(super) fn read(
        &self,
        cursors: &mut [Cursor],
        cell: &mut Value,
        bytes: &mut usize,
    ) -> Result<Option<SheetNumber>> {
        if cursors[self.leaves.start].definition()? < self.definition {
            for cursor in &mut cursors[self.leaves.clone()] {
                cursor.entry += 1;
            }
            *cell = if self.repetition.is_some() { Value::Array(Vec::new()) } else { Value::Null };
            return Ok(None);
        }
        let Some(level) = self.repetition else { return self.read_one(cursors, cell, bytes) };
        let mut items = Vec::new();
        loop {
            let mut item = Value::Null;
            self.read_one(cursors, &mut item, bytes)?;
            items.push(item);
            let first = &cursors[self.leaves.start];
            if first.leaf.repetitions.get(first.entry) != Some(&level) {
                *cell = items.into();
                return Ok(None);
            }
        }
    }

    fn read_one(
        &self,
        cursors: &mut [Cursor],
        cell: &mut Value,
        bytes: &mut usize,
    ) -> Result<Option<SheetNumber>> {
        match self.shape {
            Shape::Leaf => {
                let Cursor { leaf, converter, entry, value, .. } = &mut cursors[self.leaves.start];
                let number = converter.convert(leaf, *value, cell).ok_or_else(uneven)?;
                *bytes += cell.as_str().map_or(1, str::len);
                *entry += 1;
                *value += 1;
                return Ok(number);
            }
            Shape::Wrapper => drop(self.children[0].read(cursors, cell, bytes)?),
            Shape::Map => {
                self.children[0].read(cursors, cell, bytes)?;
                let entry = |entry: &Value| {
                    let mut parts = entry.as_object()?.values();
                    Some((to_text(parts.next()?).into_owned(), parts.next().cloned().into()))
                };
                let entries = cell.as_array().into_iter().flatten();
                *cell = Value::Object(entries.filter_map(entry).collect());
            }
            Shape::Structure => {
                let mut fields = Map::new();
                for child in &self.children {
                    child.read(cursors, fields.entry(&child.name).or_insert(Value::Null), bytes)?;
                }
                *cell = fields.into();
            }
        }
        Ok(None)
    }
}
