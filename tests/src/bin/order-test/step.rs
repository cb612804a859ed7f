//! What a sequence can do next, and the drawing of it.

use fastrand::Rng;

use crate::{
    model::Model,
    subject::{Kind, Subject, TOKENS_PER_REQUEST},
    world::{Damage, Question},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Approvals {
    #[default]
    None,
    Allow,
    ApproveAll,
    Wait,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Budget {
    #[default]
    Same,
    Higher(u64),
    /// `--reset-flags` for a resume, and no flag for a batch or an eval.
    Dropped,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    pub approvals: Approvals,
    pub budget: Budget,
    /// Work that was detached at first is detached again.
    pub detaches: bool,
}

#[derive(Clone, Debug)]
pub enum Operation {
    /// The subject's own command, which begins the work or collects it.
    Work {
        flags: Flags,
        retries_failed: bool,
    },
    Resume {
        run: String,
        row: usize,
        flags: Flags,
    },
    /// A prompt for this run that is refused, since its attachment is missing.
    BadPrompt {
        run: String,
        row: usize,
    },
    ResumeJob(String),
    Approve(Question),
    Deny {
        question: Question,
        has_key: bool,
    },
    Cancel {
        run: String,
        row: usize,
    },
    CancelJob(String),
    Prune,
    Remove {
        run: String,
        row: usize,
    },
}

/// Where a command is held while something else happens.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// In the request that follows so many others.
    Request(usize),
    /// In a call that has had its effect.
    Call,
    /// It waits for an approval, alive.
    Question,
    /// The work is sent, and the worker is frozen.
    Queued,
    /// Not held: so many microseconds after its start.
    After(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upset {
    Kill,
    CtrlC,
    KillWorker,
    /// Another operation, which is drawn then, so that it can name the live run.
    Another,
}

#[derive(Debug)]
pub enum Step {
    Alone(Operation),
    Upset(Operation, Moment, Upset),
    /// The provider fails the request that follows so many others.
    ProviderFails(Operation, usize),
    Together(Operation, Operation),
    Damage {
        run: String,
        row: usize,
        damage: Damage,
    },
}

impl Operation {
    pub fn can_make_requests(&self) -> bool {
        match self {
            Self::Work { .. } | Self::Resume { .. } | Self::ResumeJob(_) => true,
            Self::Approve(_) | Self::Deny { .. } => true,
            Self::Cancel { .. } | Self::CancelJob(_) | Self::Prune | Self::Remove { .. } => false,
            Self::BadPrompt { .. } => false,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Work { retries_failed: true, .. } => "--retry-failed",
            Self::Work { .. } => "start or collect",
            Self::Resume { .. } => "resume",
            Self::BadPrompt { .. } => "a prompt that is refused",
            Self::ResumeJob(_) => "resume JOB",
            Self::Approve(_) => "approve",
            Self::Deny { has_key: true, .. } => "deny",
            Self::Deny { .. } => "deny without the key",
            Self::Cancel { .. } => "cancel",
            Self::CancelJob(_) => "cancel JOB",
            Self::Prune => "prune",
            Self::Remove { .. } => "rm",
        }
    }
}

pub fn draw(random: &mut Rng, subject: &Subject, model: &Model) -> Step {
    if random.u8(..100) < 6
        && let Some(run) = random.choice(&model.runs)
    {
        let damage = [Damage::FirstLine, Damage::MiddleLine, Damage::Deletion][random.usize(..3)];
        return Step::Damage { run: run.id.clone(), row: run.row, damage };
    }
    let mut operation = draw_operation(random, subject, model);
    match random.u8(..100) {
        0..15 if model.has_begun => {
            Step::Together(operation, draw_operation(random, subject, model))
        }
        15..30 if operation.can_make_requests() => {
            Step::ProviderFails(operation, random.usize(..2))
        }
        30..70 if operation.can_make_requests() => {
            let (moment, upset) = draw_upset(random, subject, model, &mut operation);
            Step::Upset(operation, moment, upset)
        }
        _ => Step::Alone(operation),
    }
}

fn draw_upset(
    random: &mut Rng,
    subject: &Subject,
    model: &Model,
    operation: &mut Operation,
) -> (Moment, Upset) {
    let upset = match random.u8(..10) {
        0..2 if subject.is_on_fleet() => Upset::KillWorker,
        0..4 => Upset::Kill,
        4..6 => Upset::CtrlC,
        _ => Upset::Another,
    };
    // Someone who has not been told the id of a run that was sent cannot know that it was.
    let may_lose_id = subject.is_on_fleet() && subject.kind == Kind::Run && !model.has_begun;
    let moment = match (random.u8(..10), operation) {
        (0..2, Operation::Work { flags, .. } | Operation::Resume { flags, .. })
            if model.has_begun || !subject.is_on_fleet() =>
        {
            flags.approvals = Approvals::Wait;
            Moment::Question
        }
        (0..5, _) if subject.is_on_fleet() && upset == Upset::Another => Moment::Queued,
        (2..4, _) if !may_lose_id && upset != Upset::Another => {
            // Builds and machines differ widely in how long a command takes.
            let scale = 4000 << random.u8(..6);
            Moment::After(random.u64(..scale))
        }
        (5..7, _) => Moment::Call,
        _ => Moment::Request(random.usize(..2)),
    };
    (moment, upset)
}

pub fn draw_operation(random: &mut Rng, subject: &Subject, model: &Model) -> Operation {
    if !model.has_begun {
        let flags = Flags { budget: Budget::Same, ..draw_flags(random, model) };
        return Operation::Work { flags, retries_failed: false };
    }
    (0..100).find_map(|_| try_operation(random, subject, model)).unwrap_or(Operation::Prune)
}

/// `None` if the operation that was drawn has nothing to work on.
fn try_operation(random: &mut Rng, subject: &Subject, model: &Model) -> Option<Operation> {
    let mut flags = draw_flags(random, model);
    Some(match random.u8(..100) {
        0..18 if subject.kind != Kind::Run => Operation::Work { flags, retries_failed: false },
        18..28 if subject.kind == Kind::Batch => Operation::Work { flags, retries_failed: true },
        28..31 => {
            // After an answer, a prompt begins a task of its own, which is not the subject's.
            let run = random
                .choice(model.runs.iter().filter(|run| run.is_unanswered).collect::<Vec<_>>())?;
            Operation::BadPrompt { run: run.id.clone(), row: run.row }
        }
        31..46 => {
            let (run, row) = random.choice(&model.known_runs)?.clone();
            let is_gone = !model.runs.iter().any(|listed| listed.id == run);
            if is_gone && random.u8(..4) > 0 {
                return None;
            }
            if subject.kind != Kind::Run && flags.budget != Budget::Dropped {
                flags.budget = Budget::Same;
            }
            Operation::Resume { run, row, flags }
        }
        46..60 => {
            // A person may say yes to a call that they once denied, if the model makes it again.
            let question = draw_question(random, model)?;
            let first = model.questions.iter().find(|first| first.call == question.call)?;
            if model.denied.contains(&question.call) && *first != question {
                return None;
            }
            Operation::Approve(question)
        }
        60..74 => {
            Operation::Deny { question: draw_question(random, model)?, has_key: random.u8(..3) > 0 }
        }
        74..79 => {
            let row = random.usize(..model.rows.len());
            let run = match random.choice(model.task(row)) {
                Some(run) => run.id.clone(),
                // A detached run that is queued has an id, and is not listed yet.
                None if subject.kind == Kind::Run => model.known_runs.last()?.0.clone(),
                None => return None,
            };
            Operation::Cancel { run, row }
        }
        79..83 => Operation::Prune,
        83..86 => {
            let run = random.choice(&model.runs)?;
            Operation::Remove { run: run.id.clone(), row: run.row }
        }
        86..95 => Operation::ResumeJob(model.job.clone()?),
        95.. => Operation::CancelJob(model.job.clone()?),
        _ => return None,
    })
}

/// Mostly one that is open, and sometimes one that someone may have dealt with since.
fn draw_question(random: &mut Rng, model: &Model) -> Option<Question> {
    if random.u8(..6) == 0 {
        random.choice(&model.questions).cloned()
    } else {
        random.choice(model.open_questions())
    }
}

fn draw_flags(random: &mut Rng, model: &Model) -> Flags {
    let approvals = match random.u8(..10) {
        0..2 => Approvals::Allow,
        2 => Approvals::ApproveAll,
        _ => Approvals::None,
    };
    let budget = match (random.u8(..10), model.budget) {
        (0..3, Some(now)) => Budget::Higher(now + random.u64(1..=3) * TOKENS_PER_REQUEST),
        (3, _) => Budget::Dropped,
        _ => Budget::Same,
    };
    Flags { approvals, budget, detaches: random.u8(..3) == 0 }
}
