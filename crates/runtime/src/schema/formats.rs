//! The keyword `format`, which is checked whatever draft a schema names.
//!
//! The newer drafts make it a mere note, and the older ones lack some formats. Whoever writes
//! `format: date` means neither. A format that no draft has, such as OpenAPI's `int32`, is ignored.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::json;

use super::meter::Metered;

/// The formats that the validator ignores under some older draft.
const OF_LATER_DRAFTS: [&str; 8] = [
    "duration",
    "iri",
    "iri-reference",
    "json-pointer",
    "relative-json-pointer",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// Each of those formats, with its check as the newest draft has it.
pub(super) fn of_later_drafts()
-> impl Iterator<Item = (&'static str, impl Fn(&str) -> bool + Send + Sync + 'static)> {
    OF_LATER_DRAFTS.into_iter().map(|name| {
        let validator = OnceLock::new();
        let check = move |text: &str| {
            let validator = validator.get_or_init(|| validator_of(name));
            validator.as_ref().is_some_and(|validator| validator.is_valid(&text.into()))
        };
        (name, check)
    })
}

fn validator_of(name: &str) -> Option<Validator<Metered>> {
    let options = jsonschema::options_for::<Metered>().should_validate_formats(true);
    options.build(&json!({ "format": name })).ok()
}

/// A valid value, for the formats whose name does not say how to write one.
pub(super) fn example(name: &str) -> Option<&'static str> {
    match name {
        "date" => Some("2030-01-31"),
        "date-time" => Some("2030-01-31T09:30:00Z, with Z or an offset such as +01:00"),
        "time" => Some("09:30:00Z, with Z or an offset such as +01:00"),
        "duration" => Some("P1DT2H30M"),
        "uri" => Some("https://example.com/page"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Schema;

    #[test]
    fn a_format_holds_under_every_draft() {
        let drafts = [
            None,
            Some("http://json-schema.org/draft-04/schema#"),
            Some("http://json-schema.org/draft-07/schema#"),
            Some("https://json-schema.org/draft/2019-09/schema"),
            Some("https://json-schema.org/draft/2020-12/schema"),
        ];
        for (format, valid, invalid) in [
            ("date", "2024-02-29", "2022-02-31"),
            ("date-time", "2024-02-29T09:30:00+01:00", "2024-02-29T25:00:00Z"),
            ("time", "09:30:00Z", "banana"),
            ("email", "sales@example.com", "banana"),
            ("uuid", "123e4567-e89b-12d3-a456-426614174000", "banana"),
            ("uri", "https://example.com/a", "banana"),
            ("duration", "PT2H", "banana"),
            ("ipv4", "127.0.0.1", "127.0.0.256"),
        ] {
            for draft in drafts {
                let mut schema = json!({ "type": "string", "format": format });
                if let Some(draft) = draft {
                    schema["$schema"] = draft.into();
                }
                let schema = Schema::new(schema);
                assert_eq!(schema.check(&valid.into()), Ok(()), "{format} in {draft:?}");
                assert!(schema.check(&invalid.into()).is_err(), "{format} in {draft:?}");
            }
        }
    }

    #[test]
    fn an_unknown_format_leaves_the_rest_of_the_schema_in_force() {
        for format in ["int32", "path", "binary"] {
            let schema = Schema::new(json!({ "type": "string", "format": format }));
            assert_eq!(schema.check(&"banana".into()), Ok(()));
            assert!(schema.check(&1.into()).is_err());
        }
    }
}
