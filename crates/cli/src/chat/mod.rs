//! `--chat`: a conversation, in which each turn is a run that continues the one before.

mod lines;
mod prompts;
mod rewind;
mod undo;
mod workflows;

use std::io::IsTerminal;

use llm_do_host::{Conversation, Host, HostError, Launch, RunSpec};
use llm_do_project::{
    CancelHandle, Outcome, Project, RuntimeEvent,
    journal::Header,
    runtime::{SteerHandle, exact_json},
};
use llm_do_ui_adapter::adapt;
use llm_do_ui_display::{LineEditor, Tally, TerminalMode};
use serde_json::{Value, json};

use self::{lines::Lines, undo::UndoStack, workflows::WorkflowTask};
use crate::{
    approvers::CommandApprover,
    args::RunFlags,
    chat_command::command_in,
    display::{Display, terminal_look},
    exit::Exit,
    input,
    output::{fail, tell},
    signals::Interrupts,
    start::{self, Start},
    steering::Steering,
    store,
};

const COMMANDS: [(&str, &str); 14] = [
    ("/attach FILE", "send a file with the next message"),
    ("/clear", "begin a new conversation"),
    ("/compact", "replace the conversation with a summary of it"),
    ("/continue", "finish a turn or a workflow that was stopped"),
    ("/cost", "tokens and cost so far, by agent"),
    ("/diff", "show what the last turn that changed files has changed"),
    ("/exit", "leave, as Ctrl-D does"),
    ("/help", "this list"),
    ("/model [ID]", "show or change the model"),
    ("/prompts", "list the prompts of the agent's MCP servers, each of which is a command"),
    ("/redo", "reapply what the last /undo took back"),
    ("/rewind [N]", "go back to before an earlier message, with the files if you wish"),
    ("/undo", "undo the last turn's changes to files; repeat it to undo earlier turns"),
    ("/workflow", "list the project's workflows; with a name and arguments, run that one"),
];
const KEYS: &str = "A line typed during a turn steers it, and Esc or Ctrl-C stops it. @path attaches a file, and Tab completes it.\n\
    Alt-Enter, or \\ and Enter, begins a new line. Up and Ctrl-R find earlier messages.";

fn built_in_commands() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().filter_map(|(usage, _)| usage.split(' ').next())
}

fn is_built_in(name: &str) -> bool {
    name == "quit" || built_in_commands().any(|command| command.strip_prefix('/') == Some(name))
}

struct Chat {
    launch: Launch,
    flags: RunFlags,
    host: Host,
    conversation: Conversation,
    display: Display,
    approver: CommandApprover,
    interrupts: Interrupts,
    /// Ends the whole chat.
    cancel: CancelHandle,
    tally: Tally,
    /// How the last turn that did not complete ended.
    failure: Option<Exit>,
    /// What was typed during the last turn and has not reached the model.
    unsent: String,
    undo: UndoStack,
    /// The files in an MCP server's prompt, for the turn that sends it.
    files: Vec<llm_do_project::events::Attachment>,
    /// The workflow that `/continue` resumes.
    stopped_workflow: Option<WorkflowTask>,
}

pub(crate) async fn chat(
    start: Start,
    flags: RunFlags,
    cancel: CancelHandle,
    interrupts: Interrupts,
) -> Exit {
    let _mode = TerminalMode::save();
    let mut chat = match Chat::open(start, flags, cancel, interrupts).await {
        Ok(chat) => chat,
        Err(message) => return fail(Exit::Usage, &message),
    };
    let ended = chat.converse().await;
    let way_back = rewind::way_back(&chat.conversation);
    chat.give_up_stopped_workflow().await;
    chat.conversation.close().await;
    chat.host.project().close().await;
    if !chat.flags.output.quiet && chat.cancel.reason().is_none() {
        rewind::tell_all(&way_back);
    }
    match (chat.cancel.reason(), ended) {
        (Some(reason), _) => reason.into(),
        (None, Err(error)) => fail(Exit::Failed, &format!("cannot read the input: {error}")),
        // Report a failed turn in the exit code only when stdin is not a terminal. A person has
        // seen the failure already.
        (None, Ok(())) => {
            chat.failure.filter(|_| !std::io::stdin().is_terminal()).unwrap_or(Exit::Success)
        }
    }
}

fn load(launch: &Launch) -> Result<Host, String> {
    let host = start::load(launch).map_err(|error| error.to_string())?;
    if host.project().allows_cli_input() { Ok(host) } else { Err(input::NO_INPUT_ALLOWED.into()) }
}

