//! `llm-do runs requests`.

use std::io::{self, IsTerminal, Write};

use llm_do_host::{MessageView, RequestOutline, RequestStatus, RequestView, Runs};
use llm_do_ui_display::{
    Look, clean,
    parts::{Tone, cost, counted, one_line, paint, table},
    short_id,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::error::RunsError;
use crate::{
    args::RequestsArgs,
    display::stdout_look,
    exit::Exit,
    output::{print, tell, warn},
};

const GIST_COLUMNS: usize = 50;

pub(super) async fn requests(runs: &Runs, args: &RequestsArgs) -> Result<Exit, RunsError> {
    let task = runs.task(&runs.find(&args.run).await?).await?;
    let requests = task.requests().await?;
    let (look, _) = stdout_look();
    let Some(number) = args.number else {
        return Ok(match &requests.outlines()[..] {
            all if args.json => print_json(&all),
            [] => print("The task has made no request."),
            all => print(&list(all, task.runs().len() > 1, look)),
        });
    };
    let view = requests.view(number)?;
    if !args.wire {
        return Ok(if args.json { print_json(&view) } else { print(&describe(&view, look)) });
    }
    let body = requests.wire_body(number)?;
    if view.outline.status == RequestStatus::Reused {
        tell(
            "This request was not sent, since its reply was reused. This is the body that it had.",
        );
    } else if !body.is_exact {
        warn("this body differs from the one that was sent, which another release has encoded");
    }
    let mut stdout = io::stdout().lock();
    // JSON leaves some control characters as they are, and a terminal would act on those.
    if stdout.is_terminal() {
        return Ok(print(&clean(&String::from_utf8_lossy(&body.bytes))));
    }
    match stdout.write_all(&body.bytes).and_then(|()| stdout.write_all(b"\n")) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Exit::OutputClosed),
        written => Ok(written.map(|()| Exit::Success)?),
    }
}

fn print_json(value: &impl Serialize) -> Exit {
    let json = format!("{:#}", json!(value));
    print(&if io::stdout().is_terminal() { clean(&json) } else { json })
}

fn list(all: &[RequestOutline], has_several_runs: bool, look: Look) -> String {
    let mut rows = vec![
        ["#", "ID", "AGENT", "MODEL", "REPLY", "IN", "OUT", "COST"].map(String::from).to_vec(),
    ];
    for request in all {
        let run = if has_several_runs {
            format!("{}:", short_id(&request.run_id))
        } else {
            String::new()
        };
        let counted = request.saved.or(request.usage);
        let tokens = |count: Option<u64>| count.map(|count| count.to_string()).unwrap_or_default();
        rows.push(vec![
            request.number.to_string(),
            format!("{run}{}", request.id),
            "  ".repeat(request.depth as usize) + &one_line(&request.agent, GIST_COLUMNS),
            one_line(&request.model, GIST_COLUMNS),
            one_line(&gist(request), GIST_COLUMNS),
            tokens(counted.map(|usage| usage.input_tokens)),
            tokens(counted.map(|usage| usage.output_tokens)),
            match request.usage {
                Some(_) if request.saved.is_some() => "reused".into(),
                Some(usage) if usage.cost_usd.is_some() => cost(usage.cost_usd),
                _ => String::new(),
            },
        ]);
    }
    table(&rows, 5, look)
}

fn gist(request: &RequestOutline) -> String {
    match (&request.reply, &request.error) {
        (_, Some(error)) => format!("failed: {error}"),
        _ if request.status == RequestStatus::Unfinished => "(no reply)".into(),
        _ if request.is_summary => "(a summary, for a compaction)".into(),
        (Some(reply), _) if !reply.tool_calls.is_empty() => {
            let names: Vec<_> = reply.tool_calls.iter().map(|call| call.name.as_str()).collect();
            format!("calls {}", names.join(", "))
        }
        (reply, _) => reply.as_ref().map(|reply| reply.content.clone()).unwrap_or_default(),
    }
}

/// The text of a request. Only headings begin at the margin, so nothing in a message can pass for one.
struct Page {
    text: String,
    look: Look,
}

impl Page {
    fn heading(&mut self, title: &str, detail: &str) {
        let title = paint(self.look, Tone::Strong, &one_line(title, usize::MAX));
        let detail = paint(self.look, Tone::Faint, &one_line(detail, usize::MAX));
        self.text += format!("\n{title}  {detail}").trim_end();
        self.text.push('\n');
    }

    fn body(&mut self, text: &str) {
        for line in clean(text).lines() {
            self.text += format!("  {line}").trim_end();
            self.text.push('\n');
        }
    }

    fn message(&mut self, title: &str, message: &MessageView, detail: &str) {
        self.heading(title, detail);
        if !message.reasoning.is_empty() {
            self.body(&format!("(reasoning) {}", message.reasoning));
        }
        self.body(&message.content);
        if let Some(words) = &message.refusal {
            self.body(&format!("(declined) {words}"));
        }
        for call in &message.tool_calls {
            self.body(&format!("→ {} {}", call.name, call.args));
        }
        for file in &message.attachments {
            let size = counted(file.bytes as u64, "byte");
            self.body(&format!("(attached) {}, {}, {size}", file.name, file.media_type));
        }
    }
}

fn describe(view: &RequestView, look: Look) -> String {
    let RequestView { outline, tokens, .. } = view;
    let about = |count: u64| format!("about {}", counted(count, "token"));
    let mut page = Page { text: String::new(), look };
    let place = format!("{} · {} · {}", outline.agent, outline.model, outline.id);
    page.heading(&format!("Request {}", outline.number), &place);
    page.body(&settings(view).join("\n"));
    if let Some(missing) = view.missing {
        page.body(&format!("Note: {missing}."));
    }
    if !view.instructions.is_empty() {
        page.heading("Instructions", &about(tokens.instructions));
        page.body(&view.instructions);
    }
    if !view.tools.is_empty() {
        page.heading("Tools", &about(tokens.tools));
    }
    for tool in &view.tools {
        page.body(format!("{}: {}", tool.name, tool.description).trim_end_matches([':', ' ']));
        if !tool.parameters.is_null() {
            page.body(&format!("  {}", tool.parameters));
        }
    }
    let marks_new = view.messages.iter().any(|message| !message.is_new);
    for message in &view.messages {
        let title = match (&message.tool, message.role) {
            (Some(tool), _) if message.is_error => format!("Error of {tool}"),
            (Some(tool), _) => format!("Result of {tool}"),
            (None, "user") => "User".into(),
            (None, _) => "Model".into(),
        };
        let new = if marks_new && message.is_new { " · new" } else { "" };
        page.message(&title, message, &(about(message.tokens) + new));
    }
    match (&outline.reply, &outline.error) {
        (Some(reply), _) => {
            let reused = if outline.saved.is_some() { " · reused" } else { "" };
            page.message("Reply", reply, &(counted(reply.tokens, "token") + reused));
        }
        (None, error) => {
            page.heading("No reply", "");
            page.body(error.as_deref().unwrap_or_default());
        }
    }
    page.text.trim_start().into()
}

/// A line for each setting that is not left to the model.
fn settings(view: &RequestView) -> Vec<String> {
    let mut all = json!(view.settings);
    let sampling = all["sampling"].take();
    all["tool_choice"] = json!(view.tool_choice);
    let fields = [&all, &sampling].into_iter().filter_map(Value::as_object).flatten();
    let is_set = |value: &Value| !(value.is_null() || *value == json!([]) || value == "auto");
    fields
        .filter(|(_, value)| is_set(value))
        .map(|(name, value)| format!("{name}: {value}"))
        .collect()
}
