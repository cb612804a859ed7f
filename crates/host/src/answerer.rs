//! The account and the machine of this process, for the record of an approval.

use std::{fs, process::Command, sync::LazyLock};

use llm_do_project::{
    events::{AnswerChannel, Answerer},
    runtime::environment::variable,
};

static USER: LazyLock<Option<String>> = LazyLock::new(|| {
    // Ask the system first, since anybody can set a variable.
    account().or_else(|| output_of("id", "-un")).or_else(|| variable("USERNAME"))
});

static HOST: LazyLock<Option<String>> = LazyLock::new(|| {
    let of_kernel = fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let of_kernel = of_kernel.map(|name| name.trim().to_owned());
    of_kernel.or_else(|| output_of("uname", "-n")).or_else(|| variable("COMPUTERNAME"))
});

/// Somebody who answers through `via`, under the account and on the machine of this process.
pub fn local_answerer(via: AnswerChannel) -> Answerer {
    Answerer::new(via).with_user(USER.as_deref()).with_host(HOST.as_deref())
}

/// The name of a local account on Linux, found without starting a process.
fn account() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
    let id = ids.split_whitespace().next()?;
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    let own = accounts.lines().find(|line| line.split(':').nth(2) == Some(id))?;
    own.split(':').next().map(String::from)
}

/// Runs the system's own program, and not whichever comes first on the `PATH`.
fn output_of(program: &str, flag: &str) -> Option<String> {
    let output = Command::new(format!("/usr/bin/{program}")).arg(flag).output().ok()?;
    let name = String::from_utf8(output.stdout).ok()?;
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}
