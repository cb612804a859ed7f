//! Workbooks, Parquet, gzip and Word files, as openpyxl, pyarrow and pandas write and read them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use llm_do_tests::{
    chat,
    process::{Finished, Running, Signal, eventually},
    sandbox::{Sandbox, python},
};
use serde_json::{Value, json};

const IMPORTS: &str = "import datetime as dt, decimal, gzip, io, json, uuid, zipfile\n\
    import openpyxl, pandas as pd, pyarrow as pa, pyarrow.parquet as pq\n";

/// Runs Python, whose assertions must hold.
fn py(sandbox: &Sandbox, code: &str) {
    let code = format!("{IMPORTS}{code}");
    Running::start(&mut sandbox.program(python(), &["-c", &code])).finish().exits(0);
}

fn echoing() -> Sandbox {
    Sandbox::scripted("", json!([{ "text": "$input" }]))
}

fn batch(sandbox: &Sandbox, words: &[&str]) -> Finished {
    sandbox.llm_do(&[&["batch", "main.agent"], words].concat())
}

fn field(run: Finished, name: &str) -> Value {
    let rows = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|mut row| row[name].take()).collect()
}

const WORKBOOK: &str = r##"
book = openpyxl.Workbook()
book.active.title = "Notes"
book.active["A1"] = "Exported for March"
sheet = book.create_sheet("Tickets")
sheet["B1"] = "All tickets"
rows = [
    ["id", "Input", "share", "zip", "day", "moment", "clock", "span", "done", "mixed"],
    ["007", "=1+1", 0.125, 1234, dt.datetime(2024, 2, 29), dt.datetime(2024, 3, 1, 13, 5, 7), dt.time(9, 30), dt.timedelta(hours=36), True, 1],
    ["8", "- two\nlines", 2, 99999, dt.datetime(1999, 12, 31), dt.datetime(2024, 3, 2), dt.time(0, 1), dt.timedelta(minutes=1), False, "x"],
]
for r, row in enumerate(rows):
    for c, value in enumerate(row):
        cell = sheet.cell(r + 3, c + 2, value)
        if isinstance(value, str):
            cell.data_type = "s"
for r in (4, 5):
    sheet.cell(r, 4).number_format = "0.0%"
    sheet.cell(r, 5).number_format = "00000"
    sheet.cell(r, 6).number_format = "dd.mm.yyyy"
sheet.cell(5, 6).number_format = openpyxl.styles.numbers.BUILTIN_FORMATS[14]
"##;

#[test]
fn a_workbooks_columns_come_back_with_their_values_types_and_formats() {
    let sandbox = echoing();
    py(&sandbox, &format!("{WORKBOOK}book.save('in.xlsx')"));
    for out in ["out.xlsx", "out.parquet"] {
        batch(&sandbox, &["in.xlsx", "-o", out]).exits(0);
    }
    let check = r#"
out = openpyxl.load_workbook("out.xlsx").active
for mine, back in zip(sheet.iter_rows(min_row=3, min_col=2), out.iter_rows(), strict=True):
    for was, now in zip(mine, back):
        assert (was.value, type(was.value), was.number_format) == (now.value, type(now.value), now.number_format), (was, now.value)
assert out["E3"]._style.numFmtId == 14 and b"mm-dd-yy" not in zipfile.ZipFile("out.xlsx").read("xl/styles.xml")
assert [(cell.value, cell.data_type) for cell in out["K"]] == [("output", "s"), ("=1+1", "s"), ("- two\nlines", "s")]
first = pq.read_table("out.parquet").to_pylist()[0]
expected = ["007", "=1+1", 0.125, "01234", dt.date(2024, 2, 29), rows[1][5], dt.time(9, 30), "36:00:00", True, "1", "=1+1", "completed", None]
assert list(first.values())[:13] == expected, first
"#;
    py(&sandbox, &format!("{WORKBOOK}{check}"));
    let template = "{{zip}} {{day}} {{moment}} {{clock}} {{done}} {{share}}";
    let run = batch(&sandbox, &["in.xlsx", "--template", template, "--limit", "1"]).exits(0);
    assert_eq!(
        field(run, "input"),
        json!(["01234 2024-02-29 2024-03-01 13:05:07 09:30:00 true 0.125"])
    );
}

