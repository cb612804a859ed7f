//! Makes the record that a rerun starts from, out of what the user wants and what the earlier task
//! has done.

use std::collections::{BTreeSet, HashSet};

use super::{digest::content_of, earlier::EarlierTask};
use crate::events::{
    Effect, EffectOutcome, GivenResult, RerunRecord, RunId, StepName, StepOrRequest, StepOrigin,
};

/// A step that the user has named cannot be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum StepNameError {
    #[error("the task has no step `{0}`; `llm-do runs show RUN` gives the ids")]
    Unknown(StepName),
    #[error(
        "several runs of the task have a step `{name}`; put the start of the run's id in front, as in `{:.8}:{}`",
        run.as_str(), name.id
    )]
    Ambiguous { name: StepName, run: RunId },
    #[error(
        "`{0}` is a model's request, and only a call can be given a result; its id begins with `s`"
    )]
    IsRequest(StepName),
    #[error("`{0}` is a call that the provider executes, so it cannot be given a result")]
    IsProviders(StepName),
    #[error("`{0}` is the entry function itself; give a result to one of its calls")]
    IsEntry(StepName),
    #[error("`{0}` is given two results")]
    GivenTwice(StepName),
}

impl EarlierTask {
    /// The record for a rerun of this task, whose newest run is `newest`. `reruns` are the tasks that
    /// have answered its input since it began, whose side effects must not happen again either.
    pub fn plan_rerun(&self, newest: RunId, reruns: &[Self]) -> RerunRecord {
        let mut record = RerunRecord::new(newest);
        record.steering = self.delivered_steering().to_vec();
        if let Some(own) = &self.record {
            record.effects.clone_from(&own.effects);
            record.changed_tools.clone_from(&own.changed_tools);
            record.has_unknown_effects = own.has_unknown_effects;
            let unreached =
                own.steering.iter().filter(|(replies, _)| *replies > self.entry_replies);
            record.steering.extend(unreached.cloned());
        }
        for effect in [self].into_iter().chain(reruns).flat_map(Self::own_effects) {
            add(&mut record.effects, effect);
        }
        record.harmless_code = self.harmless_code(reruns);
        record
    }

    /// The code that has had no effect of its own in this task, in those that it reruns, or in `reruns`.
    fn harmless_code(&self, reruns: &[Self]) -> BTreeSet<String> {
        let mut names = match &self.record {
            // The record is all that is known of the tasks before this one.
            Some(record) => record.harmless_code.clone(),
            None => self.entered_code().map(|(name, _)| name.to_owned()).collect(),
        };
        for (name, may_have_acted) in [self].into_iter().chain(reruns).flat_map(Self::entered_code)
        {
            if may_have_acted {
                names.remove(name);
            }
        }
        names
    }

    /// Adds the side effects of this task to the record for a rerun of another. A call that the
    /// record has already keeps its own result.
    pub fn add_effects_to(&self, record: &mut RerunRecord) {
        let own = self.plan_rerun(record.of.clone(), &[]);
        let known: HashSet<_> = record.effects.iter().map(|it| content_of(&it.call)).collect();
        let is_new = |effect: &Effect| !known.contains(&content_of(&effect.call));
        record.effects.extend(own.effects.into_iter().filter(is_new));
        record.has_unknown_effects |= own.has_unknown_effects;
    }

    /// The step that `name` stands for. One without a run is looked for in `named` first.
    ///
    /// # Errors
    ///
    /// There is no such step, or more than one.
    pub fn find(
        &self,
        name: &StepName,
        named: &RunId,
    ) -> Result<(RunId, StepOrRequest), StepNameError> {
        let has_it = |run: &&RunId| self.has(run, name.id);
        let runs = self.runs.iter().map(|(run, _)| run).filter(has_it);
        let prefix = name.run.as_deref().unwrap_or_default();
        let found: Vec<_> = runs.filter(|run| run.as_str().starts_with(prefix)).collect();
        match found[..] {
            [] => Err(StepNameError::Unknown(name.clone())),
            [only] => Ok((only.clone(), name.id)),
            _ if name.run.is_none() && found.contains(&named) => Ok((named.clone(), name.id)),
            [first, ..] => Err(StepNameError::Ambiguous { name: name.clone(), run: first.clone() }),
        }
    }

