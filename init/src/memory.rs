//! Makes the agent the kernel's first choice when memory runs out, and explains such a kill afterwards.

use crate::cgroup::{Cgroup, Version, read_counter};
use anyhow::Result;
use std::{fs, path::Path};
use yolo_policy::Refusal;

const MEBIBYTE: u64 = 1 << 20;

/// Puts this process, and all that it will start, ahead of PID 1 and the guards, however little memory it uses.
///
/// Raising the score takes no capability. If this process has CAP_SYS_RESOURCE, as in a VM, the kernel also makes the
/// new score its lowest. Otherwise the agent can go back to the score of the guards, and no lower than they could.
pub fn be_killed_first() -> Result<()> {
    Ok(fs::write("/proc/self/oom_score_adj", "1000")?)
}

/// For the spawner, whose children can then go no lower than this.
pub fn be_killed_second() -> Result<()> {
    Ok(fs::write("/proc/self/oom_score_adj", "500")?)
}

/// The memory that the sandbox's processes hold, in bytes, rounded up to mebibytes. The cache of files is left out.
pub fn in_use(has_own_kernel: bool) -> Option<u64> {
    let bytes = match Source::find(has_own_kernel)? {
        Source::Kernel => read_counter(Path::new("/proc/meminfo"), "AnonPages:")? * 1024,
        Source::Cgroup(cgroup @ Cgroup { version: Version::V1, .. }) => cgroup.counter("memory.stat", "total_rss")?,
        Source::Cgroup(cgroup) => cgroup.counter("memory.stat", "anon")?,
    };
    Some(bytes.next_multiple_of(MEBIBYTE))
}

/// Counts the out-of-memory kills since boot.
pub struct MemoryWatch {
    source: Source,
    /// A cgroup or a kernel can be older than the sandbox.
    at_boot: Counts,
}

enum Source {
    /// The sandbox has a kernel of its own, so all of the memory and all of the kills are its own.
    Kernel,
    Cgroup(Cgroup),
}

#[derive(Clone, Copy)]
struct Counts {
    kills: u64,
    /// A cgroup's process can also be killed below its limit, when the whole machine runs out.
    times_at_limit: u64,
}

impl MemoryWatch {
    /// Returns `None` if the kernel shows the sandbox no count of kills.
    pub fn start(has_own_kernel: bool) -> Option<Self> {
        Self::of(Source::find(has_own_kernel)?)
    }

    fn of(source: Source) -> Option<Self> {
        Some(Self { at_boot: source.counts()?, source })
    }

    /// What to tell the user, if any process was killed.
    pub fn refusal(&self) -> Option<Refusal> {
        let now = self.source.counts()?;
        let killed = match now.kills.saturating_sub(self.at_boot.kills) {
            0 => return None,
            1 => "the kernel killed a process (status 137)".to_owned(),
            kills => format!("the kernel killed {kills} processes (status 137)"),
        };
        Some(match self.source.limit().filter(|_| now.times_at_limit > self.at_boot.times_at_limit) {
            Some(bytes) => Refusal::with(
                format!("the memory limit of {} MiB was hit, so {killed}", bytes / MEBIBYTE),
                format!("yolo --memory {}", larger_size(bytes)),
            ),
            None => Refusal::new(format!("the machine ran out of memory, so {killed}")),
        })
    }
}

impl Source {
    fn find(has_own_kernel: bool) -> Option<Self> {
        if has_own_kernel { Some(Self::Kernel) } else { Cgroup::own("memory").map(Self::Cgroup) }
    }

    fn counts(&self) -> Option<Counts> {
        match self {
            Self::Kernel => {
                let kills = read_counter(Path::new("/proc/vmstat"), "oom_kill")?;
                Some(Counts { kills, times_at_limit: kills })
            }
            Self::Cgroup(cgroup @ Cgroup { version: Version::V1, .. }) => {
                // Where swap is limited too, Linux 6.18 no longer counts the times at the limit. So the peak has to tell, which
                // may stop a huge page short.
                let peak = cgroup.number("memory.max_usage_in_bytes")?;
                let kills = cgroup.counter("memory.oom_control", "oom_kill")?;
                Some(Counts { kills, times_at_limit: if peak + 2 * MEBIBYTE >= self.limit()? { kills } else { 0 } })
            }
            Self::Cgroup(cgroup) => Some(Counts {
                kills: cgroup.counter("memory.events", "oom_kill")?,
                times_at_limit: cgroup.counter("memory.events", "oom")?,
            }),
        }
    }

