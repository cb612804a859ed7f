//! JSON-RPC with the Python interpreter, one message on each line. Three threads do the blocking
//! I/O: one writes, one reads, and one collects what child processes and C code print.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fmt,
    io::{self, BufRead, BufReader, Read, Write},
    sync::{Arc, Mutex, Weak, mpsc as sync_mpsc},
    thread,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use llm_do_runtime::{ToolContext, ToolError, environment::Environment, exact_json};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    plan::PythonPlan,
    process::{self, Interpreter},
};
use crate::{
    code_calls::{CodeCalls, CodeRequest},
    lock::lock,
};

const LOAD_TIME: Duration = Duration::from_secs(120);
/// A little more than the Python side allows for the project's own clean-up.
const CLOSE_TIME: Duration = Duration::from_millis(1200);
/// How long to wait for the stderr of an interpreter that is exiting.
const STDERR_WAIT: Duration = Duration::from_millis(200);
/// How long an interpreter may take to show that a call which was given up does not block it.
const PING_TIME: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: u64 = 64 << 20;
const UNHEARD_BYTES: usize = 4096;
const DESCRIBE: u64 = 0;

pub(super) struct Host {
    shared: Arc<Shared>,
    description: Mutex<sync_mpsc::Receiver<Result<Value, Failure>>>,
}

struct Shared {
    interpreter: Mutex<Interpreter>,
    state: Mutex<State>,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    /// `None` once the channel is closed.
    outgoing: Option<sync_mpsc::Sender<Value>>,
    last_id: u64,
    /// The open requests by id, each with whether it is a step that can show output.
    requests: BTreeMap<u64, (mpsc::Sender<HostMessage>, bool)>,
    /// The end of what was printed while no step ran. The next step shows it.
    unshown_output: String,
    /// The end of all that came on the interpreter's stderr.
    stderr: String,
    death: Option<String>,
    /// Whether several runs use this interpreter.
    is_shared: bool,
    /// The ping that has not been answered yet.
    ping: Option<Ping>,
}

