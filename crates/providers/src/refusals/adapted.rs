//! Adapts a request to its model, by applying both the refusals in `known` and those learned from
//! errors.

use std::borrow::Cow;

use llm_do_runtime::{
    ModelRequest,
    events::{Message, ModelSettings, ReasoningEffort, ToolChoice},
};

use super::{
    Refusal,
    attachments::{self, Files},
    known,
};
use crate::{
    Dialect, names,
    recipient::{OllamaManner, Recipient},
    vendors::Quirks,
};

pub(crate) struct Adapted<'a> {
    /// The original request. The fields below override parts of it.
    base: ModelRequest<'a>,
    instructions: Cow<'a, str>,
    messages: Cow<'a, [Message]>,
    settings: ModelSettings,
    pub(crate) quirks: Quirks,
    pub(crate) dialect: Dialect,
    /// Warnings about the changes made for known refusals. `dispatch` warns about the learned ones.
    pub(crate) warnings: Vec<String>,
}

impl<'a> Adapted<'a> {
    pub(crate) fn new(
        model: &Recipient,
        ollama: Option<OllamaManner>,
        request: &ModelRequest<'a>,
        learned: &[Refusal],
    ) -> Self {
        let mut adapted = Self {
            base: *request,
            instructions: request.instructions.into(),
            messages: request.messages.into(),
            settings: request.settings.clone(),
            quirks: model.manner.quirks,
            dialect: model.manner.dialect,
            warnings: Vec::new(),
        };
        adapted.fit_effort(&model.name);
        adapted.fit_temperature(&model.name);
        let known = adapted.known_refusals(&model.name, ollama);
        adapted.warnings.extend(known.iter().map(Refusal::warning));
        let all = || known.iter().chain(learned);
        all().for_each(|refusal| adapted.apply_refusal(refusal, model));
        adapted.messages = attachments::without(request.messages, |file| {
            all().any(|refusal| matches!(refusal, Refusal::Attachments(files) if files.has(file)))
        });
        adapted
    }

    pub(crate) fn request(&self) -> ModelRequest<'_> {
        let mut request = self.base;
        request.instructions = &self.instructions;
        request.messages = &self.messages;
        request.settings = &self.settings;
        request
    }

    fn fit_effort(&mut self, name: &str) {
        let Some(asked) = self.settings.reasoning_effort else { return };
        if names::never_reasons(name) {
            self.settings.reasoning_effort = None;
            return self.warn_of_unsent("reasoning_effort");
        }
        let nearest = known::nearest_effort(name, asked);
        if nearest != asked {
            let [asked, nearest] = [asked, nearest].map(|effort| serde_json::json!(effort));
            self.warnings
                .push(format!("takes no `reasoning_effort` of {asked}, so {nearest} is sent"));
        }
        // Anthropic's encoder turns `None` into the lowest effort itself, and then asks for no
        // summary of the thinking.
        if self.dialect != Dialect::Anthropic || asked != ReasoningEffort::None {
            self.settings.reasoning_effort = Some(nearest);
        }
    }

    fn fit_temperature(&mut self, name: &str) {
        let is_refused = known::refuses_temperature(name, self.dialect, &self.settings);
        if self.settings.temperature.take_if(|_| is_refused).is_some() {
            self.warn_of_unsent("temperature");
        }
        if self
            .settings
            .sampling
            .as_mut()
            .and_then(|sampling| sampling.top_p.take_if(|_| is_refused))
            .is_some()
        {
            self.warn_of_unsent("top_p");
        }
    }

    fn warn_of_unsent(&mut self, key: &str) {
        self.warnings.push(format!("takes no `{key}` with these settings, so none is sent"));
    }

    fn known_refusals(&self, name: &str, ollama: Option<OllamaManner>) -> Vec<Refusal> {
        let kinds = [
            (Files::Others, true),
            (Files::Pdfs, ollama.is_some()),
            (Files::Images, ollama.is_some_and(|served| !served.accepts_images)),
        ];
        let kinds = kinds.into_iter().filter(|(files, is_refused)| {
            *is_refused && attachments::from_tools(self.base.messages).any(|file| files.has(file))
        });
        let is_forced =
            matches!(self.base.tool_choice, ToolChoice::Required | ToolChoice::Named(_));
        let cannot_force =
            is_forced && (ollama.is_some() || known::refuses_forced_choice(name, &self.settings));
        kinds
            .map(|(files, _)| Refusal::Attachments(files))
            .chain(cannot_force.then_some(Refusal::ForcedToolChoice))
            .collect()
    }

    fn apply_refusal(&mut self, refusal: &Refusal, model: &Recipient) {
        match *refusal {
            Refusal::Temperature(only) => {
                _ = self
                    .settings
                    .temperature
                    .take_if(|value| only.is_none_or(|only| only == *value));
            }
            Refusal::Effort(effort) => {
                _ = self.settings.reasoning_effort.take_if(|value| *value == effort);
            }
            Refusal::TopP | Refusal::Penalties | Refusal::Stop | Refusal::Seed => {
                let Some(sampling) = &mut self.settings.sampling else { return };
                match refusal {
                    Refusal::TopP => sampling.top_p = None,
                    Refusal::Penalties => {
                        sampling.presence_penalty = None;
                        sampling.frequency_penalty = None;
                    }
                    Refusal::Stop => sampling.stop = None,
                    _ => sampling.seed = None,
                }
            }
            Refusal::ReasoningSummary => self.quirks.takes_summary = false,
            Refusal::EncryptedReasoning => self.quirks.takes_include = false,
            Refusal::ReplayedReasoning => self.quirks.replays_reasoning = false,
            Refusal::StreamOptions => self.quirks.takes_stream_options = false,
            Refusal::OutputLimitKey => self.quirks.swaps_limit_key = true,
            Refusal::CacheMarkers => self.quirks.marks_cache = false,
            Refusal::StructuredOutput => self.base.output_schema = None,
            Refusal::ForcedToolChoice => self.request_call_in_instructions(),
            Refusal::ChatCompletions
                if model.prefix == "openai" && !model.manner.is_dialect_stated =>
            {
                self.dialect = Dialect::Responses;
            }
            Refusal::ChatCompletions | Refusal::Attachments(_) => {}
        }
    }

    fn request_call_in_instructions(&mut self) {
        let tool = match self.base.tool_choice {
            ToolChoice::Required => "one of your tools".to_owned(),
            ToolChoice::Named(name) => format!("the tool `{name}`"),
            ToolChoice::Auto | ToolChoice::None => return,
        };
        let instructions = format!("{}\n\nIn this reply, you must call {tool}.", self.instructions);
        self.instructions = instructions.trim_start().to_owned().into();
        self.base.tool_choice = &ToolChoice::Auto;
    }
}
