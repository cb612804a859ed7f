//! Does one step, and has it checked.

use std::{
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use llm_do_tests::process::{Finished, Signal, within};

use crate::{
    checks,
    command::{Command, note_loss},
    fault::Fault,
    model::Model,
    step::{Moment, Operation, Step, Upset, draw_operation},
    subject::{Kind, Place, TOKENS_PER_REQUEST},
    world::{PATIENCE, World},
};

/// How long a process is given for something that it may rightly never do. Less would only make
/// other orders come about.
fn grace(world: &World) -> Duration {
    Duration::from_millis(if world.subject.is_on_fleet() { 1200 } else { 500 })
}

/// Returns how the step's command ended, if it had just one.
pub fn step(
    step: &Step,
    random: &mut Rng,
    world: &mut World,
    model: &mut Model,
) -> Result<Option<Finished>, Fault> {
    world.note(&format!("\n# {step:?}"));
    let tokens_before = world.provider.tokens();
    let runs_before = model.runs.clone();
    let mut lone = None;
    let mut has_upset = None;
    match step {
        Step::Alone(operation) => lone = Some((operation, run_alone(operation, world, model)?)),
        Step::ProviderFails(operation, after) => {
            world.provider.fail_after(*after);
            lone = Some((operation, run_alone(operation, world, model)?));
        }
        Step::Together(first, second) => {
            let first = Command::start(first, world, model);
            thread::sleep(Duration::from_micros(random.u64(..8000)));
            let second = Command::start(second, world, model);
            model.count("two at once");
            finish_both(first, second, world, model)?;
        }
        Step::Upset(operation, moment, upset) => {
            has_upset =
                run_upset(operation, *moment, *upset, random, world, model)?.then_some(*upset);
        }
        Step::Damage { run, row, damage } => {
            if world.damage(run, *damage, random.usize(..)) {
                model.count(format!("damage: {damage:?}"));
                note_loss(*row, world, model);
            }
        }
    }
    let runs = world.settle()?;
    model.see(runs);
    if world.provider.has_failed() {
        model.count("the provider's failure");
    }
    world.provider.open();
    let spent = world.provider.tokens() - tokens_before;
    if let Some(upset) = has_upset {
        allow_for(upset, spent, world, model);
    }
    model.has_begun |= world.provider.served().iter().any(|row| row.requests > 0);
    world.note(&format!(
        "  served {} tokens; effects: {}",
        world.provider.tokens(),
        world.effects().len()
    ));

    checks::effects(world, model)?;
    if spent > 0 {
        checks::budget(world, model)?;
    }
    checks::listed_totals(world, model)?;
    let Some((operation, finished)) = lone else { return Ok(None) };
    match operation {
        Operation::Prune => checks::prune(&runs_before, model)?,
        Operation::Work { retries_failed: false, .. } | Operation::ResumeJob(_) => {
            checks::reported_total(&finished, world, model)?;
        }
        _ => {}
    }
    Ok(Some(finished))
}

fn run_alone(
    operation: &Operation,
    world: &mut World,
    model: &mut Model,
) -> Result<Finished, Fault> {
    Command::start(operation, world, model).finish(true, world, model)
}

/// Takes the one that ends first first, so that a cancel is noted as soon as it is acknowledged.
fn finish_both<'a>(
    mut first: Command<'a>,
    mut second: Command<'a>,
    world: &mut World,
    model: &mut Model,
) -> Result<(), Fault> {
    if first.operation.can_make_requests() && second.operation.can_make_requests() {
        model.most_at_once = 2;
    }
    within(PATIENCE, || (first.has_ended() || second.has_ended()).then_some(()));
    if !first.has_ended() {
        std::mem::swap(&mut first, &mut second);
    }
    first.finish(false, world, model)?;
    second.finish(false, world, model).map(drop)
}

/// Returns whether a process may have been stopped in its work.
fn run_upset(
    operation: &Operation,
    moment: Moment,
    upset: Upset,
    random: &mut Rng,
    world: &mut World,
    model: &mut Model,
) -> Result<bool, Fault> {
    match moment {
        Moment::Request(after) => world.provider.hold_after(after),
        Moment::Call => world.hold_next_call(),
        Moment::Queued => world.signal_worker(Signal::STOP),
        Moment::Question | Moment::After(_) => {}
    }
    let is_detached = world.subject.place == Place::Detached && !model.has_begun;
    let mut command = Command::start(operation, world, model);
    let has_arrived = wait_for(moment, &mut command, world)?;
    if has_arrived && is_detached && upset == Upset::Another {
        // The other operation may want the id that this one prints.
        command.finish(false, world, model)?;
        meanwhile(None, moment, random, world, model)?;
        return Ok(false);
    }
    if has_arrived && upset == Upset::Another {
        meanwhile(Some(command), moment, random, world, model)?;
        return Ok(matches!(moment, Moment::Question));
    }
    if has_arrived && upset == Upset::KillWorker {
        world.kill_and_replace_worker();
        model.count(format!("kill -9 of the worker {}", place_of(moment)));
    } else if has_arrived && !command.has_ended() {
        let is_kill = upset == Upset::Kill;
        command.started.process.signal(if is_kill { Signal::KILL } else { Signal::INT });
        model.count(format!("{} {}", if is_kill { "kill -9" } else { "Ctrl-C" }, place_of(moment)));
        within(grace(world), || command.has_ended().then_some(()));
    }
    world.release();
    end_the_wait(&mut command, moment, world);
    command.finish(false, world, model)?;
    Ok(has_arrived || matches!(moment, Moment::Question))
}

