//! A real Temporal server and a real SeaweedFS on loopback, and workers for them.

use std::{
    net::TcpListener,
    path::PathBuf,
    process::Stdio,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    process::{Finished, Running, Signal, eventually},
    sandbox::{Sandbox, binary},
};

pub const STORE_KEY: &str = "key-of-the-test-store";
pub const STORE_SECRET: &str = "secret-of-the-test-store";

fn program(name: &str) -> PathBuf {
    let path = binary().with_file_name("../tools/fleet/bin").join(name);
    assert!(path.is_file(), "{name} is not installed; scripts/test installs it");
    path
}

/// Below the range that the system hands out, so that it is still free after a restart.
fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let ports = (0..9000)
        .map(|_| 20_000 + ((std::process::id() * 50 + TAKEN.fetch_add(1, Relaxed)) % 9000) as u16);
    ports.into_iter().find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub struct Services {
    pub temporal: Option<Running>,
    pub store: Option<Running>,
    ports: [u16; 10],
    /// Last, so that the processes have ended when their files go.
    files: Sandbox,
}

impl Services {
    pub fn store_only() -> Self {
        let files = Sandbox::default()
            .env("AWS_ACCESS_KEY_ID", STORE_KEY)
            .env("AWS_SECRET_ACCESS_KEY", STORE_SECRET);
        // SeaweedFS makes seven volumes at a time, and takes 15 s over that while it is starting.
        let files = files.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let mut services =
            Self { temporal: None, store: None, ports: [(); 10].map(|()| free_port()), files };
        services.start_store();
        services
    }

