//! A batch's data, in every format that its name or its first bytes choose.

#![no_main]

use llm_do_batch::data::{Data, FolderFiles, Options, Row, Wanted};
use llm_do_fuzz::file;
use llm_do_tools::FileAttachments;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let wanted = Wanted { required: vec!["input".into()], has_numbers: true, ..Wanted::default() };
    let options = Options { skips_bad_rows: true, ..Options::default() };
    for name in ["rows.csv", "rows.tsv", "rows.jsonl", "rows.json", "rows"] {
        let files = FolderFiles { source: FileAttachments::new("."), left_out: None };
        let mut rows = 0;
        let count = |row: &Row| {
            rows += 1;
            let _ = row.text("input");
            Ok(())
        };
        let opened = Data::open(&file(name, data), wanted.clone(), files, &options);
        if let Ok(outline) = opened.and_then(|mut data| data.read(count)) {
            assert_eq!(outline.rows, rows + outline.skipped.len());
        }
    }
});
