//! Commands that outlive their step. They belong to a session, so each run of a chat reports those
//! that are running while it lasts.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use crate::{
    events::{AgentEvent, BackgroundCommand},
    run::{outlet::Outlet, stamps::millis},
};

#[derive(Clone, Default)]
pub(crate) struct Background(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    started: u64,
    /// The commands that are running, and those whose end no run has reported yet.
    commands: BTreeMap<u64, BackgroundCommand>,
    /// The entry agent of the run that is under way.
    listener: Option<Arc<dyn Outlet>>,
}

impl State {
    fn report(&mut self, job: u64) {
        let Some((emitter, command)) = self.listener.as_ref().zip(self.commands.get(&job)) else {
            return;
        };
        let (mut command, mut tail) = (command.clone(), emitter.tail());
        if command.exit_code.is_some() {
            self.commands.remove(&job);
        } else if tail.is_full() && !command.last_line.is_empty() {
            // The queue is full and this code cannot wait. Skip the update: the next one replaces
            // it.
            return;
        }
        emitter.secrets().mask(&mut command.command);
        emitter.secrets().mask(&mut command.last_line);
        tail.push(emitter.scoped(AgentEvent::Background(command)));
    }
}

impl Background {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports to `emitter` until the result is dropped.
    pub(crate) fn listen(&self, emitter: &(impl Outlet + Clone + 'static)) -> Listening {
        let mut state = self.state();
        let listener: Arc<dyn Outlet> = Arc::new(emitter.clone());
        state.listener = Some(listener.clone());
        for job in state.commands.keys().copied().collect::<Vec<_>>() {
            state.report(job);
        }
        Listening { background: self.clone(), listener }
    }

    pub(crate) fn start(&self, command: &str) -> BackgroundReport {
        let now = millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let mut state = self.state();
        state.started += 1;
        let job = state.started;
        state.commands.insert(job, BackgroundCommand::new(job, command.into(), now));
        state.report(job);
        BackgroundReport { background: self.clone(), job }
    }
}

pub(crate) struct Listening {
    background: Background,
    listener: Arc<dyn Outlet>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        // Another run of the session may have taken over.
        self.background.state().listener.take_if(|now| Arc::ptr_eq(now, &self.listener));
    }
}

/// Tells the run what a background command is doing.
pub struct BackgroundReport {
    background: Background,
    job: u64,
}

impl BackgroundReport {
    /// The command's number.
    pub fn job(&self) -> u64 {
        self.job
    }

    /// Reports its newest line of output, and its exit code once it has ended.
    pub fn update(&self, last_line: String, exit_code: Option<i32>) {
        let mut state = self.background.state();
        if let Some(command) = state.commands.get_mut(&self.job) {
            command.last_line = last_line;
            command.exit_code = exit_code;
            state.report(self.job);
        }
    }
}