fn place_of(moment: Moment) -> &'static str {
    match moment {
        Moment::Request(_) => "in a request",
        Moment::Call => "in a call",
        Moment::Question => "at a live question",
        Moment::Queued => "while queued",
        Moment::After(_) => "at a random time",
    }
}

/// False if the work ends, or takes another way, before it comes to `moment`.
fn wait_for(moment: Moment, command: &mut Command, world: &mut World) -> Result<bool, Fault> {
    let started = Instant::now();
    let mut ended = None;
    // A worker goes on after the command that gave it the work.
    let lingering = if world.subject.is_on_fleet() { grace(world) } else { Duration::ZERO };
    while started.elapsed() < PATIENCE {
        let has_arrived = match moment {
            Moment::Request(_) => world.provider.is_holding(),
            Moment::Call => world.is_holding_call(),
            Moment::After(micros) => started.elapsed() >= Duration::from_micros(micros),
            Moment::Queued => command.has_ended() || started.elapsed() > grace(world),
            Moment::Question => {
                thread::sleep(Duration::from_millis(40));
                let is_live = |is_running| is_running || lingering > Duration::ZERO;
                let runs = world.list()?;
                !command.has_ended()
                    && runs.iter().any(|run| run.question.is_some() && is_live(run.is_running))
            }
        };
        if has_arrived {
            return Ok(true);
        }
        if command.has_ended() && ended.get_or_insert_with(Instant::now).elapsed() >= lingering {
            break;
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(false)
}

/// Does another operation while the work is held.
fn meanwhile(
    first: Option<Command>,
    moment: Moment,
    random: &mut Rng,
    world: &mut World,
    model: &mut Model,
) -> Result<(), Fault> {
    let runs = world.list()?;
    model.see(runs);
    // With no run to name yet, the only other operation would be to begin the work a second time.
    let operation = if model.has_begun {
        draw_operation(random, &world.subject, model)
    } else {
        Operation::Prune
    };
    world.note(&format!("# meanwhile: {operation:?}"));
    model.count(format!("another operation {}", place_of(moment)));
    if operation.can_make_requests() {
        model.most_at_once = 2;
    }
    let mut second = Command::start(&operation, world, model);
    // It may rightly wait for the work that is held.
    let has_ended = within(grace(world), || second.has_ended().then_some(())).is_some();
    let second = if has_ended {
        second.finish(false, world, model)?;
        let is_removal = matches!(operation, Operation::Prune | Operation::Remove { .. });
        // Of a batch's live runs, only one is held, and the others may have ended.
        let is_held = matches!(moment, Moment::Request(_) | Moment::Call);
        if is_removal && is_held && world.subject.kind == Kind::Run {
            checks::live_runs_are_kept(&world.list()?, model)?;
        }
        None
    } else {
        Some(second)
    };
    world.release();
    if let Some(mut first) = first {
        end_the_wait(&mut first, moment, world);
        if let Some(second) = second {
            return finish_both(first, second, world, model);
        }
        first.finish(false, world, model)?;
    } else if let Some(second) = second {
        second.finish(false, world, model)?;
    }
    Ok(())
}

/// A command that was told to wait for approvals would wait for ever for the next.
fn end_the_wait(command: &mut Command, moment: Moment, world: &mut World) {
    if matches!(moment, Moment::Question)
        && within(grace(world), || command.has_ended().then_some(())).is_none()
    {
        world.note("# Ctrl-C, to end the wait");
        command.started.process.signal(Signal::INT);
    }
}

/// A process that is stopped loses the replies that are on their way to it.
fn allow_for(upset: Upset, spent: u64, world: &World, model: &mut Model) {
    let subject = &world.subject;
    let at_once = match (subject.kind, subject.place) {
        (Kind::Run, _) | (_, Place::Here) => subject.jobs,
        _ => subject.plans.len(),
    };
    model.was_interrupted = true;
    // A reply is sure to be stored only once a call runs after it, and a denied call does not run.
    let replies = if upset == Upset::CtrlC { at_once } else { 2 * at_once };
    model.hidden_tokens += spent.min(replies as u64 * TOKENS_PER_REQUEST);
    if upset == Upset::KillWorker && subject.kind != Kind::Run {
        model.unshared_tokens += spent;
    }
}
