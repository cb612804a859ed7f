//! Cuts a result to what a model is shown, and tells the model how to reach the rest. Events still
//! carry the whole content.

use std::{
    borrow::Cow,
    sync::{Mutex, PoisonError},
};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    kept::MAX_RESULT_BYTES,
    shape,
    size::{self, FRAME_BYTES},
};
use crate::{
    events::{KeptResult, ToolResult},
    exact_json,
};

/// The tool that reads a kept result a page at a time.
pub(crate) const PAGER: &str = "read_result";
/// The room for the note on a cut, without the result's shape.
const NOTE_BYTES: usize = 280;
const MAX_SHAPE_BYTES: usize = 800;
/// The most that is shown of a result which cannot be shown whole. More would be paid for in every
/// later request, and would answer nothing that needs all of it.
const SAMPLE_BYTES: usize = 4000;
/// A model that can run scripts is not sent a larger result, even if that would fit.
const BYTES_BESIDE_SCRIPTS: usize = 100_000;

/// No model is sent a larger result, whether or not its window is known.
const MAX_SHOWN_BYTES: usize = 1 << 20;

/// The ways in which an agent can reach the rest of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Readers {
    pub(crate) has_pager: bool,
    pub(crate) has_scripts: bool,
}

impl Default for Readers {
    fn default() -> Self {
        Self { has_pager: true, has_scripts: false }
    }
}

/// The space for the results of one turn. Each result takes what it needs as it finishes, but
/// leaves a little for each one that has not.
pub(crate) struct Allowance {
    /// The bytes that are left, and the number of results still to come.
    left: Mutex<(usize, usize)>,
    reserved_each: usize,
}

impl Allowance {
    pub(crate) fn new(bytes: usize, results: usize) -> Self {
        Self { left: Mutex::new((bytes, results)), reserved_each: bytes / results.max(1) / 2 }
    }
}

/// What bounds one result.
pub(crate) struct Bounds<'a> {
    /// `None` if the model's window is not known.
    pub(crate) allowance: Option<&'a Allowance>,
    /// The tool's own limit, past which the start and the end are shown.
    pub(crate) most_shown: Option<usize>,
    /// The size of the text that will follow the result.
    pub(crate) trailing_bytes: usize,
    pub(crate) readers: Readers,
}

impl Bounds<'_> {
    pub(crate) fn fit(&self, result: &mut ToolResult) {
        let Some(allowance) = self.allowance else { return self.fit_into(result, usize::MAX) };
        let (bytes, pending) = &mut *allowance.left.lock().unwrap_or_else(PoisonError::into_inner);
        *pending = pending.saturating_sub(1);
        let most = bytes.saturating_sub(*pending * allowance.reserved_each);
        self.fit_into(result, most.saturating_sub(self.trailing_bytes));
        *bytes = bytes.saturating_sub((size::of_result(result) + self.trailing_bytes).min(most));
    }

    fn fit_into(&self, result: &mut ToolResult, room: usize) {
        let fits = size::of_result(result) <= room.max(FRAME_BYTES + NOTE_BYTES);
        let text_room = room.saturating_sub(FRAME_BYTES + NOTE_BYTES);
        if let Some((text, offset)) = page_of(result) {
            if !fits {
                result.prose = Some(shorter_page(text, offset, text_room));
            }
            return;
        }
        let beside_scripts = self.readers.has_scripts && !result.is_lasting;
        let usual = if beside_scripts { BYTES_BESIDE_SCRIPTS } else { MAX_SHOWN_BYTES };
        let most = self.most_shown.unwrap_or(usual);
        let bytes = result.text().len();
        if fits && bytes <= most {
            return;
        }
        let drops_files = !fits && !result.attachments.is_empty();
        if drops_files {
            result.attachments.clear();
            if bytes <= text_room.min(most) {
                let note = "[Cut to fit the context window: its attachments are left out.]";
                result.prose = Some(format!("{}\n{note}", result.text()));
                return;
            }
        }
        let shown = match self.most_shown {
            Some(most) => Shown::BothEnds(most.min(text_room)),
            None if result.is_lasting => Shown::Start(text_room),
            // The cause of a failure is most often at its end.
            None if result.is_error || result.failed_command().is_some() => {
                Shown::BothEnds(SAMPLE_BYTES.min(text_room))
            }
            None => Shown::Start(SAMPLE_BYTES.min(text_room)),
        };
        cut(result, shown, self.readers, drops_files);
    }
}

