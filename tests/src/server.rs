//! An HTTP server on loopback whose every byte a test controls.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// From 0, in the order of arrival.
    pub number: usize,
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    /// Null if the body is not JSON.
    pub body: Value,
    /// The body as it was sent.
    pub text: Arc<str>,
}

#[derive(Clone)]
enum Part {
    Bytes {
        bytes: Vec<u8>,
        times: usize,
    },
    Pause(Duration),
    /// Drops the connection without ending the body.
    Break,
}

#[derive(Clone)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    delay: Duration,
    parts: Vec<Part>,
    whole_body: Option<String>,
}

impl Response {
    pub fn new(status: u16, content_type: &str) -> Self {
        Self {
            status,
            headers: Vec::new(),
            delay: Duration::ZERO,
            parts: Vec::new(),
            whole_body: None,
        }
        .header("content-type", content_type)
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json").bytes(body.to_string())
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, serde_json::json!({ "error": { "message": message } }))
    }

    pub fn stream() -> Self {
        Self::new(200, "text/event-stream")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Waits before the headers.
    pub fn after_ms(self, ms: u64) -> Self {
        Self { delay: Duration::from_millis(ms), ..self }
    }

    /// Sends this body with its length, and not in chunks.
    pub fn whole(self, body: &str) -> Self {
        Self { whole_body: Some(body.into()), ..self }
    }

    /// Adds one HTTP chunk, which the client gets as a read of its own.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.repeat(bytes, 1)
    }

    pub fn repeat(mut self, bytes: impl Into<Vec<u8>>, times: usize) -> Self {
        self.parts.push(Part::Bytes { bytes: bytes.into(), times });
        self
    }

    pub fn event(self, data: Value) -> Self {
        self.bytes(format!("data: {data}\n\n"))
    }

    pub fn done(self) -> Self {
        self.bytes("data: [DONE]\n\n")
    }

    pub fn pause_ms(mut self, ms: u64) -> Self {
        self.parts.push(Part::Pause(Duration::from_millis(ms)));
        self
    }

    /// Goes silent for longer than any test waits.
    pub fn hang(self) -> Self {
        self.pause_ms(600_000)
    }

    pub fn break_off(mut self) -> Self {
        self.parts.push(Part::Break);
        self
    }

    /// The same body, split at every offset.
    pub fn byte_by_byte(mut self) -> Self {
        let split = |part| match part {
            Part::Bytes { bytes, times: 1 } => {
                bytes.into_iter().map(|byte| Part::Bytes { bytes: vec![byte], times: 1 }).collect()
            }
            other => vec![other],
        };
        self.parts = self.parts.into_iter().flat_map(split).collect();
        self
    }

    fn send(self, stream: &TcpStream) -> io::Result<()> {
        thread::sleep(self.delay);
        let mut out = io::BufWriter::with_capacity(64 << 10, stream);
        write!(out, "HTTP/1.1 {} Mock\r\n", self.status)?;
        self.headers.iter().try_for_each(|(name, value)| write!(out, "{name}: {value}\r\n"))?;
        if let Some(body) = &self.whole_body {
            write!(out, "content-length: {}\r\n\r\n{body}", body.len())?;
            return out.flush();
        }
        out.write_all(b"transfer-encoding: chunked\r\n\r\n")?;
        for part in self.parts {
            match part {
                Part::Bytes { bytes, times } => {
                    let chunk =
                        [format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat();
                    (0..times)
                        .filter(|_| !bytes.is_empty())
                        .try_for_each(|_| out.write_all(&chunk))?;
                }
                Part::Pause(time) => {
                    out.flush()?;
                    thread::sleep(time);
                }
                Part::Break => {
                    return out.flush().and(Err(io::ErrorKind::ConnectionAborted.into()));
                }
            }
        }
        out.write_all(b"0\r\n\r\n")?;
        out.flush()
    }
}

enum Responder {
    Parsed(Box<dyn Fn(&Request) -> Response + Send + Sync>),
    Lean(Box<Raw>),
}

type Raw = dyn Fn(&[u8]) -> Response + Send + Sync;

struct Shared {
    respond: Responder,
    bytes_moved: AtomicUsize,
    requests: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

pub struct Server {
    port: u16,
    shared: Arc<Shared>,
}

impl Server {
    pub fn start(respond: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::listen(Responder::Parsed(Box::new(respond)))
    }

    /// One that neither parses nor keeps its requests.
    pub fn lean(respond: impl Fn(&[u8]) -> Response + Send + Sync + 'static) -> Self {
        Self::listen(Responder::Lean(Box::new(respond)))
    }

    /// The bodies of all requests and replies so far, together.
    pub fn bytes_moved(&self) -> usize {
        self.shared.bytes_moved.load(SeqCst)
    }

    fn listen(respond: Responder) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        // Hundreds of agents connect at once, and the usual backlog would have some try again a second later.
        rustix::net::listen(&listener, 4096).unwrap();
        let shared = Arc::new(Shared {
            respond,
            bytes_moved: 0.into(),
            requests: Mutex::default(),
            stopped: false.into(),
        });
        let accepting = shared.clone();
        thread::spawn(move || {
            let streams =
                listener.incoming().flatten().take_while(|_| !accepting.stopped.load(SeqCst));
            for stream in streams {
                let shared = accepting.clone();
                thread::spawn(move || serve(&stream, &shared));
            }
        });
        Self { port, shared }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        // Wakes the accepting thread, so that it sees the flag.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut words = head.first().into_iter().flat_map(|line| line.split(' '));
        let (Some(method), Some(path)) = (words.next(), words.next()) else {
            return Ok(());
        };
        let headers: HashMap<_, _> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let response = match &shared.respond {
            Responder::Lean(respond) => respond(&body),
            Responder::Parsed(respond) => {
                let text = String::from_utf8_lossy(&body).into();
                let body = serde_json::from_slice(&body).unwrap_or_default();
                let mut requests = shared.requests.lock().unwrap();
                let request = Request {
                    number: requests.len(),
                    method: method.into(),
                    path: path.into(),
                    headers,
                    body,
                    text,
                };
                requests.push(request.clone());
                drop(requests);
                respond(&request)
            }
        };
        let size = |part: &Part| {
            if let Part::Bytes { bytes, times } = part { bytes.len() * times } else { 0 }
        };
        shared
            .bytes_moved
            .fetch_add(body.len() + response.parts.iter().map(size).sum::<usize>(), SeqCst);
        response.send(stream)?;
    }
}