/// Follows a cancel. A coroutine that blocks cannot be cancelled, and keeps every other request
/// from being served, this one too.
#[derive(Clone)]
struct Ping {
    id: u64,
    deadline: Instant,
    answered: CancellationToken,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Failure {
    pub(super) message: String,
    #[serde(default, rename = "data")]
    pub(super) traceback: Vec<String>,
    /// The interpreter ended after it had been sent the request, which it may have carried out.
    #[serde(skip)]
    pub(super) is_cut_off: bool,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

#[derive(Deserialize)]
struct Incoming {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Failure>,
}

/// A message from the interpreter about one request.
enum HostMessage {
    Output(String),
    /// A message, how much is done, and the total.
    Progress(String, Option<f64>, Option<f64>),
    Call(u64, CodeRequest),
    CancelCall(u64),
    Effect(String, Receipt),
    Done(Result<Value, Failure>),
}

/// Tells the interpreter whether an effect is on record. A thread is blocked until then, so the
/// answer is sent when this is dropped, however its step ends.
struct Receipt {
    host: Weak<Shared>,
    id: u64,
    is_stored: bool,
}

impl Receipt {
    fn settle(mut self, is_stored: bool) {
        self.is_stored = is_stored;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(host) = self.host.upgrade() {
            host.reply(self.id, Ok(self.is_stored.into()));
        }
    }
}

fn keep_end(kept: &mut String, more: &str) {
    kept.push_str(more);
    kept.drain(..kept.ceil_char_boundary(kept.len().saturating_sub(UNHEARD_BYTES)));
}

impl Host {
    pub(super) fn start(
        program: &OsStr,
        plan: &PythonPlan,
        environment: &Environment,
    ) -> io::Result<Self> {
        let mut interpreter = Interpreter::start(program, environment)?;
        let child = &mut interpreter.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let ((outgoing, queued), (describe, description)) =
            (sync_mpsc::channel(), sync_mpsc::channel());
        let first = [
            process::package(),
            serde_json::to_value(plan)?,
            request(DESCRIBE, "describe", json!({})),
        ];
        let state = Mutex::new(State { outgoing: Some(outgoing), ..State::default() });
        let shared = Arc::new(Shared {
            interpreter: Mutex::new(interpreter),
            state,
            ended: CancellationToken::new(),
        });

        thread::Builder::new().spawn(move || {
            first
                .into_iter()
                .chain(queued)
                .try_for_each(|message| stdin.write_all(format!("{message}\n").as_bytes()))
        })?;
        let (host, (quiet, is_quiet)) = (Arc::downgrade(&shared), sync_mpsc::channel::<()>());
        thread::Builder::new().spawn(move || {
            read_stderr(stderr, &host);
            drop(quiet);
        })?;
        let host = Arc::downgrade(&shared);
        thread::Builder::new().spawn(move || {
            let cause = read_channel(stdout, &host, &describe);
            let _ = is_quiet.recv_timeout(STDERR_WAIT);
            if let Some(host) = host.upgrade() {
                let _ = describe.send(Err(host.fail_all(cause)));
            }
        })?;
        Ok(Self { shared, description: Mutex::new(description) })
    }

    /// Blocks until the project's files have been imported.
    pub(super) fn describe(&self) -> Result<Value, ToolError> {
        let described = lock(&self.description).recv_timeout(LOAD_TIME);
        Ok(described.map_err(|_| {
            ToolError::new(format!("importing its files took over {} s", LOAD_TIME.as_secs()))
        })??)
    }

    /// Marks the interpreter as shared. Output that cannot be attributed to a step is then dropped,
    /// since it may be another run's.
    pub(super) fn share(&self) {
        lock(&self.shared.state).is_shared = true;
    }

    /// Whether the interpreter is alive, and not blocked by a call that was given up.
    pub(super) async fn takes_requests(&self) -> bool {
        let ping = lock(&self.shared.state).ping.clone();
        if let Some(ping) = ping
            && tokio::time::timeout_at(ping.deadline.into(), ping.answered.cancelled())
                .await
                .is_err()
        {
            return false;
        }
        lock(&self.shared.state).death.is_none()
    }

    /// Sends a request and ignores its answer.
    pub(super) fn tell(&self, method: &str, params: Value) {
        let mut state = lock(&self.shared.state);
        state.last_id += 1;
        state.send(request(state.last_id, method, params));
    }

    /// Makes a request. With a `step`, the code may print and make calls. Dropping the future cancels the coroutine.
    pub(super) async fn ask(
        &self,
        method: &str,
        params: Value,
        step: Option<&ToolContext>,
    ) -> Result<Value, Failure> {
        let (sender, mut news) = mpsc::channel(64);
        let (pending, unshown_output) = {
            let mut state = lock(&self.shared.state);
            if let Some(death) = &state.death {
                return Err(Failure { message: death.clone(), ..Failure::default() });
            }
            state.last_id += 1;
            let id = state.last_id;
            state.requests.insert(id, (sender, step.is_some()));
            state.send(request(id, method, params));
            (
                Pending { host: &self.shared, id, step },
                step.map(|step| (step, std::mem::take(&mut state.unshown_output))),
            )
        };
        if let Some((step, text)) = unshown_output.filter(|(_, text)| !text.is_empty()) {
            step.progress(text).await;
        }
        let code = step
            .map(|step| (step, CodeCalls::new(step, |id, answer| self.shared.reply(id, answer))));
        let mut calls = FuturesUnordered::new();
        let mut stops = HashMap::new();
        loop {
            tokio::select! {
                next = news.recv() => match (next, &code) {
                    (Some(HostMessage::Done(result)), _) => return result,
                    (Some(HostMessage::Output(text)), Some((step, _))) => step.progress(text).await,
                    (Some(HostMessage::Progress(text, done, total)), Some((step, _))) => {
                        step.progress_of(text, done, total).await;
                    }
                    (Some(HostMessage::Effect(what, receipt)), Some((step, _))) => {
                        receipt.settle(step.note_own_effect(what).await.is_ok());
                    }
                    (Some(HostMessage::Call(id, request)), Some((_, code))) => {
                        let stop = CancellationToken::new();
                        stops.insert(id, stop.clone());
                        calls.push(async move {
                            stop.run_until_cancelled(code.answer(id, request)).await;
                            id
                        });
                    }
                    (Some(HostMessage::CancelCall(id)), _) => stops.remove(&id).iter().for_each(CancellationToken::cancel),
                    (Some(_), None) => {}
                    (None, _) => {
                        let message = lock(&pending.host.state).death.clone().unwrap_or_default();
                        return Err(Failure { message, traceback: Vec::new(), is_cut_off: true });
                    }
                },
                Some(id) = calls.next() => drop(stops.remove(&id)),
            }
        }
    }

    /// Lets the project clean up, briefly, and then ends all that it has started.
    pub(super) async fn close(&self) {
        lock(&self.shared.state).outgoing = None;
        let _ = tokio::time::timeout(CLOSE_TIME, self.shared.ended.cancelled()).await;
        lock(&self.shared.interpreter).kill();
    }
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// The code by which `_host/channel.py` picks the exception.
fn code_of(error: &ToolError) -> u8 {
    if error.is_refusal() {
        2
    } else if error.has_unknown_outcome() {
        3
    } else {
        1
    }
}

impl State {
    fn send(&self, message: Value) {
        // If the interpreter has gone, the reader fails every request.
        if let Some(outgoing) = &self.outgoing {
            let _ = outgoing.send(message);
        }
    }

    fn cancel(&mut self, id: u64, is_paused: bool) {
        let params = json!({ "id": id, "is_paused": is_paused });
        self.send(json!({ "jsonrpc": "2.0", "method": "cancel", "params": params }));
        if self.ping.is_none() {
            self.last_id += 1;
            self.send(request(self.last_id, "ping", json!({})));
            let deadline = Instant::now() + PING_TIME;
            self.ping =
                Some(Ping { id: self.last_id, deadline, answered: CancellationToken::new() });
        }
    }
}

struct Pending<'a> {
    host: &'a Shared,
    id: u64,
    step: Option<&'a ToolContext>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.host.state);
        if state.requests.remove(&self.id).is_some() {
            state.cancel(self.id, self.step.is_some_and(ToolContext::is_paused));
        }
    }
}

impl Shared {
    fn reply(&self, id: u64, answer: Result<Value, ToolError>) {
        lock(&self.state).send(match answer {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => {
                let error = json!({ "code": code_of(&error), "message": error.to_string() });
                json!({ "jsonrpc": "2.0", "id": id, "error": error })
            }
        });
    }

