//! Lists what a server has.

use std::collections::HashSet;

use llm_do_runtime::ToolError;
use serde_json::{Value, json};

use crate::{failure::Failure, link::Link, upkeep::Upkeep};

const MAX_PAGES: usize = 1000;

/// The items under `key` on all pages. If the server's cursors form a cycle, the listing ends with
/// a warning.
pub(crate) async fn all_pages(
    link: &Link,
    upkeep: &Upkeep,
    method: &str,
    key: &str,
) -> Result<Vec<Value>, Failure> {
    let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
    let mut seen = HashSet::new();
    for _ in 0..MAX_PAGES {
        let page = link.exchange(method, &params, None).await?;
        let listed = page[key].as_array().ok_or_else(|| {
            Failure::Reported(ToolError::new(format!("its answer to `{method}` has no `{key}`")))
        })?;
        let is_new = |item: &&Value| {
            seen.insert(["name", "uri", "uriTemplate"].map(|key| item[key].to_string()))
        };
        items.extend(listed.iter().filter(is_new).cloned());
        match page["nextCursor"].as_str() {
            Some(cursor) if cursors.insert(cursor.to_owned()) => {
                params = json!({ "cursor": cursor });
            }
            Some(_) => {
                upkeep.warn(format!(
                    "the MCP server `{}` gave the same `nextCursor` twice in `{method}`, so the listing ends there",
                    link.server.name
                ));
                return Ok(items);
            }
            None => return Ok(items),
        }
    }
    Err(Failure::Reported(ToolError::new(format!("its `{method}` has over {MAX_PAGES} pages"))))
}
