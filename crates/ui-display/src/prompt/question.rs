use std::time::Duration;

use console::Style;
use llm_do_ui_adapter::UiAgentEvent;
use similar::{ChangeTag, TextDiff};

use crate::{Look, clean::reveal};

const CONTEXT_LINES: usize = 3;
/// After this a diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// A request for approval, as a person is shown it: whole, with nothing that a terminal would hide.
#[derive(Clone, Debug)]
pub struct Question {
    agent_path: Vec<String>,
    tool: String,
    description: String,
    /// A file's text before and after.
    edit: Option<(String, String)>,
    pub(super) rule: Option<String>,
}

impl Question {
    /// `None` unless `event` is an `approval_request`.
    pub fn new(event: UiAgentEvent) -> Option<Self> {
        let UiAgentEvent::ApprovalRequest {
            agent_path,
            tool,
            description,
            old_text,
            new_text,
            rule,
            ..
        } = event
        else {
            return None;
        };
        Some(Self {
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
        // What is approved is shown as it is, whatever the locale.
        let paint = |style: &Style, text: &str| Look::new(look.colour, true).paint(style, text);
        let mut lines = vec![String::new()];
        if let Some((old, new)) = &self.edit {
            lines.extend(diff(old, new).into_iter().map(|(style, line)| paint(&style, &line)));
        }
        let asker = reveal(&format!(
            "? {} asks to use {}:",
            self.agent_path.join(&look.spell(" › ")),
            self.tool
        ));
        lines.push(paint(&Style::new().yellow().bold(), &asker));
        lines.push(format!("    {}\n", paint(&Style::new().bold(), &reveal(&self.description))));
        lines.join("\n")
    }

    pub(super) fn choices(&self, look: Look) -> String {
        let key = |key| look.paint(&Style::new().bold(), key);
        let always = self
            .rule
            .as_ref()
            .map(|rule| format!("  {}  yes, and allow {} for this run\n", key("a"), reveal(rule)));
        format!(
            "  {}  yes\n{}  {}  no; any words after it go to the model\n> ",
            key("y"),
            always.unwrap_or_default(),
            key("n")
        )
    }
}

fn diff(old: &str, new: &str) -> Vec<(Style, String)> {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().context_radius(CONTEXT_LINES).iter_hunks() {
        lines.push((Style::new().cyan(), hunk.header().to_string()));
        for change in hunk.iter_changes() {
            let (sign, style) = match change.tag() {
                ChangeTag::Delete => ('-', Style::new().red()),
                ChangeTag::Insert => ('+', Style::new().green()),
                ChangeTag::Equal => (' ', Style::new().dim()),
            };
            let text = change.value();
            lines.push((
                style,
                format!("{sign}{}", reveal(text.strip_suffix('\n').unwrap_or(text))),
            ));
        }
    }
    lines
}
