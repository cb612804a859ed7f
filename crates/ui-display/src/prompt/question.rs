use console::Style;
use llm_do_ui_adapter::UiAgentEvent;

use llm_do_ui_state::{
    clean::reveal,
    code::{reason_in, reworded, script_in},
    diff::revealed_lines,
};

use crate::{Look, diff, width::split};

/// Colours text without replacing any character, since what is approved must be shown exactly.
pub(super) fn paint(look: Look, style: &Style, text: &str) -> String {
    Look::new(look.colour, true).paint(style, text)
}

/// A request for approval, as a person is shown it: whole, with nothing that a terminal would hide.
#[derive(Clone, Debug)]
pub struct Question {
    agent_path: Vec<String>,
    tool: String,
    description: String,
    /// A file's text before and after.
    edit: Option<(String, String)>,
    /// The code of a script that is to run.
    script: Option<String>,
    /// Code asks a person whether to go on, and no tool waits to be used.
    is_plain: bool,
    pub(super) rule: Option<String>,
}

impl Question {
    /// `None` unless `event` is an `approval_request`.
    pub fn new(event: UiAgentEvent) -> Option<Self> {
        let UiAgentEvent::ApprovalRequest {
            agent_path,
            tool,
            args,
            description,
            old_text,
            new_text,
            rule,
            ..
        } = event
        else {
            return None;
        };
        let script = script_in(&tool, &args);
        let reason = reason_in(&tool, &args);
        let description = match reason.or(script.map(|_| "the script above")) {
            Some(words) => reworded(&description, &tool, &args, words),
            None => description,
        };
        Some(Self {
            script: script.map(String::from),
            is_plain: reason.is_some(),
            agent_path,
            tool,
            description,
            edit: new_text.map(|new| (old_text.unwrap_or_default(), new)),
            rule,
        })
    }

    /// The rule that a yes for the whole run would add.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// Who asks, and for what. The diff comes first, so that however long it is, the question is what stays on the screen.
    pub fn render(&self, look: Look) -> String {
        self.render_with(self.diff_rows(look, usize::MAX), 0, look)
    }

    /// The same with these rows of the diff, which leave out `unseen` more.
    pub(super) fn render_with(&self, diff: Vec<String>, unseen: usize, look: Look) -> String {
        let mut lines = [vec![String::new()], diff].concat();
        if unseen > 0 {
            lines.push(look.paint(&Style::new().yellow(), &format!("… and {unseen} more lines")));
        }
        let askers = self.agent_path.join(&look.spell(" › "));
        let (heading, parts) = if self.is_plain {
            (format!("? {askers} asks for your approval:"), self.description.split('\n').collect())
        } else {
            (format!("? {askers} asks to use {}:", self.tool), vec![self.description.as_str()])
        };
        lines.push(paint(look, &Style::new().yellow().bold(), &reveal(&heading)));
        for part in parts {
            lines.push(format!("    {}", paint(look, &Style::new().bold(), &reveal(part))));
        }
        lines.join("\n") + "\n"
    }

    /// The same for a running tool's question.
    pub(super) fn render_as_form(&self, look: Look) -> String {
        let asker = reveal(&format!(
            "? {} asks, for {}:",
            self.tool,
            self.agent_path.join(&look.spell(" › "))
        ));
        format!(
            "\n{}\n    {}\n",
            paint(look, &Style::new().yellow().bold(), &asker),
            paint(look, &Style::new().bold(), &reveal(&self.description))
        )
    }

    /// The diff or the script, painted, in rows of at most `width`.
    pub(super) fn diff_rows(&self, look: Look, width: usize) -> Vec<String> {
        let mut rows = Vec::new();
        let lines = self.edit.iter().flat_map(|(old, new)| revealed_lines(old, new));
        let code = self.script.iter().flat_map(|code| code.split('\n'));
        let code = code.map(|line| (Style::new(), format!("  | {}", reveal(line))));
        for (style, line) in lines.map(diff::styled).chain(code) {
            let line = line.replace('\t', "    ");
            let mut rest = line.as_str();
            while !rest.is_empty() {
                let (row, after) = split(rest, width.max(2));
                rows.push(paint(look, &style, row));
                rest = after;
            }
        }
        rows
    }

    pub(super) fn choices(&self, look: Look, can_keep: bool, has_more: bool) -> String {
        let rule = self.rule.as_deref().map(reveal);
        let whole = if self.script.is_some() { "script" } else { "diff" };
        let words = if self.is_plain { "are your reason" } else { "go to the model" };
        let choices = [
            Some(("y", "yes".into())),
            rule.as_ref().map(|rule| ("a", format!("yes, and allow {rule} for this run"))),
            can_keep.then(|| ("p", "yes, and allow that always in this project".into())),
            has_more.then(|| ("d", format!("page through the whole {whole}"))),
            Some(("n", format!("no; any words after it {words}"))),
        ];
        let line = |(key, words): (&str, String)| {
            format!("  {}  {words}\n", look.paint(&Style::new().bold(), key))
        };
        choices.into_iter().flatten().map(line).collect::<String>() + "> "
    }
}
