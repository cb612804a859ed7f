//! The side effects of the recorded calls that resumed code has not made again.
//!
//! A new call may be such a call with other arguments, for example an edited prompt or the time. So
//! may any call under it, if it is an agent or more code.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    call::declaration::identifier,
    events::ToolCall,
    history::{call_ids::code_number, record::StepRecord},
};

/// For each tool: the numbers of the unclaimed calls in which it has had an effect.
#[derive(Default)]
pub(crate) struct UnclaimedEffects(Mutex<BTreeMap<String, BTreeSet<usize>>>);

/// The effects that one call of code may repeat.
#[derive(Clone)]
pub(crate) struct Doubt {
    effects: Arc<UnclaimedEffects>,
    call_number: usize,
}

impl UnclaimedEffects {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, BTreeSet<usize>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, step: &StepRecord) {
        for tool in step.tools_with_effects() {
            self.lock().entry(tool.into()).or_default().extend(code_number(step.call()));
        }
    }

    pub(super) fn claim(&self, step: &StepRecord) {
        let Some(number) = code_number(step.call()) else { return };
        self.lock().retain(|_, numbers| {
            numbers.remove(&number);
            !numbers.is_empty()
        });
    }

    /// The tools that have had those effects.
    pub(crate) fn tools(&self) -> Vec<String> {
        self.lock().keys().cloned().collect()
    }

    /// `None` if there is nothing left to repeat.
    pub(crate) fn doubt_about(self: &Arc<Self>, call: &ToolCall) -> Option<Doubt> {
        let call_number = code_number(call).filter(|_| !self.lock().is_empty())?;
        Some(Doubt { effects: self.clone(), call_number })
    }
}

impl Doubt {
    /// Whether `tool` has had an effect in a call that came before this one, and is still unclaimed.
    pub(crate) fn covers(&self, tool: &str) -> bool {
        let tool = identifier(tool);
        self.effects.lock().iter().any(|(name, numbers)| {
            identifier(name) == tool && numbers.first().is_some_and(|&it| it < self.call_number)
        })
    }
}
