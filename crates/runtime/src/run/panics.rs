//! A panic in a model, a tool or a callback must end its step, and not the process.

use std::any::Any;

/// Runs code that was plugged into the runtime, and turns its panic into that panic's message.
pub(crate) fn contain<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    use futures_util::FutureExt;
    // This is not an `async fn`, whose future would be twice the size of `work`.
    std::panic::AssertUnwindSafe(work)
        .catch_unwind()
        .map(|ended| ended.map_err(|panic| describe(&*panic)))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}