#[test]
fn a_workbook_that_could_be_misread_is_refused() {
    let sandbox = echoing();
    let write = r##"
def save(name, *sheets, epoch=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    book.epoch = epoch or book.epoch
    for title, rows in sheets:
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
save("two.xlsx", ("May", [["input"], ["a"]]), ("June", [["input"], ["b"]]))
save("bad.xlsx", ("S", [["input", "n"], ["a", "=1+1"], ["#N/A", 2], ["c", "#N/A"]]))
save("mac.xlsx", ("S", [["input"], [dt.datetime(2024, 2, 29)]]), epoch=openpyxl.utils.datetime.CALENDAR_MAC_1904)
with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb, bomb.open("xl/sharedStrings.xml", "w") as part:
    for _ in range(513):
        part.write(bytes(1 << 20))
"##;
    py(&sandbox, write);
    batch(&sandbox, &["two.xlsx"]).exits(2).says("`May`, `June` all have the columns");
    batch(&sandbox, &["two.xlsx", "--sheet", "July"]).exits(2).says("only `May`, `June`");
    assert_eq!(field(batch(&sandbox, &["two.xlsx", "--sheet", "june"]), "input"), json!(["b"]));
    let bad = batch(&sandbox, &["bad.xlsx", "--skip-bad-rows"]).exits(0);
    let bad = bad
        .says("row 2: `n` is a formula that has no value")
        .says("row 3: `input` is the error #N/A");
    assert_eq!(field(bad, "input"), json!(["c"]));
    batch(&sandbox, &["mac.xlsx", "-o", "out.xlsx"]).exits(0);
    py(
        &sandbox,
        "assert pd.read_excel('out.xlsx', dtype=object).iloc[0, :2].tolist() == [dt.datetime(2024, 2, 29), '2024-02-29']",
    );
    batch(&sandbox, &["bomb.xlsx"]).exits(2).says("over the limit of 512 MiB");
}

#[test]
fn a_merged_cell_counts_for_each_of_its_rows() {
    let sandbox = echoing();
    let write = r#"
book = openpyxl.Workbook()
for row in [["shop", "input"], ["North", "a"], [None, "b"], ["South", "c"], [], [None, "d"]]:
    book.active.append(row)
for cells in ["A2:A3", "A4:A5", "B4:B5"]:
    book.active.merge_cells(cells)
book.save("in.xlsx")
"#;
    py(&sandbox, write);
    let run = batch(&sandbox, &["in.xlsx", "--template", "{{shop}}/{{input}}"]).exits(0);
    assert_eq!(field(run, "input"), json!(["North/a", "North/b", "South/c", "/d"]));
}

#[test]
fn what_a_workbook_cannot_hold_is_refused_beforehand_or_marked() {
    let long = "é".repeat(40_000);
    let sandbox = Sandbox::scripted("", json!([{ "text": long }]))
        .file("long.csv", format!("input\na\n{long}\n"))
        .file("ids.jsonl", r#"{"input": "a", "id": 12345678901234567}"#);
    batch(&sandbox, &["long.csv", "-o", "out.xlsx"])
        .exits(2)
        .says("line 3 of the data has a cell of 40000");
    assert!(sandbox.stored_runs().is_empty());
    batch(&sandbox, &["ids.jsonl", "-o", "out.xlsx"]).exits(0).says("see `warnings`");
    let check = "row = pd.read_excel('out.xlsx', dtype=object).iloc[0]\n\
        assert (row['id'], len(row['output'])) == ('12345678901234567', 32767) and 'runs show' in row['warnings']";
    py(&sandbox, check);
}

const PARQUET: &str = r#"
n = 3000
every = lambda make, kind=None: pa.array([None if i % 7 == 3 else make(i) for i in range(n)], kind)
table = pa.table({
    "input": [f"case {i}" for i in range(n)],
    "small": every(lambda i: i % 100, pa.int8()),
    "huge": every(lambda i: 2**64 - 1 - i, pa.uint64()),
    "single": every(lambda i: i / 10, pa.float32()),
    "price": every(lambda i: decimal.Decimal(i - 5) / 100, pa.decimal128(30, 2)),
    "day": every(lambda i: dt.date(2024, 1, 1) + dt.timedelta(i)),
    "nanos": every(lambda i: 1_700_000_000_000_000_000 + i, pa.timestamp("ns")),
    "instant": every(lambda i: 1_700_000_000_000 + i, pa.timestamp("ms", "UTC")),
    "raw": every(lambda i: bytes([255, i % 256])),
    "tags": every(lambda i: [[str(i), None], []][: i % 3], pa.list_(pa.list_(pa.string()))),
    "who": every(lambda i: {"name": f"n{i}", "pets": [{"age": i}] * (i % 3)}),
    "counts": every(lambda i: [("a", i)], pa.map_(pa.string(), pa.int32())),
})
"#;

#[test]
fn parquets_columns_come_back_exactly_however_they_are_nested() {
    let sandbox = echoing();
    let write = "for codec in ['snappy', 'zstd', 'gzip', 'lz4', 'brotli']:\n    \
        pq.write_table(table, f'{codec}.parquet', row_group_size=1100, data_page_size=999, compression=codec)";
    py(&sandbox, &format!("{PARQUET}{write}"));
    for codec in ["snappy", "zstd", "gzip", "lz4"] {
        let run =
            batch(&sandbox, &[&format!("{codec}.parquet"), "--where", "input=case 2"]).exits(0);
        let expected = json!([{
            "small": 2, "huge": u64::MAX - 2, "single": 0.2, "price": "-0.03", "day": "2024-01-03",
            "nanos": "2023-11-14 22:13:20.000000002", "instant": "2023-11-14 22:13:20.002Z", "raw": "/wI=",
            "tags": [["2", null], []], "who": { "name": "n2", "pets": [{ "age": 2 }, { "age": 2 }] }, "counts": { "a": 2 },
        }]);
        assert_eq!(field(run, "data"), expected, "{codec}");
    }
    batch(&sandbox, &["brotli.parquet"]).exits(2).says("write it with Snappy");
    for choice in [["--sample", "60"], ["--limit", "9"]] {
        batch(&sandbox, &[&["zstd.parquet", "-o", "out.parquet"], &choice[..]].concat()).exits(0);
    }
    batch(&sandbox, &["zstd.parquet", "-o", "out.xlsx", "--limit", "1"]).exits(0);
    let check = r#"
out = pq.read_table("out.parquet")
rows = [int(text.split()[1]) for text in out["output"].to_pylist()]
assert 60 < len(rows) <= 69 and rows == sorted(rows) and rows[-1] > 2200, rows
assert out.select(table.column_names).equals(pq.read_table("zstd.parquet").take(rows))
assert [str(out.schema.field(name).type) for name in ["status", "input_tokens", "cost_usd"]] == ["string", "int64", "double"]
row = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]]
assert row[1:6] == [0, str(2**64 - 1), 0, -0.05, dt.datetime(2024, 1, 1)], row
"#;
    py(&sandbox, &format!("{PARQUET}{check}"));
}

