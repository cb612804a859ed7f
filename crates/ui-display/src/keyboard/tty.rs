//! The controlling terminal, a key at a time.

use std::{
    io,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

#[cfg(not(unix))]
pub(crate) use self::other::Tty;
#[cfg(unix)]
pub(crate) use self::unix::Tty;

/// Held by whoever reads keys. A question takes it from the steering line.
static READING: Mutex<()> = Mutex::new(());
/// Set while a question waits for the lock, so that the steering line does not take it again first.
static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub(crate) fn take_the_keys() -> MutexGuard<'static, ()> {
    IS_WANTED.store(true, Ordering::SeqCst);
    let keys = READING.lock().unwrap_or_else(PoisonError::into_inner);
    IS_WANTED.store(false, Ordering::SeqCst);
    keys
}

pub(super) fn keys_if_free() -> Option<MutexGuard<'static, ()>> {
    READING.try_lock().ok().filter(|_| !IS_WANTED.load(Ordering::SeqCst))
}

/// Puts the terminal back as it was found. For a process that is about to exit without unwinding.
pub fn restore_terminal() {
    if let Some(mut tty) = Tty::open() {
        tty.leave_key_mode();
    }
}

pub(crate) fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::File,
        io::{PipeReader, Read, Write},
        time::Duration,
    };

    use rustix::{
        event::{PollFd, PollFlags, Timespec, poll},
        process::{Signal, getpgrp, kill_current_process_group},
        termios::{
            LocalModes, OptionalActions::Now, QueueSelector, SpecialCodeIndex, Termios, tcflush,
            tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr,
        },
    };

    use super::{Mutex, PoisonError, io, is_dumb};

    /// The mode to go back to, while this process has changed it.
    static FOUND: Mutex<Option<Termios>> = Mutex::new(None);

    pub(crate) struct Tty {
        file: File,
        /// This value changed the terminal's mode, and so restores it when it is dropped.
        owns_mode: bool,
    }

    impl Tty {
        /// `None` if there is no terminal, or this process is in its background.
        pub(crate) fn open() -> Option<Self> {
            let file = File::options().read(true).write(true).open("/dev/tty").ok()?;
            Some(Self { file, owns_mode: false }).filter(Self::is_in_front)
        }

        /// Whether this process is in the foreground. Using the terminal from the background would
        /// suspend it.
        pub(crate) fn is_in_front(&self) -> bool {
            tcgetpgrp(&self.file).is_ok_and(|group| group == getpgrp())
        }

        pub(crate) fn size(&self) -> (usize, usize) {
            let size =
                tcgetwinsize(&self.file).ok().filter(|size| size.ws_row > 0 && size.ws_col > 0);
            size.map_or((24, 80), |size| (size.ws_row.into(), size.ws_col.into()))
        }

        pub(crate) fn write(&mut self, text: &str) -> io::Result<()> {
            self.file.write_all(text.as_bytes())
        }

        pub(crate) fn discard_input(&mut self) -> io::Result<()> {
            Ok(tcflush(&self.file, QueueSelector::IFlush)?)
        }

        /// Switches the terminal to deliver keys one by one, with no echo. Ctrl-C stays a signal.
        /// Returns false if the terminal is not in line mode, because it has been switched already
        /// or another program has it.
        pub(crate) fn enter_key_mode(&mut self) -> bool {
            let found = tcgetattr(&self.file)
                .ok()
                .filter(|mode| mode.local_modes.contains(LocalModes::ICANON));
            let Some(mut mode) = found else { return false };
            FOUND.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(mode.clone());
            self.owns_mode = true;
            mode.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            mode.local_modes |= LocalModes::NOFLSH;
            mode.special_codes[SpecialCodeIndex::VMIN] = 1;
            mode.special_codes[SpecialCodeIndex::VTIME] = 0;
            // Ctrl-Z comes as a key, so that the mode can be put back before the process stops.
            mode.special_codes[SpecialCodeIndex::VSUSP] =
                if cfg!(target_os = "linux") { 0 } else { 0xff };
            self.mark_pastes(true);
            tcsetattr(&self.file, Now, &mode).is_ok()
        }

        pub(crate) fn leave_key_mode(&mut self) {
            let found = FOUND.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(found) = found.filter(|_| self.is_in_front()) {
                // The terminal may have gone.
                let _ = tcsetattr(&self.file, Now, &found);
                self.mark_pastes(false);
            }
        }

        fn mark_pastes(&mut self, is_on: bool) {
            if !is_dumb() {
                let _ = self.write(if is_on { "\x1b[?2004h" } else { "\x1b[?2004l" });
            }
        }

        /// Does what Ctrl-Z does. The caller enters the key mode again once it is in front.
        pub(crate) fn suspend(&mut self) {
            self.leave_key_mode();
            let _ = kill_current_process_group(Signal::TSTP);
            // Another thread may take the signal, and this one must not draw before the process stops.
            std::thread::sleep(Duration::from_millis(50));
        }

        /// Adds what has been typed to `bytes`. It waits no longer than `patience`, or than `wake` stays open.
        pub(crate) fn read(
            &mut self,
            bytes: &mut Vec<u8>,
            patience: Duration,
            wake: Option<&PipeReader>,
        ) -> io::Result<usize> {
            let mut watched = vec![PollFd::new(&self.file, PollFlags::IN)];
            watched.extend(wake.map(|wake| PollFd::new(wake, PollFlags::IN)));
            let patience = Timespec { tv_sec: 0, tv_nsec: patience.subsec_nanos().into() };
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&patience)))?;
            if watched[0].revents().is_empty() {
                return Ok(0);
            }
            let mut buffer = [0; 4096];
            match self.file.read(&mut buffer)? {
                0 => Err(io::ErrorKind::UnexpectedEof.into()),
                count => {
                    bytes.extend_from_slice(&buffer[..count]);
                    Ok(count)
                }
            }
        }

        /// Leaves the key mode, if this is the one that entered it.
        pub(crate) fn release(&mut self) {
            if std::mem::take(&mut self.owns_mode) {
                self.leave_key_mode();
            }
        }
    }

    impl Drop for Tty {
        fn drop(&mut self) {
            self.release();
        }
    }
}

/// There is no terminal to read here.
#[cfg(not(unix))]
mod other {
    use std::{io::PipeReader, time::Duration};

    use super::io;

    pub(crate) enum Tty {}

    impl Tty {
        pub(crate) fn open() -> Option<Self> {
            None
        }

        pub(crate) fn is_in_front(&self) -> bool {
            match *self {}
        }

        pub(crate) fn size(&self) -> (usize, usize) {
            match *self {}
        }

        pub(crate) fn write(&mut self, _: &str) -> io::Result<()> {
            match *self {}
        }

        pub(crate) fn discard_input(&mut self) -> io::Result<()> {
            match *self {}
        }

        pub(crate) fn enter_key_mode(&mut self) -> bool {
            match *self {}
        }

        pub(crate) fn leave_key_mode(&mut self) {}

        pub(crate) fn suspend(&mut self) {}

        pub(crate) fn release(&mut self) {}

        pub(crate) fn read(
            &mut self,
            _: &mut Vec<u8>,
            _: Duration,
            _: Option<&PipeReader>,
        ) -> io::Result<usize> {
            match *self {}
        }
    }
}
