//! The journal's reader, and all that reads after it. The sums are mended, or hardly any input would get past them.

#![no_main]

use std::io::sink;

use llm_do_fuzz::file;
use llm_do_project::{Checkpoint, journal::Reader};
use llm_do_ui_display::{AnswerOutput, DisplayBackend, Look, PlainDisplay, Timeline, Verbosity};

fn mended(data: &[u8]) -> Vec<u8> {
    let (mut sum, mut journal) = (crc32fast::Hasher::new(), Vec::new());
    for line in data.split(|&byte| byte == b'\n') {
        let body = &line[..line.len().saturating_sub(r#","sum":"00000000"}"#.len())];
        sum.update(body);
        journal.extend(
            [body, format!(",\"sum\":\"{:08x}\"}}\n", sum.clone().finalize()).as_bytes()].concat(),
        );
    }
    journal
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for content in [data.into(), mended(data)] {
        let Ok(journal) = Reader::open(&file("run.jsonl", content)) else { continue };
        let (mut checkpoint, mut timeline) = (Checkpoint::default(), Timeline::default());
        let mut plain =
            PlainDisplay::new(sink(), AnswerOutput::new(sink(), true), Verbosity::Streaming);
        // Past a record that does not parse, too.
        for event in journal.take(10_000).flatten() {
            checkpoint.apply(&event);
            for event in llm_do_ui_adapter::adapt(&event) {
                timeline.push(&event);
                plain.show(&event).unwrap();
            }
        }
        timeline.to_text(80, 100, Look::PLAIN);
        timeline.write_html("", sink()).unwrap();
    }
});
