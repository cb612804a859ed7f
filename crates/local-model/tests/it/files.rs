//! Models on disk, sound and broken.

use std::{fs, path::Path};

use candle_core::{DType, quantized::GgmlDType};
use llm_do_runtime::{Model, Outcome};

use crate::{
    run::{Run, agent, model, run},
    tiny::Tiny,
};

async fn ask(base_dir: &Path, name: &str) -> Run {
    run(agent(&model(base_dir, name)), "Is it far to Kraków?").await
}

fn both_formats(tiny: &Tiny) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    tiny.save_safetensors(&folder.path().join("folder"), DType::BF16, 1);
    tiny.save_gguf(&folder.path().join("tiny.gguf"), GgmlDType::BF16);
    folder
}

#[tokio::test]
async fn every_format_of_a_model_gives_the_same_answer() {
    let mut answers = Vec::new();
    for tiny in ["llama", "qwen3", "granite"].map(Tiny::new) {
        let folder = both_formats(&tiny);
        let root = folder.path();
        tiny.save_safetensors(&root.join("shards"), DType::F32, 3);
        tiny.save_safetensors(&root.join("half"), DType::F16, 1);
        tiny.save_gguf(&root.join("half/tiny-F16.gguf"), GgmlDType::F16);
        let answer = ask(root, "folder").await.text();
        for name in ["shards", "half", "tiny.gguf", "half:f16", "."] {
            assert_eq!(ask(root, name).await.text(), answer, "{name}");
        }
        answers.push(answer);
    }
    assert!(answers[0] != answers[1] && answers[0] != answers[2]);
}

#[tokio::test]
async fn a_quantized_model_answers() {
    let folder = tempfile::tempdir().unwrap();
    let tiny = Tiny::reciting(&[&[">", "Not ", "very.", "<|im_end|>"]]);
    for dtype in [GgmlDType::Q4_0, GgmlDType::Q5_0, GgmlDType::Q8_0] {
        let name = format!("{dtype:?}.gguf");
        tiny.save_gguf(&folder.path().join(&name), dtype);
        let run = ask(folder.path(), &name).await;
        assert_eq!(run.outcome, Outcome::Completed("Not very.".into()));
        assert_eq!(run.last_reply().0.model, format!("local:{name}"));
    }
}

#[tokio::test]
async fn what_is_not_supported_is_named() {
    let cases = [
        (Tiny::new("gemma3"), "the architecture `gemma3` is not supported"),
        (Tiny { template: None, ..Tiny::new("llama") }, "it has no chat template"),
        (Tiny { template: Some("{% if %}"), ..Tiny::new("llama") }, "template cannot be used"),
        (Tiny { template: Some("{{ raise_exception('No!') }}"), ..Tiny::new("llama") }, "No!"),
    ];
    for (tiny, words) in cases {
        let folder = both_formats(&tiny);
        ask(folder.path(), "folder").await.assert_fails_with(words);
        ask(folder.path(), "tiny.gguf").await.assert_fails_with(words);
    }
}

#[tokio::test]
async fn a_truncated_file_is_an_error_with_a_fix() {
    let folder = both_formats(&Tiny::new("llama"));
    let files = ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"];
    let files = files.map(|file| ("folder", format!("folder/{file}")));
    for (name, file) in files.into_iter().chain([("tiny.gguf", "tiny.gguf".into())]) {
        let path = folder.path().join(file);
        let whole = fs::read(&path).unwrap();
        for length in [0, 5, 100, whole.len() / 2, whole.len() - 40] {
            fs::write(&path, &whole[..length]).unwrap();
            ask(folder.path(), name).await.assert_fails_with("delete it and fetch it again");
        }
        fs::write(&path, whole).unwrap();
    }
}

#[tokio::test]
async fn an_impossible_count_type_or_offset_in_a_gguf_header_is_named() {
    let folder = both_formats(&Tiny::new("llama"));
    let path = folder.path().join("tiny.gguf");
    let sound = fs::read(&path).unwrap();
    let type_of_embeddings = {
        let name = b"token_embd.weight";
        sound.windows(name.len()).position(|bytes| bytes == name).unwrap() + name.len() + 4 + 16
    };
    for (at, words) in [
        (0, "does not begin as a GGUF file does"),
        (4, "GGUF version 255"),
        (15, "too many values"),
        (23, "too many values"),
        (31, "ends inside its header"),
        (type_of_embeddings - 20, "too many dimensions"),
        (type_of_embeddings - 1, "the file ends before it does"),
        (type_of_embeddings, "its quantization is not supported"),
        (type_of_embeddings + 11, "the file ends before it does"),
    ] {
        let mut broken = sound.clone();
        broken[at] = 0xff;
        fs::write(&path, broken).unwrap();
        ask(folder.path(), "tiny.gguf").await.assert_fails_with(words);
    }
}

#[tokio::test]
async fn a_configuration_that_does_not_fit_is_an_error() {
    let folder = both_formats(&Tiny::new("llama"));
    let path = folder.path().join("folder/config.json");
    let sound: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let cases = [
        ("num_key_value_heads", serde_json::json!(0), "the sizes are impossible"),
        ("head_dim", (1_u64 << 62).into(), "the sizes are impossible"),
        ("num_hidden_layers", 3.into(), "`model.layers.2.input_layernorm.weight`: it is missing"),
        ("num_local_experts", 8.into(), "a mixture of experts"),
        ("logits_scaling", 0.into(), "a multiplier is not above 0"),
        ("model_type", "granitemoehybrid".into(), "without rotary positions"),
        ("hidden_size", 32.into(), "its shape is"),
        ("rope_scaling", serde_json::json!({"rope_type": "yarn"}), "`yarn` rope scaling"),
    ];
    for (key, value, words) in cases {
        let mut config = sound.clone();
        config[key] = value;
        fs::write(&path, config.to_string()).unwrap();
        ask(folder.path(), "folder").await.assert_fails_with(words);
    }
}

#[tokio::test]
async fn a_name_that_is_neither_a_path_nor_a_repository_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["", "smol", "./models/smol", "../smol", "models/smol.gguf"] {
        assert_eq!(model(folder.path(), name).id(), format!("local:{name}"));
        ask(folder.path(), name).await.assert_fails_with("there is nothing at");
    }
    ask(folder.path(), ".").await.assert_fails_with("no model.safetensors or GGUF file");
}
