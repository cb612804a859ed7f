//! A child process that a test can watch, signal and wait for, but never wait for for ever.

use std::{
    io::{Read, Write},
    process::{Child, ChildStdin, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

/// Only a hang gets near this: tests assert on order and outcome, never on time.
const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until `ready` gives something, or `None` once patience has run out.
pub fn eventually<T>(ready: impl FnMut() -> Option<T>) -> Option<T> {
    within(patience(), ready)
}

fn patience() -> Duration {
    let seconds = std::env::var("TEST_PATIENCE_S").ok().and_then(|seconds| seconds.parse().ok());
    seconds.map_or(PATIENCE, Duration::from_secs)
}

/// The same, for no longer than `patience`.
pub fn within<T>(patience: Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < patience {
        if let Some(value) = ready() {
            return Some(value);
        }
        thread::sleep(Duration::from_millis(2));
    }
    None
}

pub fn signal(process_id: u32, signal: Signal) {
    kill_process(Pid::from_raw(process_id as i32).unwrap(), signal).unwrap();
}

/// Waits until the process with this id has ended. One that nobody has reaped yet counts.
#[track_caller]
pub fn wait_until_gone(process_id: &str) {
    let is_gone = || {
        let state = Command::new("ps")
            .args(["-o", "stat=", "-p", process_id.trim()])
            .output()
            .unwrap()
            .stdout;
        state.trim_ascii().first().is_none_or(|&letter| letter == b'Z').then_some(())
    };
    assert!(
        process_id.trim().parse::<u32>().is_ok() && eventually(is_gone).is_some(),
        "{process_id} lives on"
    );
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in stderr:\n{}", self.stderr);
        self
    }
}

/// A pipe, read as it fills.
#[derive(Default)]
struct Capture(Arc<Mutex<Vec<u8>>>, Option<JoinHandle<()>>);

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let filled = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                filled.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self(bytes, Some(reader))
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into_owned()
    }

    fn whole(&mut self) -> String {
        eventually(|| self.1.as_ref().is_none_or(JoinHandle::is_finished).then_some(()))
            .expect("a child still holds the pipe");
        self.text()
    }
}

pub struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stdout = child.stdout.take().map(Capture::of).unwrap_or_default();
        let stderr = child.stderr.take().map(Capture::of).unwrap_or_default();
        Self { child, stdout, stderr }
    }

    /// Runs `command` with `input` on its stdin.
    pub fn piping(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
        let mut running = Self::start(command.stdin(Stdio::piped()));
        // It may rightly refuse the input before it has read it all.
        let _ = running.take_stdin().write_all(input.as_ref());
        running.finish()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// A figure of `/proc/PID/status`, such as `VmHWM`.
    pub fn mib(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// Stdout and stderr so far.
    pub fn output(&self) -> String {
        self.stdout.text() + &self.stderr.text()
    }

    /// Waits until `text` is on stdout or stderr.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        self.wait_for_within(text, patience())
    }

    #[track_caller]
    pub fn wait_for_within(&self, text: &str, patience: Duration) -> &Self {
        let output = || self.output();
        assert!(
            within(patience, || output().contains(text).then_some(())).is_some(),
            "{text:?} never came:\n{}",
            output()
        );
        self
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    #[track_caller]
    pub fn finish(self) -> Finished {
        self.finish_within(PATIENCE)
    }

    #[track_caller]
    pub fn finish_within(mut self, patience: Duration) -> Finished {
        let status = within(patience, || self.child.try_wait().unwrap());
        let status = status
            .unwrap_or_else(|| panic!("it hangs:\n{}\n{}", self.stdout.text(), self.stderr.text()));
        Finished { code: status.code(), stdout: self.stdout.whole(), stderr: self.stderr.whole() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
