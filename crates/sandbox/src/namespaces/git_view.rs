//! Makes git in the sandbox say what it says outside, although the sandbox hides files from it.
//!
//! Git would report a masked file as changed, and each file beside the working folder as deleted.
//! So it gets an index of its own, in which those that have not changed are taken on trust, and a
//! stand-in for each that has. `git_objects` masks what is in the history.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use llm_do_worktree::Stamp;
use tempfile::TempDir;

use super::{
    git_objects::MaskedObjects,
    layout::Layout,
    repository::{Repository, Tracked, fields, notice, path_of, run, tracked_files},
};
use crate::boundary::{Access, PLACEHOLDER, ReadPolicy, SecretFile};

/// Of the files beside the working folder, git is shown no larger one, and no more than this many.
const MAX_SHOWN_BYTES: u64 = 4 << 20;
const MAX_SHOWN_FILES: usize = 5000;
/// The files in the folders above the working folder that say how git treats what is in it.
const RULE_FILES: [&str; 3] = [".gitignore", ".gitattributes", ".mailmap"];

/// What a view was made from: the real index, refs and stashes, and the paths that were covered.
type Basis = ([Option<Stamp>; 3], Vec<PathBuf>);

pub(super) struct GitView {
    /// It holds `index`, `objects`, `notice`, and in `top` the stand-ins beside the working folder.
    folder: TempDir,
    basis: Basis,
    has_index: bool,
    /// The hidden files that have changed. Git has to read something there, to see that.
    changed: Vec<PathBuf>,
    objects: Option<MaskedObjects>,
}

impl Repository<'_> {
    fn basis(&self, layout: &Layout<'_>) -> Basis {
        let [own, common] = self.history();
        let files = [own.join("index"), common.join("packed-refs"), common.join("logs/refs/stash")];
        let stamps = files.map(|file| file.metadata().ok().as_ref().map(Stamp::of));
        (stamps, layout.covers.keys().cloned().collect())
    }
}

impl GitView {
    /// Makes the view in a new folder under `place`. `layout` has all that is hidden.
    pub(super) fn new(
        repository: &Repository<'_>,
        layout: &Layout<'_>,
        policy: &ReadPolicy,
        place: &Path,
    ) -> io::Result<Self> {
        let folder = tempfile::tempdir_in(place)?;
        for name in ["objects", "top"] {
            fs::create_dir(folder.path().join(name))?;
        }
        fs::write(folder.path().join("notice"), notice())?;
        let basis = repository.basis(layout);
        let mut view = Self { folder, basis, has_index: false, changed: Vec::new(), objects: None };
        let above = repository
            .root
            .ancestors()
            .skip(1)
            .filter_map(|up| up.strip_prefix(repository.top).ok());
        for path in above.flat_map(|folder| RULE_FILES.map(|name| folder.join(name))) {
            view.stand_in(repository.top, &path, policy)?;
        }
        // Where git fails out here, it fails in the sandbox too, and says why.
        if let Ok(listed) =
            repository.git(&["ls-files", "-z", "--stage"]).and_then(|mut git| run(&mut git, &[]))
        {
            let (tracked, mut staged): (Vec<_>, _) = (tracked_files(&listed).collect(), Vec::new());
            view.has_index =
                view.make_index(repository, layout, policy, &tracked, &mut staged).unwrap_or(false);
            view.objects = Some(MaskedObjects::new(
                repository,
                policy,
                &tracked,
                &staged,
                view.own("objects"),
            ));
        }
        Ok(view)
    }

    pub(super) fn is_current(&self, repository: &Repository<'_>, layout: &Layout<'_>) -> bool {
        self.basis == repository.basis(layout)
    }

