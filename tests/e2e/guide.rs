//! Does what the guide and the recipes tell their reader to do, and holds them to the output that they show.
//!
//! A code block with `file=PATH` is saved there, and each `$` line of a `console` block is run. `UPDATE_GUIDE=1` writes the output into the page.

use std::net::TcpListener;

use llm_do_tests::{
    process::Running,
    sandbox::{Sandbox, binary, repository},
};

const SHOWN_PORT: &str = "8080";

/// Without what differs from one run to the next: ids, times, who answered, and the spaces that line them up.
fn masked(text: &str) -> String {
    let mask = |word: &str| {
        let bare = word.trim_matches(|letter: char| !letter.is_alphanumeric());
        let is_id =
            matches!(bare.len(), 8 | 12 | 32) && bare.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_time = bare
            .strip_suffix('s')
            .is_some_and(|rest| rest.trim_end_matches('m').parse::<f64>().is_ok());
        if is_id || is_time { word.replace(bare, "…") } else { word.to_owned() }
    };
    let without_answerer = |line: &str| match line.split_once(" approved by ") {
        Some((start, rest)) => {
            format!("{start} approved {}", rest.split_once(' ').unwrap_or_default().1)
        }
        None => line.to_owned(),
    };
    text.lines()
        .map(without_answerer)
        .map(|line| {
            line.split([' ', ','])
                .filter(|word| !word.is_empty())
                .map(mask)
                .collect::<Vec<_>>()
                .join(" ")
                + "\n"
        })
        .collect()
}

fn follow(page: &str) {
    let path = repository().join("docs").join(page);
    let search =
        format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (sandbox, text) =
        (Sandbox::default().env("PATH", &search), std::fs::read_to_string(&path).unwrap());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let (mut lines, mut actual, mut servers, mut commands) =
        (text.lines(), String::new(), Vec::new(), 0);
    while let Some(line) = lines.next() {
        actual += &format!("{line}\n");
        let Some(kind) = line.strip_prefix("```") else { continue };
        let block: String = lines
            .by_ref()
            .take_while(|line| *line != "```")
            .map(|line| format!("{line}\n"))
            .collect();
        if let Some((_, file)) = kind.split_once("file=") {
            sandbox.write(file, &block);
        }
        if kind != "console" {
            actual += &(block + "```\n");
            continue;
        }
        for command in block.lines().filter_map(|line| line.strip_prefix("$ ")) {
            let words = command.replace(SHOWN_PORT, &port);
            let start = |line: String| {
                Running::start(&mut sandbox.program("bash", &["-c", &format!("exec 2>&1; {line}")]))
            };
            let printed = match words.strip_suffix(" &") {
                Some(server) => {
                    servers.push(start(format!("exec {server}")));
                    servers[servers.len() - 1].wait_for("/v1\n").output()
                }
                None => start(words).finish().stdout,
            };
            let printed = printed
                .replace(&format!(":{port}"), &format!(":{SHOWN_PORT}"))
                .replace('\u{feff}', "");
            actual += &format!("$ {command}\n");
            actual.extend(printed.lines().map(|line| format!("{}\n", line.trim_end())));
            commands += 1;
        }
        actual += "```\n";
    }
    assert!(commands > 0);
    if std::env::var_os("UPDATE_GUIDE").is_some() {
        return std::fs::write(path, actual).unwrap();
    }
    let (shown, printed) = (masked(&text), masked(&actual));
    let first_difference =
        shown.lines().zip(printed.lines()).find(|(shown, printed)| shown != printed);
    assert!(shown == printed, "{page} shows other output than there is: {first_difference:?}");
}

#[test]
fn the_guide() {
    follow("guide.md");
}

#[test]
fn the_recipes() {
    follow("recipes.md");
}
