//! The system calls that take a new process into the sandbox.
//!
//! They run between `fork` and `exec`, where another thread may have held the allocator's lock. So
//! every path is made ready beforehand, and nothing in the child allocates.

#![expect(
    unsafe_code,
    reason = "namespaces are entered between fork and exec, by raw system calls"
)]

use std::{
    ffi::{CStr, CString},
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::Command,
    sync::Arc,
};

use landlock::RulesetCreated;
use rustix::{
    fs::{CWD, Mode, OFlags, mkdirat, openat, symlinkat},
    io::{Errno, Result},
    mount::{
        MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
        mount_change, move_mount, open_tree, unmount,
    },
    process::{
        Pid, Resource, Rlimit, Signal, WaitOptions, chdir, getrlimit, pivot_root,
        set_parent_process_death_signal, setrlimit, waitpid,
    },
    thread::{CapabilitySet, CapabilitySets, move_into_link_name_space, set_capabilities},
};
use seccompiler::BpfProgram;

use super::{
    file_calls, filters,
    holder::{Namespaces, checked, write_setting},
    layout::Layout,
    supervisor::Report,
    usage,
};

/// The exit code of a command whose sandbox could not be set up, as `env` and `docker` have it.
const NOT_STARTED: i32 = 125;
/// The kernel does not use the ids below this a second time.
const RESERVED_PIDS: u32 = 300;

/// A path in the new root, split into its components.
struct Place {
    folders: Vec<CString>,
    name: CString,
}

struct Graft {
    source: CString,
    place: Place,
    is_folder: bool,
    is_writable: bool,
}

/// A [`Layout`] in the form that system calls take.
struct Plan {
    namespaces: Arc<Namespaces>,
    /// Pairs of a source and the path that it is mounted over, read-only.
    covers: Vec<[CString; 2]>,
    pins: Vec<[CString; 2]>,
    grafts: Vec<Graft>,
    links: Vec<(Place, CString)>,
    /// Where the new root is put together.
    stage: CString,
    empty: CString,
    folder: CString,
    foreign_sockets: Option<RulesetCreated>,
    system_calls: BpfProgram,
    /// The filter that reports the command's changes to files, if it may make any.
    file_calls: Option<BpfProgram>,
    supervisor: Arc<UnixStream>,
    max_tasks: u32,
    /// The highest process id, where that can be set. Unlike the limit on tasks, it binds root too.
    pid_max: Option<String>,
}

