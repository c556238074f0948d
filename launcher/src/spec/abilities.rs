//! What a runtime can do. Callers ask for an ability, and never for the runtime's name.

#[derive(Clone, Copy, Default)]
pub struct Abilities {
    pub mounts: HostFiles,
    /// Whether the agent has the user's own rights in a mounted directory, so that its home can be on the host.
    pub maps_user: bool,
    /// Whether yolo's own files are mounted. If not, they are sent to the sandbox's disk.
    pub mounts_state: bool,
    /// Whether new sandboxes get a disk of the runtime's own, and not a directory of the host's.
    pub has_own_disks: bool,
    /// Whether its processor is of another kind than the host's.
    pub has_other_architecture: bool,
    /// Whether a sandbox carries on once the client that started it is killed.
    pub outlives_client: bool,
    /// Whether a sandbox may start with no launcher of this machine's near: after a crash, or at another machine's word.
    pub starts_unattended: bool,
    /// Whether the connection to a sandbox may drop while that runs on.
    pub may_lose_connection: bool,
    /// Whether a sandbox has the host's own kernel, and so the same pipes and sockets.
    pub shares_host_kernel: bool,
    /// Why a sandbox can't run containers, if none can.
    pub why_no_containers: Option<&'static str>,
    /// Where each sandbox has a kernel of its own: what to do if that has no nftables.
    pub own_kernel_hint: Option<&'static str>,
}

/// Which of the host's files a runtime can mount.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum HostFiles {
    /// It has no file system in common with the launcher.
    #[default]
    None,
    Directories,
    FilesAndDirectories,
}
