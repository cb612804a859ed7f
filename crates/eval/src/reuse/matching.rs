//! Gives each new trial the recorded one that it is to reuse. No recorded trial is given twice, so
//! two trials never share a reply.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde_json::Value;

use super::source::{Recorded, Unusable};
use crate::{case_report::shown_input, suite::Case};

/// What two trials must have in common. A part that a round does not look at is `None`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    input: &'a Value,
    model: &'a str,
    repeat: usize,
    variables_and_agent: Option<(&'a BTreeMap<String, String>, Option<&'a str>)>,
    setup: Option<&'a str>,
    case: Option<(&'a str, &'a str)>,
}

/// The rounds in which trials are matched. The first three only choose among cases with equal input,
/// so that each keeps its own replies where that can be told.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    SetupAndName,
    Setup,
    Name,
    Content,
    /// An earlier release's report has no variables. Its trials give no reply, but explain why not.
    Unrecorded,
}

impl Round {
    const ALL: [Self; 5] =
        [Self::SetupAndName, Self::Setup, Self::Name, Self::Content, Self::Unrecorded];

    fn narrow(self, key: Key<'_>) -> Key<'_> {
        Key {
            variables_and_agent: key.variables_and_agent.filter(|_| self != Self::Unrecorded),
            setup: key.setup.filter(|_| matches!(self, Self::SetupAndName | Self::Setup)),
            case: key.case.filter(|_| matches!(self, Self::SetupAndName | Self::Name)),
            ..key
        }
    }
}

fn key_of_recorded(trial: &Recorded) -> Key<'_> {
    Key {
        input: &trial.input,
        model: &trial.model,
        repeat: trial.repeat,
        variables_and_agent: Some((&trial.variables, trial.agent.as_deref())),
        setup: trial.setup.as_deref(),
        case: Some((&trial.case.0, &trial.case.1)),
    }
}

fn key_of_new<'a>(case: &'a Case, model: &'a str, repeat: usize) -> Key<'a> {
    Key {
        input: shown_input(case.input()),
        model,
        repeat,
        variables_and_agent: Some((&case.variables, case.agent.as_deref())),
        setup: case.setup_digest.as_deref(),
        case: Some((&case.file, &case.name)),
    }
}

/// The recorded trial of each new one. Those go case by case, and within a case model by model.
pub(crate) fn assign<'a>(
    recorded: &'a [Recorded],
    cases: &[Case],
    models: &[String],
    repeats: usize,
) -> Vec<Option<&'a Recorded>> {
    let mut assigned = vec![None; cases.len() * models.len() * repeats];
    let mut is_taken = vec![false; recorded.len()];
    for round in Round::ALL {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (number, trial) in recorded.iter().enumerate() {
            let takes_part = round != Round::Unrecorded || trial.run == Err(Unusable::NotRecorded);
            if takes_part && !is_taken[number] {
                free.entry(round.narrow(key_of_recorded(trial))).or_default().push_back(number);
            }
        }
        for (item, slot) in assigned.iter_mut().enumerate().filter(|(_, slot)| slot.is_none()) {
            let pair = item / repeats;
            let (case, model) = (&cases[pair / models.len()], &models[pair % models.len()]);
            let key = round.narrow(key_of_new(case, model, item % repeats));
            if let Some(number) = free.get_mut(&key).and_then(VecDeque::pop_front) {
                is_taken[number] = true;
                *slot = Some(&recorded[number]);
            }
        }
    }
    assigned
}
