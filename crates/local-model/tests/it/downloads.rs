//! Fetching from a hub, and the cache.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use candle_core::{DType, quantized::GgmlDType};
use llm_do_local_model::{Hub, LocalModel};
use llm_do_runtime::{Model, events::AgentEvent};
use tempfile::TempDir;

use crate::{
    mock_hub::{COMMIT, Fault, MockHub, sha256},
    run::{Run, agent, cancel_when, run},
    tiny::Tiny,
};

const REPO: Option<&str> = Some("acme/tiny");
const DEFAULT: &str = "Qwen/Qwen3-0.6B";
const FALLBACK: &str = "ibm-granite/granite-4.0-350m";
const HELLO: &[&[&str]] = &[&[">", "Hello", "<|im_end|>"]];

struct World {
    folder: TempDir,
    server: MockHub,
    hub: Hub,
    weights: Vec<u8>,
}

impl World {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let served = folder.path().join("served");
        Tiny::reciting(HELLO).save_safetensors(&served, DType::BF16, 1);
        let server = MockHub::serving(&served);
        let hub = Hub::new(&server.url, folder.path().join("cache"));
        Self { weights: fs::read(served.join("model.safetensors")).unwrap(), folder, server, hub }
    }

    fn model(&self, name: Option<&str>) -> Arc<LocalModel> {
        Arc::new(LocalModel::new(name, self.folder.path()).with_hub(self.hub.clone()))
    }

    async fn ask(&self, name: Option<&str>) -> Run {
        run(agent(&self.model(name)), "Hi").await
    }

    fn cached(&self, path: &str) -> PathBuf {
        self.folder.path().join("cache/models--acme--tiny").join(path)
    }

    fn blob(&self) -> PathBuf {
        self.cached(&format!("blobs/{}", sha256(&self.weights)))
    }

    fn leave_partial(&self, bytes: &[u8]) {
        fs::create_dir_all(self.cached("blobs")).unwrap();
        fs::write(self.blob().with_extension("incomplete"), bytes).unwrap();
    }

    fn assert_no_model_is_cached(&self) {
        let link = self.cached(&format!("snapshots/{COMMIT}/model.safetensors"));
        assert!(!self.blob().exists() && !link.exists() && !self.cached("refs/main").exists());
    }
}

#[tokio::test]
async fn a_model_is_fetched_into_the_standard_layout_and_then_needs_no_request() {
    let world = World::new();
    let total: usize = world.server.state().files.values().map(Vec::len).sum();
    world.server.state().files.insert("pytorch_model.bin".into(), vec![0; 100]);
    let run = world.ask(REPO).await;
    assert_eq!(run.text(), "Hello");

    let reports = run.events.iter().filter_map(|event| match event {
        AgentEvent::ModelLoading { model, done_bytes, total_bytes } => {
            assert_eq!((&**model, *total_bytes as usize), ("local:acme/tiny", total));
            Some(*done_bytes as usize)
        }
        _ => None,
    });
    let reports: Vec<_> = reports.collect();
    assert!(reports.is_sorted() && reports[0] == 0 && reports.ends_with(&[total]), "{reports:?}");
    assert_eq!(fs::read_to_string(world.cached("refs/main")).unwrap(), COMMIT);
    let link = world.cached(&format!("snapshots/{COMMIT}/model.safetensors"));
    assert!(fs::read(link).unwrap() == world.weights && world.blob().exists());

    world.server.state().requests.clear();
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert!(world.server.state().requests.is_empty());

    fs::remove_file(world.blob()).unwrap();
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert_eq!(world.server.ranges(), [0]);
}

#[tokio::test]
async fn one_gguf_file_is_picked_from_several() {
    let world = World::new();
    world.server.state().files.clear();
    for (name, dtype) in [("a/t-Q4_0.gguf", GgmlDType::Q4_0), ("t-F16.gguf", GgmlDType::F16)] {
        let path = world.folder.path().join("draft.gguf");
        Tiny::reciting(HELLO).save_gguf(&path, dtype);
        world.server.state().files.insert(name.into(), fs::read(path).unwrap());
    }
    world.ask(REPO).await.assert_fails_with("one of a/t-Q4_0.gguf, t-F16.gguf");
    for _ in 0..2 {
        assert_eq!(world.ask(Some("acme/tiny:Q4_0")).await.text(), "Hello");
    }
    assert_eq!(world.server.ranges(), [0]);
}

#[tokio::test]
async fn a_broken_connection_resumes_where_it_broke() {
    let world = World::new();
    let faults = [Fault::CloseAfter(1000), Fault::Status(503), Fault::CloseAfter(500)];
    world.server.state().faults.extend(faults);
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert_eq!(world.server.ranges(), [0, 1000, 1000, 1500]);
}

#[tokio::test]
async fn a_silent_server_is_left_and_asked_again() {
    let mut world = World::new();
    world.hub = world.hub.with_idle_timeout(Duration::from_secs(2));
    world.server.state().faults.push_back(Fault::StallAfter(1000));
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert_eq!(world.server.ranges(), [0, 1000]);
}

#[tokio::test]
async fn a_failed_download_leaves_no_model_and_the_next_run_resumes() {
    let world = World::new();
    world.server.state().faults.push_back(Fault::CloseAfter(1000));
    world.server.state().faults.extend([Fault::Status(500); 3]);
    world.ask(REPO).await.assert_fails_with("run again to resume");
    world.assert_no_model_is_cached();
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert_eq!(world.server.ranges().last(), Some(&1000));
}