    fn step(&self, id: Option<u64>) -> Option<mpsc::Sender<HostMessage>> {
        lock(&self.state)
            .requests
            .get(&id?)
            .filter(|(_, is_step)| *is_step)
            .map(|(news, _)| news.clone())
    }

    /// Passes output to its step, or to the newest step if it has no `id`. This blocks while the
    /// step is behind.
    fn show(&self, id: Option<u64>, text: String) {
        let newest = || {
            lock(&self.state)
                .requests
                .values()
                .rev()
                .find(|(_, is_step)| *is_step)
                .map(|(news, _)| news.clone())
        };
        let own = self.step(id);
        if own.is_none() && lock(&self.state).is_shared {
            return;
        }
        match own.or_else(newest) {
            Some(step) => drop(step.blocking_send(HostMessage::Output(text))),
            None => keep_end(&mut lock(&self.state).unshown_output, &text),
        }
    }

    fn take(self: &Arc<Self>, Incoming { id, method, mut params, result, error }: Incoming) {
        let is_answered = |ping: &mut Ping| method.is_none() && id == Some(ping.id);
        if let Some(ping) = lock(&self.state).ping.take_if(is_answered) {
            return ping.answered.cancel();
        }
        let request = params["request"].as_u64();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (to, news) = match (method.as_deref(), id) {
            (Some("output"), _) => return self.show(request, text(&params["text"])),
            (Some("progress"), _) => {
                let [done, total] = ["progress", "total"].map(|name| params[name].as_f64());
                (self.step(request), HostMessage::Progress(text(&params["message"]), done, total))
            }
            (Some("cancel"), _) => (
                self.step(request),
                HostMessage::CancelCall(params["id"].as_u64().unwrap_or_default()),
            ),
            (Some("call"), Some(id)) => match serde_json::from_value(params["call"].take()) {
                Ok(call) => (self.step(request), HostMessage::Call(id, call)),
                Err(error) => return self.reply(id, Err(error.into())),
            },
            (Some("effect"), Some(id)) => {
                let receipt = Receipt { host: Arc::downgrade(self), id, is_stored: false };
                (self.step(request), HostMessage::Effect(text(&params["what"]), receipt))
            }
            (None, Some(id)) => (
                lock(&self.state).requests.remove(&id).map(|(news, _)| news),
                HostMessage::Done(error.map_or(Ok(result), Err)),
            ),
            _ => return,
        };
        let undelivered = match to {
            Some(to) => to.blocking_send(news).err().map(|error| error.0),
            None => Some(news),
        };
        if let Some(HostMessage::Call(id, _)) = undelivered {
            let why = "a call can be made only while a tool or the entry function runs";
            self.reply(id, Err(ToolError::new(why)));
        }
    }

