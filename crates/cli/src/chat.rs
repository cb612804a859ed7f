//! `--chat`: a conversation, in which each turn is a run that carries on the one before.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    sync::Mutex,
};

use llm_do_project::{
    CancelHandle, Checkpoint, Outcome, Project, RunRequest, RuntimeEvent,
    events::{RunError, RunId},
    journal::Status,
    runtime::Session,
};
use llm_do_ui_adapter::adapt;
use llm_do_ui_display::{LineEditor, Tally, TerminalMode, short_id};
use serde_json::{Value, json};

use crate::{
    args::RunFlags,
    ask::Person,
    commands::{fail, tell},
    display::{Display, terminal_look},
    exit::Exit,
    input,
    journal::{self, Journal},
    resume,
    run::{Earlier, Start},
    signals::Interrupts,
};

const COMMANDS: [(&str, &str); 8] = [
    ("/attach FILE", "send a file with the next message"),
    ("/clear", "begin a new conversation"),
    ("/compact", "replace the conversation with a summary of it"),
    ("/continue", "finish a turn that was stopped"),
    ("/cost", "tokens and cost so far, by agent"),
    ("/exit", "leave, as Ctrl-D does"),
    ("/help", "this list"),
    ("/model [ID]", "show or change the model"),
];
const KEYS: &str = "Ctrl-C stops a turn. Alt-Enter, or \\ and Enter, begins a new line. Up and Ctrl-R find earlier messages.";

struct Chat {
    path: PathBuf,
    flags: RunFlags,
    project: Project,
    display: Display,
    person: Person,
    session: Session,
    interrupts: Interrupts,
    /// Ends the whole chat.
    cancel: CancelHandle,
    checkpoint: Checkpoint,
    /// The newest turn, if it is stored.
    stored: Option<RunId>,
    is_unfinished: bool,
    tally: Tally,
    /// How the last turn that did not complete ended.
    failure: Option<Exit>,
}

pub(crate) async fn chat(
    start: Start,
    flags: RunFlags,
    cancel: CancelHandle,
    interrupts: Interrupts,
) -> Exit {
    let _mode = TerminalMode::save();
    let mut chat = match Chat::open(start, flags, cancel, interrupts) {
        Ok(chat) => chat,
        Err(message) => return fail(Exit::Usage, &message),
    };
    let ended = chat.converse().await;
    chat.session.close().await;
    if let Some(run) =
        chat.stored.as_ref().filter(|_| !chat.flags.output.quiet && chat.cancel.reason().is_none())
    {
        tell(&format!("to go on: llm-do resume {} --chat", short_id(run)));
    }
    match (chat.cancel.reason(), ended) {
        (Some(reason), _) => reason.into(),
        (None, Err(error)) => fail(Exit::Failed, &format!("cannot read the input: {error}")),
        // A person has seen what failed, and a script has only the exit code.
        (None, Ok(())) => {
            chat.failure.filter(|_| !std::io::stdin().is_terminal()).unwrap_or(Exit::Success)
        }
    }
}

fn load(path: &Path, flags: &RunFlags, person: &Person) -> Result<Project, String> {
    let project = flags.project(path);
    let project =
        if flags.output.nobody_is_asked() { project } else { project.approver(person.clone()) };
    let project = project.load().map_err(|error| error.to_string())?;
    if project.allows_cli_input() { Ok(project) } else { Err(input::NO_INPUT_ALLOWED.into()) }
}

impl Chat {
    fn open(
        start: Start,
        mut flags: RunFlags,
        cancel: CancelHandle,
        interrupts: Interrupts,
    ) -> Result<Self, String> {
        let (path, earlier) = start.open(&mut flags)?;
        let display = Display::new(&flags.output, |options| options.is_turn = true);
        let person = Person::new(display.on_terminal());
        let mut chat = Self {
            project: load(&path, &flags, &person)?,
            path,
            flags,
            display,
            person,
            session: Session::new(),
            interrupts,
            cancel,
            checkpoint: Checkpoint::default(),
            stored: None,
            is_unfinished: false,
            tally: Tally::default(),
            failure: None,
        };
        if let Some(earlier) = earlier {
            chat.pick_up(earlier).map_err(|error| error.to_string())?;
        }
        Ok(chat)
    }

    /// The claim is let go, and taken again for each turn: a chat may sit idle for days.
    fn pick_up(
        &mut self,
        Earlier { checkpoint, claim, warnings }: Earlier,
    ) -> Result<(), Box<dyn std::error::Error>> {
        for warning in warnings.into_iter().chain(resume::changes(&self.project, &claim)) {
            tell(&format!("warning: {warning}"));
        }
        let (store, header) = (journal::store()?, claim.header());
        for run in store.lineage(&header.run_id)? {
            for event in store.open(&run)? {
                adapt(&event?).iter().for_each(|event| self.tally.apply(event));
            }
        }
        self.is_unfinished = claim.status() != Status::Completed;
        let unfinished = if self.is_unfinished {
            "\nThat turn is unfinished; /continue goes on with it."
        } else {
            ""
        };
        tell(&format!(
            "Going on after: {}{unfinished}",
            header.prompt.lines().next().unwrap_or_default()
        ));
        (self.checkpoint, self.stored) = (checkpoint, Some(header.run_id.clone()));
        Ok(())
    }

