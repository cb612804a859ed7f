//! The layer check can fail.

use llm_do_tests::{layers::check, sandbox::Sandbox};

/// A workspace of these crates. One whose name starts with `outside/` is no member of it.
fn faults(crates: &[(&str, &str)]) -> Vec<String> {
    let workspace = "[workspace]\nresolver = '3'\nmembers = ['llm-do-*']\nexclude = ['outside']\n";
    let sandbox = Sandbox::default().file("Cargo.toml", workspace);
    for (folder, rest) in crates {
        let name = folder.trim_start_matches("outside/");
        sandbox.write(
            &format!("{folder}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}"),
        );
        sandbox.write(&format!("{folder}/src/lib.rs"), "");
    }
    check(&sandbox.path(""))
}

#[test]
fn the_runtime_may_not_reach_a_ui_crate_through_a_third() {
    let found = faults(&[
        ("llm-do-runtime", "[dependencies]\nhelper.path = '../outside/helper'"),
        ("outside/helper", "[dependencies]\nllm-do-ui-display.path = '../../llm-do-ui-display'"),
        ("llm-do-ui-display", "[dependencies]\nconsole.path = '../outside/console'"),
        ("outside/console", ""),
    ]);
    let expected = [
        "llm-do-runtime may not use llm-do-ui-display: llm-do-runtime -> helper -> llm-do-ui-display",
        "llm-do-runtime may not use console: llm-do-runtime -> helper -> llm-do-ui-display -> console",
    ];
    assert_eq!(found, expected);
}

#[test]
fn optional_edges_and_new_crates_count_and_dev_dependencies_do_not() {
    let found = faults(&[
        ("llm-do-new", ""),
        (
            "llm-do-runtime-events",
            "[dev-dependencies]\nllm-do-ui-display.path = '../llm-do-ui-display'",
        ),
        (
            "llm-do-ui-display",
            "[dependencies]\nllm-do-runtime-events = { path = '../llm-do-runtime-events', optional = true }",
        ),
    ]);
    assert_eq!(found.len(), 2, "{found:?}");
    assert!(
        found[0].contains("llm-do-new is not in the table")
            && found[1].contains("llm-do-ui-display -> llm-do-runtime-events")
    );
}
