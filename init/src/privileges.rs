//! Gives up root for good, and reads the result back from the kernel.

use crate::{
    seccomp::{self, Namespaces},
    sys,
};
use anyhow::{Context, Result, ensure};
use caps::{CapSet, Capability, Capability::*, CapsHashSet};
use nix::{
    sys::prctl,
    unistd::{Gid, Uid, setgroups, setresgid, setresuid},
};
use std::fs;

/// Leaves this process, which must have one thread, with `keep` and no way to gain more.
pub fn drop_to(uid: Uid, gid: Gid, keep: &[Capability]) -> Result<()> {
    drop_ids([uid, uid], gid, keep, Namespaces::Refused)
}

/// The same for the process that makes the containers' user namespace, and then ends.
pub fn drop_to_map_ids(uid: Uid, gid: Gid) -> Result<()> {
    drop_ids([uid, uid], gid, &[CAP_SETUID, CAP_SETGID], Namespaces::Permitted)
}

/// The same with no capability, for a process whose children each `settle_on` one of these two uids.
pub fn drop_to_either(real: Uid, effective: Uid, gid: Gid) -> Result<()> {
    drop_ids([real, effective], gid, &[], Namespaces::Refused)
}

pub fn settle_on(uid: Uid, gid: Gid) -> Result<()> {
    setresuid(uid, uid, uid).with_context(|| format!("can't become uid {uid}"))?;
    read_back(&fs::read_to_string("/proc/self/status")?, [uid, uid], gid, &[])
}

fn drop_ids([uid, effective]: [Uid; 2], gid: Gid, keep: &[Capability], namespaces: Namespaces) -> Result<()> {
    // These need CAP_SETPCAP, so they come first.
    for set in [CapSet::Bounding, CapSet::Ambient, CapSet::Inheritable] {
        caps::clear(None, set).with_context(|| format!("can't empty the {set:?} capability set"))?;
    }
    sys::lock_securebits().context("can't lock the securebits")?;

    // The securebits make the capabilities outlast the change of user, so the next step decides what is left.
    setgroups(&[]).context("can't drop the groups")?;
    setresgid(gid, gid, gid).with_context(|| format!("can't become gid {gid}"))?;
    setresuid(uid, effective, uid).with_context(|| format!("can't become uid {uid}"))?;
    let kept: CapsHashSet = keep.iter().copied().collect();
    for set in [CapSet::Effective, CapSet::Permitted] {
        caps::set(None, set, &kept).with_context(|| format!("can't reduce the {set:?} capability set"))?;
    }

    // No other process may read this one's memory or environment. An exec undoes this, and replaces both.
    prctl::set_dumpable(false).context("can't hide the process's memory")?;
    prctl::set_no_new_privs().context("can't set no_new_privs")?;
    seccomp::load(namespaces).context("can't load the seccomp filter")?;
    let status = fs::read_to_string("/proc/self/status").context("can't read /proc/self/status; is /proc mounted?")?;
    read_back(&status, [uid, effective], gid, keep)
}

fn read_back(status: &str, [uid, effective]: [Uid; 2], gid: Gid, keep: &[Capability]) -> Result<()> {
    let kept = keep.iter().map(Capability::bitmask).sum::<u64>();
    let none = 0;
    for expected in [
        format!("Uid:\t{uid}\t{effective}\t{uid}\t{effective}"),
        format!("Gid:\t{gid}\t{gid}\t{gid}\t{gid}"),
        "Groups:".to_owned(),
        "Threads:\t1".to_owned(),
        format!("CapPrm:\t{kept:016x}"),
        format!("CapEff:\t{kept:016x}"),
        format!("CapInh:\t{none:016x}"),
        format!("CapBnd:\t{none:016x}"),
        format!("CapAmb:\t{none:016x}"),
        "NoNewPrivs:\t1".to_owned(),
        "Seccomp:\t2".to_owned(),
    ] {
        let holds = status.lines().any(|line| line.trim_end() == expected);
        ensure!(holds, "the privilege drop did not hold: /proc/self/status lacks {expected:?}");
    }
    Ok(())
}

/// Fails if capabilities are missing, with the flags that add all of them.
pub fn check_boot_capabilities(firewall: bool) -> Result<()> {
    let held = caps::read(None, CapSet::Effective)?;
    let needed = [CAP_CHOWN, CAP_KILL, CAP_SETGID, CAP_SETPCAP, CAP_SETUID].into_iter();
    let missing = needed.chain(firewall.then_some(CAP_NET_ADMIN)).filter(|capability| !held.contains(capability));
    let flags: Vec<_> = missing.map(|capability| capability.to_string().replace("CAP_", "--cap-add=")).collect();
    ensure!(flags.is_empty(), "the sandbox can't be set up without more capabilities. Add: {}", flags.join(" "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_back_notices_each_thing_that_was_not_dropped() {
        let zeros = ["Prm", "Eff", "Inh", "Bnd", "Amb"].map(|set| format!("Cap{set}:\t{:016}\n", 0)).concat();
        let good = format!(
            "Uid:\t7\t7\t7\t7\nGid:\t7\t7\t7\t7\nGroups:\t \nThreads:\t1\n{zeros}NoNewPrivs:\t1\nSeccomp:\t2\n"
        );
        let holds = |status: &str| read_back(status, [Uid::from_raw(7); 2], Gid::from_raw(7), &[]).is_ok();
        assert!(holds(&good));
        for line in good.lines() {
            assert!(!holds(&good.replace(line, &format!("{}4", &line[..line.len() - 1]))), "{line}");
        }
    }
}