/// The text and the offset of a result that is a page already, which its own tool can go on from.
fn page_of(result: &ToolResult) -> Option<(&str, u64)> {
    result.content["total_chars"].as_u64()?;
    result.content["content"].as_str().zip(result.content["offset"].as_u64())
}

fn shorter_page(text: &str, offset: u64, bytes: usize) -> String {
    let head = &text[..text.floor_char_boundary(bytes)];
    let (shown, total) = (head.chars().count() as u64, text.chars().count());
    format!(
        "{head}\n[Cut to fit the context window: {shown} of {total} characters. \
         To read on, call again with offset={} and max_chars={}.]",
        offset + shown,
        shown.max(1)
    )
}

/// How many bytes of a result are shown, and which.
#[derive(Clone, Copy)]
enum Shown {
    Start(usize),
    BothEnds(usize),
}

/// What a script gets for a kept result: its content, read as JSON if it is a text that holds some.
pub(crate) fn as_data(result: &ToolResult) -> Cow<'_, Value> {
    if result.kept.as_ref().is_some_and(|kept| kept.is_only_prose) {
        return Cow::Owned(result.whole_text().into());
    }
    result.content.as_str().and_then(json_in).map_or(Cow::Borrowed(&result.content), Cow::Owned)
}

/// The list or object that `text` holds. Several in a row are a list: MCP servers send one so, and
/// JSON Lines are too.
fn json_in(mut text: &str) -> Option<Value> {
    let mut values = Vec::new();
    while let Some((value, rest)) = exact_json::split_first(text).ok()? {
        values.push((value.is_object() || value.is_array()).then_some(value)?);
        text = rest;
    }
    if values.len() > 1 { Some(values.into()) } else { values.pop() }
}

/// The name of a kept result, or `None` if it cannot be kept.
fn name_for(whole: &str, readers: Readers) -> Option<String> {
    let can_be_read = readers.has_pager || readers.has_scripts;
    (can_be_read && whole.len() <= MAX_RESULT_BYTES).then(|| {
        let [a, b, c, d, e, ..] = <[u8; 32]>::from(Sha256::digest(whole));
        format!("r{:010x}", u64::from_be_bytes([0, 0, 0, a, b, c, d, e]))
    })
}

/// Keeps the `whole` text of a result that its tool has cut.
pub(crate) fn keep_beside(result: &mut ToolResult, whole: String, readers: Readers) {
    let Some(name) = name_for(&whole, readers) else { return };
    let (total, advice) = (whole.chars().count(), advice(&name, 0, readers));
    let note = format!("[The output is kept, as a text of {total} characters. {advice}]");
    result.prose = Some(format!("{}\n{note}", result.text()));
    result.kept = Some(Box::new(KeptResult { name, prose: Some(whole), is_only_prose: true }));
}

fn shape_note(result: &ToolResult, bytes: usize) -> String {
    match &*as_data(result) {
        Value::String(text) => format!(" It is a text of {} lines.", text.lines().count()),
        data => {
            let shape = shape::of(data);
            let end = shape.floor_char_boundary(bytes);
            format!(" It is JSON: {}{}.", &shape[..end], if end < shape.len() { "…" } else { "" })
        }
    }
}

fn advice(name: &str, offset: usize, readers: Readers) -> String {
    let script = format!("In a script, `await result(\"{name}\")` gives all of it.");
    let pager = format!("To read on, call `{PAGER}` with step=\"{name}\" and offset={offset}.");
    match (readers.has_scripts, readers.has_pager) {
        (true, true) => format!("{script} {pager}"),
        (true, false) => script,
        (false, _) => pager,
    }
}

