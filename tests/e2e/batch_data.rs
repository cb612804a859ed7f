//! The data that a batch reads, and the tables that it writes.

use llm_do_tests::{
    process::{Finished, Running},
    sandbox::Sandbox,
};
use serde_json::{Value, json};

const TYPED: &str = "input_schema: {type: object, required: [name, price], properties: {name: {type: string}, \
    price: {type: number}, count: {anyOf: [{type: integer}, {type: 'null'}]}, in_stock: {type: boolean}, \
    size: {$ref: '#/$defs/size'}, tags: {type: array, items: {type: string}}}, $defs: {size: {enum: [S, M]}}}";

fn echoing(frontmatter: &str) -> Sandbox {
    Sandbox::scripted(frontmatter, json!([{ "text": "$input" }]))
}

fn batch(sandbox: &Sandbox, name: &str, data: impl AsRef<[u8]>, more: &[&str]) -> Finished {
    sandbox.write(name, data);
    sandbox.llm_do(&[&["batch", "main.agent", name], more].concat())
}

fn inputs(run: Finished) -> Value {
    run.exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["input"].take())
        .collect()
}

#[test]
fn every_format_and_every_way_of_saving_one_gives_the_same_rows() {
    let expected = json!(["Café, \"now\"; or later", "two\nlines"]);
    let clean = "id,input\n1,\"Café, \"\"now\"\"; or later\"\n2,\"two\nlines\"\n";
    let with = |sign: &str| {
        clean
            .replace("id,", &format!("id{sign}"))
            .replace("1,", &format!("1{sign}"))
            .replace("2,", &format!("2{sign}"))
    };
    let texts = [
        ("a.csv", clean.to_owned()),
        ("a.CSV", format!("\u{feff}{}", with(";").replace('\n', "\r\n"))),
        ("a.csv", format!("sep=;\n{}", with(";").trim_end())),
        ("a.tsv", with("\t").replace('\n', "\r")),
        ("a.txt", with("|")),
        (
            "a.csv",
            format!(
                "Inputs\nMarch, all shops,\n,\n\n{}",
                clean.replace("id,input", "ID, INPUT ,").replace("\n2", "\n,,\n\n2")
            ),
        ),
        (
            "a.csv",
            ",,\n,id,input\n,1,\"Café, \"\"now\"\"; or later\"\n,id,input\n,2,\"two\nlines\"\n"
                .into(),
        ),
        ("a.csv", "input\nCafé, \"now\"; or later\n\"two\nlines\"\n".into()),
        ("a.jsonl", format!("{}\r\n\n{}", json!({ "Input": expected[0], "id": 1 }), expected[1])),
        ("a.jsonl", format!("{}\r{}\r", json!({ "input": expected[0] }), expected[1])),
        ("a.json", format!("\u{feff}{:#}", json!([{ "input": expected[0] }, expected[1]]))),
    ];
    let sandbox = echoing("");
    for (name, text) in texts {
        assert_eq!(inputs(batch(&sandbox, name, &text, &[])), expected, "{text}");
        assert_eq!(
            inputs(Running::piping(&mut sandbox.command(&["batch", "main.agent", "-"]), &text)),
            expected,
            "{text}"
        );
    }
    let utf16: Vec<_> =
        format!("\u{feff}{}", with("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows: Vec<_> = clean.chars().map(|letter| letter as u8).collect();
    for bytes in [utf16, windows] {
        assert_eq!(inputs(batch(&sandbox, "a.csv", bytes, &[])), expected);
    }
}

#[test]
fn a_fault_in_any_row_names_its_line_and_nothing_runs() {
    let sandbox = echoing("");
    for (name, data, says) in [
        (
            "a.csv",
            "Title\r\n\r\nid,input\r\n1,\"a\r\nb\"\r\n\r\n2,c, d\r\n",
            "line 7: it has more cells than the header's 2",
        ),
        ("a.csv", "id,input\n1,a\n2,\"5 inch\n3,b\n4,\"c\"\n", "line 3: a quote opens a cell"),
        ("a.csv", "id,input\n1,a\n2,\"open", "line 3: a quote opens a cell"),
        ("a.csv", "id,input\n1,\n2,b\n3, \n", "line 2: its input is empty\n  line 4:"),
        (
            "a.csv",
            "Tickets\nid;text\n1;a\n",
            "no column `input`; the header seems to be `id`, `text`",
        ),
        ("a.csv", "Input,INPUT\na,b\n", "several columns are named `input`"),
        (
            "a.csv",
            "text,kind\ndead keys,input\ndark screen,output\n",
            "line 2 has the names `dead keys`, `input`, but",
        ),
        ("a.csv", "Question\nwhat\ninput\nfoo\n", "line 3 has the names"),
        ("a.csv", "id,input\n1,a\n\n2,\"Big\" deal\n", "line 4: a quote opens a cell"),
        ("a.csv", "id,input,label\n1,a,b\n2 refund please,billing\n", "line 3: it has fewer cells"),
        (
            "a.csv",
            "id,input,label,note\n2,Hi, refund please,billing,\n",
            "line 2: it has more cells",
        ),
        ("a.csv", "id,input,\n1,a,\n2,Hi, refund\n", "line 3: it has more cells"),
        (
            "a.tsv",
            "id\tinput\n1\t\"a\n2\tb\n3\tc\"\n4\td\n",
            "line 2: a quote on it is closed only on line 4",
        ),
        ("a.tsv", "input\n\"a\nb\nc\"\nd\n", "line 2: a quote on it is closed only on line 4"),
        ("a.csv", "id,\"input,label\n1,a,b\n", "line 1: a quote opens a cell"),
        ("a.csv", "id,input\"\n1,a\n", "in line 1; look for a stray quote"),
        ("a.csv", "input,attachments\na,gone.png\n", "line 2: there is no file \"gone.png\""),
        ("a.json", r#"{"input": {"0": "a", "1": "b"}}"#, "orient"),
        ("a.csv", "id,input\n", "it has no rows"),
        ("a.csv", "", "it has no rows"),
        ("a.xlsx", "PK\u{3}\u{4}\0\0", "save it as .xlsx again"),
        ("a.jsonl", "\"a\"\n{\"input\": }\n", "line 2: invalid JSON"),
        ("a.jsonl", "{\"text\": \"a\"}\n", "line 1: it has no `input`, only `text`"),
        (
            "a.jsonl",
            "{\"input\": \"a\", \"attachments\": [\"gone.png\"]}\n",
            "no file \"gone.png\"",
        ),
        ("a.json", "[\"a\", 5]", "item 2: it is neither"),
        ("a.json", "{\n\"rows\": []\n}", "put each object on one line"),
    ] {
        batch(&sandbox, name, data, &["-o", "out.csv", "--limit", "1"]).exits(2).says(says);
    }
    sandbox.llm_do(&["batch", "main.agent", "gone.csv"]).exits(2).says("gone.csv");
    assert!(sandbox.stored_runs().is_empty() && sandbox.read("out.csv").is_none());
}

#[test]
fn an_input_schema_takes_its_columns_in_their_types() {
    let sandbox = echoing(TYPED);
    let expected = json!([
        { "name": "007", "price": 1234.5, "count": 1200, "in_stock": true, "size": "S", "tags": ["a", "b"] },
        { "name": "b", "price": -2 },
    ]);
    for (name, data) in [
        (
            "a.csv",
            "name,price,count,in_stock,size,tags,other\n007,1234.5,1200,true,S,\"[\"\"a\"\",\"\"b\"\"]\",x\nb,-2,,,,,\n",
        ),
        (
            "a.csv",
            "Name;Price;Count;In stock;Size;Tags\n007;1.234,50;1 200;YES;s;\"a\nb\"\nb;-2,0;;;;\n",
        ),
        (
            "a.csv",
            "name,price,count,in_stock,size,tags\n007,\"1,234.5\",\"1,234\",1,S,\"a\nb\"\nb,-2,,,,\n",
        ),
        (
            "a.jsonl",
            "{\"name\":\"007\",\"price\":\"1234.5\",\"count\":1200,\"in_stock\":true,\"size\":\"S\",\"tags\":[\"a\",\"b\"]}\n{\"name\":\"b\",\"price\":-2,\"tags\":null}",
        ),
    ] {
        let mut expected = expected.clone();
        expected[0]["count"] = if data.contains("\"1,234\"") { 1234 } else { 1200 }.into();
        assert_eq!(inputs(batch(&sandbox, name, data, &[])), expected, "{data}");
    }
    for (data, says) in [
        ("name;price\na;1.234\n", "line 2: `price` is `1.234`, which could mean 1.234 or 1234"),
        ("name,price\na,\"1,234\"\n", "could mean 1234 or 1.234"),
        ("name,price\na,cheap\n", "`cheap`, which is not a number"),
        ("name,price\na,NaN\n", "which is not a number"),
        ("name,price,count\na,1,2.5\n", "not a whole number"),
        ("name,price\na,\n", "`price` is empty"),
        ("name,price,size\na,1,XL\n", "line 2: it does not suit the input schema: `size`"),
        ("id,name,price\n1,a,2\nTotal,,2\n", "line 3: it seems to be a total"),
        ("name,cost\na,1\n", "no column `price`"),
    ] {
        batch(&sandbox, "a.csv", data, &[]).exits(2).says(says);
    }
}

#[test]
fn a_template_takes_cells_as_text_and_a_folder_gives_a_row_for_each_file() {
    let sandbox = echoing("")
        .file("in/b/2.md", "two\r\n")
        .file("in/a.txt", "one")
        .file("in/.DS_Store", b"\0");
    let template = r#"{{ first name }} said {{said}} as {"a": {"b": 1}}"#;
    let run = batch(&sandbox, "a.csv", "First_Name,Said\n{{said}},hi\n", &["--template", template]);
    assert_eq!(inputs(run), json!([r#"{{said}} said hi as {"a": {"b": 1}}"#]));
    sandbox
        .llm_do(&["batch", "main.agent", "a.csv", "--template", "{said}"])
        .exits(2)
        .says("{{name}}");

    sandbox.write("in/c.png", b"\x89PNG\0");
    for _ in 0..2 {
        sandbox
            .llm_do(&[
                "batch",
                "main.agent",
                "in",
                "--template",
                "{{path}}: {{input}}",
                "-o",
                "in/out.jsonl",
            ])
            .exits(0);
    }
    let rows = sandbox.json_lines("in/out.jsonl");
    assert_eq!(
        rows.iter().map(|row| &row["input"]).collect::<Vec<_>>(),
        ["a.txt: one", "b/2.md: two", "c.png: "]
    );
    assert!(sandbox.journal(rows[2]["run_id"].as_str().unwrap()).contains("image/png"));
}

#[test]
fn a_table_keeps_the_datas_columns_spreads_the_answer_and_has_no_formula() {
    let schema = "output_schema: {type: object, properties: {status: {type: string}, score: {type: number}, \
        who: {type: object, properties: {name: {type: string}}}}}";
    let answer = json!({ "status": "=cmd|' /C calc'!A0", "score": -1.5, "who": { "name": " @x" }, "more": ["a"] });
    let replies = json!([{ "input": "bad", "error": "-Down" }, { "input": "first", "text": "{}" }, { "text": answer.to_string() }]);
    let sandbox = Sandbox::scripted(schema, replies);
    batch(
        &sandbox,
        "a.csv",
        "+id;status;input\n007;open;first\n-3;1e5;\"=1+1\nx\"\n+49 30;;bad\n",
        &["-o", "out.csv", "-j", "1"],
    )
    .exits(1);
    let read = "import csv, json; print(json.dumps([row[:9] for row in csv.reader(open('out.csv', newline=''))]))";
    let table =
        Running::start(&mut sandbox.program("python3", &["-c", read])).finish().exits(0).stdout;
    let expected = json!([
        [
            "'+id",
            "status",
            "input",
            "output.status",
            "score",
            "who.name",
            "more",
            "run.status",
            "error"
        ],
        ["007", "open", "first", "", "", "", "", "completed", ""],
        [
            "-3",
            "1e5",
            "'=1+1\nx",
            "'=cmd|' /C calc'!A0",
            "-1.5",
            "' @x",
            "[\"a\"]",
            "completed",
            ""
        ],
        ["+49 30", "", "bad", "", "", "", "", "error", "'-Down"],
    ]);
    assert_eq!(serde_json::from_str::<Value>(&table).unwrap(), expected);
}

#[test]
fn every_row_of_one_column_runs_whole() {
    let data = "text\nCall, text, or write to me\ntext\n";
    let run = batch(&echoing(""), "a.csv", data, &["--template", "{{text}}"]);
    assert_eq!(inputs(run), json!(["Call, text, or write to me", "text"]));
}

#[test]
fn bad_rows_are_listed_and_the_others_keep_their_numbers() {
    let sandbox = echoing("");
    let data = "id,input\n1,a\n2,\"open\n3,b,c\n4,\"d\"\n5,\n";
    let flags = ["-o", "out.jsonl", "--skip-bad-rows"];
    batch(&sandbox, "a.csv", data, &flags[..2]).exits(2).says("pass --skip-bad-rows");
    let run =
        batch(&sandbox, "a.csv", data, &flags).exits(0).says("2 of 2 rows completed · 3 skipped");
    run.says("skipped line 3: a quote")
        .says("skipped line 4: it has more")
        .says("skipped line 6: its input is empty");
    let rows =
        sandbox.json_lines("out.jsonl").into_iter().map(|row| json!([row["row"], row["output"]]));
    assert_eq!(rows.collect::<Value>(), json!([[1, "a"], [4, "d"]]));
    batch(&sandbox, "a.csv", "id,input\n1\n", &flags).exits(2).says("it has no good rows");
}

#[test]
fn a_column_has_one_spelling_of_numbers() {
    let sandbox = echoing(TYPED);
    let prices = |name, data| {
        let rows = inputs(batch(&sandbox, name, data, &[]));
        rows.as_array().unwrap().iter().map(|row| row["price"].clone()).collect::<Value>()
    };
    assert_eq!(
        prices("a.tsv", "name\tprice\na\t1.500\nb\t1.234,50\nc\t12,75\n"),
        json!([1500, 1234.5, 12.75])
    );
    assert_eq!(prices("a.csv", "name,price\na,1.500\nb,\"12,75\"\n"), json!([1500, 12.75]));
    assert_eq!(prices("a.csv", "name;price\na;1.500\nb;0.25\n"), json!([1.5, 0.25]));
    batch(&sandbox, "a.tsv", "name\tprice\na\t1.500\n", &[])
        .exits(2)
        .says("could mean 1.5 or 1500");
}

#[test]
fn cells_come_back_as_they_were() {
    let sandbox = echoing("");
    let row = "\"a\r\nb\",\"-1,234.56\",-12%,+44 20 7946 0000";
    let run = batch(&sandbox, "a.csv", format!("input,b,c,d\r\n{row}\r\n"), &["-o", "out.csv"]);
    assert!(!run.exits(0).stderr.contains("got a '"));
    assert!(sandbox.read("out.csv").unwrap().contains(&format!("{row},\"a\nb\",completed")));
}

#[test]
fn a_column_of_attachments_attaches_unless_it_only_counts_them() {
    let sandbox = echoing("").file("one.txt", "First file").file("two.txt", "Second file");
    let data = "input,Attachments\na,\"one.txt\ntwo.txt\"\nb,2\n";
    for flags in [&[][..], &["--template", "Read {{input}}"]] {
        let run = batch(&sandbox, "a.csv", data, flags).exits(0);
        let has_files = |line: &str| {
            let row: Value = serde_json::from_str(line).unwrap();
            let journal = sandbox.journal(row["run_id"].as_str().unwrap());
            journal.contains("First file") && journal.contains("Second file")
        };
        assert_eq!(run.stdout.lines().map(has_files).collect::<Vec<_>>(), [true, false]);
    }
}