    fn own(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns whether an index was needed. It adds the hidden files that are staged to `staged`.
    fn make_index<'t>(
        &mut self,
        repository: &Repository<'_>,
        layout: &Layout<'_>,
        policy: &ReadPolicy,
        tracked: &'t [Tracked<'t>],
        staged: &mut Vec<&'t Tracked<'t>>,
    ) -> io::Result<bool> {
        let (top, [history, _]) = (repository.top, repository.history());
        let is_unseen = |file: &&Tracked<'_>| {
            let whole = top.join(file.path);
            repository.is_beside(&whole)
                || layout.covers.contains_key(&whole)
                || policy.refusal(&whole).is_some()
                || (SecretFile::named(&whole).is_some() && !whole.exists())
        };
        let unseen: Vec<_> = tracked.iter().filter(is_unseen).collect();
        let shows_untracked = top != repository.root && !repository.is_visible;
        if unseen.is_empty() && !shows_untracked {
            return Ok(false);
        }
        let untracked = if shows_untracked { "-unormal" } else { "-uno" };
        let status =
            ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", untracked];
        let status = run(&mut repository.git(&status)?, &[])?;
        let states = fields(&status).filter_map(|line| Some((line.get(3..)?, [line[0], line[1]])));
        let mut changes = HashMap::new();
        for (name, state) in states {
            if state != *b"??" {
                changes.insert(path_of(name), state);
            } else if repository.is_beside(&top.join(path_of(name)))
                && changes.len() < MAX_SHOWN_FILES
            {
                // Git names a new folder only if there is a file in it.
                let inside: &[u8] = if name.ends_with(b"/") { PLACEHOLDER.as_bytes() } else { b"" };
                self.put(path_of(&[name, inside].concat()), b"")?;
            }
        }

        let mut trusted = Vec::new();
        for file in unseen {
            let (whole, name) = (top.join(file.path), file.path.as_os_str().as_bytes());
            let [in_index, on_disk] = changes.get(file.path).copied().unwrap_or(*b"  ");
            if in_index != b' ' {
                staged.push(file);
            }
            let is_in_hidden_folder =
                whole.parent().is_some_and(|folder| policy.refusal(folder).is_some());
            match on_disk {
                b'D' => {}
                _ if on_disk == b' ' || is_in_hidden_folder => {
                    trusted.extend(
                        [name, b"\0"].concat().into_iter().filter(|_| !file.is_in_conflict),
                    );
                }
                _ if repository.is_beside(&whole) => self.stand_in(top, file.path, policy)?,
                _ if matches!(policy.access(&whole), Access::Masked(_)) => {}
                _ => self.changed.push(whole),
            }
        }
        // Git compares the time of its index with those of the files, so the copy keeps that.
        let index = history.join("index");
        fs::copy(&index, self.own("index"))?;
        fs::File::open(self.own("index"))?.set_modified(index.metadata()?.modified()?)?;
        if !trusted.is_empty() {
            let mut update =
                repository.git(&["update-index", "-z", "--assume-unchanged", "--stdin"])?;
            run(update.env("GIT_INDEX_FILE", self.own("index")), &trusted)?;
        }
        Ok(true)
    }

    /// Shows git what a model may see of the file at `path`, which is beside the working folder.
    fn stand_in(&self, top: &Path, path: &Path, policy: &ReadPolicy) -> io::Result<()> {
        let whole = top.join(path);
        let Ok(found) = whole.symlink_metadata() else { return Ok(()) };
        match policy.access(&whole) {
            Access::Open if found.is_file() && found.len() <= MAX_SHOWN_BYTES => {
                self.put(path, &fs::read(&whole)?)?;
                fs::set_permissions(self.own("top").join(path), found.permissions())
            }
            Access::Open if found.is_symlink() => {
                // This makes the folders that the link is in.
                self.put(path, b"")?;
                fs::remove_file(self.own("top").join(path))?;
                std::os::unix::fs::symlink(whole.read_link()?, self.own("top").join(path))
            }
            Access::Masked(masked) => self.put(path, masked.text.as_bytes()),
            _ => self.put(path, notice().as_bytes()),
        }
    }

    fn put(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let place = self.own("top").join(path);
        fs::create_dir_all(place.parent().unwrap_or(&place))?;
        // The first copy may be read-only.
        let _ = fs::remove_file(&place);
        fs::write(place, content)
    }

    /// Adds the view to a layout. Returns the folder that git has to be given as a second store of
    /// objects, if any.
    pub(super) fn apply(
        &self,
        repository: &Repository<'_>,
        layout: &mut Layout<'_>,
    ) -> io::Result<Option<&Path>> {
        if repository.top != repository.root && !repository.is_visible {
            layout.mount(repository.top, self.own("top"), true);
        }
        if self.has_index {
            layout.cover(&repository.history()[0].join("index"), self.own("index"));
        }
        for path in &self.changed {
            layout.cover(path, self.own("notice"));
        }
        self.objects.as_ref().map_or(Ok(None), |objects| objects.apply(layout))
    }
}
