//! What a command can read outside the working folder: the system, and the user's compilers and
//! package caches. Nothing in the working folder adds to this list, since a command could edit that.

use std::path::{Path, PathBuf};

use crate::{boundary::Boundary, paths::real};

const SYSTEM: &str = "/bin /etc /gnu/store /home/linuxbrew /lib /lib32 /lib64 /libx32 /nix /opt \
    /run/current-system /sbin /snap /sys /usr /var/cache/fontconfig /var/lib/dpkg";

const IN_HOME: &str = ".asdf .bun .cabal/packages .cabal/store .cache/ms-playwright .cache/node/corepack .cache/pre-commit \
    .cache/puppeteer .cache/pypoetry/virtualenvs .cache/uv/archive-v0 .cargo/bin .cargo/config .cargo/config.toml .cargo/git \
    .cargo/registry .conda/envs .config/git .deno/bin .dotnet .elan .gem .ghcup .gitconfig .gradle/caches .gradle/wrapper \
    .local/bin .local/lib .local/pipx .local/share/fnm .local/share/mise .local/share/pipx .local/share/pnpm .local/share/uv \
    .local/share/virtualenvs .m2/repository .nix-profile .nuget/packages .nvm .opam .pub-cache .pyenv .rbenv .rustup .rvm \
    .sdkman .tool-versions .virtualenvs .volta anaconda3 go/bin go/pkg/mod micromamba miniconda3 miniforge3";

/// Variables that name a toolchain or an environment.
const TOOLCHAIN_VARIABLES: &str = "ASDF_DATA_DIR CONDA_PREFIX GEM_HOME GOMODCACHE GOROOT JAVA_HOME NVM_DIR \
    PLAYWRIGHT_BROWSERS_PATH PNPM_HOME PYENV_ROOT RBENV_ROOT RUSTUP_HOME VIRTUAL_ENV VOLTA_HOME";
const IN_CARGO_HOME: [&str; 4] = ["bin", "config.toml", "git", "registry"];

/// The readable paths, before links are resolved. They need not exist.
pub(super) fn paths(boundary: &Boundary, root: &Path, of_git: &[PathBuf]) -> Vec<PathBuf> {
    let (environment, home) = (&boundary.environment, boundary.home_folder());
    let variable = |name| environment.raw_variable(name).map(PathBuf::from);
    let mut paths: Vec<_> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    paths.extend(
        home.iter().flat_map(|home| IN_HOME.split_whitespace().map(|name| home.join(name))),
    );
    paths.extend(TOOLCHAIN_VARIABLES.split_whitespace().filter_map(variable));
    paths.extend(
        variable("CARGO_HOME").iter().flat_map(|cargo| IN_CARGO_HOME.map(|name| cargo.join(name))),
    );
    let mut folders: Vec<_> =
        std::env::split_paths(&variable("PATH").unwrap_or_default()).collect();
    // A virtual environment's Python is a link to the one that it was made from.
    let pythons = folders.iter().map(|folder| folder.join("python3"));
    let pythons = pythons.filter(|python| python.is_absolute() && !leads_through(python, root));
    let bases = pythons.filter_map(|python| Some(real(&python).parent()?.to_owned()));
    folders.extend(bases.collect::<Vec<_>>());
    for folder in folders {
        // A program under its own prefix has its libraries beside it.
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        let is_own = |prefix: &&Path| home.as_deref() != Some(prefix);
        paths.extend(prefix.filter(is_own).into_iter().flat_map(|prefix| {
            ["lib", "lib64", "libexec", "pyvenv.cfg"].map(|name| prefix.join(name))
        }));
        paths.push(folder);
    }
    paths.extend(of_git.iter().cloned());
    // A stray entry in the PATH must not open the whole home, or the host's own temporary files.
    let guarded = home
        .iter()
        .map(|home| real(home))
        .chain(["/tmp", "/run", "/var/run", "/proc", "/dev"].map(PathBuf::from));
    let guarded: Vec<_> = guarded.collect();
    paths.retain(|path| {
        path.is_absolute()
            && path.exists()
            && !guarded.iter().any(|inner| inner.starts_with(real(path)))
    });
    paths.extend(boundary.paths.readable.iter().cloned());
    paths.retain(|path| !leads_through(path, root));
    paths
}

/// Whether the way to `path` has a link in the working folder, which a command could point at anything.
fn leads_through(path: &Path, root: &Path) -> bool {
    let mut has_link = false;
    crate::paths::follow_links(PathBuf::new(), path, |link| has_link |= link.starts_with(root));
    has_link
}
