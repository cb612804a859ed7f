//! Room on the stack for a schema whose references form a long chain. Running out of stack would
//! abort the process, and every run in it.

use std::{panic, thread};

/// What the validator takes for one level of a schema in a debug build, with a margin.
const BYTES_PER_LEVEL: usize = 8 << 10;
/// This many levels fit on any thread.
const SHALLOW: usize = 64;
const BASE_BYTES: usize = 2 << 20;

/// Runs `work` on a stack that is large enough for `levels` levels of recursion. Returns `None` if
/// no such thread can be started.
pub(super) fn with_room<T: Send>(levels: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    if levels <= SHALLOW {
        return Some(work());
    }
    // Only the part of the stack that is used takes memory.
    let builder = thread::Builder::new().stack_size(BASE_BYTES + levels * BYTES_PER_LEVEL);
    thread::scope(|scope| {
        let done = builder.spawn_scoped(scope, work).ok()?.join();
        Some(done.unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
