//! Work in a large repository: searching it, keeping the record for an undo, and the sandbox.

use llm_do_tests::sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{
    measure::{Cost, measure, side_by_side},
    work::END,
};

const TURNS: usize = 40;

/// Source files of about 8 KB, 50 to a folder.
pub fn tree(files: usize) -> Sandbox {
    let sandbox = Sandbox::default().agent("main", "toolsets: [code, shell_sandboxed]");
    let mut random = fastrand::Rng::with_seed(1);
    for file in 0..files {
        let mut word = || (0..8).map(|_| random.lowercase()).collect::<String>();
        let line = |_| format!("    let {} = {}({}, 1);\n", word(), word(), word());
        let needle = if file % 1000 == 0 { "fn needle_42() {}\n" } else { "" };
        let text = (0..190).map(line).collect::<String>() + needle;
        sandbox.write(&format!("src/{}/{}/{file}.rs", file / 1000, file / 50), text);
    }
    // A file that is newer than this is read again at every look, in case its time is too coarse.
    std::thread::sleep(std::time::Duration::from_secs(3));
    sandbox.file(".gitignore", "target/\n")
}

/// A run whose model makes `call` in each of `turns` turns, and must get `expected` from the last.
pub fn run(sandbox: &Sandbox, call: &Value, turns: usize, expected: &str, flags: &[&str]) -> Cost {
    let last = json!({ "turn": turns + 1, "match": expected, "text": END });
    sandbox.write("../script.json", json!({ "replies": [last, { "calls": [call] }] }).to_string());
    let fixed = ["-q", "-m", "script:../script.json", "--approve-all", "--max-repeats", "0"];
    measure(sandbox, &mut sandbox.run_command(&[&fixed, flags].concat()), END)
}

pub fn grep() {
    let sandbox = tree(50_000);
    println!(
        "| In 50,000 files, 400 MB | A whole run with one `grep` | `rg` | Ratio |\n|---|---|---|---|"
    );
    for pattern in ["needle_42", r"fn \w+_\d+\(", "(?i)NEEDLE_4"] {
        let call = json!({ "tool": "grep", "args": { "pattern": pattern } });
        let ours = || run(&sandbox, &call, 1, "49000.rs", &[]);
        let rg =
            || measure(&sandbox, &mut sandbox.program("rg", &["-n", pattern, "."]), "49000.rs");
        let [ours, rg] = side_by_side(9, [&ours, &rg]).map(Cost::ms);
        println!("| `{pattern}` | {ours:.0} ms | {rg:.0} ms | {:.2} |", ours / rg);
    }
    let sandbox = Sandbox::default().agent("main", "toolsets: [code]");
    sandbox
        .write("../line", "a line of a log, of fifty-six bytes with its line feed.\n".repeat(1000));
    let repeat = "for i in $(seq 1000); do cat ../line; done > big.log";
    assert!(sandbox.program("sh", &["-c", repeat]).status().unwrap().success());
    println!("\n| Reading 100 characters of a 56 MB log | Peak memory |\n|---|---|");
    for calls in [1, 30] {
        let read = json!({ "path": "big.log", "max_chars": 100 });
        let call = json!({ "tool": "read_file", "each": vec![0; calls], "args": read });
        println!("| {calls} at once | {:.1} MiB |", run(&sandbox, &call, 1, "a log", &[]).peak_mib);
    }
    println!();
}

/// Adds 1 GB of build output and 1 GB of ignored data, in files of all sizes, and commits the rest.
fn fill_as_a_repository(sandbox: &Sandbox) {
    sandbox.write(".gitignore", "target/\ndata/\n.env\n");
    sandbox.write(".env", "PORT=80\nAPI_TOKEN=made-up\n");
    sandbox.write("Cargo.toml", "");
    let groups = [
        ("target", 10_000, 100_000),
        ("data/rows", 2000, 20_000),
        ("data/images", 360, 1_000_000),
        ("data/dumps", 6, 100_000_000),
    ];
    for (folder, files, bytes) in groups {
        let content = vec![b'x'; bytes];
        for file in 0..files {
            sandbox.write(&format!("{folder}/{}/{file}", file / 50), &content);
        }
    }
    let commit = "git init -q && git add . && git -c user.name=a -c user.email=a -c gc.auto=0 commit -qm first && sync && sleep 3";
    assert!(sandbox.program("sh", &["-c", commit]).status().unwrap().success());
}

pub fn undo() {
    let sandbox = tree(10_000);
    fill_as_a_repository(&sandbox);
    let calls = [
        ("`read_file`", "read_file", json!({ "path": "src/0/0/0.rs" }), "let"),
        ("`write_file`", "write_file", json!({ "path": "out", "content": "x" }), "Wrote"),
        ("A sandboxed command", "shell", json!({ "command": "date +%N > out" }), "exit code 0"),
    ];
    println!(
        "| A turn with | `--no-journal` | With journal and record | Added | Added once, at the first |"
    );
    println!("|---|---|---|---|---|");
    for (name, tool, args, expected) in calls {
        let call = json!({ "tool": tool, "args": args });
        let once = |turns, flags: &[&str]| run(&sandbox, &call, turns, expected, flags);
        let bare = ["--no-journal"];
        let runs: [&dyn Fn() -> Cost; 4] =
            [&|| once(1, &bare), &|| once(1 + TURNS, &bare), &|| once(1, &[]), &|| {
                once(1 + TURNS, &[])
            }];
        let [bare_one, bare_many, one, many] = side_by_side(5, runs).map(Cost::ms);
        let [without, with] = [bare_many - bare_one, many - one].map(|ms| ms / TURNS as f64);
        let (added, first) = (with - without, one - bare_one);
        println!("| {name} | {without:.1} ms | {with:.1} ms | {added:.1} ms | {first:.0} ms |");
    }
    println!();
}