    pub fn start() -> Self {
        let mut services = Self::store_only();
        services.start_temporal();
        services
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[6])
    }

    pub fn temporal_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[8])
    }

    fn spawn(&self, name: &str, line: &str) -> Running {
        let mut command =
            self.files.program(program(name), &line.split_whitespace().collect::<Vec<_>>());
        Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()))
    }

    pub fn start_store(&mut self) {
        let parts = ["master", "volume", "filer", "s3"].iter().zip(self.ports.chunks(2));
        let ports: String = parts
            .map(|(part, ports)| {
                format!(" -{part}.port={} -{part}.port.grpc={}", ports[0], ports[1])
            })
            .collect();
        let line = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=100 \
            -master.electionTimeout=1s -s3 -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock";
        self.store = Some(self.spawn("weed", &format!("{line}{ports}")));
        // Each try has a prefix of its own, so that it has to write.
        let (mut tries, mut in_a_row) = (0, 0);
        let is_up = || {
            tries += 1;
            let listed = self
                .join(Sandbox::default(), &format!("probe-{}-{tries}", self.store.as_ref()?.id()))
                .llm_do(&["runs", "list"]);
            assert!(
                !listed.stderr.contains("has no fleet"),
                "build with `--features llm-do/fleet`"
            );
            thread::sleep(Duration::from_millis(200));
            in_a_row = if listed.code == Some(0) { in_a_row + 1 } else { 0 };
            (in_a_row == 3).then_some(())
        };
        eventually(is_up).expect("SeaweedFS has not started");
    }

    pub fn start_temporal(&mut self) {
        let line = "server start-dev --headless --ip 127.0.0.1 --db-filename temporal.db --dynamic-config-value frontend.enableServerVersionCheck=false";
        let ports = format!("--port {} --metrics-port {}", self.ports[8], self.ports[9]);
        self.temporal = Some(self.spawn("temporal", &format!("{line} {ports}")));
        let is_up = || {
            thread::sleep(Duration::from_millis(200));
            self.ask_temporal(&["workflow", "count"])
        };
        eventually(is_up).expect("Temporal has not started");
    }

    /// Has Temporal, which is down, find that the attempt at its only task has timed out. It does
    /// so on a port that no worker knows, since a heartbeat that came first would save the attempt.
    pub fn time_out_the_first_attempt(&mut self) {
        let usual_port = std::mem::replace(&mut self.ports[8], free_port());
        self.start_temporal();
        let has_timed_out = || {
            thread::sleep(Duration::from_millis(200));
            let listed = self.ask_temporal(&["workflow", "list"])?;
            let id = listed[0]["execution"]["workflowId"].as_str()?;
            let workflow = self.ask_temporal(&["workflow", "describe", "-w", id])?;
            (workflow["pendingActivities"][0]["attempt"].as_u64()? > 1).then_some(())
        };
        eventually(has_timed_out).expect("the attempt has not timed out");
        self.temporal = None;
        self.ports[8] = usual_port;
    }

    /// How many requests wait in Temporal for a workflow to close.
    pub fn long_polls(&self) -> u64 {
        let url = format!("http://127.0.0.1:{}/metrics", self.ports[9]);
        let metrics =
            Running::start(&mut self.files.program("curl", &["-s", &url])).finish().stdout;
        let gauge = metrics.lines().find(|line| {
            line.starts_with("service_pending_requests{")
                && line.contains("WorkflowExecutionHistory\"")
        });
        gauge.and_then(|line| line.rsplit(' ').next()?.parse().ok()).expect(&metrics)
    }

    /// What Temporal's own command prints, as JSON.
    pub fn ask_temporal(&self, words: &[&str]) -> Option<Value> {
        let mut command = self.files.program(program("temporal"), words);
        serde_json::from_str(
            &Running::start(command.args(["--address", &self.temporal_address(), "-o", "json"]))
                .finish()
                .stdout,
        )
        .ok()
    }

    /// Writes the object `key` under the prefix `name`, as a tool other than llm-do would.
    pub fn put_object(&self, name: &str, key: &str, content: &[u8]) {
        self.ask_store(&["-X", "PUT", "--data-binary", "@-"], name, key, content).exits(0);
    }

    pub fn has_object(&self, name: &str, key: &str) -> bool {
        self.ask_store(&[], name, key, b"").code == Some(0)
    }

    pub fn delete_object(&self, name: &str, key: &str) {
        self.ask_store(&["-X", "DELETE"], name, key, b"").exits(0);
    }

    fn ask_store(&self, words: &[&str], name: &str, key: &str, body: &[u8]) -> Finished {
        let mut command = self.files.program("curl", words);
        command
            .args(["--silent", "--show-error", "--fail", "--aws-sigv4", "aws:amz:us-east-1:s3"])
            .args(["--user", &format!("{STORE_KEY}:{STORE_SECRET}")])
            .args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(["-H", "content-type: application/octet-stream"])
            .arg(format!("{}/runs/{name}/{key}", self.endpoint()));
        Running::piping(&mut command, body)
    }

    /// Has `sandbox` use the task queue and the prefix called `name`.
    pub fn join(&self, sandbox: Sandbox, name: &str) -> Sandbox {
        let variables = [
            ("LLM_DO_STORE", &*format!("s3://runs/{name}")),
            ("AWS_ENDPOINT_URL", &self.endpoint()),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", STORE_KEY),
            ("AWS_SECRET_ACCESS_KEY", STORE_SECRET),
            ("TEMPORAL_ADDRESS", &self.temporal_address()),
            ("TEMPORAL_TASK_QUEUE", name),
        ];
        variables.into_iter().fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value))
    }
}

/// Starts a worker on the sandbox's project, and waits until it says where its health routes are.
pub fn worker(sandbox: &Sandbox, more: &[&str]) -> Running {
    let running = Running::start(sandbox.command(&["worker", "."]).args(more));
    running.wait_for("health and metrics are at");
    running
}

/// The body of one of a worker's routes.
pub fn ask_worker(worker: &Running, route: &str) -> String {
    let output = worker.output();
    let address = output.split("are at ").nth(1).and_then(|rest| rest.lines().next()).unwrap();
    Running::start(&mut Sandbox::default().program("curl", &["-s", &format!("{address}{route}")]))
        .finish()
        .stdout
}

