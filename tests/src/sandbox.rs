//! A temporary folder, and the binary set to run in it with nothing of the machine's environment.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    process::{Finished, Running},
    protocol::JsonRun,
    server::Server,
};

/// The `llm-do` that Cargo built beside this program.
pub fn binary() -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found = own
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join("llm-do"))
        .find(|path| path.is_file());
    found.expect("llm-do is not built; select the whole workspace, as in `cargo test --workspace`")
}

/// The Python that has the SDKs.
pub fn python() -> PathBuf {
    let path = binary().parent().unwrap().with_file_name("tools/python/bin/python");
    assert!(path.is_file(), "the Python tools are not installed; scripts/test installs them");
    path
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Sandbox {
    top: TempDir,
    variables: BTreeMap<String, String>,
    other_binary: Option<PathBuf>,
}

impl Default for Sandbox {
    fn default() -> Self {
        let sandbox =
            Self { top: TempDir::new().unwrap(), variables: BTreeMap::new(), other_binary: None };
        fs::create_dir(sandbox.path("")).unwrap();
        let home = sandbox.path("../home").to_string_lossy().into_owned();
        // Offline, so that a test that forgets to name a model fails rather than downloads one.
        let sandbox =
            sandbox.env("HOME", &home).env("LLM_DO_HOME", &home).env("HF_HUB_OFFLINE", "1");
        sandbox.env("PATH", &std::env::var("PATH").unwrap())
    }
}

impl Sandbox {
    /// One with `main.agent`, of this frontmatter, whose model follows `replies`.
    pub fn scripted(frontmatter: &str, replies: Value) -> Self {
        Self::default().agent("main", frontmatter).script(replies)
    }

    /// One with `main.agent`, of this frontmatter, whose model is `server`.
    pub fn served(frontmatter: &str, server: &Server) -> Self {
        let sandbox =
            Self::default().agent("main", frontmatter).env("LLM_DO_MODEL", "openai-chat:mock");
        sandbox.env("OPENAI_BASE_URL", &format!("{}/v1", server.url())).env("OPENAI_API_KEY", "x")
    }

    pub fn script(self, replies: Value) -> Self {
        self.write("../script.json", json!({ "replies": replies }).to_string());
        let model = format!("script:{}", self.path("../script.json").display());
        self.env("LLM_DO_MODEL", &model)
    }

    pub fn agent(self, name: &str, frontmatter: &str) -> Self {
        self.file(&format!("{name}.agent"), format!("---\n{frontmatter}\n---\nYou are {name}.\n"))
    }

    /// Writes a `project.json` with these keys. By default it lists `main.agent`.
    pub fn project(self, mut manifest: Value) -> Self {
        manifest.as_object_mut().unwrap().entry("agent_files").or_insert(json!(["main.agent"]));
        self.file("project.json", format!("{manifest:#}"))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    /// An empty value unsets the variable as far as llm-do is concerned.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Has [`command`](Self::command) run this `llm-do`, in place of the one that Cargo built.
    pub fn with_binary(mut self, path: &Path) -> Self {
        self.other_binary = Some(path.into());
        self
    }

    /// `../name` is outside the project, but still inside the sandbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.top.path().join("project").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(self.other_binary.clone().unwrap_or_else(binary), args)
    }

    /// `llm-do` and then `line`, as a shell reads it.
    pub fn in_shell(&self, line: &str) -> Command {
        self.program("sh", &["-c", &format!("\"$0\" {line}"), binary().to_str().unwrap()])
    }

    /// Node.js on this script, with the packages that the tests use.
    pub fn node(&self, script: impl AsRef<std::ffi::OsStr>) -> Command {
        let tools = binary().with_file_name("../tools");
        let program = tools.join("node22/bin/node");
        assert!(program.is_file(), "Node.js 22 is not installed; scripts/test installs it");
        let mut command = self.program(program, &[]);
        command
            .arg(script)
            .env("NODE_PATH", tools.join("node/node_modules"))
            .env("LLM_DO", binary());
        command
    }

    /// Any program, set up as `llm-do` would be.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path("")).env_clear().envs(&self.variables);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Out of the foreground, so that it never asks the person who runs the tests.
        command.process_group(0);
        command
    }

    pub fn llm_do(&self, args: &[&str]) -> Finished {
        Running::start(&mut self.command(args)).finish()
    }

    /// `llm-do run main.agent Go`, with more arguments.
    pub fn run_command(&self, more: &[&str]) -> Command {
        self.command(&[&["run", "main.agent", "Go"], more].concat())
    }

    pub fn run(&self, more: &[&str]) -> Finished {
        Running::start(&mut self.run_command(more)).finish()
    }

    /// `llm-do resume RUN` with the JSON display, held to the protocol's promises.
    pub fn resume(&self, run: &str, more: &[&str]) -> JsonRun {
        JsonRun::checked(self.llm_do(&[&["resume", run, "--display", "json"], more].concat()))
    }

    /// [`run`](Self::run) with the JSON display, held to the protocol's promises.
    pub fn json(&self, more: &[&str]) -> JsonRun {
        JsonRun::checked(self.run(&[&["--display", "json"], more].concat()))
    }
}
