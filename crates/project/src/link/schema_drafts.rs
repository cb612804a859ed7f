//! Where the drafts of JSON Schema differ. A whole schema is read under one draft, so a part from a
//! file of another must not use what the two read differently.

use std::fmt;

use serde_json::{Map, Value};

/// Keywords that constrain nothing.
const INERT: [&str; 9] = [
    "$comment",
    "$ref",
    "default",
    "deprecated",
    "description",
    "examples",
    "readOnly",
    "title",
    "writeOnly",
];

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Draft {
    V4,
    V6,
    V7,
    V2019,
    #[default]
    V2020,
}

impl Draft {
    /// The one that `schema` declares.
    pub(super) fn of(schema: &Value) -> Option<Self> {
        let address = schema["$schema"].as_str()?;
        let all = [Self::V4, Self::V6, Self::V7, Self::V2019, Self::V2020];
        all.into_iter().find(|draft| address.contains(&format!("/{draft}/")))
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "draft-04",
            Self::V6 => "draft-06",
            Self::V7 => "draft-07",
            Self::V2019 => "draft/2019-09",
            Self::V2020 => "draft/2020-12",
        })
    }
}

/// A use of a keyword whose meaning has changed.
pub(super) struct Change {
    pub(super) what: String,
    since: Draft,
}

impl Change {
    /// Those in the schema that has `fields`, apart from the schemas inside it.
    pub(super) fn all_in(fields: &Map<String, Value>) -> impl Iterator<Item = Self> {
        let of_keywords = fields.iter().flat_map(|(key, value)| {
            changed_in(key, value)
                .iter()
                .map(move |&since| Self { what: format!("`{key}`"), since })
        });
        // Earlier drafts ignore all that is beside a reference.
        let has_more =
            fields.contains_key("$ref") && fields.keys().any(|key| !INERT.contains(&key.as_str()));
        let beside = || Self { what: "a keyword beside `$ref`".into(), since: Draft::V2019 };
        of_keywords.chain(has_more.then(beside))
    }

    pub(super) fn lies_between(&self, one: Draft, other: Draft) -> bool {
        (one < self.since) != (other < self.since)
    }
}

/// The drafts that have added, dropped or changed the keyword.
fn changed_in(keyword: &str, value: &Value) -> &'static [Draft] {
    match keyword {
        "const" | "contains" | "exclusiveMaximum" | "exclusiveMinimum" | "propertyNames" => {
            &[Draft::V6]
        }
        "if" => &[Draft::V7],
        "dependencies"
        | "dependentRequired"
        | "dependentSchemas"
        | "maxContains"
        | "minContains"
        | "unevaluatedItems"
        | "unevaluatedProperties" => &[Draft::V2019],
        "$recursiveRef" => &[Draft::V2019, Draft::V2020],
        "$dynamicRef" | "prefixItems" => &[Draft::V2020],
        "items" if value.is_array() => &[Draft::V2020],
        _ => &[],
    }
}
