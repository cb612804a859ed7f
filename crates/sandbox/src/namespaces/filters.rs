//! The seccomp and Landlock filters, which close the gaps that namespaces leave.

use std::{collections::BTreeMap, io};

use landlock::{
    AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, path_beneath_rules,
};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::layout::Layout;

const REFUSED: [libc::c_long; 14] = [
    // The kernel's keyrings hold credentials, and no namespace hides them.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // In a user namespace of its own, a command could otherwise drop the mounts that pin folders.
    libc::SYS_fsmount,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_umount2,
    // io_uring can open sockets without the system call that is checked below.
    libc::SYS_io_uring_setup,
    // These watch the whole machine.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
];
/// The network namespace confines these. Others, such as the sockets to a hypervisor, ignore it.
const SOCKET_FAMILIES: [libc::c_int; 4] =
    [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// On x86-64, every call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

pub(super) fn system_calls() -> io::Result<BpfProgram> {
    let compile = || -> Result<BpfProgram, BackendError> {
        let is_not = |family| {
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64)
        };
        let other_family =
            SeccompRule::new(SOCKET_FAMILIES.into_iter().map(is_not).collect::<Result<_, _>>()?)?;
        let calls = REFUSED
            .into_iter()
            .map(|call| (call, Vec::new()))
            .chain([(libc::SYS_socket, vec![other_family])]);
        let rules: BTreeMap<_, _> =
            calls.flat_map(|(call, rules)| [(call, rules.clone()), (call | X32, rules)]).collect();
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
            .try_into()
    };
    compile().map_err(io::Error::other)
}

/// Refuses a connection to any Unix socket that the command has not made itself, on the kernels that
/// can. A read-only mount does not stop one, and the survey sees only the sockets that are in the
/// working folder when the command starts.
pub(super) fn foreign_sockets(layout: &Layout<'_>) -> Option<RulesetCreated> {
    let writable = layout.trees.values().filter(|tree| tree.is_writable).map(|tree| &tree.source);
    // Landlock's right on a folder applies to everything that is mounted under it.
    let has_host_files =
        layout.trees.iter().any(|(place, tree)| place.starts_with("/tmp") && tree.source == *place);
    let shared = (!has_host_files).then(|| layout.site.private("tmp"));
    let build = || -> Result<_, RulesetError> {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            // Any ruleset forbids moving a file to another folder, unless it allows that.
            .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
            .create()?
            .add_rules(path_beneath_rules(writable, AccessFs::Refer))?
            .add_rules(path_beneath_rules(shared, AccessFs::ResolveUnix))
    };
    build().ok()
}
