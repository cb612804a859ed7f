//! Does things to runs, batches and evals in seeded random orders, with real processes, and checks
//! llm-do's promises after each. `scripts/order-test [SEQUENCES [ON_FLEET [SEED]]]` builds and runs it.
//!
//! A sequence draws a `subject` and then one `step` after another. `perform` does each in a `world`
//! whose model is the `provider`. The `model` keeps what llm-do has promised so far, `checks` holds
//! it to that, and `ending` drives the work to its end.

mod checks;
mod command;
mod ending;
mod fault;
mod model;
mod perform;
mod provider;
mod report;
mod step;
mod subject;
mod world;

use std::{
    env,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Mutex,
    thread,
};

use fastrand::Rng;
use llm_do_tests::{fleet::Services, sandbox::binary};

use crate::{
    fault::{Fault, Promise},
    model::Model,
    report::{Outcome, Report},
    subject::Subject,
    world::World,
};

/// A sequence mostly waits for its processes, so several share a core.
const HERE_PER_CORE: usize = 3;
const ON_FLEET_PER_CORE: usize = 2;

fn main() -> ExitCode {
    let number = |at: usize, usual: u64| {
        env::args().nth(at).map_or(usual, |word| word.parse().expect("the arguments are numbers"))
    };
    let sequences = number(1, 2000);
    let on_fleet = number(2, sequences / 20).min(sequences);
    let seed = number(3, 1);
    let program = env::var_os("LLM_DO").map_or_else(binary, PathBuf::from);
    let cores = thread::available_parallelism().map_or(1, usize::from);

    let report = Mutex::new(Report::new(sequences));
    let run_all = |seeds: Range<u64>, threads: usize, services: Option<&Services>| {
        let seeds = Mutex::new(seeds);
        let next_seed = || seeds.lock().unwrap().next();
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Some(seed) = next_seed() {
                        let outcome = run_sequence(seed, &program, services);
                        report.lock().unwrap().add(outcome);
                    }
                });
            }
        });
    };
    run_all(seed + on_fleet..seed + sequences, HERE_PER_CORE * cores, None);
    if on_fleet > 0 {
        run_all(seed..seed + on_fleet, ON_FLEET_PER_CORE * cores, Some(&Services::start()));
    }
    report.into_inner().unwrap().finish()
}

fn run_sequence(seed: u64, program: &Path, services: Option<&Services>) -> Outcome {
    let mut random = Rng::with_seed(seed);
    let subject = Subject::draw(&mut random, services.is_some());
    let mut model = Model::new(&subject);
    let mut world = World::new(subject, program, services, seed);
    // The shared helpers panic, and that too is to come with the sequence that led to it.
    let played = catch_unwind(AssertUnwindSafe(|| play(&mut random, &mut world, &mut model)));
    let played = played.unwrap_or_else(|_| Err(Promise::Ends.broken("the test itself panicked")));
    Outcome {
        seed,
        is_on_fleet: services.is_some(),
        fault: played.err(),
        transcript: world.into_transcript(),
        counts: model.counts,
    }
}

fn play(random: &mut Rng, world: &mut World, model: &mut Model) -> Result<(), Fault> {
    for _ in 0..random.usize(3..=9) {
        let step = step::draw(random, &world.subject, model);
        perform::step(&step, random, world, model)?;
    }
    ending::drive_to_the_end(random, world, model)
}
