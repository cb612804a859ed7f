//! Where the user's credentials are: in files of their own, in settings files, and in variables.

use std::path::{Path, PathBuf};

use llm_do_runtime::environment::Environment;

const IN_HOME: &str = ".aws .azure .cache/huggingface/stored_tokens .cache/huggingface/token \
    .cargo/credentials .cargo/credentials.toml .config/gcloud .config/gh .config/git/credentials .docker \
    .gem/credentials .git-credentials .gnupg .gradle/gradle.properties .kube .local/share/keyrings \
    .local/share/uv/credentials .m2/settings.xml .netrc .password-store .pgpass .pypirc .ssh .terraform.d \
    .vault-token";
/// System files with credentials, which a process running as root could read.
const IN_SYSTEM: &str = "/etc/apt/auth.conf /etc/apt/auth.conf.d /etc/credstore /etc/docker /etc/gshadow \
    /etc/gshadow- /etc/krb5.keytab /etc/kubernetes /etc/letsencrypt /etc/NetworkManager/system-connections \
    /etc/pki/tls/private /etc/rancher /etc/secrets /etc/shadow /etc/shadow- /etc/ssh /etc/ssl/private /etc/wireguard";
/// Variables that name a file or a folder of credentials, though their own names do not say so.
const POINTERS: &str =
    "AWS_CONFIG_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG DOCKER_CONFIG GNUPGHOME KUBECONFIG NETRC";

/// Settings files that may hold a credential, relative to the working folder or the home folder.
const SETTINGS: &str = ".cargo/config .cargo/config.toml .config/git/config .config/pip/pip.conf .git/config \
    .gitconfig .npmrc .yarnrc.yml";
const SYSTEM_SETTINGS: &str =
    "/etc/environment /etc/gitconfig /etc/npmrc /etc/pip.conf /usr/local/etc/npmrc";

/// A name is that of a credential if one of its words ends in one of these, as `PGPASSWORD` does.
const ENDINGS: &str = "APIKEY AUTH AUTHORIZATION COOKIE CREDENTIAL CREDENTIALS CREDS DSN EXTRAHEADER KEY KEYS \
    PASS PASSPHRASE PASSWD PASSWORD PASSWORDS PASSWORT PSW PW PWD SECRET SECRETS TOKEN WEBHOOK";
const WHOLE_WORDS: &str = "JWT PAT SESSION";
const ORDINARY_WORDS: &str = "BYPASS COMPASS";
/// The prefixes of well-known services' tokens.
const TOKEN_STARTS: &str =
    "-----BEGIN AIza AKIA ASIA eyJ ghp_ gho_ ghs_ github_pat_ glpat- hf_ npm_ pypi- sk- sk_ xox";

fn words(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.split_whitespace()
}

/// The prefix by which `value` looks like a token of a well-known service.
pub(super) fn token_start(value: &str) -> Option<&'static str> {
    words(TOKEN_STARTS).find(|start| value.starts_with(start))
}

/// Whether a variable or a setting holds a credential, as far as its name or its value shows.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_telling = |word: &str| {
        let word = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        (words(ENDINGS).any(|ending| word.ends_with(ending))
            && words(ORDINARY_WORDS).all(|it| it != word))
            || words(WHOLE_WORDS).any(|whole| word == whole)
    };
    let is_token = value.len() >= 20 && token_start(value).is_some();
    is_token || name.split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_telling)
}

/// `text` without the `user:password@` of its URLs.
pub(crate) fn without_logins(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
        // The user name in `ssh://git@host` is not secret, but in an HTTP URL it may be a token.
        let is_secret = |at: &usize| {
            clean.ends_with("https") || clean.ends_with("http") || authority[..*at].contains(':')
        };
        let login = authority.rfind('@').filter(is_secret).map_or(0, |at| at + 1);
        clean.extend(["://", &piece[login..]]);
    }
    clean
}

pub(super) fn files(home: Option<&Path>, environment: &Environment) -> Vec<PathBuf> {
    let mut files: Vec<_> = words(IN_SYSTEM).map(PathBuf::from).collect();
    files.extend(home.into_iter().flat_map(|home| words(IN_HOME).map(|name| home.join(name))));
    let cargo = environment.raw_variable("CARGO_HOME").map(PathBuf::from);
    files.extend(
        cargo
            .iter()
            .flat_map(|cargo| ["credentials", "credentials.toml"].map(|name| cargo.join(name))),
    );
    for (name, value) in environment.variables() {
        let name = name.to_string_lossy();
        let is_pointer = words(POINTERS).any(|pointer| pointer == name);
        if is_pointer || is_credential(&name, "") {
            let named = std::env::split_paths(&value).map(|path| environment.folder().join(path));
            // Leave out executable files: a program, such as a credential helper, is not a secret.
            files.extend(named.filter(|path| {
                (path.is_file() || (is_pointer && path.is_dir() && *path != environment.folder()))
                    && !path.parent().is_some_and(|folder| folder.ends_with("bin"))
            }));
        }
    }
    files
}

pub(crate) fn settings_files(
    root: &Path,
    home: Option<&Path>,
    environment: &Environment,
) -> Vec<PathBuf> {
    let own = [root]
        .into_iter()
        .chain(home)
        .flat_map(|folder| words(SETTINGS).map(|name| folder.join(name)));
    let cargo =
        environment.raw_variable("CARGO_HOME").map(|home| Path::new(&home).join("config.toml"));
    let linked = super::git::linked_folders(root).into_iter().map(|folder| folder.join("config"));
    own.chain(words(SYSTEM_SETTINGS).map(PathBuf::from)).chain(cargo).chain(linked).collect()
}