#[test]
fn a_frame_comes_back_to_pandas_with_its_index_and_an_answers_fields_have_types() {
    let schema = "output_schema: {type: object, properties: {score: {type: number}, ok: {type: boolean}, tags: {type: array}}}";
    let sandbox = Sandbox::scripted(
        schema,
        json!([{ "text": r#"{"score": 1, "ok": true, "tags": ["a"]}"# }]),
    );
    let frame = "frame = pd.DataFrame({'input': ['a', 'b'], 'n': pd.array([1, None], 'Int64'), \
        'kind': pd.Categorical(['x', 'y']), 'wait': pd.to_timedelta([1, 2], 'h'), \
        'at': pd.to_datetime(['2024-01-01', '2024-07-01']).tz_localize('Europe/Berlin')}, index=pd.Index([7, 9], name='id'))\n";
    py(&sandbox, &format!("{frame}frame.to_parquet('in.parquet')"));
    batch(&sandbox, &["in.parquet", "-o", "out.parquet"]).exits(0);
    let check = "out = pd.read_parquet('out.parquet')\n\
        pd.testing.assert_frame_equal(out[frame.columns], frame)\n\
        assert (out.score.dtype, out.ok.dtype, out.tags.iloc[0]) == ('float64', 'bool', '[\"a\"]'), out.dtypes";
    py(&sandbox, &format!("{frame}{check}"));
}

#[test]
fn a_damaged_parquet_file_is_an_error_and_never_a_panic() {
    let sandbox = echoing();
    py(
        &sandbox,
        &format!(
            "{PARQUET}pq.write_table(table.slice(0, 20), 'in.parquet', compression='none', store_schema=False)"
        ),
    );
    let whole = std::fs::read(sandbox.path("in.parquet")).unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        let mut bytes = whole.clone();
        for _ in 0..3 {
            bytes[random.usize(4..whole.len())] = random.u8(..);
        }
        sandbox.write("bad.parquet", bytes);
        let run = batch(&sandbox, &["bad.parquet", "--limit", "1", "--no-journal"]);
        assert!(
            matches!(run.code, Some(0 | 2)) && !run.stderr.contains("panicked"),
            "{}",
            run.stderr
        );
    }
    sandbox.write("cut.parquet", &whole[..whole.len() / 2]);
    batch(&sandbox, &["cut.parquet"]).exits(2).says("damaged or cut off");
}

#[test]
fn any_text_format_may_be_gzipped_and_one_that_is_cut_off_is_refused() {
    let sandbox = echoing();
    let write = r#"
save = lambda name, *parts: open(name, "wb").write(b"".join(map(gzip.compress, parts)))
save("a.csv.gz", "id;input\n1;é\n".encode("utf-16"))
save("a.jsonl.gz", b'{"input":', '"é"}'.encode())
save("a.gz", '["é"]'.encode())
open("cut.csv.gz", "wb").write(gzip.compress(b"input\n" + b"a\n" * 999)[:-9])
"#;
    py(&sandbox, write);
    for name in ["a.csv.gz", "a.jsonl.gz", "a.gz"] {
        assert_eq!(field(batch(&sandbox, &[name]).exits(0), "input"), json!(["é"]), "{name}");
    }
    batch(&sandbox, &["cut.csv.gz"]).exits(2).says("cannot be unpacked");
    for out in ["out.csv.gz", "out.jsonl.gz"] {
        batch(&sandbox, &["a.gz", "-o", out]).exits(0);
    }
    let check = "assert pd.read_csv('out.csv.gz').output.tolist() == ['é']\n\
        assert pd.read_json('out.jsonl.gz', lines=True).output.tolist() == ['é']";
    py(&sandbox, check);
    batch(&sandbox, &["a.gz", "-o", "out.csv.zip"]).exits(2).says("writes no .zip files");
}

#[test]
fn a_kill_leaves_a_whole_output_and_an_edited_one_is_never_replaced() {
    for (out, read) in
        [("out.xlsx", "read_excel"), ("out.parquet", "read_parquet"), ("out.csv.gz", "read_csv")]
    {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let server = chat::server(move |_| {
            counter.fetch_add(1, SeqCst);
            chat::text("ok")
        });
        let rows = (0..200).fold("input\n".to_owned(), |text, row| format!("{text}case {row}\n"));
        let sandbox = Sandbox::served("", &server).file("in.csv", rows);
        let words = ["batch", "main.agent", "in.csv", "-o", out, "-j", "1"];
        sandbox.llm_do(&[&words[..], &["--limit", "5"]].concat()).exits(0);
        let running = Running::start(&mut sandbox.command(&words));
        eventually(|| (requests.load(SeqCst) > 10).then_some(())).unwrap();
        running.signal(Signal::KILL);
        running.finish();
        py(&sandbox, &format!("assert len(pd.{read}('{out}')) >= 5"));
        sandbox.llm_do(&words).exits(0);
        py(
            &sandbox,
            &format!(
                "assert pd.{read}('{out}').input.tolist() == [f'case {{i}}' for i in range(200)]"
            ),
        );
        assert!(requests.load(SeqCst) <= 201);
        sandbox.write(out, "edited");
        sandbox.llm_do(&words).exits(2).says("has been changed since");
        assert_eq!(sandbox.read(out).unwrap(), "edited");
    }
}

#[test]
fn a_folder_may_hold_word_files_and_one_that_cannot_be_read_fails_alone() {
    let sandbox = echoing()
        .file("in/b.bin", b"\0\x01")
        .file("in/c.docx", b"PK\x03\x04 cut off")
        .file("in/d.txt", "")
        .file("in/~$a.docx", b"\0");
    let write = "with zipfile.ZipFile('in/a.docx', 'w', zipfile.ZIP_DEFLATED) as file:\n    \
        file.writestr('word/document.xml', '<w:body><w:p><w:r><w:t>Dear Ann</w:t></w:r></w:p></w:body>')";
    py(&sandbox, write);
    let words = ["in", "-o", "out.jsonl"];
    let rows = || {
        let row =
            |row: Value| json!([row["data"]["path"], row["output"], row["error"].is_string()]);
        sandbox.json_lines("out.jsonl").into_iter().map(row).collect::<Value>()
    };
    batch(&sandbox, &words).exits(1).says("1 of 4 rows completed");
    let failed = |name| json!([name, null, true]);
    assert_eq!(
        rows(),
        json!([["a.docx", "Dear Ann", false], failed("b.bin"), failed("c.docx"), failed("d.txt")])
    );
    assert!(
        sandbox
            .read("out.jsonl")
            .unwrap()
            .contains("cannot read `c.docx`: it is a damaged Word file")
    );

    std::fs::remove_file(sandbox.path("in/b.bin")).unwrap();
    sandbox.write("in/c.docx", "mended");
    sandbox.write("in/e.txt", "new");
    batch(&sandbox, &words).exits(1);
    let expected = json!([
        ["a.docx", "Dear Ann", false],
        ["c.docx", "mended", false],
        failed("d.txt"),
        ["e.txt", "new", false]
    ]);
    assert_eq!(rows(), expected);
    assert_eq!(sandbox.stored_runs().len(), 3);
}
