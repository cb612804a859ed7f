//! Follows one reply, and says which tokens may come next.

use std::{mem, sync::Arc};

use llguidance::Matcher;
use llm_do_runtime::ToolSpec;
use serde_json::{Value, json};

use super::{
    compiler::{Compiler, GrammarError},
    grammar::{self, Opening, Tool},
};
use crate::chat::{Calls, Conversation, Place, ReplyParser, THINK_CLOSE};

/// An answer in JSON may begin as a call without tags does. After one of these keys it is a call.
const ARGUMENT_KEYS: [&str; 2] = [r#", "parameters":"#, r#", "arguments":"#];

pub(crate) enum Next {
    /// These tokens follow, whatever the model would say. There is at least one.
    Forced(Vec<u32>),
    /// The model chooses among these tokens, or among all.
    Choice(Option<Vec<u32>>),
    End,
}

enum State {
    /// Nothing holds the reply, and the next place that has a grammar is awaited.
    Free,
    /// The grammar covers the rest of the reply.
    Reply(Matcher),
    /// The grammar covers one call.
    Call(Matcher),
    /// No grammar suits this place, so the reply is free until it leaves it.
    GivenUp(Place),
}

pub(crate) struct Guide<'a> {
    compiler: &'a Compiler,
    tools: Vec<Arc<ToolSpec>>,
    /// `None` also once it is known that the answer cannot be held to it.
    schema: Option<Value>,
    bare_calls: bool,
    may_think: bool,
    state: State,
    /// The reply so far.
    text: String,
    warnings: Vec<String>,
}

impl<'a> Guide<'a> {
    pub(crate) fn new(
        compiler: &'a Compiler,
        conversation: &Conversation,
        bare_calls: bool,
        may_think: bool,
    ) -> Self {
        let mut guide = Self {
            compiler,
            tools: conversation.tools.clone(),
            schema: conversation.output_schema.clone(),
            bare_calls,
            may_think,
            state: State::Free,
            text: String::new(),
            warnings: Vec::new(),
        };
        if let Some(Err(error)) = guide.schema.as_ref().map(|s| compiler.matcher(grammar::value(s)))
        {
            guide.give_up_the_schema(&error);
        }
        guide
    }

    /// Where the reply may have calls.
    pub(crate) fn calls(&self) -> Calls {
        match self.schema {
            _ if self.tools.is_empty() => Calls::Nowhere,
            Some(_) => Calls::InPlaceOfJson { bare: self.bare_calls },
            None => Calls::Anywhere,
        }
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        mem::take(&mut self.warnings)
    }

    /// Notes a token of the reply, and the text that it completed.
    pub(crate) fn follow(&mut self, token: u32, text: &str) {
        self.text += text;
        if let State::Reply(matcher) | State::Call(matcher) = &mut self.state {
            // A matcher keeps its error, and gives it at the next step.
            let _ = matcher.consume_token(token);
        }
    }

    /// What may follow the reply that `parser` has read.
    pub(crate) fn next(&mut self, parser: &ReplyParser) -> Next {
        let place = parser.place();
        let is_over = match &self.state {
            State::Free => true,
            State::Reply(_) => place == Place::Thinking,
            State::Call(matcher) => matcher.is_stopped() && !matcher.is_error(),
            State::GivenUp(there) => *there != place,
        };
        if is_over {
            self.state = self.enter(parser);
        }
        let (State::Reply(matcher) | State::Call(matcher)) = &mut self.state else {
            return Next::Choice(None);
        };
        step(matcher, self.compiler).unwrap_or_else(|error| {
            self.state = self.give_up(place, &error);
            Next::Choice(None)
        })
    }

    fn enter(&mut self, parser: &ReplyParser) -> State {
        let place = parser.place();
        let so_far = parser.call_so_far();
        let entered = match (place, &self.schema) {
            (Place::Thinking, _) | (Place::Elsewhere, None) => return State::Free,
            (_, Some(schema)) => {
                let (opening, so_far) = match self.text.split_once(THINK_CLOSE) {
                    Some((_, after)) => (Opening::AfterThinking, after),
                    None if self.may_think => (Opening::MayThink, ""),
                    None => (Opening::Direct, ""),
                };
                let reply =
                    |tools: &[Tool<'_>]| grammar::reply(opening, schema, tools, self.bare_calls);
                self.resume(reply, so_far).map(|matcher| matcher.map(State::Reply))
            }
            (Place::Call, None) => {
                self.resume(grammar::tagged_call, so_far).map(|matcher| matcher.map(State::Call))
            }
            (Place::BareCall, None) if ARGUMENT_KEYS.iter().any(|key| so_far.contains(key)) => {
                self.resume(grammar::bare_call, so_far).map(|matcher| matcher.map(State::Call))
            }
            (Place::BareCall, None) => return State::Free,
        };
        match entered {
            Ok(Some(state)) => state,
            Ok(None) => {
                self.schema = None;
                State::GivenUp(place)
            }
            Err(error) => self.give_up(place, &error),
        }
    }

    /// A matcher that has read `so_far`, or `None` if the grammar has nothing to add to that.
    fn resume(
        &self,
        grammar_of: impl Fn(&[Tool<'_>]) -> String,
        so_far: &str,
    ) -> Result<Option<Matcher>, GrammarError> {
        let any_object = json!({"type": "object"});
        let mut tools: Vec<_> =
            self.tools.iter().map(|tool| (tool.name(), tool.parameters())).collect();
        let mut matcher = self.compiler.matcher(grammar_of(&tools)).or_else(|_| {
            // One tool's schema must not cost the others theirs.
            for (tool, schema) in &mut tools {
                if let Err(error) = self.compiler.compile(&grammar::value(schema)) {
                    tracing::debug!(tool, %error, "the arguments are only checked afterwards");
                    *schema = &any_object;
                }
            }
            self.compiler.matcher(grammar_of(&tools))
        })?;
        let vocabulary = matcher.tok_env().map_err(GrammarError::new)?;
        let tokens = vocabulary.tok_trie().greedy_tokenize(so_far.as_bytes());
        let accepted = matcher.try_consume_tokens(&tokens).map_err(GrammarError::new)?;
        let is_whole = !tokens.is_empty() && self.schema.is_none() && matcher.is_stopped();
        Ok((accepted == tokens.len() && !is_whole).then_some(matcher))
    }

    fn give_up(&mut self, place: Place, error: &GrammarError) -> State {
        if self.schema.is_some() {
            self.give_up_the_schema(error);
        } else {
            tracing::debug!(%error, "the call is only checked afterwards");
        }
        State::GivenUp(place)
    }

    fn give_up_the_schema(&mut self, error: &GrammarError) {
        self.schema = None;
        if error.is_repeat {
            return;
        }
        self.warnings.push(format!(
            "the local model cannot be held to the `output_schema` ({error}), so its answer is \
             only checked afterwards"
        ));
    }
}

fn step(matcher: &mut Matcher, compiler: &Compiler) -> Result<Next, GrammarError> {
    if matcher.is_stopped() && !matcher.is_error() {
        return Ok(Next::End);
    }
    let forced = matcher.compute_ff_tokens();
    if !forced.is_empty() {
        return Ok(Next::Forced(forced));
    }
    let allowed = compiler.allowed(&matcher.compute_mask().map_err(GrammarError::new)?);
    Ok(match allowed.len() {
        0 => Next::End,
        1 => Next::Forced(allowed),
        _ => Next::Choice(Some(allowed)),
    })
}
