//! What the pattern of a rule means for a call that is known only by its arguments. A pattern is
//! either `conditions`, such as `to=*@corp.test`, or a `json_pattern` over the arguments' text.
//! `parameters` finds the patterns that cannot do what they say.
//!
//! The model chooses the arguments, so doubt always counts against the call: an allow rule must
//! match all of a value, and a deny rule need only match a part.

mod conditions;
mod json_pattern;
mod matching;
pub(crate) mod parameters;
mod values;

pub(crate) use self::matching::{allows, denies, propose};
