//! Fails if a crate of the workspace in the current folder reaches one that it should not.

use std::{path::Path, process::ExitCode};

fn main() -> ExitCode {
    let faults = llm_do_tests::layers::check(Path::new("."));
    for fault in &faults {
        eprintln!("error: {fault}");
    }
    if faults.is_empty() {
        println!("layers ok");
    }
    ExitCode::from(u8::from(!faults.is_empty()))
}