fn c_path(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

impl Place {
    fn new(path: &Path) -> io::Result<Self> {
        let mut folders = path.iter().skip(1).map(c_path).collect::<io::Result<Vec<_>>>()?;
        Ok(Self { name: folders.pop().ok_or(io::ErrorKind::InvalidInput)?, folders })
    }

    /// Opens the parent folder, creating it if needed. No link is followed, since an earlier
    /// command may have left one in the shared `/tmp`.
    fn parent(&self, stage: &OwnedFd) -> Result<OwnedFd> {
        let top = rustix::io::fcntl_dupfd_cloexec(stage, 0)?;
        self.folders.iter().try_fold(top, |above, name| make_folder(above.as_fd(), name))
    }
}

fn make_folder(above: BorrowedFd<'_>, name: &CStr) -> Result<OwnedFd> {
    let _ = mkdirat(above, name, Mode::from(0o755));
    openat(
        above,
        name,
        OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

/// Has `command` run with `layout`. It reports to `supervisor` as it starts.
pub(super) fn confine(
    command: &mut Command,
    layout: &Layout<'_>,
    supervisor: Arc<UnixStream>,
) -> io::Result<()> {
    let mut plan = Plan::new(layout, supervisor)?;
    let enter = move || {
        if let Err((action, errno)) = plan.enter() {
            let mut message = io::Cursor::new([0; 256]);
            let _ = writeln!(
                message,
                "the sandbox cannot {action} (os error {})",
                errno.raw_os_error()
            );
            // SAFETY: the buffer has that many bytes, and `_exit` runs nothing of the parent's.
            unsafe {
                libc::write(
                    libc::STDERR_FILENO,
                    message.get_ref().as_ptr().cast(),
                    message.position() as usize,
                );
                libc::_exit(NOT_STARTED);
            }
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

impl Plan {
    fn new(layout: &Layout<'_>, supervisor: Arc<UnixStream>) -> io::Result<Self> {
        let site = layout.site;
        let max_tasks = site.limits.tasks();
        let pair = |(target, source): (&Path, &Path)| Ok([c_path(source)?, c_path(target)?]);
        let read_only = layout.read_only.iter().map(|path| (&**path, &**path));
        let covers = layout.covers.iter().rev().map(|(path, with)| (&**path, &**with));
        let (empty, file) = (site.private("empty"), site.private("unreadable"));
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        // Sort the innermost first, since each mount hides what is under it.
        let pins = layout
            .pins
            .iter()
            .rev()
            .map(|path| (&**path, if is_folder(path) { &*empty } else { &*file }));
        let grafts = layout.trees.iter().map(|(place, tree)| {
            let (source, is_writable) = (c_path(&tree.source)?, tree.is_writable);
            Ok(Graft {
                source,
                place: Place::new(place)?,
                is_folder: is_folder(&tree.source),
                is_writable,
            })
        });
        let links = layout.links.iter().filter(|(link, _)| !layout.is_visible(link));
        Ok(Self {
            namespaces: site.namespaces.clone(),
            covers: read_only.chain(covers).map(pair).collect::<io::Result<_>>()?,
            pins: pins.map(pair).collect::<io::Result<_>>()?,
            grafts: grafts.collect::<io::Result<_>>()?,
            links: links
                .map(|(link, target)| Ok((Place::new(link)?, c_path(target)?)))
                .collect::<io::Result<_>>()?,
            stage: c_path(site.private("stage"))?,
            empty: c_path(&empty)?,
            folder: c_path(&site.root)?,
            foreign_sockets: filters::foreign_sockets(layout),
            system_calls: filters::system_calls()?,
            file_calls: layout.is_writable().then(file_calls::filter).transpose()?,
            supervisor,
            max_tasks,
            pid_max: usage::has_own_pid_max()
                .then(|| max_tasks.saturating_add(RESERVED_PIDS).to_string()),
        })
    }

    /// Enters the sandbox. An error names the step that failed.
    fn enter(&mut self) -> std::result::Result<(), (&'static str, Errno)> {
        let failed = |action| move |errno| (action, errno);
        self.join_namespaces().map_err(failed("enter its namespaces"))?;
        continue_in_a_child(&self.supervisor).map_err(failed("start its first process"))?;
        self.set_limits().map_err(failed("set its limits"))?;
        self.cover().map_err(failed("hide and protect files"))?;
        let stage = self.build_root().map_err(failed("mount the files that it may read"))?;
        self.pin(&stage).map_err(failed("pin folders"))?;
        self.switch_root(&stage).map_err(failed("mount /proc and change its root"))?;
        self.give_up_rights().map_err(failed("give up its rights"))?;
        let listener = self.file_calls.as_ref().and_then(file_calls::install);
        let report = Report::Confined(listener.as_ref().map(AsFd::as_fd));
        report.send(&self.supervisor).map_err(failed("reach its supervisor"))
    }

    /// The supervisor ends a command that passes its limits. These keep the machine usable until then.
    fn set_limits(&self) -> Result<()> {
        // A container may forbid either of these two.
        let _ = write_setting(c"/proc/self/oom_score_adj", "1000");
        if let Some(pid_max) = &self.pid_max {
            let _ = write_setting(c"/proc/sys/kernel/pid_max", pid_max);
        }
        let most =
            getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX).min(self.max_tasks.into());
        setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })
    }

    fn join_namespaces(&self) -> Result<()> {
        move_into_link_name_space(self.namespaces.user.as_fd(), None)?;
        move_into_link_name_space(self.namespaces.network.as_fd(), None)?;
        // SAFETY: it takes no pointer.
        checked(unsafe {
            libc::unshare(
                libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS,
            )
        })
    }

    /// Mounts the covers on the host's paths, in this process's own mount namespace. The trees that
    /// are mounted in the new root afterwards include them.
    fn cover(&self) -> Result<()> {
        mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        self.covers.iter().try_for_each(mount_over)
    }

    fn build_root(&self) -> Result<OwnedFd> {
        mount(
            c"tmpfs",
            &*self.stage,
            c"tmpfs",
            MountFlags::NOSUID | MountFlags::NODEV,
            c"mode=755",
        )?;
        let stage = openat(CWD, &*self.stage, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        for Graft { source, place, is_folder, is_writable } in &self.grafts {
            let (tree, parent) = (copy_of(source)?, place.parent(&stage)?);
            if !is_writable {
                make_read_only(&tree, libc::AT_RECURSIVE)?;
            }
            let point = if *is_folder {
                make_folder(parent.as_fd(), &place.name)?
            } else {
                let flags = OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                openat(&parent, &*place.name, flags, Mode::from(0o644))?
            };
            attach(&tree, &point)?;
        }
        for (place, target) in &self.links {
            // It is there already if an earlier command has made it in their `/tmp`.
            let _ = symlinkat(&**target, place.parent(&stage)?, &*place.name);
        }
        Ok(stage)
    }

    /// Pins folders, so that they cannot be renamed or removed. The kernel forbids that for
    /// anything that is a mount point anywhere in the namespace. So the pins are mounted in a
    /// second, hidden copy of the working folder. In the copy that the command uses they would stop
    /// files from being moved across them.
    fn pin(&self, stage: &OwnedFd) -> Result<()> {
        if self.pins.is_empty() {
            return Ok(());
        }
        self.pins.iter().try_for_each(mount_over)?;
        attach(&copy_of(&self.folder)?, &make_folder(stage.as_fd(), c".pins")?)?;
        let lid = copy_of(&self.empty)?;
        make_read_only(&lid, 0)?;
        attach(&lid, &make_folder(stage.as_fd(), c".pins")?)
    }

    fn switch_root(&self, stage: &OwnedFd) -> Result<()> {
        chdir(&*self.stage)?;
        make_folder(stage.as_fd(), c"proc")?;
        make_folder(make_folder(stage.as_fd(), c"dev")?.as_fd(), c"pts")?;
        let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
        // Read-only, since root could otherwise change the kernel's settings there.
        mount(c"proc", c"proc", c"proc", inert | MountFlags::NODEV | MountFlags::RDONLY, None)?;
        mount(c"devpts", c"dev/pts", c"devpts", inert, c"newinstance,ptmxmode=666")?;
        make_read_only(stage, 0)?;
        pivot_root(c".", c".")?;
        unmount(c".", UnmountFlags::DETACH)?;
        chdir(&*self.folder)
    }

    fn give_up_rights(&mut self) -> Result<()> {
        let kept = self.namespaces.kept;
        // SAFETY: these calls take no pointer.
        unsafe {
            // The loop ends at the first number that this kernel has no capability for.
            (0..64)
                .filter(|number| kept.bits() >> number & 1 == 0)
                .take_while(|&number: &libc::c_ulong| {
                    libc::prctl(libc::PR_CAPBSET_DROP, number, 0, 0, 0) == 0
                })
                .count();
            // Whoever started llm-do may have left a socket or a terminal open in it.
            checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
        }

        set_capabilities(
            None,
            CapabilitySets {
                effective: kept,
                permitted: kept,
                inheritable: CapabilitySet::empty(),
            },
        )?;
        if let Some(ruleset) = self.foreign_sockets.take() {
            ruleset.restrict_self().map_err(|_| Errno::PERM)?;
        }
        // This also sets `no_new_privs`, so that running a program cannot gain privileges.
        seccompiler::apply_filter(&self.system_calls).map_err(|_| Errno::PERM)
    }
}

/// Forks, because only a child enters a new PID namespace. The child is its first process, and when
/// that ends all the others do. This process stays outside, waits, and exits as the child did. Each
/// of the two dies with its parent.
fn continue_in_a_child(supervisor: &UnixStream) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // SAFETY: this process has one thread, and both sides go on with system calls alone.
    let child = unsafe { libc::fork() };
    checked(child)?;
    let Some(child) = Pid::from_raw(child) else {
        return set_parent_process_death_signal(Some(Signal::KILL));
    };
    Report::Started(child).send(supervisor)?;
    // SAFETY: all zeros is a valid signal set, and no file of this process is used again.
    unsafe {
        // Block signals here. A request to terminate is for the command, which may want to clean up
        // first.
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&raw mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const signals, std::ptr::null_mut());
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
    }
    let status =
        waitpid(Some(child), WaitOptions::empty()).ok().flatten().map(|(_, status)| status);
    let code = status.and_then(|status| {
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    });
    // SAFETY: it runs nothing of the parent's.
    unsafe { libc::_exit(code.unwrap_or(NOT_STARTED)) }
}

/// Clones the mounts at `path` and under it, as a detached tree.
fn copy_of(path: &CStr) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    open_tree(CWD, path, flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)
}

fn attach(tree: &OwnedFd, point: &OwnedFd) -> Result<()> {
    move_mount(
        tree,
        c"",
        point,
        c"",
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
    )
}

fn mount_over([source, target]: &[CString; 2]) -> Result<()> {
    let mounted = copy_of(source).and_then(|tree| {
        make_read_only(&tree, libc::AT_RECURSIVE)?;
        move_mount(&tree, c"", CWD, &**target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
    });
    // A file that has gone since the survey needs no guard.
    mounted.or_else(|errno| {
        if errno == Errno::NOENT && rustix::fs::lstat(&**target).is_err() {
            Ok(())
        } else {
            Err(errno)
        }
    })
}

fn make_read_only(tree: &OwnedFd, flags: libc::c_int) -> Result<()> {
    // The four fields of `struct mount_attr`, of which the first is the attributes to set.
    const READ_ONLY: [u64; 4] = [1, 0, 0, 0];
    let (attributes, flags) = (READ_ONLY, flags | libc::AT_EMPTY_PATH);
    // SAFETY: the path and the attributes outlive the call, which only reads them.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            attributes.as_ptr(),
            size_of_val(&attributes),
        )
    })
}
