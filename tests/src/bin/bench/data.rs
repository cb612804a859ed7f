//! Reading large data sets, against DuckDB, and damaged ones.

use std::{fs, path::Path, time::Duration};

use llm_do_tests::{
    process::Running,
    sandbox::{Sandbox, python},
};
use serde_json::json;

use crate::measure::{Cost, measure, side_by_side};

const FORMATS: [(&str, &str); 3] =
    [("CSV", "csv"), ("Parquet", "parquet"), ("Gzipped JSON lines", "jsonl.gz")];

/// Messages of 4 to 19 random words, with an id, a label, an amount and a day.
const WRITE: &str = "
import duckdb, sys
rows, words = int(sys.argv[1]), 'my card has not arrived, why was I charged twice for the transfer to a new account'.split()
duckdb.execute(f'''create table t as select i as id,
    array_to_string(list_transform(range(4 + (hash(i) % 16)::int), lambda k: {words}[1 + (hash(i, k) % {len(words)})::int]), ' ') as input,
    'label_' || hash(i, 1) % 77 as label, (hash(i, 2) % 99999) / 100 as amount, date '2024-01-01' + (i % 365)::int as day
    from range({rows}) rows(i)''')
for ending in ['csv', 'parquet', 'jsonl.gz']:
    duckdb.execute(f\"copy t to '{rows}.{ending}'\")
";

/// It times the reading alone, without the start of Python.
const READ: &str = "
import duckdb, sys, time
connection = duckdb.connect()
start = time.perf_counter()
connection.execute(f\"create table t as from '{sys.argv[1]}'\")
print(time.perf_counter() - start)
assert connection.execute('select count(*) from t').fetchone() == (1_000_000,)
";

fn echoing() -> Sandbox {
    Sandbox::scripted("", json!([{ "text": "ok" }]))
}

fn in_python(sandbox: &Sandbox, code: &str, argument: &str) -> String {
    let running = Running::start(&mut sandbox.program(python(), &["-c", code, argument]));
    running.finish_within(Duration::from_secs(120)).exits(0).stdout
}

pub fn large_files() {
    let sandbox = echoing();
    for rows in ["100000", "1000000"] {
        in_python(&sandbox, WRITE, rows);
    }
    let batch = |words: &[&str], expected| {
        measure(
            &sandbox,
            &mut sandbox.command(&[&["batch", "main.agent"], words].concat()),
            expected,
        )
    };
    println!("| A million rows | `--dry-run` | DuckDB | Ratio |\n|---|---|---|---|");
    for (name, ending) in FORMATS {
        let file = format!("1000000.{ending}");
        let duck = || {
            let seconds = in_python(&sandbox, READ, &file).trim().parse().unwrap();
            Cost { time: Duration::from_secs_f64(seconds), peak_mib: 0.0 }
        };
        let [ours, theirs] =
            side_by_side(5, [&|| batch(&[&file, "--dry-run"], "1000000 rows to run"), &duck]);
        println!(
            "| {name} | {:.0} ms | {:.0} ms | {:.2} |",
            ours.ms(),
            theirs.ms(),
            ours.ms() / theirs.ms()
        );
    }
    println!(
        "\n| `--sample 300`, into the same format | Of 100,000 rows | Of a million | Memory |\n|---|---|---|---|"
    );
    for (name, ending) in FORMATS {
        let [small, large] = ["100000", "1000000"].map(|rows| {
            let (data, out) = (format!("{rows}.{ending}"), format!("out{rows}.{ending}"));
            batch(&[&data, "--sample", "300", "-o", &out], "300 of 300 rows")
        });
        println!("| {name} | {small} | {large} | × {:.2} |", large.peak_mib / small.peak_mib);
    }
    println!();
}

/// The cells of a CSV file under its header, up to `width` of each row.
fn cells(path: &Path, width: usize) -> Vec<Vec<String>> {
    let rows = csv::ReaderBuilder::new().flexible(true).from_path(path).unwrap().into_records();
    rows.map(|row| row.unwrap().iter().take(width).map(String::from).collect()).collect()
}

/// `BENCH_POLLOCK` names the folder `polluted_files` of the Pollock suite.
pub fn pollock() {
    const COLUMNS: usize = 9;
    let Some(folder) = std::env::var_os("BENCH_POLLOCK") else {
        return println!("Set BENCH_POLLOCK to measure the reading of damaged files.\n");
    };
    let (folder, sandbox) = (Path::new(&folder), echoing());
    println!("| Pollock | Right | Refused | Misread in silence |\n|---|---|---|---|");
    for (name, flags) in [("By default", &[][..]), ("With `--skip-bad-rows`", &["--skip-bad-rows"])]
    {
        let [mut right, mut refused] = [0; 2];
        let mut misread = Vec::new();
        for file in fs::read_dir(folder.join("csv")).unwrap().map(Result::unwrap) {
            let _ = fs::remove_file(sandbox.path("out.csv"));
            let path = file.path();
            let words =
                ["batch", "main.agent", path.to_str().unwrap(), "-o", "out.csv", "--no-journal"];
            let run = sandbox.llm_do(
                &[&words[..], &["--template", "Sort: {{ProductDescription}}"], flags].concat(),
            );
            if run.code == Some(2) {
                assert!(
                    run.stderr.contains("line ") || run.stderr.contains("no rows"),
                    "{}",
                    run.stderr
                );
                refused += 1;
                continue;
            }
            let skipped = run.exits(0).stderr.matches("skipped line").count();
            let clean = cells(&folder.join("clean").join(file.file_name()), COLUMNS);
            let read = cells(&sandbox.path("out.csv"), COLUMNS);
            if read.len() + skipped >= clean.len() && read.iter().all(|row| clean.contains(row)) {
                right += 1;
            } else {
                misread.push(file.file_name());
            }
        }
        println!("| {name} | {right} | {refused} | {} {misread:?} |", misread.len());
    }
    println!();
}
