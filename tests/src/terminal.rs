//! A command on a pseudo-terminal, and the screen that an emulator makes of its output.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    process::Command,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::process::{self, Signal, eventually};

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    emulator: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    reader: JoinHandle<()>,
}

fn nonzero(cells: u16) -> NonZeroU16 {
    cells.try_into().unwrap()
}

fn rows_of(screen: &vt100::Screen) -> Vec<String> {
    let rows = screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().to_owned());
    rows.filter(|row| !row.is_empty()).collect()
}

impl Terminal {
    pub fn start(command: &Command, rows: u16, cols: u16) -> Self {
        let pair =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        let child = pair.slave.spawn_command(builder).unwrap();
        let emulator =
            Arc::new(Mutex::new((vt100::Parser::new(nonzero(rows), nonzero(cols), 0), Vec::new())));
        let (mut output, fed) = (pair.master.try_clone_reader().unwrap(), emulator.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                let (parser, bytes) = &mut *fed.lock().unwrap();
                parser.process(&buffer[..count]);
                bytes.extend_from_slice(&buffer[..count]);
            }
        });
        Self {
            child,
            keys: pair.master.take_writer().unwrap(),
            master: pair.master,
            emulator,
            reader,
        }
    }

    pub fn screen(&self) -> vt100::Screen {
        self.emulator.lock().unwrap().0.screen().clone()
    }

    /// The screen's rows that are not blank.
    pub fn rows(&self) -> Vec<String> {
        rows_of(&self.screen())
    }

    /// The same, from a screen that is too tall to scroll.
    pub fn rows_with_scrollback(&self) -> Vec<String> {
        let mut tall = vt100::Parser::new(nonzero(2000), self.screen().size().1, 0);
        tall.process(self.output().as_bytes());
        rows_of(tall.screen())
    }

    /// Everything that the command has written.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.emulator.lock().unwrap().1).into_owned()
    }

    /// Waits until a row has `text`, and returns the rows of that moment.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> Vec<String> {
        self.wait_until(|rows| rows.iter().any(|row| row.contains(text)))
    }

    #[track_caller]
    pub fn wait_until(&self, is_ready: impl Fn(&[String]) -> bool) -> Vec<String> {
        match eventually(|| Some(self.rows()).filter(|rows| is_ready(rows))) {
            Some(rows) => rows,
            None => panic!("that never came:\n{}", self.rows().join("\n")),
        }
    }

    pub fn process_id(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.process_id(), signal);
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self.emulator.lock().unwrap().0.screen_mut().set_size(nonzero(rows), nonzero(cols));
    }

    /// The terminal's modes, for comparing.
    pub fn modes(&self) -> String {
        format!("{:?}", self.master.get_termios().unwrap().local_flags)
    }

    /// Waits for the command and its output to end, and returns its exit code.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let status =
            eventually(|| self.child.try_wait().unwrap().filter(|_| self.reader.is_finished()));
        status.unwrap_or_else(|| panic!("it hangs:\n{}", self.rows().join("\n"))).exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
        }
    }
}
