//! Decides which values of a dotenv file a model may see. A value must look harmless, and so must
//! its name.

use super::credentials::{is_credential, token_start};

/// It is valid in a URL, in a shell's word and in any quotes, so a program can still load the file.
pub const PLACEHOLDER: &str = "masked-by-llm-do";
/// Many programs refuse a signing key that is shorter.
const LONG_KEY_BYTES: usize = 32;

const SWITCHES: &str = "false no none null off on true yes";
/// A name that ends in one of these is about a credential, as `TOKEN_TTL` is, and does not hold one.
const SETTING_WORDS: &str = "AGE ALG ALGORITHM AUDIENCE BACKEND COUNT DAYS DIR DOMAIN DRIVER ENABLED \
    ENDPOINT EXPIRATION EXPIRES EXPIRY FILE HEADER HOST HOURS IN ISSUER LENGTH LIFETIME LIMIT METHOD \
    MINUTES MODE MS NAME PATH PORT PREFIX PROVIDER REGION ROUNDS SAMESITE SCHEME SECONDS SECURE SIZE \
    TIMEOUT TTL TYPE URI URL LEN RETRIES";
/// These name a credential only at the end of a name. Elsewhere they name a topic, as in `AUTH_GUARD`.
const TOPIC_WORDS: &str = "AUTH COOKIE JWT SESSION";
/// Words that name a credential in a dotenv file, but too often something else in an environment.
const MORE_CREDENTIAL_WORDS: &str = "BEARER HMAC LICENCE LICENSE MNEMONIC OTP PASSCODE PEPPER PIN PRIVATE PSK \
    SALT SIGNATURE SK TOTP";

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn names_a_credential(name: &str) -> bool {
    is_credential(name, "") || words(name).any(|word| lists(MORE_CREDENTIAL_WORDS, word))
}

/// Whether `value` only names another variable, as `${TOKEN}` does.
pub(super) fn is_reference(value: &str) -> bool {
    let Some(name) = value.strip_prefix('$') else { return false };
    let name = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name);
    name.starts_with(|first: char| first.is_ascii_uppercase())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

/// Whether `text` has a word that looks drawn at random: a very long one, or one that often changes
/// between digits, small letters and capitals.
pub(super) fn has_random_word(text: &str) -> bool {
    let is_change = |pair: &&[u8]| {
        let (first, second) = (pair[0], pair[1]);
        first.is_ascii_alphanumeric()
            && second.is_ascii_alphanumeric()
            && (first.is_ascii_digit() != second.is_ascii_digit()
                || (first.is_ascii_lowercase() && second.is_ascii_uppercase()))
    };
    let tokens =
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"+/=_-".contains(letter));
    let is_random = |token: &str| {
        token.len() >= 12 && token.as_bytes().windows(2).filter(is_change).count() >= 4
    };
    let is_long = |word: &str| {
        word.len() >= 24 || (word.len() >= 16 && word.contains(|it: char| it.is_ascii_digit()))
    };
    tokens.into_iter().any(is_random) || words(text).any(is_long)
}

/// Whether `text` is nothing but ordinary words, none of which speaks of a credential.
pub(super) fn is_plain_comment(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphabetic() || " \t#-=*_.,()/'".contains(letter);
    let is_comment = text.trim().is_empty() || text.trim_start().starts_with('#');
    is_comment && text.chars().all(is_plain) && !names_a_credential(text) && !has_random_word(text)
}

/// Whether `text` has a credential in it, such as a token or the `Password=…` of a connection string.
pub(super) fn holds_a_credential(text: &str) -> bool {
    let mut before_signs = text.split(['=', ':']).rev().skip(1);
    let names_one =
        |front: &str| words(front).next_back().is_some_and(|name| is_credential(name, ""));
    has_random_word(text)
        || text.split([' ', '=', ',', ';', '"']).any(|word| is_credential("", word))
        || text.contains("-----BEGIN")
        || text.to_ascii_lowercase().contains("bearer ")
        || before_signs.any(names_one)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
}

