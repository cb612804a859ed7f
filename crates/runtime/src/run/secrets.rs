use std::sync::{
    Arc, PoisonError, RwLock, RwLockReadGuard,
    atomic::{AtomicBool, Ordering},
};

use serde_json::Value;

use crate::events::{Attachment, AttachmentData, TextEdit};

/// Shorter keys are dummies such as `x` or `ollama`, and masking them would garble text.
const MIN_SECRET_BYTES: usize = 12;
/// The text that replaces a key.
pub const MASK: &str = "[masked]";

/// The keys that no event may hold.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    keys: Arc<RwLock<Vec<String>>>,
    /// Whether a key has been masked in this run, or in one that it follows.
    has_masked: Arc<AtomicBool>,
}

impl Secrets {
    pub(crate) fn add(&self, secret: &str) {
        let secret = secret.trim();
        if secret.len() >= MIN_SECRET_BYTES && !self.keys().iter().any(|key| key == secret) {
            let mut keys = self.keys.write().unwrap_or_else(PoisonError::into_inner);
            keys.push(secret.to_owned());
            // Longest first, or a key that starts with another would keep its tail.
            keys.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    fn keys(&self) -> RwLockReadGuard<'_, Vec<String>> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Longest first.
    pub(crate) fn all(&self) -> Vec<String> {
        self.keys().clone()
    }

    /// A copy with the same keys, for a new run.
    pub(crate) fn for_run(&self, has_masked: bool) -> Self {
        Self { keys: self.keys.clone(), has_masked: Arc::new(has_masked.into()) }
    }

    pub(crate) fn has_masked(&self) -> bool {
        self.has_masked.load(Ordering::Relaxed)
    }

    /// Refuses a call that would write the mask where a key was. A model that has read a file sees
    /// only the mask, and would otherwise destroy the key by writing the file back.
    ///
    /// If the tool provides an `edit`, that is checked. Otherwise its arguments are.
    pub(crate) fn check_write(
        &self,
        edit: Option<&TextEdit>,
        args: Option<&Value>,
    ) -> Result<(), String> {
        let would_lose_key = match (edit, args) {
            (Some(TextEdit { old_text: Some(old), new_text: new, .. }), _) => {
                self.keys().iter().any(|key| old.matches(key).count() > new.matches(key).count())
                    && new.contains(MASK)
            }
            (None, Some(args)) => self.has_masked() && args.to_string().contains(MASK),
            _ => false,
        };
        if would_lose_key {
            return Err(format!(
                "this call was not made: `{MASK}` stands for a secret key that is hidden from you, and writing it would \
                 destroy that key; leave the lines that have it untouched, and edit only the others"
            ));
        }
        Ok(())
    }

    pub(crate) fn mask(&self, text: &mut String) {
        for secret in self.keys().iter() {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
                self.has_masked.store(true, Ordering::Relaxed);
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
                && self.keys().iter().any(|secret| text.contains(secret))
            {
                *text = self.masked(text.to_string()).into();
            }
        }
    }

    pub(crate) fn mask_within<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        whole: &mut T,
    ) {
        // Search the JSON text first, which takes far less memory than a tree of values.
        let has_key = |text: String| {
            self.keys()
                .iter()
                .any(|key| text.contains(Value::from(key.as_str()).to_string().trim_matches('"')))
        };
        if !self.keys().is_empty()
            && serde_json::to_string(&*whole).is_ok_and(has_key)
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
                if fields.keys().any(|key| self.keys().iter().any(|secret| key.contains(secret))) {
                    let unmasked = std::mem::take(fields).into_iter();
                    fields.extend(unmasked.map(|(key, field)| (self.masked(key), field)));
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}
