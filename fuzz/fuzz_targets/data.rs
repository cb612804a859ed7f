//! A batch's data, as a table, as JSON lines and as a JSON array.

#![no_main]

use llm_do_batch::data::{FolderFiles, Wanted, read};
use llm_do_fuzz::file;
use llm_do_tools::FileAttachments;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let files = FolderFiles { source: FileAttachments::new("."), left_out: None };
    for name in ["rows.csv", "rows.tsv", "rows.jsonl", "rows.json", "rows"] {
        let mut rows = 0;
        let count = |row: llm_do_batch::data::Row| {
            rows += 1;
            let _ = row.text("input");
            Ok(())
        };
        if let Ok(outline) = read(&file(name, data), &Wanted::default(), &files, count) {
            assert_eq!(outline.rows, rows);
        }
    }
});
