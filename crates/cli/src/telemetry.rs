//! Exports this process's runs as traces, if the `OTEL_*` variables ask for that.

use std::{
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use llm_do_project::{ProjectBuilder, runtime::environment::variable};
use llm_do_telemetry::{Exporter, Settings};

use crate::output::tell;

/// How long to wait for the collector at exit. A slow one may delay the command by two seconds at
/// most.
const LAST_WAIT: Duration = Duration::from_millis(1900);

static EXPORTER: OnceLock<Option<Exporter>> = OnceLock::new();
/// A warning that is printed at exit, since a display may have the terminal until then.
static WARNING: Mutex<Option<String>> = Mutex::new(None);
static WARNS_AT_ONCE: AtomicBool = AtomicBool::new(false);

fn warn(message: String) {
    if WARNS_AT_ONCE.load(Ordering::Relaxed) {
        tell(&format!("warning: {message}"));
    } else {
        *WARNING.lock().unwrap_or_else(PoisonError::into_inner) = Some(message);
    }
}

/// Prints warnings as they occur, for a command that has no display and may never end.
pub(crate) fn warn_at_once() {
    WARNS_AT_ONCE.store(true, Ordering::Relaxed);
}

pub(crate) fn settings() -> Result<Option<Settings>, String> {
    Settings::from_variables(variable)
}

pub(crate) fn observing(project: ProjectBuilder) -> ProjectBuilder {
    let start = || {
        settings()?
            .map(|settings| Exporter::start(settings, warn))
            .transpose()
            .map_err(|error| error.to_string())
    };
    let exporter = EXPORTER.get_or_init(|| {
        start().map_err(|why| warn(format!("no traces are sent: {why}"))).ok().flatten()
    });
    exporter
        .iter()
        .fold(project, |project, exporter| project.observer(|event| exporter.observe(event)))
}

pub(crate) fn finish() {
    EXPORTER.get().into_iter().flatten().for_each(|exporter| exporter.flush(LAST_WAIT));
    if let Some(message) = WARNING.lock().unwrap_or_else(PoisonError::into_inner).take() {
        tell(&format!("warning: {message}"));
    }
}
