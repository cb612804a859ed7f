//! A hub on the loopback interface, with large files on a second server, like the real one.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use serde_json::{Value, json};
use sha2::Digest;

pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// What goes wrong with one request for a large file.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    CloseAfter(usize),
    /// Keeps the connection open until the client leaves.
    StallAfter(usize),
    Corrupt,
    IgnoreRange,
    Status(u16),
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) at_storage: bool,
    pub(crate) from: usize,
    pub(crate) authorization: Option<String>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The files of every repository that is not in `statuses`.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    pub(crate) statuses: BTreeMap<&'static str, u16>,
    pub(crate) faults: VecDeque<Fault>,
    /// Said in place of the true commit, and of large files' true hashes.
    pub(crate) commit: Option<&'static str>,
    pub(crate) hash: Option<&'static str>,
    pub(crate) requests: Vec<Request>,
    storage_url: String,
}

pub(crate) struct MockHub {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl MockHub {
    pub(crate) fn serving(folder: &Path) -> Self {
        let files = fs::read_dir(folder).unwrap().map(Result::unwrap).map(|entry| {
            (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
        });
        let state = Arc::new(Mutex::new(State { files: files.collect(), ..State::default() }));
        state.lock().unwrap().storage_url = listen(state.clone(), true);
        Self { url: listen(state.clone(), false), state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Where each request for a large file asked to start.
    pub(crate) fn ranges(&self) -> Vec<usize> {
        let state = self.state();
        state.requests.iter().filter(|r| r.path.starts_with("/data/")).map(|r| r.from).collect()
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

fn listen(state: Arc<Mutex<State>>, at_storage: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || serve(stream, &state, at_storage));
        }
    });
    url
}

fn serve(mut stream: TcpStream, state: &Mutex<State>, at_storage: bool) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let header = |start| head.iter().find_map(|line| line.strip_prefix(start));
    let request = Request {
        path: path.into(),
        at_storage,
        from: header("range: bytes=").map_or(0, |r| r.trim_end_matches('-').parse().unwrap()),
        authorization: header("authorization: ").map(String::from),
    };
    let Response { status, header, body, fault } = state.lock().unwrap().respond(request);
    let length = body.len();
    write!(stream, "HTTP/1.1 {status} -\r\n{header}content-length: {length}\r\n")?;
    write!(stream, "connection: close\r\n\r\n")?;
    match fault {
        Some(Fault::CloseAfter(bytes)) => stream.write_all(&body[..bytes]),
        Some(Fault::StallAfter(bytes)) => {
            stream.write_all(&body[..bytes])?;
            stream.read(&mut [0]).map(drop)
        }
        _ => stream.write_all(&body),
    }
}

struct Response {
    status: u16,
    header: String,
    body: Vec<u8>,
    fault: Option<Fault>,
}

impl Response {
    fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, header: String::new(), body: body.into(), fault: None }
    }

    fn with(self, name: &str, value: String) -> Self {
        Self { header: format!("{name}: {value}\r\n"), ..self }
    }
}

impl State {
    fn respond(&mut self, request: Request) -> Response {
        self.requests.push(request.clone());
        let path = request.path;
        let redirect = |to| Response::new(302, "").with("location", to);
        if request.authorization.as_deref() == Some("Bearer expired") {
            Response::new(401, "")
        } else if let Some((_, &status)) =
            self.statuses.iter().find(|(repo, _)| path.contains(*repo))
        {
            Response::new(status, "")
        } else if path.ends_with("/revision/main") {
            Response::new(200, json!({"sha": self.commit.unwrap_or(COMMIT)}).to_string())
        } else if path.contains("/tree/") {
            let mut first: Vec<_> = self.files.keys().map(|name| self.entry(name)).collect();
            let second = first.split_off(first.len() / 2);
            if path.ends_with("&page=2") {
                Response::new(200, json!(second).to_string())
            } else {
                Response::new(200, json!(first).to_string())
                    .with("link", format!("<{path}&page=2>; rel=\"next\""))
            }
        } else if let Some((_, name)) = path.split_once(&format!("/resolve/{COMMIT}/")) {
            if is_large(name) {
                redirect(format!("{}/hop/{name}", self.storage_url))
            } else {
                Response::new(200, self.files[name].clone())
            }
        } else if let Some(name) = path.strip_prefix("/hop/") {
            redirect(format!("/data/{name}"))
        } else {
            self.large_file(path.strip_prefix("/data/").unwrap(), request.from)
        }
    }

    fn entry(&self, name: &str) -> Value {
        let bytes = &self.files[name];
        let git =
            sha1::Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
        let hash = self.hash.map_or(sha256(bytes), String::from);
        json!({
            "type": "file", "path": name, "size": bytes.len(), "oid": hex::encode(git.finalize()),
            "lfs": is_large(name).then(|| json!({"oid": hash})),
        })
    }

    fn large_file(&mut self, name: &str, from: usize) -> Response {
        let (mut bytes, fault) = (self.files[name].clone(), self.faults.pop_front());
        let range = format!("bytes {from}-{}/{}", bytes.len() - 1, bytes.len());
        if let Some(Fault::Corrupt) = fault {
            *bytes.last_mut().unwrap() ^= 1;
        }
        let response = match fault {
            Some(Fault::Status(status)) => Response::new(status, ""),
            Some(Fault::IgnoreRange) => Response::new(200, bytes),
            _ if from == 0 => Response::new(200, bytes),
            _ => Response::new(206, &bytes[from..]).with("content-range", range),
        };
        Response { fault, ..response }
    }
}

fn is_large(name: &str) -> bool {
    name.ends_with(".safetensors") || name.ends_with(".gguf")
}