    /// Fails every open request after the interpreter has ended, and returns the failure.
    fn fail_all(&self, cause: Option<String>) -> Failure {
        let status = lock(&self.interpreter).kill();
        let mut state = lock(&self.state);
        let message =
            format!("the Python process has ended ({})\n{}", cause.unwrap_or(status), state.stderr)
                .trim_end()
                .to_owned();
        state.death = Some(message.clone());
        state.requests.clear();
        self.ended.cancel();
        Failure { message, ..Failure::default() }
    }
}

/// Reads messages until the channel ends. Returns the cause, unless the interpreter simply exited.
fn read_channel(
    channel: impl Read,
    host: &Weak<Shared>,
    describe: &sync_mpsc::Sender<Result<Value, Failure>>,
) -> Option<String> {
    let (mut channel, mut line, mut has_spoken) = (BufReader::new(channel), Vec::new(), false);
    while channel.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()? > 0 {
        match exact_json::from_slice::<Incoming>(&line) {
            Ok(Incoming { id: Some(DESCRIBE), result, error, .. }) => {
                has_spoken = describe.send(error.map_or(Ok(result), Err)).is_ok();
            }
            Ok(message) => host.upgrade()?.take(message),
            Err(_) if line.len() as u64 == MAX_LINE_BYTES => {
                return Some(format!("it sent a message of over {} MiB", MAX_LINE_BYTES >> 20));
            }
            Err(error) if has_spoken && line.ends_with(b"\n") => {
                return Some(format!("it sent a message that cannot be read: {error}"));
            }
            // Ignore a line that is not JSON: a launcher or `sitecustomize` may print before the
            // channel is set up.
            Err(_) => {}
        }
        line.clear();
    }
    None
}

fn read_stderr(mut stderr: impl Read, host: &Weak<Shared>) {
    let mut buffer = [0; 16 << 10];
    while let Ok(count @ 1..) = stderr.read(&mut buffer)
        && let Some(host) = host.upgrade()
    {
        let text = String::from_utf8_lossy(&buffer[..count]).into_owned();
        keep_end(&mut lock(&host.state).stderr, &text);
        host.show(None, text);
    }
}