impl Chat {
    async fn open(
        start: Start,
        flags: RunFlags,
        cancel: CancelHandle,
        interrupts: Interrupts,
    ) -> Result<Self, String> {
        let display = Display::new(&flags.output, |options| options.is_turn = true);
        let approver = CommandApprover::new(&flags, display.on_terminal(), &cancel)?;
        let mut launch =
            start.launch(&flags, &approver).await.map_err(|error| error.to_string())?;
        let host = load(&launch)?;
        let earlier = launch.earlier().cloned();
        for warning in launch.spec.warnings.drain(..) {
            tell(&format!("warning: {warning}"));
        }
        let mut chat = Self {
            launch,
            flags,
            host,
            conversation: Conversation::new(),
            display,
            approver,
            interrupts,
            cancel,
            tally: Tally::default(),
            failure: None,
            unsent: String::new(),
            undo: UndoStack::default(),
            files: Vec::new(),
            stopped_workflow: None,
        };
        if let Some(earlier) = earlier {
            chat.load_previous(&earlier).await.map_err(|error| error.to_string())?;
        }
        Ok(chat)
    }

    fn project(&self) -> &Project {
        self.host.project()
    }

    async fn load_previous(&mut self, header: &Header) -> Result<(), HostError> {
        self.conversation = Conversation::open(&self.host, &header.run_id).await?;
        if let Some(runs) = self.host.runs() {
            let count = |event: &RuntimeEvent| {
                for event in adapt(event) {
                    self.tally.apply(&event);
                }
            };
            runs.replay(&header.run_id, count).await?;
            self.undo = UndoStack::new(runs.lineage(&header.run_id).await?);
        }
        let unfinished = if self.conversation.is_unfinished() {
            "\nThat turn is unfinished; /continue resumes it."
        } else {
            ""
        };
        tell(&format!(
            "Going on after: {}{unfinished}",
            header.prompt.lines().next().unwrap_or_default()
        ));
        Ok(())
    }

    async fn converse(&mut self) -> std::io::Result<()> {
        let history = store::open().ok().filter(|_| !self.flags.no_journal);
        let history = history.map(|store| store.folder().with_file_name("chat-history"));
        let commands =
            built_in_commands().map(String::from).chain(self.workflow_commands()).collect();
        let lines = Lines::new(LineEditor::new(commands, history)?, self.cancel.clone());
        if std::io::stdin().is_terminal() && !self.flags.output.quiet {
            let start = if self.project().runs_a_workflow() {
                "Each message runs the workflow"
            } else {
                "Chatting with"
            };
            let name = self.project().runtime().entry_name();
            tell(&format!("{start} {name}. /help lists the commands; Ctrl-D leaves."));
        }
        if !self.flags.output.quiet {
            self.tell_of_hidden_workflows();
        }
        if let Some(first) = self.flags.input.prompt.take().or(self.flags.input.input_json.take()) {
            self.say(&first).await;
        }
        while self.cancel.reason().is_none() {
            let Some(message) = lines.message(std::mem::take(&mut self.unsent)).await? else {
                break;
            };
            if let Some(typed) = self.workflow_in(&message) {
                self.start_workflow(typed).await;
                continue;
            }
            match command_in(&message) {
                Some(("exit" | "quit", _)) => break,
                Some(("rewind", argument)) => {
                    if let Err(error) = self.rewind(argument, &lines).await {
                        self.failure = Some(fail(error.exit(), &error.to_string()));
                    }
                }
                Some((name, argument)) => self.command(name, argument).await,
                None if message.trim().is_empty() => {}
                None => self.say(&message).await,
            }
        }
        Ok(())
    }

    async fn command(&mut self, name: &str, argument: &str) {
        match (name, argument) {
            ("help", _) => {
                let lines: String =
                    COMMANDS.iter().map(|(usage, what)| format!("{usage:14}{what}\n")).collect();
                tell(&(lines + &self.workflow_help() + KEYS));
            }
            ("cost", _) => {
                let columns = console::Term::stderr().size().1.into();
                tell(self.tally.to_text(columns, terminal_look()).trim_end());
            }
            ("clear", _) => {
                std::mem::take(&mut self.conversation).close().await;
                self.give_up_stopped_workflow().await;
                self.flags.input.attach.clear();
                self.approver.forget_answers().await;
                tell("The conversation begins anew.");
            }
            ("diff" | "undo" | "redo", _) => {
                let runs = self.host.runs().filter(|_| !self.flags.no_journal);
                if let Err(error) = self.undo.command(name, runs).await {
                    self.failure = Some(fail(Exit::Failed, &error.to_string()));
                }
            }
            ("compact", _)
                if self.conversation.has_begun() && !self.project().runs_a_workflow() =>
            {
                self.turn(Value::Null, true).await;
            }
            ("continue", _) if let Some(task) = self.stopped_workflow.take() => {
                self.run_workflow(task, Value::Null).await;
            }
            ("continue", _) if self.conversation.is_unfinished() => {
                self.turn(Value::Null, false).await;
            }
            ("compact" | "continue", _) => tell(&format!("There is nothing to {name}.")),
            ("model", "") if self.project().runs_a_workflow() => match &self.launch.choice.model {
                Some(id) => tell(&format!("The model is {id}.")),
                None => tell("Each agent of the workflow has its own model."),
            },
            ("model", "") => {
                tell(&format!("The model is {}.", self.project().runtime().entry_model()));
            }
            ("model", id) => {
                let before = self.launch.choice.model.replace(id.to_owned());
                match load(&self.launch) {
                    Ok(host) => {
                        std::mem::replace(&mut self.host, host).project().close().await;
                        tell(&format!("The model is now {id}."));
                    }
                    Err(message) => {
                        self.launch.choice.model = before;
                        self.failure = Some(fail(Exit::Usage, &message));
                    }
                }
            }
            ("prompts", _) => self.list_prompts().await,
            (name, _) if name.contains("__") => self.send_prompt(name, argument).await,
            ("attach", "") => tell("Name a file, as in /attach notes.md"),
            ("attach", path) => match input::find_typed(path, self.project().root()) {
                Some(path) => {
                    tell(&format!("{path} goes with the next message."));
                    self.flags.input.attach.push(path);
                }
                None => {
                    self.failure = Some(fail(Exit::Usage, &format!("there is no file `{path}`")));
                }
            },
            _ => tell(&format!(
                "There is no command /{name}; /help lists them. To send it as text, put a space in front."
            )),
        }
    }

