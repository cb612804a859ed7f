//! Makes one schema of several files.
//!
//! A schema goes to models, providers and clients, none of which can read our files. So what a
//! `$ref` names in another file is copied under `$defs`. Only that part is copied, since each
//! request pays for the schema's length.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::schema_drafts::{Change, Draft};
use crate::{
    diagnostic::Diagnostic,
    document::{self, Document},
};

const MAX_PARTS: usize = 1000;
/// Keywords whose values are data, where `$ref` means nothing.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// Keywords whose values are schemas by name, where no name is a keyword.
const BY_NAME: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
/// Keywords that only help to find a schema. A copied part is found by its new name.
const FOR_FINDING: [&str; 5] = ["$anchor", "$defs", "$id", "$schema", "definitions"];
const ANNOTATIONS: [&str; 3] = ["$comment", "description", "title"];

pub(super) enum Fault {
    /// It has its place in a schema's file.
    InFile(Diagnostic),
    /// It has no place yet.
    InReference(Diagnostic),
}

/// The schema in the file at `path`. Each file that it tries to read is added to `paths`.
pub(super) fn read(path: &Path, paths: &mut Vec<PathBuf>) -> Result<Value, Fault> {
    let schema = open(path, paths, "the path is relative to this file")?;
    inline(schema, path, paths)
}

/// Like [`read`], for a `schema` that is written in the file at `path`.
pub(super) fn inline(
    mut schema: Value,
    path: &Path,
    paths: &mut Vec<PathBuf>,
) -> Result<Value, Fault> {
    let own = File { path: tidy(path), value: schema.clone() };
    let mut assembly = Assembly { files: vec![own], parts: Vec::new(), changes: Vec::new(), paths };
    let is_only_a_reference = schema.as_object().is_some_and(|fields| {
        let says_nothing = |key: &str| FOR_FINDING.contains(&key) || ANNOTATIONS.contains(&key);
        fields.keys().all(|key| key == "$ref" || says_nothing(key))
    });
    assembly.redirect_all(&mut schema, 0)?;
    let mut copies = Map::new();
    while let Some(Part { file, pointer, name }) = assembly.parts.get(copies.len()).cloned() {
        let mut copy = assembly.files[file].value.pointer(&pointer).cloned().unwrap_or_default();
        assembly.redirect_all(&mut copy, file)?;
        copies.insert(name, copy);
    }
    let Some(fields) = schema.as_object_mut().filter(|_| !copies.is_empty()) else {
        return Ok(schema);
    };
    if is_only_a_reference {
        assembly.lift(fields, &mut copies);
    }
    if !copies.is_empty()
        && let Value::Object(definitions) = fields.entry("$defs").or_insert(Map::new().into())
    {
        definitions.extend(copies);
    }
    assembly.check_drafts(Draft::of(&schema).unwrap_or_default())?;
    Ok(schema)
}

struct File {
    path: PathBuf,
    value: Value,
}

/// A schema in another file, and its name under `$defs`.
#[derive(Clone)]
struct Part {
    file: usize,
    pointer: String,
    name: String,
}

struct Assembly<'a> {
    /// The first holds the schema that is being assembled.
    files: Vec<File>,
    parts: Vec<Part>,
    /// What the parts use that not all drafts read alike, each with its file.
    changes: Vec<(usize, Change)>,
    paths: &'a mut Vec<PathBuf>,
}

