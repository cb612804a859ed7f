//! Masks the objects of a repository that hold what a model may not read: a secret that is staged or
//! stashed, and every version of a denied file.
//!
//! Each gets a stand-in. A loose object's file is covered with it. A pack cannot be covered in part,
//! so there a replacement ref points git to the stand-in.

use std::{
    collections::{BTreeMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    layout::Layout,
    repository::{Repository, Tracked, notice, run},
};
use crate::boundary::{Access, ReadPolicy, SecretFile, git};

/// Each takes a mount. Past this, the whole store of objects is hidden.
const MAX_LOOSE_OBJECTS: usize = 2000;

pub(super) struct MaskedObjects {
    /// The repository's own folder of objects, and the one with the stand-ins.
    real: PathBuf,
    own: PathBuf,
    /// For each object, its stand-in.
    stand_ins: BTreeMap<String, String>,
    /// It could not be found out which objects are to be masked.
    hides_all: bool,
}

fn file_of(objects: &Path, object: &str) -> PathBuf {
    let (start, rest) = object.split_at_checked(2).unwrap_or_default();
    objects.join(start).join(rest)
}

impl MaskedObjects {
    /// Makes the stand-ins in the folder `own`. `tracked` is all of the index, and `staged` those of
    /// its hidden files that differ from the last commit.
    pub(super) fn new(
        repository: &Repository<'_>,
        policy: &ReadPolicy,
        tracked: &[Tracked<'_>],
        staged: &[&Tracked<'_>],
        own: PathBuf,
    ) -> Self {
        let real = repository.history()[1].join("objects");
        let mut objects = Self { real, own, stand_ins: BTreeMap::new(), hides_all: false };
        let masked = objects
            .mask_uncommitted(repository, policy, staged)
            .and_then(|()| objects.mask_denied(repository, policy, tracked));
        objects.hides_all = masked.is_err();
        objects
    }

    fn store(&self, repository: &Repository<'_>, text: &str) -> io::Result<String> {
        let mut hash = repository.git(&["hash-object", "-w", "--no-filters", "--stdin"])?;
        let object = run(hash.env("GIT_OBJECT_DIRECTORY", &self.own), text.as_bytes())?;
        Ok(String::from_utf8_lossy(object.trim_ascii()).into_owned())
    }

    fn mask_uncommitted(
        &mut self,
        repository: &Repository<'_>,
        policy: &ReadPolicy,
        staged: &[&Tracked<'_>],
    ) -> io::Result<()> {
        let staged = staged.iter().map(|file| (file.object.to_owned(), file.path.to_owned()));
        for (object, path) in staged.chain(git::stashed(repository.top, repository.environment)) {
            let whole = repository.top.join(&path);
            if SecretFile::named(&whole).is_none() && matches!(policy.access(&whole), Access::Open)
            {
                continue;
            }
            // This fails for a submodule, which has nothing to mask.
            let Ok(content) = run(&mut repository.git(&["cat-file", "blob", &object])?, &[]) else {
                continue;
            };
            let shown =
                match policy.access_to_text(&whole, &whole, &String::from_utf8_lossy(&content)) {
                    Access::Open => continue,
                    Access::Masked(masked) => masked.text,
                    Access::Secret | Access::Refused(_) => notice(),
                };
            self.stand_ins.insert(object, self.store(repository, &shown)?);
        }
        Ok(())
    }

    fn mask_denied(
        &mut self,
        repository: &Repository<'_>,
        policy: &ReadPolicy,
        tracked: &[Tracked<'_>],
    ) -> io::Result<()> {
        let is_refused = |path: &Path| policy.refusal(&repository.top.join(path)).is_some();
        let (denied, others): (Vec<_>, Vec<_>) =
            tracked.iter().partition(|file| is_refused(file.path));
        let topmost = denied
            .iter()
            .filter_map(|file| file.path.ancestors().take_while(|up| is_refused(up)).last());
        let topmost: HashSet<_> = topmost.collect();
        if topmost.is_empty() {
            return Ok(());
        }
        let mut log = repository.git(&[
            "--literal-pathspecs",
            "log",
            "--all",
            "--full-history",
            "-m",
            "--raw",
            "--root",
            "--no-abbrev",
            "--no-renames",
            "--no-show-signature",
            "--format=",
            "--",
        ])?;
        let changes = run(log.args(topmost.iter().map(|path| Path::new(".").join(path))), &[])?;
        let changes = String::from_utf8_lossy(&changes);
        // A line has the two modes, and then the two objects.
        let versions = changes.lines().filter_map(|line| line.strip_prefix(':')?.split(' ').nth(3));
        // An object that an ordinary file has too, such as the empty one, hides nothing.
        let open: HashSet<_> = others.iter().map(|file| file.object).collect();
        let hidden = versions
            .filter(|object| !open.contains(object) && object.contains(|digit| digit != '0'));
        let stand_in = self.store(repository, &notice())?;
        self.stand_ins.extend(hidden.map(|object| (object.to_owned(), stand_in.clone())));
        Ok(())
    }

    /// Returns the folder that git has to be given as a second store of objects, if any.
    pub(super) fn apply(&self, layout: &mut Layout<'_>) -> io::Result<Option<&Path>> {
        let loose =
            self.stand_ins.iter().filter(|(object, _)| file_of(&self.real, object).exists());
        let loose: Vec<_> = loose.collect();
        if self.hides_all || loose.len() > MAX_LOOSE_OBJECTS {
            layout.hide(&self.real);
            return Ok(None);
        }
        for (object, stand_in) in &loose {
            layout.cover(&file_of(&self.real, object), file_of(&self.own, stand_in));
        }
        let has_packs =
            || self.real.join("pack").read_dir().is_ok_and(|mut packs| packs.next().is_some());
        if self.stand_ins.is_empty() || !has_packs() {
            return Ok(None);
        }
        let (refs, own_refs) =
            (self.real.with_file_name("packed-refs"), self.own.with_file_name("packed-refs"));
        let Ok(listed) = fs::read_to_string(&refs) else {
            // There is nowhere to put a replacement, so only loose objects can be masked.
            if loose.len() < self.stand_ins.len() {
                layout.hide(&self.real);
            }
            return Ok(None);
        };
        if !own_refs.exists() {
            let added = self
                .stand_ins
                .iter()
                .map(|(object, stand_in)| format!("{stand_in} refs/replace/{object}\n"));
            fs::write(&own_refs, listed.replacen(" sorted", "", 1) + &added.collect::<String>())?;
        }
        layout.cover(&refs, own_refs);
        Ok(Some(&self.own))
    }
}
