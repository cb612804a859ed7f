//! The files that hold secrets by convention, as their names show.

use std::path::Path;

use super::values::holds_a_credential;

/// How a file holds its secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretFile {
    /// Variables, any of which may be a credential.
    Dotenv,
    /// A program's settings, which may have a credential among them.
    Settings,
    /// All of it is secret.
    Whole,
    /// It is secret if it has a private key or a credential. Certificates and public keys have the same names.
    MaybeKey,
}

/// A file whose name ends in one of these words only shows what to fill in.
const SAMPLE_WORDS: &str = "dist example examples sample samples schema template tmpl tpl";
/// A name that begins like a dotenv file's, but has one of these endings, is code or prose.
const OTHER_ENDINGS: &str = "cjs html js jsx md mjs py rs rst ts tsx";
const STAGES: &str = "dev development local prod production staging test";
const DOTENV_NAMES: &str = ".dev.vars .envrc .flaskenv .renviron .secrets";
const SETTINGS_NAMES: &str = ".gitconfig .npmrc .yarnrc .yarnrc.yml pip.conf";
const WHOLE_NAMES: &str = ".git-credentials .htpasswd .netrc .pgpass .pypirc .vault-token _netrc \
    credentials.json kubeconfig master.key secrets.json secrets.toml secrets.yaml secrets.yml";
