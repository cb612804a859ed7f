//! A question with a yes or a no for an answer, ahead of a command's work.

use std::io::{self, IsTerminal, Write};

use llm_do_ui_display::clean;

use crate::args::OutputArgs;

/// Whether somebody is at the terminal to answer.
pub(crate) fn can_ask(output: &OutputArgs) -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal() && !output.nobody_is_asked()
}

/// Asks until the answer is one of the two. An empty line is `default`, and the end of input a no.
pub(crate) async fn ask(question: &str, default: bool) -> bool {
    let prompt = format!("{} {} ", clean(question), if default { "[Y/n]" } else { "[y/N]" });
    let (answer, answered) = tokio::sync::oneshot::channel();
    // A thread of its own, since the command's end would wait for one of Tokio's.
    std::thread::spawn(move || {
        let _ = answer.send(read_answer(&prompt, default));
    });
    answered.await.unwrap_or(false)
}

fn read_answer(prompt: &str, default: bool) -> bool {
    loop {
        let _ = write!(io::stderr(), "{prompt}");
        let mut line = String::new();
        if !io::stdin().read_line(&mut line).is_ok_and(|bytes| bytes > 0) {
            return false;
        }
        match line.trim().to_lowercase().as_str() {
            "" => return default,
            "y" | "yes" => return true,
            "n" | "no" => return false,
            _ => {}
        }
    }
}