impl Assembly<'_> {
    /// Points each reference in `schema`, which is from `file`, at its place in the whole.
    fn redirect_all(&mut self, schema: &mut Value, file: usize) -> Result<(), Fault> {
        let mut pending = vec![schema];
        while let Some(schema) = pending.pop() {
            let fields = match schema {
                Value::Object(fields) => fields,
                Value::Array(schemas) => {
                    pending.extend(schemas);
                    continue;
                }
                _ => continue,
            };
            if file > 0 {
                fields.retain(|key, _| !FOR_FINDING.contains(&key.as_str()));
                self.changes.extend(Change::all_in(fields).map(|change| (file, change)));
            }
            for (key, value) in fields {
                if let ("$ref", Value::String(reference)) = (key.as_str(), &mut *value) {
                    self.redirect(reference, file)?;
                } else if BY_NAME.contains(&key.as_str()) {
                    pending.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
                } else if !DATA.contains(&key.as_str()) {
                    pending.push(value);
                }
            }
        }
        Ok(())
    }

    fn redirect(&mut self, reference: &mut String, from: usize) -> Result<(), Fault> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let declares_it = |schema: &Value| {
            let id = schema["$id"].as_str().unwrap_or_default().trim_end_matches('#');
            id.strip_suffix(address).is_some_and(|base| base.is_empty() || base.ends_with('/'))
        };
        let declared =
            if address.is_empty() { None } else { find(&self.files[from].value, &declares_it) };
        // The validator resolves these by itself.
        if from == 0 && (address.is_empty() || declared.is_some()) {
            return Ok(());
        }
        let (file, base) = match declared {
            Some(pointer) => (from, pointer),
            None if address.is_empty() => (from, String::new()),
            None if is_url(address) => return self.leave_url(reference, from),
            None => (self.file_at(address, from)?, String::new()),
        };
        if file == 0 {
            *reference = format!("#{fragment}");
            return Ok(());
        }
        let File { path, value } = &self.files[file];
        let fragment = decoded(fragment);
        let pointer = if fragment.is_empty() || fragment.starts_with('/') {
            Some(base + &fragment).filter(|pointer| value.pointer(pointer).is_some())
        } else {
            find(value, &|schema| {
                schema["$anchor"] == fragment || schema["$id"] == format!("#{fragment}")
            })
        };
        let Some(pointer) = pointer else {
            let why = format!("{} has nothing at `#{fragment}`", path.display());
            let hint = "a part is named by its keys, like `labels.json#/$defs/label`";
            return Err(self.fault(reference, from, &why, hint));
        };
        if self.parts.len() == MAX_PARTS {
            let why = format!("the schema takes over {MAX_PARTS} parts from other files");
            return Err(self.fault(reference, from, &why, "use a smaller schema"));
        }
        *reference = format!("#/$defs/{}", self.name_of(file, pointer));
        Ok(())
    }

    /// Refuses a part that would mean something else under the draft of the `whole`. A file that
    /// declares no draft has that one.
    fn check_drafts(&self, whole: Draft) -> Result<(), Fault> {
        for (file, change) in &self.changes {
            let File { path, value } = &self.files[*file];
            let own = Draft::of(value).unwrap_or(whole);
            if change.lies_between(own, whole) {
                let message = format!(
                    "{} is of {own} and uses {}, which means something else in {whole}, the draft of the schema in {}",
                    path.display(),
                    change.what,
                    self.files[0].path.display()
                );
                let hint = "write both for the same draft, and name it in `$schema`";
                return Err(Fault::InReference(Diagnostic::error(message).with_hint(hint)));
            }
        }
        Ok(())
    }

    /// The validator has the schemas of JSON Schema itself built in.
    fn leave_url(&self, reference: &str, from: usize) -> Result<(), Fault> {
        if reference.split('/').nth(2) == Some("json-schema.org") {
            return Ok(());
        }
        let hint = "save that schema as a file, and give its path from the file that refers to it";
        Err(self.fault(reference, from, "llm-do fetches no schema", hint))
    }

    fn fault(&self, reference: &str, from: usize, why: &str, hint: &str) -> Fault {
        let file = self.files[from].path.display();
        let message = format!("cannot follow the `$ref` `{reference}` in {file}: {why}");
        Fault::InReference(Diagnostic::error(message).with_hint(hint))
    }

    fn file_at(&mut self, address: &str, from: usize) -> Result<usize, Fault> {
        let referrer = &self.files[from].path;
        let path = tidy(&referrer.with_file_name(decoded(address)));
        if let Some(known) = self.files.iter().position(|file| file.path == path) {
            return Ok(known);
        }
        let hint = format!("the `$ref` `{address}` is relative to {}", referrer.display());
        let value = open(&path, self.paths, &hint)?;
        self.files.push(File { path, value });
        Ok(self.files.len() - 1)
    }

    /// The part's name under `$defs`. A model reads it, so it is the name that the part had.
    fn name_of(&mut self, file: usize, pointer: String) -> String {
        if let Some(part) = self.parts.iter().find(|p| p.file == file && p.pointer == pointer) {
            return part.name.clone();
        }
        let stem = self.files[file].path.file_stem().unwrap_or_default().to_string_lossy();
        let own = pointer.rsplit_once('/').map_or(&*stem, |(_, key)| key);
        let plain = own.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let mut name = plain.clone();
        for number in 2.. {
            let is_taken = self.files[0].value["$defs"].get(&name).is_some();
            if !is_taken && self.parts.iter().all(|part| part.name != name) {
                break;
            }
            name = format!("{plain}_{number}");
        }
        self.parts.push(Part { file, pointer, name: name.clone() });
        name
    }

    /// Puts a part in the place of a schema that only refers to it. Providers and tables look for
    /// `type` and `properties` at the top.
    fn lift(&self, top: &mut Map<String, Value>, copies: &mut Map<String, Value>) {
        // Each part is tried once, which ends a circle of references.
        for _ in 0..self.parts.len() {
            let Some(reference) = top.get("$ref").cloned() else { return };
            let name = reference.as_str().and_then(|text| text.strip_prefix("#/$defs/"));
            let Some(part) = self.parts.iter().find(|part| Some(&*part.name) == name) else {
                return;
            };
            let Some(Value::Object(fields)) = copies.get(&part.name).cloned() else { return };
            let is_only_a_reference =
                fields.keys().all(|key| key == "$ref" || ANNOTATIONS.contains(&key.as_str()));
            top.shift_remove("$ref");
            let draft = self.files[part.file].value.get("$schema").cloned();
            for (key, value) in
                draft.map(|draft| ("$schema".into(), draft)).into_iter().chain(fields)
            {
                top.entry(key).or_insert(value);
            }
            let refers =
                |value: &Value| find(value, &|schema| schema["$ref"] == reference).is_some();
            if !top.values().chain(copies.values()).any(refers) {
                copies.shift_remove(&part.name);
            }
            if !is_only_a_reference {
                return;
            }
        }
    }
}

