//! Blocks the system calls that could bypass the firewall or leave the sandbox. Some runtimes filter none themselves.

use anyhow::Result;
use nix::libc::{self, c_long};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use std::{collections::BTreeMap, env::consts::ARCH};

/// Whether a process may make a user namespace, or join any namespace. Only the engine of the containers may.
#[derive(Clone, Copy, PartialEq)]
pub enum Namespaces {
    Refused,
    Permitted,
}

pub fn load(namespaces: Namespaces) -> Result<()> {
    let argument = |index, operator, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value);
    // nftables filters only IP. Another family, such as AF_VSOCK, could reach a VM's host.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = families.iter().map(|&family| argument(0, SeccompCmpOp::Ne, family as u64));
    let other_family = SeccompRule::new(other_family.collect::<Result<_, _>>()?)?;
    // A new user namespace would give capabilities back.
    let flag = libc::CLONE_NEWUSER as u64;
    let new_user_namespace = SeccompRule::new(vec![argument(0, SeccompCmpOp::MaskedEq(flag), flag)?])?;
    // TIOCSTI and TIOCLINUX can type into the user's terminal.
    let request = |request| SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, request)?]);

    let mut calls = vec![
        (libc::SYS_ioctl, vec![request(libc::TIOCSTI)?, request(libc::TIOCLINUX)?]),
        (libc::SYS_bpf, vec![]),
        // io_uring can make sockets without a system call that seccomp sees.
        (libc::SYS_io_uring_setup, vec![]),
        // The keyrings of the agent's uid are those of the same uid on the host.
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_request_key, vec![]),
    ];
    let mut sockets = vec![other_family];
    if namespaces == Namespaces::Refused {
        calls.extend([
            (libc::SYS_clone, vec![new_user_namespace.clone()]),
            (libc::SYS_unshare, vec![new_user_namespace]),
            (libc::SYS_setns, vec![]),
        ]);
    } else {
        // Its capabilities would open these kinds in a network of its own. The second is the old way to an AF_PACKET socket.
        const SOCK_PACKET: i32 = 10;
        for family in [libc::AF_INET, libc::AF_INET6] {
            for kind in [libc::SOCK_RAW, SOCK_PACKET] {
                let is_of_kind = argument(1, SeccompCmpOp::MaskedEq(0xf), kind as u64)?;
                sockets.push(SeccompRule::new(vec![argument(0, SeccompCmpOp::Eq, family as u64)?, is_of_kind])?);
            }
        }
    }
    calls.push((libc::SYS_socket, sockets));
    refuse(libc::EPERM, calls)?;
    // Their flags are behind a pointer, which a filter can't follow. On ENOSYS programs use the older calls. No filter of the
    // engine's reads such flags.
    match namespaces {
        Namespaces::Refused => refuse(libc::ENOSYS, vec![(libc::SYS_clone3, vec![]), (libc::SYS_openat2, vec![])]),
        Namespaces::Permitted => Ok(()),
    }
}

/// For containers, Docker's or Podman's own filter is off, since it refuses namespaces. This refuses the other calls that such a
/// filter does, as far as they are open to a process that has capabilities only in a user namespace.
pub fn stand_in_for_the_runtimes() -> Result<()> {
    let calls = [
        libc::SYS_fanotify_init,
        libc::SYS_get_mempolicy,
        libc::SYS_kcmp,
        libc::SYS_mbind,
        libc::SYS_migrate_pages,
        libc::SYS_move_pages,
        libc::SYS_open_by_handle_at,
        libc::SYS_perf_event_open,
        libc::SYS_pidfd_getfd,
        libc::SYS_process_madvise,
        libc::SYS_quotactl,
        libc::SYS_set_mempolicy,
        libc::SYS_syslog,
        libc::SYS_userfaultfd,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_sysfs,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_uselib,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_ustat,
    ];
    refuse(libc::EPERM, calls.map(|call| (call, vec![])).into())
}

/// The sandbox's disk is on the host, where a setuid file would give the user's rights to anyone who could reach it.
pub fn forbid_setuid_files() -> Result<()> {
    const SYS_FCHMODAT2: c_long = 452;
    // Each call, and which of its arguments is the mode.
    let calls = [
        (libc::SYS_fchmod, 1),
        (libc::SYS_fchmodat, 2),
        (SYS_FCHMODAT2, 2),
        (libc::SYS_mknodat, 2),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, 1),
    ];
    let opens = [
        (libc::SYS_openat, 3),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, 2),
    ];
    let has = |index, bits: u32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(bits.into()), bits.into())
    };
    let mut rules = Vec::new();
    for (number, mode) in calls {
        rules.push((number, vec![SeccompRule::new(vec![has(mode, libc::S_ISUID)?])?]));
    }
    for (number, mode) in opens {
        let rule = |flag| SeccompRule::new(vec![has(mode - 1, flag as u32)?, has(mode, libc::S_ISUID)?]);
        rules.push((number, vec![rule(libc::O_CREAT)?, rule(libc::O_TMPFILE)?]));
    }
    refuse(libc::EPERM, rules)
}

/// A call with no rule is always refused. A call of another architecture, such as i386, ends the process.
fn refuse(errno: i32, calls: Vec<(c_long, Vec<SeccompRule>)>) -> Result<()> {
    let mut rules = BTreeMap::new();
    for (number, conditions) in calls {
        if ARCH == "x86_64" {
            rules.insert(x32(number), Vec::new());
        }
        rules.insert(number, conditions);
    }
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// The call's number in the x32 ABI, which seccomp reports as x86-64 although its numbers differ.
fn x32(number: c_long) -> c_long {
    0x4000_0000 | if number == libc::SYS_ioctl { 514 } else { number }
}
