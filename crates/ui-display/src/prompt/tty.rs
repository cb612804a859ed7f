//! The controlling terminal, a line at a time.

use std::io;

#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has a terminal to read"))]
pub(super) enum Input {
    Line(String),
    End,
    Withdrawn,
}

#[cfg(unix)]
pub(super) struct Tty(std::fs::File);

#[cfg(unix)]
impl Tty {
    pub(super) fn open() -> Option<Self> {
        let file = std::fs::File::options().read(true).write(true).open("/dev/tty").ok()?;
        // Reading from the background would stop the process until someone noticed.
        (rustix::termios::tcgetpgrp(&file).ok()? == rustix::process::getpgrp())
            .then_some(Self(file))
    }

    pub(super) fn write(&mut self, text: &str) -> io::Result<()> {
        io::Write::write_all(&mut self.0, text.as_bytes())
    }

    pub(super) fn discard_input(&mut self) -> io::Result<()> {
        Ok(rustix::termios::tcflush(&self.0, rustix::termios::QueueSelector::IFlush)?)
    }

    pub(super) fn read_line(&mut self, is_withdrawn: &dyn Fn() -> bool) -> io::Result<Input> {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};

        const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        let (mut line, mut buffer) = (Vec::new(), [0; 4096]);
        // A return ends it too, in case another program of the pipeline has left the line mode.
        while !line.last().is_some_and(|byte| b"\r\n".contains(byte)) {
            if is_withdrawn() {
                return Ok(Input::Withdrawn);
            }
            if rustix::io::retry_on_intr(|| {
                poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&CHECK_EVERY))
            })? > 0
            {
                match io::Read::read(&mut self.0, &mut buffer)? {
                    0 => return Ok(Input::End),
                    count => line.extend_from_slice(&buffer[..count]),
                }
            }
        }
        Ok(Input::Line(String::from_utf8_lossy(&line).into_owned()))
    }
}

/// There is nobody to ask here.
#[cfg(not(unix))]
pub(super) enum Tty {}

#[cfg(not(unix))]
impl Tty {
    pub(super) fn open() -> Option<Self> {
        None
    }

    pub(super) fn write(&mut self, _: &str) -> io::Result<()> {
        match *self {}
    }

    pub(super) fn discard_input(&mut self) -> io::Result<()> {
        match *self {}
    }

    pub(super) fn read_line(&mut self, _: &dyn Fn() -> bool) -> io::Result<Input> {
        match *self {}
    }
}
