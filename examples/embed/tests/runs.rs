#[test]
fn the_closure_is_called_and_its_result_becomes_the_answer() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_embed")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "count_words returned 7\nanswer: 7\n");
}
