//! Both programs do what they say.

use std::process::Command;

#[test]
fn they_run_to_their_answers() {
    let state = concat!(env!("CARGO_TARGET_TMPDIR"), "/embed-state");
    let output = |program| {
        let output = Command::new(program)
            .env("LLM_DO_HOME", state)
            .env_remove("LLM_DO_MODEL")
            .output()
            .unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    let end = "count_words returned 7\nanswer: 7\n";
    assert_eq!(output(env!("CARGO_BIN_EXE_embed")), end);
    let approving = r#"approving count_words {"text":"How long is a piece of string?"}"#;
    assert_eq!(
        output(env!("CARGO_BIN_EXE_hosted")),
        format!("first run: Paused\n{approving}\n{end}")
    );
    std::fs::remove_dir_all(state).unwrap();
}
