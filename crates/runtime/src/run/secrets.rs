use serde_json::Value;

use crate::events::{Attachment, AttachmentData};

/// Shorter keys are dummies such as `x` or `ollama`, and masking them would garble text.
const MIN_SECRET_BYTES: usize = 12;
const MASK: &str = "[masked]";

/// The keys that no event may hold.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() >= MIN_SECRET_BYTES {
            self.0.push(secret.to_owned());
            // Longest first, or a key that starts with another would keep its tail.
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    pub(crate) fn mask(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    pub(crate) fn masked(&self, mut text: String) -> String {
        self.mask(&mut text);
        text
    }

    pub(crate) fn mask_files(&self, files: &mut [Attachment]) {
        for file in files {
            if let AttachmentData::Text(text) = &mut file.data
                && self.0.iter().any(|secret| text.contains(secret))
            {
                *text = self.masked(text.to_string()).into();
            }
        }
    }

    pub(crate) fn mask_within<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        whole: &mut T,
    ) {
        if !self.0.is_empty()
            && let Ok(mut value) = serde_json::to_value(&*whole)
        {
            self.mask_json(&mut value);
            if let Ok(masked) = serde_json::from_value(value) {
                *whole = masked;
            }
        }
    }

    pub(crate) fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.mask_json(field));
                if fields.keys().any(|key| self.0.iter().any(|secret| key.contains(secret))) {
                    let unmasked = std::mem::take(fields).into_iter();
                    fields.extend(unmasked.map(|(key, field)| (self.masked(key), field)));
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}