#[tokio::test]
async fn a_cancelled_download_lets_go_of_its_lock() {
    let mut world = World::new();
    world.hub = world.hub.with_idle_timeout(Duration::from_secs(3600));
    world.server.state().faults.push_back(Fault::StallAfter(1000));
    let model = world.model(REPO);
    let stalled = tokio::spawn(run(agent(&model), "Hi"));
    while world.server.ranges().is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    // This one waits for the first one's lock.
    cancel_when(agent(&world.model(REPO)), |e| matches!(e, AgentEvent::ModelLoading { .. })).await;
    stalled.abort();
    world.assert_no_model_is_cached();
    assert_eq!(run(agent(&model), "Hi").await.text(), "Hello");
}

#[tokio::test]
async fn a_partial_file_that_cannot_be_continued_is_replaced() {
    let world = World::new();
    world.leave_partial(&world.weights[..700]);
    world.server.state().faults.push_back(Fault::IgnoreRange);
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert_eq!(world.server.ranges(), [700]);

    let world = World::new();
    world.leave_partial(b"rubbish");
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    assert_eq!(world.server.ranges(), [7, 0]);
}

#[tokio::test]
async fn a_file_with_the_wrong_hash_is_discarded() {
    let world = World::new();
    world.server.state().faults.push_back(Fault::Corrupt);
    world.ask(REPO).await.assert_fails_with("model.safetensors did not match its checksum");
    world.assert_no_model_is_cached();
    assert!(!world.blob().with_extension("incomplete").exists());
}

#[tokio::test]
async fn two_downloads_at_once_fetch_each_file_once() {
    let world = World::new();
    let (first, second) = tokio::join!(world.ask(REPO), world.ask(REPO));
    assert_eq!([first.text(), second.text()], ["Hello", "Hello"]);
    assert_eq!(world.server.ranges(), [0]);
}

#[tokio::test]
async fn the_token_goes_to_the_hub_alone() {
    let mut world = World::new();
    world.hub = world.hub.with_token("made-up");
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    for request in &world.server.state().requests {
        let expected = (!request.at_storage).then_some("Bearer made-up");
        assert_eq!(request.authorization.as_deref(), expected, "{request:?}");
    }
}

#[tokio::test]
async fn an_expired_login_does_not_keep_a_public_model_away() {
    let mut world = World::new();
    world.hub = world.hub.with_token("expired");
    assert_eq!(world.ask(REPO).await.text(), "Hello");
    let with_token = |request: &&crate::mock_hub::Request| request.authorization.is_some();
    assert_eq!(world.server.state().requests.iter().filter(with_token).count(), 1);
    world.server.state().statuses.insert("acme/private", 401);
    world.ask(Some("acme/private")).await.assert_fails_with("hf auth login");
}

#[tokio::test]
async fn names_from_the_server_cannot_leave_the_cache() {
    let world = World::new();
    world.server.state().commit = Some("../../../outside");
    world.ask(REPO).await.assert_fails_with("it names no commit");
    world.server.state().commit = None;
    world.server.state().hash = Some("../../../outside");
    world.ask(REPO).await.assert_fails_with("no valid checksum");
    world.server.state().files = [("../../../../outside.gguf".into(), vec![0])].into();
    world.ask(REPO).await.assert_fails_with("no model.safetensors or GGUF file");
    assert_eq!(fs::read_dir(world.folder.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn the_default_is_used_where_the_hub_serves_it() {
    let world = World::new();
    let model = world.model(None);
    assert_eq!(model.id(), "local");
    assert!(!run(agent(&model), "Hi").await.warns_of(""));
    assert_eq!(model.id(), format!("local:{DEFAULT}"));
}

#[tokio::test]
async fn a_refused_default_falls_back_with_a_notice_and_then_also_offline() {
    for status in [401, 403, 404] {
        let mut world = World::new();
        world.server.state().statuses.insert(DEFAULT, status);
        let run = world.ask(None).await;
        assert!(run.warns_of(&format!("refused {DEFAULT} (HTTP {status})")));
        assert_eq!(run.last_reply().0.model, format!("local:{FALLBACK}"));

        world.server.state().statuses.insert(DEFAULT, 502);
        assert_eq!(world.ask(None).await.text(), "Hello");

        world.hub = world.hub.offline();
        world.server.state().requests.clear();
        let run = world.ask(None).await;
        assert!(run.text() == "Hello" && run.warns_of("earlier"));
        assert!(world.server.state().requests.is_empty());
    }
}

#[tokio::test]
async fn nothing_else_falls_back() {
    let mut world = World::new();
    assert_eq!(world.ask(Some(FALLBACK)).await.text(), "Hello");
    world.server.state().statuses.insert(DEFAULT, 403);
    world.ask(Some(DEFAULT)).await.assert_fails_with("the hub refused it (HTTP 403)");
    world.server.state().statuses.insert(DEFAULT, 500);
    world.ask(None).await.assert_fails_with(&format!("{} answered 500", world.server.url));
    world.hub = world.hub.offline();
    world.ask(None).await.assert_fails_with("HF_HUB_OFFLINE");
}