/// Whether the name alone makes a value secret.
fn is_secret_name(name: &str) -> bool {
    let last = words(name).next_back().unwrap_or_default();
    let mut telling = words(name).filter(|word| !lists(TOPIC_WORDS, word));
    if name.to_uppercase().contains("WEBHOOK") {
        // The address of a webhook is its credential.
        true
    } else if lists(SETTING_WORDS, last) {
        false
    } else {
        lists(TOPIC_WORDS, last) || telling.any(names_a_credential)
    }
}

/// Whether `value`, which is no URL, has a password in it as people write those.
fn has_login(name: &str, value: &str) -> bool {
    let names_a_login = words(name).any(|word| lists("ACCOUNT AUTH BASIC LOGIN USER USERS", word));
    let spoken: Vec<_> = value.split_whitespace().collect();
    value.rsplit_once('@').is_some_and(|(front, _)| front.contains([':', '/']) && !front.starts_with('@'))
        || (names_a_login && value.contains(':'))
        || spoken.iter().rev().skip(1).any(|word| word.starts_with('-') && names_a_credential(word))
        // The words that recover a wallet.
        || (spoken.len() >= 12 && spoken.iter().all(|word| word.bytes().all(|it| it.is_ascii_lowercase())))
}

/// A placeholder in the form of `value`, so that a program which parses it still starts. It shows
/// at most the length of a long value, and the service that a token is from.
fn in_form_of(value: &str) -> String {
    let (scheme, encoded) =
        value.strip_prefix("base64:").map_or(("", value), |rest| ("base64:", rest));
    let data = encoded.trim_end_matches('=');
    let is_base64 = data.len() >= 20
        && encoded.len().is_multiple_of(4)
        && (data.len() < encoded.len() || !scheme.is_empty())
        && data.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/-_".contains(&it));
    if is_uuid(value) {
        "00000000-0000-4000-8000-000000000000".into()
    } else if value.len() >= 16 && value.bytes().all(|it| it.is_ascii_hexdigit()) {
        "0".repeat(value.len())
    } else if is_base64 {
        format!(
            "{scheme}{:A<width$}{}",
            PLACEHOLDER.replace('-', ""),
            &encoded[data.len()..],
            width = data.len()
        )
    } else {
        let start =
            token_start(value).filter(|start| start.ends_with(['-', '_'])).unwrap_or_default();
        let padding = if value.len() >= LONG_KEY_BYTES { "-xxxxxxxxxxxxxxx" } else { "" };
        format!("{start}{PLACEHOLDER}{padding}")
    }
}

