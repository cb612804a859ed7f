//! Measures a sandboxed command against its limits on processes and memory.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::CommandLimits;

const DEFAULT_PROCESSES: u32 = 2048;
/// The kernel's own limit counts threads too. It holds until the next measurement ends the command.
const TASKS_A_PROCESS: u32 = 4;

/// A limit that a command has passed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Excess {
    Processes(u32),
    MemoryMib(u64),
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, key) = match self {
            Self::Processes(most) => (format!("{most} processes"), "max_processes"),
            Self::MemoryMib(most) => (format!("{most} MiB of memory"), "max_memory_mib"),
        };
        write!(
            f,
            "the command was ended, since it had over {amount}; `shell.{key}` in project.json sets that limit"
        )
    }
}

impl CommandLimits {
    fn processes(self) -> u32 {
        self.processes.unwrap_or(DEFAULT_PROCESSES)
    }

    pub(super) fn tasks(self) -> u32 {
        self.processes().saturating_mul(TASKS_A_PROCESS)
    }

    fn memory_mib(self) -> u64 {
        static MACHINE: OnceLock<u64> = OnceLock::new();
        self.memory_mib.unwrap_or_else(|| *MACHINE.get_or_init(machine_kib) / 1024 / 4 * 3)
    }

    /// The limit that the processes in the sandbox's own `/proc` have passed, if any.
    pub(super) fn excess(self, proc: &Path) -> Option<Excess> {
        let entries = proc.read_dir().ok()?.flatten();
        let processes =
            entries.filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit());
        let processes: Vec<_> =
            processes.map(|entry| entry.path()).take(self.processes() as usize + 1).collect();
        if processes.len() > self.processes() as usize {
            return Some(Excess::Processes(self.processes()));
        }
        let is_over = |file: &str, fields: [&str; 2]| {
            let of = |process: &PathBuf| {
                let text = fs::read_to_string(process.join(file)).unwrap_or_default();
                fields.iter().filter_map(|field| kib(&text, field)).sum::<u64>()
            };
            processes.iter().map(of).sum::<u64>() / 1024 > self.memory_mib()
        };
        // The quick figure counts a page once for each process that shares it, and the slow one once.
        (is_over("status", ["RssAnon:", "RssShmem:"])
            && is_over("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]))
        .then(|| Excess::MemoryMib(self.memory_mib()))
    }
}

fn kib(text: &str, field: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}

/// The memory of the machine, or of the container that llm-do is in.
fn machine_kib() -> u64 {
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let of_container =
        read("/sys/fs/cgroup/memory.max").trim().parse().ok().map(|bytes: u64| bytes / 1024);
    kib(&read("/proc/meminfo"), "MemTotal:")
        .into_iter()
        .chain(of_container)
        .min()
        .unwrap_or(u64::MAX)
}

/// Whether a process namespace has a highest process id of its own. Before Linux 6.14, setting that
/// as root would set the whole machine's.
pub(super) fn has_own_pid_max() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers =
        release.split(['.', '-']).map_while(|number| number.trim().parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version >= (6, 14))
}
