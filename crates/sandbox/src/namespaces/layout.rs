//! Decides which files one command can see and change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use llm_do_worktree::is_placeholder;

use super::{placeholder::Placeholder, readable, site::Site};
use crate::{
    boundary::{Access, Credentials, ReadPolicy},
    paths::{follow_links, real},
};

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// A file or a folder of the host, as a part of the sandbox.
pub(super) struct Tree {
    pub(super) source: PathBuf,
    pub(super) is_writable: bool,
}

pub(super) struct Layout<'a> {
    pub(super) site: &'a Site,
    /// The trees, by their paths in the sandbox. Nothing else exists there.
    pub(super) trees: BTreeMap<PathBuf, Tree>,
    /// The links that lead to them, and their targets.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// Paths in the working folder that cannot be changed.
    pub(super) read_only: BTreeSet<PathBuf>,
    /// Paths, and what is seen in their place.
    pub(super) covers: BTreeMap<PathBuf, PathBuf>,
    /// Folders and links that must not be renamed or removed, or a command could swap what they
    /// lead to.
    pub(super) pins: BTreeSet<PathBuf>,
    pub(super) placeholders: Vec<Placeholder>,
    /// The credentials of the masked files.
    pub(super) credentials: Credentials,
}

impl<'a> Layout<'a> {
    /// The layout that every command starts from, with the working folder read-only. `of_git` has
    /// the paths outside it that git needs.
    pub(super) fn of_system(
        site: &'a Site,
        policy: &ReadPolicy,
        of_git: &[PathBuf],
    ) -> io::Result<Self> {
        let mut layout = Self {
            site,
            trees: BTreeMap::new(),
            links: DEVICE_LINKS.iter().map(|(link, target)| (link.into(), target.into())).collect(),
            read_only: BTreeSet::new(),
            covers: BTreeMap::new(),
            pins: BTreeSet::new(),
            placeholders: Vec::new(),
            credentials: Credentials::default(),
        };
        let (root, boundary) = (&site.root, &site.boundary);
        let devices = DEVICES.iter().map(PathBuf::from);
        let named = readable::paths(boundary, root, of_git)
            .into_iter()
            .chain(devices)
            .chain([boundary.environment.folder()]);
        let found: BTreeSet<_> =
            named.filter_map(|path| layout.follow(&path)).filter(|path| path.exists()).collect();
        for path in found {
            let is_hidden = policy.hidden_paths().any(|hidden| path.starts_with(hidden));
            if !is_hidden && (path == *root || !layout.is_visible(&path)) {
                layout.trees.insert(path.clone(), Tree { source: path, is_writable: false });
            }
        }
        for path in policy.hidden_paths().filter(|path| path.exists()) {
            layout.hide(path);
        }
        if policy.refusal(root).is_some() {
            layout.hide(root);
        }
        let home = boundary.home_folder().and_then(|home| layout.follow(&home));
        let home = home.filter(|home| home.parent().is_some()).map(|home| (home, "home"));
        let is_free =
            |(place, _): &(PathBuf, &str)| place.is_absolute() && !layout.is_visible(place);
        let own = [("/tmp".into(), "tmp"), ("/dev/shm".into(), "shm")].into_iter().chain(home);
        for (place, name) in own.filter(is_free).collect::<Vec<_>>() {
            layout.mount(&place, site.private(name), true);
        }
        Ok(layout)
    }

    /// Where `path` leads. The links on the way are made in the sandbox too.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        follow_links(PathBuf::new(), path, |link| {
            self.links.extend(link.read_link().ok().map(|target| (link.to_owned(), target)));
        })
    }

    /// Whether the sandbox has the host's own `path`.
    pub(super) fn is_visible(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.trees.get(above).is_some_and(|tree| tree.source == above))
    }

    pub(super) fn hide(&mut self, path: &Path) {
        // An empty folder, since test runners fail on one that they cannot list.
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        self.cover(path, self.site.private(if is_folder { "empty" } else { "unreadable" }));
    }

    pub(super) fn cover(&mut self, path: &Path, with: PathBuf) {
        if self.is_visible(path) {
            self.covers.insert(path.to_owned(), with);
            self.pin(path.parent().unwrap_or(path));
        }
    }

    pub(super) fn pin(&mut self, path: &Path) {
        let root = &self.site.root;
        let inside = path.ancestors().take_while(|above| above.starts_with(root) && above != root);
        self.pins.extend(inside.map(Path::to_owned));
    }

    /// Puts the host's `source` at `place`.
    pub(super) fn mount(&mut self, place: &Path, source: PathBuf, is_writable: bool) {
        self.trees.insert(place.to_owned(), Tree { source, is_writable });
    }

    /// Shows as much of the file at `path` as `access` allows.
    pub(super) fn restrict(&mut self, path: &Path, access: Access) -> io::Result<()> {
        match access {
            Access::Open => {}
            Access::Secret | Access::Refused(_) => self.hide(path),
            Access::Masked(masked) => {
                let digest = sha1_smol::Sha1::from(&masked.text).digest();
                let copy = self.site.private(&digest.to_string());
                if !copy.exists() {
                    fs::write(&copy, &masked.text)?;
                }
                self.cover(path, copy);
                self.credentials.extend(&masked.credentials);
            }
        }
        Ok(())
    }

    pub(super) fn is_writable(&self) -> bool {
        self.trees.get(&self.site.root).is_some_and(|tree| tree.is_writable)
    }

    /// Makes the working folder writable, except for `paths`, which can be neither changed nor
    /// created.
    pub(super) fn allow_writes_but(
        &mut self,
        paths: impl Iterator<Item = PathBuf>,
    ) -> io::Result<()> {
        let root = &self.site.root;
        for path in paths.collect::<BTreeSet<_>>() {
            follow_links(PathBuf::new(), &path, |link| self.pin(link));
            let path = real(&path);
            if path.starts_with(root)
                && !path.ancestors().any(|above| self.read_only.contains(above))
            {
                let guarded = self.occupy(&path)?;
                self.pin(guarded.parent().unwrap_or(&guarded));
                self.read_only.insert(guarded);
            }
        }
        if let Some(tree) = self.trees.get_mut(root) {
            tree.is_writable = true;
        }
        Ok(())
    }

    /// Returns the path to mount read-only in order to protect `path`. That is `path` itself or, if
    /// it does not exist, something that blocks its creation.
    fn occupy(&mut self, path: &Path) -> io::Result<PathBuf> {
        let is_missing =
            |path: &&Path| !path.symlink_metadata().is_ok_and(|found| !is_placeholder(&found));
        let Some(first_missing) = path.ancestors().take_while(is_missing).last() else {
            return Ok(path.into());
        };
        match Placeholder::hold(first_missing) {
            Ok(placeholder) => {
                self.placeholders.extend(placeholder);
                Ok(first_missing.into())
            }
            // The parent is a file or is not writable. Protect the parent, so that it stays that
            // way.
            Err(error) if error.raw_os_error().is_some() => {
                Ok(first_missing.parent().unwrap_or(path).into())
            }
            Err(error) => Err(error),
        }
    }
}