    async fn say(&mut self, message: &str) {
        let typed =
            exact_json::from_str(message).ok().filter(|_| !self.project().runtime().takes_text());
        let mut input = typed.map_or_else(|| json!({ "input": message.trim() }), Value::Object);
        let mut paths = std::mem::take(&mut self.flags.input.attach);
        if self.project().runs_a_workflow() {
            input = workflows::input_of(message.trim());
        } else if self.project().runtime().takes_text() {
            let mentioned = input::mentions(message, self.project().root());
            paths.extend(
                mentioned.into_iter().filter(|path| !paths.contains(path)).collect::<Vec<_>>(),
            );
        }
        let mut paths = paths.into_iter();
        match paths.try_for_each(|path| input::attach(&mut input, &path, self.project().root())) {
            Ok(()) => self.turn(input, false).await,
            Err(message) => self.failure = Some(fail(Exit::Usage, &message)),
        }
    }

    /// Runs a turn on `input`. With none, it resumes the newest turn or, with `compact`, summarises.
    async fn turn(&mut self, input: Value, compact: bool) {
        let mut spec = self.launch.spec.clone();
        spec.input = input;
        spec.compact = compact;
        spec.attachments.append(&mut self.files);
        let mut conversation = std::mem::take(&mut self.conversation);
        self.run(&mut conversation, spec).await;
        self.conversation = conversation;
        // `/continue` is for what has stopped last.
        if self.conversation.is_unfinished() {
            self.give_up_stopped_workflow().await;
        }
    }

    /// Runs `spec` as the next run of `conversation`, with the chat's display, keys and approver.
    /// Returns `None` if it could not begin.
    async fn run(&mut self, conversation: &mut Conversation, mut spec: RunSpec) -> Option<Outcome> {
        // The user has accepted one repeat, and not one in each later turn.
        self.launch.spec.overrides.repeat_effects = false;
        let turn = self.interrupts.next_turn();
        spec.cancel = Some(turn.clone());
        let reader = self.display.next_reader(self.cancel.clone()).await.keeping_to_the_timeout();
        let steer = spec.steering.insert(SteerHandle::new()).clone();
        let steering = Steering::listen(
            &self.flags,
            reader.typing_line.clone(),
            self.host.attachments(&spec),
            steer,
            turn.clone(),
        );
        self.approver.keep_rules_for(self.host.project());
        let unread = steering.unread.clone();
        let observe = |event: &RuntimeEvent| {
            unread.observe(event);
            self.approver.observe(event);
            for event in adapt(event).iter() {
                self.tally.apply(event);
            }
        };
        let (handle, run) = match conversation.start(&self.host, spec, (observe, reader)).await {
            Ok(started) => started,
            Err(error) => {
                self.failure = Some(fail(Exit::Failed, &format!("{error}; /clear begins anew")));
                return None;
            }
        };
        self.approver.set_run(handle.id(), &turn);
        self.undo.push(handle.id().clone());
        let pass_on_cancel = async {
            turn.cancel_because(self.cancel.cancelled().await);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = self.display.ticking(run) => outcome,
            never = pass_on_cancel => never,
        };
        self.unsent = steering.finish();
        if !matches!(outcome, Outcome::Completed(_)) {
            self.failure = Some((&outcome).into());
        }
        if std::io::stderr().is_terminal() {
            tell("");
        }
        Some(outcome)
    }
}