fn open(path: &Path, paths: &mut Vec<PathBuf>, hint: &str) -> Result<Value, Fault> {
    paths.push(path.into());
    let text = document::read_text(path)
        .map_err(|error| Fault::InReference(document::unreadable(path, &error).with_hint(hint)))?;
    Ok(Document::parse(path, text).map_err(Fault::InFile)?.into_value())
}

/// The JSON pointer of the first object in `value` that `is_it`.
fn find(value: &Value, is_it: &dyn Fn(&Value) -> bool) -> Option<String> {
    let below = |key: &str, inner| {
        let rest = find(inner, is_it)?;
        Some(format!("/{}{rest}", key.replace('~', "~0").replace('/', "~1")))
    };
    match value {
        Value::Object(_) if is_it(value) => Some(String::new()),
        Value::Object(fields) => fields.iter().find_map(|(key, inner)| below(key, inner)),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, inner)| below(&index.to_string(), inner))
        }
        _ => None,
    }
}

/// One letter before a colon is a Windows drive.
fn is_url(address: &str) -> bool {
    address.split_once(':').is_some_and(|(scheme, _)| scheme.len() > 1 && !scheme.contains('/'))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Resolves `..` as a URI does, so that each file has one path.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && tidied.file_name().is_some() {
            tidied.pop();
        } else {
            tidied.push(part);
        }
    }
    tidied
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assembled(schema: Value, files: &[(&str, Value)]) -> Value {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content.to_string()).unwrap();
        }
        let mut paths = Vec::new();
        let Ok(schema) = inline(schema, &folder.path().join("main.json"), &mut paths) else {
            panic!("it was refused");
        };
        let expected: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
        assert_eq!(paths, expected);
        schema
    }

    #[test]
    fn only_the_parts_that_are_used_are_copied_each_under_a_free_name() {
        let schema = json!({
            "$defs": {"x": {"type": "null"}},
            "properties": {"enum": {"$ref": "sub/a%20b.json#/$defs/x"}},
        });
        let first = json!({"$id": "https://example.com/a", "$defs": {
            "x": {"prefixItems": [{"$ref": "#y"}]},
            "y": {"$anchor": "y", "anyOf": [{"$ref": "../last.json"}]},
            "unused": {"$ref": "missing.json"},
        }});
        let last = json!({"not": {"$ref": "main.json#/$defs/x"}, "const": {"$ref": "data"}});
        let expected = json!({
            "properties": {"enum": {"$ref": "#/$defs/x_2"}},
            "$defs": {
                "x": {"type": "null"},
                "x_2": {"prefixItems": [{"$ref": "#/$defs/y"}]},
                "y": {"anyOf": [{"$ref": "#/$defs/last"}]},
                "last": {"not": {"$ref": "#/$defs/x"}, "const": {"$ref": "data"}},
            },
        });
        assert_eq!(assembled(schema, &[("sub/a b.json", first), ("last.json", last)]), expected);
    }

    #[test]
    fn a_schema_that_only_refers_to_a_file_becomes_that_file() {
        let flat = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "string"});
        let files = [("a.json", json!({"$ref": "b.json"})), ("b.json", flat.clone())];
        assert_eq!(assembled(json!({"$ref": "a.json"}), &files), flat);

        let tree = json!({"type": "array", "items": {"$ref": "#"}});
        let copy = json!({"type": "array", "items": {"$ref": "#/$defs/tree"}});
        let mut expected = copy.clone();
        expected["$defs"] = json!({"tree": copy});
        assert_eq!(assembled(json!({"$ref": "tree.json"}), &[("tree.json", tree)]), expected);
    }

    #[test]
    fn references_that_a_schema_resolves_by_itself_are_kept() {
        let schema = json!({
            "$id": "https://example.com/main",
            "$defs": {"a": {"$id": "https://example.com/a.json"}},
            "anyOf": [
                {"$ref": "a.json"},
                {"$ref": "#/$defs/a"},
                {"$ref": "https://json-schema.org/draft/2020-12/schema"},
            ],
        });
        assert_eq!(assembled(schema.clone(), &[]), schema);
    }

    #[test]
    fn a_part_that_the_draft_of_the_whole_would_misread_is_refused() {
        let old = "http://json-schema.org/draft-07/schema#";
        let new = "https://json-schema.org/draft/2020-12/schema";
        let folder = tempfile::tempdir().unwrap();
        let refusal = |schema: &Value, part: Value| {
            std::fs::write(folder.path().join("p.json"), part.to_string()).unwrap();
            match inline(schema.clone(), &folder.path().join("main.json"), &mut Vec::new()) {
                Ok(_) => None,
                Err(Fault::InFile(fault) | Fault::InReference(fault)) => Some(fault.to_string()),
            }
        };
        let of_default = json!({"properties": {"a": {"$ref": "p.json"}}});
        let of_old = json!({"$schema": old, "properties": {"a": {"$ref": "p.json"}}});
        let tuple = json!({"$schema": old, "items": [{"type": "integer"}]});
        for (schema, part) in [
            (&of_old, json!({"$schema": new, "prefixItems": [{"type": "integer"}]})),
            (&of_old, json!({"$schema": new, "items": {"$ref": "#", "minItems": 1}})),
            (&of_default, tuple.clone()),
        ] {
            let said = refusal(schema, part).unwrap();
            let named = ["main.json", "p.json", "draft-07", "2020-12"];
            assert!(named.iter().all(|name| said.contains(name)), "{said}");
        }
        let alike = json!({"$schema": new, "properties": {"prefixItems": {"items": {}}}});
        assert_eq!(refusal(&of_old, alike), None);
        assert_eq!(refusal(&of_old, tuple.clone()), None);
        assert_eq!(refusal(&json!({"$ref": "p.json"}), tuple), None);
    }
}
