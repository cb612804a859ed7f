//! The web toolset, against loopback servers alone. The rule for other addresses has unit tests.

use llm_do_tests::{
    sandbox::Sandbox,
    server::{Response, Server},
};
use serde_json::{Value, json};

use crate::{assert_error, call, call_all, calling};

fn searching() -> Sandbox {
    Sandbox::default().agent("main", "toolsets: [web]")
}

#[test]
fn each_search_service_is_asked_in_its_own_way() {
    let hit = |snippet: &str, text: &str| json!({ "title": "Tea", "url": "https://tea.example/", snippet: text });
    let server = Server::start(move |request| match request.path.starts_with("/res/") {
        true => Response::json(
            200,
            json!({ "web": { "results": [hit("description", "<strong>Tea</strong> &amp; milk")] } }),
        ),
        false => Response::json(
            200,
            json!({ "results": [hit("content", "Tea & milk"), { "title": "No URL" }] }),
        ),
    });
    let url = server.url();
    let services = [
        searching().env("SEARXNG_URL", &format!("{url}/searx/")),
        searching().env("BRAVE_API_KEY", "b").env("BRAVE_BASE_URL", &url),
        searching().env("TAVILY_API_KEY", "t").env("TAVILY_BASE_URL", &url),
    ];
    for sandbox in services {
        let run = sandbox
            .script(calling(&[("web_search", json!({ "query": "tea&format=x é" }))]))
            .json(&[])
            .exits(0);
        assert_eq!(
            (&run.results()[0]["result"], run.each("tool_call", "kind")),
            (&json!([hit("snippet", "Tea & milk")]), json!(["web_search"]))
        );
    }
    let [searxng, brave, tavily] = &server.requests()[..] else { panic!() };
    assert_eq!(searxng.path, "/searx/search?q=tea%26format%3Dx+%C3%A9&format=json");
    assert_eq!(
        (brave.path.as_str(), brave.headers["x-subscription-token"].as_str()),
        ("/res/v1/web/search?q=tea%26format%3Dx+%C3%A9&count=10", "b")
    );
    assert_eq!(
        (tavily.path.as_str(), tavily.headers["authorization"].as_str(), &tavily.body["query"]),
        ("/search", "Bearer t", &json!("tea&format=x é"))
    );
}

#[test]
fn a_search_that_is_not_set_up_says_how() {
    searching()
        .script(json!([]))
        .json(&[])
        .fails(2, &["SEARXNG_URL, BRAVE_API_KEY or TAVILY_API_KEY"]);
    let server = Server::start(|_| Response::new(403, "text/html"));
    let run = call_all(
        &searching().env("SEARXNG_URL", &server.url()),
        &[("web_search", json!({ "query": "tea" }))],
    );
    assert_error(run.results()[0], "search.formats");
}

fn fetching(allowed: &Server) -> Sandbox {
    let web =
        json!({ "allow_hosts": [allowed.url().trim_start_matches("http://")], "timeout_s": 3 });
    Sandbox::default().agent("main", "tools: [web_fetch]").project(json!({ "web": web }))
}

fn fetch(url: String) -> (&'static str, Value) {
    ("web_fetch", json!({ "url": url }))
}

#[test]
fn a_page_comes_as_readable_text_in_its_own_charset() {
    let server = Server::start(|request| match request.path.as_str() {
        "/moved" => Response::new(301, "text/html").header("location", "header"),
        "/header" => Response::new(200, "text/html; charset=\"ISO-8859-1\"")
            .bytes(*b"<script>x</script><h1>Caf\xe9</h1>"),
        "/meta" => {
            Response::new(200, "text/html").bytes(*b"<meta charset=Shift_JIS><p>\x93\xfa\x96\x7b")
        }
        _ => Response::new(200, "application/json").bytes("[\"<b>é\"]"),
    });
    let sandbox = fetching(&server);
    for (path, text, last) in
        [("moved", "# Café", "header"), ("meta", "日本", "meta"), ("data", "[\"<b>é\"]", "data")]
    {
        let page =
            call(&sandbox, "web_fetch", json!({ "url": format!("{}/{path}", server.url()) }));
        assert_eq!(
            (&page["content"], &page["url"]),
            (&json!(text), &json!(format!("{}/{last}", server.url())))
        );
    }
    sandbox
        .script(calling(&[fetch(server.url())]))
        .json(&[])
        .fails(4, &[&format!("--allow 'web_fetch({}/*)'", server.url())]);
}

#[test]
fn a_page_that_is_always_gzipped_is_read_and_a_link_around_a_heading_is_kept() {
    // `<a href="/p"><h2>Title</h2></a>`
    let page = *b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xb3\x49\x54\xc8\x28\x4a\x4d\xb3\x55\xd2\x2f\x50\xb2\xb3\xc9\
        \x30\xb2\x0b\xc9\x2c\xc9\x49\xb5\xd1\x07\xb2\x6c\xf4\x13\xed\x00\x12\xd6\xbe\xc8\x1f\x00\x00\x00";
    let server = Server::start(move |_| {
        Response::new(200, "text/html").header("content-encoding", "gzip").bytes(page)
    });
    let page = call(&fetching(&server), "web_fetch", json!({ "url": server.url() }));
    assert_eq!(page["content"], format!("## [Title]({}/p)", server.url()));
}

#[test]
fn what_is_endless_slow_or_not_text_is_refused() {
    let server = Server::start(|request| match request.path.as_str() {
        "/endless" => Response::new(200, "text/plain").repeat([b'x'; 1 << 16], 200).hang(),
        "/slow" => Response::new(200, "text/plain").bytes("x").hang(),
        "/loop" => Response::new(302, "text/html").header("location", "/loop"),
        "/image" => Response::new(200, "image/png").bytes(*b"\x89PNG\0\0\0"),
        "/file" => Response::new(302, "text/html").header("location", "file:///secret"),
        _ => Response::new(404, "text/html"),
    });
    for (path, part) in [
        ("endless", "8 MiB"),
        ("slow", "web.timeout_s"),
        ("loop", "redirects"),
        ("image", "not text"),
        ("file", "only http"),
        ("gone", "404"),
    ] {
        assert_error(
            call_all(&fetching(&server), &[fetch(format!("{}/{path}", server.url()))]).results()[0],
            part,
        );
    }
}

#[test]
fn loopback_is_refused_by_address_by_name_and_after_a_redirect() {
    let private = Server::start(|_| Response::new(200, "text/plain").bytes("SECRET"));
    let forms = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"]
        .map(|host| private.url().replace("127.0.0.1", host));
    let targets = forms.clone();
    let allowed = Server::start(move |request| {
        Response::new(302, "text/html")
            .header("location", &targets[request.path[1..].parse::<usize>().unwrap()])
    });
    let redirected = (0..forms.len()).map(|number| format!("{}/{number}", allowed.url()));
    let calls: Vec<_> = redirected.chain(forms).map(fetch).collect();
    // A proxy would resolve names where the check cannot see.
    let run = call_all(&fetching(&allowed).env("http_proxy", &private.url()), &calls);
    run.results().into_iter().for_each(|result| assert_error(result, "web.allow_hosts"));
    assert_eq!((allowed.requests().len(), private.requests().len()), (4, 0));
}
