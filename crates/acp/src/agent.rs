//! The methods that an editor calls.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_host::{Runs, project::runtime::new_run_id};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use crate::{
    AcpAgent, listing,
    rpc::{Fault, Incoming, Peer, lock},
    session::{Opening, Session},
};

/// How long cancelled turns get to end at shutdown.
const WIND_DOWN: Duration = Duration::from_secs(3);

pub(crate) struct Agent {
    pub(crate) setup: AcpAgent,
    pub(crate) peer: Peer,
    /// What the client said of itself in `initialize`.
    client: Mutex<Value>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    tasks: TaskTracker,
}

pub(crate) fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Fault> {
    serde_json::from_value(params).map_err(Fault::invalid_params)
}

impl Agent {
    pub(crate) fn new(setup: AcpAgent, peer: Peer) -> Self {
        Self {
            setup,
            peer,
            client: Mutex::default(),
            sessions: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn runs(&self) -> Runs {
        Runs::new(self.setup.store.clone())
    }

    fn session(&self, params: &Value) -> Result<Arc<Session>, Fault> {
        let id = params["sessionId"]
            .as_str()
            .ok_or_else(|| Fault::invalid_params("it has no `sessionId`"))?;
        lock(&self.sessions).get(id).cloned().ok_or_else(|| Fault::no_session(id))
    }

    /// Handles a message. Work that must keep its order is done here. The rest runs in a task, so
    /// that a cancel can be read meanwhile.
    pub(crate) fn take(self: &Arc<Self>, Incoming { id, method, params }: Incoming) {
        let Some(id) = id else {
            if method == "session/cancel" {
                self.session(&params).iter().for_each(|session| session.cancel());
            }
            return;
        };
        if method == "initialize" {
            *lock(&self.client) = params.clone();
        }
        let turn = (method == "session/prompt").then(|| {
            self.session(&params).and_then(|session| Ok((session.begin_turn()?, session)))
        });
        let agent = self.clone();
        self.tasks.spawn(async move {
            let result = match turn {
                Some(Ok((cancel, session))) => session.prompt(params, cancel).await,
                Some(Err(fault)) => Err(fault),
                None => agent.answer(&method, params).await,
            };
            agent.peer.reply(id, result).await;
        });
    }

    async fn answer(self: &Arc<Self>, method: &str, params: Value) -> Result<Value, Fault> {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentInfo": { "name": "llm-do", "version": env!("CARGO_PKG_VERSION") },
                "authMethods": [],
                "agentCapabilities": {
                    "loadSession": true,
                    "promptCapabilities": { "image": true, "embeddedContext": true },
                    "mcpCapabilities": { "http": true, "sse": true },
                    "sessionCapabilities": { "list": {}, "resume": {}, "close": {} },
                },
            })),
            "session/new" => {
                let id = new_run_id().to_string();
                self.open(&id, parse(params)?).await?;
                Ok(json!({ "sessionId": id }))
            }
            "session/load" | "session/resume" => {
                let id = params["sessionId"].as_str().unwrap_or_default().to_owned();
                // A session that has had no prompt yet is not in the store.
                let is_open = self.session(&params).is_ok();
                if !is_open && !listing::is_a_session(&self.runs(), &id).await {
                    return Err(Fault::no_session(&id));
                }
                let session = self.open(&id, parse(params)?).await?;
                if method == "session/load" {
                    session.replay().await?;
                }
                Ok(json!({}))
            }
            "session/list" => listing::list(&self.runs(), &params).await,
            "session/close" => {
                let session = self.session(&params)?;
                lock(&self.sessions).retain(|_, other| !Arc::ptr_eq(other, &session));
                session.close().await;
                Ok(json!({}))
            }
            _ => Err(Fault::no_method(method)),
        }
    }

    async fn open(self: &Arc<Self>, id: &str, opening: Opening) -> Result<Arc<Session>, Fault> {
        let (agent, client, own) = (self.clone(), lock(&self.client).clone(), id.to_owned());
        // On a thread, since loading may wait for Python's imports.
        let session =
            tokio::task::spawn_blocking(move || Session::open(&agent, own, opening, client));
        let session = Arc::new(session.await.map_err(Fault::internal)??);
        let before = lock(&self.sessions).insert(id.into(), session.clone());
        if let Some(before) = before {
            before.close().await;
        }
        Ok(session)
    }

    pub(crate) async fn shut_down(&self) {
        for session in std::mem::take(&mut *lock(&self.sessions)).into_values() {
            self.tasks.spawn(async move { session.close().await });
        }
        self.tasks.close();
        let _ = tokio::time::timeout(WIND_DOWN, self.tasks.wait()).await;
    }
}
