//! An S3 bucket in memory, which a test can make misbehave in ways that a real store does rarely.

use std::{collections::BTreeMap, sync::Mutex};

use crate::server::{Request, Response, Server};

type Objects = BTreeMap<String, String>;

/// The address of a store in the bucket.
pub const STORE: &str = "s3://runs";

/// What the bucket does with a request.
pub enum Behaviour {
    Usual,
    /// Fails it with this status, and changes nothing.
    Fail(u16),
    ListBackwards,
}

pub fn start(choose: impl Fn(&Request) -> Behaviour + Send + Sync + 'static) -> Server {
    let objects = Mutex::new(Objects::new());
    Server::start(move |request| {
        let behaviour = choose(request);
        let objects = &mut *objects.lock().unwrap();
        match (behaviour, request.path.split_once('?')) {
            (Behaviour::Fail(status), _) => empty(status),
            (Behaviour::ListBackwards, Some((_, query))) => list(objects.keys().rev(), query),
            (Behaviour::Usual, Some((_, query))) => list(objects.keys(), query),
            (_, None) => of_object(objects, request),
        }
    })
}

/// The variables that lead to the bucket.
pub fn variables(bucket: &Server) -> Vec<(String, String)> {
    let variables = [
        ("LLM_DO_STORE", STORE),
        ("AWS_ENDPOINT_URL", &bucket.url()),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "key-of-the-test-store"),
        ("AWS_SECRET_ACCESS_KEY", "secret-of-the-test-store"),
    ];
    variables.map(|(name, value)| (name.into(), value.into())).into()
}

fn empty(status: u16) -> Response {
    Response::new(status, "application/xml")
}

fn of_object(objects: &mut Objects, request: &Request) -> Response {
    let key = request.path.strip_prefix("/runs/").unwrap();
    match (request.method.as_str(), objects.get(key)) {
        ("GET", None) => empty(404),
        ("GET", Some(text)) => empty(200).whole(text),
        ("PUT", Some(_)) if request.headers.contains_key("if-none-match") => empty(412),
        ("PUT", _) => {
            objects.insert(key.into(), request.text.to_string());
            empty(200).header("etag", "\"1\"")
        }
        ("DELETE", _) => {
            objects.remove(key);
            empty(200)
        }
        _ => empty(501),
    }
}

/// Lists the objects that are directly under the prefix, in one page.
fn list<'a>(keys: impl Iterator<Item = &'a String>, query: &str) -> Response {
    let prefix = query.split('&').find_map(|pair| pair.strip_prefix("prefix=")).unwrap();
    let prefix = prefix.replace("%2F", "/");
    let mut xml = String::from("<ListBucketResult>");
    for key in keys.filter(|key| key.strip_prefix(&prefix).is_some_and(|name| !name.contains('/')))
    {
        xml += &format!(
            "<Contents><Key>{key}</Key><Size>1</Size>\
             <LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
        );
    }
    empty(200).bytes(xml + "</ListBucketResult>")
}
