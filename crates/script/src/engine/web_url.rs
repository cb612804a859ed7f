//! What `url.js` needs to offer `URL`, which QuickJS lacks.

use rquickjs::function::Opt;
use serde_json::json;
use url::{Url, quirks};

/// Parses `text`, and then sets its part `key` to `value`. Returns the JSON of all its parts.
pub(super) fn parse(
    text: String,
    base: Option<String>,
    key: Opt<String>,
    value: Opt<String>,
) -> Option<String> {
    let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
    let mut url = Url::options().base_url(base.as_ref()).parse(&text).ok()?;
    if let Some((key, value)) = key.0.zip(value.0) {
        // As in a browser, a value that the part cannot take changes nothing.
        match key.as_str() {
            "href" => quirks::set_href(&mut url, &value).ok()?,
            "protocol" => _ = quirks::set_protocol(&mut url, &value),
            "username" => _ = quirks::set_username(&mut url, &value),
            "password" => _ = quirks::set_password(&mut url, &value),
            "host" => _ = quirks::set_host(&mut url, &value),
            "hostname" => _ = quirks::set_hostname(&mut url, &value),
            "port" => _ = quirks::set_port(&mut url, &value),
            "pathname" => quirks::set_pathname(&mut url, &value),
            "search" => quirks::set_search(&mut url, &value),
            "hash" => quirks::set_hash(&mut url, &value),
            _ => {}
        }
    }
    let parts = json!({
        "href": quirks::href(&url),
        "origin": quirks::origin(&url),
        "protocol": quirks::protocol(&url),
        "username": quirks::username(&url),
        "password": quirks::password(&url),
        "host": quirks::host(&url),
        "hostname": quirks::hostname(&url),
        "port": quirks::port(&url),
        "pathname": quirks::pathname(&url),
        "search": quirks::search(&url),
        "hash": quirks::hash(&url),
        "pairs": url.query_pairs().collect::<Vec<_>>(),
    });
    Some(parts.to_string())
}
