//! Drives the work to its end, and checks that all which can still complete does.

use fastrand::Rng;
use llm_do_tests::process::Finished;
use serde_json::Value;

use crate::{
    fault::{Fault, Promise},
    model::Model,
    perform,
    step::{Approvals, Budget, Flags, Operation, Step},
    subject::{Call, Kind, answer},
    world::World,
};

/// Enough for a stubborn model to ask again for each call that was denied.
const ROUNDS: usize = 6;
const FREE: Flags = Flags { approvals: Approvals::Allow, budget: Budget::Dropped, detaches: false };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Completed,
    Cancelled,
    OutOfBudget,
    Unfinished,
}

struct Driver<'a, 'w> {
    random: &'a mut Rng,
    world: &'a mut World<'w>,
    model: &'a mut Model,
}

pub fn drive_to_the_end(
    random: &mut Rng,
    world: &mut World,
    model: &mut Model,
) -> Result<(), Fault> {
    world.note("\n## to the end");
    let kind = world.subject.kind;
    let mut driver = Driver { random, world, model };
    let ends = match kind {
        Kind::Run => {
            if !driver.model.has_begun {
                driver.work(false)?;
            }
            vec![driver.end_task(0)?]
        }
        Kind::Batch => driver.end_batch()?,
        Kind::Eval => driver.end_eval()?,
    };
    for (row, end) in ends.into_iter().enumerate() {
        check_end(row, end, world, model)?;
    }
    Ok(())
}

impl Driver<'_, '_> {
    fn run(&mut self, operation: Operation) -> Result<Finished, Fault> {
        let finished =
            perform::step(&Step::Alone(operation.clone()), self.random, self.world, self.model)?;
        let finished = finished.expect("a step with one command gives its end");
        // A command that was stopped before it could wake a worker has left the task queued. Follow
        // the advice, which is to resume it with no flags.
        match operation {
            Operation::Resume { run, row, flags }
                if flags.budget != Budget::Same
                    && finished.stderr.contains("flags cannot change") =>
            {
                self.run(Operation::Resume { run: run.clone(), row, flags: Flags::default() })?;
                let again = Step::Alone(Operation::Resume { run, row, flags });
                Ok(perform::step(&again, self.random, self.world, self.model)?.unwrap_or(finished))
            }
            _ => Ok(finished),
        }
    }

    fn work(&mut self, retries_failed: bool) -> Result<Finished, Fault> {
        self.run(Operation::Work { flags: FREE, retries_failed })
    }

    /// With mail allowed, only a call that was denied before can still wait.
    fn deny_again(&mut self) -> Result<(), Fault> {
        for question in self.model.open_questions() {
            if self.model.denied.contains(&question.call) {
                self.run(Operation::Deny { question, has_key: true })?;
            }
        }
        Ok(())
    }

    fn end_task(&mut self, row: usize) -> Result<End, Fault> {
        let known = self.model.known_runs.iter().rfind(|(_, own)| *own == row);
        let Some((run, _)) = known.cloned() else { return Ok(self.unfinished(row)) };
        for _ in 0..ROUNDS {
            let finished = self.run(Operation::Resume { run: run.clone(), row, flags: FREE })?;
            match finished.code {
                Some(0) if finished.stdout.trim() == answer(row) => return Ok(End::Completed),
                Some(3) => return Ok(End::OutOfBudget),
                Some(4) => self.deny_again()?,
                _ => break,
            }
        }
        Ok(self.unfinished(row))
    }

    /// Where no output gives a status, a cancelled task is one that refuses to go on.
    fn unfinished(&self, row: usize) -> End {
        if self.model.rows[row].cancel.is_some() { End::Cancelled } else { End::Unfinished }
    }

    fn end_batch(&mut self) -> Result<Vec<End>, Fault> {
        let mut ends = Vec::new();
        for _ in 0..ROUNDS {
            self.work(false)?;
            if self.batch_ends().contains(&End::Unfinished) {
                self.work(true)?;
            }
            ends = self.batch_ends();
            let waits = self
                .model
                .open_questions()
                .iter()
                .any(|question| self.model.denied.contains(&question.call));
            if !waits {
                break;
            }
            self.deny_again()?;
        }
        let written = self.world.batch_output().len();
        Promise::Completes
            .requires(written == ends.len(), || format!("the output has {written} rows"))?;
        Ok(ends)
    }

    fn batch_ends(&self) -> Vec<End> {
        let output = self.world.batch_output();
        let end_of = |row: usize| match output.get(row) {
            Some(result) if result["status"] == "completed" && result["output"] == answer(row) => {
                End::Completed
            }
            Some(result) if result["status"] == "cancelled" => End::Cancelled,
            _ => End::Unfinished,
        };
        (0..self.model.rows.len()).map(end_of).collect()
    }

    fn end_eval(&mut self) -> Result<Vec<End>, Fault> {
        // A detached eval's first command only sends it.
        if !self.model.has_begun {
            self.work(false)?;
        }
        if self.world.eval_file("json").is_none() || self.world.eval_file("jsonl").is_some() {
            self.work(false)?;
        }
        let report =
            self.world.eval_file("json").and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let report = report.ok_or_else(|| Promise::Completes.broken("the eval has no report"))?;
        // The task of a case that still has an error can be finished by itself.
        (0..self.model.rows.len())
            .map(|row| {
                if report["cases"][row]["status"] == "passed" {
                    Ok(End::Completed)
                } else {
                    self.end_task(row)
                }
            })
            .collect()
    }
}

fn check_end(row: usize, end: End, world: &World, model: &mut Model) -> Result<(), Fault> {
    let facts = model.rows[row].clone();
    let is_surely_cancelled = model.is_surely_cancelled(row);
    // Only a new command can lift a budget, and an eval that has its report takes none.
    let is_bound = world.subject.kind == Kind::Eval
        && world.subject.budget.is_some_and(|budget| world.provider.tokens() >= budget);
    let is_right = match end {
        End::Completed => !is_surely_cancelled,
        End::Cancelled => facts.cancel.is_some(),
        End::OutOfBudget => is_bound,
        End::Unfinished => facts.is_lost,
    };
    let promise = if facts.cancel.is_some() { Promise::CancelHolds } else { Promise::Completes };
    promise.requires(is_right, || format!("row {row} ends as {end:?}"))?;
    model.count(if end == End::Unfinished { "end: Lost".into() } else { format!("end: {end:?}") });
    if end != End::Completed || model.was_interrupted {
        return Ok(());
    }
    let effects = world.effects();
    for call in (0..world.subject.plans[row].tools.len()).map(|turn| Call { row, turn }) {
        let is_settled = effects.contains(&call) || model.denied.contains(&call);
        Promise::Completes
            .requires(is_settled, || format!("row {row} has completed without {call:?}"))?;
    }
    Ok(())
}
