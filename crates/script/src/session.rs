//! One run of a script, from its top to its result.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use llm_do_runtime::{
    CallEnd, CallQueue, CodeCall, ToolContext, ToolError,
    environment::Environment,
    events::{StepHeading, ToolResult},
};
use serde_json::Value;

use crate::{
    failure::Failure,
    limits::{self, Limits},
    process::Engine,
    protocol::{Globals, Message, Reply, Request, Settled, Start},
    timers::Timers,
};

/// The most of one burst of log lines that is shown as progress.
const PROGRESS_BYTES: usize = 16 << 10;
const MAX_WARNINGS: usize = 100;

/// What a model's script and a workflow do differently with a request.
pub(crate) trait Dialect: Send {
    /// Decides on any request but a timer.
    fn plan(&mut self, request: Request, context: &ToolContext) -> Result<Plan, Failure>;
}

pub(crate) enum Plan {
    Call(CodeCall, Reading),
    /// The request needs no step, since it has the same answer in every run.
    Answer(Result<Value, ToolError>),
    /// It is answered with the kept result of this name.
    Kept(String),
}

/// An answer that waits to be sent.
enum Answer {
    Ready(Result<Value, ToolError>),
    /// It is looked up only then, so that many requests do not hold as many copies.
    Kept(String),
}

/// Looks at a call's error before the script gets it. A warning in return makes the result `null`.
pub(crate) type Reading = Option<fn(&ToolResult) -> Result<Option<String>, Failure>>;

/// All that has come of a script.
pub(crate) struct Report {
    /// `None` for `undefined`.
    pub(crate) result: Result<Option<Value>, Failure>,
    /// Its log lines, and ours about it.
    pub(crate) log: String,
    /// How many calls of each tool have succeeded.
    pub(crate) finished: BTreeMap<String, usize>,
    /// How many calls were not made, since the script had failed.
    pub(crate) unmade: usize,
}

