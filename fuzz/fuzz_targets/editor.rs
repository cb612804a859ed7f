//! What an editor sends. Whatever the agent writes back must be JSON, a message a line.

#![no_main]

use llm_do_acp::AcpAgent;
use llm_do_fuzz::{TOKIO, file, scripted};
use llm_do_project::journal::Store;
use tokio::io::AsyncReadExt;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let store = Store::new(file("anchor", "").with_file_name("runs"));
    let agent = AcpAgent::new(|| scripted(serde_json::json!([{ "text": "Hi" }])), store);
    let ((output, mut written), mut text) = (tokio::io::duplex(1 << 16), String::new());
    let (served, read) = TOKIO.block_on(async {
        tokio::join!(
            agent.serve(data, output, std::future::pending::<()>()),
            written.read_to_string(&mut text)
        )
    });
    served.and(read).unwrap();
    text.lines().for_each(|line| drop(serde_json::from_str::<serde_json::Value>(line).unwrap()));
});
