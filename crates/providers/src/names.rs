//! Reads a model's family and version from its name, for the dialects and `refusals`.

/// The maker's own name for a model, without what a gateway or a cloud puts around it, as in
/// `anthropic/claude-opus-5.5`, `us.anthropic.claude-opus-5-5-v1:0` and `claude-opus-5-5@default`.
pub(crate) fn base_name(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let after_maker = ["anthropic.", "openai."].iter().find_map(|maker| name.split_once(maker));
    let name = after_maker.map_or(name, |(_, rest)| rest);
    name.split(['@', ':']).next().unwrap_or(name)
}

/// The version of a Claude model, such as `(4, 5)`. A name without a version gives `None`, like
/// another maker's model.
pub(crate) fn claude_version(name: &str) -> Option<(u32, u32)> {
    let numbers = base_name(name)
        .strip_prefix("claude-")?
        .split(['-', '.'])
        .filter_map(|part| part.parse().ok());
    let mut numbers = numbers.filter(|&number| number < 100);
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

/// The version that follows `family`, such as `(6, 2)` for `gpt-` in `gpt-6.2-sol`.
pub(crate) fn dotted_version(name: &str, family: &str) -> Option<(u32, u32)> {
    let version = base_name(name).strip_prefix(family)?.split('-').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// Whether this is one of OpenAI's models from before it had reasoning.
pub(crate) fn never_reasons(name: &str) -> bool {
    ["gpt-3", "gpt-4", "chatgpt"].iter().any(|old| base_name(name).starts_with(old))
}

/// Whether this is a Claude model whose thinking cannot be turned off.
pub(crate) fn always_thinks(name: &str) -> bool {
    is_fable_or_mythos(name) || claude_version(name) >= Some((5, 5))
}

pub(crate) fn is_fable_or_mythos(name: &str) -> bool {
    ["claude-fable", "claude-mythos"].iter().any(|line| base_name(name).starts_with(line))
}
