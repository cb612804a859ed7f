//! Picks a model's files from those of a folder or a repository.

use std::{collections::BTreeMap, fs, path::Path};

use super::Format;

/// Without these, safetensors are not a model.
const REQUIRED: [&str; 2] = ["config.json", "tokenizer.json"];
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const OPTIONAL: [&str; 4] = [
    TOKENIZER_CONFIG,
    "chat_template.jinja",
    "generation_config.json",
    "model.safetensors.index.json",
];
/// What to take from several GGUF files when the user does not say.
const PREFERRED: [&str; 2] = ["Q4_K_M", "Q8_0"];

/// The files that make one model, named from its folder with `/`.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(crate) format: Format,
    pub(crate) weights: Vec<String>,
    /// Configuration, tokenizer and template.
    pub(crate) companions: Vec<String>,
}

impl Selection {
    /// `variant` picks a GGUF file, by its name or its quantization. An error says why `names`
    /// hold no such model.
    pub(crate) fn choose(names: &[String], variant: Option<&str>) -> Result<Self, String> {
        let has = |name: &&str| names.iter().any(|other| other == name);
        let safetensors = models(names, ".safetensors");
        let safetensors = ["model", "model.safetensors"].iter().find_map(|&m| safetensors.get(m));
        let (format, weights) = match safetensors.filter(|_| variant.is_none()) {
            Some(weights) => match REQUIRED.iter().find(|name| !has(name)) {
                Some(name) => return Err(format!("it has no {name}")),
                None => (Format::Safetensors, weights.clone()),
            },
            None => (Format::Gguf, choose_gguf(&models(names, ".gguf"), variant)?),
        };
        if let Some((_, parts)) = split_part(&weights[0]).filter(|(_, n)| *n != weights.len()) {
            return Err(format!("it has {} of the {parts} parts of its weights", weights.len()));
        }
        let companions = REQUIRED.into_iter().chain(OPTIONAL).filter(has).map(String::from);
        Ok(Self { format, weights, companions: companions.collect() })
    }

    /// False for what another client leaves when it fetches a model's weights alone.
    pub(crate) fn has_template_source(&self) -> bool {
        self.format == Format::Gguf || self.companions.iter().any(|name| name == TOKENIZER_CONFIG)
    }
}

/// The files with this extension, by the name of the model that they are parts of.
type Models<'a> = BTreeMap<&'a str, Vec<String>>;

fn models<'a>(names: &'a [String], extension: &str) -> Models<'a> {
    let mut models = Models::new();
    for name in names {
        let Some(stem) = name.strip_suffix(extension) else { continue };
        let model = split_part(name).map_or(stem, |(model, _)| model);
        models.entry(model).or_default().push(name.clone());
    }
    for parts in models.values_mut() {
        parts.sort();
    }
    models
}

/// `model-00001-of-00003.gguf` gives `model` and 3.
fn split_part(name: &str) -> Option<(&str, usize)> {
    let (numbered, parts) = name.rsplit_once('.')?.0.rsplit_once("-of-")?;
    Some((numbered.rsplit_once('-')?.0, parts.parse().ok()?))
}

fn choose_gguf(models: &Models<'_>, variant: Option<&str>) -> Result<Vec<String>, String> {
    let only = |variant: &str| {
        let named = models.values().find(|parts| parts.iter().any(|part| part == variant));
        let mut matches = models.iter().filter(|(model, _)| is_variant(model, variant));
        named.or(matches.next().filter(|_| matches.next().is_none()).map(|(_, parts)| parts))
    };
    let chosen = match variant {
        Some(variant) => only(variant),
        None if models.len() == 1 => models.values().next(),
        None => PREFERRED.into_iter().find_map(only),
    };
    chosen.cloned().ok_or_else(|| {
        let files: Vec<_> = models.values().map(|parts| parts[0].as_str()).collect();
        match (variant, files.join(", ")) {
            (None, files) if files.is_empty() => "it has no model.safetensors or GGUF file".into(),
            (Some(_), files) if files.is_empty() => "it has no GGUF file".into(),
            (Some(variant), files) => format!("`{variant}` does not pick one of {files}"),
            (None, files) => format!("it has several GGUF files; add `:FILE` with one of {files}"),
        }
    })
}

/// Whether `model` ends in the word `variant`, so that `F16` is not found in `BF16`.
fn is_variant(model: &str, variant: &str) -> bool {
    let (model, variant) = (model.to_lowercase(), variant.to_lowercase());
    model.strip_suffix(&variant).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
}

/// The files in `folder` and `depth` levels below it. A link to nothing is no file.
pub(crate) fn list_files(folder: &Path, depth: usize) -> std::io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, Ok(name)) = (entry.path(), entry.file_name().into_string()) else { continue };
        if path.is_file() {
            names.push(name);
        } else if path.is_dir() && depth > 0 {
            names.extend(list_files(&path, depth - 1)?.iter().map(|file| format!("{name}/{file}")));
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(names: &str, variant: Option<&str>) -> Result<String, String> {
        let names: Vec<_> = names.split(' ').map(String::from).collect();
        Selection::choose(&names, variant).map(|selection| selection.weights.join(" "))
    }

    #[test]
    fn safetensors_come_first_unless_a_variant_is_named() {
        let names = "config.json tokenizer.json model.safetensors adapter.safetensors m-q8_0.gguf";
        assert_eq!(choose(names, None).unwrap(), "model.safetensors");
        assert_eq!(choose(names, Some("Q8_0")).unwrap(), "m-q8_0.gguf");
    }

    #[test]
    fn a_variant_is_a_whole_word_or_a_whole_name() {
        let names = "m-BF16.gguf m-F16.gguf m.Q4_K_M.gguf m-Q8_0.gguf";
        assert_eq!(choose(names, None).unwrap(), "m.Q4_K_M.gguf");
        assert_eq!(choose(names, Some("f16")).unwrap(), "m-F16.gguf");
        assert_eq!(choose(names, Some("m-BF16.gguf")).unwrap(), "m-BF16.gguf");
        assert!(choose(names, Some("Q4")).unwrap_err().contains("m-Q8_0.gguf"));
        assert!(choose("a.gguf b.gguf", None).unwrap_err().contains("one of a.gguf, b.gguf"));
    }

    #[test]
    fn weights_in_parts_must_all_be_there() {
        let names = "q/m-00002-of-00002.gguf q/m-00001-of-00002.gguf";
        assert_eq!(choose(names, None).unwrap(), "q/m-00001-of-00002.gguf q/m-00002-of-00002.gguf");
        let names = "config.json tokenizer.json model-00002-of-00003.safetensors";
        assert!(choose(names, None).unwrap_err().contains("1 of the 3 parts"));
    }
}
