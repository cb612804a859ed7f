//! Frontmatter, `project.json`, a workflow's `meta` and scripted models, and the reports of their faults.

#![no_main]

use llm_do_fuzz::file;
use llm_do_project::Project;

libfuzzer_sys::fuzz_target!(
    // SAFETY: no other thread runs yet. With no interpreter, a made-up project can import nothing.
    init: unsafe { std::env::set_var("LLM_DO_PYTHON", "/nonexistent") },
    |data: &[u8]| {
        let _ = Project::builder(file("main.agent", data)).check().to_string();
        let _ = Project::builder(file("other.json", data)).check().to_string();
        let _ = Project::builder(file("flow.js", data)).load().is_ok();
        file("script.yaml", data);
        let _ = Project::builder(file("scripted.agent", "---\nmodel: script:script.yaml\n---\n")).check().to_string();
    }
);