pub(crate) struct Session<'a> {
    context: &'a ToolContext,
    dialect: &'a mut dyn Dialect,
    limits: Limits,
    engine: Engine,
    queue: CallQueue,
    timers: Timers,
    answers: VecDeque<(u64, Answer)>,
    readings: HashMap<u64, Reading>,
    requests: usize,
    /// Set once the script's own code has returned. Calls that it has not awaited still go on.
    returned: Option<Option<Value>>,
    log: String,
    log_lines: usize,
    /// How much of `log` has been shown.
    shown_bytes: usize,
    warnings: usize,
    finished: BTreeMap<String, usize>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        context: &'a ToolContext,
        dialect: &'a mut dyn Dialect,
        limits: Limits,
        environment: &Environment,
    ) -> Result<Self, ToolError> {
        Ok(Self {
            context,
            dialect,
            limits,
            engine: Engine::spawn(environment, limits.busy)?,
            queue: CallQueue::new(context.clone()),
            timers: Timers::new(limits.sleep),
            answers: VecDeque::new(),
            readings: HashMap::new(),
            requests: 0,
            returned: None,
            log: String::new(),
            log_lines: 0,
            shown_bytes: 0,
            warnings: 0,
            finished: BTreeMap::new(),
        })
    }

    /// Fails only if the step is stopped or paused.
    pub(crate) async fn run(
        mut self,
        source: &str,
        globals: Globals<'_>,
    ) -> Result<Report, ToolError> {
        let start = Start {
            source: source.into(),
            only_compiles: false,
            busy_ms: self.limits.busy.as_millis() as u64,
            globals: serde_json::to_string(&globals)?,
        };
        let result = match self.converse(&start).await {
            Err(Failure::Interrupted(error)) => return Err(error),
            result => result,
        };
        self.show_log().await;
        let Self { engine, queue, log, mut finished, .. } = self;
        drop(engine);
        let left = queue.wind_down().await?;
        for result in left.results {
            count(&mut finished, &result);
        }
        Ok(Report { result, log, finished, unmade: left.unmade })
    }

    async fn converse(&mut self, start: &Start) -> Result<Option<Value>, Failure> {
        self.engine.send(start).await?;
        loop {
            self.listen().await?;
            if let Some((id, answer)) = self.answers.pop_front() {
                let answer = match answer {
                    Answer::Ready(answer) => answer,
                    Answer::Kept(name) => self.context.kept_result(&name),
                };
                let settled = answer.as_ref().map_or_else(thrown, Settled::Value);
                self.engine.send(&Reply { id, settled, tokens: 0 }).await?;
                continue;
            }
            match self.queue.next(self.returned.is_none()).await.map_err(Failure::Interrupted)? {
                Some(end) => self.hand_over(end).await?,
                None => return self.returned.take().ok_or(Failure::Stuck),
            }
        }
    }

    /// Takes the engine's messages until it is idle.
    async fn listen(&mut self) -> Result<(), Failure> {
        loop {
            match self.engine.receive().await? {
                Message::Request { id, heading, request } => self.take(id, heading, request)?,
                Message::ClearTimer(id) => self.timers.clear(id),
                Message::Log(line) => self.add_to_log(&line)?,
                Message::Warn(warning) => self.warn(warning).await?,
                Message::Returned(mut value) => self.returned = Some(value.pop()),
                Message::Threw(thrown) => return Err(Failure::Threw(thrown)),
                Message::Interrupted(at) => return Err(Failure::Busy(self.limits.busy, at)),
                Message::Broken(why) => return Err(Failure::Broken(why)),
                Message::Idle => {
                    self.show_log().await;
                    return Ok(());
                }
            }
        }
    }

    fn take(&mut self, id: u64, heading: StepHeading, request: Request) -> Result<(), Failure> {
        self.requests += 1;
        if self.requests > self.limits.calls {
            return Err(Failure::Calls(self.limits.calls));
        }
        if let Request::Timer(ms) = request {
            self.queue.push_timer(id, self.timers.set(id, ms)?.under(heading));
            return Ok(());
        }
        match self.dialect.plan(request, self.context)? {
            Plan::Call(call, reading) => {
                self.readings.insert(id, reading);
                self.queue.push(id, call.under(heading));
            }
            Plan::Answer(answer) => self.answers.push_back((id, Answer::Ready(answer))),
            Plan::Kept(name) => self.answers.push_back((id, Answer::Kept(name))),
        }
        Ok(())
    }

    async fn hand_over(&mut self, end: CallEnd) -> Result<(), Failure> {
        let CallEnd { id, result, task_tokens } = end;
        let reading = self.readings.remove(&id).flatten();
        let is_timer = self.timers.end(id);
        let settled = match &result {
            Ok(result) if is_timer && !result.is_error => Settled::Value(&Value::Null),
            Ok(result) => self.read(result, reading).await?,
            Err(error) => thrown(error),
        };
        self.engine.send(&Reply { id, settled, tokens: task_tokens }).await
    }

    async fn read<'r>(
        &mut self,
        result: &'r Arc<ToolResult>,
        reading: Reading,
    ) -> Result<Settled<'r>, Failure> {
        count(&mut self.finished, result);
        if let Some(note) = &result.hook_note {
            self.add_to_log(note)?;
        }
        if !result.attachments.is_empty() {
            let tool = &result.tool;
            self.add_to_log(&format!(
                "[`{tool}` has returned files, which a script cannot read.]"
            ))?;
        }
        if !result.is_error {
            return Ok(Settled::Value(&result.content));
        }
        match reading.map(|read| read(result)).transpose()?.flatten() {
            Some(warning) => {
                self.warn(warning).await?;
                Ok(Settled::Value(&Value::Null))
            }
            None => Ok(thrown(&ToolError::of_result(result))),
        }
    }

    fn add_to_log(&mut self, line: &str) -> Result<(), Failure> {
        self.log_lines += 1;
        if self.log_lines > limits::LOG_LINES || self.log.len() + line.len() > limits::LOG_BYTES {
            return Err(Failure::Log);
        }
        self.log.extend([line, "\n"]);
        Ok(())
    }

    /// Tells the user of a failure that the script goes on after. A model reads it in the log.
    async fn warn(&mut self, warning: String) -> Result<(), Failure> {
        self.show_log().await;
        let warning = format!("{warning:.1000}");
        self.add_to_log(&warning)?;
        self.shown_bytes = self.log.len();
        self.warnings += 1;
        if self.warnings <= MAX_WARNINGS {
            self.context.warn(warning).await;
        }
        Ok(())
    }

    async fn show_log(&mut self) {
        let unshown = &self.log[std::mem::replace(&mut self.shown_bytes, self.log.len())..];
        let start = unshown.ceil_char_boundary(unshown.len().saturating_sub(PROGRESS_BYTES));
        if !unshown.is_empty() {
            self.context.progress(&unshown[start..]).await;
        }
    }
}

fn count(finished: &mut BTreeMap<String, usize>, result: &ToolResult) {
    if !result.is_error {
        *finished.entry(result.tool.clone()).or_default() += 1;
    }
}

fn thrown<'a>(error: &ToolError) -> Settled<'a> {
    let name = if error.is_refusal() {
        "Denied"
    } else if error.has_unknown_outcome() {
        "UnknownOutcome"
    } else {
        "Error"
    };
    Settled::Error { name, message: error.to_string() }
}
