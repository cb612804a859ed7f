//! Joins the streamed fragments of tool calls. Some servers omit `index` or `id` and others reuse
//! them, so neither is trusted alone, and `index` is never used as a position in the list.

use llm_do_runtime::{
    events::{Block, BlockContent},
    exact_json,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::chunk::CallFragment;

#[derive(Default)]
pub(super) struct Calls(Vec<PartialCall>);

#[derive(Default)]
struct PartialCall {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

impl From<CallFragment> for PartialCall {
    fn from(CallFragment { index, id, function, extra_content }: CallFragment) -> Self {
        let function = function.unwrap_or_default();
        let arguments = match function.arguments {
            Value::String(text) => text,
            Value::Null => String::new(),
            whole => whole.to_string(),
        };
        Self {
            index,
            id: id.unwrap_or_default(),
            name: function.name.unwrap_or_default(),
            arguments,
            extra_content,
        }
    }
}

impl PartialCall {
    fn has_whole_arguments(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Whether `fragment` starts a new call, although its id or index matches this one.
    fn is_followed_by(&self, fragment: &Self) -> bool {
        if fragment.name.is_empty() || self.name.is_empty() {
            return false;
        }
        let starts_arguments = fragment.arguments.trim_start().starts_with('{');
        fragment.name != self.name
            || (fragment.index.is_some() && fragment.index != self.index)
            || (starts_arguments && self.has_whole_arguments())
    }
}

impl Calls {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a fragment, and returns its size in bytes.
    pub(super) fn take(&mut self, fragment: CallFragment) -> usize {
        let fragment = PartialCall::from(fragment);
        let bytes = fragment.id.len() + fragment.name.len() + fragment.arguments.len();
        match self.owner_of(&fragment).map(|position| &mut self.0[position]) {
            Some(call) if !call.is_followed_by(&fragment) => {
                if call.name.is_empty() {
                    call.name = fragment.name;
                }
                call.arguments.push_str(&fragment.arguments);
                call.extra_content = call.extra_content.take().or(fragment.extra_content);
            }
            _ => self.0.push(fragment),
        }
        bytes
    }

    fn owner_of(&self, fragment: &PartialCall) -> Option<usize> {
        let newest = |matches: &dyn Fn(&PartialCall) -> bool| self.0.iter().rposition(matches);
        let by_id = |call: &PartialCall| fragment.id.is_empty() || call.id == fragment.id;
        let by_index =
            |call: &PartialCall| fragment.index.is_none() || call.index == fragment.index;
        newest(&|call| by_id(call) && by_index(call)).or_else(|| {
            // A fragment that names no tool cannot open a call, whatever its id and index say.
            let last = self.0.len().checked_sub(1)?;
            let continues = fragment.name.is_empty() && !fragment.arguments.is_empty();
            (continues && !self.0[last].has_whole_arguments()).then_some(last)
        })
    }

    pub(super) fn into_blocks(self) -> impl Iterator<Item = Block> {
        let calls = self
            .0
            .into_iter()
            .filter(|call| !call.name.is_empty() || !call.arguments.trim().is_empty());
        calls.map(|call| {
            let data = call.extra_content.map(|extra| json!({ "extra_content": extra }));
            Block::from(BlockContent::ToolCall(exact_json::tool_call(
                call.id,
                call.name,
                &call.arguments,
            )))
            .with_provider_data(data)
        })
    }
}