/// What a model sees of the value of the variable `name`, and the part that it must not see. `None`
/// if the value is harmless.
pub(super) fn masked<'a>(name: &str, value: &'a str) -> Option<(String, &'a str)> {
    let is_id = name.to_uppercase().ends_with("_ID")
        && !names_a_credential(name)
        && (is_number(value) || is_uuid(value));
    if value.is_empty() || lists(SWITCHES, value) || (is_number(value) && value.len() <= 2) || is_id
    {
        return None;
    }
    let (is_secret, whole) = (is_secret_name(name), || Some((in_form_of(value), value)));
    let is_scheme =
        |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "+:.-".contains(it));
    let url = value
        .split_once("://")
        .filter(|(scheme, _)| is_scheme(scheme) && !value.contains(char::is_whitespace));
    let Some((scheme, rest)) = url else {
        return if is_secret || has_login(name, value) || holds_a_credential(value) {
            whole()
        } else {
            None
        };
    };
    // Keep the form of a URL, since programs parse it as they start.
    let (login, place) =
        rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
    let (host, path) = place.split_at(place.find(['/', '?', ';']).unwrap_or(place.len()));
    if !host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:,[]${}".contains(it)) {
        return whole();
    }
    let (user, password) = match login.map(|login| (login, login.split_once(':'))) {
        Some((_, Some((user, password)))) if !holds_a_credential(user) => {
            (format!("{user}:"), password)
        }
        Some((login, _))
            if is_secret || scheme.starts_with("http") || holds_a_credential(login) =>
        {
            (String::new(), login)
        }
        _ => (String::new(), ""),
    };
    let shown_host = if has_random_word(host) { PLACEHOLDER } else { host };
    let is_path_secret = holds_a_credential(path) && !is_number(path.trim_matches('/'));
    if is_path_secret || (password.is_empty() && (is_secret || shown_host != host)) {
        return Some((format!("{scheme}://{shown_host}/{PLACEHOLDER}"), value));
    }
    (!password.is_empty() && !is_reference(password))
        .then(|| (format!("{scheme}://{user}{PLACEHOLDER}@{shown_host}{path}"), password))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(line: &str) -> String {
        let (name, value) = line.split_once('=').unwrap();
        masked(name, value).map_or(value.into(), |(shown, _)| shown.replace(PLACEHOLDER, "*"))
    }

    #[test]
    fn settings_are_shown() {
        for line in [
            "PORT=8080",
            "AUTH_ENABLED=true",
            "ACCESS_TOKEN_EXPIRE_MINUTES=30",
            "JWT_ALGORITHM=HS256",
            "AUTH_URL=http://localhost:9000/login",
            "DISABLE_AUTH=0",
            "AUTH_GUARD=web",
            "PROXY_BYPASS=example.test",
            "GUILD_ID=123456789012345678",
            "AZURE_TENANT_ID=3f2a9c1e-77b0-4d2e-9a41-0c5b8e6f1d23",
            "MODEL=claude-sonnet-4-5-20250929",
            "DATABASE_URL=sqlite:///data/app.db",
            "DATABASE_URL=postgres://me@db/x",
            "FROM=help@example.test",
            "RANDOM_SEED=42",
        ] {
            assert_eq!(shown(line), line.split_once('=').unwrap().1);
        }
    }

    #[test]
    fn credentials_are_masked_by_their_name_or_their_look() {
        for (line, expected) in [
            ("DB_PASS=123456", "*"),
            ("apiKey=x", "*"),
            ("DB_PASSWORD=$ecret", "*"),
            ("STRIPE=rk_live_a8Xk29QpZ3", "*"),
            ("HEROKU=3f2a9c1e-77b0-4d2e-9a41-0c5b8e6f1d23", "00000000-0000-4000-8000-000000000000"),
            ("SIGNING_KEY=3f2a9c1e77b04d2e", "0000000000000000"),
            ("APP_KEY=base64:q83vEjRWeJCrze8SNFZ4kA==", "base64:maskedbyllmdoAAAAAAAAA=="),
            ("STRIPE_KEY=sk_live_a8Xk29QpZ3", "sk_*"),
            ("DBPASS=summer", "*"),
            ("ADMINPW=summer", "*"),
            ("DB_PASSWORD2=summer", "*"),
            ("PASSWORD_USER=summer", "*"),
            ("ADMIN_LOGIN=admin:summer", "*"),
            ("ORACLE=scott/tiger@localhost:1521/orcl", "*"),
            ("REDIS_ARGS=--requirepass summer", "*"),
            ("SEED=a b c d e f g h i j k l", "*"),
            ("DB=sqlserver://db:1433;user=sa;password=x", "sqlserver://db:1433/*"),
            ("DB=postgres://db/x?user=me@db&password=x", "*-xxxxxxxxxxxxxxx"),
            (
                "SENTRY_DSN=https://abc@o1.sentry.test/4504123456789012",
                "https://*@o1.sentry.test/4504123456789012",
            ),
            ("DB=Server=db;Password=x", "*"),
            ("DB=me:x@tcp(db)/shop", "*"),
            ("DATABASE_URL=postgres://me:a/b@c@db:5432/x", "postgres://me:*@db:5432/x"),
            ("REDIS_URL=redis://:x@cache", "redis://:*@cache"),
            ("REPO=https://x@example.test/a", "https://*@example.test/a"),
            ("FEED=https://example.test/a?token=x", "https://example.test/*"),
            ("WEBHOOK_URL=https://example.test/hook/x", "https://example.test/*"),
        ] {
            assert_eq!(shown(line), expected, "{line}");
        }
    }
}
