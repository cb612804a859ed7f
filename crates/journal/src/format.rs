//! The records of a journal. Each is a JSON object on one line, whose last key is `sum`.
//!
//! ```json
//! {"version":2,"run_id":"5f…","started_at_ms":1798000000000,"agent":"main","prompt":"Hi",…,"sum":"0c2f81aa"}
//! {"at":1798000000003,"event":{"state_changed":"running"},"sum":"77e1b20d"}
//! {"at":1798000000009,"deltas":{"scope":{…},"message_id":"m1","reasoning":false,"pieces":["He","llo"]},"sum":"…"}
//! {"end":{"status":"completed","duration_ms":12,"usage":{…}},"sum":"…"}
//! ```

use std::{collections::BTreeMap, sync::Arc};

use llm_do_runtime_events::{AgentScope, EventKind, MessageId, RunId, RuntimeEvent, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Marks, Status};

/// The newest version. Every earlier one is read too.
pub const FORMAT_VERSION: u64 = 3;
/// Version 3 adds reruns, which an earlier release would resume as if they had done nothing, and the
/// runs of programs, which it would resume without their functions. Any other run is written in the
/// version that such a release can read.
const WIDELY_READ_VERSION: u64 = 2;

/// A tool's JSON may be nested up to the parser's usual limit, and a record adds levels around it.
const MAX_NESTING: usize = 300;
pub(crate) const PROMPT_CHARS: usize = 200;
const SEAL_BYTES: usize = r#","sum":"00000000"}"#.len() + 1;

/// A journal's first record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    pub(crate) version: u64,
    /// The run.
    pub run_id: RunId,
    /// When it began, in Unix milliseconds.
    pub started_at_ms: u64,
    /// Its entry agent.
    pub agent: String,
    /// The start of the run's input or, for a resumed run, of the original input.
    pub prompt: String,
    /// The run that this one resumes or continues.
    pub resumed_from: Option<RunId>,
    /// What is needed to set the run up again.
    pub origin: Origin,
}

impl Header {
    /// The header of the run that begins with the event `first`, and follows the run of `earlier`.
    /// `None` if that is not a run's first event.
    pub fn new(first: &RuntimeEvent, origin: Origin, earlier: Option<&Self>) -> Option<Self> {
        let EventKind::RunStarted { agent, input, resumed_from, .. } = &first.kind else {
            return None;
        };
        Some(Self {
            version: if origin.marks.rerun_of.is_some() || origin.marks.program.is_some() {
                FORMAT_VERSION
            } else {
                WIDELY_READ_VERSION
            },
            run_id: first.run_id.clone(),
            started_at_ms: first.timestamp_ms,
            agent: agent.clone(),
            prompt: match earlier {
                Some(earlier) if input.is_null() => earlier.prompt.clone(),
                _ => start_of(input, PROMPT_CHARS),
            },
            resumed_from: earlier.map(|earlier| earlier.run_id.clone()).or(resumed_from.clone()),
            origin,
        })
    }

    /// The version of the format that the journal was written in.
    pub fn version(&self) -> u64 {
        self.version
    }
}

/// The first characters of an input's text, or of its JSON if it has no text.
pub(crate) fn start_of(input: &Value, characters: usize) -> String {
    let start = |text: &str| text.trim_start().chars().take(characters).collect();
    if input.as_object().is_some_and(|fields| fields.is_empty()) {
        return String::new();
    }
    input["input"].as_str().map_or_else(|| start(&input.to_string()), start)
}

/// Where a run came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The working folder.
    pub folder: String,
    /// The project's path, as it was given.
    pub project: String,
    /// In place of a project, the run had the built-in agent for work on code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_coder: bool,
    /// The model that was chosen for every agent.
    pub model: Option<String>,
    /// The fallback models that were chosen for every agent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fallback_models: Vec<String>,
    /// The dotenv files that were named for the run, as they were given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_files: Vec<String>,
    /// The entry agent, if one was chosen.
    pub agent: Option<String>,
    /// The [`digest`](crate::digest) of each of the project's files, by its path from the root.
    pub files: BTreeMap<String, String>,
    /// How the run was started.
    #[serde(rename = "extra")]
    pub marks: Marks,
}

