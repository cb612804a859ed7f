//! What the test knows of the work, and what llm-do has promised about it so far.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    subject::{Call, Subject},
    world::{Listed, Question},
};

/// An acknowledged `runs cancel`.
#[derive(Clone, Copy)]
pub struct Cancel {
    /// How many of the plan's calls had run, or may have been executing.
    pub calls_begun: usize,
    /// The model had given its answer, so the task may have been complete.
    pub may_be_too_late: bool,
}

#[derive(Clone, Default)]
pub struct Row {
    pub cancel: Option<Cancel>,
    /// A run that it may need has been removed or damaged, so it need not complete.
    pub is_lost: bool,
    /// It was worked on apart from its batch or eval, which counts that only when it collects the row.
    pub went_on_elsewhere: bool,
}

#[derive(Default)]
pub struct Model {
    /// The newest listing, newest run first.
    pub runs: Vec<Listed>,
    /// Every run that was ever listed, and its row.
    pub known_runs: Vec<(String, usize)>,
    /// Every question that was ever listed.
    pub questions: Vec<Question>,
    pub rows: Vec<Row>,
    pub has_begun: bool,
    pub job: Option<String>,
    pub denied: BTreeSet<Call>,
    /// No budget that can be in force is above this. It only ever rises, so it does not matter
    /// whether a command that was killed or refused has stored its own.
    pub budget: Option<u64>,
    /// The most that kills, cancels, removals and damage can have kept from llm-do's counts.
    pub hidden_tokens: u64,
    /// What a killed worker may not have shared with the next. It is still in the journals.
    pub unshared_tokens: u64,
    /// The most commands that have been at work together.
    pub most_at_once: u64,
    /// Whether anything was stopped midway, so that a call may have been cut off before its effect.
    pub was_interrupted: bool,
    pub has_removed_runs: bool,
    pub counts: BTreeMap<String, u64>,
}

impl Model {
    pub fn new(subject: &Subject) -> Self {
        let mut model = Self {
            rows: vec![Row::default(); subject.plans.len()],
            budget: subject.budget,
            most_at_once: 1,
            ..Self::default()
        };
        model.count(format!("subject: {:?}, {:?}", subject.kind, subject.place).to_lowercase());
        model
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    pub fn see(&mut self, runs: Vec<Listed>) {
        for run in runs.iter().rev() {
            self.see_run(&run.id, run.row);
            if let Some(question) =
                run.question.as_ref().filter(|new| !self.questions.contains(new))
            {
                self.questions.push(question.clone());
            }
        }
        self.runs = runs;
    }

    pub fn see_run(&mut self, id: &str, row: usize) {
        self.has_begun = true;
        if !self.known_runs.iter().any(|(known, _)| known == id) {
            self.known_runs.push((id.into(), row));
        }
    }

    pub fn newest(&self, row: usize) -> Option<&Listed> {
        self.runs.iter().find(|run| run.row == row)
    }

    /// The listed runs of the row's present task. `--retry-failed` may have left an earlier one behind.
    pub fn task(&self, row: usize) -> Vec<&Listed> {
        let earlier = |run: &&Listed| {
            self.runs.iter().find(|other| Some(&other.id) == run.resumed_from.as_ref())
        };
        std::iter::successors(self.newest(row), earlier).collect()
    }

    pub fn open_questions(&self) -> Vec<Question> {
        self.runs.iter().filter_map(|run| run.question.clone()).collect()
    }

    pub fn is_surely_cancelled(&self, row: usize) -> bool {
        self.rows[row].cancel.is_some_and(|cancel| !cancel.may_be_too_late)
    }
}
