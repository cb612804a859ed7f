//! Input far past a limit is refused before it fills the memory.

use llm_do_tests::{
    chat,
    process::Running,
    sandbox::{Sandbox, binary},
    server::Response,
};

#[test]
fn gigabytes_are_refused_within_256_mib() {
    let endless = Response::stream().bytes("data: ").repeat(vec![b'x'; 1 << 20], 4096);
    let server = chat::replying([endless]);
    let sandbox = Sandbox::served("", &server);
    for name in ["huge.agent", "huge.json", "huge.yaml", "huge.txt"] {
        std::fs::File::create(sandbox.path(name)).unwrap().set_len(4 << 30).unwrap();
    }
    for (words, code, limit) in [
        ("huge.agent Go", 2, "4 MiB"),
        ("huge.json Go", 2, "4 MiB"),
        ("main.agent Go -m script:huge.yaml", 2, "4 MiB"),
        ("main.agent Go -a huge.txt", 2, "32 MiB"),
        ("main.agent Go </dev/zero", 2, "32 MiB"),
        ("main.agent Go", 1, "16 MiB"),
    ] {
        let line = format!("ulimit -d 262144; exec {:?} run {words}", binary());
        Running::start(&mut sandbox.program("sh", &["-c", &line])).finish().exits(code).says(limit);
    }
}
