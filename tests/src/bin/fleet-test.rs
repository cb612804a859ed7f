//! The long form of the fleet's proof. `scripts/fleet-test [ROWS [KILLS [SEED]]]` builds and runs it.

use llm_do_tests::fleet::{Services, kill_workers};

fn main() {
    let number = |at, usual| {
        std::env::args()
            .nth(at)
            .map_or(usual, |word| word.parse().expect("the arguments are numbers"))
    };
    println!(
        "{}",
        kill_workers(&Services::start(), number(1, 1000), number(2, 30), number(3, 1) as u64)
    );
}