    /// The memory limit, in bytes.
    fn limit(&self) -> Option<u64> {
        match self {
            Self::Kernel => Some(read_counter(Path::new("/proc/meminfo"), "MemTotal:")? * 1024),
            Self::Cgroup(cgroup @ Cgroup { version: Version::V1, .. }) => cgroup.number("memory.limit_in_bytes"),
            Self::Cgroup(cgroup) => cgroup.number("memory.max"),
        }
    }
}

/// Twice `bytes`, rounded up, as `--memory` takes it.
fn larger_size(bytes: u64) -> String {
    match (bytes / MEBIBYTE * 2).next_multiple_of(64) {
        mebibytes @ ..1024 => format!("{mebibytes}m"),
        mebibytes => format!("{}g", mebibytes.div_ceil(1024)),
    }
}

/// With cgroup v2's `memory.oom.group`, the kernel kills the guards and PID 1 along with its first choice, and no one
/// is left to explain it. This turns that off if it can, and otherwise returns the explanation in advance.
pub fn prevent_group_kill() -> Result<(), Refusal> {
    Cgroup::own("memory").map_or(Ok(()), |cgroup| prevent_group_kill_in(&cgroup))
}

fn prevent_group_kill_in(cgroup: &Cgroup) -> Result<(), Refusal> {
    const FILE: &str = "memory.oom.group";
    if cgroup.number(FILE) != Some(1) {
        return Ok(());
    }
    // Any other cgroup is the service manager's, which is not ours to change.
    let is_ours = matches!(cgroup.version, Version::V2 { is_root: true });
    if is_ours && fs::write(cgroup.directory.join(FILE), "0").is_ok() {
        return Ok(());
    }
    Err(Refusal::new(format!(
        "the runtime has set {FILE}, so if memory runs out, the whole sandbox ends with status 137 and logs nothing"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use tempfile::TempDir;

    /// A directory that stands in for a v2 cgroup. The tests of the launcher use the machine's real one.
    fn cgroup(directory: &TempDir, is_root: bool) -> Cgroup {
        Cgroup { directory: directory.path().to_owned(), version: Version::V2 { is_root } }
    }

    /// The refusal of a sandbox of 2 GiB, whose cgroup had seen one kill before boot.
    fn refusal_after(times_at_limit: u64, kills: u64) -> Option<String> {
        let directory = TempDir::new().unwrap();
        let write_events = |oom, oom_kill| {
            let events = format!("low 0\nhigh 0\nmax 70\noom {oom}\noom_kill {oom_kill}\noom_group_kill 0\n");
            fs::write(directory.path().join("memory.events"), events).unwrap();
        };
        fs::write(directory.path().join("memory.max"), "2147483648\n").unwrap();
        write_events(1, 1);
        let watch = MemoryWatch::of(Source::Cgroup(cgroup(&directory, true))).unwrap();
        write_events(1 + times_at_limit, 1 + kills);
        watch.refusal().map(|refusal| refusal.to_string())
    }

    #[test]
    fn kill_from_before_boot_is_not_reported() {
        assert_eq!(refusal_after(0, 0), None);
    }

    #[test]
    fn kills_at_the_limit_name_the_limit_and_a_larger_one() {
        assert_eq!(
            refusal_after(1, 2).unwrap(),
            "the memory limit of 2048 MiB was hit, so the kernel killed 2 processes (status 137). \
             To permit it: yolo --memory 4g"
        );
    }

    #[test]
    fn kill_below_the_limit_is_blamed_on_the_machine() {
        assert_eq!(
            refusal_after(0, 1).unwrap(),
            "the machine ran out of memory, so the kernel killed a process (status 137)"
        );
    }

    #[test]
    fn kernel_tells_its_kills_and_its_memory() {
        assert!(Source::Kernel.counts().is_some());
        assert!(Source::Kernel.limit().unwrap() > 64 * MEBIBYTE);
    }

    #[test]
    fn suggested_size_is_a_round_number() {
        for (mebibytes, size) in [(128, "256m"), (100, "256m"), (512, "1g"), (3921, "8g")] {
            assert_eq!(larger_size(mebibytes * MEBIBYTE), size);
        }
    }

    #[test]
    fn group_kill_is_turned_off_only_in_the_sandboxs_own_cgroup() {
        let directory = TempDir::new().unwrap();
        let setting = directory.path().join("memory.oom.group");
        fs::write(&setting, "1\n").unwrap();
        assert!(prevent_group_kill_in(&cgroup(&directory, false)).is_err());
        assert_eq!(fs::read_to_string(&setting).unwrap(), "1\n");
        assert_eq!(prevent_group_kill_in(&cgroup(&directory, true)), Ok(()));
        assert_eq!(fs::read_to_string(&setting).unwrap(), "0");
    }
}
