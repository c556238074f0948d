//! The kinds of engine that the tests start.

use crate::storage::Storage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Docker, run by an ordinary user whose uid is not 1000.
    Docker,
    /// Podman, run by root.
    Podman,
    RootlessPodman,
    /// The stand-in for Apple's `container`, which runs the image on Docker.
    Apple,
    /// A virtual machine, run by an ordinary user. Docker builds its image.
    Vm,
    /// Docker, whose daemon the ordinary user runs.
    RootlessDocker,
    /// Docker with `--userns-remap`.
    RemappedDocker,
    /// Docker on another machine, reached over SSH. It has its own network, and none of the user's files.
    RemoteDocker,
    /// Docker on a local socket, with none of the user's files, and a client that reports another kernel.
    DockerInVm,
}

impl Kind {
    /// The kind whose images this one uses. An engine that maps ids needs its own, since the files' owners differ.
    pub(crate) fn images(self) -> Self {
        if matches!(self, Self::Apple | Self::Vm | Self::RemoteDocker | Self::DockerInVm) { Self::Docker } else { self }
    }

    pub(crate) fn is_podman(self) -> bool {
        matches!(self, Self::Podman | Self::RootlessPodman)
    }

    pub(crate) fn storage(self) -> Storage {
        Storage::take(&format!("{:?}", self.images()))
    }
}
