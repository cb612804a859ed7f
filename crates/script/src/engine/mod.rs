//! The child process that runs one script on QuickJS. It seals itself before it reads the script.

mod watchdog;
mod web_url;

use std::{
    cell::RefCell,
    io::{self, Write},
    process,
    rc::Rc,
    sync::Arc,
    thread,
    time::Duration,
};

use llm_do_sandbox::seal::seal;
use rquickjs::{
    Coerced, Context, Ctx, Function, Object, Persistent, Runtime, Value, context::EvalOptions,
};

use self::watchdog::Watchdog;
use crate::{
    limits::MEMORY_BYTES,
    protocol::{Message, SCRIPT_FILE, Start, Thrown},
};

const THREAD_STACK_BYTES: usize = 32 << 20;
/// Far below the thread's, since QuickJS checks its stack only at some of its own calls.
const SCRIPT_STACK_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
enum EngineError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Start(#[from] serde_json::Error),
    #[error(transparent)]
    Js(#[from] rquickjs::Error),
}

/// The messages that have not been written yet. A call and its `Idle` then take one write.
#[derive(Clone, Default)]
struct Outbox(Rc<RefCell<Vec<u8>>>);

impl Outbox {
    const FULL_BYTES: usize = 64 << 10;

    fn add(&self, line: &str, is_urgent: bool) {
        let mut bytes = self.0.borrow_mut();
        bytes.extend_from_slice(line.as_bytes());
        bytes.push(b'\n');
        if is_urgent || bytes.len() > Self::FULL_BYTES {
            if io::stdout().write_all(&bytes).is_err() {
                process::exit(0);
            }
            bytes.clear();
        }
    }

    fn send(&self, message: &Message) {
        self.add(&serde_json::to_string(message).unwrap_or_default(), true);
    }
}

pub(crate) fn main() -> ! {
    let watchdog = Arc::new(Watchdog::default());
    let watched = watchdog.clone();
    let spawned = thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn(move || {
        let outbox = Outbox::default();
        if let Err(error) = serve(&watched, &outbox) {
            outbox.send(&Message::Broken(error.to_string()));
        }
        process::exit(0)
    });
    match spawned {
        Ok(script) => watchdog.watch(&script),
        Err(_) => process::exit(1),
    }
}

fn serve(watchdog: &Arc<Watchdog>, outbox: &Outbox) -> Result<(), EngineError> {
    // The rest is for the stack, and for a large result on its way in.
    seal(3 * MEMORY_BYTES as u64)?;
    let mut lines = io::stdin().lines();
    let start: Start = serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())?;
    let busy_limit = Duration::from_millis(start.busy_ms);

    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    let watched = watchdog.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || watched.is_overdue())));
    let context = Context::full(&runtime)?;
    let on_rejection = Rc::new(RefCell::new(None::<Persistent<Function<'static>>>));
    let listener = on_rejection.clone();
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |js, promise, reason, is_handled| {
            if let Some(Ok(listener)) = listener.borrow().clone().map(|it| it.restore(&js)) {
                let _ = listener.call::<_, ()>((promise, reason, is_handled));
            }
        },
    )));

    context.with(|js| -> Result<(), EngineError> {
        let turn = Turn { js: &js, watchdog, busy_limit, outbox };
        // It begins on the script's first line, so that the lines keep their numbers.
        let wrapped = format!("(async function () {{{}\n}})", start.source);
        if start.only_compiles {
            turn.take(|| evaluate::<Value<'_>>(&js, SCRIPT_FILE, &wrapped).map(drop));
            process::exit(0);
        }
        let hooks = install_globals(&js, &start, outbox)?;
        on_rejection
            .replace(Some(Persistent::save(&js, hooks.get::<_, Function<'_>>("rejected")?)));
        let (run, receive, settle): (Function<'_>, Function<'_>, Function<'_>) =
            (hooks.get("run")?, hooks.get("receive")?, hooks.get("settle")?);
        let finish_turn = || {
            js.drain_jobs()
                .map_err(|job| job.into_value(&js).map_or_else(|e| e, |v| js.throw(v)))?;
            settle.call(())
        };
        turn.take(|| {
            run.call::<_, ()>((evaluate::<Value<'_>>(&js, SCRIPT_FILE, &wrapped)?,))?;
            finish_turn()
        });
        for line in lines {
            let line = line?;
            turn.take(|| {
                receive.call::<_, ()>((line,))?;
                finish_turn()
            });
        }
        // Nothing needs freeing, and QuickJS would object to the values that are still held.
        process::exit(0)
    })
}

fn evaluate<'js, T: rquickjs::FromJs<'js>>(
    js: &Ctx<'js>,
    file: &str,
    source: &str,
) -> rquickjs::Result<T> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(file.into());
    js.eval_with_options(source, options)
}

/// Returns the functions by which the engine drives the script.
fn install_globals<'js>(
    js: &Ctx<'js>,
    start: &Start,
    outbox: &Outbox,
) -> rquickjs::Result<Object<'js>> {
    // Few scripts need it, and every script would wait for it to compile.
    if start.source.contains("URL") {
        let parse = Function::new(js.clone(), web_url::parse)?;
        evaluate::<Function<'_>>(js, "llm-do", include_str!("url.js"))?.call::<_, ()>((parse,))?;
    }
    let outbox = outbox.clone();
    let send = Function::new(js.clone(), move |line: String, is_urgent: bool| {
        outbox.add(&line, is_urgent);
    })?;
    let install: Function<'_> = evaluate(js, "llm-do", include_str!("globals.js"))?;
    install.call((send, start.globals.as_str()))
}

/// The script's work between two of the session's messages.
struct Turn<'a, 'js> {
    js: &'a Ctx<'js>,
    watchdog: &'a Watchdog,
    busy_limit: Duration,
    outbox: &'a Outbox,
}

impl Turn<'_, '_> {
    fn take(&self, work: impl FnOnce() -> rquickjs::Result<()>) {
        self.watchdog.start(self.busy_limit);
        let thrown = work().err().map(|error| self.thrown(&error));
        let message = match thrown {
            _ if self.watchdog.is_overdue() => Message::Interrupted(thrown.unwrap_or_default()),
            Some(thrown) => Message::Threw(thrown),
            None => Message::Idle,
        };
        self.watchdog.stop();
        self.outbox.send(&message);
    }

    fn thrown(&self, error: &rquickjs::Error) -> Thrown {
        if !error.is_exception() {
            return Thrown { message: error.to_string(), stack: String::new() };
        }
        let value = self.js.catch();
        let stack = value.as_exception().and_then(rquickjs::Exception::stack);
        let message = value.get::<Coerced<String>>().map(|text| text.0);
        Thrown { message: message.unwrap_or_default(), stack: stack.unwrap_or_default() }
    }
}