fn cut(result: &mut ToolResult, shown: Shown, readers: Readers, drops_files: bool) {
    let whole = result.whole_text();
    let (Shown::Start(bytes) | Shown::BothEnds(bytes)) = shown;
    let shape = shape_note(result, MAX_SHAPE_BYTES.min(bytes / 2));
    let bytes = bytes.saturating_sub(shape.len());
    let tail_bytes = if matches!(shown, Shown::BothEnds(_)) { bytes / 2 } else { 0 };
    let head = &whole[..whole.floor_char_boundary(bytes - tail_bytes)];
    let tail = &whole[whole.ceil_char_boundary(whole.len().saturating_sub(tail_bytes))..];
    let [offset, at_end, total] = [head, tail, &whole].map(|text| text.chars().count());

    let name = name_for(&whole, readers);
    let advice = match &name {
        Some(name) => advice(name, offset, readers),
        None => "The rest is not kept; call again and ask for less at a time.".into(),
    };
    let files = if drops_files { ", without its attachments" } else { "" };
    let mut prose = format!(
        "{head}\n[Cut to fit the context window: {} of {total} characters{files}.{shape} {advice}]",
        offset + at_end
    );
    if !tail.is_empty() {
        prose.extend(["\n", tail]);
    }
    let shown_before = result.prose.replace(prose);
    if result.kept.is_none() {
        let keep = |name| KeptResult { name, prose: shown_before, is_only_prose: false };
        result.kept = name.map(keep).map(Box::new);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::events::ToolCall;

    const SCRIPTS: Readers = Readers { has_pager: true, has_scripts: true };

    fn fitted(
        content: Value,
        room: usize,
        most_shown: Option<usize>,
        readers: Readers,
    ) -> ToolResult {
        let mut result = ToolResult::new(&ToolCall::new("1", "tool", json!({})), content, false);
        let allowance = Allowance::new(room, 1);
        Bounds { allowance: Some(&allowance), most_shown, trailing_bytes: 0, readers }
            .fit(&mut result);
        result
    }

    fn records(count: u32) -> String {
        Value::from_iter((0..count).map(|id| json!({ "id": id, "name": "é".repeat(9) })))
            .to_string()
    }

    #[test]
    fn a_result_that_fits_is_left_alone() {
        let result = fitted(records(5000).into(), 1 << 20, None, Readers::default());
        assert_eq!((result.prose, result.kept), (None, None));
    }

    #[test]
    fn a_result_that_does_not_fit_shows_a_sample_and_its_shape() {
        let result = fitted(records(5000).into(), 100_000, None, Readers::default());
        let text = result.text();
        assert!(text.len() < SAMPLE_BYTES + NOTE_BYTES, "{}", text.len());
        assert!(text.contains("[5000 × {id: number, name: string}]"), "{text}");
        assert!(text.contains(PAGER) && !text.contains("script"), "{text}");
        assert_eq!(result.whole_text(), records(5000));
    }

    #[test]
    fn a_model_with_scripts_is_not_sent_a_large_result_that_would_fit() {
        let result = fitted(records(5000).into(), 1 << 20, None, SCRIPTS);
        let call = format!("await result(\"{}\")", result.kept.as_ref().unwrap().name);
        assert!(result.text().contains(&call));
    }

    #[test]
    fn a_tools_own_limit_shows_both_ends() {
        let result =
            fitted(format!("first{}last", "x".repeat(9000)).into(), 1 << 20, Some(1000), SCRIPTS);
        assert!(result.text().starts_with("first") && result.text().ends_with("last"));
    }

    #[test]
    fn json_values_in_a_row_are_a_list_and_other_text_stays_text() {
        assert_eq!(json_in("{\"a\": 1}\n{\n\"a\": 2\n}\n"), Some(json!([{ "a": 1 }, { "a": 2 }])));
        assert_eq!(json_in(" [1] "), Some(json!([1])));
        for text in ["", "1 2", "[1] and more", "[INFO] started"] {
            assert_eq!(json_in(text), None, "{text}");
        }
    }

    #[test]
    fn the_name_follows_from_all_of_the_content() {
        let name = |count| fitted(records(count).into(), 9000, None, SCRIPTS).kept.unwrap().name;
        assert_eq!(name(5000), name(5000));
        assert_ne!(name(5000), name(5001));
    }

    #[test]
    fn what_is_shown_stays_within_the_room() {
        for room in [400, 700, 3000, 9000] {
            for most_shown in [None, Some(40_000)] {
                let result = fitted(records(5000).into(), room, most_shown, SCRIPTS);
                assert!(size::of_result(&result) <= room, "{room}: {}", result.text());
            }
        }
    }
}
