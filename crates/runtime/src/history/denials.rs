//! The calls that a person has denied in a task.

use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(crate) struct Denials(Vec<Denial>);

#[derive(Clone, Debug)]
struct Denial {
    tool: String,
    args: Value,
    /// What the model was told, with the person's reason.
    words: String,
}

impl Denials {
    pub(crate) fn add(&mut self, tool: &str, args: &Value, words: &str) {
        self.0.retain(|denial| !denial.is_of(tool, args));
        self.0.push(Denial { tool: tool.into(), args: args.clone(), words: words.into() });
    }

    /// The words of the newest denial of an equal call, if there was one.
    pub(crate) fn find(&self, tool: &str, args: &Value) -> Option<&str> {
        self.0.iter().find(|denial| denial.is_of(tool, args)).map(|denial| denial.words.as_str())
    }
}

impl Denial {
    fn is_of(&self, tool: &str, args: &Value) -> bool {
        self.tool == tool && self.args == *args
    }
}

/// What a model is told of a call that the user has denied.
pub(crate) fn denial_words(reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("the user denied this call: {reason}"),
        None => "the user denied this call".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn denials() -> Denials {
        let mut denials = Denials::default();
        denials.add("mail", &json!({ "to": "a", "text": "b" }), "no");
        denials
    }

    #[test]
    fn the_order_of_arguments_does_not_matter() {
        assert_eq!(denials().find("mail", &json!({ "text": "b", "to": "a" })), Some("no"));
    }

    #[test]
    fn another_call_is_not_denied() {
        assert_eq!(denials().find("mail", &json!({ "to": "c", "text": "b" })), None);
        assert_eq!(denials().find("post", &json!({ "to": "a", "text": "b" })), None);
    }
}
