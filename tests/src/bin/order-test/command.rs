//! An operation's command line, and what the model learns from its start and its end.

use llm_do_tests::process::Finished;

use crate::{
    fault::{Fault, Promise},
    model::{Cancel, Model},
    step::{Approvals, Budget, Flags, Operation},
    subject::{Kind, Place, TOKENS_PER_REQUEST, input},
    world::{OUTPUT, Started, World},
};

pub struct Command<'a> {
    pub operation: &'a Operation,
    pub started: Started,
    /// The task was cancelled before this began.
    must_be_refused: bool,
}

impl<'a> Command<'a> {
    pub fn start(operation: &'a Operation, world: &World, model: &mut Model) -> Self {
        let resumed_row = match operation {
            Operation::Resume { row, .. } => Some(*row),
            Operation::Approve(question) | Operation::Deny { question, .. } => {
                Some(question.call.row)
            }
            _ => None,
        };
        if let Some(row) = resumed_row {
            model.rows[row].went_on_elsewhere = true;
        }
        let is_no = matches!(operation, Operation::Deny { .. });
        let must_be_refused =
            !is_no && resumed_row.is_some_and(|row| model.is_surely_cancelled(row));
        raise_budget(operation, world, model);
        let has_key = !matches!(operation, Operation::Deny { has_key: false, .. });
        let words: Vec<_> =
            line(operation, world, model).split_whitespace().map(String::from).collect();
        Self { operation, started: world.start(&words, has_key), must_be_refused }
    }

    pub fn has_ended(&mut self) -> bool {
        self.started.process.has_ended()
    }

    /// `is_alone` says that nothing else was at work meanwhile.
    pub fn finish(
        self,
        is_alone: bool,
        world: &mut World,
        model: &mut Model,
    ) -> Result<Finished, Fault> {
        let finished = world.finish(self.started)?;
        if self.must_be_refused && !matches!(finished.code, None | Some(130)) {
            Promise::CancelHolds.requires(finished.code == Some(2), || {
                format!(
                    "`{}` of a cancelled task exits with {:?}",
                    self.operation.name(),
                    finished.code
                )
            })?;
            model.count("refused, since it was cancelled");
        }
        if finished.code == Some(3) {
            model.count("stopped by the budget");
        }
        if learn(self.operation, &finished, is_alone, world, model) {
            model.count(self.operation.name());
        }
        Ok(finished)
    }
}

fn raise_budget(operation: &Operation, world: &World, model: &mut Model) {
    let budget = match operation {
        Operation::Work { flags, .. } => flags.budget,
        // A row's own flags do not lift the budget of its batch or eval.
        Operation::Resume { flags, .. } if world.subject.kind == Kind::Run => flags.budget,
        _ => Budget::Same,
    };
    model.budget = match budget {
        Budget::Same => model.budget,
        Budget::Higher(tokens) => model.budget.map(|now| now.max(tokens)),
        Budget::Dropped => None,
    };
}

fn line(operation: &Operation, world: &World, model: &Model) -> String {
    match operation {
        Operation::Work { flags, retries_failed } => {
            work_line(*flags, *retries_failed, world, model)
        }
        Operation::Resume { run, flags, .. } => {
            let budget = match flags.budget {
                Budget::Same => String::new(),
                Budget::Higher(tokens) => format!("--max-tokens {tokens}"),
                Budget::Dropped => "--reset-flags".into(),
            };
            let fleet = match world.subject.place {
                Place::Here => "",
                Place::Detached if flags.detaches => "--fleet --detach",
                Place::Fleet | Place::Detached => "--fleet",
            };
            format!("resume {run} --headless {} {budget} {fleet}", approval_flags(flags.approvals))
        }
        Operation::BadPrompt { run, row } => {
            format!("resume {run} {} --no-stdin -a missing.png", input(*row))
        }
        Operation::ResumeJob(job) => format!("resume {job}"),
        Operation::Approve(question) => format!("runs approve {} {}", question.run, question.step),
        Operation::Deny { question, .. } => format!("runs deny {} {}", question.run, question.step),
        Operation::Cancel { run, .. } => format!("runs cancel {run}"),
        Operation::CancelJob(job) => format!("runs cancel {job}"),
        Operation::Prune => "runs prune --keep 0".into(),
        Operation::Remove { run, .. } => format!("runs rm {run}"),
    }
}