    async fn converse(&mut self) -> std::io::Result<()> {
        let history = journal::store().ok().filter(|_| !self.flags.no_journal);
        let history = history.map(|store| store.folder().with_file_name("chat-history"));
        let commands = COMMANDS.iter().filter_map(|(usage, _)| usage.split(' ').next()).collect();
        let editor = std::sync::Arc::new(Mutex::new(LineEditor::new(commands, history)?));
        if std::io::stdin().is_terminal() && !self.flags.output.quiet {
            tell(&format!(
                "Chatting with {}. /help lists the commands; Ctrl-D leaves.",
                self.project.runtime().entry_name()
            ));
        }
        if let Some(first) = self.flags.input.prompt.take().or(self.flags.input.input_json.take()) {
            self.say(&first).await;
        }
        while self.cancel.reason().is_none() {
            let editor = editor.clone();
            let reading = tokio::task::spawn_blocking(move || {
                editor.lock().map_or(Ok(None), |mut editor| editor.read())
            });
            let message = tokio::select! {
                read = reading => read??,
                _ = self.cancel.cancelled() => None,
            };
            let Some(message) = message else { break };
            match command_in(&message) {
                Some(("exit" | "quit", _)) => break,
                Some((name, argument)) => self.command(name, argument).await,
                None if message.trim().is_empty() => {}
                None => self.say(&message).await,
            }
        }
        Ok(())
    }

    async fn command(&mut self, name: &str, argument: &str) {
        let has_begun = self.checkpoint.run_id().is_some();
        match (name, argument) {
            ("help", _) => {
                let lines: String =
                    COMMANDS.iter().map(|(usage, what)| format!("{usage:14}{what}\n")).collect();
                tell(&(lines + KEYS));
            }
            ("cost", _) => {
                let columns = console::Term::stderr().size().1.into();
                tell(self.tally.to_text(columns, terminal_look()).trim_end());
            }
            ("clear", _) => {
                self.session.close().await;
                (self.checkpoint, self.stored, self.is_unfinished) =
                    (Checkpoint::default(), None, false);
                self.flags.input.attach.clear();
                self.person.forget_answers().await;
                tell("The conversation begins anew.");
            }
            ("compact", _) if has_begun => {
                self.turn(RunRequest::compacting(self.checkpoint.clone())).await
            }
            ("continue", _) if self.is_unfinished => {
                self.turn(RunRequest::resuming(self.checkpoint.clone())).await
            }
            ("compact" | "continue", _) => tell(&format!("There is nothing to {name}.")),
            ("model", "") => {
                tell(&format!("The model is {}.", self.project.runtime().entry_model()))
            }
            ("model", id) => {
                let before = self.flags.choice.model.replace(id.to_owned());
                match load(&self.path, &self.flags, &self.person) {
                    Ok(project) => {
                        self.project = project;
                        tell(&format!("The model is now {id}."));
                    }
                    Err(message) => {
                        self.flags.choice.model = before;
                        self.failure = Some(fail(Exit::Usage, &message));
                    }
                }
            }
            ("attach", "") => tell("Name a file, as in /attach notes.md"),
            ("attach", path) => match input::find_typed(path, self.project.root()) {
                Some(path) => {
                    tell(&format!("{path} goes with the next message."));
                    self.flags.input.attach.push(path);
                }
                None => {
                    self.failure = Some(fail(Exit::Usage, &format!("there is no file `{path}`")))
                }
            },
            _ => tell(&format!(
                "There is no command /{name}; /help lists them. To send it as text, put a space in front."
            )),
        }
    }

    async fn say(&mut self, message: &str) {
        let typed =
            serde_json::from_str(message).ok().filter(|_| !self.project.runtime().takes_text());
        let mut input = typed.map_or_else(|| json!({ "input": message.trim() }), Value::Object);
        let mut paths = std::mem::take(&mut self.flags.input.attach).into_iter();
        match paths.try_for_each(|path| input::attach(&mut input, &path, self.project.root())) {
            Ok(()) => self.turn(RunRequest::new(input).after(self.checkpoint.clone())).await,
            Err(message) => self.failure = Some(fail(Exit::Usage, &message)),
        }
    }

    fn open_journal(&self) -> Result<Option<Journal>, String> {
        let claim = |run| {
            journal::store()?.claim(run).map_err(|error| format!("{error}; /clear begins anew"))
        };
        Journal::open(&self.project, &self.flags, self.stored.as_ref().map(claim).transpose()?)
    }

    async fn turn(&mut self, request: RunRequest) {
        let journal = match self.open_journal() {
            Ok(journal) => journal,
            Err(message) => return self.failure = Some(fail(Exit::Failed, &message)),
        };
        let (turn, is_stored) = (self.interrupts.next_turn(), journal.is_some());
        let reader = self.display.next_reader(self.cancel.clone()).await;
        let remember = |event: &RuntimeEvent| {
            self.checkpoint.apply(event);
            adapt(event).iter().for_each(|event| self.tally.apply(event));
        };
        let request = request.with_session(&self.session).with_cancel(turn.clone());
        let run = self
            .display
            .ticking(self.project.runtime().run(request, (journal, (reader, remember))));
        let pass_on_cancel = async {
            turn.cancel_because(self.cancel.cancelled().await);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = run => outcome,
            never = pass_on_cancel => never,
        };
        self.stored = self.checkpoint.run_id().cloned().filter(|_| is_stored);
        self.is_unfinished = !matches!(outcome, Outcome::Completed(_));
        self.failure = self.is_unfinished.then(|| (&outcome).into()).or(self.failure);
        // A server that did not start gets another chance.
        if matches!(outcome, Outcome::Failed(RunError::Toolset(_))) {
            self.session.close().await;
        }
        if std::io::stderr().is_terminal() {
            tell("");
        }
    }
}

/// Its name and its argument. A path, or pasted lines that begin with a slash, are no command.
fn command_in(message: &str) -> Option<(&str, &str)> {
    let line = message.trim_end().strip_prefix('/').filter(|line| !line.contains('\n'))?;
    let (name, argument) = line.split_once(' ').unwrap_or((line, ""));
    name.bytes().all(|byte| byte.is_ascii_alphabetic()).then(|| (name, argument.trim()))
}
