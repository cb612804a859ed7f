//! The commands that print something and are done.

use std::path::Path;

use clap::CommandFactory;
use llm_do_project::Severity;
use llm_do_ui_display::clean;

use crate::{
    args::{Choice, Cli, SchemaName, Template},
    exit::Exit,
    output::{fail, print, tell},
};

pub(crate) fn check(path: &Path, choice: &Choice) -> Exit {
    let mut report = choice.project(path).check();
    let root = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    llm_do_eval::check(root, || choice.project(path).any_entry().load().ok(), &mut report);
    if !report.diagnostics().is_empty() {
        tell(&format!("{report}\n"));
    }
    let counted = |severity, noun| match report.count(severity) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    };
    let path = clean(&path.to_string_lossy());
    match (report.count(Severity::Error), report.count(Severity::Warning)) {
        (0, 0) => print(&format!("{path}: ok")),
        (0, _) => print(&format!("{path}: ok, with {}", counted(Severity::Warning, "warning"))),
        _ => {
            tell(&format!(
                "{path}: {}, {}",
                counted(Severity::Error, "error"),
                counted(Severity::Warning, "warning")
            ));
            Exit::Usage
        }
    }
}

pub(crate) fn init(folder: &Path, template: Template) -> Exit {
    let (written, words) = match template {
        Template::Notes => (llm_do_project::init(folder), "\"When is team lunch?\""),
        Template::Coder => (llm_do_project::init_coder(folder), "--chat"),
    };
    match written {
        Ok(files) => {
            let written: String =
                files.iter().map(|file| format!("wrote {}\n", file.display())).collect();
            let folder = folder.to_string_lossy();
            let folder = if folder.contains(' ') { format!("\"{folder}\"") } else { folder.into() };
            print(&clean(&format!("{written}\nTry it: llm-do run {folder} {words}")))
        }
        Err(error) => fail(Exit::Usage, &error.to_string()),
    }
}

pub(crate) fn schema(name: SchemaName) -> Exit {
    let schema = match name {
        SchemaName::Events => llm_do_ui_adapter::json_schema(),
        SchemaName::Agent => llm_do_project::agent_schema(),
        SchemaName::Project => llm_do_project::project_schema(),
        SchemaName::Config => llm_do_project::config_schema(),
        SchemaName::Eval => llm_do_eval::schema(),
        SchemaName::Rpc => llm_do_rpc::schema(),
        SchemaName::Script => llm_do_project::script_schema(),
    };
    print(&format!("{schema:#}"))
}

pub(crate) fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "llm-do", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub(crate) fn man() -> Exit {
    let mut command = Cli::command();
    command.build();
    print(&crate::man::page(&command))
}
