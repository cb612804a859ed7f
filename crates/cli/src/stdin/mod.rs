//! Waits for what is piped to stdin, and reads it.

#[cfg(target_os = "linux")]
mod linux;
mod pipeline;

use std::{
    io::{self, BufRead, IsTerminal},
    time::Duration,
};

use llm_do_tools::MAX_ATTACHMENT_BYTES;
use llm_do_worktree::text;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use crate::output::tell;

/// How long stdin may be silent before llm-do says that it waits, or goes on without it.
const PATIENCE: Duration = Duration::from_secs(3);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

/// All of stdin, however long that takes.
pub(crate) async fn read() -> io::Result<Vec<u8>> {
    let (_, reading) = start_reading();
    saying_that_it_waits(reading).await
}

/// All of stdin, or `None` if it is silent and no other command of a pipeline can write to it. CI
/// systems and process libraries leave a pipe open that nobody writes to.
pub(crate) async fn read_unless_left_open() -> io::Result<Option<Vec<u8>>> {
    let (mut first_byte, reading) = start_reading();
    let started = Instant::now();
    if timeout(TIME_BETWEEN_LOOKS, &mut first_byte).await.is_ok() {
        return saying_that_it_waits(reading).await.map(Some);
    }
    let mut has_said = false;
    loop {
        // Look before waiting, so that the text of a writer that has just exited has time to come.
        let has_writer = pipeline::can_still_write();
        if timeout(TIME_BETWEEN_LOOKS, &mut first_byte).await.is_ok() {
            break;
        }
        if started.elapsed() < PATIENCE {
            continue;
        }
        if !has_writer {
            return Ok(None);
        }
        if !has_said {
            has_said = true;
            tell("waiting for the command that is piped to stdin; --no-stdin goes on without it");
        }
    }
    let bytes = if has_said { reading.await } else { saying_that_it_waits(reading).await };
    bytes.map(Some)
}

/// The warning for a run that [`read_unless_left_open`] gave nothing.
pub(crate) fn left_open_warning() -> String {
    format!(
        "nothing came on stdin in {} s, and no command was seen to write to it, so the run goes on without it; \
         `-a -` waits for it, and --no-stdin skips it",
        PATIENCE.as_secs()
    )
}

/// Awaits `work`, which reads stdin to its end, and explains the delay if that end is slow to come.
pub(crate) async fn saying_that_it_waits<T>(work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        done = &mut work => return done,
        () = sleep(PATIENCE) => {}
    }
    if io::stdin().is_terminal() {
        tell("waiting for the end of stdin; Ctrl-D ends it");
    } else if pipeline::is_open() {
        tell("waiting for the end of stdin");
    }
    work.await
}

/// The receiver hears of the first byte, or of the end if there is none.
fn start_reading() -> (oneshot::Receiver<()>, impl Future<Output = io::Result<Vec<u8>>>) {
    let (sender, first_byte) = oneshot::channel();
    let thread = tokio::task::spawn_blocking(move || {
        let mut stdin = io::stdin().lock();
        // An error here comes again in the read below.
        let _ = stdin.fill_buf();
        let _ = sender.send(());
        text::read_at_most(stdin, MAX_ATTACHMENT_BYTES)
    });
    (first_byte, async { thread.await.map_err(io::Error::other).flatten() })
}