impl Origin {
    /// Whether it has the working folder and the project of `other`, however their paths were given.
    pub fn has_project_of(&self, other: &Self) -> bool {
        let real = |it: &Self| {
            let path = std::path::Path::new(&it.folder).join(&it.project);
            let is_manifest = path.ends_with("project.json");
            path.parent().filter(|_| is_manifest).unwrap_or(&path).canonicalize()
        };
        (&self.folder, self.is_coder) == (&other.folder, other.is_coder)
            && (self.project == other.project
                || real(self).is_ok_and(|own| real(other).is_ok_and(|other| own == other)))
    }
}

/// The fields that the first record has in every version. With them, the earlier runs that a newer
/// journal needs are kept too.
#[derive(Deserialize)]
pub(crate) struct Preamble {
    pub(crate) version: u64,
    pub(crate) resumed_from: Option<RunId>,
}

/// Any later record.
#[derive(Deserialize)]
pub(crate) struct Record {
    #[serde(default)]
    pub(crate) at: u64,
    pub(crate) event: Option<EventKind>,
    #[serde(default)]
    pub(crate) shared: Vec<SharedHistory>,
    pub(crate) deltas: Option<Deltas>,
    pub(crate) end: Option<End>,
}

/// Deltas that came in a row, in one millisecond.
#[derive(Deserialize)]
pub(crate) struct Deltas {
    pub(crate) scope: Arc<AgentScope>,
    pub(crate) message_id: MessageId,
    pub(crate) reasoning: bool,
    pub(crate) pieces: Vec<String>,
}

/// The last record. It repeats what a list of runs shows because, unlike the last event, it is
/// always short.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct End {
    pub(crate) status: Status,
    pub(crate) duration_ms: u64,
    pub(crate) usage: Usage,
    /// What the runs before it used on the same task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) earlier_usage: Option<Usage>,
    /// Whether calls may be waiting for an answer. Version 1 does not record this.
    #[serde(default)]
    pub(crate) may_wait: Option<bool>,
}

/// The CRC-32 of all the records so far, each up to its `,"sum"`. Being cumulative, it also detects
/// a missing line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum(u32);

impl Sum {
    fn then(self, body: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(body);
        Self(hasher.finalize())
    }

    fn seal(self) -> [u8; SEAL_BYTES] {
        let mut seal = *b",\"sum\":\"00000000\"}\n";
        for (digit, shift) in seal[8..16].iter_mut().zip((0..8).rev()) {
            *digit = b"0123456789abcdef"[(self.0 >> (4 * shift)) as usize & 15];
        }
        seal
    }

    /// Ends the record that begins at `start` and still lacks its closing brace.
    pub(crate) fn close(&mut self, buffer: &mut Vec<u8>, start: usize) {
        *self = self.then(&buffer[start..]);
        buffer.extend_from_slice(&self.seal());
    }

    /// Adds the next line to the checksum. Returns false if the line's own sum does not match.
    pub(crate) fn accept(&mut self, line: &[u8]) -> bool {
        let (body, seal) = line.split_at(line.len().saturating_sub(SEAL_BYTES));
        let next = self.then(body);
        let is_right = next.seal() == seal;
        if is_right {
            *self = next;
        }
        is_right
    }
}

/// Parses JSON that may be as deep as a record.
///
/// # Errors
///
/// The line is not valid JSON of that type, or is nested too deep.
pub fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_slice(line).or_else(|error| {
        if nesting(line) > MAX_NESTING {
            return Err(error);
        }
        let mut parser = serde_json::Deserializer::from_slice(line);
        parser.disable_recursion_limit();
        let parsed = T::deserialize(&mut parser)?;
        parser.end().map(|()| parsed)
    })
}

fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_text, mut bytes) = (0_usize, 0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_text) {
            (b'"', _) => in_text = !in_text,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// A reference to a stored history, which holds the items of a list from its second one on.
#[derive(Serialize, Deserialize)]
pub(crate) struct SharedHistory {
    /// The list's key in the `context` of the run's options, or `None` for the option `earlier`.
    pub(crate) context_key: Option<String>,
    pub(crate) name: String,
}
