//! Uses every item that docs/library.md shows, so that a change which would break a program does
//! not compile. What is in this file has been added since the last release, and moves to
//! `released` with the next one.

#![expect(dead_code, reason = "it only has to compile")]

mod released;

use llm_do_host::{Answered, Cancellation, Facts, HostError, Overrides, Runs, Task, TaskState};
use llm_do_project::{
    events::{RunId, StepId},
    runtime::Decision,
};

async fn task(runs: &Runs, run: &RunId, steps: &[StepId]) -> Result<(), HostError> {
    let task: Task = runs.task(run).await?;
    let _: &TaskState = task.state();
    let _: Facts = task.facts().await?;
    let _: Answered = task.answer(steps, &Decision::Approve, &Overrides::default()).await?;
    let _: Cancellation = task.cancel().await?;
    Ok(())
}
