//! Named like the end-to-end tests in `tests/`, so that whatever selects those builds the binary too.

#[test]
fn the_binary_tells_its_version() {
    let output =
        std::process::Command::new(env!("CARGO_BIN_EXE_llm-do")).arg("--version").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        concat!("llm-do ", env!("CARGO_PKG_VERSION"), "\n")
    );
}