/// A project in which each row makes three calls with side effects, two of them in an agent that the entry agent calls.
/// Each call adds a line of its own to the file `effects`.
pub fn counting_project(rows: usize, delay_ms: u64) -> Sandbox {
    let note = |turn: &str| json!({ "tool": "note", "args": { "row": "$input", "turn": turn } });
    let replies = json!([
        { "agent": "main", "turn": 1, "delay_ms": delay_ms, "calls": [note("main"), { "tool": "child", "args": { "input": "$input" } }] },
        { "agent": "child", "turn": 1, "delay_ms": delay_ms, "calls": [note("first")] },
        { "agent": "child", "turn": 2, "delay_ms": delay_ms, "calls": [note("second")] },
        { "delay_ms": delay_ms, "text": ["done ", "$input"] },
    ]);
    // A worker that is killed as it starts the command has not written the arguments.
    let append = r#"line="$(cat)"; [ -z "$line" ] || echo "$line" >>effects"#;
    let note =
        json!({ "description": "Notes.", "run": ["sh", "-c", append], "pre_approved": true });
    let data: String = (0..rows).map(|row| format!("r{row}\n")).collect();
    Sandbox::scripted("tools: [note]\ntoolsets: [child]", replies)
        .agent("child", "description: Helps.\ntools: [note]")
        .project(json!({ "entry": { "agent": "main" }, "agent_files": ["main.agent", "child.agent"], "commands": { "note": note } }))
        .file("rows.csv", format!("input\n{data}"))
}

/// Checks that each row is in the output once with its answer, and that no side effect has happened twice. One that
/// has not happened must be a call that was cut off, of which the row warns. Returns how many of those there are.
pub fn check_rows(sandbox: &Sandbox, rows: usize) -> usize {
    let (output, effects) = (sandbox.json_lines("out.jsonl"), sandbox.effects());
    let answers: Vec<_> = output
        .iter()
        .map(|row| row["output"].as_str().map_or_else(|| row.to_string(), String::from))
        .collect();
    assert_eq!(answers, (0..rows).map(|row| format!("done r{row}")).collect::<Vec<_>>());
    let twice: Vec<_> = effects.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(twice.is_empty(), "these happened twice: {twice:?}");
    for (number, row) in output.iter().enumerate() {
        let count = effects.iter().filter(|line| line.contains(&format!("\"r{number}\""))).count();
        assert!(
            count == 3 || row["warnings"].to_string().contains("may or may not have taken effect"),
            "{count} effects for {row}"
        );
    }
    3 * rows - effects.len()
}

/// Runs a batch on three workers, and kills one that is at work `kills` times, at moments that `seed` chooses.
pub fn kill_workers(services: &Services, rows: usize, kills: usize, seed: u64) -> String {
    let sandbox = services
        .join(counting_project(rows, 150), &format!("kills-{seed}"))
        .env("LLM_DO_FLEET_TIMEOUT_S", "4");
    let (start, mut random) =
        (|| worker(&sandbox, &["--max-runs", "4"]), fastrand::Rng::with_seed(seed));
    let mut workers = [start(), start(), start()];
    let batch = Running::start(&mut sandbox.command(&[
        "batch",
        ".",
        "rows.csv",
        "-o",
        "out.jsonl",
        "-j",
        "24",
        "--fleet",
    ]));
    // Spread over the first two thirds of the side effects, so that each lands while there is work.
    let mut moments: Vec<_> = (0..kills).map(|_| random.usize(1..2 * rows)).collect();
    moments.sort_unstable();
    for moment in moments {
        eventually(|| {
            (sandbox.read("effects").unwrap_or_default().lines().count() >= moment).then_some(())
        })
        .expect("the batch has stalled");
        let is_busy =
            |at: &usize| !ask_worker(&workers[*at], "/metrics").contains("runs_active 0\n");
        let victim = eventually(|| Some(random.usize(..workers.len())).filter(is_busy))
            .expect("no worker is at work");
        thread::sleep(Duration::from_millis(random.u64(..40)));
        workers[victim].signal(Signal::KILL);
        workers[victim] = start();
    }
    batch.finish_within(Duration::from_secs(240 + 2 * rows as u64)).exits(0);
    let (cut_off, runs) = (check_rows(&sandbox, rows), sandbox.stored_runs().len());
    assert!(runs > rows, "no kill has interrupted a run");
    format!(
        "{rows} rows, {kills} kills, seed {seed}: {} runs were resumed, no side effect happened twice, and {cut_off} calls were cut off before theirs",
        runs - rows
    )
}