    fn has(&self, run: &RunId, id: StepOrRequest) -> bool {
        match id {
            StepOrRequest::Step(_) => self.step_number(run, id).is_some(),
            StepOrRequest::Request(_) => self.request_number(run, id).is_some(),
        }
    }

    pub(super) fn step_number(&self, run: &RunId, id: StepOrRequest) -> Option<usize> {
        let StepOrRequest::Step(step_id) = id else { return None };
        self.runs.iter().find(|(own, _)| own == run)?.1.get(&step_id).copied()
    }

    pub(super) fn request_number(&self, run: &RunId, id: StepOrRequest) -> Option<usize> {
        let mut requests = self.log.requests().iter();
        requests.position(|it| it.run_id == *run && StepOrRequest::Request(it.message_id) == id)
    }

    /// Has the rerun of `record` take `text` as the result of the call `name`.
    ///
    /// # Errors
    ///
    /// There is no such call, or it cannot be given a result.
    pub fn give_result(
        &self,
        record: &mut RerunRecord,
        (name, named): (&StepName, &RunId),
        text: String,
    ) -> Result<(), StepNameError> {
        let (run, id) = self.find(name, named)?;
        let (StepOrRequest::Step(step_id), Some(number)) = (id, self.step_number(&run, id)) else {
            return Err(StepNameError::IsRequest(name.clone()));
        };
        let step = &self.steps[number];
        match step.origin {
            StepOrigin::Provider => return Err(StepNameError::IsProviders(name.clone())),
            StepOrigin::Entry => return Err(StepNameError::IsEntry(name.clone())),
            _ if record.given.iter().any(|given| given.call == step.made) => {
                return Err(StepNameError::GivenTwice(name.clone()));
            }
            _ => {}
        }
        let content = content_of(&step.made);
        let equal = self.steps.iter().filter(|other| content_of(&other.made) == content);
        let is_only_one = equal.count() == 1;
        record.given.push(GivenResult { step_id, call: step.made.clone(), is_only_one, text });
        Ok(())
    }
}

/// A call that succeeded stays on record for good. Any other outcome gives way to a newer one.
fn add(effects: &mut Vec<Effect>, newer: Effect) {
    let has_succeeded = |effect: &Effect| match &effect.outcome {
        EffectOutcome::Returned(result) | EffectOutcome::Finished(result) => !result.is_error,
        EffectOutcome::CalledAgents | EffectOutcome::Denied => false,
    };
    // A task that was resumed after its rerun began is read again, and its calls must count once.
    if effects.iter().any(|older| older.call == newer.call && has_succeeded(older)) {
        return;
    }
    let is_denial = |effect: &Effect| effect.outcome == EffectOutcome::Denied;
    effects.retain(|older| {
        older.call.place != newer.call.place
            || has_succeeded(older)
            || (is_denial(&newer) && !is_denial(older))
    });
    effects.push(newer);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::events::{CallMade, ToolCall, ToolResult};

    fn mail(to: &str, is_error: bool) -> Effect {
        let call = ToolCall::new("1", "mail", json!({ "to": to }));
        let result = ToolResult::new(&call, json!("sent"), is_error);
        Effect {
            call: CallMade {
                agent: "main".into(),
                tool: call.name,
                args: call.args,
                place: 1,
                within: None,
            },
            outcome: EffectOutcome::Finished(result.into()),
        }
    }

    fn added(all: &[Effect]) -> Vec<Effect> {
        let mut effects = Vec::new();
        for effect in all {
            add(&mut effects, effect.clone());
        }
        effects
    }

    #[test]
    fn a_failure_gives_way_and_a_success_stays() {
        let all = [mail("Ann", true), mail("Ann", false), mail("Bob", false)];
        assert_eq!(added(&all), all[1..]);
    }

    #[test]
    fn a_success_that_is_read_twice_counts_once() {
        assert_eq!(added(&[mail("Ann", false), mail("Ann", false)]), [mail("Ann", false)]);
    }
}
