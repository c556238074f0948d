//! What a runtime can do. Callers ask for an ability, and never for the runtime's name.

#[derive(Clone, Copy, Default)]
pub struct Abilities {
    pub mounts: HostFiles,
    /// Whether a sandbox carries on once the client that started it is killed.
    pub outlives_client: bool,
    /// Whether the client passes on the signals that it gets from the keyboard.
    pub relays_keyboard_signals: bool,
    /// Whether a sandbox has the host's own kernel, and so the same pipes and sockets.
    pub shares_host_kernel: bool,
    /// Where each sandbox has a kernel of its own: what to do if that has no nftables.
    pub own_kernel_hint: Option<&'static str>,
}

/// Which of the host's files a runtime can mount.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum HostFiles {
    /// It is remote, and has no file system in common with the launcher.
    #[default]
    None,
    Directories,
    FilesAndDirectories,
}