fn work_line(flags: Flags, retries_failed: bool, world: &World, model: &Model) -> String {
    let subject = &world.subject;
    let work = match subject.kind {
        Kind::Run => format!("run . {} --no-stdin --headless", input(0)),
        Kind::Batch => format!("batch . rows.csv -o {OUTPUT} -j {}", subject.jobs),
        Kind::Eval => {
            let is_stored = world.eval_file("jsonl").or_else(|| world.eval_file("json")).is_some();
            let resume = if is_stored || model.has_begun { "--resume" } else { "" };
            format!("eval . --json -j {} {resume}", subject.jobs)
        }
    };
    let place = match subject.place {
        Place::Here => "",
        Place::Detached if !model.has_begun || flags.detaches => "--fleet --detach",
        Place::Fleet | Place::Detached => "--fleet",
    };
    let budget = model.budget.map(|tokens| format!("--max-tokens {tokens}")).unwrap_or_default();
    let retry = if retries_failed { "--retry-failed" } else { "" };
    format!("{work} {place} {} {budget} {retry}", approval_flags(flags.approvals))
}

fn approval_flags(approvals: Approvals) -> &'static str {
    match approvals {
        Approvals::None => "",
        Approvals::Allow => "--allow mail",
        Approvals::ApproveAll => "--approve-all",
        Approvals::Wait => "--wait-for-approval",
    }
}

/// Notes what the command has promised. Returns whether it took effect.
fn learn(
    operation: &Operation,
    finished: &Finished,
    is_alone: bool,
    world: &World,
    model: &mut Model,
) -> bool {
    let has_succeeded = finished.code == Some(0);
    let has_cancelled = has_succeeded && finished.stdout.starts_with("cancelled");
    match operation {
        Operation::Work { .. } if world.subject.place == Place::Detached && !model.has_begun => {
            let id = finished.stdout.trim();
            if id.starts_with("job-") {
                model.job = Some(id.into());
                model.has_begun = true;
            } else if world.subject.kind == Kind::Run && !id.is_empty() {
                model.see_run(id, 0);
            }
            has_succeeded
        }
        Operation::Work { .. } if finished.stdout.starts_with("job-") => {
            model.job = Some(finished.stdout.trim().into());
            has_succeeded
        }
        Operation::BadPrompt { .. } => finished.stderr.contains("missing.png"),
        Operation::Work { .. }
        | Operation::Resume { .. }
        | Operation::ResumeJob(_)
        | Operation::Approve(_) => finished.code != Some(2),
        Operation::Deny { question, .. } => {
            let output = format!("{}{}", finished.stdout, finished.stderr);
            let is_acknowledged = output.contains("denied") || output.contains("denying");
            if is_acknowledged {
                model.denied.insert(question.call);
            }
            is_acknowledged
        }
        Operation::Cancel { row, .. } => {
            if has_cancelled {
                note_cancel(*row, is_alone, world, model);
            }
            has_cancelled
        }
        Operation::CancelJob(_) => {
            for row in (0..model.rows.len()).filter(|_| has_cancelled) {
                note_cancel(row, is_alone, world, model);
            }
            has_cancelled
        }
        Operation::Prune => {
            model.has_removed_runs = true;
            // Only a batch, and an eval that is unfinished, are sure to need their runs.
            let is_over = match world.subject.kind {
                Kind::Run => true,
                Kind::Batch => false,
                Kind::Eval => world.eval_file("jsonl").is_none(),
            };
            for row in 0..model.rows.len() {
                let waits = model.newest(row).is_some_and(|run| run.question.is_some());
                if is_over && !(waits && is_alone) {
                    note_loss(row, world, model);
                }
            }
            has_succeeded && !finished.stdout.starts_with("removed 0")
        }
        Operation::Remove { row, .. } => {
            if has_succeeded {
                note_loss(*row, world, model);
            }
            has_succeeded
        }
    }
}

fn note_cancel(row: usize, is_alone: bool, world: &World, model: &mut Model) {
    let served = &world.provider.served()[row];
    let question = model.newest(row).and_then(|run| run.question.as_ref());
    let calls_begun = match question {
        Some(question) if is_alone && question.call.turn + 1 == served.calls => question.call.turn,
        _ => served.calls,
    };
    model.rows[row]
        .cancel
        .get_or_insert(Cancel { calls_begun, may_be_too_late: served.has_answered });
    if !is_alone {
        model.hidden_tokens += TOKENS_PER_REQUEST;
        model.was_interrupted = true;
    }
}

pub fn note_loss(row: usize, world: &World, model: &mut Model) {
    model.has_removed_runs = true;
    model.rows[row].is_lost = true;
    model.hidden_tokens += world.provider.served()[row].tokens;
}
