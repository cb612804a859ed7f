//! Cuts this process off from the world for good. It can then compute, read its stdin and write its
//! stdout, and nothing else.

use std::io;

/// Whether [`seal`] holds against code that has taken the process over.
pub const IS_COMPLETE: bool = cfg!(target_os = "linux");

/// Seals all threads of this process, and limits its memory.
///
/// # Errors
///
/// The kernel has refused.
pub fn seal(max_memory_bytes: u64) -> io::Result<()> {
    limit_resources(max_memory_bytes)?;
    #[cfg(target_os = "linux")]
    linux::filter_system_calls()?;
    Ok(())
}

#[cfg(unix)]
fn limit_resources(max_memory_bytes: u64) -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    // macOS does not enforce a limit on data, and may refuse to set one.
    let memory = cfg!(target_os = "linux").then_some((Resource::Data, max_memory_bytes));
    for (resource, most) in [(Resource::Core, 0), (Resource::Nofile, 0)].into_iter().chain(memory) {
        let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

#[cfg(not(unix))]
fn limit_resources(_: u64) -> io::Result<()> {
    Ok(())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{collections::BTreeMap, io};

    use seccompiler::{
        BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
        SeccompFilter, SeccompRule,
    };

    /// What an allocator, a lock, a timer and an exit need.
    const ALLOWED: [libc::c_long; 16] = [
        libc::SYS_brk,
        libc::SYS_madvise,
        libc::SYS_mprotect,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_futex,
        libc::SYS_sched_yield,
        libc::SYS_getrandom,
        libc::SYS_clock_gettime,
        libc::SYS_clock_nanosleep,
        libc::SYS_nanosleep,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];

    fn filter() -> Result<BpfProgram, BackendError> {
        let only_if = |argument, test, value: libc::c_int| {
            let condition =
                SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64)?;
            Ok::<_, BackendError>(vec![SeccompRule::new(vec![condition])?])
        };
        let mut rules: BTreeMap<_, _> = ALLOWED.map(|call| (call, Vec::new())).into();
        // The process may have inherited other descriptors from whoever started llm-do.
        rules.insert(libc::SYS_read, only_if(0, SeccompCmpOp::Eq, libc::STDIN_FILENO)?);
        rules.insert(libc::SYS_write, only_if(0, SeccompCmpOp::Eq, libc::STDOUT_FILENO)?);
        let is_anonymous = SeccompCmpOp::MaskedEq(libc::MAP_ANONYMOUS as u64);
        rules.insert(libc::SYS_mmap, only_if(3, is_anonymous, libc::MAP_ANONYMOUS)?);
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?
            .try_into()
    }

    pub(super) fn filter_system_calls() -> io::Result<()> {
        let filter = filter().map_err(io::Error::other)?;
        seccompiler::apply_filter_all_threads(&filter).map_err(io::Error::other)
    }

    #[cfg(test)]
    mod tests {
        use std::{fs, io::Write, net::TcpListener, process::Command};

        const FOLDER: &str = "SEALED_TEST_FOLDER";

        /// The test starts itself again, since a seal cannot be taken off.
        #[test]
        fn a_sealed_process_reaches_no_file_socket_or_program() {
            if let Ok(folder) = std::env::var(FOLDER) {
                std::env::set_current_dir(folder).unwrap();
                let mut open_before = fs::File::create("open").unwrap();
                crate::seal::seal(1 << 30).unwrap();
                let has_worked = [
                    fs::read("kept").is_ok(),
                    fs::remove_file("kept").is_ok(),
                    fs::create_dir("new").is_ok(),
                    open_before.write_all(b"text").is_ok(),
                    TcpListener::bind("127.0.0.1:0").is_ok(),
                    Command::new("/bin/true").spawn().is_ok(),
                    Vec::<u8>::new().try_reserve(2 << 30).is_ok(),
                ];
                let _ = writeln!(std::io::stdout(), "worked: {has_worked:?}");
                std::process::exit(0);
            }
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("kept"), "text").unwrap();
            let output = Command::new(std::env::current_exe().unwrap())
                .arg("a_sealed_process_reaches_no_file_socket_or_program")
                .env(FOLDER, folder.path())
                .output()
                .unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            assert!(printed.contains(&format!("worked: {:?}", [false; 7])), "{printed}");
        }
    }
}