const WHOLE_ENDINGS: &str = "jks kdbx keystore keytab p12 pfx ppk tfstate";
/// A folder, and a file in it.
const WHOLE_PATHS: [(&str, &str); 5] = [
    (".aws", "credentials"),
    (".cargo", "credentials"),
    (".cargo", "credentials.toml"),
    (".docker", "config.json"),
    (".kube", "config"),
];
const SETTINGS_PATHS: [(&str, &str); 2] = [(".cargo", "config"), (".cargo", "config.toml")];
const KEY_ENDINGS: &str = "asc key p8 pem pk8 priv tfvars";
/// A file with one of these in its name, and no ending or a general one, may be a key.
const KEY_WORDS: &str = "account adminsdk credential ecdsa ed25519 id_dsa key rsa secret";
const GENERAL_ENDINGS: &str = "bak json old orig txt";
const SSH_KEYS: [&str; 4] = ["id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];

fn lists(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

impl SecretFile {
    /// The kind that a file's name suggests.
    pub fn named(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        // An editor keeps its backup beside the file.
        let name = name.trim_end_matches('~');
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
        let is_at = |&(above, file): &(&str, &str)| name == file && folder == above;
        let ending = name.rsplit_once('.').map(|(_, ending)| ending);
        let has_ending = |list| ending.is_some_and(|ending| lists(list, ending));
        let last_word = name.rsplit(['.', '-', '_']).next().unwrap_or_default();
        let is_sample = lists(SAMPLE_WORDS, last_word)
            || name
                .strip_suffix(".env")
                .is_some_and(|stem| lists(SAMPLE_WORDS, stem.trim_start_matches('.')));

        let is_dotenv = ending == Some("env")
            || name.contains(".env.")
            || [".env-", ".env_", ".dev.vars.", ".envrc."].iter().any(|it| name.starts_with(it))
            || name.strip_prefix("env.").is_some_and(|rest| lists(STAGES, rest))
            || lists(DOTENV_NAMES, name);
        if is_dotenv && !is_sample && !has_ending(OTHER_ENDINGS) {
            // Masking works by lines, which would break JSON.
            return Some(if ending == Some("json") { Self::Whole } else { Self::Dotenv });
        }
        if is_dotenv || is_sample {
            return None;
        }
        let is_gits = name == "config" && path.iter().any(|part| part == ".git");
        if lists(SETTINGS_NAMES, name) || SETTINGS_PATHS.iter().any(is_at) || is_gits {
            return Some(Self::Settings);
        }
        if lists(WHOLE_NAMES, name)
            || has_ending(WHOLE_ENDINGS)
            || WHOLE_PATHS.iter().any(is_at)
            || name.ends_with(".tfstate.backup")
            || (folder == "secrets" && ending == Some("txt"))
            || (ending.is_none() && SSH_KEYS.iter().any(|key| name.starts_with(key)))
            || (ending == Some("json") && name.starts_with("client_secret"))
        {
            return Some(Self::Whole);
        }
        let has_key_word = || KEY_WORDS.split(' ').any(|word| name.contains(word));
        let is_general = ending.is_none() || has_ending(GENERAL_ENDINGS);
        // Google names a service account's key after its project, and the start of the key's id.
        let id =
            name.strip_suffix(".json").and_then(|stem| stem.rsplit_once('-')).map(|(_, id)| id);
        let is_googles =
            id.is_some_and(|id| id.len() == 12 && id.bytes().all(|it| it.is_ascii_hexdigit()));
        let has_public_key = || ending.is_none() && path.with_extension("pub").is_file();
        (has_ending(KEY_ENDINGS)
            || folder == ".ssh"
            || name == "auth.json"
            || is_googles
            || (is_general && has_key_word())
            || has_public_key())
        .then_some(Self::MaybeKey)
    }
}

/// Whether a [`MaybeKey`](SecretFile::MaybeKey) with this path and this content is a key.
pub(super) fn is_private_key(path: &Path, content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    if text.contains("PRIVATE KEY-----") || text.contains("PRIVATE KEY BLOCK-----") {
        return true;
    }
    if path.extension().is_some_and(|ending| ending == "tfvars") {
        let has_credential =
            |line: &str| line.split_once('=').is_some_and(|_| holds_a_credential(line));
        return text.lines().any(has_credential);
    }
    // Composer keeps its logins under this name, which many programs use for other things.
    if path.ends_with("auth.json") {
        return ["\"http-basic\"", "-oauth\"", "-token\"", "\"bearer\"", "_API_KEY\""]
            .iter()
            .any(|key| text.contains(key));
    }
    // A bare key has no header. A presentation has the same ending, and is a ZIP archive.
    let is_bare = |ending: &std::ffi::OsStr| {
        lists("key p8 pk8 priv", &ending.to_string_lossy().to_lowercase())
    };
    path.extension().is_some_and(is_bare)
        && !content.is_empty()
        && !text.contains("-----BEGIN")
        && !content.starts_with(b"PK")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_show_how_a_file_holds_secrets() {
        use SecretFile::*;
        for (paths, expected) in [
            (
                ".env a/.env.local .ENV prod.env .env.production .envrc .env~ example.com.env prod.env.bak env.local",
                Some(Dotenv),
            ),
            (".env.example .env.local.sample example.env .env.dist .env.d.ts env.py", None),
            ("web/.npmrc .git/config .git/modules/lib/config", Some(Settings)),
            ("id_rsa keys/id_ed25519_work a.p12 .aws/credentials config/master.key", Some(Whole)),
            (
                "server.key ca.pem deploy_key service-account.json id_rsa.bak shop-4f9a8b7c1d2e.json",
                Some(MaybeKey),
            ),
            ("id_rsa.pub keyboard.rs config secrets.py README.md", None),
        ] {
            for path in paths.split(' ') {
                assert_eq!(SecretFile::named(Path::new(path)), expected, "{path}");
            }
        }
    }

    #[test]
    fn a_certificate_is_no_private_key() {
        for (path, content, expected) in [
            ("a.pem", "-----BEGIN CERTIFICATE-----", false),
            ("a.pem", "-----BEGIN CERTIFICATE-----\n-----BEGIN EC PRIVATE KEY-----", true),
            ("a.key", "-----BEGIN PUBLIC KEY-----", false),
            ("a.key", "0f3a9c", true),
            ("prod.tfvars", "db = { password = \"x\" }", true),
            ("prod.tfvars", "region = \"north\"", false),
            ("keys.json", r#"{"save": "ctrl+s"}"#, false),
        ] {
            assert_eq!(is_private_key(Path::new(path), content.as_bytes()), expected, "{content}");
        }
    }
}
