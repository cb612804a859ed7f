//! Maps MCP's tool names to names that providers accept. Each tool keeps its original name for
//! calls, so the mapping never has to be reversed.

const MAX_NAME: usize = 64;
const MAX_SERVER_PART: usize = 40;
const DIGEST_LETTERS: usize = 8;

pub(crate) fn legal(name: &str) -> String {
    name.chars()
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' })
        .collect()
}

/// What all of a server's names begin with.
pub(crate) fn prefix(server: &str) -> String {
    let start =
        if server.starts_with(|first: char| first.is_ascii_alphabetic()) { "" } else { "mcp_" };
    format!("{start}{:.MAX_SERVER_PART$}__", legal(server))
}

/// The name `<server>__<tool>`. If that had to be changed or could be ambiguous, a digest of both
/// names is appended. So a name does not depend on other tools, and is the same in every run.
pub(crate) fn for_model(server: &str, tool: &str) -> String {
    let name = prefix(server) + &legal(tool);
    let is_ambiguous = server.contains("__") || server.ends_with('_');
    if name == format!("{server}__{tool}") && name.len() <= MAX_NAME && !is_ambiguous {
        return name;
    }
    let digest = sha1_smol::Sha1::from(format!("{server}\0{tool}")).digest().to_string();
    format!("{name:.room$}_{digest:.DIGEST_LETTERS$}", room = MAX_NAME - DIGEST_LETTERS - 1)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_are_legal_and_distinct() {
        assert_eq!(for_model("github", "list-issues"), "github__list-issues");
        let (long, longer) = ("x".repeat(70), "x".repeat(71));
        let parts = [
            "a", "b", "a.b", "a_b", "a__b", "b__a", "a_", "_b", "1a", "日本", "中国", &long,
            &longer,
        ];
        let mut seen = HashSet::new();
        for (server, tool) in parts.iter().flat_map(|server| parts.map(|tool| (server, tool))) {
            let name = for_model(server, tool);
            assert!(
                name.len() <= 64
                    && name == legal(&name)
                    && name.as_bytes()[0].is_ascii_alphabetic(),
                "{name}"
            );
            assert!(name.starts_with(&prefix(server)) && seen.insert(name));
        }
    }
}
